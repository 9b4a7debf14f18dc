"""A population of independent rows with given moments, thresholds and products."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, diagonal, in_proportion, outer, symmetric_inverse, whitening
from semkit.data.sample import Sample
from semkit.errors import ModelError
from semkit.inference.analysis import Analysis
from semkit.inference.moments import MomentAnalysis
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import State
from semkit.polychoric.statistics import LatentStatistics
from semkit.simulating.rows import (
    Given,
    Product,
    completed,
    conditioned,
    total_effects,
    whitened,
    with_products,
    without_products,
)
from semkit.simulating.source import Source, shown_in


class Covariates(NamedTuple):
    """Rows to draw from, where the model says nothing of the covariates' distribution."""

    positions: list[int]
    values: Array  # (n, x)
    shares: Array | None  # (n,)

    def drawn(self, size: int, generator: np.random.Generator) -> Given:
        return Given(self.positions, generator.choice(self.values, size, p=self.shares))

    def in_proportion(self, least: int) -> Given:
        """Repeat each row as often as its share says, which is exact if the shares are equal."""
        n = len(self.values)
        size = n * -(-least // n)
        rows = in_proportion(np.ones(n) if self.shares is None else self.shares, size)
        return Given(self.positions, self.values[rows])


@dataclass(frozen=True, slots=True, eq=False)
class Group:
    """p variables. The moments leave out what products add."""

    moments: Moments
    present: Sequence[str]
    products: Sequence[Product]
    thresholds: Mapping[str, Array]
    covariates: Covariates | None = None

    @property
    def fixed(self) -> list[int]:
        return self.covariates.positions if self.covariates else []

    @property
    def multiplied(self) -> list[int]:
        return [part for product in self.products for part in product.parts]

    def drawn(self, size: int, generator: np.random.Generator, cubics: Array | None) -> Array:
        normal = generator.standard_normal((size, len(self.moments.mean)))
        given = self.covariates.drawn(size, generator) if self.covariates else Given.nothing(size)
        return with_products(completed(normal, self.moments, given, cubics), self.products)

    def ideal(self, size: int, generator: np.random.Generator) -> Array:
        """Rows with the very moments. Residuals come with both signs, so no product correlates with them."""
        (cov, mean, *_), held = self.moments, sorted({*self.fixed, *self.multiplied})
        size //= 2 if held else 1
        given = self.covariates.in_proportion(size) if self.covariates else Given.nothing(size)
        normal = whitened(generator.standard_normal((len(given.values), len(mean))), given)
        base = completed(normal, self.moments, given)
        if held:
            base = np.vstack([base, conditioned(2 * mean - base, cov, held, base[:, held])])
        return with_products(base, self.products)


@dataclass(frozen=True, eq=False)
class Population(Source):
    groups: Sequence[Group]
    categories: Mapping[str, Sequence[Hashable]]

    @classmethod
    def of(
        cls,
        variables: tuple[str, ...],
        groups: Sequence[Group],
        labels: Sequence[Hashable],
        column: str,
        categories: Mapping[str, Sequence[Hashable]],
    ) -> Population:
        shown = shown_in(variables, [group.present for group in groups])
        return cls(variables, shown, (), labels, column, groups, categories)

    @property
    def fixed(self) -> set[str]:
        return {self.variables[i] for group in self.groups for i in group.fixed}

    @property
    def transformed(self) -> set[str]:
        return {*self.categories, *(self.variables[i] for group in self.groups for i in group.multiplied)}

    def draw(
        self, sizes: Sequence[int], generator: np.random.Generator, cubics: Array | None
    ) -> pd.DataFrame:
        return self._frame([g.drawn(n, generator, cubics) for g, n in zip(self.groups, sizes, strict=True)])

    def ideal(self, sizes: Sequence[int], generator: np.random.Generator) -> pd.DataFrame:
        return self._frame([g.ideal(n, generator) for g, n in zip(self.groups, sizes, strict=True)])

    def refined(self, ideal: Analysis) -> Analysis:
        """No rows of answers have the very thresholds and polychorics, so fit those in place of theirs.

        They are not known if the model leaves out a fixed covariate, for that need not be normal.
        """
        sample = ideal.sample
        cut = {name: len(own) for name, own in self.categories.items() if name in sample.variables}
        if (
            not isinstance(ideal, MomentAnalysis)
            or not cut
            or cut != {name: len(own) for name, own in sample.categories.items()}
            or not set(sample.variables) <= set(self.variables)
            or not self.fixed <= set(sample.given or sample.variables)
            or any(group.products for group in self.groups)
        ):
            return ideal
        order = [list(self.labels).index(label) for label in sample.groups] or [0]
        latent = (
            self._statistics(self.groups[g], sample, own) for g, own in zip(order, sample.latent, strict=True)
        )
        exact = ideal.restated(ideal.table, replace(sample, latent=tuple(latent)), ideal.options)
        return exact if exact.solution.converged else ideal

    def _statistics(self, group: Group, sample: Sample, drawn: LatentStatistics) -> LatentStatistics:
        """Return the statistics, given the sample's covariates, that endless rows would have."""
        names, (cov, mean, *_) = (
            [name for name in sample.variables if name not in sample.given],
            group.moments,
        )
        y, x = ([self.variables.index(name) for name in own] for own in (names, sample.given))
        slopes = cov[np.ix_(y, x)] @ symmetric_inverse(cov[np.ix_(x, x)])
        residual, intercepts = cov[np.ix_(y, y)] - slopes @ cov[np.ix_(x, y)], mean[y] - slopes @ mean[x]
        is_cut = np.isin(names, list(sample.categories))
        scale = np.where(is_cut, diagonal(residual) ** -0.5, 1.0)
        thresholds = [(group.thresholds[names[i]] - intercepts[i]) * scale[i] for i in np.flatnonzero(is_cut)]
        return replace(
            drawn,
            thresholds=np.concatenate(thresholds),
            mean=intercepts * ~is_cut,
            slopes=slopes * scale[:, None],
            cov=residual * outer(scale),
        )

    def _frame(self, values: Sequence[Array]) -> pd.DataFrame:
        columns = self._joined([self._columns(*pair) for pair in zip(self.groups, values, strict=True)])
        for name, labels in self.categories.items():
            codes = np.nan_to_num(columns[name], nan=-1).astype(int)
            columns[name] = pd.Categorical.from_codes(codes, pd.Index([*labels]), ordered=True)
        return pd.DataFrame(columns)

    def _columns(self, group: Group, values: Array) -> dict[str, Array]:
        columns = {name: values[:, self.variables.index(name)] for name in group.present}
        return columns | {x: 1.0 * np.searchsorted(cuts, columns[x]) for x, cuts in group.thresholds.items()}


def group_of(
    state: State,
    block: int,
    mean: Array,
    thresholds: Mapping[str, Array],
    covariates: Covariates | None = None,
) -> Group:
    """Read a block's population off the model, given its variables' means (p,)."""
    table, layout, implied = state.structure.table, state.structure.layout, state.joint.implied
    roles = table.roles[block]
    effects = {name: total_effects(layout, implied.reach[block], name) for name in roles.products}
    whole = Moments(implied.moments.cov[block], mean)
    moments, products = without_products(whole, layout.observed, roles, effects)
    require_definite(moments.cov, table.where(block))
    for name, cuts in thresholds.items():
        if (np.diff(cuts) <= 0).any():
            raise ModelError(f"The thresholds of {name}{table.where(block)} must rise from t1 on.")
    present = [name for name in (*roles.observed, *roles.auxiliary) if name not in roles.products]
    return Group(moments, present, products, thresholds, covariates)


def require_definite(cov: Array, where: str) -> None:
    if not (np.isfinite(cov).all() and (diagonal(cov) > 0).all() and np.isfinite(whitening(cov)).all()):
        raise ModelError(
            f"The values imply a covariance matrix that is not positive definite{where}, so no "
            "data have it. Check the variances and covariances."
        )
