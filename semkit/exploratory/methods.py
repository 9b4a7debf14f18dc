"""The rotations by name, and their settings, with lavaan's names and defaults."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array
from semkit.arguments import number, whole_number
from semkit.errors import OptionError
from semkit.exploratory import criteria
from semkit.exploratory.criteria import Criterion
from semkit.exploratory.rotation import Promax, Rotation
from semkit.messages import listing, suggestion
from semkit.options import Options, flag, one_of


class Method(NamedTuple):
    criterion: Callable[[Any, int, int], Criterion]  # Given its own setting, p and m
    setting: str = ""
    default: Any = None
    orthogonal: bool | None = None  # None if the user may choose
    kaiser: bool = False
    general: bool = False


def _family(kappa: Callable[[float, int, int], float]) -> Callable[[float, int, int], Criterion]:
    return lambda own, p, m: partial(criteria.crawford_ferguson, kappa=kappa(own, p, m))


def _geomin(epsilon: float, p: int, m: int) -> Criterion:
    return partial(criteria.geomin, epsilon=epsilon)


def _target(target: Array, p: int, m: int) -> Criterion:
    return partial(criteria.distance, target=target)


def _bifactor(of: Callable[[float, int, int], Criterion]) -> Callable[[float, int, int], Criterion]:
    return lambda own, p, m: partial(criteria.bifactor, criterion=of(own, p, m - 1))


_QUARTIC, _VARIMAX = _family(lambda _, p, m: 0.0), _family(lambda _, p, m: 1 / p)
METHODS = {
    "geomin": Method(_geomin, "geomin_epsilon", 0.001),
    "oblimin": Method(lambda gamma, p, m: partial(criteria.oblimin, gamma=gamma), "oblimin_gamma", 0.0),
    "quartimin": Method(_QUARTIC),
    "varimax": Method(_VARIMAX, orthogonal=True, kaiser=True),
    "quartimax": Method(_QUARTIC, orthogonal=True),
    "orthomax": Method(_family(lambda gamma, p, m: gamma / p), "orthomax_gamma", 1.0, orthogonal=True),
    "promax": Method(_VARIMAX, "promax_kappa", 4.0, orthogonal=False, kaiser=True),
    "cf": Method(_family(lambda kappa, p, m: kappa), "cf_gamma", 0.0),
    "cf-quartimax": Method(_QUARTIC),
    "cf-varimax": Method(_VARIMAX),
    "cf-equamax": Method(_family(lambda _, p, m: m / (2 * p))),
    "cf-parsimax": Method(_family(lambda _, p, m: (m - 1) / (p + m - 2))),
    "cf-facparsim": Method(_family(lambda _, p, m: 1.0)),
    "target": Method(_target, "target"),
    "target.strict": Method(_target, "target"),
    "bigeomin": Method(_bifactor(_geomin), "geomin_epsilon", 0.001, general=True),
    "biquartimin": Method(_bifactor(_QUARTIC), general=True),
    "none": Method(lambda _, p, m: criteria.evenness, orthogonal=True),
}
_SYNONYMS = {"crawford-ferguson": "cf", "pst": "target", "bifactor": "bigeomin"}


def _frames(target: Any) -> Any:
    """Restore the DataFrames that the options hold as plain values."""
    if not isinstance(target, Mapping):
        return target
    if target.keys() == {"index", "columns", "data"}:
        return pd.DataFrame(**target)
    return {block: _frames(own) for block, own in target.items()}


_SHARED: dict[str, Callable[[str, Any], Any]] = {
    "orthogonal": flag,
    "row_weights": one_of("none", "kaiser"),
    "std_ov": flag,
    "order_lv_by": one_of("index", "sumofsquares"),
    "se": one_of("exact", "lavaan"),
    "rstarts": partial(whole_number, least=0),
    "seed": partial(whole_number, least=0),
    "max_iter": whole_number,
}
_OWN: dict[str, Callable[[str, Any], Any]] = {
    "geomin_epsilon": partial(number, least=1e-8),
    "oblimin_gamma": partial(number, most=1),
    "orthomax_gamma": number,
    "promax_kappa": partial(number, least=1.1),
    "cf_gamma": partial(number, least=0, most=1),
    "target": lambda _, value: _frames(value),  # Checked against its block
}


class Request(NamedTuple):
    """The checked options, before they meet a block."""

    name: str
    settings: dict[str, Any]
    orthogonal: bool

    def rotation(self, block: str, items: Sequence[str], factors: Sequence[str]) -> Rotation:
        method, settings = METHODS[self.name], self.settings
        own, target = settings.get(method.setting, method.default), None
        if method.setting == "target":
            own = target = _target_of(own, block, items, factors, strict=self.name == "target.strict")
        if method.general and len(factors) < 3:
            raise OptionError(
                f"rotation={self.name!r} needs a general factor and at least two others, but there are only "
                f"{listing(factors)}. Add a factor, or choose another rotation."
            )
        rotation = partial(Promax, power=own) if self.name == "promax" else Rotation
        return rotation(
            self.name,
            method.criterion(own, len(items), len(factors)),
            orthogonal=self.orthogonal or self.name == "promax",  # In its first step
            kaiser=settings.get("row_weights", "kaiser" if method.kaiser else "none") == "kaiser",
            standardize=settings.get("std_ov", True),
            general=method.general,
            target=target,
            order=settings.get("order_lv_by", "index"),
            starts=settings.get("rstarts", 30),
            seed=settings.get("seed", 0),
            max_iter=settings.get("max_iter", 10_000),
            exact_errors=settings.get("se") != "lavaan",
        )


def method_name(rotation: str | None) -> str:
    return str(one_of(*METHODS, **_SYNONYMS)("rotation", "geomin" if rotation is None else rotation))


def read_request(options: Options) -> Request:
    name = method_name(options.rotation)
    method = METHODS[name]
    readers = _SHARED | {key: read for key, read in _OWN.items() if key == method.setting}
    if method.setting == "target":
        del readers["order_lv_by"]  # The target gives the order.
    for key in options.rotation_args or {}:
        if key not in readers:
            advice = "" if key in _SHARED | _OWN else suggestion(str(key), readers)
            raise OptionError(
                f"rotation_args has {key!r}, which rotation={name!r} does not take. "
                + (advice or f"It takes {listing(readers)}.")
            )
    settings = {key: readers[key](key, value) for key, value in (options.rotation_args or {}).items()}
    if options.orthogonal and settings.get("orthogonal") is False:
        raise OptionError("orthogonal=True contradicts rotation_args. Remove one of the two.")
    asked = settings.get("orthogonal", options.orthogonal or None)
    if None not in (asked, method.orthogonal) and asked != method.orthogonal:
        kind, other = ("orthogonal", "cf-varimax") if method.orthogonal else ("oblique", "varimax")
        raise OptionError(f"rotation={name!r} is always {kind}. Remove orthogonal, or choose {other!r}.")
    return Request(name, settings, bool(asked or method.orthogonal))


def require_known_targets(request: Request, blocks: Sequence[str]) -> None:
    targets = request.settings.get("target")
    if isinstance(targets, Mapping) and (unknown := [repr(name) for name in targets if name not in blocks]):
        raise OptionError(
            f"target names {listing(unknown)}, but the blocks to rotate are {listing(map(repr, blocks))}. "
            "Pass a matrix, or one for each block by name."
        )


def _target_of(given: Any, block: str, items: Sequence[str], factors: Sequence[str], strict: bool) -> Array:
    """Return the target (p, m), NaN where it is left open."""
    given = given.get(block) if isinstance(given, Mapping) else given
    wanted = f"a row for each of {listing(items)} and a column for each of {listing(factors)}"
    if given is None:
        raise OptionError(f"The rotation needs rotation_args={{'target': matrix}}, with {wanted}.")
    if isinstance(given, pd.DataFrame):  # Labels are matched by name.
        if sorted(given.index) == sorted(items):
            given = given.loc[list(items)]
        elif list(given.index) != list(map(str, range(len(items)))):
            raise OptionError(f"The target's rows are {listing(given.index)}, but it needs {wanted}.")
        given = given[list(factors)] if sorted(given.columns) == sorted(factors) else given
    try:
        target = np.array(given, dtype=float)
    except TypeError, ValueError:
        target = np.empty(0)
    if target.shape != (len(items), len(factors)) or np.isinf(target).any():
        raise OptionError(f"The target must hold numbers or NaN, with {wanted}.")
    target = target if strict else np.where(target == 0, 0.0, np.nan)
    if np.isnan(target).all():
        raise OptionError("The target has nothing to aim at. Put a zero where a loading should be small.")
    return target
