"""Expectation-maximisation for many starts at once.

The M-step is one scoring step on the complete-data information (Lange, 1995), which needs no formula for each
kind of model and respects every equality. Steps grow while they pay, and a step that does not is taken back.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index, Mask
from semkit.marginal.objective import MarginalObjective, MarginalPoint

_LONGEST_LOGIT = 1.5  # Newton's step on a small probability overshoots.
_MOST_STRETCH = 6.0
_RIDGE = 1e-9


class Runs(NamedTuple):
    """S runs."""

    theta: Array  # (S, q), the best so far
    value: Array  # (S,), infinite before the first step
    step: Array  # (S, q)
    stretch: Array  # (S,)
    gain: Array  # (S,), the fall in the value that the next plain step promises

    @classmethod
    def between(cls, safe: Array, wanted: Array) -> Runs:
        """Start at `wanted` (S, q), or as near to it from `safe` (q,) as has a likelihood."""
        count = len(wanted)
        return cls(
            safe + 0 * wanted, np.full(count, np.inf), wanted - safe, np.ones(count), np.full(count, np.inf)
        )

    def among(self, kept: Index | Mask) -> Runs:
        return Runs(*(part[kept] for part in self))


def _scoring_step(point: MarginalPoint) -> Array:
    structure = point.objective.structure
    rows, linked = structure.table.rows, structure.table.roles[0].linked
    owners = [rows[i] for i in structure.map.owners.tolist()]
    is_logit = np.array([row.lhs in linked and row.op in ("~1", "|") for row in owners])
    ridge = np.full(point.theta.shape[:-1], _RIDGE)
    with np.errstate(all="ignore"):
        own = step = np.nan_to_num(point.complete.solve(-point.gradient, ridge))
        if (np.abs(step[..., is_logit]) > _LONGEST_LOGIT).any() and any(row.op == "~" for row in owners):
            # What only makes up for the slopes' steps, on a covariate far from 0, changes no probability.
            own = np.nan_to_num(point.complete.among(1.0 * is_logit).solve(-point.gradient * is_logit, ridge))
    return np.where(is_logit, step - own + np.clip(own, -_LONGEST_LOGIT, _LONGEST_LOGIT), step)


def fitted_to(objective: MarginalObjective, theta: Array, shares: Sequence[Array], steps: int) -> Array:
    """Return θ (S, q) after M-steps for fixed class probabilities, (S, C, n) in each stratum."""
    safe, step = theta, np.zeros_like(theta)
    for _ in range(steps):
        point = objective(safe + step)
        point.swept(with_complete=True, shares=shares)
        is_sound = np.isfinite(point.value)[:, None]
        safe, step = np.where(is_sound, point.theta, safe), np.where(is_sound, _scoring_step(point), step / 2)
    return safe + step


def advanced(objective: MarginalObjective, runs: Runs) -> Runs:
    """One pass over the rows."""
    point = objective(runs.theta + runs.stretch[:, None] * runs.step)
    point.swept(with_complete=True)
    step, fell = _scoring_step(point), point.value <= runs.value
    longer = np.where(runs.stretch < 1, 2 * runs.stretch, np.minimum(1.4 * runs.stretch, _MOST_STRETCH))
    return Runs(
        np.where(fell[:, None], point.theta, runs.theta),
        np.where(fell, point.value, runs.value),
        np.where(fell[:, None], step, runs.step),
        np.where(fell, np.where(np.isinf(runs.value), 1.0, longer), np.minimum(runs.stretch / 2, 1.0)),
        np.where(fell, -(point.gradient * step).sum(-1), runs.gain),
    )
