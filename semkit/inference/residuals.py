"""Residual moments, and their root mean squares."""

import numpy as np

from semkit.algebra.dense import Array, correlation, diagonal, outer, unit_scale
from semkit.lisrel.moments import Moments


def raw(sample: Moments, implied: Moments) -> Moments:
    return Moments(sample.cov - implied.cov, sample.mean - implied.mean)


def bentler(sample: Moments, implied: Moments) -> Moments:
    """Raw residuals in units of the sample's standard deviations."""
    scale, residual = unit_scale(diagonal(sample.cov)), raw(sample, implied)
    return Moments(residual.cov * outer(scale), residual.mean * scale)


def bollen(sample: Moments, implied: Moments) -> Moments:
    """Differences of correlations; means as in bentler()."""
    return Moments(correlation(sample.cov) - correlation(implied.cov), bentler(sample, implied).mean)


def _mplus(sample: Moments, implied: Moments) -> Moments:
    """Differences of correlations and of standardized means, and relative differences of variances."""
    first, second = (
        Moments(correlation(m.cov), m.mean * unit_scale(diagonal(m.cov))) for m in (sample, implied)
    )
    difference, on_diagonal = raw(first, second), np.eye(sample.mean.shape[-1], dtype=bool)
    return Moments(np.where(on_diagonal, bentler(sample, implied).cov, difference.cov), difference.mean)


def root_mean_squares(sample: Moments, implied: Moments, shares: Array, has_means: bool) -> dict[str, float]:
    p = sample.mean.shape[-1]
    elements = p * (p + 1) // 2
    measures = {}
    for name, residual, count in (
        ("rmr", raw(sample, implied), elements),
        ("srmr_bentler", bentler(sample, implied), elements),
        ("crmr", bollen(sample, implied), max(elements - p, 1)),
        ("srmr_mplus", _mplus(sample, implied), elements),
    ):
        squares = ((residual.cov**2).sum((-2, -1)) + (diagonal(residual.cov) ** 2).sum(-1)) / 2
        measures[name] = float(
            shares @ np.sqrt((squares + (residual.mean**2).sum(-1)) / (count + p * has_means))
        )
        measures[f"{name}_nomean"] = float(shares @ np.sqrt(squares / count))
    return {"srmr": measures["srmr_bentler"], **measures}
