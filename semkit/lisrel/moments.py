"""The moments that the matrices imply, and their derivatives.

Border Σ with the means: M = [[Σ, μ], [μ', 1]]. The derivative of M by any one cell has rank two,

    ∂M/∂cell = f·(ab' + ba'),

where a and b are columns of D = [I, T, C], with T = Λ(I - B)⁻¹ and C = cov(y, structural) bordered by the
structural means, and f is 1/2 for a variance and 1 otherwise. Gradients, information and Hessians are
therefore look-ups in small matrices such as D'WD, and no Jacobian of p(p + 1)/2 rows is needed.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index, diagonal, inverse, outer
from semkit.lisrel.layout import Layout, Matrices


class Moments(NamedTuple):
    """Given x covariates, `cov` is residual, `mean` holds the intercepts, and `slopes` the rest."""

    cov: Array  # (..., p, p)
    mean: Array  # (..., p)
    thresholds: Array | None = None  # (..., t)
    slopes: Array | None = None  # (..., p, x)


class Implied(NamedTuple):
    """The model's reduced form."""

    moments: Moments
    effects: Array  # (I - B)⁻¹, (..., m, m)
    reach: Array  # T, (..., p, m)
    cross_cov: Array  # C, (..., p, m)
    structural: Moments

    def variances(self) -> Array:
        """Return the total variance of every node, (..., p + m)."""
        return np.concatenate([diagonal(self.moments.cov), diagonal(self.structural.cov)], axis=-1)


def implied_by(model: Matrices) -> Implied:
    identity = np.eye(model.paths.shape[-1])
    # A general inverse, because feedback loops make B non-triangular.
    effects = inverse(identity - model.paths) if model.paths.any() else identity + model.paths
    structural_cov = effects @ model.disturbance_cov @ effects.mT
    structural_mean = effects @ model.structural_intercepts
    cross_cov = model.loadings @ structural_cov
    moments = Moments(
        cross_cov @ model.loadings.mT + model.residual_cov,
        (model.intercepts + model.loadings @ structural_mean)[..., 0],
    )
    structural = Moments(structural_cov, structural_mean[..., 0])
    return Implied(moments, effects, model.loadings @ effects, cross_cov, structural)


class Pairs(NamedTuple):
    """For each of k cells, its two columns of D and its factor f."""

    a: Index
    b: Index
    factor: Array
    thresholds: Array | None = None  # (t, k), 1 where a cell is a threshold


def pairs_of(layout: Layout) -> Pairs:
    """D's columns are a shock to each node (p + m), the covariances with the structural nodes (m), and 1."""
    k, m = layout.moving, len(layout.structural)
    ops, target, source = layout.ops[:k], layout.target[:k], layout.source[:k]
    b = np.where(ops == "~~", source, np.where(ops == "~1", len(layout.observed) + 2 * m, source + m))
    factor = np.where((ops == "~~") & (target == source), 0.5, 1.0) * ((ops != "|") & (ops != "~*~"))
    return Pairs(target, b, factor, np.equal.outer(layout.thresholds, np.arange(k)).astype(float))


def unrestricted(p: int, has_means: bool) -> Tangent:
    """Return the derivatives by the moments themselves: the means, then the upper triangle of Σ."""
    rows, columns = np.triu_indices(p)
    means = np.arange(p * has_means)
    a, b = np.concatenate([means, rows]), np.concatenate([np.full_like(means, p), columns])
    return Tangent(np.eye(p, p + 1), np.eye(p + 1)[p], Pairs(a, b, np.where(a == b, 0.5, 1.0)))


@dataclass(frozen=True, slots=True, eq=False)
class Tangent:
    """The derivatives of the moments by k cells, through the N columns of D."""

    columns: Array  # D without its border, (..., p, N)
    border: Array  # Its last row, (..., N)
    pairs: Pairs
    slope_border: Array | None = None  # (..., x, N): a further row of D for each covariate conditioned on

    def gradient(self, slope: Moments, gram: Array) -> Array:
        """Return the derivative by every cell, (..., k), given that by the moments and its D'WD."""
        a, b, factor, thresholds = self.pairs
        result = 2 * factor * gram[..., a, b]
        return (
            result
            if slope.thresholds is None or thresholds is None
            else result + slope.thresholds @ thresholds
        )

    def of_block(self, block: int) -> Tangent:
        return (
            self if self.columns.ndim == 2 else Tangent(self.columns[block], self.border[block], self.pairs)
        )

    def cov_jacobian(self, rows: Index, columns: Index) -> Array:
        """Return the derivatives of d elements of Σ, (..., d, k), for those who weigh them one by one."""
        a, b, factor, _ = self.pairs
        first, second = self.columns[..., a] * factor, self.columns[..., b]
        result = first.take(rows, -2)
        result *= second.take(columns, -2)
        mirrored = second.take(rows, -2)
        mirrored *= first.take(columns, -2)
        result += mirrored
        return result

    def mean_jacobian(self, border: Array) -> Array:
        """Return (..., p, k): the derivatives of the means, or of a covariate's slopes, by their row of D."""
        a, b, factor, _ = self.pairs
        return self.columns[..., a] * (factor * border[..., b])[..., None, :]

    def casewise(self, weighted: Array, gram: Array) -> Array:
        """Return the normal log-density's derivatives (k, n) in one block, given u = K(y - μ) as (p, n).

        `gram` is D'KD at the cells' two columns, (k, n) or (k, 1).
        """
        a, b, factor, _ = self.pairs
        projected = self.columns.T @ weighted
        scores = projected.take(a, 0)
        projected += self.border[:, None]
        scores *= projected.take(b, 0)
        scores -= gram
        scores *= factor[:, None]
        return scores

    def cross(self, first: Array, second: Array) -> Array:
        """Return tr(P ∂M Q ∂M) for every two cells, (..., k, k), given D'PD and D'QD."""
        a, b, factor, _ = self.pairs
        first_a, first_b = first.take(a, -2), first.take(b, -2)
        second_a, second_b = second.take(a, -2), second.take(b, -2)
        mixed = first_a.take(b, -1)
        mixed *= second_b.take(a, -1)
        result = mixed + mixed.mT
        for left, right in (
            (first_a.take(a, -1), second_b.take(b, -1)),
            (second_a.take(a, -1), first_b.take(b, -1)),
        ):
            left *= right
            result += left
        result *= outer(factor)
        return result

    def gram(self, slope: Moments) -> Array:
        """Return D'WD for the W with tr(W dM) = tr(slope.cov dΣ) + slope.mean'dμ."""
        mixed = outer((slope.mean[..., None, :] @ self.columns)[..., 0, :], self.border / 2)
        if slope.slopes is not None and self.slope_border is not None:
            mixed += self.columns.mT @ slope.slopes @ self.slope_border / 2
        return self.columns.mT @ slope.cov @ self.columns + mixed + mixed.mT


def tangent_of(implied: Implied, pairs: Pairs, given: Index) -> Tangent:
    """`given` are the structural variables that are conditioned on."""
    *batch, p, m = implied.reach.shape
    bordered = np.zeros((*batch, p + 1, p + 2 * m + 1))
    bordered[..., :p, :p] = np.eye(p)
    bordered[..., :p, p : p + m] = implied.reach
    bordered[..., :p, p + m : -1] = implied.cross_cov
    bordered[..., p, p + m : -1] = implied.structural.mean
    bordered[..., p, -1] = 1.0
    slope_border = coupling(implied)[..., p + given, :] if len(given) else None
    return Tangent(bordered[..., :p, :], bordered[..., p, :], pairs, slope_border)


def coupling(implied: Implied) -> Array:
    """Return Z (..., N, N), by which D's columns move one another: tr(W ∂²M) = 2·cross(Z, D'WD)."""
    *batch, p, m = implied.reach.shape
    result = np.zeros((*batch, p + 2 * m + 1, p + 2 * m + 1))
    shocks, covariances = slice(p, p + m), slice(p + m, -1)
    result[..., covariances, shocks] = implied.effects
    result[..., shocks, covariances] = implied.effects.mT
    result[..., covariances, covariances] = implied.structural.cov
    return result


def node_columns(implied: Implied, tangent: Tangent) -> Array:
    """Return D with a row for every node, not only the observed ones, (..., p + m, N)."""
    p, m = implied.reach.shape[-2:]
    return np.concatenate([tangent.columns, coupling(implied)[..., p + m : -1, :]], axis=-2)


def variance_jacobian(implied: Implied, tangent: Tangent) -> Array:
    """Return the derivative of every node's total variance by every cell, (..., p + m, k)."""
    rows = node_columns(implied, tangent)
    a, b, factor, _ = tangent.pairs
    return np.asarray(2 * factor * rows[..., a] * rows[..., b])
