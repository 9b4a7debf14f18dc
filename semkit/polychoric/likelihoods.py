"""The likelihood of a pair of variables as a function of their correlation, for B pairs and n cases."""

from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index
from semkit.polychoric.bivariate import corner_terms, density, interval, rectangle, rectangle_derivatives
from semkit.polychoric.margins import SIDES, Cases


class Polychoric(NamedTuple):
    """Two ordinal variables: the probability of a rectangle."""

    first: Array  # Edges, (B, 2, n)
    second: Array
    terms: Array
    independent: Array

    def derivatives(self, rho: Array) -> tuple[Array, Array]:
        """Return each case's first and second derivative of the log-likelihood in ρ, (B, n)."""
        return _of_log(rectangle(*self, rho), *rectangle_derivatives(self.terms, rho))

    def scores(self, rho: Array) -> tuple[Array, Array, Array]:
        """Return the derivatives in ρ, (B, n), and in each variable's coordinates, (B, 2, n)."""
        probability = rectangle(*self, rho)
        return (
            rectangle_derivatives(self.terms, rho)[0] / probability,
            _edge_derivatives(self.first, self.second, rho) / probability[:, None],
            _edge_derivatives(self.second, self.first, rho) / probability[:, None],
        )


class Polyserial(NamedTuple):
    """A continuous and an ordinal variable: the density of one times the other's probability given it."""

    z: Array  # (B, 1, n)
    edges: Array  # (B, 2, n)

    def derivatives(self, rho: Array) -> tuple[Array, Array]:
        r, sd = _with_sd(rho)
        given, rate = self._given(rho)
        heights = density(given)
        bend = self.edges * sd**-3 + rate * (3 * r / sd**2 - given * rate)
        return _of_log(interval(given), _across(heights * rate), _across(heights * bend))

    def scores(self, rho: Array) -> tuple[Array, Array, Array]:
        r, sd = _with_sd(rho)
        given, rate = self._given(rho)
        ratio = SIDES * density(given) / interval(given)[:, None]
        pull = self.z + r / sd * ratio.sum(1, keepdims=True)
        return (ratio * rate).sum(1), _location_and_scale(self.z[:, 0], pull[:, 0]), ratio / sd

    def _given(self, rho: Array) -> tuple[Array, Array]:
        """Return the edges standardized given z, and their derivatives in ρ."""
        r, sd = _with_sd(rho)
        return (self.edges - r * self.z) / sd, (r * self.edges - self.z) / sd**3


class Pearson(NamedTuple):
    """Two continuous variables: the bivariate normal density."""

    first: Array  # Standardized residuals, (B, n)
    second: Array

    def derivatives(self, rho: Array) -> tuple[Array, Array]:
        r = rho[:, None]
        one, other = self._pulls(rho)
        rest = 1 - r * r
        bend = (1 + r * r) / rest**2 + (2 * r * one * other - one * one - other * other) / rest
        return r / rest + one * other, bend

    def scores(self, rho: Array) -> tuple[Array, Array, Array]:
        one, other = self._pulls(rho)
        score = self.derivatives(rho)[0]
        return score, _location_and_scale(self.first, one), _location_and_scale(self.second, other)

    def _pulls(self, rho: Array) -> tuple[Array, Array]:
        """Return R⁻¹z."""
        r = rho[:, None]
        return (self.first - r * self.second) / (1 - r * r), (self.second - r * self.first) / (1 - r * r)


type Likelihood = Polychoric | Polyserial | Pearson


def likelihood(first: Cases, second: Cases, i: Index, j: Index) -> Likelihood:
    """Pair the variables i of `first` with the variables j of `second`. Continuous ones must come first."""
    one, other = first.position[i], second.position[j]
    if other.shape[1] == 1:
        return Pearson(one[:, 0], other[:, 0])
    if one.shape[1] == 1:
        return Polyserial(one, other)
    return Polychoric(one, other, corner_terms(one, other), first.probability[i] * second.probability[j])


def _with_sd(rho: Array) -> tuple[Array, Array]:
    """Return ρ and the conditional standard deviation, each (B, 1, 1)."""
    return rho[:, None, None], np.sqrt(1 - rho * rho)[:, None, None]


def _across(values: Array) -> Array:
    """Return the value at the upper edge less that at the lower."""
    return values[:, 1] - values[:, 0]


def _of_log(value: Array, slope: Array, bend: Array) -> tuple[Array, Array]:
    score = slope / value
    return score, bend / value - score * score


def _edge_derivatives(own: Array, other: Array, rho: Array) -> Array:
    """Return ∂ rectangle / ∂ edges, (B, 2, n): the density at an edge times the other interval given it."""
    r, sd = _with_sd(rho)
    given = (other / sd)[:, None] - (r / sd * own)[:, :, None]
    return np.asarray(SIDES * density(own) * interval(given))


def _location_and_scale(z: Array, pull: Array) -> Array:
    """Return a continuous variable's scores (B, 2, n), where `pull` is -∂ log-likelihood / ∂z."""
    return np.stack([pull, z * pull - 1], 1)
