"""What a parametric bootstrap needs of a mixture: draws from the fit, and its model on a draw."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array
from semkit.data.sample import Cases
from semkit.marginal.analysis import MarginalAnalysis
from semkit.marginal.family import objective_for
from semkit.marginal.fitted.frozen import Frozen
from semkit.marginal.fitted.simulation import drawn_like
from semkit.marginal.likelihood.objective import MarginalObjective
from semkit.marginal.likelihood.strata import strata_of
from semkit.marginal.solving.start import first_point
from semkit.mixture.search import MixtureSearch


class Replay(NamedTuple):
    """All of it goes to other processes."""

    draw: Callable[[np.random.Generator], Mapping[str, Array]]
    objective_on: Callable[[Cases], MarginalObjective]
    origin: Array  # The data's first point, which with their units serves all draws
    search: type[MixtureSearch]

    @classmethod
    def of(cls, fit: MarginalAnalysis) -> Replay:
        objective, rough = objective_for(fit.table, fit.families, fit.sample, fit.options)
        on = partial(_objective_on, objective, fit.frozen)
        return cls(partial(null_draw, fit.frozen), on, first_point(objective, rough).theta, MixtureSearch)


def _objective_on(objective: MarginalObjective, model: Frozen, cases: Cases) -> MarginalObjective:
    return replace(objective, strata=strata_of(objective.structure, model.families, model.sample, [cases]))


def null_draw(model: Frozen, generator: np.random.Generator) -> dict[str, Array]:
    """New responses for the fitted rows, which keep their covariates and their gaps."""
    cases, names = model.sample.cases[0], model.sample.variables
    rows = cases.copies()
    drawn, gaps = drawn_like(model, 0, rows, generator), np.isnan(cases.values[:, rows])
    return {name: np.where(gap, np.nan, drawn[name]) for name, gap in zip(names, gaps, strict=True)}
