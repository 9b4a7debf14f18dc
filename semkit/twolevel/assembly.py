"""From clustered rows to the objective of a two-level model, for a fit or for a bootstrap draw."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index
from semkit.data.sample import Sample, in_group
from semkit.errors import DataError
from semkit.graph.levels import Slope
from semkit.graph.paths import Roles
from semkit.graph.table import ParameterTable
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import Structure, compile_model
from semkit.options import Options
from semkit.twolevel.clusters import batches_of
from semkit.twolevel.margins import margins_of, require_constant, terms_of
from semkit.twolevel.objective import Group, LevelObjective
from semkit.twolevel.saturated import Clustered, Saturated, saturated


class Unrestricted(NamedTuple):
    data: Clustered
    best: Saturated
    rough: Moments


def by_level(sample: Sample) -> Sample:
    """Give both levels of a group the moments of the products' parts, which disregard the clusters."""
    blocks = 2 * len(sample.nobs)
    parts = {
        name: (mean.repeat(blocks // len(mean)), variance.repeat(blocks // len(mean)))
        for name, (mean, variance) in sample.part_moments.items()
    }
    return replace(sample, part_moments=parts)


def unrestricted_fit(
    sample: Sample, roles: tuple[Roles, ...], options: Options, labels: Sequence[object]
) -> Unrestricted:
    """Fit the saturated model. `labels` name the clusters in errors."""
    data, rough = _clustered(sample, roles, options, labels)
    return Unrestricted(data, saturated(data, rough), rough)


def objective_for(
    table: ParameterTable, slopes: Sequence[Slope], sample: Sample, unrestricted: Unrestricted
) -> LevelObjective:
    data, best, rough = unrestricted
    structure = compiled(table, sample, best.moments)
    groups = _groups(sample, table.roles, slopes) if slopes else data.groups
    level = best.proper.loglik if best.proper.converged else 0.0
    return LevelObjective(structure, groups, sample.total, _for_starts(best.moments, rough), level)


def moments_offered(sample: Sample, data: Clustered, slopes: Sequence[Slope]) -> int:
    """The most parameters that the data can determine. With random slopes, no moments sum them up."""
    return sum(int((~np.isnan(cases.values)).sum()) for cases in sample.cases) if slopes else data.elements


def _rows(sample: Sample) -> Iterator[tuple[Array, Index]]:
    """Yield each group's values (n, v) and clusters."""
    for cases in sample.cases:
        assert cases.clusters is not None
        yield cases.values.T + cases.origin, cases.clusters


def _groups(sample: Sample, roles: Sequence[Roles], slopes: Sequence[Slope]) -> list[Group]:
    groups = []
    for g, (values, clusters) in enumerate(_rows(sample)):
        terms = terms_of(sample.variables, roles[2 * g], roles[2 * g + 1], slopes)
        groups.append(Group(terms, tuple(batches_of(values, clusters, terms))))
    return groups


def _clustered(
    sample: Sample, roles: tuple[Roles, ...], options: Options, labels: Sequence[object]
) -> tuple[Clustered, Moments]:
    """Check the data against the levels, and return them with rough moments for each block."""
    names = sample.variables
    at = np.array([[name in own.observed for name in names] for own in roles])
    fixed = np.array([[name in own.covariates for name in names] for own in roles]) & bool(options.fixed_x)
    _require_nested(sample, labels)
    margins = []
    for g, (values, clusters) in enumerate(_rows(sample)):
        alone = np.flatnonzero(at[2 * g + 1] & ~at[2 * g])
        require_constant(values[:, alone], clusters, [names[i] for i in alone], labels)
        margins.append(margins_of(values, clusters, names, at[2 * g : 2 * g + 2], in_group(sample.groups, g)))
    cov = np.concatenate([own.moments.cov for own in margins])
    mean = np.concatenate([own.moments.mean for own in margins])
    covered = np.concatenate([own.covered for own in margins])
    data = Clustered(names, roles, _groups(sample, roles, ()), sample.total, covered, fixed)
    return data, Moments(cov, mean)


def _require_nested(sample: Sample, labels: Sequence[object]) -> None:
    """Groups are independent, so the rows of a cluster cannot be shared out among them."""
    if len(sample.cases) > 1:
        found = np.concatenate([np.unique(np.asarray(cases.clusters)) for cases in sample.cases])
        for shared in np.flatnonzero(np.bincount(found) > 1)[:1]:
            raise DataError(
                f"Cluster {labels[shared]} has rows in more than one group, but group= must divide whole "
                "clusters. If groups reuse the same numbers, give each cluster its own; if the group varies "
                "within clusters, use it as a covariate under level: 1."
            )


def compiled(table: ParameterTable, sample: Sample, moments: Moments) -> Structure:
    """A variable that a level lacks is padded with its own variance, by which its products are scaled."""
    structure = compile_model(table, sample.variables, moments)
    offset = structure.map.offset.copy()
    for block, roles in enumerate(table.roles):
        for i, name in enumerate(sample.variables):
            if name not in roles.observed:
                offset[block, structure.layout.slots[name, "~~", name]] = sample.cov[block // 2, i, i]
    return replace(structure, map=replace(structure.map, offset=offset))


def _for_starts(moments: Moments, rough: Moments) -> Moments:
    """The saturated matrix of level 2 can be singular, which no start should be."""
    return moments._replace(cov=0.9 * moments.cov + 0.1 * rough.cov)
