"""The factors of the integrand during one pass over the rows, behind one interface."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from semkit.algebra.dense import Array, Index
from semkit.marginal.families import MEMBERSHIP
from semkit.marginal.likelihood.linked import LinkedAt
from semkit.marginal.likelihood.patterns import Patterns
from semkit.marginal.likelihood.plan import Linked
from semkit.marginal.likelihood.reduced import Reduced
from semkit.marginal.likelihood.rules import Nodes, basis_at


class Spread(NamedTuple):
    """Scores summed over a branch's own axis."""

    means: Array  # (B, R, A, n), given each of the A nodes above
    squares: Array | None  # (B, R, R), their weighted products at the nodes


class Piece(NamedTuple):
    """A factor on one chunk of n rows at Q nodes."""

    log: Array  # (B, Q, n)
    add: Callable[[Array], None]  # Takes the nodes' weights, (B, Q, n), into the factor's sums.
    scores: Callable[[], Array]  # (B, R, Q, n)
    # A way round forming the scores, given the posterior (B, A, Q/A, n) and, for squares, the weights
    spread: Callable[[Array, Array | None], Spread] | None = None


class Part(NamedTuple):
    """Weighted derivatives of the log-density by J sets of r entries of the flat reduced form."""

    places: Index  # (J, r)
    values: Array  # (B, J, r) for a gradient; (B, J, r, r) for minus the second derivatives


class Factor(Protocol):
    @property
    def width(self) -> int:
        """About how many numbers it needs for one row at one node."""

    @property
    def jacobian(self) -> Array:
        """The derivatives of what its scores are by, by the moving slots, (B or 1, R, k)."""

    def at(self, nodes: Nodes, chunk: slice) -> Piece: ...

    def gradients(self) -> Iterator[Part]: ...

    def curvatures(self, exact: bool) -> Iterator[Part]:
        """Of the complete data; unless `exact`, a semi-definite stand-in."""


class Rowwise:
    """Linked variables whose linear predictors differ from row to row.

    Their curvatures cannot be had afterwards, so `kinds` says which to sum: exact ones, stand-ins or both.
    """

    def __init__(self, term: Linked, reduced: Reduced, patterns: Patterns, kinds: tuple[bool, ...]) -> None:
        self._term, self._reduced, self._patterns = term, reduced, patterns
        self.width = len(term.own) * term.lines
        self._gradient = np.zeros((len(reduced.flat), *term.own.shape))
        self._curvatures = {self._kind(exact): np.zeros(1) for exact in kinds}
        # A membership without predictors is the same in every chunk, so its weights are summed first.
        self._common: LinkedAt | None = None
        self._common_weights: Array = np.zeros((len(reduced.flat), 1, 1))
        # With many covariates, there are far fewer slots than coefficients.
        self._by_slots = len(term.scored) > 2 * len(term.slots)

    def _kind(self, exact: bool) -> bool:
        return exact or self._term.family.is_concave

    @property
    def _scored(self) -> Array:
        return self._reduced.jacobian[:, self._term.own.ravel()[self._term.scored]]

    @property
    def jacobian(self) -> Array:
        return self._reduced.jacobian[:, self._term.slots] if self._by_slots else self._scored

    def at(self, nodes: Nodes, chunk: slice) -> Piece:
        term, patterns, flat = self._term, self._patterns, self._reduced.flat
        basis = basis_at(term.basis, patterns.inputs[:, chunk], nodes.axes, nodes.log_weights.shape[1])
        evaluated = self._common or LinkedAt(term, flat, basis, patterns.take(term.names, chunk, len(flat)))
        if term.names == (MEMBERSHIP,) and patterns.classes > 1 and len(term.basis) == 1:
            self._common = evaluated

        def add(weights: Array) -> None:
            if self._common:
                self._common_weights = self._common_weights + weights.sum(-1, keepdims=True)
            else:
                self._add(evaluated, weights)

        def scores() -> Array:
            own = evaluated.scores()
            if not self._by_slots:
                return own
            by_slots = self._scored[..., term.slots].mT @ own.reshape(*own.shape[:2], -1)
            return by_slots.reshape(len(own), -1, *own.shape[2:])

        return Piece(evaluated.log, add, scores)

    def _add(self, evaluated: LinkedAt, weights: Array) -> None:
        self._gradient += evaluated.gradient(weights[:, None])
        for exact, total in self._curvatures.items():
            self._curvatures[exact] = total + evaluated.curvature(weights[:, None], exact)

    def _settle(self) -> None:
        if self._common:
            self._add(self._common, self._common_weights)
            self._common = None

    def gradients(self) -> Iterator[Part]:
        self._settle()
        yield Part(self._term.own, self._gradient)

    def curvatures(self, exact: bool) -> Iterator[Part]:
        self._settle()
        yield Part(self._term.own, self._curvatures[self._kind(exact)])
