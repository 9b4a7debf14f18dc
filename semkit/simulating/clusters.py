"""The sizes of simulated clusters, and their covariates if those come from a fit."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Index
from semkit.arguments import is_whole
from semkit.data.sample import Cases
from semkit.errors import OptionError
from semkit.simulating.rows import values_of
from semkit.twolevel.clusters import cluster_values, starts_of


class Given(NamedTuple):
    """Values of the variables at these positions, for each row or for each cluster."""

    at: list[int]
    values: Array  # (·, x)


class Clusters(NamedTuple):
    """J clusters before anything is drawn for them."""

    sizes: Index  # (J,)
    within: Given
    between: Given

    @classmethod
    def bare(cls, sizes: Index) -> Clusters:
        return cls(sizes, Given([], np.empty((0, 0))), Given([], np.empty((0, 0))))


def _filling(sizes: Index, rows: int) -> Index:
    """Take the sizes in turn until there are this many rows. The last cluster gets what is left."""
    ends = np.cumsum(np.tile(sizes, -(-rows // sizes.sum())))
    return np.diff(np.append(ends[ends < rows], rows), prepend=0)


@dataclass(frozen=True, eq=False)
class Stated:
    """Clusters of the sizes that the user has given."""

    sizes: Index

    def laid_out(self, rows: int, generator: np.random.Generator) -> Clusters:
        if rows < self.sizes.sum():
            raise OptionError(
                f"cluster_size needs {self.sizes.sum()} rows, but n gives a group {rows}. n counts rows, "
                "not clusters: raise it."
            )
        return Clusters.bare(_filling(self.sizes, rows))


def read_sizes(value: Any) -> Stated:
    sizes = list(value) if pd.api.types.is_list_like(value) and not isinstance(value, dict | set) else [value]
    if not sizes or not all(is_whole(size) and size > 0 for size in sizes):
        raise OptionError(f"cluster_size must be a whole number of rows, or a list of them, not {value!r}.")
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

    def laid_out(self, rows: int, generator: np.random.Generator) -> Clusters:
        counts, within, between = self.own
        if self.stated:
            sizes = self.stated.laid_out(rows, generator).sizes
            like = _in_turn(len(counts), len(sizes), generator)
        else:
            like = _in_turn(len(counts), len(counts) * -(-rows // self.whole_sizes.sum()), generator)
            sizes = _filling(self.whole_sizes[like], rows)
            like = like[: len(sizes)]
        if within.at:
            starts = np.cumsum(counts) - counts
            taken = [starts[j] + _in_turn(counts[j], n, generator) for j, n in zip(like, sizes, strict=True)]
            within = Given(within.at, within.values[np.concatenate(taken)])
        return Clusters(sizes, within, Given(between.at, between.values[like]))


def _in_turn(count: int, wanted: int, generator: np.random.Generator) -> Index:
    """Return this many of the numbers below `count`, from one shuffle of them after another."""
    rounds = np.tile(np.arange(count), (-(-wanted // count), 1))
    return generator.permuted(rounds, axis=1).ravel()[:wanted]


def typical_sizes(sizes: Index, count: int) -> Index:
    """Return evenly spaced quantiles of the sizes."""
    return np.sort(sizes)[((np.arange(count) + 0.5) * len(sizes) / count).astype(np.intp)]
