"""Item response models: a model text for the items, fitted by marginal maximum likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import pandas as pd

from semkit.data.design import DESIGN_OPTIONS
from semkit.data.files import DataLike, as_frame
from semkit.errors import ModelError, OptionError
from semkit.fit import Fit
from semkit.fitting import ModelLike, fit_as
from semkit.messages import listing
from semkit.model import Model
from semkit.options import FitOptions, one_of
from semkit.syntax.printer import quoted, unparse
from semkit.syntax.statements import Setting

TRAIT = "theta"
_FAMILIES = {
    "Rasch": "partial_credit",
    "2PL": "ordinal",
    "3PL": "guessing",
    "graded": "ordinal",
    "partial_credit": "partial_credit",
    "nominal": "nominal",
}


def irt(
    data: DataLike,
    model: str = "2PL",
    *,
    factors: ModelLike | None = None,
    items: Sequence[str] | None = None,
    **options: Unpack[FitOptions],
) -> Fit:
    """Fit an item response model: 'Rasch', '2PL', '3PL', 'graded', 'partial_credit' or 'nominal'.

    The `items` are by default all columns that no option names. `factors` is a model text that gives several
    traits, covariates or constraints in place of the one trait `theta`. Traits are standard normal, except
    that under 'Rasch' the slopes are 1 and the variances free. With `group`, items are equal across groups
    and later groups' means and variances free, unless `group_equal` says otherwise.
    """
    kind, frame = one_of(*_FAMILIES)("model", model), as_frame(data)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() & {"estimator", "ordered", "std_lv", "effect_coding"}:
        raise OptionError(
            f"irt() sets {name}= itself. Remove it, or write the model for cfa(estimator='MML')."
        )
    if factors is not None and items is not None:
        raise OptionError("factors= names the items itself. Remove items=.")
    if factors is None:
        names = other_columns(frame, given) if items is None else [str(item) for item in items]
        factors = f"{TRAIT} =~ {' + '.join(map(quoted, names))}"
    written = factors if isinstance(factors, Model) else Model(factors)
    family = _item_families(frame, _indicators(written), kind, dict(given.get("family", {})))
    if "group" in given:
        given.setdefault("group_equal", ["loadings", "intercepts" if kind == "nominal" else "thresholds"])
    fitted = _with_unit_slopes(written) if kind == "Rasch" else written
    return fit_as(
        "cfa", fitted, frame, given | {"estimator": "MML", "family": family, "std_lv": kind != "Rasch"}
    )


def other_columns(frame: pd.DataFrame, options: dict[str, Any], *more: str) -> list[str]:
    """The names of the columns that describe neither the sampling nor anything in `more`."""
    taken = {*more, *(options.get(name) for name in DESIGN_OPTIONS)}
    if names := [str(column) for column in frame.columns if str(column) not in taken]:
        return names
    raise OptionError("The data have no column left to be an item. Check them.")


def _item_families(
    frame: pd.DataFrame, items: Sequence[str], kind: str, stated: dict[str, str]
) -> dict[str, str]:
    """Return family= for the items that are columns. What the user `stated` stands."""
    columns = {str(column): column for column in reversed(frame.columns)}
    family = dict.fromkeys((name for name in items if name in columns), _FAMILIES[kind])
    if kind in ("Rasch", "2PL"):
        binary = [name for name in family if frame[columns[name]].nunique() <= 2]
        others = [name for name in family if name not in binary and name not in stated]
        if kind == "2PL" and others:
            raise ModelError(
                f"2PL is for binary items, but {listing(others)} have more than two values. Choose "
                "model='graded', 'partial_credit' or 'nominal', or name the items in items=."
            )
        family |= dict.fromkeys(binary, "ordinal")
    return family | stated


def _indicators(model: Model) -> list[str]:
    loadings = [s for s in model.syntax.statements if s.op == "=~"]
    return list(dict.fromkeys(s.rhs for s in loadings if s.rhs not in {each.lhs for each in loadings}))


def _with_unit_slopes(model: Model) -> Model:
    statements = (
        replace(s, settings=(Setting(fixed=1.0),)) if s.op == "=~" and s.settings == (Setting(),) else s
        for s in model.syntax.statements
    )
    return Model(unparse(replace(model.syntax, statements=tuple(statements))))
