"""Admissible points to start from: the first, and those to try if it leads nowhere."""

from collections.abc import Iterator

import numpy as np

from semkit.algebra.dense import Array, null_directions
from semkit.errors import ModelError
from semkit.estimation.means import with_fitted_means
from semkit.estimation.objective import Matching, ModelPoint
from semkit.estimation.signs import reversed_factors
from semkit.estimation.start import FIRST_ITEM, Start, free_parameters
from semkit.messages import listing

RANDOM_RESTARTS = 6


def first_point[P: ModelPoint](objective: Matching[P], values: Array) -> P:
    """Return an admissible point near the starting values (G, K), or raise ModelError."""
    structure = objective.structure
    for user_starts in (True, False):
        if point := _admissible(objective, values, user_starts):
            return point
    cov = structure.at(free_parameters(structure, values)).moments.cov
    if not np.isfinite(cov).all():
        raise ModelError(
            "The fixed paths form a loop whose effects are infinite. Free or change one of them."
        )
    weights = sum(np.linalg.norm(null_directions(block, 1e-10), axis=1) for block in cov)
    involved = listing(structure.layout.observed[i] for i in np.flatnonzero(np.asarray(weights) > 0.1))
    raise ModelError(
        f"The model implies a covariance matrix that is not positive definite for {involved}. "
        "Check the variances and covariances that it fixes."
    )


def _admissible[P: ModelPoint](objective: Matching[P], values: Array, user_starts: bool = False) -> P | None:
    """Shrink covariances and raise variances until the implied covariance matrix is positive definite."""
    structure, layout = objective.structure, objective.structure.layout
    growth = np.where(layout.ops == "~~", np.where(layout.target == layout.source, 1.5, 0.5), 1.0)
    for attempt in range(12):
        point = objective(free_parameters(structure, values, user_starts))
        if np.isfinite(point.value):
            return point if _reproduces_means(objective, point) else with_fitted_means(objective, point)
        values = np.where(values < 0, np.minimum(growth, 1 / growth), growth) ** (attempt + 1) * values
    return None


def _reproduces_means[P: ModelPoint](objective: Matching[P], point: P) -> bool:
    target = objective.target.mean
    return bool((np.abs(point.state.moments.mean - target) <= 1e-12 * np.abs(target)).all())


def mirrored_points[P: ModelPoint](objective: Matching[P], point: P) -> Iterator[P]:
    """Yield the point with each factor turned round, and with all of them, as far as the model lets it be."""
    structure = objective.structure
    nodes = list(
        dict.fromkeys(structure.layout.nodes[f] for roles in structure.table.roles for f in roles.indicators)
    )
    for chosen in [[node] for node in nodes] + [nodes] * (len(nodes) > 1):
        factors = [(block, node) for block in range(len(structure.table.roles)) for node in chosen]
        if mirrored := _admissible(objective, reversed_factors(structure, point.state.values, factors)):
            yield mirrored


def cluster_points[P: ModelPoint](objective: Matching[P]) -> Iterator[P]:
    """Yield starts that put each factor on one or the other cluster of its items, or on its first item."""
    starts = (Start(objective.structure, objective.joint, lean=lean) for lean in (1, -1, FIRST_ITEM))
    yield from filter(None, (_admissible(objective, start.values) for start in starts))


def rescue_points[P: ModelPoint](objective: Matching[P], first: P, failed: P) -> Iterator[P]:
    """Yield other starts, after the descent from `first` ended in `failed`."""
    structure, target = objective.structure, objective.joint
    candidates = []
    for factors in _suspect_factors(failed):
        candidates.append(Start(structure, target, reversed_markers=factors).values)
        candidates.append(Start(structure, target, negative=factors).values)
        candidates.append(Start(structure, target, factors, factors).values)
    random = np.random.default_rng(0)
    values, ops = first.state.values, structure.layout.ops
    for _ in range(RANDOM_RESTARTS):
        signs = np.where(np.isin(ops, ("=~", "~", "<~")), random.choice([1, 1, 1, -1], len(ops)), 1)
        candidates.append(values * signs * random.uniform(0.3, 1.5, len(ops)))
    yield from filter(None, (_admissible(objective, candidate) for candidate in candidates))


def _suspect_factors(point: ModelPoint) -> list[list[str]]:
    """Return sets of factors to restart: those whose loadings have drifted furthest apart."""
    state = point.state
    layout = state.structure.layout
    with np.errstate(all="ignore"):
        sd = np.sqrt(np.abs(state.joint.implied.variances()))
        standard = np.abs(state.values * sd[:, layout.source] / sd[:, layout.target])
    weakest: dict[str, float] = {}
    for (factor, op, _), slot in layout.slots.items():
        if op == "=~" and state.values[:, slot].all():
            weakest[factor] = min(weakest.get(factor, 1.0), float(standard[:, slot].min()))
    ranked = sorted(weakest, key=weakest.__getitem__)
    collapsed = [factor for factor in ranked if weakest[factor] < 0.05]
    return ([collapsed] if len(collapsed) > 1 else []) + [[factor] for factor in ranked[:3]]
