"""Residuals of a two-level fit, for which the saturated model's estimates s stand for the sample's moments.

To first order they are Qs, with Q = I - Δ(Δ'WΔ)⁻¹Δ'W and W the information about s, as with one level.
"""

import numpy as np

from semkit.algebra.arrow import Covariance, Dense
from semkit.algebra.dense import Array, Index, Mask, diagonal, plus_diagonal, unit_scale
from semkit.estimation.solution import Solution
from semkit.graph.table import Status
from semkit.inference.residuals import DIFFERENCES
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import State
from semkit.twolevel.objective import LevelPoint
from semkit.twolevel.saturated import Clustered, free_at


def plain_residuals(kind: str, best: Moments, implied: Moments, present: Mask) -> Moments:
    scale = 1.0 if kind == "raw" else unit_scale(diagonal(best.cov))
    mean = _whole_means(best.mean - implied.mean, present)
    return Moments(DIFFERENCES[kind](best, implied).cov, mean * scale)


def _whole_means(mean: Array, present: Mask) -> Array:
    """A variable of both levels has one mean (..., B, v), at level 2, however the model shares it out."""
    whole = mean * present
    whole[..., 1::2, :] += whole[..., ::2, :] * present[1::2]
    whole[..., ::2, :] *= ~present[1::2]
    return whole


def z_scores(
    solution: Solution, data: Clustered, best: Moments, is_robust: bool, of_residuals: bool
) -> Moments:
    """Divide each residual by its own standard error, or else by that of the saturated estimate."""
    state, saturated = solution.point.state, free_at(data, best).point
    implied = state.moments._replace(mean=_whole_means(state.moments.mean, data.present))
    places, basis = _statistics(saturated, data)
    gamma = basis.T @ (_covariance(saturated, is_robust) @ basis) / data.size
    gross = variances = diagonal(gamma)
    if of_residuals:
        jacobian = _jacobian(state, data)[:, *places].T
        # With unequal clusters or gaps, the expected curvature is not the one that moves the estimates.
        weighted = basis.T @ (free_at(data, implied).point.hessian @ (basis @ jacobian))
        mapping = solution.structure.map
        curvature = plus_diagonal(jacobian.T @ weighted, 1.0 * (mapping.owners < 0))
        bread = solution.invert(Dense(curvature, mapping.shared, len(data.present)))
        remainder = np.eye(len(gamma)) - jacobian @ (bread @ weighted.T)
        variances = np.vecdot(remainder @ gamma, remainder)
    # What the model reproduces in every sample has no residual, and nothing but rounding for a variance.
    varies = ~(variances <= 1e-9 * gross)
    gaps = _bordered(best) - _bordered(implied)
    z = np.zeros_like(gaps)
    z[places] = np.where(varies, gaps[places], 0.0) / np.sqrt(np.where(varies, variances, 1.0))
    return Moments(z[..., :-1] + np.triu(z[..., :-1], 1).mT, z[..., -1])


def _bordered(moments: Moments) -> Array:
    """Return (..., B, v, v + 1), with the means as the last column."""
    return np.concatenate([moments.cov, moments.mean[..., None]], -1)


def _statistics(point: LevelPoint, data: Clustered) -> tuple[tuple[Index, ...], Array]:
    """Return where the d free moments are among the bordered ones, and their gradients by its θ, (·, d)."""
    rows, names = point.state.structure.table.rows, (*data.variables, "")
    free = [i for i, row in enumerate(rows) if row.status is Status.FREE]
    places = [(rows[i].block, names.index(rows[i].lhs), names.index(rows[i].rhs)) for i in free]
    return tuple(np.array(places).T), point.state.row_gradients(free)


def _covariance(saturated: LevelPoint, is_robust: bool) -> Covariance:
    """That of the saturated estimates, per row. On the boundary, their Hessian may be indefinite."""
    bread = saturated.hessian.inverse()
    if not np.isfinite(bread.diagonal()).all():
        bread = saturated.information.inverse()
    is_real = 1.0 * (saturated.state.structure.map.owners >= 0)
    return bread.sandwich(saturated.score_products.among(is_real)) if is_robust else bread


def _jacobian(state: State, data: Clustered) -> Array:
    """Return the derivatives of the bordered moments by θ, (q, B, v, v + 1)."""
    tangent, (blocks, v) = state.tangent, data.present.shape
    cov = tangent.cov_jacobian(*np.divmod(np.arange(v * v), v))
    by_cell = np.concatenate([cov, tangent.mean_jacobian(tangent.border)], -2).mT  # (B, k, v² + v)
    alone = np.eye(blocks)[..., None, None]
    by_theta = np.stack([state.pull(by_cell * own) for own in alone], 1)
    cov, mean = by_theta[..., :-v].reshape(-1, blocks, v, v), by_theta[..., -v:]
    return _bordered(Moments(cov, _whole_means(mean, data.present)))
