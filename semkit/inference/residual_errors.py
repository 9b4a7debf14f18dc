"""The sampling variances of the sample's statistics s, and of their residuals.

To first order the residuals are Qs with Q = I - Δ(Δ'WΔ)⁻¹Δ'W (Maydeu-Olivares, 2017). Only the diagonal of
QΓQ' is needed, and it takes no more of Γ than its own diagonal and its product with WΔ.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, diagonal, outer, times
from semkit.estimation import weights
from semkit.estimation.incomplete import Incomplete
from semkit.estimation.least_squares import LeastSquares
from semkit.estimation.normal import NormalMisfit
from semkit.inference.covariance import MomentSandwich, normal_gamma_times
from semkit.lisrel.moments import Moments, unrestricted


class _Parts(NamedTuple):
    """Of d statistics in their own units and k cells, per observation."""

    jacobian: Array  # Δ, (G, d, k)
    weighted: Array  # WΔ
    spread: Array  # ΓWΔ
    variances: Array  # The diagonal of Γ, (G, d)


def z_scores(sandwich: MomentSandwich, of_residuals: bool) -> Moments:
    """Divide each residual by its own standard error, or else by that of the sample's statistic."""
    plain, state, solution = _unweighted(sandwich.squares), sandwich.state, sandwich.solution
    parts, sizes = _parts(sandwich, plain), plain.setting.sample.nobs[:, None]
    gross = variances = parts.variances / sizes
    if of_residuals:
        bread = solution.invert(sandwich.summed(parts.jacobian.mT @ parts.weighted, pad=1.0))
        estimates = bread.sandwich(sandwich.summed(parts.weighted.mT @ parts.spread))
        jacobian, spread = state.chain(parts.jacobian.mT).mT, state.chain(parts.spread.mT).mT
        terms = jacobian @ state.push_square(estimates.local()) * jacobian
        terms -= 2 * jacobian @ state.push_square(bread.local()) * spread
        variances = gross + terms.sum(-1) / sizes.sum()
    residuals = plain.statistics.vector(solution.discrepancy.target) - plain.statistics.vector(state.moments)
    # What the model reproduces in every sample has no residual, and nothing but rounding for a variance.
    varies = ~(variances <= 1e-9 * gross) & (plain.root > 0)
    z = np.where(varies, residuals, 0.0) / np.sqrt(np.where(varies, variances, 1.0))
    return _as_moments(plain, z)


def _as_moments(plain: LeastSquares, vector: Array) -> Moments:
    """Put each statistic (G, d) in its place, found by taking the statistics of numbered moments."""
    target, sample = plain.target, plain.setting.sample
    parts = [np.zeros(0) if part is None else part[0] for part in target]
    ends = np.cumsum([part.size for part in parts])
    numbers = np.split(np.arange(1.0, ends[-1] + 1), ends[:-1])
    cov, mean, thresholds, slopes = (x.reshape(part.shape) for x, part in zip(numbers, parts, strict=True))
    # A latent response has no mean or variance of its own.
    ordinal = np.isin(sample.variables, list(sample.categories))
    mean[ordinal], cov[ordinal, ordinal] = 0.0, 1.0
    flat = np.zeros((len(vector), ends[-1] + 1))
    flat[:, plain.statistics.vector(Moments(cov, mean, thresholds, slopes)).astype(int)] = vector
    placed = np.split(flat[:, 1:], ends[:-1], axis=1)
    cov, mean, thresholds, slopes = (
        x.reshape(len(x), *part.shape) for x, part in zip(placed, parts, strict=True)
    )
    cov = cov + np.triu(cov, 1).mT
    return Moments(cov, mean, thresholds, slopes) if sample.categories else Moments(cov, mean)


def _unweighted(squares: LeastSquares) -> LeastSquares:
    if squares.setting.sample.categories:
        return replace(squares, root=squares.statistics.modelled(), known_gammas=None)
    return replace(weights.unweighted(squares.setting), target=squares.target)


def _parts(sandwich: MomentSandwich, plain: LeastSquares) -> _Parts:
    """W is the curvature of the discrepancy at the fitted moments, of the kind that the errors use."""
    state, solution, options = sandwich.state, sandwich.solution, sandwich.options
    weighted: Array
    misfit, is_observed = solution.point.misfit, options.information == "observed"
    jacobian = plain.statistics.jacobian(state.moments, state.tangent)
    if isinstance(solution.discrepancy, Incomplete):
        tangent, gamma = unrestricted(state.moments.cov.shape[-1], True), solution.discrepancy.gamma
        # With gaps the expected curvature is not the one that moves the estimates.
        weighted = misfit.curvature(tangent) @ jacobian
        return _Parts(jacobian, weighted, gamma @ weighted, diagonal(gamma))
    weighted = sandwich.squares.whiten(sandwich.linear.jacobian, transposed=True)
    if not plain.setting.sample.categories:
        # Normal theory keeps its weights in a basis of its own, from which the slopes lead back.
        slope = sandwich.squares.statistics.slope(state.moments, np.moveaxis(weighted, -1, 0))
        if is_observed and isinstance(misfit, NormalMisfit):
            change = plain.statistics.slope(state.moments, np.moveaxis(jacobian, -1, 0))
            slope = _observed(slope, misfit, _doubled(change))
        weighted = np.moveaxis(plain.statistics.vector(_doubled(slope)), 0, -1)
    if options.assumes_normal_gamma:
        every_statistic = replace(plain, root=np.ones_like(plain.root))
        variances = weights.normal_diagonally_weighted(every_statistic).root ** -2
        return _Parts(jacobian, weighted, normal_gamma_times(plain, weighted), variances)
    spread, variances = np.zeros_like(weighted), np.zeros(weighted.shape[:2])
    for block in range(len(weighted)):
        for chunk in plain.influence(block):
            spread[block] += chunk @ (chunk.T @ weighted[block])
            variances[block] += np.einsum("ij,ij->i", chunk, chunk)
    return _Parts(jacobian, weighted, spread, variances)


def _doubled(slope: Moments) -> Moments:
    """A slope shares out what belongs to a covariance between its two cells. Give each the whole."""
    return Moments(slope.cov * (2 - np.eye(slope.mean.shape[-1])), slope.mean)


def _observed(expected: Moments, misfit: NormalMisfit, change: Moments) -> Moments:
    """Turn the expected change of ML's slope under a change of the moments into the actual one."""
    pressed, slope = misfit.precision @ change.cov, misfit.slope
    half = pressed @ slope.cov + outer(times(misfit.precision, change.mean), slope.mean) / 2
    return Moments(expected.cov - half - half.mT, expected.mean - times(pressed, slope.mean))
