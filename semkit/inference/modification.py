"""Modification indices: a score test for each parameter that is fixed, or that the model could have."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, permutations, product
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array
from semkit.graph.paths import Roles
from semkit.graph.table import Parameter, ParameterTable, Status
from semkit.inference.score import Release, Yardstick
from semkit.inference.standardize import Standardizer
from semkit.syntax.statements import Key, canonical

OPERATORS = ("=~", "~", "~~", "~1", "|", "~*~", "<~")
_FEWEST = 128  # Candidates of a block that make compiling a model worthwhile
_MOST_DIRECTIONS = 512


class Indices(NamedTuple):
    rows: list[Parameter]
    columns: dict[str, Array]


def cell_of(key: Key) -> Key:
    """`f =~ y` and `y ~ f` are one parameter."""
    return (key[2], "~", key[0]) if key[1] == "=~" else canonical(*key)


def modification_indices(yardstick: Yardstick, ops: Collection[str]) -> Indices:
    """Candidates are freed a batch at a time, since only the diagonal of their information is needed.

    With batches of about as many as the k fitted cells, c candidates cost O(ck) look-ups and not O(c²).
    """
    table = yardstick.analysis.table
    fixed = [
        i for i, row in enumerate(table.rows) if row.status is Status.FIXED and row.op in ops and not row.data
    ]
    absent = [row for row in _absent(table) if row.op in ops]
    size = max(_FEWEST, yardstick.analysis.solution.structure.layout.moving // 2)
    keys = dict.fromkeys(row.key for row in (*(table.rows[i] for i in fixed), *absent))
    batch_of = {key: number // size for number, key in enumerate(keys)}
    batches: list[tuple[list[int], list[Parameter]]] = [([], []) for _ in range(len(keys) // size + 1)]
    for i in fixed:
        batches[batch_of[table.rows[i].key]][0].append(i)
    for row in absent:
        batches[batch_of[row.key]][1].append(row)
    parts = [part for batch in batches for part in _indices(yardstick, *batch)]
    columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
    return Indices([row for part in parts for row in part.rows], columns)


def _indices(yardstick: Yardstick, fixed: list[int], absent: list[Parameter]) -> Iterator[Indices]:
    release = Release(yardstick, fixed, absent)
    state, count = release.point.state, len(yardstick.analysis.table.rows)
    latent, full = (
        state.structure.map.by_row(np.where(multiplier == 0, np.nan, multiplier))
        for multiplier in Standardizer(state, yardstick.analysis.sample).multipliers()
    )
    tested = np.array([*fixed, *range(count, count + len(absent))], dtype=np.intp)
    for rows in np.array_split(tested, len(tested) // _MOST_DIRECTIONS + 1):
        statistic, scaled, change = release.singles(release.along(rows))
        columns = {"mi": statistic} | ({} if scaled is None else {"mi_scaled": scaled})
        columns |= {"epc": change, "sepc_lv": change * latent[rows], "sepc_all": change * full[rows]}
        yield Indices([state.structure.table.rows[i] for i in rows.tolist()], columns)


def _absent(table: ParameterTable) -> Iterator[Parameter]:
    taken = {(row.block, cell_of(row.key)) for row in table.rows}
    # Blocks share their slots, so a path keeps the spelling that it has in any of them.
    spelling = {cell_of(row.key): row.key for row in table.rows if row.op != "~~"}
    for block, roles in enumerate(table.roles):
        held = {row.lhs for row in table.rows if row.block == block and row.status is Status.SAMPLE}
        for key in _possible(roles, held):
            if (block, cell := cell_of(key)) not in taken:
                taken.add((block, cell))
                yield Parameter(*spelling.setdefault(cell, key), block)


def _possible(roles: Roles, held: Collection[str]) -> Iterator[Key]:
    """`held` are the variables whose moments are copied from the sample, so that nothing can explain them."""
    items = [name for name in roles.measuring if name not in roles.latent]
    factors = [name for name in roles.measuring if name in roles.latent]
    for factor, names in roles.indicators.items():
        for kind in (items, factors):
            if not set(names).isdisjoint(kind):
                yield from ((factor, "=~", name) for name in kind if name != factor)
    explained = [name for name in roles.observed if name not in held]
    for group in (explained, roles.latent):
        yield from ((a, "~~", b) for a, b in combinations(group, 2))
    regressed = _regressed(roles)
    yield from (
        (y, "~", x) for y, x in permutations(regressed, 2) if y not in held and y not in roles.products
    )
    yield from ((y, "~", x) for y, x in product(items, roles.covariates))


def _regressed(roles: Roles) -> Sequence[str]:
    return list(
        dict.fromkeys([*roles.predictors, *(x for names in roles.predictors.values() for x in names)])
    )
