"""The population that a fit has estimated."""

import numpy as np

from semkit.algebra.dense import where_true
from semkit.errors import NoRowsError
from semkit.inference.analysis import Analysis
from semkit.inference.moments import MomentAnalysis
from semkit.simulating.clusters import Fitted, Stated
from semkit.simulating.levels import LevelPopulation, of_one_level
from semkit.simulating.population import Covariates, Population, group_of
from semkit.simulating.rows import values_of
from semkit.simulating.source import FamilySource, Source
from semkit.simulating.varying import VaryingPopulation
from semkit.twolevel.analysis import LevelAnalysis
from semkit.varying import VaryingAnalysis


def fitted_population(analysis: Analysis) -> Source:
    """For a fit of one level."""
    if isinstance(analysis, MomentAnalysis):
        return _of_moments(analysis)
    return (
        VaryingPopulation.of(analysis) if isinstance(analysis, VaryingAnalysis) else FamilySource.of(analysis)
    )


def _of_moments(analysis: MomentAnalysis) -> Population:
    state, sample, layout = analysis.state, analysis.sample, analysis.state.structure.layout
    means = state.joint.moments.mean if analysis.setting.has_means else sample.mean
    owners = layout.target[layout.thresholds]
    groups = []
    for block, values in enumerate(state.values[:, layout.thresholds]):
        thresholds = {name: values[owners == layout.nodes[name]] for name in sample.categories}
        groups.append(group_of(state, block, means[block], thresholds, _covariates(analysis, block)))
    column = analysis.options.group or "group"
    return Population.of(sample.variables, groups, sample.groups, column, sample.categories)


def _covariates(analysis: MomentAnalysis, block: int) -> Covariates | None:
    """The fixed covariates' own rows, so that a 0/1 treatment stays one."""
    sample, products = analysis.sample, analysis.table.roles[block].products
    at = [i for i in where_true(analysis.setting.fixed[block]) if sample.variables[i] not in products]
    if not at or not sample.cases:
        return None
    cases = sample.cases[block]
    values = values_of(cases, at)
    complete = ~np.isnan(values).any(1)
    if not complete.any():
        return None
    weights = None if cases.weights is None else cases.weights[complete]
    return Covariates(at, values[complete], None if weights is None else weights / weights.sum())


def fitted_levels(analysis: LevelAnalysis, sizes: Stated | None) -> LevelPopulation:
    """Without `sizes`, clusters have the fit's."""
    sample, options = analysis.sample, analysis.options
    assert options.cluster is not None
    clusters = [_clusters(analysis, group, sizes) for group in range(len(sample.nobs))]
    column = options.group or "group"
    return LevelPopulation.of(
        analysis.state, analysis.slopes, clusters, sample.groups, column, options.cluster
    )


def _clusters(analysis: LevelAnalysis, group: int, sizes: Stated | None) -> Stated | Fitted:
    roles, names = analysis.table.roles[2 * group : 2 * group + 2], analysis.sample.variables
    within, between = (
        of_one_level(own.covariates, names, own, other) if analysis.options.fixed_x else []
        for own, other in (roles, roles[::-1])
    )
    if sizes and not (within or between):
        return sizes
    try:
        return Fitted.of(analysis.sample.cases[group], within, between, sizes)
    except NoRowsError:
        if within or between:
            raise
        raise NoRowsError(
            "A saved fit holds none of its rows, and so not the sizes of its clusters. Pass cluster_size=."
        ) from None
