"""The result of fitting a model."""

import pandas as pd

from semkit.errors import ConvergenceError, OptionError
from semkit.inference import residuals
from semkit.inference.analysis import Analysis
from semkit.messages import listing
from semkit.model import Model
from semkit.options import Options
from semkit.results import matrices, tables
from semkit.results.document import Summary
from semkit.results.matrices import LabelledMoments
from semkit.results.summary import summary

_RESIDUALS = {
    "raw": residuals.raw,
    "cor": residuals.bollen,
    "cor.bollen": residuals.bollen,
    "cor.bentler": residuals.bentler,
}


class Fit:
    """A fitted model, as cfa(), sem() and growth() return it. Every table is a fresh copy."""

    def __init__(self, model: Model, analysis: Analysis) -> None:
        self.model = model
        self._analysis = analysis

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

    def fit_measures(self) -> "pd.Series[float]":
        """Tests and fit indices under lavaan's names, with underscores for dots."""
        if not self.converged:
            raise ConvergenceError("The fit did not converge, so it has no fit measures.", self)
        measures = self._analysis.measures
        return pd.Series(list(measures.values()), index=list(measures), dtype=float)

    def vcov(self) -> pd.DataFrame:
        """The sampling covariance of the estimates. Parameters held equal appear once."""
        return tables.parameter_covariance(self._analysis)

    def matrices(self) -> dict[str, pd.DataFrame]:
        """Lambda, B, Gamma, Psi, Phi and Theta; with a mean structure also nu, alpha and kappa."""
        return matrices.lisrel_matrices(self._analysis, 0)

    def implied(self) -> LabelledMoments:
        """The covariances and means that the model implies."""
        return matrices.labelled_moments(self._analysis, self._analysis.state.moments, 0)

    def residuals(self, type: str = "raw") -> LabelledMoments:
        """Sample less implied moments: 'raw', as correlations ('cor') or in sample units ('cor.bentler')."""
        if str(type).lower() not in _RESIDUALS:
            raise OptionError(
                f"type={type!r} is not available. The choices are {listing(map(repr, _RESIDUALS))}."
            )
        analysis = self._analysis
        moments = _RESIDUALS[type.lower()](analysis.solution.discrepancy.target, analysis.state.moments)
        return matrices.labelled_moments(analysis, moments, 0)

    def r_squared(self) -> "pd.Series[float]":
        """The explained share of the variance of each indicator and dependent variable."""
        return matrices.r_squared(self._analysis, 0)

    def __repr__(self) -> str:
        status = f"{len(self.problems)} problems" if self.converged else tables.NOT_CONVERGED
        return f"<semkit.Fit: {self.options.estimator}, {self.nobs} rows, {status}; see .summary()>"
