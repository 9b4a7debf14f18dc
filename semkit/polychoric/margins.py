"""Stage one: each variable's own regression on the covariates, probit or linear.

Variables with equally many categories are fitted together: v of them, with m parameters each. A case's
likelihood depends on the parameters through two coordinates: the edges of its latent interval if the
variable is ordinal, and its mean (in standard deviations) and log standard deviation if it is continuous.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from semkit.algebra.dense import Array, Mask, diagonal, inverse, outer, times, unit_scale, where_true
from semkit.errors import DataError
from semkit.messages import listing
from semkit.polychoric.bivariate import FAR, density, interval

SIDES = np.array([[-1.0], [1.0]])  # The signs of an interval's lower and upper edge.


class Cases(NamedTuple):
    """What n cases say about v variables. A missing value has no score."""

    position: Array  # Edges (v, 2, n) if ordinal; standardized residuals (v, 1, n) if continuous
    probability: Array  # Of the interval, or 1 if continuous, (v, n)
    residual: Array  # The expected standardized latent residual, (v, n)
    score: Array  # ∂ log-likelihood / ∂ coordinates, (v, 2, n)
    jacobian: Array  # ∂ coordinates / ∂ parameters, (v, 2, m, n)
    observed: Mask  # (v, n)

    def parameter_scores(self) -> Array:
        """Return ∂ log-likelihood / ∂ parameters, (v, m, n)."""
        return np.asarray(np.einsum("vcn,vcmn->vmn", self.score, self.jacobian))


@dataclass(frozen=True, slots=True, eq=False)
class Probit:
    """y* = β'x + ε with standard normal ε, cut at K - 1 thresholds."""

    categories: int
    parameters: Array  # Thresholds, then slopes, (v, K - 1 + x)

    def at(self, values: Array, covariates: Array) -> Cases:
        observed = ~np.isnan(values)
        cuts = np.arange(self.categories - 1)[:, None]
        jacobian = np.empty((len(values), 2, self.parameters.shape[1], values.shape[1]))
        jacobian[:, 0, : len(cuts)] = values[:, None] == cuts + 1
        jacobian[:, 1, : len(cuts)] = values[:, None] == cuts
        finite = np.stack([values > 0, values < len(cuts)], 1)
        jacobian[:, :, len(cuts) :] = -covariates * finite[:, :, None]
        edges = (self.parameters[:, None, None] @ jacobian)[:, :, 0]
        edges = np.where(finite, edges.clip(1 - FAR, FAR - 1), FAR * SIDES)
        probability = interval(edges)
        score = SIDES * finite * density(edges) / probability[:, None]
        return Cases(edges, probability, -score.sum(1), score, jacobian, observed)

    def scale(self) -> tuple[Array, Array]:
        """Return the latent standard deviations (v,) and the gradients (v, m) of their logs."""
        return np.ones(len(self.parameters)), np.zeros_like(self.parameters)


@dataclass(frozen=True, slots=True, eq=False)
class Linear:
    """y = α + β'x + ε with normal ε."""

    parameters: Array  # Intercept, slopes, variance, (v, 1 + x + 1)
    categories: int = 0

    def at(self, values: Array, covariates: Array) -> Cases:
        observed, design = ~np.isnan(values), _with_constant(covariates)
        sd, log_sd_gradient = self.scale()
        z = np.where(observed, values - self.parameters[:, :-1] @ design, 0) / sd[:, None]
        jacobian = np.zeros((len(values), 2, self.parameters.shape[1], values.shape[1]))
        jacobian[:, 0, :-1] = design / sd[:, None, None]
        jacobian[:, 1] = log_sd_gradient[..., None]
        return Cases(z[:, None], np.ones_like(z), z, np.stack([z, z * z - observed], 1), jacobian, observed)

    def scale(self) -> tuple[Array, Array]:
        """Return the residual standard deviations (v,) and the gradients (v, m) of their logs."""
        gradient = np.zeros_like(self.parameters)
        gradient[:, -1] = 0.5 / self.parameters[:, -1]
        return np.sqrt(self.parameters[:, -1]), gradient


type Regression = Probit | Linear


def fit_linear(values: Array, covariates: Array, weights: Array, names: Sequence[str]) -> Linear:
    """Fit values (v, n) by least squares, with weights (v, n) that are zero where a value is missing."""
    design, y = _with_constant(covariates), np.nan_to_num(values)
    gram = _design_gram(design, weights, names)
    coefficients = np.linalg.solve(gram, ((weights * y) @ design.T)[..., None])[..., 0]
    squares = (weights * (y - coefficients @ design) ** 2).sum(1)
    if (constant := squares <= 1e-26 * (weights * y * y).sum(1)).any():
        given = " once the covariates are known" if len(covariates) else ""
        raise DataError(
            f"There is no variance in {_named(names, constant)}{given}. Remove it from the model."
        )
    return Linear(np.column_stack([coefficients, squares / weights.sum(1)]))


def fit_probit(
    values: Array, covariates: Array, weights: Array, names: Sequence[str], categories: int
) -> Probit:
    """Fit codes (v, n) by Newton's method, with weights (v, n) that are zero where a code is missing."""
    counts = times((values[:, None] == np.arange(categories)[:, None]).astype(float), weights)
    if (empty := counts.min(1) <= 0).any():
        raise DataError(f"A category of {_named(names, empty)} has no weight. Merge it with a neighbour.")
    thresholds = ndtri(counts.cumsum(1)[:, :-1] / counts.sum(1, keepdims=True))
    model = Probit(categories, np.column_stack([thresholds, np.zeros((len(values), len(covariates)))]))
    if not len(covariates):
        return model
    _design_gram(_with_constant(covariates), weights, names)
    for _ in range(50):
        step = _newton_step(model.at(values, covariates), weights)
        # The log-likelihood is concave, so steps shrink unless its maximum is at infinity.
        moving = ~(np.abs(step).max(1) < 1e-5)
        if not np.isfinite(step).all():
            moving = ~np.isfinite(step).all(1)
            break
        model = replace(model, parameters=model.parameters + _keeping_order(model, step))
        if not moving.any():
            return model
    raise DataError(
        f"The probit regression of {_named(names, moving)} on the covariates has no finite solution: they "
        "predict some categories perfectly. Merge sparse categories or remove the covariate responsible."
    )


def inverse_information(cases: Cases, weights: Array) -> tuple[Array, Mask]:
    """Invert Σ w s s' for each variable, (v, m, m), and say where a generalized inverse was needed."""
    scores = cases.parameter_scores()
    information = (scores * weights[:, None]) @ scores.mT
    scale = outer(unit_scale(diagonal(information)))
    eigenvalues, vectors = np.linalg.eigh(information * scale)
    null = eigenvalues < 1e-12
    return vectors / np.where(null, np.inf, eigenvalues)[:, None] @ vectors.mT * scale, null[:, 0]


def _newton_step(cases: Cases, weights: Array) -> Array:
    scores = cases.parameter_scores()
    bend = cases.jacobian * (weights[:, None] * cases.score * cases.position)[:, :, None]
    curvature = (scores * weights[:, None]) @ scores.mT + (bend @ cases.jacobian.mT).sum(1)
    return times(inverse(curvature), times(scores, weights))


def _keeping_order(model: Probit, step: Array) -> Array:
    """Shorten each step so that no category loses more than nine tenths of its width."""
    cuts = model.categories - 1
    loss = -np.diff(step[:, :cuts]) / np.diff(model.parameters[:, :cuts])
    return np.asarray(step * 0.9 / loss.max(1, initial=0.9, keepdims=True))


def _with_constant(covariates: Array) -> Array:
    return np.vstack([np.ones(covariates.shape[1]), covariates])


def _design_gram(design: Array, weights: Array, names: Sequence[str]) -> Array:
    """Return X'WX for each variable, or raise DataError if one is singular."""
    gram = (design * weights[:, None]) @ design.T
    if (singular := np.linalg.eigvalsh(gram)[:, 0] <= 1e-12 * gram[:, 0, 0]).any():
        raise DataError(
            f"The covariates are constant or collinear in the rows that have {_named(names, singular)}. "
            "Remove the redundant covariate."
        )
    return np.asarray(gram)


def _named(names: Sequence[str], which: Mask) -> str:
    return listing(names[j] for j in where_true(which))
