"""Latent class and latent profile analysis: a model text for the columns, fitted as a mixture."""

from collections.abc import Sequence
from typing import Any, Unpack

import pandas as pd

from semkit.data.files import DataLike, as_frame
from semkit.errors import OptionError
from semkit.fit import Fit
from semkit.fitting import fit_as
from semkit.irt import other_columns
from semkit.marginal.families import MEMBERSHIP
from semkit.options import FitOptions, one_of
from semkit.syntax.printer import quoted

Names = str | Sequence[str] | None


def lca(
    data: DataLike, *, covariates: Names = None, items: Names = None, **options: Unpack[FitOptions]
) -> Fit:
    """Fit `classes` latent classes, within which the items are independent.

    The `items` are by default all columns that no other argument names. They are unordered categories, unless
    `family` or `ordered` says otherwise. The membership is regressed on the `covariates`.
    """
    frame, given = as_frame(data), _given("lca", options)
    names, lines = _columns(frame, given, items, covariates)
    stated, family = declared_items(names, given)
    return fit_as("sem", "\n".join([*lines, *stated]), frame, given | {"family": family})


def declared_items(names: Sequence[str], given: dict[str, Any]) -> tuple[list[str], dict[str, str]]:
    """Return a line of model text for each item, and family= with the undeclared items as nominal."""
    ordered = names if given.get("ordered") is True else _names(given.get("ordered") or None)
    family = {name: "nominal" for name in names if name not in ordered} | dict(given.get("family", {}))
    has_thresholds = [
        x for x in names if x in ordered or family[x] in ("ordinal", "partial_credit", "guessing")
    ]
    return [f"{quoted(name)} {'| t1' if name in has_thresholds else '~ 1'}" for name in names], family


def lpa(
    data: DataLike,
    *,
    variances: str = "equal",
    covariances: str = "zero",
    covariates: Names = None,
    items: Names = None,
    **options: Unpack[FitOptions],
) -> Fit:
    """Fit `classes` latent profiles: normal distributions with their own means.

    `variances` are 'equal' or 'varying' across profiles, and `covariances` 'zero', 'equal' or 'varying'.
    The `items` and the `covariates` are as in lca().
    """
    frame, given = as_frame(data), _given("lpa", options)
    for name in given.keys() & {"class_free", "family", "ordered"}:
        raise OptionError(f"lpa() sets {name}= itself. Remove it, or use lca() or sem(classes=).")
    variances = one_of("equal", "varying")("variances", variances)
    covariances = one_of("zero", "equal", "varying")("covariances", covariances)
    names, lines = _columns(frame, given, items, covariates)
    names = list(map(quoted, names))
    lines += [f"{name} ~ 1" for name in names]
    if covariances != "zero":
        lines += [f"{name} ~~ {' + '.join(names[i + 1 :])}" for i, name in enumerate(names[:-1])]
    kinds = {
        "means": True,
        "residuals": variances == "varying",
        "residual.covariances": covariances == "varying",
    }
    free = [kind for kind, varies in kinds.items() if varies]
    return fit_as("sem", "\n".join(lines), frame, given | {"class_free": free, "ordered": False})


def _given(function: str, options: FitOptions) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    if "classes" not in given:
        raise OptionError(f"{function}() needs the number of classes. Pass classes=2 or more.")
    return given


def _names(names: Names) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))


def _columns(
    frame: pd.DataFrame, given: dict[str, Any], items: Names, covariates: Names
) -> tuple[list[str], list[str]]:
    """Return the items, and the model's line for the membership if it has covariates."""
    predictors = _names(covariates)
    names = _names(items) or other_columns(frame, given, *predictors)
    for name in (name for name in names if name in (MEMBERSHIP, *predictors)):
        reason = "is the name of the membership" if name == MEMBERSHIP else "is a covariate"
        raise OptionError(
            f"{name} {reason}, so it cannot be an item too. Leave it out with items=, or rename it."
        )
    return names, [f"{MEMBERSHIP} ~ {' + '.join(map(quoted, predictors))}"] if predictors else []
