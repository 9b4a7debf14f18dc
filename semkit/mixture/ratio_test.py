"""The bootstrap likelihood-ratio test of a number of classes against more."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array
from semkit.algebra.threads import threads_for
from semkit.data.sample import Cases
from semkit.errors import SemkitError
from semkit.marginal.solving.search import Search
from semkit.mixture.analysis import MixtureAnalysis
from semkit.mixture.replay import Replay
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


def ratio_test(null: MixtureAnalysis, larger: MixtureAnalysis, most: int, seed: int) -> RatioTest:
    """Draw until ENOUGH statistics reach the data's, or `most` are drawn (Besag and Clifford, 1991)."""
    statistic, max_iter = 2 * (larger.measures["logl"] - null.measures["logl"]), null.options.max_iter
    refits = (
        _Refit(null.replay(), null.sample.variables, max_iter, _NULL_STARTS, null.solution.point.theta),
        _Refit(larger.replay(), larger.sample.variables, max_iter, larger.options.starts or 1, None),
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


def _statistic(null: _Refit, larger: _Refit, _: range, generator: np.random.Generator) -> float:
    with threads_for(len(null.names)):
        try:
            values = null.replay.draw(generator)
            gain = larger.loglik(values, generator) - null.loglik(values, generator)
            return float(np.maximum(2 * gain, 0))
        except SemkitError, np.linalg.LinAlgError:
            return math.nan
