"""Quasi-Newton descent that slides along the edges of the parameter space.

An exact Hessian costs several passes over the rows, and a gradient one. So the curvature is updated from the
gradients (BFGS), and replaced by the Hessian only where that goes slowly.
"""

from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, cholesky, diagonal, inverse, outer, plus_diagonal, unit_scale
from semkit.marginal.edges import Edges
from semkit.marginal.objective import MarginalPoint

_PATIENCE = 8  # Updates before the curvature is replaced
_APPROACH = 0.9  # The share of the way to an edge that one step may go
_STRIDE = 4.0  # The most that one step may change a logit
_NOISE = 2e-15  # Relative, in the value


class Descent(NamedTuple):
    point: MarginalPoint
    curvature: Array  # (q, q), positive definite
    iterations: int = 0
    converged: bool = False


class Step(NamedTuple):
    change: Array  # (q,)
    decrement: float  # Twice the fall in the value that it predicts
    pushes: Array  # (c,), the Lagrange multiplier of each edge


def root_inverse(matrix: Array) -> Array:
    """Return R with RAR' = I for a semi-definite A, taking what rounding leaves of a direction as small."""
    scale = unit_scale(diagonal(matrix))
    scaled = matrix * outer(scale)
    for ridge in 1e-13 * 100.0 ** np.arange(8):
        if np.isfinite(root := cholesky(plus_diagonal(scaled, ridge))).all():
            break
    return inverse(root) * scale


def definite_hessian(point: MarginalPoint) -> Array:
    """The Hessian, with each eigenvalue, as a share of the complete information, made positive."""
    hessian, complete = point.hessian.matrix, point.complete.dense()
    if np.isfinite(cholesky(plus_diagonal(hessian - 1e-6 * complete, 1e-13 * diagonal(complete)))).all():
        return hessian
    root = root_inverse(plus_diagonal(complete, 1e-10 * diagonal(complete)))
    shares, vectors = np.linalg.eigh(np.nan_to_num(root @ hessian @ root.T))
    back = inverse(root) @ vectors
    return np.asarray(back * np.maximum(np.abs(shares), 1e-4) @ back.T)


def step_from(point: MarginalPoint, curvature: Array, edges: Edges) -> Step:
    """Minimise the quadratic model within the edges, taken as straight, and within a stride."""
    root, room = root_inverse(plus_diagonal(curvature, edges.least_curvature)), edges.room(point)
    free = -root @ point.gradient
    levels = edges.levels.normals(point)
    normals = np.vstack([edges.normals(point), levels, -levels])
    allowed = np.append(np.where(room > 0, _APPROACH * room, room), np.full(2 * len(levels), _STRIDE))
    shortfall = -allowed - normals @ (root.T @ free)
    if not (shortfall > 0).any():
        return Step(root.T @ free, float(free @ free), np.zeros(len(room)))
    pushes = _multipliers(whitened := normals @ root.T, shortfall)
    change = free + whitened.T @ pushes
    return Step(root.T @ change, float(change @ change + pushes @ np.abs(allowed)), pushes[: len(room)])


def _multipliers(normals: Array, least: Array) -> Array:
    """Return λ such that x = N'λ is the shortest with Nx >= least (Lawson and Hanson, 1974, chapter 23)."""
    from scipy.optimize import nnls  # Slow to import, and rarely needed

    scale = unit_scale((normals**2).sum(1))
    size = (least * scale).max()
    near = least * scale > -1e6 * size
    system = np.column_stack([normals * scale[:, None], least * scale / size])[near].T
    pushes = np.zeros(len(least))
    if np.isfinite(system).all() and near.any():
        weights, residual = nnls(system, np.eye(len(system))[-1], maxiter=50 * len(least))
        pushes[near] = weights * size * scale[near] / max(residual**2, 1e-12)
    return pushes


def descend(start: Descent, edges: Edges, tolerance: float, max_iter: int, halvings: int = 25) -> Descent:
    """Go on until a step would gain less than half of `tolerance` in the log-likelihood."""
    point, curvature, iterations, _ = start
    tolerance = max(tolerance / point.objective.size, 1e-14)
    age, is_exact = 0, False
    while True:
        step = step_from(point, curvature, edges)
        if not step.decrement > tolerance or iterations >= max_iter:
            return Descent(point, curvature, iterations, step.decrement <= tolerance)
        iterations += 1
        trial, length = _line_search(point, step, edges, halvings)
        if trial is None:
            if is_exact or point.objective.rules is None:
                return Descent(point, curvature, iterations, step.decrement < 1e-11)
            age = _PATIENCE
        else:
            turn = trial.gradient - point.gradient
            if step.pushes.any():
                turn = turn - step.pushes @ (edges.normals(trial) - edges.normals(point))
            curvature = _updated(curvature, trial.theta - point.theta, turn)
            point, age = trial, age + (1 if length > 0.3 else 3)
        if is_exact := age >= _PATIENCE:
            curvature, age = definite_hessian(point), 0


def _line_search(
    point: MarginalPoint, step: Step, edges: Edges, halvings: int
) -> tuple[MarginalPoint | None, float]:
    def merit(at: MarginalPoint) -> float:
        """A step along a curved edge ends a little beyond it, which must not pay."""
        return float(at.value - (2 * step.pushes @ np.minimum(edges.room(at), 0) if step.pushes.any() else 0))

    before, length = merit(point), 1.0
    for _ in range(halvings):
        trial = point.objective(point.theta + length * step.change)
        rise = merit(trial) - before if np.isfinite(edges.room(trial)).all() else np.nan
        if (
            rise <= _NOISE * (1 + abs(before)) - 1e-4 * length * step.decrement
            and np.isfinite(trial.gradient).all()
        ):
            return trial, length
        slope = length * step.decrement
        length *= float(np.clip(0.5 * slope / (rise + slope), 0.1, 0.5)) if np.isfinite(rise) else 0.5
    return None, 0.0


def _updated(curvature: Array, change: Array, turn: Array) -> Array:
    """The BFGS update, with Powell's damping to keep it positive definite."""
    expected = curvature @ change
    along, found = change @ expected, change @ turn
    if not along > 0:
        return curvature
    if found < 0.2 * along:
        turn = expected + 0.8 * along / (along - found) * (turn - expected)
    return np.asarray(curvature - outer(expected) / along + outer(turn) / (change @ turn))
