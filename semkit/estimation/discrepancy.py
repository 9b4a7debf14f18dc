"""The seam for estimators of moment structures. A discrepancy knows moments, not matrices or parameters."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

from semkit.algebra.dense import Array
from semkit.lisrel.moments import Moments, Tangent

if TYPE_CHECKING:
    from semkit.estimation.least_squares import LeastSquares, Linearized


class Misfit(Protocol):
    """A discrepancy at one set of implied moments. Everything is per block and per observation."""

    @property
    def value(self) -> Array:
        """(..., G)"""

    @property
    def slope(self) -> Moments:
        """The derivatives of the value by the moments."""

    def information(self, tangent: Tangent) -> Array:
        """The expected second derivatives along the tangent, (..., G, k, k)."""

    def stand_in(self, tangent: Tangent) -> Array | None:
        """A much cheaper semi-definite matrix with the information's null space, if there is one."""

    def curvature(self, tangent: Tangent) -> Array:
        """The actual second derivatives, were the moments linear in the cells, (..., G, k, k)."""


class Likelihood(Protocol):
    """What a discrepancy offers beyond that if it is a log-likelihood."""

    def saturated_loglik(self) -> float:
        """The log-likelihood at the target, conditional on fixed covariates."""

    def scores(self, moments: Moments, tangent: Tangent, block: int) -> Iterator[Array]:
        """Chunks Z (k, units), with Σ ZZ' the covariance of the casewise scores."""

    @property
    def saturated_trace(self) -> float:
        """tr(A⁻¹B) of the saturated model, for its curvature A and the covariance B of its scores."""


class CompleteFit(NamedTuple):
    """The normal-theory discrepancy that complete, continuous data would have shown, for robust indices.

    Wc weighs as that discrepancy does, W as the estimator does; Γ is the statistics' covariance.
    """

    value: Array  # (G,)
    trace: Array  # tr(WcΓ), (G,)
    information: Array  # Δ'WΔ, (G, k, k), as are the rest
    meat: Array  # Δ'WΓWΔ
    mixed: Array  # Δ'WΓWcΔ
    normal: Array  # Δ'WcΔ


class Discrepancy(Protocol):
    """A distance from the sample to implied moments: half of the usual fit function."""

    @property
    def target(self) -> Moments:
        """The moments that fit perfectly."""

    @property
    def joint(self) -> Moments:
        """The target, but not conditional on covariates."""

    @property
    def sizes(self) -> Array:
        """Each block's weight in the test statistic, (G,): its N, or N - 1."""

    @property
    def unit(self) -> float:
        """The size of a gross misfit: 1, unless the value depends on the variables' units."""

    @property
    def likelihood(self) -> Likelihood | None: ...

    def at(self, moments: Moments) -> Misfit: ...

    def as_least_squares(self, moments: Moments) -> LeastSquares:
        """The weighted sum of squares that has the same information at these moments."""

    def complete_fit(self, at: Linearized) -> CompleteFit | None:
        """None if the discrepancy is already one of complete, continuous data, or if there is none."""
