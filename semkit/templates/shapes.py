"""The loadings that give a curve its shape, for shared or individually varying times."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from semkit.errors import OptionError
from semkit.messages import listing
from semkit.options import one_of
from semkit.syntax.printer import quoted, quoted_string
from semkit.templates.arguments import as_list, finite_numbers, names, one_for_each_wave, rising
from semkit.templates.text import number

SHAPES = ("intercept", "linear", "quadratic", "cubic", "basis", "piecewise")
UNTIMED = ("intercept", "basis")  # Their loadings do not depend on the times.


class Basis(NamedTuple):
    """The function of time (clip(t, low, high) - zero) ** power."""

    zero: float
    power: int = 1
    low: float = -math.inf
    high: float = math.inf

    def at(self, time: float) -> float:
        return (min(max(time, self.low), self.high) - self.zero) ** self.power

    def of_column(self, column: str) -> str:
        """Return the data() modifier that computes it in each row."""
        if self == Basis(0.0):
            return f"data({column if quoted(column) == column != 'NA' else quoted_string(column)})"
        text = quoted(column)
        for function, limit in (("max", self.low), ("min", self.high)):
            text = f"{function}({text}, {number(limit)})" if math.isfinite(limit) else text
        if self.zero:
            text = f"{text} {'-' if self.zero > 0 else '+'} {number(abs(self.zero))}"
        if self.power > 1:
            text = f"({text})^{self.power}" if self.zero else f"{text}^{self.power}"
        return f"data({quoted_string(f'I({text})')})"


@dataclass(frozen=True, slots=True)
class Curve:
    shape: str
    loadings: dict[str, list[str]]  # Each growth factor's modifiers, wave by wave
    comment: str
    positions: list[float]  # The shared times, or else the waves' numbers
    columns: list[str]  # Those that hold individual times


def curve_of(waves: int, shape: str, times: Any, knots: Any, origin: Any, lags: bool = False) -> Curve:
    """`lags` says that the times also space the residuals, which is a use for them under any shape."""
    shape = one_of(*SHAPES)("shape", shape)
    positions, columns = _times(times, waves)
    if (knots is not None) != (shape == "piecewise"):
        raise OptionError("knots= and shape='piecewise' go together. Pass both, or neither.")
    level = {"i": ["1"] * waves}
    if shape in UNTIMED:
        if origin is not None or columns or (times is not None and not lags):
            raise OptionError(f"shape={shape!r} takes no loadings from times= or origin=. Remove them.")
        if shape == "intercept":
            return Curve(shape, level, "A level, and no growth", positions, [])
        comment = "The level at the first wave, and the change by the last; the shape between is estimated"
        return Curve(shape, level | {"s": ["0", *["NA"] * (waves - 2), "1"]}, comment, positions, [])
    (zero,) = finite_numbers("origin", [0 if origin is None else origin])
    bases, slopes = _pieces(rising("knots", knots), zero) if shape == "piecewise" else _powers(shape, zero)
    comment = f"The level at time {number(zero)}, and {slopes}"
    if columns:
        loadings = {name: [basis.of_column(x) for x in columns] for name, basis in bases.items()}
        return Curve(shape, level | loadings, f"{comment}; each row has its own times", positions, columns)
    values = {name: [basis.at(time) for time in positions] for name, basis in bases.items()}
    _require_distinct(np.array(list(values.values())), shape, positions)
    return Curve(shape, level | {f: [*map(number, row)] for f, row in values.items()}, comment, positions, [])


def _times(times: Any, waves: int) -> tuple[list[float], list[str]]:
    numbered = [float(wave) for wave in range(waves)]
    if times is None:
        return numbered, []
    given = as_list("times", times)
    one_for_each_wave("times", given, waves)
    return (numbered, names("times", given)) if isinstance(given[0], str) else (rising("times", given), [])


def _powers(shape: str, origin: float) -> tuple[dict[str, Basis], str]:
    degree = SHAPES.index(shape)
    words = listing(["the slope", "the quadratic term", "the cubic term"][:degree])
    return {name: Basis(origin, power) for power, name in enumerate("sqc"[:degree], 1)}, words


def _pieces(knots: Sequence[float], origin: float) -> tuple[dict[str, Basis], str]:
    if not knots:
        raise OptionError("knots is empty. Give the times at which the slope changes.")
    spans = enumerate(pairwise([-math.inf, *knots, math.inf]), 1)
    bases = {f"s{i}": Basis(min(max(origin, low), high), 1, low, high) for i, (low, high) in spans}
    return bases, f"slopes that change at {listing(map(number, knots))}"


def _require_distinct(loadings: np.ndarray[Any, Any], shape: str, times: Sequence[float]) -> None:
    """`loadings` (slopes, waves) must be independent of each other and of the level."""
    if shape == "piecewise":
        enough = np.linalg.matrix_rank(loadings - loadings[:, :1]) == len(loadings)
    else:
        enough = len(times) > len(loadings)
    if not enough:
        remedy = (
            "Move or drop a knot, so that each piece spans waves."
            if shape == "piecewise"
            else "Choose a simpler shape."
        )
        raise OptionError(
            f"The times {listing(map(number, times))} cannot tell the factors of a {shape} curve apart. "
            + remedy
        )
