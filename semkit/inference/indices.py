"""Fit indices that are functions of chi-square statistics. Names and conventions are lavaan's."""

import math

from scipy import special

from semkit.inference.chisquare import ChiSquare

CONFIDENCE = 0.90
CLOSE, NOT_CLOSE = 0.05, 0.08  # The RMSEA under the two null hypotheses


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan


def incremental(model: ChiSquare, baseline: ChiSquare, robust: bool = False) -> dict[str, float]:
    """Compare the model with the baseline; if robust, by noncentralities on the raw scale."""
    t, df, t0, df0 = model.statistic, model.df, baseline.statistic, baseline.df
    excess, excess0 = t - df, t0 - df0
    if robust:
        excess, excess0 = excess * model.scale if df else 0.0, excess0 * baseline.scale
    tli = 1 - _ratio(excess * df0, excess0 * df) if df > 0 and excess0 else 1.0
    nfi = 1 - _ratio(t, t0) if df > 0 else 1.0
    return {
        "cfi": 1 - excess / max(excess, excess0) if not excess <= 0 else 1.0,
        "tli": tli,
        "nnfi": tli,
        "rfi": (1 - _ratio(t * df0, t0 * df) if df > 0 else 1.0) if df <= df0 else math.nan,
        "nfi": nfi if df <= df0 else math.nan,
        "pnfi": _ratio(df, df0) * nfi,
        "ifi": _ratio(t0 - t, t0 - df),
        "rni": 1 - _ratio(excess, excess0),
    }


def _noncentral_cdf(test: ChiSquare, noncentrality: float) -> float:
    return float(special.chndtr(test.statistic, test.df, noncentrality))


def noncentrality_interval(test: ChiSquare) -> tuple[float, float]:
    """Return the confidence limits of the noncentrality parameter."""
    if test.df <= 0:
        return 0.0, 0.0
    central = float(special.chdtr(test.df, test.statistic))
    lower, upper = (
        0.0 if central <= level else float(special.chndtrinc(test.statistic, test.df, level))
        for level in ((1 + CONFIDENCE) / 2, (1 - CONFIDENCE) / 2)
    )
    return lower, upper


def rmsea(test: ChiSquare, size: float, groups: int) -> dict[str, float]:
    unit = size * test.df / groups  # The noncentrality at an RMSEA of 1
    noncentralities = (max(test.statistic - test.df, 0.0), *noncentrality_interval(test))
    point, lower, upper = (math.sqrt(value / unit) if test.df else 0.0 for value in noncentralities)
    return {
        "rmsea": point,
        "rmsea_ci_lower": lower,
        "rmsea_ci_upper": upper,
        "rmsea_pvalue": 1 - _noncentral_cdf(test, unit * CLOSE**2) if unit > 0 else math.nan,
        "rmsea_notclose_pvalue": _noncentral_cdf(test, unit * NOT_CLOSE**2) if unit > 0 else math.nan,
    }


def scaled_rmsea(test: ChiSquare, size: float, groups: int) -> dict[str, float]:
    """A mean-scaled statistic is read as the raw one with tr(UΓ) degrees of freedom."""
    if test.df > 0 and not test.shift:
        test = ChiSquare(test.statistic * test.scale, test.df * test.scale)
    return rmsea(test, size, groups)


def gfi(test: ChiSquare, size: float, variables: float) -> dict[str, float]:
    """Steiger's population GFI, p / (p + 2F), with its interval."""
    lower, upper = noncentrality_interval(test)
    limits = {"gfi": max(test.statistic - test.df, 0.0), "gfi_ci_lower": upper, "gfi_ci_upper": lower}
    return {name: variables / (variables + 2 * value / size) for name, value in limits.items()}


def information_criteria(loglik: float, parameters: int, total: float) -> dict[str, float]:
    return {
        "aic": -2 * loglik + 2 * parameters,
        "bic": -2 * loglik + parameters * math.log(total),
        "bic2": -2 * loglik + parameters * math.log((total + 2) / 24),
    }


def others(test: ChiSquare, size: float, parameters: int) -> dict[str, float]:
    """Hoelter's critical N, McDonald's index and the expected cross-validation index."""
    critical = {
        name: _ratio(float(special.chdtri(test.df, level)) * size, test.statistic) + 1 if test.df else 1.0
        for name, level in (("cn_05", 0.05), ("cn_01", 0.01))
    }
    mfi = math.exp(-0.5 * (test.statistic - test.df) / size)
    return {**critical, "mfi": mfi, "ecvi": (test.statistic + 2 * parameters) / size}
