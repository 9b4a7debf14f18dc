"""The unrestricted means and covariances of incomplete data, by the EM algorithm.

EM is accelerated by SQUAREM (Varadhan and Roland, 2008): extrapolate along two steps, then take a third.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, behind_singularity, inverse, log_determinant, outer
from semkit.data.patterns import Patterns, condensed
from semkit.data.sample import Cases
from semkit.data.screening import require_independent

MOST_CYCLES = 2000
TOLERANCE = 1e-9  # On a step, in standard deviations
_SINGULAR = 1e-7  # The smallest eigenvalue, on the correlation scale, of a solution that counts


class _Step(NamedTuple):
    moments: Array  # (p + 1, p): the covariances, then the means, after the step
    deviance: float  # Before the step; NaN if those moments were not positive definite


def saturated_moments(
    cases: Cases, variances: Array, names: Sequence[str], where: str
) -> tuple[Array, Array, bool]:
    """Return the mean and covariance of the centred cases, and whether the likelihood has that maximum."""
    sd = np.sqrt(variances)
    patterns = condensed(cases.values.T / sd, cases.weights)
    current = first = _em_step(patterns, np.eye(len(sd) + 1, len(sd))).moments
    for _ in range(MOST_CYCLES):
        once = _em_step(patterns, current)
        if np.linalg.eigvalsh(once.moments[:-1])[0] < _SINGULAR:
            _refuse_collinear(cases.values, once.moments[:-1], names, where)
            break
        if np.abs(once.moments - current).max() < TOLERANCE:
            return once.moments[-1] * sd, once.moments[:-1] * outer(sd), True
        current = _extrapolated(patterns, current, once)
    # The likelihood is unbounded or flat. An early iterate is still good enough to start the model from.
    for _ in range(10):
        first = _em_step(patterns, first).moments
    return first[-1] * sd, first[:-1] * outer(sd), False


def improved_moments(cases: Cases, mean: Array, cov: Array) -> tuple[Array, Array]:
    """Take one step from these moments of the centred cases, which settles those of complete variables."""
    moments = _em_step(Patterns(cases.values.T, cases.weights), np.vstack([cov, mean])).moments
    return moments[-1], moments[:-1]


def _em_step(patterns: Patterns, moments: Array) -> _Step:
    cov, mean = moments[:-1], moments[-1]
    log_det = float(log_determinant(cov))
    if np.isnan(log_det):
        return _Step(moments, log_det)
    precision, total = inverse(cov), patterns.weights.sum()
    completion = patterns.complete(mean, precision)
    weighted = completion.residuals.T * patterns.weights
    shift, squares = weighted.sum(axis=1) / total, weighted @ completion.residuals
    deviance = total * log_det + completion.log_det + float((precision * squares).sum())
    updated = (squares + completion.uncertainty) / total - outer(shift)
    return _Step(np.vstack([(updated + updated.T) / 2, mean + shift]), deviance)


def _extrapolated(patterns: Patterns, current: Array, once: _Step) -> Array:
    twice = _em_step(patterns, once.moments)
    first, change = once.moments - current, twice.moments - 2 * once.moments + current
    length = float(np.linalg.norm(first) / max(float(np.linalg.norm(change)), 1e-300))
    while length > 1.05:
        trial = _em_step(patterns, current + 2 * length * first + length**2 * change)
        if trial.deviance <= twice.deviance + 1e-12 * abs(twice.deviance):
            return trial.moments
        length = min((length + 1) / 2, length / 1.5, 100)
    return twice.moments


def _refuse_collinear(values: Array, cov: Array, names: Sequence[str], where: str) -> None:
    """Raise DataError if enough rows show that the variables in a singular direction are truly collinear."""
    involved = behind_singularity(cov, 10 * _SINGULAR, share=0.01)
    rows = values[involved][:, ~np.isnan(values[involved]).any(axis=0)]
    if rows.shape[1] > len(involved) + 1:
        require_independent(np.atleast_2d(np.cov(rows)), [names[i] for i in involved], where)
