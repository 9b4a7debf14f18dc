"""Contingency tables, which stand in for the rows when the covariates take few values, or there are none.

A table is a small data set with a case for each cell and the counts as weights, so the code that fits
rows fits tables too. Its cells are ordered by pattern of covariates, then by the variables' categories.
"""

from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index, Mask

_MOST_CELLS = 1024  # With covariates, larger tables for every pair would take too much memory.
_CHUNK = 4096  # Rows coded at a time.


class Rows(NamedTuple):
    """The n rows of data, with standardized covariates."""

    values: Array  # (p, n)
    covariates: Array  # (x, n)
    weights: Array | None  # (n,)
    patterns: Array  # The distinct columns of `covariates`, (x, G)
    pattern: Index  # Which of them each row has, (n,)

    def worth_tabulating(self, *categories: int) -> bool:
        cells = self.patterns.shape[1] * np.prod(categories)
        return bool(cells and (not len(self.covariates) or cells <= min(_MOST_CELLS, len(self.pattern) / 2)))

    def cell(self, variables: Index, categories: int, span: slice = slice(None)) -> Index:
        """Return each row's cell (v, rows) in a table of G patterns by K + 1 codes."""
        return codes(self.values[variables, span], categories) + (categories + 1) * self.pattern[span]

    @property
    def total(self) -> float:
        """The number of cases, which frequencies make larger than the number of rows."""
        return len(self.pattern) if self.weights is None else float(self.weights.sum())

    def weights_where(self, observed: Mask) -> Array:
        return observed * (1.0 if self.weights is None else self.weights)


def distinct_columns(covariates: Array) -> tuple[Array, Index]:
    """Return the distinct columns (x, G), and the number of each column among them."""
    pattern = np.zeros(covariates.shape[1], np.intp)
    first = pattern[:1]
    for covariate in covariates:
        level = np.unique(covariate, return_inverse=True)[1]
        _, first, pattern = np.unique(pattern * len(level) + level, return_index=True, return_inverse=True)
    return covariates[:, first], pattern


def cells(patterns: Array, *levels: Array) -> tuple[Array, Array]:
    """Return each cell's values (len(levels), cells) and covariates (x, cells)."""
    index = np.indices((patterns.shape[1], *map(len, levels))).reshape(len(levels) + 1, -1)
    return np.array([level[k] for level, k in zip(levels, index[1:], strict=True)]), patterns[:, index[0]]


def codes(values: Array, categories: int) -> Index:
    """Return integer codes, with K for a missing value."""
    return np.fmin(values, categories).astype(np.intp)


def one_way(rows: Rows, variables: Index, categories: int) -> Array:
    """Return the weighted counts (v, G K)."""
    size = rows.patterns.shape[1] * (categories + 1)
    counts = np.array(
        [np.bincount(row, rows.weights, size) for row in rows.cell(variables, categories)], float
    )
    return counts.reshape(len(variables), -1, categories + 1)[..., :-1].reshape(len(variables), -1)


def two_way(rows: Rows, first: Index, second: Index, shape: tuple[int, int]) -> Array:
    """Return the weighted counts (v₁, v₂, G, K₁, K₂), as products of indicator matrices."""
    counts = np.zeros((rows.patterns.shape[1], len(first) * shape[0], len(second) * shape[1]))
    for pattern, table in enumerate(counts):
        members = np.flatnonzero(rows.pattern == pattern)
        for start in range(0, len(members), _CHUNK):
            chunk = members[start : start + _CHUNK]
            left = _indicators(rows, first, shape[0], chunk)
            table += left @ (left if first is second else _indicators(rows, second, shape[1], chunk)).T
    return counts.reshape(-1, len(first), shape[0], len(second), shape[1]).transpose(1, 3, 0, 2, 4)


def fill_empty_cell(counts: Array) -> tuple[Array, Mask]:
    """Move half a case into the one empty cell of 2 × 2 tables (B, 4), keeping their margins."""
    empty = counts == 0
    filled = empty.sum(1) == 1
    checker = np.array([1.0, -1.0, -1.0, 1.0])
    return counts + (0.5 * filled * (empty @ checker))[:, None] * checker, filled


def _indicators(rows: Rows, variables: Index, categories: int, chunk: Index) -> Array:
    """Return (v K, rows) indicators times √weight. Single precision is exact for plain counts."""
    values = rows.values[variables[0] : variables[-1] + 1].take(chunk, 1)[variables - variables[0]]
    chosen = (values[:, None] == np.arange(float(categories))[:, None]).reshape(-1, len(chunk))
    if rows.weights is None:
        return np.asarray(chosen, np.float32)
    return np.asarray(chosen * np.sqrt(rows.weights[chunk]))
