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
    cov: Array  # (..., p, p)
    mean: Array  # (..., p)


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


def pairs_of(layout: Layout) -> Pairs:
    """D's columns are a shock to each node (p + m), the covariances with the structural nodes (m), and 1."""
    k, m = layout.moving, len(layout.structural)
    ops, target, source = layout.ops[:k], layout.target[:k], layout.source[:k]
    b = np.where(ops == "~~", source, np.where(ops == "~1", len(layout.observed) + 2 * m, source + m))
    return Pairs(target, b, np.where((ops == "~~") & (target == source), 0.5, 1.0))


@dataclass(frozen=True, slots=True, eq=False)
class Tangent:
    """The derivatives of the moments by k cells, through the N columns of D."""

    columns: Array  # D without its border, (..., p, N)
    border: Array  # Its last row, (..., N)
    pairs: Pairs

    def slopes(self, gram: Array) -> Array:
        """Return tr(W ∂M) for every cell, (..., k), given D'WD."""
        a, b, factor = self.pairs
        return 2 * factor * gram[..., a, b]

    def cross(self, first: Array, second: Array) -> Array:
        """Return tr(P ∂M Q ∂M) for every two cells, (..., k, k), given D'PD and D'QD."""
        a, b, factor = self.pairs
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
        return self.columns.mT @ slope.cov @ self.columns + mixed + mixed.mT


def tangent_of(implied: Implied, pairs: Pairs) -> Tangent:
    *batch, p, m = implied.reach.shape
    bordered = np.zeros((*batch, p + 1, p + 2 * m + 1))
    bordered[..., :p, :p] = np.eye(p)
    bordered[..., :p, p : p + m] = implied.reach
    bordered[..., :p, p + m : -1] = implied.cross_cov
    bordered[..., p, p + m : -1] = implied.structural.mean
    bordered[..., p, -1] = 1.0
    return Tangent(bordered[..., :p, :], bordered[..., p, :], pairs)


def coupling(implied: Implied) -> Array:
    """Return Z (..., N, N), by which D's columns move one another: tr(W ∂²M) = 2·cross(Z, D'WD)."""
    *batch, p, m = implied.reach.shape
    result = np.zeros((*batch, p + 2 * m + 1, p + 2 * m + 1))
    shocks, covariances = slice(p, p + m), slice(p + m, -1)
    result[..., covariances, shocks] = implied.effects
    result[..., shocks, covariances] = implied.effects.mT
    result[..., covariances, covariances] = implied.structural.cov
    return result


def variance_jacobian(implied: Implied, tangent: Tangent) -> Array:
    """Return the derivative of every node's total variance by every cell, (..., p + m, k)."""
    p, m = implied.reach.shape[-2:]
    rows = np.concatenate([tangent.columns, coupling(implied)[..., p + m : -1, :]], axis=-2)
    a, b, factor = tangent.pairs
    return np.asarray(2 * factor * rows[..., a] * rows[..., b])
