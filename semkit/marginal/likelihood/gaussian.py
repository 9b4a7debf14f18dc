"""Normal variables given the basis: y ~ N(Wv, Ω), each row by the values that it has.

With u = (y, v), the log-density is a quadratic form in u, so its derivatives need only the weighted sums of
uu' for each pattern of missing values. They have the rank-two form of lisrel.moments.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from semkit.algebra.dense import Array, Index, Mask, log_determinant, symmetric_inverse
from semkit.estimation.normal import LOG_2PI
from semkit.lisrel.moments import Tangent
from semkit.marginal.likelihood.factors import Part, Piece
from semkit.marginal.likelihood.patterns import Patterns
from semkit.marginal.likelihood.plan import Normal
from semkit.marginal.likelihood.reduced import Reduced
from semkit.marginal.likelihood.rules import Nodes, basis_at

_Rows = Index | slice
_CHUNK = 2**20  # Numbers in the curvatures of one batch of patterns


class Gaussian:
    def __init__(self, term: Normal, reduced: Reduced, patterns: Patterns) -> None:
        self._term, self._reduced, self._patterns = term, reduced, patterns
        seen, self._of_rows = patterns.gaps(term.names)
        self._cov, self._means = reduced.flat[:, term.covariance], reduced.flat[:, term.means]
        p, b = term.means.shape
        self._size = p + b
        self.width = 1 if _shares_products(len(self._cov)) and not term.has_axes else p + b
        together: Mask = seen[:, :, None] & seen[:, None, :]
        cov = np.where(together, self._cov[:, None], np.eye(p))
        self._precision = symmetric_inverse(cov) * together  # K, (B, P, p, p), zero for what is missing
        self._constant = -0.5 * (log_determinant(cov) + LOG_2PI * seen.sum(1))
        residual = np.concatenate([np.broadcast_to(np.eye(p), self._cov.shape), -self._means], -1)[:, None]
        self._weighted = self._precision @ residual  # Takes u to K(y - Wv).
        self._form = residual.mT @ self._weighted
        self._sums = np.zeros_like(self._form)

    @property
    def jacobian(self) -> Array:
        return self._reduced.jacobian[:, self._term.own[0]]

    def _by_pattern(self, chunk: slice) -> list[tuple[int, _Rows]]:
        if self._form.shape[1] == 1:
            return [(0, slice(None))]
        order = np.argsort(self._of_rows[chunk], kind="stable")
        found, starts = np.unique(self._of_rows[chunk][order], return_index=True)
        return list(zip(found.tolist(), np.split(order, starts[1:]), strict=True))

    def _stacked(self, basis: Array, chunk: slice) -> Array:
        """u, (B or 1, p + b, Q, n)"""
        values, p = self._patterns.take(self._term.names, chunk), len(self._term.names)
        stacked = np.empty((len(basis), self._size, basis.shape[2], values.shape[-1]))
        stacked[:, :p], stacked[:, p:] = np.where(np.isnan(values), 0.0, values)[:, :, None], basis
        return stacked

    def _times(self, matrices: Array, columns: Array, chunk: slice) -> Array:
        """Multiply (B or 1, s, Q, n) by each row's own of (B, P, r, s)."""
        result = np.empty((len(matrices), matrices.shape[2], *columns.shape[2:]))
        for pattern, rows in self._by_pattern(chunk):
            own = columns[..., rows]
            product = matrices[:, pattern] @ own.reshape(*own.shape[:2], -1)
            result[..., rows] = product.reshape(*product.shape[:2], *own.shape[2:])
        return result

    def at(self, nodes: Nodes, chunk: slice) -> Piece:
        basis = basis_at(
            self._term.basis, self._patterns.inputs[:, chunk], nodes.axes, nodes.log_weights.shape[1]
        )
        stacked = self._stacked(basis, chunk)
        log = np.empty((len(self._form), *stacked.shape[2:]))
        parts = [
            (i, rows, _Quadratic(stacked[..., rows], len(log), self._term.related))
            for i, rows in self._by_pattern(chunk)
        ]
        for i, rows, quadratic in parts:
            log[..., rows] = quadratic.form(-0.5 * self._form[:, i], self._constant[:, i])

        def add(weights: Array) -> None:
            for i, rows, quadratic in parts:
                self._sums[:, i] += quadratic.sums(weights[..., rows])

        def scores() -> Array:
            a, b, factor, _ = self._term.pairs
            weighted = self._times(self._weighted, stacked, chunk)
            rest = np.broadcast_to(basis, (len(log), basis.shape[1], *log.shape[1:]))
            expected = np.moveaxis(self._bordered[:, :, a, b][:, self._of_rows[chunk]], 1, -1)[:, :, None]
            return np.asarray(
                (weighted[:, a] * np.concatenate([weighted, rest], 1)[:, b] - expected)
                * factor[:, None, None]
            )

        return Piece(log, add, scores)

    def along(self, basis: Array, slopes: Array, chunk: slice) -> tuple[Array, Array, Array]:
        """At one node, return the log-density (B, n), and its derivatives as LinkedAt.along does."""
        stacked, p = self._stacked(basis, chunk), len(self._term.names)
        pulled = self._times(self._form, stacked, chunk)[:, :, 0]
        log = self._constant[:, self._of_rows[chunk]] - 0.5 * (pulled * stacked[:, :, 0]).sum(1)
        slopes = np.broadcast_to(slopes, (*slopes.shape[:3], log.shape[1]))
        curvature = np.einsum("bfan,bfcn->bacn", slopes, self._times(self._form[..., p:, p:], slopes, chunk))
        return log, -np.einsum("bfn,bfan->ban", pulled[:, p:], slopes), curvature

    def _padded(self, matrix: Array) -> Array:
        result, p = np.zeros((*matrix.shape[:-2], self._size, self._size)), matrix.shape[-1]
        result[..., :p, :p] = matrix
        return result

    @cached_property
    def _bordered(self) -> Array:
        return self._padded(self._precision)

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        """The sums of products of (K(y - Wv), v), (B, P, s, s), and the sums of the weights, (B, P, 1, 1)."""
        p = len(self._term.names)
        rest = np.broadcast_to(
            np.eye(self._size)[p:], (*self._weighted.shape[:2], self._size - p, self._size)
        )
        transform = np.concatenate([self._weighted, rest], -2)
        return transform @ self._sums @ transform.mT, self._sums[..., p, p, None, None]

    def gradients(self) -> Iterator[Part]:
        (products, counts), (a, b, factor, _) = self._products, self._term.pairs
        yield Part(self._term.own, (factor * (products - counts * self._bordered).sum(1)[:, a, b])[:, None])

    def curvatures(self, exact: bool) -> Iterator[Part]:
        (products, counts), p = self._products, len(self._term.names)
        tangent = Tangent(np.empty(0), np.empty(0), self._term.pairs)
        if exact:
            first, second = self._bordered, products - 0.5 * counts * self._bordered
        else:  # The expected information of complete rows, among those that have any of the variables
            sums = self._sums[:, self._precision[0].any((-2, -1))].sum(1, keepdims=True)
            first = self._padded(symmetric_inverse(self._cov))[:, None]
            second = 0.5 * sums[..., p, p, None, None] * first
            second[..., p:, p:] = sums[..., p:, p:]
        step = max(1, _CHUNK // max(1, len(first) * self._term.own.size**2))
        steps = range(0, first.shape[1], step)
        total = sum(tangent.cross(first[:, i : i + step], second[:, i : i + step]).sum(1) for i in steps)
        yield Part(self._term.own, np.asarray(total)[:, None])


def _shares_products(batch: int) -> bool:
    """Where many problems have the same columns, their products are formed once and BLAS does the rest."""
    return batch > 6


class _Quadratic:
    """Quadratic forms in, and weighted sums of products of, (B or 1, s, Q, n) for B problems."""

    def __init__(self, columns: Array, batch: int, related: tuple[Index, Index]) -> None:
        self._shape, size = (batch, *columns.shape[2:]), columns.shape[1]
        self._columns = columns.reshape(len(columns), size, -1)
        self._upper = related
        is_shared = len(columns) == 1 and _shares_products(batch)
        self._products = (
            self._columns[0, self._upper[0]] * self._columns[0, self._upper[1]] if is_shared else None
        )

    def form(self, matrices: Array, constants: Array) -> Array:
        if self._products is None:
            values = np.einsum("bsn,bsn->bn", matrices @ self._columns, self._columns)
        else:
            i, j = self._upper
            values = (matrices[:, i, j] * np.where(i == j, 1.0, 2.0)) @ self._products
        values += constants[:, None]
        return np.asarray(values.reshape(self._shape))

    def sums(self, weights: Array) -> Array:
        weights = weights.reshape(len(weights), -1)
        if self._products is None:
            return np.asarray((self._columns * weights[:, None]) @ self._columns.mT)
        (i, j), size = self._upper, self._columns.shape[1]
        result = np.zeros((len(weights), size, size))
        result[:, i, j] = result[:, j, i] = weights @ self._products.T
        return result
