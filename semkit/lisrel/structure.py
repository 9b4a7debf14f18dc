"""The compiled model: from free parameters to moments, and derivatives back to free parameters."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from semkit.algebra.arrow import Arrow, from_local
from semkit.algebra.dense import Array, Mask
from semkit.data.sample import Sample
from semkit.graph.table import ParameterTable, Status
from semkit.lisrel.layout import Layout, layout_of
from semkit.lisrel.mapping import ParameterMap, parameter_map
from semkit.lisrel.moments import Moments, Pairs, Tangent, coupling, implied_by, pairs_of, tangent_of


@dataclass(frozen=True, slots=True, eq=False)
class Structure:
    table: ParameterTable
    layout: Layout
    map: ParameterMap
    pairs: Pairs

    def at(self, theta: Array) -> "State":
        return State(self, theta)


def compile_model(table: ParameterTable, sample: Sample, moments: Moments) -> Structure:
    """Compile the table, holding the moments of fixed covariates at those given."""
    layout = layout_of(table, sample.variables)
    mapping = parameter_map(table, layout)
    index = {name: i for i, name in enumerate(sample.variables)}
    offset = mapping.offset.copy()
    for row, cell in zip(table.rows, mapping.cells, strict=True):
        if row.status is Status.SAMPLE:
            at = row.block, index[row.lhs]
            offset.flat[cell] = moments.cov[*at, index[row.rhs]] if row.rhs else moments.mean[at]
    return Structure(table, layout, replace(mapping, offset=offset), pairs_of(layout))


class State:
    """The model at one θ (..., q). Derivatives are worked out when first asked for."""

    def __init__(self, structure: Structure, theta: Array) -> None:
        self.structure = structure
        self.theta = theta
        self.values = structure.map.values(theta)  # (..., G, K)
        self.matrices = structure.layout.matrices(self.values)
        self.implied = implied_by(self.matrices)
        self.moments = self.implied.moments

    @property
    def varies(self) -> Mask:
        """Whether each slot depends on θ, (G, K)."""
        return self.structure.map.varies

    @cached_property
    def tangent(self) -> Tangent:
        return tangent_of(self.implied, self.structure.pairs)

    def bend(self, gram: Array) -> Array:
        """Return tr(W ∂²M) for every two cells, (..., G, k, k), given D'WD."""
        return self.tangent.cross(2 * coupling(self.implied), gram)

    def pull(self, rows: Array) -> Array:
        """Turn r gradients by the moving slots, (..., G, k, r), into gradients by θ, (..., q, r)."""
        mapping = self.structure.map
        return from_local(mapping.pull(rows), mapping.shared)

    def pull_square(self, matrix: Array, pad: float = 1.0) -> Arrow:
        """Turn a quadratic form in the moving slots, (..., G, k, k), into one in θ."""
        return self.structure.map.pull_square(matrix, pad)

    def push_square(self, local: Array) -> Array:
        """Turn a covariance of local coordinates, (G, w, w), into that of the moving slots, (G, k, k)."""
        mapping = self.structure.map
        return mapping.push(mapping.push(local).mT)

    def row_gradients(self, rows: list[int], jacobian: Array | None = None) -> Array:
        """Return the gradients (q, r) of table rows, or of transformed rows with this Jacobian (G, K, k)."""
        blocks, size = self.values.shape
        k = self.structure.layout.moving
        block, slot = np.divmod(self.structure.map.cells[rows], size)
        by_slot = np.zeros((blocks, k, len(rows)))
        by_slot[block, :, np.arange(len(rows))] = (
            slot[:, None] == np.arange(k) if jacobian is None else jacobian[block, slot]
        )
        return self.pull(by_slot)
