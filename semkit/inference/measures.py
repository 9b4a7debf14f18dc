"""Gathers all the fit measures of a solution, under lavaan's names."""

import math
from collections.abc import Iterable

from semkit.estimation.setting import Setting
from semkit.estimation.statistics import MeansAndCovariances
from semkit.inference import indices, residuals
from semkit.inference.baseline import fit_baseline
from semkit.inference.chisquare import (
    ChiSquare,
    ModelTest,
    complete_data_test,
    model_test,
    normal_residual_statistic,
)
from semkit.inference.covariance import MomentSandwich, Sandwich
from semkit.lisrel.moments import Moments

Measures = dict[str, float]


def fit_measures(parts: MomentSandwich, setting: Setting, test: ModelTest) -> Measures:
    solution, sample = parts.solution, setting.sample
    null = MomentSandwich(fit_baseline(solution, setting), setting.options)
    baseline = model_test(null, setting)
    size, groups = solution.size, len(sample.nobs)
    for_gfi = _gfi_statistic(parts, setting, test.plain)
    to_fmin = 1.0 if solution.discrepancy.likelihood else size / sample.total
    measures = {
        "npar": solution.parameters,
        "ntotal": sample.total,
        "fmin": float(solution.point.value) * to_fmin,
        **chisquares(test.plain, baseline.plain),
        **indices.incremental(test.plain, baseline.plain),
        **_likelihoods(parts, setting, test),
        **indices.rmsea(test.plain, size, groups),
        "rmsea_ci_level": indices.CONFIDENCE,
        "rmsea_close_h0": indices.CLOSE,
        "rmsea_notclose_h0": indices.NOT_CLOSE,
        **residuals.root_mean_squares(solution.discrepancy.target, parts.implied, setting),
        **indices.gfi(for_gfi, size, _variables(setting)),
        "gfi_ci_level": indices.CONFIDENCE,
        **(_lisrel_gfi(parts, setting, test.plain.df) if _is_complete_normal(setting) else {}),
        **indices.others(test.plain, size, solution.parameters),
    }
    if sample.categories:
        measures["wrmr"] = math.sqrt(test.plain.statistic / parts.squares.observed.shape[-1])
    if test.scaled and baseline.scaled:
        measures |= _scaled(test.scaled, baseline.scaled, size, groups)
    if not _is_complete_normal(setting):
        model = complete_data_test(parts, test.plain.df)
        independence = complete_data_test(null, baseline.plain.df)
        if model and independence:
            measures |= _robust((model, model), independence, model.raw, sample.total, setting)
    elif test.scaled and test.mean_scaled and baseline.mean_scaled:
        tests = test.mean_scaled, test.scaled
        measures |= _robust(tests, baseline.mean_scaled, for_gfi.statistic, size, setting)
    return measures


def likelihood_measures(loglik: float, parts: Sandwich, total: float) -> Measures:
    """The measures of a likelihood that has no saturated model to be tested against."""
    parameters = parts.solution.parameters
    measures = {"npar": parameters, "ntotal": total, "logl": loglik}
    if parts.options.test == "yuan.bentler.mplus":
        measures["scaling_factor_h0"] = parts.bread.trace_with(parts.score_meat) / max(parameters, 1)
    return measures | indices.information_criteria(loglik, parameters, total)


def _is_complete_normal(setting: Setting) -> bool:
    return setting.options.missing != "fiml" and not setting.options.ordered


def suffixed(measures: Measures, suffix: str, names: Iterable[str] = ()) -> Measures:
    return {f"{name}_{suffix}": measures[name] for name in names or measures}


def chisquares(model: ChiSquare, baseline: ChiSquare) -> Measures:
    return {
        f"{prefix}{name}": value
        for prefix, test in (("", model), ("baseline_", baseline))
        for name, value in (("chisq", test.statistic), ("df", test.df), ("pvalue", test.pvalue))
    }


def _scaled(model: ChiSquare, baseline: ChiSquare, size: float, groups: int) -> Measures:
    """The usual indices with scaled statistics put in, and what those were scaled by."""
    measures = chisquares(model, baseline) | indices.incremental(model, baseline)
    return {
        **suffixed(measures | indices.scaled_rmsea(model, size, groups), "scaled"),
        "chisq_scaling_factor": model.scale,
        "chisq_shift_parameter": model.shift,
        "baseline_chisq_scaling_factor": baseline.scale,
    }


def _robust(
    tests: tuple[ChiSquare, ChiSquare], baseline: ChiSquare, for_gfi: float, size: float, setting: Setting
) -> Measures:
    """Indices that estimate their ML counterparts' population values.

    Point estimates rest on the first test, which is scaled by its mean, and intervals on the second.
    """

    def absolute(test: ChiSquare) -> Measures:
        rescaled = ChiSquare(for_gfi / test.scale + test.shift, test.df)
        rmsea = indices.rmsea(test, size / test.scale, len(setting.sample.nobs))
        return rmsea | indices.gfi(rescaled, size / test.scale, _variables(setting))

    points, intervals = map(absolute, tests)
    incremental = suffixed(
        indices.incremental(tests[0], baseline, robust=True), "robust", ("cfi", "tli", "nnfi", "rni")
    )
    return incremental | suffixed(intervals, "robust") | suffixed(points, "robust", ("rmsea", "gfi"))


def _variables(setting: Setting) -> float:
    return float(setting.sample.present.sum(-1).mean())


def _likelihoods(parts: MomentSandwich, setting: Setting, test: ModelTest) -> Measures:
    solution, sample = parts.solution, setting.sample
    if solution.discrepancy.likelihood is None:
        return {}
    unrestricted = solution.discrepancy.likelihood.saturated_loglik()
    loglik = unrestricted - float(sample.nobs @ solution.point.misfit.value)
    measures = {"logl": loglik, "unrestricted_logl": unrestricted if sample.has_saturated_fit else math.nan}
    if test.traces:
        measures["scaling_factor_h0"] = test.traces[0] / max(solution.parameters, 1)
        measures["scaling_factor_h1"] = test.traces[1] / MeansAndCovariances(setting).modelled().sum()
    return measures | indices.information_criteria(loglik, solution.parameters, sample.total)


def _gfi_statistic(parts: MomentSandwich, setting: Setting, test: ChiSquare) -> ChiSquare:
    """Where the data allow it, the GFI rests on the reweighted least-squares statistic."""
    if not _is_complete_normal(setting):
        return test
    return ChiSquare(normal_residual_statistic(parts, parts.state.moments.cov), test.df)


def _lisrel_gfi(parts: MomentSandwich, setting: Setting, df: float) -> Measures:
    """Jöreskog and Sörbom's indices: the share of the estimator's own sum of squares that is explained."""
    squares, nobs, modelled = parts.squares, setting.sample.nobs, setting.modelled()
    target = Moments(squares.target.cov * modelled.cov, squares.target.mean * modelled.mean)
    total = (squares.whiten(squares.statistics.vector(target)[..., None]) ** 2).sum((-2, -1))
    gfi = 1 - float(nobs @ (2 * squares.at(parts.state.moments).value / total) / nobs.sum())
    elements = setting.elements
    return {
        "gfi_lisrel": gfi,
        "agfi_lisrel": 1 - elements / df * (1 - gfi) if df else 1.0,
        "pgfi": df / elements * gfi,
    }
