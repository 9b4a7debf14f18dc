"""The figures of mixtures: profiles, the classes' trajectories, and criteria by the number of classes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import special

from semkit.algebra.dense import Array
from semkit.data.design import label_text
from semkit.errors import ModelError, OptionError
from semkit.inference.analysis import Analysis
from semkit.markov.analysis import MarkovAnalysis
from semkit.messages import listing, suggestion
from semkit.mixture.analysis import MixtureAnalysis
from semkit.mixture.items import item_probabilities
from semkit.mixture.rows import by_row, weights_of
from semkit.mixture.structure import membership_predictors
from semkit.plots.style import PLAIN, new_figure, tidy
from semkit.plots.trajectories import checked_processes, label_axes
from semkit.results.tables import require_level
from semkit.results.trajectories import Trajectory, node_means, processes_in, trajectory, with_errors

# Okabe and Ito's colours stay apart for the colour-blind, and the markers in grey print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^Dv<>PX"
_MOST_COLUMNS = 4
_MOST_LOG_RISE = 5.0  # Of a rate's upper limit, which is vast where the rate has reached 0


def _style(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def _captions(analysis: MixtureAnalysis) -> list[str]:
    return [f"{analysis.noun} {t + 1} ({share:.0%})" for t, share in enumerate(analysis.shares)]


def _class_legend(figure: Any, analysis: MixtureAnalysis, note: str) -> None:
    handles = [Line2D([], [], markersize=4.5, **_style(t)) for t in range(len(analysis.shares))]
    place = {"loc": "outside lower center", "ncols": min(len(handles), 4), "frameon": False}
    figure.legend(handles, _captions(analysis), title=note, fontsize=8, title_fontsize=8, **place)


def report_figures(analysis: Analysis) -> Iterator[tuple[str, Callable[[], Figure]]]:
    """Yield the title of what a report shows of a fit's classes, and a function that draws it."""
    if not isinstance(analysis, MixtureAnalysis):
        return
    profiles = partial(profile_figure, analysis, None, False, 0.95)
    if isinstance(analysis, MarkovAnalysis):
        yield "Profiles of the States", profiles
    elif len(analysis.shares) > 1 and not _modelled_predictors(analysis):
        if analysis.options.kind == "growth":
            with suppress(ModelError):  # No factor looks like the level of a curve.
                processes_in(analysis, None)
                draw = partial(class_trajectory_figure, analysis, None, None, 0, 0, 0.95, (None, None))
                yield "Mean Trajectories of the Classes", draw
                return
        yield "Profiles of the Classes", profiles


def _modelled_predictors(analysis: MixtureAnalysis) -> list[str]:
    """The predictors of the membership that are no covariates."""
    return [x for x in membership_predictors(analysis.table) if x not in analysis.table.roles[0].covariates]


def criteria_figure(criteria: pd.DataFrame) -> Figure:
    figure = new_figure(5.8, 3.6)
    axes = figure.add_subplot()
    for i, (name, values) in enumerate(criteria.items()):
        axes.plot(values.index, values, markerfacecolor="white", label=name, **_style(i))
        axes.plot(values.nsmallest(1), zorder=3, **_style(i))
    axes.set_xticks(criteria.index)
    axes.set(xlabel="Classes", ylabel="Criterion (lower is better)")
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.legend(title="Filled: the lowest", frameon=False, fontsize=8, title_fontsize=8)
    tidy(axes)
    return figure


def _within_classes(analysis: MixtureAnalysis) -> tuple[MixtureAnalysis, Array]:
    """The fit as if its classes were groups, and the posterior probabilities (C, n).

    Each class has all rows, weighted by those, and its own means of the covariates.
    """
    sample, solution, structure = analysis.sample, analysis.solution, analysis.solution.structure
    if latent := _modelled_predictors(analysis):
        raise ModelError(
            f"The membership depends on {listing(latent)}, so a class's means are no parameters and cannot "
            "be drawn. Weigh the rows by posterior() instead."
        )
    posterior, cases = by_row(solution.point).posterior, sample.cases[0]
    weights, offset = posterior * weights_of(cases) + 1e-300, structure.map.offset.copy()
    for x in analysis.table.roles[0].covariates:
        i = sample.variables.index(x)
        offset[:, structure.layout.slots[x, "~1", ""]] = weights @ cases.values[i] / weights.sum(1)
    objective = replace(
        solution.objective, structure=replace(structure, map=replace(structure.map, offset=offset))
    )
    by_class = tuple(replace(cases, weights=each) for each in weights)
    sample = replace(sample, cases=by_class, mean=sample.mean.repeat(len(weights), 0))
    solution = replace(solution, objective=objective, point=objective(solution.point.theta))
    result = replace(analysis, setting=replace(analysis.setting, sample=sample), solution=solution)
    vars(result)["covariance"] = analysis.covariance  # The likelihood is conditional on those means.
    return result, posterior


def profile_figure(
    analysis: MixtureAnalysis, items: Sequence[str] | None, standardized: bool, level: float
) -> Figure:
    """A panel for each kind of indicator that there is."""
    require_level(level)
    sample = analysis.item_sample
    known = [name for name in sample.variables if name not in analysis.table.roles[0].covariates]
    for name in (name for name in items or () if name not in known):
        advice = suggestion(name, known, f"It has {listing(known)}.")
        raise OptionError(f"items has {name!r}, which is no indicator of the mixture. {advice}")
    kinds: dict[str, list[str]] = {}
    for name in items or known:
        size = len(sample.categories.get(name, ()))
        kind = "many" if size > 2 else "two" if size else "count" if name in analysis.families else "normal"
        kinds.setdefault(kind, []).append(name)
    if standardized and "normal" not in kinds:
        raise OptionError("standardized=True is for continuous indicators, and there are none. Remove it.")
    stacked, lines = kinds.pop("many", []), -(-len(analysis.shares) // _MOST_COLUMNS)
    heights = [0.8 + 2.8 * len(kinds)] * bool(kinds) + [lines * (0.9 + 0.3 * len(stacked))] * bool(stacked)
    width = max([6.4, *(1 + 0.3 * len(names) for names in kinds.values())])
    figure = new_figure(width, sum(heights))
    parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for i, (kind, names) in enumerate(kinds.items()):
        _draw_profile(parts[0].add_subplot(len(kinds), 1, i + 1), analysis, kind, names, standardized, level)
    if kinds:
        has_errors = analysis.covariance is not None
        _class_legend(parts[0], analysis, f"Bars: {100 * level:g}% confidence intervals" * has_errors)
    if stacked:
        _draw_stacks(parts[-1], analysis, stacked, lines)
    return figure


def _chances(analysis: MixtureAnalysis, names: list[str], margins: Array) -> Array:
    """Binary items' probabilities of their second category, plus each margin of errors, (3, C, items)."""
    second = item_probabilities(analysis).groupby(["item", "latent_class"]).nth(1).set_index("item")
    chance, se = second.loc[names, ["probability", "se"]].to_numpy().reshape(len(names), -1, 2).T
    return np.asarray((chance + margins * np.nan_to_num(se)).clip(0, 1))


def _means(analysis: MixtureAnalysis, names: list[str], margins: Array) -> Array:
    """As _chances(), for the means of normal items or the log rates of counts."""
    within = _within_classes(analysis)[0] if analysis.means_need_covariates else analysis
    at = [analysis.solution.structure.layout.nodes[x] for x in names]
    classes = range(len(analysis.shares))
    found = np.array([with_errors(within, t, np.zeros(len(at)), node_means(within, t)[at]) for t in classes])
    return np.asarray(found[:, 1] + margins * np.nan_to_num(found[:, 2]))


def _draw_profile(
    axes: Axes, analysis: MixtureAnalysis, kind: str, names: list[str], standardized: bool, level: float
) -> None:
    classes, ticks = len(analysis.shares), names
    margins = special.ndtri((1 + level) / 2) * np.array([0, -1, 1])[:, None, None]
    if kind == "two":
        shown = _chances(analysis, names, margins)
        labels = [label_text(analysis.item_sample.categories[name][1]) for name in names]
        if len(set(labels)) == 1:
            title = f"Probability of {labels[0]}"
        else:
            title, ticks = "Probability", [f"{a} = {b}" for a, b in zip(names, labels, strict=True)]
        axes.set_ylim(-0.03, 1.03)
    else:
        shown, title = _means(analysis, names, margins), "Mean"
        if kind == "count":
            shown, title = np.exp(np.minimum(shown, shown[0] + _MOST_LOG_RISE)), "Rate"
        elif standardized:
            sample = analysis.item_sample
            at = [sample.variables.index(name) for name in names]
            shown = (shown - sample.mean[0, at]) / np.sqrt(sample.cov[0].diagonal()[at])
            title = "Mean, in standard deviations"
    for t in range(classes):
        places = np.arange(len(names)) + 0.06 * (t - (classes - 1) / 2)
        axes.plot(places, shown[0, t], markersize=4.5, linewidth=1.3, **_style(t))
        axes.vlines(places, *shown[1:, t], color=_style(t)["color"], linewidth=0.9)
    is_crowded = len(ticks) * max(map(len, ticks)) > 55
    turned: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(range(len(names)), ticks, **turned, **PLAIN)
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.set_ylabel(title, fontsize=10, **PLAIN)
    tidy(axes)


def _draw_stacks(part: Any, analysis: MixtureAnalysis, names: list[str], lines: int) -> None:
    """A bar for each item and class. Items may differ in their categories, so each piece names its own."""
    table, captions = item_probabilities(analysis), _captions(analysis)
    for t, caption in enumerate(captions):
        axes = part.add_subplot(lines, min(len(captions), _MOST_COLUMNS), t + 1)
        room = 70 / min(len(captions), _MOST_COLUMNS)  # Letters across a panel
        for i, name in enumerate(names):
            own = table[(table["latent_class"] == t + 1) & (table["item"] == name)]
            widths, shades = own["probability"].to_numpy(), np.linspace(0.1, 0.9, len(own))
            starts = widths.cumsum() - widths
            axes.barh(
                i, widths, 0.8, starts, color=colormaps["Blues"](shades), edgecolor="white", linewidth=0.5
            )
            for text, start, width, shade in zip(
                map(label_text, own["category"]), starts, widths, shades, strict=True
            ):
                if width * room > len(text) + 0.2:
                    ink = "white" if shade > 0.55 else "black"
                    axes.text(
                        start + width / 2, i, text, ha="center", va="center", fontsize=7, color=ink, **PLAIN
                    )
        axes.set_yticks(range(len(names)), [""] * len(names) if t % _MOST_COLUMNS else names, **PLAIN)
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        axes.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
        axes.set_title(caption, fontsize=10)
        tidy(axes)
    part.supxlabel("Probability of each category", fontsize=10)


def class_trajectory_figure(
    analysis: MixtureAnalysis,
    outcomes: Sequence[str] | None,
    times: Sequence[float] | None,
    individuals: int,
    seed: int | None,
    level: float,
    labels: tuple[str | None, str | None],
) -> Figure:
    """A panel for each process, with all classes in it."""
    processes, times = checked_processes(analysis, outcomes, times, individuals, seed, level)
    within, posterior = _within_classes(analysis)
    figure = new_figure(5.8, 1.1 + 2.9 * len(processes))
    notes = [f"Lines: fitted means{f', with {100 * level:g}% bands' * (analysis.covariance is not None)}."]
    for i, process in enumerate(processes):
        axes = figure.add_subplot(len(processes), 1, i + 1)
        curves = [trajectory(within, process, t, times) for t in range(len(posterior))]
        # Under a link, the answers are not on the curve's scale.
        has_link = any(name in analysis.families for name in process.outcomes)
        for t, shown in enumerate(curves):
            grid, mean, se = shown.curve
            margin, colour = special.ndtri((1 + level) / 2) * se, _style(t)["color"]
            axes.fill_between(
                grid, mean - margin, mean + margin, color=colour, alpha=0.2, linewidth=0, zorder=2
            )
            axes.plot(grid, mean, color=colour, linewidth=1.8, zorder=3)
            if not has_link:
                axes.plot(
                    *shown.means, linestyle="", markerfacecolor="white", markersize=5, zorder=4, **_style(t)
                )
        if not has_link:
            _draw_individuals(axes, curves[0], posterior.argmax(0), individuals, seed)
            notes.append("Points: observed means, weighted by membership.")
            notes += ["\nThin lines: individuals, by their most probable class."] * bool(individuals)
        label_axes(axes, curves[0]._replace(is_ordinal=has_link), *labels, is_leftmost=True)
    _class_legend(figure, analysis, " ".join(dict.fromkeys(notes)))
    return figure


def _draw_individuals(axes: Axes, shown: Trajectory, classes: Any, count: int, seed: int | None) -> None:
    seen = ~np.isnan(shown.rows[1])
    drawable = np.flatnonzero(seen.sum(0) > 1)
    for row in np.random.default_rng(seed).permutation(drawable)[:count]:
        colour = _style(classes[row])["color"]
        axes.plot(*shown.rows[:, seen[:, row], row], color=colour, alpha=0.35, linewidth=0.5, zorder=1)
