"""Intercepts, which enter the means linearly and can be solved for in one step.

Where a variable's mean is far from zero, every change of a slope or loading must be met by a large change of
intercepts. The optimum then lies along a narrow, curved valley, which solving for them at each step follows.
"""

import numpy as np

from semkit.algebra.dense import Array, diagonal, where_true
from semkit.estimation.newton import ROUNDING
from semkit.estimation.objective import ModelPoint, Objective
from semkit.messages import listing

FAR = 30  # Standard deviations from zero, beyond which the valley slows the search
TOO_FAR = 1e4  # From about here on, double precision can fail to tell a slope from the intercept.


def with_fitted_means[P: ModelPoint](objective: Objective[P], point: P, exactly: bool = False) -> P:
    """Take a step in the intercepts and thresholds alone: Newton's if `exactly`, else a scoring step."""
    structure = objective.structure
    rows = structure.table.rows
    is_mean = np.array(
        [i >= 0 and rows[i].op in ("~1", "|") for i in structure.map.owners.tolist()], dtype=float
    )
    if not is_mean.any() or not np.isfinite(point.value):
        return point
    with np.errstate(all="ignore"):
        restricted = (point.hessian if exactly else point.steering).among(is_mean)
        moved = objective(point.theta - restricted.solve(point.gradient * is_mean, np.array(1e-14)))
    return moved if moved.value <= point.value + ROUNDING * objective.unit else point


def _distances(objective: Objective[ModelPoint]) -> Array:
    joint = objective.joint
    return np.asarray((np.abs(joint.mean) / np.sqrt(diagonal(joint.cov))).max(0))


def has_distant_means(objective: Objective[ModelPoint]) -> bool:
    return bool((_distances(objective) > FAR).any())


def centring_advice(objective: Objective[ModelPoint]) -> str:
    """Return the remedy for a failure that a huge mean may have caused, or ''."""
    names = [objective.structure.layout.observed[i] for i in where_true(_distances(objective) > TOO_FAR)]
    if not names:
        return ""
    return f"Rounding is the likely cause: the mean of {listing(names)} dwarfs its spread. Centre it."
