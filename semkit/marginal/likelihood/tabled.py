"""Categorical variables at nodes that all rows share.

The log-probabilities are then a table, a row's log-likelihood is that table times the row's 0/1 incidence,
and the expected counts are the transposed product. Derivatives are needed only for the table.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from semkit.algebra.dense import Array, Index
from semkit.marginal.likelihood.factors import Part, Piece, Spread
from semkit.marginal.likelihood.linked import LinkedAt
from semkit.marginal.likelihood.patterns import Patterns
from semkit.marginal.likelihood.plan import Linked, Plan
from semkit.marginal.likelihood.reduced import Reduced
from semkit.marginal.likelihood.rules import Nodes, basis_at

_SLIGHT = 1e-9  # A posterior probability that adds nothing to the products of scores


class Incidence:
    """A constant, and a column for each category. An item without gaps needs none for its first."""

    def __init__(self, terms: Sequence[Linked], plan: Plan) -> None:
        self._names = tuple(name for term in terms for name in term.names)
        sizes = np.array([term.family.categories for term in terms for _ in term.names])
        items, starts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
        categories = np.arange(len(items)) - starts[items]
        is_complete = np.array([name not in plan.variables.incomplete for name in self._names])[items]
        kept = np.flatnonzero((categories > 0) | ~is_complete)
        self._items, self._categories = items[kept], categories[kept, None].astype(np.int8)
        # Every category's indicator as a combination of the columns, (cells, columns)
        self.cells = np.zeros((len(items), len(kept) + 1))
        self.cells[kept, 1 + np.arange(len(kept))] = 1.0
        self.cells[starts[self._items], 1 + np.arange(len(kept))] -= is_complete[kept]
        self.cells[starts, 0] = is_complete[starts]

    def of(self, patterns: Patterns, chunk: slice) -> Array:
        """(columns, n)"""
        codes = patterns.take(self._names, chunk)[0]
        result = np.ones((len(self._items) + 1, codes.shape[1]))
        np.equal(codes[self._items], self._categories, out=result[1:])
        return result


class Tabled:
    width = 1

    def __init__(
        self, terms: Sequence[Linked], nodes: Nodes, plan: Plan, reduced: Reduced, patterns: Patterns
    ) -> None:
        self._reduced, self._patterns = reduced, patterns
        self._incidence, count = Incidence(terms, plan), nodes.log_weights.shape[1]
        self._tables = [
            LinkedAt.every_category(
                term, reduced.flat, basis_at(term.basis, patterns.inputs, nodes.axes, count)
            )
            for term in terms
        ]
        by_cell = [
            table.density.log.swapaxes(1, 2).reshape(len(reduced.flat) * count, -1) for table in self._tables
        ]
        self._log = np.hstack(by_cell) @ self._incidence.cells  # (B·Q, columns)
        self._counts = np.zeros_like(self._log)

    @property
    def jacobian(self) -> Array:
        places = [table.term.own.ravel()[table.term.scored] for table in self._tables]
        return self._reduced.jacobian[:, np.concatenate(places)]

    def at(self, nodes: Nodes, chunk: slice) -> Piece:
        incidence, batch = self._incidence.of(self._patterns, chunk), len(self._reduced.flat)

        def add(weights: Array) -> None:
            self._counts += weights.reshape(len(self._counts), -1) @ incidence.T

        def scores() -> Array:
            values, columns = self._sparse_scores
            return np.asarray(values @ incidence[columns])

        def spread(posterior: Array, weights: Array | None) -> Spread:
            squares = None if weights is None else self._squares(incidence, weights)
            return Spread(self._means(incidence, posterior), squares)

        return Piece((self._log @ incidence).reshape(batch, -1, incidence.shape[1]), add, scores, spread)

    @cached_property
    def _scores(self) -> Array:
        """The scores at each node as combinations of the columns, (B, R, Q, columns)."""
        parts, start = [], 0
        for table in self._tables:
            term = table.term
            shape = len(term.own), term.family.categories
            cells = self._incidence.cells[start : (start := start + shape[0] * shape[1])].reshape(*shape, -1)
            parts.append(table.scores() @ cells[term.scored // term.own.shape[1]])
        return np.concatenate(parts, 1)

    @cached_property
    def _sparse_scores(self) -> tuple[Array, Index]:
        """A score uses only its item's columns: their weights (B, R, Q, K), and which they are (R, K)."""
        used = self._scores.any((0, 2))
        columns = np.argsort(~used, axis=1, kind="stable")[:, : used.sum(1).max(initial=1)]
        return np.take_along_axis(self._scores, columns[None, :, None], -1), columns

    def _means(self, incidence: Array, posterior: Array) -> Array:
        values, columns = self._sparse_scores
        batch, above, own, rows = posterior.shape
        by_node = values.reshape(batch, len(columns), above, own, columns.shape[1]).transpose(4, 0, 2, 1, 3)
        means = np.zeros((batch, above, len(columns), rows))
        for weights, column in zip(by_node, columns.T, strict=True):
            part = np.ascontiguousarray(weights) @ posterior
            part *= incidence[column]
            means += part
        return means.swapaxes(1, 2)

    def _squares(self, incidence: Array, weights: Array) -> Array:
        """Node by node, from the expected counts of pairs of categories among the rows that matter there."""
        rows, batch = np.ascontiguousarray(incidence.T), len(weights)
        matter = weights > _SLIGHT * weights.sum(1, keepdims=True)
        result = np.zeros((batch, *2 * self._scores.shape[1:2]))
        for problem, node in np.argwhere(matter.any(-1)).tolist():
            at = np.flatnonzero(matter[problem, node])
            root = rows.take(at, 0)
            root *= np.sqrt(weights[problem, node].take(at))[:, None]
            scores = self._scores[problem, :, node]
            result[problem] += scores @ (root.T @ root) @ scores.T
        return result

    def _expected(self) -> Iterator[tuple[LinkedAt, Array]]:
        """Yield each table with its expected counts, (B, J, Q, K)."""
        counts, start = np.maximum(self._counts @ self._incidence.cells.T, 0.0), 0
        for table in self._tables:
            batch, items, nodes, size = table.density.log.shape
            own = counts[:, start : (start := start + items * size)]
            yield table, own.reshape(batch, nodes, items, size).swapaxes(1, 2)

    def gradients(self) -> Iterator[Part]:
        return (Part(table.term.own, table.gradient(counts)) for table, counts in self._expected())

    def curvatures(self, exact: bool) -> Iterator[Part]:
        return (Part(table.term.own, table.curvature(counts, exact)) for table, counts in self._expected())
