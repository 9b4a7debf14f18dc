"""The expected values of counts, which a model with a log link does not hold as parameters."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from semkit.algebra.dense import Array, diagonal, symmetric_inverse, unit_scale
from semkit.inference.analysis import Analysis

_STEP = 1e-5  # Of central differences, in the units that the information gives each parameter


def log_expected_counts(analysis: Analysis, block: int, names: Sequence[str]) -> Array:
    """Return (T, 1 + q): the log of each count's mean in the population, then its derivatives by θ."""
    theta = analysis.state.theta
    steps = _STEP * unit_scale(analysis.solution.point.steering.diagonal())
    slopes = [
        (_log_means(analysis, block, names, theta + move) - _log_means(analysis, block, names, theta - move))
        / (2 * step)
        for move, step in zip(np.diag(steps), steps, strict=True)
    ]
    return np.column_stack([_log_means(analysis, block, names, theta), *slopes])


def _log_means(analysis: Analysis, block: int, names: Sequence[str], theta: Array) -> Array:
    """Given the covariates a log rate is normal, so the mean is exp(m + v/2). That is averaged over rows."""
    sample, state = analysis.sample, analysis.solution.structure.at(theta)
    at, given = (
        np.array([sample.variables.index(name) for name in own], np.intp)
        for own in (names, analysis.table.roles[block].covariates)
    )
    cov, mean, cases = state.moments.cov[block], state.moments.mean[block], sample.cases[block]
    # A negative binomial's dispersion sits where a residual variance would, and leaves the mean alone.
    slots = (state.structure.layout.slots.get((y, "~~", y)) for y in names)
    dispersion = np.array([0.0 if slot is None else state.values[block, slot] for slot in slots])
    across = cov[np.ix_(at, given)]
    slopes = across @ symmetric_inverse(cov[np.ix_(given, given)]) if len(given) else across
    variance = diagonal(cov)[at] - dispersion - (slopes * across).sum(1)
    shifts = slopes @ (cases.values[given] + (cases.origin - mean[: len(cases.origin)])[given, None])
    weights = np.ones(shifts.shape[1]) if cases.weights is None else cases.weights
    return np.asarray(mean[at] + variance / 2 + special.logsumexp(shifts, 1, weights / weights.sum()))
