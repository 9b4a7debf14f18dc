"""What a curve leaves unexplained: the residuals of one process, and those shared within a wave."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from semkit.options import one_of
from semkit.templates.text import Text, number

read_residuals = one_of("free", "equal", "autocorrelated")
read_equality = one_of("free", "equal")


def write_residuals(
    text: Text, waves: list[str], kind: str, positions: Sequence[float], process: str = "", unit: bool = False
) -> None:
    """With `unit`, the common variance is 1, which gives ordinal outcomes their scale."""
    if kind == "free":
        return
    text.section(f"One residual variance for all waves{f' of {process}' if process else ''}")
    variance = "1" if unit else text.new("residual", process)
    text.variances(waves, variance)
    if kind == "autocorrelated":
        _autocorrelated(text, waves, positions, variance, process)


def _autocorrelated(
    text: Text, waves: list[str], positions: Sequence[float], variance: str, process: str
) -> None:
    """A stationary first-order autoregression: residuals d steps apart have the correlation rho^d."""
    # Differences such as 0.3 - 0.2 and 0.1 - 0 have to count as the same.
    gaps = {(i, j): float(f"{b - a:.11g}") for (i, a), (j, b) in combinations(enumerate(positions), 2)}
    step, *longer = distinct = sorted(set(gaps.values()))
    labels = {gap: text.new(f"lag{i}", process) for i, gap in enumerate(distinct, 1)}
    apart = "one wave" if list(positions) == list(range(len(waves))) else f"{number(step)} in time"
    text.section(f"Residuals {apart} apart correlate by rho, and those further apart by its powers")
    for i, wave in enumerate(waves):
        text.relate(wave, "~~", (f"{labels[gaps[i, j]]}*{waves[j]}" for j in range(i + 1, len(waves))))
    rho = text.new("rho", process)
    text.line(f"{rho} := {labels[step]} / {variance}")
    powers = {gap: f"{gap / step:.10g}" for gap in longer}
    is_whole = all(power.isdigit() for power in powers.values())
    # abs() keeps the powers defined where the optimiser steps beyond the bound.
    base = rho if is_whole else f"abs({rho})"
    for gap, power in powers.items():
        text.line(f"{labels[gap]} == {variance} * {base}^{power}")
    if not is_whole:
        text.section("A negative correlation has no fractional powers")
        text.line(f"{labels[step]} > 0")


def write_concurrent(text: Text, processes: Mapping[str, list[str]], kind: str, comment: str) -> None:
    """Let the processes' variables covary within each wave: freely, equally or not at all ('zero')."""
    text.section(comment)
    for a, b in combinations(processes, 2) if kind != "zero" else ():
        label = f"{text.new('concurrent', f'{a}_{b}')}*" if kind == "equal" else ""
        text.several(f"{x} ~~ {label}{y}" for x, y in zip(processes[a], processes[b], strict=True))
