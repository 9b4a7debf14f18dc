"""What the summary of an invariance ladder says."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from semkit.inference.analysis import Analysis
from semkit.messages import Section, listing
from semkit.results.formats import count, probability, rounded

_MOST_SHOWN = 5  # Score tests
_TESTS = {
    "logl": ("Log-likelihood", rounded),
    "npar": ("Parameters", count),
    "chisq": ("Chi-square", rounded),
    "df": ("df", count),
    "chisq_diff": ("Difference", rounded),
    "df_diff": ("df", count),
    "pvalue": ("P-value", probability),
}


class Search(NamedTuple):
    """A failed step's score tests, what to free, and the step's p-value once that is free."""

    tests: pd.DataFrame
    freed: list[str]
    pvalue: float


def ladder_sections(
    analyses: Mapping[str, Analysis],
    table: pd.DataFrame,
    notes: Sequence[str],
    alpha: float,
    failure: tuple[str, Search] | None,
) -> Iterator[Section]:
    """`failure` holds the failed step, and the search for its cause."""
    first = next(iter(analyses.values()))
    sample = first.sample
    rows = [("Estimator", str(first.options.estimator))]
    rows += [
        (f"Rows in group {label}", count(n)) for label, n in zip(sample.groups, sample.nobs, strict=True)
    ]
    rows += [(f"Rows dropped ({reason})", count(number)) for reason, number in sample.dropped.items()]
    rows += [("Missing values", first.options.missing)] if first.options.missing else []
    yield Section("Measurement invariance", rows)
    if problems := _problems(analyses):
        yield Section("Problems", paragraphs=problems)
    yield from _ladder(table)
    if remarks := [*(f"{step}: {note}" for step, note in table.get("note", {}).items() if note), *notes]:
        yield Section("Notes", paragraphs=remarks)
    if failure is not None:
        yield from _failure(analyses[failure[0]], alpha, *failure)
    elif table["pvalue"].notna().any():
        yield Section(
            "Result", paragraphs=[f"No step fits worse than the one before at the {alpha:g} level."]
        )
    else:
        yield Section("Result", paragraphs=["No step could be tested."])


def _problems(analyses: Mapping[str, Analysis]) -> list[str]:
    steps: dict[str, list[str]] = {}
    for step, analysis in analyses.items():
        for text in (problem.text for problem in analysis.problems if problem.serious):
            steps.setdefault(text, []).append(step)
    return [f"{listing(names)}: {text}" for text, names in steps.items()]


def _ladder(table: pd.DataFrame) -> Iterator[Section]:
    methods = listing(dict.fromkeys(name for name in table["method"] if name not in ("", "none")))
    shown = {name: column for name, column in _TESTS.items() if name in table}
    rows = [
        (str(step), *("" if math.isnan(row[name]) else show(row[name]) for name, (_, show) in shown.items()))
        for step, row in table.iterrows()
    ]
    yield Section(f"Difference tests ({methods or 'none'})", rows, [title for title, _ in shown.values()])
    indices = table[[name for name in table.columns if name.startswith(("cfi", "rmsea", "srmr"))]]
    if indices.empty:
        return
    saturated = table["df"] == 0
    indices = indices.mask(saturated, axis=0)
    indices.loc[table["df"].shift() == 0, indices.columns.str.endswith("_diff")] = math.nan
    rows = [
        (str(step), *("" if math.isnan(x) else rounded(x) for x in row)) for step, row in indices.iterrows()
    ]
    remarks = [f"The {step} model is saturated, so it has no fit indices." for step in table.index[saturated]]
    yield Section("Fit indices", rows, [_caption(name) for name in indices.columns], remarks)


def _caption(measure: str) -> str:
    index, *version = measure.split("_")
    return "Change" if measure.endswith("_diff") else " ".join([*map(str.title, version), index.upper()])


def _failure(analysis: Analysis, alpha: float, step: str, search: Search) -> Iterator[Section]:
    verdict = [f"The {step} step fails at the {alpha:g} level, so later steps rest on a rejected model."]
    tests, freed, pvalue = search
    if not freed:
        verdict.append("No single parameter accounts for that.")
    else:
        if math.isnan(pvalue):
            outcome = "leaves nothing of the step to test"
        else:
            outcome = f"{'still fails' if pvalue < alpha else 'passes'} it (P-value {probability(pvalue)})"
        verdict.append(f"Freeing these, the worst first, {outcome}. The data chose them, so confirm them.")
        if analysis.options.effect_coding:
            verdict.append("Leave out effect_coding when you free them: its sums would hold them equal.")
    partial = [(f"  group_partial={[*analysis.options.group_partial, *freed]}",)] if freed else []
    yield Section("Result", partial, paragraphs=verdict)
    rows = [
        (test["parameter"], rounded(test["statistic"]), count(test["df"]), probability(test["pvalue"]))
        for _, test in tests.head(_MOST_SHOWN).iterrows()
    ]
    if rows:
        scaled = ", scaled" if {"chisq_scaled", "scaling_factor_h0"} & analysis.measures.keys() else ""
        yield Section(f"Largest score tests at the {step} step{scaled}", rows, ("Statistic", "df", "P-value"))
