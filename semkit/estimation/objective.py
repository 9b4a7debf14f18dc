"""What the optimiser asks of an estimator, and how an estimator of moment structures provides it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from semkit.algebra.arrow import Arrow
from semkit.algebra.dense import Array
from semkit.estimation.discrepancy import Discrepancy, Likelihood, Misfit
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
    def steering(self) -> Arrow:
        """A curvature that is never indefinite: the expected information, or a cheap stand-in for it."""

    @property
    def hessian(self) -> Arrow: ...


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
        self.shares = shares[:, None, None]

    @cached_property
    def _gram(self) -> Array:
        return self.state.tangent.gram(self.misfit.slope)

    @cached_property
    def _by_cell(self) -> Array:
        return self.shares[..., 0] * self.state.tangent.gradient(self.misfit.slope, self._gram)

    @cached_property
    def gradient(self) -> Array:
        return self.state.pull(self._by_cell[..., None])[..., 0]

    @cached_property
    def information(self) -> Arrow:
        return self.state.pull_square(self.shares * self.misfit.information(self.state.tangent))

    @cached_property
    def steering(self) -> Arrow:
        stand_in = self.misfit.stand_in(self.state.tangent)
        return self.information if stand_in is None else self.state.pull_square(self.shares * stand_in)

    @cached_property
    def hessian(self) -> Arrow:
        curvature = self.misfit.curvature(self.state.tangent) + self.state.bend(self._gram)
        return self.state.pull_square(self.shares * curvature, gradient=self._by_cell)

    def scores(self, likelihood: Likelihood, block: int) -> Iterator[Array]:
        """Yield a block's casewise scores by the cells, in chunks (k, units)."""
        return likelihood.scores(self.state.moments, self.state.tangent, block)
