"""Measures of how complex a loading matrix is, which a rotation minimises (Browne, 2001).

Each takes loadings (..., p, m) to its value (...) and its gradient (..., p, m). All are analytic, so they
can be differentiated once more by a complex step.
"""

from collections.abc import Callable

import numpy as np

from semkit.algebra.dense import Array

type Criterion = Callable[[Array], tuple[Array, Array]]


def geomin(loadings: Array, epsilon: float) -> tuple[Array, Array]:
    """The sum over rows of the geometric mean of the squared loadings."""
    factors, squares = loadings.shape[-1], loadings**2 + epsilon
    means = np.exp(np.log(squares) @ np.full((factors, 1), 1 / factors))
    return means.sum((-2, -1)), (2 / factors) * means * loadings / squares


def crawford_ferguson(loadings: Array, kappa: float) -> tuple[Array, Array]:
    """Products of squared loadings within rows, and with weight κ within columns."""
    squares = loadings**2
    others = (1 - kappa) * squares.sum(-1, keepdims=True) + kappa * squares.sum(-2, keepdims=True) - squares
    return (squares * others).sum((-2, -1)) / 4, loadings * others


def oblimin(loadings: Array, gamma: float) -> tuple[Array, Array]:
    """Products of squared loadings within rows, less γ times what chance would make them."""
    squares = loadings**2
    others = squares.sum(-1, keepdims=True) - squares
    others = others - gamma * others.mean(-2, keepdims=True)
    return (squares * others).sum((-2, -1)) / 4, loadings * others


def distance(loadings: Array, target: Array) -> tuple[Array, Array]:
    """The squared distance from a target (p, m), over the cells that are not NaN."""
    gaps = (loadings - np.nan_to_num(target)) * ~np.isnan(target)
    return (gaps**2).sum((-2, -1)), 2 * gaps


def evenness(loadings: Array) -> tuple[Array, Array]:
    """Least at the principal axes, where each factor in turn explains all that it can."""
    sums = (loadings**2).sum(-2, keepdims=True)
    return -(sums**2).sum((-2, -1)) / 4, -loadings * sums


def bifactor(loadings: Array, criterion: Criterion) -> tuple[Array, Array]:
    """Leave the first, general factor out of a criterion (Jennrich and Bentler, 2011)."""
    value, gradient = criterion(loadings[..., 1:])
    return value, np.concatenate([np.zeros_like(loadings[..., :1]), gradient], axis=-1)
