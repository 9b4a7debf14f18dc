"""The sampling covariance of the free parameters, and the sandwiches that robust tests share with it."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from semkit.algebra.arrow import Arrow, Covariance, Curvature
from semkit.algebra.dense import Array
from semkit.data.sample import Sample
from semkit.estimation.least_squares import LeastSquares, Linearized
from semkit.estimation.means import centring_advice
from semkit.estimation.solution import MomentSolution, Solution
from semkit.estimation.weights import explained_cov
from semkit.lisrel.moments import Moments
from semkit.messages import Problem
from semkit.options import Options

FEW_CLUSTERS = 30


class Sandwich:
    """The parts of a solution's asymptotic covariance, per observation, each worked out at most once."""

    def __init__(self, solution: Solution, options: Options) -> None:
        self.solution = solution
        self.options = options
        self.state = solution.point.state

    @cached_property
    def bread(self) -> Covariance:
        """The inverse of the information that the options name."""
        solution = self.solution
        if self.options.information == "expected":
            assert solution.inverse_information is not None
            return solution.inverse_information
        if self.options.information == "observed":
            return solution.invert(solution.point.hessian)
        return solution.invert(solution.point.score_products)

    @cached_property
    def score_meat(self) -> Curvature:
        return self.solution.point.score_products.among(1.0 * (self.solution.structure.map.owners >= 0))

    def meat(self) -> Curvature | None:
        """The filling that the options name; None for errors from the information alone."""
        return self.score_meat if self.options.se == "robust.huber.white" else None

    def covariance(self) -> Covariance | None:
        if not self.solution.converged or self.options.se == "none":
            return None
        meat = self.meat()
        return (self.bread if meat is None else self.bread.sandwich(meat)) * (1 / self.solution.size)


class MomentSandwich(Sandwich):
    """Adds the sandwiches that rest on the covariance Γ of the sample's moments."""

    solution: MomentSolution

    def meat(self) -> Curvature | None:
        if self.options.se == "robust.sem":
            return self.moment_meat
        return self.normal_meat() if self.options.se == "robust.sem.nt" else super().meat()

    def summed(self, by_block: Array, pad: float = 0.0) -> Arrow:
        """Turn a quadratic form in each block's cells, (G, k, k), into their weighted sum in θ."""
        return self.state.pull_square(self.solution.point.shares * by_block, pad)

    @cached_property
    def squares(self) -> LeastSquares:
        return self.solution.discrepancy.as_least_squares(self.state.moments)

    @cached_property
    def implied(self) -> Moments:
        """The implied moments as they compare with the sample's."""
        return self.squares.on_sample_scale(self.state.moments)

    @cached_property
    def linear(self) -> Linearized:
        return Linearized(self.squares, self.state.moments, self.state.tangent)

    @cached_property
    def moment_meat(self) -> Arrow:
        """Δ'WΓWΔ."""
        return self.summed(self.linear.meat)

    def normal_meat(self) -> Arrow:
        """Δ'WΓWΔ for the Γ of normal data, which needs no rows."""
        jacobian = self.linear.jacobian
        return self.summed(jacobian.mT @ normal_gamma_times(self.squares, jacobian))


def normal_gamma_times(squares: LeastSquares, columns: Array) -> Array:
    """Return normal theory's whitened Γ times (G, d, r). On a symmetric X, Γ acts as 2SXS."""
    target, explained = squares.target, explained_cov(squares)
    slopes = squares.statistics.slope(target, np.moveaxis(squares.whiten(columns, transposed=True), -1, 0))
    cov = 2 * (target.cov @ slopes.cov @ target.cov - explained @ slopes.cov @ explained)
    mean = ((target.cov - explained) @ slopes.mean[..., None])[..., 0]
    return squares.whiten(np.moveaxis(squares.statistics.vector(target._replace(cov=cov, mean=mean)), 0, -1))


def error_problems(parts: Sandwich, sample: Sample) -> Iterator[Problem]:
    """Yield the reasons not to trust the standard errors."""
    options = parts.options
    if options.se != "none" and not np.isfinite(parts.bread.diagonal()).all():
        advice = centring_advice(parts.solution.objective)
        yield Problem(
            f"There are no standard errors, because the {options.information} information is singular. "
            + (advice or "There may be too few rows for the parameters. Pass information='expected'.")
        )
    is_robust = options.cluster and (options.se, options.test) != ("standard", "standard")
    clusters = min(cases.units for cases in sample.cases) if is_robust else FEW_CLUSTERS
    if clusters < FEW_CLUSTERS:
        yield Problem(
            f"{options.cluster} has only {clusters} clusters{' in a group' if sample.groups else ''}. "
            f"With fewer than {FEW_CLUSTERS}, robust tests are unreliable and errors tend to be too small."
        )
