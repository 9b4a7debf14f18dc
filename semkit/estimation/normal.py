"""Maximum likelihood for complete, multivariate normal data."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from semkit.algebra.dense import Array, log_determinant, outer, symmetric_inverse, times
from semkit.data.sample import Sample
from semkit.lisrel.moments import Moments, Tangent
from semkit.options import Options


@dataclass(frozen=True, slots=True, eq=False)
class Normal:
    """F = ½[log|Σ| - log|S| + tr(Σ⁻¹S) - p + (m - μ)'Σ⁻¹(m - μ)]."""

    target: Moments
    sizes: Array
    nobs: Array
    log_det: Array  # log|S|, (..., G)

    @classmethod
    def of(cls, sample: Sample, options: Options) -> Self:
        sizes = sample.nobs - (options.likelihood == "wishart")
        cov = sample.cov * (sample.nobs / sizes)[:, None, None]
        mean = sample.mean if options.meanstructure else np.zeros_like(sample.mean)
        return cls(Moments(cov, mean), sizes, sample.nobs, log_determinant(cov))

    def at(self, moments: Moments) -> "NormalMisfit":
        return NormalMisfit(self, moments)

    def saturated_loglik(self, given: list[list[int]]) -> float:
        per_row = [
            _saturated(cov) - _saturated(cov[np.ix_(x, x)])
            for cov, x in zip(self.target.cov, given, strict=True)
        ]
        return float(self.nobs @ per_row)


def _saturated(cov: Array) -> float:
    return -0.5 * float(log_determinant(cov) + len(cov) * (1 + math.log(2 * math.pi)))


class NormalMisfit:
    def __init__(self, normal: Normal, moments: Moments) -> None:
        self.precision = symmetric_inverse(moments.cov)
        self._gap = normal.target.mean - moments.mean
        # Working with the residual keeps the value accurate where the fit is close.
        self._residual = normal.target.cov + outer(self._gap) - moments.cov
        trace = (self.precision * self._residual).sum((-2, -1))
        self.value: Array = 0.5 * (log_determinant(moments.cov) - normal.log_det + trace)

    @cached_property
    def slope(self) -> Moments:
        return Moments(
            -0.5 * self.precision @ self._residual @ self.precision, -times(self.precision, self._gap)
        )

    def information(self, tangent: Tangent) -> Array:
        return normal_information(self.precision, tangent)

    def curvature(self, tangent: Tangent) -> Array:
        gram = tangent.columns.mT @ self.precision @ tangent.columns
        return tangent.cross(gram, gram / 2 + outer(tangent.border) - 2 * tangent.gram(self.slope))


def normal_information(precision: Array, tangent: Tangent) -> Array:
    """Return ½tr(K ∂Σ K ∂Σ) + ∂μ'K ∂μ for every two cells, (..., k, k)."""
    gram = tangent.columns.mT @ precision @ tangent.columns
    return tangent.cross(gram, gram / 2 + outer(tangent.border))
