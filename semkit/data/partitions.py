"""A sample from the partitions of a Dask DataFrame, each summed up where it lies.

One pass gives the moments. Robust errors and tests need a second, for the products of casewise terms. Every
such term is a quadratic in the row, and so is fixed by its values at (p + 1)(p + 2)/2 points: it is the
sum of those values times Lagrange's polynomials. The pass sums the products of these polynomials.
"""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Index, Mask, inverse, outer, plus_diagonal, whitening
from semkit.data.columns import Columns, numbers
from semkit.data.design import read_design
from semkit.data.rows import Wanted
from semkit.data.sample import Cases, Sample, in_group
from semkit.data.screening import LARGEST, require_independent, require_variation
from semkit.errors import DataError, ModelError
from semkit.messages import counted, listing
from semkit.options import Options

_CHUNK = 2**21  # Numbers worked on at a time
MOST_VARIABLES = 100  # For the second pass, whose sums then take 200 MB a group


class Sums(NamedTuple):
    """Of the complete rows of one group."""

    rows: int
    mean: Array  # (v,)
    squares: Array  # About the mean, (v, v)
    gaps: Index  # (v,), the missing values
    incomplete: int


@dataclass(frozen=True, slots=True, eq=False)
class StandIns(Cases):
    """Points that stand in for a block's rows in the covariance of casewise terms."""

    root: Array | None = None  # Of the mean products of the points' polynomials
    rows: int = 0

    @property
    def units(self) -> int:
        return self.rows

    def by_unit(self, casewise: Callable[[int, int], Array], height: int) -> Iterator[Array]:
        assert self.root is not None
        yield casewise(0, len(self.root)) @ self.root


def is_partitioned(data: object) -> bool:
    return type(data).__module__.startswith("dask") and hasattr(data, "columns")


def group_labels(data: Any, options: Options, order: Sequence[str]) -> tuple[Hashable, ...]:
    """Return the groups in the order that a pandas frame would give them."""
    columns, firsts = Columns(data.columns), pd.DataFrame()
    if options.group is not None:
        columns.require({options.group: "group="})
        firsts = _reduced(data[[columns[options.group]]], pd.DataFrame.drop_duplicates, _distinct)
    design = read_design(firsts, columns, options, order)
    if options.missing != "listwise" and any(gaps.any() for gaps in design.gaps.values()):
        raise DataError(f"The column {options.group} has gaps. Fill them in, or pass missing='listwise'.")
    return design.labels


def _distinct(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([first, second]).drop_duplicates()


def sample_from_partitions(
    data: Any, wanted: Wanted, labels: tuple[Hashable, ...], options: Options
) -> Sample:
    """`options` are resolved."""
    columns, names, used = Columns(data.columns), tuple(wanted.places), wanted.used()
    if len(wanted.with_parts) > len(names):
        raise ModelError("With a Dask DataFrame, each part of a product must be in the model too.")
    parts = [(name,) if name in columns else wanted.products.get(name, (name,)) for name in names]
    columns.require(
        {part: wanted.places[name] for name, own in zip(names, parts, strict=True) for part in own}
    )
    sources = [[columns[part] for part in own] for own in parts]
    group = None if options.group is None else columns[options.group]
    data = data[list(dict.fromkeys([label for own in sources for label in own] + [group] * bool(labels)))]
    read = partial(_blocks, sources, group, labels, used)
    size, sums = _reduced(data, partial(_first_pass, read), _merged)
    nobs = np.array([float(own.rows) for own in sums])
    incomplete, gaps = sum(own.incomplete for own in sums), np.sum([own.gaps for own in sums], axis=0)
    if incomplete and options.missing != "listwise":
        where = listing(f"{name} ({count})" for name, count in zip(names, gaps, strict=True) if count)
        raise DataError(
            f"Values are missing in {counted(incomplete, 'row')}: {where}. FIML needs the rows in "
            "memory. Choose: data.compute() collects them, and missing='listwise' drops incomplete rows."
        )
    cov = np.array([_checked(own, names, used[i], in_group(labels, i)) for i, own in enumerate(sums)])
    mean = np.array([own.mean for own in sums])
    dropped = {"listwise": float(incomplete), "in no group": float(size - incomplete - nobs.sum())}
    at = {part: names.index(part) for own in wanted.products.values() for part in own}
    sample = Sample(
        names,
        labels,
        nobs,
        mean,
        cov,
        outer(1.0 * used),
        dropped={reason: count for reason, count in dropped.items() if count},
        part_moments={part: (mean[:, i], cov[:, i, i]) for part, i in at.items()},
    )
    return replace(sample, stand_ins=_stand_ins(data, read, sample)) if options.needs_rows else sample


def _reduced[Sum](data: Any, of_part: Callable[[pd.DataFrame], Sum], merge: Callable[[Sum, Sum], Sum]) -> Sum:
    """Merge the partitions' results in a tree that keeps their order, so that few are held at once."""
    import dask

    delayed: Any = dask.delayed  # type: ignore[attr-defined]
    level = [delayed(of_part)(part) for part in data.to_delayed()]
    while len(level) > 1:
        level = [reduce(delayed(merge), level[i : i + 2]) for i in range(0, len(level), 2)]
    result: Sum = level[0].compute()
    return result


def _blocks(
    sources: Sequence[Sequence[Hashable]],
    group: Hashable,
    labels: Sequence[Hashable],
    used: Mask,
    part: pd.DataFrame,
) -> list[Array]:
    """Return each group's values (v, n) in one partition; zero for a variable that its model lacks."""
    values = np.array([np.prod([numbers(part[label]) for label in own], axis=0) for own in sources])
    for row in np.flatnonzero((np.abs(values) > LARGEST).any(1)).tolist():
        raise DataError(f"The column {sources[row][0]} holds a value too large to analyse. Correct it.")
    members: list[Any] = [part[group].isin([label]).to_numpy() for label in labels] or [slice(None)]
    return [np.where(own[:, None], values[:, rows], 0.0) for own, rows in zip(used, members, strict=True)]


def _first_pass(read: Callable[[pd.DataFrame], list[Array]], part: pd.DataFrame) -> tuple[int, list[Sums]]:
    sums = []
    for values in read(part):
        missing = np.isnan(values)
        rows = values[:, ~missing.any(0)]
        mean = rows.sum(1) / max(rows.shape[1], 1)
        rows -= mean[:, None]
        sums.append(Sums(rows.shape[1], mean, rows @ rows.T, missing.sum(1), int(missing.any(0).sum())))
    return len(part), sums


def _merged(first: tuple[int, list[Sums]], second: tuple[int, list[Sums]]) -> tuple[int, list[Sums]]:
    """Squares stay about their own means, so that large means cost no precision."""
    sums = []
    for a, b in zip(first[1], second[1], strict=True):
        share, gap = b.rows / max(a.rows + b.rows, 1), b.mean - a.mean
        squares = a.squares + b.squares + a.rows * share * outer(gap)
        sums.append(
            Sums(a.rows + b.rows, a.mean + share * gap, squares, a.gaps + b.gaps, a.incomplete + b.incomplete)
        )
    return first[0] + second[0], sums


def _checked(sums: Sums, names: Sequence[str], used: Mask, where: str) -> Array:
    if sums.rows <= used.sum():
        raise DataError(
            f"The data have {counted(sums.rows, 'usable row')}{where}, too few for the variables."
        )
    cov = plus_diagonal(sums.squares / sums.rows, 1.0 * ~used)
    require_variation(sums.mean, cov, names, where)
    require_independent(cov, names, where)
    return cov


def _stand_ins(
    data: Any, read: Callable[[pd.DataFrame], list[Array]], sample: Sample
) -> tuple[StandIns, ...]:
    p = len(sample.variables)
    if p > MOST_VARIABLES:
        raise DataError(
            f"Robust errors from a Dask DataFrame take at most {MOST_VARIABLES} variables, and the model has "
            f"{p}. Use plain ML, or collect the rows with data.compute()."
        )
    # In standard, uncorrelated coordinates the points lie among the rows, which keeps the sums accurate.
    bases, unit, (i, j) = whitening(sample.cov), np.eye(p), np.triu_indices(p, 1)
    points = np.hstack([np.zeros((p, 1)), unit, -unit, unit[:, i] + unit[:, j]])
    products: Array = _reduced(data, partial(_second_pass, read, sample.mean, bases), operator.add)
    eigenvalues, vectors = np.linalg.eigh(products / sample.nobs[:, None, None])
    roots = vectors * np.sqrt(eigenvalues.clip(0))[:, None]
    return tuple(
        StandIns(inverse(basis) @ points, mean, root=root, rows=int(rows))
        for basis, mean, root, rows in zip(bases, sample.mean, roots, sample.nobs, strict=True)
    )


def _second_pass(
    read: Callable[[pd.DataFrame], list[Array]], means: Array, bases: Array, part: pd.DataFrame
) -> Array:
    products = []
    for values, mean, basis in zip(read(part), means, bases, strict=True):
        z = basis @ (values[:, ~np.isnan(values).any(0)] - mean[:, None])
        chunks = map(_lagrange, np.array_split(z, 1 + z.size * len(z) // _CHUNK, axis=1))
        products.append(sum(chunk @ chunk.T for chunk in chunks))
    return np.array(products)


def _lagrange(z: Array) -> Array:
    """Return at rows (p, n) the quadratics that are 1 at one of 0, eᵢ, -eᵢ, eᵢ + eⱼ, and 0 at the rest."""
    i, j = np.triu_indices(len(z), 1)
    others = np.vstack([z * ((z + 1) / 2 - (z.sum(0) - z)), z * (z - 1) / 2, z[i] * z[j]])
    return np.vstack([1 - others.sum(0), others])
