"""Linked variables at nodes: their log-density, and its derivatives by the reduced form."""

from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semkit.algebra.dense import Array
from semkit.marginal.likelihood.plan import Linked


class LinkedAt:
    """A term's J variables at Q nodes and n rows.

    `flat` is (B, R) and `basis` (B or 1, b, Q, n or 1). `responses` are (B or 1, J or 1, n or 1), and -1
    where missing. Weights are (B, J or 1, Q, n).
    """

    def __init__(self, term: Linked, flat: Array, basis: Array, responses: NDArray[Any]) -> None:
        self.term, self._basis = term, basis
        own, (_, size, *points) = flat[:, term.own], basis.shape
        self._cut = cut = term.lines * size
        self._coefficients = own[..., :cut].reshape(len(own), -1, size)
        lines = self._coefficients @ basis.reshape(len(basis), size, -1)
        lines = lines.reshape(len(own), len(term.own), term.lines, *points)
        responses = responses[:, :, None]
        self._seen = None if responses.min() >= 0 else responses >= 0
        responses = np.maximum(responses, 0.0, dtype=float)
        self._picks = [pick.astype(np.intp) for pick in term.family.picks(responses)]
        shapes = np.empty((*own.shape[:2], 1, own.shape[-1] - cut + 2))
        shapes[..., 0], shapes[..., 0, 1:-1], shapes[..., -1] = -np.inf, own[..., cut:], np.inf
        picked = (np.take_along_axis(shapes, pick + 1, -1) for pick in self._picks)
        self.density = term.family.at(responses, [*np.moveaxis(lines, 2, 0), *picked])

    @classmethod
    def every_category(cls, term: Linked, flat: Array, basis: Array) -> LinkedAt:
        """With the K categories in place of the rows."""
        return cls(term, flat, basis, np.arange(term.family.categories)[None, None])

    def _where_seen(self, values: Array) -> Array:
        return values if self._seen is None else values * self._seen

    @property
    def log(self) -> Array:
        """(B, Q, n), summed over the variables."""
        return np.asarray(self._where_seen(self.density.log).sum(1))

    @cached_property
    def _chosen(self) -> list[Array]:
        """For each shape channel, 1 at the shape that a row takes, (1, J or 1, S, n)."""
        count = self.term.own.shape[1] - self._cut
        return [1.0 * (pick == np.arange(count)[:, None]) for pick in self._picks]

    def _weights(self, weights: Array) -> Array:
        alike = self.density.log.shape[-1] < weights.shape[-1]
        return self._where_seen(weights.sum(-1, keepdims=True) if alike else weights)

    def _second(self, i: int, j: int, exact: bool) -> Array:
        """Minus the second derivative, or a stand-in that has its expectation and is semi-definite."""
        if exact or self.term.family.is_concave:
            return -self.density.second(i, j)
        return self.density.first[i] * self.density.first[j]

    def gradient(self, weights: Array) -> Array:
        """(B, J, r)"""
        weights, first, lines = self._weights(weights), self.density.first, self.term.lines
        parts = [_against(weights * by_line, self._basis) for by_line in first[:lines]]
        if self._picks:
            by_row = (np.einsum("bjqn,bjqn->bjn", weights, by_shape) for by_shape in first[lines:])
            taken = [(chosen @ x[..., None])[..., 0] for x, chosen in zip(by_row, self._chosen, strict=True)]
            parts.append(np.sum(taken, 0))
        return np.concatenate(parts, -1)

    def curvature(self, weights: Array, exact: bool) -> Array:
        """Minus the weighted second derivatives, (B, J, r, r)."""
        weights, basis, lines = self._weights(weights), self._basis, self.term.lines
        size, count = basis.shape[1], self.term.own.shape[1]
        squares = (basis[:, :, None] * basis[:, None]).reshape(len(basis), size * size, *basis.shape[2:])
        spans = [slice(i * size, (i + 1) * size) for i in range(lines)]
        spans += [slice(self._cut, None)] * len(self._picks)
        half = np.zeros((*self.density.log.shape[:2], count, count))
        for i, j in combinations_with_replacement(range(len(spans)), 2):
            second = weights * self._second(i, j, exact)
            if j < lines:
                block = _against(second, squares).reshape(*half.shape[:2], size, size)
            elif i < lines:
                block = np.einsum("bjqn,bfqn->bjfn", second, basis) @ self._chosen[j - lines].mT
            else:
                block = (second.sum(2)[:, :, None] * self._chosen[i - lines]) @ self._chosen[j - lines].mT
            half[..., spans[i], spans[j]] += block if i < j else 0.5 * block
        return half + half.mT

    def scores(self) -> Array:
        """Return the derivatives by the entries that move, (B, R, Q, n)."""
        first = [self._where_seen(x) for x in self.density.first]
        lines, size = self.term.lines, self._basis.shape[1]
        items, entries = np.divmod(self.term.scored, self.term.own.shape[1])
        batch, count, *points = self.density.log.shape
        scores = np.empty((batch, len(items), *points))
        for entry in np.unique(entries).tolist():
            at = np.flatnonzero(entries == entry)
            if entry < self._cut:
                values = first[entry // size] * self._basis[:, entry % size, None]
            else:
                marks = (chosen[:, :, entry - self._cut, None] for chosen in self._chosen)
                values = sum(x * mark for x, mark in zip(first[lines:], marks, strict=True))
            scores[:, at] = values if len(at) == count else values[:, items[at]]
        return scores

    def along(self, slopes: Array) -> tuple[Array, Array]:
        """At one node, return the gradient (B, d, n) and curvature (B, d, d, n) by the axes.

        `slopes` (B or 1, b, d, n or 1) are the derivatives of the basis.
        """
        lines, (batch, size, *rest) = self.term.lines, slopes.shape
        moved = self._coefficients @ slopes.reshape(batch, size, -1)
        moved = moved.reshape(len(moved), -1, lines, *rest)
        gradient, curvature = np.zeros(1), np.zeros(1)
        exact = not self.term.family.categories  # A count's log-density is concave in its line.
        for i in range(lines):
            first = self._where_seen(self.density.first[i])[:, :, 0]
            gradient = gradient + np.einsum("bjn,bjan->ban", first, moved[:, :, i])
            for j in range(lines):
                second = self._where_seen(self._second(min(i, j), max(i, j), exact))[:, :, 0]
                products = moved[:, :, i, :, None] * moved[:, :, j, None]
                curvature = curvature + np.einsum("bjn,bjacn->bacn", second, products)
        return gradient, curvature


def _against(values: Array, features: Array) -> Array:
    """Sum (B, J, Q, n) times (B or 1, f, Q, n or 1) over nodes and rows, to (B, J, f)."""
    if features.shape[-1] == 1:
        values = values.sum(-1)
    return values.reshape(*values.shape[:2], -1) @ features.reshape(*features.shape[:2], -1).mT
