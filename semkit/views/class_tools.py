"""What follows a mixture: checks of its fit, its profiles, and its classes against other variables."""

import warnings
from collections.abc import Sequence
from functools import cached_property

import pandas as pd
lazy from matplotlib.figure import Figure

from semkit.algebra.threads import threads_for
from semkit.data.files import DataLike, as_frame
from semkit.errors import DataError, ModelError, OptionError, SemkitWarning
from semkit.markov.analysis import MarkovAnalysis
from semkit.messages import listing
from semkit.mixture.analysis import MixtureAnalysis
from semkit.mixture.pattern_test import PatternTest, pattern_test, why_no_pattern_test
from semkit.mixture.three_step.assignment import Assignment, assignment_of
from semkit.mixture.three_step.external import (
    External,
    Findings,
    covariate_findings,
    estimate_table,
    outcome_findings,
    read_external,
)
from semkit.mixture.three_step.relations import ClassRelations
from semkit.options import flag, one_of
from semkit.results.tables import require_level
from semkit.views.classes import LatentClasses
lazy from semkit.plots.classes import profile_figure

type Names = str | Sequence[str]


class ClassTools(LatentClasses):
    def pattern_test(self) -> PatternTest:
        """G² and Pearson's X² against the frequencies of the patterns, if all variables are categorical."""
        analysis = self._sound_mixture("test of fit")
        model = analysis.pattern_model
        if reason := why_no_pattern_test(analysis, model):
            raise ModelError(f"There is no test of the patterns: {reason}. See bivariate_residuals().")
        return pattern_test(analysis, model)

    def bivariate_residuals(self) -> pd.DataFrame:
        """What the classes leave of the association of each two indicators, the largest first."""
        return self._sound_mixture("residuals").bivariate_residuals()

    def plot_profiles(
        self, items: Names | None = None, *, standardized: bool = False, level: float = 0.95
    ) -> Figure:
        """Each class's item probabilities, means and rates. `standardized` shows means as z-scores."""
        chosen = None if items is None else _names("items", items)
        return profile_figure(
            self._sound_mixture("profiles"), chosen, flag("standardized", standardized), level
        )

    def class_covariates(
        self,
        covariates: Names,
        data: DataLike = None,
        *,
        method: str = "ml",
        categorical: Names | None = None,
        level: float = 0.95,
    ) -> ClassRelations:
        """Regress the membership on covariates without letting them change the classes: by 'ml' or 'bch'.

        They are columns of the fitted frame, or of `data` with the same index. Text, booleans, Categoricals
        and those named in `categorical` enter as dummies. Rows that lack any are left out, and counted.
        """
        method = one_of("ml", "bch")("method", method)
        variables = self._external(_names("covariates", covariates), data, categorical, level)
        with threads_for(len(variables)):
            findings = covariate_findings(self._assignment, variables, method)
        return self._relations(findings, method, level, are_logits=True)

    def class_outcomes(
        self,
        outcomes: Names,
        data: DataLike = None,
        *,
        method: str = "bch",
        categorical: Names | None = None,
        variances: str | None = None,
        level: float = 0.95,
    ) -> ClassRelations:
        """Each distal outcome's mean, or its categories' probabilities, in each class: by 'bch' or 'ml'.

        They are read as in class_covariates(). 'ml' takes a number as normal within a class, with `variances`
        that are 'varying' (the default) or 'equal'.
        """
        method = one_of("ml", "bch")("method", method)
        if variances is not None and method == "bch":
            raise OptionError("BCH assumes nothing about variances. Remove variances=, or pass method='ml'.")
        variances = one_of("equal", "varying")("variances", variances or "varying")
        variables = self._external(_names("outcomes", outcomes), data, categorical, level)
        with threads_for(len(variables)):
            findings = outcome_findings(self._assignment, variables, method, variances)
        return self._relations(findings, method, level, are_logits=False)

    def _sound_mixture(self, results: str) -> MixtureAnalysis:
        self._converged(results)
        return self._mixture()

    @property
    def _fitted_frame(self) -> pd.DataFrame:
        if self._data is None:
            raise DataError("The fit holds no rows, which three-step methods need. Fit it again.")
        return self._data

    @cached_property
    def _assignment(self) -> Assignment:
        analysis = self._sound_mixture("classes to compare")
        if isinstance(analysis, MarkovAnalysis):
            raise ModelError(
                "Three-step methods need one class for each row, but a latent Markov model has a state at "
                "each wave. Pass covariates= to latent_markov(), or fit one wave with lca()."
            )
        with threads_for(len(analysis.sample.variables)):
            return assignment_of(analysis, self._fitted_frame)

    def _external(
        self, names: list[str], data: DataLike, categorical: Names | None, level: float
    ) -> list[External]:
        require_level(level)
        assignment = self._assignment
        declared = [] if categorical is None else _names("categorical", categorical)
        if stray := [name for name in declared if name not in names]:
            raise OptionError(f"categorical= names {listing(stray)}, but only {listing(names)} are analysed.")
        if inside := [name for name in names if name in self._analysis.sample.variables]:
            raise OptionError(
                f"The mixture itself uses {listing(inside)}, but three-step methods are for variables "
                "outside it. Leave those out here, or fit the mixture without them."
            )
        frame = self._fitted_frame if data is None else _aligned(as_frame(data), self._fitted_frame.index)
        return read_external(frame, assignment, names, declared)

    def _relations(self, findings: Findings, method: str, level: float, are_logits: bool) -> ClassRelations:
        if findings.notes:
            warnings.warn("\n".join(findings.notes), SemkitWarning, stacklevel=3)
        return ClassRelations(
            method,
            level,
            estimate_table(findings, level, are_logits),
            pd.DataFrame(findings.tests).set_index("variable"),
            pd.DataFrame(findings.pairwise),
            pd.DataFrame(
                self._assignment.errors, self._classes(), self._classes().rename("assigned"), copy=True
            ),
            tuple(findings.notes),
        )


def _names(option: str, names: Names) -> list[str]:
    if isinstance(names, pd.Series | pd.DataFrame) or not hasattr(names, "__len__") or not len(names):
        raise OptionError(f"{option} must be a column's name, or a list of one or more names.")
    return [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))


def _aligned(frame: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """Rows are matched by label, never by position."""
    if frame.index.equals(index):
        return frame
    if not (frame.index.is_unique and index.is_unique):
        raise DataError(
            "data has another index than the fitted frame, and labels repeat. Give both one index."
        )
    if len(absent := index.difference(frame.index, sort=False)):
        raise DataError(
            f"data lacks the fitted rows with index {listing(absent, most=5)}. If their values are unknown, "
            "add them as missing with data.reindex()."
        )
    return frame.loc[index]
