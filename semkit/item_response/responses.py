"""One group's answers beside their probabilities, as the tests of fit take them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from semkit.algebra.dense import Array, Index
from semkit.errors import ModelError
from semkit.inference.analysis import Analysis
from semkit.item_response.scale import by_category, marginal_solution, require_one_population
from semkit.marginal.fitted.nodes import in_chunks, nodes_for
from semkit.marginal.likelihood.plan import Linked
from semkit.marginal.likelihood.sweep import Integrand
from semkit.messages import listing


class Traces(NamedTuple):
    """p items at Q nodes. Categories are padded to the largest number K with probability 0."""

    probabilities: Array  # (p, K, Q)
    derivatives: Array | None = None  # (p, r, K, Q), by each item's own entries of the reduced form


@dataclass(frozen=True, eq=False)
class Responses:
    names: tuple[str, ...]
    integrand: Integrand
    by_theta: Array  # (k, q), the derivatives of the group's moving slots

    @cached_property
    def _terms(self) -> list[tuple[Linked, list[int]]]:
        """The plan's terms, each with the positions of its items."""
        terms = [term for term in self.integrand.stratum.plan.terms if isinstance(term, Linked)]
        return [
            (replace(term, scored=np.arange(term.own.size)), [self.names.index(name) for name in term.names])
            for term in terms
        ]

    @cached_property
    def sizes(self) -> Index:
        """(p,), the numbers of categories."""
        linked = self.integrand.stratum.plan.variables.linked
        return np.array([linked[name].categories for name in self.names])

    @cached_property
    def codes(self) -> NDArray[np.int8]:
        """(p, n) for the distinct rows; -1 where missing."""
        return np.asarray(self.integrand.stratum.patterns.take(self.names, slice(None))[0])

    @property
    def weights(self) -> Array:
        return self.integrand.stratum.patterns.weights

    @cached_property
    def tables(self) -> Array:
        """(p, K, p, K), the counts of every two answers."""
        p, size = len(self.names), self.sizes.max()
        counts = np.zeros((p * size, p * size))
        for rows in self.integrand.stratum.patterns.chunks(2**12):
            marks = (self.codes[:, None, rows] == np.arange(size)[:, None]).reshape(p * size, -1)
            root = marks * np.sqrt(self.weights[rows])
            counts += root @ root.T
        return counts.reshape(p, size, p, size)

    @cached_property
    def joint(self) -> Array:
        """(p, K, p, K), the model's probabilities of the answers to two different items."""
        size = len(self.names) * self.sizes.max()
        joint = np.zeros((size, size))
        for at, weights in in_chunks(*self.nodes(2)):
            probabilities = self.traces(at).probabilities.reshape(size, -1)
            joint += probabilities * weights @ probabilities.T
        return joint.reshape(self.tables.shape)

    def correlation_residuals(self) -> Array:
        """The observed less the implied correlation of the scores, for each pair in the upper triangle."""
        i, j = np.triu_indices(len(self.names), 1)
        return _score_correlations(self.tables[i, :, j]) - _score_correlations(self.joint[i, :, j])

    @cached_property
    def jacobian(self) -> Array:
        """(p, r, q), the derivatives of the items' own entries by θ."""
        width = max(term.own.shape[1] for term, _ in self._terms)
        result = np.zeros((len(self.names), width, self.by_theta.shape[1]))
        for term, at in self._terms:
            result[at, : term.own.shape[1]] = self.integrand.reduced.jacobian[0, term.own] @ self.by_theta
        return result

    def nodes(self, order: int) -> tuple[Array, Array]:
        """Return nodes (d, Q) and weights (Q,) that resolve the joint probability of any `order` answers."""
        return nodes_for(self.integrand.stratum.plan, self.integrand.reduced.flat, order)

    def traces(self, axes: Array, with_derivatives: bool = False) -> Traces:
        shape = len(self.names), self.sizes.max(), axes.shape[1]
        probabilities = np.zeros(shape)
        derivatives = np.zeros((*self.jacobian.shape[:2], *shape[1:])) if with_derivatives else None
        for term, at in self._terms:
            table = by_category(term, self.integrand.reduced.flat, axes)
            own = np.exp(table.density.log[0]).mT
            probabilities[at, : own.shape[1]] = own
            if derivatives is not None:
                scores = table.scores()[0].reshape(*term.own.shape, axes.shape[1], -1).mT
                derivatives[at, : scores.shape[1], : own.shape[1]] = scores * own[:, None]
        return Traces(probabilities, derivatives)

    def residuals(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield scores less their means at the rows' EAP, their variances (p, n), and weights (p, n).

        A missing answer has weight 0.
        """
        scores = np.arange(self.sizes.max())[:, None]
        for rows, posterior, _, shares in self.integrand.chunks():
            axes = np.zeros((len(self.integrand.stratum.plan.axes), shares.shape[-1]))
            for branch, weights in posterior.walk(shares):
                for axis in branch.path[-1:]:
                    axes[axis] = (weights * branch.nodes.axes[axis]).sum(1)[0]
            probabilities, codes = self.traces(axes).probabilities, self.codes[:, rows]
            mean = (probabilities * scores).sum(1)
            variance = (probabilities * (scores - mean[:, None]) ** 2).sum(1)
            yield codes - mean, variance, (codes >= 0) * self.weights[rows]


def _score_correlations(tables: Array) -> Array:
    """(P, K, K) to (P,); NaN where a table is empty, or a score constant."""
    scores = np.arange(tables.shape[-1])
    with np.errstate(all="ignore"):
        shares = tables / tables.sum((1, 2), keepdims=True)
        left, right = (scores - (shares.sum(axis) @ scores)[:, None] for axis in (2, 1))
        spread = np.sqrt((shares.sum(2) * left**2).sum(1) * (shares.sum(1) * right**2).sum(1))
        return np.where(spread > 1e-12, np.einsum("pab,pa,pb->p", shares, left, right) / spread, np.nan)


def responses_of(analysis: Analysis, results: str) -> list[Responses]:
    """Return each group's responses, or refuse results, named in the plural, that the fit cannot have."""
    require_one_population(analysis, results)
    solution, sample, options = marginal_solution(analysis, results), analysis.sample, analysis.options
    if others := [name for name in sample.variables if name not in sample.categories]:
        raise ModelError(
            f"{results} need a model of categorical items alone, but this one has {listing(others)}. "
            "Fit the items' measurement model by itself."
        )
    if inputs := [name for stratum in solution.objective.strata for name in stratum.plan.variables.inputs]:
        raise ModelError(
            f"{results} need items that depend on latent variables alone, but {inputs[0]} is a predictor. "
            "Fit the items' measurement model by itself."
        )
    if options.cluster or options.sampling_weights:
        raise ModelError(
            f"{results} assume a simple random sample, so they do not go with cluster= or sampling_weights=. "
            "Use compare(), whose test is scaled for the design."
        )
    with np.errstate(divide="ignore"):  # As in by_category()
        groups, integrands = [], list(solution.point.integrands())
    for integrand, (used, own) in zip(integrands, solution.objective.slot_jacobians, strict=True):
        by_theta = np.zeros((own.shape[1], len(solution.point.theta)))
        by_theta[:, used] = own[0]
        groups.append(Responses(sample.variables, integrand, by_theta))
    return groups
