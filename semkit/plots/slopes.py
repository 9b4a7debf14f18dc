"""The plot of an interaction: the outcome's lines, and the slope along the moderator."""

from itertools import cycle

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from semkit.errors import ModelError
from semkit.plots.style import FITTED, PLAIN, new_figure, tidy
from semkit.results.slopes import Slopes

_POINTS = 200
_DASHES = (":", "--", "-", "-.")  # The lines stay apart in grey print too.


def slopes_figure(slopes: Slopes) -> Figure:
    if not np.isfinite([*slopes.spans.values(), *((x, x) for x in slopes.held.values())]).all():
        raise ModelError(
            f"A predictor of {slopes.of.outcome} has no mean or variance, so there is no scale to "
            "draw on. Use .table and .regions."
        )
    figure = new_figure(8.2, 4.0)
    left, right = figure.subplots(1, 2)
    _draw_lines(left, slopes)
    _draw_slope(right, slopes)
    for axes in (left, right):
        tidy(axes)
        if captions := axes.get_legend_handles_labels()[1]:
            axes.legend(
                title=slopes.of.moderator if axes is left else None,
                loc="lower center",
                bbox_to_anchor=(0.5, 1.0),
                ncols=min(len(captions), 4),
                frameon=False,
                fontsize=8,
                title_fontsize=9,
            )
    for text in figure.findobj(Text):
        text.set(**PLAIN)
    return figure


def _draw_lines(axes: Axes, slopes: Slopes) -> None:
    outcome, predictor, moderator = slopes.of
    grid = np.linspace(*slopes.spans[predictor], _POINTS)
    if predictor == moderator:
        axes.plot(grid, slopes.expected(grid, 0.0), color=FITTED, linewidth=1.6)
        axes.plot(slopes.at, slopes.expected(slopes.at, 0.0), "o", color=FITTED, markersize=4)
    else:
        shades = colormaps["Blues"](np.linspace(1.0, 0.55, len(slopes.at))[::-1])
        for value, shade, dashes in zip(slopes.at.tolist(), shades, cycle(_DASHES)):
            label = f"{round(value, 12) + 0.0:.4g}"
            axes.plot(grid, slopes.expected(grid, value), dashes, color=shade, linewidth=1.6, label=label)
    axes.set(xlabel=predictor, ylabel=outcome + slopes.scale)


def _draw_slope(axes: Axes, slopes: Slopes) -> None:
    outcome, predictor, moderator = slopes.of
    start, stop = slopes.spans[moderator]
    grid = np.linspace(start, stop, _POINTS)
    est, se = slopes.slope.at(grid)
    label: str | None = "Not significant"
    for lower, upper, sign in slopes.slope.regions(slopes.critical):
        if not sign and lower < stop and upper > start:
            axes.axvspan(max(lower, start), min(upper, stop), color="0.92", linewidth=0, label=label)
            label = None
    axes.axhline(0.0, color="0.4", linewidth=0.7)
    if np.isfinite(se).all():
        margin, label = slopes.critical * se, f"{100 * slopes.level:g}% confidence band"
        axes.fill_between(
            grid, est - margin, est + margin, color=FITTED, alpha=0.25, linewidth=0, label=label
        )
    axes.plot(grid, est, color=FITTED, linewidth=1.6)
    axes.plot(slopes.at, slopes.slope.at(slopes.at)[0], "o", color=FITTED, markersize=4)
    axes.set(xlabel=moderator, ylabel=f"Slope of {outcome} on {predictor}")
