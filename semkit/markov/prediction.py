"""Answers that a person has not given, predicted through the states from those that they have."""

from collections.abc import Sequence

import numpy as np

from semkit.algebra.dense import Array
from semkit.marginal.fitted.expectations import ByClass
from semkit.marginal.fitted.targets import alone, category_scores, response_moments
from semkit.marginal.likelihood.plan import Linked
from semkit.markov.objective import MarkovPoint
from semkit.markov.steps import ANSWERS, Stacker


def prediction_names(stacker: Stacker, columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for column in columns for name in _scores(stacker, column))


def predicted(point: MarkovPoint, columns: Sequence[str]) -> Array:
    """Return the means and standard deviations for each row, (2, t, n)."""
    objective, posterior = point.objective, point.posterior()
    parts = []
    for column in columns:
        item, wave = _place(objective.stacker, column)
        by_state = _by_state(point, item, np.array([*_scores(objective.stacker, column).values()]))
        parts.append(ByClass(*by_state, posterior[wave][:, None]).mixed())
    return np.concatenate(parts, 1)[..., objective.persons.of_rows]


def _place(stacker: Stacker, column: str) -> tuple[str, int]:
    """Return a column's item and wave."""
    return next((y, own.index(column)) for y, own in stacker.panel.items.items() if column in own)


def _scores(stacker: Stacker, column: str) -> dict[str, Array]:
    if (item := _place(stacker, column)[0]) not in stacker.families:
        return {column: np.empty(0)}
    return category_scores(column, stacker.families[item], stacker.stacked.categories.get(item, ()))


def _by_state(point: MarkovPoint, item: str, scores: Array) -> tuple[Array, Array]:
    """Return the means and variances (C, t, 1) of an item's t columns of category scores."""
    plan, flat = point.objective.strata[ANSWERS].plan, point.reduced[ANSWERS].flat
    term = next(term for term in plan.terms if item in term.names)
    if isinstance(term, Linked):
        mean, variance = response_moments(alone(term, item), flat, np.ones((1, 1, 1, 1)), scores)
        return mean[..., 0], variance[..., 0]
    i = term.names.index(item)
    mean = flat[:, term.means[i, 0], None, None] + plan.variables.normal[item]
    return mean, flat[:, term.covariance[i, i], None, None]
