"""From a compiled model to its solution: start, minimise, and start elsewhere if that fails."""

from functools import reduce

from semkit.algebra.dense import Array
from semkit.estimation.constraints import Constraints, minimize_within
from semkit.estimation.identification import inverse_at, refuse_singular, require_identified
from semkit.estimation.means import has_distant_means, with_fitted_means
from semkit.estimation.newton import ROUNDING, minimize
from semkit.estimation.objective import Matching, ModelPoint, MomentObjective
from semkit.estimation.restarts import cluster_points, first_point, mirrored_points, rescue_points
from semkit.estimation.signs import oriented
from semkit.estimation.solution import MomentSolution, Solution
from semkit.estimation.start import Start

SHORT_RUN = 50  # With a lower max_iter the user wants a few steps, not a search.
POOR_RMSEA = 0.05


def solve(objective: MomentObjective, moments: int, max_iter: int) -> MomentSolution:
    return MomentSolution(**vars(search(objective, moments, max_iter)))


def search(objective: Matching[ModelPoint], moments: int, max_iter: int) -> Solution:
    """Return the solution, or the best iterate if there is none. `moments` is what the data offer."""
    structure = objective.structure
    start = Start(structure, objective.joint)
    first = first_point(objective, start.values)
    if constraints := Constraints(structure):
        return _solve_within(objective, constraints, first, moments, max_iter)
    if structure.map.size > moments:
        require_identified(objective, first, moments)
    best = _descend(objective, first, max_iter)
    if not best.converged:
        require_identified(objective, first, moments)
        if best.iterations < max_iter or max_iter >= SHORT_RUN:
            for point in rescue_points(objective, first, best.point):
                best = _better(best, _descend(objective, point, max_iter))
                if best.converged:
                    break
    # A factor forced on two clusters of items has a local optimum near each of them.
    tolerable = (moments - structure.map.size) * (POOR_RMSEA**2 + 1 / best.size) * objective.unit
    if start.ambiguous and best.converged and 2 * best.point.value > tolerable:
        for point in cluster_points(objective):
            best = _better(best, _descend(objective, point, max_iter))
    if best.stationary and inverse_at(best.point) is None:
        refuse_singular(objective, best.point)
    return best


def solve_from(objective: MomentObjective, theta: Array, max_iter: int) -> MomentSolution:
    return MomentSolution(**vars(search_from(objective, theta, max_iter)))


def search_from(objective: Matching[ModelPoint], theta: Array, max_iter: int) -> Solution:
    """Descend from one start alone, such as the solution for similar data."""
    start = objective(theta)
    if constraints := Constraints(objective.structure):
        return _descend_within(objective, constraints, start, max_iter)
    return _descend(objective, start, max_iter)


def _solve_within(
    objective: Matching[ModelPoint], constraints: Constraints, first: ModelPoint, moments: int, max_iter: int
) -> Solution:
    free = _descend(objective, first, max_iter)
    nearest = free.point if free.converged else first
    mirrors = [point for point in mirrored_points(objective, nearest) if constraints.prefers(point, nearest)]
    if not constraints.is_equality.any():
        if not free.converged:
            require_identified(objective, first, moments)
        elif constraints.violation(free.point) == 0:
            return free
    starts = dict.fromkeys([nearest, first, *sorted(mirrors, key=constraints.violation)[:3]])
    attempts = [_descend_within(objective, constraints, point, max_iter) for point in starts]
    if max_iter >= SHORT_RUN:
        others = rescue_points(objective, first, free.point)
        while not any(attempt.converged for attempt in attempts) and (point := next(others, None)):
            attempts.append(_descend_within(objective, constraints, point, max_iter))
    feasible = [attempt for attempt in attempts if not constraints.unmet(attempt.point)]
    if not feasible and max_iter >= SHORT_RUN:
        constraints.require_met(attempts[0].point)
    best = reduce(_better, feasible or attempts)
    if best.stationary:
        refuse_singular(objective, best.point)
    return best


def _descend_within(
    objective: Matching[ModelPoint], constraints: Constraints, start: ModelPoint, max_iter: int
) -> Solution:
    found = minimize_within(objective, constraints, start, max_iter)
    inverse = inverse_at(found.point, found.directions) if found.converged else None
    outcome = found.point, found.iterations, inverse, found.converged and inverse is None
    restrictions = found.equalities, tuple(found.active), found.directions
    return Solution(objective, *outcome, *restrictions)


def _descend(objective: Matching[ModelPoint], start: ModelPoint, max_iter: int) -> Solution:
    def profiled(theta: Array) -> ModelPoint:
        return with_fitted_means(objective, objective(theta), exactly=True)

    if has_distant_means(objective):
        found = minimize(profiled, profiled(start.theta), max_iter, objective.unit)
    else:
        found = minimize(objective, start, max_iter, objective.unit)
    point, inverse = found.point, None
    if found.converged and found.definite:
        point = oriented(objective, point)
        inverse = inverse_at(point)
    stationary = bool(found.converged) and inverse is None
    # A second opinion on convergence, in case rounding has spoilt the Hessian.
    gradient = point.gradient[:, None]
    if inverse and (gradient.T @ (inverse @ gradient)).item() > ROUNDING * objective.unit:
        inverse = None
    return Solution(objective, point, found.iterations, inverse, stationary)


def _better(first: Solution, second: Solution) -> Solution:
    if first.converged != second.converged:
        return first if first.converged else second
    return second if second.point.value < first.point.value - 1e-9 * first.objective.unit else first
