"""Exploratory factor analysis: a model with one efa() block, for one number of factors or several."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import pandas as pd

from semkit.arguments import whole_number
from semkit.comparison import compare_nested
from semkit.data.files import DataLike
from semkit.errors import ConvergenceError, IdentificationError, OptionError, SemkitWarning
from semkit.exploratory.items import items_of
from semkit.exploratory.methods import METHODS, method_name
from semkit.fit import Fit
from semkit.fitting import fit_as
from semkit.messages import counted
from semkit.options import FitOptions
from semkit.syntax.printer import quoted

_MEASURES = ("npar", "chisq", "df", "pvalue", "cfi", "tli", "rmsea", "srmr", "aic", "bic")


def efa(data: DataLike = None, factors: int = 1, **options: Unpack[FitOptions]) -> Fit:
    """Fit an exploratory factor model to every column that no option names.

    The factors are f1, f2, ... by falling explained variance. `rotation` is 'geomin' by default, and residual
    variances are kept from going below zero. The other options are those of sem().
    """
    if pd.api.types.is_list_like(factors):
        raise OptionError("efa() fits one number of factors. For several, call semkit.factor_counts().")
    frame, items = items_of(data, options, least=3)
    return fit_as("cfa", efa_model(items, factors), frame, _with_defaults(options))


def most_factors(items: int) -> int:
    """Ledermann's bound: with more factors, there are more parameters than moments."""
    return math.floor((2 * items + 1 - math.sqrt(8 * items + 1)) / 2)


def efa_model(items: Sequence[str], factors: int) -> str:
    factors = whole_number("factors", factors)
    if factors > most_factors(len(items)):
        raise IdentificationError(
            f"The model is not identified: {len(items)} items determine at most "
            f"{counted(most_factors(len(items)), 'factor')}, not {factors}. Extract fewer, or add items.",
            (),
        )
    prefix = "f"
    while any(f"{prefix}{j + 1}" in items for j in range(factors)):  # Items keep their own names.
        prefix += "_"
    left = " + ".join(f'efa("efa")*{prefix}{j + 1}' for j in range(factors))
    return f"{left} =~ {' + '.join(map(quoted, items))}"


def _with_defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    given: dict[str, Any] = {"bounds": "pos.var"}
    given |= {name: value for name, value in options.items() if value is not None}
    if METHODS[method_name(given.get("rotation"))].setting != "target":
        given["rotation_args"] = {"order_lv_by": "sumofsquares", **given.get("rotation_args", {})}
    return given


@dataclass(frozen=True, slots=True, eq=False)
class FactorCounts:
    """`table` has a row for each number of factors, and `fits` has those that gave a solution."""

    table: pd.DataFrame
    fits: dict[int, Fit]

    def __repr__(self) -> str:
        noted = zip(self.table.index, self.table["note"], strict=True)
        notes = [f"{counted(m, 'factor')}: {text}" for m, text in noted if text]
        return "\n".join([self.table.drop(columns="note").round(3).to_string(), *notes])


def factor_counts(
    data: DataLike = None, factors: Iterable[int] | None = None, **options: Unpack[FitOptions]
) -> FactorCounts:
    """Fit efa() with each number of factors, by default from 1 to 6 or as many as the items allow.

    Each is tested against the row above, as by compare(). Under a robust estimator, the table has the scaled
    test and the robust indices. A number that gives no solution gets a note in place of its figures.
    """
    frame, items = items_of(data, options, least=3)
    if factors is None:
        factors = range(1, min(most_factors(len(items)), 6) + 1)
    if not pd.api.types.is_list_like(factors) or not (wanted := list(factors)):
        raise OptionError("factors must list numbers of factors, as in factors=range(1, 5).")
    models = {m: efa_model(items, m) for m in sorted({whole_number("factors", m) for m in wanted})}
    fits: dict[int, Fit] = {}
    rows: dict[int, dict[str, Any]] = {}
    for m, model in models.items():
        try:
            with warnings.catch_warnings(action="ignore", category=SemkitWarning):  # They become notes.
                fit = fit_as("cfa", model, frame, _with_defaults(options))
        except (ConvergenceError, IdentificationError) as error:
            rows[m] = {"note": str(error)}
            continue
        rows[m] = _row(fit, fits[max(fits)] if fits else None)
        fits[m] = fit
    table = pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="factors"))
    return FactorCounts(table[[*table.columns.drop("note"), "note"]], fits)


def _row(fit: Fit, fewer: Fit | None) -> dict[str, Any]:
    measures = fit.fit_measures()
    versions = ([f"{name}{suffix}" for suffix in ("_robust", "_scaled", "")] for name in _MEASURES)
    chosen = filter(None, (next((name for name in names if name in measures), None) for names in versions))
    row: dict[str, Any] = {name.replace("df_scaled", "df"): measures[name] for name in chosen}
    notes = [problem.text for problem in fit._analysis.problems if problem.serious]
    if fewer is not None:
        step = compare_nested({"this model": fit, "fewer": fewer}).iloc[1]
        row |= {"chisq_diff": step["chisq_diff"], "df_diff": step["df_diff"], "pvalue_diff": step["pvalue"]}
        if note := step.get("note"):
            notes.append(f"The model above: {note}")
    return row | {"note": " ".join(notes)}
