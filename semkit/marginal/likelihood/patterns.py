"""Rows as the likelihood takes them: each distinct row once, with its weight."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from semkit.algebra.dense import Array, Index, Mask, where_true
from semkit.data.sample import Cases
from semkit.marginal.families import MEMBERSHIP
from semkit.marginal.likelihood.plan import Variables

_WORTH_MERGING = 0.9  # The share of rows that are distinct, above which merging gains too little


@dataclass(frozen=True, slots=True, eq=False)
class Patterns:
    """n distinct rows."""

    # Each (n,). Codes and counts are -1 where missing; normal values are centred, and NaN where missing.
    responses: Mapping[str, NDArray[Any]]
    inputs: Array  # (x, n), standardized
    weights: Array  # (n,)
    squares: Array  # (n,), the sum of its rows' squared weights, for sandwiches
    clusters: Index | None  # (n,)
    rows: Index  # The block's rows that are here
    of_rows: Index  # The pattern of each of them
    classes: int
    _gaps: dict[Sequence[str], tuple[Mask, Index]] = field(default_factory=dict)

    def take(self, names: Sequence[str], chunk: slice, batch: int = 1) -> NDArray[Any]:
        """Return the responses (1, J, n); for membership, which stands alone, (B, 1, 1)."""
        if names == (MEMBERSHIP,) and self.classes > 1:
            return (np.arange(batch) % self.classes)[:, None, None]
        return np.array([self.responses[name][chunk] for name in names])[None]

    def gaps(self, names: Sequence[str]) -> tuple[Mask, Index]:
        """Return which of these normal variables each pattern of gaps has, (P, p), and each row's pattern."""
        if names not in self._gaps:
            seen = ~np.isnan(self.take(names, slice(None))[0])
            _, first, of_rows = np.unique(_packed(seen), return_index=True, return_inverse=True)
            self._gaps[names] = seen[:, first].T, of_rows
        return self._gaps[names]

    def among(self, kept: Index, weights: Array | None = None) -> Patterns:
        """Return some patterns as rows of their own, without clusters. Their weights are by default 1."""
        weights, numbers = np.ones(len(kept)) if weights is None else weights, np.arange(len(kept))
        responses = {name: values[kept] for name, values in self.responses.items()}
        return Patterns(
            responses, self.inputs[:, kept], weights, weights, None, numbers, numbers, self.classes
        )

    def sampled(self, share: float, random: np.random.Generator) -> Patterns:
        """Return about this share of the patterns, for a likelihood alone. Heavy ones stay more often."""
        chances = np.minimum(share * self.weights / self.weights.mean(), 1.0)
        is_kept = random.random(len(chances)) < chances
        is_kept[chances.argmax()] = True
        kept = np.flatnonzero(is_kept)
        return self.among(kept, (share * self.weights / chances)[kept])

    def chunks(self, step: int) -> list[slice]:
        return [slice(start, start + step) for start in range(0, len(self.weights), step)]


def patterns_of(
    cases: Cases, names: Sequence[str], rows: Index, variables: Variables, classes: int
) -> Patterns:
    """`names` are the variables of `cases`, whose linked values are codes or counts."""
    every = len(rows) == cases.values.shape[1]

    def column(name: str) -> Array:
        i = names.index(name)
        return np.asarray(cases.values[i] if every else cases.values[i, rows])

    origin = dict(zip(names, cases.origin, strict=True))
    responses: dict[str, NDArray[Any]] = {
        name: np.fmax(column(name), -1).astype(np.int8 if family.categories else float)
        for name, family in variables.linked.items()
        if name in names
    }
    responses |= {name: column(name) + (origin[name] - centre) for name, centre in variables.normal.items()}
    inputs = [
        (column(name) + (origin[name] - centre)) / unit for name, (centre, unit) in variables.inputs.items()
    ]
    clusters = None if cases.clusters is None else cases.clusters[rows]
    of_rows = _distinct([*([] if clusters is None else [clusters]), *inputs, *responses.values()], len(rows))
    first = np.empty(of_rows.max(initial=-1) + 1, dtype=np.intp)
    first[of_rows] = np.arange(len(rows))
    kept = slice(None) if len(first) == len(rows) else first
    weights = np.ones(len(rows)) if cases.weights is None else cases.weights[rows]
    squares = weights**2 / (1.0 if cases.frequency is None else cases.frequency[rows])
    return Patterns(
        {name: values[kept] for name, values in responses.items()},
        np.reshape(inputs, (len(inputs), len(rows)))[:, kept],
        np.bincount(of_rows, weights).astype(float),
        np.bincount(of_rows, squares).astype(float),
        None if clusters is None else clusters[kept],
        rows,
        of_rows,
        classes,
    )


def by_gaps(gaps: Mask, names: Sequence[str]) -> list[tuple[list[str], Index]]:
    """Return each pattern of gaps (x, n) in x variables, as the names that it lacks, with its rows."""
    if not names:
        return [([], np.arange(gaps.shape[1]))]
    patterns, of_rows, counts = np.unique(gaps, axis=1, return_inverse=True, return_counts=True)
    rows = np.split(np.argsort(of_rows, kind="stable"), np.cumsum(counts)[:-1])
    return [([names[i] for i in where_true(x)], own) for x, own in zip(patterns.T, rows, strict=True)]


def _packed(marks: Mask) -> NDArray[np.void]:
    """One sortable value for each column of (p, n)."""
    packed = np.ascontiguousarray(np.packbits(marks, axis=0).T)
    return packed.view(f"V{packed.shape[1]}")[:, 0]


def _distinct(columns: Iterable[NDArray[Any]], count: int) -> Index:
    """Number the distinct rows as they first appear; if nearly all are distinct, number all rows."""
    key, span = np.zeros(count, dtype=np.int64), 1
    for column in columns:
        codes = column + 1 if column.dtype == np.int8 else pd.factorize(column)[0] + 1
        levels = int(codes.max(initial=0)) + 1
        if span * levels > 2**62:
            key = pd.factorize(key)[0]
            span = int(key.max()) + 1
            if span > _WORTH_MERGING * count:
                return np.arange(count)
        key, span = key * levels + codes, span * levels
    return np.asarray(pd.factorize(key)[0], dtype=np.intp)
