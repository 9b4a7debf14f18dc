"""Rules for combining results over m imputed data sets."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from semkit.algebra.dense import Array, outer
from semkit.data.sample import Sample
from semkit.inference.chisquare import ChiSquare


class Pooled(NamedTuple):
    """Arrays (r,). What is not estimated has an error of 0, and NaN in the rest."""

    est: Array
    se: Array
    df: Array
    riv: Array  # The relative increase in variance that is due to missing values
    fmi: Array  # The fraction of missing information


def rubin(est: Array, se: Array, df_complete: float = math.inf) -> Pooled:
    """Pool estimates and errors (m, r) by Rubin's (1987) rules, with Barnard and Rubin's (1999) df."""
    m, within = len(est), (se**2).mean(0)
    # Shifting first makes the variance of equal estimates exactly 0.
    between = (1 + 1 / m) * (est - est[0]).var(0, ddof=1)
    riv = between / np.where(within > 0, within, np.nan)
    share = riv / (1 + riv)
    reciprocal = share**2 / (m - 1)
    if math.isfinite(df_complete):
        reciprocal += (df_complete + 3) / ((df_complete + 1) * df_complete * (1 - share))
    with np.errstate(divide="ignore"):
        df = 1 / reciprocal
    total = np.where(within == 0, 0.0, within + between)
    return Pooled(est.mean(0), np.sqrt(total), df, riv, (riv + 2 / (df + 3)) / (1 + riv))


class PooledTest(NamedTuple):
    """An F statistic."""

    statistic: float
    df: float
    df_denominator: float
    riv: float

    @property
    def as_chisquare(self) -> ChiSquare:
        """The statistic that it approaches as the imputations grow in number."""
        return ChiSquare(self.statistic * self.df, self.df)

    @property
    def pvalue(self) -> float:
        if not math.isfinite(self.df_denominator):
            return self.as_chisquare.pvalue
        return float(special.fdtrc(self.df, self.df_denominator, self.statistic))


_SATURATED = PooledTest(0.0, 0, math.nan, math.nan)


def _denominator(base: float, riv: float) -> float:
    return base * (1 + 1 / riv) ** 2 if riv > 1e-12 else math.inf


def d2(statistics: Array, df: float) -> PooledTest:
    """Pool chi-square statistics (m,) from their values alone (Li, Meng, Raghunathan and Rubin, 1991)."""
    if not df:
        return _SATURATED
    m = len(statistics)
    riv = (1 + 1 / m) * float(np.sqrt(np.maximum(statistics, 0)).var(ddof=1))
    statistic = (float(statistics.mean()) / df - (m + 1) / (m - 1) * riv) / (1 + riv)
    return PooledTest(max(statistic, 0.0), df, _denominator(df ** (-3 / m) * (m - 1), riv), riv)


def d4(statistics: Array, of_stack: float, df: float) -> PooledTest:
    """Pool likelihood ratios (m,), given that of the stacked data divided by m (Chan and Meng, 2022)."""
    if not df:
        return _SATURATED
    m = len(statistics)
    riv = max((m + 1) / (df * (m - 1)) * (float(statistics.mean()) - of_stack), 0.0)
    return PooledTest(of_stack / (df * (1 + riv)), df, _denominator(df * (m - 1), riv), riv)


def stacked(samples: Sequence[Sample]) -> Sample:
    """Return the moments of all the complete data sets together, with the size of one of them."""
    nobs = np.array([sample.nobs for sample in samples])
    shares = (nobs / nobs.sum(0))[..., None]
    means, covs = np.array([s.mean for s in samples]), np.array([s.cov for s in samples])
    mean = (shares * means).sum(0)
    cov = (shares[..., None] * (covs + outer(means - mean))).sum(0)
    return replace(samples[0], nobs=nobs.mean(0), mean=mean, cov=cov, cases=())
