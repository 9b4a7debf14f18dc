"""The report's figures. None of them draws a single respondent."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure

from semkit.diagram.painting import rendered
from semkit.errors import ModelError, NoRowsError
from semkit.inference.analysis import Analysis
from semkit.inference.moments import MomentAnalysis
from semkit.plots.classes import report_figures
from semkit.plots.estimates import interval_figure, residual_figure
from semkit.plots.trajectories import trajectory_figure
from semkit.publishing.grid import printable
from semkit.publishing.options import Look
from semkit.publishing.parameters import block_name, parameter_name
from semkit.results import tables
from semkit.results.matrices import residual_moments

_MOST_BLOCKS, _MOST_INTERVALS, _MOST_VARIABLES = 6, 120, 60  # Beyond these, a figure cannot be read.


class Picture(NamedTuple):
    title: str
    svg: bytes  # Empty if the note says why there is none
    note: str = ""


def pictures(analysis: Analysis, look: Look) -> Iterator[Picture]:
    """A fit that did not converge has nothing to plot."""
    if analysis.solution.converged:
        look = replace(look, names={name: printable(text) for name, text in look.names.items()})
        yield from _intervals(analysis, look)
        yield from _trajectories(analysis, look)
        yield from (_drawn(title, draw) for title, draw in report_figures(analysis))
        yield from _residuals(analysis, look)


def _drawn(title: str, draw: Callable[[], Figure], note: str = "") -> Picture:
    try:
        return Picture(title, rendered(draw, "svg"), note)
    except NoRowsError as refusal:
        return Picture(title, b"", str(refusal))


def _intervals(analysis: Analysis, look: Look) -> Iterator[Picture]:
    title, level = "Standardized Loadings and Paths", look.level or 0.95
    frame = tables.standardized(analysis, level)
    is_path = frame["op"].isin(["=~", "<~", "~"]) & frame["est"].notna()
    frame = frame[is_path & (analysis.options.kind != "growth" or frame["op"] != "=~")]
    if len(frame) > _MOST_INTERVALS or len(analysis.table.roles) > _MOST_BLOCKS:
        yield Picture(title, b"", "There are too many to plot. See the table.")
    elif len(frame):
        rows = list(frame.itertuples())
        names = [printable(parameter_name(row, look)) for row in rows]
        keys = zip(frame["lhs"], frame["op"], frame["rhs"], strict=True)
        blocks = [printable(block_name(row, look)) for row in rows]
        frame = frame.assign(name=names, block=blocks, key=[str(key) for key in keys])
        note = f"Lines are {100 * level:.6g}% confidence intervals." * bool((frame["se"] > 0).any())
        yield _drawn(title, partial(interval_figure, frame), note)


def _trajectories(analysis: Analysis, look: Look) -> Iterator[Picture]:
    blocks = range(len(analysis.sample.groups) or 1)
    if analysis.options.kind != "growth" or len(analysis.table.roles) > min(len(blocks), _MOST_BLOCKS):
        return
    title, level = "Fitted and Observed Mean Trajectories", look.level or 0.95
    try:
        draw = partial(trajectory_figure, analysis, blocks, None, None, 0, 0, level, (None, None))
        yield _drawn(title, draw)
    except ModelError as refusal:
        yield Picture(title, b"", str(refusal).partition(". ")[0].removesuffix(".") + ".")


def _residuals(analysis: Analysis, look: Look) -> Iterator[Picture]:
    if not isinstance(analysis, MomentAnalysis) or not analysis.measures["df"]:
        return
    title, table = "Residual Correlations", analysis.table
    if len(table.roles) > _MOST_BLOCKS or len(analysis.sample.variables) > _MOST_VARIABLES:
        yield Picture(title, b"", "There are too many to plot. See fit.residuals('cor').")
        return
    for block in range(len(table.roles)):
        residuals = residual_moments(analysis, "cor", block).cov
        if len(residuals) > 1:
            labels = [printable(look.name(name)) for name in residuals]
            draw = partial(residual_figure, residuals.to_numpy(), labels)
            yield _drawn(title + table.where(block), draw, "Observed less implied correlations.")
