"""Starting values for links: the usual ones, from rough moments of the linear predictors."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from semkit.algebra.dense import Array, correlation, outer, plus_diagonal
from semkit.data.sample import Sample
from semkit.errors import ModelError
from semkit.estimation.start import Start, free_parameters
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import Structure
from semkit.marginal.families import Cumulative, Family, Guessing, Nominal, PartialCredit, thresholds_of
from semkit.marginal.likelihood.objective import MarginalObjective, MarginalPoint
from semkit.marginal.links import LINKS
from semkit.marginal.sample import pairwise_moments

_ENOUGH_ROWS = 5000
_PARTED = 0.1  # The gap that crossed thresholds are given
_MOST_PARTINGS = 1000
_GUESS = 0.15
_DISPERSION = 0.5
_FADING = 4.0  # The growth of a factor's free loadings that casts doubt on its marker's sign


class Working(NamedTuple):
    """A stand-in for one linear predictor. With `cuts` it is standard normal, and still to be scaled."""

    values: Array  # (n,)
    mean: float = 0.0
    cuts: Array | None = None
    error: float = 0.0  # The variance that its scale leaves to chance


class Rough(NamedTuple):
    """For G blocks."""

    moments: Moments
    thresholds: list[dict[str, Array]]


def _cut(codes: Array, count: int, weights: Array, error: float, floor: float = 0.0) -> Working:
    """Score each category by its mean on a normal response, and undo the loss that cutting brings."""
    index = np.where(np.isnan(codes), count, codes).astype(np.intp)
    shares = np.bincount(index, weights, count + 1)[:count] + 0.2
    shares /= shares.sum()
    cuts = special.ndtri(np.cumsum(shares)[:-1])
    scores = -np.diff(np.exp(-0.5 * cuts**2) / np.sqrt(2 * np.pi), prepend=0, append=0) / shares
    if floor:
        cuts = special.ndtri(np.minimum(shares[:1] / (1 - floor), 0.97))
    return Working(np.append(scores / (shares @ scores**2), np.nan)[index], 0.0, cuts, error)


def _working(name: str, family: Family, values: Array, weights: Array) -> Iterator[tuple[str, Working]]:
    logistic = LINKS["logit"].variance
    if isinstance(family, Nominal):
        for k, line in enumerate(family.lines(name), start=1):
            against_first = np.select([values == 0, values == k], [0, 1], np.nan)
            yield line.variable, _cut(against_first, 2, weights, logistic)
    elif isinstance(family, PartialCredit):
        yield name, _cut(values, family.categories, weights, logistic / (family.categories - 1) ** 0.8)
    elif isinstance(family, Cumulative | Guessing):
        floor = _GUESS * isinstance(family, Guessing)
        yield name, _cut(values, family.categories, weights, family.link.variance, floor)
    else:
        mean = (np.nansum(values * weights) + 0.2) / (weights @ ~np.isnan(values) + 1)
        yield name, Working(np.log(values + 0.3 + 0.2 * min(mean, 1)), float(np.log(mean)))


def rough_moments(
    observed: Sequence[str], families: Mapping[str, Family], sample: Sample, classes: int
) -> Rough:
    parts = [_rough(observed, families, sample, group) for group in range(len(sample.cases))]
    cov, mean, thresholds = zip(*(part for part in parts for _ in range(classes)), strict=True)
    return Rough(Moments(np.array(cov), np.array(mean)), list(thresholds))


def _stand_ins(
    observed: Sequence[str], families: Mapping[str, Family], sample: Sample, group: int
) -> tuple[dict[str, Working], Array]:
    """Return the linear predictors' stand-ins on some rows, and the covariances of `observed` with them."""
    cases = sample.cases[group]
    rows = slice(None, None, 1 + cases.values.shape[1] // (_ENOUGH_ROWS + 1))
    values = dict(zip(sample.variables, cases.values[:, rows], strict=True))
    weights = np.ones(cases.values.shape[1])[rows] if cases.weights is None else cases.weights[rows]
    working: dict[str, Working] = {}
    for name in (name for name in families if name in values):
        working.update(_working(name, families[name], values.pop(name), weights))
    values |= {name: each.values for name, each in working.items()}
    unknown = np.full(len(weights), np.nan)
    return working, pairwise_moments(np.array([values.get(x, unknown) for x in observed]), weights)[1]


def _rough(
    observed: Sequence[str], families: Mapping[str, Family], sample: Sample, group: int
) -> tuple[Array, Array, dict[str, Array]]:
    """Return one group's covariances, means and thresholds. `observed` begins with the sample's variables."""
    working, cov = _stand_ins(observed, families, sample, group)
    plain = [i for i, name in enumerate(sample.variables) if name not in families]
    mean = np.array([working[name].mean if name in working else 0.0 for name in observed])
    mean[plain] = sample.mean[group, plain]
    cov[np.ix_(plain, plain)] = sample.cov[group][np.ix_(plain, plain)]
    is_cut = np.array([name in working and working[name].cuts is not None for name in observed])
    sd = np.sqrt(np.where(is_cut | ~(cov.diagonal() > 0), 1.0, np.abs(cov.diagonal())))
    related = np.clip(cov / outer(sd), -0.95, 0.95) * (1 - np.eye(len(sd)))
    # A latent response is scaled so that what it does not share with the others is its link's error.
    shared = np.minimum(np.maximum(np.abs(related).max(1) * 0.8, _explained(related)), 0.8)
    errors = np.array([working[name].error if name in working else 0.0 for name in observed])
    sd = np.where(is_cut, np.sqrt(errors / (1 - shared)), sd)
    result = plus_diagonal(related, 1.0) * outer(sd)
    result[np.ix_(plain, plain)] = cov[np.ix_(plain, plain)]
    cuts = {
        x: scale * standard
        for x, scale in zip(observed, sd, strict=True)
        if x in working and (standard := working[x].cuts) is not None
    }
    for i, name in enumerate(observed):
        if name in cuts and name not in families:  # A nominal category has an intercept.
            mean[i] = -cuts.pop(name)[0]
    return result, mean, cuts


def _explained(related: Array) -> Array:
    """Squared multiple correlations, with a ridge against matrices that are not positive definite."""
    eigenvalues, vectors = np.linalg.eigh(correlation(plus_diagonal(related, 1.0)))
    return np.asarray(1 - 1 / (vectors**2 / np.maximum(eigenvalues, 0.2)).sum(1))


def starting_values(structure: Structure, rough: Rough, reversed_markers: Collection[str] = ()) -> Array:
    """Return the slots (G, K): the usual starts, with the links' own parameters filled in."""
    layout, values = structure.layout, Start(structure, rough.moments, reversed_markers).values
    for block, (roles, cuts) in enumerate(zip(structure.table.roles, rough.thresholds, strict=True)):
        own = {
            key: _GUESS if key[2] == "g" else _DISPERSION for keys in roles.linked.values() for key in keys
        }
        own |= {
            key: cut for y in cuts for key, cut in zip(thresholds_of(y, len(cuts[y])), cuts[y], strict=True)
        }
        slots = [layout.slots[key] for key in own]
        values[block, slots] = np.where(
            structure.map.varies[block, slots], list(own.values()), values[block, slots]
        )
    return values


class _Goal(NamedTuple):
    """The value that a variable's mean, less the threshold in `slot`, should have."""

    block: int
    variable: int
    slot: int  # -1 for the mean itself
    value: float


def _goals(structure: Structure, rough: Rough) -> Iterator[_Goal]:
    layout = structure.layout
    index = {name: i for i, name in enumerate(layout.observed)}
    for block, (roles, cuts) in enumerate(zip(structure.table.roles, rough.thresholds, strict=True)):
        for y in roles.observed:
            if y in cuts:
                for key, cut in zip(thresholds_of(y, len(cuts[y])), cuts[y], strict=True):
                    yield _Goal(block, index[y], layout.slots[key], -cut)
            else:
                yield _Goal(block, index[y], -1, rough.moments.mean[block, index[y]])


def _located(structure: Structure, rough: Rough, theta: Array) -> Array:
    """Move the intercepts and thresholds, by least squares, to where the variables are."""
    layout, table, state = structure.layout, structure.table, structure.at(theta)
    rows = [table.rows[owner] for owner in structure.map.owners.tolist()]
    movable = (structure.map.owners >= 0) & np.array(
        [row.op in ("~1", "|") and row.rhs != "g" and row.value is None for row in rows], dtype=bool
    )
    goals = list(_goals(structure, rough))
    block, variable, slot = np.array([goal[:3] for goal in goals]).T
    scale = rough.moments.cov[block, variable, variable] ** -0.5
    located = state.moments.mean[block, variable] - (slot >= 0) * state.cells[block, slot]
    misses = scale * ([goal.value for goal in goals] - located)
    if not movable.any() or not np.isfinite(misses).all() or np.abs(misses).max() < 1e-9:
        return theta
    by_slot = np.zeros((len(state.cells), layout.moving, len(goals)))
    of_means = state.tangent.mean_jacobian(state.tangent.border)[block, variable]
    by_slot[block, :, np.arange(len(goals))] = of_means - (slot[:, None] == np.arange(layout.moving))
    design = (state.pull(by_slot)[movable] * scale).T
    sizes = np.linalg.norm(design, axis=0) + 1e-300
    theta = theta.copy()
    theta[movable] += np.linalg.lstsq(design / sizes, misses, rcond=1e-9)[0] / sizes
    return theta


def _rising(structure: Structure, families: Mapping[str, Family], theta: Array) -> Array:
    """Part the thresholds that have crossed, as those of one item may when only some are fixed or shared."""
    layout, mapping = structure.layout, structure.map
    slots = [
        [layout.slots[key] for key in pair]
        for name, family in families.items()
        if isinstance(family, Cumulative)
        for pair in pairwise(family.shapes(name))
    ]
    lower, upper = np.array(slots, dtype=np.intp).reshape(-1, 2).T
    for _ in range(_MOST_PARTINGS):
        values = mapping.values(theta)
        gaps = values[:, upper] - values[:, lower]
        if not (gaps <= 0).any():
            break
        block, pair = np.unravel_index(gaps.argmin(), gaps.shape)
        by_slot = np.zeros((len(values), layout.moving, 1))
        by_slot[block, :, 0] = 1.0 * (np.arange(layout.moving) == upper[pair])
        by_slot[block, :, 0] -= np.arange(layout.moving) == lower[pair]
        if not (normal := structure.at(theta).pull(by_slot)[:, 0]).any():
            break
        theta = theta + normal * (_PARTED - gaps[block, pair]) / (normal @ normal)
    return theta


def first_point(
    objective: MarginalObjective, rough: Rough, reversed_markers: Collection[str] = ()
) -> MarginalPoint:
    """Shrink covariances and paths, and raise variances, until the likelihood exists."""
    structure, layout = objective.structure, objective.structure.layout
    growth = np.where(layout.ops == "~~", np.where(layout.target == layout.source, 1.2, 0.7), 1.0)
    for user_starts in (True, False):
        values = starting_values(structure, rough, reversed_markers)
        for attempt in range(10):
            theta = _located(structure, rough, free_parameters(structure, values, user_starts))
            point = objective(_rising(structure, objective.strata[0].plan.variables.linked, theta))
            # Whichever curvature the search will ask for first, so that one pass over the rows serves both
            curvature = point.information if objective.classes == 1 else point.complete
            if np.isfinite(curvature.diagonal()).all() and np.isfinite(point.value):
                return point
            values = values * (growth * np.where(layout.ops == "~", 0.8, 1.0)) ** (attempt + 1)
    raise ModelError(
        "No starting values give the data a likelihood. Check that fixed thresholds rise, that fixed "
        "variances and covariances are possible, and that no normal indicator of a linked variable's factor "
        "is free of error."
    )


def fading_markers(start: MarginalPoint, end: MarginalPoint) -> list[str]:
    """Return the factors whose loadings have all but left their marker behind.

    A weak marker may start with the wrong sign. The way to the right one leads through infinite loadings.
    """
    layout = start.objective.structure.layout
    before, after = (np.abs(point.state.values) for point in (start, end))
    has_grown = after > _FADING * before
    is_loading = (layout.ops == "=~") & (before > 0)
    is_free = start.objective.structure.map.varies

    def has_faded(factor: str) -> bool:
        own = is_loading & (layout.source == layout.nodes[factor])
        has_marker = (own & ~is_free).any(1)
        return bool((has_marker & (2 * (own & has_grown).sum(1) > (own & is_free).sum(1))).any())

    return list(filter(has_faded, start.objective.structure.table.roles[0].indicators))
