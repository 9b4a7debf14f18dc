"""What simulate() and power() ask of a population, whatever its family."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Mask
from semkit.inference.analysis import Analysis


@dataclass(frozen=True, eq=False)
class Source(ABC):
    variables: tuple[str, ...]  # The p that the model observes, products included
    shown: Sequence[str]  # Those that are drawn into a column
    needed: Collection[str]  # Those that its model cannot be fitted without
    labels: Sequence[Hashable]  # Of the groups; empty without
    column: str  # The name of the column that holds them

    takes_shapes: ClassVar[bool] = True

    @property
    def fixed(self) -> set[str]:
        """The variables that take no shape, because their values come from the fitted rows."""
        return set()

    @property
    def transformed(self) -> set[str]:
        """The variables that thresholds cut or products multiply."""
        return set()

    @abstractmethod
    def draw(
        self, sizes: Sequence[int], generator: np.random.Generator, cubics: Array | None
    ) -> pd.DataFrame:
        """`sizes` are the groups' numbers of rows, and `cubics` (3, p) make the variables non-normal."""

    def ideal(self, sizes: Sequence[int], generator: np.random.Generator) -> pd.DataFrame:
        """Return about this many complete rows, without shapes, that are as like the population as can be."""
        return self.draw(sizes, generator, None)

    def refined(self, ideal: Analysis) -> Analysis:
        """Take what sampling error can be taken out of a fit to the ideal rows."""
        return ideal

    def gaps(self, frame: pd.DataFrame, name: str, rate: float, generator: np.random.Generator) -> Mask:
        """Choose the rows (n,) that are to lack a variable."""
        return generator.random(len(frame)) < rate

    @property
    def design(self) -> dict[str, str]:
        """The options by which a fit finds the groups and clusters of the rows."""
        return {"group": self.column} if self.labels else {}

    def _joined(self, parts: Sequence[Mapping[str, Array]]) -> dict[str, Any]:
        """Stack the groups' columns, with gaps where a group lacks one, and add that of their labels."""
        sizes = [len(next(iter(part.values()))) for part in parts]
        columns: dict[str, Any] = {
            name: np.concatenate(
                [part.get(name, np.full(n, np.nan)) for part, n in zip(parts, sizes, strict=True)]
            )
            for name in dict.fromkeys([*self.shown, *(name for part in parts for name in part)])
        }
        return columns | ({self.column: pd.Index([*self.labels]).repeat(sizes)} if self.labels else {})


@dataclass(frozen=True, eq=False)
class FamilySource(Source):
    """The fit of a family that draws its own rows."""

    analysis: Analysis

    takes_shapes = False

    @classmethod
    def of(cls, analysis: Analysis) -> FamilySource:
        sample, roles = analysis.sample, analysis.table.roles
        shown = [name for name in sample.variables if all(name not in own.products for own in roles)]
        covariates = {name for own in roles for name in own.covariates}
        column = analysis.options.group or "group"
        return cls(sample.variables, shown, covariates, sample.groups, column, analysis)

    def draw(
        self, sizes: Sequence[int], generator: np.random.Generator, cubics: Array | None
    ) -> pd.DataFrame:
        return self.analysis.simulate(sizes, generator)


def shown_in(variables: Sequence[str], present: Sequence[Collection[str]]) -> list[str]:
    """Return the variables that some group draws."""
    return [name for name in variables if any(name in own for own in present)]
