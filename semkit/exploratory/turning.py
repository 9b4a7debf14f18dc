"""What a change of axes does to all the parameters of a model, and whether the model allows it."""

from collections.abc import Sequence

import numpy as np

from semkit.algebra.dense import Array, Index, cholesky, inverse, outer
from semkit.errors import ModelError
from semkit.exploratory.blocks import FactorSet, Member
from semkit.exploratory.projection import nearest_orthogonal
from semkit.lisrel.layout import Layout, Matrices
from semkit.lisrel.structure import Structure
from semkit.messages import listing
from semkit.syntax.statements import canonical, spelled


def loading_slots(layout: Layout, member: Member) -> Index:
    return np.array([[layout.slots[f, "=~", item] for f in member.factors] for item in member.items])


def covariance_slots(layout: Layout, member: Member) -> Index:
    return np.array([[layout.slots[canonical(a, "~~", b)] for b in member.factors] for a in member.factors])


def residual_slots(layout: Layout, member: Member) -> Index:
    return np.array([layout.slots[item, "~~", item] for item in member.items])


def turned(layout: Layout, values: Array, sets: Sequence[FactorSet], maps: Sequence[Array]) -> Matrices:
    """Return the model for the factors Wη, given slots (..., G, K) and each set's W (..., m, m)."""
    model = layout.matrices(values)
    forward = np.zeros_like(model.paths) + np.eye(len(layout.structural))
    for (members, _), matrix in zip(sets, maps, strict=True):
        for member in members:
            at = np.array([layout.nodes[f] for f in member.factors]) - len(layout.observed)
            forward[..., member.block, at[:, None], at] = matrix
    back = inverse(forward)
    return model._replace(
        loadings=model.loadings @ back,
        paths=forward @ model.paths @ back,
        disturbance_cov=forward @ model.disturbance_cov @ forward.mT,
        structural_intercepts=forward @ model.structural_intercepts,
    )


def parameters_of(structure: Structure, model: Matrices, values: Array) -> Array:
    """Read θ (..., q) off the matrices, and off the slots (..., G, K) where they have no cell."""
    cells, mapping = structure.layout.cells[0], structure.map
    flat = np.concatenate([matrix.reshape(*values.shape[:-1], -1) for matrix in model], axis=-1)
    slots = np.where(cells < 0, values, flat[..., cells]).reshape(*values.shape[:-2], -1)
    return np.where(mapping.owners < 0, 0.0, slots[..., mapping.cells[mapping.owners]])


def require_rotatable(structure: Structure, sets: Sequence[FactorSet]) -> None:
    """Raise ModelError unless an arbitrary rotation of arbitrary values keeps the model's restrictions."""
    layout, mapping, random = structure.layout, structure.map, np.random.default_rng(0)
    theta = random.uniform(0.5, 1.0, len(mapping.owners))
    maps = []
    for (first, *_), rotation in sets:  # From uncorrelated factors to any that the rotation could give
        assert rotation is not None
        size, cells = len(first.factors), first.block * len(layout.slots) + covariance_slots(layout, first)
        theta[np.isin(mapping.cells[mapping.owners], cells)] = 0.0
        correlations = np.eye(size) + rotation.correlated(size) * outer(random.uniform(0.3, 0.7, size))
        maps.append(cholesky(correlations) @ nearest_orthogonal(random.normal(size=(size, size))))
    values = mapping.values(theta)
    wanted = turned(layout, values, sets, maps)
    allowed = layout.matrices(mapping.values(parameters_of(structure, wanted, values)))
    y, eta = layout.observed, layout.structural
    latent = {name for roles in structure.table.roles for name in roles.latent}
    names: dict[str, None] = {}
    for part, rows, op, columns in (
        ("loadings", y, "=~", eta),
        ("paths", eta, "~", eta),
        ("disturbance_cov", eta, "~~", eta),
        ("structural_intercepts", eta, "~1", ("",)),
    ):
        for block, i, j in np.argwhere(np.abs(getattr(wanted, part) - getattr(allowed, part)) > 1e-9):
            a, b = rows[i], columns[j]
            is_loading = op == "=~" or (op == "~" and b in latent and (b, "=~", a) in layout.slots)
            key = (b, "=~", a) if is_loading else canonical(a, op, b)
            names[spelled(*key) + structure.table.where(block)] = None
    if names:
        raise ModelError(
            "Rotation mixes the factors of an efa() block, so the model must treat them alike. It leaves "
            f"out, fixes or ties {listing(names, most=6)}. State, free or tie the same parameters for all of "
            "the block's factors. To hold any of them equal across groups, hold the loadings equal too, and "
            "the variances together with the covariances."
        )
