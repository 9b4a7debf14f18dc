"""The compiled model: from free parameters to moments, and derivatives back to free parameters."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from semkit.algebra.arrow import Arrow, from_local
from semkit.algebra.dense import Array, Index, Mask
from semkit.errors import ModelError
from semkit.graph.table import ParameterTable, Status
from semkit.lisrel.composites import Composites
from semkit.lisrel.form import Derivation, Form, chain
from semkit.lisrel.layout import Layout, layout_of
from semkit.lisrel.mapping import ParameterMap, parameter_map
from semkit.lisrel.moments import Moments, Pairs, pairs_of
from semkit.lisrel.scales import ResidualVariances, ScaleFactors


@dataclass(frozen=True, slots=True, eq=False)
class Structure:
    table: ParameterTable
    layout: Layout
    map: ParameterMap
    pairs: Pairs
    derivation: Derivation | None
    derived: Mask  # (G, K), the slots whose reported value is their derived cell
    given: Index  # The structural variables that are conditioned on
    given_moments: Array  # (G, K), their moments, which the conditional model leaves out

    def at(self, theta: Array) -> State:
        return State(self, theta)


def compile_model(
    table: ParameterTable, variables: tuple[str, ...], moments: Moments, given: tuple[str, ...] = ()
) -> Structure:
    """Compile the table, taking what it holds at sample values from `moments`, conditional on `given`."""
    layout = layout_of(table, variables)
    mapping = parameter_map(table, layout)
    index = {name: i for i, name in enumerate(variables)}
    offset, given_moments = mapping.offset.copy(), np.zeros_like(mapping.offset)
    derived = np.zeros(offset.shape, dtype=bool)
    for row, cell in zip(table.rows, mapping.cells, strict=True):
        if row.status is Status.SAMPLE:
            at = row.block, index[row.lhs]
            value = moments.cov[*at, index[row.rhs]] if row.rhs else moments.mean[at]
            (given_moments if row.lhs in given else offset).flat[cell] = value
        elif row.status is Status.DERIVED:
            derived.flat[cell] = True
    for block, roles in enumerate(table.roles):
        for name in index.keys() - {*roles.observed, *roles.auxiliary, *given}:  # Padded as the sample is
            offset[block, layout.slots[name, "~~", name]] = 1.0
    for key, value in table.constants.items():
        offset[:, layout.slots[key]] = value
    nodes = np.array([layout.nodes[name] - len(variables) for name in given], dtype=np.intp)
    mapping, derivation = replace(mapping, offset=offset), _derivation(table, layout, derived)
    return Structure(table, layout, mapping, pairs_of(layout), derivation, derived, nodes, given_moments)


def _derivation(table: ParameterTable, layout: Layout, derived: Mask) -> Derivation | None:
    ordinal = list(
        dict.fromkeys(name for roles in table.roles for name in roles.thresholds if not roles.linked)
    )
    composites = table.roles[0].composites
    if any(roles.composites != composites for roles in table.roles) or (composites and ordinal):
        raise ModelError("Composites (<~) need continuous data, and the same indicators in every group.")
    if composites:
        return Composites(layout, composites)
    if not ordinal:
        return None
    is_theta = derived[:, layout.ops == "~*~"].any()
    return ScaleFactors(layout, ordinal) if is_theta else ResidualVariances(layout, ordinal)


class State(Form):
    """The model at one θ (..., q). Derivatives are worked out when first asked for.

    Slots are what the parameter map sets. Cells are the same, except where a derivation sets them.
    """

    def __init__(self, structure: Structure, theta: Array) -> None:
        self.structure = structure
        self.theta = theta
        self._slots = structure.map.values(theta)
        cells = self._slots if structure.derivation is None else structure.derivation.cells(self._slots)
        super().__init__(structure.layout, structure.pairs, cells, structure.given)

    @cached_property
    def values(self) -> Array:
        """The parameters as they are reported, (..., G, K)."""
        return np.where(self.structure.derived, self.cells, self._slots) + self.structure.given_moments

    @property
    def by_row(self) -> Array:
        """The same values in the order of the table's rows, (..., R)."""
        return self.structure.map.by_row(self.values)

    @property
    def joint(self) -> Form:
        """The model for all variables, those conditioned on included."""
        # A state that cached itself would keep its arrays until the next garbage collection.
        return self._unconditional if len(self.structure.given) else self

    @cached_property
    def _unconditional(self) -> Form:
        structure = self.structure
        return Form(
            structure.layout, structure.pairs, self.cells + structure.given_moments, structure.given[:0]
        )

    @cached_property
    def _derived_jacobian(self) -> Array:
        assert self.structure.derivation is not None
        return self.structure.derivation.jacobian(self._slots, self)

    def chain(self, rows: Array) -> Array:
        """Turn r gradients by the moving cells, (..., G, k, r), into gradients by the moving slots."""
        derivation = self.structure.derivation
        return rows if derivation is None else chain(rows, derivation.slots, self._derived_jacobian)

    def value_jacobian(self) -> Array:
        """Return the derivatives of the reported values by the moving slots, (G, K, k)."""
        identity = np.eye(len(self.structure.layout.slots), self.structure.layout.moving)
        identity = np.broadcast_to(identity, (len(self.cells), *identity.shape))
        if self.structure.derivation is None:
            return identity
        return np.where(self.structure.derived[..., None], self.chain(identity.mT).mT, identity)

    def pull(self, rows: Array) -> Array:
        """Turn r gradients by the moving cells, (..., G, k, r), into gradients by θ, (..., q, r)."""
        return self._pull_slots(self.chain(rows))

    def _pull_slots(self, rows: Array) -> Array:
        return from_local(self.structure.map.pull(rows), self.structure.map.shared)

    def pull_square(self, matrix: Array, pad: float = 1.0, gradient: Array | None = None) -> Arrow:
        """Turn a quadratic form in the cells, (..., G, k, k), into one in θ; with its gradient, a Hessian."""
        if (derivation := self.structure.derivation) is not None:
            matrix = self.chain(self.chain(matrix).mT)
            if gradient is not None:
                weights = gradient[..., derivation.slots]
                matrix += derivation.curvature(self._slots, self, self._derived_jacobian, weights)
        return self.structure.map.pull_square(matrix, pad)

    def push_square(self, local: Array) -> Array:
        """Turn a covariance of local coordinates, (G, w, w), into that of the moving slots, (G, k, k)."""
        mapping = self.structure.map
        return mapping.push(mapping.push(local).mT)

    def row_gradients(self, rows: list[int], jacobian: Array | None = None) -> Array:
        """Return the gradients (q, r) of estimated rows, or of any rows under this Jacobian (G, K, k)."""
        blocks, size = self.cells.shape
        k = self.structure.layout.moving
        block, slot = np.divmod(self.structure.map.cells[rows], size)
        by_slot = np.zeros((blocks, k, len(rows)))
        by_slot[block, :, np.arange(len(rows))] = (
            slot[:, None] == np.arange(k) if jacobian is None else jacobian[block, slot]
        )
        return self._pull_slots(by_slot)
