"""A fitted mixture, row by row: likelihoods, posteriors, and each row's pull on the estimates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, outer, unit_scale
from semkit.data.sample import Cases
from semkit.errors import ModelError
from semkit.marginal.analysis import MarginalAnalysis
from semkit.marginal.likelihood.objective import MarginalObjective, MarginalPoint
from semkit.marginal.likelihood.strata import strata_of

_STEP = 1e-5  # Of central differences, in standard errors of one observation


class ByRow(NamedTuple):
    loglik: Array  # (n,)
    posterior: Array  # (C, n)


class Sensitivity(NamedTuple):
    """In r coordinates z, with θ = θ̂ + Rz, that have unit information and leave held parameters alone."""

    roots: Array  # R, (q, r)
    influence: Array  # (r, n): to first order, z's error is the weighted sum of the columns.
    slopes: Array  # (r, C, m), of the weighted sums of posterior probabilities times each mark


def objective_on(analysis: MarginalAnalysis, cases: Cases) -> MarginalObjective:
    """The fit's objective for other rows of its variables."""
    solution = analysis.solution
    strata = strata_of(solution.structure, analysis.families, analysis.sample, [cases])
    objective = replace(solution.objective, strata=strata)
    return objective.fixed_at(solution.point.theta, objective.fineness)


def by_row(point: MarginalPoint) -> ByRow:
    strata = point.objective.strata
    result = np.empty((1 + strata[0].patterns.classes, sum(len(s.patterns.rows) for s in strata)))
    with np.errstate(all="ignore"):
        for stratum, integrand in zip(strata, point.integrands(), strict=True):
            found = np.hstack([np.vstack([chunk.loglik, chunk.shares[0]]) for chunk in integrand.chunks()])
            result[:, stratum.patterns.rows] = found[:, stratum.patterns.of_rows]
    return ByRow(result[0], result[1:])


def weights_of(cases: Cases) -> Array:
    return np.ones(cases.values.shape[1]) if cases.weights is None else cases.weights


def sensitivity(analysis: MarginalAnalysis, cases: Cases, marks: Array) -> Sensitivity:
    """`cases` are the fitted rows in any order, and `marks` (m, n) any numbers for them."""
    solution, weights = analysis.solution, weights_of(cases)
    theta, objective = solution.point.theta, objective_on(analysis, cases)
    inverse = solution.invert(solution.point.hessian) @ np.eye(len(theta))
    if not np.isfinite(inverse).all():
        raise ModelError(
            "The mixture's information is singular, so nothing can be tested. Take fewer classes."
        )
    scale = unit_scale(inverse.diagonal())
    values, vectors = np.linalg.eigh(inverse * outer(scale))
    is_open = values > 1e-12
    roots = inverse @ (scale[:, None] * vectors[:, is_open] / np.sqrt(values[is_open]))
    scores, slopes = [], []
    for root in roots.T:
        up, down = (by_row(objective(theta + sign * _STEP * root)) for sign in (1, -1))
        scores.append(up.loglik - down.loglik)
        slopes.append((up.posterior - down.posterior) @ (marks * weights).T)
    return Sensitivity(roots, np.array(scores) / (2 * _STEP * weights.sum()), np.array(slopes) / (2 * _STEP))
