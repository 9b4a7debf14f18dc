"""Minus the log-likelihood per person of a hidden chain, with its exact derivatives.

Forward-backward gives the expected number of times that each pattern of each stratum occurs in each state.
With those as weights, the ordinary sweeps give the gradient (Fisher's identity) and the complete information.
"""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semkit.algebra.arrow import Dense
from semkit.algebra.dense import Array, Index
from semkit.data.sample import Cases
from semkit.marginal.likelihood.objective import MarginalObjective, MarginalPoint, pattern_scores
from semkit.marginal.likelihood.patterns import Patterns
from semkit.marginal.likelihood.sweep import Sweep
from semkit.markov.chain import forward_backward, score_moments, viterbi
from semkit.markov.steps import ANSWERS, Stacker, Step, distinct_persons

_CHUNK = 2**21  # Numbers in the posterior of one chunk of persons
_SCORE_CHUNK = 2**17  # Numbers in the scores that are carried along
_LEAST_PERSONS = 64
_IMPOSSIBLE = 1e-100  # The least probability of a move, so that every state can be reached


@dataclass(frozen=True, eq=False)
class MarkovObjective(MarginalObjective):
    _: KW_ONLY
    stacker: Stacker
    persons: Patterns
    steps: tuple[Step, ...]

    @cached_property
    def size(self) -> float:
        return float(self.persons.weights.sum())

    def __call__(self, theta: Array) -> MarkovPoint:
        return MarkovPoint(self, theta)

    def on_rows(self, cases: Cases) -> MarkovObjective:
        """The same model for other rows of the panel's columns."""
        panel = self.stacker.panel
        return self.on(distinct_persons(cases, (*panel.answers, *panel.covariates)))

    def on(self, persons: Patterns) -> MarkovObjective:
        """The same model for other persons."""
        strata, steps = self.stacker(persons)
        return replace(self, strata=strata, rules=None, persons=persons, steps=steps)


class Smoothed(NamedTuple):
    """A chunk of n persons."""

    persons: slice
    loglik: Array  # (S, n), without what the steps' values were scaled by
    chances: list[Array]  # (S, C, D, n) for each step


class Scores(NamedTuple):
    by_person: Array  # (n, q)
    complete: Array  # (q, q), the weighted sum of the expected products of the complete data's scores


class MarkovPoint(MarginalPoint):
    objective: MarkovObjective

    @cached_property
    def _densities(self) -> tuple[list[Array], dict[int, Array]]:
        """Each stratum's values (S, C, patterns), and the logs (S, patterns) of what any were scaled by."""
        moves = {step.stratum for step in self.objective.steps if step.is_move}
        tables, scales = [], {}
        with np.errstate(all="ignore"):
            for number, integrand in enumerate(self.integrands()):
                parts = zip(*((chunk.shares, chunk.loglik) for chunk in integrand.chunks()), strict=True)
                shares, logs = (np.concatenate(part, -1) for part in parts)
                if number in moves:
                    shares = np.maximum(shares * np.exp(logs)[:, None], _IMPOSSIBLE)
                else:
                    scales[number] = logs
                tables.append(shares)
        return tables, scales

    def step_values(self, persons: slice) -> list[Array]:
        """(S, C, D, n or 1) for each step: the probabilities of the states, or the scaled densities."""
        return [self._densities[0][s.stratum].take(s.among(persons), -1) for s in self.objective.steps]

    def smoothed(self, most: int = _CHUNK) -> Iterator[Smoothed]:
        """Yield the posterior, for at most so many persons at a time."""
        batch, states, _ = self._densities[0][ANSWERS].shape
        width = batch * states * sum(len(step.patterns) for step in self.objective.steps)
        for persons in self.objective.persons.chunks(max(min(most, _CHUNK // width), _LEAST_PERSONS)):
            with np.errstate(all="ignore"):
                chunk = Smoothed(persons, *forward_backward(self.step_values(persons)))
            yield chunk

    def posterior(self) -> Array:
        """Return the probabilities of the states, (T, C, n)."""
        waves = [i for i, step in enumerate(self.objective.steps) if step.stratum == ANSWERS]
        return np.concatenate([[chunk.chances[i][0, :, 0] for i in waves] for chunk in self.smoothed()], -1)

    def row_logliks(self) -> Array:
        """Return the log-likelihood of each row that the persons were made from."""
        scales, total = self._densities[1], np.concatenate([chunk.loglik[0] for chunk in self.smoothed()])
        for step in (step for step in self.objective.steps if step.stratum in scales):
            total = total + scales[step.stratum][0, step.patterns[0]]
        return total[self.objective.persons.of_rows]

    def row_scores(self) -> Array:
        return self._scores.by_person[self.objective.persons.of_rows]

    def expected_answers(self) -> Array:
        """Return how often each pattern of one wave's answers was given in each state, (C, patterns)."""
        return np.asarray(self._expected[1][ANSWERS][0])

    def paths(self) -> Index:
        """Return the most probable paths, (T, n)."""
        states = viterbi([values[0] for values in self.step_values(slice(None))])
        return np.broadcast_to(states, (self.objective.stacker.panel.waves, states.shape[1]))

    @cached_property
    def _expected(self) -> tuple[Array, list[Array]]:
        """The log-likelihood (S,), and each stratum's expected counts (S, C, patterns)."""
        tables, scales = self._densities
        with np.errstate(all="ignore"):
            loglik = np.sum([x @ self.objective.strata[i].patterns.weights for i, x in scales.items()], 0)
        counts = [np.zeros_like(table) for table in tables]
        for persons, logliks, chances in self.smoothed():
            weights = self.objective.persons.weights[persons]
            loglik = loglik + logliks @ weights
            terms: dict[int, list[tuple[Index, Array]]] = {}
            for step, chance in zip(self.objective.steps, chances, strict=True):
                at = step.among(persons)
                weighted = chance * weights if at.shape[1] > 1 else chance @ weights[:, None]
                terms.setdefault(step.stratum, []).append((at.ravel(), weighted.reshape(-1, at.size)))
            for stratum, own in terms.items():
                at, weighted = (np.concatenate(part, -1) for part in zip(*own, strict=True))
                total = counts[stratum]
                total += np.reshape([np.bincount(at, row, total.shape[-1]) for row in weighted], total.shape)
        return loglik, counts

    @cached_property
    def value(self) -> Array:
        total = self._expected[0] / -self.objective.size
        return np.reshape(np.where(np.isfinite(total), total, np.nan), self.theta.shape[:-1])

    @property
    def _shares(self) -> list[Array]:
        pairs = zip(self._expected[1], self.objective.strata, strict=True)
        return [counts / stratum.patterns.weights for counts, stratum in pairs]

    def swept(self, with_complete: bool = False, shares: Sequence[Array] | None = None) -> list[Sweep]:
        sweeps = super().swept(with_complete, self._shares if shares is None else shares)
        for sweep in sweeps[ANSWERS + 1 :]:  # A state's size is the number of answers given in it.
            sweep.sizes = np.zeros_like(sweep.sizes)
        return sweeps

    @cached_property
    def _scores(self) -> Scores:
        objective, size, states = self.objective, len(self.theta), len(self.state.values)
        by_person, complete = [], np.zeros((size, size))
        with np.errstate(all="ignore"):
            tables = [
                pattern_scores(integrand, *by_slot, size)
                for integrand, by_slot in zip(self.integrands(), objective.slot_jacobians, strict=True)
            ]
            for persons, _, chances in self.smoothed(_SCORE_CHUNK // (size * states)):
                steps = (
                    (chance[0], tables[s.stratum][0][:, s.among(persons)], tables[s.stratum][1])
                    for s, chance in zip(objective.steps, chances, strict=True)
                )
                scores, products = score_moments(steps, objective.persons.weights[persons], states, size)
                by_person.append(scores)
                complete += products
        return Scores(np.concatenate(by_person), complete)

    def _mean_products(self, scores: Array, weights: Array | float) -> Array:
        return np.asarray(scores.T * weights @ scores / self.objective.size)

    @cached_property
    def hessian(self) -> Dense:
        """The complete information less the posterior variance of the complete scores (Louis, 1982)."""
        with np.errstate(all="ignore"):
            sweeps = [Sweep(*pair) for pair in zip(self.integrands(True), self._shares, strict=True)]
        known = self._mean_products(self._scores.by_person, self.objective.persons.weights)
        missing = self._scores.complete / self.objective.size - known
        return self._dense(self._complete(sweeps, exact=True).dense() - missing, padded=False)

    @cached_property
    def information(self) -> Dense:
        return self._dense(self._mean_products(self._scores.by_person, self.objective.persons.weights))

    @cached_property
    def score_products(self) -> Dense:
        persons, scores = self.objective.persons, self._scores.by_person
        if persons.clusters is None:
            return self._dense(self._mean_products(scores, persons.squares))
        starts = np.flatnonzero(np.diff(persons.clusters, prepend=-1))
        totals = np.add.reduceat(scores * persons.weights[:, None], starts)
        return self._dense(self._mean_products(totals, len(totals) / (len(totals) - 1)))
