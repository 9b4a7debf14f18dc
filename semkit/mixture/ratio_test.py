"""The bootstrap likelihood-ratio test of a number of classes against more."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array
from semkit.algebra.threads import threads_for
from semkit.data.sample import Cases, Sample
from semkit.errors import SemkitError
from semkit.marginal.families import Family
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


class _Refit(NamedTuple):
    """What it takes to fit a model to a draw. The data's first point and units serve all draws."""

    objective: MarginalObjective
    families: Mapping[str, Family]
    sample: Sample
    origin: Array
    max_iter: int
    starts: int
    known: Array | None  # The values that the draws come from

    @classmethod
    def of(cls, fit: MixtureAnalysis, starts: int, known: Array | None) -> _Refit:
        objective, rough = objective_for(fit.table, fit.families, fit.sample, fit.options)
        origin = first_point(objective, rough).theta
        return cls(objective, fit.families, fit.sample, origin, fit.options.max_iter, starts, known)

    def loglik(self, values: Mapping[str, Array], generator: np.random.Generator) -> float:
        """The highest that is found. Duplicate classes and flat ridges, common under the null, count."""
        names = self.sample.variables
        cases = Cases(np.array([values[name] for name in names]), np.zeros(len(names)))
        strata = strata_of(self.objective.structure, self.families, self.sample, [cases])
        objective = replace(self.objective, strata=strata)
        origin, found = objective(self.origin), []
        if self.known is not None:
            found.append(Search(origin, self.max_iter).neared(objective(self.known)))
        if strata[0].patterns.classes > 1:
            search = MixtureSearch(origin, self.max_iter, int(generator.integers(2**63)))
            found += search.highest(self.starts)
        return max((-objective.size * float(each.point.value) for each in found), default=math.nan)


def ratio_test(null: MixtureAnalysis, larger: MixtureAnalysis, most: int, seed: int) -> RatioTest:
    """Draw until ENOUGH statistics reach the data's, or `most` are drawn (Besag and Clifford, 1991)."""
    statistic = 2 * (larger.measures["logl"] - null.measures["logl"])
    model = Frozen(null.solution.structure, null.state.values, null.families, null.sample)
    refits = (
        _Refit.of(null, _NULL_STARTS, null.solution.point.theta),
        _Refit.of(larger, larger.options.starts or 1, None),
    )
    seeds, draws = np.random.default_rng([seed, len(larger.shares)]), np.empty(0)
    while len(draws) < most and (draws >= statistic - _TIE).sum() < ENOUGH:
        batches = in_batches(min(max(ENOUGH, len(draws) // 2), most - len(draws)), 1)
        found = run_tasks(partial(_statistic, model, *refits), batches, int(seeds.integers(2**63)), "draw")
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


def _statistic(
    model: Frozen, null: _Refit, larger: _Refit, _: range, generator: np.random.Generator
) -> float:
    with threads_for(len(model.sample.variables)):
        try:
            values = null_draw(model, generator)
            return float(
                np.maximum(2 * (larger.loglik(values, generator) - null.loglik(values, generator)), 0)
            )
        except SemkitError, np.linalg.LinAlgError:
            return math.nan
