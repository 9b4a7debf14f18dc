"""Numbers, matrices and labels as strict JSON, and back without loss."""

import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from semkit.algebra.dense import Array

type Part = dict[str, Any]  # A JSON object

_NOT_FINITE = {"NaN": np.isnan, "Infinity": np.isposinf, "-Infinity": np.isneginf}


def numbers(values: ArrayLike) -> Any:
    """Return a float or nested lists of them. JSON lacks NaN and infinity, so those become text."""
    array = np.asarray(values, dtype=float)
    if np.isfinite(array).all():
        return array.tolist()
    cells = array.astype(object)
    for text, is_such in _NOT_FINITE.items():
        cells[is_such(array)] = text
    return cells.tolist()


def read_numbers(values: Any) -> Array:
    return np.array(values, dtype=float)


def by_name(values: Mapping[str, float]) -> Part:
    return dict(zip(values, numbers(list(values.values())), strict=True))


def read_by_name(part: Part) -> dict[str, float]:
    return {name: float(value) for name, value in part.items()}


def triangle(matrix: Array) -> Any:
    """Return the lower triangle of a symmetric matrix, or of each in a stack, row after row."""
    return numbers(matrix[..., *np.tril_indices(matrix.shape[-1])])


def read_triangle(values: Any) -> Array:
    lower = read_numbers(values)
    size = math.isqrt(2 * lower.shape[-1])
    matrix, (i, j) = np.empty((*lower.shape[:-1], size, size)), np.tril_indices(size)
    matrix[..., i, j] = matrix[..., j, i] = lower
    return matrix


def tagged(value: Any) -> Any:
    """Return a label or an option's value. What JSON has no type for becomes {tag: content}."""
    match value:
        case Enum():
            return str(value)
        case np.datetime64():
            return tagged(pd.Timestamp(value))
        case np.generic():
            return tagged(value.item())
        case float() if not math.isfinite(value):
            return {"float": numbers(value)}
        case None | int() | float() | str():
            return value
        case list():
            return [tagged(item) for item in value]
        case tuple():
            return {"tuple": tagged(list(value))}
        case Mapping():
            return {"mapping": [tagged(list(pair)) for pair in value.items()]}
        case datetime():
            return {"timestamp": value.isoformat()}
        case date():
            return {"date": value.isoformat()}
        case time():
            return {"time": value.isoformat()}
        case timedelta():
            return {"duration": pd.Timedelta(value).isoformat()}
        case pd.Interval():
            return {"interval": tagged([value.left, value.right, value.closed])}
        case pd.Period():
            return {"period": [str(value), value.freqstr]}
        case Decimal():
            return {"decimal": str(value)}
        case bytes():
            return {"bytes": value.hex()}
    return str(value)  # New rows are matched to labels by their text, so this loses only the type.


_TAGS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "tuple": tuple,
    "mapping": dict,
    "timestamp": pd.Timestamp,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "duration": pd.Timedelta,
    "interval": lambda parts: pd.Interval(*parts),
    "period": lambda parts: pd.Period(*parts),
    "decimal": Decimal,
    "bytes": bytes.fromhex,
}


def read_tagged(value: Any) -> Any:
    if isinstance(value, dict):
        ((tag, content),) = value.items()
        return _TAGS[tag](read_tagged(content))
    return [read_tagged(item) for item in value] if isinstance(value, list) else value
