"""Probabilities of intervals and rectangles under the standard normal and bivariate normal distributions.

Both forms of the rectangle integrate Plackett's identity, ∂Φ₂/∂ρ = φ₂: from ρ = 0, or from ρ = ±1 as in
Genz (2004). Intervals are arrays (B, 2, n) of lower and upper edges, with ±FAR in place of infinity.
"""

import math
from functools import cache

import numpy as np
from scipy.special import erfcx, ndtr

from semkit.algebra.dense import Array

FAR = 20.0  # Finite, so that no product is ∞ × 0, and small enough that densities seldom underflow.
TINY = 1e-300  # The least probability, so that a ratio to it is always defined.
_NEAR_ONE = 0.925
# The Gauss-Legendre rule with the next number of nodes is accurate to 1e-13 up to each |ρ|.
_REACH, _NODES = (0.15, 0.3, 0.45, 0.6, 0.75, 0.85), (4, 5, 6, 8, 10, 13, 18)
_CORNER_SIGNS = np.array([1.0, -1.0, -1.0, 1.0])


def density(z: Array) -> Array:
    return np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)


def interval(edges: Array) -> Array:
    """Return Φ(upper) - Φ(lower) for (..., 2, n), taken in the lower tail, where Φ keeps its digits."""
    side = np.copysign(1.0, -edges[..., 0, :] - edges[..., 1, :])
    below = ndtr(edges * side[..., None, :])
    return np.asarray(np.maximum(side * (below[..., 1, :] - below[..., 0, :]), TINY))


def corner_terms(first: Array, second: Array) -> Array:
    """Return hk and (h² + k²)/2, (B, 2, 4n), at the corners (h, k). The log of φ₂ is linear in them."""
    h, k = first[:, :, None], second[:, None]
    terms = np.empty((len(first), 2, 2, 2, first.shape[-1]))
    np.multiply(h, k, out=terms[:, 0])
    np.add(0.5 * h * h, 0.5 * k * k, out=terms[:, 1])
    return terms.reshape(len(first), 2, -1)


def rectangle(first: Array, second: Array, terms: Array, independent: Array, rho: Array) -> Array:
    """Return the probabilities (B, n) at correlations (B,), given those at ρ = 0 and the corner terms."""
    nodes, weights = _rule(_NODES[np.searchsorted(_REACH, np.abs(rho).max())])
    angle = np.arcsin(rho)[:, None]
    integral = (angle * weights / (2 * math.pi))[:, None] @ _kernel(terms, np.sin(angle * nodes))
    probability = independent + _over_corners(integral)[:, 0]
    # Far from the diagonal that sum cancels, and the form from ±1 keeps the digits that it loses.
    redo = (probability < 1e-4 * independent) | (np.abs(rho) > _NEAR_ONE)[:, None]
    if redo.any():
        pair, cell = np.nonzero(redo)
        probability[redo] = _from_one(first[pair, :, cell].T, second[pair, :, cell].T, rho[pair])
    return np.asarray(np.maximum(probability, TINY))


def rectangle_derivatives(terms: Array, rho: Array) -> tuple[Array, Array]:
    """Return the first and second derivatives in ρ of the probabilities, each (B, n)."""
    r = rho[:, None, None]
    rest = 1 - r * r
    corners = _kernel(terms, rho[:, None]) / (2 * math.pi * np.sqrt(rest))
    log_slope = np.concatenate([1 + r * r, -2 * r], -1) / rest**2 @ terms + r / rest
    return _over_corners(corners)[:, 0], _over_corners(corners * log_slope)[:, 0]


@cache
def _rule(size: int) -> tuple[Array, Array]:
    """Return Gauss-Legendre nodes and weights on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(size)
    return (nodes + 1) / 2, weights / 2


def _kernel(terms: Array, rho: Array) -> Array:
    """Return 2π √(1 - ρ²) φ₂, (B, q, 4n), at q correlations (B, q) for each pair."""
    r = rho[..., None]
    exponent = np.concatenate([r, np.full_like(r, -1)], -1) / (1 - r * r) @ terms
    return np.asarray(np.exp(exponent, out=exponent))


def _over_corners(values: Array) -> Array:
    """Turn values at the corners, (..., 4n), into values of the rectangles, (..., n)."""
    return np.asarray(_CORNER_SIGNS @ values.reshape(*values.shape[:-1], 4, -1))


def _from_one(first: Array, second: Array, rho: Array) -> Array:
    """Return the probabilities (n,) of rectangles (2, n): the intervals' overlap, less what ρ < 1 loses."""
    second = np.where(rho < 0, -second[::-1], second)
    lower, upper = np.maximum(first[0], second[0]), np.minimum(first[1], second[1])
    overlap = interval(np.stack([lower, np.maximum(lower, upper)]))
    return overlap - _over_corners(_shortfall(first[:, None], second[None], np.abs(rho)).ravel())


def _shortfall(h: Array, k: Array, rho: Array) -> Array:
    """Return Φ₂(h, k; 1) - Φ₂(h, k; ρ) for ρ > 0.

    With x = √(1 - r²) it is the integral over (0, √(1 - ρ²)) of exp(-(h - k)²/2x² - hk/2) f(x) / 2π. The
    exponential is too steep for quadrature, so the terms 1 + c₂x² + c₄x⁴ of f are integrated exactly.
    """
    end, gap, product = np.sqrt(1 - rho * rho), (h - k) ** 2, h * k
    c2 = (4 - product) / 8
    c4 = c2 * (12 - product) / 16
    # Integration by parts gives each power's integral, in units of the exponential at the end.
    m0 = end - np.sqrt(gap * math.pi / 2) * erfcx(np.sqrt(gap / 2) / end)
    m2 = (end**3 - gap * m0) / 3
    m4 = (end**5 - gap * m2) / 5
    total = np.exp(-gap / (2 * end * end) - product / 2) * (m0 + c2 * m2 + c4 * m4)
    for node, weight in zip(*_rule(28), strict=True):
        square = (end * node) ** 2
        r, steep = np.sqrt(1 - square), -gap / (2 * square)
        series = np.exp(steep - product / 2) * (1 + square * (c2 + square * c4))
        total += end * weight * (np.exp(steep - product / (1 + r)) / r - series)
    return np.asarray(total / (2 * math.pi))
