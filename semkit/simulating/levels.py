"""A population of rows within clusters.

A row is the sum of its own part and its cluster's. The w *columns* of both are the observed variables and
the random slopes, so a random slope is one more product: that of its column and its covariate's.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Mask, diagonal, outer, whitening
from semkit.errors import ModelError
from semkit.graph.levels import Slope
from semkit.graph.paths import Roles
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import State
from semkit.simulating.clusters import Clusters, Fitted, Stated
from semkit.simulating.population import require_definite
from semkit.simulating.rows import (
    Given,
    Product,
    completed,
    residuals_given,
    whitened,
    with_products,
    without_products,
)
from semkit.simulating.source import Source, shown_in
from semkit.twolevel.objective import Nodes
from semkit.twolevel.saturated import is_proper

# Of ideal clusters
_MOST_KINDS = 1000
_MOST_ROWS = 10**6


class Level(NamedTuple):
    """One level's part of the w columns."""

    moments: Moments  # Zero for a column that it lacks, and without what products add
    covariates: list[int]  # What nothing explains and no other level has, whether fixed or not

    @property
    def random(self) -> list[int]:
        """The columns that vary given the covariates."""
        return residuals_given(self.moments.cov, self.covariates)[0]

    def exact_covariates(self, given: Given, signs: Sequence[int], generator: np.random.Generator) -> Given:
        """Add the covariates that are not given, with their very moments: once for each of the signs."""
        drawn = [i for i in self.covariates if i not in given.at]
        at = given.at + drawn
        normal = whitened(generator.standard_normal((len(given.values), len(drawn))), given)
        normal = np.hstack([np.zeros_like(given.values), normal])
        own = Moments(self.moments.cov[np.ix_(at, at)], self.moments.mean[at])
        first = Given(list(range(len(given.at))), given.values)
        return Given(at, np.vstack([completed(sign * normal, own, first) for sign in signs]))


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
        exactly the moments of a standard normal.
        """
        terms, of_rows, of_clusters = self._terms(), self.within.random, self.between.random
        copies = 2 * (len(terms) * len(of_rows) + len(of_clusters))
        kinds = self._kinds(rows // copies, _MOST_ROWS // copies, generator)
        at, values = kinds.within
        design = np.column_stack([values[:, np.isin(at, term)].prod(1) for term in terms])
        normals = [
            _exact_normals(own, len(of_rows), len(of_clusters), generator)
            for own in np.split(design, np.cumsum(kinds.sizes)[:-1])
        ]
        columns = np.eye(len(self.within.moments.mean))
        own, shared = (np.vstack(level) for level in zip(*normals, strict=True))
        clusters = kinds.copied(copies)
        return clusters, self._summed(clusters, own @ columns[of_rows], shared @ columns[of_clusters], None)

    def _terms(self) -> list[tuple[int, ...]]:
        """What can have a random coefficient, as products of level 1's covariates. The empty one is 1."""
        covariates = self.within.covariates
        products = (tuple(i for i in covariates if i in product.parts) for product in self.products)
        return sorted({(), *((i,) for i in covariates), *products})

    def _kinds(self, rows: int, most_rows: int, generator: np.random.Generator) -> Clusters:
        """Return clusters with all their covariates.

        If level 1 has normal ones, each cluster comes again with those mirrored, which leaves them unrelated
        to the covariates of level 2.
        """
        signs = [1] if set(self.within.covariates) <= set(self.plan.fixed) else [1, -1]
        least = len(self.within.covariates) + len(self.between.covariates) + len(self.products) + 2
        count = int(np.clip(rows / len(signs) / self.plan.sizes.mean(), least, _MOST_KINDS))
        sizes, within, between = self.plan.typical(count, most_rows // len(signs), generator)
        return Clusters(
            np.tile(sizes, len(signs)),
            self.within.exact_covariates(within, signs, generator),
            self.between.exact_covariates(between, [1] * len(signs), generator),
        )

    def _summed(self, clusters: Clusters, own: Array, shared: Array, cubics: Array | None) -> Array:
        by_row = completed(own, self.within.moments, clusters.within, cubics)
        by_cluster = completed(shared, self.between.moments, clusters.between, cubics)
        return with_products(by_row + by_cluster.repeat(clusters.sizes, axis=0), self.products)


def _exact_normals(design: Array, r: int, s: int, generator: np.random.Generator) -> tuple[Array, Array]:
    """Return r numbers for each row and s for each cluster, in 2(dr + s) clusters with this design (n, d).

    The likelihood sees a cluster's rows through their projections on the design, and pools what is left.
    The second half of the clusters has the first's numbers with the other sign.
    """
    basis, half = np.linalg.qr(design)[0], design.shape[1] * r + s
    n, projections = basis.shape
    seen = np.linalg.qr(generator.standard_normal((half, s + projections * r)))[0] * np.sqrt(half)
    own = (basis @ seen[:, s:].reshape(half, projections, r)).reshape(half * n, r)
    if n > projections:
        normal = generator.standard_normal((half, n, r))
        left = (normal - basis @ (basis.T @ normal)).reshape(half * n, r)
        own += left @ whitening(left.T @ left / (half * (n - projections))).T
    return np.vstack([own, -own]), np.vstack([seen[:, :s], -seen[:, :s]])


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

    @property
    def fixed(self) -> set[str]:
        return {self.variables[i] for group in self.groups for i in group.plan.fixed}

    @property
    def transformed(self) -> set[str]:
        """A random slope, whose column follows the variables', does not count as a product here."""
        products = (parts for group in self.groups for parts, _ in group.products)
        return {self.variables[i] for parts in products if max(parts) < len(self.variables) for i in parts}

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


def of_one_level(names: Collection[str], variables: Sequence[str], own: Roles, other: Roles) -> list[int]:
    """Return the positions of the named variables that the other level lacks, products aside."""
    alone = set(names).difference(other.observed, own.products)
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
        cov = moments.cov * outer(1.0 - np.isin(names, list(own.products)))  # Products are not drawn.
        covariates = of_one_level(set(own.observed) - own.explained, names, own, other)
        levels.append(Level(Moments(cov, moments.mean), covariates))
        products += found
    for name, outcome, x, _ in slopes:
        parts = [names.index(part) for part in (name, *first.products.get(x, [x]))]
        products.append(Product(parts, effects(2 * group, outcome)))
    inside = [names.index(name) for name in first.observed if name not in first.products]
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
