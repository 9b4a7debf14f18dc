"""The BCH method: every row counts for every class, with weights that undo the errors of assignment.

A row that is assigned to class s has the weight D⁻¹[s, t] in class t (Bolck, Croon and Hagenaars, 2004;
Vermunt, 2010). Its weights sum to 1, and some are negative.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from semkit.algebra.arrow import Dense
from semkit.algebra.dense import Array, outer
from semkit.errors import ConvergenceError, DataError
from semkit.estimation.newton import minimize
from semkit.mixture.three_step.assignment import Subset, ThirdStep

_MOST_STEPS = 100
_FLAT = 1e-7  # The share of its first curvature that a direction keeps when logits run away


def bch_outcome(rows: Subset, values: Array) -> ThirdStep:
    """The mean of each of `values` (f, m) in each class, class by class."""
    undo = np.linalg.inv(rows.errors)
    shares = undo.T @ rows.marks
    sizes = shares @ rows.weights
    if (sizes <= 0).any():
        raise DataError(f"Too few rows of class {sizes.argmin() + 1} have a value.")
    means = (shares * rows.weights) @ values.T / sizes[:, None]
    residuals = (values - means[..., None]) / sizes[:, None, None]  # (C, f, m)
    by_undo = np.einsum("tfs,tu->tfsu", residuals @ (rows.marks * rows.weights).T, np.eye(len(undo)))
    influence = (residuals * shares[:, None]).reshape(means.size, -1)
    return ThirdStep(means.ravel(), influence, _by_errors(by_undo.reshape(-1, *undo.shape), undo))


def bch_covariates(rows: Subset, values: Array) -> ThirdStep:
    """Each class's logit against class 1: its intercept, then its slopes on `values` (f, m)."""
    undo, total = np.linalg.inv(rows.errors), rows.weights.sum()
    centre = values @ rows.weights / total
    design = np.vstack([np.ones(values.shape[1]), values - centre[:, None]])
    objective = partial(_Logits, design, undo.T @ rows.marks, rows.weights / total)
    start = objective(np.zeros((len(undo) - 1) * len(design)))
    found = minimize(objective, start, _MOST_STEPS)
    point = found.point
    left = np.linalg.eigvals(np.linalg.solve(start.hessian.matrix, point.hessian.matrix)).real
    if not found.converged or left.min() < _FLAT:
        raise ConvergenceError(
            "The BCH regression has no maximum: some class is empty, by its weights, at some values "
            "of the covariates. Merge rare categories, or try method='ml'."
        )
    uncentred: Array = np.eye(len(design))
    uncentred[0, 1:] = -centre
    uncentred = np.kron(np.eye(len(undo) - 1), uncentred)
    gain = uncentred @ np.linalg.inv(point.hessian.matrix) / total
    # A row's weights sum to 1 whatever D is, so D moves only the observed side of the equations.
    by_undo = np.einsum("tu,fs->tfsu", np.eye(len(undo))[1:], design @ (rows.marks * rows.weights).T)
    by_errors = _by_errors(np.tensordot(gain, by_undo.reshape(-1, *undo.shape), 1), undo)
    return ThirdStep(uncentred @ point.theta, gain @ point.scores, by_errors)


def _by_errors(by_undo: Array, undo: Array) -> Array:
    """Turn derivatives by D⁻¹ into derivatives by D."""
    return -undo.T @ by_undo @ undo.T


@dataclass(frozen=True, eq=False)
class _Logits:
    """A multinomial regression of fractional responses. It stays concave though some are negative."""

    design: Array  # (f, m)
    shares: Array  # (C, m)
    weights: Array  # (m,), with a sum of 1
    theta: Array  # ((C - 1)·f,)

    @cached_property
    def log_probabilities(self) -> Array:
        logits = self.theta.reshape(-1, len(self.design)) @ self.design
        return special.log_softmax(np.pad(logits, ((1, 0), (0, 0))), axis=0)

    @cached_property
    def value(self) -> Array:
        return np.asarray(-(self.shares * self.log_probabilities).sum(0) @ self.weights)

    @cached_property
    def scores(self) -> Array:
        residuals = (self.shares - np.exp(self.log_probabilities))[1:]
        return (residuals[:, None] * self.design).reshape(len(self.theta), -1)

    @property
    def gradient(self) -> Array:
        return -self.scores @ self.weights

    @cached_property
    def hessian(self) -> Dense:
        chances = np.exp(self.log_probabilities[1:]).T
        spread = chances[..., None] * np.eye(chances.shape[1]) - outer(chances)
        spread *= self.weights[:, None, None]
        matrix = np.einsum("mtu,fm,gm->tfug", spread, self.design, self.design, optimize=True)
        return Dense(matrix.reshape(len(self.theta), -1), len(self.theta), 1)

    @property
    def steering(self) -> Dense:
        return self.hessian
