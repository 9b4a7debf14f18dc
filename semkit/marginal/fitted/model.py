"""A fit's likelihood on other rows, and rows drawn from the fit.

The expected information has no closed form under links, so it is averaged over such rows. The fitted rows
would be cheaper, but tests that rest on their Hessian or their own scores reject a true model far too often.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Index, in_proportion
from semkit.data.sample import Cases, Sample
from semkit.lisrel.structure import Structure
from semkit.marginal.fitted.frozen import Frozen
from semkit.marginal.fitted.simulation import drawn_like
from semkit.marginal.likelihood.integration import Fineness
from semkit.marginal.likelihood.objective import MarginalObjective, MarginalPoint
from semkit.marginal.likelihood.strata import strata_of

_ROWS = (80_000, 40_000, 20_000, 10_000)  # By the depth of the integrals, each of which multiplies the cost
_EVENTS = 2_000  # Drawn answers other than a variable's commonest
_MOST_TIMES, _MOST_VALUES = 8, 2**24
_LEAST_ROWS = 4_000  # In a group


@dataclass(frozen=True, eq=False)
class FittedModel:
    point: MarginalPoint
    frozen: Frozen

    def objective_on(self, structure: Structure, cases: Sequence[Cases]) -> MarginalObjective:
        """The fit's objective, for its own or a freer model, and for any rows of each group."""
        strata = strata_of(structure, self.frozen.families, self.frozen.sample, cases)
        return replace(self.point.objective, structure=structure, strata=strata, rules=None)

    def roughly_on(self, structure: Structure, cases: Sequence[Cases]) -> MarginalObjective:
        """In many dimensions the coarsest rule errs by less than draws do, at a tenth of the cost."""
        objective = self.objective_on(structure, cases)
        return replace(objective, fineness=Fineness(0)) if objective.depth > 2 else objective

    def draw(self, group: int, rows: Index, generator: np.random.Generator) -> Mapping[str, Array]:
        """Return new values (n,) of every variable for these fitted rows, which keep their covariates."""
        return drawn_like(self.frozen, group, rows, generator)

    def drawn(self, depth: int) -> list[Cases]:
        """Return many rows of each group, with its covariates, gaps and total weight. The seed is fixed."""
        sample, generator = self.frozen.sample, np.random.default_rng(0)
        result, total = [], _rows_to_draw(sample, self.frozen.families, depth)
        for group, (cases, size) in enumerate(zip(sample.cases, sample.nobs, strict=True)):
            count = max(round(total * size / sample.total), _LEAST_ROWS)
            rows = _rows_like(cases, count, generator)
            drawn = self.draw(group, rows, generator)
            values = np.where(np.isnan(cases.values[:, rows]), np.nan, [drawn[x] for x in sample.variables])
            result.append(Cases(values, np.zeros(len(values)), np.full(count, size / count)))
        return result


def _rows_to_draw(sample: Sample, linked: Collection[str], depth: int) -> float:
    """More than usual for a large sample, whose small parts can be tested too, and for a rare outcome."""
    usual, wanted = _ROWS[min(depth, len(_ROWS) - 1)], sample.total
    for i in (i for i, name in enumerate(sample.variables) if name in linked):
        counts = pd.Series(np.concatenate([cases.values[i] for cases in sample.cases])).value_counts()
        wanted = max(wanted, _EVENTS * counts.sum() / max(counts.sum() - counts.max(), 1))
    return max(usual, min(wanted, _MOST_TIMES * usual, _MOST_VALUES / len(sample.variables)))


def _rows_like(cases: Cases, count: int, generator: np.random.Generator) -> Index:
    """Repeat each row as nearly by its weight as can be.

    Their order is shuffled, since it may be periodic.
    """
    order = generator.permutation(cases.values.shape[1])
    weights = np.ones(len(order)) if cases.weights is None else cases.weights[order]
    return np.sort(order[in_proportion(weights, count)])
