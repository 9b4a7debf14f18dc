"""What the optimiser asks of an estimator, and how an estimator of moment structures provides it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from semkit.algebra.arrow import Arrow
from semkit.algebra.dense import Array
from semkit.lisrel.moments import Moments, Tangent
from semkit.lisrel.structure import State, Structure


class Point(Protocol):
    """An objective at θ (..., q). Leading axes hold independent problems, such as bootstrap draws."""

    @property
    def theta(self) -> Array: ...

    @property
    def value(self) -> Array:
        """Half the discrepancy per observation, (...); NaN where θ is inadmissible."""

    @property
    def gradient(self) -> Array: ...

    @property
    def information(self) -> Arrow:
        """A curvature that is never indefinite, such as the expected information."""

    @property
    def hessian(self) -> Arrow: ...


class Misfit(Protocol):
    """A discrepancy at one set of implied moments. Everything is per block and per observation."""

    @property
    def value(self) -> Array:
        """(..., G)"""

    @property
    def slope(self) -> Moments:
        """The derivatives of the value by Σ and by μ."""

    def information(self, tangent: Tangent) -> Array:
        """The expected second derivatives along the tangent, (..., G, k, k)."""

    def curvature(self, tangent: Tangent) -> Array:
        """The actual second derivatives, were the moments linear in the cells, (..., G, k, k)."""


class Discrepancy(Protocol):
    """A distance from the sample to implied moments. It knows nothing of matrices or parameters."""

    @property
    def target(self) -> Moments:
        """The moments that fit perfectly, (G, p, p) and (G, p)."""

    @property
    def sizes(self) -> Array:
        """Each block's weight in the test statistic, (G,): its N, or N - 1."""

    def at(self, moments: Moments) -> Misfit: ...

    def saturated_loglik(self, given: list[list[int]]) -> float | None:
        """The log-likelihood at the target, if there is one, given these variables of each block."""


@dataclass(frozen=True, slots=True, eq=False)
class MomentObjective:
    """A discrepancy, summed over blocks, as a function of the free parameters."""

    structure: Structure
    discrepancy: Discrepancy

    def __call__(self, theta: Array) -> "MomentPoint":
        # Trial steps overflow and leave the parameter space; that shows as NaN in the value.
        with np.errstate(all="ignore"):
            state = self.structure.at(theta)
            sizes = self.discrepancy.sizes
            return MomentPoint(state, self.discrepancy.at(state.moments), sizes / sizes.sum())


class MomentPoint:
    def __init__(self, state: State, misfit: Misfit, shares: Array) -> None:
        self.state = state
        self.misfit = misfit
        self.theta = state.theta
        self.value: Array = misfit.value @ shares
        self._shares = shares[:, None, None]

    @cached_property
    def _gram(self) -> Array:
        return self.state.tangent.gram(self.misfit.slope)

    @cached_property
    def gradient(self) -> Array:
        return self.state.pull(self._shares * self.state.tangent.slopes(self._gram)[..., None])[..., 0]

    @cached_property
    def information(self) -> Arrow:
        return self.state.pull_square(self._shares * self.misfit.information(self.state.tangent))

    @cached_property
    def hessian(self) -> Arrow:
        curvature = self.misfit.curvature(self.state.tangent) + self.state.bend(self._gram)
        return self.state.pull_square(self._shares * curvature)
