"""The fit of a bootstrap draw, from the solution for the rows that it was drawn from."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from semkit.data.design import label_text
from semkit.data.sample import Sample
from semkit.errors import DataError, IdentificationError
from semkit.estimation.signs import aligned
from semkit.lisrel.structure import compile_model
from semkit.marginal.families import Family
from semkit.marginal.likelihood.objective import MarginalObjective, MarginalPoint
from semkit.marginal.likelihood.strata import strata_of
from semkit.marginal.sample import empty_categories, pairwise_moments
from semkit.marginal.solving.descent import Descent, definite_hessian
from semkit.marginal.solving.restarts import best_of, solved
from semkit.marginal.solving.search import MarginalSolution, Search
from semkit.marginal.solving.start import fading_markers, first_point, rough_moments


def with_own_moments(sample: Sample) -> Sample:
    """A draw comes with the fit's moments, but is to be standardized by its own."""
    moments = [pairwise_moments(cases.values, cases.weights)[:2] for cases in sample.cases]
    mean, cov = (np.array(each) for each in zip(*moments, strict=True))
    parts = {
        name: (mean[:, i], cov[:, i, i])
        for i, name in enumerate(sample.variables)
        if name in sample.part_moments
    }
    return replace(sample, mean=mean, cov=cov, part_moments={**sample.part_moments, **parts})


def refitted(
    fit: MarginalSolution, families: Mapping[str, Family], draw: Sample, max_iter: int
) -> MarginalSolution:
    """The search starts on the rule that sufficed for the fit, and factors keep the fit's directions."""
    _require_categories(draw)
    table, observed = fit.structure.table, fit.structure.layout.observed
    rough = rough_moments(observed, families, draw, len(table.roles) // len(draw.cases))
    structure = compile_model(table, observed, rough.moments)
    strata = strata_of(structure, families, draw, draw.cases)
    objective = MarginalObjective(structure, strata, rough.moments, fit.objective.fineness)
    solution = continued(fit, origin := first_point(objective, rough), max_iter)
    # Other starts would lose track of which class is which.
    if objective.classes == 1 and (not solution.converged or fading_markers(origin, solution.point)):
        coarse = replace(objective, fineness=objective.fineness._replace(level=0))
        with suppress(IdentificationError):
            solution = best_of([solution, solved(coarse, rough, max_iter)])
    return replace(solution, point=aligned(solution.objective, solution.point, fit.point.state))


def continued(fit: MarginalSolution, origin: MarginalPoint, max_iter: int) -> MarginalSolution:
    """Search from the fit's estimates and Hessian. `origin` is a sound point of the draw's objective."""
    start = Descent(origin.objective(fit.point.theta), definite_hessian(fit.point))
    return Search(origin, max_iter).finished(start)


def _require_categories(draw: Sample) -> None:
    for name, labels in draw.categories.items():
        if empty := empty_categories(draw, name, draw.cases):
            raise DataError(f"{name} has no case in category {label_text(labels[empty[0]])}.")
