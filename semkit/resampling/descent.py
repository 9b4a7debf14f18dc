"""From the fit's solution to those of a batch of draws."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from semkit.algebra.arrow import Covariance
from semkit.algebra.dense import Array, Index, Mask, where_true
from semkit.errors import IdentificationError, ModelError
from semkit.estimation.constraints import Constraints
from semkit.estimation.identification import MOST_INFLATION
from semkit.estimation.means import has_distant_means
from semkit.estimation.newton import SCORING_DONE, minimize
from semkit.estimation.objective import MomentObjective, MomentPoint
from semkit.estimation.signs import aligned, runs_against
from semkit.estimation.solution import MomentSolution
from semkit.estimation.solve import SHORT_RUN, solve, solve_from

# The objective of some of the draws, with a leading axis, or of one without
type Objectives = Callable[[Index | int], MomentObjective]

_MOST_CHEAP_STEPS = 12
_SLOWEST = 0.4  # Cheap steps stop once the typical draw's decrement shrinks by less than this factor.


def descend(
    objectives: Objectives,
    draws: int,
    fit: MomentSolution,
    inverse_hessian: Covariance,
    moments: int,
    max_iter: int,
) -> tuple[MomentPoint, Mask]:
    """Return the draws' solutions, with the fit's signs, and which of them converged.

    `moments` is the number that the data offer.
    """
    everyone = objectives(np.arange(draws))
    theta, converged = np.tile(fit.point.theta, (draws, 1)), np.zeros(draws, bool)
    constraints, is_awkward = Constraints(fit.structure), has_distant_means(fit.objective)
    if not is_awkward and not constraints.is_equality.any():
        start = _approach(everyone, everyone(theta), inverse_hessian, fit.objective.unit)
        theta, converged = _finish(objectives, start, max_iter, fit.objective.unit)
    if constraints or is_awkward:
        for draw in range(draws):
            objective = objectives(draw)
            if not converged[draw] or constraints.violation(objective(theta[draw])):
                solution = solve_from(objective, fit.point.theta, max_iter)
                theta[draw], converged[draw] = solution.point.theta, solution.converged
    # What the fit's solution does not lead to is mostly improper, so leaving it out would bias the intervals.
    # Each start gets a short run only: a start that leads nowhere uses all the steps that it is given.
    for draw in where_true(~converged):
        with suppress(IdentificationError, ModelError):
            solution = solve(objectives(draw), moments, min(max_iter, SHORT_RUN))
            theta[draw], converged[draw] = solution.point.theta, solution.converged
    point = everyone(np.where(converged[:, None], theta, fit.point.theta))
    turned = np.flatnonzero(runs_against(point.state.values, fit.point.state).any((-2, -1))).tolist()
    if not turned:
        return point, converged
    theta = point.theta.copy()
    for draw in turned:
        objective = objectives(draw)
        theta[draw] = aligned(objective, objective(theta[draw]), fit.point.state).theta
    return everyone(theta), converged


def _approach(
    objective: MomentObjective, point: MomentPoint, inverse: Covariance, unit: float
) -> MomentPoint:
    """Take L-BFGS steps from the fit's Hessian, which is near every draw's. They cost a gradient each."""
    history: list[tuple[Array, Array, Array]] = []
    theta, value, gradient = point.theta, point.value, point.gradient
    length, last = np.ones((len(theta), 1)), np.inf
    for _ in range(_MOST_CHEAP_STEPS):
        step = -length * _times_inverse(inverse, history, gradient)
        decrements = -np.vecdot(step, gradient) / unit
        typical = np.median(decrements)
        if not typical < _SLOWEST * last or decrements.max() < SCORING_DONE / 10:
            break
        point, last = objective(theta + step), typical
        better = (point.value <= value + 1e-14 * unit)[:, None]
        change = np.where(better, point.gradient - gradient, 0.0)
        curvature = np.vecdot(step, change)[:, None]
        history.append((step, change, np.where(curvature > 1e-30 * unit, 1 / curvature, 0.0)))
        theta, gradient = np.where(better, point.theta, theta), np.where(better, point.gradient, gradient)
        value, length = np.where(better[:, 0], point.value, value), np.where(better, 1.0, length / 3)
    return point if np.array_equal(theta, point.theta) else objective(theta)


def _times_inverse(inverse: Covariance, history: list[tuple[Array, Array, Array]], vector: Array) -> Array:
    """The two-loop recursion (Nocedal, 1980), on rows (B, q)."""
    weights = []
    for step, change, reciprocal in reversed(history):
        weights.append(reciprocal * np.vecdot(step, vector)[:, None])
        vector = vector - weights[-1] * change
    vector = (inverse @ vector.T).T
    for (step, change, reciprocal), weight in zip(history, reversed(weights), strict=True):
        vector = vector + step * (weight - reciprocal * np.vecdot(change, vector)[:, None])
    return vector


def _finish(objectives: Objectives, point: MomentPoint, max_iter: int, unit: float) -> tuple[Array, Mask]:
    """Run the usual optimiser in rounds, so that the draws that are done do not wait for the rest."""
    theta, converged = point.theta.copy(), np.zeros(len(point.theta), bool)
    left, spent = np.arange(len(theta)), 0
    objective = objectives(left)
    while True:
        steps = min(max(4, 2 * spent), max_iter - spent)
        found = minimize(objective, point, steps, unit)
        # After a few steps the information is still much the same, and it is at hand.
        is_regular = _is_regular(found.point if spent else point)
        theta[left], converged[left] = found.point.theta, found.converged & found.definite & is_regular
        left, spent = left[~found.converged & np.isfinite(found.point.value)], spent + steps
        if spent >= max_iter or not len(left):
            return theta, converged
        objective = objectives(left)
        point = objective(theta[left])


def _is_regular(point: MomentPoint) -> Mask:
    """Whether each draw identifies the model. One that runs off to infinity can seem to have converged."""
    shift = np.full(len(point.theta), -1 / MOST_INFLATION)
    return np.asarray(np.isfinite(point.steering.solve(point.gradient, shift)).all(-1))
