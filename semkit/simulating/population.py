"""A population of rows with given moments, thresholds and products."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, correlation, diagonal, symmetric_inverse, whitening
from semkit.errors import ModelError
from semkit.lisrel.structure import State
from semkit.messages import listing
from semkit.simulating.shapes import shaped


class Covariates(NamedTuple):
    """Rows to draw from, where the model says nothing of the covariates' distribution."""

    positions: list[int]
    values: Array  # (n, x)
    shares: Array | None  # (n,)


@dataclass(frozen=True, slots=True, eq=False)
class Group:
    """p variables. The moments leave out what products add, which `products` gives per unit."""

    mean: Array
    cov: Array
    present: Sequence[str]
    products: Sequence[tuple[list[int], Array]]  # The positions of each one's parts, and its effects (p,)
    thresholds: Mapping[str, Array]
    covariates: Covariates | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Population:
    variables: tuple[str, ...]
    groups: Sequence[Group]
    labels: Sequence[Hashable]  # Empty without groups
    column: str  # The name of the column that holds them
    categories: Mapping[str, Sequence[Hashable]] = field(default_factory=dict)

    def draw(
        self,
        sizes: Sequence[int],
        generator: np.random.Generator,
        cubics: Array | None = None,
        exact: bool = False,
    ) -> pd.DataFrame:
        """`cubics` (3, p) make the variables non-normal. With `exact`, normal rows have the very moments."""
        parts = [
            self._columns(group, _values(group, size, generator, cubics, exact))
            for group, size in zip(self.groups, sizes, strict=True)
        ]
        columns: dict[str, Any] = {}
        for name in self.variables:
            if any(name in group.present for group in self.groups):
                columns[name] = np.concatenate([part[name] for part in parts])
            if name in self.categories:
                codes = np.nan_to_num(columns[name], nan=-1).astype(int)
                columns[name] = pd.Categorical.from_codes(
                    codes, pd.Index([*self.categories[name]]), ordered=True
                )
        if self.labels:
            columns[self.column] = pd.Index([*self.labels]).repeat(list(sizes))
        return pd.DataFrame(columns)

    def _columns(self, group: Group, values: Array) -> dict[str, Array]:
        columns = dict(zip(self.variables, values.T, strict=True))
        columns |= {
            name: 1.0 * np.searchsorted(cuts, columns[name]) for name, cuts in group.thresholds.items()
        }
        return {name: v if name in group.present else v * np.nan for name, v in columns.items()}


def group_of(
    state: State,
    block: int,
    mean: Array,
    thresholds: Mapping[str, Array],
    covariates: Covariates | None = None,
) -> Group:
    """Read a block's population off the model, given its variables' means (p,)."""
    table, layout, implied = state.structure.table, state.structure.layout, state.joint.implied
    roles, names, p = table.roles[block], layout.observed, len(layout.observed)
    products, without = [], np.eye(p)
    for product, parts in roles.products.items():
        if absent := [part for part in parts if part not in roles.observed]:
            raise ModelError(
                f"{product} cannot be simulated, since the model has {listing(absent)} only in products. "
                "Add a path from each, which may be fixed at 0."
            )
        at, node = names.index(product), layout.nodes[product]
        effects = implied.reach[block, :, node - p] if node >= p else np.eye(p)[at]
        without[:, at] -= effects
        products.append(([names.index(part) for part in parts], effects))
    cov = without @ implied.moments.cov[block] @ without.T
    for product in roles.products:  # A stand-in variance keeps the matrix regular; the column is not shown.
        cov[names.index(product), names.index(product)] = 1.0
    if not (np.isfinite(cov).all() and (diagonal(cov) > 0).all() and np.isfinite(whitening(cov)).all()):
        raise ModelError(
            f"The values imply a covariance matrix that is not positive definite{table.where(block)}, so no "
            "data have it. Check the variances and covariances."
        )
    for name, cuts in thresholds.items():
        if (np.diff(cuts) <= 0).any():
            raise ModelError(f"The thresholds of {name}{table.where(block)} must rise from t1 on.")
    present = [name for name in (*roles.observed, *roles.auxiliary) if name not in roles.products]
    return Group(without @ mean, cov, present, products, thresholds, covariates)


def _values(
    group: Group, size: int, generator: np.random.Generator, cubics: Array | None, exact: bool
) -> Array:
    normal = generator.standard_normal((size, len(group.mean)))
    if exact:
        normal -= normal.mean(0)
        normal = normal @ whitening(normal.T @ normal / size).T
    if cubics is None:
        base = group.mean + normal @ np.linalg.cholesky(group.cov).T
    else:
        base = group.mean + shaped(normal, correlation(group.cov), cubics) * np.sqrt(diagonal(group.cov))
    if group.covariates and cubics is None and not exact:
        at, rows, shares = group.covariates
        drawn = generator.choice(rows, size, p=shares)
        base += (drawn - base[:, at]) @ symmetric_inverse(group.cov[np.ix_(at, at)]) @ group.cov[at]
        base[:, at] = drawn
    values = base
    # A part of one product can depend on another product, so each round settles at least one.
    for _ in group.products:
        values = base + sum(values[:, at].prod(1, keepdims=True) * effects for at, effects in group.products)
    return values
