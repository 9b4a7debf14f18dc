"""Sums of continuous items, and of ordinal ones that count the thresholds which a normal response passes."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from semkit.algebra.dense import Array, diagonal, outer, unit_scale
from semkit.inference.reliability import among
from semkit.lisrel.structure import State
from semkit.polychoric.bivariate import FAR, corner_terms, density, rectangle

_ALMOST_ONE = 1 - 1e-15


class ThresholdSums:
    """In closed form (Green and Yang, 2009)."""

    def __init__(self, state: State, block: int) -> None:
        layout, moments = state.structure.layout, state.joint.implied.moments
        keys = list(layout.slots)
        self._names, self._cov = layout.observed, moments.cov[block]
        owners = [self._names.index(keys[slot][0]) for slot in layout.thresholds.tolist()]
        self._owners = np.array(owners, dtype=np.intp)  # Each threshold's item
        self._is_ordinal = np.isin(np.arange(len(self._names)), owners)
        self._units = np.where(self._is_ordinal, unit_scale(diagonal(self._cov)), 1.0)
        centred = state.values[block, layout.thresholds] - moments.mean[block, owners]
        self._thresholds = centred * self._units[owners]

    def variance(self, items: Sequence[str]) -> float:
        return self.covariance(items, among(self._cov, self._names, items))

    def covariance(self, items: Sequence[str], cross: Array) -> float:
        at = np.array([self._names.index(name) for name in items])
        item, cut = np.nonzero(at[:, None] == self._owners)
        cross, thresholds = cross * outer(self._units[at]), self._thresholds[cut]
        continuous, slopes = 1.0 * ~self._is_ordinal[at], np.bincount(item, density(thresholds), len(at))
        result = float(continuous @ cross @ (continuous + 2 * slopes))
        return result + _of_passes(thresholds, cross[np.ix_(item, item)]) if len(cut) else result


def _of_passes(thresholds: Array, correlations: Array) -> float:
    """The covariance of two counts of the thresholds (t,) that standard normal responses pass, (t, t)."""
    rho = correlations.ravel()
    if np.abs(rho).max() > 1 + 1e-9:  # An improper solution
        return np.nan
    corners = [part.ravel() for part in np.meshgrid(thresholds, thresholds)]
    first, second = (np.stack([np.full_like(h, -FAR), h], axis=1)[..., None] for h in corners)
    independent = (ndtr(corners[0]) * ndtr(corners[1]))[:, None]
    terms = corner_terms(first, second)
    joint = rectangle(first, second, terms, independent, rho.clip(-_ALMOST_ONE, _ALMOST_ONE))
    return float((joint - independent).sum())
