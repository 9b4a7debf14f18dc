"""The analysis of a moment structure: ML, FIML and the least-squares estimators."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semkit.algebra.dense import Array
from semkit.data.coding import CodedRows
from semkit.data.sample import Sample
from semkit.estimation.catalogue import DISCREPANCIES
from semkit.estimation.objective import ModelPoint, MomentObjective, MomentPoint, Objective
from semkit.estimation.setting import Setting
from semkit.estimation.solution import MomentSolution
from semkit.estimation.solve import solve
from semkit.graph.table import ParameterTable
from semkit.inference.analysis import Analysis, on_first_use
from semkit.inference.chisquare import ModelTest, model_test
from semkit.inference.covariance import MomentSandwich
from semkit.inference.measures import fit_measures
from semkit.inference.normal_scores import normal_scores
from semkit.inference.residuals import of_kind
from semkit.inference.scoring import Request, Scores
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import State, compile_model
from semkit.messages import Problem
from semkit.options import Options


@dataclass(frozen=True, eq=False)
class MomentAnalysis(Analysis):
    solution: MomentSolution

    @cached_property
    def sandwich(self) -> MomentSandwich:
        return MomentSandwich(self.solution, self.options)

    @on_first_use
    def test(self) -> ModelTest:
        return model_test(self.sandwich, self.setting)

    def fit_measures(self) -> dict[str, float]:
        return fit_measures(self.sandwich, self.setting, self.test)

    def implied(self) -> Moments:
        return self.sandwich.implied

    def residuals(self, kind: str) -> Moments:
        moments = of_kind(kind, self.sandwich)
        return moments._replace(cov=np.where(self.sample.covered, moments.cov, np.nan))

    def score_rows(self, rows: CodedRows, request: Request) -> Scores:
        assert not self.sample.categories, "Ordinal variables are scored through marginal.probits."
        return normal_scores(self.state, self.sample, rows, request)

    def objective_of(self, table: ParameterTable) -> MomentObjective:
        discrepancy, sample = self.solution.discrepancy, self.sample
        structure = compile_model(table, sample.variables, discrepancy.joint, sample.given)
        return MomentObjective(structure, discrepancy)

    def sandwich_in(self, objective: Objective[ModelPoint], theta: Array) -> MomentSandwich:
        """The moments are those of the fit, so whatever depends on them alone is not worked out again."""
        assert isinstance(objective, MomentObjective)
        point = MomentPoint(objective.structure.at(theta), objective.discrepancy, self.solution.point.misfit)
        parts = MomentSandwich(MomentSolution(objective, point, 0, None), self.options)
        parts.squares = self.sandwich.squares
        return parts

    @property
    def identified(self) -> MomentSolution:
        """The solution that a bootstrap draw starts from."""
        return self.solution

    def reported(self, draws: State) -> Array:
        """Turn estimates of the identified model into this one's θ (n, q); NaN where that fails."""
        return draws.theta

    def restated(self, table: ParameterTable, sample: Sample, options: Options) -> MomentAnalysis:
        """Fit a table with these factors in the way that this one was fitted."""
        return analyse(table, sample, options, [])


def analyse(
    table: ParameterTable, sample: Sample, options: Options, problems: list[Problem]
) -> MomentAnalysis:
    """Fit the model. `problems` are those already known."""
    setting = Setting.of(table, sample, options)
    discrepancy = DISCREPANCIES[options.discrepancy](setting)
    structure = compile_model(table, sample.variables, discrepancy.joint, sample.given)
    solution = solve(MomentObjective(structure, discrepancy), setting.count(table), options.max_iter)
    return MomentAnalysis(setting, solution, (*sample.problems, *problems))
