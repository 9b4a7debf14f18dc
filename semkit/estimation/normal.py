"""Maximum likelihood for complete, multivariate normal data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from semkit.algebra.dense import Array, log_determinant, outer, symmetric_inverse, times
from semkit.estimation.gamma import sum_of_squares
from semkit.estimation.least_squares import LeastSquares, Linearized, normal_theory
from semkit.estimation.setting import Setting
from semkit.lisrel.moments import Moments, Tangent

LOG_2PI = math.log(2 * math.pi)


@dataclass(frozen=True, eq=False)
class Normal:
    """F = ½[log|Σ| - log|S| + tr(Σ⁻¹S) - p + (m - μ)'Σ⁻¹(m - μ)]."""

    setting: Setting
    target: Moments
    sizes: Array
    unit: float = 1.0

    @classmethod
    def of(cls, setting: Setting) -> Self:
        sizes = setting.sample.nobs - (setting.options.likelihood == "wishart")
        return cls(setting, setting.moments(sizes), sizes)

    @property
    def joint(self) -> Moments:
        return self.target

    @property
    def likelihood(self) -> Self:
        return self

    @cached_property
    def _log_det(self) -> Array:
        return log_determinant(self.target.cov)

    def at(self, moments: Moments) -> NormalMisfit:
        return NormalMisfit(self.target, moments, self._log_det)

    def as_least_squares(self, moments: Moments) -> LeastSquares:
        return normal_theory(self.setting, moments.cov, self.target, self.sizes)

    def complete_fit(self, at: Linearized) -> None:
        return None

    def saturated_loglik(self) -> float:
        sample, fixed = self.setting.sample, self.setting.fixed
        given = np.where(outer(fixed.astype(float)) > 0, self.target.cov, np.eye(fixed.shape[-1]))
        variables = self.setting.modelled().mean.sum(-1)
        per_row = self._log_det - log_determinant(given) + variables * (1 + LOG_2PI)
        return -0.5 * float(sample.nobs @ per_row)

    def scores(self, moments: Moments, tangent: Tangent, block: int) -> Iterator[Array]:
        cases, tangent = self.setting.sample.casewise[block], tangent.of_block(block)
        precision = symmetric_inverse(moments.cov[block])
        gap = (self.target.mean - moments.mean)[block, :, None]
        gram = (tangent.columns.T @ precision @ tangent.columns)[tangent.pairs.a, tangent.pairs.b, None]

        def casewise(start: int, stop: int) -> Array:
            return tangent.casewise(precision @ (cases.values[:, start:stop] + gap), gram)

        return cases.by_unit(casewise, len(gram))

    @cached_property
    def saturated_trace(self) -> float:
        squares = self.as_least_squares(self.target)
        return sum(sum_of_squares(z) for block in range(len(self.sizes)) for z in squares.influence(block))


def normal_information(precision: Array, tangent: Tangent) -> Array:
    """Return ½tr(K ∂Σ K ∂Σ) + ∂μ'K ∂μ for every two cells, (..., k, k)."""
    gram = tangent.columns.mT @ precision @ tangent.columns
    return tangent.cross(gram, gram / 2 + outer(tangent.border))


class NormalMisfit:
    def __init__(self, target: Moments, moments: Moments, target_log_det: Array) -> None:
        self.precision = symmetric_inverse(moments.cov)
        self._gap = target.mean - moments.mean
        # Working with the residual keeps the value accurate where the fit is close.
        self._residual = target.cov + outer(self._gap) - moments.cov
        trace = (self.precision * self._residual).sum((-2, -1))
        self.value: Array = 0.5 * (log_determinant(moments.cov) - target_log_det + trace)

    @cached_property
    def slope(self) -> Moments:
        return Moments(
            -0.5 * self.precision @ self._residual @ self.precision, -times(self.precision, self._gap)
        )

    def information(self, tangent: Tangent) -> Array:
        return normal_information(self.precision, tangent)

    def stand_in(self, tangent: Tangent) -> None:
        return None

    def curvature(self, tangent: Tangent) -> Array:
        gram = tangent.columns.mT @ self.precision @ tangent.columns
        return tangent.cross(gram, gram / 2 + outer(tangent.border) - 2 * tangent.gram(self.slope))
