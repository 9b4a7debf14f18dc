"""The matrices at one set of cell values, with what they imply."""

from functools import cached_property
from typing import Protocol

from semkit.algebra.dense import Array, Index
from semkit.lisrel.layout import Layout
from semkit.lisrel.moments import Pairs, Tangent, coupling, implied_by, tangent_of


class Form:
    """`cells` are (..., G, K). `given` are structural variables to condition on, with zero moments."""

    def __init__(self, layout: Layout, pairs: Pairs, cells: Array, given: Index) -> None:
        self.cells = cells
        self.matrices = layout.matrices(cells)
        self.implied = implied_by(self.matrices)
        self.moments = self.implied.moments
        if len(layout.thresholds):
            slopes = self.implied.reach[..., given]
            self.moments = self.moments._replace(thresholds=cells[..., layout.thresholds], slopes=slopes)
        self._pairs, self._given = pairs, given

    @cached_property
    def tangent(self) -> Tangent:
        return tangent_of(self.implied, self._pairs, self._given)

    def bend(self, gram: Array) -> Array:
        """Return tr(W ∂²M) for every two cells, (..., G, k, k), given D'WD."""
        return self.tangent.cross(2 * coupling(self.implied), gram)


class Derivation(Protocol):
    """Cells that are nonlinear functions of the slots that the parameter map sets."""

    @property
    def slots(self) -> Index:
        """The d moving slots whose cells it sets."""

    def cells(self, values: Array) -> Array:
        """Return all cells (..., G, K), given the slots' values."""

    def jacobian(self, values: Array, form: Form) -> Array:
        """Return the derivatives of its cells by the moving slots, (..., G, d, k)."""

    def curvature(self, values: Array, form: Form, jacobian: Array, weights: Array) -> Array:
        """Return the sum of its cells' Hessians with these weights (..., G, d), as (..., G, k, k)."""


def chain(rows: Array, slots: Index, jacobian: Array) -> Array:
    """Turn gradients by the cells, (..., k, r), into gradients by the slots that they are derived from."""
    result = rows.copy()
    result[..., slots, :] = 0.0
    result += jacobian.mT @ rows[..., slots, :]
    return result
