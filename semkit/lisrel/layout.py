"""Where each parameter lives in the matrices.

    y = ν + Λ(η, ξ) + ε        Θ = cov ε
    η = α + Bη + Γξ + ζ        Ψ = cov ζ,  Φ = cov ξ,  κ = E ξ

The m structural variables (η, ξ) are stacked, so that [[B, Γ], [0, 0]] is one array, as are diag(Ψ, Φ)
and (α, κ). A *slot* is one cell, together with its mirror image if it is a covariance; thresholds and scale
factors have slots but no cells. All blocks share the K slots, and one that lacks a parameter has zero there.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import networkx as nx
import numpy as np

from semkit.algebra.dense import Array, Index
from semkit.graph.paths import arrow
from semkit.graph.table import ParameterTable, Status
from semkit.syntax.statements import Key

type _Operators = np.ndarray[tuple[int], np.dtype[np.str_]]


class Matrices(NamedTuple):
    """The model for p observed and m structural variables, with any leading axes."""

    loadings: Array  # Λ, (..., p, m)
    paths: Array  # [[B, Γ], [0, 0]], (..., m, m); the row is the outcome
    disturbance_cov: Array  # diag(Ψ, Φ), (..., m, m)
    residual_cov: Array  # Θ, (..., p, p)
    intercepts: Array  # ν, (..., p, 1)
    structural_intercepts: Array  # (α, κ), (..., m, 1)


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    """Variables are *nodes*: the p observed ones, then the m structural ones."""

    observed: tuple[str, ...]
    structural: tuple[str, ...]  # The η, then the ξ
    endogenous: int  # The number of η
    nodes: dict[str, int]  # An observed variable that stands in the structural part has its node there.
    slots: dict[Key, int]
    moving: int  # k: the first k slots depend on the free parameters in some block.
    ops: _Operators  # (K,)
    target: Index  # (K,), the node of the cell's row
    source: Index  # (K,), the node of its column; for an intercept, the target again
    cells: Index  # (2, K), positions in the flat storage of the matrices
    unit_loadings: Index
    thresholds: Index  # (t,), their slots in the order of the variables

    def matrices(self, values: Array) -> Matrices:
        """Spread the slots' values (..., K) over the matrices."""
        shapes, starts = _storage(len(self.observed), len(self.structural))
        batch = values.shape[:-1]
        flat = np.zeros((*batch, starts[-1] + 1), values.dtype)  # The last cell takes the slots without one.
        flat[..., self.unit_loadings] = 1.0
        flat[..., self.cells] = values[..., None, :]
        return Matrices(*(flat[..., starts[i] : starts[i + 1]].reshape(batch + shapes[i]) for i in range(6)))


def _storage(p: int, m: int) -> tuple[list[tuple[int, int]], list[int]]:
    shapes = [(p, m), (m, m), (m, m), (p, p), (p, 1), (m, 1)]
    starts = [0]
    for rows, columns in shapes:
        starts.append(starts[-1] + rows * columns)
    return shapes, starts


def natural_units(layout: Layout, variances: Array) -> Array:
    """Return the size of one standardized unit of each slot, (..., K), given the nodes' variances."""
    sd = np.sqrt(np.where(variances != 0, np.abs(variances), 1.0))
    target, source, ops = sd[..., layout.target], sd[..., layout.source], layout.ops
    cases = [(ops == "~1") | (ops == "|"), ops == "~~", ops == "<~", ops == "~*~"]
    return np.select(cases, [target, target * source, source / target, 1 / target], target / source)


def layout_of(table: ParameterTable, observed: tuple[str, ...]) -> Layout:
    row_keys = [row.key for row in table.rows]
    # The cells of a composite's indicators move with its weights, even where their own rows do not.
    parts = {name for roles in table.roles for names in roles.composites.values() for name in names}
    moving = dict.fromkeys(
        key
        for key, row in zip(row_keys, table.rows, strict=True)
        if row.status in (Status.FREE, Status.DERIVED) or row.rhs in parts or row.lhs in parts
    )
    keys = list(moving | dict.fromkeys([*row_keys, *table.constants]))
    latent = dict.fromkeys(name for roles in table.roles for name in roles.latent)
    eta, xi = _structural_variables(keys, latent, observed)
    p, m = len(observed), len(eta) + len(xi)
    nodes = {name: i for i, name in enumerate((*observed, *eta, *xi))}
    ends = [(rhs, lhs) if op == "~" else (lhs, lhs if op in ("~1", "|") else rhs) for lhs, op, rhs in keys]
    source, target = np.array([(nodes[a], nodes[b]) for a, b in ends], dtype=np.intp).T
    ops = np.array([op for _, op, _ in keys])
    is_cov = ops == "~~"
    # Each slot's cell and its mirror image, which is the cell again unless it is a covariance
    row = np.array([target, np.where(is_cov, source, target)])
    column = np.array([source, np.where(is_cov, target, source)])
    unit_loadings = [i * m + nodes[name] - p for i, name in enumerate(observed) if nodes[name] >= p]
    return Layout(
        observed=observed,
        structural=(*eta, *xi),
        endogenous=len(eta),
        nodes=nodes,
        slots={key: i for i, key in enumerate(keys)},
        moving=len(moving),
        ops=ops,
        target=target,
        source=source,
        cells=np.where((ops == "|") | (ops == "~*~"), -1, _cells(ops, row, column, p, m)),
        unit_loadings=np.array(unit_loadings, np.intp),
        thresholds=_threshold_slots(keys, observed),
    )


def _threshold_slots(keys: list[Key], observed: tuple[str, ...]) -> Index:
    """By variable, then by number. A guessing parameter, y | g, is none."""
    cuts = ((observed.index(y), int(t[1:]), i) for i, (y, op, t) in enumerate(keys) if op == "|" and t != "g")
    return np.array([slot for *_, slot in sorted(cuts)], np.intp)


def _cells(ops: _Operators, row: Index, column: Index, p: int, m: int) -> Index:
    loadings, paths, disturbance_cov, residual_cov, nu, alpha, _ = _storage(p, m)[1]
    inner = (row - p) * m + column - p
    is_cov, is_intercept = ops == "~~", ops == "~1"
    structural = np.where(is_intercept, alpha + row - p, np.where(is_cov, disturbance_cov, paths) + inner)
    loading = loadings + row * m + column - p
    measured = np.where(is_intercept, nu + row, np.where(is_cov, residual_cov + row * p + column, loading))
    return np.where(row < p, measured, structural)


def _structural_variables(
    keys: list[Key], latent: Iterable[str], observed: tuple[str, ...]
) -> tuple[list[str], list[str]]:
    """Return the η and the ξ. Whatever covaries with a variable has to share its matrix."""
    covariances = [(lhs, rhs) for lhs, op, rhs in keys if op == "~~" and lhs != rhs]
    regressed = {name for lhs, op, rhs in keys if op == "~" for name in (lhs, rhs)}
    inside = _spread({*latent, *regressed}, covariances)
    entered = _spread({arrow(*key)[1] for key in keys if key[1] in ("=~", "~")} & inside, covariances)
    names = [name for name in (*latent, *observed) if name in inside]
    return [name for name in names if name in entered], [name for name in names if name not in entered]


def _spread(names: set[str], links: list[tuple[str, str]]) -> set[str]:
    """Return the names, and all that are linked to them, however indirectly."""
    if all((a in names) == (b in names) for a, b in links):
        return names
    return names.union(*(group for group in nx.connected_components(nx.Graph(links)) if group & names))
