"""Whether the information is singular, and which parameters make it so."""

from typing import NoReturn

import numpy as np

from semkit.algebra.arrow import Covariance, Curvature
from semkit.algebra.dense import Array, behind_singularity
from semkit.errors import IdentificationError
from semkit.estimation.means import centring_advice
from semkit.estimation.objective import ModelPoint, Objective
from semkit.graph.table import Status
from semkit.lisrel.layout import natural_units
from semkit.lisrel.structure import Structure
from semkit.messages import counted, listing

# A parameter's variance may be inflated this much by the others. Rounding leaves a singular matrix
# at 1e13 or more.
MOST_INFLATION = 1e11


def _information(point: ModelPoint) -> Curvature:
    """Derived cells can cancel a parameter's whole effect. What rounding leaves of it is set to zero."""
    information, state = point.steering, point.state
    mapping = state.structure.map
    if state.structure.derivation is None:
        return information
    units = natural_units(state.structure.layout, state.joint.implied.variances()).ravel()
    standardized = information.diagonal() * units[mapping.cells[mapping.owners]] ** 2
    matters = (standardized > 1e-14 * min(float(standardized.max(initial=0)), 1.0)) | (mapping.owners < 0)
    return information.among(matters.astype(float))


def inverse_at(point: ModelPoint, within: Array | None = None) -> Covariance | None:
    """Return the inverse of the steering matrix, or None if the model is not identified at this point."""
    return regular_inverse(_information(point), within)


def regular_inverse(information: Curvature, within: Array | None = None) -> Covariance | None:
    """Return the inverse, or None if the matrix is singular to working precision."""
    with np.errstate(all="ignore"):
        inverse = information.inverse(within)
        inflation = inverse.diagonal() * information.diagonal()
    return inverse if ((inflation >= 0) & (inflation < MOST_INFLATION)).all() else None


def require_identified(objective: Objective[ModelPoint], start: ModelPoint, moments: int) -> None:
    """Raise IdentificationError if the information is singular even at an arbitrary point.

    Local identification is generic: the rank is the same almost everywhere.
    """
    structure = objective.structure
    point = _arbitrary_point(objective, start)
    too_many = structure.map.size > moments
    if not too_many and inverse_at(point) is not None:
        return
    names = _undetermined(structure, point)
    cause = (
        f"it has {counted(structure.map.size, 'free parameter')} for {counted(moments, 'sample moment')}"
        if too_many
        else "different values of its parameters imply the same moments"
    )
    remedy = "Fix some of them, hold some equal, or add indicators (to a feedback loop, instruments)."
    raise IdentificationError(
        f"The model is not identified: {cause}. The data cannot determine {listing(names)}. "
        f"{centring_advice(objective) or _remote_times(structure) or remedy}",
        names,
    )


def refuse_singular(objective: Objective[ModelPoint], point: ModelPoint) -> NoReturn:
    names = _undetermined(objective.structure, point)
    usual = (
        "That happens when a loading, path or covariance that the others rest on is near zero, or when an "
        "ordinal item has no residual left under theta. Fix one, change the marker, or add indicators."
    )
    raise IdentificationError(
        f"The model is not identified for these data: at the best fit, {listing(names)} cannot be told "
        f"apart. {centring_advice(objective) or usual}",
        names,
    )


def _arbitrary_point(objective: Objective[ModelPoint], start: ModelPoint) -> ModelPoint:
    """Move off the start, whose zeros can make the information singular by accident."""
    structure = objective.structure
    layout, state = structure.layout, start.state
    units = natural_units(layout, state.joint.implied.variances())
    owners = structure.map.owners
    nudge = units.ravel()[structure.map.cells[owners]] * np.random.default_rng(0).uniform(0.5, 1, len(owners))
    for size in 0.3 * 0.5 ** np.arange(12):
        if np.isfinite(objective(start.theta + 2 * size * nudge).value):
            return objective(start.theta + size * nudge)
    return start


def _undetermined(structure: Structure, point: ModelPoint) -> tuple[str, ...]:
    involved = behind_singularity(_information(point).dense(), 100 / MOST_INFLATION, share=1e-3)
    return tuple(structure.table.name(row) for row in sorted(structure.map.owners[involved].tolist()))


def _remote_times(structure: Structure) -> str:
    """Rounding confounds a slope with a level that lies far outside the times, as year 0 does."""
    times: dict[str, list[float]] = {}
    for row in structure.table.rows:
        if row.op == "=~" and row.status is Status.FIXED and row.value is not None:
            times.setdefault(row.lhs, []).append(row.value)
    names = [name for name, values in times.items() if 0 < 50 * np.ptp(values) < np.abs(values).min()]
    remedy = "subtract a constant from the times, as origin= does in the templates."
    return f"The loadings of {listing(names)} are far from zero for their spread: {remedy}" if names else ""
