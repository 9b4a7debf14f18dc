"""Weighted least squares, F = ½‖R(s - σ)‖², with R'R the weight matrix.

Multiplying by the root R *whitens*: residuals, Jacobians and Γ are all handled in those coordinates,
where the weight matrix is the identity.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from semkit.algebra.dense import Array, whitening
from semkit.estimation.discrepancy import CompleteFit
from semkit.estimation.gamma import CasewiseGamma, DenseGamma, Gamma, gram
from semkit.estimation.setting import Setting
from semkit.estimation.statistics import MeansAndCovariances, Statistics
from semkit.lisrel.moments import Moments, Tangent


@dataclass(frozen=True, eq=False)
class LeastSquares:
    setting: Setting
    statistics: Statistics
    root: Array  # (G, d) if diagonal, else (G, d, d)
    target: Moments
    joint: Moments
    sizes: Array
    unit: float = 1.0
    known_gammas: list[Gamma] | None = None  # If they were needed for the weights
    likelihood: None = None

    def at(self, moments: Moments) -> SquaredResiduals:
        return SquaredResiduals(self, moments)

    def as_least_squares(self, moments: Moments) -> LeastSquares:
        return self

    def on_sample_scale(self, moments: Moments) -> Moments:
        return moments

    def complete_fit(self, at: Linearized) -> CompleteFit | None:
        return None

    @cached_property
    def observed(self) -> Array:
        return self.statistics.vector(self.target)

    def whiten(self, columns: Array, transposed: bool = False) -> Array:
        """Return R or R' times (..., G, d, r)."""
        if self.root.ndim == 2:
            return self.root[..., None] * columns
        return (self.root.mT if transposed else self.root) @ columns

    def influence(self, block: int) -> Iterator[Array]:
        """Yield chunks Z (d, units) with Σ ZZ' the whitened Γ."""
        root = self.root[block]
        casewise = partial(self.statistics.influence, block)
        for chunk in self.setting.sample.casewise[block].by_unit(casewise, len(root)):
            yield np.multiply(chunk, root[:, None], out=chunk) if root.ndim == 1 else root @ chunk

    @cached_property
    def gammas(self) -> list[Gamma]:
        return self.known_gammas or self.new_gammas()

    def new_gammas(self) -> list[Gamma]:
        """Return the whitened Γ of each block. A matrix pays if it is small, or if its square is needed."""
        d, squared = self.root.shape[1], self.setting.options.test == "scaled.shifted"
        return [
            DenseGamma(gram(self.influence(block)))
            if d <= cases.units and (squared or d <= 600)
            else CasewiseGamma(partial(self.influence, block), d * cases.units)
            for block, cases in enumerate(self.setting.sample.casewise)
        ]

    def gamma_times(self, columns: Array) -> Array:
        """Return the whitened Γ times (G, d, r)."""
        return np.array([gamma @ part for gamma, part in zip(self.gammas, columns, strict=True)])


@dataclass(frozen=True, eq=False)
class Linearized:
    """A sum of squares near a solution, in whitened coordinates. Products are worked out at most once."""

    squares: LeastSquares
    moments: Moments
    tangent: Tangent

    @cached_property
    def jacobian(self) -> Array:
        """Δ, (G, d, k)."""
        return self.squares.at(self.moments).jacobian(self.tangent)

    @cached_property
    def spread(self) -> Array:
        """ΓΔ, (G, d, k)."""
        return self.squares.gamma_times(self.jacobian)

    @cached_property
    def meat(self) -> Array:
        """Δ'ΓΔ, (G, k, k)."""
        return self.jacobian.mT @ self.spread


class SquaredResiduals:
    def __init__(self, squares: LeastSquares, moments: Moments) -> None:
        self._squares, self._moments = squares, moments
        self.residuals = squares.whiten((squares.statistics.vector(moments) - squares.observed)[..., None])
        self.value: Array = 0.5 * (self.residuals**2).sum((-2, -1))

    @cached_property
    def _weights(self) -> Array:
        return self._squares.whiten(self.residuals, transposed=True)[..., 0]

    @cached_property
    def slope(self) -> Moments:
        return self._squares.statistics.slope(self._moments, self._weights)

    def jacobian(self, tangent: Tangent) -> Array:
        """Return the whitened Jacobian, (..., G, d, k)."""
        return self._squares.whiten(self._squares.statistics.jacobian(self._moments, tangent))

    def information(self, tangent: Tangent) -> Array:
        return _square(self.jacobian(tangent))

    def stand_in(self, tangent: Tangent) -> None:
        return None

    def curvature(self, tangent: Tangent) -> Array:
        statistics = self._squares.statistics
        jacobian = statistics.jacobian(self._moments, tangent)
        bend = statistics.curvature(self._moments, tangent, self._weights, jacobian)
        return _square(self._squares.whiten(jacobian)) + bend


def _square(jacobian: Array) -> Array:
    return jacobian.mT @ jacobian


def normal_theory(setting: Setting, cov: Array, target: Moments, sizes: Array) -> LeastSquares:
    """Return the sum of squares whose weights are efficient for normal data with this covariance matrix."""
    statistics = MeansAndCovariances(setting, whitening(cov))
    return LeastSquares(
        setting, statistics, np.tile(statistics.normal_root(), (len(cov), 1)), target, target, sizes
    )
