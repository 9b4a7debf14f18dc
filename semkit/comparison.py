"""Comparing fits to the same data: difference tests and information criteria."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import pandas as pd

from semkit.algebra.threads import threads_for
from semkit.errors import ConvergenceError, DataError, OptionError
from semkit.fit import Fit
from semkit.inference import likelihood_ratio as ratios
from semkit.inference.analysis import Analysis
from semkit.inference.chisquare import ChiSquare
from semkit.inference.comparability import data_mismatches, likelihood_mismatches, method_mismatches
from semkit.inference.difference import METHODS, Nested, methods_for, plain_difference
from semkit.inference.footing import on_one_footing, with_means
from semkit.inference.moments import MomentAnalysis
from semkit.inference.nesting import embedding
from semkit.messages import listing, suggestion

_COLUMNS = ["df", "chisq", "chisq_diff", "df_diff", "pvalue", "aic", "bic", "method", "note"]
_NOISE = 0.05  # What numerical integration may add to twice a log-likelihood
_ROUNDING = 1e-4  # Of a chi-square
_UNVERIFIED = "Nesting in {} could not be verified; the test holds only if it is nested."


class _Entry(NamedTuple):
    name: str
    fitted: MomentAnalysis
    aligned: MomentAnalysis  # On one footing with the others


def compare(*fits: Fit | Mapping[str, Fit], method: str | None = None, **named: Fit) -> pd.DataFrame:
    """Return a row per model by rising df, each tested against the row above.

    Name the models by keyword, or in a mapping. `chisq` is always the plain statistic; `chisq_diff` is
    that of the test in the column `method`, which by default is the one that suits the estimator. To choose,
    pass 'standard', 'satorra.bentler.2001', 'satorra.bentler.2010' or 'satorra.2000'. A model that is not
    nested in the one above gets no test, and a column `note` says so.

    Fits without one set of moments, such as those by marginal ML, are compared by their likelihoods. Their
    rows come by falling `npar`, and have that and `logl` in place of `df` and `chisq`.
    """
    analyses = converged(_named(fits, named))
    if len(analyses) < 2:
        raise OptionError("compare() needs at least two fits. For one, see fit.fit_measures().")
    moments = {name: each for name, each in analyses.items() if isinstance(each, MomentAnalysis)}
    if len(moments) == len(analyses):
        return _without_empty_notes(_by_moments(moments, method))
    return _without_empty_notes(_by_likelihoods(analyses, method))


def compare_nested(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """As compare(), for models that are nested by construction, so that no doubt of it needs a note."""
    table = compare(fits)
    if "note" not in table:
        return table
    for name in fits:
        table["note"] = table["note"].str.replace(_UNVERIFIED.format(repr(name)), "").str.strip()
    return _without_empty_notes(table)


def _without_empty_notes(table: pd.DataFrame) -> pd.DataFrame:
    return table if table["note"].any() else table.drop(columns="note")


def _refuse_mismatches(first: str, second: str, *mismatches: Iterator[str]) -> None:
    if mismatch := next(chain(*mismatches), ""):
        raise DataError(f"The fits {first!r} and {second!r} cannot be compared: {mismatch}")


def _test_cells(test: ChiSquare, method: str, note: str) -> dict[str, Any]:
    cells = {"chisq_diff": test.statistic, "df_diff": test.df, "pvalue": test.pvalue}
    return cells | {"method": method, "note": note}


def _untested_cells(df: float, note: str) -> dict[str, Any]:
    return {"df_diff": df, "method": "none", "note": note}


def _by_moments(analyses: Mapping[str, MomentAnalysis], method: str | None) -> pd.DataFrame:
    (first_name, first), *others = analyses.items()
    for name, other in others:
        _refuse_mismatches(first_name, name, method_mismatches(first, other), data_mismatches(first, other))
    method = _chosen(method, methods_for(first), first)
    with threads_for(len(first.sample.variables)):
        aligned = on_one_footing(list(analyses.values()))
        entries = map(_Entry, analyses, analyses.values(), aligned, strict=True)
        ranked = sorted(entries, key=lambda entry: entry.fitted.test.plain.df)
        steps = [{}, *(_step(loose, tight, method) for loose, tight in pairwise(ranked))]
    rows = [_row(entry, step) for entry, step in zip(ranked, steps, strict=True)]
    return pd.DataFrame(rows, index=[entry.name for entry in ranked], columns=_COLUMNS)


def _by_likelihoods(analyses: Mapping[str, Analysis], method: str | None) -> pd.DataFrame:
    (first_name, first), *others = analyses.items()
    for name, other in others:
        in_method = method_mismatches(first, other, by_likelihood=True)
        _refuse_mismatches(first_name, name, in_method, likelihood_mismatches(first, other))
    choices = ("satorra.bentler.2001", "standard") if ratios.is_scaled(first) else ("standard",)
    scaled = _chosen(method, choices, first) != "standard"
    entries = ((name, with_means(analysis)) for name, analysis in analyses.items())
    ranked = sorted(entries, key=lambda entry: -entry[1].measures["npar"])
    steps = [{}, *(_ratio_step(name, loose, tight, scaled) for (name, loose), (_, tight) in pairwise(ranked))]
    rows = [_ratio_row(analysis, step) for (_, analysis), step in zip(ranked, steps, strict=True)]
    own = ["df", "chisq"] if all("df" in row for row in rows) else []
    return pd.DataFrame(rows, [name for name, _ in ranked], ["npar", "logl", *own, *_COLUMNS[2:]])


def _ratio_row(analysis: Analysis, step: Mapping[str, Any]) -> dict[str, Any]:
    measures = analysis.measures
    return {**measures, "npar": int(measures["npar"]), "pvalue": math.nan, "method": "", "note": "", **step}


def _ratio_step(name: str, loose: Analysis, tight: Analysis, scaled: bool) -> dict[str, Any]:
    """Return the cells that compare a model with the one above it, which has this name."""
    test, method, note = ratios.likelihood_ratio(loose, tight, scaled)
    if obstacle := next(_obstacles(name, loose, tight), ""):
        return _untested_cells(test.df, obstacle)
    notes = [note, *ratios.edge_notes(loose, tight)]
    if not ratios.is_restriction(loose, tight):
        notes.insert(0, _UNVERIFIED.format(repr(name)))
    return _test_cells(test, method, " ".join(filter(None, notes)))


def _obstacles(name: str, loose: Analysis, tight: Analysis) -> Iterator[str]:
    if ratios.classes_of(loose) != ratios.classes_of(tight):
        yield "Between different numbers of latent classes the likelihood ratio is not chi-square. Use BIC."
    if others := ratios.unnested_families(loose, tight):
        yield f"Not nested in {name!r}, where {listing(others, most=3)} take another family or link."
    if loose.measures["npar"] == tight.measures["npar"]:
        yield f"It has as many parameters as {name!r}, so there is nothing to test."
    if 2 * (tight.measures["logl"] - loose.measures["logl"]) > _NOISE:
        yield f"It fits better than {name!r}: either it is not nested, or that fit is at a local optimum."


def _named(fits: tuple[Fit | Mapping[str, Fit], ...], named: Mapping[str, Fit]) -> Iterator[tuple[str, Any]]:
    for number, fit in enumerate(fits, start=1):
        yield from fit.items() if isinstance(fit, Mapping) else [(f"model {number}", fit)]
    yield from named.items()


def converged(fits: Iterable[tuple[str, Any]]) -> dict[str, Analysis]:
    """Return what is behind each named fit, or raise an error for the first that cannot be used."""
    analyses: dict[str, Analysis] = {}
    for name, fit in fits:
        if not isinstance(fit, Fit):
            raise OptionError(
                f"{name!r} is a {type(fit).__name__}, not a fit. Pass what cfa(), sem() or growth() returned."
            )
        if not fit.converged:
            raise ConvergenceError(f"The fit {name!r} did not converge. Refit it, or leave it out.", fit)
        if name in analyses:
            raise OptionError(f"Two fits are named {name!r}. Rename one.")
        analyses[name] = fit._analysis
    return analyses


def _chosen(method: str | None, choices: Sequence[str], analysis: Analysis) -> str:
    if method is None:
        return choices[0]
    if not isinstance(method, str) or method.lower() not in choices:
        advice = "" if str(method).lower() in METHODS else suggestion(str(method), choices)
        raise OptionError(
            f"method={method!r} is not available for these {analysis.options.estimator} fits. "
            f"Leave it out, or choose {listing(map(repr, choices), 'or')}. {advice}".strip()
        )
    return method.lower()


def _step(loose: _Entry, tight: _Entry, method: str) -> dict[str, Any]:
    """Return the cells that compare a model with the one above it."""
    plain = plain_difference(loose.fitted, tight.fitted)
    theta = embedding(loose.aligned, tight.aligned)
    if theta is None:
        return _untested_cells(plain.df, f"Not nested in {loose.name!r}, so no difference test applies.")
    if not plain.df:
        same = abs(plain.statistic) < _ROUNDING
        relation = "Equivalent to" if same else "It has the degrees of freedom of"
        return _untested_cells(plain.df, f"{relation} {loose.name!r}, so there is nothing to test.")
    looser, tighter = loose.aligned.solution, tight.aligned.solution
    if 2 * looser.size * (looser.point.value - tighter.point.value) > _ROUNDING:
        return _untested_cells(plain.df, f"It fits better than {loose.name!r}, which is at a local optimum.")
    nested = Nested(loose.aligned, tight.aligned, theta)
    return _test_cells(*METHODS[method](loose.fitted, tight.fitted, nested))


def _row(entry: _Entry, step: Mapping[str, Any]) -> dict[str, Any]:
    own, common = entry.fitted.test.plain, entry.aligned
    measures = common.measures if common.solution.discrepancy.likelihood else {}
    notes = [step.get("note", "")]
    if measures and (added := common.solution.parameters - entry.fitted.solution.parameters):
        notes.append(f"AIC and BIC count {added} more means or covariates' moments, to match the other fits.")
    criteria = {name: measures.get(name, math.nan) for name in ("aic", "bic")}
    cells = {"df": int(own.df), "chisq": own.statistic, **criteria, "method": "", **step}
    return cells | {"note": " ".join(notes).strip()}
