"""Least squares on thresholds and polychoric correlations.

The data fix neither the origin nor the unit of a latent response, so the model's moments are standardized
before they are compared. Both parameterisations then fit the same statistics in the same way.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from semkit.algebra.dense import Array, diagonal, inverse, log_determinant, outer, symmetric_inverse
from semkit.estimation.discrepancy import CompleteFit
from semkit.estimation.least_squares import LeastSquares, Linearized
from semkit.estimation.normal import NormalMisfit
from semkit.estimation.setting import Setting
from semkit.lisrel.moments import Moments, Tangent

_MOST_AT_ONCE = 2**18  # Numbers in a stack of p × p matrices, so that it stays in the processor's cache


class LatentResponses:
    """The statistics of polychoric/statistics.py. Each is a raw moment over standard deviations."""

    def __init__(self, setting: Setting) -> None:
        sample = self._sample = setting.sample
        cuts = np.array([max(len(sample.categories.get(name, ())) - 1, 0) for name in sample.variables])
        self.outcomes = np.flatnonzero([name not in sample.given for name in sample.variables])
        self._is_ordinal = cuts > 0
        self._continuous = self.outcomes[cuts[self.outcomes] == 0]
        self._owners = np.repeat(np.arange(len(cuts)), cuts)  # The variable of each threshold
        self.pairs = tuple(self.outcomes[side] for side in np.triu_indices(len(self.outcomes), 1))
        self._rows, self._columns = (np.concatenate([self._continuous, side]) for side in self.pairs)
        sloped = np.repeat(self.outcomes, len(sample.given))
        firsts = [self._owners, self._continuous, sloped, self._rows]
        self._ends = np.cumsum([len(part) for part in firsts])[:-1]
        unit = np.diag(1.0 * self._is_ordinal)
        self._divisors = unit[np.concatenate(firsts)]  # (d, p): 1 for each latent response that divides
        self._divisors[self._ends[-1] :] += unit[self._columns]

    def _scales(self, moments: Moments) -> Array:
        variances = np.where(self._is_ordinal, diagonal(moments.cov), 1.0)
        return np.where(variances > 0, variances, np.nan) ** -0.5

    def on_sample_scale(self, moments: Moments) -> Moments:
        assert moments.thresholds is not None
        assert moments.slopes is not None
        scales = self._scales(moments)
        thresholds = (moments.thresholds - moments.mean[..., self._owners]) * scales[..., self._owners]
        mean = moments.mean * ~self._is_ordinal
        return Moments(moments.cov * outer(scales), mean, thresholds, moments.slopes * scales[..., None])

    def vector(self, moments: Moments) -> Array:
        cov, mean, thresholds, slopes = self.on_sample_scale(moments)
        assert thresholds is not None
        assert slopes is not None
        flat_slopes = slopes[..., self.outcomes, :].reshape(*mean.shape[:-1], -1)
        return np.concatenate(
            [thresholds, mean[..., self._continuous], flat_slopes, cov[..., self._rows, self._columns]], -1
        )

    def modelled(self) -> Array:
        return np.ones((len(self._sample.nobs), len(self._divisors)))

    def _scaled(self, moments: Moments, tangent: Tangent) -> tuple[Tangent, Array]:
        """Return the tangent in standard units, and the derivatives of log sd, (..., p, k)."""
        scaled = replace(tangent, columns=tangent.columns * self._scales(moments)[..., None])
        variables = np.arange(len(self._is_ordinal))
        return scaled, scaled.cov_jacobian(variables, variables) / 2

    def jacobian(self, moments: Moments, tangent: Tangent) -> Array:
        scaled, log_sd = self._scaled(moments, tangent)
        means = scaled.mean_jacobian(tangent.border)
        assert tangent.pairs.thresholds is not None
        thresholds = tangent.pairs.thresholds * self._scales(moments)[..., self._owners, None]
        parts = [thresholds - means[..., self._owners, :], means[..., self._continuous, :]]
        if (borders := tangent.slope_border) is not None:
            slopes = np.stack([scaled.mean_jacobian(border) for border in np.moveaxis(borders, -2, 0)], -2)
            parts.append(slopes[..., self.outcomes, :, :].reshape(*means.shape[:-2], -1, means.shape[-1]))
        jacobian = np.concatenate([*parts, scaled.cov_jacobian(self._rows, self._columns)], -2)
        jacobian -= (self.vector(moments)[..., None] * self._divisors) @ log_sd
        return jacobian

    def slope(self, moments: Moments, weights: Array) -> Moments:
        scales, batch = self._scales(moments), weights.shape[:-1]
        by_threshold, by_mean, by_slope, by_cov = np.split(weights, self._ends, axis=-1)
        by_threshold = by_threshold * scales[..., self._owners]
        mean = -by_threshold @ self._divisors[: self._ends[0]]
        mean[..., self._continuous] = by_mean
        slopes = np.zeros((*mean.shape, len(self._sample.given)))
        slopes[..., self.outcomes, :] = by_slope.reshape(*batch, len(self.outcomes), -1)
        upper = np.zeros(moments.cov.shape)
        upper[..., self._rows, self._columns] = by_cov / 2
        np.einsum("...ii->...i", upper)[...] -= (weights * self.vector(moments)) @ self._divisors / 4
        return Moments((upper + upper.mT) * outer(scales), mean, by_threshold, slopes * scales[..., None])

    def curvature(self, moments: Moments, tangent: Tangent, weights: Array, jacobian: Array) -> Array:
        log_sd = self._scaled(moments, tangent)[1]
        weighted = weights[..., None] * self._divisors
        among = (weighted * self.vector(moments)[..., None]).mT @ self._divisors
        np.einsum("...ii->...i", among)[...] *= -1
        half = log_sd.mT @ (weighted.mT @ jacobian + among @ log_sd / 2)
        return np.asarray(-(half + half.mT))

    def influence(self, block: int, start: int, stop: int) -> Array:
        return self._sample.latent[block].influence(start, stop)


@dataclass(frozen=True, eq=False)
class OrdinalSquares(LeastSquares):
    statistics: LatentResponses

    def on_sample_scale(self, moments: Moments) -> Moments:
        return self.statistics.on_sample_scale(moments)

    def complete_fit(self, at: Linearized) -> CompleteFit | None:
        """Savalei (2021): ML's discrepancy between the polychoric and the implied correlations."""
        sample, implied = self.setting.sample, self.on_sample_scale(at.moments)
        if len(sample.categories) < len(sample.variables):
            return None
        value = NormalMisfit(
            self.target, implied._replace(mean=self.target.mean), log_determinant(self.target.cov)
        ).value
        if np.isnan(value).any():
            return None
        precisions = symmetric_inverse(implied.cov)
        weighers = [self._normal_weights(*pair) for pair in zip(precisions, self.root, strict=True)]
        jacobian = at.jacobian
        normal = np.array([weigh(part) for weigh, part in zip(weighers, jacobian, strict=True)])
        trace = np.array([gamma.trace(weigh) for gamma, weigh in zip(self.gammas, weighers, strict=True)])
        return CompleteFit(
            value=value,
            trace=trace,
            information=jacobian.mT @ jacobian,
            meat=at.meat,
            mixed=at.spread.mT @ normal,
            normal=jacobian.mT @ normal,
        )

    def _normal_weights(self, precision: Array, root: Array) -> Callable[[Array], Array]:
        """Return the function that multiplies whitened columns (d, r) by normal theory's weights."""
        rows, columns = self.statistics.pairs
        first, p = len(root) - len(rows), len(precision)
        undo = 1 / root[:, None] if root.ndim == 1 else inverse(root)
        position = np.full((p, p), len(rows))  # The diagonal reads a row of zeros.
        position[rows, columns] = position[columns, rows] = np.arange(len(rows))

        def weigh(whitened: Array) -> Array:
            if whitened.shape[1] * p * p > _MOST_AT_ONCE and whitened.shape[1] > 1:
                return np.concatenate([weigh(half) for half in np.array_split(whitened, 2, axis=1)], axis=1)
            raw = undo * whitened if root.ndim == 1 else undo @ whitened
            matrices = np.vstack([raw[first:], 0 * raw[:1]]).take(position, axis=0)  # (p, p, r)
            weighed = precision @ (precision @ matrices.reshape(p, -1)).reshape(matrices.shape)
            raw[:first], raw[first:] = 0.0, weighed[rows, columns]
            return undo * raw if root.ndim == 1 else undo.T @ raw

        return weigh


def unweighted(setting: Setting) -> OrdinalSquares:
    sample, statistics = setting.sample, LatentResponses(setting)
    y, (blocks, p) = statistics.outcomes, sample.mean.shape
    cov, mean = np.zeros((blocks, p, p)), np.zeros((blocks, p))
    slopes = np.zeros((blocks, p, len(sample.given)))
    for block, latent in enumerate(sample.latent):
        cov[block, y[:, None], y], mean[block, y], slopes[block, y] = latent.cov, latent.mean, latent.slopes
    thresholds = np.array([latent.thresholds for latent in sample.latent])
    target, joint = Moments(cov, mean, thresholds, slopes), Moments(sample.cov, sample.mean, thresholds)
    return OrdinalSquares(setting, statistics, statistics.modelled(), target, joint, sample.nobs - 1)
