"""The bootstrap likelihood-ratio test of a number of classes against more."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array
from semkit.algebra.threads import threads_for
from semkit.data.sample import Cases
from semkit.errors import SemkitError
from semkit.marginal.family import objective_for
from semkit.marginal.frozen import Frozen
from semkit.marginal.objective import MarginalObjective
from semkit.marginal.search import Search
from semkit.marginal.simulation import drawn_given
from semkit.marginal.start import first_point
from semkit.marginal.strata import strata_of
from semkit.mixture.analysis import MixtureAnalysis
from semkit.mixture.search import MixtureSearch
from semkit.tasks import in_batches, run_tasks

ENOUGH = 10  # Draws that reach the statistic, after which more would only refine a large p-value
_NULL_STARTS = 5  # Besides the values that the draw came from
_TIE = 1e-2  # The searches' precision in twice the log-likelihood


class RatioTest(NamedTuple):
    statistic: float
    pvalue: float
    draws: Array  # The statistic of each draw, NaN for one that failed

    @property
    def failed(self) -> int:
        return int(np.isnan(self.draws).sum())


class Replay(NamedTuple):
    """What it takes to draw from a fit, and to fit its model to a draw. All of it goes to other processes."""

    draw: Callable[[np.random.Generator], Mapping[str, Array]]
    objective_on: Callable[[Cases], MarginalObjective]
    origin: Array  # The data's first point, which with their units serves all draws
    search: type[MixtureSearch]

    @classmethod
    def of(cls, fit: MixtureAnalysis) -> Replay:
        objective, rough = objective_for(fit.table, fit.families, fit.sample, fit.options)
        on = partial(_objective_on, objective, fit.frozen)
        return cls(partial(null_draw, fit.frozen), on, first_point(objective, rough).theta, MixtureSearch)


def _objective_on(objective: MarginalObjective, model: Frozen, cases: Cases) -> MarginalObjective:
    return replace(objective, strata=strata_of(objective.structure, model.families, model.sample, [cases]))


class _Refit(NamedTuple):
    replay: Replay
    names: Sequence[str]
    max_iter: int
    starts: int
    known: Array | None  # The values that the draws come from

    def loglik(self, values: Mapping[str, Array], generator: np.random.Generator) -> float:
        """The highest that is found. Duplicate classes and flat ridges, common under the null, count."""
        cases = Cases(np.array([values[name] for name in self.names]), np.zeros(len(self.names)))
        objective = self.replay.objective_on(cases)
        origin, found = objective(self.replay.origin), []
        if self.known is not None:
            found.append(Search(origin, self.max_iter).neared(objective(self.known)))
        if objective.classes > 1:
            search = self.replay.search(origin, self.max_iter, int(generator.integers(2**63)))
            found += search.highest(self.starts)
        return max((each.point.loglik for each in found), default=math.nan)


def ratio_test[A: MixtureAnalysis](
    null: A, larger: A, most: int, seed: int, replay: Callable[[A], Replay]
) -> RatioTest:
    """Draw until ENOUGH statistics reach the data's, or `most` are drawn (Besag and Clifford, 1991)."""
    statistic, max_iter = 2 * (larger.measures["logl"] - null.measures["logl"]), null.options.max_iter
    refits = (
        _Refit(replay(null), null.sample.variables, max_iter, _NULL_STARTS, null.solution.point.theta),
        _Refit(replay(larger), larger.sample.variables, max_iter, larger.options.starts or 1, None),
    )
    seeds, draws = np.random.default_rng([seed, len(larger.shares)]), np.empty(0)
    while len(draws) < most and (draws >= statistic - _TIE).sum() < ENOUGH:
        batches = in_batches(min(max(ENOUGH, len(draws) // 2), most - len(draws)), 1)
        found = run_tasks(partial(_statistic, *refits), batches, int(seeds.integers(2**63)), "draw")
        draws = np.append(draws, found)
    return sequential(statistic, draws)


def sequential(statistic: float, draws: Array) -> RatioTest:
    """Stop at the very draw that is enough, however many more its round had."""
    reached = np.cumsum(draws >= statistic - _TIE)
    draws = draws[: np.searchsorted(reached, ENOUGH) + 1]
    sound = int(np.isfinite(draws).sum())
    pvalue = ENOUGH / sound if reached[-1] >= ENOUGH else (reached[-1] + 1) / (sound + 1)
    return RatioTest(statistic, float(pvalue) if 2 * sound > len(draws) else math.nan, draws)


def null_draw(model: Frozen, generator: np.random.Generator) -> dict[str, Array]:
    """New responses for the fitted rows, which keep their covariates and their gaps."""
    cases, names = model.sample.cases[0], model.sample.variables
    values = cases.values + cases.origin[:, None]
    if cases.frequency is not None:
        values = values.repeat(cases.frequency.astype(np.intp), axis=1)
    given = {x: values[names.index(x)] for x in model.roles(0).covariates}
    drawn = drawn_given(model, 0, given, values.shape[1], generator)
    return {
        name: np.where(np.isnan(own), np.nan, drawn[name]) for name, own in zip(names, values, strict=True)
    }


def _statistic(null: _Refit, larger: _Refit, _: range, generator: np.random.Generator) -> float:
    with threads_for(len(null.names)):
        try:
            values = null.replay.draw(generator)
            return float(
                np.maximum(2 * (larger.loglik(values, generator) - null.loglik(values, generator)), 0)
            )
        except SemkitError, np.linalg.LinAlgError:
            return math.nan
