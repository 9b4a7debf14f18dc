"""A sparse linear map that acts on stacked arrays, which SciPy's sparse matrices do not."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from semkit.algebra.dense import Array, Index


@dataclass(frozen=True, slots=True, eq=False)
class SparseMap:
    """Output row i is the weighted sum of the input rows source[starts[i]:starts[i + 1]]."""

    source: Index
    weights: Array
    starts: Index
    is_identity: bool

    @classmethod
    def of(cls, target: Index, source: Index, weights: Array, shape: tuple[int, int]) -> Self:
        """Build from the non-zero entries of a matrix."""
        empty = np.flatnonzero(np.bincount(target, minlength=shape[0]) == 0)  # Each gets a term of weight 0.
        target = np.concatenate([target, empty])
        order = np.argsort(target, kind="stable")
        source = np.concatenate([source, 0 * empty])[order]
        weights = np.concatenate([weights, np.zeros(len(empty))])[order]
        is_identity = len(source) == shape[0] == shape[1] and bool(
            ((source == np.arange(shape[0])) & (weights == 1)).all()
        )
        return cls(source, weights[:, None], np.searchsorted(target[order], np.arange(shape[0])), is_identity)

    def __call__(self, rows: Array) -> Array:
        """Map (..., inputs, r) to (..., outputs, r)."""
        if self.is_identity:
            return rows
        if rows.shape[-2] == 0:
            return np.zeros((*rows.shape[:-2], len(self.starts), rows.shape[-1]))
        terms = rows.take(self.source, axis=-2)
        terms *= self.weights
        return terms if len(self.source) == len(self.starts) else np.add.reduceat(terms, self.starts, axis=-2)
