"""The standardized solution, and its Jacobian.

Every standardized value is the raw one times a ratio of standard deviations: total ones for paths,
variances and intercepts, and residual ones for covariances, which thereby become correlations.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import combinations

import numpy as np

from semkit.algebra.dense import Array, diagonal
from semkit.data.sample import Sample
from semkit.lisrel.layout import Layout
from semkit.lisrel.moments import variance_jacobian
from semkit.lisrel.structure import State

# The powers of the standard deviations of a cell's row and of its column
_POWERS = {
    "=~": (-1, 1),
    "~": (-1, 1),
    "<~": (1, -1),
    "~~": (-1, -1),
    "~1": (-1, 0),
    "|": (-1, 0),
    "~*~": (0, 0),
}


class Standardizer:
    """Works on 2n scales: the total variance of each of the n nodes, then its residual variance."""

    def __init__(self, state: State, sample: Sample) -> None:
        self._state, self._sample = state, sample
        layout, matrices = state.structure.layout, state.joint.matrices
        residual = [np.abs(diagonal(matrices.residual_cov)), np.abs(diagonal(matrices.disturbance_cov))]
        self._variances = np.concatenate([self.total_variances(), *residual], axis=-1)
        n = self._variances.shape[-1] // 2
        self._is_variance = (layout.ops == "~~") & (layout.target == layout.source)
        in_composite = np.isin(layout.target, layout.target[layout.ops == "<~"])  # These have no residual.
        shift = np.where((layout.ops == "~~") & ~self._is_variance & ~in_composite, n, 0)
        self._scales = np.array([layout.target + shift, layout.source + shift])  # (2, K)
        self._powers = np.array([_POWERS[op] for op in layout.ops.tolist()]).T
        self._is_scale = layout.ops == "~*~"
        roles = state.structure.table.roles
        self._products = {name: parts for block in roles for name, parts in block.products.items()}
        self._is_latent = np.zeros(2 * n, dtype=bool)
        latent = [layout.nodes[name] for block in roles for name in block.latent]
        self._is_latent[latent] = self._is_latent[[n + node for node in latent]] = True

    def latent_only(self) -> Array:
        """Return the std.lv values, (..., G, K)."""
        return self._state.values * self._multiplier(np.where(self._is_latent, self._variances, 1.0))

    def values(self) -> Array:
        """Return the std.all values, (..., G, K)."""
        values = self._centred(self._state.values[..., None])[..., 0] * self._full_multiplier()
        return np.where(self._is_scale, 1.0, values)

    def multipliers(self) -> tuple[Array, Array]:
        """Return what one raw unit of each slot is on the std.lv and on the std.all scale, (G, K)."""
        return self._multiplier(np.where(self._is_latent, self._variances, 1.0)), self._full_multiplier()

    def jacobian(self) -> Array:
        """Return the derivative of the std.all values by the moving slots, (G, K, k)."""
        state = self._state
        layout = state.structure.layout
        raw = state.value_jacobian()
        total = self._total_jacobian()
        residual = np.zeros_like(total)
        signs = np.sign(state.values)[:, self._is_variance, None]
        residual[:, layout.target[self._is_variance]] = signs * raw[:, self._is_variance]
        with np.errstate(all="ignore"):
            log_sd = np.concatenate([total, residual], axis=-2) / (
                2 * np.where(self._variances, self._variances, 1)[..., None]
            )
            log_multiplier = (self._powers[..., None] * log_sd[:, self._scales]).sum(1)
            for slot, parts in self._product_paths():
                inside = [layout.nodes[part] for part in parts if part in layout.nodes]
                log_multiplier[:, slot] += log_sd[:, inside].sum(1) - log_sd[:, layout.source[slot]]
            direct = self._centred(raw) * (self._full_multiplier() * ~self._is_scale)[..., None]
            return np.asarray(direct + self.values()[..., None] * log_multiplier)

    def total_variances(self) -> Array:
        """Of every node, (..., G, n)."""
        return self._state.joint.implied.variances()

    def means(self) -> Array:
        """Of every node, (..., G, n)."""
        implied = self._state.joint.implied
        return np.concatenate([implied.moments.mean, implied.structural.mean], axis=-1)

    def _total_jacobian(self) -> Array:
        joint = self._state.joint
        return self._state.chain(variance_jacobian(joint.implied, joint.tangent).mT).mT

    def _multiplier(self, variances: Array) -> Array:
        with np.errstate(all="ignore"):
            sd = np.sqrt(np.where(variances > 0, variances, np.nan))
        multiplier = (sd[..., self._scales] ** self._powers).prod(-2)
        return np.where(np.isnan(multiplier) & (self._state.values == 0), 0.0, multiplier)

    def _full_multiplier(self) -> Array:
        layout = self._state.structure.layout
        multiplier = self._multiplier(self._variances)
        for slot, parts in self._product_paths():
            spreads = [
                self._variances[..., layout.nodes[x]]
                if x in layout.nodes
                else self._sample.part_moments[x][1]
                for x in parts
            ]
            multiplier[..., slot] *= np.sqrt(
                reduce(np.multiply, spreads) / self._variances[..., layout.source[slot]]
            )
        return multiplier

    def _product_paths(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        if self._products:
            for (_, op, rhs), slot in self._state.structure.layout.slots.items():
                if op == "~" and rhs in self._products:
                    yield slot, self._products[rhs]

    def _centred(self, rows: Array) -> Array:
        """Re-express paths (..., G, K, r) for products of centred variables, as z-scores would give them."""
        if not self._products:
            return rows
        layout = self._state.structure.layout
        centred = rows.copy()
        for slot, parts in self._product_paths():
            for lower, left_out in _lower_order_paths(layout, self._products, slot, parts):
                means = np.prod([self._sample.part_moments[part][0] for part in left_out], axis=0)
                centred[..., lower, :] += means[..., None] * rows[..., slot, :]
        return centred


def _lower_order_paths(
    layout: Layout, products: dict[str, tuple[str, ...]], slot: int, parts: tuple[str, ...]
) -> Iterator[tuple[int, list[str]]]:
    """Yield each path to the same outcome from some of the parts, with the parts that it leaves out."""
    for (_, op, rhs), other in layout.slots.items():
        if op == "~" and other != slot and layout.target[other] == layout.target[slot]:
            wanted = sorted(products.get(rhs, (rhs,)))
            for kept in combinations(range(len(parts)), len(wanted)):
                if sorted(parts[i] for i in kept) == wanted:
                    yield other, [part for i, part in enumerate(parts) if i not in kept]
