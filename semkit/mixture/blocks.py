"""Deals a mixture's statements out to its classes, and adds the membership as a nominal variable."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from semkit.data.sample import Sample
from semkit.errors import ModelError
from semkit.graph.blocks import Block
from semkit.marginal.families import MEMBERSHIP, Family, Nominal
from semkit.marginal.model import linked_blocks
from semkit.marginal.statements import with_links
from semkit.syntax.statements import Key, Setting, Statement, Syntax, canonical, spelled


class Classes(NamedTuple):
    blocks: list[Block]
    restated: list[set[Key]]  # What each class states for itself, in its block or by c()
    families: Mapping[str, Family]  # With the membership


def is_membership(name: str) -> bool:
    return name == MEMBERSHIP or name.startswith(f"{MEMBERSHIP}[")


def require_classes(syntax: Syntax, count: int) -> None:
    labels = [str(number + 1) for number in range(count)]
    for s in syntax.statements:
        place, name = f"Model line {s.line}", spelled(s.lhs, s.op, s.rhs)
        for kind, label in s.block:
            if kind != "class":
                raise ModelError(f"{place}: {kind}: blocks do not go with classes=. Remove one of the two.")
            if label not in labels:
                raise ModelError(
                    f"{place}: there is a block for class {label}, but classes={count}. Number them from 1 "
                    f"to {count}."
                )
        if len(s.settings) not in (1, count):
            raise ModelError(
                f"{place}: c() gives {len(s.settings)} values for {name}, but classes={count}. Give one for "
                "each class."
            )
        if is_membership(s.rhs) or (is_membership(s.lhs) and s.op not in ("~", "~1")):
            raise ModelError(
                f"{place}: in a mixture, {MEMBERSHIP} is the membership, which can only be regressed on "
                f"others. Remove {name}, or rename the column."
            )
        if is_membership(s.lhs) and (s.block or len(s.settings) > 1):
            raise ModelError(
                f"{place}: the membership is modelled once for all classes. Put {name} before the class: "
                f"blocks, without c(); for one class's logit, write `{MEMBERSHIP}[2]`."
            )


def pooled(syntax: Syntax) -> Syntax:
    """Every statement of any class once, without its block and c()."""
    statements: dict[Key, Statement] = {}
    for s in syntax.statements:
        statements.setdefault(canonical(s.lhs, s.op, s.rhs), replace(s, block=(), settings=s.settings[:1]))
    return replace(syntax, statements=tuple(statements.values()))


def for_reading(syntax: Syntax) -> Syntax:
    """The model with the membership as a factor, so that no column is looked for."""
    statements = [replace(s, lhs=MEMBERSHIP) if is_membership(s.lhs) else s for s in syntax.statements]
    if any(s.lhs == MEMBERSHIP for s in statements):
        statements.append(Statement(MEMBERSHIP, "=~", ""))
    return pooled(replace(syntax, statements=tuple(statements)))


def _without_membership(statements: Sequence[Statement], observed: Sequence[str]) -> tuple[Statement, ...]:
    """Its covariates stay, with paths of 0, so that one class has the same rows as any other number."""
    outcome = next(y for y in observed if not any(s.op == "~" and s.rhs == y for s in statements))
    stated = {canonical(s.lhs, s.op, s.rhs) for s in statements}
    return tuple(
        replace(s, lhs=outcome, settings=(Setting(fixed=0.0),)) if is_membership(s.lhs) else s
        for s in statements
        if not is_membership(s.lhs) or (s.rhs in observed and (outcome, "~", s.rhs) not in stated)
    )


def classes_of(syntax: Syntax, families: Mapping[str, Family], sample: Sample, count: int) -> Classes:
    """All classes have the roles of the pooled model. A path that a class does not state is 0 there."""
    statements = syntax.statements
    if count == 1:
        statements = _without_membership(statements, sample.variables)
    else:
        families = {**families, MEMBERSHIP: Nominal.numbered(count)}
        if not any(s.lhs == MEMBERSHIP and s.op == "~1" for s in statements):
            statements = (*statements, Statement(MEMBERSHIP, "~1", ""))
    (whole,) = linked_blocks(pooled(replace(syntax, statements=statements)), families, sample, ())

    def stated_in(*block: tuple[str, str]) -> tuple[Statement, ...]:
        own = tuple(s for s in statements if s.block == block)
        return with_links(replace(syntax, statements=own), families).statements

    blocks, restated, general = [], [], stated_in()
    for number in range(count):
        own = stated_in(("class", str(number + 1)))
        chosen = {canonical(s.lhs, s.op, s.rhs): s for s in (*general, *own)}
        stated_here = [
            (s, s.settings[number % len(s.settings)]) for s in chosen.values() if s.rhs or s.op != "=~"
        ]
        blocks.append(whole._replace(stated=stated_here))
        restated.append({key for key, s in chosen.items() if s.block or len(s.settings) > 1})
    return Classes(blocks, restated, families)
