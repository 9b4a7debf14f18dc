"""Gathers all the fit measures of a solution."""

import numpy as np

from semkit.algebra.dense import Array, outer, symmetric_inverse, times
from semkit.data.sample import Sample
from semkit.estimation.solve import Solution
from semkit.graph.table import Status
from semkit.inference import indices, residuals
from semkit.inference.chisquare import ChiSquare, exact_fit, fit_baseline
from semkit.lisrel.moments import Moments
from semkit.options import Options


def fit_measures(solution: Solution, sample: Sample, options: Options) -> dict[str, float]:
    structure, discrepancy, point = solution.structure, solution.discrepancy, solution.point
    test = exact_fit(point, discrepancy, sample)
    baseline = exact_fit(fit_baseline(structure, discrepancy, sample, options), discrepancy, sample)
    parameters, size, groups = structure.map.size, solution.size, len(sample.nobs)
    has_means = structure.table.has_means
    return {
        "npar": parameters,
        "ntotal": sample.total,
        "fmin": float(point.value),
        **_reported(test),
        **{f"baseline_{name}": value for name, value in _reported(baseline).items()},
        **indices.incremental(test, baseline),
        **_likelihoods(solution, sample),
        **indices.rmsea(test, size, groups),
        "rmsea_ci_level": indices.CONFIDENCE,
        "rmsea_close_h0": indices.CLOSE,
        "rmsea_notclose_h0": indices.NOT_CLOSE,
        **residuals.root_mean_squares(
            discrepancy.target, point.state.moments, sample.nobs / sample.total, has_means
        ),
        **_goodness_of_fit(solution, sample, test),
        **indices.others(test, size, parameters),
    }


def _reported(test: ChiSquare) -> dict[str, float]:
    return {"chisq": test.statistic, "df": test.df, "pvalue": test.pvalue}


def _given(solution: Solution, sample: Sample) -> list[list[int]]:
    """Return the fixed covariates of each block."""
    table = solution.structure.table
    fixed = {(row.block, row.lhs) for row in table.rows if row.status is Status.SAMPLE}
    return [
        [sample.variables.index(name) for name in roles.covariates if (block, name) in fixed]
        for block, roles in enumerate(table.roles)
    ]


def _likelihoods(solution: Solution, sample: Sample) -> dict[str, float]:
    unrestricted = solution.discrepancy.saturated_loglik(_given(solution, sample))
    if unrestricted is None:
        return {}
    loglik = unrestricted - float(sample.nobs @ solution.point.misfit.value)
    criteria = indices.information_criteria(loglik, solution.structure.map.size, sample.total)
    return {"logl": loglik, "unrestricted_logl": unrestricted, **criteria}


def _goodness_of_fit(solution: Solution, sample: Sample, test: ChiSquare) -> dict[str, float]:
    """The GFIs weigh residuals as normal theory does at the implied moments."""
    target, implied = solution.discrepancy.target, solution.point.state.moments
    precision = symmetric_inverse(implied.cov)
    misfit = _normal_square(precision, residuals.raw(target, implied))
    given = np.zeros_like(target.mean)
    for block, variables in enumerate(_given(solution, sample)):
        given[block, variables] = 1.0
    modelled = Moments(target.cov * (1 - outer(given)), target.mean * (1 - given))
    lisrel = 1 - float(sample.nobs @ (misfit / _normal_square(precision, modelled))) / sample.total
    p = len(sample.variables)
    moments = len(sample.nobs) * (p * (p + 1) // 2 + p * solution.structure.table.has_means)
    reweighted = ChiSquare(float(solution.discrepancy.sizes @ misfit), test.df)
    return {
        **indices.gfi(reweighted, solution.size, p),
        "gfi_ci_level": indices.CONFIDENCE,
        "gfi_lisrel": lisrel,
        "agfi_lisrel": 1 - moments / test.df * (1 - lisrel) if test.df else 1.0,
        "pgfi": test.df / moments * lisrel,
    }


def _normal_square(precision: Array, moments: Moments) -> Array:
    product = precision @ moments.cov
    return np.asarray(
        (product * product.mT).sum((-2, -1)) / 2 + (times(precision, moments.mean) * moments.mean).sum(-1)
    )
