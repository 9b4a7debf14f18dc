"""Exploratory item factor analysis: efa() blocks under marginal ML."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from semkit.data.sample import Sample
from semkit.errors import IdentificationError, ModelError
from semkit.exploratory.blocks import factor_sets, rotated_table
from semkit.exploratory.echelon import echelon_table
from semkit.exploratory.methods import Request
from semkit.exploratory.rotated import Rotated
from semkit.exploratory.rotation import Search
from semkit.exploratory.solution import rotate
from semkit.exploratory.turning import require_rotatable
from semkit.graph.efa import Factors
from semkit.graph.table import ParameterTable
from semkit.marginal import family as marginal
from semkit.marginal.analysis import MarginalAnalysis
from semkit.marginal.families import Cumulative, Family, Guessing
from semkit.marginal.likelihood.objective import MarginalObjective
from semkit.marginal.solving.search import MarginalSolution
from semkit.messages import listing
from semkit.preparation import Job


@dataclass(frozen=True, eq=False, kw_only=True)
class RotatedItems(Rotated, MarginalAnalysis):
    solution: MarginalSolution
    unrotated: MarginalSolution

    def refit(self, sample: Sample) -> Self:
        draw = MarginalAnalysis.refit(replace(self, solution=self.unrotated), sample)
        if not (self.rotating and draw.solution.converged):
            return draw
        objective = _rotated_objective(self.table, draw)
        unaligned = replace(
            draw, solution=replace(draw.solution, objective=objective), unrotated=draw.solution
        )
        return unaligned.aligned_with(self)


def analyse(job: Job, factors: Factors, request: Request) -> RotatedItems:
    """The job's model is in plain syntax already."""
    if marginal.has_latent_products(job.syntax):
        raise ModelError("A product of latent variables does not go with efa(). Remove one of the two.")
    (table, sample, options, problems), families = marginal.prepare(job)
    options, sets = replace(options, rotation=request.name), factor_sets(table, factors, request)
    _require_responses(families, {item for s in sets for member in s.members for item in member.items})
    table, rotating = rotated_table(table, sets), [s for s in sets if s.rotation]
    objective, rough = marginal.objective_for(table, families, sample, options)
    require_rotatable(objective.structure, rotating)
    identified = echelon_table(table, sets, objective.structure.layout.observed, rough.moments.cov)
    fit = marginal.fitted(identified, families, sample, options, problems)
    solution = fit.solution
    searches: Sequence[Search] = ()
    if rotating and solution.converged:
        solution, searches = rotate(solution, _rotated_objective(table, fit), rotating)
    return RotatedItems(
        setting=fit.setting,
        solution=solution,
        input_problems=fit.input_problems,
        families=families,
        unrotated=fit.solution,
        sets=sets,
        searches=tuple(searches),
    )


def _require_responses(families: Mapping[str, Family], items: set[str]) -> None:
    if others := [y for y in families if y in items and not isinstance(families[y], Cumulative | Guessing)]:
        raise ModelError(
            f"A rotation works on standardized loadings, which {listing(others)} do not have under their "
            "family. Make them ordinal, or fit a confirmatory model."
        )


def _rotated_objective(table: ParameterTable, fit: MarginalAnalysis) -> MarginalObjective:
    """The function that the identified model's fit maximised, in the rotated table's parameters."""
    solution = fit.solution
    if solution.runaways or solution.edges:
        names = tuple(fit.table.name(row) for row in solution.runaways)
        raise IdentificationError(
            "The factors cannot be rotated: the solution lies at the edge of what is possible"
            f"{f', with infinite values for {listing(names)}' if names else ''}. That often means too many "
            "factors, or one that rests on one or two items. Extract fewer.",
            names,
        )
    objective, _ = marginal.objective_for(table, fit.families, fit.sample, fit.options)
    return replace(objective, fineness=solution.objective.fineness)
