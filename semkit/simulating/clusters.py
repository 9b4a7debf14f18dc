"""The sizes of simulated clusters, and their covariates if those come from a fit."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Index
from semkit.arguments import is_whole
from semkit.data.sample import Cases
from semkit.errors import OptionError
from semkit.simulating.rows import Given, values_of
from semkit.twolevel.clusters import cluster_values, starts_of

MOST_ROWS = 10**9  # Of a group, and so of a cluster
# To stand for a design that is too large to take whole
_ENOUGH_CLUSTERS = 200
_ENOUGH_ROWS = 5  # Of a cluster


class Clusters(NamedTuple):
    """J clusters before anything is drawn for them."""

    sizes: Index  # (J,)
    within: Given
    between: Given

    @classmethod
    def bare(cls, sizes: Index) -> Clusters:
        return cls(sizes, Given.nothing(sizes.sum()), Given.nothing(len(sizes)))

    def copied(self, times: int) -> Clusters:
        """Return each cluster this many times in a row."""
        rows = np.split(np.arange(self.sizes.sum()), np.cumsum(self.sizes)[:-1])
        return Clusters(
            self.sizes.repeat(times),
            self.within.taken(np.concatenate([np.tile(own, times) for own in rows])),
            self.between.taken(np.arange(len(self.sizes)).repeat(times)),
        )


def _filling(sizes: Index, rows: int) -> Index:
    """Take the sizes in turn until there are this many rows. The last cluster gets what is left."""
    ends = np.cumsum(np.tile(sizes, -(-rows // sizes.sum())))
    return np.diff(np.append(ends[ends < rows], rows), prepend=0)


@dataclass(frozen=True, eq=False)
class Stated:
    """Clusters of the sizes that the user has given."""

    sizes: Index

    @property
    def fixed(self) -> list[int]:
        return []

    def laid_out(self, rows: int, generator: np.random.Generator) -> Clusters:
        if rows < self.sizes.sum():
            raise OptionError(
                f"cluster_size needs {self.sizes.sum()} rows, but n gives a group {rows}. n counts rows, "
                "not clusters: raise it."
            )
        return Clusters.bare(_filling(self.sizes, rows))

    def typical(self, count: int, most_rows: int, generator: np.random.Generator) -> Clusters:
        """Return this many clusters that stand for all."""
        return Clusters.bare(_thinned(_quantiles(self.sizes, count), most_rows))


def read_sizes(value: Any) -> Stated:
    sizes = list(value) if pd.api.types.is_list_like(value) and not isinstance(value, dict | set) else [value]
    if not sizes or not all(is_whole(size) and 0 < size <= MOST_ROWS for size in sizes):
        raise OptionError(
            f"cluster_size must be a whole number of rows from 1 to {MOST_ROWS:,}, or a list of them, "
            f"not {value!r}."
        )
    return Stated(np.array(sizes, dtype=np.intp))


@dataclass(frozen=True, eq=False)
class Fitted:
    """The J clusters of a fitted group. Each is used once before any is used again, and so are its rows.

    A design such as days 0 to 9 in every person, or a treatment given to half of the schools, is thus kept.
    """

    own: Clusters  # With the rows that have all covariates
    whole_sizes: Index  # (J,)
    stated: Stated | None

    @classmethod
    def of(cls, cases: Cases, within: list[int], between: list[int], stated: Stated | None) -> Fitted:
        """`within` and `between` are the positions of the fixed covariates that have only that level."""
        assert cases.clusters is not None
        starts, rows = starts_of(cases.clusters), values_of(cases, within)
        sizes, own = np.diff(starts, append=len(rows)), cluster_values(values_of(cases, between), starts)
        complete = ~np.isnan(rows).any(1) & ~np.isnan(own).any(1).repeat(sizes)
        counts = np.add.reduceat(complete.astype(np.intp), starts)
        if not (kept := counts > 0).any():
            return cls.of(cases, [], [], stated)
        complete_ones = Clusters(counts[kept], Given(within, rows[complete]), Given(between, own[kept]))
        return cls(complete_ones, sizes[kept], stated)

    @property
    def sizes(self) -> Index:
        return self.stated.sizes if self.stated else self.whole_sizes

    @property
    def fixed(self) -> list[int]:
        return self.own.within.at + self.own.between.at

    def laid_out(self, rows: int, generator: np.random.Generator) -> Clusters:
        fitted = len(self.whole_sizes)
        if self.stated:
            sizes = self.stated.laid_out(rows, generator).sizes
            like = _in_turn(fitted, len(sizes), generator)
        else:
            like = _in_turn(fitted, fitted * -(-rows // self.whole_sizes.sum()), generator)
            sizes = _filling(self.whole_sizes[like], rows)
        return self._like(like[: len(sizes)], sizes, generator)

    def typical(self, count: int, most_rows: int, generator: np.random.Generator) -> Clusters:
        """Return at least this many clusters: all the fitted ones equally often, if there is room."""
        fitted, room = len(self.whole_sizes), max(int(most_rows / self.sizes.mean()), count, _ENOUGH_CLUSTERS)
        like = _in_turn(fitted, min(fitted * -(-count // fitted), room), generator)
        sizes = _quantiles(self.sizes, len(like)) if self.stated else self.whole_sizes[like]
        return self._like(like, _thinned(sizes, most_rows), generator)

    def _like(self, like: Index, sizes: Index, generator: np.random.Generator) -> Clusters:
        """Return clusters of these sizes with the covariates of these fitted ones."""
        counts, within, between = self.own
        if not within.at:
            return Clusters(sizes, Given.nothing(sizes.sum()), between.taken(like))
        starts = np.cumsum(counts) - counts
        rows = [starts[j] + _in_turn(counts[j], n, generator) for j, n in zip(like, sizes, strict=True)]
        return Clusters(sizes, within.taken(np.concatenate(rows)), between.taken(like))


def _in_turn(count: int, wanted: int, generator: np.random.Generator) -> Index:
    """Return this many of the numbers below `count`, from one shuffle of them after another."""
    rounds = np.tile(np.arange(count), (-(-wanted // count), 1))
    return generator.permuted(rounds, axis=1).ravel()[:wanted]


def _quantiles(sizes: Index, count: int) -> Index:
    """Return evenly spaced quantiles of the sizes."""
    return np.sort(sizes)[((np.arange(count) + 0.5) * len(sizes) / count).astype(np.intp)]


def _thinned(sizes: Index, most_rows: int) -> Index:
    """Shrink the sizes in proportion if need be, which changes nothing for a correct model."""
    shrunk = np.ceil(sizes * min(most_rows / sizes.sum(), 1.0)).astype(np.intp)
    return np.maximum(shrunk, np.minimum(sizes, _ENOUGH_ROWS))
