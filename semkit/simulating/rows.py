"""Steps from standard normal numbers to rows. Moments are those of all n rows, or (n, ·) of each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import (
    Array,
    Index,
    cholesky,
    correlation,
    diagonal,
    symmetric_inverse,
    times,
    where_true,
    whitening,
)
from semkit.data.sample import Cases
from semkit.errors import ModelError
from semkit.graph.paths import Roles
from semkit.lisrel.layout import Layout
from semkit.lisrel.moments import Moments
from semkit.messages import listing
from semkit.simulating.shapes import shaped

_ROUNDING = 1e-12  # A smaller share of a variance is none.


class Given(NamedTuple):
    """Values of the variables at these positions, for each row or for each cluster."""

    at: list[int]
    values: Array  # (·, x)

    @classmethod
    def nothing(cls, count: int) -> Given:
        return cls([], np.empty((count, 0)))

    def taken(self, rows: Index) -> Given:
        return Given(self.at, self.values[rows])


class Product(NamedTuple):
    parts: list[int]  # Their positions among the p variables
    effects: Array  # (..., p), what a unit of the product adds to each


def values_of(cases: Cases, at: Sequence[int]) -> Array:
    """Return some variables' fitted values, (n, x)."""
    values, origin = cases.values[list(at)].T + cases.origin[list(at)], cases.origin[list(at)]
    whole = np.round(values)  # Centring and its undoing leave rounding error in codes.
    return np.where(np.abs(values - whole) <= 1e-15 * np.abs(origin), whole, values)


def whitened(normal: Array, given: Given) -> Array:
    """Give rows (n, p) exactly the means 0, the covariance matrix I, and no covariance with what is given."""
    known = np.linalg.qr(np.column_stack([np.ones(len(normal)), given.values]))[0]
    left = normal - known @ (known.T @ normal)
    return np.asarray(left @ whitening(left.T @ left / len(left)).T)


def with_moments(normal: Array, moments: Moments, cubics: Array | None = None) -> Array:
    """Give rows (n, p) these moments, and the shapes of the cubics (3, p). The matrix may be singular."""
    if cubics is not None:
        return moments.mean + shaped(normal, correlation(moments.cov), cubics) * np.sqrt(
            diagonal(moments.cov)
        )
    if np.isnan(root := cholesky(moments.cov)).any():
        lengths, axes = np.linalg.eigh(correlation(moments.cov))
        root = np.sqrt(diagonal(moments.cov))[..., None] * axes * np.sqrt(lengths.clip(0))[..., None, :]
    return moments.mean + _each_times(root, normal)


def completed(normal: Array, moments: Moments, given: Given, cubics: Array | None = None) -> Array:
    """Return rows (n, p) with the given values. The rest are their regressions on those, plus residuals.

    The residuals are made of the standard normal numbers (n, p), and it is they that get the cubics' shapes.
    """
    rest, cov = residuals_given(moments.cov, given.at)
    values = conditioned(np.tile(moments.mean, (len(normal), 1)), moments.cov, *given)
    if rest:
        shapes = None if cubics is None else cubics[:, rest]
        values[:, rest] += with_moments(normal[:, rest], Moments(cov, np.zeros(len(rest))), shapes)
    return values


def residuals_given(cov: Array, at: list[int]) -> tuple[list[int], Array]:
    """Return the variables that still vary when some are given, and their partial covariances."""
    left = cov - _slopes(cov, at) @ cov[at]
    rest = [i for i in where_true(diagonal(left) > _ROUNDING * diagonal(cov)) if i not in at]
    return rest, left[np.ix_(rest, rest)]


def conditioned(rows: Array, cov: Array, at: list[int], given: Array) -> Array:
    """Give some variables of normal rows (n, p) these values (n, x). The rest follow by their regressions."""
    result = rows + _each_times(_slopes(cov, at), given - rows[:, at])
    result[:, at] = given
    return result


def _slopes(cov: Array, at: list[int]) -> Array:
    return cov[..., at] @ symmetric_inverse(cov[..., at, :][..., at]) if at else cov[..., :0]


def _each_times(matrix: Array, rows: Array) -> Array:
    return rows @ matrix.T if matrix.ndim == 2 else times(matrix, rows)


def total_effects(layout: Layout, reach: Array, name: str) -> Array:
    """Return what a unit of a variable adds to each observed one, (..., p), given T (..., p, m)."""
    p, node = len(layout.observed), layout.nodes[name]
    return reach[..., node - p] if node >= p else np.eye(p)[node]


def without_products(
    moments: Moments, names: Sequence[str], roles: Roles, effects: Mapping[str, Array]
) -> tuple[Moments, list[Product]]:
    """The model takes a product for a variable like any other. Return the moments that are left without."""
    without, products = np.tile(np.eye(len(names)), (*moments.mean.shape[:-1], 1, 1)), []
    for product, parts in roles.products.items():
        if absent := [part for part in parts if part not in names]:
            raise ModelError(
                f"{product} cannot be simulated, since the model has {listing(absent)} only in products. "
                "Add a path from each, which may be fixed at 0."
            )
        without[..., names.index(product)] -= effects[product]
        products.append(Product([names.index(part) for part in parts], effects[product]))
    cov = without @ moments.cov @ without.mT
    for product in roles.products:  # A stand-in variance keeps the matrix regular; the column is not shown.
        cov[..., names.index(product), names.index(product)] = 1.0
    return Moments(cov, times(without, moments.mean)), products


def with_products(base: Array, products: Sequence[Product]) -> Array:
    """A part of one product can depend on another product, so each round settles at least one."""
    values = base
    for _ in products:
        values = base + sum(values[:, at].prod(1, keepdims=True) * effects for at, effects in products)
    return values
