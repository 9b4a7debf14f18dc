"""The identified model that is fitted before rotating: uncorrelated factors, and a triangle of zero loadings.

The zeros go on the items that best tell the factors apart, so the order of the items does not matter.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from semkit.algebra.dense import Array, correlation, diagonal
from semkit.exploratory.blocks import FactorSet, turns, with_zeros
from semkit.exploratory.extraction import extract
from semkit.graph.table import ParameterTable, Status
from semkit.syntax.statements import Key, canonical


def echelon_table(
    table: ParameterTable, sets: Sequence[FactorSet], variables: Sequence[str], cov: Array
) -> ParameterTable:
    """Return the rotated table's identified form, with starts from the blocks' covariances (G, p, p)."""
    index = {(row.block, row.key): i for i, row in enumerate(table.rows)}
    starts: dict[tuple[int, Key], float] = {}
    zeros: list[tuple[int, Key]] = []
    for members, rotation in sets:
        _, block, factors, items = members[0]
        at = np.array([variables.index(item) for item in items])
        among = cov[block][np.ix_(at, at)]
        loadings, uniquenesses = extract(correlation(among), len(factors))
        loadings, anchors = triangular(loadings)
        sd = np.sqrt(diagonal(among))
        for item, row, residual in zip(items, loadings * sd[:, None], uniquenesses * sd**2, strict=True):
            starts |= {
                (block, (f, "=~", item)): value for f, value in zip(factors, row.tolist(), strict=True)
            }
            starts[block, (item, "~~", item)] = residual
        if rotation:
            zeros += [(block, (f, "=~", items[i])) for j, i in enumerate(anchors) for f in factors[j + 1 :]]
            zeros += [(block, canonical(a, "~~", b)) for a, b in combinations(factors, 2)]
    by_leader = {table.leaders[index[key]]: value for key, value in starts.items() if key in index}
    exploratory = {(m.block, f) for s in sets for m in s.members for f in m.factors}
    rows = list(table.rows)
    for i, row in enumerate(rows):
        if row.status is Status.FREE and row.value is None:
            # Whatever else relates to these factors starts as if they were standard and on their own.
            plain = float(row.lhs == row.rhs) if turns(row, exploratory) and row.op != "=~" else None
            rows[i] = row._replace(value=by_leader.get(table.leaders[i], plain))
    return with_zeros(replace(table, rows=tuple(rows)), {table.leaders[index[key]] for key in zeros})


def triangular(loadings: Array) -> tuple[Array, list[int]]:
    """Turn each factor to the item that earlier ones leave most of. Return the loadings and those items."""
    left, columns, anchors = loadings, [], []
    for _ in range(loadings.shape[1]):
        anchors.append(int((left**2).sum(1).argmax()))
        axis = left[anchors[-1]] / np.linalg.norm(left[anchors[-1]])
        columns.append(left @ axis)
        left = left - np.outer(columns[-1], axis)
    turned = np.array(columns).T
    return turned * np.where(turned[0] < 0, -1, 1), anchors
