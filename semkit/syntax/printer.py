"""Statements to model text that parses back to the same statements."""

import math
import re
from collections.abc import Iterator
from itertools import groupby

from semkit.syntax.statements import Block, Setting, Statement, Syntax

_PLAIN_NAME = re.compile(r"[^\W\d][\w.]*")


def unparse(syntax: Syntax) -> str:
    lines: list[str] = []
    previous: Block = ()
    for block, statements in groupby(syntax.statements, lambda statement: statement.block):
        lines += _headers(previous, block)
        previous = block
        for left, alike in groupby(statements, _left):
            lines.append(f"{left} {' + '.join(map(_term, alike))}")
    return "\n".join([*lines, *map(str, syntax.formulas)])


def quoted(name: str) -> str:
    """Return a name as model text must spell it."""
    return name if _PLAIN_NAME.fullmatch(name) else f"`{name}`"


def _headers(previous: Block, block: Block) -> list[str]:
    kept = 0
    while kept < len(block) - 1 and previous[: kept + 1] == block[: kept + 1]:
        kept += 1
    return [f"{kind}: {_block_label(label)}" for kind, label in block[kept:]]


def _block_label(label: str) -> str:
    return label if label.isascii() and label.isalnum() else quoted_string(label)


def _left(statement: Statement) -> str:
    efa = "" if statement.efa is None else f"efa({quoted_string(statement.efa)})*"
    return f"{efa}{_variable(statement.lhs, statement.lhs_parts)} {statement.op.removesuffix('1')}"


def _term(statement: Statement) -> str:
    blank = "1" if statement.op == "~1" else "0"
    target = _variable(statement.rhs, statement.parts) if statement.rhs else blank
    return "*".join([*_modifiers(statement), target])


def _variable(name: str, parts: tuple[str, ...]) -> str:
    return ":".join(map(quoted, parts or (name,)))


def _modifiers(statement: Statement) -> Iterator[str]:
    settings = statement.settings
    values = [_number(s.fixed) if s.fixed is not None else "NA" if s.free else '""' for s in settings]
    if set(values) != {'""'} or (len(settings) > 1 and set(settings) == {Setting()}):
        yield _vector(values)
    for field in ("start", "lower", "upper", "equal", "rv", "data", "label"):
        items = [getattr(setting, field) for setting in settings]
        if field == "label" and statement.bare_label and len(set(items)) == 1:
            yield quoted(items[0])
        if any(item is not None for item in items) and (
            field != "label" or not statement.bare_label or len(items) > 1
        ):
            yield f"{field}({_vector([_literal(item) for item in items])})"


def _vector(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"c({', '.join(items)})"


def _literal(item: str | float | None) -> str:
    return "NA" if item is None else quoted_string(item) if isinstance(item, str) else _number(item)


def _number(value: float) -> str:
    return repr(value).removesuffix(".0") if math.isfinite(value) else "Inf" if value > 0 else "-Inf"


def quoted_string(text: str) -> str:
    return next(f"{a}{text}{b}" for a, b in ('""', "''", "“”", "``") if a not in text and b not in text)
