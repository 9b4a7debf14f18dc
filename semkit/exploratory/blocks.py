"""What efa() means for the parameters: all loadings free, unit variances, and correlations to be rotated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

from networkx.utils import UnionFind

from semkit.errors import ModelError
from semkit.exploratory.methods import Request, require_known_targets
from semkit.exploratory.rotation import Rotation
from semkit.graph.table import Parameter, ParameterTable, Status
from semkit.messages import listing
from semkit.syntax.expressions import names_in
from semkit.syntax.statements import Block, Setting, Statement, Syntax, canonical, spelled

type Factors = Mapping[str, tuple[str, ...]]  # Of each efa() block, by its name


class Member(NamedTuple):
    """An efa() block in one group."""

    name: str
    block: int
    factors: tuple[str, ...]
    items: tuple[str, ...]


class FactorSet(NamedTuple):
    """Members that share loadings, and so one rotation. The first gives the scale and is made simple."""

    members: tuple[Member, ...]
    rotation: Rotation | None  # None for a single factor

    @property
    def first(self) -> Member:
        return self.members[0]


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


def factor_sets(table: ParameterTable, factors: Factors, request: Request) -> tuple[FactorSet, ...]:
    members = list(_members(table, factors))
    require_known_targets(request, list(dict.fromkeys(m.name for m in members if len(m.factors) > 1)))
    owner = {(member.block, f): i for i, member in enumerate(members) for f in member.factors}
    linked: UnionFind[int] = UnionFind(range(len(members)))
    for row, leader in zip(table.rows, table.leaders, strict=True):
        ends = [owner.get((r.block, r.lhs)) for r in (row, table.rows[leader]) if r.op == "=~"]
        if row is not table.rows[leader] and len(ends) == 2 and None not in ends:
            linked.union(*(end for end in ends if end is not None))
    sets = []
    for first, *others in ([members[i] for i in group] for group in sorted(map(sorted, linked.to_sets()))):
        if any(len(other.factors) != len(first.factors) for other in others):
            raise ModelError(
                f"The efa() block {first.name!r} shares loadings with one that has another number of "
                "factors. Give them equally many, or untie them."
            )
        rotation = request.rotation(first.name, first.items, first.factors) if first.factors[1:] else None
        sets.append(FactorSet((first, *others), rotation))
    return tuple(sets)


def _members(table: ParameterTable, factors: Factors) -> Iterator[Member]:
    for block, roles in enumerate(table.roles):
        for name, wanted in factors.items():
            if not (own := tuple(f for f in wanted if f in roles.indicators)):
                continue
            items = tuple(dict.fromkeys(item for f in own for item in roles.indicators[f]))
            place = f"The efa() block {name!r}{table.where(block)}"
            if absent := [f"{f} =~ {y}" for f in own for y in items if y not in roles.indicators[f]]:
                raise ModelError(f"{place} needs the same indicators for all factors. Add {listing(absent)}.")
            if latent := [item for item in items if item in roles.latent]:
                raise ModelError(f"{place} needs observed indicators. Remove {listing(latent)} from it.")
            if len(items) <= len(own):
                raise ModelError(f"{place} needs more indicators than factors. Add some, or drop a factor.")
            yield Member(name, block, own, items)


def rotated_table(table: ParameterTable, sets: Sequence[FactorSet]) -> ParameterTable:
    """Fix the correlations that a rotation holds at zero, and free the variances that shared loadings set."""
    rotating = {(m.block, f) for s in sets if s.rotation for m in s.members for f in m.factors}
    _refuse_constraints(table, rotating)
    rows = [row._replace(lower=None, upper=None) if turns(row, rotating) else row for row in table.rows]
    index = {(row.block, row.key): i for i, row in enumerate(rows)}
    zeros = set()
    for (first, *others), rotation in sets:
        correlated = rotation.correlated(len(first.factors)) if rotation else None
        for (j, a), (k, b) in combinations_with_replacement(enumerate(first.factors), 2):
            i = index[first.block, canonical(a, "~~", b)]
            wanted = 1.0 if j == k else None if correlated is not None and correlated[j, k] else 0.0
            if rows[i].line and wanted != (rows[i].value if rows[i].status is Status.FIXED else None):
                state = "is estimated" if wanted is None else f"is fixed at {wanted:g}"
                raise ModelError(
                    f"Model line {rows[i].line}: under this rotation, {table.name(i)} {state}. "
                    "Remove it from the model. For uncorrelated factors, choose an orthogonal rotation."
                )
            if wanted == 0:
                zeros.add(table.leaders[i])
        for i in (index[m.block, (f, "~~", f)] for m in others for f in m.factors):
            leader = rows[table.leaders[i]]
            if not rows[i].line and (table.leaders[i] == i or leader.status is Status.FREE):
                rows[i] = rows[i]._replace(status=Status.FREE, value=None)
    return with_zeros(replace(table, rows=tuple(rows)), zeros)


def with_zeros(table: ParameterTable, leaders: set[int]) -> ParameterTable:
    """Fix these rows at zero, and all that are held equal to them."""
    rows = (
        row._replace(status=Status.FIXED, value=0.0) if leader in leaders else row
        for row, leader in zip(table.rows, table.leaders, strict=True)
    )
    return replace(table, rows=tuple(rows))


def turns(row: Parameter, factors: set[tuple[int, str]]) -> bool:
    """Whether a parameter involves one of the factors, each given with its block."""
    return (row.block, row.lhs) in factors or (row.block, row.rhs) in factors


def _refuse_constraints(table: ParameterTable, rotating: set[tuple[int, str]]) -> None:
    """The model is fitted before it is rotated, so a constraint would bind other parameters than it names."""
    formulas = table.formulas
    turning = {label for label, row in formulas.rows.items() if turns(table.rows[row], rotating)}
    for _ in formulas.definitions:
        turning |= {d.lhs for d in formulas.definitions if turning.intersection(names_in(d.right))}
    for c in formulas.constraints:
        if names := sorted(turning.intersection(names_in(c.left) + names_in(c.right))):
            raise ModelError(
                f"Model line {c.line}: {c} constrains {listing(names)}, which the rotation determines. "
                "Remove it. To hold whole rows of loadings equal, give them the same labels."
            )
