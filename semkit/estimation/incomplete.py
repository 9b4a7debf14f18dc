"""Full-information maximum likelihood: every observed value of every row."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np

from semkit.algebra.dense import Array, log_determinant, outer, plus_diagonal, symmetric_inverse
from semkit.data.patterns import Patterns, condensed
from semkit.estimation.discrepancy import CompleteFit
from semkit.estimation.gamma import gram
from semkit.estimation.least_squares import LeastSquares, Linearized, normal_theory
from semkit.estimation.normal import LOG_2PI, NormalMisfit, normal_information
from semkit.estimation.rowwise import Rowwise
from semkit.estimation.setting import Setting
from semkit.estimation.statistics import MeansAndCovariances
from semkit.lisrel.moments import Moments, Tangent, unrestricted


class Incomplete:
    """F is the log-likelihood per row by which the implied moments fall short of the saturated ones."""

    unit = 1.0

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.sizes = setting.sample.nobs
        self.target = self.joint = setting.moments(self.sizes)
        self.statistics = MeansAndCovariances(setting)
        self._cases = setting.sample.cases
        self._patterns = [condensed(cases.values.T, cases.weights) for cases in self._cases]
        self._saturated = [self.rowwise(self.target, (block,)) for block in range(len(self.sizes))]
        self.floor = np.array([rows.value for rows in self._saturated])

    @property
    def likelihood(self) -> Self:
        return self

    def rowwise(self, moments: Moments, at: tuple[int, ...], patterns: Patterns | None = None) -> Rowwise:
        """`at` is an index into the moments' leading axes, the last of which is the block."""
        mean = moments.mean[at] - self._cases[at[-1]].origin
        return Rowwise(patterns or self._patterns[at[-1]], mean, moments.cov[at])

    def at(self, moments: Moments) -> IncompleteMisfit:
        return IncompleteMisfit(self, moments)

    def as_least_squares(self, moments: Moments) -> LeastSquares:
        return normal_theory(self.setting, moments.cov, self.target, self.sizes)

    def saturated_loglik(self) -> float:
        joint = sum(map(_loglik, self._patterns, self._saturated, strict=True))
        return joint - covariate_loglik(self.setting, self.target)

    def scores(self, moments: Moments, tangent: Tangent, block: int) -> Iterator[Array]:
        cases, tangent = self._cases[block], tangent.of_block(block)

        def casewise(start: int, stop: int) -> Array:
            patterns = Patterns(cases.values[:, start:stop].T, None)
            return self.rowwise(moments, (block,), patterns).scores(tangent)

        return cases.by_unit(casewise, len(tangent.pairs.a) // 8)  # Each chunk has a set-up to pay for.

    @cached_property
    def _unrestricted_information(self) -> Array:
        """(G, d, d), with the identity in place of the moments that are not modelled."""
        modelled = self.statistics.modelled()
        curvature = np.array([rows.second_derivatives(observed=True) for rows in self._saturated])
        return plus_diagonal(curvature * outer(modelled), 1 - modelled)

    @cached_property
    def _unrestricted_inverse(self) -> Array:
        return symmetric_inverse(self._unrestricted_information) * outer(self.statistics.modelled())

    @cached_property
    def _unrestricted_meat(self) -> Array:
        tangent = unrestricted(len(self.setting.sample.variables), has_means=True)
        return np.array([gram(self.scores(self.target, tangent, block)) for block in range(len(self.sizes))])

    @cached_property
    def saturated_trace(self) -> float:
        return float((self._unrestricted_inverse * self._unrestricted_meat).sum())

    @cached_property
    def gamma(self) -> Array:
        """The asymptotic covariance of the saturated moments, (G, d, d)."""
        inverse = self._unrestricted_inverse
        if self.setting.options.test == "standard":
            return inverse
        return inverse @ self._unrestricted_meat @ inverse

    @cached_property
    def _complete_weights(self) -> Array:
        tangent = unrestricted(len(self.setting.sample.variables), has_means=True)
        return normal_information(symmetric_inverse(self.target.cov), tangent)

    def complete_fit(self, at: Linearized) -> CompleteFit | None:
        """Zhang and Savalei (2023), with both weight matrices at the saturated estimates."""
        sample = self.setting.sample
        if not sample.has_saturated_fit or not sample.is_covered:
            return None
        jacobian = self.statistics.jacobian(at.moments, at.tangent)
        weighted, normal = self._unrestricted_information @ jacobian, self._complete_weights @ jacobian
        spread = self.gamma @ weighted
        trace = (self._complete_weights * self.gamma).sum((-2, -1))
        products = jacobian.mT @ weighted, spread.mT @ weighted, spread.mT @ normal, jacobian.mT @ normal
        misfit = NormalMisfit(self.target, at.moments, log_determinant(self.target.cov))
        return CompleteFit(misfit.value, trace, *products)


def covariate_loglik(setting: Setting, moments: Moments) -> float:
    """Return the log-likelihood of the fixed covariates alone, at these moments."""
    total = 0.0
    for cases, fixed, mean, cov in zip(
        setting.sample.cases, setting.fixed, moments.mean, moments.cov, strict=True
    ):
        if fixed.any():
            given = condensed(cases.values[fixed].T, cases.weights)
            total += _loglik(given, Rowwise(given, (mean - cases.origin)[fixed], cov[np.ix_(fixed, fixed)]))
    return total


def _loglik(patterns: Patterns, rows: Rowwise) -> float:
    values = patterns.weights @ (~patterns.missing).sum(axis=1)
    return -float(patterns.weights.sum() * rows.value + 0.5 * LOG_2PI * values)


class IncompleteMisfit:
    def __init__(self, incomplete: Incomplete, moments: Moments) -> None:
        self._statistics, self._moments = incomplete.statistics, moments
        self._is_covered = incomplete.setting.sample.is_covered
        self._shape = moments.mean.shape[:-1]
        proper = np.isfinite(log_determinant(moments.cov))
        safe = Moments(np.where(proper[..., None, None], moments.cov, incomplete.target.cov), moments.mean)
        self._blocks = [incomplete.rowwise(safe, at) for at in np.ndindex(self._shape)]
        values = np.reshape([rows.value for rows in self._blocks], self._shape)
        self.value: Array = np.where(proper, values - incomplete.floor, np.nan)

    def _stacked(self, parts: list[Array]) -> Array:
        return np.reshape(parts, self._shape + parts[0].shape)

    @cached_property
    def slope(self) -> Moments:
        slopes = [rows.slope for rows in self._blocks]
        return Moments(self._stacked([s.cov for s in slopes]), self._stacked([s.mean for s in slopes]))

    def _along(self, tangent: Tangent, observed: bool) -> Array:
        jacobian = self._statistics.jacobian(self._moments, tangent)
        return jacobian.mT @ (self._second_derivatives(True) if observed else self._expected) @ jacobian

    def _second_derivatives(self, observed: bool) -> Array:
        return self._stacked([rows.second_derivatives(observed) for rows in self._blocks])

    @cached_property
    def _expected(self) -> Array:
        """Kept, because modification indices ask for it along many tangents."""
        return self._second_derivatives(observed=False)

    def information(self, tangent: Tangent) -> Array:
        return self._along(tangent, observed=False)

    def stand_in(self, tangent: Tangent) -> Array | None:
        """The information of complete data, as long as every covariance is seen in some row."""
        return normal_information(symmetric_inverse(self._moments.cov), tangent) if self._is_covered else None

    def curvature(self, tangent: Tangent) -> Array:
        return self._along(tangent, observed=True)
