"""A study that power() repeats: rows from a population, the model fitted to them, and its true values."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semkit import families
from semkit.algebra.dense import Array
from semkit.algebra.threads import threads_for
from semkit.data.design import DESIGN_OPTIONS
from semkit.errors import ConvergenceError, DataError, IdentificationError, OptionError
from semkit.exploratory.rotated import Rotated
from semkit.fit import Fit
from semkit.fitting import ModelLike
from semkit.graph.levels import has_levels
from semkit.inference.analysis import Analysis
from semkit.latent_states import refitting
from semkit.markov.analysis import MarkovAnalysis
from semkit.messages import listing
from semkit.mixture.analysis import MixtureAnalysis
from semkit.model import Model
from semkit.options import SUMMARY_DATA, Options, one_of, read_options
from semkit.preparation import Job, job_of
from semkit.simulating.levels import LevelPopulation
from semkit.simulating.matching import matched
from semkit.simulating.population import Population
from semkit.simulation import SimulationOptions, Simulator, Sizes, simulator_of
from semkit.syntax.statements import Syntax

# Where a likelihood is maximised row by row, these change how parameters are estimated but not what they are.
_OF_METHOD = {"estimator", "se", "information", "missing", "starts", "max_iter", "integration_points"}
_WITH_LINKS = ("MML", "MLR", "MLF")  # Other estimators may take ordinal variables as latent responses.


class Replication(NamedTuple):
    est: Array
    se: Array
    is_proper: bool


@dataclass(frozen=True, slots=True, eq=False)
class Study:
    simulator: Simulator
    syntax: Syntax
    options: Options
    given: Mapping[str, Any]
    analyse: Callable[[Job], Analysis]
    align: Callable[[Any], Analysis] | None = None  # Gives factors or classes the population's order

    def fit(self, frame: pd.DataFrame) -> Analysis:
        analysis = self.analyse(job_of(self.syntax, frame, self.options, self.given))
        if not analysis.solution.converged:
            raise ConvergenceError("The fit did not converge.")
        return analysis

    def calibrated(self, size: int) -> tuple[Study, Analysis]:
        """Return the study set to fit every replication alike, and its fit to this many ideal rows."""
        simulator, study = self.simulator, self
        rows = simulator.ideal(size // max(len(simulator.source.labels), 1), self._transformed())
        with threads_for(rows.shape[1]):
            if simulator.missing_rates:
                # Gaps choose the method, and with it the parameters, for complete rows too.
                missing = self._fit_with_gaps(rows).options.missing
                study = replace(self, options=replace(self.options, missing=missing))
            return study, simulator.source.refined(study.fit(rows))

    def _transformed(self) -> Collection[str]:
        """The variables of which the model sees more than means and covariances."""
        if self.options.classes:
            return self.simulator.source.shown
        return [part for s in self.syntax.statements for part in s.parts + s.lhs_parts]

    def _fit_with_gaps(self, rows: pd.DataFrame) -> Analysis:
        """Fit complete rows, less one value of each variable that is to have gaps."""
        names = self.simulator.missing_rates
        try:
            return self.fit(rows.assign(**{x: rows[x].mask(rows.index == i) for i, x in enumerate(names)}))
        except DataError as error:
            self.fit(rows)  # Raises the error again if the gaps are not its cause.
            raise OptionError(
                "missing_rate deletes values that the model cannot be fitted without. Map only the other "
                f"variables to rates. With one gap in each: {error}"
            ) from None

    def following(self, truth: Analysis) -> Study:
        """A fit holds its rows, so it travels to the workers only if they need it."""
        if isinstance(truth, MixtureAnalysis):
            return replace(self, align=partial(matched, theta=truth.state.theta))
        return (
            replace(self, align=partial(Rotated.aligned_with, other=truth))
            if isinstance(truth, Rotated)
            else self
        )

    def replicate(
        self, sizes: list[int], parameters: int, batch: range, generator: np.random.Generator
    ) -> list[Replication | str]:
        """Return each replication, or why it failed."""
        results: list[Replication | str] = []
        for _ in batch:
            frame = self.simulator.draw(sizes, generator)
            try:
                with threads_for(frame.shape[1]):
                    results.append(self._replication(frame, parameters))
            except (ConvergenceError, DataError, IdentificationError) as error:
                results.append(str(error))
        return results

    def _replication(self, frame: pd.DataFrame, parameters: int) -> Replication:
        analysis = self.fit(frame)
        if len(analysis.table.rows) != parameters:
            raise DataError("A category of an ordinal variable is empty.")
        analysis = self.align(analysis) if self.align else analysis
        return Replication(*analysis.estimates, analysis.is_proper)


def study_of(
    population: ModelLike | Fit,
    model: ModelLike | None,
    n: Sizes,
    kind: str | None,
    options: Mapping[str, Any],
) -> Study:
    drawing = {name: value for name, value in options.items() if name in SimulationOptions.__annotations__}
    given = {name: value for name, value in options.items() if name not in drawing}
    simulator = simulator_of(population, n, drawing)
    analyse: Callable[[Job], Analysis] = families.analyse
    if model is None or _is_own_chain(population, _syntax(model)):
        if not isinstance(population, Fit):
            raise OptionError("Say which model is to be fitted to the simulated data: pass model=.")
        if isinstance(population._analysis, MarkovAnalysis):
            analyse = refitting(population._analysis.panel, given, kind)
        model, kind, given = population.model, kind or population.options.kind, _of_model(population) | given
    given |= simulator.source.design
    checked = read_options(one_of("cfa", "sem", "growth")("kind", kind or "sem"), given)
    if checked.se == "none":
        raise OptionError("Power and coverage need standard errors. Pass se='standard' or se='robust'.")
    if has_levels(syntax := _syntax(model)) and not isinstance(simulator.source, LevelPopulation):
        raise OptionError(
            "The model has level: blocks, but the population's rows are independent and have no clusters. "
            "Give the population level: blocks too, or fit a model of one level."
        )
    return Study(simulator, syntax, checked, given, analyse)


def _syntax(model: ModelLike) -> Syntax:
    return (model if isinstance(model, Model) else Model(model)).syntax


def _is_own_chain(population: ModelLike | Fit, syntax: Syntax) -> bool:
    """The text of a latent Markov model means something only with its fit's waves and states."""
    return (
        isinstance(population, Fit)
        and isinstance(population._analysis, MarkovAnalysis)
        and syntax == population.model.syntax
    )


def with_truth(study: Study, population: ModelLike | Fit, ideal_rows: int) -> tuple[Study, Analysis]:
    """Return the study ready to be repeated, and the fit whose estimates are the true values.

    A moment structure is always fitted anew: that is exact, and gaps in the rows decide if it has means.
    """
    is_of_moments = isinstance(study.simulator.source, Population)
    if isinstance(population, Fit) and not is_of_moments and _is_own(study, population):
        _require_needed(study)
        truth = population._analysis
    else:
        study, truth = study.calibrated(ideal_rows)
    return study.following(truth), truth


def _require_needed(study: Study) -> None:
    """Refuse gaps on which the population's own model would fail in every replication."""
    needed = [name for name in study.simulator.missing_rates if name in study.simulator.source.needed]
    if needed and study.options.missing != "listwise":
        raise OptionError(
            f"missing_rate names {listing(needed)}, which the model cannot be fitted without. Map only the "
            "other variables to rates, or pass missing='listwise'."
        )


def _of_model(fit: Fit) -> dict[str, Any]:
    """The options of a fit that are not about its data."""
    about_data = (*DESIGN_OPTIONS, *SUMMARY_DATA, "group_label")
    return {name: value for name, value in fit._given.items() if name not in about_data}


def _is_own(study: Study, fit: Fit) -> bool:
    """Whether the study estimates the very parameters that the fit has."""
    own = read_options(fit.options.kind, _of_model(fit) | study.simulator.source.design)
    method = {name: getattr(study.options, name) for name in _OF_METHOD}
    if fit._analysis.sample.categories and study.options.estimator not in (own.estimator, *_WITH_LINKS):
        return False
    return study.syntax == fit.model.syntax and replace(own, **method) == study.options
