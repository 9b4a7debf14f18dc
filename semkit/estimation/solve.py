"""From a compiled model to its solution: start, minimise, and start elsewhere if that fails."""

from dataclasses import dataclass

from semkit.algebra.arrow import Covariance
from semkit.estimation.identification import refuse_singular, regular_inverse, require_identified
from semkit.estimation.newton import minimize
from semkit.estimation.objective import Discrepancy, MomentObjective, MomentPoint
from semkit.estimation.restarts import cluster_points, first_point, rescue_points
from semkit.estimation.signs import oriented
from semkit.estimation.start import Start
from semkit.lisrel.structure import Structure

SHORT_RUN = 50  # With a lower max_iter the user wants a few steps, not a search.
POOR_RMSEA = 0.05


@dataclass(frozen=True, slots=True, eq=False)
class Solution:
    structure: Structure
    discrepancy: Discrepancy
    point: MomentPoint
    iterations: int
    inverse_information: Covariance | None  # None if the optimiser did not converge
    stationary: bool = False  # It stopped at a point that is no isolated minimum.

    @property
    def converged(self) -> bool:
        return self.inverse_information is not None

    @property
    def size(self) -> float:
        """What the information per observation is multiplied by: N, or N - G."""
        return float(self.discrepancy.sizes.sum())


def solve(structure: Structure, discrepancy: Discrepancy, moments: int, max_iter: int) -> Solution:
    """Return the solution, or the best iterate if there is none. `moments` is what the data offer."""
    objective = MomentObjective(structure, discrepancy)
    start = Start(structure, discrepancy.target)
    first = first_point(objective, start.values)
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
    poor_fit = 2 * best.point.value > (moments - structure.map.size) * (POOR_RMSEA**2 + 1 / best.size)
    if start.ambiguous and best.converged and poor_fit:
        for point in cluster_points(objective):
            best = _better(best, _descend(objective, point, max_iter))
    if best.stationary and regular_inverse(best.point.information) is None:
        refuse_singular(structure, best.point)
    return best


def _descend(objective: MomentObjective, start: MomentPoint, max_iter: int) -> Solution:
    found = minimize(objective, start, max_iter)
    point, inverse = found.point, None
    if found.converged and found.definite:
        point = oriented(objective, point)
        inverse = regular_inverse(point.information)
    stationary = bool(found.converged) and inverse is None
    return Solution(objective.structure, objective.discrepancy, point, found.iterations, inverse, stationary)


def _better(first: Solution, second: Solution) -> Solution:
    if first.converged != second.converged:
        return first if first.converged else second
    return second if second.point.value < first.point.value - 1e-9 else first
