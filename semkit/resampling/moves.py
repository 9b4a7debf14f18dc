"""Linear moves of rows from one set of moments to another: z = μ + Σ^½ S^-½ (y - m).

They act among the values that a row or a cluster has, and in standard units so that no units matter.
"""

from dataclasses import replace

import numpy as np

from semkit.algebra.dense import Array, Mask, diagonal, outer
from semkit.data.patterns import Patterns
from semkit.data.sample import Cases
from semkit.lisrel.moments import Moments
from semkit.twolevel.clusters import starts_of


def moved_rows(cases: Cases, source: Moments, target: Moments) -> Cases:
    sd = np.sqrt(diagonal(source.cov))
    patterns = Patterns((cases.values.T + cases.origin - source.mean) / sd, None)
    covs, moved = np.array([source.cov, target.cov]) / outer(sd), np.full_like(patterns.values, np.nan)
    for start, rows in zip(
        patterns.starts, np.split(np.arange(len(moved)), patterns.starts[1:]), strict=True
    ):
        seen = ~patterns.missing[start]
        own = patterns.values[rows][:, seen]
        moved[np.ix_(patterns.order[rows], seen)] = own @ _move(covs[:, seen][..., seen])
    return replace(cases, values=np.ascontiguousarray((moved * sd).T), origin=target.mean)


def moved_clusters(cases: Cases, source: Moments, target: Moments) -> Cases:
    """Move each cluster as one vector. The moments are (2, ·), and zero for a variable that a level lacks."""
    assert cases.clusters is not None
    sd = np.sqrt(diagonal(source.cov).sum(0))
    sd[sd == 0] = 1.0  # A variable that the group lacks
    rows = (cases.values.T + cases.origin - source.mean.sum(0)) / sd
    covs, at = np.array([source.cov, target.cov]) / outer(sd), diagonal(source.cov) != 0
    moved = [_moved_cluster(own, covs, at) for own in np.split(rows, starts_of(cases.clusters)[1:])]
    return replace(cases, values=np.ascontiguousarray((np.vstack(moved) * sd).T), origin=target.mean.sum(0))


def _moved_cluster(rows: Array, covs: Array, at: Mask) -> Array:
    """`covs` (2, 2, v, v) are the source's and the target's by level, and `at` (2, v) each level's variables.

    Rows (n, v) that lack the same values make a cell. Their deviations from its mean know only level 1, so
    the one matrix to take roots of is that of the cells' means and the cluster's own variables.
    """
    own, moved = np.fmax.reduce(rows), rows.copy()
    patterns, cell, sizes = np.unique(
        ~np.isnan(rows) & at[0], axis=0, return_inverse=True, return_counts=True
    )
    means = np.vstack([*(rows[cell == i].mean(0) for i in range(len(sizes))), own])
    is_own = ~np.isnan(own) & at[1] & ~at[0]
    owner, variable = np.nonzero(np.vstack([patterns, is_own]))
    root, among = np.sqrt(np.append(sizes, 1))[owner], covs[..., variable, :][..., variable]
    joint = among[:, 0] * (owner[:, None] == owner) + among[:, 1] * outer(root)
    shifted = means.copy()
    shifted[owner, variable] = (means[owner, variable] * root) @ _move(joint) / root
    for i, seen in enumerate(patterns):
        place = np.ix_(cell == i, seen)
        moved[place] = shifted[i, seen] + (rows[place] - means[i, seen]) @ _move(covs[:, 0, seen][..., seen])
    moved[:, is_own] = shifted[-1, is_own]
    return moved


def _move(covs: Array) -> Array:
    """Return S^-½ Σ^½ for the two matrices (2, p, p)."""
    eigenvalues, vectors = np.linalg.eigh(covs)
    first, second = vectors * (eigenvalues ** np.array([[-0.5], [0.5]]))[:, None] @ vectors.mT
    return np.asarray(first @ second)
