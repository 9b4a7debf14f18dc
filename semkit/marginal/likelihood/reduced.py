"""The reduced form: every linear predictor as a polynomial in observed inputs and independent normal axes.

The structural variables are s = Wv + e. The basis v holds 1, the standardized inputs, the axes z and such
products of these as the model has. The axes are the Cholesky factors of some structural variables, so that
given z the linked variables are independent, and the normal ones have a covariance Ω into which e is
integrated.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semkit.algebra import tape
from semkit.algebra.dense import Array, Index, Mask, where_true
from semkit.algebra.tape import Scatter, Taped
from semkit.lisrel.layout import Layout
from semkit.marginal.families import Line

Monomial = tuple[int, ...]  # Positions among the inputs and then the axes, rising


class Standard(NamedTuple):
    origin: float
    unit: float


@dataclass(frozen=True, slots=True, eq=False)
class Wiring:
    """Which slots fill which cells, for the blocks that share one set of rows."""

    layout: Layout
    present: Mask  # (K,), the slots that are not always zero
    varies: Mask  # (K,)
    inputs: Mapping[str, Standard]  # Observed variables whose paths carry their observed values
    errorless: frozenset[str]  # Linked variables, covariates and products

    def node(self, name: str) -> int:
        """A structural variable's position, or a negative number for a mere indicator."""
        return self.layout.nodes[name] - len(self.layout.observed)

    def slots(self, *ops: str) -> list[tuple[int, int, int]]:
        """Return the slot, target and source of each parameter with these operators; nodes as in node()."""
        layout, p = self.layout, len(self.layout.observed)
        chosen = np.flatnonzero(self.present & np.isin(layout.ops, ops))
        ends = (layout.target[chosen] - p).tolist(), (layout.source[chosen] - p).tolist()
        return list(zip(chosen.tolist(), *ends, strict=True))

    def scatter(self, offset: Array, entries: Iterable[tuple[int, int, int, float]]) -> Scatter:
        """Entries are a row, a column, a slot and a weight."""
        table = np.array(list(entries), dtype=float).reshape(-1, 4).T
        rows, columns, slots = table[:3].astype(np.intp)
        return Scatter(
            offset, rows * offset.shape[1] + columns, slots, table[3], bool(self.varies[slots].any())
        )

    def paths(self) -> Scatter:
        """I - B, without the paths that leave inputs."""
        cut = set(map(self.node, self.inputs))
        entries = ((i, j, slot, -1.0) for slot, i, j in self.slots("~", "=~") if i >= 0 and j not in cut)
        return self.scatter(np.eye(len(self.layout.structural)), entries)

    def covariances(self, nodes: Sequence[int]) -> Scatter:
        """Ψ or Θ among these nodes."""
        at = {node: i for i, node in enumerate(nodes) if node not in set(map(self.node, self.errorless))}
        pairs = ((slot, at[i], at[j]) for slot, i, j in self.slots("~~") if i in at and j in at)
        entries = ((*cell, slot, 1.0) for slot, i, j in pairs for cell in {(i, j), (j, i)})
        return self.scatter(np.zeros((len(nodes), len(nodes))), entries)

    def input_row(self, name: str, size: int) -> Array:
        row = np.zeros(size)
        row[0], row[1 + list(self.inputs).index(name)] = self.inputs[name]
        return row

    def drive(self, size: int) -> Scatter:
        """The intercepts and the paths from inputs, (m, size), on the basis."""
        rows = {self.node(name): self.input_row(name, size) for name in self.inputs}
        entries = [(i, 0, slot, 1.0) for slot, i, _ in self.slots("~1") if i >= 0]
        for slot, i, j in self.slots("~"):
            if j in rows:
                entries += [(i, column, slot, rows[j][column]) for column in where_true(rows[j] != 0)]
        return self.scatter(np.zeros((len(self.layout.structural), size)), entries)

    def loadings(self, lines: Sequence[Line]) -> Scatter:
        """Λ, with a row for each line."""
        offset, entries = np.zeros((len(lines), len(self.layout.structural))), []
        by_target: dict[int, list[tuple[int, int]]] = {}
        for slot, i, j in self.slots("=~"):
            by_target.setdefault(i, []).append((j, slot))
        for row, line in enumerate(lines):
            if (node := self.node(line.variable)) >= 0:
                offset[row, node] = line.weight
            else:
                entries += [(row, j, slot, line.weight) for j, slot in by_target.get(node, ())]
        return self.scatter(offset, entries)

    def constants(self, lines: Sequence[Line], origins: Array, size: int) -> Scatter:
        """ν less thresholds and origins, in the first column of (lines, size)."""
        offset, entries = np.zeros((len(lines), size)), []
        offset[:, 0] = -origins
        intercepts = {i: slot for slot, i, _ in self.slots("~1") if i < 0}
        for row, line in enumerate(lines):
            entries += [(row, 0, self.layout.slots[key], -1.0) for key in line.less]
            if (node := self.node(line.variable)) in intercepts:
                entries.append((row, 0, intercepts[node], line.weight))
        return self.scatter(offset, entries)


class Product(NamedTuple):
    """A product of latent variables, or of latent and observed ones."""

    node: int
    parts: tuple[int | Array, ...]  # A structural node, or an input's row on the basis
    tables: tuple[Array, ...]  # (b², b) for each multiplication: where a product of two monomials lands


class Places(NamedTuple):
    """Where things are in the flat reduced form, which begins with the K slots."""

    lines: Index  # (L + p, b): the linked variables' lines, then the normal variables' means
    covariance: Index  # (p, p)
    pivots: Index  # (d,), each axis's variance given the axes before it


@dataclass(frozen=True, slots=True, eq=False)
class Formula:
    moving: int
    paths: Scatter
    drive: Scatter
    disturbances: Scatter
    loadings: Scatter
    constants: Scatter
    normal_loadings: Scatter
    residuals: Scatter
    axes: tuple[int, ...]  # Their structural nodes
    first_axis: int  # Its place on the basis
    idle: Array  # (C, d), 1 where an axis has no variance in a class
    products: tuple[Product, ...]

    def places(self, slots: int) -> Places:
        shapes: list[tuple[int, ...]] = [
            self.constants.offset.shape,
            self.residuals.offset.shape,
            (len(self.axes),),
        ]
        ends = slots + np.cumsum([0, *map(math.prod, shapes)], dtype=np.intp)
        return Places(*(np.arange(ends[i], ends[i + 1]).reshape(shape) for i, shape in enumerate(shapes)))


class Reduced:
    """The reduced form for B sets of slots (B, K), whose classes vary fastest."""

    def __init__(self, formula: Formula, values: Array) -> None:
        self._slots = slots = tape.variables(values, formula.moving)
        filters = formula.paths(slots)
        effects = filters.inverse() if len(formula.paths.cells) else filters
        coefficients = effects @ formula.drive(slots)
        left = effects @ formula.disturbances(slots) @ effects.T
        nodes, basis = (np.eye(size) for size in formula.drive.offset.shape)
        idle = np.tile(formula.idle, (len(values) // len(formula.idle), 1))
        pivots = []
        for axis, node in enumerate(formula.axes):
            column = left @ tape.constant(nodes[:, [node]])
            pivots.append(tape.constant(nodes[[node]]) @ column + tape.constant(idle[:, axis, None, None]))
            factor = column @ pivots[-1].power(-0.5)
            left = left - factor @ factor.T
            coefficients = coefficients + factor @ tape.constant(basis[[formula.first_axis + axis]])
        for node, parts, tables in formula.products:
            first, *others = (
                tape.constant(nodes[[part]]) @ coefficients
                if isinstance(part, int)
                else tape.constant(part[None])
                for part in parts
            )
            for other, table in zip(others, tables, strict=True):
                first = (first.T @ other).reshaped(1, len(table)) @ tape.constant(table)
            coefficients = coefficients + effects @ tape.constant(nodes[:, [node]]) @ first
        lines = formula.loadings(slots) @ coefficients + formula.constants(slots)
        normal = formula.normal_loadings(slots)
        covariance = normal @ left @ normal.T + formula.residuals(slots)
        self.structural: Array = coefficients.value  # W, (B or 1, m, b)
        self.unexplained: Array = left.value  # cov e, (B or 1, m, m)
        self._flat = tape.side_by_side([slots, lines, covariance, *pivots])
        self.flat: Array = self._flat.value[:, 0]  # (B, R)

    @cached_property
    def jacobian(self) -> Array:
        """The derivatives of the flat form by the moving slots, (B or 1, R, k)."""
        return np.ascontiguousarray(np.moveaxis(self._flat.tangent[:, :, 0], 0, -1))

    def pull(self, gradient: Array) -> Array:
        """Turn a gradient by the flat form, (B, R), into one by the moving slots, (B, k)."""
        return self._flat.pull(gradient[:, None], self._slots)[:, : len(self._slots.tangent)]

    def bend(self, gradient: Array) -> Array:
        """Return the part of the Hessian, (B, k, k), that comes from the form's own curvature."""
        return self._flat.pull(gradient[:, None], self._slots, bend=True)


def structural_cov(wiring: Wiring, values: Array) -> tuple[Array, Array]:
    """Return the total effects and the covariance of the structural variables given the inputs, (B, m, m)."""
    slots = tape.variables(values, 0)
    effects: Taped = wiring.paths()(slots).inverse()
    cov = effects @ wiring.covariances(range(len(wiring.layout.structural)))(slots) @ effects.T
    shape = (len(values), *cov.value.shape[1:])
    return np.broadcast_to(effects.value, shape), np.broadcast_to(cov.value, shape)
