"""Score tests for letting a parameter differ across groups, without fitting the freer model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from semkit.algebra.arrow import Curvature
from semkit.algebra.dense import Array, diagonal, outer, unit_scale
from semkit.estimation.objective import MomentObjective
from semkit.estimation.solution import MomentSolution
from semkit.graph.table import Status
from semkit.inference.chisquare import ChiSquare
from semkit.inference.covariance import MomentSandwich
from semkit.inference.moments import MomentAnalysis
from semkit.lisrel.structure import compile_model

_REDUNDANT = 1e-9  # The share of a direction's information below which the other parameters cover it


def release_tests(analysis: MomentAnalysis, sets: Sequence[Sequence[int]]) -> list[ChiSquare]:
    """Return a test for giving each row of a set a value of its own, for each set of table rows.

    Where the estimator calls for it, the statistic is scaled by its mean (Satorra, 2000). A release that
    would leave the model unidentified, or change nothing, has no degrees of freedom.
    """
    solution = analysis.solution
    released = _released(analysis, [row for rows in sets for row in rows])
    owners, information = released.structure.map.owners, released.point.information
    # The fitted model's own directions (q', q), in the released model's parameters
    fitted = np.zeros((len(owners), len(solution.structure.map.owners)))
    rows = np.flatnonzero(owners >= 0)
    rows = rows[solution.structure.map.varies.ravel()[solution.structure.map.cells[owners[rows]]]]
    fitted[rows] = analysis.state.row_gradients(owners[rows].tolist()).T
    meat = _meat(MomentSandwich(released, analysis.options))
    assert solution.inverse_information is not None
    # lavaan's multiplier: N for a likelihood, and (N - G)²/N for least squares
    total = analysis.sample.total
    size = total if solution.discrepancy.likelihood else solution.size**2 / total
    tests = []
    for members in sets:
        added = 1.0 * (owners[:, None] == np.array(members))
        gross = information @ added
        # Only what the fitted parameters cannot mimic is tested.
        net = added - fitted @ (solution.inverse_information @ (fitted.T @ gross))
        basis = net @ _whitening(net.T @ (information @ net), diagonal(added.T @ gross))
        statistic = size * float(((released.point.gradient @ basis) ** 2).sum())
        test = ChiSquare(statistic, basis.shape[1])
        tests.append(test if meat is None else test.with_mean(float((basis * (meat @ basis)).sum())))
    return tests


def _released(analysis: MomentAnalysis, freed: Sequence[int]) -> MomentSolution:
    """Return the fit as a point in the model that has these rows free. It need not be identified."""
    table, solution, sample = analysis.table, analysis.solution, analysis.sample
    rows, leaders = list(table.rows), list(table.leaders)
    for i in freed:
        rows[i], leaders[i] = rows[i]._replace(status=Status.FREE), i
    table = replace(table, rows=tuple(rows), leaders=tuple(leaders), equalities=())
    structure = compile_model(table, sample.variables, solution.discrepancy.joint, sample.given)
    owners = structure.map.owners
    theta = np.where(owners < 0, 0.0, analysis.estimates.est[owners])
    objective = MomentObjective(structure, solution.discrepancy)
    return MomentSolution(objective, objective(theta), 0, None)


def _meat(parts: MomentSandwich) -> Curvature | None:
    """Return the covariance of the scores, or None where that is the information."""
    test = parts.options.test
    if test == "yuan.bentler.mplus":
        return parts.score_meat
    if test == "browne.residual.nt":
        return parts.normal_meat()
    is_efficient = test == "standard" and parts.options.has_efficient_weights
    return None if is_efficient else parts.moment_meat


def _whitening(information: Array, gross: Array) -> Array:
    """Return X (r, rank) with X'AX = I. `gross` (r,) is what A's diagonal would be with nothing else free."""
    scale = unit_scale(gross)
    eigenvalues, vectors = np.linalg.eigh(information * outer(scale))
    kept = eigenvalues > _REDUNDANT
    return np.asarray(scale[:, None] * vectors[:, kept] / np.sqrt(eigenvalues[kept]))
