"""Steps from standard normal numbers to rows. Moments are those of all n rows, or (n, ·) of each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, cholesky, correlation, diagonal, symmetric_inverse, times, whitening
from semkit.data.sample import Cases
from semkit.errors import ModelError
from semkit.graph.paths import Roles
from semkit.lisrel.layout import Layout
from semkit.lisrel.moments import Moments
from semkit.messages import listing
from semkit.simulating.shapes import shaped


class Product(NamedTuple):
    parts: list[int]  # Their positions among the p variables
    effects: Array  # (..., p), what a unit of the product adds to each


def values_of(cases: Cases, at: Sequence[int]) -> Array:
    """Return some variables' fitted values, (n, x)."""
    values, origin = cases.values[list(at)].T + cases.origin[list(at)], cases.origin[list(at)]
    whole = np.round(values)  # Centring and its undoing leave rounding error in codes.
    return np.where(np.abs(values - whole) <= 1e-15 * np.abs(origin), whole, values)


def whitened(normal: Array) -> Array:
    """Give rows (n, p) exactly the means 0 and the covariance matrix I."""
    centred = normal - normal.mean(0)
    return centred @ whitening(centred.T @ centred / len(normal)).T if normal.size else normal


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


def conditioned(rows: Array, cov: Array, at: list[int], given: Array) -> Array:
    """Give some variables of normal rows (n, p) these values (n, x). The rest follow by their regressions."""
    if not at:
        return rows
    slopes = cov[..., at] @ symmetric_inverse(cov[..., at, :][..., at])
    result = rows + _each_times(slopes, given - rows[:, at])
    result[:, at] = given
    return result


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
