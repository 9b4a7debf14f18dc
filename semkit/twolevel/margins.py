"""What each variable is to the two levels, whether its values allow that, and first moments by level."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index, Mask, correlation, diagonal, outer, where_true
from semkit.errors import DataError
from semkit.graph.levels import Slope
from semkit.graph.paths import Roles
from semkit.lisrel.moments import Moments
from semkit.messages import counted, listing
from semkit.twolevel.clusters import Terms, starts_of, sum_runs

_FLAT = 1e-12  # The share of a variable's variance, at one level, that is rounding at most


def terms_of(
    variables: Sequence[str],
    within: Roles,
    between: Roles,
    slopes: Sequence[Slope],
    extra: Sequence[str] = (),
) -> Terms:
    """The terms are the observed variables of level 2, the slopes, and `extra` latent ones."""
    covariates = list(dict.fromkeys(slope.covariate for slope in slopes))
    none = len(covariates) + 1
    terms = [
        (name, name, 0, -1) if name in within.observed else (name, "", none, variables.index(name))
        for name in between.observed
    ]
    terms += [(slope.name, slope.outcome, 1 + covariates.index(slope.covariate), -1) for slope in slopes]
    terms += [(name, "", none, -1) for name in extra]
    names, targets, weight, measured = zip(*terms, strict=True) if terms else ((),) * 4

    def positions(names: Sequence[str]) -> Index:
        return np.array([variables.index(name) for name in names], dtype=np.intp)

    numbers = np.array(weight, dtype=np.intp), np.array(measured, dtype=np.intp)
    return Terms(positions(within.observed), names, targets, positions(covariates), *numbers)


class Margins(NamedTuple):
    """One group's v variables at its two levels. One that a level lacks has mean 0 and variance 1 there."""

    moments: Moments  # (2, v, v) and (2, v)
    covered: Mask  # (2, v, v), whether some row, or some cluster, has both variables


def margins_of(values: Array, clusters: Index, names: Sequence[str], at: Mask, where: str) -> Margins:
    """Return analysis-of-variance estimates from rows (n, v). `at` (2, v) says which level has which."""
    starts, seen = starts_of(clusters), 1.0 * ~np.isnan(values)
    sizes = np.diff(starts, append=len(clusters))
    grand = np.nansum(values, axis=0) / np.maximum(seen.sum(0), 1)
    centred, counts = np.nan_to_num(values - grand), sum_runs(seen, starts)
    means, has = sum_runs(centred, starts) / np.maximum(counts, 1), 1.0 * (counts > 0)
    deviations = (centred - np.repeat(means, sizes, axis=0)) * seen
    share = (deviations**2).sum(0) / np.maximum((centred**2).sum(0), np.finfo(float).tiny)
    _require_variation(share, at, names, where, single=sizes.max() == 1)

    both, rows, units = at[0] & at[1], seen.T @ seen, has.T @ has
    deviations = np.where(both, deviations, centred)
    fuller = np.maximum(np.maximum.outer(seen.sum(0), seen.sum(0)), 1)  # The rows of the commoner variable
    lost = np.where(both | both[:, None], units * rows / fuller, 0)  # Degrees of freedom, to cluster means
    within = _definite(deviations.T @ deviations / np.maximum(rows - lost, 1), at[0])
    shift = means.sum(0) / np.maximum(has.sum(0), 1)
    means = (means - shift) * has
    among = means.T @ means / np.maximum(units, 1)
    noise = within * outer(both * np.sqrt((has / np.maximum(counts, 1)).sum(0) / np.maximum(has.sum(0), 1)))
    between = among - noise
    np.fill_diagonal(between, np.maximum(diagonal(between), 0.1 * diagonal(noise)))
    mean = np.array([grand * (at[0] & ~at[1]), (grand + shift) * at[1]])
    covered = (np.array([rows, units]) > 0) & at[:, None] & at[..., None]
    return Margins(Moments(np.array([within, _definite(between, at[1])]), mean), covered)


def _definite(cov: Array, present: Mask) -> Array:
    """Pad the matrix, and raise its eigenvalues if they show that it is no covariance matrix."""
    cov = np.where(present & present[:, None], cov, np.eye(len(cov)))
    lengths, axes = np.linalg.eigh(correlation(cov))
    if lengths[0] > 1e-8:
        return cov
    return correlation(axes * np.maximum(lengths, 0.02) @ axes.T) * outer(np.sqrt(diagonal(cov)))


def _require_variation(share: Array, at: Mask, names: Sequence[str], where: str, single: bool) -> None:
    """`share` (v,) is the part of each variable's sum of squares that lies within clusters."""
    if single:
        raise DataError(
            f"Every cluster{where} has one row, so the two levels cannot be told apart. Check that cluster= "
            "names the column that rows have in common."
        )
    if flat := [names[i] for i in where_true(at[0] & (share < _FLAT))]:
        raise DataError(
            f"There is no variance within clusters{where} in {listing(flat)}. What is constant in every "
            "cluster belongs under level: 2 alone; remove it from level: 1."
        )
    if flat := [names[i] for i in where_true(at[1] & (share > 1 - _FLAT))]:
        raise DataError(
            f"There is no variance between clusters{where} in {listing(flat)}. What has the same mean in "
            "every cluster belongs under level: 1 alone; remove it from level: 2."
        )


def require_constant(
    values: Array, clusters: Index, names: Sequence[str], labels: Sequence[object] | None
) -> None:
    """Refuse variables (n, v) of level 2 alone that vary in a cluster. Rows are sorted by cluster."""
    starts = starts_of(clusters)
    low, high = np.fmin.reduceat(values, starts, axis=0), np.fmax.reduceat(values, starts, axis=0)
    varies = high - low > 1e-9 * np.fmax.reduce(np.abs(values), axis=0)
    for i in where_true(varies.any(0)):
        first = int(varies[:, i].argmax())
        place = "one" if labels is None else f"cluster {labels[clusters[starts[first]]]}"
        raise DataError(
            f"{names[i]} is only under level: 2, but it varies within "
            f"{counted(varies[:, i].sum(), 'cluster')}: from {low[first, i]:.10g} to {high[first, i]:.10g} "
            f"in {place}. Correct it, use its cluster means, or add {names[i]} to level: 1 to have it split "
            "between the levels."
        )
