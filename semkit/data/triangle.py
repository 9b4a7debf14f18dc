"""A covariance or correlation matrix, typed as articles print it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, outer
from semkit.data.columns import Columns
from semkit.data.names import listed_names
from semkit.errors import DataError, OptionError
from semkit.messages import counted


def lower_triangle(
    values: str | Sequence[float] | Sequence[Sequence[float]],
    names: str | Sequence[str] | None = None,
    *,
    sd: str | Sequence[float] | Mapping[str, float] | None = None,
    diagonal: bool = True,
) -> pd.DataFrame:
    """Return the labelled matrix for `sample_cov`, from its lower triangle, row by row.

    Without `names`, each line starts with its variable's name. With `sd` the values are correlations, and
    the result holds covariances. `diagonal=False` is for correlations that are typed without their ones.
    """
    rows = _rows(values)
    if names is None:
        names = [row[0] for row in rows]
        if not all(isinstance(name, str) and name[0].isalpha() for name in names):
            raise OptionError("The variables need names. Pass names=, or start each line with one.")
        rows = [row[1:] for row in rows]
    names = listed_names(names)
    _require_triangle([len(row) for row in rows if row], len(names), diagonal)
    matrix = np.eye(len(names))
    row, column = np.tril_indices(len(names), 0 if diagonal else -1)
    matrix[row, column] = matrix[column, row] = _numbers(
        [cell for row in rows for cell in row], "The triangle"
    )
    if sd is not None or not diagonal:
        _require_correlations(matrix, names)
    return pd.DataFrame(matrix if sd is None else matrix * outer(_deviations(sd, names)), names, names)


def _rows(values: Any) -> list[list[Any]]:
    if isinstance(values, str):
        return [cells for line in values.splitlines() if (cells := re.findall(r"[^\s,;]+", line))]
    if not pd.api.types.is_list_like(values):
        raise OptionError(f"Type the numbers as text or as a list, not {type(values).__name__}.")
    items = list(values)
    return [list(row) for row in items] if all(map(pd.api.types.is_list_like, items)) else [items]


def _numbers(cells: Sequence[Any], source: str) -> Array:
    # Articles have typeset minus signs, and stars for significance.
    plain = [re.sub("[−–]", "-", cell).rstrip("*†") if isinstance(cell, str) else cell for cell in cells]
    numbers = pd.to_numeric(pd.Series(plain, dtype=object), errors="coerce").to_numpy(dtype=float)
    for place in np.flatnonzero(~np.isfinite(numbers))[:1]:
        raise DataError(f"{source} has {cells[place]!r} as value {place + 1}. Replace it with a number.")
    return numbers


def _require_triangle(lengths: list[int], variables: int, diagonal: bool) -> None:
    """A long row may run over several lines, but a line that runs into the next row shows a slip."""
    longest = variables - (not diagonal)
    ends, typed = np.arange(1, longest + 1).cumsum(), np.cumsum(lengths)
    if sum(lengths) != (needed := longest * (longest + 1) // 2):
        is_bare = diagonal and sum(lengths) == needed - variables
        advice = "If the ones are left out, pass diagonal=False." if is_bare else "Use decimal points."
        raise DataError(
            f"The lower triangle of {counted(variables, 'variable')} has {needed} values, but "
            f"{sum(lengths)} were given. Check the names and the rows. {advice}"
        )
    for row in np.flatnonzero(~np.isin(ends, typed))[: len(lengths) > 1]:
        raise DataError(
            f"Row {row + 1} of a lower triangle has {counted(row + 1, 'value')}, but no line ends there. "
            "Start each row on a new line, the shortest first, or type all on one line."
        )


def _require_correlations(matrix: Array, names: Sequence[str]) -> None:
    wrong = np.where(np.eye(len(names), dtype=bool), matrix != 1, np.abs(matrix) > 1)
    for i, j in np.argwhere(wrong)[:1]:
        raise DataError(
            f"The correlation of {names[i]} with {names[j]} cannot be {matrix[i, j]:g}. Correct it; or, if "
            "these are covariances, type them with their diagonal and without sd=."
        )


def _deviations(sd: Any, names: Sequence[str]) -> Array:
    if isinstance(sd, Mapping | pd.Series):
        labels = Columns(sd.keys(), "sd")
        labels.require(dict.fromkeys(names, "names="))
        sd = [dict(sd)[labels[name]] for name in names]
    deviations = _numbers([cell for row in _rows(sd) for cell in row], "sd")
    if len(deviations) != len(names) or (deviations <= 0).any():
        raise DataError(f"sd must hold {len(names)} positive standard deviations, one for each name.")
    return deviations
