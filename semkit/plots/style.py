"""The look that the figures share."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

FITTED, INDIVIDUAL = "#0b5394", "#b5b5b5"  # They stay apart in grey print too.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # A name with two $ signs is no formula.


def new_figure(width: float, height: float) -> Figure:
    """In inches."""
    return Figure(figsize=(width, height), dpi=150, layout="constrained")


def tidy(axes: Axes, **ticks: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9, **ticks)
