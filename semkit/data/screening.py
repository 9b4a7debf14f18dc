"""Faults in the numbers themselves, reported by column."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from semkit.algebra.dense import (
    Array,
    behind_singularity,
    cholesky,
    correlation,
    diagonal,
    where_true,
)
from semkit.errors import DataError
from semkit.limits import MOST_VARIABLES
from semkit.messages import Problem, counted, listing

# Values that data files commonly use to mean "no answer".
MISSING_CODES = frozenset(
    (-9999, -999, -99, -98, -88, -77, -66, -9, -8, -7, 9, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 9999)
)
LARGEST = 1e70  # Information and robust statistics need fourth powers.
_COLLINEAR = 1e-11  # The share of a variable's variance that the others must leave unexplained


def screen(values: Array, names: Sequence[str], index: pd.Index[int]) -> list[Problem]:
    """Refuse empty and infinite columns of values (p, n), and flag likely codes for missing values."""
    if len(names) > MOST_VARIABLES:
        raise DataError(
            f"There are {len(names):,} variables, and the limit is {MOST_VARIABLES:,}. Select the columns to "
            "analyse, and check that each row is a case."
        )
    problems: list[Problem] = []
    lowest, highest = np.fmin.reduce(values, axis=1).tolist(), np.fmax.reduce(values, axis=1).tolist()
    for name, column, low, high in zip(names, values, lowest, highest, strict=True):
        if low != low:
            raise DataError(f"The column {name} has no values. Remove it from the model.")
        if max(-low, high) > LARGEST:
            refuse_huge(column, name, index)
        if low in MISSING_CODES or high in MISSING_CODES:
            problems += _missing_codes(name, column[~np.isnan(column)])
    return problems


def refuse_huge(column: Array, name: str, index: pd.Index[int]) -> None:
    if max(np.fmax.reduce(column, initial=0), -np.fmin.reduce(column, initial=0)) > LARGEST:
        row = int(np.nanargmax(np.abs(column)))
        raise DataError(
            f"The column {name} holds {column[row]:g} in the row with index {index[row]}, which is too "
            "large to analyse. Correct it, or replace it with NaN if it means missing."
        )


def _missing_codes(name: str, column: Array) -> Iterator[Problem]:
    coded = np.isin(column, list(MISSING_CODES))
    if coded.all():
        return
    low, high = column[~coded].min(), column[~coded].max()
    gap = max(1.0, (high - low) / 2)
    codes, counts = np.unique(column[coded], return_counts=True)
    for code, count in zip(codes, counts, strict=True):
        if low < high and not low - gap < code < high + gap and max(low - code, code - high) > 1:
            yield Problem(
                f"{name} has the value {code:g} in {counted(count, 'row')}, far from its other values "
                f"({low:g} to {high:g}). If {code:g} means missing, replace it with NaN."
            )


def require_variation(mean: Array, cov: Array, names: Sequence[str], where: str = "") -> None:
    """Refuse variables that are constant, or that vary by no more than rounding does."""
    flat = diagonal(cov) <= np.maximum((1e-14 * mean) ** 2, LARGEST**-2)
    if flat.any():
        columns = listing(f"{names[i]} (always {mean[i]:g})" for i in where_true(flat))
        raise DataError(f"There is no variation{where} in {columns}. Remove what is constant from the model.")


def require_independent(cov: Array, names: Sequence[str], where: str = "") -> None:
    """Refuse a covariance matrix (p, p) that is not positive definite, naming the variables involved."""
    if (diagonal(cholesky(correlation(cov))) ** 2 > _COLLINEAR).all():
        return
    if np.linalg.eigvalsh(correlation(cov))[0] < -1e-8:
        involved = listing(names[i] for i in behind_singularity(cov, 10 * _COLLINEAR, share=0.3))
        raise DataError(
            f"The covariance matrix{where} is not positive definite: no data could give these covariances "
            f"among {involved}. Check them for typing errors."
        )
    involved = listing(names[i] for i in behind_singularity(cov, 10 * _COLLINEAR, share=1e-4))
    raise DataError(
        f"The columns {involved} are collinear{where}: one is a linear combination of the others. "
        "Remove one of them from the model."
    )
