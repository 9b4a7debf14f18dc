"""Clustered rows, condensed to what the likelihood needs of them.

Each of a cluster's r *terms* is a variable of level 2, which enters a row with a weight: 1 for a random
intercept, the covariate for a random slope, and 0 for a variable of level 2 alone. The rows of a cluster that
lack the same values are replaced by a few *points* with the same sums of products with the weights (one
point, √n times their mean, if no slope is random). What the points leave over is pooled across clusters.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from semkit.algebra.dense import Array, Index, Mask, any_along, correlation, diagonal, outer, unit_scale

_BUDGET = 2**23  # About how many numbers the derivatives of one batch may take


class Terms(NamedTuple):
    """What a group's two levels have to do with each other. Numbers are positions among all variables."""

    within: Index  # (p,), the variables of level 1
    names: tuple[str, ...]  # (r,), each term's variable at level 2
    targets: tuple[str, ...]  # (r,), the variable that it moves at level 1, or ''
    covariates: Index  # (d - 1,), those that have random slopes
    weight: Index  # (r,), each term's weight: 0 for the constant, 1 + i for a covariate, d for none
    measured: Index  # (r,), the variable that is the term itself, or -1 if it is not observed


def starts_of(labels: Index) -> Index:
    """Return where each run of equal labels starts."""
    return np.flatnonzero(np.diff(labels, prepend=-1))


def sum_runs(values: Array, starts: Index) -> Array:
    return values if len(values) == len(starts) else np.add.reduceat(values, starts, axis=0)


def cluster_values(values: Array, starts: Index) -> Array:
    """Return (J, v): each cluster's value of variables (n, v) that are constant in it; NaN if it has none."""
    return np.fmax.reduceat(values, starts, axis=0)


@dataclass(frozen=True, eq=False)
class Batch:
    """J clusters as n points in P patterns. Clusters of one *kind* differ in nothing but their values."""

    seen: Mask  # (P, p)
    counts: Array  # (P,), of rows
    pattern: Index  # (n,)
    cluster: Index  # (n,), rising
    values: Array  # (n, p), zero where missing
    constant: Array  # (n,), the weight of the means
    weights: Array  # (n, r)
    measures: Array  # (J, r), the observed terms; zero for the others
    measured: Mask  # (J, r)
    kind: Index  # (J,)
    examples: Index  # (kinds,), a cluster of each kind, rising
    leftovers: Array  # (rows, p), each row less what the points account for
    row_pattern: Index  # (rows,)
    row_starts: Index  # (J,)

    @cached_property
    def starts(self) -> Index:
        return starts_of(self.cluster)

    @cached_property
    def copies(self) -> Array:
        """The number of clusters of each kind."""
        return np.bincount(self.kind).astype(float)

    @cached_property
    def typical(self) -> Index:
        """The points of the clusters that stand for their kinds."""
        return np.flatnonzero(self.examples[self.kind[self.cluster]] == self.cluster)

    @cached_property
    def squares(self) -> Array:
        """The products of the weights of the typical points, (·, r, r)."""
        return outer(self.weights[self.typical])

    @cached_property
    def scatter(self) -> Array:
        """The leftovers' sums of products in each pattern, (P, p, p)."""
        if len(self.seen) == 1:
            return (self.leftovers.T @ self.leftovers)[None]
        return _sum_by(self.row_pattern, outer(self.leftovers), len(self.seen))

    def by_kind(self, matrices: Array) -> Array:
        """Sum matrices of the patterns (P, r, r, ...) over a cluster's rows, weighted: (kinds, r, r, ...)."""
        squares = self.squares.reshape(self.squares.shape + (1,) * (matrices.ndim - 3))
        weighted = squares * matrices[self.pattern[self.typical]]
        return sum_runs(weighted, starts_of(self.cluster[self.typical]))

    def by_pattern(self, matrices: Array) -> Array:
        """Sum matrices of the kinds (kinds, r, r) over each pattern's rows, weighted: (P, r, r)."""
        kinds = self.kind[self.cluster[self.typical]]
        weighted = self.squares * (self.copies[:, None, None] * matrices)[kinds]
        return _sum_by(self.pattern[self.typical], weighted, len(self.seen))


def _sum_by(labels: Index, values: Array, size: int) -> Array:
    order = np.argsort(labels, kind="stable")
    starts, totals = starts_of(labels[order]), np.zeros((size, *values.shape[1:]))
    totals[labels[order[starts]]] = sum_runs(values[order], starts)
    return totals


def batches_of(values: Array, clusters: Index, terms: Terms, condense: bool = True) -> Iterator[Batch]:
    """Split rows (n, v), sorted by cluster, into batches that keep their order and bound the memory."""
    starts, p = starts_of(clusters), len(terms.within)
    sizes = np.diff(starts, append=len(clusters))
    incomplete = sum_runs(1.0 * any_along(np.isnan(values[:, terms.within]), 1), starts)
    points = np.minimum(sizes, incomplete + 1 + len(terms.covariates)) if condense else sizes
    is_alone = (incomplete > 0) | (len(terms.covariates) > 0)  # In a kind of its own, as a rule
    cost = p**2 * (sizes + points * p * np.where(is_alone, len(terms.names), 1))
    cuts = starts[starts_of((np.cumsum(cost) // _BUDGET).astype(np.intp))]
    for start, stop in pairwise([*cuts.tolist(), len(clusters)]):
        yield _batch(values[start:stop], clusters[start:stop], terms, condense)


def _batch(values: Array, clusters: Index, terms: Terms, condense: bool) -> Batch:
    row_starts = starts_of(clusters)
    cluster = np.cumsum(np.diff(clusters, prepend=clusters[0]) != 0)
    measures = np.where(terms.measured < 0, np.nan, cluster_values(values[:, terms.measured], row_starts))
    measured = ~np.isnan(measures)
    rows = values[:, terms.within]
    seen = ~np.isnan(rows)
    firsts, pattern = _distinct([np.packbits(seen, axis=1)]) if not seen.all() else ([0], 0 * cluster)
    rows = np.where(seen, rows, 0.0)
    design = np.column_stack([np.ones(len(rows)), np.nan_to_num(values[:, terms.covariates])])
    if condense:
        source, design, points, leftovers = _condensed(cluster * len(firsts) + pattern, design, rows)
    else:
        source, points, leftovers = np.arange(len(rows)), rows, 0 * rows
    starts = starts_of(cluster[source])
    alone = np.where(np.diff(starts, append=len(source)) > 1, 1.0 + np.arange(len(starts)), 0.0)
    examples, kind = _distinct([alone, pattern[source[starts]], design[starts], measured])
    return Batch(
        seen=seen[firsts],
        counts=np.bincount(pattern).astype(float),
        pattern=pattern[source],
        cluster=cluster[source],
        values=points,
        constant=design[:, 0],
        weights=np.column_stack([design, np.zeros(len(design))])[:, terms.weight],
        measures=np.nan_to_num(measures),
        measured=measured,
        kind=kind,
        examples=examples,
        leftovers=leftovers,
        row_pattern=pattern,
        row_starts=row_starts,
    )


def _distinct(columns: Sequence[NDArray[Any]]) -> tuple[Index, Index]:
    """Return the first of each set of equal rows, in rising order, and the set of every row."""
    table = np.ascontiguousarray(np.column_stack(columns))
    keys = table.view(f"V{table.shape[1] * table.itemsize}")[:, 0]
    _, firsts, labels = np.unique(keys, return_index=True, return_inverse=True)
    return np.sort(firsts), np.argsort(np.argsort(firsts))[labels]


def _condensed(cells: Index, design: Array, rows: Array) -> tuple[Index, Array, Array, Array]:
    """Project each cell's rows (n, p) on an orthonormal basis of its design (n, d).

    Return a row of each point's cell, the points' design and values, and the rows' leftovers.
    """
    order = np.argsort(cells, kind="stable")
    starts = starts_of(cells[order])
    sizes = np.diff(starts, append=len(order))
    design, rows, cell = design[order], rows[order], np.repeat(np.arange(len(starts)), sizes)
    # The constant, then the principal axes of the centred covariates. A cell of few rows has few axes.
    centred = design[:, 1:] - (sum_runs(design[:, 1:], starts) / sizes[:, None])[cell]
    basis = (sizes**-0.5)[cell, None]
    if centred.size:
        gram = sum_runs(outer(centred), starts)
        gram *= outer(1.0 * (diagonal(gram) > 1e-24 * sum_runs(design[:, 1:] ** 2, starts)))
        lengths, axes = np.linalg.eigh(correlation(gram))
        axes *= outer(unit_scale(diagonal(gram)), np.where(lengths > 1e-13, unit_scale(lengths), 0.0))
        basis = np.column_stack([basis, (centred[:, None] @ axes[cell])[:, 0]])
    points, weights = sum_runs(outer(basis, rows), starts), sum_runs(outer(basis, design), starts)
    weights[:, 0, 0] = np.sqrt(sizes)  # Exactly, so that clusters of one size are of one kind
    leftovers = np.empty_like(rows)
    leftovers[order] = rows - np.einsum("nd,ndp->np", basis, points[cell])
    kept = weights.any(-1)
    return order[starts[np.nonzero(kept)[0]]], weights[kept], points[kept], leftovers
