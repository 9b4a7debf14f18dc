"""What goes into the tables of estimates, of fit and of comparisons, and what their notes must say."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from semkit.inference.analysis import Analysis
from semkit.messages import listing
from semkit.publishing import methods
from semkit.publishing.frames import Draft
from semkit.publishing.grid import Text, plain, styled
from semkit.publishing.options import Look
from semkit.publishing.parameters import DEFINED, headings_of
from semkit.results import tables
from semkit.results.formats import count
from semkit.results.parameter_sections import is_shown
from semkit.results.versions import best_version

Measures = Mapping[str, float]
# The first of each set decides the version of all.
_SETS = (("chisq", "df", "pvalue"), ("cfi", "tli"), ("rmsea", "rmsea_ci_lower", "rmsea_ci_upper"), ("srmr",))
_UNTESTED = ("npar", "logl", "aic", "bic", "bic2", "entropy")


def with_level(look: Look) -> Look:
    return replace(look, level=look.level or 0.95)


def estimates_draft(
    frame: pd.DataFrame, analysis: Analysis, notes: Sequence[Text], errors: str = ""
) -> Draft:
    """`frame` has the rows of estimates(). Those that the summary leaves out are left out here too.

    `errors` says where the standard errors come from, if they are not the fit's own.
    """
    reported = tables.reported_rows(analysis.table)
    shown = [i for i, row in enumerate(reported) if is_shown(row)]
    defined = range(len(reported), len(frame))
    headings = headings_of([reported[i] for i in shown], analysis.table) + [DEFINED] * len(defined)
    title = "Parameter Estimates" if "std_all" in frame else "Standardized Parameter Estimates"
    notes = [*basis(analysis), plain(errors or methods.errors(analysis)), *notes]
    if analysis.moments_note:
        notes.append(plain(f"Standardized values are {analysis.moments_note}."))
    frame = frame.iloc[[*shown, *defined]].drop(columns=["std_lv", "riv"], errors="ignore")
    return Draft(frame.rename_axis(columns=None), title, notes, headings)


def own_estimates_draft(analysis: Analysis, standardized: bool, look: Look) -> Draft:
    frame = (tables.standardized if standardized else tables.estimates)(analysis, look.level or 0.95)
    return estimates_draft(frame, analysis, list(problems({"": analysis})))


def own_fit_draft(analyses: Mapping[str, Analysis]) -> Draft:
    """A row for each model, with its own best version of each statistic."""
    rows, notes = {}, list(_shared(analyses))
    for name, analysis in analyses.items():
        if analysis.solution.converged:
            rows[name] = analysis.measures
        else:
            rows[f"{name} ({tables.NOT_CONVERGED})"] = {}
            notes.insert(0, plain(f"{name} did not converge, so it has no fit measures."))
    return fit_draft(rows, notes)


def fit_draft(fits: Mapping[str, Measures], notes: Sequence[Text]) -> Draft:
    """Where versions differ between models, each has its own columns, so that none stands for another."""
    tested = [measures for measures in fits.values() if measures.get("df") != 0]
    rows: list[dict[str, float]] = [{} for _ in fits]
    order: dict[str, None] = {}
    for names in _SETS:
        for row, measures in zip(rows, fits.values(), strict=True):
            peers = [measures, *tested] if measures.get("df") == 0 else [measures]
            suffix = best_version(names[0], peers)
            own = {name + suffix: measures[name + suffix] for name in names if name + suffix in measures}
            row |= own
            order |= dict.fromkeys(own)
    is_tested = all("df" in measures or "df_scaled" in measures for measures in fits.values() if measures)
    for row, measures in zip(rows, fits.values(), strict=True):
        row |= {n: measures[n] for n in _UNTESTED if n in measures and (not is_tested or n in ("aic", "bic"))}
    columns = [*order, *(name for name in _UNTESTED if any(name in row for row in rows))] or ["chisq", "df"]
    frame = pd.DataFrame(rows, pd.Index(list(fits), name="Model"), columns, dtype=float)
    return Draft(frame, "Model Fit", [*notes, *_versions(frame)])


def comparison_draft(compared: pd.DataFrame, analyses: Mapping[str, Analysis], title: str) -> Draft:
    """`compared` is what compare() gives. Its plain chi-square yields to the one that is reported."""
    frame = compared.rename_axis(index="Model").dropna(axis=1, how="all")
    fits = [analyses[name].measures for name in frame.index]
    first = {}
    if "chisq" in frame:
        suffix = best_version("chisq", fits)
        first = {name + suffix: [m.get(name + suffix, math.nan) for m in fits] for name in ("chisq", "df")}
        frame = frame.drop(columns=["chisq", "df"])
    frame = pd.concat([pd.DataFrame(first, frame.index), frame], axis=1)
    if "chisq_diff" not in frame and "chisq_diff" in compared:  # No test applies, and the table shows that.
        frame.insert(len(first), "chisq_diff", math.nan)
    return Draft(frame, title, [*_shared(analyses), *_versions(frame)])


def basis(analysis: Analysis) -> list[Text]:
    """The sample's size and the estimator."""
    return [_size(analysis), plain(methods.estimator(analysis))]


def _size(analysis: Analysis) -> Text:
    return styled(f"*N* = {count(analysis.sample.total)}.")


def _shared(analyses: Mapping[str, Analysis]) -> Iterator[Text]:
    """Say once what holds for all models, and otherwise for which it holds."""
    for sentence in (_size, lambda a: plain(methods.estimator(a)), lambda a: plain(methods.test(a))):
        models: dict[Text, list[str]] = {}
        for name, analysis in analyses.items():
            models.setdefault(sentence(analysis), []).append(name)
        models.pop((), None)
        for text, names in models.items():
            is_general = len(models) == 1 and (len(names) == len(analyses))
            yield text if is_general else (*plain(f"{listing(names, most=len(names))}: "), *text)
    yield from problems(analyses)


def problems(analyses: Mapping[str, Analysis]) -> Iterator[Text]:
    """A table travels without the summary, so it carries the serious problems itself."""
    for name, analysis in analyses.items():
        for problem in analysis.problems if analysis.solution.converged else ():
            if problem.serious:
                yield plain(f"{name}: {problem.text}" if len(analyses) > 1 else problem.text)


def _versions(frame: pd.DataFrame) -> Iterator[Text]:
    if any(name.endswith(("_scaled", "_robust")) for name in frame.columns):
        yield plain("Scaled and robust statistics are marked as such in their headings.")
