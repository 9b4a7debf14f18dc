"""Bounds, inequalities and nonlinear equalities, met by SciPy's sequential quadratic programming.

The search runs in coordinates in which the information is the identity. That frees it from the units of
the parameters, and makes the solver's first guess at the Hessian a good one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize

from semkit.algebra.dense import Array, Mask, correlation, diagonal, unit_scale, where_true
from semkit.errors import ModelError
from semkit.estimation.objective import ModelPoint, Objective
from semkit.graph.formulas import slack
from semkit.lisrel.structure import State, Structure
from semkit.messages import listing

_TOUCHING = 1e-7  # The distance from a constraint, in those coordinates, that counts as being on it
_ROUNDS = 6  # Each takes its coordinates from where the last one ended.
_PATIENCE = 8  # Steps without progress, after which the constraints are taken to be out of reach


class Limit(NamedTuple):
    row: int
    sign: float  # 1 for a lower bound, -1 for an upper one
    value: float


class Constraints:
    """n functions of θ. Equalities hold theirs at 0, and the others at 0 or above."""

    def __init__(self, structure: Structure) -> None:
        table = structure.table
        self._formulas = table.formulas
        general = [c for c in table.formulas.constraints if c.op != "==" or not table.formulas.is_linear(c)]
        self._slacks = [slack(constraint) for constraint in general]
        self._limits = _limits(structure)
        self.names = [str(constraint) for constraint in general]
        self.names += [
            f"{table.name(row)} {'>' if sign > 0 else '<'} {value:g}" for row, sign, value in self._limits
        ]
        self.is_equality: Mask = np.array([c.op == "==" for c in general] + [False] * len(self._limits), bool)

    def __bool__(self) -> bool:
        return bool(self.names)

    def at(self, state: State) -> tuple[Array, Array]:
        """Return the functions' values (n,) and gradients (n, q)."""
        rows, labelled = state.by_row, list(self._formulas.rows.values())
        values, by_label = self._formulas.evaluate(self._slacks, rows[labelled])
        limited = [limit.row for limit in self._limits]
        signs, bounds = np.array([limit[1:] for limit in self._limits]).reshape(-1, 2).T
        gradients = [
            by_label @ state.row_gradients(labelled).T,
            signs[:, None] * state.row_gradients(limited).T,
        ]
        return np.concatenate([values, signs * (rows[limited] - bounds)]), np.concatenate(gradients)

    def _shortfalls(self, point: ModelPoint) -> Array:
        values = self.at(point.state)[0]
        return np.nan_to_num(np.where(self.is_equality, np.abs(values), np.maximum(-values, 0)), nan=1e100)

    def violation(self, point: ModelPoint) -> float:
        return float(self._shortfalls(point).sum())

    def prefers(self, point: ModelPoint, other: ModelPoint) -> bool:
        """Whether the point comes closer than the other to meeting some constraint."""
        return bool((self._shortfalls(point) < 0.99 * self._shortfalls(other)).any())

    def unmet(self, point: ModelPoint) -> list[str]:
        """Name the constraints that are missed by more than a tiny relative change of θ could mend."""
        reach = np.nan_to_num(np.abs(self.at(point.state)[1])) @ np.abs(point.theta)
        return [self.names[i] for i in where_true(self._shortfalls(point) > 1e-6 * (reach + 1e-2))]

    def require_met(self, point: ModelPoint) -> None:
        if unmet := self.unmet(point):
            raise ModelError(
                f"No values were found that satisfy {listing(unmet)}, given what is fixed and the other "
                "constraints. Remove one, free a parameter, or give start() values."
            )

    def snapped(self, structure: Structure, theta: Array, active: Mask) -> Array:
        """Put parameters exactly on their active bounds, so that a variance of 0 is not printed as -1e-17."""
        theta = theta.copy()
        for limit, is_active in zip(self._limits, active[len(self._slacks) :], strict=True):
            if is_active:
                theta[structure.map.owners == structure.table.leaders[limit.row]] = limit.value
        return theta


def _limits(structure: Structure) -> list[Limit]:
    table, mapping = structure.table, structure.map
    limits = []
    for i, row in enumerate(table.rows):
        if row.lower is None and row.upper is None:
            continue
        lower = -math.inf if row.lower is None else row.lower
        upper = math.inf if row.upper is None else row.upper
        is_free, value = mapping.varies.flat[mapping.cells[i]], mapping.offset.flat[mapping.cells[i]]
        if lower > upper or not (is_free or lower <= value <= upper):
            raise ModelError(
                f"{table.name(i)} cannot lie between its bounds, {lower:g} and {upper:g}"
                f"{'' if is_free else f', since it is fixed at {value:g}'}. Change or remove one."
            )
        limits += [
            Limit(i, sign, b) for sign, b in ((1.0, lower), (-1.0, upper)) if is_free and math.isfinite(b)
        ]
    return limits


@dataclass(frozen=True, slots=True, eq=False)
class ConstrainedMinimum[P: ModelPoint]:
    point: P
    iterations: int
    converged: bool
    active: list[str]  # The inequalities that hold as equalities
    equalities: int  # The rank of the equalities
    directions: Array  # (q, r), a basis of the moves that keep every active constraint


def minimize_within[P: ModelPoint](
    objective: Objective[P], constraints: Constraints, point: P, max_iter: int
) -> ConstrainedMinimum[P]:
    iterations = 0
    for _ in range(_ROUNDS):
        origin = point
        point, taken = _search(objective, constraints, origin, max_iter - iterations)
        iterations += taken
        found = _examined(objective, constraints, point, iterations)
        if found.converged or iterations >= max_iter:
            break
        if constraints.unmet(origin) and not constraints.prefers(point, origin):
            break  # No constraint came closer, so another round would repeat this one.
    return found


def _coordinates(point: ModelPoint, unit: float) -> Array:
    """Return X (q, q) with X'AX = I for the information A, except in the directions where A vanishes."""
    information = point.steering.dense() / unit
    eigenvalues, vectors = np.linalg.eigh(correlation(information))
    floor = np.where(eigenvalues < 1e-9, 1e-2, eigenvalues)
    return np.asarray(unit_scale(diagonal(information))[:, None] * vectors / np.sqrt(floor))


def _search[P: ModelPoint](
    objective: Objective[P], constraints: Constraints, origin: P, max_iter: int
) -> tuple[P, int]:
    unit = objective.unit
    basis = _coordinates(origin, unit)
    scale = unit_scale((np.nan_to_num(constraints.at(origin.state)[1] @ basis) ** 2).sum(axis=1))

    @lru_cache(maxsize=2)
    def visit(position: bytes) -> tuple[P, Array, Array]:
        point = objective(origin.theta + basis @ np.frombuffer(position))
        values, gradients = constraints.at(point.state)
        return (
            point,
            np.nan_to_num(values * scale, nan=-1e3),
            np.nan_to_num(gradients @ basis * scale[:, None]),
        )

    def misfit(z: Array) -> float:
        return float(np.nan_to_num((visit(z.tobytes())[0].value - origin.value) / unit, nan=1e6))

    def gradient(z: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(np.nan_to_num(visit(z.tobytes())[0].gradient @ basis / unit))

    def violation(z: Array) -> float:
        values = visit(z.tobytes())[1]
        return float(np.where(constraints.is_equality, np.abs(values), np.maximum(-values, 0)).sum())

    conditions: list = [  # type: ignore[type-arg]
        {
            "type": kind,
            "fun": lambda z, m=mask: visit(z.tobytes())[1][m],
            "jac": lambda z, m=mask: visit(z.tobytes())[2][m],
        }
        for kind, mask in (("eq", constraints.is_equality), ("ineq", ~constraints.is_equality))
        if mask.any()
    ]
    result = minimize(
        misfit, np.zeros(len(basis)), jac=gradient, method="SLSQP", constraints=conditions,
        options={"ftol": 1e-14, "maxiter": max_iter}, callback=_watchdog(misfit, violation),
    )  # fmt: skip
    point = visit(result.x.tobytes())[0]
    return point if np.isfinite(point.value) else origin, max(int(result.nit), 1)


def _watchdog(
    misfit: Callable[[Array], float], violation: Callable[[Array], float]
) -> Callable[[Array], None]:
    """Return a callback that halts the solver, which would spend all its steps on impossible constraints.

    A step is idle if it misses the constraints, and an earlier one was as good in both misfit and violation.
    """
    earlier: list[tuple[float, float]] = []
    idle = 0

    def watch(z: Array) -> None:
        nonlocal idle
        value, gap = misfit(z), violation(z)
        is_idle = gap > _TOUCHING and any(value > v - 1e-9 and gap > 0.99 * g for v, g in earlier)
        idle = idle + 1 if is_idle else 0
        if idle == _PATIENCE:
            raise StopIteration
        if not is_idle:
            earlier.append((value, gap))

    return watch


def _examined[P: ModelPoint](
    objective: Objective[P], constraints: Constraints, point: P, iterations: int
) -> ConstrainedMinimum[P]:
    """Test the Karush-Kuhn-Tucker conditions, rather than trusting the solver's word."""
    unit, is_equality = objective.unit, constraints.is_equality
    basis = _coordinates(point, unit)
    values, gradients = constraints.at(point.state)
    normals = np.nan_to_num(gradients @ basis)
    scale = unit_scale((normals**2).sum(axis=1))
    distance, normals = values * scale, normals * scale[:, None]
    unmet = ~(np.where(is_equality, np.abs(distance), -distance) < _TOUCHING)
    active = (is_equality | (distance < _TOUCHING)) & normals.any(axis=1)
    _, singular, axes = np.linalg.svd(normals[active])
    free = axes[int((singular > 1e-8).sum()) :].T
    stationary = float(np.linalg.norm(point.gradient @ basis @ free / unit)) < 1e-6
    directions = basis @ free
    directions[np.linalg.norm(directions, axis=1) < 1e-9 * np.linalg.norm(basis, axis=1)] = 0.0
    names = np.array(constraints.names, dtype=object)
    return ConstrainedMinimum(
        objective(constraints.snapped(objective.structure, point.theta, active & ~unmet)),
        iterations,
        stationary and not unmet.any(),
        list(dict.fromkeys(names[active & ~is_equality].tolist())),
        int(np.linalg.matrix_rank(normals[is_equality], tol=1e-8)) if is_equality.any() else 0,
        directions,
    )
