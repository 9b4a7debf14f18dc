"""Residual moments, and their root mean squares."""

import numpy as np

from semkit.algebra.dense import correlation, diagonal, outer, unit_scale
from semkit.estimation.setting import Setting
from semkit.inference.covariance import MomentSandwich
from semkit.inference.residual_errors import z_scores
from semkit.lisrel.moments import Moments
from semkit.options import one_of


def raw(sample: Moments, implied: Moments) -> Moments:
    pairs = zip(sample[2:], implied[2:], strict=True)
    thresholds, slopes = (None if a is None or b is None else a - b for a, b in pairs)
    return Moments(sample.cov - implied.cov, sample.mean - implied.mean, thresholds, slopes)


def bentler(sample: Moments, implied: Moments) -> Moments:
    """Raw residuals in units of the sample's standard deviations."""
    scale, residual = unit_scale(diagonal(sample.cov)), raw(sample, implied)
    slopes = None if residual.slopes is None else residual.slopes * scale[..., None]
    return Moments(residual.cov * outer(scale), residual.mean * scale, residual.thresholds, slopes)


def bollen(sample: Moments, implied: Moments) -> Moments:
    """Differences of correlations; means as in bentler()."""
    return bentler(sample, implied)._replace(cov=correlation(sample.cov) - correlation(implied.cov))


def _mplus(sample: Moments, implied: Moments) -> Moments:
    """Differences of correlations and of standardized means, and relative differences of variances."""
    first, second = (
        Moments(correlation(m.cov), m.mean * unit_scale(diagonal(m.cov))) for m in (sample, implied)
    )
    difference, on_diagonal = raw(first, second), np.eye(sample.mean.shape[-1], dtype=bool)
    return Moments(np.where(on_diagonal, bentler(sample, implied).cov, difference.cov), difference.mean)


DIFFERENCES = {"raw": raw, "cor": bollen, "cor.bollen": bollen, "cor.bentler": bentler}


def read_kind(kind: str) -> str:
    return str(one_of(*DIFFERENCES, "standardized", "normalized")("type", kind))


def of_kind(kind: str, parts: MomentSandwich) -> Moments:
    if (kind := read_kind(kind)) in DIFFERENCES:
        return DIFFERENCES[kind](parts.solution.discrepancy.target, parts.implied)
    return z_scores(parts, of_residuals=kind == "standardized")


def root_mean_squares(sample: Moments, implied: Moments, setting: Setting) -> dict[str, float]:
    """Average over the moments that the data have; blocks count by their size."""
    explained = [name not in setting.sample.given for name in setting.sample.variables]
    covered = setting.sample.covered & np.outer(explained, explained)
    shares = setting.sample.nobs / setting.sample.total
    variables = diagonal(1.0 * covered).sum(-1)
    elements = (covered.sum((-2, -1)) + variables) / 2
    kinds = {"rmr": raw, "srmr_bentler": bentler, "crmr": bollen, "srmr_mplus": _mplus}
    residuals = [kind(sample, implied) for kind in kinds.values()]
    cov, mean = np.array([each.cov for each in residuals]), np.array([each.mean for each in residuals])
    counts = np.array([elements, elements, np.maximum(elements - variables, 1), elements])  # (4, G)
    # As in lavaan, variances add nothing when some variables are ordinal.
    own = (diagonal(cov) ** 2).sum(-1) * (1 if sample.thresholds is None else -1)
    squares = np.maximum((cov**2 * covered).sum((-2, -1)) + own, 0) / 2
    roots = np.sqrt(squares / counts) @ shares
    without_means = {f"{name}_nomean": root for name, root in zip(kinds, roots.tolist(), strict=True)}
    if sample.thresholds is not None:  # Latent responses have no means of their own.
        return {"srmr": without_means["srmr_bentler_nomean"], **without_means}
    roots = np.sqrt((squares + (mean**2).sum(-1)) / (counts + variables * setting.has_means)) @ shares
    with_means = dict(zip(kinds, roots.tolist(), strict=True))
    return {"srmr": with_means["srmr_bentler"], **with_means, **without_means}
