"""The sample statistics of ordinal and continuous variables in one group, and each row's influence on them.

The d statistics are ordered: thresholds; means of the continuous variables; slopes, variable by variable;
variances of the continuous variables; covariances in the order of `np.triu_indices(p, 1)`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index, Mask, unit_scale
from semkit.messages import Problem, listing
from semkit.polychoric.pairs import Pairs, fit_pairs
from semkit.polychoric.panels import Panel, fit_panels
from semkit.polychoric.tables import Rows, distinct_columns


class _PlacedPanel(NamedTuple):
    panel: Panel
    places: Index  # Of the parameters among the statistics, (v, m)
    to_units: Array  # From standardized covariates to the user's, (m, m)


@dataclass(frozen=True, slots=True, eq=False)
class LatentStatistics:
    thresholds: Array  # (t,)
    mean: Array  # Means or intercepts, 0 for ordinal variables, (p,)
    slopes: Array  # (p, x)
    cov: Array  # Residual if there are covariates, with a unit diagonal for ordinal variables, (p, p)
    vector: Array  # All the statistics, in order, (d,)
    problems: tuple[Problem, ...]
    _rows: Rows
    _panels: list[_PlacedPanel]
    _pairs: list[tuple[Pairs, Index]]

    def influence(self, start: int, stop: int) -> Array:
        """Return the influence u (d, stop - start) of these rows, not multiplied by their weights.

        Γ is Σ u u' / n, with the factor w² for sampling weights and w for frequencies.
        """
        span = slice(start, stop)
        result = np.empty((len(self.vector), len(self._rows.pattern[span])))
        for panel, places, to_units in self._panels:
            result[places] = to_units @ panel.influence_of_rows(self._rows, span)
        for pairs, places in self._pairs:
            for batch, influence in pairs.influence(self._rows, span):
                result[places[batch]] = influence
        return result


def latent_statistics(
    values: Array, categories: Sequence[int], covariates: Array, weights: Array | None, names: Sequence[str]
) -> LatentStatistics:
    """Estimate each variable's regression on the covariates, then each pair's residual covariance.

    `values` is (p, n), with NaN where missing and codes 0 to K - 1 for a variable with K `categories`
    (0 if it is continuous). `covariates` is (x, n) and complete. `weights` (n,) sum to the number of cases.
    """
    centre = covariates.mean(1)
    scale = unit_scale(covariates.var(1))
    standardized = (covariates - centre[:, None]) * scale[:, None]
    rows = Rows(np.ascontiguousarray(values), standardized, weights, *distinct_columns(standardized))
    panels = list(fit_panels(rows, categories, names))
    blocks = [
        fit_pairs(first, second, rows, names)
        for first, second in combinations_with_replacement(panels, 2)
        if first is not second or len(first.variables) > 1
    ]

    order = _Order.of(categories, len(covariates))
    placed = [_PlacedPanel(each, order.of_panel(each), _to_units(each, centre, scale)) for each in panels]
    placed_pairs = [(pairs, order.cov[pairs.variables()]) for pairs in blocks]
    vector = np.empty(order.size)
    for panel, places, to_units in placed:
        vector[places] = panel.regression.parameters @ to_units.T
    for pairs, places in placed_pairs:
        vector[places] = pairs.estimates.cov
    return LatentStatistics(
        thresholds=vector[: order.thresholds],
        mean=np.where(np.equal(categories, 0), vector[order.location], 0.0),
        slopes=vector[order.slopes],
        cov=np.where(order.cov < 0, 1.0, vector[order.cov]),
        vector=vector,
        problems=tuple(_problems(panels, blocks, names)),
        _rows=rows,
        _panels=placed,
        _pairs=placed_pairs,
    )


class _Order(NamedTuple):
    """Where each statistic stands in the vector."""

    size: int
    thresholds: int
    location: Index  # Of each variable's first threshold, or its mean, (p,)
    slopes: Index  # (p, x)
    cov: Index  # -1 for the variance of an ordinal variable, (p, p)

    @classmethod
    def of(cls, categories: Sequence[int], covariates: int) -> _Order:
        p, cuts = len(categories), np.maximum(np.subtract(categories, 1), 0)
        continuous, pairs = np.flatnonzero(np.equal(categories, 0)), np.triu_indices(p, 1)
        ends = np.cumsum([cuts.sum(), len(continuous), p * covariates, len(continuous), len(pairs[0])])
        _, means, slopes, variances, covariances = np.split(np.arange(ends[-1]), ends[:-1])
        location, cov = cuts.cumsum() - cuts, np.full((p, p), -1)
        location[continuous] = means
        cov[continuous, continuous] = variances
        cov[pairs] = cov.T[pairs] = covariances
        return cls(int(ends[-1]), int(ends[0]), location, slopes.reshape(p, covariates), cov)

    def of_panel(self, panel: Panel) -> Index:
        j, categories = panel.variables, panel.regression.categories
        if categories:
            return np.column_stack([self.location[j, None] + np.arange(categories - 1), self.slopes[j]])
        return np.column_stack([self.location[j], self.slopes[j], self.cov[j, j]])


def _to_units(panel: Panel, centre: Array, scale: Array) -> Array:
    """Return the (m, m) map from parameters for (x - centre) × scale to parameters for x."""
    categories = panel.regression.categories
    # Thresholds move with β'x, and an intercept against it.
    locations, sign = (categories - 1, 1) if categories else (1, -1)
    slopes = slice(locations, locations + len(scale))
    result = np.eye(panel.regression.parameters.shape[1])
    result[slopes, slopes] = np.diag(scale)
    result[:locations, slopes] = sign * centre * scale
    return result


def _problems(panels: list[Panel], blocks: list[Pairs], names: Sequence[str]) -> Iterator[Problem]:
    def named(chosen: list[Mask]) -> str:
        found = (
            sorted(pair)
            for pairs, mask in zip(blocks, chosen, strict=True)
            for pair in np.column_stack(pairs.variables())[mask].tolist()
        )
        return listing(f"{names[i]} with {names[j]}" for i, j in sorted(found))

    if extreme := named([pairs.estimates.at_boundary for pairs in blocks]):
        yield Problem(
            f"The correlation is at the boundary of ±1 for {extreme}, so its estimate and standard error "
            "cannot be trusted. Merge sparse categories, or remove one variable of each pair."
        )
    if filled := named([pairs.estimates.filled for pairs in blocks]):
        yield Problem(
            f"The 2 × 2 table has an empty cell for {filled}. Half a case was moved into it, keeping the "
            "margins, and the correlation depends on that choice.",
            serious=False,
        )
    if singular := listing(names[j] for panel in panels for j in panel.variables[panel.singular]):
        yield Problem(
            f"There are too few distinct values of {singular} to estimate standard errors. If a continuous "
            "variable has only two values, declare it ordered or, if it is a covariate, condition on it."
        )
