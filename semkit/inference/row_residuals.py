"""Residual means and covariances where each row has its own implied moments.

They are generalized residuals (Haberman and Sinharay, 2013). Each is a mean of terms u, one for each row,
that are zero on average if the model holds. The estimates take up the part of u that the row's scores
predict.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from semkit.algebra.dense import Array, unit_moves
from semkit.data.sample import Cases, Sample
from semkit.estimation.solution import Solution
from semkit.lisrel.moments import Moments
from semkit.tasks import progress

CONVERGED = 1e-3  # In standard errors, how near a search comes to the maximum
_CHUNK = 2**22  # Numbers in the terms of one chunk of rows
_MARGIN = 5  # How many times its own numerical error a residual's standard error must be, to count


class RowMoments(NamedTuple):
    """f features of n rows. What the model is conditional on has its value as its mean, and no variance."""

    values: Array  # (n, f); NaN where missing
    mean: Array  # (n, f)
    cov: Array  # (n or 1, f, f)


class RowModel(Protocol):
    @property
    def names(self) -> Sequence[str]:
        """Of the features."""

    @property
    def noise(self) -> float:
        """How far the estimates may be from the exact maximum, in standard errors."""

    def moments(self, group: int, cases: Cases) -> RowMoments: ...

    def scores(self, group: int, cases: Cases) -> Array:
        """(n, q)"""

    def reference(self) -> Sequence[Cases]:
        """Each group's rows over which to average as the model would: its own, or many drawn like them."""


class RowResiduals:
    """One group's residuals. Each is over the rows that have its variables."""

    def __init__(self, model: RowModel, sample: Sample, group: int) -> None:
        self._model, self._sample, self._group = model, sample, group
        size = len(model.names)
        self._step = max(256, _CHUNK // size**2)
        first = model.moments(group, sample.cases[group].part(0, 16))
        self._origin = np.nan_to_num(first.mean).mean(0)  # This keeps the digits.

    def _chunks(self, cases: Cases) -> Iterator[tuple[Cases, Array]]:
        """Yield the rows, with their weights (n,)."""
        count = cases.values.shape[1]
        with progress(count, "row") as advance:
            for start in range(0, count, self._step):
                part = cases.part(start, start + self._step)
                yield part, np.ones(part.values.shape[1]) if part.weights is None else part.weights
                advance(part.values.shape[1])

    @cached_property
    def _sums(self) -> Array:
        """Counts, sums and products (3, f, f), of the values and of what is implied for them."""
        total = np.zeros((2, 3, len(self._origin), len(self._origin)))
        for part, weights in self._chunks(self._sample.cases[self._group]):
            values, mean, cov = self._model.moments(self._group, part)
            seen = 1.0 * ~np.isnan(values)
            weighted = seen.T * weights
            for sums, own in zip(total, (values, mean), strict=True):
                centred = np.where(seen, own - self._origin, 0.0)
                sums += [weighted @ seen, (centred.T * weights) @ seen, (centred.T * weights) @ centred]
            total[1, 2] += (
                np.einsum("jn,nk,njk->jk", weighted, seen, cov) if len(cov) > 1 else weighted @ seen * cov[0]
            )
        return total

    @cached_property
    def moments(self) -> tuple[Moments, Moments]:
        """The sample's and the implied ones; NaN for two variables that no row has together."""
        with np.errstate(invalid="ignore"):
            means, products = (self._sums[:, i] / self._sums[:, 0] for i in (1, 2))
        sample, implied = (
            Moments(product - mean * mean.T, mean.diagonal() + self._origin)
            for mean, product in zip(means, products, strict=True)
        )
        return sample, implied

    def _terms(self, group: int, cases: Cases) -> Array:
        """u, (n, d): the means' and then the upper triangle's. Other groups' rows have none."""
        size, count = len(self._origin), cases.values.shape[1]
        i, j = np.triu_indices(size)
        if group != self._group:
            return np.zeros((count, size + len(i)))
        values, mean, cov = self._model.moments(group, cases)
        values, mean = values - self.moments[1].mean, mean - self.moments[1].mean
        products = values[:, i] * values[:, j] - mean[:, i] * mean[:, j] - cov[:, i, j]
        return np.nan_to_num(np.hstack([values - mean, products]), copy=False)

    def z_scores(self, solution: Solution, is_robust: bool, of_residuals: bool) -> Moments:
        """Divide each residual by its own standard error, or else by that of the sample's moment."""
        slopes, gross, variances = self._regression(solution)
        if not of_residuals:
            slopes, variances = 0 * slopes, gross
        if is_robust:
            variances = self._robust_variances(slopes)
        # What the model reproduces in every sample has no residual, and nothing but error for a variance.
        varies, size = variances > (_MARGIN * self._model.noise) ** 2 * gross, len(self._origin)
        z = np.where(varies, self._totals(), 0.0) / np.sqrt(np.where(varies, variances, 1.0))
        cov, upper = np.zeros((size, size)), np.triu_indices(size)
        cov[upper] = cov.T[upper] = z[size:]
        return Moments(np.where(np.isnan(self.moments[0].cov), np.nan, cov), z[:size])

    def _totals(self) -> Array:
        """The sums of u, (d,)."""
        _, sums, products = self._sums[0] - self._sums[1]
        shift = sums * np.nan_to_num(self.moments[1].mean - self._origin)
        return np.append(sums.diagonal(), (products - shift - shift.T)[np.triu_indices(len(sums))])

    def _regression(self, solution: Solution) -> tuple[Array, Array, Array]:
        """Return the slopes (q, d) of u on the scores, and its total's variance (d,) before and after."""
        size = len(solution.point.theta)
        information, cross, gross = np.zeros((size, size)), np.zeros(1), np.zeros(1)
        for group, cases in enumerate(self._model.reference()):
            for part, weights in self._chunks(cases):
                scores = self._model.scores(group, part)
                information += (scores.T * weights) @ scores
                if group == self._group:
                    terms = self._terms(group, part)
                    cross, gross = cross + (scores.T * weights) @ terms, gross + weights @ terms**2
        moves = np.eye(size) if solution.directions is None else solution.directions
        basis = unit_moves(information, moves)
        explained = basis.T @ cross
        return basis @ explained, gross, gross - (explained**2).sum(0)

    def _robust_variances(self, slopes: Array) -> Array:
        total: Array = np.zeros(slopes.shape[1])
        for group, cases in enumerate(self._sample.cases):

            def casewise(start: int, stop: int, group: int = group, cases: Cases = cases) -> Array:
                part = cases.part(start, stop)
                return np.asarray(self._terms(group, part) - self._model.scores(group, part) @ slopes).T

            total += cases.nobs * sum((chunk**2).sum(1) for chunk in cases.by_unit(casewise, len(total)))
        return total
