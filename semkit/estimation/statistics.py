"""The vector of statistics that least squares fits, as a function of the moments."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from semkit.algebra.dense import Array, times
from semkit.estimation.setting import Setting
from semkit.lisrel.moments import Moments, Tangent


class Statistics(Protocol):
    """d statistics for each block."""

    def vector(self, moments: Moments) -> Array:
        """(..., G, d)"""

    def modelled(self) -> Array:
        """(G, d): 1 for the statistics that count, 0 for those that are absent or taken as given."""

    def jacobian(self, moments: Moments, tangent: Tangent) -> Array:
        """A new array (..., G, d, k)."""

    def slope(self, moments: Moments, weights: Array) -> Moments:
        """The derivatives by the moments of a weighted sum of the statistics."""

    def curvature(self, moments: Moments, tangent: Tangent, weights: Array, jacobian: Array) -> Array | float:
        """The Hessian of that sum along the tangent, given its jacobian(), (..., G, k, k)."""

    def influence(self, block: int, start: int, stop: int) -> Array:
        """A new array (d, stop - start) of what these rows add to the statistics, to first order."""


class MeansAndCovariances:
    """The means, if modelled, then the upper triangle of the covariances, of `basis` times the variables."""

    def __init__(self, setting: Setting, basis: Array | None = None) -> None:
        self._setting, self._basis = setting, basis
        p = len(setting.sample.variables)
        self._means = p * setting.has_means
        self._rows, self._columns = np.triu_indices(p)

    def stack(self, moments: Moments) -> Array:
        """Return the statistics of moments that are already in the basis."""
        return np.concatenate(
            [moments.mean[..., : self._means], moments.cov[..., self._rows, self._columns]], -1
        )

    def normal_root(self) -> Array:
        """Return the root of normal theory's weights, (d,), in a basis that whitens the variables."""
        return np.concatenate([np.ones(self._means), np.where(self._rows == self._columns, 0.5**0.5, 1.0)])

    def vector(self, moments: Moments) -> Array:
        if (basis := self._basis) is not None:
            moments = Moments(basis @ moments.cov @ basis.mT, times(basis, moments.mean))
        return self.stack(moments)

    def modelled(self) -> Array:
        return self.stack(self._setting.modelled())

    def jacobian(self, moments: Moments, tangent: Tangent) -> Array:
        if self._basis is not None:
            tangent = replace(tangent, columns=self._basis @ tangent.columns)
        jacobian = tangent.cov_jacobian(self._rows, self._columns)
        return (
            np.concatenate([tangent.mean_jacobian(tangent.border), jacobian], -2) if self._means else jacobian
        )

    def slope(self, moments: Moments, weights: Array) -> Moments:
        p = moments.mean.shape[-1]
        upper = np.zeros((*weights.shape[:-1], p, p))
        upper[..., self._rows, self._columns] = weights[..., self._means :] / 2
        cov, mean = upper + upper.mT, weights[..., :p] if self._means else upper[..., 0] * 0
        if (basis := self._basis) is None:
            return Moments(cov, mean)
        return Moments(basis.mT @ cov @ basis, times(basis.mT, mean))

    def curvature(self, moments: Moments, tangent: Tangent, weights: Array, jacobian: Array) -> float:
        return 0.0

    def influence(self, block: int, start: int, stop: int) -> Array:
        """What fixed covariates explain does not vary from sample to sample, so it is taken out."""
        sample = self._setting.sample
        values, cov = sample.casewise[block].values[:, start:stop], sample.cov[block] * sample.covered[block]
        basis = np.eye(len(cov)) if self._basis is None else self._basis[block]
        terms = self._products(basis @ values, basis @ cov @ basis.T)
        if (projection := self._setting.projection(block)) is not None:
            basis = basis @ projection
            terms -= self._products(basis @ values, basis @ cov @ basis.T)
        return terms

    def _products(self, values: Array, cov: Array) -> Array:
        terms = np.empty((self._means + len(self._rows), values.shape[1]))
        terms[: self._means] = values[: self._means]
        stop = self._means
        for i, row in enumerate(values):
            start, stop = stop, stop + len(values) - i
            np.multiply(values[i:], row, out=terms[start:stop])
        terms[self._means :] -= cov[self._rows, self._columns, None]
        return terms
