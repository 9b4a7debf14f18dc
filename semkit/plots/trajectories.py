"""The trajectory plot: a row of panels for each process, and a panel for each group."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import special

from semkit.errors import ModelError, OptionError
from semkit.inference.analysis import Analysis
from semkit.plots.style import FITTED, INDIVIDUAL, PLAIN, new_figure, tidy
from semkit.results.tables import NOT_CONVERGED, require_level
from semkit.results.trajectories import Process, Trajectory, in_counts, processes_in, trajectory
from semkit.templates.arguments import names, one_for_each_wave, rising

_MOST_COLUMNS = 3


def trajectory_figure(
    analysis: Analysis,
    blocks: Sequence[int],
    outcomes: Sequence[str] | None,
    times: Sequence[float] | None,
    individuals: int,
    seed: int | None,
    level: float,
    labels: tuple[str | None, str | None],
) -> Figure:
    processes, times = checked_processes(analysis, outcomes, times, individuals, seed, level)
    columns = min(len(blocks), _MOST_COLUMNS if len(blocks) != 4 else 2)
    lines = -(-len(blocks) // columns)
    size = (max(5.8, 0.7 + 3.0 * columns), 0.9 + 2.8 * lines * len(processes))
    figure, random = new_figure(*size), np.random.default_rng(seed)
    for i, process in enumerate(processes):
        first = None
        for j, block in enumerate(blocks):
            place = lines * len(processes), columns, i * lines * columns + j + 1
            axes = figure.add_subplot(*place, sharex=first, sharey=first)
            first = first or axes
            shown = in_counts(analysis, process, block, trajectory(analysis, process, block, times))
            _draw_individuals(axes, shown, individuals, random)
            _draw_means(axes, shown, level)
            label_axes(axes, shown, *labels, is_leftmost=j % columns == 0)
            if analysis.sample.groups:
                axes.set_title(_group_title(analysis, block), fontsize=10, **PLAIN)
    _legend(figure)
    if not analysis.solution.converged:
        figure.suptitle(NOT_CONVERGED)
    return figure


def checked_processes(
    analysis: Analysis,
    outcomes: Sequence[str] | None,
    times: Sequence[float] | None,
    individuals: int,
    seed: int | None,
    level: float,
) -> tuple[list[Process], Sequence[float] | None]:
    if "level" in analysis.table.labels:
        raise ModelError("Trajectories are drawn from a curve in wide form. Reshape with semkit.from_long().")
    if not analysis.table.has_means:
        raise ModelError("The fit has no means to draw. Fit it with growth(), or with meanstructure=True.")
    require_level(level)
    for option, value in (("individuals", individuals), ("seed", 0 if seed is None else seed)):
        if isinstance(value, bool) or not isinstance(value, Integral) or value < 0:
            raise OptionError(f"{option} must be a whole number, 0 or more, not {value!r}.")
    processes = processes_in(analysis, None if outcomes is None else names("outcomes", outcomes, 2))
    if times is not None:
        times = rising("times", times)
        for process in processes:
            one_for_each_wave("times", times, len(process.waves))
    return processes, times


def _group_title(analysis: Analysis, block: int) -> str:
    column, sample = analysis.options.group, analysis.sample
    return f"{f'{column}: ' if column else ''}{sample.groups[block]} (n = {sample.nobs[block]:.0f})"


def _legend(figure: Figure) -> None:
    """One for all panels, with what is drawn on top first."""
    handles, captions = figure.axes[0].get_legend_handles_labels()
    figure.legend(
        handles[::-1],
        captions[::-1],
        loc="outside lower center",
        ncols=4,
        frameon=False,
        fontsize=8,
        handlelength=1.3,
        handletextpad=0.5,
        columnspacing=1.2,
    )


def _draw_individuals(axes: Axes, shown: Trajectory, count: int, random: np.random.Generator) -> None:
    """A person's line runs on across a missed wave."""
    seen = ~np.isnan(shown.rows[1])
    drawable = np.flatnonzero(seen.sum(axis=0) > 1)
    chosen = random.choice(drawable, min(count, len(drawable)), replace=False)
    for i, row in enumerate(chosen):
        times, values = shown.rows[:, seen[:, row], row]
        order, label = np.argsort(times), None if i else "Individuals" + " (sample)" * (count < len(drawable))
        axes.plot(times[order], values[order], color=INDIVIDUAL, linewidth=0.5, zorder=1, label=label)


def _draw_means(axes: Axes, shown: Trajectory, level: float) -> None:
    if shown.means.size:
        label = "Observed mean" + " (binned)" * (shown.ticks is None)
        axes.plot(
            *shown.means, "o", color="black", markerfacecolor="white", markersize=4.5, zorder=4, label=label
        )
    times, mean, se = shown.curve
    if np.isfinite(se).all():
        margin, label = special.ndtri((1 + level) / 2) * se, f"{100 * level:g}% confidence band"
        axes.fill_between(
            times, mean - margin, mean + margin, color=FITTED, alpha=0.25, linewidth=0, zorder=2, label=label
        )
    axes.plot(times, mean, color=FITTED, linewidth=1.6, zorder=3, label="Fitted mean")


def label_axes(
    axes: Axes, shown: Trajectory, xlabel: str | None, ylabel: str | None, is_leftmost: bool
) -> None:
    tidy(axes, labelleft=is_leftmost)
    ticks = shown.ticks
    if ticks is not None and np.diff(ticks).min() > np.ptp(ticks) / 14:  # Closer labels would collide.
        axes.set_xticks(ticks, [f"{tick:.4g}" for tick in ticks])
    elif not shown.is_timed:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel(
        ("Time" if shown.is_timed else "Wave") if xlabel is None else xlabel, fontsize=10, **PLAIN
    )
    if is_leftmost:
        axes.set_ylabel(_measure_name(shown) if ylabel is None else ylabel, fontsize=10, **PLAIN)


def _measure_name(shown: Trajectory) -> str:
    """Return 'weight' for weight_1 to weight_4; without such a stem, the first and the last name."""
    stem, *others = {name.rstrip("0123456789").rstrip("_.- ") for name in shown.outcomes}
    name = stem if len(stem) > 1 and not others else f"{shown.outcomes[0]} to {shown.outcomes[-1]}"
    return f"Latent response, {name}" if shown.is_ordinal else name
