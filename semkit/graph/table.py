"""The parameter table: every parameter of a model, stated or default."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from semkit.graph.formulas import Formulas
from semkit.graph.paths import Roles
from semkit.syntax.statements import Key, canonical, spelled


class Status(Enum):
    """Where a parameter's value comes from."""

    FREE = "free"
    FIXED = "fixed"
    SAMPLE = "sample"  # A moment of fixed covariates, or of a composite's indicators
    DERIVED = "derived"  # A function of other parameters


class Parameter(NamedTuple):
    lhs: str
    op: str
    rhs: str
    block: int = 0
    status: Status = Status.FREE
    value: float | None = None  # The fixed value, or the user's start for a free parameter
    label: str = ""
    equal: str = ""
    line: int = 0  # 0 for a default parameter
    lower: float | None = None
    upper: float | None = None
    by_default: bool = False  # Fixed by convention, not by the user
    data: str = ""  # The column that gives each row its own value; `value` is then the column's mean

    @property
    def key(self) -> Key:
        return canonical(self.lhs, self.op, self.rhs)

    def __str__(self) -> str:
        return spelled(self.lhs, self.op, self.rhs)


class LinearEquality(NamedTuple):
    """Σ weights[row] · value[row] = total."""

    weights: dict[int, float]
    total: float
    description: str


@dataclass(frozen=True, slots=True)
class ParameterTable:
    rows: tuple[Parameter, ...]
    roles: tuple[Roles, ...]  # One for each block
    leaders: tuple[int, ...]  # For each row, the first of the rows that are held equal to it
    equalities: tuple[LinearEquality, ...]
    formulas: Formulas
    has_means: bool
    # For each way in which blocks differ ('group', 'level', 'latent_class'), every block's label
    labels: Mapping[str, tuple[Hashable, ...]] = field(default_factory=dict)
    constants: Mapping[Key, float] = field(default_factory=dict)  # Cells that are no parameters

    def block_name(self, block: int) -> str:
        """Return 'group a, level 1', or '' for a model of one block."""
        return ", ".join(f"{kind.removeprefix('latent_')} {by[block]}" for kind, by in self.labels.items())

    def where(self, block: int) -> str:
        """Say in a message which block is meant, if there are several."""
        return f" in {self.block_name(block)}" if self.labels else ""

    def title_ending(self, block: int) -> str:
        """Say after a title which block is meant, if there are several."""
        return f", {self.block_name(block)}" if self.labels else ""

    def name(self, row: int) -> str:
        """Name a row in a message."""
        parameter = self.rows[row]
        return f"{parameter} ({self.block_name(parameter.block)})" if self.labels else str(parameter)
