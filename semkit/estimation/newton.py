"""Minimisation by Fisher scoring far from the optimum and Newton's method near it.

Both steps, and the stopping rule, are invariant to the units of the parameters. Independent problems on
leading axes step together, each with its own damping and step length.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from semkit.algebra.arrow import Curvature
from semkit.algebra.dense import Array, Mask
from semkit.estimation.objective import Point

# Thresholds on the decrement g'H⁻¹g, which is twice the fall in the objective that a step predicts.
NEAR = 0.1  # Below this, the exact Hessian is tried.
SETTLED = 1e-4  # Below this, the Hessian hardly changes from one step to the next.
NEWTON_DONE = 1e-10  # The step is still taken, which removes nearly all the error that is left.
SCORING_DONE = 1e-15
ROUNDING = 1e-7  # A step this small that finds no descent has met the noise in the objective.

LEAST_DAMPING = 1e-13
MOST_HALVINGS = 30
MOST_STALLS = 12  # Steps lost in rounding noise: enough to try every level of damping


@dataclass(frozen=True, slots=True, eq=False)
class Minimum[P: Point]:
    point: P
    iterations: int
    converged: Mask  # (...), the gradient vanishes
    definite: Mask  # (...), and the Hessian is positive definite there


def minimize[P: Point](
    objective: Callable[[Array], P], point: P, max_iter: int, unit: float = 1.0
) -> Minimum[P]:
    """`unit` is the size of a gross misfit, which the stopping rule is relative to."""
    batch = np.shape(point.value)
    damping, stalls = np.full(batch, 1e-9), np.zeros(batch, dtype=int)
    near, converged, definite = (np.zeros(batch, dtype=bool) for _ in range(3))
    active = np.isfinite(point.value)
    iterations, exact = 0, near
    hessian: Curvature | None = None
    while iterations < max_iter and active.any():
        iterations += 1
        step = _last_step(point, hessian, active, damping, unit) if hessian else None
        if step is None:
            step, exact = _direction(point, near & active, active, damping)
            hessian = point.hessian if exact.any() else None
        decrement = -(point.gradient * step).sum(-1) / unit
        done = active & (np.abs(decrement) < np.where(exact, NEWTON_DONE, SCORING_DONE)) & (damping < 1e-8)
        point, length = _line_search(objective, point, step, decrement, done, unit)
        stuck = active & (length == 0)
        done |= stuck & (decrement < ROUNDING) & (damping < 1e-8)
        converged |= done
        definite |= done & (exact | ~near)
        stalls = np.where(decrement > ROUNDING, 0, stalls + stuck)
        active &= ~done & ~(stuck & (damping > 1e3)) & (stalls < MOST_STALLS)
        near = decrement < NEAR
        hessian = hessian if ((exact & (decrement < SETTLED)) | ~active).all() else None
        # Short steps mean that the quadratic model is poor; damping turns away from its flat directions.
        # But where damping leaves no step to speak of, those directions are the only ones left.
        poor, stifled = length < 0.2, decrement < NEWTON_DONE
        eased = damping / np.where((length < 1) & ~stifled, 1, 100)
        damping = np.where(poor & ~stifled, np.maximum(10 * damping, 1e-4), eased)
        damping = np.maximum(damping, LEAST_DAMPING)
    return Minimum(point, iterations, converged, definite)


def _last_step(point: Point, hessian: Curvature, active: Mask, damping: Array, unit: float) -> Array | None:
    """Return the steps on the previous point's Hessian if they finish the search, which saves a new one."""
    with np.errstate(all="ignore"):
        step = np.where(active[..., None], hessian.solve(-point.gradient, damping), 0.0)
    decrement = -(point.gradient * step).sum(-1, where=active[..., None])
    return step if (np.abs(decrement) < NEWTON_DONE * unit).all() else None


def _direction(point: Point, near: Mask, active: Mask, damping: Array) -> tuple[Array, Mask]:
    """Return the steps (..., q), NaN where there is none, and which of them are Newton's."""
    with np.errstate(all="ignore"):
        step = np.zeros_like(point.theta)
        exact = np.zeros_like(near)
        if near.any():
            newton = point.hessian.solve(-point.gradient, damping)
            exact = near & np.isfinite(newton).all(-1)
            step = np.where(exact[..., None], newton, step)
        scoring = active & ~exact
        if scoring.any():
            step = np.where(scoring[..., None], point.steering.solve(-point.gradient, damping), step)
    return step, exact


def _line_search[P: Point](
    objective: Callable[[Array], P], point: P, step: Array, decrement: Array, trusted: Mask, unit: float
) -> tuple[P, Array]:
    """Halve each step until it descends enough. Return the new point and the lengths, 0 for failure."""
    length = np.where(np.isfinite(decrement), 1.0, 0.0)
    step = np.where(length[..., None] > 0, step, 0.0)
    if not (decrement > 1e-28).any():
        return point, length
    while True:
        trial = objective(point.theta + length[..., None] * step)
        allowed = unit * np.where(trusted, ROUNDING, -1e-4 * length * decrement)
        pending = ~(trial.value <= point.value + allowed) & (length > 0) & (decrement > 0)
        if not pending.any():
            return trial, length
        length = np.where(pending, np.where(length > 0.5**MOST_HALVINGS, length / 2, 0.0), length)
