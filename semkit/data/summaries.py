"""A covariance matrix, with means or without, to a sample. Everything is matched by name."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, diagonal, outer
from semkit.data.columns import Columns, numbers
from semkit.data.sample import Sample
from semkit.data.screening import require_independent, require_variation
from semkit.errors import DataError, OptionError
from semkit.messages import Problem, listing


def sample_from_summary(
    cov: Any, mean: Any, nobs: Any, lines: Mapping[str, int], products: Mapping[str, tuple[str, ...]]
) -> Sample:
    """`cov` has the usual divisor N - 1."""
    variables = tuple(lines)
    places = {name: f"Model line {line}" for name, line in lines.items()}
    places |= {part: places[name] for name, parts in products.items() for part in parts if part not in places}
    n = _sample_size(nobs, len(variables))
    matrix = _covariances(cov, places) * (n - 1) / n
    means = np.zeros(len(places)) if mean is None else _means(mean, places)
    p = len(variables)
    require_variation(means, matrix, list(places))
    require_independent(matrix[:p, :p], variables)
    index = {name: i for i, name in enumerate(places)}
    parts = {
        x: (means[None, index[x]], matrix[None, index[x], index[x]]) for xs in products.values() for x in xs
    }
    problems = []
    if parts and mean is None:
        problems.append(
            Problem(f"Without sample_mean, standardized paths take {listing(parts)} to be centred.", False)
        )
    return Sample(
        variables, np.array([n]), means[None, :p], matrix[None, :p, :p], int(n), parts, tuple(problems)
    )


def _sample_size(nobs: Any, variables: int) -> float:
    if isinstance(nobs, bool) or not isinstance(nobs, Real) or not float(nobs).is_integer():
        raise OptionError(f"With sample_cov, sample_nobs must be the number of observations, not {nobs!r}.")
    if float(nobs) <= variables:
        raise DataError(f"sample_nobs={nobs} is too few for {variables} variables. Check the sample size.")
    return float(nobs)


def _covariances(cov: pd.DataFrame, places: Mapping[str, str]) -> Array:
    columns = Columns(cov.columns, "sample_cov")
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
