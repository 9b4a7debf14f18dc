"""Rows of continuous variables to a sample."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Mask, outer, plus_diagonal
from semkit.data.rows import Rows, split
from semkit.data.sample import Cases, Sample, in_group
from semkit.data.saturated import improved_moments, saturated_moments
from semkit.data.screening import require_independent, require_variation
from semkit.errors import DataError
from semkit.messages import Problem, counted, listing


class Block(NamedTuple):
    """One block's part of a sample."""

    cases: Cases
    mean: Array
    cov: Array
    coverage: Array
    problems: tuple[Problem, ...] = ()
    has_saturated_fit: bool = True


def sample_from_rows(rows: Rows, missing: str | None) -> Sample:
    """Centres the rows' values in place, since a copy of a large data set would double the memory."""
    all_cases, dropped = split(rows, missing == "listwise")
    names, used = list(rows.wanted.places), rows.wanted.used()
    p = len(names)
    parts = part_moments(rows, all_cases)
    summarise = _incomplete if missing == "fiml" else _complete
    blocks = [
        summarise(
            replace(cases, values=cases.values[:p]), names, used[i, :p], in_group(rows.design.labels, i)
        )
        for i, cases in enumerate(all_cases)
    ]
    return assembled(rows, blocks, dropped, parts)


def assembled(
    rows: Rows, blocks: Sequence[Block], dropped: dict[str, float], parts: dict[str, tuple[Array, Array]]
) -> Sample:
    return Sample(
        variables=tuple(rows.wanted.places),
        groups=rows.design.labels,
        nobs=np.array([block.cases.nobs for block in blocks]),
        mean=np.array([block.mean for block in blocks]),
        cov=np.array([block.cov for block in blocks]),
        coverage=np.array([block.coverage for block in blocks]),
        dropped=dropped,
        cases=tuple(block.cases for block in blocks),
        part_moments=parts,
        problems=(*rows.problems, *(problem for block in blocks for problem in block.problems)),
        has_saturated_fit=all(block.has_saturated_fit for block in blocks),
    )


def with_blocks(sample: Sample, blocks: Sequence[Block]) -> Sample:
    """Return the sample with other rows in each block. Parts that it has no rows of keep their moments."""
    parts = dict(sample.part_moments)
    for name in parts.keys() & sample.variables:
        parts[name] = _part_moments([block.cases for block in blocks], sample.variables.index(name))
    return replace(
        sample,
        nobs=np.array([block.cases.nobs for block in blocks]),
        mean=np.array([block.mean for block in blocks]),
        cov=np.array([block.cov for block in blocks]),
        coverage=np.array([block.coverage for block in blocks]),
        cases=tuple(block.cases for block in blocks),
        part_moments=parts,
        has_saturated_fit=all(block.has_saturated_fit for block in blocks),
    )


def resummarised(sample: Sample, missing: str | None, exactly: bool = True) -> Sample:
    """Work out the moments of a sample whose cases have changed.

    Unless `exactly`, those of incomplete variables stay rough, which spares the EM algorithm.
    """
    blocks = []
    for i, (cases, used) in enumerate(zip(sample.cases, sample.present, strict=True)):
        about = sample.variables, used, in_group(sample.groups, i)
        if missing == "fiml" and not exactly:
            blocks.append(_roughly(cases, sample.mean[i], sample.cov[i], *about))
        else:
            uncentred = replace(cases, values=cases.values + cases.origin[:, None])
            blocks.append((_incomplete if missing == "fiml" else _complete)(uncentred, *about))
    return with_blocks(sample, blocks)


def _roughly(cases: Cases, mean: Array, cov: Array, names: Sequence[str], used: Mask, where: str) -> Block:
    coverage = coverage_of(cases, names, used, where)
    lowest, highest = np.fmin.reduce(cases.values, axis=1), np.fmax.reduce(cases.values, axis=1)
    require_variation(cases.origin + lowest, np.diag((highest - lowest) ** 2), names, where)
    shift, cov = improved_moments(cases, mean - cases.origin, cov)
    require_independent(cov, names, where)
    return Block(cases, cases.origin + shift, cov, coverage, has_saturated_fit=False)


def part_moments(rows: Rows, blocks: Sequence[Cases]) -> dict[str, tuple[Array, Array]]:
    """Return the mean and variance (G,) of each variable that is a part of a product."""
    moments = {}
    for i, name in enumerate(rows.wanted.with_parts):
        if any(name in parts for parts in rows.wanted.products.values()):
            moments[name] = _part_moments(blocks, i)
    return moments


def _part_moments(blocks: Sequence[Cases], i: int) -> tuple[Array, Array]:
    by_block = [available_moments(c.values[i : i + 1] + c.origin[i], c.weights) for c in blocks]
    mean, variance = np.array(by_block).T[0]
    return mean, variance


def available_moments(values: Array, weights: Array | None) -> tuple[Array, Array]:
    """Return each variable's mean and variance over the rows that have it; 0 and 1 if none has."""
    mean, variance = np.zeros(len(values)), np.ones(len(values))
    for i, column in enumerate(values):
        if (seen := ~np.isnan(column)).any():
            shares = None if weights is None else weights[seen]
            mean[i] = np.average(column[seen], weights=shares)
            variance[i] = np.average((column[seen] - mean[i]) ** 2, weights=shares)
    return mean, variance


def _require_enough(cases: Cases, variables: int, where: str) -> None:
    if cases.nobs <= variables:
        raise DataError(
            f"The data have {counted(cases.nobs, 'usable row')}{where}, too few for "
            f"{counted(variables, 'variable')}. At least {variables + 1} are needed."
        )


def _complete(cases: Cases, names: Sequence[str], used: Mask, where: str) -> Block:
    _require_enough(cases, int(used.sum()), where)
    values, weights = cases.values, cases.weights
    values[~used] = 0.0
    mean = values.mean(axis=1) if weights is None else values @ weights / cases.nobs
    values -= mean[:, None]
    weighted = values if weights is None else values * weights
    cov = plus_diagonal(weighted @ values.T / cases.nobs, 1.0 * ~used)
    require_variation(mean, cov, names, where)
    require_independent(cov, names, where)
    return Block(replace(cases, origin=mean), mean, cov, outer(1.0 * used))


def coverage_of(cases: Cases, names: Sequence[str], used: Mask, where: str) -> Array:
    """Return the share of rows that have both of each pair of variables, (p, p)."""
    seen = ~np.isnan(cases.values)
    for i in np.flatnonzero(used & ~seen.any(axis=1))[:1].tolist():
        raise DataError(f"{names[i]} has no values{where}. Leave it out of that group with group: blocks.")
    marks = seen.astype(np.float32)
    weighted = marks if cases.frequency is None else marks * cases.frequency.astype(np.float32)
    return np.asarray((weighted @ marks.T).astype(float) / cases.nobs)


def _incomplete(cases: Cases, names: Sequence[str], used: Mask, where: str) -> Block:
    _require_enough(cases, int(used.sum()), where)
    coverage = coverage_of(cases, names, used, where)
    origin, variance = available_moments(cases.values, cases.weights)
    require_variation(origin, np.diag(variance), names, where)
    cases.values[...] -= origin[:, None]
    cases = replace(cases, origin=origin)
    mean, cov, exists = saturated_moments(cases, variance, names, where)
    problems = list(_never_together(outer(1.0 * used) > np.ceil(coverage), names, where))
    if not exists:
        problems.append(
            Problem(
                f"Too few rows{where} are complete enough to estimate the saturated model, so there is no "
                "chi-square test and no fit index that rests on it. The estimates are not affected."
            )
        )
    return Block(cases, origin + mean, cov, coverage, tuple(problems), exists)


def _never_together(apart: Mask, names: Sequence[str], where: str) -> Iterator[Problem]:
    pairs = [f"{names[i]} and {names[j]}" for i, j in np.argwhere(np.triu(apart)).tolist()]
    if pairs:
        yield Problem(
            f"These variables are never observed together{where}: {listing(pairs, 'and also')}. Their "
            "covariance rests on the model alone: it has no residual and no degree of freedom, and there "
            "are no robust fit indices."
        )
