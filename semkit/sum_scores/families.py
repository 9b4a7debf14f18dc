"""One block's `Measurement`, for each family of models."""

from dataclasses import replace
from functools import singledispatch

import numpy as np

from semkit.algebra.dense import where_true
from semkit.inference.analysis import Analysis
from semkit.inference.moments import MomentAnalysis
from semkit.inference.reliability import Measurement, Observed
from semkit.lisrel.moments import Moments
from semkit.marginal.analysis import MarginalAnalysis
from semkit.marginal.families import Cumulative, line_owners
from semkit.marginal.fitted.standardize import NodeMoments
from semkit.marginal.links import LINKS
from semkit.messages import listing
from semkit.mixture.analysis import MixtureAnalysis
from semkit.mixture.rows import by_row
from semkit.sum_scores.links import LinkSums
from semkit.sum_scores.samples import FittedMoments, LevelMoments, RowMoments
from semkit.sum_scores.thresholds import ThresholdSums
from semkit.twolevel.analysis import LevelAnalysis


@singledispatch
def measurement_of(analysis: Analysis, block: int) -> Measurement:
    """By default a family has normal variables and fits the rows, as that of data() does."""
    return _from_matrices(analysis, block, RowMoments(analysis.sample, analysis.group_of(block)))


@measurement_of.register
def _of_moments(analysis: MomentAnalysis, block: int) -> Measurement:
    model = _from_matrices(analysis, block, FittedMoments(analysis.sample, block))
    kinds = dict.fromkeys(analysis.sample.categories, "ordinal")
    return replace(model, kinds=kinds, unscaled=analysis.unscaled_factors(block))


@measurement_of.register
def _of_level(analysis: LevelAnalysis, block: int) -> Measurement:
    best = analysis.saturated.proper
    cov = np.where(analysis.data.covered[block], best.moments.cov[block], np.nan) if best.converged else None
    model = _from_matrices(analysis, block, LevelMoments(analysis.sample.variables, cov))
    if covariates := listing(dict.fromkeys(slope.covariate for slope in analysis.slopes)):
        caveat = (
            f"Omega and AVE leave out the variance that comes through the random slopes on {covariates}, as "
            "the implied moments do. For the reliability of the whole scale, fit its factors alone."
        )
        return replace(model, caveat=caveat)
    return model


@measurement_of.register
def _of_links(analysis: MarginalAnalysis, block: int) -> Measurement:
    observed = RowMoments(analysis.sample, analysis.group_of(block), list(analysis.families))
    return _from_nodes(analysis, block, observed)


@measurement_of.register
def _of_class(analysis: MixtureAnalysis, block: int) -> Measurement:
    observed = RowMoments(
        analysis.sample, 0, list(analysis.families), lambda: by_row(analysis.solution.point).posterior[block]
    )
    return _from_nodes(analysis, block, observed)


def _from_matrices(analysis: Analysis, block: int, observed: Observed) -> Measurement:
    state, implied = analysis.state, analysis.state.joint.implied
    sums = ThresholdSums(state, block)
    return Measurement(
        state, block, implied.moments.cov[block], implied.structural.cov[block], sums, observed
    )


def _from_nodes(analysis: MarginalAnalysis, block: int, observed: Observed) -> Measurement:
    state, families, layout = analysis.state, analysis.families, analysis.state.structure.layout
    # Sums need the moments of every linear predictor, and only an ordinal variable's are reported.
    as_ordinal = dict.fromkeys(families, Cumulative(LINKS["probit"], 2))
    nodes = NodeMoments(state, analysis.sample, as_ordinal, analysis.node_moments.higher)
    p, at = len(layout.observed), [layout.nodes[name] for name in layout.observed]
    responses = Moments(nodes.cov[block][np.ix_(at, at)], nodes.mean[block, at])
    curved = [layout.observed[i] for i in where_true(nodes.is_curved[block, at])]
    return Measurement(
        state,
        block,
        responses.cov,
        nodes.cov[block, p:, p:],
        LinkSums(state, block, families, responses, curved),
        observed,
        kinds=dict(analysis.options.family),
        owners=line_owners(families),
        unscaled=analysis.unscaled_factors(block),
    )
