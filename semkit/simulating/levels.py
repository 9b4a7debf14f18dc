"""A population of rows within clusters.

A row is the sum of its own part and its cluster's. The w *columns* of both are the observed variables and
the random slopes, so a random slope is one more product: that of its column and its covariate's.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Mask, diagonal, outer, where_true
from semkit.errors import ModelError
from semkit.graph.levels import Slope
from semkit.graph.paths import Roles
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import State
from semkit.simulating.clusters import Clusters, Fitted, Given, Stated, typical_sizes
from semkit.simulating.population import require_definite
from semkit.simulating.rows import (
    Product,
    conditioned,
    whitened,
    with_moments,
    with_products,
    without_products,
)
from semkit.simulating.source import Source, shown_in
from semkit.twolevel.objective import Nodes
from semkit.twolevel.saturated import is_proper

# Of ideal clusters
_MOST_KINDS = 200
_MOST_ROWS = 10**6  # Beyond this they are made smaller, which changes nothing for a correct model.


class Level(NamedTuple):
    """One level's part of the w columns."""

    moments: Moments  # Zero for a column that it lacks, and without what products add
    covariates: list[int]  # Those that no other level has

    def part(self, normal: Array, given: Given, cubics: Array | None) -> Array:
        """Turn standard normal numbers (·, w) into the level's values."""
        (cov, mean, *_), values = self.moments, np.tile(self.moments.mean, (len(normal), 1))
        if at := where_true(diagonal(cov) > 0):
            own = Moments(cov[np.ix_(at, at)], mean[at])
            values[:, at] = with_moments(normal[:, at], own, None if cubics is None else cubics[:, at])
        return conditioned(values, cov, *given) if cubics is None else values

    def exact_covariates(self, normal: Array) -> Given:
        """Give the covariates their moments, from numbers (·, x) that have those of a standard normal."""
        at, (cov, mean, *_) = self.covariates, self.moments
        return Given(at, with_moments(normal, Moments(cov[np.ix_(at, at)], mean[at])))


@dataclass(frozen=True, slots=True, eq=False)
class Levels:
    """One group."""

    within: Level
    between: Level
    products: Sequence[Product]
    present: Sequence[str]
    plan: Stated | Fitted

    def drawn(
        self, rows: int, generator: np.random.Generator, cubics: Array | None
    ) -> tuple[Clusters, Array]:
        """Return the clusters, and their rows (n, w)."""
        clusters, width = self.plan.laid_out(rows, generator), len(self.within.moments.mean)
        own, shared = (generator.standard_normal((count, width)) for count in (rows, len(clusters.sizes)))
        return clusters, self._summed(clusters, own, shared, cubics)

    def ideal(self, rows: int, generator: np.random.Generator) -> tuple[Clusters, Array]:
        """Return clusters whose likelihood is the population's, given their covariates.

        A *kind* of cluster has one size and one set of covariates. Its copies differ by numbers that have
        exactly the moments of a standard normal. Each kind also comes with level 1's covariates mirrored,
        which leaves those unrelated to the covariates of level 2.
        """
        x, z, width = len(self.within.covariates), len(self.between.covariates), len(self.within.moments.mean)
        copies = 2 * (x + 2) * width
        kinds = int(np.clip(rows / (2 * copies * self.plan.sizes.mean()), x + z + 2, _MOST_KINDS))
        sizes = typical_sizes(self.plan.sizes, kinds).clip(max=max(_MOST_ROWS // (2 * copies * kinds), x + 2))
        designs = np.split(whitened(generator.standard_normal((sizes.sum(), x))), np.cumsum(sizes)[:-1])
        designs += [-design for design in designs]
        normals = [_exact_normals(design, copies, width, generator) for design in designs]
        own, shared = (np.vstack(level) for level in zip(*normals, strict=True))
        by_cluster = np.tile(whitened(generator.standard_normal((kinds, z))), (2, 1)).repeat(copies, axis=0)
        clusters = Clusters(
            np.tile(sizes, 2).repeat(copies),
            self.within.exact_covariates(np.vstack([np.tile(design, (copies, 1)) for design in designs])),
            self.between.exact_covariates(by_cluster),
        )
        return clusters, self._summed(clusters, own, shared, None)

    def _summed(self, clusters: Clusters, own: Array, shared: Array, cubics: Array | None) -> Array:
        by_cluster = self.between.part(shared, clusters.between, cubics).repeat(clusters.sizes, axis=0)
        return with_products(self.within.part(own, clusters.within, cubics) + by_cluster, self.products)


def _exact_normals(
    design: Array, copies: int, width: int, generator: np.random.Generator
) -> tuple[Array, Array]:
    """Return numbers for the rows (copies × n, w) and the clusters (copies, w) with these covariates (n, x).

    The likelihood sees a cluster's rows through their d projections on the design, and pools what is left.
    """

    def white(rows: int, columns: int) -> Array:
        return np.asarray(np.linalg.qr(generator.standard_normal((rows, columns)))[0] * np.sqrt(rows))

    n, half = len(design), copies // 2
    basis, d = np.linalg.qr(np.column_stack([np.ones(n), design]), "complete")[0], min(n, 1 + design.shape[1])
    seen = white(half, (1 + d) * width).reshape(half, 1 + d, width)
    left = white(half * (n - d), width).reshape(half, n - d, width)
    own = (basis @ np.concatenate([seen[:, 1:], left], 1)).reshape(-1, width)
    return np.vstack([own, -own]), np.vstack([seen[:, 0], -seen[:, 0]])


@dataclass(frozen=True, eq=False)
class LevelPopulation(Source):
    groups: Sequence[Levels]
    cluster: str  # The name of the clusters' column
    by_cluster: frozenset[str]  # The variables of level 2 alone

    @classmethod
    def of(
        cls,
        state: State,
        slopes: Sequence[Slope],
        clusters: Sequence[Stated | Fitted],
        labels: Sequence[Hashable],
        column: str,
        cluster: str,
    ) -> LevelPopulation:
        """`clusters` has each group's."""
        variables, roles = state.structure.layout.observed, state.structure.table.roles
        groups = [_levels(Nodes(state), g, slopes, own) for g, own in enumerate(clusters)]
        shown, needed = shown_in(variables, [own.present for own in groups]), set[str]()
        for slope in slopes:
            needed.update(roles[0].products.get(slope.covariate, [slope.covariate]))
        by_cluster = frozenset(variables).difference(*(own.observed for own in roles[::2]))
        return cls(variables, shown, needed, labels, column, groups, cluster, by_cluster)

    def draw(
        self, sizes: Sequence[int], generator: np.random.Generator, cubics: Array | None
    ) -> pd.DataFrame:
        if cubics is not None:  # Slopes stay normal.
            normal = np.zeros((3, len(self.groups[0].within.moments.mean) - len(self.variables)))
            cubics = np.hstack([cubics, normal + np.eye(3, 1)])
        return self._frame([g.drawn(n, generator, cubics) for g, n in zip(self.groups, sizes, strict=True)])

    def ideal(self, sizes: Sequence[int], generator: np.random.Generator) -> pd.DataFrame:
        return self._frame([g.ideal(n, generator) for g, n in zip(self.groups, sizes, strict=True)])

    def gaps(self, frame: pd.DataFrame, name: str, rate: float, generator: np.random.Generator) -> Mask:
        """A cluster has one value of a variable of level 2 alone, which all its rows lack or none."""
        chosen = super().gaps(frame, name, rate, generator)
        return chosen[frame[self.cluster].to_numpy() - 1] if name in self.by_cluster else chosen

    @property
    def design(self) -> dict[str, str]:
        return super().design | {"cluster": self.cluster}

    def _frame(self, drawn: Sequence[tuple[Clusters, Array]]) -> pd.DataFrame:
        parts = [
            {name: values[:, self.variables.index(name)] for name in group.present}
            for group, (_, values) in zip(self.groups, drawn, strict=True)
        ]
        sizes = np.concatenate([clusters.sizes for clusters, _ in drawn])
        return pd.DataFrame(self._joined(parts) | {self.cluster: np.arange(1, len(sizes) + 1).repeat(sizes)})


def one_level_covariates(variables: Sequence[str], own: Roles, other: Roles) -> list[int]:
    alone = set(own.covariates).difference(other.observed, own.products)
    return [i for i, name in enumerate(variables) if name in alone]


def _levels(nodes: Nodes, group: int, slopes: Sequence[Slope], clusters: Stated | Fitted) -> Levels:
    table, layout = nodes.state.structure.table, nodes.state.structure.layout
    first, second = table.roles[2 * group : 2 * group + 2]
    _require_whole_products(first, second)
    names = [*layout.observed, *dict.fromkeys(slope.name for slope in slopes)]
    # An observed variable is its row of y, also where it has a node in the structural part.
    at = np.array([*range(len(layout.observed)), *(layout.nodes[x] for x in names[len(layout.observed) :])])

    def effects(block: int, name: str) -> Array:
        return np.asarray(nodes.columns[block, at, layout.nodes[name]])

    levels, products = [], list[Product]()
    for block, (own, other) in enumerate([(first, second), (second, first)], start=2 * group):
        has = 1.0 * np.isin(names, [*own.observed, *own.latent])
        whole = Moments(nodes.cov[block][np.ix_(at, at)] * outer(has), nodes.mean[block, at] * has)
        moments, found = without_products(whole, names, own, {x: effects(block, x) for x in own.products})
        levels.append(Level(moments, one_level_covariates(names, own, other)))
        products += found
    for name, outcome, x, _ in slopes:
        parts = [names.index(part) for part in (name, *first.products.get(x, [x]))]
        products.append(Product(parts, effects(2 * group, outcome)))
    inside = [names.index(name) for name in first.observed]
    require_definite(levels[0].moments.cov[np.ix_(inside, inside)], table.where(2 * group))
    _require_proper(levels[1].moments.cov, table.where(2 * group + 1))
    present = [x for x in (*first.observed, *second.observed) if x not in first.products | second.products]
    return Levels(levels[0], levels[1], products, present, clusters)


def _require_whole_products(within: Roles, between: Roles) -> None:
    for name, parts in between.products.items():
        if not set(parts).isdisjoint(within.observed):
            raise ModelError(
                f"{name} cannot be simulated under level: 2, since it varies within clusters and the model "
                "does not say how its two parts arise. Keep it under level: 1 alone."
            )


def _require_proper(cov: Array, where: str) -> None:
    """The matrix of level 2 may be singular."""
    if not (is_proper(cov) and (diagonal(cov) >= 0).all()):
        raise ModelError(
            f"The values imply a negative variance or an impossible correlation{where}, so no clusters have "
            "them. Fix that level's negative variances at 0, or fit with bounds='pos.var'."
        )
