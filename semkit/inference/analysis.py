"""One run of the pipeline, from a parameter table and a sample to everything that results are made of."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import TypeVar

import numpy as np

from semkit.algebra.arrow import Covariance
from semkit.algebra.threads import threads_for
from semkit.data.sample import Sample
from semkit.errors import ModelError
from semkit.estimation.catalogue import DISCREPANCIES
from semkit.estimation.means import centring_advice
from semkit.estimation.objective import MomentObjective
from semkit.estimation.setting import Setting
from semkit.estimation.solve import Solution, solve
from semkit.graph.table import ParameterTable
from semkit.inference.admissibility import solution_problems
from semkit.inference.chisquare import ModelTest, model_test
from semkit.inference.covariance import Sandwich, error_problems, parameter_covariance
from semkit.inference.delta import Estimates, with_errors
from semkit.inference.measures import fit_measures
from semkit.inference.standardize import Standardizer
from semkit.lisrel.structure import State, compile_model
from semkit.messages import Problem, counted
from semkit.options import Options

_Result = TypeVar("_Result")


def _on_first_use(method: "Callable[[Analysis], _Result]") -> "cached_property[_Result]":
    @wraps(method)
    def computed(analysis: "Analysis") -> _Result:
        with threads_for(len(analysis.sample.variables)):
            return method(analysis)

    return cached_property(computed)


@dataclass(frozen=True, eq=False)
class Analysis:
    """What is costly and not always wanted is worked out on first use."""

    setting: Setting
    solution: Solution
    input_problems: tuple[Problem, ...]

    @property
    def sample(self) -> Sample:
        return self.setting.sample

    @property
    def options(self) -> Options:
        return self.setting.options

    @property
    def table(self) -> ParameterTable:
        return self.solution.structure.table

    @property
    def state(self) -> State:
        return self.solution.point.state

    def require_common_moments(self, results: str, remedy: str) -> None:
        """Refuse results, named in the plural, that take all rows of a block to have the same moments."""
        if self.sample.varies:
            raise ModelError(
                f"{results} need one set of moments for all rows, but data() gives each row its own. {remedy}"
            )

    @cached_property
    def sandwich(self) -> Sandwich:
        return Sandwich(self.solution, self.options)

    @_on_first_use
    def problems(self) -> tuple[Problem, ...]:
        """All problems, the most serious first."""
        found = [_not_converged(self.solution)]
        if self.solution.converged:
            found = [*solution_problems(self.solution), *error_problems(self.sandwich, self.sample)]
        return tuple(sorted(dict.fromkeys([*found, *self.input_problems]), key=lambda p: not p.serious))

    @_on_first_use
    def covariance(self) -> Covariance | None:
        return parameter_covariance(self.sandwich)

    @_on_first_use
    def test(self) -> ModelTest:
        return model_test(self.sandwich, self.setting)

    @_on_first_use
    def estimates(self) -> Estimates:
        return with_errors(self.state, self.covariance, self.state.values)

    @cached_property
    def standardizer(self) -> Standardizer:
        return Standardizer(self.state, self.sample)

    @_on_first_use
    def standardized(self) -> Estimates:
        return with_errors(
            self.state, self.covariance, self.standardizer.values(), self.standardizer.jacobian()
        )

    @_on_first_use
    def measures(self) -> dict[str, float]:
        return fit_measures(self.sandwich, self.setting, self.test)


def analyse(table: ParameterTable, sample: Sample, options: Options, problems: list[Problem]) -> Analysis:
    """Fit the model. `problems` are those already known."""
    fixed = [[name in roles.covariates for name in sample.variables] for roles in table.roles]
    setting = Setting(sample, options, np.array(fixed) & bool(options.fixed_x))
    discrepancy = DISCREPANCIES[options.discrepancy](setting)
    structure = compile_model(table, sample.variables, discrepancy.joint, sample.given)
    solution = solve(structure, discrepancy, setting.count(table), options.max_iter)
    return Analysis(setting, solution, (*sample.problems, *problems))


def _not_converged(solution: Solution) -> Problem:
    advice = centring_advice(MomentObjective(solution.structure, solution.discrepancy))
    usual = "Raise max_iter, give start() values, or look for what the data do not support."
    return Problem(
        f"The fit did not converge in {counted(solution.iterations, 'iteration')}, so these values are not "
        f"estimates. {advice or usual}"
    )
