"""Simple slopes: the effect of one part of a product, as a polynomial in another part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from semkit.algebra.dense import Array
from semkit.graph.paths import arrow
from semkit.inference.analysis import Analysis


class Interaction(NamedTuple):
    """In a quadratic, the predictor is its own moderator."""

    outcome: str
    predictor: str
    moderator: str


class Term(NamedTuple):
    """One path into the outcome."""

    name: str
    parts: tuple[str, ...]
    row: int
    coefficient: float


@dataclass(frozen=True, slots=True, eq=False)
class Slope:
    """Σ c_j·m^j in the moderator m."""

    coefficients: Array  # (d,)
    cov: Array  # (d, d); NaN without standard errors

    def at(self, values: Array) -> tuple[Array, Array]:
        """Return the slopes and their standard errors."""
        powers = polynomial.polyvander(values, len(self.coefficients) - 1)
        return powers @ self.coefficients, np.sqrt(np.maximum((powers @ self.cov * powers).sum(-1), 0.0))

    def regions(self, critical: float) -> list[tuple[float, float, int]]:
        """Cut the line where |slope / se| is `critical` (Johnson-Neyman). A stretch has its sign, or 0."""
        if not np.isfinite(self.cov).all():
            return []
        excess = np.outer(self.coefficients, self.coefficients) - critical**2 * self.cov
        powers = np.add.outer(*2 * [np.arange(len(excess))])
        roots = polynomial.polyroots(np.bincount(powers.ravel(), excess.ravel()))
        cuts = np.unique(roots[roots.imag == 0].real).tolist()
        reach = 1 + 2 * max(map(abs, cuts), default=0.0)
        slopes, errors = self.at(np.array([(a + b) / 2 for a, b in pairwise([-reach, *cuts, reach])]))
        signs = (np.sign(slopes) * (np.abs(slopes) > critical * errors)).astype(int).tolist()
        return [(a, b, sign) for (a, b), sign in zip(pairwise([-np.inf, *cuts, np.inf]), signs, strict=True)]


def interactions_in(analysis: Analysis, block: int) -> list[Interaction]:
    """Every outcome with every two parts of a product that predicts it; the written order comes first."""
    roles = analysis.table.roles[block]
    found = (
        Interaction(outcome, x, z)
        for outcome, names in roles.predictors.items()
        for name in names
        for i, x in enumerate(roles.products.get(name, ()))
        for j, z in enumerate(roles.products[name])
        if i != j
    )
    return list(dict.fromkeys(found))


def terms_of(analysis: Analysis, block: int, outcome: str) -> list[Term]:
    table, values = analysis.table, analysis.state.by_row.tolist()
    ends = (
        (i, *arrow(*row.key))
        for i, row in enumerate(table.rows)
        if row.block == block and row.op in ("~", "=~")
    )
    products = table.roles[block].products
    return [Term(x, products.get(x, (x,)), i, values[i]) for i, x, y in ends if y == outcome]


def location(analysis: Analysis, block: int, name: str) -> tuple[float, float]:
    """The mean and standard deviation: in the sample if the variable is observed, else in the model."""
    sample, group = analysis.sample, analysis.group_of(block)
    if name in sample.part_moments:
        mean, variance = (moment[group] for moment in sample.part_moments[name])
    elif name in sample.variables:
        i = sample.variables.index(name)
        mean, variance = sample.mean[group, i], sample.cov[group, i, i]
    else:
        node, standardizer = analysis.state.structure.layout.nodes[name], analysis.standardizer
        mean, variance = standardizer.means()[block, node], standardizer.total_variances()[block, node]
    return float(mean), float(np.sqrt(variance)) if variance >= 0 else np.nan


def simple_slope(
    analysis: Analysis, terms: Sequence[Term], of: Interaction, held: Mapping[str, float]
) -> Slope:
    """The derivative of the outcome by the predictor, with all but the moderator at their `held` values."""
    weights = np.zeros((max(len(term.parts) for term in terms), len(terms)))
    for column, term in enumerate(terms):
        for i in (i for i, part in enumerate(term.parts) if part == of.predictor):
            rest = term.parts[:i] + term.parts[i + 1 :]
            weights[rest.count(of.moderator), column] += prod(held[x] for x in rest if x != of.moderator)
    gradients = analysis.state.row_gradients([term.row for term in terms]) @ weights.T
    cov = np.full((len(weights), len(weights)), np.nan)
    if analysis.covariance is not None:
        cov = gradients.T @ (analysis.covariance @ gradients)
    return Slope(weights @ [term.coefficient for term in terms], cov)


def intercept_of(analysis: Analysis, block: int, outcome: str, terms: Sequence[Term]) -> float:
    """Without a mean structure, it is the one that gives the outcome its mean."""
    if analysis.table.has_means:
        slot = analysis.state.structure.layout.slots.get((outcome, "~1", ""))
        return 0.0 if slot is None else float(analysis.state.values[block, slot])
    explained = sum(term.coefficient * location(analysis, block, term.name)[0] for term in terms)
    return location(analysis, block, outcome)[0] - explained
