"""Factorisations of stacked matrices that report a failure per matrix instead of raising.

Only NumPy's LAPACK is used: SciPy bundles a second BLAS, and their thread pools fight when calls alternate.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.floating[Any]]
type Index = NDArray[np.intp]
type Mask = NDArray[np.bool_]


def diagonal(matrix: Array) -> Array:
    return matrix.diagonal(0, -2, -1)


def any_along(mask: Mask, axis: int) -> Mask:
    return np.asarray(mask.any(axis))


def where_true(mask: Mask) -> list[int]:
    return np.flatnonzero(mask).tolist()


def outer(left: Array, right: Array | None = None) -> Array:
    """(..., p) and (..., q) to (..., p, q)."""
    return left[..., :, None] * (left if right is None else right)[..., None, :]


def times(matrix: Array, vector: Array) -> Array:
    """(..., p, q) times (..., q)."""
    return (matrix @ vector[..., None])[..., 0]


def plus_diagonal(matrix: Array, values: Array | float) -> Array:
    result, size = matrix.copy(), matrix.shape[-1]
    result.reshape(*matrix.shape[:-2], size * size)[..., :: size + 1] += values
    return result


def unit_scale(variances: Array) -> Array:
    """Return 1/√v, or 1 where v is not positive."""
    return np.where(variances > 0, variances, 1.0) ** -0.5


def correlation(cov: Array) -> Array:
    return cov * outer(unit_scale(diagonal(cov)))


def _where_possible(routine: Callable[[Array], Any], matrix: Array) -> Array:
    """Apply a LAPACK routine to a stack, with NaN for each matrix on which it fails."""
    try:
        return np.asarray(routine(matrix))
    except np.linalg.LinAlgError:
        if matrix.ndim == 2:
            return np.full_like(matrix, np.nan)
        if len(matrix) == 1:
            return _where_possible(routine, matrix[0])[None]
        return np.concatenate([_where_possible(routine, half) for half in np.array_split(matrix, 2)])


def cholesky(matrix: Array) -> Array:
    """Return the lower factors, NaN where a matrix is not positive definite."""
    return _where_possible(np.linalg.cholesky, matrix)


def inverse(matrix: Array) -> Array:
    """Return the inverses, NaN where a matrix is singular."""
    return _where_possible(np.linalg.inv, matrix)


def log_determinant(matrix: Array) -> Array:
    """Return log|M| (...), NaN where M is not positive definite."""
    return np.asarray(2 * np.log(diagonal(cholesky(matrix))).sum(-1))


def symmetric_inverse(matrix: Array) -> Array:
    """Invert on the correlation scale, so that pivoting does not depend on units."""
    scale = outer(unit_scale(diagonal(matrix)))
    return inverse(matrix * scale) * scale


def whitening(cov: Array) -> Array:
    """Return R with R cov R' = I, or NaN if `cov` is not positive definite."""
    return inverse(cholesky(correlation(cov))) * unit_scale(diagonal(cov))[..., None, :]


def solve_definite(matrix: Array, right: Array) -> Array:
    """Solve M X = R for (..., n, n) and (..., n, r), with NaN where M is not positive definite."""
    failed = ~np.isfinite(cholesky(matrix)[..., -1:, -1:].sum((-2, -1), keepdims=True))
    if failed.any():
        if failed.all():
            return np.full_like(right, np.nan)
        matrix, right = np.where(failed, np.eye(matrix.shape[-1]), matrix), np.where(failed, np.nan, right)
    try:
        return np.asarray(np.linalg.solve(matrix, right))
    except np.linalg.LinAlgError:  # Singular after all: rounding let the factorisation through.
        return inverse(matrix) @ right


def null_directions(matrix: Array, tolerance: float) -> Array:
    """Return (n, r) orthonormal directions, on the correlation scale, in which a PSD matrix vanishes."""
    eigenvalues, vectors = np.linalg.eigh(correlation(matrix))
    return vectors[:, eigenvalues < tolerance]


def behind_singularity(matrix: Array, tolerance: float, share: float) -> list[int]:
    """Return the variables whose weight in the null directions is above this share of the largest."""
    weights = np.linalg.norm(null_directions(matrix, tolerance), axis=1)
    return where_true(weights > share * weights.max(initial=0))


def unit_basis(matrix: Array, gross: Array, least: float = 1e-9) -> Array:
    """Return X (r, rank) with X'AX = I. `gross` (r,) is A's diagonal before anything was taken out.

    A direction that keeps less than the share `least` of it counts for nothing.
    """
    scale = unit_scale(gross)
    eigenvalues, vectors = np.linalg.eigh(matrix * outer(scale))
    kept = eigenvalues > least
    return np.asarray(scale[:, None] * vectors[:, kept] / np.sqrt(eigenvalues[kept]))


def unit_moves(curvature: Array, moves: Array) -> Array:
    """Return a basis (q, r) of the moves (q, ·) in which a semi-definite curvature (q, q) is I."""
    among = moves.T @ (curvature @ moves)
    return moves @ unit_basis(among, among.diagonal(), 1e-13)


def in_proportion(weights: Array, count: int) -> Index:
    """Return `count` rising positions, each repeated as nearly by its weight (n,) as can be."""
    ends = np.cumsum(weights)
    return np.asarray(np.searchsorted(ends, (np.arange(count) + 0.5) * (ends[-1] / count)))
