"""The test of a two-level model against the saturated one, and the indices that follow from it."""

from collections.abc import Mapping

import numpy as np

from semkit.algebra.dense import Array, diagonal
from semkit.inference import indices, residuals
from semkit.inference.chisquare import ChiSquare
from semkit.inference.measures import Measures, chisquares, suffixed
from semkit.lisrel.moments import Moments
from semkit.twolevel.objective import LevelPoint
from semkit.twolevel.saturated import Clustered, Reference, Saturated, baseline


def ratio_test(best: Reference, loglik: float, df: float) -> ChiSquare:
    statistic = 2 * (best.loglik - loglik)
    return ChiSquare(0.0 if abs(statistic) < 1e-11 * abs(loglik) else statistic, df)


def srmr(data: Clustered, best: Reference, implied: Moments, nobs: Array) -> Array:
    """Return each level's root mean square of residual correlations, (2,). Groups count by their rows."""
    squares = np.triu(residuals.bollen(best.moments, implied).cov ** 2 * data.covered).sum((-2, -1))
    by_block = np.sqrt(squares / np.maximum(np.triu(data.covered).sum((-2, -1)), 1))
    has_correlations = (diagonal(best.moments.cov) > 0).all(-1) & (diagonal(implied.cov) > 0).all(-1)
    by_level = np.where(has_correlations & best.converged, by_block, np.nan).reshape(-1, 2)
    return np.asarray(nobs @ by_level / nobs.sum())


def tested_measures(
    point: LevelPoint, known: Mapping[str, float], data: Clustered, saturated: Saturated, nobs: Array
) -> Measures:
    """`known` are the measures of the likelihood alone."""
    best = saturated.containing(point.state.moments)
    null = baseline(data, saturated.moments)
    model = ratio_test(best, point.loglik, data.elements - known["npar"])
    independence = ratio_test(best, null.loglik, data.elements - null.parameters)
    size, groups = data.size, len(nobs)
    variables = float(data.present[::2].sum(-1).mean())  # Those of level 1, as in lavaan
    within, between = srmr(data, best, point.state.moments, nobs).tolist()
    measures = {
        **chisquares(model, independence),
        **indices.incremental(model, independence),
        "unrestricted_logl": known["logl"] + model.statistic / 2,
        **indices.rmsea(model, size, groups),
        "rmsea_ci_level": indices.CONFIDENCE,
        "rmsea_close_h0": indices.CLOSE,
        "rmsea_notclose_h0": indices.NOT_CLOSE,
        "srmr": within + between,
        "srmr_within": within,
        "srmr_between": between,
        **indices.gfi(model, size, variables),
        "gfi_ci_level": indices.CONFIDENCE,
    }
    if "scaling_factor_h0" not in known:
        return measures
    trace = saturated.trace(best, data)
    model = model.with_mean(trace - known["scaling_factor_h0"] * known["npar"])
    independence = independence.with_mean(trace - null.trace)
    scaled = chisquares(model, independence) | indices.incremental(model, independence)
    robust = indices.incremental(model, independence, robust=True)
    return {
        **measures,
        **suffixed(scaled | indices.scaled_rmsea(model, size, groups), "scaled"),
        **suffixed(robust, "robust", ("cfi", "tli", "nnfi", "rni")),
        **suffixed(indices.rmsea(model, size / model.scale, groups), "robust"),
        **suffixed(indices.gfi(model, size / model.scale, variables), "robust"),
        "chisq_scaling_factor": model.scale,
        "baseline_chisq_scaling_factor": independence.scale,
        "scaling_factor_h1": trace / data.elements,
    }
