"""The order and signs of rotated factors, which no criterion but a target determines.

Each function returns a signed permutation P (..., m, m): the loadings become ΛP, and the axes TP.
"""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from semkit.algebra.dense import Array, diagonal
from semkit.exploratory.rotation import Rotation

_SALIENT = 0.8  # Of a factor's largest loading (Asparouhov and Muthén, 2009)


def explained_variances(loadings: Array, correlations: Array) -> Array:
    """Return each factor's part (m,) of the summed communalities."""
    return diagonal(correlations @ loadings.T @ loadings)


def conventional(rotation: Rotation, loadings: Array, correlations: Array) -> Array:
    """Make each factor's loadings sum to a positive number, and sort the factors."""
    signs, order = np.where(loadings.sum(0) < 0, -1.0, 1.0), np.arange(loadings.shape[1])
    if rotation.target is not None:
        return np.diag(np.where(np.nan_to_num(rotation.target).any(0), 1.0, signs))
    sizes = -explained_variances(loadings, correlations)
    salient = np.abs(loadings) >= _SALIENT * np.abs(loadings).max(0)
    places = np.arange(len(loadings)) @ salient / salient.sum(0)
    keys = (sizes, places) if rotation.order == "index" else (sizes,)
    return np.diag(signs)[:, np.lexsort((*keys, (order > 0) & rotation.general))]


def matching(rotation: Rotation, loadings: Array, reference: Array) -> Array:
    """Bring each of the loadings (n, p, m) as close to the reference (p, m) as order and signs can."""
    size = reference.shape[1]
    overlaps, is_general = loadings.mT @ reference, (np.arange(size) == 0) & rotation.general
    allowed = np.equal.outer(is_general, is_general) if rotation.target is None else np.eye(size, dtype=bool)
    signs = np.where(overlaps < 0, -1.0, 1.0)
    if rotation.target is not None:
        signs[:, np.nan_to_num(rotation.target).any(0)] = 1.0
    result = np.zeros_like(overlaps)
    for i, overlap in enumerate(np.where(allowed, np.abs(np.nan_to_num(overlaps)), -np.inf)):
        pairs = linear_sum_assignment(overlap, maximize=True)
        result[i][pairs] = signs[i][pairs]
    return result
