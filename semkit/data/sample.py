"""The sample: what estimators know of the data."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from semkit.algebra.dense import Array, Index, Mask
from semkit.messages import Problem
from semkit.polychoric.statistics import LatentStatistics

_CHUNK = 2**18  # Numbers per chunk of casewise work: small enough to stay in the processor's cache


@dataclass(frozen=True, slots=True, eq=False)
class Cases:
    """The n rows of one block, sorted by cluster if there are clusters."""

    values: Array  # (p, n), less `origin`; NaN where missing
    origin: Array  # (p,)
    weights: Array | None = None  # (n,), sampling weight times frequency; they sum to the block's N
    frequency: Array | None = None  # (n,)
    clusters: Index | None = None  # (n,), rising
    definitions: Mapping[str, Array] = field(default_factory=dict)  # (n,) for each source of data()

    @property
    def nobs(self) -> float:
        return float(self.values.shape[1] if self.frequency is None else self.frequency.sum())

    @property
    def units(self) -> int:
        """The number of independent units: clusters, or else rows."""
        return (
            self.values.shape[1]
            if self.clusters is None
            else int(np.diff(self.clusters).astype(bool).sum()) + 1
        )

    @property
    def patterns(self) -> int:
        """The number of distinct patterns of missing values."""
        return len(np.unique(np.packbits(np.isnan(self.values), axis=0), axis=1).T)

    def copies(self) -> Index:
        """Return each row's position, as many times as its frequency says."""
        rows = np.arange(self.values.shape[1])
        return rows if self.frequency is None else rows.repeat(self.frequency.astype(np.intp))

    def part(self, start: int, stop: int) -> Cases:
        """Some rows with their weights, each as a unit of its own."""
        definitions = {name: values[start:stop] for name, values in self.definitions.items()}
        weights = None if self.weights is None else self.weights[start:stop]
        return Cases(self.values[:, start:stop], self.origin, weights, definitions=definitions)

    def incomplete(self, present: Mask) -> float:
        """Return the number of rows that lack any of these variables (p,)."""
        gaps = np.isnan(self.values[present]).any(axis=0)
        return float(gaps.sum() if self.frequency is None else self.frequency @ gaps)

    def distinct(self, i: int) -> Array:
        """Return the values that a variable takes, rising."""
        values = np.unique(self.values[i][~np.isnan(self.values[i])]) + self.origin[i]
        whole = values.round()  # Centring and its undoing leave rounding error in codes.
        return np.asarray(np.where(np.abs(values - whole) < 1e-12 * abs(self.origin[i]), whole + 0.0, values))

    def pairwise_cov(self, at: Index) -> Array:
        """Each covariance of these variables is over the rows that have both."""
        values = self.values[at] - np.fmin.reduce(self.values[at], axis=1)[:, None]  # This keeps the digits.
        seen, values = 1.0 * ~np.isnan(values), np.nan_to_num(values)
        weights = 1.0 if self.weights is None else self.weights
        counts, sums = (seen * weights) @ seen.T, (values * weights) @ seen.T
        with np.errstate(all="ignore"):
            return np.asarray(((values * weights) @ values.T - sums * sums.T / counts) / (counts - 1))

    def by_unit(self, casewise: Callable[[int, int], Array], height: int) -> Iterator[Array]:
        """Yield chunks Z (height, units) with Σ ZZ' the covariance per observation of a weighted total.

        `casewise(start, stop)` returns a new array with those rows' terms of the total, unweighted.
        """
        n, step = self.values.shape[1], max(256, _CHUNK // max(height, 1))
        scale = np.full(n, self.nobs**-0.5) * (1.0 if self.weights is None else self.weights)
        if self.clusters is not None:
            scale *= np.sqrt(self.units / (self.units - 1))
        elif self.frequency is not None:  # Copies of a row are independent of each other.
            scale /= np.sqrt(self.frequency)
        carried: Array | float = 0.0
        for start in range(0, n, step):
            stop = min(start + step, n)
            terms = casewise(start, stop)
            terms *= scale[start:stop]
            if self.clusters is not None:
                ids = self.clusters[start:stop]
                terms = np.add.reduceat(terms, np.flatnonzero(np.diff(ids, prepend=-1)), axis=1)
                terms[:, 0] += carried
                runs_on = stop < n and self.clusters[stop] == ids[-1]
                carried, terms = (terms[:, -1], terms[:, :-1]) if runs_on else (0.0, terms)
            yield terms


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """p variables in G blocks. A variable that a block lacks has mean 0, variance 1 and no covariance."""

    variables: tuple[str, ...]
    groups: tuple[Hashable, ...]  # The blocks' labels; empty for a single sample
    nobs: Array  # (G,)
    mean: Array  # (G, p); zero if unknown
    cov: Array  # (G, p, p), with divisor N; with missing values, the saturated ML estimates
    coverage: Array  # (G, p, p), the share of rows that have both variables
    dropped: dict[str, float] = field(default_factory=dict)  # Rows left out, by reason
    cases: tuple[Cases, ...] = ()  # Empty for summary statistics
    part_moments: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)  # Of products' parts, (G,)
    problems: tuple[Problem, ...] = ()
    has_saturated_fit: bool = True
    given: tuple[str, ...] = ()  # The covariates that the statistics are conditional on
    categories: Mapping[str, tuple[Hashable, ...]] = field(default_factory=dict)  # Of the ordinal variables
    latent: tuple[LatentStatistics, ...] = ()  # If any is ordinal; `mean` and `cov` are then of its response
    stand_ins: tuple[Cases, ...] = ()  # For rows that were never collected; see partitions.py

    @property
    def casewise(self) -> tuple[Cases, ...]:
        """What the covariance of casewise terms is summed over."""
        return self.stand_ins or self.cases

    @property
    def total(self) -> float:
        return float(self.nobs.sum())

    @property
    def covered(self) -> Mask:
        return self.coverage > 0

    @property
    def present(self) -> Mask:
        """(G, p), whether each block has each variable."""
        return self.covered.diagonal(0, -2, -1)

    @property
    def is_covered(self) -> bool:
        """Whether every two variables of a block are observed together."""
        return bool((self.covered == (self.present[:, None] & self.present[..., None])).all())


def in_group(groups: tuple[Hashable, ...], block: int, column: str | None = None) -> str:
    """Say in a message which group is meant, if there are several. Its column tells it from other codes."""
    if not groups:
        return ""
    return f" in the group with {column} {groups[block]}" if column else f" in group {groups[block]}"
