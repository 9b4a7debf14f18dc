"""efa() in a model's statements: which factors it marks, and the plain statements that it stands for."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations_with_replacement

from semkit.errors import ModelError
from semkit.syntax.statements import Block, Setting, Statement, Syntax, canonical, spelled

type Factors = Mapping[str, tuple[str, ...]]  # Of each efa() block, by its name


def factors_in(syntax: Syntax) -> Factors:
    owners: dict[str, str] = {}
    for s in syntax.statements:
        if s.efa is not None and owners.setdefault(s.lhs, s.efa) != s.efa:
            raise ModelError(
                f"Model line {s.line}: {s.lhs} is in the efa() blocks {owners[s.lhs]!r} and {s.efa!r}. "
                "Keep one."
            )
    return {name: tuple(f for f in owners if owners[f] == name) for name in owners.values()}


def without_efa(syntax: Syntax) -> Syntax:
    """Return the model in plain syntax. Only a rotation's conditions are missing to identify it."""
    factors = factors_in(syntax)
    if not factors:
        return syntax
    rotating = {factor for names in factors.values() if len(names) > 1 for factor in names}
    for s in syntax.statements:
        _refuse_modifiers(s, rotating)
    exploratory = {factor for names in factors.values() for factor in names}
    stated = [
        replace(s, efa=None, settings=tuple(x._replace(free=x.fixed is None) for x in s.settings))
        if s.op == "=~" and s.lhs in exploratory
        else s
        for s in syntax.statements
    ]
    # A group's own statement overrides a general one only if it comes later.
    return replace(
        syntax, statements=tuple(sorted([*stated, *_moments(syntax)], key=lambda s: bool(s.block)))
    )


def _refuse_modifiers(s: Statement, rotating: set[str]) -> None:
    place = f"Model line {s.line}: {spelled(s.lhs, s.op, s.rhs)}"
    if any(x.data for x in s.settings):
        raise ModelError(f"{place} uses data(), which does not go with efa(). Remove one of the two.")
    if s.lhs in rotating or s.rhs in rotating:
        if any(x.lower is not None or x.upper is not None for x in s.settings):
            raise ModelError(f"{place} changes with the rotation, so it takes no bound. Remove it.")
        if s.op == "=~" and any(x.start is not None for x in s.settings):
            raise ModelError(f"{place} is found by rotation, so it takes no start(). Remove it.")


def _moments(syntax: Syntax) -> Iterator[Statement]:
    """Yield each block's variances and covariances, on line 0, unless the model states them."""
    taken = {(s.block, canonical(s.lhs, s.op, s.rhs)) for s in syntax.statements}
    scopes: dict[tuple[Block, str], dict[str, None]] = {}
    for s in syntax.statements:
        if s.efa is not None:
            scopes.setdefault((s.block, s.efa), {})[s.lhs] = None
    for (scope, _), factors in scopes.items():
        for a, b in combinations_with_replacement(factors, 2):
            if taken.isdisjoint((within, canonical(a, "~~", b)) for within in (scope, ())):
                yield Statement(a, "~~", b, (Setting(fixed=1.0 if a == b else None),), scope)
