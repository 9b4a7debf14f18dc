"""Finds the model's variables among the columns of a frame, and reads them as numbers."""

import re
from collections.abc import Hashable, Iterable, Mapping
from numbers import Number
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array
from semkit.errors import DataError
from semkit.messages import listing, suggestion


class Columns:
    """Column labels by name. Names match as text, however their accents are encoded."""

    def __init__(self, labels: Iterable[Hashable], source: str = "the data") -> None:
        self._source = source
        self._labels: dict[str, list[Hashable]] = {}
        for label in labels:
            self._labels.setdefault(normalize("NFC", str(label)), []).append(label)

    @property
    def names(self) -> Iterable[str]:
        return self._labels.keys()

    def __contains__(self, name: object) -> bool:
        return normalize("NFC", str(name)) in self._labels

    def require(self, places: Mapping[str, str]) -> None:
        """Raise DataError unless each name, given with the place that uses it, is exactly one column."""
        unused = [name for name in self._labels if name not in places]
        faults = [
            f"{place}: {name!r} is not a column of {self._source}. "
            + suggestion(name, unused, f"The columns are {listing(self._labels)}.")
            for name, place in [item for item in places.items() if item[0] not in self][:5]
        ]
        if faults:
            raise DataError("\n".join(faults))
        for name in places:
            if len(self._labels[normalize("NFC", name)]) > 1:
                raise DataError(
                    f"More than one column of {self._source} is named {name!r}. Rename the others."
                )

    def __getitem__(self, name: str) -> Hashable:
        return self._labels[normalize("NFC", name)][0]


def numbers(column: pd.Series[Any]) -> Array:
    """Return a column as floats, NaN where missing, or raise DataError."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return np.asarray(column.to_numpy(), dtype=float)
    if isinstance(dtype, pd.CategoricalDtype):
        if (column.nunique() > 2 and not dtype.ordered) or dtype.categories.dtype.kind not in "fiub":
            raise DataError(
                f"The column {column.name} is categorical ({listing(dtype.categories, most=6)}). Code it as "
                "numbers if it is a scale, or as 0/1 dummy columns if it is not."
            )
    elif dtype.kind == "O":
        _refuse_text(column.dropna())
    elif dtype.kind not in "fiub":
        raise DataError(f"The column {column.name} holds {dtype} values. Convert it to real numbers.")
    return column.to_numpy(dtype=float, na_value=np.nan)


def _refuse_text(values: pd.Series[Any]) -> None:
    is_text = np.array([not isinstance(v, Number | np.bool_) or isinstance(v, complex) for v in values], bool)
    if not is_text.any():
        return
    text = values[is_text]
    words = text[pd.to_numeric(text.astype(str), errors="coerce").isna().to_numpy()]
    if words.empty:
        raise DataError(
            f"The column {values.name} holds numbers stored as text, such as {text.iloc[0]!r}. "
            "Convert it with pandas.to_numeric(), or state the decimal mark: read_data(path, decimal=...)."
        )
    if re.fullmatch(r"[-+]?[\d.,]*\d", str(words.iloc[0])):
        raise DataError(
            f"The column {values.name} holds text: {words.iloc[0]!r} in the row with index {words.index[0]}. "
            "If it is a number, use one decimal mark throughout and state it: read_data(path, decimal=...)."
        )
    raise DataError(
        f"The column {values.name} holds text: {words.iloc[0]!r} in the row with index {words.index[0]}. "
        "Replace the text with numbers (0/1 dummies for categories), or with NaN where it means missing, "
        "as read_data(path, missing=...) does."
    )
