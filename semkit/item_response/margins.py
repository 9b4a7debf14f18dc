"""Margins of one and two items: their sample values, expectations, derivatives and covariance.

A *feature* is a function of one item's answer: a category's indicator, the score, or 1. A margin is the mean
of the product of two features. Given the axes, items are independent, so all is known from the traces.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index, Mask, outer
from semkit.item_response.responses import Responses, Traces

# Whether single items, and pairs, enter by their categories rather than their scores
KINDS = {"M2": (True, True), "C2": (True, False), "M2*": (False, False)}


class Expected(NamedTuple):
    """For S margins."""

    means: Array  # (S,)
    jacobian: Array  # (S, q)
    cov: Array  # (S, S), of one complete row


@dataclass(frozen=True, eq=False)
class Margins:
    """Margin s multiplies features[s, 0] of items[s, 0] and features[s, 1] of items[s, 1].

    An item alone is paired with its own feature 1.
    """

    coding: Array  # (F, K): 1, the score, and the indicators of categories 1, 2, ...
    items: Index  # (S, 2)
    features: Index  # (S, 2)

    @classmethod
    def of(cls, responses: Responses, kind: str) -> Margins:
        """Items that are never answered together have no margin."""
        sizes, size = responses.sizes, responses.sizes.max()
        coding = np.vstack([np.ones(size), np.arange(size), np.eye(size)[1:]])
        single, paired = (
            np.array([(j, f) for j, k in enumerate(sizes) for f in (range(2, k + 1) if by_category else [1])])
            for by_category in KINDS[kind]
        )
        left, right = np.nonzero(paired[:, 0, None] < paired[:, 0])
        both = np.vstack([np.stack([single, single * [1, 0]], 1), np.stack([paired[left], paired[right]], 1)])
        both = both[responses.tables.sum((1, 3))[both[:, 0, 0], both[:, 1, 0]] > 0]
        return cls(coding, both[..., 0], both[..., 1])

    @cached_property
    def _cells(self) -> tuple[Index, ...]:
        return self.items[:, 0], self.features[:, 0], self.items[:, 1], self.features[:, 1]

    def observed(self, responses: Responses) -> Array:
        """(S,), each over the rows that have its items."""
        sums = np.einsum("fa,jakb,gb->jfkg", self.coding, responses.tables, self.coding, optimize=True)
        return np.asarray(sums[self._cells] / sums[self.items[:, 0], 0, self.items[:, 1], 0])

    def overlap(self, responses: Responses) -> Array:
        """Return n_st / (n_s·n_t), which turns one row's covariance into that of the observed margins."""
        seen: Mask = responses.codes >= 0
        if seen.all():
            return np.array([[1 / responses.weights.sum()]])
        gaps, of_rows = np.unique(seen, axis=1, return_inverse=True)
        roots, shared = np.sqrt(np.bincount(of_rows, responses.weights)), np.zeros((len(self.items),) * 2)
        for start in range(0, len(roots), step := 2**10):
            has = gaps[:, start : start + step][self.items].all(1) * roots[start : start + step]
            shared += has @ has.T
        return shared / outer(shared.diagonal())

    def expected(self, chunks: Iterable[tuple[Traces, Array]], by_theta: Array) -> Expected:
        """Sum over chunks of nodes with their weights. `by_theta` (p, r, q) goes with the derivatives."""
        (p, r, _), count, size = by_theta.shape, len(self.items), len(self.coding)
        first, f, second, g = self._cells
        margins, slopes = np.zeros(count), np.zeros((p * r * size, p * size))
        squares = np.zeros((count, count))
        for (probabilities, derivatives), weights in chunks:
            assert derivatives is not None
            means = self.coding @ probabilities  # (p, F, Q)
            weighted = (means * weights).reshape(p * size, -1).T
            given = means[first, f] * means[second, g]
            margins += given @ weights
            slopes += (self.coding @ derivatives).reshape(len(slopes), -1) @ weighted
            self._add_squares(squares, given, probabilities, means, np.sqrt(weights))
        slopes = slopes.reshape(p, r, size, p, size)
        jacobian = np.zeros((count, by_theta.shape[-1]))
        for j, (at, own, other, its) in enumerate(self._involving):
            jacobian[at] += slopes[j][:, own, other, its].T @ by_theta[j]
        squares -= outer(margins)
        return Expected(margins, jacobian, squares)

    @cached_property
    def _involving(self) -> list[tuple[Index, Index, Index, Index]]:
        """For each item: its margins, its feature in each, and the other item with its feature."""
        result = []
        for j in range(self.items.max() + 1):
            at, side = np.nonzero((self.items == j) & (self.features > 0))
            result.append(
                (at, self.features[at, side], self.items[at, 1 - side], self.features[at, 1 - side])
            )
        return result

    @cached_property
    def _twins(self) -> tuple[Index, ...]:
        """Every two margins of the same pair of items."""
        pair = np.where(self.features[:, 1] > 0, self.items @ [self.items.max() + 1, 1], np.nan)
        return np.nonzero(pair[:, None] == pair)

    def _add_squares(
        self, squares: Array, given: Array, probabilities: Array, means: Array, root: Array
    ) -> None:
        """Add E[m m'], split as by Hoeffding: the means, then what one shared item adds, then two."""
        first, f, second, g = self._cells
        given = given * root
        squares += given @ given.T
        deviations = (self.coding[..., None] - means[:, :, None]) * np.sqrt(probabilities)[:, None]
        for j, (at, own, other, its) in enumerate(self._involving):
            part = deviations[j, own] * (means[other, its] * root)[:, None]
            part = part.reshape(len(at), means.shape[-1] * probabilities.shape[1])
            squares[np.ix_(at, at)] += part @ part.T
        s, t = self._twins
        if len(s):
            used = slice(low := self.features[s].min(), self.features[s].max() + 1)
            within = np.einsum("jfkq,jgkq->jfgq", deviations[:, used], deviations[:, used]) * root
            shape, flat = within.shape[:-1], within.reshape(-1, len(root))
            both = (flat @ flat.T).reshape(*shape, *shape)
            squares[s, t] += both[first[s], f[s] - low, f[t] - low, second[s], g[s] - low, g[t] - low]
