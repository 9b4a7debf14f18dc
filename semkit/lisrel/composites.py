"""Composites, c = w'y, which carry all that their indicators y have to do with other variables.

With T = cov y held at its sample value, that is a factor with variance v = w'Tw, loadings λ = Tw/v and
residual covariances T - vλλ'. The slots hold w, T and the means of y; the cells hold that factor's form.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index, diagonal, inverse, outer, times
from semkit.lisrel.form import Form
from semkit.lisrel.layout import Layout, natural_units
from semkit.lisrel.moments import implied_by
from semkit.syntax.statements import canonical


class _Composite(NamedTuple):
    weights: Index  # Slots, (j,)
    moments: Index  # (j, j)
    means: Index  # (j,), or empty without a mean structure


class Composites:
    """The functions are analytic and their inputs few, so derivatives come from complex steps."""

    def __init__(self, layout: Layout, composites: Mapping[str, Sequence[str]]) -> None:
        def slots(keys: list[tuple[str, str, str]]) -> Index:
            return np.array([layout.slots[key] for key in keys if key in layout.slots], dtype=np.intp)

        self._layout = layout
        self._composites = [
            _Composite(
                slots([(name, "<~", y) for y in ys]),
                np.array([slots([canonical(x, "~~", y) for y in ys]) for x in ys]),
                slots([(y, "~1", "") for y in ys]),
            )
            for name, ys in composites.items()
        ]
        self._variances = slots([(name, "~~", name) for name in composites])
        self._intercepts = slots([(name, "~1", "") for name in composites])
        self._nodes = np.array([layout.nodes[name] - len(layout.observed) for name in composites])
        own = np.concatenate([part.ravel() for composite in self._composites for part in composite])
        self.slots: Index = np.unique(np.concatenate([own, self._variances, self._intercepts]))
        structural = np.flatnonzero(layout.target[: layout.moving] >= len(layout.observed))
        direct = np.concatenate([part for c in self._composites for part in (c.weights, c.means)])
        self._inputs = np.union1d(direct, np.setdiff1d(structural, self.slots))

    def cells(self, values: Array) -> Array:
        cells = values.copy()
        variances, means = [], []
        for weights, moments, intercepts in self._composites:
            w, cov = values[..., weights], values[..., moments]
            variance = (w * times(cov, w)).sum(-1, keepdims=True)
            loadings = times(cov, w) / np.where(variance == 0, 1.0, variance)
            cells[..., weights], cells[..., moments] = loadings, cov - variance[..., None] * outer(loadings)
            variances.append(variance)
            if len(intercepts):
                means.append((w * values[..., intercepts]).sum(-1, keepdims=True))
                cells[..., intercepts] -= loadings * means[-1]
        # The disturbances and intercepts make up what the composites' predictors leave.
        cells[..., self._variances] = cells[..., self._intercepts] = 0.0
        implied = implied_by(self._layout.matrices(cells))
        effects = implied.effects[..., self._nodes[:, None], self._nodes]
        left = np.concatenate(variances, -1) - diagonal(implied.structural.cov)[..., self._nodes]
        cells[..., self._variances] = times(inverse(effects**2), left)
        if means:
            left = np.concatenate(means, -1) - implied.structural.mean[..., self._nodes]
            cells[..., self._intercepts] = times(inverse(effects), left)
        return cells

    def jacobian(self, values: Array, form: Form) -> Array:
        step = 1e-100
        moves = np.eye(values.shape[-1])[self._inputs].reshape(
            len(self._inputs), *[1] * (values.ndim - 1), -1
        )
        slopes = self.cells(values + 1j * step * moves).imag[..., self.slots] / step
        result = np.zeros((*values.shape[:-1], len(self.slots), self._layout.moving))
        result[..., self._inputs] = np.moveaxis(slopes, 0, -1)
        return result

    def curvature(self, values: Array, form: Form, jacobian: Array, weights: Array) -> Array:
        """Central differences of the exact Jacobian."""
        k = self._layout.moving
        steps = 1e-4 * natural_units(self._layout, form.implied.variances())
        result = np.zeros((*values.shape[:-1], k, k))
        for slot in self._inputs:
            move = steps * (np.arange(values.shape[-1]) == slot)
            ahead, behind = self.jacobian(np.stack([values + move, values - move]), form)
            result[..., slot] = times((ahead - behind).mT, weights) / (2 * steps[..., slot, None])
        return (result + result.mT) / 2
