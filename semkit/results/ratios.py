"""Odds and rate ratios: the exponentials of coefficients under a logit or a log link."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from semkit.graph.table import Parameter
from semkit.inference.analysis import Analysis
from semkit.inference.delta import z_tests
from semkit.messages import Section
from semkit.results import tables
from semkit.results.formats import number

# Under guessing, a coefficient is no logarithm of the odds of a right answer.
_KINDS = {
    "ordinal": "odds",
    "guessing": "",
    "partial_credit": "adjacent odds",
    "nominal": "relative odds",
    "poisson": "rate",
    "negative_binomial": "rate",
}
_TITLES = {
    "odds": "Odds ratios, of a higher category",
    "adjacent odds": "Odds ratios, of a category against the one below",
    "relative odds": "Odds ratios, of a category against the first",
    "rate": "Rate ratios",
}


def _kind(analysis: Analysis, row: Parameter) -> str:
    outcome = {"~": row.lhs, "=~": row.rhs}.get(row.op)
    if outcome is None or outcome not in analysis.table.roles[row.block].linked:
        return ""
    # What has a link but no family of its own is a category of a nominal variable.
    kind = _KINDS[dict(analysis.options.family).get(outcome, "nominal")]
    return "" if kind == "odds" and analysis.options.link != "logit" else kind


def ratio_table(analysis: Analysis, level: float) -> pd.DataFrame:
    """Indexed by the rows of the parameter table. Intervals are those of the coefficients, exponentiated."""
    tables.require_level(level)
    table = analysis.table
    kinds = {i: kind for i, row in enumerate(table.rows) if (kind := _kind(analysis, row))}
    rows = [table.rows[i] for i in kinds]
    est, se = (values[list(kinds)] for values in analysis.estimates)
    logs = z_tests(est, se, level)
    with np.errstate(over="ignore"):
        ratio, lower, upper = np.exp([est, logs["ci_lower"], logs["ci_upper"]])
    columns = {
        **{name: [getattr(row, name) for row in rows] for name in ("lhs", "op", "rhs")},
        **tables.block_columns(table, [row.block for row in rows]),
        "kind": list(kinds.values()),
        "ratio": ratio,
        "ci_lower": lower,
        "ci_upper": upper,
        "pvalue": logs["pvalue"],
    }
    return pd.DataFrame(columns, index=list(kinds))


def ratio_sections(analysis: Analysis) -> Iterator[Section]:
    """The regressions only: a loading's ratio depends on the arbitrary unit of its factor."""
    table = analysis.table
    if not any(row.op == "~" and _kind(analysis, row) for row in table.rows):
        return
    lines: dict[tuple[int, str], list[tuple[str, ...]]] = {}
    for i, result in ratio_table(analysis, 0.95).to_dict("index").items():
        if (row := table.rows[int(str(i))]).op == "~":
            limits = ("ci_lower", "ci_upper") if result["ci_lower"] < result["ci_upper"] else ()
            cells = (number(result[name]) for name in ("ratio", *limits))
            lines.setdefault((row.block, result["kind"]), []).append((str(row), *cells))
    for (block, kind), rows in lines.items():
        yield Section(_TITLES[kind] + table.title_ending(block), rows, ("Ratio", "95% lower", "95% upper"))
