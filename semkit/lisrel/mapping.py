"""The one map from free parameters to slots. It is affine, and carries every linear equality."""

from dataclasses import dataclass

import numpy as np

from semkit.algebra.arrow import Arrow, to_local
from semkit.algebra.dense import Array, Index, Mask, plus_diagonal
from semkit.algebra.sparse import SparseMap
from semkit.errors import ModelError
from semkit.graph.table import LinearEquality, ParameterTable, Status
from semkit.lisrel.layout import Layout

_Combination = dict[int, float]  # Weights on free rows; the key CONSTANT holds the constant term.
CONSTANT = -1


@dataclass(frozen=True, slots=True, eq=False)
class ParameterMap:
    """Maps θ (..., q), in the order of algebra/arrow.py, to the slots (..., G, K).

    Blocks with fewer parameters of their own are padded with entries of θ that move nothing.
    """

    offset: Array  # (G, K)
    forward: SparseMap  # Local coordinates (G·w) to moving slots (G·k)
    backward: SparseMap  # Its transpose
    shared: int
    owners: Index  # (q,), the table row whose value each entry is; -1 for padding
    cells: Index  # (R,), each table row's position among the G·K slots
    varies: Mask  # (G, K), whether a slot depends on θ
    padding: Array | None  # (G, w), 1 for padding

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return int((self.owners >= 0).sum())

    def by_row(self, slots: Array) -> Array:
        """Pick the table's rows (..., R) from the slots (..., G, K)."""
        return slots.reshape(*slots.shape[:-2], -1)[..., self.cells]

    def theta_of(self, rows: Array) -> Array:
        """Pick θ from values of the table's rows (R,)."""
        return np.where(self.owners < 0, 0.0, rows[self.owners])

    @property
    def estimated(self) -> Mask:
        """(R,), whether a row of the table depends on θ."""
        return self.varies.ravel()[self.cells]

    def values(self, theta: Array) -> Array:
        moved = self.push(to_local(theta[..., None], self.shared, self.offset.shape[-2]))[..., 0]
        values = self.offset + np.zeros((*theta.shape[:-1], 1, 1))
        values[..., : moved.shape[-1]] += moved
        return values

    def push(self, rows: Array) -> Array:
        """Multiply by the Jacobian: (..., G, w, r) to (..., G, k, r)."""
        return _by_block(self.forward, rows)

    def pull(self, rows: Array) -> Array:
        """Multiply by the Jacobian's transpose: (..., G, k, r) to (..., G, w, r)."""
        return _by_block(self.backward, rows)

    def pull_square(self, matrix: Array, pad: float = 1.0) -> Arrow:
        """Return J'HJ for symmetric H (..., G, k, k), with `pad` on the diagonal of the padding."""
        terms = self.pull(self.pull(matrix).mT).mT
        return Arrow(terms if self.padding is None else plus_diagonal(terms, pad * self.padding), self.shared)


def _by_block(linear: SparseMap, rows: Array) -> Array:
    if linear.is_identity:
        return rows
    *batch, blocks, size, width = rows.shape
    mapped = linear(rows.reshape(*batch, blocks * size, width))
    return mapped.reshape(*batch, blocks, mapped.shape[-2] // blocks, width)


def parameter_map(table: ParameterTable, layout: Layout) -> ParameterMap:
    blocks, size, k = len(table.roles), len(layout.slots), layout.moving
    combinations = _combinations(table)
    cells = np.array([row.block * size + layout.slots[row.key] for row in table.rows])
    offset = np.zeros(blocks * size)
    offset[cells] = [combination.get(CONSTANT, 0.0) for combination in combinations]
    terms = [(i, free, w) for i, c in enumerate(combinations) for free, w in c.items() if free != CONSTANT]
    rows, free = np.array([term[:2] for term in terms], dtype=np.intp).reshape(-1, 2).T
    weights = np.array([term[2] for term in terms])
    block, slot = np.divmod(cells[rows], size)

    owners, shared = _coordinates(free, block, cells // size, blocks)
    own = (len(owners) - shared) // blocks
    position = np.zeros(len(cells) + 1, dtype=np.intp)
    position[owners] = np.arange(len(owners))
    local = block * (shared + own) + np.where(
        position[free] < shared, position[free], position[free] - block * own
    )
    shape = (blocks * k, blocks * (shared + own))
    varies = np.zeros((blocks, size), dtype=bool)
    varies[block, slot] = True
    padding = to_local(1.0 * (owners < 0)[:, None], shared, blocks)[..., 0] if (owners < 0).any() else None
    return ParameterMap(
        offset.reshape(blocks, size),
        SparseMap.of(block * k + slot, local, weights, shape),
        SparseMap.of(local, block * k + slot, weights, (shape[1], shape[0])),
        shared,
        owners,
        cells,
        varies,
        padding,
    )


def _coordinates(free: Index, used_in: Index, home: Index, blocks: int) -> tuple[Index, int]:
    """Order the free rows: those that several blocks use, then each block's own, padded to one length."""
    is_shared = np.zeros(len(home), dtype=bool)
    is_shared[free[used_in != home[free]]] = True
    is_own = (np.bincount(free, minlength=len(home)) > 0) & ~is_shared
    own = np.flatnonzero(is_own)
    counts = np.bincount(home[own], minlength=blocks)
    padded = np.full((blocks, counts.max()), -1)
    padded[np.arange(counts.max()) < counts[:, None]] = own[np.argsort(home[own], kind="stable")]
    return np.concatenate([np.flatnonzero(is_shared), padded.ravel()]), int(is_shared.sum())


def _combinations(table: ParameterTable) -> list[_Combination]:
    """Write every row in terms of free rows, solving each linear equality for one of its parameters."""
    rows: list[_Combination] = [
        {leader: 1.0} if row.status is Status.FREE else {CONSTANT: row.value or 0.0}
        for row, leader in zip(table.rows, table.leaders, strict=True)
    ]
    solved: dict[int, _Combination] = {}
    for equality in table.equalities:
        parts = [(weight, _substituted(rows[row], solved)) for row, weight in equality.weights.items()]
        equation = _sum([*parts, (-equality.total, {CONSTANT: 1.0})])
        if equation.keys() <= {CONSTANT}:
            _require_redundant(equation, equality)
            continue
        pivot = max(equation.keys() - {CONSTANT}, key=lambda row: (abs(equation[row]), row))
        solution = {row: -weight / equation[pivot] for row, weight in equation.items() if row != pivot}
        solved = {row: _substituted(other, {pivot: solution}) for row, other in solved.items()}
        solved[pivot] = solution
    return [_substituted(row, solved) for row in rows] if solved else rows


def _require_redundant(equation: _Combination, equality: LinearEquality) -> None:
    if equation:
        raise ModelError(
            f"No values satisfy {equality.description}: it contradicts the fixed parameters or the other "
            "constraints. Remove it, or free a parameter with NA*."
        )


def _substituted(combination: _Combination, solved: dict[int, _Combination]) -> _Combination:
    if solved.keys().isdisjoint(combination):
        return combination
    return _sum([(weight, solved.get(row, {row: 1.0})) for row, weight in combination.items()])


def _sum(parts: list[tuple[float, _Combination]]) -> _Combination:
    """Add weighted combinations, dropping the terms that cancel."""
    total: _Combination = {}
    magnitude: _Combination = {}
    for weight, combination in parts:
        for row, value in combination.items():
            total[row] = total.get(row, 0.0) + weight * value
            magnitude[row] = magnitude.get(row, 0.0) + abs(weight * value)
    return {row: value for row, value in total.items() if abs(value) > 1e-12 * magnitude[row]}
