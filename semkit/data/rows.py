"""The model's variables as rows of numbers, split into blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Index, Mask, any_along
from semkit.data.categories import ranks
from semkit.data.columns import Columns, numbers
from semkit.data.design import Design
from semkit.data.labels import label_problems
from semkit.data.sample import Cases, in_group
from semkit.data.screening import screen
from semkit.errors import DataError
from semkit.messages import Problem, counted, listing


class Wanted(NamedTuple):
    """The variables that a model needs."""

    places: Mapping[str, str]  # Each observed variable, and where the user names it
    products: Mapping[str, tuple[str, ...]]
    blocks: Sequence[Sequence[str]]  # The variables of each block
    ordinal: tuple[str, ...] = ()

    @property
    def with_parts(self) -> dict[str, str]:
        """The variables, then the parts of products that are not variables themselves."""
        parts = {part: self.places[name] for name, parts in self.products.items() for part in parts}
        return {**self.places, **{part: place for part, place in parts.items() if part not in self.places}}

    def used(self) -> Mask:
        """Return (G, p): whether each block has each of `with_parts`."""
        names = list(self.with_parts)
        needs = [
            {*block, *(part for x in block for part in self.products.get(x, ()))} for block in self.blocks
        ]
        return np.array([[name in needed for name in names] for needed in needs])


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    wanted: Wanted
    design: Design
    values: Array  # (p, n), NaN where missing, and where the row's block lacks the variable
    excluded: dict[str, Mask]  # Rows that take no part, by reason
    incomplete: Mask  # (n,)
    gaps: dict[str, int]  # The number of missing values in each variable that has any
    problems: tuple[Problem, ...]

    def describe_gaps(self) -> str:
        where = listing(f"{name} ({count})" for name, count in self.gaps.items())
        return f"Values are missing in {counted(self.incomplete.sum(), 'row')}: {where}." if self.gaps else ""


def read_rows(frame: pd.DataFrame, columns: Columns, wanted: Wanted, design: Design) -> Rows:
    places = wanted.with_parts
    computed = {name: parts for name, parts in wanted.products.items() if name not in columns}
    columns.require({name: place for name, place in places.items() if name not in computed})
    if not len(frame):
        raise DataError("The data have no rows.")
    values: Array = np.empty((len(places), len(frame)))
    for row, name in zip(values, places, strict=True):
        first, *others = computed.get(name, (name,))
        row[:] = (ranks if first in wanted.ordinal else numbers)(frame[columns[first]])
        for part in others:
            row *= numbers(frame[columns[part]])
    problems = screen(values, list(places), frame.index)
    problems += label_problems(frame, values, list(places), wanted.ordinal)
    used = wanted.used()
    missing = np.isnan(values)
    if not used.all():
        unused = ~used[design.group].T
        values[unused], missing[unused] = np.nan, False
    incomplete = any_along(missing, 0)
    excluded, gaps = dict(design.excluded), {}
    if incomplete.any():
        excluded["no values"] = ~any_along(~np.isnan(values[: len(wanted.places)]), 0)
        incomplete &= ~np.any(list(excluded.values()), axis=0)
        counts = missing[:, incomplete].sum(axis=1).tolist()
        gaps = {name: count for name, count in zip(places, counts, strict=True) if count}
    return Rows(wanted, design, values, excluded, incomplete, gaps, tuple(problems))


def _kept(rows: Rows, listwise: bool) -> tuple[Mask, dict[str, float]]:
    """Return the rows (n,) that take part, and the number dropped for each reason: the first that applies."""
    design = rows.design
    kept = np.ones(rows.values.shape[1], dtype=bool)
    dropped = {}
    unplaced = {f"no {name}": gaps for name, gaps in design.gaps.items()}
    reasons = rows.excluded | unplaced | ({"listwise": rows.incomplete} if listwise else {})
    for reason, mask in reasons.items():
        lost = kept & mask
        if reason in unplaced and lost.any() and not listwise:
            raise DataError(
                f"The column {reason.removeprefix('no ')} is missing in {counted(lost.sum(), 'row')}. "
                "Fill it in, or pass missing='listwise' to drop incomplete rows."
            )
        if count := float(lost.sum() if design.frequency is None else np.nansum(design.frequency[lost])):
            dropped[reason] = count
        kept &= ~mask
    return kept, dropped


def split(rows: Rows, listwise: bool) -> tuple[list[Cases], dict[str, float]]:
    """Return each block's cases, not yet centred, and the number of rows dropped for each reason."""
    design = rows.design
    kept, dropped = _kept(rows, listwise)
    order = np.flatnonzero(kept)
    if design.labels or design.cluster is not None:
        keys = [key[order] for key in (design.cluster, design.group) if key is not None]
        order = order[np.lexsort(keys)]
    in_place = len(order) == len(kept) and bool((np.diff(order) > 0).all())
    values = rows.values if in_place else rows.values.take(order, axis=1)
    bounds = np.searchsorted(design.group[order], np.arange(max(len(design.labels), 1) + 1)).tolist()
    blocks = []
    for block, (start, stop) in enumerate(pairwise(bounds)):
        if start == stop:
            reasons = listing(f"{count:.0f} for {reason!r}" for reason, count in dropped.items())
            raise DataError(f"No rows are left{in_group(design.labels, block)}. Dropped: {reasons}.")
        blocks.append(_cases(values[:, start:stop], design, order[start:stop]))
        if design.cluster is not None and blocks[-1].units < 2:
            raise DataError(f"There is only one cluster{in_group(design.labels, block)}. Remove cluster=.")
    return blocks, dropped


def _cases(values: Array, design: Design, rows: Index) -> Cases:
    frequency = None if design.frequency is None else design.frequency[rows]
    weights = frequency
    if design.weights is not None:
        counts = np.ones(len(rows)) if frequency is None else frequency
        weights = design.weights[rows] / design.weights[rows].max() * counts
        weights *= counts.sum() / weights.sum()
    clusters = None if design.cluster is None else design.cluster[rows]
    return Cases(values, np.zeros(len(values)), weights, frequency, clusters)
