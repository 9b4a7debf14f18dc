"""The parameters that a fitted model could have besides its own, and the freer tables that have them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, combinations, permutations, product
from typing import ClassVar, NamedTuple

import numpy as np

from semkit.algebra.arrow import Curvature
from semkit.algebra.dense import Array
from semkit.estimation.objective import ModelPoint, Objective
from semkit.graph.paths import Roles
from semkit.graph.table import Parameter, ParameterTable, Status
from semkit.lisrel.structure import Structure
from semkit.syntax.statements import Key, Syntax, canonical

_FEWEST = 128  # Candidates of a block that make compiling a model worthwhile


def cell_of(key: Key) -> Key:
    """`f =~ y` and `y ~ f` are one parameter."""
    return (key[2], "~", key[0]) if key[1] == "=~" else canonical(*key)


def source_of(key: Key) -> str:
    """The variable that a path leaves; '' for other parameters."""
    _, op, source = cell_of(key)
    return source if op == "~" else ""


class Information(NamedTuple):
    expected: Curvature
    complete: Curvature | None = None  # Where the first is approximate: what latent values would give


@dataclass(frozen=True, eq=False)
class Candidates:
    """In a normal model any cell of the matrices can be freed, in one block. Other families narrow that."""

    structure: Structure

    otherwise: ClassVar[str] = ""  # Where to look for misfit if there is no candidate

    @property
    def table(self) -> ParameterTable:
        return self.structure.table

    def objection(self, key: Key, block: int) -> str | None:
        """Say why the family has no such parameter, or cannot free it, and what to do."""
        return None

    def is_common(self, key: Key) -> bool:
        """Whether all blocks must have one value. The first block's row then stands for them."""
        return False

    def is_copy(self, row: Parameter) -> bool:
        return row.block > 0 and self.is_common(row.key)

    def read(self, syntax: Syntax) -> Syntax:
        """Spell a user's statements as the table does."""
        return syntax

    def fixed(self) -> list[int]:
        rows = enumerate(self.table.rows)
        return [
            i
            for i, row in rows
            if row.status is Status.FIXED and not row.data and not self.objection(row.key, row.block)
        ]

    def absent(self) -> Iterator[Parameter]:
        table = self.table
        taken = {(row.block, cell_of(row.key)) for row in table.rows}
        # Blocks share their slots, so a path keeps the spelling that it has in any of them.
        spelling = {cell_of(row.key): row.key for row in table.rows if row.op != "~~"}
        for block, roles in enumerate(table.roles):
            held = {row.lhs for row in table.rows if row.block == block and row.status is Status.SAMPLE}
            for key in self.possible(roles, held):
                if (block, cell := cell_of(key)) not in taken and not self.objection(key, block):
                    taken.add((block, cell))
                    yield Parameter(*spelling.setdefault(cell, key), block)

    def possible(self, roles: Roles, held: Collection[str]) -> Iterator[Key]:
        """`held` are the variables whose moments are copied from the sample, so nothing can explain them."""
        items = [name for name in roles.measuring if name not in roles.latent]
        factors = [name for name in roles.measuring if name in roles.latent]
        for factor, names in roles.indicators.items():
            for kind in (items, factors):
                if not set(names).isdisjoint(kind):
                    yield from ((factor, "=~", name) for name in kind if name != factor)
        explained = [name for name in roles.observed if name not in held]
        for group in (explained, roles.latent):
            yield from ((a, "~~", b) for a, b in combinations(group, 2))
        regressed = dict.fromkeys([*roles.predictors, *(x for xs in roles.predictors.values() for x in xs)])
        yield from (
            (y, "~", x) for y, x in permutations(regressed, 2) if y not in held and y not in roles.products
        )
        yield from ((y, "~", x) for y, x in product(items, roles.covariates))

    def batches(self, keys: Iterable[Key]) -> Iterator[Sequence[Key]]:
        """Deal out the keys to freer models, since only the diagonal of their information is needed.

        With batches of about as many as the k fitted cells, c candidates cost O(ck) look-ups and not O(c²).
        """
        return batched(keys, max(_FEWEST, self.structure.layout.moving // 2), strict=False)

    def is_economical(self, objective: Objective[ModelPoint]) -> bool:
        """Whether a batch is better evaluated whole than in halves."""
        return True

    def information(self, point: ModelPoint) -> Information:
        """`point` is the fit, in a freer model."""
        return Information(point.information)

    def held(self, point: ModelPoint) -> Array:
        """Return the normals (c, q') of the boundaries that the fit lies on, besides the user's bounds."""
        return np.empty((0, len(point.theta)))

    def freer(self, freed: Sequence[int], added: Sequence[Parameter]) -> ParameterTable:
        """Rows `freed` have values of their own, `added` follow the rest, and no linear equality holds."""
        table = self.table
        rows, new = [*table.rows, *added], range(len(table.rows), len(table.rows) + len(added))
        leaders = [*table.leaders, *new]
        firsts: dict[Key, int] = {}
        for i in sorted([*freed, *new]):
            rows[i] = rows[i]._replace(status=Status.FREE)
            leaders[i] = firsts.setdefault(rows[i].key, i) if self.is_common(rows[i].key) else i
        return replace(table, rows=tuple(rows), leaders=tuple(leaders), equalities=())
