"""Where a search ended."""

from dataclasses import dataclass
from functools import cached_property

from semkit.algebra.arrow import Covariance, Curvature
from semkit.algebra.dense import Array
from semkit.estimation.discrepancy import Discrepancy
from semkit.estimation.objective import ModelPoint, MomentObjective, MomentPoint, Objective
from semkit.lisrel.structure import Structure


@dataclass(frozen=True, eq=False)
class Solution:
    objective: Objective[ModelPoint]
    point: ModelPoint
    iterations: int
    inverse_steering: Covariance | None  # None if the optimiser did not converge
    stationary: bool = False  # It stopped at a point that is no isolated minimum.
    equalities: int = 0  # Nonlinear ones; the parameter map has absorbed the rest.
    active: tuple[str, ...] = ()  # The inequalities that hold as equalities
    directions: Array | None = None  # (q, r), the moves that active constraints leave open

    @property
    def structure(self) -> Structure:
        return self.objective.structure

    @property
    def size(self) -> float:
        return self.objective.size

    @property
    def parameters(self) -> int:
        return self.structure.map.size - self.equalities

    @property
    def converged(self) -> bool:
        return self.inverse_steering is not None

    @cached_property
    def inverse_information(self) -> Covariance | None:
        if self.inverse_steering is None or self.point.steering is self.point.information:
            return self.inverse_steering
        return self.invert(self.point.information)

    def invert(self, curvature: Curvature) -> Covariance:
        return curvature.inverse(self.directions)


@dataclass(frozen=True, eq=False)
class MomentSolution(Solution):
    objective: MomentObjective
    point: MomentPoint

    @property
    def discrepancy(self) -> Discrepancy:
        return self.objective.discrepancy
