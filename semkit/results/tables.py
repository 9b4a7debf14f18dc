"""Tables with a row per parameter."""

from typing import Any

import numpy as np
import pandas as pd

from semkit.errors import OptionError
from semkit.graph.equalities import automatic_names
from semkit.graph.formulas import defined_name
from semkit.graph.table import Parameter, ParameterTable
from semkit.inference.analysis import Analysis
from semkit.inference.delta import Estimates, row_values, z_tests

NOT_CONVERGED = "NOT CONVERGED"


def marked[Table: (pd.DataFrame, pd.Series[float])](table: Table, analysis: Analysis) -> Table:
    """Put a warning in the corner of any table from a fit that did not converge."""
    return table if analysis.solution.converged else table.rename_axis(index=NOT_CONVERGED)


def estimates(analysis: Analysis, level: float) -> pd.DataFrame:
    state, standardizer = analysis.state, analysis.standardizer
    std_lv, std_all = row_values(state, standardizer.latent_only()), row_values(state, standardizer.values())
    return _parameter_frame(analysis, analysis.estimates, level, {"std_lv": std_lv, "std_all": std_all})


def standardized(analysis: Analysis, level: float) -> pd.DataFrame:
    frame = _parameter_frame(analysis, analysis.standardized, level, {})
    return frame.rename_axis(columns=analysis.moments_note)


def require_level(level: float) -> None:
    if not isinstance(level, float) or not 0 < level < 1:
        raise OptionError(f"level must be a confidence level between 0 and 1, such as 0.95, not {level!r}.")


def _parameter_frame(
    analysis: Analysis, values: Estimates, level: float, extra: dict[str, Any]
) -> pd.DataFrame:
    require_level(level)
    table = analysis.table
    names = [(row.lhs, row.op, row.rhs, row.label or row.equal) for row in table.rows]
    names += [(defined_name(d), ":=", d.rhs, defined_name(d)) for d in table.formulas.definitions]
    columns: dict[str, Any] = dict(zip(("lhs", "op", "rhs", "label"), zip(*names, strict=True), strict=True))
    for kind, by_block in table.labels.items():
        labels = [by_block[row.block] for row in table.rows] + [None] * len(table.formulas.definitions)
        columns[kind] = pd.Series(labels, dtype=object if table.formulas.definitions else None)
    columns |= z_tests(values.est.copy(), values.se.copy(), level) | extra
    if not analysis.solution.converged:
        columns["status"] = NOT_CONVERGED
    frame = pd.DataFrame(columns, copy=False)
    if auxiliary := analysis.options.aux:
        frame = frame[~frame["lhs"].isin(auxiliary) | (frame["op"] == ":=")].reset_index(drop=True)
    return marked(frame, analysis)


def block_columns(table: ParameterTable, blocks: list[int]) -> dict[str, Any]:
    """Return the columns that say which group, level or class each of these blocks is."""
    return {kind: [by_block[block] for block in blocks] for kind, by_block in table.labels.items()}


def reported_rows(table: ParameterTable) -> list[Parameter]:
    """Return the table's rows that estimates() shows, in its order: all but those of auxiliary variables."""
    return [row for row in table.rows if row.lhs not in table.roles[row.block].auxiliary]


def reported_positions(table: ParameterTable) -> list[int]:
    """Return where the rows of estimates() stand among the table's rows and its definitions."""
    shown = [row.lhs not in table.roles[row.block].auxiliary for row in table.rows]
    return np.flatnonzero(shown + [True] * len(table.formulas.definitions)).tolist()


def parameter_covariance(analysis: Analysis) -> pd.DataFrame:
    """A row for each estimated parameter of the table, named by its label or as lavaan names it."""
    state, table = analysis.state, analysis.table
    rows = np.flatnonzero(state.structure.map.estimated).tolist()
    rows = [
        row for row in rows if table.leaders[row] == row and table.rows[row].lhs not in analysis.options.aux
    ]
    levels = 2 if "level" in table.labels else 1
    names = [table.rows[row].label or automatic_names(table.rows[row], levels)[0] for row in rows]
    gradients = state.row_gradients(rows)
    matrix = np.nan if analysis.covariance is None else gradients.T @ (analysis.covariance @ gradients)
    return marked(pd.DataFrame(matrix, index=names, columns=names), analysis)
