"""The families of indicators that are not normal, behind one interface.

A response depends on its *lines*, which are linear predictors, and on some of its variable's *shapes*, which
are parameters such as thresholds. Together they are its *channels*. Arrays broadcast to (B, J, Q, n):
problems, variables, nodes and rows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from semkit.algebra.dense import Array
from semkit.marginal.links import Interval, Link
from semkit.syntax.statements import Key

MEMBERSHIP = "class"  # In a mixture, the nominal variable whose value in each block is that block's class


class Density(NamedTuple):
    log: Array
    first: Sequence[Array]  # By each channel
    second: Callable[[int, int], Array]  # By channels i <= j


class Line(NamedTuple):
    """`weight` times a variable's linear predictor, less some of its thresholds."""

    variable: str
    weight: float = 1.0
    less: tuple[Key, ...] = ()


class Family(Protocol):
    @property
    def categories(self) -> int:
        """Responses are 0, 1, ... below this; 0 for a count."""

    @property
    def is_concave(self) -> bool:
        """Whether the log-density is concave in the channels."""

    @property
    def information(self) -> float:
        """The most that one response can say about a line."""

    def lines(self, name: str) -> Sequence[Line]: ...

    def shapes(self, name: str) -> Sequence[Key]: ...

    def picks(self, response: Array) -> Sequence[Array]:
        """For each shape channel, which shape a response takes. Below the first is -∞, above the last +∞."""

    def at(self, response: Array, channels: Sequence[Array]) -> Density: ...


def thresholds_of(name: str, count: int) -> tuple[Key, ...]:
    return tuple((name, "|", f"t{k + 1}") for k in range(count))


def line_owners(families: Mapping[str, Family]) -> dict[str, str]:
    """Map each linear predictor's name in the table, such as `y[2]`, to its variable's."""
    return {line.variable: name for name, family in families.items() for line in family.lines(name)}


def _interval_density(interval: Interval) -> Density:
    """The channels are η, the lower threshold and the upper one."""
    log, a, b, bends = interval

    @cache
    def seconds() -> dict[tuple[int, int], Array]:
        bend_a, bend_b = bends()
        aa, ab, bb = a * (bend_a - a), -a * b, b * (bend_b - b)
        lower, upper = -(aa + ab), -(ab + bb)
        return {(0, 0): -(lower + upper), (0, 1): lower, (0, 2): upper, (1, 1): aa, (1, 2): ab, (2, 2): bb}

    return Density(log, (a + b, -a, -b), lambda i, j: seconds()[i, j])


@dataclass(frozen=True, slots=True)
class Cumulative:
    """P(y > k) = F(η - τ_k): binary and graded items."""

    link: Link
    categories: int
    is_concave = True

    @property
    def information(self) -> float:
        return self.link.information * (0.75 if self.categories == 2 else 1.0)

    def lines(self, name: str) -> Sequence[Line]:
        return [Line(name)]

    def shapes(self, name: str) -> Sequence[Key]:
        return thresholds_of(name, self.categories - 1)

    def picks(self, response: Array) -> Sequence[Array]:
        return [response - 1, response]

    def at(self, response: Array, channels: Sequence[Array]) -> Density:
        return _interval_density(self.link.interval(*channels))


@dataclass(frozen=True, slots=True)
class Guessing:
    """P(y = 1) = g + (1 - g)·F(η - τ)."""

    link: Link
    categories = 2
    is_concave = False

    @property
    def information(self) -> float:
        return 0.75 * self.link.information

    def lines(self, name: str) -> Sequence[Line]:
        return [Line(name, less=thresholds_of(name, 1))]

    def shapes(self, name: str) -> Sequence[Key]:
        return [(name, "|", "g")]

    def picks(self, response: Array) -> Sequence[Array]:
        return [0 * response]

    def at(self, response: Array, channels: Sequence[Array]) -> Density:
        eta, g = channels
        limits = np.where(response > 0, 0.0, -np.inf), np.where(response > 0, np.inf, 0.0)
        known = _interval_density(self.link.interval(eta, *limits))
        with np.errstate(divide="ignore"):  # A wrong answer is never a guess.
            log = np.logaddexp(known.log + np.log1p(-g), np.log(g * response))
        odds = np.exp(known.log - log)
        share, slope = (1 - g) * odds, known.first[0]
        by_eta, by_g = share * slope, np.where(response > 0, np.exp(-log), 0.0) - odds

        def second(i: int, j: int) -> Array:
            if j == 0:
                return np.asarray(share * (known.second(0, 0) + slope**2) - by_eta**2)
            return np.asarray(-odds * slope - by_eta * by_g if i == 0 else -(by_g**2))

        return Density(log, (by_eta, by_g), second)


def category_name(name: str, label: str) -> str:
    """Name the linear predictor of one category of a nominal variable."""
    return f"{name}[{label}]"


@dataclass(frozen=True, slots=True)
class Softmax:
    """Each line is the logit of a category against the first."""

    categories: int
    is_concave = True
    information = 0.25

    def shapes(self, name: str) -> Sequence[Key]:
        return ()

    def picks(self, response: Array) -> Sequence[Array]:
        return ()

    def at(self, response: Array, channels: Sequence[Array]) -> Density:
        top = np.maximum(np.maximum.reduce(channels), 0.0)
        odds = [np.exp(line - top) for line in channels]
        total = sum(odds, np.exp(-top))
        shares = [each / total for each in odds]
        chosen = [response == k + 1 for k in range(len(channels))]
        log = sum((line * mark for line, mark in zip(channels, chosen, strict=True)), -top - np.log(total))
        first = [mark - share for mark, share in zip(chosen, shares, strict=True)]
        return Density(log, first, lambda i, j: shares[i] * (shares[j] - (i == j)))


@dataclass(frozen=True, slots=True)
class PartialCredit(Softmax):
    """η - τ_k is the logit of category k against k - 1."""

    def lines(self, name: str) -> Sequence[Line]:
        return [Line(name, k, thresholds_of(name, k)) for k in range(1, self.categories)]


@dataclass(frozen=True, slots=True)
class Nominal(Softmax):
    """Each category but the first stands in the model as a variable of its own."""

    labels: tuple[str, ...]

    @classmethod
    def numbered(cls, count: int) -> Nominal:
        """With the categories 1, 2, ..., as classes and states have them."""
        return cls(count, tuple(str(k + 1) for k in range(count)))

    def lines(self, name: str) -> Sequence[Line]:
        return [Line(category_name(name, label)) for label in self.labels[1:]]


@dataclass(frozen=True, slots=True)
class Poisson:
    """log E y = η."""

    categories = 0
    is_concave = True
    information = np.inf

    def lines(self, name: str) -> Sequence[Line]:
        return [Line(name)]

    def shapes(self, name: str) -> Sequence[Key]:
        return ()

    def picks(self, response: Array) -> Sequence[Array]:
        return ()

    def at(self, response: Array, channels: Sequence[Array]) -> Density:
        mean = np.exp(np.minimum(channels[0], 100.0))
        log = response * channels[0] - mean - special.gammaln(response + 1)
        return Density(log, (response - mean,), lambda i, j: -mean)


@dataclass(frozen=True, slots=True)
class NegativeBinomial(Poisson):
    """Var y = μ + αμ²."""

    is_concave = False

    def shapes(self, name: str) -> Sequence[Key]:
        return [(name, "~~", name)]

    def picks(self, response: Array) -> Sequence[Array]:
        return [0 * response]

    def at(self, response: Array, channels: Sequence[Array]) -> Density:
        y, (eta, alpha) = response, channels
        mean, size = np.exp(np.minimum(eta, 100.0)), 1 / alpha
        spread, log_spread = 1 + alpha * mean, np.log1p(alpha * mean)
        # Γ(y + 1/α) / (Γ(1/α)·y!), through the beta function, which keeps its digits as α nears 0
        ways = -special.betaln(size, y + 1) - np.log(y + size)
        log = ways + y * (np.log(alpha) + eta) - (y + size) * log_spread
        by_eta = (y - mean) / spread
        surplus = log_spread - special.digamma(y + size) + special.digamma(size)
        by_alpha = size * (size * surplus + by_eta)

        def second(i: int, j: int) -> Array:
            if j == 0:
                return -mean * (1 + alpha * y) / spread**2
            mixed = -by_eta * mean / spread
            if i == 0:
                return mixed
            rise = mean / spread + size**2 * (special.zeta(2, y + size) - special.zeta(2, size))
            return np.asarray(size * (size * (rise - 2 * size * surplus - by_eta) + mixed))

        return Density(log, (by_eta, by_alpha), second)


def family_of(kind: str, link: Link, labels: tuple[str, ...]) -> Family:
    """`labels` are the variable's categories; a count has none."""
    families: dict[str, Family] = {
        "ordinal": Cumulative(link, len(labels)),
        "guessing": Guessing(link),
        "partial_credit": PartialCredit(len(labels)),
        "nominal": Nominal(len(labels), labels),
        "poisson": Poisson(),
        "negative_binomial": NegativeBinomial(),
    }
    return families[kind]
