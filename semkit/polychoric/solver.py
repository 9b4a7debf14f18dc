"""Stage two: the correlations that maximize the pairs' likelihoods, with the margins held fixed."""

import numpy as np

from semkit.algebra.dense import Array, Mask
from semkit.polychoric.bivariate import TINY
from semkit.polychoric.likelihoods import Likelihood

LIMIT = 0.999
_FLAT = 1e-12  # The information per case below which the likelihood has stopped changing.


def starting_values(first: Array, second: Array, weights: Array) -> Array:
    """Correlate expected latent residuals (B, n), and undo the attenuation to first order in ρ."""
    total = weights.sum(1)
    one, other = weights * first, weights * second
    reliability = np.vecdot(one, first) * np.vecdot(other, second) / total
    return np.asarray((np.vecdot(one, second) / (reliability + TINY)).clip(-0.9, 0.9))


def maximize(pairs: Likelihood, weights: Array, start: Array) -> tuple[Array, Mask]:
    """Return the correlations (B,), and whether each likelihood rises all the way to ±1.

    Newton's method inside a bracket, which is halved whenever a step leaves it or fails to shrink.
    """
    result, at_boundary = start.copy(), np.zeros(len(start), bool)
    active, rho, weights = np.arange(len(start)), start, weights / weights.sum(1, keepdims=True)
    lower, upper = np.full((2, len(start)), [[-1.0], [1.0]])
    moved, last_bend = np.full(len(start), np.inf), np.zeros(len(start))
    while len(active):
        scores, bends = pairs.derivatives(rho)
        slope, bend = np.vecdot(weights, scores), np.vecdot(weights, bends)
        rising = slope > 0
        lower, upper = np.where(rising, rho, lower), np.where(rising, upper, rho)
        step = _step(slope, bend, (bend - last_bend) / moved)
        trusted = (np.abs(step) <= np.abs(moved) / 2) & (lower <= rho + step) & (rho + step <= upper)
        target = np.where(trusted, rho + step, (lower + upper) / 2).clip(-LIMIT, LIMIT)
        # The error left by a step is about its square times the distance over which the bend was compared.
        room = 1 - np.abs(rho)
        close = trusted & ((step / room) ** 2 * np.minimum(np.abs(moved) / room, 1) < 1e-8)
        flat = np.vecdot(weights, scores * scores) < _FLAT
        result[active] = np.where(flat, rho, target)
        at_boundary[active] = flat | (np.abs(target) == LIMIT)
        state = (active, target, weights, lower, upper, target - rho, bend)
        going = ~(close | flat) & (np.abs(target - rho) > 1e-12)
        active, rho, weights, lower, upper, moved, last_bend = (array[going] for array in state)
        if not going.all():
            pairs = type(pairs)(*(array[going] for array in pairs))
    return result, at_boundary


def _step(slope: Array, bend: Array, twist: Array) -> Array:
    """Return Halley's step from the first three derivatives, or NaN where they are not concave."""
    newton = slope / np.where(bend < -_FLAT, -bend, np.nan)
    corrected = bend + twist * newton / 2
    return slope / np.where(corrected < -_FLAT, -corrected, np.nan)
