"""From a starting point to the maximum of the marginal likelihood, on a rule that a finer one confirms."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

import numpy as np

from semkit.algebra.arrow import Covariance, Curvature
from semkit.algebra.dense import Array, where_true
from semkit.estimation.constraints import ConstrainedMinimum, Constraints, minimize_within
from semkit.estimation.identification import regular_inverse, require_identified
from semkit.estimation.signs import oriented
from semkit.estimation.solution import Solution
from semkit.marginal.likelihood.integration import Fineness
from semkit.marginal.likelihood.objective import MarginalObjective, MarginalPoint
from semkit.marginal.solving.descent import Descent, definite_hessian, descend, root_inverse, step_from
from semkit.marginal.solving.edges import Edge, Edges
from semkit.marginal.solving.flatness import open_directions, refuse_undetermined, runaway_directions

# Twice the log-likelihood that a further step may still gain
_ROUGH = 1.0
_NEAR = 1e-3
_DONE = 1e-8
_CONFIRMED = 1e-6  # By the exact Hessian: a thousandth of a standard error
_FAR_LOGIT = 10.0
# How far, in standard errors, the finer rule may move an estimate, by the depth of the integrals
_MOST_SHIFT = {0: 0.0, 1: 0.005, 2: 0.02}
_MOST_DEEP_SHIFT = 0.05


class Check(NamedTuple):
    """What the next finer rule says at the solution."""

    loglik: float
    change: float  # From the rule that was maximised
    shift: float  # The largest change that it asks of an estimate, in standard errors


@dataclass(frozen=True, eq=False)
class MarginalSolution(Solution):
    objective: MarginalObjective
    point: MarginalPoint
    _: KW_ONLY
    check: Check
    edges: tuple[tuple[int, Edge], ...] = ()  # Those that it lies on, with their blocks
    runaways: tuple[int, ...] = ()  # The table's rows whose best values are infinite
    bend: Array | float = 0.0  # (q, q), what the edges' curvature adds to the Hessian along them

    def invert(self, curvature: Curvature) -> Covariance:
        if curvature is self.point.hessian:
            curvature = replace(self.point.hessian, matrix=self.point.hessian.matrix + self.bend)
        return super().invert(curvature)


class Search:
    """Searches for one model, measured against `origin`: a sound point at which no parameter is extreme."""

    def __init__(self, origin: MarginalPoint, max_iter: int) -> None:
        self.edges, self._max_iter = Edges(origin), max_iter
        self._origin, self._constraints = origin, Constraints(origin.objective.structure)

    def solve(self, start: MarginalPoint) -> MarginalSolution:
        return self.finished(self.climbed(start))

    def require_identified(self) -> None:
        """Refuse a model that even complete data would not identify."""
        origin = self._origin
        if not self._constraints.is_equality.any() and regular_inverse(origin.complete) is None:
            require_identified(origin.objective, origin, len(origin.theta))

    def climbed(self, start: MarginalPoint, tolerance: float = _ROUGH) -> Descent:
        """Get near the maximum on the coarsest rule, with nodes that follow the parameters."""
        curvature = start.information.matrix + 0.05 * start.complete.dense()
        found = descend(Descent(start, curvature), self.edges, tolerance, self._max_iter, halvings=8)
        turned = oriented(start.objective, found.point)
        if turned is not found.point and (turned.value - found.point.value) * start.objective.size < 1e-3:
            return found._replace(point=turned, curvature=turned.steering.matrix)
        return found

    def neared(self, start: MarginalPoint) -> Descent:
        """Go near enough to a maximum to compare it with others, on a rule that has no noise to speak of."""
        found = self.climbed(start, _ROUGH if start.objective.depth else _NEAR)
        return self._settled(self._on_rule(found, _past_the_first(start.objective)), None, _NEAR)[0]

    def finished(self, found: Descent) -> MarginalSolution:
        """Maximise on finer and finer rules, until the next one would change nothing that matters."""
        depth, fineness, within = found.point.objective.depth, _past_the_first(found.point.objective), None
        while True:
            found, within = self._settled(self._on_rule(found, fineness, follow=not within), within)
            fixed, theta = found.point.objective, found.point.theta
            finer = fixed.fixed_at(theta, fineness.finer())(theta) if depth else found.point
            check = _checked(found, finer, self.edges)
            if not found.converged or fineness.is_last(depth) or _passes(check, depth, fixed.size):
                return self._examined(found, within, check)
            found, fineness = found._replace(point=finer), fineness.finer()

    def _on_rule(self, found: Descent, fineness: Fineness, follow: bool = True) -> Descent:
        """Fix the nodes. Adaptive ones first follow θ nearly to the end: sharp posteriors leave them soon."""
        point = found.point
        if point.objective.fineness != fineness:
            point = replace(point.objective, fineness=fineness, rules=None)(point.theta)
        if follow and not all(rule.is_shared for rule in point.rules):
            point = point.within(replace(point.objective, rules=None))
            found = descend(found._replace(point=point), self.edges, _NEAR, self._max_iter, halvings=3)
            point = found.point
        return found._replace(point=point.within(replace(point.objective, rules=point.rules)))

    def _settled(
        self, start: Descent, earlier: ConstrainedMinimum[MarginalPoint] | None, tolerance: float = _DONE
    ) -> tuple[Descent, ConstrainedMinimum[MarginalPoint] | None]:
        """Return the maximum on one rule, and how the user's constraints bind it, if they do."""
        found, constraints = start, self._constraints
        if earlier is None:
            found = descend(start, self.edges, tolerance, self._max_iter)
            if not constraints or not (constraints.is_equality.any() or constraints.violation(found.point)):
                return found, None
        within = minimize_within(found.point.objective, constraints, found.point, self._max_iter)
        constraints.require_met(within.point)
        iterations = found.iterations + within.iterations
        return Descent(within.point, found.curvature, iterations, within.converged), within

    def _confirmed(self, found: Descent) -> Descent:
        """Ask the exact Hessian, which the standard errors need anyway, whether this is the maximum."""
        found = self._revived(found)
        while found.converged:
            pushes = step_from(found.point, found.curvature, self.edges).pushes
            curvature = definite_hessian(found.point, self.edges.bend(found.point, pushes))
            exact, step = found._replace(curvature=curvature), step_from(found.point, curvature, self.edges)
            if step.decrement * exact.point.objective.size < _CONFIRMED:
                return exact
            found = descend(exact, self.edges, _DONE, self._max_iter)
            if found.point is exact.point:
                break
        return found

    def _revived(self, found: Descent) -> Descent:
        """A probability driven to 0 too early has a gradient too small to bring it back by itself."""
        point, levels = found.point, self.edges.levels
        values, normals = levels.room(point), levels.normals(point)
        if not found.converged or not (is_far := np.abs(values) > _FAR_LOGIT).any():
            return found
        growth = normals @ point.complete.solve(-point.gradient, np.array(1e-12))
        if not (is_inward := is_far & (growth * np.sign(values) < -0.02)).any():
            return found
        change = np.linalg.lstsq(normals, is_inward * (0.5 * _FAR_LOGIT * np.sign(values) - values))[0]
        if not np.isfinite((start := point.objective(point.theta + change)).value):
            return found
        restart = Descent(start, definite_hessian(start), found.iterations)
        again = descend(restart, self.edges, _DONE, self._max_iter)
        return again if again.converged and again.point.value < point.value else found

    def _examined(
        self, found: Descent, within: ConstrainedMinimum[MarginalPoint] | None, check: Check
    ) -> MarginalSolution:
        """Hold what lies on an edge or runs away, and refuse what is left undetermined."""
        before = found.point
        found = found if within else self._confirmed(found)
        point, objective = found.point, found.point.objective
        check = check._replace(loglik=check.loglik + objective.size * float(before.value - point.value))
        solution = MarginalSolution(objective, point, found.iterations, None, check=check)
        if not found.converged:
            return solution
        pushes = step_from(point, found.curvature, self.edges).pushes * (not within)
        held = where_true(pushes > 0)
        runaway, rows = runaway_directions(point, self._origin)
        normals = np.vstack([self.edges.normals(point)[held], runaway])
        directions = open_directions(normals, self._origin, within.directions if within else None)
        refuse_undetermined(point, directions)
        solution = replace(solution, directions=directions, bend=self.edges.bend(point, pushes))
        inverse = solution.invert(point.hessian)
        return replace(
            solution,
            inverse_steering=inverse if np.isfinite(inverse.diagonal()).all() else None,
            equalities=within.equalities if within else 0,
            active=tuple(within.active) if within else (),
            edges=tuple(self.edges.listed[i] for i in held),
            runaways=rows,
        )


def _past_the_first(objective: MarginalObjective) -> Fineness:
    """The coarsest rule only climbs, unless no other is affordable or no link skews the posterior."""
    fineness = objective.fineness
    if not objective.structure.table.roles[0].linked:
        return fineness
    return fineness if fineness.level or fineness.is_last(objective.depth) else fineness.finer()


def _checked(found: Descent, finer: MarginalPoint, edges: Edges) -> Check:
    size, root = finer.objective.size, root_inverse(found.curvature)
    change: Array = root.T @ (root @ (finer.gradient - found.point.gradient))
    if (own := step_from(found.point, found.curvature, edges)).pushes.any():
        change = step_from(finer, found.curvature, edges).change - own.change
    shift = float((np.abs(change) * np.sqrt(size / (root**2).sum(0))).max(initial=0))
    return Check(finer.loglik, size * float(found.point.value - finer.value), shift)


def _passes(check: Check, depth: int, size: float) -> bool:
    """The reported log-likelihood is the finer rule's, whose own error is a small part of the change."""
    most = _MOST_SHIFT.get(depth, _MOST_DEEP_SHIFT)
    return check.shift <= most and abs(check.change) <= most * (5 + size / 1000)
