"""A replication's classes or states in the population's order. By falling share, they would trade places."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from semkit.algebra.dense import Array, Index
from semkit.errors import IdentificationError, ModelError
from semkit.marginal.likelihood.objective import MarginalPoint
from semkit.marginal.solving.search import Search
from semkit.markov.objective import MarkovPoint
from semkit.mixture.analysis import MixtureAnalysis
from semkit.mixture.classes import posteriors, weighted_posterior
from semkit.mixture.em import fitted_to
from semkit.mixture.numbering import SAME, renumbered

_REPAIRS = 12  # M-steps


def matched(analysis: MixtureAnalysis, theta: Array) -> MixtureAnalysis:
    """Give each class the number of the one under θ with which it shares the most rows.

    The order stands if the model does not fit as well in the other, for then it tells the classes apart.
    """
    point = analysis.solution.point
    (own, weights), (wanted, _) = _posterior(point), _posterior(replace(point.objective, rules=None)(theta))
    order = linear_sum_assignment(np.nan_to_num(wanted * weights) @ own.T, maximize=True)[1]
    if (order == np.arange(len(order))).all():
        return analysis
    replay = analysis.replay()
    objective = replay.objective_on(analysis.sample.cases[0])
    search = Search(objective(replay.origin), analysis.options.max_iter)
    with suppress(IdentificationError, ModelError):
        if np.isfinite((start := objective(_turned(point, order, theta))).value):
            solution = search.finished(search.neared(start))
            if solution.converged and abs(solution.check.loglik - analysis.solution.check.loglik) < SAME:
                return replace(analysis, solution=solution)
    return analysis


def _posterior(point: MarginalPoint) -> tuple[Array, Array]:
    """Return the probabilities (C, n) and their weights (n,). In a chain, a row is a person at a wave."""
    if not isinstance(point, MarkovPoint):
        return weighted_posterior(point)
    by_wave = point.posterior()
    return np.hstack(list(by_wave)), np.tile(point.objective.persons.weights, len(by_wave))


def _turned(point: MarginalPoint, order: Index, population: Array) -> Array:
    """Return θ for the other order. What is measured from class 1 is found again from the posterior."""
    if isinstance(point, MarkovPoint):
        return renumbered(point, order, list(point.objective.stacker.panel.chained))
    objective, theta = replace(point.objective, rules=None), renumbered(point, order)
    if objective(theta).loglik > point.loglik - SAME:
        return theta
    return np.asarray(
        fitted_to(objective, population[None], [x[:, order] for x in posteriors(point)], _REPAIRS)[0]
    )
