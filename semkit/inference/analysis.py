"""What every kind of fit hands on: its solution, and all that results are made of.

A family of models subclasses Analysis, and overrides what it does in its own way.
"""

import platform
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import ClassVar

import numpy as np
import pandas as pd
import scipy

from semkit.algebra.arrow import Covariance
from semkit.algebra.dense import Array
from semkit.algebra.threads import threads_for
from semkit.data.coding import Codebook, CodedRows, codebook_of
from semkit.data.sample import Sample
from semkit.errors import ModelError
from semkit.estimation.means import centring_advice
from semkit.estimation.objective import ModelPoint, Objective
from semkit.estimation.setting import Setting
from semkit.estimation.solution import Solution
from semkit.graph.table import ParameterTable
from semkit.inference.admissibility import is_proper, solution_problems
from semkit.inference.candidates import Candidates
from semkit.inference.covariance import Sandwich, error_problems
from semkit.inference.delta import Estimates, with_errors
from semkit.inference.row_residuals import RowModel
from semkit.inference.scoring import Request, Scores, final_variables
from semkit.inference.standardize import Standardizer
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import State
from semkit.messages import Problem, Section, WriteUp, counted
from semkit.options import Options
from semkit.version import VERSION


def on_first_use[A: Analysis, Result](method: Callable[[A], Result]) -> cached_property[Result]:
    """A cached property that is worked out on as many threads as the fit was."""

    @wraps(method)
    def computed(analysis: A) -> Result:
        with threads_for(len(analysis.sample.variables), moments_only=not analysis.why_no_moments):
            return method(analysis)

    return cached_property(computed)


@dataclass(frozen=True, eq=False)
class Analysis(ABC):
    """What is costly and not always wanted is worked out on first use."""

    setting: Setting
    solution: Solution
    input_problems: tuple[Problem, ...]

    # Ends the sentence "... need one set of moments for all rows, but ...", if the family has none.
    why_no_moments: ClassVar[str] = ""
    moments_note: ClassVar[str | None] = None  # What implied moments and standardized values refer to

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

    def group_of(self, block: int) -> int:
        """The position of a block's group in the sample. A group's levels or classes are adjacent."""
        return block * len(self.sample.nobs) // len(self.table.roles)

    @property
    def software(self) -> dict[str, str]:
        """The versions that made the fit, semkit's first."""
        libraries = {"NumPy": np.__version__, "SciPy": scipy.__version__, "pandas": pd.__version__}
        return {"semkit": VERSION, "Python": platform.python_version(), **libraries}

    @cached_property
    def sandwich(self) -> Sandwich:
        return Sandwich(self.solution, self.options)

    @on_first_use
    def problems(self) -> tuple[Problem, ...]:
        """All problems, the most serious first."""
        found = [_not_converged(self.solution)]
        if self.solution.converged:
            found = [*self.solution_problems(), *error_problems(self.sandwich, self.sample)]
        return tuple(sorted(dict.fromkeys([*found, *self.input_problems]), key=lambda p: not p.serious))

    @on_first_use
    def covariance(self) -> Covariance | None:
        return self.sandwich.covariance()

    @on_first_use
    def estimates(self) -> Estimates:
        return with_errors(self.state, self.covariance, self.state.values)

    @cached_property
    def standardizer(self) -> Standardizer:
        return Standardizer(self.state, self.sample)

    @on_first_use
    def standardized(self) -> Estimates:
        return with_errors(
            self.state, self.covariance, self.standardizer.values(), self.standardizer.jacobian()
        )

    @on_first_use
    def measures(self) -> dict[str, float]:
        return self.fit_measures()

    @abstractmethod
    def fit_measures(self) -> dict[str, float]:
        """Tests and indices under lavaan's names. Without 'df' the summary reports no test."""

    def solution_problems(self) -> Iterable[Problem]:
        return solution_problems(self.solution)

    @property
    def is_proper(self) -> bool:
        """Whether the estimates are possible values, as a bootstrap and a power analysis count that."""
        return bool(is_proper(self.state))

    def require_paths(self) -> None:  # noqa: B027
        """Raise ModelError if the table is no path model of the data's columns."""

    def implied(self) -> Moments:
        """The implied moments, as users compare them with the sample's."""
        return self.state.moments

    def residuals(self, kind: str) -> Moments:
        """Each block's residual moments. A family has either these or a row_model()."""
        raise NotImplementedError

    def row_model(self) -> RowModel | None:
        """What residuals are made of, for a family in which each row has its own implied moments."""
        return None

    @property
    def codebook(self) -> Codebook:
        return codebook_of(self.table, self.sample, self.options)

    @property
    def final_variables(self) -> list[str]:
        """What predict() is about by default."""
        return final_variables(self.table.roles, self.sample.variables)

    @abstractmethod
    def score_rows(self, rows: CodedRows, request: Request) -> Scores:
        """Score any rows from the estimates and the sample's metadata alone: a saved fit has no cases."""

    def candidates(self) -> Candidates:
        return Candidates(self.solution.structure)

    @abstractmethod
    def objective_of(self, table: ParameterTable) -> Objective[ModelPoint]:
        """The objective for the same sample and a table with more free rows, which score tests evaluate."""

    def sandwich_in(self, objective: Objective[ModelPoint], theta: Array) -> Sandwich:
        """Evaluate such an objective at the θ that stands for this fit."""
        return Sandwich(Solution(objective, objective(theta), 0, None), self.options)

    def unscaled_factors(self, block: int) -> set[str]:
        """The factors that have no items of their own to sum."""
        return set()

    def aligned_with(self, other: Analysis) -> Analysis:
        """Give the factors another fit's order and signs, where the model leaves them open."""
        return self

    def sections(self) -> Iterable[Section]:
        """What the summary says of this family alone, after the fit and before the parameters."""
        return ()

    def parameter_sections(self) -> list[Section]:
        """The summary's parameters, if this family does not list them block by block."""
        return []

    def write_up(self) -> WriteUp:
        """What the methods paragraph says of this family alone."""
        return WriteUp()

    def refit(self, sample: Sample) -> Analysis:
        """Fit a bootstrap draw, starting at this solution and keeping its signs and its order of classes.

        The draw's `cases` and `nobs` are its own; its moments are still this fit's. A draw fails if the
        result has not converged, or by a SemkitError. Little more than its state is read.
        """
        raise ModelError("The bootstrap is not available for this kind of model. Use fit.estimates().")

    def simulate(self, sizes: Sequence[int], generator: np.random.Generator) -> pd.DataFrame:
        """Draw new data from the fitted model, with this many rows in each group."""
        raise ModelError("Data cannot be simulated from this kind of fit. Pass model text with values.")


def _not_converged(solution: Solution) -> Problem:
    usual = "Raise max_iter, give start() values, or look for what the data do not support."
    return Problem(
        f"The fit did not converge in {counted(solution.iterations, 'iteration')}, so these values are not "
        f"estimates. {centring_advice(solution.objective) or usual}"
    )
