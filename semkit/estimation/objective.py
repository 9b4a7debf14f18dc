"""What the optimiser asks of an estimator, and how an estimator of moment structures provides it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from semkit.algebra.arrow import Arrow, Curvature
from semkit.algebra.dense import Array
from semkit.estimation.discrepancy import Discrepancy, Misfit
from semkit.estimation.gamma import gram
from semkit.lisrel.moments import Moments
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
    def steering(self) -> Curvature:
        """A curvature that is never indefinite: the expected information, or a cheap stand-in for it."""

    @property
    def hessian(self) -> Curvature: ...


class ModelPoint(Point, Protocol):
    """What inference asks of a point besides. Curvatures are per observation."""

    @property
    def state(self) -> State: ...

    @property
    def information(self) -> Curvature:
        """The expected information."""

    @property
    def score_products(self) -> Curvature:
        """The covariance of the independent units' scores, for a likelihood."""


class Objective[P: ModelPoint](Protocol):
    """The seam for every family of models: a function of θ for one compiled model and one sample."""

    @property
    def structure(self) -> Structure: ...

    @property
    def size(self) -> float:
        """What the value and the curvatures are per: N, or N - G."""

    @property
    def unit(self) -> float:
        """The size of a gross misfit: 1, unless the value depends on the variables' units."""

    @property
    def joint(self) -> Moments:
        """The sample's moments, from which to start and to give advice."""

    def __call__(self, theta: Array) -> P: ...


class Matching[P: ModelPoint](Objective[P], Protocol):
    """An objective that is least, and about zero, where the model reproduces one set of moments."""

    @property
    def target(self) -> Moments: ...


@dataclass(frozen=True, slots=True, eq=False)
class MomentObjective:
    """A discrepancy, summed over blocks, as a function of the free parameters."""

    structure: Structure
    discrepancy: Discrepancy

    @property
    def size(self) -> float:
        return float(self.discrepancy.sizes.sum())

    @property
    def unit(self) -> float:
        return self.discrepancy.unit

    @property
    def joint(self) -> Moments:
        return self.discrepancy.joint

    @property
    def target(self) -> Moments:
        return self.discrepancy.target

    def __call__(self, theta: Array) -> MomentPoint:
        # Trial steps overflow and leave the parameter space; that shows as NaN in the value.
        with np.errstate(all="ignore"):
            state = self.structure.at(theta)
            return MomentPoint(state, self.discrepancy, self.discrepancy.at(state.moments))


class MomentPoint:
    def __init__(self, state: State, discrepancy: Discrepancy, misfit: Misfit) -> None:
        shares = discrepancy.sizes / discrepancy.sizes.sum(-1, keepdims=True)
        self._discrepancy = discrepancy
        self.state = state
        self.misfit = misfit
        self.theta = state.theta
        self.value: Array = np.vecdot(misfit.value, shares)
        self.shares: Array = shares[..., None, None]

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

    @cached_property
    def score_products(self) -> Arrow:
        by_block = np.array([gram(self.scores(block)) for block in range(len(self.state.cells))])
        return self.state.pull_square(self.shares * by_block)

    def scores(self, block: int) -> Iterator[Array]:
        """Yield a block's casewise scores by the cells, in chunks (k, units)."""
        likelihood = self._discrepancy.likelihood
        assert likelihood is not None
        return likelihood.scores(self.state.moments, self.state.tangent, block)
