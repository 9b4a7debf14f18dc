"""Ordinal columns: which they are, the order of their categories, and their codes 0, 1, 2, ..."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array
from semkit.data.columns import Columns, numbers
from semkit.data.design import label_text
from semkit.data.sample import Cases
from semkit.errors import DataError
from semkit.limits import MANY_CATEGORIES, MOST_CATEGORIES
from semkit.messages import Problem, listing


def ordinal_columns(
    frame: pd.DataFrame, columns: Columns, ordered: bool | tuple[str, ...] | None, candidates: Sequence[str]
) -> tuple[str, ...]:
    """Return the candidates that `ordered` names, or that are ordered Categoricals."""
    if isinstance(ordered, bool):
        return tuple(candidates) if ordered else ()
    named = ordered or ()
    columns.require(dict.fromkeys(named, "ordered="))
    dtypes = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
    declared = {label for label, dtype in dtypes if getattr(dtype, "ordered", False)}
    return tuple(
        name for name in candidates if name in named or (name in columns and columns[name] in declared)
    )


def ranks(column: pd.Series[Any]) -> Array:
    """Return numbers that rise with the categories, NaN where missing. Text is never sorted."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        if dtype.ordered:
            codes = column.cat.codes.to_numpy()
            return np.where(codes < 0, np.nan, codes)
        column = column.astype(object)
    words = [v for v in column.dropna().unique() if isinstance(v, str)] if column.dtype.kind == "O" else []
    if words:
        raise DataError(
            f"The ordinal column {column.name} holds text ({listing(map(repr, words), most=6)}) with no "
            "stated order. Give the order with pandas.Categorical(column, [lowest, ..., highest], "
            "ordered=True), or code it as numbers."
        )
    return numbers(column)


def encode(
    blocks: Sequence[Cases], row: int, column: pd.Series[Any], places: Sequence[str]
) -> tuple[Hashable, ...]:
    """Replace one row of the blocks' values by codes, and return the categories that occur, in order.

    With `places`, which say where each block is, every block must have every category.
    """
    found = [np.unique(cases.values[row]) for cases in blocks]
    levels = np.unique(np.concatenate(found))
    levels = levels[~np.isnan(levels)]
    dtype = column.dtype
    is_labelled = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    labels = column.cat.categories[levels.astype(int)].tolist() if is_labelled else levels.tolist()
    _require_ordinal(str(column.name), levels, labels)
    for where, present in zip(places, found, strict=False):
        if empty := [label_text(labels[i]) for i in np.flatnonzero(~np.isin(levels, present))]:
            raise DataError(
                f"{column.name} has no case in category {listing(empty)}{where}, so its thresholds cannot "
                "be compared across groups. Merge it with a neighbour in all groups."
            )
    for cases in blocks:
        values = cases.values[row]
        values[:] = np.where(np.isnan(values), np.nan, np.searchsorted(levels, values))
    return tuple(labels)


def _require_ordinal(name: str, levels: Array, labels: list[Hashable]) -> None:
    if len(levels) < 2:
        held = f"only {label_text(labels[0])}" if labels else "no value"
        raise DataError(
            f"The categorical column {name} has {held} in the rows used. Remove it from the model."
        )
    if len(levels) > (MANY_CATEGORIES if (levels % 1).any() else MOST_CATEGORIES):
        raise DataError(
            f"{name} is taken as categories, but it has {len(levels)} different values and looks continuous. "
            "Name only the categorical columns in ordered= or items=, or merge its categories."
        )


def doubtful_categories(categories: dict[str, tuple[Hashable, ...]]) -> Iterator[Problem]:
    for name, labels in categories.items():
        stray = [label for label in labels if isinstance(label, float) and label % 0.5]
        if stray and len(labels) - len(stray) > max(len(stray), 1):
            yield Problem(
                f"{name} has the category {listing(f'{label:g}' for label in stray)} among whole numbers. "
                "If that is an imputed mean, replace it with NaN."
            )
    if names := [f"{name} ({len(c)})" for name, c in categories.items() if len(c) > MANY_CATEGORIES]:
        yield Problem(
            f"These ordinal variables have many categories, and may be continuous: {listing(names)}."
        )
