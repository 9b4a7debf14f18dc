"""Value labels, as SPSS and Stata attach them to numbers.

A labelled column keeps its numbers. They are the scale for a continuous fit and the order for an ordinal
one, and the labels cannot say which is meant. The labels travel with the frame, to warn of a misuse.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array
from semkit.data.cells import is_number
from semkit.data.columns import Columns
from semkit.errors import DataError, OptionError
from semkit.messages import Problem, counted, listing

_NO_ANSWER = re.compile(
    r"\b(do(n.?t| not) know|dk|refus(ed|al)|no (answer|response)|not (applicable|asked|answered|ascertained)"
    r"|inapplicable|n/a|missing|prefer not to|wei(ß|ss) nicht|keine angabe|ne sait pas|no sabe)\b",
    re.IGNORECASE,
)


class _Shared(dict[str, Any]):
    """pandas deep-copies `attrs` for each column that is read, which would take seconds in a large survey."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def labelled(
    frame: pd.DataFrame, labels: dict[str, dict[Any, str]], measures: dict[str, str]
) -> pd.DataFrame:
    """Return the frame with each column's labels, by rising code, and its level of measurement in `attrs`."""
    frame = frame.copy(deep=False)
    frame.attrs["value_labels"] = _Shared({name: _in_order(own) for name, own in labels.items()})
    frame.attrs["measures"] = _Shared(measures)
    return frame


def _in_order(labels: dict[Any, str]) -> dict[Any, str]:
    """Among numbers, a letter is one of Stata's missing values."""
    numeric = {code: label for code, label in labels.items() if not isinstance(code, str)}
    return dict(sorted(numeric.items())) or labels


def with_labels(frame: pd.DataFrame, names: str | Sequence[str]) -> pd.DataFrame:
    """Return the frame with those columns as Categoricals of their labels, in the order of the codes."""
    if not isinstance(names, Sequence):
        raise OptionError(f"labels= names the columns to read as their value labels, not {names!r}.")
    names, columns = [names] if isinstance(names, str) else names, Columns(frame.columns)
    columns.require(dict.fromkeys(names, "labels="))
    return frame.assign(**{name: _categorical(frame, name) for name in (str(columns[n]) for n in names)})


def _categorical(frame: pd.DataFrame, name: str) -> pd.Categorical:
    labels, present = frame.attrs["value_labels"].get(name, {}), set(frame[name].dropna().unique().tolist())
    if bare := sorted(present - labels.keys()):
        raise DataError(f"{name} has no label for {listing(bare, most=6)}. Remove it from labels=.")
    used = {code: label for code, label in labels.items() if code in present}
    if len(set(used.values())) < len(used):
        raise DataError(f"{name} has one label for several of its values. Remove it from labels=.")
    # Codes that are text have no order.
    return pd.Categorical(frame[name].map(used), list(used.values()), ordered=frame[name].dtype.kind != "O")


def label_problems(
    frame: pd.DataFrame, values: Array, names: Sequence[str], ordinal: Collection[str]
) -> Iterator[Problem]:
    """Flag what the labels say against the model's use of values (p, n)."""
    stated, measures = frame.attrs.get("value_labels", {}), frame.attrs.get("measures", {})
    nominal: list[str] = []
    scales: list[str] = []
    for name, column in zip(names, values, strict=True):
        if name not in stated or name not in frame:
            continue
        # Parquet files keep `attrs` as JSON, which turns the codes into text.
        labels = {float(code): label for code, label in stated[name].items() if _is_numeric(code)}
        if isinstance(dtype := frame[name].dtype, pd.CategoricalDtype) and name in ordinal and dtype.ordered:
            labels = {float(rank): str(labels.get(c, c)) for rank, c in enumerate(dtype.categories)}
        codes, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        present = dict(zip(codes.tolist(), counts.tolist(), strict=True))
        yield from _non_answers(name, labels, present)
        if len(present) > 2 and labels.keys() >= present.keys():
            yield from _alphabetical(name, [labels[code] for code in present])
            if name not in ordinal:
                ends = f"{name} ({codes[0]:g} = {labels[codes[0]]} to {codes[-1]:g} = {labels[codes[-1]]})"
                (nominal if measures.get(name) == "nominal" else scales).append(ends)
    advice = "Name ordinal outcomes in ordered=, and replace unordered categories with 0/1 dummies."
    if nominal:
        yield Problem(
            f"The file calls {listing(nominal, most=4)} nominal, but the codes enter as a scale. {advice}"
        )
    if scales:
        yield Problem(f"The labelled codes of {listing(scales, most=4)} enter as a scale. {advice}", False)


def _non_answers(name: str, labels: dict[float, str], counts: dict[float, int]) -> Iterator[Problem]:
    for code, label in labels.items():
        if code in counts and _NO_ANSWER.search(label):
            yield Problem(
                f"{name} has the value labelled {label!r} in {counted(counts[code], 'row')}, and it counts "
                "as an answer. If it is none, give its code to read_data(path, missing=...)."
            )


def _alphabetical(name: str, labels: list[str]) -> Iterator[Problem]:
    """Stata's encode and SPSS's AUTORECODE number words by the alphabet. Three are often so by chance."""
    if labels == sorted(labels) and not any(re.search(r"\d", label) for label in labels):
        yield Problem(
            f"The codes of {name} follow the alphabet: {listing(labels, most=7)}. If that is not the order "
            "of the scale, recode it.",
            len(labels) > 3,
        )


def _is_numeric(code: object) -> bool:
    return not isinstance(code, str) or is_number(code)
