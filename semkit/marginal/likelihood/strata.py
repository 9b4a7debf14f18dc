"""Deals rows out to plans. Within a group, rows differ in plan only by which observed mediators they lack."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import networkx as nx
import numpy as np

from semkit.algebra.dense import Index
from semkit.data.sample import Cases, Sample
from semkit.errors import DataError, ModelError
from semkit.graph.paths import Roles
from semkit.limits import MOST_DEPTH, MOST_STRATA
from semkit.lisrel.structure import Structure
from semkit.marginal.families import Family
from semkit.marginal.likelihood.patterns import by_gaps, patterns_of
from semkit.marginal.likelihood.plan import Plan, Variables, plan_of
from semkit.marginal.likelihood.reduced import Standard
from semkit.marginal.likelihood.sweep import Stratum
from semkit.messages import listing


def strata_of(
    structure: Structure, families: Mapping[str, Family], sample: Sample, cases: Sequence[Cases]
) -> tuple[Stratum, ...]:
    """`cases` are each group's rows: the sample's own, or others in its variables."""
    classes = len(structure.table.roles) // len(cases)
    return tuple(
        stratum
        for group, own in enumerate(cases)
        if own.values.shape[1]
        for stratum in _strata(structure, families, sample, own, group, classes)
    )


def mediators(roles: Roles) -> list[str]:
    """The modelled observed variables whose values a link or a latent product needs."""
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_edges_from((x, y) for y, names in roles.predictors.items() for x in names)
    graph.add_edges_from((part, name) for name, parts in roles.products.items() for part in parts)
    modelled = [
        name
        for name in roles.observed
        if name in graph and graph.out_degree(name) and name not in roles.covariates
    ]
    if not modelled and not roles.products:
        return []
    graph.add_edges_from((factor, y) for factor, names in roles.indicators.items() for y in names)
    ends = {*roles.linked, *(name for name in roles.products if name in roles.latent)}
    found = [
        name for name in modelled if name in roles.linked or not ends.isdisjoint(nx.descendants(graph, name))
    ]
    for loop in nx.strongly_connected_components(graph):
        if len(loop) > 1 and not loop.isdisjoint((*found, *roles.products)):
            raise ModelError(
                f"{listing(sorted(loop))} form a feedback loop, which links and products do not allow. "
                "Break it."
            )
    return found


def standards_of(sample: Sample, group: int) -> dict[str, Standard]:
    """Each variable's mean and standard deviation in a group, or 1 if it has none."""
    spreads = np.sqrt(np.abs(sample.cov[group].diagonal()))
    moments = zip(sample.variables, sample.mean[group], spreads, strict=True)
    return {name: Standard(mean, sd or 1.0) for name, mean, sd in moments}


def variables_of(
    standards: Mapping[str, Standard],
    families: Mapping[str, Family],
    roles: Roles,
    carried: Sequence[str],
    absent: Collection[str],
    incomplete: Collection[str],
) -> Variables:
    """The paths from `carried` carry observed values. One of them that is `absent` is a latent variable."""
    unmodelled = {*families, *roles.covariates, *absent}
    normal = {y: standard.origin for y, standard in standards.items() if y not in unmodelled}
    return Variables(families, normal, {x: standards[x] for x in carried if x not in absent}, incomplete)


def _strata(
    structure: Structure,
    families: Mapping[str, Family],
    sample: Sample,
    cases: Cases,
    group: int,
    classes: int,
) -> Iterator[Stratum]:
    blocks, names = slice(group * classes, (group + 1) * classes), sample.variables
    roles = structure.table.roles[blocks.start]
    carried = [*roles.covariates, *mediators(roles)]
    incomplete = [name for name, values in zip(names, cases.values, strict=True) if np.isnan(values.sum())]
    lacking = [name for name in carried if name in incomplete]
    _require_known(lacking, roles, cases, names)
    standards = standards_of(sample, group)
    for absent, rows in _few_patterns(cases, names, lacking):
        variables = variables_of(standards, families, roles, carried, absent, incomplete)
        plan = plan_of(structure, blocks, variables)
        _require_practical(plan)
        yield Stratum(group, blocks, plan, patterns_of(cases, names, rows, variables, classes))


def _few_patterns(cases: Cases, names: Sequence[str], among: Sequence[str]) -> list[tuple[list[str], Index]]:
    patterns = by_gaps(np.isnan(cases.values[[names.index(x) for x in among]]), among)
    if len(patterns) > MOST_STRATA:
        raise DataError(
            f"The predictors {listing(among)} are missing in {len(patterns)} different patterns, and each "
            f"needs its own integral; the limit is {MOST_STRATA}. Impute them, or pass missing='listwise'."
        )
    return patterns


def _require_known(lacking: Sequence[str], roles: Roles, cases: Cases, names: Sequence[str]) -> None:
    def counted(chosen: Sequence[str]) -> str:
        return listing(f"{x} ({np.isnan(cases.values[names.index(x)]).sum()})" for x in chosen)

    if covariates := [name for name in lacking if name in roles.covariates]:
        raise DataError(
            f"The fit is conditional on the covariates, but values are missing in {counted(covariates)}. "
            "Choose: missing='listwise' uses only the complete rows, and adding a covariate's variance to "
            "the model (x ~~ x) uses every observed value by taking it as normal."
        )
    if linked := [name for name in lacking if name in roles.linked]:
        raise DataError(
            f"A variable with a link predicts others by its observed value, but values are missing in "
            f"{counted(linked)}. Impute them, or pass missing='listwise' to use only the complete rows."
        )


def _require_practical(plan: Plan) -> None:
    if plan.depth > MOST_DEPTH:
        deepest = max((branch.path for branch in plan.root.walk()), key=len)
        raise ModelError(
            f"The likelihood needs an integral over {len(deepest)} variables at once "
            f"({listing(plan.axes[axis] for axis in deepest)}); the limit is {MOST_DEPTH}. Relate them "
            "through a general factor, which needs only two at a time, or use estimator='WLSMV'."
        )
