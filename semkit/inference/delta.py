"""Values and delta-method standard errors for every row of the table and every definition."""

from typing import NamedTuple

import numpy as np
from scipy import special

from semkit.algebra.arrow import Covariance
from semkit.algebra.dense import Array, diagonal
from semkit.lisrel.structure import State


class Estimates(NamedTuple):
    """The table's rows, then the definitions. `se` is 0 where nothing is estimated."""

    est: Array
    se: Array


def z_tests(est: Array, se: Array, level: float) -> dict[str, Array]:
    """Return the usual columns: the estimates, their tests against zero and their normal intervals."""
    z, margin = est / np.where(se > 0, se, np.nan), special.ndtri((1 + level) / 2) * se
    tests = {"z": z, "pvalue": 2 * special.ndtr(-np.abs(z))}
    return {"est": est, "se": se, **tests, "ci_lower": est - margin, "ci_upper": est + margin}


def row_values(state: State, values: Array) -> Array:
    """Return the rows and definitions, given the slots' values (..., G, K) on any scale."""
    return _rows_and_definitions(state, values)[0]


def with_errors(
    state: State, covariance: Covariance | None, values: Array, jacobian: Array | None = None
) -> Estimates:
    """`values` (G, K) are the slots, or functions of the moving slots with `jacobian` (G, K, k)."""
    est, by_label = _rows_and_definitions(state, values)
    structure = state.structure
    if covariance is None:
        fixed = np.concatenate([~structure.map.estimated, np.zeros(len(by_label), bool)])
        return Estimates(est, np.where(fixed & (jacobian is None), 0.0, np.nan))
    among_slots = state.push_square(covariance.local())
    variances = np.zeros_like(values)
    if jacobian is None:
        variances[:, : structure.layout.moving] = diagonal(among_slots)
    else:
        variances = ((jacobian @ among_slots) * jacobian).sum(-1)
    rows = structure.map.by_row(variances)
    if len(by_label):
        labelled = state.row_gradients(list(structure.table.formulas.rows.values()), jacobian)
        # A label without a value must spoil only the definitions that use it.
        spoilt = (by_label[:, np.isnan(labelled).any(0)] != 0).any(1)
        gradients = np.where(spoilt, np.nan, np.nan_to_num(labelled) @ by_label.T)
        rows = np.concatenate([rows, (gradients * (covariance @ gradients)).sum(0)])
    se = np.sqrt(np.maximum(rows, 0))
    # What is constant, such as a standardized variance of 1, is left with rounding error only.
    return Estimates(est, se if jacobian is None else np.where(se < 1e-10 * np.abs(est), 0.0, se))


def _rows_and_definitions(state: State, values: Array) -> tuple[Array, Array]:
    """Return the values, and the definitions' gradients by the labelled rows."""
    formulas = state.structure.table.formulas
    rows = state.structure.map.by_row(values)
    if not formulas.definitions:
        return rows, np.empty((0, 0))
    names = [definition.left for definition in formulas.definitions]
    defined, by_label = formulas.evaluate(names, rows[..., list(formulas.rows.values())])
    return np.concatenate([rows, defined], -1), by_label
