"""What is resampled: rows or clusters, within groups. A draw is a count for each unit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from semkit.algebra.dense import Index
from semkit.data.sample import Cases, Sample, in_group
from semkit.errors import DataError

MOST_FOLDS = 200  # With more cases than this, the jackknife leaves out several at a time.


class Fold(NamedTuple):
    """What one refit of the jackknife leaves out."""

    stratum: int
    units: Index


@dataclass(frozen=True, slots=True, eq=False)
class Units:
    """U independent units, in strata that keep their sizes."""

    copies: Index  # (U,), how many cases each stands for: its frequency, or 1
    strata: tuple[Index, ...]
    of_rows: tuple[Index, ...]  # For each block, its rows' units

    @classmethod
    def of(cls, sample: Sample) -> Self:
        if sample.cases[0].clusters is not None:
            return cls._of_clusters([np.asarray(cases.clusters) for cases in sample.cases])
        copies = [np.ones(c.values.shape[1]) if c.frequency is None else c.frequency for c in sample.cases]
        ends = np.cumsum([len(part) for part in copies])
        rows = tuple(np.split(np.arange(ends[-1]), ends[:-1]))
        return cls(np.concatenate(copies).astype(np.intp), rows, rows)

    @classmethod
    def _of_clusters(cls, clusters: Sequence[Index]) -> Self:
        labels = np.unique(np.concatenate(clusters))
        of_rows = tuple(np.searchsorted(labels, ids) for ids in clusters)
        strata = tuple(np.unique(units) for units in of_rows)
        if sum(map(len, strata)) > len(labels):  # A cluster with rows in several groups ties them together.
            strata = (np.arange(len(labels)),)
        return cls(np.ones(len(labels), np.intp), strata, of_rows)

    def drawn(self, draws: range, generator: np.random.Generator) -> Index:
        """Return the counts (B, U) of draws with replacement."""
        counts = np.empty((len(draws), len(self.copies)), np.intp)
        for units in self.strata:
            total = self.copies[units].sum()
            counts[:, units] = generator.multinomial(total, self.copies[units] / total, len(draws))
        return counts

    def folds(self, generator: np.random.Generator) -> list[Fold]:
        """Split each stratum's cases at random, into a share of the folds that goes with its size."""
        folds = []
        for stratum, units in enumerate(self.strata):
            cases = generator.permutation(np.repeat(units, self.copies[units]))
            number = min(len(cases), max(10, MOST_FOLDS * len(cases) // int(self.copies.sum())))
            folds += [Fold(stratum, part) for part in np.array_split(cases, number)]
        return folds

    def without(self, folds: Sequence[Fold], _: np.random.Generator) -> Index:
        """Return the counts (B, U) that each fold leaves."""
        return np.array([self.copies - np.bincount(fold.units, minlength=len(self.copies)) for fold in folds])

    def resampled(self, sample: Sample, counts: Index) -> Sample:
        """Return the sample with one draw's cases, and its moments as they were."""
        blocks = []
        for block, (cases, units) in enumerate(zip(sample.cases, self.of_rows, strict=True)):
            if not counts[units].any():
                raise DataError(f"There are no rows{in_group(sample.groups, block)}.")
            blocks.append(_taken(cases, units, counts))
        return replace(sample, cases=tuple(blocks), nobs=np.array([cases.nobs for cases in blocks]))


def _taken(cases: Cases, units: Index, counts: Index) -> Cases:
    """Rows are repeated, unless they have frequencies to change. Each copy of a cluster is a new one."""
    times, clusters, weights, frequency = counts[units], None, cases.weights, cases.frequency
    if frequency is not None and weights is not None and cases.clusters is None:
        rows = np.flatnonzero(times)
        frequency, weights = 1.0 * times, weights * times / frequency
    else:
        rows = np.repeat(np.arange(len(units)), times)
    if cases.clusters is not None:
        copy = np.arange(len(rows)) - (times.cumsum() - times)[rows]
        clusters = (counts.cumsum() - counts)[units[rows]] + copy
        order = np.argsort(clusters, kind="stable")
        rows, clusters = rows[order], clusters[order]
    taken = replace(
        cases,
        values=cases.values.take(rows, axis=1),
        frequency=None if frequency is None else frequency[rows],
        clusters=clusters,
        definitions={source: column[rows] for source, column in cases.definitions.items()},
    )
    if weights is None:
        return taken
    return replace(taken, weights=weights[rows] * (taken.nobs / weights[rows].sum()))
