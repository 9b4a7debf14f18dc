"""The efa() blocks of a parameter table: which share a rotation, and what that fixes or frees."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

from networkx.utils import UnionFind

from semkit.errors import ModelError
from semkit.exploratory.methods import Request, require_known_targets
from semkit.exploratory.rotation import Rotation
from semkit.graph.efa import Factors
from semkit.graph.table import Parameter, ParameterTable, Status
from semkit.messages import listing
from semkit.syntax.expressions import names_in
from semkit.syntax.statements import canonical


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
