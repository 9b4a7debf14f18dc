"""The scree plot."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from semkit.algebra.dense import Array
from semkit.plots.style import FITTED, new_figure


def scree_figure(
    eigenvalues: Array, noun: str, noise: tuple[Array, str] | None = None, kept: int | None = None
) -> Figure:
    """`noise` is a line to compare with, and its name. The first `kept` eigenvalues get filled marks."""
    figure = new_figure(5.8, 3.7)
    axes, ranks = figure.add_subplot(), np.arange(1, len(eigenvalues) + 1)
    axes.plot(ranks, eigenvalues, "o-", color=FITTED, markerfacecolor="white", markersize=5, label="Observed")
    axes.plot(ranks[:kept], eigenvalues[:kept], "o", color=FITTED, markersize=5, label=f"Kept: {kept}")
    if noise is not None:
        axes.plot(ranks, noise[0], "--", color="#666666", label=noise[1], zorder=1)
        axes.legend(frameon=False)
    axes.set(xlabel=noun, ylabel="Eigenvalue")
    axes.set_ylim(bottom=min(0.0, axes.get_ylim()[0]))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    return figure
