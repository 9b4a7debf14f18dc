"""What the summary of pooled fits says."""

import math
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from semkit.inference.analysis import Analysis
from semkit.messages import Section
from semkit.results import tables
from semkit.results.formats import count, number, probability, rounded
from semkit.results.parameter_sections import TITLES, is_shown, kind_shown

_HEADER = ("Estimate", "Std.Err", "t-value", "df", "P(>|t|)", "FMI", "Std.all")
_METHODS = {"D4": "D4, Chan and Meng", "D2": "D2, Li, Meng, Raghunathan and Rubin"}
_SRMR = {"D4": "SRMR, of the stacked data", "D2": "SRMR, mean over imputations"}
_TEST = (
    ("F statistic", "f", rounded),
    ("Degrees of freedom", "df", count),
    ("Denominator degrees of freedom", "df_denominator", rounded),
    ("P-value", "pvalue", probability),
    ("Relative increase in variance", "riv", rounded),
    ("Chi-square (F times df)", "chisq", rounded),
    ("Comparative fit index (CFI)", "cfi", rounded),
    ("Tucker-Lewis index (TLI)", "tli", rounded),
    ("RMSEA", "rmsea", rounded),
    ("  90% interval, lower", "rmsea_ci_lower", rounded),
    ("  90% interval, upper", "rmsea_ci_upper", rounded),
)


def pooled_sections(
    first: Analysis,
    problems: Sequence[str],
    test: str | None,
    df_complete: float,
    measures: Mapping[str, float],
    estimates: pd.DataFrame,
) -> Iterator[Section]:
    """`first` is any one of the fits; it supplies what they share."""
    if problems:
        yield Section("Problems and notes", paragraphs=problems)
    overview = [
        ("Estimator", str(first.options.estimator)),
        ("Imputations", count(measures["imputations"])),
        ("Rows in each", count(measures["ntotal"])),
        ("Free parameters", count(measures["npar"])),
        ("Degrees of freedom of t", "Barnard-Rubin" if math.isfinite(df_complete) else "Rubin"),
    ]
    yield Section("Pooled by Rubin's rules", overview)
    suffix, version = ("_scaled", "; scaled statistics") if "df_scaled" in measures else ("", "")
    if test is None:
        yield Section("Model test", paragraphs=[f"There is no test to pool: {first.why_no_moments}."])
    elif measures["df" + suffix] > 0:
        rows = [(caption, show(measures[name + suffix])) for caption, name, show in _TEST]
        rows.append((_SRMR[test], rounded(measures["srmr"])))
        yield Section(f"Model test ({_METHODS[test]}{version})", rows)
    else:
        yield Section("Model test", paragraphs=["The model is saturated, so its fit cannot be tested."])
    yield from _parameters(first, estimates)


def _parameters(first: Analysis, estimates: pd.DataFrame) -> Iterator[Section]:
    table, results = first.table, [row for _, row in estimates.iterrows()]
    reported = tables.reported_rows(table)
    lines: dict[tuple[int, str], list[tuple[str, ...]]] = {
        (block, kind): [] for block in range(len(table.roles)) for kind in TITLES
    }
    for row, result in zip(reported, results, strict=False):
        if is_shown(row):
            label = f" ({result['label']})" if result["label"] else ""
            lines[row.block, kind_shown(row)].append((f"{row}{label}", *_cells(result)))
    for (block, kind), rows in lines.items():
        if rows:
            yield Section(TITLES[kind] + table.title_ending(block), rows, _HEADER)
    if defined := results[len(reported) :]:
        yield Section("Defined parameters", [(result["lhs"], *_cells(result)) for result in defined], _HEADER)


def _cells(result: pd.Series[float]) -> tuple[str, ...]:
    if not result["se"] > 0:
        return (number(result["est"]), *[""] * 5, rounded(result["std_all"]))
    df = f"{result['df']:.1f}" if result["df"] < 1e5 else ">99999"
    tested = number(result["se"]), rounded(result["t"]), df, probability(result["pvalue"])
    return (number(result["est"]), *tested, rounded(result["fmi"]), rounded(result["std_all"]))
