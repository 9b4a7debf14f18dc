"""Simple slopes as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import pandas as pd
from scipy import special

from semkit.algebra.dense import Array
from semkit.inference.delta import z_tests
from semkit.inference.slopes import Interaction, Slope, Term

_VERDICTS = {-1: "negative", 0: "not significant", 1: "positive"}


@dataclass(frozen=True, slots=True, eq=False)
class Slopes:
    """How the slope of an outcome on a predictor changes with a moderator."""

    of: Interaction
    at: Array  # The moderator's chosen values
    held: Mapping[str, float]  # The values of the outcome's other predictors
    spans: Mapping[str, tuple[float, float]]  # What to draw of the predictor and of the moderator
    level: float
    scale: str  # What the outcome stands for, if not for itself
    slope: Slope
    intercept: float
    terms: Sequence[Term]

    @property
    def critical(self) -> float:
        return float(special.ndtri((1 + self.level) / 2))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each value of the moderator: the slope, with its test and interval."""
        columns = z_tests(*self.slope.at(self.at), self.level)
        return pd.DataFrame(columns, pd.Index(self.at, name=self.of.moderator))

    @property
    def regions(self) -> pd.DataFrame:
        """The Johnson-Neyman regions: stretches of the moderator, and what the slope is in each."""
        rows = [(lower, upper, _VERDICTS[sign]) for lower, upper, sign in self.slope.regions(self.critical)]
        return pd.DataFrame(rows, columns=["lower", "upper", "slope"])

    def expected(self, predictor: Array, moderator: float) -> Array:
        """The outcome at these values, with its other predictors held."""
        point = {**self.held, self.of.moderator: moderator, self.of.predictor: predictor}
        effects = (term.coefficient * prod(np.asarray(point[x]) for x in term.parts) for term in self.terms)
        return np.asarray(self.intercept + sum(effects))

    def __repr__(self) -> str:
        outcome, predictor, moderator = self.of
        held = ", ".join(f"{x} = {value:.4g}" for x, value in self.held.items() if self._moves(x))
        title = f"Slope of {outcome}{self.scale} on {predictor}, by {moderator}{held and f', at {held}'}"
        lines = [title, "", _printed(self.table.reset_index(allow_duplicates=True))]
        if len(regions := self.regions):
            heading = f"Johnson-Neyman regions of {moderator}, at the {100 * (1 - self.level):g}% level"
            lines += ["", heading, _printed(regions)]
        return "\n".join(lines)

    def _moves(self, name: str) -> bool:
        """Whether the slope depends on a variable."""
        predictor = self.of.predictor
        return any(
            term.parts.count(name) > (name == predictor) for term in self.terms if predictor in term.parts
        )


def _printed(table: pd.DataFrame) -> str:
    return table.to_string(index=False, float_format="{:.3f}".format)
