"""The normal likelihood of a batch of clusters, and its derivatives by the cells of both levels.

Row i of a cluster is y = μ + G(w∘u) + ε, with cov ε = Σ and precision K on the values that it has. The
cluster's terms u have mean m and covariance Ω. Its rows inform them through A = Σᵢ (ww')∘(G'KG), and all
else is r by r: the precision M = (Ω + A⁻¹)⁻¹ of what the cluster says of u, the weighted residual h, and the
posterior mean û = m + Ωh and covariance C = Ω - ΩMΩ. Neither A nor Ω is inverted, so either may be singular.

At level 1 the Hessian is the posterior mean of the complete data's, less the posterior covariance of their
score (Louis, 1982). Every derivative has rank two, as in lisrel/moments.py.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import (
    Array,
    Index,
    Mask,
    cholesky,
    diagonal,
    inverse,
    log_determinant,
    outer,
    plus_diagonal,
    symmetric_inverse,
    times,
    unit_scale,
)
from semkit.lisrel.moments import Pairs, Tangent
from semkit.twolevel.clusters import Batch, sum_runs

_PANEL = 2**19  # Numbers in one panel of second derivatives
_COLLAPSE = 1e3  # For tr (I + AΩ)⁻¹, which is below r if Ω is a covariance matrix


class Level(NamedTuple):
    """The moments of a level's p variables or r terms, with their derivatives by its k cells."""

    cov: Array
    mean: Array
    tangent: Tangent


class Levels(NamedTuple):
    within: Level
    between: Level
    loadings: Array  # G, (p, r): the total effects of the variable that each term moves
    borders: Array  # (r, N): the row of D by which each column of G moves


class Residuals(NamedTuple):
    """Weighted residuals in the coordinates of D, with its border: ∂(-log L)/∂cell has -f·x[a]·x[b]."""

    within: Array  # (n, N), for each point
    between: Array  # (J, N)


class Posterior:
    """Everything is a sum over the batch. `value` is NaN if some cluster's covariance is not definite."""

    def __init__(self, batch: Batch, levels: Levels) -> None:
        self.batch, self.levels = batch, levels
        within, between, loadings, _ = levels
        present = outer(1.0 * batch.seen)
        padded = plus_diagonal(within.cov * present, 1.0 * ~batch.seen)
        self.precision = symmetric_inverse(padded) * present  # K, (P, p, p)

        # An observed term is one whose A is infinite. Its row of I + AΩ is divided by that.
        measured = batch.measured[batch.examples]
        scale = unit_scale(np.abs(diagonal(between.cov)))
        informed = plus_diagonal(batch.by_kind(loadings.T @ self.precision @ loadings), measured * scale**2)
        system = plus_diagonal(informed @ between.cov, 1.0 * ~measured) * outer(1 / scale, scale)
        solver = inverse(system) * outer(scale, 1 / scale)
        self.weight = solver @ informed  # M, (kinds, r, r)
        self.shrinkage = solver * ~measured[:, None]  # I - MΩ
        self.cov = between.cov @ self.shrinkage  # C

        gaps = batch.values - outer(batch.constant, within.mean) - (batch.weights * between.mean) @ loadings.T
        evidence = sum_runs(batch.weights * (self._weighted(gaps, batch.pattern) @ loadings), batch.starts)
        evidence += batch.measured * (batch.measures - between.mean) * scale**2
        self.pull = times(solver[batch.kind], evidence)  # h, (J, r)
        shift = self.pull @ between.cov
        self.mean = between.mean + shift  # û
        gaps -= (batch.weights * shift[batch.cluster]) @ loadings.T
        self.residuals = self._weighted(gaps, batch.pattern)  # Kε at û, (n, p)

        squares = (self.precision * batch.scatter).sum() + (gaps * self.residuals).sum()
        squares += (self.pull * shift).sum()
        log_dets = _log_determinants(system, informed / outer(scale), between.cov * outer(scale), measured)
        log_dets -= 2 * measured @ np.log(scale)
        log_det = batch.counts @ log_determinant(padded) + batch.copies @ log_dets
        values = batch.counts @ batch.seen.sum(1) + batch.measured.sum()
        self.value = float(squares + log_det + values * np.log(2 * np.pi)) / 2  # -log L

    @property
    def is_collapsing(self) -> bool:
        """Whether an improper Ω all but cancels a cluster's variance, where the likelihood has no bound."""
        return bool(diagonal(self.shrinkage).sum(-1).max() > _COLLAPSE)

    def _weighted(self, rows: Array, pattern: Index) -> Array:
        """Multiply rows (n, p) by their patterns' K."""
        return rows @ self.precision[0] if len(self.precision) == 1 else times(self.precision[pattern], rows)

    @cached_property
    def _weighted_columns(self) -> Array:
        """KD, (P, p, N)."""
        return self.precision @ self.levels.within.tangent.columns

    @cached_property
    def _within_gram(self) -> Array:
        """D'KD, (P, N, N)."""
        return self.levels.within.tangent.columns.T @ self._weighted_columns

    @cached_property
    def _between_gram(self) -> Array:
        """D'MD, (kinds, N, N)."""
        columns = self.levels.between.tangent.columns
        return columns.T @ self.weight @ columns

    @cached_property
    def _held(self) -> Array:
        """How a point's weighted residual would move with w∘u if no cell moved G, (P, r, N)."""
        return -(self.levels.loadings.T @ self._weighted_columns)

    @cached_property
    def _response(self) -> Array:
        """How it does move."""
        return self._held + self.levels.borders

    def _borders(self, terms: Array) -> Array:
        """What the means and slopes add to each point's residual, given its terms, (n, N)."""
        batch, levels = self.batch, self.levels
        return outer(batch.constant, levels.within.tangent.border) + (batch.weights * terms) @ levels.borders

    @cached_property
    def _observed(self) -> Residuals:
        within, between = self.levels.within.tangent, self.levels.between.tangent
        return Residuals(
            self.residuals @ within.columns + self._borders(self.mean[self.batch.cluster]),
            self.pull @ between.columns + between.border,
        )

    @cached_property
    def _uncertainty(self) -> Array:
        """The sum of cov(w∘u) over each pattern's rows, (P, r, r)."""
        return self.batch.by_pattern(self.cov)

    @cached_property
    def _spread(self) -> Array:
        """The expected products of each pattern's residuals, beyond those of its points, (P, N, N)."""
        leftovers = self._weighted_columns.mT @ self.batch.scatter @ self._weighted_columns
        return leftovers + self._response.mT @ self._uncertainty @ self._response

    def grams(self) -> tuple[Array, Array]:
        """Return each level's D'WD (N, N), for the slope W of the value by its bordered moments."""
        batch, (within, between) = self.batch, self._observed
        return (
            (np.tensordot(batch.counts, self._within_gram, 1) - self._spread.sum(0) - within.T @ within) / 2,
            (np.tensordot(batch.copies, self._between_gram, 1) - between.T @ between) / 2,
        )

    def scores(self) -> Array:
        """Return each cluster's gradient, (J, k₁ + k₂)."""
        batch, (within, between) = self.batch, self._observed
        columns, (a, b, factor, _) = self.levels.within.tangent.columns, self.levels.within.tangent.pairs
        leftovers = self._weighted(batch.leftovers, batch.row_pattern) @ columns
        by_row = self._within_gram[:, a, b][batch.row_pattern] - leftovers[:, a] * leftovers[:, b]
        first = sum_runs(by_row, batch.row_starts) - sum_runs(within[:, a] * within[:, b], batch.starts)
        uncertain = np.einsum("cij,cijk->ck", self.cov, self._moves(self._response))
        first = factor * first + uncertain[batch.kind] / 2
        a, b, factor, _ = self.levels.between.tangent.pairs
        second = factor * (self._between_gram[:, a, b][batch.kind] - between[:, a] * between[:, b])
        return np.hstack([first, second])

    def curvature(self) -> Array:
        """Return the second derivatives by the cells of level 1, then of level 2, were moments linear."""
        return self._squares(self._observed) + self._traces(self._response, self._spread)

    def information(self) -> Array:
        """Return the expected curvature. With random slopes it holds G fixed in the covariance."""
        between = self.levels.between
        border = np.broadcast_to(between.tangent.border, (len(self.mean), len(between.tangent.border)))
        squares = self._squares(Residuals(self._borders(between.mean), border), self._held)
        return squares - self._traces(self._held, self._held.mT @ self._uncertainty @ self._held)

    def _moves(self, response: Array) -> Array:
        """Return the derivatives of A, (kinds, r, r, k₁)."""
        a, b, factor, _ = self.levels.within.tangent.pairs
        half = (response[..., a] * -factor)[:, :, None] * response[..., b][:, None]
        return self.batch.by_kind(half + half.swapaxes(1, 2))

    def _squares(self, residuals: Residuals, response: Array | None = None) -> Array:
        """Return v'V⁻¹v for every two cells, where v = ∂V V⁻¹(y - Ey) + ∂Ey for a whole cluster."""
        batch, within, between = self.batch, self.levels.within.tangent, self.levels.between.tangent
        response = self._response if response is None else response

        def each(by_pattern: Array) -> Array:
            return by_pattern if len(by_pattern) == 1 else by_pattern[batch.pattern]

        first = _paired(within.pairs, within.columns, residuals.within)
        second = _paired(between.pairs, between.columns, residuals.between)
        shifts: Array = batch.weights[..., None] * _paired(within.pairs, each(response), residuals.within)
        shifts = sum_runs(shifts, batch.starts)  # (J, r, k₁), how the cells move the evidence about u
        own = _inner(first, each(self.precision) @ first) - _inner(shifts, self.cov[batch.kind] @ shifts)
        mixed = -_inner(self.shrinkage[batch.kind] @ shifts, second)
        return np.block([[own, mixed], [mixed.T, _inner(second, self.weight[batch.kind] @ second)]])

    def _traces(self, response: Array, spread: Array) -> Array:
        """Return -½ tr(V⁻¹∂V V⁻¹∂V) for every two cells, with whatever else `spread` holds."""
        batch, within, between = self.batch, self.levels.within.tangent, self.levels.between.tangent
        moves, halves = self._moves(response), batch.copies[:, None, None] / 2
        kinds, terms, _, cells = moves.shape
        weighted = (self.cov @ moves.reshape(kinds, terms, terms * cells)).reshape(moves.shape)
        own = _crossed(
            within, self._within_gram, spread - batch.counts[:, None, None] / 2 * self._within_gram
        )
        own -= _inner(weighted * halves[..., None], weighted.swapaxes(1, 2))
        a, b, factor, _ = between.pairs
        passed = self.shrinkage.mT @ between.columns
        mixed = _inner(moves, (passed[..., a] * (2 * halves * factor))[:, :, None] * passed[..., b][:, None])
        return np.block(
            [[own, mixed], [mixed.T, _crossed(between, self._between_gram, -halves * self._between_gram)]]
        )


def _log_determinants(system: Array, informed: Array, cov: Array, measured: Mask) -> Array:
    """Return log|I + AΩ| for each kind, NaN unless all its eigenvalues are positive."""
    signs, log_dets = np.linalg.slogdet(system)
    if np.isnan(cholesky(plus_diagonal(cov, 1e-12))).any():  # Two negative ones would cancel in the sign.
        root = cholesky(plus_diagonal(informed, 1e-10 * diagonal(informed) + 1e-30))
        signs = signs * np.isfinite(log_determinant(plus_diagonal(root.mT @ cov @ root, 1.0 * ~measured)))
    return np.where(signs > 0, log_dets, np.nan)


def _paired(pairs: Pairs, columns: Array, residuals: Array) -> Array:
    """Return f(D[a]x[b] + D[b]x[a]), (n, ·, k), for D (·, N) or (n, ·, N) and x (n, N)."""
    a, b, factor, _ = pairs
    result = columns.take(a, -1) * (factor * residuals.take(b, -1))[:, None]
    result += columns.take(b, -1) * (factor * residuals.take(a, -1))[:, None]
    return result


def _inner(left: Array, right: Array) -> Array:
    """Sum the products of (..., k) and (..., l) over all but their last axes, to (k, l)."""
    size = int(np.prod(left.shape[:-1]))
    return left.reshape(size, left.shape[-1]).T @ right.reshape(size, right.shape[-1])


def _crossed(tangent: Tangent, first: Array, second: Array) -> Array:
    """Sum Tangent.cross() over a leading axis, in panels."""
    step = max(_PANEL // max(len(tangent.pairs.a) ** 2, 1), 1)
    panels = (tangent.cross(first[i : i + step], second[i : i + step]) for i in range(0, len(first), step))
    return np.asarray(sum(panel.sum(0) for panel in panels))
