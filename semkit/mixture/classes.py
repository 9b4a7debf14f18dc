"""The classes at a point: each row's posterior probabilities, and what makes a class no real one."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from semkit.algebra.dense import Array, Mask, cholesky, diagonal
from semkit.marginal.likelihood.objective import MarginalPoint
from semkit.marginal.likelihood.plan import Normal

# A class's least conditional variance, as a share of the largest class's or of the sample's
_COLLAPSED = 1e-5
_NARROW = 0.02


def posteriors(point: MarginalPoint) -> list[Array]:
    """Return each stratum's class probabilities, (S, C, n)."""
    with np.errstate(all="ignore"):
        return [np.concatenate([chunk.shares for chunk in each.chunks()], -1) for each in point.integrands()]


def weighted_posterior(point: MarginalPoint) -> tuple[Array, Array]:
    """Return the class probabilities (C, n) of all strata's patterns at one θ, and their weights (n,)."""
    shares = np.concatenate([each[0] for each in posteriors(point)], -1)
    return shares, np.concatenate([stratum.patterns.weights for stratum in point.objective.strata])


def class_sizes(point: MarginalPoint) -> Array:
    """Return the expected number of rows in each class, (S, C)."""
    return np.asarray(np.sum([sweep.sizes for sweep in point.swept()], 0))


def _pivots(point: MarginalPoint) -> Iterator[Array]:
    """Yield each normal variable's variance given those before it, (S, C, p), term by term."""
    for stratum, reduced in zip(point.objective.strata, point.reduced, strict=True):
        for term in stratum.plan.terms:
            if isinstance(term, Normal):
                pivots = diagonal(cholesky(reduced.flat[:, term.covariance])) ** 2
                yield pivots.reshape(-1, stratum.patterns.classes, len(term.names))


def is_spike(point: MarginalPoint, sizes: Array, origin: MarginalPoint) -> Mask:
    """Return (S,): whether a class has closed in on a few rows or one value, where no maximum exists."""
    spike = np.zeros(len(sizes), dtype=bool)
    variables = max(len(stratum.plan.variables.normal) for stratum in point.objective.strata)
    for pivots, whole in zip(_pivots(point), _pivots(origin), strict=True):
        relative = (pivots / pivots.max(1, keepdims=True)).min(-1)
        collapsed = ~(np.minimum(relative, 0.1 * (pivots / whole).min(-1)) > _COLLAPSED)
        spike |= (collapsed | ((relative < _NARROW) & (sizes < 2 * variables + 5))).any(1)
    return spike


def duplicates(point: MarginalPoint) -> list[tuple[int, int]]:
    """Return the pairs of classes that no row tells apart, and that are not merely empty."""
    shares, weights = weighted_posterior(point)
    pairs = []
    for a, b in combinations(np.flatnonzero(shares @ weights > 1e-2).tolist(), 2):
        both = (shares[a] + shares[b]) * weights
        split = shares[a] / (shares[a] + shares[b])
        mean = np.average(split, weights=both)
        if both @ (split - mean) ** 2 < 1e-3 * mean * (1 - mean):
            pairs.append((a, b))
    return pairs
