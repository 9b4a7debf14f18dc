"""Plots of a fit's estimates with their intervals, and of its residuals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from semkit.algebra.dense import Array
from semkit.plots.style import tidy

_COLOURS = ("#0b5394", "#d55e00", "#009e73", "#cc79a7", "#000000", "#e69f00")
_MARKERS = "os^Dv<"  # They tell blocks apart in grey print too.
_LONGEST = 45  # Characters of a label


def _short(label: str) -> str:
    return label if len(label) <= _LONGEST else f"{label[: _LONGEST // 2]}…{label[-_LONGEST // 2 :]}"


def interval_figure(frame: pd.DataFrame) -> Figure:
    """A line for each `key`, shown as its `name`, with a point and an interval for each `block`."""
    names = dict(zip(frame["key"], frame["name"], strict=True))
    places = {key: i for i, key in enumerate(names)}
    blocks = list(frame.groupby("block", sort=False))
    figure = Figure(figsize=(6.5, 1 + len(names) * (0.13 + 0.09 * len(blocks))), layout="constrained")
    axes = figure.add_subplot()
    for i, (block, rows) in enumerate(blocks):
        y = rows["key"].map(places) + 0.7 * ((i + 0.5) / len(blocks) - 0.5)
        axes.hlines(y, rows["ci_lower"], rows["ci_upper"], color=_COLOURS[i], linewidth=1.2)
        axes.plot(rows["est"], y, _MARKERS[i], color=_COLOURS[i], markersize=4, label=str(block))
    axes.axvline(0, color="grey", linewidth=0.6)
    axes.set_yticks(range(len(names)), [_short(name) for name in names.values()])
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel="Standardized estimate")
    tidy(axes)
    if len(blocks) > 1:
        figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def residual_figure(residuals: Array, labels: Sequence[str]) -> Figure:
    """The lower triangle of residual correlations (p, p). Small ones look pale whatever the largest is."""
    size, labels = len(labels) - 1, [_short(label) for label in labels]
    lower = np.where(np.tri(size, dtype=bool), residuals[1:, :-1], np.nan)
    limit = float(np.nanmax(np.abs(lower), initial=0.2))
    side = min(1.4 + 0.4 * size, 7.5) + 0.07 * max(map(len, labels))
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.add_subplot(aspect="equal")
    cells = axes.pcolormesh(lower, cmap="RdBu_r", vmin=-limit, vmax=limit, edgecolors="white", linewidth=0.5)
    font = min(9.0, 380 / size)
    axes.set_xticks(np.arange(size) + 0.5, labels[:-1], rotation=90, fontsize=font)
    axes.set_yticks(np.arange(size) + 0.5, labels[1:], fontsize=font)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    for i, j in np.argwhere(np.isfinite(lower)) if size <= 15 else ():
        text = f"{lower[i, j]:z.2f}".replace("0.", ".").replace("-", "−")
        colour = "white" if abs(lower[i, j]) > 0.6 * limit else "black"
        axes.text(j + 0.5, i + 0.5, text, ha="center", va="center", fontsize=8, color=colour)
    figure.colorbar(cells, shrink=0.6).ax.tick_params(labelsize=8)
    return figure
