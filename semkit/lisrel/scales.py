"""The scales of ordinal variables' latent responses: var(y*) = 1/δ² ties δ to the residual variance."""

from collections.abc import Sequence

import numpy as np

from semkit.algebra.dense import Array, Index, inverse, times
from semkit.lisrel.form import Form, chain
from semkit.lisrel.layout import Layout
from semkit.lisrel.moments import Implied, implied_by, node_columns, variance_jacobian


class _Scales:
    def __init__(self, layout: Layout, names: Sequence[str]) -> None:
        self._layout = layout
        self._nodes = np.array([layout.nodes[name] for name in names])
        self._scales: Index = np.array([layout.slots[name, "~*~", name] for name in names])
        self._residuals: Index = np.array([layout.slots[name, "~~", name] for name in names])

    def _variance_jacobian(self, form: Form) -> Array:
        return variance_jacobian(form.implied, form.tangent)[..., self._nodes, :]


class ScaleFactors(_Scales):
    """The theta parameterisation: scale factors follow from the variances, and move nothing."""

    @property
    def slots(self) -> Index:
        return self._scales

    def cells(self, values: Array) -> Array:
        cells = values.copy()
        cells[..., self.slots] = (
            implied_by(self._layout.matrices(values)).variances()[..., self._nodes] ** -0.5
        )
        return cells

    def jacobian(self, values: Array, form: Form) -> Array:
        return -0.5 * form.cells[..., self.slots, None] ** 3 * self._variance_jacobian(form)

    def curvature(self, values: Array, form: Form, jacobian: Array, weights: Array) -> Array:
        return np.zeros(())


class ResidualVariances(_Scales):
    """The delta parameterisation: residual variances are what the scale factors leave over.

    Total variances are linear in them, and one can feed another along a path, so they solve a system.
    """

    @property
    def slots(self) -> Index:
        return self._residuals

    def _scale_factors(self, values: Array) -> Array:
        scales = values[..., self._scales]
        return np.where(scales == 0, 1.0, scales)  # Zero in a block that lacks the variable

    def _solved(self, implied: Implied, right: Array, transposed: bool = False) -> Array:
        """Solve with the matrix of what each residual variance adds to each total variance."""
        p = implied.reach.shape[-2]
        inner = self._nodes >= p
        if not inner.any():
            return right
        effects = np.concatenate([implied.reach, implied.effects], axis=-2)[..., self._nodes, :]
        shares = np.broadcast_to(np.eye(len(inner)), (*effects.shape[:-1], len(inner))).copy()
        shares[..., inner] = effects[..., self._nodes[inner] - p] ** 2
        return inverse(shares.mT if transposed else shares) @ right

    def cells(self, values: Array) -> Array:
        cells = values.copy()
        cells[..., self.slots] = 0.0
        implied = implied_by(self._layout.matrices(cells))
        scales = self._scale_factors(values)
        left = np.where(scales > 0, scales, np.nan) ** -2 - implied.variances()[..., self._nodes]
        cells[..., self.slots] = self._solved(implied, left[..., None])[..., 0]
        return cells

    def _scale_slots(self) -> Array:
        """Return (d, k): 1 where a moving slot is a variable's scale factor."""
        return np.equal.outer(self._scales, np.arange(self._layout.moving)).astype(float)

    def jacobian(self, values: Array, form: Form) -> Array:
        excess = (
            self._variance_jacobian(form)
            + 2 * self._scale_factors(values)[..., None] ** -3 * self._scale_slots()
        )
        excess[..., self.slots] = 0.0
        return -self._solved(form.implied, excess)

    def curvature(self, values: Array, form: Form, jacobian: Array, weights: Array) -> Array:
        multipliers = self._solved(form.implied, weights[..., None], transposed=True)
        rows = node_columns(form.implied, form.tangent)[..., self._nodes, :]
        result = -form.bend(rows.mT @ (multipliers * rows))
        by_scale = times(self._scale_slots().T, 6 * multipliers[..., 0] * self._scale_factors(values) ** -4)
        np.einsum("...ii->...i", result)[...] += by_scale
        return chain(chain(result, self.slots, jacobian).mT, self.slots, jacobian)
