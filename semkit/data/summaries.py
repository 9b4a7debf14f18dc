"""A covariance matrix, with means or without, to a sample. Everything is matched by name."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, diagonal, outer
from semkit.data.columns import Columns, numbers
from semkit.data.rows import Wanted
from semkit.data.sample import Sample, in_group
from semkit.data.screening import require_independent, require_variation
from semkit.errors import DataError, OptionError
from semkit.messages import Problem, listing


def by_group(value: Any, is_single: bool) -> dict[Hashable, Any]:
    """Return a summary statistic as a mapping from group labels, which are 1, 2, ... for a list."""
    if is_single or not pd.api.types.is_list_like(value):
        return {1: value}
    return dict(value.items()) if isinstance(value, Mapping | pd.Series) else dict(enumerate(value, 1))


def summary_groups(cov: Any, labels: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """Return the labels of the groups, or () for a single matrix."""
    matrices = by_group(cov, isinstance(cov, pd.DataFrame))
    if not matrices or not all(isinstance(matrix, pd.DataFrame) for matrix in matrices.values()):
        raise DataError(
            "sample_cov must be a pandas DataFrame with named columns, or a list of them. "
            "semkit.lower_triangle() makes one from typed numbers."
        )
    if labels and (len(labels) != len(matrices) or isinstance(cov, Mapping | pd.DataFrame)):
        raise OptionError(
            "With sample_cov, group_label names the matrices of a list. Give one label for each."
        )
    return () if isinstance(cov, pd.DataFrame) else tuple(labels or matrices)


def sample_from_summary(
    cov: Any, mean: Any, nobs: Any, wanted: Wanted, groups: tuple[Hashable, ...]
) -> Sample:
    """The matrices in `cov` have the usual divisor N - 1."""
    matrices = by_group(cov, not groups)
    sizes, means = (_matching(*given, groups) for given in (("nobs", nobs), ("mean", mean)))
    places, used, p = wanted.with_parts, wanted.used(), len(wanted.places)
    n, mu, sigma = np.zeros(len(used)), np.zeros(used.shape), np.tile(np.eye(len(places)), (len(used), 1, 1))
    for block, (matrix, has) in enumerate(zip(matrices.values(), used, strict=True)):
        own = dict(compress(places.items(), has))
        n[block] = _sample_size(sizes[block], int(has[:p].sum()))
        sigma[block][np.ix_(has, has)] = (
            _covariances(matrix, own, in_group(groups, block)) * (n[block] - 1) / n[block]
        )
        mu[block, has] = 0.0 if mean is None else _means(means[block], own)
        require_variation(mu[block], sigma[block], list(places), in_group(groups, block))
        require_independent(sigma[block, :p, :p], list(places), in_group(groups, block))
    in_products = {part for parts in wanted.products.values() for part in parts}
    parts = {name: (mu[:, i], sigma[:, i, i]) for i, name in enumerate(places) if name in in_products}
    note = Problem(f"Without sample_mean, standardized paths take {listing(parts)} to be centred.", False)
    moments = mu[:, :p], sigma[:, :p, :p], outer(1.0 * used[:, :p])
    problems = (note,) if parts and mean is None else ()
    return Sample(tuple(wanted.places), groups, n, *moments, part_moments=parts, problems=problems)


def _matching(name: str, value: Any, groups: tuple[Hashable, ...]) -> list[Any]:
    """Return one entry of sample_nobs or sample_mean for each matrix."""
    if value is None or not groups:
        return [value] * max(len(groups), 1)
    given, is_labelled = by_group(value, False), isinstance(value, Mapping | pd.Series)
    if is_labelled and given.keys() == set(groups):
        return [given[label] for label in groups]
    if len(given) != len(groups) or is_labelled:
        raise OptionError(
            f"sample_{name} must have an entry for each of the {len(groups)} groups of sample_cov."
        )
    return list(given.values())


def _sample_size(nobs: Any, variables: int) -> float:
    if isinstance(nobs, bool) or not isinstance(nobs, Real) or not float(nobs).is_integer():
        raise OptionError(f"With sample_cov, sample_nobs must be the number of observations, not {nobs!r}.")
    if float(nobs) <= variables:
        raise DataError(f"sample_nobs={nobs} is too few for {variables} variables. Check the sample size.")
    return float(nobs)


def _covariances(cov: pd.DataFrame, places: Mapping[str, str], where: str) -> Array:
    columns = Columns(cov.columns, f"sample_cov{where}")
    columns.require(places)
    # A matrix read from a file often has names only along its top.
    if isinstance(cov.index, pd.RangeIndex) and cov.shape[0] == cov.shape[1]:
        cov = cov.set_axis(cov.columns)
    rows = Columns(cov.index, "sample_cov's transpose (the rows need names too)")
    rows.require(places)
    names = list(places)
    selected = cov.loc[[rows[name] for name in names]]
    matrix = np.array([numbers(selected[columns[name]]) for name in names]).T
    for i, j in np.argwhere(~np.isfinite(matrix))[:1]:
        raise DataError(f"sample_cov holds {matrix[i, j]} for {names[i]} and {names[j]}. Fill in that cell.")
    for (i,) in np.argwhere(diagonal(matrix) < 0)[:1]:
        raise DataError(f"sample_cov gives {names[i]} the negative variance {matrix[i, i]:g}. Correct it.")
    for i, j in np.argwhere(np.abs(matrix - matrix.T) > 1e-6 * outer(np.sqrt(diagonal(matrix))))[:1]:
        raise DataError(
            f"sample_cov is not symmetric: it has {matrix[i, j]:g} for {names[i]} and {names[j]}, but "
            f"{matrix[j, i]:g} for {names[j]} and {names[i]}. Correct one of them."
        )
    return np.asarray((matrix + matrix.T) / 2)


def _means(mean: Any, places: Mapping[str, str]) -> Array:
    if not isinstance(mean, pd.Series | Mapping):
        raise OptionError("sample_mean must name its variables. Pass a pandas Series or a dict.")
    series = pd.Series(mean, name="sample_mean")
    labels = Columns(series.index, "sample_mean")
    labels.require(places)
    means = numbers(series.loc[pd.Index([labels[name] for name in places])])
    for (i,) in np.argwhere(~np.isfinite(means))[:1]:
        raise DataError(f"sample_mean holds {means[i]} for {list(places)[i]}. Give its mean.")
    return means
