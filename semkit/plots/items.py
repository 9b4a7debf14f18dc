"""Category and information curves of item response models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from semkit.data.design import label_text
from semkit.item_response.information import Transect, along, category_curves, information_along
from semkit.item_response.scale import Scale
from semkit.plots.style import FITTED, INDIVIDUAL, PLAIN, new_figure, tidy

_MOST_NAMED = 10  # Curves that colours can tell apart


def category_figure(scale: Scale, items: Sequence[str] | None, trait: str | None) -> Figure:
    transect = along(scale, trait, None)
    names, curves = _chosen(scale, transect, items), category_curves(scale, transect)
    columns = len(names) if len(names) < 4 else int(np.ceil(np.sqrt(len(names))))
    lines = -(-len(names) // columns)
    shared = len({tuple(curves[name].columns) for name in names}) == 1
    figure = _figure(scale, (max(4.5, 1.2 + 2.5 * columns), 0.8 + 2.1 * lines))
    for i, name in enumerate(names):
        axes, table = figure.add_subplot(lines, columns, i + 1), curves[name]
        colours = colormaps["viridis"](np.linspace(0, 0.85, table.shape[1]))
        for (_, curve), colour in zip(table.items(), colours, strict=True):
            axes.plot(curve, color=colour, linewidth=1.4)
        axes.set_ylim(0, 1.02)
        axes.set_title(name, fontsize=10, **PLAIN)
        _label(axes, transect, "Probability" * (i % columns == 0), i + columns >= len(names))
        labels = [label_text(label) for label in table.columns]
        if not shared:
            _legend(axes, axes, labels, loc="center right", fontsize=7)
        elif not i:
            _legend(figure, axes, labels, loc="outside right center", title="Answer")
    return figure


def information_figure(scale: Scale, items: Sequence[str] | None, trait: str | None) -> Figure:
    transect = along(scale, trait, None)
    names = _chosen(scale, transect, items)
    table = information_along(scale, transect).items[names]
    figure = _figure(scale, (9.0, 3.5))
    each, whole = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    is_named = len(names) <= _MOST_NAMED
    each.plot(table.index, table.to_numpy(), linewidth=1.2, color=None if is_named else INDIVIDUAL)
    if is_named:
        _legend(each, each, names, loc="upper left", bbox_to_anchor=(1, 1))
    test = table.sum(axis=1)
    whole.plot(test, color=FITTED, linewidth=1.8)
    error = whole.twinx()
    error.plot(test**-0.5, color="black", linestyle="--", linewidth=1.0)
    error.set_ylim(0, 4 * test.max() ** -0.5)
    error.set_ylabel("Standard error (dashed)", fontsize=10)
    error.tick_params(labelsize=9)
    error.spines["top"].set_visible(False)
    total = "Test information" if items is None else "Information of these items"
    for axes, caption in ((each, "Item information"), (whole, total)):
        axes.set_ylim(bottom=0)
        _label(axes, transect, caption, True)
    return figure


def _chosen(scale: Scale, transect: Transect, items: Sequence[str] | None) -> list[str]:
    if items is None:
        return [name for name, item in scale.items.items() if item.slopes[transect.trait]]
    return scale.named(items, "items")


def _figure(scale: Scale, size: tuple[float, float]) -> Figure:
    figure = new_figure(*size)
    if title := scale.analysis.table.block_name(scale.block):
        figure.suptitle(title, fontsize=10, **PLAIN)
    return figure


def _label(axes: Axes, transect: Transect, ylabel: str, is_lowest: bool) -> None:
    tidy(axes, labelleft=bool(ylabel))
    axes.margins(x=0)
    axes.set_xlabel(str(transect.values.name) * is_lowest, fontsize=10, **PLAIN)
    axes.set_ylabel(ylabel, fontsize=10)


def _legend(owner: Axes | Figure, axes: Axes, labels: Sequence[str], **style: Any) -> None:
    """The texts are set afterwards, since a legend drops a label that begins with an underscore."""
    legend = owner.legend(axes.lines, [" "] * len(labels), **{"frameon": False, "fontsize": 8} | style)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
