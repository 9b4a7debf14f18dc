"""Deals the model's statements out to the groups."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from semkit.errors import ModelError
from semkit.graph.paths import PathGraph, Roles, path_graph, roles_in
from semkit.messages import counted, listing
from semkit.syntax.statements import Setting, Statement, Syntax, canonical, spelled


class Block(NamedTuple):
    """The model of one group."""

    stated: list[tuple[Statement, Setting]]
    graph: PathGraph
    roles: Roles


def block_labels(syntax: Syntax) -> list[str]:
    """Return the labels of the model's group: blocks."""
    return list(dict.fromkeys(label for s in syntax.statements for kind, label in s.block if kind == "group"))


def blocks_of(syntax: Syntax, groups: Sequence[Hashable]) -> list[Block]:
    """Statements before the first group: header hold in every group, unless its block restates them."""
    count = max(len(groups), 1)
    for s in syntax.statements:
        if len(s.settings) not in (1, count):
            remedy = "Give one for each group." if groups else "Pass group='column', or give one value."
            raise ModelError(
                f"Model line {s.line}: c() gives {len(s.settings)} values for {spelled(s.lhs, s.op, s.rhs)}, "
                f"but the data have {counted(count, 'group')}. {remedy}"
            )
    graphs: dict[str | None, tuple[list[Statement], PathGraph, Roles]] = {}
    blocks = []
    for block, label in enumerate(_matched(block_labels(syntax), groups)):
        if label not in graphs:
            own = (s for s in syntax.statements if not s.block or s.block == (("group", label),))
            statements = list({canonical(s.lhs, s.op, s.rhs): s for s in own}.values())
            graph = path_graph(statements)
            graphs[label] = statements, graph, roles_in(graph)
        statements, graph, roles = graphs[label]
        stated = [(s, s.settings[block % len(s.settings)]) for s in statements if s.rhs or s.op != "=~"]
        blocks.append(Block(stated, graph, roles))
    latent = {name for block in blocks for name in block.roles.latent}
    for name in sorted(latent.intersection(name for block in blocks for name in block.roles.observed))[:1]:
        raise ModelError(f"{name} is latent in one group: block and observed in another. Define it in both.")
    return blocks


def _matched(labels: list[str], groups: Sequence[Hashable]) -> Sequence[str | None]:
    """Return each group's block: the one with its name, or else the blocks 1, 2, ... in turn."""
    if not labels:
        return [None] * max(len(groups), 1)
    names = [str(group) for group in groups]
    numbered = [str(i + 1) for i in range(len(groups))]
    for candidates in (names, numbered):
        if set(candidates) == set(labels):
            return candidates
    found = f"the groups are {listing(names)}" if groups else "there are no groups"
    raise ModelError(
        f"The model has blocks for the groups {listing(labels)}, but {found}. Pass group='column', and "
        "head one block with each group's value."
    )
