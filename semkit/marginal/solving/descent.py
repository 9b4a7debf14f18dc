"""Quasi-Newton descent that slides along the edges of the parameter space.

An exact Hessian costs several passes over the rows, and a gradient one. So the curvature is updated from the
gradients (BFGS), and replaced by the Hessian only where that goes slowly.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import nnls

from semkit.algebra.dense import Array, cholesky, diagonal, inverse, outer, plus_diagonal, unit_scale
from semkit.marginal.likelihood.objective import MarginalPoint
from semkit.marginal.solving.edges import Edges

_PATIENCE = 8  # Updates before the curvature is replaced
_APPROACH = 0.9  # The share of the way to an edge that one step may go
_STRIDE = 4.0  # The most that one step may change a logit, unless that is far from 0 already
_MOST_RETURNS = 12  # To an edge that a step has crossed
_ARMIJO = 1e-4  # The share of its promised fall that a step must deliver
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
    root: Array  # (q, q), of the inverse curvature


def root_inverse(matrix: Array) -> Array:
    """Return R with RAR' = I for a semi-definite A, taking what rounding leaves of a direction as small."""
    scale = unit_scale(diagonal(matrix))
    scaled = matrix * outer(scale)
    for ridge in 1e-13 * 100.0 ** np.arange(8):
        if np.isfinite(root := cholesky(plus_diagonal(scaled, ridge))).all():
            break
    return inverse(root) * scale


def definite_hessian(point: MarginalPoint, bend: Array | float = 0.0) -> Array:
    """The Hessian, with each eigenvalue, as a share of the complete information, made positive."""
    hessian, complete = point.hessian.matrix + bend, point.complete.dense()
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
    levels, stride = edges.levels.normals(point), np.maximum(_STRIDE, 0.3 * np.abs(edges.levels.room(point)))
    normals = np.vstack([edges.normals(point), levels, -levels])
    allowed = np.append(np.where(room > 0, _APPROACH * room, room), np.tile(stride, 2))
    shortfall = -allowed - normals @ (root.T @ free)
    if not (shortfall > 0).any():
        return Step(root.T @ free, float(free @ free), np.zeros(len(room)), root)
    pushes = _multipliers(whitened := normals @ root.T, shortfall)
    change = free + whitened.T @ pushes
    return Step(root.T @ change, float(change @ change + pushes @ np.abs(allowed)), pushes[: len(room)], root)


def _multipliers(normals: Array, least: Array) -> Array:
    """Return λ such that x = N'λ is the shortest with Nx >= least (Lawson and Hanson, 1974, chapter 23)."""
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
            curvature, age = definite_hessian(point, edges.bend(point, step.pushes)), 0


def _line_search(
    point: MarginalPoint, step: Step, edges: Edges, halvings: int
) -> tuple[MarginalPoint | None, float]:
    def merit(at: MarginalPoint) -> float:
        """A step along a curved edge ends a little beyond it, which must not pay."""
        return float(at.value - (2 * step.pushes @ np.minimum(edges.room(at), 0) if step.pushes.any() else 0))

    before, length = merit(point), 1.0
    for _ in range(halvings):
        trial = _within_edges(point, point.theta + length * step.change, step.root, edges)
        rise = merit(trial) - before if np.isfinite(edges.room(trial)).all() else np.nan
        has_fallen = rise <= _NOISE * (1 + abs(before)) - _ARMIJO * length * step.decrement
        if has_fallen and np.isfinite(trial.gradient).all():
            return trial, length
        slope = length * step.decrement
        length *= float(np.clip(0.5 * slope / (rise + slope), 0.1, 0.5)) if np.isfinite(rise) else 0.5
    return None, 0.0


def _within_edges(point: MarginalPoint, theta: Array, root: Array, edges: Edges) -> MarginalPoint:
    """A straight step leaves a curved edge, such as a correlation of 1. Bring it back by the shortest way."""
    trial, least = point.objective(theta), (1 - _APPROACH) * np.maximum(edges.room(point), 0.0)
    for _ in range(_MOST_RETURNS):
        shortfall = least - edges.room(trial)
        if not (beyond := shortfall > 0.5 * least + edges.slack).any():
            break
        normals = edges.normals(point)[beyond] @ root.T
        trial = point.objective(trial.theta + root.T @ np.linalg.lstsq(normals, shortfall[beyond])[0])
    return trial


def _updated(curvature: Array, change: Array, turn: Array) -> Array:
    """The BFGS update, with Powell's damping to keep it positive definite."""
    expected = curvature @ change
    along, found = change @ expected, change @ turn
    if not along > 0:
        return curvature
    if found < 0.2 * along:
        turn = expected + 0.8 * along / (along - found) * (turn - expected)
    return np.asarray(curvature - outer(expected) / along + outer(turn) / (change @ turn))
