"""What is scored or predicted, as functions of the axes.

Given the axes, a latent or normal variable is normal. With C its covariances with the normal variables y
that a row has, its mean is Wv + CΩ⁻¹(y - Mv), a polynomial in the axes, and its variance is constant.
"""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from semkit.algebra import tape
from semkit.algebra.dense import Array, Index, diagonal, outer, plus_diagonal, solve_definite
from semkit.data.design import label_text
from semkit.lisrel.layout import Layout
from semkit.marginal.families import Family, NegativeBinomial, Nominal, category_name
from semkit.marginal.likelihood.linked import LinkedAt
from semkit.marginal.likelihood.patterns import Patterns
from semkit.marginal.likelihood.plan import Linked, Plan
from semkit.marginal.likelihood.reduced import Reduced


class Polynomials(NamedTuple):
    """t normal targets in B classes, for n rows with P patterns of missing normal variables."""

    coefficients: Array  # (B, t, b, P), on the plan's basis
    variances: Array  # (B, t, P)
    pattern: Index  # (n,)
    shifts: Array  # (B, t, n): CΩ⁻¹y

    def of_rows(self, by_pattern: Array, rows: slice) -> Array:
        """Turn a last axis of patterns into one of rows, or leave it at 1."""
        return by_pattern if by_pattern.shape[-1] == 1 else by_pattern[..., self.pattern[rows]]


def polynomials(
    names: Sequence[str], layout: Layout, plan: Plan, reduced: Reduced, patterns: Patterns
) -> Polynomials:
    normal, flat = tuple(plan.variables.normal), reduced.flat
    means = flat[:, plan.places.lines[len(plan.places.lines) - len(normal) :]]
    cov, left = flat[:, plan.places.covariance], reduced.unexplained
    loadings = plan.formula.normal_loadings(tape.variables(flat[:, : len(layout.slots)], 0)).value
    # The candidates are the normal variables, and then the structural ones.
    shift = len(normal) - len(layout.observed)
    at = [normal.index(name) if name in normal else layout.nodes[name] + shift for name in names]

    def chosen(of_normal: Array, of_structural: Array) -> Array:
        of_structural = np.broadcast_to(of_structural, (len(flat), *of_structural.shape[1:]))
        return np.concatenate([of_normal, of_structural], 1)[:, at]

    own, variances = chosen(means, reduced.structural), chosen(diagonal(cov), diagonal(left))
    own[..., 0] += [plan.variables.normal.get(name, 0.0) for name in names]
    count = len(patterns.weights)
    if not normal:
        shifts = np.zeros((len(flat), len(at), count))
        return Polynomials(own[..., None], variances[..., None], np.zeros(count, np.intp), shifts)
    seen, pattern = patterns.gaps(normal)
    cross = chosen(cov, left @ loadings.mT).mT[:, None] * seen[..., None]  # C', (B, P, p, t)
    gains = solve_definite(plus_diagonal(cov[:, None] * outer(1.0 * seen), 1.0 * ~seen), cross)
    values = np.nan_to_num(patterns.take(normal, slice(None))[0])
    return Polynomials(
        np.moveaxis(own[:, None] - gains.mT @ means[:, None], 1, -1),
        np.maximum(variances[:, None] - (gains * cross).sum(2), 0.0).mT,
        pattern,
        gains[:, 0].mT @ values if len(seen) == 1 else np.einsum("bnpt,pn->btn", gains[:, pattern], values),
    )


def category_scores(name: str, family: Family, labels: Sequence[Hashable]) -> dict[str, Array]:
    """The columns that predict a linked variable, each with the value that it gives every category.

    Ordered numbers have an expected value. Other categories have only their probabilities.
    """
    if not isinstance(family, Nominal) and all(isinstance(label, Real | np.bool_) for label in labels):
        return {name: np.array(labels, dtype=float)}
    names = (category_name(name, label_text(label)) for label in labels)
    return dict(zip(names, np.eye(len(labels)), strict=True))


def alone(term: Linked, name: str) -> Linked:
    """One variable of a term, for its probabilities only."""
    own = term.own[[term.names.index(name)]]
    return Linked(term.family, (name,), term.basis, term.lines, own, term.scored[:0], term.slots[:0])


def probabilities(term: Linked, flat: Array, basis: Array) -> Array:
    """Return (B, categories, Q, n) for a term of one variable, on its basis (B or 1, b, Q, n)."""
    codes = range(term.family.categories)
    return np.exp(np.stack([LinkedAt(term, flat, basis, np.full((1, 1, 1), k)).log for k in codes], 1))


def count_moments(term: Linked, flat: Array, basis: Array) -> tuple[Array, Array]:
    """Return the mean and the variance of one count, each (B, 1, Q, n)."""
    own = flat[:, term.own[0], None, None]
    mean = np.exp((own[:, : len(term.basis)] * basis).sum(1, keepdims=True))
    return mean, mean + (own[:, -1:] * mean**2 if isinstance(term.family, NegativeBinomial) else 0.0)


def response_moments(term: Linked, flat: Array, basis: Array, scores: Array) -> tuple[Array, Array]:
    """Return the means and variances (B, t, Q, n) of one variable's t columns of category scores."""
    if not term.family.categories:
        return count_moments(term, flat, basis)
    shares = probabilities(term, flat, basis)
    mean = np.einsum("tk,bkqn->btqn", scores, shares)
    return mean, (shares[:, None] * (scores[..., None, None] - mean[:, :, None]) ** 2).sum(2)
