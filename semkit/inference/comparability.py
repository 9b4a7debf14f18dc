"""Whether two fits describe the same data in the same way, and how to put them on one footing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from semkit.algebra.dense import Array, any_along, diagonal, outer
from semkit.data.design import label_text
from semkit.data.sample import Cases, Sample, in_group
from semkit.graph.defaults import block_parameters
from semkit.graph.table import ParameterTable, Status
from semkit.inference.analysis import Analysis
from semkit.inference.moments import MomentAnalysis, analyse
from semkit.messages import counted, listing
from semkit.options import Options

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
    if set(_labels(a)) != set(_labels(b)):
        yield f"their groups are {listing(a.groups)} against {listing(b.groups)}. Use the same group=."
    if unshared := sorted(set(a.variables) ^ set(b.variables)):
        yield (
            f"only one of them has {listing(unshared)}. Keep every observed variable in both models, "
            "and fix the paths that you mean to drop at 0."
        )
    if unshared := sorted(_ordinal(first) ^ _ordinal(second)):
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
    a, b = first.sample, second.sample
    order = [b.variables.index(name) for name in a.variables]
    has_means = all(fit.sample.cases or fit.options.meanstructure for fit in (first, second))
    for i, j in enumerate(_block_order(a, b)):
        where = in_group(a.groups, i)
        if a.nobs[i] != b.nobs[j]:
            yield f"they use {a.nobs[i]:.12g} against {counted(b.nobs[j], 'row')}{where}. Use the same rows."
        sd = np.sqrt(diagonal(a.cov[i]))
        gaps = np.abs(a.cov[i] - b.cov[j][np.ix_(order, order)]) / outer(sd)
        gaps += np.diag(np.abs(_levels(a, i) - _levels(b, j)[order]) / sd * has_means)
        if gaps.max() > _SAME:
            differs = diagonal(gaps) > _SAME if diagonal(gaps).max() > _SAME else gaps.max(0) > _SAME
            yield (
                f"they use equally many rows{where}, but not the same rows, values or weights: "
                f"{listing(np.array(a.variables)[differs])} differ. Fit both to the same data."
            )
        if a.cases and b.cases and first.options.cluster and a.cases[i].units != b.cases[j].units:
            yield f"they have {a.cases[i].units} against {b.cases[j].units} clusters{where}. Use the same."


def likelihood_mismatches(first: Analysis, second: Analysis) -> Iterator[str]:
    """Yield why two log-likelihoods are not of the same data, for fits that have no other mismatch."""
    a, b = first.sample, second.sample
    for fit in (first, second):
        if "logl" not in fit.measures or not fit.sample.cases:
            yield f"the {fit.options.estimator} fit has no likelihood of rows. Fit both to the rows by ML."
    if unshared := sorted(set(dict(first.options.family)) ^ set(dict(second.options.family))):
        yield (
            f"only one of them takes {listing(unshared)} as normal, and a density does not compare with a "
            "probability. Use the same family=."
        )
    if unshared := sorted({name for _, name, _ in _fixed_covariates(first) ^ _fixed_covariates(second)}):
        yield (
            f"only one of the likelihoods is conditional on {listing(unshared)}. Give it the same part in "
            "both models, and fix the paths that you mean to drop at 0."
        )
    if len({"scaling_factor_h0" in fit.measures for fit in (first, second)}) > 1:
        yield "only one of them has robust errors with a scaling factor. Use the same se= or estimator."
    order = [b.variables.index(name) for name in a.variables]
    for i, j in enumerate(_block_order(a, b)):
        where = in_group(a.groups, i)
        if a.nobs[i] != b.nobs[j]:
            yield f"they use {a.nobs[i]:.12g} against {counted(b.nobs[j], 'row')}{where}. Use the same rows."
        unit = np.sqrt(np.abs(diagonal(a.cov[i]))) + (diagonal(a.cov[i]) == 0)
        own = _raw_products(a.cases[i], list(range(len(order))), a.mean[i], unit)
        gaps = np.abs(own - _raw_products(b.cases[j], order, a.mean[i], unit)) > _SAME
        if gaps.any():
            alone = gaps.diagonal()[1:] | gaps[0, 1:]
            differs = np.where(alone.any(), alone, any_along(gaps, 0)[1:]).reshape(2, -1).any(0)
            yield (
                f"they use equally many rows{where}, but not the same rows, values or weights: "
                f"{listing(np.array(a.variables)[differs])} differ. Fit both to the same data."
            )
        if first.options.cluster and a.cases[i].units != b.cases[j].units:
            yield f"they have {a.cases[i].units} against {b.cases[j].units} clusters{where}. Use the same."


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


def with_means(analysis: Analysis) -> Analysis:
    """Return an equivalent fit that counts the means, as every likelihood of rows does."""
    if not isinstance(analysis, MomentAnalysis) or analysis.options.meanstructure:
        return analysis
    options = replace(analysis.options, meanstructure=True)
    return analyse(_with_free_means(analysis.table, options), analysis.sample, options, [])


def _labels(sample: Sample) -> list[str]:
    return [label_text(label) for label in sample.groups]


def _ordinal(analysis: Analysis) -> set[str]:
    return set(analysis.sample.categories)


def _block_order(sample: Sample, other: Sample) -> list[int]:
    """Return where each block of the sample is in the other."""
    return [_labels(other).index(label) for label in _labels(sample)] or [0]


def _levels(sample: Sample, block: int) -> Array:
    """Return the means (p,) of the values themselves, which the moments of ordinal variables do not show."""
    if not sample.cases:
        return np.asarray(sample.mean[block])
    cases = sample.cases[block]
    seen = ~np.isnan(cases.values)
    weights = seen * (1.0 if cases.weights is None else cases.weights)
    totals = np.nansum(cases.values * weights, axis=1)
    return np.asarray(cases.origin + totals / np.maximum(weights.sum(axis=1), np.finfo(float).tiny))


def on_one_footing(analyses: Sequence[MomentAnalysis]) -> list[MomentAnalysis]:
    """Return equivalent fits whose moments line up element by element, and whose likelihoods cover the same.

    If any fit models means, those that do not get free ones. If the fits differ in which covariates are
    fixed, all become random. Neither changes the degrees of freedom. Most fits come back as they are.
    """
    common = max(analyses, key=lambda analysis: bool(analysis.options.meanstructure))
    fixed = {_fixed_covariates(analysis) for analysis in analyses}
    return [_restated(analysis, common, len(fixed) > 1) for analysis in analyses]


def _fixed_covariates(analysis: Analysis) -> frozenset[tuple[str, str, bool]]:
    """Each one's group and name, and whether it has two levels, which keeps it in the likelihood."""
    sample, table = analysis.sample, analysis.table
    labels = _labels(sample) or [""]
    size = len(table.roles) // len(labels)  # A group has a block for each level or class.
    found = set()
    for block, i in np.argwhere(analysis.setting.fixed).tolist():
        group, name = block // size, sample.variables[i]
        is_everywhere = all(name in roles.observed for roles in table.roles[group * size :][:size])
        found.add((labels[group], name, is_everywhere and "level" in table.labels))
    return frozenset(found)


def _restated(analysis: MomentAnalysis, common: MomentAnalysis, random_covariates: bool) -> MomentAnalysis:
    table, options, sample = analysis.table, analysis.options, common.sample
    if common.options.meanstructure and not options.meanstructure:
        options = replace(options, meanstructure=True)
        table = _with_free_means(table, options)
    if random_covariates and analysis.setting.fixed.any():
        options = replace(options, fixed_x=False, conditional_x=False)
        table = _with_random_covariates(table)
    if (order := _block_order(sample, analysis.sample)) != sorted(order):
        rows = tuple(row._replace(block=order.index(row.block)) for row in table.rows)
        table = replace(
            table, rows=rows, roles=tuple(table.roles[i] for i in order), labels={"group": sample.groups}
        )
    if table is analysis.table and analysis.sample.variables == sample.variables:
        return analysis
    return analysis.restated(table, sample, options)


def _with_free_means(table: ParameterTable, options: Options) -> ParameterTable:
    defaults = (block_parameters([], roles, options, block) for block, roles in enumerate(table.roles))
    rows = (*table.rows, *(row for block in defaults for row in block if row.op == "~1"))
    leaders = (*table.leaders, *range(len(table.rows), len(rows)))
    return replace(table, rows=rows, leaders=leaders, has_means=True)


def _with_random_covariates(table: ParameterTable) -> ParameterTable:
    rows = tuple(
        row._replace(status=Status.FREE)
        if row.status is Status.SAMPLE and row.lhs in table.roles[row.block].covariates
        else row
        for row in table.rows
    )
    return replace(table, rows=rows)
