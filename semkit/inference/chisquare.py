"""Tests of exact fit: plain, scaled for non-normal data, or based on the residuals."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from scipy import special

from semkit.algebra.dense import Array, symmetric_inverse, times
from semkit.estimation import weights
from semkit.estimation.normal import normal_information
from semkit.estimation.setting import Setting
from semkit.inference.covariance import MomentSandwich
from semkit.lisrel.moments import Moments


@dataclass(frozen=True, slots=True)
class ChiSquare:
    """`statistic` is the raw one divided by `scale`, plus `shift`."""

    statistic: float
    df: float
    scale: float = 1.0
    shift: float = 0.0
    has_reference: bool = True  # Whether it follows the chi-square distribution

    @property
    def raw(self) -> float:
        return (self.statistic - self.shift) * self.scale

    @property
    def pvalue(self) -> float:
        if self.df <= 0 or not self.has_reference:
            return math.nan
        return float(special.chdtrc(self.df, max(self.statistic, 0.0)))

    def with_mean(self, trace: float) -> ChiSquare:
        """Rescale a statistic whose mean under the null is `trace`."""
        if self.df <= 0:
            return ChiSquare(self.statistic, self.df, math.nan)
        scale = trace / self.df if trace > 0 else math.nan
        return ChiSquare(self.statistic / scale, self.df, scale)

    def with_mean_and_variance(self, trace: float, trace_of_square: float) -> ChiSquare:
        """Scale and shift a statistic with mean tr(UΓ) and variance 2·tr(UΓUΓ)."""
        if self.df <= 0 or not trace_of_square > 0:
            return self.with_mean(math.nan)
        scale = math.sqrt(trace_of_square / self.df)
        shift = self.df - trace / scale
        return ChiSquare(self.statistic / scale + shift, self.df, scale, shift)


@dataclass(frozen=True, slots=True)
class ModelTest:
    plain: ChiSquare
    scaled: ChiSquare | None = None
    mean_scaled: ChiSquare | None = None  # What robust indices rest on, whatever `scaled` is
    traces: tuple[float, float] | None = None  # tr(A⁻¹B) of the model and of the saturated model


def model_test(parts: MomentSandwich, setting: Setting) -> ModelTest:
    solution = parts.solution
    df = setting.count(solution.structure.table) - solution.parameters
    statistic = 2 * float(solution.point.value) * solution.size
    if statistic < 1e-12 * solution.size * solution.discrepancy.unit:
        statistic = 0.0
    plain = ChiSquare(statistic if setting.sample.has_saturated_fit else math.nan, df)
    return _TESTS[setting.options.test](parts, plain)


def _unreferenced(parts: MomentSandwich, plain: ChiSquare) -> ChiSquare:
    """A statistic is asymptotically chi-square only if its weights are efficient."""
    return ChiSquare(plain.statistic, plain.df, has_reference=parts.options.has_efficient_weights)


def residual_trace(parts: MomentSandwich) -> float:
    """Return tr(UΓ), for U = W - WΔ(Δ'WΔ)⁻¹Δ'W."""
    return sum(gamma.trace() for gamma in parts.squares.gammas) - parts.bread.trace_with(parts.moment_meat)


def _satorra_bentler(parts: MomentSandwich, plain: ChiSquare) -> ModelTest:
    scaled = plain.with_mean(residual_trace(parts))
    return ModelTest(_unreferenced(parts, plain), scaled, scaled)


def _scaled_shifted(parts: MomentSandwich, plain: ChiSquare) -> ModelTest:
    trace, bread, meat = residual_trace(parts), parts.bread, parts.moment_meat
    square = sum(gamma.trace_of_square() for gamma in parts.squares.gammas)
    square += bread.sandwich(meat).trace_with(meat)
    square -= 2 * bread.trace_with(parts.summed(parts.linear.spread.mT @ parts.linear.spread))
    return ModelTest(
        _unreferenced(parts, plain), plain.with_mean_and_variance(trace, square), plain.with_mean(trace)
    )


def _yuan_bentler(parts: MomentSandwich, plain: ChiSquare) -> ModelTest:
    likelihood = parts.solution.discrepancy.likelihood
    assert likelihood is not None
    model = parts.bread.trace_with(parts.score_meat)
    saturated = math.nan if math.isnan(plain.statistic) else likelihood.saturated_trace
    scaled = plain.with_mean(saturated - model)
    return ModelTest(plain, scaled, scaled, (model, saturated))


def _irreducible(parts: MomentSandwich, value: Array, gradient: Array, information: Array) -> float:
    """Browne's (1984) statistic: what no change of θ could remove from an efficient sum of squares."""
    solution = parts.solution
    gradient = parts.state.pull(solution.point.shares * gradient[..., None])
    inverse = parts.summed(information, pad=1.0).inverse(solution.directions if solution.equalities else None)
    removable = (gradient.T @ (inverse @ gradient)).item()
    return max(2 * float(value @ solution.discrepancy.sizes) - solution.size * removable, 0.0)


def normal_residual_statistic(parts: MomentSandwich, cov: Array) -> float:
    """Return Browne's statistic with the weights of normal data that have this covariance matrix."""
    target, state = parts.solution.discrepancy.target, parts.state
    residual, gap = target.cov - state.moments.cov, target.mean - state.moments.mean
    precision = symmetric_inverse(cov)
    slope = Moments(-0.5 * precision @ residual @ precision, -times(precision, gap))
    value = -0.5 * ((slope.cov * residual).sum((-2, -1)) + (slope.mean * gap).sum(-1))
    gradient = state.tangent.gradient(slope, state.tangent.gram(slope))
    return _irreducible(parts, value, gradient, normal_information(precision, state.tangent))


def _browne_normal(parts: MomentSandwich, plain: ChiSquare) -> ModelTest:
    return ModelTest(ChiSquare(normal_residual_statistic(parts, parts.squares.target.cov), plain.df))


def _browne_free(parts: MomentSandwich, plain: ChiSquare) -> ModelTest:
    misfit = weights.fully_weighted(weights.unweighted(parts.squares.setting)).at(parts.state.moments)
    jacobian = misfit.jacobian(parts.state.tangent)
    gradient = (jacobian.mT @ misfit.residuals)[..., 0]
    return ModelTest(ChiSquare(_irreducible(parts, misfit.value, gradient, jacobian.mT @ jacobian), plain.df))


_TESTS: dict[str, Callable[[MomentSandwich, ChiSquare], ModelTest]] = {
    "standard": lambda parts, plain: ModelTest(_unreferenced(parts, plain)),
    "satorra.bentler": _satorra_bentler,
    "scaled.shifted": _scaled_shifted,
    "yuan.bentler.mplus": _yuan_bentler,
    "browne.residual.nt": _browne_normal,
    "browne.residual.adf": _browne_free,
}


def complete_data_test(parts: MomentSandwich, df: float) -> ChiSquare | None:
    """Return the ML statistic of complete continuous data, scaled by its mean under exact fit."""
    solution = parts.solution
    fit = solution.discrepancy.complete_fit(parts.linear)
    if fit is None:
        return None
    bread = solution.invert(parts.summed(fit.information, pad=1.0))
    trace = float(fit.trace.sum()) - bread.trace_with(parts.summed(fit.mixed + fit.mixed.mT))
    trace += bread.sandwich(parts.summed(fit.meat)).trace_with(parts.summed(fit.normal))
    return ChiSquare(2 * float(fit.value @ parts.squares.setting.sample.nobs), df).with_mean(trace)
