"""Sums of items under any link, whose linear predictors are jointly normal.

Write an item's expected score as Σ aₖhₖ(z), in the orthonormal Hermite polynomials of its standardized
predictor z. Two scores whose predictors correlate by ρ then have the covariance Σ aₖbₖρᵏ over k ≥ 1, which
is Mehler's formula. So each item costs one integral in one dimension, however many factors there are.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from semkit.algebra.dense import Array, diagonal, outer, plus_diagonal, unit_scale, where_true
from semkit.errors import ModelError
from semkit.inference.reliability import among
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import State
from semkit.marginal.families import Family
from semkit.marginal.fitted.targets import response_moments
from semkit.marginal.likelihood.plan import Linked
from semkit.marginal.likelihood.rules import grid
from semkit.messages import listing

# Both are enough for the steepest item that a fit allows, which has a slope of 20.
_ORDERS = 2048
_GRID = grid(0.02, 14.0)
_RUN = 8  # Single coefficients vanish by symmetry or by chance; this many in a row do not.
_NEGLIGIBLE = 1e-7  # A squared term, relative to the score's variance


class _Expansions(NamedTuple):
    """Of k items."""

    coefficients: Array  # (k, orders), from a₁ on
    variances: Array  # (k,), of the scores


class LinkSums:
    """`responses` are the block's p observed variables; a latent product makes the `curved` non-normal."""

    def __init__(
        self,
        state: State,
        block: int,
        families: Mapping[str, Family],
        responses: Moments,
        curved: Collection[str],
    ) -> None:
        layout = state.structure.layout
        self._values = dict(zip(layout.slots, state.values[block].tolist(), strict=True))
        self._names, self._families, self._curved = layout.observed, families, curved
        # A linked variable's own variance is the link's, or a dispersion, and no part of its predictor.
        own = [self._values.get((y, "~~", y), 0.0) if y in families else 0.0 for y in self._names]
        self._mean, self._cov = responses.mean, plus_diagonal(responses.cov, -np.array(own))
        self._known: dict[tuple[str, ...], _Expansions] = {}

    def variance(self, items: Sequence[str]) -> float:
        cov, (coefficients, variances) = self._predictors(items), self._expansions(items)
        between = cov * outer(unit_scale(diagonal(cov))) * (1 - np.eye(len(items)))
        return _mehler(coefficients, between) + float(variances.sum())

    def covariance(self, items: Sequence[str], cross: Array) -> float:
        coefficients, variances = self._expansions(items)
        shared = np.abs(diagonal(cross))
        shares = shared * unit_scale(diagonal(self._predictors(items))) ** 2
        coefficients, errors = _given_a_share(coefficients, shares)
        if beyond := [items[i] for i in where_true(errors > _NEGLIGIBLE * variances)]:
            raise ModelError(
                f"The effects on {listing(beyond)} cancel so far that the part in question has far more "
                "variance than the whole. Look at the cross-loadings and direct paths there."
            )
        return _mehler(coefficients, cross * outer(unit_scale(shared)))

    def _predictors(self, items: Sequence[str]) -> Array:
        return among(self._cov, self._names, items)

    def _expansions(self, items: Sequence[str]) -> _Expansions:
        if (key := tuple(items)) not in self._known:
            self._known[key] = self._expanded(items)
        return self._known[key]

    def _expanded(self, items: Sequence[str]) -> _Expansions:
        variances = diagonal(self._predictors(items)).clip(0)
        coefficients = np.zeros((len(items), _ORDERS))
        coefficients[:, 0] = np.sqrt(variances)  # A normal item is its own predictor.
        if linked := [i for i, name in enumerate(items) if name in self._families]:
            if curved := [name for name in items if name in self._curved]:
                raise ModelError(
                    f"A latent product makes the predictors of {listing(curved)} non-normal, and the sum of "
                    "linked items needs normal ones. Fit the factors without the product."
                )
            means, spreads = np.stack([self._curves(items[i], variances[i] ** 0.5) for i in linked], 1)
            weights = np.exp(_GRID.log_weights)
            centred = means - (means @ weights)[:, None]
            coefficients[linked], variances[linked] = _hermite(centred), (centred**2 + spreads) @ weights
        return _Expansions(coefficients, variances)

    def _curves(self, name: str, sd: float) -> Array:
        """The mean and the variance of an item's score at each point of the grid, (2, Q)."""
        family, mean, values = self._families[name], self._mean[self._names.index(name)], self._values
        lines = [
            (line.weight * mean - sum(values[key] for key in line.less), line.weight * sd)
            for line in family.lines(name)
        ]
        flat = np.array([[*np.ravel(lines), *(values[key] for key in family.shapes(name))]])
        own = np.arange(flat.size)
        term = Linked(family, (name,), ((), (0,)), len(lines), own[None], own[:0], own[:0])
        basis = np.stack([np.ones_like(_GRID.at), _GRID.at])[None, :, :, None]
        with np.errstate(all="ignore"):
            moments = response_moments(term, flat, basis, 1.0 * np.arange(family.categories)[None])
        return np.reshape(moments, (2, -1))


def _hermite(curves: Array) -> Array:
    """Return the coefficients (k, orders) of curves on the grid, (k, Q)."""
    table = np.zeros((_ORDERS + 1, len(_GRID.at)))  # Each polynomial times the weights
    table[0] = np.exp(_GRID.log_weights)
    for k in range(_ORDERS):
        table[k + 1] = (_GRID.at * table[k] - k**0.5 * table[k - 1]) / (k + 1) ** 0.5
    return curves @ table[1:].T


def _given_a_share(coefficients: Array, shares: Array) -> tuple[Array, Array]:
    """Return the coefficients (k, orders) of expected scores given a share (k,) of the predictors' variance.

    A share is above 1 where a cross-loading or a direct path works against the factor. The series may then
    diverge, so each is cut at its smallest terms, whose square (k,) comes back as the measure of its error.
    """
    orders = np.arange(_ORDERS)
    with np.errstate(over="ignore", invalid="ignore"):
        terms = np.where(coefficients == 0, 0.0, coefficients * np.sqrt(shares)[:, None] ** (orders + 1))
        sizes = sliding_window_view(terms**2, _RUN, axis=1).max(-1)
    return np.where(orders < sizes.argmin(1)[:, None], terms, 0.0), sizes.min(1) * (shares > 1 + 1e-9)


def _mehler(coefficients: Array, correlations: Array) -> float:
    """Sum the covariances of all pairs of k expansions, whose variables have these correlations (k, k)."""
    total, power = 0.0, correlations
    for order in np.trim_zeros(coefficients, "b", axis=1).T:
        total, power = total + order @ power @ order, power * correlations
    return float(total)
