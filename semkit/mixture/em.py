"""Expectation-maximisation for many starts at once.

The M-step is one scoring step on the complete-data information (Lange, 1995), which needs no formula for each
kind of model and respects every equality. Steps grow while they pay, and a step that does not is taken back.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index, Mask
from semkit.graph.table import Parameter
from semkit.marginal.objective import MarginalObjective, MarginalPoint

_LONGEST_LOGIT = 1.5  # Newton's step on a small probability overshoots.
_MOST_STRETCH = 6.0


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
    longest = np.array(
        [_LONGEST_LOGIT if row.lhs in linked and row.op in ("~1", "|") else np.inf for row in owners]
    )
    with np.errstate(all="ignore"):
        step = point.complete.solve(-point.gradient, np.full(point.theta.shape[:-1], 1e-9))
    step = np.nan_to_num(step)
    # An intercept must follow the slopes of covariates that lie far from zero, such as a year of birth.
    following = step @ _following(point.objective, owners)
    return following + np.clip(step - following, -longest, longest)


def _following(objective: MarginalObjective, owners: Sequence[Parameter]) -> Array:
    """Return (q, q): the change in each intercept (columns) that keeps the logit at the covariates' means."""
    table, result = objective.structure.table, np.zeros((len(owners), len(owners)))
    inputs = {x: each for stratum in objective.strata for x, each in stratum.plan.variables.inputs.items()}
    places = {row: i for i, row in enumerate(objective.structure.map.owners.tolist())}
    intercepts: dict[tuple[int, str], list[tuple[int, float]]] = {}
    for i, row in enumerate(owners if inputs else ()):
        if row.op in ("~1", "|"):
            intercepts.setdefault((row.block, row.lhs), []).append((i, 1.0 if row.op == "|" else -1.0))
    for row, leader in zip(table.rows, table.leaders, strict=True) if inputs else ():
        if row.op == "~" and row.rhs in inputs and leader in places:
            for i, sign in intercepts.get((row.block, row.lhs), ()):
                result[places[leader], i] += sign * inputs[row.rhs].origin
    return result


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
