"""The two-level likelihood as a function of the free parameters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semkit.algebra.arrow import Dense, from_local
from semkit.algebra.dense import Array, Index, plus_diagonal
from semkit.lisrel.moments import Moments, Pairs, Tangent, coupling, node_columns
from semkit.lisrel.structure import State, Structure
from semkit.twolevel.clusters import Batch, Terms
from semkit.twolevel.likelihood import Level, Levels, Posterior


class Group(NamedTuple):
    """The data of one group, whose blocks are 2g and 2g + 1."""

    terms: Terms
    batches: tuple[Batch, ...]


class Wiring(NamedTuple):
    """Where a group's terms and free parameters are in one compiled model."""

    nodes: Index  # (r,), at level 2
    targets: Index  # (r,), at level 1; any node for a term that has no weight
    pairs: tuple[Pairs, Pairs]  # Of each level's cells that depend on θ
    jacobian: Array  # (q, k₁ + k₂)


def wiring_of(structure: Structure, terms: Terms, group: int) -> Wiring:
    layout, (a, b, factor, _) = structure.layout, structure.pairs
    block, slot = np.nonzero(structure.map.varies[2 * group : 2 * group + 2, : layout.moving])
    unit = np.zeros((len(structure.table.roles), layout.moving, len(slot)))
    unit[2 * group + block, slot, np.arange(len(slot))] = 1.0
    first, second = (Pairs(a[own], b[own], factor[own]) for own in (slot[block == 0], slot[block == 1]))
    # A random intercept adds to the observed value, and reaches nothing that the variable predicts.
    targets = [
        layout.observed.index(target) if weight == 0 else layout.nodes.get(target, 0)
        for target, weight in zip(terms.targets, terms.weight, strict=True)
    ]
    nodes = np.array([layout.nodes[name] for name in terms.names], dtype=np.intp)
    jacobian = from_local(structure.map.pull(unit), structure.map.shared)
    return Wiring(nodes, np.array(targets, dtype=np.intp), (first, second), jacobian)


class Nodes:
    """The moments of every node in every block, and the rows of D that belong to them."""

    def __init__(self, state: State) -> None:
        moments, _, _, cross_cov, structural = state.implied
        self.state = state
        self.coupling = coupling(state.implied)  # (B, N, N)
        self.cov = np.block([[moments.cov, cross_cov], [cross_cov.mT, structural.cov]])
        self.mean = np.hstack([moments.mean, structural.mean])
        self.columns = node_columns(state.implied, state.tangent)  # (B, p + m, N)

    def level(self, block: int, nodes: Index, pairs: Pairs) -> Level:
        tangent = Tangent(self.columns[block, nodes], self.state.tangent.border[block], pairs)
        return Level(self.cov[block, nodes[:, None], nodes], self.mean[block, nodes], tangent)

    def levels(self, group: int, terms: Terms, wiring: Wiring) -> Levels:
        within = self.level(2 * group, terms.within, wiring.pairs[0])
        return Levels(
            within,
            self.level(2 * group + 1, wiring.nodes, wiring.pairs[1]),
            within.tangent.columns[:, wiring.targets],
            self.coupling[2 * group, wiring.targets],
        )


@dataclass(frozen=True, eq=False)
class LevelObjective:
    """Minus the log-likelihood per row, counted from `best`."""

    structure: Structure
    groups: Sequence[Group]
    size: float
    joint: Moments  # Of each block
    best: float = 0.0  # The saturated model's log-likelihood, once it is known
    unit: float = 1.0

    @property
    def target(self) -> Moments:
        return self.joint

    @cached_property
    def wirings(self) -> list[Wiring]:
        return [wiring_of(self.structure, group.terms, g) for g, group in enumerate(self.groups)]

    def __call__(self, theta: Array) -> LevelPoint:
        # Trial steps overflow and leave the parameter space; that shows as NaN in the value.
        with np.errstate(all="ignore"):
            return LevelPoint(self, self.structure.at(theta))


class _Part(NamedTuple):
    """One group at one point."""

    wiring: Wiring
    levels: Levels
    posteriors: list[Posterior]


class LevelPoint:
    def __init__(self, objective: LevelObjective, state: State) -> None:
        self.state, self.theta, self._size = state, state.theta, objective.size
        self._nodes = Nodes(state)
        self.parts: list[_Part] = []
        for g, ((terms, batches), wiring) in enumerate(zip(objective.groups, objective.wirings, strict=True)):
            levels = self._nodes.levels(g, terms, wiring)
            self.parts.append(_Part(wiring, levels, [Posterior(batch, levels) for batch in batches]))
        self.loglik = -sum(posterior.value for part in self.parts for posterior in part.posteriors)
        self.value: Array = np.asarray((objective.best - self.loglik) / objective.size)

    @cached_property
    def _grams(self) -> list[Array]:
        """(2, N, N) for each group."""
        return [np.sum([posterior.grams() for posterior in part.posteriors], axis=0) for part in self.parts]

    @cached_property
    def gradient(self) -> Array:
        """NaN where the likelihood runs off to infinity, which ends a search that could only creep on."""
        is_lost = any(posterior.is_collapsing for part in self.parts for posterior in part.posteriors)
        total: Array = np.full(len(self.theta), np.nan if is_lost else 0.0)
        for (wiring, _, _), grams in zip(self.parts, self._grams, strict=True):
            cells = [2 * f * gram[a, b] for (a, b, f, _), gram in zip(wiring.pairs, grams, strict=True)]
            total += wiring.jacobian @ np.concatenate(cells)
        return total / self._size

    @cached_property
    def information(self) -> Dense:
        return self._pulled(sum(x.information() for x in part.posteriors) for part in self.parts)

    @property
    def steering(self) -> Dense:
        return self.information

    @cached_property
    def hessian(self) -> Dense:
        return self._pulled(map(self._curvature, range(len(self.parts))))

    def _curvature(self, group: int) -> Array:
        _, levels, posteriors = self.parts[group]
        total = np.asarray(sum(posterior.curvature() for posterior in posteriors))
        cut = len(levels.within.tangent.pairs.a)
        for i, (level, own) in enumerate(((levels.within, slice(cut)), (levels.between, slice(cut, None)))):
            bend = 2 * self._nodes.coupling[2 * group + i]
            if bend.any():
                total[own, own] += level.tangent.cross(bend, self._grams[group][i])
        return total

    @cached_property
    def score_products(self) -> Dense:
        return self._pulled(
            sum(scores.T @ scores for scores in map(Posterior.scores, part.posteriors)) for part in self.parts
        )

    def _pulled(self, by_group: Iterable[Array | int]) -> Dense:
        """Turn each group's quadratic form in its cells into their sum in θ, per row."""
        mapping = self.state.structure.map
        jacobians = (part.wiring.jacobian for part in self.parts)
        total = sum(j @ np.asarray(form) @ j.T for j, form in zip(jacobians, by_group, strict=True))
        matrix = plus_diagonal(np.asarray(total) / self._size, 1.0 * (mapping.owners < 0))
        return Dense(matrix, mapping.shared, len(self.state.cells))
