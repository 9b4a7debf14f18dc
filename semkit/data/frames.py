"""A data frame to a sample."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array
from semkit.data.columns import Columns, numbers
from semkit.data.sample import Sample
from semkit.data.screening import require_independent, require_variation, screen
from semkit.errors import DataError
from semkit.messages import counted, listing
from semkit.options import Options


def sample_from_frame(
    frame: pd.DataFrame,
    columns: Columns,
    lines: Mapping[str, int],
    products: Mapping[str, tuple[str, ...]],
    options: Options,
) -> Sample:
    """Return the sample of the variables in `lines`, which gives the model line of each."""
    variables = tuple(lines)
    computed = {name: parts for name, parts in products.items() if name not in columns}
    places = {
        part: f"Model line {line}" for name, line in lines.items() for part in products.get(name, (name,))
    }
    columns.require(places)
    if not len(frame):
        raise DataError("The data have no rows.")
    names = [*variables, *(part for part in places if part not in lines)]
    values: Array = np.ones((len(names), len(frame)))
    for row, name in zip(values, names, strict=True):
        for part in computed.get(name, (name,)):
            row *= numbers(frame[columns[part]])
    problems = screen(values, names, frame.index)
    values = _usable_rows(values, names, options)
    p, n = len(variables), values.shape[1]
    if n <= p:
        raise DataError(
            f"The data have {counted(n, 'usable row')}, too few for {counted(p, 'variable')}. "
            f"At least {p + 1} are needed."
        )
    mean = values.mean(axis=1)
    values -= mean[:, None]
    cov = values @ values.T / n
    require_variation(mean, cov, names)
    require_independent(cov[:p, :p], variables)
    index = {name: i for i, name in enumerate(names)}
    parts = {x: (mean[None, index[x]], cov[None, index[x], index[x]]) for xs in products.values() for x in xs}
    return Sample(
        variables, np.array([float(n)]), mean[None, :p], cov[None, :p, :p], len(frame), parts, tuple(problems)
    )


def _usable_rows(values: Array, names: Sequence[str], options: Options) -> Array:
    missing = np.isnan(values)
    if not missing.any():
        return values
    incomplete = missing.any(axis=0)
    partial = incomplete & ~missing.all(axis=0)
    if partial.any() and options.missing != "listwise":
        counts = missing[:, partial].sum(axis=1)
        where = listing(f"{name} ({count})" for name, count in zip(names, counts, strict=True) if count)
        raise DataError(
            f"Values are missing in {counted(partial.sum(), 'row')}: {where}. semkit drops no row unasked. "
            "Pass missing='listwise' to use only the complete rows."
        )
    return values[:, ~incomplete]
