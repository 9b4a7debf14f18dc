"""A world in which the fitted model holds exactly, from which Bollen and Stine (1992) draw."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Mask, diagonal, outer, unit_scale
from semkit.data.frames import resummarised
from semkit.data.sample import Sample
from semkit.errors import DataError, ModelError
from semkit.inference import residuals
from semkit.inference.analysis import Analysis
from semkit.inference.moments import MomentAnalysis
from semkit.lisrel.moments import Moments
from semkit.resampling.moves import moved_clusters, moved_rows
from semkit.twolevel.analysis import LevelAnalysis
from semkit.twolevel.assembly import unrestricted_fit

_MOST_ROUNDS = 100
_TOLERANCE = 1e-5  # In standard deviations


class Null(NamedTuple):
    """What a test draws from, and how it was made."""

    method: str
    sample: Sample
    shift: Moments | None = None  # To be taken from each draw's statistics


def exact_fit_test(analysis: Analysis) -> tuple[float, float]:
    """Return the statistic before any scaling and its degrees of freedom, or say why there is none."""
    if isinstance(analysis, LevelAnalysis):
        test = analysis.plain_test()
        return test.statistic, test.df
    if isinstance(analysis, MomentAnalysis):
        return 2 * float(analysis.solution.point.value) * analysis.solution.size, analysis.test.plain.df
    raise ModelError(
        "The Bollen-Stine test needs a saturated model to test against. That is one set of moments for all "
        f"rows, but {analysis.why_no_moments}. Categorical items have m2() under a link and pattern_test() "
        "in classes or states; otherwise set the model against a freer one with semkit.compare()."
    )


def null_of(analysis: Analysis) -> Null:
    """Answers in categories cannot be moved, so there the statistics are: s* - s + σ̂ for a draw's s*."""
    if isinstance(analysis, LevelAnalysis):
        return Null("transformed clusters", _null_clusters(analysis))
    assert isinstance(analysis, MomentAnalysis)
    if analysis.sample.categories:
        return Null("recentred statistics", analysis.sample, residuals.of_kind("raw", analysis.sandwich))
    return Null("transformed rows", _null_rows(analysis))


def _null_rows(analysis: MomentAnalysis) -> Sample:
    sample, implied = analysis.sample, analysis.state.moments
    # The estimator may take the covariances with divisor N - 1.
    cov = implied.cov * (analysis.solution.discrepancy.sizes / sample.nobs)[:, None, None]
    target = Moments(cov, implied.mean if analysis.setting.has_means else sample.mean)

    def step(sample: Sample) -> Sample | None:
        if not (sample.has_saturated_fit and sample.is_covered):
            raise DataError(_unmovable("too many values are missing"))
        source = Moments(sample.cov, sample.mean)
        if _is_reached(source.cov - cov, source.mean - target.mean, diagonal(source.cov)):
            return None
        cases = (moved_rows(own, _of(source, i), _of(target, i)) for i, own in enumerate(sample.cases))
        return resummarised(replace(sample, cases=tuple(cases)), analysis.options.missing)

    return _settled(sample, step, "too many values are missing")


def _null_clusters(analysis: LevelAnalysis) -> Sample:
    covered, cause = analysis.data.covered, "there are too few clusters, or too many missing values,"
    target = _by_group(analysis.state.moments, covered)

    def step(sample: Sample) -> Sample | None:
        numbers = range(sum(cases.units for cases in sample.cases))
        best = unrestricted_fit(sample, analysis.table.roles, analysis.options, numbers).best
        if not (best.free.converged or best.proper.converged):
            raise DataError(_unmovable(cause))
        source = _by_group((best.free if best.free.converged else best.proper).moments, covered)
        gap, variances = (source.mean - target.mean).sum(1, keepdims=True), diagonal(source.cov)
        if _is_reached(source.cov - target.cov, gap, variances.sum(1, keepdims=True)):
            return None
        cases = (moved_clusters(own, _of(source, i), _of(target, i)) for i, own in enumerate(sample.cases))
        return replace(sample, cases=tuple(cases))

    return _settled(analysis.sample, step, cause)


def _settled(sample: Sample, step: Callable[[Sample], Sample | None], cause: str) -> Sample:
    """Move the rows until their saturated estimates are the implied moments, which `step` says by None.

    Complete rows take one move. With gaps or unequal clusters, a move is only nearly the right one.
    """
    for _ in range(_MOST_ROUNDS):
        if (moved := step(sample)) is None:
            return sample
        sample = moved
    raise DataError(_unmovable(cause))


def _unmovable(cause: str) -> str:
    return (
        f"The Bollen-Stine test needs rows that the model fits exactly, and {cause} to make them. "
        "Use estimator='MLR' and its scaled test."
    )


def _is_reached(cov_gap: Array, mean_gap: Array, variances: Array) -> bool:
    scale = unit_scale(variances)
    return bool(max(np.abs(cov_gap * outer(scale)).max(), np.abs(mean_gap * scale).max()) < _TOLERANCE)


def _of(moments: Moments, group: int) -> Moments:
    return Moments(moments.cov[group], moments.mean[group])


def _by_group(moments: Moments, covered: Mask) -> Moments:
    """Return (G, 2, ·), with zeros for what the data do not have."""
    cov, mean = moments.cov * covered, moments.mean * covered.diagonal(0, -2, -1)
    return Moments(cov.reshape(-1, 2, *cov.shape[1:]), mean.reshape(-1, 2, mean.shape[1]))
