"""The normal log-likelihood of one block's incomplete rows, with its derivatives by the moments.

A row with observed precision K_j (zero where it is missing) and u = K_j(y - μ) has the second derivative
tr(K_j ∂M Q_j ∂M) in the bordered moments M, with Q_j = (u, 1)(u, 1)' - K_j/2. Summed over rows, that is
one product of the stacked K_j with the stacked Q_j, whatever the number of patterns.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from semkit.algebra.dense import Array, Index, log_determinant, outer, symmetric_inverse
from semkit.data.patterns import Patterns
from semkit.estimation.gamma import panels
from semkit.lisrel.moments import Moments, Tangent, unrestricted


class Rowwise:
    """Everything is the weighted mean over rows of minus the log-density, less its constant."""

    def __init__(self, patterns: Patterns, mean: Array, cov: Array) -> None:
        self._patterns, self._cov = patterns, cov
        self._total = float(patterns.weights.sum())
        self._precision = symmetric_inverse(cov)
        self._completion = patterns.complete(mean, self._precision)
        residuals = self._completion.residuals
        weighted = residuals.T * (patterns.weights / self._total)
        self._gap, self._squares = weighted.sum(axis=1), weighted @ residuals
        log_det = float(log_determinant(cov)) + self._completion.log_det / self._total
        self.value = 0.5 * (log_det + float((self._precision * self._squares).sum()))

    @property
    def slope(self) -> Moments:
        """That of complete data, at the moments that the E-step of EM expects."""
        residual = self._squares + self._completion.uncertainty / self._total - self._cov
        return Moments(-0.5 * self._precision @ residual @ self._precision, -self._precision @ self._gap)

    @cached_property
    def _weighted(self) -> Array:
        """u for each row, (p, n)."""
        return self._precision @ self._completion.residuals.T

    def scores(self, tangent: Tangent) -> Array:
        """Return each row's unweighted scores, (k, n), in the rows' original order."""
        rows, columns = np.triu_indices(len(self._cov))
        a, b, *_ = tangent.pairs
        # tr(K_j ∂Σ) is linear in the upper triangle of K_j.
        by_cell = Tangent(tangent.columns, tangent.border, tangent.pairs._replace(factor=np.ones(len(a))))
        reading = by_cell.cov_jacobian(rows, columns).T * np.where(rows == columns, 0.5, 1.0)
        gram = np.empty((len(b), len(self._patterns.order)))
        for batch, precisions in self._patterns.precisions(self._precision, self._completion):
            gram[:, batch.rows] = (reading @ precisions[:, rows, columns].T)[:, batch.pattern]
        return tangent.casewise(self._weighted, gram)[:, np.argsort(self._patterns.order)]

    def second_derivatives(self, observed: bool) -> Array:
        """Return the observed or expected curvature in the means and the upper triangle of Σ, (d, d)."""
        p = len(self._cov)
        size = p * (p + 1) // 2
        squares = np.zeros((size, size + p + 1))  # K_j against Q_j, its border and its corner
        # Adding to the total costs as much as the product of a few hundred patterns, so they go in panels.
        for panel in panels(self._stacked_patterns(observed), least=size * size // 2):
            squares += panel[:size] @ panel[size:].T
        squares /= self._total
        return _rearranged(squares, p)

    def _stacked_patterns(self, observed: bool) -> Iterator[Array]:
        """Yield for each batch a column a pattern: the upper triangle of K_j, then the weighted Q_j."""
        p = len(self._cov)
        rows, columns = np.triu_indices(p)
        size = len(rows)
        for batch, precisions in self._patterns.precisions(self._precision, self._completion):
            stacked = np.zeros((2 * size + p + 1, len(precisions)))
            stacked[:size] = precisions.reshape(len(precisions), -1).take(rows * p + columns, axis=1).T
            np.multiply(
                stacked[:size], batch.weights * (-0.5 if observed else 0.5), out=stacked[size : 2 * size]
            )
            stacked[-1] = batch.weights
            if observed:
                u = self._weighted[:, batch.rows]
                weighted = u * self._patterns.weights[batch.rows]
                terms = np.concatenate([u.take(rows, 0) * weighted.take(columns, 0), weighted])
                firsts = np.flatnonzero(np.diff(batch.pattern, prepend=-1))
                stacked[size:-1] += (
                    terms if len(firsts) == u.shape[1] else np.add.reduceat(terms, firsts, axis=1)
                )
            yield stacked


def _rearranged(squares: Array, p: int) -> Array:
    """Turn Σ K_j[a, b] Q_j[c, d] into Σ tr(K_j ∂M Q_j ∂M), for ∂M an element with its mirror image."""
    rows, columns = np.triu_indices(p)
    position = np.empty((p + 1, p + 1), dtype=np.intp)
    position[rows, columns] = position[columns, rows] = np.arange(len(rows))
    position[p] = position[:, p] = len(rows) + np.arange(p + 1)
    padded = np.vstack([squares, np.zeros(squares.shape[1])])  # K_j has a zero border.
    a, b, factor, _ = unrestricted(p, has_means=True).pairs
    result: Array = np.empty((len(a), len(a)))
    for start in range(0, len(a), 256):
        part = slice(start, start + 256)

        def term(k_row: Index, q_row: Index, k_column: Index, q_column: Index) -> Array:
            in_k = np.minimum(position[k_row][:, k_column], len(rows))
            return np.asarray(padded.take(in_k * padded.shape[1] + position[q_row][:, q_column]))

        result[part] = term(a[part], b[part], a, b) + term(a[part], b[part], b, a)
        result[part] += term(b[part], a[part], a, b) + term(b[part], a[part], b, a)
    result *= outer(factor)
    return result
