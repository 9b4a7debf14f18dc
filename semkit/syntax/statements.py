"""What model text states: one value per parameter, definition or constraint."""

from dataclasses import dataclass, field
from typing import NamedTuple

from semkit.syntax.expressions import Expression

Key = tuple[str, str, str]  # lhs, op, rhs
Block = tuple[tuple[str, str], ...]  # The headers in force, such as (("group", "a"), ("level", "1")).


class Setting(NamedTuple):
    """The modifiers of one parameter in one group."""

    fixed: float | None = None
    free: bool = False  # NA*
    label: str | None = None
    equal: str | None = None
    start: float | None = None
    lower: float | None = None
    upper: float | None = None
    rv: str | None = None
    data: str | None = None


@dataclass(frozen=True, slots=True)
class Statement:
    """One parameter. An intercept has op '~1' and rhs ''; so has `f =~ 0`, with op '=~'."""

    lhs: str
    op: str
    rhs: str
    settings: tuple[Setting, ...] = (Setting(),)  # One for all groups, or one for each.
    block: Block = ()
    efa: str | None = None
    parts: tuple[str, ...] = ()  # The variables multiplied together, if rhs is a product.
    lhs_parts: tuple[str, ...] = ()
    bare_label: bool = False  # Written `a*x`, which might have been meant as a product.
    line: int = field(default=0, compare=False)
    order: tuple[int, int] = field(default=(0, 0), compare=False)  # Offsets of lhs and rhs in the text


@dataclass(frozen=True, slots=True)
class Formula:
    """A definition (:=) or a constraint (==, <, >). `lhs` and `rhs` are its text without spaces."""

    lhs: str
    op: str
    rhs: str
    left: Expression = field(compare=False)
    right: Expression = field(compare=False)
    line: int = field(default=0, compare=False)

    def __str__(self) -> str:
        return f"{self.lhs} {self.op} {self.rhs}"


@dataclass(frozen=True, slots=True)
class Syntax:
    """A parsed model."""

    statements: tuple[Statement, ...]
    formulas: tuple[Formula, ...]


def canonical(lhs: str, op: str, rhs: str) -> Key:
    """Return the same key for `a ~~ b` and `b ~~ a`."""
    return (rhs, op, lhs) if op == "~~" and rhs < lhs else (lhs, op, rhs)


def spelled(lhs: str, op: str, rhs: str) -> str:
    """Name a parameter in a message."""
    return f"{lhs} ~ 1" if op == "~1" else f"{lhs} {op} {rhs}"
