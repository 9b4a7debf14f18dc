"""Residual moments, and their root mean squares."""

import numpy as np

from semkit.algebra.dense import correlation, diagonal, outer, unit_scale
from semkit.errors import OptionError
from semkit.estimation.setting import Setting
from semkit.inference.covariance import Sandwich
from semkit.lisrel.moments import Moments
from semkit.messages import listing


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


def of_kind(kind: str, parts: Sandwich) -> Moments:
    kinds = {"raw": raw, "cor": bollen, "cor.bollen": bollen, "cor.bentler": bentler}
    if str(kind).lower() not in kinds:
        raise OptionError(f"type={kind!r} is not available. The choices are {listing(map(repr, kinds))}.")
    return kinds[kind.lower()](parts.solution.discrepancy.target, parts.state.moments)


def root_mean_squares(sample: Moments, implied: Moments, setting: Setting) -> dict[str, float]:
    """Average over the moments that the data have; blocks count by their size."""
    covered, shares = setting.sample.covered, setting.sample.nobs / setting.sample.total
    variables = diagonal(1.0 * covered).sum(-1)
    elements = (covered.sum((-2, -1)) + variables) / 2
    measures = {}
    for name, residual, count in (
        ("rmr", raw(sample, implied), elements),
        ("srmr_bentler", bentler(sample, implied), elements),
        ("crmr", bollen(sample, implied), np.maximum(elements - variables, 1)),
        ("srmr_mplus", _mplus(sample, implied), elements),
    ):
        squares = ((residual.cov**2 * covered).sum((-2, -1)) + (diagonal(residual.cov) ** 2).sum(-1)) / 2
        with_means = (squares + (residual.mean**2).sum(-1)) / (count + variables * setting.has_means)
        measures[name] = float(shares @ np.sqrt(with_means))
        measures[f"{name}_nomean"] = float(shares @ np.sqrt(squares / count))
    return {"srmr": measures["srmr_bentler"], **measures}
