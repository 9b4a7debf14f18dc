"""The family of models with efa() blocks."""

from dataclasses import dataclass, replace

from semkit.algebra.dense import Array
from semkit.data.sample import Sample
from semkit.errors import OptionError
from semkit.estimation.catalogue import DISCREPANCIES
from semkit.estimation.objective import MomentObjective
from semkit.estimation.setting import Setting
from semkit.estimation.solution import MomentSolution
from semkit.estimation.solve import solve
from semkit.exploratory import linked
from semkit.exploratory.blocks import factor_sets, rotated_table
from semkit.exploratory.echelon import echelon_table
from semkit.exploratory.methods import read_request
from semkit.exploratory.rotated import Rotated
from semkit.exploratory.rotation import Search
from semkit.exploratory.solution import aligned, rotate
from semkit.exploratory.turning import require_rotatable
from semkit.graph.efa import Factors, factors_in, without_efa
from semkit.graph.table import ParameterTable
from semkit.inference.moments import MomentAnalysis
from semkit.lisrel.structure import State, compile_model
from semkit.marginal import family as marginal
from semkit.messages import Problem
from semkit.options import Options
from semkit.preparation import Job, prepare


@dataclass(frozen=True, eq=False, kw_only=True)
class RotatedAnalysis(Rotated, MomentAnalysis):
    solution: MomentSolution
    unrotated: MomentSolution
    factors: Factors

    @property
    def identified(self) -> MomentSolution:
        return self.unrotated

    def reported(self, draws: State) -> Array:
        return aligned(draws, self.state, self.rotating) if self.rotating else draws.theta

    def restated(self, table: ParameterTable, sample: Sample, options: Options) -> RotatedAnalysis:
        return _analyse(table, sample, options, [], self.factors)


def applies(job: Job) -> bool:
    asked = job.options.rotation is not None or job.options.rotation_args is not None
    return asked or any(statement.efa is not None for statement in job.syntax.statements)


def analyse(job: Job) -> Rotated:
    factors = factors_in(job.syntax)
    if not factors:
        raise OptionError(
            "rotation= and rotation_args= apply to efa() blocks, and the model has none. Remove them, or "
            'mark the factors, as in efa("a")*f1 + efa("a")*f2 =~ x1 + x2 + x3 + x4 + x5.'
        )
    if job.options.effect_coding:
        raise OptionError("effect_coding does not go with efa(), whose factors have variance 1. Remove it.")
    request, job = read_request(job.options), job._replace(syntax=without_efa(job.syntax))
    if marginal.applies(job):
        return linked.analyse(job, factors, request)
    table, sample, options, problems = prepare(job)
    return _analyse(table, sample, replace(options, rotation=request.name), problems, factors)


def _analyse(
    table: ParameterTable, sample: Sample, options: Options, problems: list[Problem], factors: Factors
) -> RotatedAnalysis:
    sets = factor_sets(table, factors, read_request(options))
    table, rotating = rotated_table(table, sets), [s for s in sets if s.rotation]
    setting = Setting.of(table, sample, options)
    discrepancy = DISCREPANCIES[options.discrepancy](setting)
    rotated, identified = (
        MomentObjective(compile_model(form, sample.variables, discrepancy.joint, sample.given), discrepancy)
        for form in (table, echelon_table(table, sets, sample.variables, discrepancy.joint.cov))
    )
    require_rotatable(rotated.structure, rotating)
    solution = unrotated = solve(identified, setting.count(table), options.max_iter)
    searches: list[Search] = []
    if rotating and unrotated.converged:
        solution, searches = rotate(unrotated, rotated, rotating)
    found = (*sample.problems, *problems)
    return RotatedAnalysis(
        setting=setting,
        solution=solution,
        input_problems=found,
        unrotated=unrotated,
        sets=sets,
        searches=tuple(searches),
        factors=factors,
    )
