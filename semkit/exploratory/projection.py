"""Rotation by gradient projection (Jennrich, 2002), for all starts or draws at once.

Axes T (m, m) have unit columns. They turn the loadings A of uncorrelated factors into A T'⁻¹, and give the
factors the correlations T'T.
"""

from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Mask, inverse
from semkit.exploratory.criteria import Criterion

_MEMORY = 0.7  # A step must improve on a running mean of past values, which lets long steps overshoot.


class Descent(NamedTuple):
    axes: Array  # (..., m, m)
    value: Array  # (...)
    converged: Mask  # (...)


def nearest_orthogonal(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ right)


def unit_columns(matrix: Array) -> Array:
    return np.asarray(matrix / np.sqrt((matrix**2).sum(-2, keepdims=True)))


def descend(
    criterion: Criterion, unrotated: Array, axes: Array, orthogonal: bool, tolerance: float, max_iter: int
) -> Descent:
    """Minimise from each of the axes (n, m, m), for loadings (p, m) or (n, p, m).

    Step lengths are Barzilai and Borwein's. Problems leave the batch as they finish.
    """
    unrotated = np.broadcast_to(unrotated, (len(axes), *unrotated.shape[-2:]))
    onto_axes = nearest_orthogonal if orthogonal else unit_columns
    with np.errstate(all="ignore"):  # Axes that collapse into each other show as NaN.
        value, slope = _slope(criterion, unrotated, axes, orthogonal)
        found = Descent(axes.copy(), value.copy(), np.zeros(len(axes), dtype=bool))
        # At a perfectly simple structure both of these vanish, and leave nothing to measure flatness by.
        size = np.maximum(np.abs(value) + np.sqrt(_inner(slope, slope)), 1e-3 * _worst(criterion, unrotated))
        length, bar, left = 0.3 / size, value, np.arange(len(axes))
        for _ in range(max_iter):
            steepness = _inner(slope, slope)
            flat = steepness <= (tolerance * size) ** 2
            if (over := flat | ~(length * size > 1e-14) | np.isnan(steepness)).any():
                done = left[over]
                found.axes[done], found.value[done] = axes[over], value[over]
                found.converged[done] = flat[over]
                unrotated, axes, value, slope, steepness, size, length, bar, left = (
                    part[~over]
                    for part in (unrotated, axes, value, slope, steepness, size, length, bar, left)
                )
                if not len(left):
                    break
            trial = onto_axes(axes - length[:, None, None] * slope)
            trial_value, trial_slope = _slope(criterion, unrotated, trial, orthogonal)
            taken = trial_value <= bar - 1e-4 * length * steepness + 1e-14 * size
            change = trial_slope - slope
            secant = _inner(trial - axes, change) / _inner(change, change)
            length = np.where(taken, np.where(secant > 0, secant, 2 * length), length / 4)
            moved = taken[:, None, None]
            axes, slope = np.where(moved, trial, axes), np.where(moved, trial_slope, slope)
            value = np.where(taken, trial_value, value)
            bar = _MEMORY * bar + (1 - _MEMORY) * value
        found.axes[left], found.value[left] = axes, value
    return found


def _worst(criterion: Criterion, loadings: Array) -> Array:
    """Return the size of the criterion if each item's communality were spread evenly over the factors."""
    even = np.sqrt((loadings**2).mean(-1, keepdims=True)) * np.ones(loadings.shape[-1])
    return np.abs(criterion(even)[0])


def _inner(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("nij,nij->n", first, second))


def _slope(criterion: Criterion, unrotated: Array, axes: Array, orthogonal: bool) -> tuple[Array, Array]:
    """Return the criterion, and its gradient along the moves that keep the axes admissible."""
    dual = axes if orthogonal else inverse(axes).mT
    loadings = unrotated @ dual
    value, gradient = criterion(loadings)
    moment = gradient.mT @ loadings
    if orthogonal:
        return value, axes @ (moment.mT - moment) / 2
    slope = -dual @ moment
    return value, slope - axes * (axes * slope).sum(-2, keepdims=True)
