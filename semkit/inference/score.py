"""Score tests: what a freer model would gain, judged from its slope at the fitted point.

The freer model is compiled like any other, so its derivatives, ties and derived cells need no code here.
Of each direction that it adds, only the part that the fitted parameters cannot mimic is tested.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semkit.algebra.arrow import Covariance, Curvature
from semkit.algebra.dense import Array, Index, outer, unit_scale
from semkit.errors import OptionError
from semkit.estimation.objective import ModelPoint, MomentObjective, MomentPoint
from semkit.estimation.solution import MomentSolution, Solution
from semkit.graph.table import Parameter, ParameterTable, Status
from semkit.inference.analysis import Analysis
from semkit.inference.chisquare import ChiSquare
from semkit.inference.covariance import MomentSandwich, Sandwich
from semkit.inference.moments import MomentAnalysis
from semkit.lisrel.structure import compile_model
from semkit.messages import listing

_REDUNDANT = 1e-9  # The share of a direction's information below which the other parameters cover it
_CURVATURES = {"expected": "information", "observed": "hessian", "first.order": "score_products"}


class Singles(NamedTuple):
    """A test of one degree of freedom for each of r directions; NaN for one that adds nothing."""

    statistic: Array
    scaled: Array | None  # Only where the estimator calls for it
    change: Array  # The expected step along the direction


class Yardstick:
    """What all score tests of one fit share: a kind of information, and its inverse in the fitted model."""

    def __init__(self, analysis: Analysis, information: str | None = None) -> None:
        self.analysis, solution = analysis, analysis.solution
        self.size, self.shrinkage, default = solution.size, 1.0, analysis.options.information
        if isinstance(analysis, MomentAnalysis):
            self.size, default = analysis.sample.total, "expected"
            if analysis.solution.discrepancy.likelihood is None:
                self.shrinkage = solution.size / self.size  # As in lavaan, the slope is times (N - G)/N.
        self.kind = str(default)
        if information is not None:
            self.kind = str(information).lower()
            if self.kind not in (choices := ("expected", "observed")):
                raise OptionError(f"information={information!r} is not {listing(map(repr, choices), 'or')}.")

    def of(self, point: ModelPoint) -> Curvature:
        curvature: Curvature = getattr(point, _CURVATURES[self.kind])
        return curvature

    @cached_property
    def inverse(self) -> Covariance:
        return self.analysis.solution.invert(self.of(self.analysis.solution.point))


class Release:
    """The fit as a point in a freer model, which has q' parameters and need not be identified.

    There the table rows `freed` have values of their own, the rows `added` follow the table's at zero, and
    no linear equality holds.
    """

    def __init__(self, yardstick: Yardstick, freed: Sequence[int], added: Sequence[Parameter] = ()) -> None:
        self._yardstick, analysis = yardstick, yardstick.analysis
        mapping = analysis.solution.structure.map
        values = np.append(analysis.state.by_row, np.zeros(len(added)))
        self._parts = _sandwich_in(analysis, _freer(analysis.table, freed, added), values)
        self.point = self._parts.solution.point
        self._gradient = self.point.gradient * yardstick.shrinkage
        self.owners = self.point.state.structure.map.owners
        moving = np.isin(self.owners, np.flatnonzero(mapping.estimated))
        self._fitted = np.zeros((len(self.owners), len(mapping.owners)))  # The fitted model's own directions
        self._fitted[moving] = analysis.state.row_gradients(self.owners[moving].tolist()).T

    def along(self, rows: Sequence[int] | Index) -> Array:
        """Return the directions (q', r) that each move one of these table rows."""
        return np.equal.outer(self.owners, rows).astype(float)

    def joint(self, directions: Array) -> ChiSquare:
        """Test directions (q', r) together, scaled as in Satorra (2000) if the estimator calls for it."""
        net, pressed, gross = self._net(directions, expected=True)
        basis = net @ whitening(net.T @ pressed, gross)
        rank = basis.shape[1]
        if self._yardstick.kind != "expected":
            net, pressed, gross = self._net(basis, expected=False)
            basis = net @ whitening(net.T @ pressed, gross)
        statistic = self._yardstick.size * float(((self._gradient @ basis) ** 2).sum())
        test = ChiSquare(statistic if basis.shape[1] == rank else np.nan, rank)
        return test if self._meat is None else test.with_mean(float((basis * (self._meat @ basis)).sum()))

    def singles(self, directions: Array) -> Singles:
        """Test each of the directions (q', r) alone."""
        net, pressed, gross = self._net(directions, expected=True)
        # Only the expected information vanishes exactly along what is not identified.
        is_new = (net * pressed).sum(0) > _REDUNDANT * gross
        if self._yardstick.kind != "expected":
            net, pressed, _ = self._net(directions, expected=False)
        curvature, slope = (net * pressed).sum(0), self._gradient @ net
        curvature = np.where(is_new & (curvature > 0), curvature, np.nan)
        squares = self._yardstick.size * slope**2
        scaled = None
        if self._meat is not None:
            scaled = squares / np.where(np.isnan(curvature), np.nan, (net * (self._meat @ net)).sum(0))
        return Singles(squares / curvature, scaled, -slope / curvature)

    def _net(self, directions: Array, expected: bool) -> tuple[Array, Array, Array]:
        """Return what the fitted parameters cannot mimic, the curvature times it, and the gross curvature."""
        yardstick = self._yardstick
        curvature = self.point.information if expected else yardstick.of(self.point)
        inverse = yardstick.analysis.solution.inverse_information if expected else yardstick.inverse
        assert inverse is not None
        gross = curvature @ directions
        net = directions - self._fitted @ (inverse @ (self._fitted.T @ gross))
        return net, curvature @ net, (directions * gross).sum(0)

    @cached_property
    def _meat(self) -> Curvature | None:
        """The covariance of the scores, or None where that is the information."""
        parts, test = self._parts, self._parts.options.test
        if not isinstance(parts, MomentSandwich):
            return parts.meat()
        if test == "yuan.bentler.mplus":
            return parts.score_meat
        if test == "browne.residual.nt":
            return parts.normal_meat()
        return (
            parts.meat() if test == "standard" and parts.options.has_efficient_weights else parts.moment_meat
        )


def release_tests(analysis: Analysis, sets: Sequence[Sequence[int]]) -> list[ChiSquare]:
    """Return a test for giving each row of a set a value of its own, for each set of table rows.

    A release that would leave the model unidentified, or change nothing, has no degrees of freedom.
    """
    release = Release(Yardstick(analysis), [row for rows in sets for row in rows])
    return [release.joint(release.along(rows)) for rows in sets]


def _freer(table: ParameterTable, freed: Sequence[int], added: Sequence[Parameter]) -> ParameterTable:
    rows = [*table.rows, *added]
    leaders = [*table.leaders, *range(len(table.rows), len(rows))]
    for i in freed:
        rows[i], leaders[i] = rows[i]._replace(status=Status.FREE), i
    return replace(table, rows=tuple(rows), leaders=tuple(leaders), equalities=())


def _sandwich_in(analysis: Analysis, table: ParameterTable, values: Array) -> Sandwich:
    """Evaluate another table's model where its rows have these values."""
    if not isinstance(analysis, MomentAnalysis):
        other = analysis.objective_of(table)
        theta = other.structure.map.theta_of(values)
        return Sandwich(Solution(other, other(theta), 0, None), analysis.options)
    # The moments are those of the fit, so whatever depends on them alone is not worked out again.
    discrepancy, sample = analysis.solution.discrepancy, analysis.sample
    structure = compile_model(table, sample.variables, discrepancy.joint, sample.given)
    state = structure.at(structure.map.theta_of(values))
    point = MomentPoint(state, discrepancy, analysis.solution.point.misfit)
    solution = MomentSolution(MomentObjective(structure, discrepancy), point, 0, None)
    parts = MomentSandwich(solution, analysis.options)
    parts.squares = analysis.sandwich.squares
    return parts


def whitening(matrix: Array, gross: Array) -> Array:
    """Return X (r, rank) with X'AX = I. `gross` (r,) is A's diagonal before anything was taken out."""
    scale = unit_scale(gross)
    eigenvalues, vectors = np.linalg.eigh(matrix * outer(scale))
    kept = eigenvalues > _REDUNDANT
    return np.asarray(scale[:, None] * vectors[:, kept] / np.sqrt(eigenvalues[kept]))
