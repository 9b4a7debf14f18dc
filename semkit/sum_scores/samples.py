"""The sample's covariances of items: looked up where a fit has them, or else worked out from its rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from semkit.algebra.dense import Array, Mask, correlation, diagonal, outer
from semkit.data.sample import Cases, Sample
from semkit.data.saturated import saturated_moments
from semkit.errors import DataError
from semkit.inference.reliability import among
from semkit.marginal.sample import pairwise_moments
from semkit.polychoric.statistics import latent_statistics

_RARE = 1e-6  # A category with less than this share of the weight is one that a group or a class lacks.


@dataclass(frozen=True, eq=False)
class FittedMoments:
    """Of a moment structure, whose sample holds the covariances of the responses."""

    sample: Sample
    group: int

    def of_scores(self, items: Sequence[str]) -> Array:
        if self.sample.categories.keys().isdisjoint(items):
            return self.of_responses(items)
        if not self.sample.cases:
            raise DataError("The covariances of category numbers need rows. Fit the model to the data.")
        at = np.array([self.sample.variables.index(name) for name in items])
        return self.sample.cases[self.group].pairwise_cov(at)

    def of_responses(self, items: Sequence[str]) -> Array:
        cov = np.where(self.sample.covered[self.group], self.sample.cov[self.group], np.nan)
        return among(cov, self.sample.variables, items)


@dataclass(frozen=True, eq=False)
class LevelMoments:
    """One level's covariances in the saturated model, (p, p); None if that has no maximum."""

    names: Sequence[str]
    cov: Array | None

    def of_scores(self, items: Sequence[str]) -> Array:
        if self.cov is None:
            raise DataError(
                "The saturated model has no maximum, so the levels have no sample covariances. There may be "
                "too few clusters for the variables of level 2."
            )
        return among(self.cov, self.names, items)

    of_responses = of_scores


@dataclass(frozen=True, eq=False)
class RowMoments:
    """Of a fit to the rows themselves. They are the moments that a moment structure would be fitted to.

    The rows are read only where the sample's own covariances, which are pair by pair, will not do.
    """

    sample: Sample
    group: int
    linked: Sequence[str] = ()
    posterior: Callable[[], Array] | None = None  # Each row's probability of being in the class, (n,)

    def of_scores(self, items: Sequence[str]) -> Array:
        names, coverage = self.sample.variables, self.sample.coverage[self.group]
        has_gaps = among(coverage, names, items).min() < 1 - 1e-9
        if has_gaps and set(items).isdisjoint(self.linked):
            return among(self._saturated, names, items)
        if self.posterior:
            cov, coverage = pairwise_moments(self._cases.values, self._cases.weights)[1:]
        else:
            cov = self.sample.cov[self.group]
        pairs = coverage * self.sample.nobs[self.group]  # Each covariance has its own divisor, n - 1.
        return among(cov * pairs / np.where(pairs > 1, pairs - 1, np.nan), names, items)

    def of_responses(self, items: Sequence[str]) -> Array:
        """The correlations among normal items are what they would be without the others."""
        cov, normal = self._together(items), [name for name in items if name not in self.linked]
        if 1 < len(normal) < len(items):
            own = np.ix_(*2 * [[items.index(name) for name in normal]])
            cov[own] = correlation(self.of_scores(normal)) * outer(np.sqrt(diagonal(cov[own])))
        return cov

    def _together(self, items: Sequence[str]) -> Array:
        if self.sample.categories.keys().isdisjoint(items):
            return self.of_scores(items)
        values = self._cases.values[[self.sample.variables.index(name) for name in items]]
        is_ordinal = np.isin(items, list(self.sample.categories))
        return _polychoric(values, is_ordinal, self._cases.weights, items)

    @cached_property
    def _cases(self) -> Cases:
        cases = self.sample.cases[self.group]
        if self.posterior is None:
            return cases
        return replace(cases, weights=self.posterior() * (1.0 if cases.weights is None else cases.weights))

    @cached_property
    def _saturated(self) -> Array:
        """The normal variables' covariances by full-information ML, (p, p); NaN for the other variables."""
        names, cases = self.sample.variables, self._cases
        at = np.flatnonzero(self.sample.present[self.group] & ~np.isin(names, self.linked))
        mean, cov, _ = pairwise_moments(cases.values[at], cases.weights)
        centred = replace(cases, values=cases.values[at] - mean[:, None])
        _, cov, has_maximum = saturated_moments(centred, diagonal(cov), [names[i] for i in at], "")
        if not has_maximum:
            raise DataError(
                "With these missing values the items' covariances have no maximum likelihood estimate. "
                "There may be too few rows that have the same items."
            )
        result = np.full((len(names), len(names)), np.nan)
        result[np.ix_(at, at)] = cov
        return np.where(self.sample.covered[self.group], result, np.nan)


def _polychoric(values: Array, is_ordinal: Mask, weights: Array | None, names: Sequence[str]) -> Array:
    """Return the covariances (k, k) of the responses behind values (k, n); NaN for a constant item."""
    values, categories = values.copy(), np.zeros(len(values), dtype=int)
    for i in np.flatnonzero(is_ordinal):
        values[i], categories[i] = _renumbered(values[i], weights)
    at = np.flatnonzero(~is_ordinal | (categories > 1))
    result = np.full((len(values), len(values)), np.nan)
    if len(at) > 1:
        found = latent_statistics(
            values[at], categories[at].tolist(), values[:0], weights, [names[i] for i in at]
        )
        result[np.ix_(at, at)] = found.cov
    return result


def _renumbered(codes: Array, weights: Array | None) -> tuple[Array, int]:
    """Number the categories that these rows (n,) have from 0, and count them."""
    seen = ~np.isnan(codes)
    totals = np.bincount(codes[seen].astype(int), None if weights is None else weights[seen])
    kept = np.flatnonzero(totals > _RARE * totals.sum())
    return np.where(np.isin(codes, kept), np.searchsorted(kept, codes), np.nan), len(kept)
