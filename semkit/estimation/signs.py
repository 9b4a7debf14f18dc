"""Where a factor's sign is arbitrary, its first loading is made positive, or a draw follows its fit."""

from collections.abc import Callable
from functools import partial

import numpy as np

from semkit.algebra.dense import Array, Mask
from semkit.estimation.objective import ModelPoint, Objective
from semkit.estimation.start import free_parameters
from semkit.lisrel.structure import State, Structure

_Factor = tuple[int, int]  # A block and a node


def oriented[P: ModelPoint](objective: Objective[P], point: P) -> P:
    return _righted(objective, point, partial(_first_loading_negative, objective.structure))


def aligned[P: ModelPoint](objective: Objective[P], point: P, reference: State) -> P:
    """Turn round the factors that run against those of the reference, where the model allows it."""

    def wrong(values: Array) -> list[_Factor]:
        return [(block, node) for block, node in np.argwhere(runs_against(values, reference)).tolist()]

    return _righted(objective, point, wrong)


def runs_against(values: Array, reference: State) -> Mask:
    """Return (..., G, nodes): whether a factor's standardized loadings are at odds with the reference's."""
    layout = reference.structure.layout
    variances = np.abs(reference.joint.implied.variances())
    weights = reference.values * (layout.ops == "=~") / np.where(variances, variances, 1)[:, layout.target]
    return np.asarray((values * weights) @ np.eye(variances.shape[-1])[layout.source] < 0)


def _righted[P: ModelPoint](
    objective: Objective[P], point: P, find_wrong: Callable[[Array], list[_Factor]]
) -> P:
    structure = objective.structure
    values = point.state.values
    # Turning a factor round also turns its loading on a higher-order factor, hence the repeats.
    for _ in range(len(values) * len(structure.layout.structural)):
        wrong = find_wrong(values)
        if not wrong:
            break
        # Equality constraints can tie a factor's sign to another's, or to its own in other blocks.
        everywhere = [[(block, node) for block in range(len(values))] for first, node in wrong if first == 0]
        options = (
            _turned(structure, values, choice) for choice in [wrong, *([f] for f in wrong), *everywhere]
        )
        turned = next((option for option in options if option is not None), None)
        if turned is None:
            break
        values = turned
    if values is point.state.values:
        return point
    return objective(free_parameters(structure, values, user_starts=False))


def _first_loading_negative(structure: Structure, values: Array) -> list[_Factor]:
    layout = structure.layout
    wrong = []
    for block, roles in enumerate(structure.table.roles):
        for factor, names in roles.indicators.items():
            slots = (layout.slots[factor, "=~", name] for name in names)
            if next((values[block, slot] for slot in slots if values[block, slot]), 0) < 0:
                wrong.append((block, layout.nodes[factor]))
    return wrong


def reversed_factors(structure: Structure, values: Array, factors: list[_Factor]) -> Array:
    layout = structure.layout
    signs = np.ones((len(values), len(layout.observed) + len(layout.structural)))
    signs[*np.transpose(factors)] = -1
    for own, roles in zip(signs, structure.table.roles, strict=True):
        for name in roles.latent_products:
            own[layout.nodes[name]] = own[[layout.nodes[part] for part in roles.products[name]]].prod()
    return values * signs[:, layout.target] * np.where(layout.ops == "~1", 1, signs[:, layout.source])


def _turned(structure: Structure, values: Array, factors: list[_Factor]) -> Array | None:
    """Return the values with these factors reversed, or None if the model's restrictions forbid that."""
    formulas, turned = structure.table.formulas, reversed_factors(structure, values, factors)
    constrained = structure.map.cells[list(formulas.rows.values()) if formulas.constraints else []]
    allowed = structure.at(free_parameters(structure, turned, user_starts=False)).values
    if np.allclose(allowed, turned, rtol=1e-9, atol=0) and (turned == values).ravel()[constrained].all():
        return turned
    return None
