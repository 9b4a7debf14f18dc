"""Statements under links: some have no meaning, and a nominal variable stands for several."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from semkit.errors import ModelError
from semkit.marginal.families import Family, NegativeBinomial, Nominal
from semkit.syntax.statements import Block, Key, Setting, Statement, Syntax, canonical, spelled


def with_links(syntax: Syntax, families: Mapping[str, Family]) -> Syntax:
    """Return the model with a variable for each category of a nominal one but the first."""
    stated = {(s.block, canonical(s.lhs, s.op, s.rhs)): s for s in syntax.statements}
    statements: dict[tuple[Block, Key], Statement] = {}
    for statement in syntax.statements:
        for each in by_category(statement, families):
            # What is stated of one category overrides what is stated of all, but keeps its place.
            key = each.block, canonical(each.lhs, each.op, each.rhs)
            if key not in statements:
                statements[key] = replace(stated.get(key, each), order=each.order)
    lines = {line.variable: family for name, family in families.items() for line in family.lines(name)}
    for statement in statements.values():
        _require_meaning(statement, lines)
    return replace(syntax, statements=tuple(statements.values()))


def by_category(s: Statement, families: Mapping[str, Family]) -> Iterator[Statement]:
    name = s.rhs if s.op == "=~" else s.lhs
    for other in (*s.parts, *([s.rhs] if s.op in ("~", "~~", "<~") else [])):
        if isinstance(families.get(other), Nominal):
            raise ModelError(
                f"Model line {s.line}: {other} is nominal, so it has no values to take part in "
                f"{spelled(s.lhs, s.op, s.rhs)}. Use 0/1 dummy columns for that."
            )
    if not isinstance(family := families.get(name), Nominal):
        yield s
        return
    for number, line in enumerate(family.lines(name), start=2):
        settings = tuple(x._replace(label=x.label and f"{x.label}.{number}") for x in s.settings)
        own = replace(s, settings=settings)
        yield replace(own, rhs=line.variable) if s.op == "=~" else replace(own, lhs=line.variable)


def why_meaningless(key: Key, linked: Mapping[str, Family]) -> str | None:
    """Say why links leave no room for a parameter. `linked` has the family of each linear predictor."""
    lhs, op, rhs = key
    name = next((x for x in (lhs, rhs if op == "~~" else "") if x in linked), None)
    if op == "<~":
        return "Composites need a moment structure. Use a factor (=~), or regressions (~)."
    if name is None or op in ("=~", "~"):
        return None
    own = {*linked[name].shapes(name), *(key for line in linked[name].lines(name) for key in line.less)}
    if canonical(*key) in own or (op == "~1" and all(kind != "|" for _, kind, _ in own)):
        return None
    return {
        "~1": f"Under a link, thresholds take the place of {name}'s intercept. Use {name} | t1.",
        "~*~": "Under a link there are no scale factors. Remove it.",
        "|": f"{name} has no such parameter under its family. Remove it.",
        "~~": (
            f"Under a link, {name} has no error term of its own. Remove it, or add a factor for what is "
            "shared."
        ),
    }[op]


def _require_meaning(s: Statement, linked: Mapping[str, Family]) -> None:
    """A statement may confirm a zero that a link implies, but nothing else about it."""
    key = s.lhs, s.op, s.rhs
    if reason := why_meaningless(key, linked):
        if s.op not in ("~1", "~~") or s.lhs == s.rhs or any(x != Setting(fixed=0.0) for x in s.settings):
            raise ModelError(f"Model line {s.line}: {spelled(*key)} cannot be fitted by MML. {reason}")
    elif s.lhs in linked and s.op not in ("=~", "~"):
        _require_in_range(s, linked[s.lhs])


def _require_in_range(s: Statement, family: Family) -> None:
    for value in (x for setting in s.settings for x in (setting.fixed, setting.start) if x is not None):
        if s.rhs == "g" and not 0 <= value < 1:
            raise ModelError(f"Model line {s.line}: {s.lhs} | g is a probability, so it cannot be {value:g}.")
        if s.op == "~~" and isinstance(family, NegativeBinomial) and value <= 0:
            raise ModelError(
                f"Model line {s.line}: {s.lhs}'s dispersion must be above 0. For 0, choose 'poisson'."
            )
