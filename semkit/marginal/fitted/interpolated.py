"""Categorical variables at each row's own nodes, by interpolation in a table that all rows share.

However many axes there are, the items of one factor depend on them through one number, the factor's value.
Their log-probabilities are tabulated along that direction. A row sums the columns of its answers, and each of
its nodes then costs one cubic, in place of a link for every item.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from semkit.algebra.dense import Array, Index, unit_scale
from semkit.marginal.likelihood.factors import Factor, Piece, Rowwise
from semkit.marginal.likelihood.linked import LinkedAt
from semkit.marginal.likelihood.patterns import Patterns
from semkit.marginal.likelihood.plan import Branch, Linked
from semkit.marginal.likelihood.reduced import Reduced
from semkit.marginal.likelihood.rules import Nodes, basis_at
from semkit.marginal.likelihood.sweep import Integrand

_STEP = 0.125  # Of the steepest line. A log-probability is then off by about 1e-6.
_MARGIN = 32  # Steps beyond what one chunk of rows needs, so that the next can use the same table
# With fewer nodes, or more steps for each, a row's own cubics cost more than its links.
_LEAST_NODES, _STEPS_A_NODE = 16, 16
_CUBIC = np.linalg.inv(np.vander([-1.0, 0.0, 1.0, 2.0]))  # From four values to coefficients, highest first


class InterpolatingIntegrand(Integrand):
    """For posterior weights alone: it has no scores by the parameters."""

    def factors_in(self, branch: Branch, kinds: tuple[bool, ...]) -> Iterator[Factor]:
        if self._rule.is_shared or self._rule.size(branch.path) < _LEAST_NODES:
            yield from super().factors_in(branch, kinds)
            return
        others = []
        for term in branch.terms:
            if not (isinstance(term, Linked) and self.stratum.patterns.responses.keys() >= set(term.names)):
                others.append(term)
                continue
            for part, direction in _by_direction(term, self.reduced.flat):
                if direction is None:
                    others.append(part)
                else:
                    yield Interpolated(part, direction, self.reduced, self.stratum.patterns, kinds)
        yield from super().factors_in(branch._replace(terms=tuple(others)), kinds)


def _by_direction(term: Linked, flat: Array) -> Iterator[tuple[Linked, Array | None]]:
    """Split a term into variables whose lines all rise along one direction of the basis, (B, b).

    A direction is as long as its steepest line. Counts have none, nor has a nominal item of several factors.
    """
    if not term.family.categories:
        yield term, None
        return
    slopes = flat[:, term.own[:, : term.lines * len(term.basis)]]
    slopes = slopes.reshape(len(flat), len(term.own), term.lines, -1) * (np.arange(len(term.basis)) > 0)
    left = np.arange(len(term.names))
    while len(left):
        lines = slopes[:, left].reshape(len(flat), -1, len(term.basis))
        squares = (lines**2).sum(-1)
        steepest = lines[np.arange(len(flat)), squares.argmax(1)]
        unit = steepest * unit_scale(squares.max(1))[:, None]
        across = lines - (lines @ unit[..., None]) * unit[:, None]
        is_along = (np.abs(across) < 1e-10).reshape(len(flat), len(left), -1).all((0, 2))
        if not is_along.any():
            yield _among(term, left), None
            return
        yield _among(term, left[is_along]), steepest
        left = left[~is_along]


def _among(term: Linked, at: Index) -> Linked:
    """Some variables of a term, without the products of their scores."""
    names = tuple(term.names[i] for i in at)
    return replace(term, names=names, own=term.own[at], scored=term.scored[:0], slots=term.slots[:0])


class Interpolated(Rowwise):
    """A term whose variables share a direction (B, b)."""

    def __init__(
        self, term: Linked, direction: Array, reduced: Reduced, patterns: Patterns, kinds: tuple[bool, ...]
    ) -> None:
        super().__init__(term, reduced, patterns, kinds)
        self.width, self._direction = 2, direction / _STEP
        self._span, self._table = range(0), np.empty(0)

    def at(self, nodes: Nodes, chunk: slice) -> Piece:
        def exact() -> Piece:
            return Rowwise.at(self, nodes, chunk)

        inputs, count = self._patterns.inputs[:, chunk], nodes.log_weights.shape[1]
        basis = basis_at(self._term.basis[1:], inputs, nodes.axes, count)
        places = np.einsum("bf,bfqn->bqn", self._direction[:, 1:], basis)  # In steps
        low, high = places.min(), places.max()
        if not high - low < _STEPS_A_NODE * count:  # As with a wild covariate
            return exact()
        first, last = math.floor(low) - 1, math.floor(high) + 3
        if first not in self._span or last not in self._span:
            self._span = range(first - _MARGIN, last + _MARGIN)
            self._table = self._tabulated(self._span)
        table = self._table[..., first - self._span.start : last + 1 - self._span.start]
        codes = self._patterns.take(self._term.names, chunk)[0]
        curves = np.zeros((len(table), codes.shape[1], table.shape[-1]))
        for item, answers in enumerate(codes):
            curves += table[:, item, answers]
        log = _cubics_at(curves, places - first)
        return Piece(log, lambda weights: exact().add(weights), lambda: exact().scores())

    def _tabulated(self, span: range) -> Array:
        """The log-probabilities (B, J, categories + 1, steps). A missing answer, -1, finds zeros."""
        step = self._direction * unit_scale((self._direction**2).sum(1))[:, None] ** 2
        basis = step[:, :, None, None] * np.array(span)[:, None]
        basis[:, 0] = 1.0
        log = LinkedAt.every_category(self._term, self._reduced.flat, basis).density.log
        return np.pad(log.mT, [(0, 0), (0, 0), (0, 1), (0, 0)])


def _cubics_at(curves: Array, places: Array) -> Array:
    """Interpolate each row's values at 0, 1, ..., (B, n, steps), at its places (B, Q, n)."""
    batch, rows, steps = curves.shape
    flat = curves.ravel()
    # Cubic i joins the values at i + 1 and i + 2. Those that straddle two rows are never read.
    cubics = _CUBIC @ np.array([flat[i : len(flat) - 3 + i] for i in range(4)])
    below = places.astype(np.intp)
    rest = places - below
    below += steps * np.arange(batch * rows).reshape(batch, 1, rows) - 1
    result = cubics[0].take(below)
    for coefficients in cubics[1:]:
        result *= rest
        result += coefficients.take(below)
    return np.asarray(result)
