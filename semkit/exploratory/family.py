"""The family of moment structures with efa() blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from semkit.algebra.dense import Array
from semkit.data.sample import Sample
from semkit.errors import DataError, OptionError
from semkit.estimation.catalogue import DISCREPANCIES
from semkit.estimation.objective import MomentObjective
from semkit.estimation.setting import Setting
from semkit.estimation.solution import MomentSolution
from semkit.estimation.solve import solve
from semkit.exploratory.blocks import Factors, FactorSet, factor_sets, factors_in, rotated_table, without_efa
from semkit.exploratory.echelon import echelon_table
from semkit.exploratory.methods import read_request
from semkit.exploratory.report import heywood_cases, rotation_problems, rotation_sections, rotation_sentences
from semkit.exploratory.rotation import Search
from semkit.exploratory.solution import aligned, rotate, solution_at
from semkit.exploratory.turning import require_rotatable
from semkit.graph.table import ParameterTable
from semkit.inference.analysis import Analysis, on_first_use
from semkit.inference.moments import MomentAnalysis
from semkit.lisrel.structure import State, compile_model
from semkit.messages import Problem, Section, WriteUp
from semkit.options import Options
from semkit.preparation import Job, prepare


@dataclass(frozen=True, eq=False)
class RotatedAnalysis(MomentAnalysis):
    unrotated: MomentSolution  # Of the identified model, which is the one to refit
    factors: Factors
    sets: tuple[FactorSet, ...]
    searches: tuple[Search, ...]  # One for each set that is rotated

    @on_first_use
    def problems(self) -> tuple[Problem, ...]:
        if self.unrotated.converged and not self.solution.converged:
            return (*rotation_problems(self.table, self.sets, self.searches), *self.input_problems)
        return MomentAnalysis.problems.func(self)

    def solution_problems(self) -> Iterable[Problem]:
        yield from heywood_cases(self.state, self.sets)
        yield from super().solution_problems()
        yield from rotation_problems(self.table, self.sets, self.searches)

    def sections(self) -> Iterator[Section]:
        return rotation_sections(self, self.sets, self.searches)

    def write_up(self) -> WriteUp:
        return WriteUp(list(rotation_sentences(self.sets)))

    def unscaled_factors(self, block: int) -> set[str]:
        """Only a bifactor rotation's general factor is one of all its items."""
        return {
            factor
            for members, rotation in self.sets
            for member in members
            if rotation and member.block == block
            for factor in member.factors[rotation.general :]
        }

    def restated(self, table: ParameterTable, sample: Sample, options: Options) -> RotatedAnalysis:
        return _analyse(table, sample, options, [], self.factors)

    def aligned_with(self, other: Analysis) -> RotatedAnalysis:
        rotating = [s for s in self.sets if s.rotation]
        if not rotating:
            return self
        own = self.unrotated.structure.at(self.unrotated.point.theta[None])
        theta = aligned(own, other.state, rotating)[0]
        if np.isnan(theta).any():
            raise DataError("One fit cannot be rotated to match the first. Try fewer factors, or a target.")
        return replace(self, solution=solution_at(theta, self.unrotated, self.solution.objective, rotating))

    @property
    def identified(self) -> MomentSolution:
        return self.unrotated

    def reported(self, draws: State) -> Array:
        rotating = [s for s in self.sets if s.rotation]
        return aligned(draws, self.state, rotating) if rotating else draws.theta


def applies(job: Job) -> bool:
    asked = job.options.rotation is not None or job.options.rotation_args is not None
    return asked or any(statement.efa is not None for statement in job.syntax.statements)


def analyse(job: Job) -> RotatedAnalysis:
    factors = factors_in(job.syntax)
    if not factors:
        raise OptionError(
            "rotation= and rotation_args= apply to efa() blocks, and the model has none. Remove them, or "
            'mark the factors, as in efa("a")*f1 + efa("a")*f2 =~ x1 + x2 + x3 + x4 + x5.'
        )
    if job.options.effect_coding:
        raise OptionError("effect_coding does not go with efa(), whose factors have variance 1. Remove it.")
    request = read_request(job.options)
    table, sample, options, problems = prepare(job._replace(syntax=without_efa(job.syntax)))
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
    return RotatedAnalysis(setting, solution, found, unrotated, factors, sets, tuple(searches))
