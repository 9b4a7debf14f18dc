"""The result of fitting a model."""

from collections.abc import Hashable, Sequence
from typing import Unpack

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from semkit.algebra.threads import threads_for
from semkit.errors import ConvergenceError
from semkit.messages import counted
from semkit.mixture.analysis import MixtureAnalysis
from semkit.options import Options
from semkit.results import matrices, tables
from semkit.results.document import Summary
from semkit.results.matrices import LabelledMoments
from semkit.results.summary import summary
from semkit.views.base import BlockChoice
from semkit.views.class_tools import ClassTools
from semkit.views.factors import FactorViews
from semkit.views.hypotheses import Hypotheses
from semkit.views.items import ItemResponses
from semkit.views.levels import TwoLevels
from semkit.views.publishing import Publishing
from semkit.views.reliability import Reliability
from semkit.views.resampling import Resampling
from semkit.views.saving import Saving
from semkit.views.scores import Scoring
from semkit.views.slopes import Moderation
from semkit.views.states import LatentStates
lazy from semkit.diagram import Diagram, DiagramOptions, fit_diagram
lazy from semkit.plots.classes import class_trajectory_figure
lazy from semkit.plots.trajectories import trajectory_figure


class Fit(
    ClassTools,
    FactorViews,
    Hypotheses,
    ItemResponses,
    LatentStates,
    Moderation,
    Publishing,
    Reliability,
    Resampling,
    Saving,
    Scoring,
    TwoLevels,
):
    """A fitted model, as cfa(), sem() and growth() return it. Every table is a fresh copy."""

    @property
    def options(self) -> Options:
        """The options in force, with every default filled in."""
        return self._analysis.options

    @property
    def converged(self) -> bool:
        """False only for the fit that a ConvergenceError carries."""
        return self._analysis.solution.converged

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return round(self._analysis.sample.total)

    @property
    def groups(self) -> tuple[Hashable, ...]:
        """The groups' labels, the reference group first; empty without groups."""
        return self._analysis.sample.groups

    @property
    def problems(self) -> list[str]:
        """What to look at before reporting the fit, the most serious first."""
        return [problem.text for problem in self._analysis.problems]

    def summary(self) -> Summary:
        """Problems, fit and estimates, as text to print; in a notebook, as HTML."""
        return summary(self._analysis)

    def estimates(self, *, level: float = 0.95) -> pd.DataFrame:
        """A row per parameter and definition: estimate, error, test, interval and standardized values."""
        return tables.estimates(self._analysis, level)

    def standardized(self, *, level: float = 0.95) -> pd.DataFrame:
        """The rows of estimates() on the std.all scale, with delta-method standard errors."""
        return tables.standardized(self._analysis, level)

    def fit_measures(self) -> pd.Series[float]:
        """Tests and fit indices under lavaan's names, with underscores for dots."""
        if not self.converged:
            raise ConvergenceError("The fit did not converge, so it has no fit measures.", self)
        measures = self._analysis.measures
        return pd.Series(np.array(list(measures.values()), dtype=float), list(measures), copy=False)

    def vcov(self) -> pd.DataFrame:
        """The sampling covariance of the estimates. Parameters held equal appear once."""
        return tables.parameter_covariance(self._analysis)

    def matrices(self, **block: Unpack[BlockChoice]) -> dict[str, pd.DataFrame]:
        """Lambda, B, Gamma, Psi, Phi and Theta; nu, alpha, kappa and tau where they are modelled."""
        return matrices.lisrel_matrices(self._analysis, self._block(block))

    def implied(self, **block: Unpack[BlockChoice]) -> LabelledMoments:
        """The covariances and means that the model implies."""
        return matrices.implied_moments(self._analysis, self._block(block))

    def residuals(self, type: str = "raw", **block: Unpack[BlockChoice]) -> LabelledMoments:
        """Sample less implied moments: 'raw', as correlations ('cor'), or in sample units ('cor.bentler').

        'standardized' divides each by its standard error, and 'normalized' by that of the sample's moment.
        """
        analysis = self._analysis
        if (model := analysis.row_model()) is None:
            return matrices.residual_moments(analysis, type, self._block(block))
        with threads_for(len(model.names)):
            return matrices.row_residual_moments(analysis, model, type, self._group(block))

    def r_squared(self, **block: Unpack[BlockChoice]) -> pd.Series[float]:
        """The explained share of the variance of each indicator and dependent variable."""
        return matrices.reported_r_squared(self._analysis, self._block(block))

    def coverage(self, **block: Unpack[BlockChoice]) -> pd.DataFrame:
        """The share of rows that have both of each two variables."""
        return matrices.coverage(self._analysis, self._block(block))

    def diagram(self, **options: Unpack[DiagramOptions]) -> Diagram:
        """The path diagram with the estimates on it, to save or to show in a notebook."""
        return fit_diagram(self._analysis, self.model.syntax, options)

    def plot_trajectories(
        self,
        outcomes: Sequence[str] | None = None,
        *,
        times: Sequence[float] | None = None,
        individuals: int = 30,
        seed: int | None = 0,
        level: float = 0.95,
        group: Hashable | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
    ) -> Figure:
        """The fitted mean curve with its pointwise band, the observed means and a sample of individuals.

        `outcomes` and `times` are read from the model by default. Each process and group gets a panel.
        """
        self._analysis.require_paths()
        blocks = range(max(len(self.groups), 1)) if group is None else [self._block({"group": group})]
        if isinstance(self._analysis, MixtureAnalysis):
            mixture = self._sound_mixture("trajectories")
            return class_trajectory_figure(
                mixture, outcomes, times, individuals, seed, level, (xlabel, ylabel)
            )
        return trajectory_figure(
            self._analysis, blocks, outcomes, times, individuals, seed, level, (xlabel, ylabel)
        )

    def __repr__(self) -> str:
        status = counted(len(self.problems), "problem") if self.converged else tables.NOT_CONVERGED
        return f"<semkit.Fit: {self.options.estimator}, {self.nobs} rows, {status}; see .summary()>"
