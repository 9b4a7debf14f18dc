"""Percentile and BCa intervals, and the p-values that agree with them, for R quantities at once."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from semkit.algebra.dense import Array, Index, Mask


class Distribution:
    """Draws (B, R) of quantities with estimates (R,). Those that are not finite are left out."""

    def __init__(self, est: Array, draws: Array) -> None:
        self.est = est
        self._sorted = np.sort(np.where(np.isfinite(draws), draws, np.nan), axis=0)
        self.count: Index = np.isfinite(draws).sum(0)
        with np.errstate(all="ignore"):
            gaps = self._sorted - np.nansum(self._sorted, 0) / self.count
            sd = np.where(self.count > 1, np.sqrt(np.nansum(gaps**2, 0) / (self.count - 1)), np.nan)
        # What is constant, such as a standardized variance of 1, is left with rounding error only.
        self.se: Array = np.where(sd <= 1e-12 * np.abs(est), 0.0, sd)

    def quantile(self, share: Array | float) -> Array:
        """Interpolate at the order statistic (B + 1)·share."""
        last = np.maximum(self.count - 1, 0)
        position = np.clip((self.count + 1) * share - 1, 0, last)
        below, columns = np.nan_to_num(position).astype(np.intp), np.arange(len(last))
        lower, upper = self._sorted[below, columns], self._sorted[np.minimum(below + 1, last), columns]
        return np.asarray(lower + (position - below) * (upper - lower))

    def share_below(self, value: Array | float, ties: float) -> Array:
        """Return the share of draws below a value, with one more draw than there were, counted as a tie."""
        below, equal = (self._sorted < value).sum(0), (self._sorted == value).sum(0)
        return np.asarray((below + ties * (equal + 1)) / (self.count + 1))

    @property
    def is_unstable(self) -> Mask:
        """Whether a few draws make the standard error: it is over 3 times what the quartiles imply."""
        spread = (self.quantile(0.75) - self.quantile(0.25)) / 1.349
        return np.asarray((self.se > 3 * spread) & (spread > 1e-6 * self.se))  # Not so if most are on a bound


class Interval(NamedTuple):
    lower: Array
    upper: Array
    pvalue: Array  # The least 1 - level at which the interval leaves out zero


def interval(draws: Distribution, level: float, acceleration: Array | None = None) -> Interval:
    """Return Efron's (1987) BCa interval, or without an acceleration the percentile interval."""
    a, bias = (0.0, 0.0) if acceleration is None else (acceleration, ndtri(draws.share_below(draws.est, 0.5)))

    def limit(share: float) -> Array:
        z = bias + ndtri(share)
        return draws.quantile(ndtr(bias + z / np.maximum(1 - a * z, 1e-9)))

    def nominal(share: Array) -> Array:
        """Undo the adjustment."""
        z = ndtri(share.clip(1e-16, 1 - 1e-16)) - bias
        return np.asarray(z / np.maximum(1 + a * z, 1e-9) - bias)

    tails = ndtr(nominal(draws.share_below(0.0, 1.0))), ndtr(-nominal(draws.share_below(0.0, 0.0)))
    pvalue = np.where(draws.se > 0, np.minimum(2 * np.minimum(*tails), 1.0), np.nan)
    lower, upper = (np.where(draws.se == 0, draws.est, limit((1 + side * level) / 2)) for side in (-1, 1))
    return Interval(lower, upper, pvalue)


def acceleration(jackknife: Array, strata: Index) -> Array:
    """Return a = Σu³ / 6(Σu²)^1.5 (R,), for the influence u of what each refit (J, R) leaves out."""
    influence = np.zeros_like(jackknife)
    for stratum in np.unique(strata):
        own = jackknife[strata == stratum]
        known = np.isfinite(own)
        count = np.maximum(known.sum(0), 1)
        gaps = np.where(known, own.sum(0, where=known) / count - own, 0)
        influence[strata == stratum] = gaps * (1 - 1 / count)
    size = np.sqrt((influence**2).sum(0))
    return np.asarray(((influence / np.where(size > 0, size, 1)) ** 3).sum(0) / 6)
