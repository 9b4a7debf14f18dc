"""Exact first and second derivatives of short matrix formulas.

A Taped value remembers how it was made. Tangents run forward along that record and adjoints backward, and the
Hessian is a sum over the nonlinear steps, each contracted with its adjoint and its arguments' tangents.
Values are (B, r, c), for B problems at once, and tangents (k, B, r, c); B may be 1 where all are alike.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index, inverse

_Map = Callable[[Array], Array]
_serial = count()


class _Link(NamedTuple):
    """The derivative by one argument, and its transpose."""

    source: Taped
    forward: _Map
    backward: _Map


class Taped:
    def __init__(self, value: Array, links: Sequence[_Link] = (), bend: _Map | None = None) -> None:
        """`bend` turns the adjoint into half of this step's share of the Hessian, before symmetrising."""
        self.value = value
        self._links = [link for link in links if link.source.moves]
        self._bend = bend
        self._serial = next(_serial)
        self.moves: bool = bool(self._links)

    @cached_property
    def tangent(self) -> Array:
        first, *others = (link.forward(link.source.tangent) for link in self._links)
        return sum(others, first)

    def linear(self, forward: _Map, backward: _Map) -> Taped:
        return Taped(forward(self.value), [_Link(self, forward, backward)])

    @property
    def T(self) -> Taped:
        return self.linear(np.matrix_transpose, np.matrix_transpose)

    def reshaped(self, rows: int, columns: int) -> Taped:
        shape = self.value.shape[-2:]
        return self.linear(
            lambda x: x.reshape(*x.shape[:-2], rows, columns), lambda x: x.reshape(*x.shape[:-2], *shape)
        )

    def __add__(self, other: Taped) -> Taped:
        return Taped(self.value + other.value, [_Link(part, _same, _same) for part in (self, other)])

    def __sub__(self, other: Taped) -> Taped:
        return self + other.linear(np.negative, np.negative)

    def __matmul__(self, other: Taped) -> Taped:
        left, right = self.value, other.value
        if not left.shape[-1]:
            return Taped(np.zeros((1, left.shape[-2], right.shape[-1])))
        links = [
            _Link(self, lambda x: x @ right, lambda x: x @ right.mT),
            _Link(other, lambda x: left @ x, lambda x: left.mT @ x),
        ]
        if not (self.moves and other.moves):
            return Taped(left @ right, links)
        return Taped(left @ right, links, lambda bar: _inner(self.tangent, bar @ other.tangent.mT))

    def inverse(self) -> Taped:
        y = inverse(self.value)
        link = _Link(self, lambda x: -y @ x @ y, lambda x: -y.mT @ x @ y.mT)
        return Taped(y, [link], lambda bar: _inner(y @ self.tangent @ y, bar @ y.mT @ self.tangent.mT))

    def power(self, exponent: float) -> Taped:
        """Elementwise."""
        value = self.value**exponent
        first = exponent * value / self.value
        second = (exponent - 1) * first / self.value
        link = _Link(self, lambda x: first * x, lambda x: first * x)
        return Taped(value, [link], lambda bar: _inner(self.tangent, 0.5 * bar * second * self.tangent))

    def pull(self, adjoint: Array, variables: Taped, bend: bool = False) -> Array:
        """Return the gradient (B, K) of ⟨adjoint, value⟩ by the variables, or its Hessian (B, k, k)."""
        size = variables.value.shape[-1]
        pending: dict[int, tuple[Taped, Array]] = {self._serial: (self, adjoint)}
        halves: Array = np.zeros((len(adjoint), *2 * [len(variables.tangent) if bend else 0]))
        while pending and max(pending) > variables._serial:
            step, bar = pending.pop(max(pending))
            if bend and step._bend:
                halves += step._bend(bar)
            for source, _, backward in step._links:
                earlier = pending[source._serial][1] if source._serial in pending else 0.0
                pending[source._serial] = source, earlier + backward(bar)
        if bend:
            return halves + halves.mT
        return pending[variables._serial][1][:, 0] if pending else np.zeros((len(adjoint), size))


def variables(values: Array, moving: int) -> Taped:
    """Start a record from (B, K) values, as (B, 1, K). Derivatives are by the first k of them."""
    start = Taped(values[:, None, :])
    start.moves, start.tangent = True, np.eye(moving, values.shape[-1])[:, None, None, :]
    return start


def constant(value: Array) -> Taped:
    return Taped(value if value.ndim == 3 else value[None])


def side_by_side(parts: Sequence[Taped]) -> Taped:
    """Flatten the parts and join them, as (B, 1, R)."""
    flat = [part.reshaped(1, part.value.shape[-2] * part.value.shape[-1]) for part in parts]
    ends = np.cumsum([part.value.shape[-1] for part in flat]).tolist()
    value = np.empty((max(len(part.value) for part in flat), 1, ends[-1]))

    def link(part: Taped, span: slice) -> _Link:
        def forward(x: Array) -> Array:
            padded = np.zeros((*x.shape[:-1], ends[-1]))
            padded[..., span] = x
            return padded

        value[..., span] = part.value
        return _Link(part, forward, lambda x: x[..., span])

    return Taped(
        value, [link(p, slice(end - p.value.shape[-1], end)) for p, end in zip(flat, ends, strict=True)]
    )


class Scatter(NamedTuple):
    """A matrix that is `offset` plus, in each of some cells, a weight times a variable."""

    offset: Array  # (r, c)
    cells: Index  # Flat positions, which may repeat
    sources: Index
    weights: Array
    moves: bool

    def __call__(self, source: Taped) -> Taped:
        shape, size = self.offset.shape, source.value.shape[-1]

        def forward(x: Array) -> Array:
            cells = _summed(x[..., 0, self.sources] * self.weights, self.cells, self.offset.size)
            return cells.reshape(*x.shape[:-2], *shape)

        def backward(x: Array) -> Array:
            return _summed(x.reshape(len(x), -1)[:, self.cells] * self.weights, self.sources, size)[:, None]

        if not len(self.cells):
            return constant(self.offset)
        links = [_Link(source, forward, backward)] if self.moves else []
        return Taped(forward(source.value) + self.offset, links)


def _summed(terms: Array, places: Index, size: int) -> Array:
    """Add the terms (..., e) into their places among (..., size)."""
    rows = int(np.prod(terms.shape[:-1]))
    where = (np.arange(rows)[:, None] * size + places).ravel()
    totals = np.bincount(where, terms.ravel(), rows * size).astype(float, copy=False)
    return totals.reshape(*terms.shape[:-1], size)


def _same(x: Array) -> Array:
    return x


def _inner(first: Array, second: Array) -> Array:
    """Return ⟨first_k, second_l⟩ as (B, k, k)."""
    left, right = (x.reshape(*x.shape[:2], x.shape[2] * x.shape[3]).swapaxes(0, 1) for x in (first, second))
    return left @ right.mT
