"""From the solution of the identified model to the rotated one. It asks only for an Objective.

The rotated model has more parameters than the data determine. The rotation's conditions take up the rest, as
equality constraints: inference works within the directions that they leave open (Jennrich, 1974).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from semkit.algebra.dense import Array, Index, cholesky, inverse, unit_scale
from semkit.errors import IdentificationError
from semkit.estimation.constraints import Constraints
from semkit.estimation.identification import inverse_at
from semkit.estimation.objective import ModelPoint, Objective
from semkit.estimation.solution import Solution
from semkit.exploratory.arrangement import conventional, matching
from semkit.exploratory.blocks import FactorSet
from semkit.exploratory.projection import nearest_orthogonal
from semkit.exploratory.rotation import Search, jacobian
from semkit.exploratory.turning import covariance_slots, loading_slots, parameters_of, residual_slots, turned
from semkit.lisrel.structure import State, Structure
from semkit.messages import listing


def rotate[S: Solution](
    unrotated: S, objective: Objective[ModelPoint], sets: Sequence[FactorSet]
) -> tuple[S, list[Search]]:
    """`objective` is the same function as the solution's, but compiled from the rotated table."""
    state, searches, maps = unrotated.point.state, [], []
    for factor_set in sets:
        assert factor_set.rotation is not None
        loadings, root = _uncorrelated(state, factor_set)
        found = factor_set.rotation.search(loadings)
        rotated = loadings @ inverse(found.axes).T
        axes = found.axes @ conventional(factor_set.rotation, rotated, found.axes.T @ found.axes)
        searches.append(found)
        maps.append(axes.T @ inverse(root))
    if not all(search.converged for search in searches):
        return replace(unrotated, inverse_steering=None), searches
    theta = _parameters(objective.structure, state, sets, maps)
    return solution_at(theta, unrotated, objective, sets), searches


def solution_at[S: Solution](
    theta: Array, unrotated: S, objective: Objective[ModelPoint], sets: Sequence[FactorSet]
) -> S:
    """Return the solution at the rotated θ, with the rotation's conditions as its constraints."""
    point = objective(theta)
    conditions = np.concatenate([_normals(point.state, factor_set) for factor_set in sets])
    directions = _open_directions(point, conditions, unrotated.active)
    if (covariance := inverse_at(point, directions)) is None:
        factors = tuple(dict.fromkeys(f for factor_set in sets for f in factor_set.first.factors))
        raise IdentificationError(
            f"The rotation does not determine {listing(factors)}: other loadings meet its criterion as well. "
            "Extract fewer factors, choose another rotation, or give a target more entries.",
            factors,
        )
    equalities = unrotated.equalities + len(conditions)
    changes = {"inverse_steering": covariance, "equalities": equalities, "directions": directions}
    return replace(unrotated, objective=objective, point=point, **changes)  # type: ignore[arg-type]


def aligned(draws: State, solution: State, sets: Sequence[FactorSet]) -> Array:
    """Return the solution's θ (n, q) for n other fits, such as a bootstrap's; NaN where a rotation fails.

    The draws may be on any axes, in the identified model or the rotated one. Each is rotated from the axes
    nearest to the solution's, so that it finds the same local minimum, and takes its order and signs.
    """
    maps = []
    for factor_set in sets:
        assert factor_set.rotation is not None
        (loadings, root), (reference, axes) = (_uncorrelated(s, factor_set) for s in (draws, solution))
        nearest = nearest_orthogonal(np.nan_to_num(loadings.mT @ reference)) @ axes.T
        found = factor_set.rotation.follow(np.nan_to_num(loadings), nearest)
        order = matching(factor_set.rotation, loadings @ inverse(found.axes).mT, reference @ inverse(axes))
        matrix = (found.axes @ order).mT @ inverse(root)
        maps.append(np.where(found.converged[:, None, None], matrix, np.nan))
    theta = _parameters(solution.structure, draws, sets, maps)
    return np.where(np.isnan(theta).any(-1, keepdims=True), np.nan, theta)


def _uncorrelated(state: State, factor_set: FactorSet) -> tuple[Array, Array]:
    """Return the loadings (..., p, m) to rotate, on uncorrelated axes, and the factors' Cholesky root."""
    layout, first, rotation = state.structure.layout, factor_set.first, factor_set.rotation
    values = state.values[..., first.block, :]
    root = cholesky(values[..., covariance_slots(layout, first)])
    loadings = values[..., loading_slots(layout, first)] @ root
    if rotation and rotation.standardize:
        loadings = loadings * unit_scale((loadings**2).sum(-1) + _residuals(state, factor_set))[..., None]
    return loadings, root


def _sharing(factor_set: FactorSet) -> Index:
    """Return the groups in which the same items have these loadings."""
    return np.unique(
        [member.block for member in factor_set.members if member.items == factor_set.first.items]
    )


def _residuals(state: State, factor_set: FactorSet) -> Array:
    """Return the items' residual variances (..., p), averaged over those groups."""
    slots = residual_slots(state.structure.layout, factor_set.first)
    return np.asarray(state.cells[..., _sharing(factor_set), :][..., slots].mean(-2))


def _parameters(
    structure: Structure, state: State, sets: Sequence[FactorSet], maps: Sequence[Array]
) -> Array:
    """Return the rotated model's θ. Fixing parameters reorders the slots, so they are matched by name."""
    slots = state.structure.layout.slots
    values = state.structure.map.values(state.theta)[..., [slots[key] for key in structure.layout.slots]]
    return parameters_of(structure, turned(structure.layout, values, sets, maps), values)


def _normals(state: State, factor_set: FactorSet) -> Array:
    """Return the gradients (c, q) of a rotation's conditions.

    Here, though not when it rotates, lavaan standardizes by the variances that uncorrelated factors would
    imply. Its errors, which the user may ask for, are thus near the delta method's but not equal to them.
    """
    layout, first, rotation = state.structure.layout, factor_set.first, factor_set.rotation
    assert rotation is not None
    square = np.concatenate([loading_slots(layout, first), covariance_slots(layout, first)])
    slots, places = np.unique(square, return_inverse=True)
    places, p = places.reshape(square.shape), len(first.items)

    def conditions(at: Array) -> Array:
        loadings, correlations, residuals = at[..., places[:p]], at[..., places[p:]], at[..., -p:]
        if rotation.standardize:
            common = loadings @ correlations if rotation.exact_errors else loadings
            loadings = loadings / np.sqrt((common * loadings).sum(-1) + residuals)[..., None]
        return rotation.conditions(loadings, correlations)

    by_input = jacobian(
        conditions, np.append(state.values[first.block, slots], _residuals(state, factor_set))
    )
    by_cell, blocks = np.zeros((*state.cells.shape, by_input.shape[1])), _sharing(factor_set)
    by_cell[first.block, slots] = by_input[:-p]
    by_cell[np.ix_(blocks, residual_slots(layout, first))] = by_input[-p:] / len(blocks)
    return state.pull(by_cell[:, : layout.moving]).T


def _open_directions(point: ModelPoint, conditions: Array, active: Sequence[str]) -> Array:
    """Return a basis (q, r) of the moves that keep the conditions and the model's own active constraints."""
    constraints = Constraints(point.state.structure)
    binding = constraints.is_equality | np.isin(constraints.names, active)
    if binding.any():
        conditions = np.concatenate([conditions, constraints.at(point.state)[1][binding]])
    scale = unit_scale(point.steering.diagonal())
    normals = conditions * scale
    _, singular, axes = np.linalg.svd(normals * unit_scale((normals**2).sum(1))[:, None])
    basis = axes[int((singular > 1e-8).sum()) :].T
    basis[np.linalg.norm(basis, axis=1) < 1e-9] = 0.0  # What a constraint fixes has no error at all.
    return np.asarray(scale[:, None] * basis)
