"""The part of the summary that lists the parameters, grouped as lavaan groups them."""

from collections.abc import Iterator
from typing import Any

from semkit.graph.table import Parameter, ParameterTable, Status
from semkit.inference.analysis import Analysis
from semkit.messages import Section
from semkit.results import tables
from semkit.results.formats import number, probability, rounded
from semkit.results.matrices import r_squared

_HEADER = ("Estimate", "Std.Err", "z-value", "P(>|z|)", "Std.all")
TITLES = {
    "=~": "Latent variables",
    "<~": "Composites",
    "~": "Regressions",
    "~~": "Covariances",
    "~1": "Intercepts",
    "|": "Thresholds",
    "var": "Variances",
    "~*~": "Scale factors",
}


def parameter_sections(analysis: Analysis) -> Iterator[Section]:
    table = analysis.table
    reported = tables.reported_rows(table)
    results = list(tables.estimates(analysis, 0.95).itertuples())
    suffix = "" if analysis.solution.converged else f" ({tables.NOT_CONVERGED})"
    blocks: list[list[tuple[Parameter, Any]]] = [[] for _ in table.roles]
    for row, result in zip(reported, results, strict=False):
        if is_shown(row):
            blocks[row.block].append((row, result))
    for block, rows in enumerate(blocks):
        explained = r_squared(analysis, block)
        ending = table.title_ending(block) + suffix
        yield from kind_sections(rows, ending, set(explained.index))
        if len(explained):
            yield Section("R-square" + ending, [(str(name), rounded(r)) for name, r in explained.items()])
    yield from formula_sections(table, results[len(reported) :], suffix)


def kind_sections(rows: list[tuple[Parameter, Any]], ending: str, dependent: set[str]) -> Iterator[Section]:
    """Each of the table's rows comes with its row of estimates()."""
    for kind, title in TITLES.items():
        if own := [each for each in rows if kind_shown(each[0]) == kind]:
            yield Section(title + ending, list(_lines(kind, own, dependent)), _HEADER)


def formula_sections(table: ParameterTable, defined: list[Any], suffix: str) -> Iterator[Section]:
    if defined:
        yield Section("Defined parameters" + suffix, [(str(r.lhs), *_cells(r)) for r in defined], _HEADER)
    if table.formulas.constraints:
        yield Section("Constraints", [(str(constraint),) for constraint in table.formulas.constraints])


def kind_shown(row: Parameter) -> str:
    """Return the key of TITLES that a row is listed under."""
    return "var" if row.op == "~~" and row.lhs == row.rhs else row.op


def is_shown(row: Parameter) -> bool:
    """Leave out the moments of fixed covariates, and means and scale factors fixed by default."""
    is_routine = row.op in ("~1", "~*~") and row.by_default and row.status is Status.FIXED
    return row.status is not Status.SAMPLE and not is_routine


def _lines(kind: str, rows: list[tuple[Parameter, Any]], dependent: set[str]) -> Iterator[tuple[str, ...]]:
    def shown(name: str) -> str:  # A dot marks a residual or an intercept, as in lavaan.
        return ("." if kind in ("~~", "~1", "var") and name in dependent else " ") + name

    by_lhs: dict[str, list[tuple[Parameter, Any]]] = {}
    for row, result in rows:
        by_lhs.setdefault(row.lhs, []).append((row, result))
    for lhs, members in by_lhs.items():
        if kind not in ("var", "~1", "~*~"):
            yield (f"{shown(lhs).lstrip()} {kind}",)
        for row, result in members:
            label = f" ({result.label})" if result.label else ""
            yield (f" {shown(row.rhs or row.lhs)}{label}", *_cells(result))


def _cells(result: Any) -> tuple[str, ...]:
    tested = (
        (number(result.se), rounded(result.z), probability(result.pvalue)) if result.se > 0 else ("",) * 3
    )
    return (number(result.est), *tested, rounded(result.std_all))
