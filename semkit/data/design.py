"""The columns that describe the sampling: groups, weights, frequencies and clusters."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Index, Mask
from semkit.data.columns import Columns, numbers
from semkit.errors import DataError, OptionError
from semkit.messages import listing, suggestion
from semkit.options import Options

DESIGN_OPTIONS = ("group", "cluster", "sampling_weights", "frequency")


@dataclass(frozen=True, slots=True, eq=False)
class Design:
    """Arrays are (n,), over all rows of the data."""

    group_column: str | None
    labels: tuple[Hashable, ...]  # Empty without groups
    group: Index
    cluster: Index | None
    weights: Array | None
    frequency: Array | None
    excluded: dict[str, Mask]  # Rows that take no part, by reason
    gaps: dict[str, Mask]  # Where each of the columns is missing


def read_design(frame: pd.DataFrame, columns: Columns, options: Options, order: Sequence[str]) -> Design:
    """`order` holds the labels of the model's group: blocks, which set the order if the data have them."""
    names = {option: name for option in DESIGN_OPTIONS if (name := getattr(options, option)) is not None}
    columns.require({name: f"{option}=" for option, name in names.items()})
    given = {option: frame[columns[name]] for option, name in names.items()}
    excluded: dict[str, Mask] = {}
    gaps = {str(column.name): column.isna().to_numpy() for column in given.values()}
    weights, frequency = (
        _weights(given[option], option) if option in given else None for option in DESIGN_OPTIONS[2:]
    )
    for reason, values in (("zero weight", weights), ("zero frequency", frequency)):
        if values is not None:
            excluded[reason] = values == 0
    if options.group_label and "group" not in given:
        raise OptionError("group_label orders the values of a column. Name that column in group=.")
    group, labels = np.zeros(len(frame), dtype=np.intp), ()
    if "group" in given:
        group, labels = _groups(given["group"], options.group_label, order)
        excluded["not in group_label"] = (group < 0) & ~gaps[str(given["group"].name)]
    cluster = pd.factorize(given["cluster"])[0] if "cluster" in given else None
    return Design(options.group, labels, group, cluster, weights, frequency, excluded, gaps)


def _weights(column: pd.Series[Any], option: str) -> Array:
    values = numbers(column)
    wrong = (values < 0) | np.isinf(values)
    if option == "frequency":
        wrong |= np.abs(values - np.round(values)) > 0
    for row in np.flatnonzero(wrong)[:1]:
        kind = "Frequencies are whole numbers" if option == "frequency" else "Weights are finite"
        raise DataError(
            f"The {option} column {column.name} holds {values[row]:g} in the row with index "
            f"{column.index[row]}. {kind} and not negative; correct it."
        )
    return values


def label_text(label: Hashable) -> str:
    """A group's label as the user would type it: 1 and 1.0 are the same group."""
    return f"{label:.15g}" if isinstance(label, float) else str(label)


def _groups(
    column: pd.Series[Any], wanted: Sequence[Hashable], order: Sequence[str]
) -> tuple[Index, tuple[Any, ...]]:
    """Number the groups as asked, or else as an ordered Categorical has them, or else as they appear."""
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)
    codes, uniques = pd.factorize(column, sort=is_ordered)
    labels = [int(x) if isinstance(x, float) and x.is_integer() else x for x in uniques.tolist()]
    found = {label_text(label): i for i, label in enumerate(labels)}
    if len(found) < len(labels):
        raise DataError(f"The group column {column.name} mixes numbers and text. Give it one type.")
    chosen = [label_text(label) for label in wanted] or (
        list(order) if set(order) == set(found) else list(found)
    )
    for text in chosen:
        if text not in found:
            advice = suggestion(text, found, f"Its values are {listing(found)}.")
            raise OptionError(f"group_label has {text!r}, but the column {column.name} does not. {advice}")
    renumbered = np.full(len(labels) + 1, -1)
    renumbered[[found[text] for text in chosen]] = np.arange(len(chosen))
    return renumbered[codes], tuple(labels[found[text]] for text in chosen)
