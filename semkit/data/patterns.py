"""Incomplete normal rows, worked on through the precision matrix K = Σ⁻¹.

For a row that lacks the set m, the missing values have conditional covariance C = K[m, m]⁻¹, the inverse
of the observed block is K - K[:, m] C K[m, :], and its log-determinant is log|Σ| + log|K[m, m]|. So each
pattern costs a solve of the size of what is missing, and patterns that lack equally many run as a batch.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index, Mask, inverse, log_determinant, times

_BATCH = 2**21  # The most numbers in one batch's conditional covariances


class _Batch(NamedTuple):
    """J patterns that each lack m values, and the r rows that have them."""

    lacking: Index  # (J, m)
    weights: Array  # (J,)
    rows: slice
    pattern: Index  # (r,), rising


class Completion(NamedTuple):
    """Rows completed under one normal distribution."""

    residuals: Array  # (n, p): value less mean, with the conditional expectation where it is missing
    uncertainty: Array  # (p, p): the weighted sum of the conditional covariances
    log_det: float  # The weighted sum of log|K[m, m]|
    conditional: list[Array]  # C for each batch, (J, m, m)


class Patterns:
    """Rows (n, p) sorted by what they lack. `order` holds their original positions."""

    def __init__(self, values: Array, weights: Array | None) -> None:
        missing = np.isnan(values)
        counts = missing.sum(axis=1)
        self.order = np.lexsort((*np.packbits(missing, axis=1).T, counts))
        self.missing, counts = missing[self.order], counts[self.order]
        self.values = np.where(self.missing, 0.0, values[self.order])
        self.weights = np.ones(len(values)) if weights is None else weights[self.order]
        is_first = np.concatenate([[True], (self.missing[1:] != self.missing[:-1]).any(axis=1)])
        self.starts = np.flatnonzero(is_first)  # The first row of each pattern
        self.batches = list(self._batches(counts, is_first))

    def _batches(self, counts: Index, is_first: Mask) -> Iterator[_Batch]:
        edges = np.searchsorted(counts, np.arange(counts[-1] + 2)).tolist()
        for size, (begin, end) in enumerate(pairwise(edges)):
            step = max(1, _BATCH // max(size, self.values.shape[1] // 2 + 1) ** 2)
            for start in range(begin, end, step):
                rows = slice(start, min(start + step, end))
                first = np.concatenate([[True], is_first[rows][1:]])
                lacking = np.nonzero(self.missing[rows][first])[1].reshape(int(first.sum()), size)
                pattern = np.cumsum(first) - 1
                yield _Batch(
                    lacking, np.add.reduceat(self.weights[rows], np.flatnonzero(first)), rows, pattern
                )

    def complete(self, mean: Array, precision: Array) -> Completion:
        p = len(mean)
        residuals = np.where(self.missing, 0.0, self.values - mean)
        pull = residuals @ precision
        uncertainty, log_det, conditional = np.zeros(p * p), 0.0, []
        for lacking, weights, rows, pattern in self.batches:
            cells = lacking[:, :, None] * p + lacking[:, None, :]
            block = precision.take(cells)
            conditional.append(inverse(block) if block.size else block)
            if block.size:
                log_det += float(weights @ log_determinant(block))
                uncertainty += np.bincount(
                    cells.ravel(), (weights[:, None, None] * conditional[-1]).ravel(), p * p
                )
                gaps = np.arange(rows.start, rows.stop)[:, None] * p + lacking[pattern]
                residuals.put(gaps, -times(conditional[-1][pattern], pull.take(gaps)))
        return Completion(residuals, uncertainty.reshape(p, p), log_det, conditional)

    def precisions(self, precision: Array, completion: Completion) -> Iterator[tuple[_Batch, Array]]:
        """Yield each batch with its patterns' inverse observed blocks, (J, p, p), zero where missing."""
        for batch, conditional in zip(self.batches, completion.conditional, strict=True):
            rows = precision[batch.lacking]
            result = precision - rows.mT @ (conditional @ rows)
            # Exact zeros, or rounding error would pass for information on a covariance that no row has.
            patterns = np.arange(len(result))[:, None]
            result[patterns, batch.lacking], result[patterns, :, batch.lacking] = 0.0, 0.0
            yield batch, result


def condensed(values: Array, weights: Array | None) -> Patterns:
    """Replace each pattern of many rows by 2p weighted points with the same mean and covariance."""
    patterns = Patterns(values, weights)
    n, p = values.shape
    kept = np.ones(n, dtype=bool)
    points, masses = [], []
    stops = np.append(patterns.starts[1:], n)
    large = stops - patterns.starts > 4 * p
    for start, stop in zip(patterns.starts[large], stops[large], strict=True):
        kept[start:stop] = False
        rows, shares = patterns.values[start:stop], patterns.weights[start:stop]
        mean = shares @ rows / shares.sum()
        root = np.linalg.qr((rows - mean) * np.sqrt(p * shares / shares.sum())[:, None], mode="r")
        points.append(np.where(patterns.missing[start], np.nan, mean + np.kron([[1.0], [-1.0]], root)))
        masses.append(np.full(2 * p, shares.sum() / (2 * p)))
    if not points:
        return patterns
    rest = np.where(patterns.missing[kept], np.nan, patterns.values[kept])
    return Patterns(np.concatenate([rest, *points]), np.concatenate([patterns.weights[kept], *masses]))
