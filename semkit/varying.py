"""The family of models in which data() gives each row its own parameters."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from semkit.data.coding import CodedRows
from semkit.data.definitions import Use, column_mean, sample_with_definitions, with_rough_moments
from semkit.data.sample import Sample
from semkit.errors import IdentificationError, ModelError
from semkit.estimation.setting import Setting as SampleSetting
from semkit.estimation.signs import aligned
from semkit.estimation.solution import MomentSolution
from semkit.estimation.solve import solve, solve_from
from semkit.estimation.varying import Varying, VaryingObjective
from semkit.estimators import Facts, refuse_conflicts, resolve_rowwise, rowwise_conflicts
from semkit.graph.blocks import Block
from semkit.graph.build import refuse_unsupported
from semkit.graph.paths import arrow
from semkit.graph.table import ParameterTable
from semkit.inference.analysis import Analysis
from semkit.inference.measures import likelihood_measures
from semkit.inference.normal_scores import normal_scores
from semkit.inference.scoring import Request, Scores
from semkit.inference.varying_rows import VaryingRows
from semkit.lisrel.structure import compile_model
from semkit.messages import Problem, Section, WriteUp, listing
from semkit.options import Options
from semkit.preparation import Inputs, Job, read, tabulate
from semkit.syntax.statements import Setting, spelled

AT_THE_MEANS = Problem(
    "data() gives each row its own parameters. Their estimates, the standardized values, R-square and the "
    "implied moments are shown at the means of those columns.",
    serious=False,
)


@dataclass(frozen=True, eq=False)
class VaryingAnalysis(Analysis):
    solution: MomentSolution
    uses: Sequence[Use]

    why_no_moments = "data() gives each row its own"
    moments_note = "at the means of the data() columns"

    def fit_measures(self) -> dict[str, float]:
        likelihood = self.solution.discrepancy.likelihood
        assert likelihood is not None
        loglik = likelihood.saturated_loglik() - float(self.sample.nobs @ self.solution.point.misfit.value)
        return likelihood_measures(loglik, self.sandwich, self.sample.total)

    def score_rows(self, rows: CodedRows, request: Request) -> Scores:
        return normal_scores(self.state, self.sample, rows, request)

    def row_model(self) -> VaryingRows:
        return VaryingRows(self.state, self.setting)

    def objective_of(self, table: ParameterTable) -> VaryingObjective:
        varying = self.solution.discrepancy
        assert isinstance(varying, Varying)
        return VaryingObjective(compile_model(table, self.sample.variables, varying.joint), varying)

    def sections(self) -> Iterator[Section]:
        remark = (
            "With data() there is no saturated model, so no chi-square test and no fit indices. "
            "Compare models by their log-likelihoods or information criteria."
        )
        yield Section("Model test", paragraphs=[remark])

    def write_up(self) -> WriteUp:
        sources = listing(dict.fromkeys(row.data for row in self.table.rows if row.data))
        return WriteUp([f"Each case had its own values of some parameters, read from {sources}."])

    def refit(self, sample: Sample) -> VaryingAnalysis:
        """The table stays, so every draw is standardized at the same values of the data() columns."""
        setting = replace(self.setting, sample=with_rough_moments(sample, self.setting.fixed))
        objective = _objective(self.table, setting)
        solution = solve_from(objective, self.state.theta, self.options.max_iter)
        if not solution.converged:
            with suppress(IdentificationError, ModelError):
                solution = _solved(objective, setting)
        point = aligned(objective, solution.point, self.state)
        return VaryingAnalysis(setting, replace(solution, point=point), (), self.uses)


def applies(job: Job) -> bool:
    return any(setting.data for statement in job.syntax.statements for setting in statement.settings)


def analyse(job: Job) -> VaryingAnalysis:
    refuse_unsupported(job.syntax, allowed=("data()",))
    line = next(s.line for s in job.syntax.statements if any(setting.data for setting in s.settings))
    frame = job.rows_for(f"Model line {line}: data()")
    blocks, rows, facts, columns = read(job.syntax, frame, job.options)
    uses = _uses_in(blocks)
    options = _resolved(job.options, facts)
    fixed = [block.roles.covariates if options.fixed_x else () for block in blocks]
    sample = sample_with_definitions(frame, rows, uses, fixed, options.missing == "listwise")
    table, _, _, problems = tabulate(job.syntax, Inputs(blocks, sample, options, columns))
    table = _at_column_means(table, sample)
    setting = SampleSetting.of(table, sample, options)
    solution = _solved(_objective(table, setting), setting)
    return VaryingAnalysis(setting, solution, (*sample.problems, *problems, AT_THE_MEANS), uses)


def _solved(objective: VaryingObjective, setting: SampleSetting) -> MomentSolution:
    """No summary of the rows suffices, so every value counts as something that the data offer."""
    values = sum(int((~np.isnan(cases.values)).sum()) for cases in setting.sample.cases)
    return solve(objective, values, setting.options.max_iter)


def _objective(table: ParameterTable, setting: SampleSetting) -> VaryingObjective:
    varying = Varying(setting)
    return VaryingObjective(compile_model(table, setting.sample.variables, varying.joint), varying)


def _uses_in(blocks: Sequence[Block]) -> list[Use]:
    """Return the model's data() modifiers, or raise ModelError for one that can have no meaning."""
    return [use for number, block in enumerate(blocks) for use in _uses(block, number)]


def _uses(block: Block, number: int) -> Iterator[Use]:
    stated = [(s, setting, setting.data) for s, setting in block.stated if setting.data]
    if not stated:
        return
    paths: nx.DiGraph[str] = nx.DiGraph()
    paths.add_nodes_from(block.graph)
    paths.add_edges_from((a, b) for a, b, edge in block.graph.edges(data=True) if edge["op"] != "~~")
    for s, setting, source in stated:
        place = f"Model line {s.line}: {spelled(s.lhs, s.op, s.rhs)} is read from {source}"
        if setting != Setting(data=source):
            raise ModelError(f"{place}, so it takes no label, start or bound. Keep data() alone.")
        if block.roles.composites:
            raise ModelError(f"{place}, which does not go with composites (<~). Use factors (=~).")
        ends = (s.lhs, s.rhs) if s.op == "~~" else (arrow(s.lhs, s.op, s.rhs)[1],)
        reached = ({end, *nx.descendants(paths, end)} for end in ends)
        reach = tuple(tuple(name for name in block.roles.observed if name in names) for names in reached)
        yield Use(source, number, s.line, reach)


def _resolved(options: Options, facts: Facts) -> Options:
    refused = {
        "ordinal variables": (facts.ordinal, "Give them shared times, as numbers."),
        **rowwise_conflicts(options),
        "conditional_x=True": (options.conditional_x, "Remove it: logl is conditional on fixed covariates."),
    }
    refuse_conflicts("data() gives each row its own moments, so it", refused)
    return resolve_rowwise(options, facts._replace(states_means="data() models means"), "varying")


def _at_column_means(table: ParameterTable, sample: Sample) -> ParameterTable:
    """Fix each data() parameter at its block's mean of the column, which is where results show it."""
    _refuse_ties(table)
    rows = (
        row._replace(value=column_mean(sample.cases[row.block], row.data), label=f"data({row.data})")
        if row.data
        else row
        for row in table.rows
    )
    return replace(table, rows=tuple(rows))


def _refuse_ties(table: ParameterTable) -> None:
    """A tie would fix the other parameter at one value, and not at each row's."""
    for row, leader in enumerate(table.leaders):
        if bool(table.rows[row].data) != bool(table.rows[leader].data):
            raise ModelError(
                f"{table.name(leader)} and {table.name(row)} are held equal, but only one is read by data(). "
                "Use data() for both, or remove the equal() or group_equal that ties them."
            )
