"""The correlations between two panels, or within one, and each case's influence on them.

The influence is Muthén's (1984): a case's score for ρ, less what it does to that score by moving the two
margins, over the information. Every expected derivative is estimated by a product of scores.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index, Mask, times
from semkit.errors import DataError
from semkit.polychoric.likelihoods import likelihood
from semkit.polychoric.margins import Cases
from semkit.polychoric.panels import Panel
from semkit.polychoric.solver import maximize, starting_values
from semkit.polychoric.tables import Rows, cells, codes, fill_empty_cell, two_way

_BATCH = 2**14  # Pairs × cases worked on at a time: enough to hide Python's overhead, yet within the cache.
_KEPT_SCORES = 2**23


class Estimates(NamedTuple):
    """B pairs. A case's influence on a covariance is linear in its score and its influence on the margins."""

    rho: Array  # (B,)
    cov: Array  # (B,)
    per_score: Array  # (B,)
    per_first: Array  # (B, m₁)
    per_second: Array  # (B, m₂)
    at_boundary: Mask  # (B,)
    filled: Mask  # Whether an empty cell was filled, (B,)


@dataclass(frozen=True, slots=True, eq=False)
class Pairs:
    """The pairs of variable i[b] of the first panel with variable j[b] of the second."""

    first: Panel
    second: Panel
    i: Index
    j: Index
    estimates: Estimates
    table: Array | None = None  # The influence of each cell, with a last category for missing values
    scores: Array | None = None  # Each row's, (B, n), if there is no table and they fit in memory

    def variables(self) -> tuple[Index, Index]:
        return self.first.variables[self.i], self.second.variables[self.j]

    def influence(self, rows: Rows, span: slice) -> Iterator[tuple[slice, Array]]:
        """Yield batches of pairs, each with the rows' influence (pairs, rows) on their covariances."""
        if self.table is None:
            return self._compute(*_at_rows(self.first, self.second, rows, span), span)
        return self._look_up(self.table, rows, span)

    def tabulated(self, patterns: Array) -> Pairs:
        levels = (np.r_[: panel.regression.categories, np.nan] for panel in (self.first, self.second))
        batches = self._compute(*_at_cells(self.first, self.second, patterns, *levels))
        return replace(self, table=np.concatenate([influence for _, influence in batches]))

    def _compute(self, one: Cases, other: Cases, span: slice = slice(None)) -> Iterator[tuple[slice, Array]]:
        on_first, on_second = self.first.influence(one), self.second.influence(other)
        found = self.estimates
        for batch in _batches(len(self.i), one.observed.shape[1]):
            i, j = self.i[batch], self.j[batch]
            if self.scores is None:
                score = likelihood(one, other, i, j).derivatives(found.rho[batch])[0]
            else:
                score = self.scores[batch, span]
            direct = found.per_score[batch, None] * np.where(one.observed[i] & other.observed[j], score, 0)
            indirect = (
                found.per_first[batch, None] @ on_first[i] + found.per_second[batch, None] @ on_second[j]
            )
            yield batch, direct + indirect[:, 0]

    def _look_up(self, table: Array, rows: Rows, span: slice) -> Iterator[tuple[slice, Array]]:
        width = self.second.regression.categories + 1
        down = rows.cell(self.first.variables, self.first.regression.categories, span)
        across = codes(rows.values[self.second.variables, span], width - 1)
        across += table.shape[1] * np.arange(len(across))[:, None]
        # Each variable's partners are the last of the second panel, and their tables are adjacent.
        start = 0
        for i, partners in enumerate(np.bincount(self.i).tolist()):
            batch, skipped = slice(start, start + partners), len(across) - partners
            cell = across[skipped:] + (width * down[i] - skipped * table.shape[1])
            yield batch, table[batch].take(cell, mode="clip")  # Clipping skips a slower check of bounds.
            start += partners


def fit_pairs(first: Panel, second: Panel, rows: Rows, names: Sequence[str]) -> Pairs:
    """Estimate every correlation between two panels, or within one if they are the same."""
    wanted = np.ones((len(first.variables), len(second.variables)), bool)
    i, j = np.nonzero(np.triu(wanted, 1) if first is second else wanted)
    shape = first.regression.categories, second.regression.categories
    counts = None
    if rows.worth_tabulating(*shape):
        counts = two_way(rows, first.variables, second.variables, shape)[i, j].reshape(len(i), -1)
        one, other = _at_cells(first, second, rows.patterns, *(np.arange(float(size)) for size in shape))
    else:
        one, other = _at_rows(first, second, rows, slice(None))
    parts, size = [], (len(i), one.observed.shape[1])
    scores = np.empty(size) if counts is None and size[0] * size[1] <= _KEPT_SCORES else None
    for batch in _batches(len(i), one.observed.shape[1]):
        a, b = i[batch], j[batch]
        weights = rows.weights_where(one.observed[a] & other.observed[b]) if counts is None else counts[batch]
        _require_overlap(weights, first.variables[a], second.variables[b], names)
        estimates, score = _estimate(first, second, one, other, a, b, weights, rows)
        parts.append(estimates)
        if scores is not None:
            scores[batch] = score
    pairs = Pairs(
        first, second, i, j, Estimates(*map(np.concatenate, zip(*parts, strict=True))), scores=scores
    )
    return pairs if counts is None else pairs.tabulated(rows.patterns)


def _estimate(
    first: Panel, second: Panel, one: Cases, other: Cases, i: Index, j: Index, weights: Array, rows: Rows
) -> tuple[Estimates, Array]:
    """Return the estimates, and the cases' scores (B, n) at them."""
    adjusted, filled, perfect = weights, np.zeros(len(i), bool), np.zeros(len(i), bool)
    if first.regression.categories == second.regression.categories == 2 and not len(rows.covariates):
        adjusted, filled = fill_empty_cell(weights)
        perfect = np.minimum(weights[:, 0] + weights[:, 3], weights[:, 1] + weights[:, 2]) == 0
    pairs = likelihood(one, other, i, j)
    rho, at_boundary = maximize(
        pairs, adjusted, starting_values(one.residual[i], other.residual[j], adjusted)
    )
    score, *margin_scores = pairs.scores(rho)
    weighted = weights * score
    information = np.maximum(np.vecdot(weighted, score), 1e-30)
    sd, per_margin = np.ones(len(i)), []
    for panel, cases, k, own in zip((first, second), (one, other), (i, j), margin_scores, strict=True):
        cross = times(cases.jacobian[k], own * weighted[:, None]).sum(1)
        scale, log_gradient = panel.regression.scale()
        sd = sd * scale[k]
        per_margin.append(rho[:, None] * log_gradient[k] - cross / information[:, None])
    per_first, per_second = (sd[:, None] * each for each in per_margin)
    cov = np.where(perfect, np.sign(rho), sd * rho)  # No score exists at ±1, so `rho` stays at the limit.
    per_score = sd * rows.total / information
    return Estimates(rho, cov, per_score, per_first, per_second, at_boundary, filled), score


def _at_rows(first: Panel, second: Panel, rows: Rows, span: slice) -> tuple[Cases, Cases]:
    one = first.at_rows(rows, span)
    return one, one if first is second else second.at_rows(rows, span)


def _at_cells(first: Panel, second: Panel, patterns: Array, *levels: Array) -> tuple[Cases, Cases]:
    values, covariates = cells(patterns, *levels)
    return first.at_cells(values[0], covariates), second.at_cells(values[1], covariates)


def _batches(pairs: int, cases: int) -> Iterator[slice]:
    size = max(1, _BATCH // max(cases, 1))
    return (slice(start, start + size) for start in range(0, pairs, size))


def _require_overlap(weights: Array, first: Index, second: Index, names: Sequence[str]) -> None:
    for pair in np.flatnonzero(~weights.any(1)):
        raise DataError(
            f"{names[first[pair]]} and {names[second[pair]]} are never observed in the same row, so their "
            "correlation cannot be estimated. Remove one of them from the model."
        )
