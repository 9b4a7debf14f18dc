"""Chooses the rule for a set of rows: its kind by cost, and its points by a level of fineness."""

import math
from typing import NamedTuple

import numpy as np

from semkit.marginal.families import MEMBERSHIP
from semkit.marginal.likelihood.modes import posterior_modes
from semkit.marginal.likelihood.patterns import Patterns
from semkit.marginal.likelihood.plan import Linked, Plan
from semkit.marginal.likelihood.reduced import Reduced
from semkit.marginal.likelihood.rules import Points, Rule, gauss_hermite, grid

_LARGEST_GRID = 70_000
# Adaptive points on each axis, by the depth of the tree and by level. The last level serves only to check.
_POINTS = {
    1: (5, 9, 15, 27, 51, 101, 201),
    2: (4, 7, 11, 17, 27, 41, 61),
    3: (3, 5, 8, 12, 18, 27),
    4: (3, 4, 6, 8, 11),
    5: (3, 4, 5, 7),
    6: (3, 4, 5),
}
# A grid's steps by level, in the smallest posterior deviations possible, and its spans in the prior's
_STEPS = (2.0, 1.6, 1.2, 0.9, 0.65, 0.45, 0.3, 0.2)
_SPANS = (4.5, 5.0, 5.5, 6.0, 7.0, 8.0, 9.0, 10.0)
_ROWWISE_COST = 4  # Of one variable at one node, relative to a row's share of a table
_MODE_TOLERANCE = 1e-2


class Fineness(NamedTuple):
    level: int
    points: int | None = None  # The user's number of adaptive points, which holds at level 0

    def finer(self) -> Fineness:
        return self._replace(level=self.level + 1)

    def count(self, depth: int) -> int:
        if self.points is not None:
            return self.points + self.level * max(1, self.points // (2 * depth))
        counts = _POINTS.get(depth, (3, 4))
        return counts[min(self.level, len(counts) - 1)]

    def is_last(self, depth: int) -> bool:
        """Whether no finer level is left that could itself be checked."""
        return self.points is not None or self.level + 2 >= len(_POINTS.get(depth, ()))


def rule_for(plan: Plan, reduced: Reduced, patterns: Patterns, fineness: Fineness) -> Rule:
    if not plan.depth:
        return Rule.shared([])
    points = [gauss_hermite(fineness.count(plan.depth))] * len(plan.axes)
    if fineness.points is None and (steps := _grid_points(plan, reduced, fineness.level)):
        shared = Rule.shared(steps)
        # A grid is as accurate as the adaptive rule of the next level, which only the first climb can spare.
        count = (fineness.finer() if fineness.level else fineness).count(plan.depth)
        rival = Rule.shared([gauss_hermite(count)] * len(points))
        if _cost(plan, shared, is_shared=True) < _cost(plan, rival, is_shared=False):
            return shared
    modes = posterior_modes(plan, reduced, patterns, _MODE_TOLERANCE)
    return Rule(points, modes.centre, modes.spread())


def is_tabular(term: object, inputs: int) -> bool:
    """Whether a term's probabilities at shared nodes are the same for all rows."""
    return (
        isinstance(term, Linked)
        and term.family.categories > 0
        and term.names != (MEMBERSHIP,)
        and all(i >= inputs for monomial in term.basis for i in monomial)
    )


def _grid_points(plan: Plan, reduced: Reduced, level: int) -> list[Points] | None:
    """A grid must resolve the sharpest posterior that any row can have. Only categories bound that."""
    information, inputs = np.ones(len(plan.axes)), len(plan.variables.inputs)
    for term in (term for branch in plan.root.walk() if branch.path for term in branch.terms):
        if not isinstance(term, Linked) or not term.family.categories or max(map(len, term.basis)) > 1:
            return None
        by_monomial = (term.slope_ranges(reduced.flat) ** 2).sum(1).T
        for (variable,), squares in zip(term.basis[1:], by_monomial[1:], strict=True):
            if variable >= inputs:
                information[variable - inputs] += term.family.information * np.fmax.reduce(squares, initial=0)
    level = min(level, len(_STEPS) - 1)
    steps = np.minimum(_STEPS[level] / np.sqrt(information), 0.7 * _STEPS[level])
    steps *= 0.85 if plan.depth == 1 else 1.0  # One dimension is held to a stricter check.
    return [grid(step, _SPANS[level]) for step in steps] if steps.min() > 0.01 else None


def _cost(plan: Plan, rule: Rule, is_shared: bool) -> float:
    inputs = len(plan.variables.inputs)
    if max(rule.size(branch.path) for branch in plan.root.walk()) > _LARGEST_GRID and is_shared:
        return math.inf
    total = 0
    for branch in plan.root.walk():
        rowwise = sum(
            len(term.names) for term in branch.terms if not (is_shared and is_tabular(term, inputs))
        )
        total += rule.size(branch.path) * (1 + _ROWWISE_COST * rowwise)
    return total
