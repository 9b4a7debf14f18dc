"""Expectation-maximisation for many starts at once.

The M-step is one scoring step on the complete-data information (Lange, 1995), which needs no formula for each
kind of model and respects every equality. Steps grow while they pay, and a step that does not is taken back.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index, Mask
from semkit.marginal.likelihood.objective import MarginalObjective, MarginalPoint
from semkit.mixture.classes import class_sizes

_LONGEST_LOGIT = 1.5  # Newton's step on a small probability overshoots.
_MOST_STRETCH = 6.0
_NEARLY = 0.2  # The gain in log-likelihood that is left to a run whose maximum can be told
_ALIKE = 0.01  # How far classes' sizes may differ at one maximum, as a share of the smallest
_RIDGE = 1e-9


class Runs(NamedTuple):
    """S runs."""

    theta: Array  # (S, q), the best so far
    value: Array  # (S,), infinite before the first step
    step: Array  # (S, q)
    stretch: Array  # (S,)
    gain: Array  # (S,), the fall in the value that the next plain step promises
    sizes: Array  # (S, C), the expected rows in each class
    starts: Array  # (S,), how many starts a run stands for

    @classmethod
    def between(cls, safe: Array, wanted: Array, classes: int) -> Runs:
        """Start at `wanted` (S, q), or as near to it from `safe` (q,) as has a likelihood."""
        ones = np.ones(len(wanted))
        return cls(
            theta=safe + 0 * wanted,
            value=np.inf * ones,
            step=wanted - safe,
            stretch=ones,
            gain=np.inf * ones,
            sizes=np.zeros((len(ones), classes)),
            starts=ones,
        )

    def best(self, starts: int) -> Runs:
        """The runs that stand for this many of the best starts."""
        order = np.argsort(self.value)
        return self.among(order[np.cumsum(self.starts[order]) - self.starts[order] < starts])

    def joined(self, rows: float, is_exchangeable: bool) -> Runs:
        """Let the best of the runs that have nearly reached one maximum go on for all of them."""
        runs = self.among(np.argsort(self.value))
        sizes, gain = np.sort(runs.sizes) if is_exchangeable else runs.sizes, runs.gain * rows
        near = np.flatnonzero(gain < _NEARLY)
        behind = (runs.value[near, None] - runs.value[near]) * rows
        apart = np.abs(sizes[near, None] - sizes[near]).max(-1)
        is_alike = apart < _ALIKE * sizes[near].min(-1, keepdims=True)
        follows = np.tril(is_alike & (behind < 3 * gain[near, None] + 1e-3), -1)
        starts = runs.starts.copy()
        for i in np.flatnonzero(follows.any(1))[::-1].tolist():
            starts[near[follows[i].argmax()]] += starts[near[i]]
            starts[near[i]] = 0
        return runs._replace(starts=starts).among(starts > 0)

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
    shorter = np.minimum(runs.stretch / 2, 1.0)
    return Runs(
        theta=np.where(fell[:, None], point.theta, runs.theta),
        value=np.where(fell, point.value, runs.value),
        step=np.where(fell[:, None], step, runs.step),
        stretch=np.where(fell, np.where(np.isinf(runs.value), 1.0, longer), shorter),
        gain=np.where(fell, -(point.gradient * step).sum(-1), runs.gain),
        sizes=np.where(fell[:, None], class_sizes(point), runs.sizes),
        starts=runs.starts,
    )
