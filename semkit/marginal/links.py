"""The links of ordinal variables: the probability that a latent response falls between two thresholds."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from semkit.algebra.dense import Array


class Interval(NamedTuple):
    """log P for P = F(a) - F(b), with a = η - lower and b = η - upper, and its derivatives by a and b."""

    log: Array
    by_a: Array
    by_b: Array
    bends: Callable[[], tuple[Array, Array]]  # F''/F' at a and at b


class Link(NamedTuple):
    interval: Callable[[Array, Array, Array], Interval]  # Of η and the two thresholds, which may be infinite
    quantile: Callable[[Array], Array]
    variance: float  # Of the latent response's error
    information: float  # The most that one answer can say about η


def _exp(x: Array) -> Array:
    return np.exp(np.minimum(x, 300.0, out=x), out=x)


def _logistic(eta: Array, lower: Array, upper: Array) -> Interval:
    """P factors as F(a)·F(-b)·(1 - exp(lower - upper)), so nothing cancels in the tails."""
    odds_a, odds_b = _exp(lower - eta), _exp(eta - upper)
    reach = -np.expm1(lower - upper)
    narrow = (1 - reach) / reach
    sum_a, sum_b = 1 + odds_a, 1 + odds_b
    below, above = np.divide(odds_a, sum_a, out=odds_a), np.divide(odds_b, sum_b, out=odds_b)
    sum_a *= sum_b
    log = np.subtract(np.log(reach), np.log(sum_a, out=sum_a), out=sum_a)
    return Interval(
        log, below + narrow, np.subtract(-narrow, above, out=sum_b), lambda: (2 * below - 1, 1 - 2 * above)
    )


def _normal(eta: Array, lower: Array, upper: Array) -> Interval:
    a, b = np.minimum(eta - lower, 1e4), np.maximum(eta - upper, -1e4)
    # The difference is taken in whichever tail is the smaller.
    near, far = special.log_ndtr(np.minimum(a, -b)), special.log_ndtr(np.minimum(b, -a))
    log = np.where(lower < upper, near + np.log1p(-np.exp(far - near)), np.nan)
    shift = log + 0.5 * math.log(2 * math.pi)
    return Interval(log, np.exp(-0.5 * a * a - shift), -np.exp(-0.5 * b * b - shift), lambda: (-a, -b))


LINKS = {
    "logit": Link(_logistic, special.logit, math.pi**2 / 3, 1 / 3),
    "probit": Link(_normal, special.ndtri, 1.0, 1.0),
}
