"""One result from the fits of a model to multiply imputed data sets."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from functools import cached_property
from itertools import chain
from numbers import Real

import numpy as np
import pandas as pd
from scipy import special

from semkit.algebra.dense import Array
from semkit.comparison import converged
from semkit.errors import ConvergenceError, DataError, ModelError, OptionError
from semkit.estimation.normal import Normal
from semkit.fit import Fit
from semkit.inference import indices
from semkit.inference.analysis import Analysis
from semkit.inference.comparability import method_mismatches
from semkit.inference.imputation import PooledTest, d2, d4, rubin, stacked
from semkit.inference.moments import MomentAnalysis
from semkit.messages import counted, listing
from semkit.results.document import Summary
from semkit.results.pooled_sections import pooled_sections

_NAMES = ("lhs", "op", "rhs", "label", "group", "level")


def pool(fits: Iterable[Fit], *, df_complete: float | None = None, test: str | None = None) -> PooledFit:
    """Pool the fits of one model to imputed data sets, by Rubin's rules.

    `df_complete` is the degrees of freedom that a parameter's t-test would have with no value missing. It
    gives Barnard and Rubin's small-sample df; without it, they are Rubin's. `test` is how the model's test
    is pooled: 'D4', the default for plain ML, or 'D2', the default for the rest. Fits without one set of
    moments, such as those by marginal ML, have no such test.
    """
    fits = [fits] if isinstance(fits, Fit) else list(fits)
    analyses = converged((f"imputation {i}", fit) for i, fit in enumerate(fits, start=1))
    if len(analyses) < 2:
        raise OptionError("pool() needs a list of at least two fits, one for each imputed data set.")
    (first_name, first), *others = analyses.items()
    if any("latent_class" in analysis.table.labels for analysis in analyses.values()):
        raise ModelError(
            "Mixtures cannot be pooled: a class need not be the same one in every data set. Fit the "
            "incomplete data themselves."
        )
    for name, other in others:
        for mismatch in chain(method_mismatches(first, other), _model_mismatches(first, other)):
            raise DataError(f"The fits to {first_name} and {name} cannot be pooled: {mismatch}")
    if first.options.se == "none":
        raise OptionError("Pooling needs standard errors, but the fits have se='none'. Remove it.")
    if df_complete is not None and not (isinstance(df_complete, Real) and df_complete > 0):
        raise OptionError(f"df_complete must be a positive number, not {df_complete!r}.")
    later = [_aligned(fit, own, first) for fit, (_, own) in zip(fits[1:], others, strict=True)]
    return PooledFit([fits[0], *later], _chosen(test, list(analyses.values())), df_complete or math.inf)


def _aligned(fit: Fit, analysis: Analysis, first: Analysis) -> Fit:
    aligned = analysis.aligned_with(first)
    return fit if aligned is analysis else Fit(fit.model, aligned, fit._data)


def _model_mismatches(first: Analysis, second: Analysis) -> Iterator[str]:
    if first.sample.groups != second.sample.groups:
        yield "their groups come in different orders. Fix the order with group_label=."
    for name in (field.name for field in fields(first.options) if field.name not in ("max_iter", "kind")):
        if getattr(first.options, name) != getattr(second.options, name):
            yield f"they differ in the option {name}. Use the same options for all."
    if first.sample.categories != second.sample.categories:
        yield "an ordinal variable has other categories. Merge those that are empty in some data sets."
    a, b = _specification(first), _specification(second)
    if differing := dict.fromkeys(name for name, _ in sorted(set(a) ^ set(b))):
        yield f"their models differ in {listing(differing)}. Fit the same model to all."
    if a != b:
        yield "their models list the parameters in different orders. Fit the same text to all."


def _specification(analysis: Analysis) -> list[tuple[str, str]]:
    """Return each parameter and formula, by name, with all that the model says of it."""
    table = analysis.table
    rows = [
        (table.name(i), f"{row.status} {row.value} {row.label} {table.name(leader)}")
        for i, (row, leader) in enumerate(zip(table.rows, table.leaders, strict=True))
    ]
    return rows + [(str(f), "") for f in (*table.formulas.definitions, *table.formulas.constraints)]


def _chosen(test: str | None, analyses: Sequence[Analysis]) -> str | None:
    moments = [analysis for analysis in analyses if isinstance(analysis, MomentAnalysis)]
    if not moments:
        if test is not None:
            raise OptionError(f"There is no test to pool: {analyses[0].why_no_moments}. Remove test=.")
        return None
    is_plain = all(
        isinstance(a.solution.discrepancy, Normal) and not a.test.scaled and a.options.likelihood != "wishart"
        for a in moments
    )
    choices = ("D4", "D2") if is_plain else ("D2",)
    if test is not None and str(test).upper() not in choices:
        raise OptionError(
            f"test={test!r} is not available for these fits. Choose {listing(map(repr, choices), 'or')}; "
            "D4 needs plain ML on complete data."
        )
    return choices[0] if test is None else test.upper()


class PooledFit:
    """What pool() returns. `test` names the way that the model's test is pooled, if it has one."""

    def __init__(self, fits: Sequence[Fit], test: str | None, df_complete: float) -> None:
        self.fits = tuple(fits)
        self._first = fits[0]._analysis
        self.test = test
        self._df_complete = df_complete

    @property
    def problems(self) -> list[str]:
        """The problems of the single fits, each with the imputations that have it."""
        numbers: dict[str, list[int]] = {}
        for number, fit in enumerate(self.fits, start=1):
            for text in fit.problems:
                numbers.setdefault(text, []).append(number)
        return [
            text if len(found) == len(self.fits) else f"Imputation {listing(found)}: {text}"
            for text, found in numbers.items()
        ]

    def estimates(self, *, level: float = 0.95) -> pd.DataFrame:
        """As Fit.estimates(), with t and df for z, and what missing values cost: `riv` and `fmi`."""
        return self._pooled([fit.estimates(level=level) for fit in self.fits], level)

    def standardized(self, *, level: float = 0.95) -> pd.DataFrame:
        """The rows of estimates() on the std.all scale: standardized in each data set, then pooled."""
        return self._pooled([fit.standardized(level=level) for fit in self.fits], level)

    def _pooled(self, frames: Sequence[pd.DataFrame], level: float) -> pd.DataFrame:
        def column(name: str) -> Array:
            return np.array([frame[name] for frame in frames])

        est, se, df, riv, fmi = rubin(column("est"), column("se"), self._df_complete)
        t = est / np.where(se > 0, se, np.nan)
        margin = np.where(se == 0, 0.0, special.stdtrit(df, (1 + level) / 2) * se)
        first = frames[0]
        return first[[name for name in _NAMES if name in first]].assign(
            est=est,
            se=se,
            t=t,
            df=df,
            pvalue=2 * special.stdtr(df, -np.abs(t)),
            ci_lower=est - margin,
            ci_upper=est + margin,
            riv=riv,
            fmi=fmi,
            **{name: column(name).mean(0) for name in ("std_lv", "std_all") if name in first},
        )

    def fit_measures(self) -> pd.Series[float]:
        """The pooled F test, `chisq` = F·df, and the indices that follow from it and the baseline's.

        If the fits have a scaled test, that is what is pooled, and these names end in _scaled.
        """
        return pd.Series(self._measures, dtype=float)

    @cached_property
    def _measures(self) -> dict[str, float]:
        first = self._first
        sizes = {
            "imputations": len(self.fits),
            "npar": first.solution.parameters,
            "ntotal": first.sample.total,
        }
        if not isinstance(first, MomentAnalysis):
            return sizes
        each = pd.DataFrame([fit.fit_measures() for fit in self.fits])
        suffix = "_scaled" if first.test.scaled else ""
        stack = self._stack(first) if self.test == "D4" else None

        def pooled(prefix: str) -> PooledTest:
            statistics, df = each[f"{prefix}chisq{suffix}"].to_numpy(), float(each[f"{prefix}df"].iloc[0])
            return d2(statistics, df) if stack is None else d4(statistics, stack[f"{prefix}chisq"], df)

        test, baseline = pooled(""), pooled("baseline_").as_chisquare
        incremental = indices.incremental(test.as_chisquare, baseline)
        measures = {
            "f": test.statistic,
            "df": test.df,
            "df_denominator": test.df_denominator,
            "pvalue": test.pvalue if (first.test.scaled or first.test.plain).has_reference else math.nan,
            "riv": test.riv,
            "chisq": test.as_chisquare.statistic,
            "baseline_chisq": baseline.statistic,
            "baseline_df": baseline.df,
            **{name: incremental[name] for name in ("cfi", "tli")},
            **indices.rmsea(test.as_chisquare, first.solution.size, len(first.sample.nobs)),
        }
        return {
            **sizes,
            **{name + suffix: value for name, value in measures.items()},
            "srmr": float(each["srmr"].mean()) if stack is None else stack["srmr"],
        }

    def _stack(self, first: MomentAnalysis) -> dict[str, float]:
        analysis = first.restated(
            first.table, stacked([fit._analysis.sample for fit in self.fits]), first.options
        )
        if not analysis.solution.converged:
            raise ConvergenceError("The fit to the stacked data sets did not converge. Pass test='D2'.")
        return analysis.measures

    def summary(self) -> Summary:
        """Problems, the pooled test and the estimates, as text to print; in a notebook, as HTML."""
        parts = self.problems, self.test, self._df_complete, self._measures, self.estimates()
        return Summary.of(list(pooled_sections(self._first, *parts)))

    def __repr__(self) -> str:
        estimator = self.fits[0].options.estimator
        return f"<semkit.PooledFit: {estimator}, {counted(len(self.fits), 'imputation')}; see .summary()>"
