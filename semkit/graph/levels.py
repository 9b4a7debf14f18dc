"""Models with level: blocks: their statements by level, their random slopes and their default parameters.

A group has two blocks, level 1 and then level 2. A random slope is a latent variable of level 2, and its path
at level 1 is fixed at zero.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from semkit.errors import ModelError
from semkit.graph.blocks import Block, blocks_of
from semkit.graph.defaults import block_parameters
from semkit.graph.paths import Roles
from semkit.graph.table import Parameter, Status
from semkit.messages import listing
from semkit.options import Options
from semkit.syntax.statements import Setting, Statement, Syntax, spelled

_ORDERS = (["1", "2"], ["within", "between"])


class Slope(NamedTuple):
    """The path outcome ~ rv(name)*covariate."""

    name: str
    outcome: str
    covariate: str
    line: int


def slope_label(name: str) -> str:
    """The label of the path at level 1 that stands for a random slope."""
    return f"rv({name})"


def slope_of(row: Parameter) -> str:
    """Return the name of the random slope that a row stands for, or ''."""
    name = row.label[3:-1]
    return name if row.status is Status.FIXED and row.label == slope_label(name) else ""


def has_levels(syntax: Syntax) -> bool:
    return any(kind == "level" for s in syntax.statements for kind, _ in s.block)


def level_labels(syntax: Syntax) -> list[str]:
    """Return the headers of level 1 and level 2. Names of the user's own count in their order."""
    labels = list(dict.fromkeys(x for s in syntax.statements for kind, x in s.block if kind == "level"))
    if len(labels) != 2:
        raise ModelError(
            f"A two-level model has statements under level: 1 and under level: 2, but this one has them "
            f"under level: {listing(labels)}. For a plain random intercept, write y ~~ y under level: 2."
        )
    return labels[::-1] if [label.lower() for label in labels[::-1]] in _ORDERS else labels


def slopes_in(syntax: Syntax) -> tuple[Slope, ...]:
    """Return the random slopes, or raise ModelError for an rv() that can have no meaning."""
    slopes: dict[tuple[str, str], Slope] = {}
    for s in syntax.statements:
        if name := next((setting.rv for setting in s.settings if setting.rv), None):
            place = f"Model line {s.line}: {spelled(s.lhs, s.op, s.rhs)} has rv()"
            if not has_levels(syntax) or s.op != "~" or ("level", level_labels(syntax)[0]) not in s.block:
                raise ModelError(f"{place}, which is for regressions under level: 1. Move or remove it.")
            if set(s.settings) != {Setting(rv=name)}:
                raise ModelError(
                    f"{place}, so it takes no other modifier, and one name in all groups. Put labels and "
                    f"values on {name} ~ 1 and {name} ~~ {name} under level: 2."
                )
            slopes.setdefault((s.lhs, s.rhs), Slope(name, s.lhs, s.rhs, s.line))
    return tuple(slopes.values())


def without_levels(syntax: Syntax) -> Syntax:
    """Return all statements as if of one level, with each random slope declared a latent variable."""
    return Syntax(tuple(s for level in _by_level(syntax) for s in level.statements), syntax.formulas)


def _by_level(syntax: Syntax) -> list[Syntax]:
    labels = level_labels(syntax)
    levels: list[list[Statement]] = [[], []]
    for s in syntax.statements:
        if (label := dict(s.block).get("level")) is None:
            raise ModelError(
                f"Model line {s.line}: {spelled(s.lhs, s.op, s.rhs)} belongs to no level. Put it under "
                f"level: {labels[0]} or level: {labels[1]}."
            )
        settings = (
            (Setting(fixed=0.0, label=slope_label(s.settings[0].rv)),) if s.settings[0].rv else s.settings
        )
        block = tuple(header for header in s.block if header[0] != "level")
        levels[labels.index(label)].append(replace(s, block=block, settings=settings))
    for slope in slopes_in(syntax):
        taken = [s for s in levels[0] if slope.name in (s.lhs, s.rhs)]
        for s in taken + [s for s in levels[1] if s.lhs == slope.name and s.op == "=~" and s.rhs]:
            raise ModelError(
                f"Model line {s.line}: {slope.name} is also the name of the random slope in line "
                f"{slope.line}. Rename one of them."
            )
        levels[1].append(Statement(slope.name, "=~", "", line=slope.line))
    return [Syntax(tuple(statements), ()) for statements in levels]


def level_blocks(syntax: Syntax, groups: Sequence[Hashable]) -> list[Block]:
    """Return the blocks of level 1 and level 2, for each group in turn."""
    within, between = (blocks_of(level, groups) for level in _by_level(syntax))
    for first, second in zip(within, between, strict=True):
        for latent, observed in ((first.roles, second.roles), (second.roles, first.roles)):
            for name in (name for name in latent.latent if name in observed.observed):
                raise ModelError(
                    f"{name} is latent at one level, and not defined at the other. A factor belongs to its "
                    f"level: define {name} with =~ at both, or use it at one only."
                )
    return [block for pair in zip(within, between, strict=True) for block in pair]


def level_parameters(blocks: Sequence[Block], slopes: Sequence[Slope], options: Options) -> list[Parameter]:
    """Return the rows of all blocks, stated and default."""
    names = {slope.name for slope in slopes}
    rows: list[Parameter] = []
    for number, (stated, _, roles) in enumerate(blocks):
        if number % 2:
            rows += _between(stated, roles, names, options, number)
        else:
            centred = centred_within(roles, blocks[number + 1].roles)
            rows += (
                row._replace(status=Status.FIXED, value=0.0, by_default=True)
                if row.op == "~1" and not row.line and row.lhs in centred
                else row
                for row in block_parameters(stated, roles, options, number)
            )
    return rows


def centred_within(within: Roles, between: Roles) -> set[str]:
    """Return the variables whose means are left to level 2, and the factors that only they measure."""
    names = set(within.observed) & set(between.observed)
    for _ in within.indicators:  # Once for each order of factors that there could be
        names |= {factor for factor, items in within.indicators.items() if names.issuperset(items)}
    return names


def _between(
    stated: Sequence[tuple[Statement, Setting]], roles: Roles, slopes: set[str], options: Options, block: int
) -> Iterator[Parameter]:
    """As in lavaan, a slope has a free mean and variance, and covaries with nothing unless that is stated."""
    settings = {(s.lhs, s.op, s.rhs): setting for s, setting in stated}
    for row in block_parameters(stated, roles, options, block):
        if row.lhs in slopes and row.by_default and row.op in ("~1", "~~") and row.rhs in ("", row.lhs):
            start = settings.get(row.key, Setting()).start
            yield row._replace(status=Status.FREE, value=start, by_default=False)
        elif row.line or row.rhs in ("", row.lhs) or slopes.isdisjoint((row.lhs, row.rhs)):
            yield row
