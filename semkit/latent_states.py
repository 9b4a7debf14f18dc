"""Latent transition analysis: a model text for one wave's items and for the moves, fitted as a chain."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, Unpack

import pandas as pd

from semkit.data.design import DESIGN_OPTIONS
from semkit.data.files import DataLike, as_frame
from semkit.errors import OptionError
from semkit.fit import Fit
from semkit.fitting import fit_as
from semkit.inference.analysis import Analysis
from semkit.latent_classes import Names, declared_items
from semkit.limits import MOST_CLASSES
from semkit.marginal.families import MEMBERSHIP
from semkit.markov.family import analyse
from semkit.markov.panel import NAME, Panel
from semkit.messages import listing
from semkit.mixture.family import require_likelihood
from semkit.options import FitOptions, flag, one_of, read_options
from semkit.preparation import Job
from semkit.syntax.printer import quoted

_OPTIONS = (
    *("family", "ordered", "link", "missing", "starts", "seed", "max_iter"),
    *("estimator", "se", "information", "sampling_weights", "frequency", "cluster"),
)
_INSTEAD = {
    "classes": "Pass states=.",
    "class_free": "Means and probabilities always differ by state; for variances, pass variances='varying'.",
    "group": "Pass the group's 0/1 dummies as covariates=, or fit each group alone.",
}
_PARTS = ("initial", "transitions")


def latent_markov(
    data: DataLike,
    *,
    waves: Sequence[str | Sequence[str]] | Mapping[str, Sequence[str]],
    states: int,
    stationary: bool = True,
    covariates: Names | Mapping[str, Names] = None,
    variances: str = "equal",
    **options: Unpack[FitOptions],
) -> Fit:
    """Fit `states` latent states, between which persons move from wave to wave.

    `waves` lists each wave's columns in the same order, and an item is named after its first column; or it
    maps each item's name to its columns, wave by wave. Items are unordered categories, unless `family` or
    `ordered` says otherwise, and are measured alike at all waves. `variances` of normal items are 'equal' or
    'varying' across states. `stationary=False` frees the transitions by wave. `covariates` act on the initial
    state and on the transitions; {'initial': [...], 'transitions': [...]} gives each its own.
    """
    frame, given = as_frame(data), _given(options)
    if isinstance(states, bool) or not isinstance(states, Integral) or not 1 <= states <= MOST_CLASSES:
        raise OptionError(f"states must be a whole number from 1 to {MOST_CLASSES}, not {states!r}.")
    panel = Panel(_items(waves), *_covariates(covariates), flag("stationary", stationary))
    _require_distinct(panel, given)
    lines, family = declared_items(list(panel.items), given)
    # One state keeps the covariates without effect, so that any number of states has the same rows.
    for variable, names in (panel.chained if states > 1 else {MEMBERSHIP: panel.covariates}).items():
        if terms := [*["1"] * (states > 1), *map(quoted, names)]:
            lines.append(f"{variable} ~ {' + '.join(terms)}")
    free = ["means", "regressions"]
    if one_of("equal", "varying")("variances", variances) == "varying":
        if {kind.lower() for kind in family.values()}.isdisjoint(("normal", "negative_binomial")):
            raise OptionError("variances='varying' needs normal or negative binomial items. See family=.")
        free.append("residuals")
    given |= {"classes": states, "class_free": free, "family": family}
    return fit_as("sem", "\n".join(lines), frame, given, partial(analyse, panel=panel))


def refitting(panel: Panel, options: Mapping[str, Any], kind: str | None) -> Callable[[Job], Analysis]:
    """Return what fits a chain's own model text to other rows, or refuse options that the text rules out."""
    for name in (name for name in options if name not in _OPTIONS or name in ("family", "ordered")):
        raise OptionError(f"{NAME} is fitted again with its own states and items. Remove {name}=.")
    if kind is not None:
        raise OptionError(f"{NAME} has its own fitting function. Remove kind=.")
    require_likelihood(read_options("sem", options), NAME)
    return partial(analyse, panel=panel)


def _given(options: FitOptions) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    read = read_options("sem", given)
    for name in (name for name in given if name not in _OPTIONS):
        raise OptionError(f"{NAME} does not go with {name}=. {_INSTEAD.get(name, 'Remove it.')}")
    require_likelihood(read, NAME)
    return given | ({"family": dict(read.family)} if read.family else {})


def _listed(value: Any) -> tuple[Any, ...]:
    if isinstance(value, set | frozenset):
        raise OptionError("A set has no order. Give waves= and covariates= their columns as lists.")
    return tuple(value) if pd.api.types.is_list_like(value) else () if value is None else (value,)


def _items(waves: Any) -> dict[str, tuple[str, ...]]:
    by_item = isinstance(waves, Mapping)
    lists = [tuple(map(str, _listed(own))) for own in _listed(waves.values() if by_item else waves)]
    if len(sizes := [len(own) for own in lists]) and min(sizes) < max(sizes):
        raise OptionError(
            f"Every item needs a column at every wave, but the lists in waves= have {listing(sizes)} "
            "columns. For an item that was not asked at a wave, add a column of NaN."
        )
    columns = lists if by_item else list(zip(*lists, strict=True))
    if not columns or len(columns[0]) < 2:
        raise OptionError(
            "waves= needs at least two waves, as in waves=[['a1', 'b1'], ['a2', 'b2']]. For one, use lca()."
        )
    _require_once(
        [name for own in columns for name in own], "waves= names {} more than once. List each once."
    )
    return dict(zip(map(str, waves) if by_item else lists[0], columns, strict=True))


def _covariates(covariates: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    parts = covariates if isinstance(covariates, Mapping) else dict.fromkeys(_PARTS, covariates)
    for key in parts.keys() - _PARTS:
        raise OptionError(f"covariates= has the key {key!r}. Its keys are 'initial' and 'transitions'.")
    initial, transitions = (tuple(dict.fromkeys(map(str, _listed(parts.get(key))))) for key in _PARTS)
    return initial, transitions


def _require_distinct(panel: Panel, given: Mapping[str, Any]) -> None:
    others = [
        *panel.covariates,
        *{given[name] for name in DESIGN_OPTIONS if name in given} - {*panel.covariates},
    ]
    _require_once(
        [*{*panel.answers, *panel.items}, *others],
        "An item cannot also be a covariate or describe the sampling, as {} would. Remove it from one.",
    )
    _require_once(
        [*panel.items, *panel.covariates, *panel.chained],
        "The model needs {} as a name for the states. Rename that item or covariate.",
    )


def _require_once(names: Sequence[str], message: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise OptionError(message.format(listing(repeated)))
