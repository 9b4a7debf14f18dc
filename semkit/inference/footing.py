"""Restating fits so that they can be compared: with the same means, covariates and order of groups."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from semkit.data.design import label_text
from semkit.data.sample import Sample
from semkit.graph.defaults import block_parameters
from semkit.graph.table import ParameterTable, Status
from semkit.inference.analysis import Analysis
from semkit.inference.moments import MomentAnalysis, analyse
from semkit.options import Options


def on_one_footing(analyses: Sequence[MomentAnalysis]) -> list[MomentAnalysis]:
    """Return equivalent fits whose moments line up element by element, and whose likelihoods cover the same.

    If any fit models means, those that do not get free ones. If the fits differ in which covariates are
    fixed, all become random. Neither changes the degrees of freedom. Most fits come back as they are.
    """
    common = max(analyses, key=lambda analysis: bool(analysis.options.meanstructure))
    fixed = {fixed_covariates(analysis) for analysis in analyses}
    return [_restated(analysis, common, len(fixed) > 1) for analysis in analyses]


def with_means(analysis: Analysis) -> Analysis:
    """Return an equivalent fit that counts the means, as every likelihood of rows does."""
    if not isinstance(analysis, MomentAnalysis) or analysis.options.meanstructure:
        return analysis
    options = replace(analysis.options, meanstructure=True)
    return analyse(_with_free_means(analysis.table, options), analysis.sample, options, [])


def group_names(sample: Sample) -> list[str]:
    return [label_text(label) for label in sample.groups]


def group_order(sample: Sample, other: Sample) -> list[int]:
    """Return where each group of the sample is in the other."""
    return [group_names(other).index(label) for label in group_names(sample)] or [0]


def fixed_covariates(analysis: Analysis) -> frozenset[tuple[str, str, bool]]:
    """Each one's group and name, and whether it has two levels, which keeps it in the likelihood."""
    sample, table = analysis.sample, analysis.table
    labels = group_names(sample) or [""]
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
    if (order := group_order(sample, analysis.sample)) != sorted(order):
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
