"""Whether two fits describe the same data in the same way."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from semkit.algebra.dense import Array, Mask, any_along, diagonal, outer
from semkit.data.sample import Cases, Sample, in_group
from semkit.inference.analysis import Analysis
from semkit.inference.footing import fixed_covariates, group_names, group_order
from semkit.inference.moments import MomentAnalysis
from semkit.messages import counted, listing

_ROWS = 2**12
_SAME = 1e-6  # In standard deviations; with missing values, moments are only as exact as EM leaves them.


def method_mismatches(first: Analysis, second: Analysis, by_likelihood: bool = False) -> Iterator[str]:
    """Yield how the variables, groups, number of rows or estimation differ, each with a remedy.

    Fits that are compared `by_likelihood` may have maximised it by different estimators.
    """
    a, b = first.sample, second.sample
    if len(a.nobs) != len(b.nobs):
        yield (
            f"they have {len(a.nobs)} against {counted(len(b.nobs), 'group')}. Fit both with the same "
            "group=; to ignore the groups, hold all parameters equal with group_equal='all'."
        )
    if set(group_names(a)) != set(group_names(b)):
        yield f"their groups are {listing(a.groups)} against {listing(b.groups)}. Use the same group=."
    if unshared := sorted(set(a.variables) ^ set(b.variables)):
        yield (
            f"only one of them has {listing(unshared)}. Keep every observed variable in both models, "
            "and fix the paths that you mean to drop at 0."
        )
    if unshared := sorted(set(a.categories) ^ set(b.categories)):
        yield f"only one of them takes {listing(unshared)} as ordinal. Use the same ordered=."
    if unshared := sorted(set(a.given) ^ set(b.given)):
        yield f"only one of them is conditional on {listing(unshared)}. Fit both with conditional_x=False."
    # On the same complete rows, every treatment of missing values comes to the same thing.
    has_gaps = a.total != b.total or any((s.coverage[s.covered] < 1 - _SAME).any() for s in (a, b))
    rows = f"{a.total:.12g} against {counted(b.total, 'row')}"
    design = ("likelihood", "sampling_weights", "frequency", "cluster", "missing")
    for name in design if by_likelihood else ("estimator", *design):
        x, y = (getattr(fit.options, name) for fit in (first, second))
        if x != y and {x, y} != {None, "normal"} and (name != "missing" or has_gaps):
            consequence = f" ({rows})" if a.total != b.total else ""
            yield f"they have {name}={x!r} against {name}={y!r}{consequence}. Use the same in both."
    if a.total != b.total:
        yield f"they use {rows}. Fit both to the same rows."


def data_mismatches(first: MomentAnalysis, second: MomentAnalysis) -> Iterator[str]:
    """Yield where the rows differ, for fits that have no other mismatch. Their order does not matter."""
    has_means = all(fit.sample.cases or fit.options.meanstructure for fit in (first, second))
    return _row_mismatches(first, second, partial(_differ_in_moments, has_means=has_means))


def likelihood_mismatches(first: Analysis, second: Analysis) -> Iterator[str]:
    """Yield why two log-likelihoods are not of the same data, for fits that have no other mismatch."""
    for fit in (first, second):
        if "logl" not in fit.measures or not fit.sample.cases:
            yield f"the {fit.options.estimator} fit has no likelihood of rows. Fit both to the rows by ML."
    if unshared := sorted(set(dict(first.options.family)) ^ set(dict(second.options.family))):
        yield (
            f"only one of them takes {listing(unshared)} as normal, and a density does not compare with a "
            "probability. Use the same family=."
        )
    if unshared := sorted({name for _, name, _ in fixed_covariates(first) ^ fixed_covariates(second)}):
        yield (
            f"only one of the likelihoods is conditional on {listing(unshared)}. Give it the same part in "
            "both models, and fix the paths that you mean to drop at 0."
        )
    if len({"scaling_factor_h0" in fit.measures for fit in (first, second)}) > 1:
        yield "only one of them has robust errors with a scaling factor. Use the same se= or estimator."
    yield from _row_mismatches(first, second, _differ_in_rows)


def _row_mismatches(
    first: Analysis, second: Analysis, differ: Callable[[Sample, int, Sample, int], Mask]
) -> Iterator[str]:
    """`differ` marks the variables (p,) in which a group of one sample is unlike that group of the other."""
    a, b = first.sample, second.sample
    for i, j in enumerate(group_order(a, b)):
        where = in_group(a.groups, i)
        if a.nobs[i] != b.nobs[j]:
            yield f"they use {a.nobs[i]:.12g} against {counted(b.nobs[j], 'row')}{where}. Use the same rows."
        if (differs := differ(a, i, b, j)).any():
            yield (
                f"they use equally many rows{where}, but not the same rows, values or weights: "
                f"{listing(np.array(a.variables)[differs])} differ. Fit both to the same data."
            )
        if a.cases and b.cases and first.options.cluster and a.cases[i].units != b.cases[j].units:
            yield f"they have {a.cases[i].units} against {b.cases[j].units} clusters{where}. Use the same."


def _differ_in_moments(a: Sample, i: int, b: Sample, j: int, has_means: bool) -> Mask:
    order = [b.variables.index(name) for name in a.variables]
    sd = np.sqrt(diagonal(a.cov[i]))
    gaps = np.abs(a.cov[i] - b.cov[j][np.ix_(order, order)]) / outer(sd)
    gaps += np.diag(np.abs(_levels(a, i) - _levels(b, j)[order]) / sd * has_means)
    # A variable that differs on its own spoils its covariances with all the others.
    alone = diagonal(gaps) > _SAME
    return alone if alone.any() else any_along(gaps > _SAME, 0)


def _differ_in_rows(a: Sample, i: int, b: Sample, j: int) -> Mask:
    order = [b.variables.index(name) for name in a.variables]
    unit = np.sqrt(np.abs(diagonal(a.cov[i]))) + (diagonal(a.cov[i]) == 0)
    own = _raw_products(a.cases[i], list(range(len(order))), a.mean[i], unit)
    gaps = np.abs(own - _raw_products(b.cases[j], order, a.mean[i], unit)) > _SAME
    alone = gaps.diagonal()[1:] | gaps[0, 1:]
    return any_along((alone if alone.any() else any_along(gaps, 0)[1:]).reshape(2, -1), 0)


def _raw_products(cases: Cases, order: list[int], centre: Array, unit: Array) -> Array:
    """The mean products of 1, the values and the marks of their gaps, (1 + 2p, 1 + 2p).

    Families summarise incomplete rows in different ways, so their own moments would not do.
    """
    count, total = cases.values.shape[1], np.zeros((1 + 2 * len(order),) * 2)
    weights = np.ones(count) if cases.weights is None else cases.weights
    for rows in (slice(start, start + _ROWS) for start in range(0, count, _ROWS)):
        values = (cases.values[order, rows] + (cases.origin[order] - centre)[:, None]) / unit[:, None]
        terms = np.vstack([np.ones(values.shape[1]), np.nan_to_num(values), np.isnan(values)])
        total += terms * weights[rows] @ terms.T
    return np.asarray(total / weights.sum())


def _levels(sample: Sample, block: int) -> Array:
    """Return the means (p,) of the values themselves, which the moments of ordinal variables do not show."""
    if not sample.cases:
        return np.asarray(sample.mean[block])
    cases = sample.cases[block]
    seen = ~np.isnan(cases.values)
    weights = seen * (1.0 if cases.weights is None else cases.weights)
    totals = np.nansum(cases.values * weights, axis=1)
    return np.asarray(cases.origin + totals / np.maximum(weights.sum(axis=1), np.finfo(float).tiny))
