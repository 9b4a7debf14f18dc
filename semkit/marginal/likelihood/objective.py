"""Minus the marginal log-likelihood per row, as a function of the free parameters."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from semkit.algebra.arrow import Arrow, Dense, from_local, to_local
from semkit.algebra.dense import Array, Index, plus_diagonal
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import State, Structure
from semkit.marginal.likelihood.integration import Fineness, rule_for
from semkit.marginal.likelihood.reduced import Reduced
from semkit.marginal.likelihood.rules import Rule
from semkit.marginal.likelihood.sweep import Integrand, ScoreSweep, Stratum, Sweep


@dataclass(frozen=True, eq=False)
class MarginalObjective:
    """Without `rules` the nodes follow θ. With them the function is smooth, and its derivatives exact."""

    structure: Structure
    strata: tuple[Stratum, ...]
    joint: Moments
    fineness: Fineness
    rules: tuple[Rule, ...] | None = None

    unit = 1.0

    @cached_property
    def size(self) -> float:
        return float(sum(stratum.patterns.weights.sum() for stratum in self.strata))

    @property
    def depth(self) -> int:
        return max(stratum.plan.depth for stratum in self.strata)

    @property
    def classes(self) -> int:
        return self.strata[0].patterns.classes

    def __call__(self, theta: Array) -> MarginalPoint:
        return MarginalPoint(self, theta)

    def fixed_at(self, theta: Array, fineness: Fineness) -> MarginalObjective:
        """Return the objective with the nodes that suit this θ."""
        moving = replace(self, fineness=fineness, rules=None)
        return replace(moving, rules=moving(theta).rules)

    @cached_property
    def slot_jacobians(self) -> list[tuple[Index, Array]]:
        """For each stratum, the entries of θ that it uses, and the slots' derivatives by those, (C, k, ·)."""
        mapping = self.structure.map
        blocks, size = len(mapping.offset), len(mapping.owners)
        numbers = np.arange(size, dtype=float)[:, None]
        places = to_local(numbers, mapping.shared, blocks)[..., 0].astype(np.intp)
        local = mapping.push(np.broadcast_to(np.eye(places.shape[1]), (blocks, *2 * places.shape[1:])))
        result = []
        for stratum in self.strata:
            used = np.unique(places[stratum.blocks])
            result.append((used, local[stratum.blocks] @ (1.0 * (places[stratum.blocks, :, None] == used))))
        return result


class MarginalPoint:
    """θ is (..., q). The value, the gradient and `complete` take leading axes; the rest need a single θ."""

    def __init__(self, objective: MarginalObjective, theta: Array) -> None:
        self.objective, self.theta = objective, theta
        values = objective.structure.map.values(theta)
        self._shape = (*values.shape[:-1], objective.structure.layout.moving)
        # Trial steps overflow and leave the parameter space; that shows as NaN in the value.
        with np.errstate(all="ignore"):
            self.reduced = [
                Reduced(stratum.plan.formula, values[..., stratum.blocks, :].reshape(-1, values.shape[-1]))
                for stratum in objective.strata
            ]
        self._sweeps: list[Sweep] | None = None
        self._kinds: tuple[bool, ...] = ()

    def within(self, objective: MarginalObjective) -> Self:
        """The same point, with all that is worked out, for an objective that differs only at other θ."""
        point = copy(self)
        point.objective, point.rules = objective, self.rules
        return point

    @cached_property
    def state(self) -> State:
        with np.errstate(all="ignore"):
            return self.objective.structure.at(self.theta)

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        objective = self.objective
        with np.errstate(all="ignore"):
            return objective.rules or tuple(
                rule_for(stratum.plan, reduced, stratum.patterns, objective.fineness)
                for stratum, reduced in zip(objective.strata, self.reduced, strict=True)
            )

    def integrands(self, *kinds: bool) -> Iterator[Integrand]:
        for parts in zip(self.objective.strata, self.reduced, self.rules, strict=True):
            yield Integrand(*parts, kinds)

    def swept(self, with_complete: bool = False, shares: Sequence[Array] | None = None) -> list[Sweep]:
        """Pass over the rows, unless an earlier pass did all that is asked. For `shares`, see Sweep."""
        if self._sweeps is None or (with_complete and not self._kinds):
            self._kinds = (False,) if with_complete else ()
            with np.errstate(all="ignore"):
                self._sweeps = [
                    Sweep(integrand, None if shares is None else shares[i])
                    for i, integrand in enumerate(self.integrands(*self._kinds))
                ]
        return self._sweeps

    def _by_block(self, parts: Sequence[Array]) -> Array:
        """Add the strata's (B, k, ...) into (..., G, k, ...), per row."""
        *batch, blocks, _ = self._shape
        result = np.zeros((int(np.prod(batch)), blocks, *parts[0].shape[1:]))
        for stratum, part in zip(self.objective.strata, parts, strict=True):
            result[:, stratum.blocks] += part.reshape(len(result), stratum.patterns.classes, *part.shape[1:])
        return result.reshape(*batch, *result.shape[1:]) / self.objective.size

    @cached_property
    def value(self) -> Array:
        total: Array = np.sum([sweep.loglik for sweep in self.swept()], 0) / -self.objective.size
        return np.reshape(np.where(np.isfinite(total), total, np.nan), self._shape[:-2])

    @property
    def loglik(self) -> float:
        return -self.objective.size * float(self.value)

    @cached_property
    def gradient(self) -> Array:
        mapping = self.objective.structure.map
        with np.errstate(all="ignore"):
            by_slot = self._by_block([sweep.gradient for sweep in self.swept()])
        return -from_local(mapping.pull(by_slot[..., None]), mapping.shared)[..., 0]

    def _complete(self, sweeps: Sequence[Sweep], exact: bool) -> Arrow:
        with np.errstate(all="ignore"):
            return self.objective.structure.map.pull_square(
                self._by_block([s.complete(exact) for s in sweeps])
            )

    @cached_property
    def complete(self) -> Arrow:
        """The information that there would be if the axes and the classes were observed."""
        return self._complete(self.swept(with_complete=True), exact=False)

    def complete_along(self, other: MarginalPoint) -> Arrow:
        """This point's complete information on the reduced form, by θ as it moves that form at `other`."""
        pairs = zip(self.swept(with_complete=True), other.reduced, strict=True)
        return self.objective.structure.map.pull_square(
            self._by_block([sweep.complete(False, reduced) for sweep, reduced in pairs])
        )

    def _score_sweeps(self, with_missing: bool) -> list[ScoreSweep]:
        self._kinds = (False, True) if with_missing else (False,)
        with np.errstate(all="ignore"):
            sweeps = [ScoreSweep(integrand, with_missing) for integrand in self.integrands(*self._kinds)]
        self._sweeps = list(sweeps)
        return sweeps

    @cached_property
    def _scored(self) -> list[ScoreSweep]:
        return self._score_sweeps(with_missing=False)

    def _by_theta(self, sweeps: Sequence[ScoreSweep]) -> Iterator[tuple[Index, Array]]:
        for sweep, (used, jacobian) in zip(sweeps, self.objective.slot_jacobians, strict=True):
            yield used, (sweep.jacobian @ jacobian).reshape(sweep.products.shape[0], len(used))

    def row_scores(self) -> Array:
        """Return the scores (n, q) of the rows, which must all be of one group."""
        objective, size = self.objective, len(self.theta)
        result = np.empty((sum(len(stratum.patterns.rows) for stratum in objective.strata), size))
        with np.errstate(all="ignore"):
            for integrand, by_slot in zip(self.integrands(), objective.slot_jacobians, strict=True):
                scores, jacobian, shares = pattern_scores(integrand, *by_slot, size)
                patterns = integrand.stratum.patterns
                result[patterns.rows] = ((scores * shares) @ jacobian).sum(0)[patterns.of_rows]
        return result

    def _summed(self, sweeps: Sequence[ScoreSweep], squares: Sequence[Array]) -> Array:
        result = np.zeros((len(self.theta), len(self.theta)))
        for (used, jacobian), square in zip(self._by_theta(sweeps), squares, strict=True):
            result[np.ix_(used, used)] += jacobian.T @ square @ jacobian
        return result / self.objective.size

    def _dense(self, matrix: Array, padded: bool = True) -> Dense:
        mapping = self.objective.structure.map
        return Dense(
            plus_diagonal(matrix, float(padded) * (mapping.owners < 0)), mapping.shared, len(mapping.offset)
        )

    @cached_property
    def hessian(self) -> Dense:
        self._scored = sweeps = self._score_sweeps(with_missing=True)
        missing = self._summed(sweeps, [sweep.missing() for sweep in sweeps])
        return self._dense(self._complete(sweeps, exact=True).dense() - missing, padded=False)

    @cached_property
    def information(self) -> Dense:
        """Estimated by the mean outer product of the rows' scores."""
        return self._dense(self._summed(self._scored, [sweep.products for sweep in self._scored]))

    @cached_property
    def steering(self) -> Dense:
        """A little of the complete information keeps it regular where rows are few."""
        return self._dense(self.information.matrix + 1e-3 * self.complete.dense(), padded=False)

    @cached_property
    def score_products(self) -> Dense:
        sweeps = self._scored
        if not sweeps[0].by_cluster:
            return self._dense(self._summed(sweeps, [sweep.meat for sweep in sweeps]))
        # A cluster's total spans strata, and groups too.
        numbers = np.unique(np.concatenate([ids for sweep in sweeps for ids, _ in sweep.by_cluster]))
        totals = np.zeros((len(numbers), len(self.theta)))
        for sweep, (used, jacobian) in zip(sweeps, self._by_theta(sweeps), strict=True):
            for ids, part in sweep.by_cluster:
                totals[np.ix_(np.searchsorted(numbers, ids), used)] += part.T @ jacobian
        return self._dense(totals.T @ totals * (len(numbers) / (len(numbers) - 1) / self.objective.size))


def pattern_scores(
    integrand: Integrand, used: Index, by_slot: Array, size: int
) -> tuple[Array, Array, Array]:
    """Return each pattern's scores in each class, (C, n, r), their Jacobian by θ, (C, r, q), and (C, n, 1),
    the posterior probabilities of the classes.
    """
    parts = (
        (chunk.posterior.scores(chunk.shares[0][:, None], None)[:, :, 0].mT, chunk.shares[0][..., None])
        for chunk in integrand.chunks(for_scores=True)
    )
    scores, shares = (np.concatenate(each, 1) for each in zip(*parts, strict=True))
    jacobian = np.zeros((len(scores), scores.shape[-1], size))
    jacobian[..., used] = np.concatenate([factor.jacobian @ by_slot for factor in integrand.factors], 1)
    return scores, jacobian, shares
