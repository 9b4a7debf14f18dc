"""Which variables to integrate over, and in what order: as few at a time as the model allows."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Mask, any_along, outer

NEGLIGIBLE = 1e-11  # Of what is worked out at arbitrary values of about 1, this much is rounding.
_POINTS = 7  # On an axis, for comparing costs


class Axes(NamedTuple):
    nodes: tuple[int, ...]
    reach: Mask  # (m, d), whether a structural variable depends on an axis
    idle: Array  # (C, d)


def choose_axes(cov: Array, effects: Array, needs: Mask, is_latent: Mask, parents: Mask) -> Axes:
    """Return axes that determine the structural variables which each of t terms needs, (t, m).

    `cov` and `effects` (C, m, m) are at arbitrary values. The needed variables serve, with their `parents`
    (m, m) in place of those that have no error. Their latent causes may serve better: given a general factor,
    specific ones are integrated one at a time. A variable without error is an axis only if that saves a
    dimension, because its variance vanishes where its slopes do.
    """
    needed = any_along(needs, 0)
    reached = 1.0 * needs @ (np.abs(effects) > NEGLIGIBLE).any(0) > 0  # (t, m)
    ranked = np.lexsort((-reached.sum(0), ~is_latent)).tolist()
    nearest = (needed & ~any_along(parents, 1)) | any_along(parents[needed], 0)
    causes = nearest | (any_along(reached, 0) & is_latent)
    *regular, own = (_swept(cov, [i for i in ranked if chosen[i]]) for chosen in (causes, nearest, needed))

    def paths(axes: Axes) -> list[tuple[int, ...]]:
        return _integrals(1.0 * needs @ axes.reach > 0)

    best = min(regular, key=lambda axes: sum(_POINTS ** len(path) for path in paths(axes)))
    return min(best, own, key=lambda axes: max(map(len, paths(axes)), default=0))


def _swept(cov: Array, order: Sequence[int]) -> Axes:
    """Factor by Cholesky in this order, passing over the variables that earlier ones determine."""
    nodes, columns, idle = [], [], []
    for node in order:
        is_idle = cov[:, node, node] < NEGLIGIBLE
        if not is_idle.all():
            factor = cov[:, node] / np.sqrt(cov[:, node, node] + is_idle)[:, None]
            cov = cov - outer(factor)
            nodes.append(node)
            columns.append((np.abs(factor) > NEGLIGIBLE).any(0))
            idle.append(1.0 * is_idle)
    reach = np.array(columns, dtype=bool).reshape(len(nodes), cov.shape[-1]).T
    return Axes(tuple(nodes), reach, np.reshape(idle, (len(nodes), len(cov))).T)


def _integrals(uses: Mask) -> list[tuple[int, ...]]:
    """The path of each axis, and of each term that uses some."""
    sets = [np.flatnonzero(row).tolist() for row in uses]
    paths = elimination_paths(sets, uses.shape[1])
    return [*paths, *(paths[max(axes)] for axes in sets if axes)]


def elimination_paths(sets: Iterable[Collection[int]], count: int) -> list[tuple[int, ...]]:
    """Return for each axis the axes that it is nested in, and then itself. Each set must lie on one path."""
    above: list[set[int]] = [set() for _ in range(count)]
    for axes in filter(None, sets):
        above[max(axes)].update(set(axes) - {max(axes)})
    for axis in reversed(range(count)):
        if above[axis]:
            above[max(above[axis])].update(above[axis] - {max(above[axis])})
    paths: list[tuple[int, ...]] = []
    for axis in range(count):
        paths.append((*(paths[max(above[axis])] if above[axis] else ()), axis))
    return paths
