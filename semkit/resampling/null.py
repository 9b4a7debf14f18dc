"""Rows that the fitted model fits exactly, from which Bollen and Stine (1992) draw."""

from dataclasses import replace

import numpy as np

from semkit.algebra.dense import Array, diagonal, outer
from semkit.data.frames import resummarised
from semkit.data.patterns import Patterns
from semkit.data.sample import Cases, Sample
from semkit.errors import DataError, OptionError
from semkit.inference.moments import MomentAnalysis
from semkit.lisrel.moments import Moments

_MOST_ROUNDS = 100
_TOLERANCE = 1e-5  # In standard deviations


def null_sample(analysis: MomentAnalysis) -> Sample:
    """Move the rows until their moments are the implied ones.

    Complete rows take one move. Incomplete ones move pattern by pattern, which changes the saturated
    estimates by nearly the right amount, so that is repeated.
    """
    sample, implied = analysis.sample, analysis.state.moments
    if sample.categories:
        raise OptionError(
            "The Bollen-Stine test transforms the rows, which ordinal answers do not allow. Use the scaled "
            "test in fit_measures()."
        )
    # The estimator may take the covariances with divisor N - 1.
    cov = implied.cov * (analysis.solution.discrepancy.sizes / sample.nobs)[:, None, None]
    mean = implied.mean if analysis.setting.has_means else sample.mean
    for _ in range(_MOST_ROUNDS):
        if not (sample.has_saturated_fit and sample.is_covered):
            break
        sd = np.sqrt(diagonal(sample.cov))
        gaps = (sample.cov - cov) / outer(sd), (sample.mean - mean) / sd
        if max(np.abs(gap).max() for gap in gaps) < _TOLERANCE:
            return sample
        cases = tuple(
            _moved(cases, Moments(sample.cov[i], sample.mean[i]), Moments(cov[i], mean[i]))
            for i, cases in enumerate(sample.cases)
        )
        sample = resummarised(replace(sample, cases=cases), analysis.options.missing)
    raise DataError(
        "The Bollen-Stine test needs rows that the model fits exactly, and too many values are missing to "
        "make them. Use estimator='MLR' and its scaled test."
    )


def _moved(cases: Cases, source: Moments, target: Moments) -> Cases:
    """z = μ + Σ^½ S^-½ (y - m) among each row's observed values, in standard units so that none matter."""
    sd = np.sqrt(diagonal(source.cov))
    patterns = Patterns((cases.values.T + cases.origin - source.mean) / sd, None)
    moved = np.empty_like(patterns.values)
    for start, rows in zip(
        patterns.starts, np.split(np.arange(len(moved)), patterns.starts[1:]), strict=True
    ):
        seen = ~patterns.missing[start]
        old, new = ((moments.cov / outer(sd))[np.ix_(seen, seen)] for moments in (source, target))
        own = np.full((len(rows), len(sd)), np.nan)
        own[:, seen] = patterns.values[rows][:, seen] @ _power(old, -0.5) @ _power(new, 0.5)
        moved[patterns.order[rows]] = own
    return replace(cases, values=np.ascontiguousarray((moved * sd).T), origin=target.mean)


def _power(matrix: Array, exponent: float) -> Array:
    eigenvalues, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * eigenvalues**exponent @ vectors.T)
