"""Directions in which the likelihood is flat: towards infinity, or for want of identification."""

import numpy as np

from semkit.algebra.dense import Array, null_directions, unit_scale
from semkit.errors import IdentificationError
from semkit.marginal.likelihood.objective import MarginalPoint
from semkit.marginal.solving.descent import root_inverse
from semkit.messages import listing

_VANISHED = 1e-2  # Rows' worth of information, below which a probability has reached 0 or 1
_TRACE = 1e-4  # Of the origin's information, for moves that no longer change the reduced form at all
# Shares of the complete information. Quadrature leaves less error in the scores' squares than in the Hessian.
_NO_SCORE = 1e-7
_NO_CURVATURE = 1e-3
_ROUGH_SCORE = 1e-3
_ROUGH_CURVATURE = 5e-2


def _rows(point: MarginalPoint, directions: Array, scale: Array) -> tuple[int, ...]:
    """The table's rows that take part in these directions (q, r)."""
    weights = np.linalg.norm(np.linalg.qr(directions / scale[:, None])[0], axis=1)
    owners = point.objective.structure.map.owners
    return tuple(sorted(owners[weights > 0.1 * weights.max(initial=0)].tolist()))


def runaway_directions(point: MarginalPoint, origin: MarginalPoint) -> tuple[Array, tuple[int, ...]]:
    """Return normals (r, q) that hold what even complete data say nothing about, and the rows involved."""
    if not point.objective.structure.table.roles[0].linked:
        return np.empty((0, len(point.theta))), ()
    reference, complete = origin.complete.dense(), point.complete.dense()
    scale = unit_scale(reference.diagonal())
    complete = complete + 1e-13 * np.diag(scale**-2)

    def vanished(basis: Array, whole: Array) -> Array:
        basis = basis @ root_inverse(basis.T @ (whole + complete) @ basis).T
        shares, vectors = np.linalg.eigh(basis.T @ complete @ basis)
        return basis @ vectors[:, shares * point.objective.size < _VANISHED]

    directions = vanished(np.eye(len(scale)), reference)
    if directions.size:
        # A factor's mean may be far from its start, as when it is regressed on the year of birth. Then a
        # move that is slight here would be vast at the origin, though no probability is extreme.
        directions = vanished(directions, origin.complete_along(point).dense() + _TRACE * reference)
    return (directions / scale[:, None] ** 2).T, _rows(point, directions, scale)


def open_directions(normals: Array, origin: MarginalPoint, within: Array | None) -> Array | None:
    """Return a basis (q, r) of the moves, among those `within`, that keep all the normals (c, q)."""
    if not len(normals):
        return within
    scale = unit_scale(origin.complete.diagonal())
    basis = np.diag(scale) if within is None else within
    scaled = normals @ basis
    _, singular, axes = np.linalg.svd(scaled * unit_scale((scaled**2).sum(1))[:, None])
    directions = basis @ axes[int((singular > 1e-7).sum()) :].T
    directions[np.linalg.norm(directions, axis=1) < 1e-4 * np.linalg.norm(basis, axis=1)] = 0.0
    return np.asarray(directions)


def _scoreless(point: MarginalPoint, basis: Array) -> Array:
    """Return the directions, in a basis that whitens the complete information, in which no row has a score.

    Turning the factors changes no likelihood, but it does change a quadrature's error. What that leaves of a
    score shrinks on a finer rule, and a true score does not.
    """
    objective = point.objective
    shares, vectors = np.linalg.eigh(basis.T @ point.information.matrix @ basis)
    least = _NO_SCORE
    if objective.depth and (doubtful := shares < _ROUGH_SCORE).any():
        basis, least = basis @ vectors[:, doubtful], max(least, 0.2 * shares[doubtful].min())
        finer = objective.fixed_at(point.theta, objective.fineness.finer())(point.theta)
        shares, vectors = np.linalg.eigh(basis.T @ finer.information.matrix @ basis)
    return basis @ vectors[:, shares < least]


def refuse_undetermined(point: MarginalPoint, within: Array | None) -> None:
    """Raise IdentificationError if some move changes no row's likelihood."""
    complete = point.complete.dense()
    basis = np.eye(len(complete)) if within is None else within
    inner = basis.T @ complete @ basis
    flat = basis @ (unit_scale(inner.diagonal())[:, None] * null_directions(inner, 1e-11))
    if not flat.size:
        basis = basis @ root_inverse(inner).T
        basis = _scoreless(point, basis)
        shares, vectors = np.linalg.eigh(basis.T @ point.hessian.matrix @ basis)
        least = _ROUGH_CURVATURE if point.objective.depth else _NO_CURVATURE
        flat = basis @ vectors[:, np.abs(shares) < least]
    if flat.size:
        table = point.objective.structure.table
        names = tuple(table.name(row) for row in _rows(point, flat, unit_scale(complete.diagonal())))
        raise IdentificationError(
            f"The model is not identified for these data: at the best fit, {listing(names)} cannot be told "
            "apart. Fix some of them, hold some equal, add indicators, or take fewer factors or classes.",
            names,
        )
