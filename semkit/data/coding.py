"""Any frame as rows for a model that is already fitted: in its variables, categories and groups.

Nothing is learnt from the frame, so a row is coded alike whichever rows come with it.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Index
from semkit.data.columns import Columns, numbers
from semkit.data.definitions import read_sources
from semkit.data.design import label_text
from semkit.data.sample import Sample
from semkit.data.screening import refuse_huge
from semkit.errors import DataError
from semkit.graph.table import ParameterTable
from semkit.messages import Problem, counted, listing
from semkit.options import Options


class Codebook(NamedTuple):
    """What a fit knows of its columns."""

    variables: tuple[str, ...]
    read: tuple[str, ...]  # The variables to read; the others count as missing.
    products: Mapping[str, tuple[str, ...]]
    categories: Mapping[str, Sequence[Hashable]]
    sources: Mapping[str, int]  # Of data(), each with its model line
    groups: tuple[Hashable, ...]
    group_column: str | None
    cluster_column: str | None  # Only for a model with levels

    def without(self, names: Iterable[str]) -> Codebook:
        """Leave these variables unread, and the products that would give them away."""
        hidden = set(names)
        return self._replace(
            read=tuple(x for x in self.read if hidden.isdisjoint((x, *self.products.get(x, ()))))
        )


class CodedRows(NamedTuple):
    """All n rows of a frame, in its order."""

    values: Array  # (p, n), as Sample.variables, not centred; categories are 0, 1, ...; NaN where missing
    group: Index  # (n,), the position in Sample.groups; 0 without groups, and -1 for a row that has none
    cluster: Index | None  # (n,), -1 for a row that has none
    definitions: Mapping[str, Array]  # (n,) for each source of data()
    problems: tuple[Problem, ...]


def codebook_of(table: ParameterTable, sample: Sample, options: Options) -> Codebook:
    return Codebook(
        variables=sample.variables,
        # Auxiliary variables covary with errors by a device, which says nothing true about the factors.
        read=tuple(name for name in sample.variables if name not in options.aux),
        products={name: parts for roles in table.roles for name, parts in roles.products.items()},
        categories=sample.categories,
        sources={row.data: row.line for row in table.rows if row.data},
        groups=sample.groups,
        group_column=options.group,
        cluster_column=options.cluster if "level" in table.labels else None,
    )


def coded_rows(
    frame: pd.DataFrame, book: Codebook, *, group: int | None = None, is_fitted: bool = False
) -> CodedRows:
    """Code the frame. `group` puts all its rows in one group.

    A group or category that the fit never saw is an error, unless this is the frame that was fitted. There
    it stands in a row that the user chose to leave out, and counts as missing.
    """
    columns = Columns(frame.columns)
    parts = {x: (x,) if x in columns else book.products.get(x, (x,)) for x in book.read}
    columns.require({part: "The model" for names in parts.values() for part in names})
    values: Array = np.empty((len(book.variables), len(frame)))
    values[[name not in parts for name in book.variables]] = np.nan
    problems = []
    for name, (first, *others) in parts.items():
        row, column = values[book.variables.index(name)], frame[columns[first]]
        if first in book.categories:
            codes = _codes(column, book.categories[first], "category", strict=not is_fitted)
            row[:] = np.where(codes < 0, np.nan, codes)
            if unseen := int(((codes < 0) & column.notna().to_numpy()).sum()):
                text = f"{name} has a category that no fitted row has, in {counted(unseen, 'row')}."
                problems.append(Problem(f"{text} It counts as missing there."))
        else:
            row[:] = numbers(column)
        for part in others:
            row *= numbers(frame[columns[part]])
        refuse_huge(row, name, frame.index)
    groups = np.full(len(frame), group or 0)
    if group is None and len(book.groups) > 0:
        groups = _codes(
            _design(frame, columns, book.group_column, "group"), book.groups, "group", not is_fitted
        )
    cluster = None
    if book.cluster_column is not None:
        cluster = pd.factorize(_design(frame, columns, book.cluster_column, "cluster"))[0]
    definitions, plain = read_sources(frame, columns, book.sources)
    for name in plain:
        refuse_huge(definitions[name], name, frame.index)
    return CodedRows(values, groups, cluster, definitions, tuple(problems))


def _design(frame: pd.DataFrame, columns: Columns, name: str | None, option: str) -> pd.Series[Any]:
    if name is None:
        raise DataError("The fit has groups, but no column of them. Say whose rows these are with group=.")
    columns.require({name: f"{option}="})
    return frame[columns[name]]


def _text(label: Any) -> str:
    """True, 1, 1.0 and '1' are one label, since files and frames turn each into the others."""
    return label_text(float(label) if isinstance(label, Real | np.bool_) else label)


def _codes(column: pd.Series[Any], known: Sequence[Hashable], noun: str, strict: bool) -> Index:
    """Return each value's position among the known labels, or -1."""
    positions = {_text(label): i for i, label in enumerate(known)}
    found, labels = pd.factorize(column)
    codes = np.array([*(positions.get(_text(label), -1) for label in labels.tolist()), -1])[found]
    if strict and (unseen := (codes < 0) & (found >= 0)).any():
        row = int(unseen.argmax())
        raise DataError(
            f"{column.name} is {_text(column.iloc[row])} in the row with index {column.index[row]}, a {noun} "
            f"that the fit does not have. It has {listing(positions)}. Recode the value, or set it to NaN."
        )
    return codes
