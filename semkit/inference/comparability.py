"""Whether two fits describe the same data in the same way, and how to put them on one footing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from semkit.algebra.dense import Array, diagonal, outer
from semkit.data.design import label_text
from semkit.data.sample import Sample, in_group
from semkit.graph.defaults import block_parameters
from semkit.graph.table import ParameterTable, Status
from semkit.inference.moments import MomentAnalysis, analyse
from semkit.messages import counted, listing
from semkit.options import Options

_SAME = 1e-6  # In standard deviations; with missing values, moments are only as exact as EM leaves them.


def method_mismatches(first: MomentAnalysis, second: MomentAnalysis) -> Iterator[str]:
    """Yield how the variables, groups, number of rows or estimation differ, each with a remedy."""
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
    for name in ("estimator", "likelihood", "sampling_weights", "frequency", "cluster", "missing"):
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


def _labels(sample: Sample) -> list[str]:
    return [label_text(label) for label in sample.groups]


def _ordinal(analysis: MomentAnalysis) -> set[str]:
    return {name for roles in analysis.table.roles for name in roles.thresholds}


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


def _fixed_covariates(analysis: MomentAnalysis) -> frozenset[tuple[str, str]]:
    sample = analysis.sample
    labels = _labels(sample) or [""]
    return frozenset((labels[g], sample.variables[i]) for g, i in np.argwhere(analysis.setting.fixed))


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
    return analyse(table, sample, options, [])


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
