"""Score tests: what a freer model would gain, judged from its slope at the fitted point.

The freer model is compiled like any other, so its derivatives, ties and derived cells need no code here.
Of each direction that it adds, only the part that the fitted parameters cannot mimic is tested.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semkit.algebra.arrow import Covariance, Curvature
from semkit.algebra.dense import Array, Index, Mask, unit_basis, unit_moves, unit_scale
from semkit.graph.table import Parameter
from semkit.inference.analysis import Analysis
from semkit.inference.candidates import Information
from semkit.inference.chisquare import ChiSquare
from semkit.inference.covariance import MomentSandwich
from semkit.inference.moments import MomentAnalysis
from semkit.inference.standardize import Standardizer
from semkit.options import one_of

_REDUNDANT = 1e-9  # The share of a direction's information below which the other parameters cover it
_LEAK = 1e-6
# Of the complete information: more than a quadrature's error leaves along a mere rotation of the factors
_TRACE = 1e-3


class Singles(NamedTuple):
    """A test of one degree of freedom for each of r directions; NaN for one that adds nothing."""

    statistic: Array
    scaled: Array | None  # Only where the estimator calls for it
    change: Array  # The expected step along the direction
    is_new: Mask  # If it is, a NaN says that the observed information is not positive.


class _Metric(NamedTuple):
    curvature: Curvature  # In the freer model
    fitted: Array  # (q', ·), the moves that the fitted model has
    solve: Callable[[Array], Array]  # Multiplies by the inverse of the curvature along those.

    def net(self, directions: Array, whole: Array | None = None) -> tuple[Array, Array, Array]:
        """Return what the fitted parameters cannot mimic, the curvature times it, and the gross curvature.

        That is of the directions, or of the `whole` ones if a part has been taken from them already.
        """
        pressed = self.curvature @ directions
        net = directions - self.fitted @ self.solve(self.fitted.T @ pressed)
        if whole is not None and whole is not directions:
            directions, pressed = whole, self.curvature @ whole
        return net, self.curvature @ net, (directions * pressed).sum(0)


class Yardstick:
    """What all score tests of one fit share: its candidates, and a kind of information."""

    def __init__(self, analysis: Analysis, information: str | None = None) -> None:
        self.analysis, self.candidates, solution = analysis, analysis.candidates(), analysis.solution
        self.size, self.shrinkage = solution.size, 1.0
        if isinstance(analysis, MomentAnalysis):
            self.size = analysis.sample.total
            if analysis.solution.discrepancy.likelihood is None:
                self.shrinkage = solution.size / self.size  # As in lavaan, the slope is times (N - G)/N.
        kind = (
            "expected" if information is None else one_of("expected", "observed")("information", information)
        )
        self.is_observed = kind == "observed"

    @cached_property
    def inverse_hessian(self) -> Covariance:
        return self.analysis.solution.invert(self.analysis.solution.point.hessian)


class Release:
    """The fit as a point in a freer model, which has q' parameters and need not be identified.

    There the table rows `freed` have values of their own, the rows `added` follow the table's at zero, and
    no linear equality holds. `rows` are those of both kinds that can move alone.
    """

    def __init__(self, yardstick: Yardstick, freed: Sequence[int], added: Sequence[Parameter] = ()) -> None:
        self._yardstick, analysis = yardstick, yardstick.analysis
        self.objective = analysis.objective_of(yardstick.candidates.freer(freed, added))
        mapping, count = self.objective.structure.map, len(analysis.table.rows)
        values = np.append(analysis.state.by_row, np.zeros(len(added)))
        self._parts = analysis.sandwich_in(self.objective, mapping.theta_of(values))
        self.point, self.owners = self._parts.solution.point, mapping.owners
        rows = np.array([*freed, *range(count, count + len(added))], dtype=np.intp)
        self.rows: Index = rows[np.isin(rows, self.owners)]
        moving = np.isin(self.owners, np.flatnonzero(analysis.solution.structure.map.estimated))
        self._fitted = np.zeros((len(self.owners), len(analysis.state.theta)))  # The fit's own directions
        self._fitted[moving] = analysis.state.row_gradients(self.owners[moving].tolist()).T

    def along(self, rows: Sequence[int] | Index) -> Array:
        """Return the directions (q', r) that each move one of these table rows."""
        return np.equal.outer(self.owners, rows).astype(float)

    def standardizer(self) -> Standardizer:
        return replace(self._yardstick.analysis, solution=self._parts.solution).standardizer

    def joint(self, directions: Array) -> ChiSquare:
        """Test directions (q', r) together, scaled as in Satorra (2000) if the estimator calls for it."""
        along, leaks = self._along_boundaries(directions)
        if leaks.any():
            _, singular, axes = np.linalg.svd(leaks)
            open_moves = axes[int((singular > _LEAK).sum()) :].T * self._unit_steps(directions)[:, None]
            directions, along = directions @ open_moves, along @ open_moves
        net, pressed, gross = self._expected.net(along, directions)
        basis = net @ unit_basis(net.T @ pressed, gross)
        if (complete := self.information.complete) is not None:
            excess, vectors = np.linalg.eigh(basis.T @ (complete @ basis))
            basis = basis @ vectors[:, excess * _TRACE < 1]
        rank = basis.shape[1]
        if self._yardstick.is_observed:
            net, pressed, gross = self._observed.net(basis)
            basis = net @ unit_basis(net.T @ pressed, gross)
        statistic = self._yardstick.size * float(((self._gradient @ basis) ** 2).sum())
        test = ChiSquare(statistic if basis.shape[1] == rank else np.nan, rank)
        return test if self._meat is None else test.with_mean(float((basis * (self._meat @ basis)).sum()))

    def singles(self, directions: Array) -> Singles:
        """Test each of the directions (q', r) alone."""
        along, leaks = self._along_boundaries(directions)
        net, pressed, gross = self._expected.net(along, directions)
        # Only the expected information vanishes along what is not identified.
        curvature = (net * pressed).sum(0)
        is_new = (curvature > _REDUNDANT * gross) & (np.abs(leaks) < _LEAK).all(0)
        if (complete := self.information.complete) is not None:
            is_new &= curvature > _TRACE * (net * (complete @ net)).sum(0)
        if self._yardstick.is_observed:
            net, pressed, _ = self._observed.net(along)
            curvature = (net * pressed).sum(0)
        slope, curvature = self._gradient @ net, np.where(is_new & (curvature > 0), curvature, np.nan)
        squares = self._yardstick.size * slope**2
        scaled = None
        if self._meat is not None:
            scaled = squares / np.where(np.isnan(curvature), np.nan, (net * (self._meat @ net)).sum(0))
        return Singles(squares / curvature, scaled, -slope / curvature, is_new)

    def _along_boundaries(self, directions: Array) -> tuple[Array, Array]:
        """Add the fitted moves that keep each direction on the boundaries that the fit lies on.

        Also return how far (c, r) a unit step then still leaves them, as it must where two parameters on a
        boundary are to differ. The slope across a boundary is not zero, and tests nothing.
        """
        if not len(normals := self._yardstick.candidates.held(self.point)):
            return directions, np.zeros((0, directions.shape[1]))
        normals = normals * unit_scale(((normals * self._units) ** 2).sum(1))[:, None]
        fitted = self._fitted * self._unit_steps(self._fitted)
        along = directions - fitted @ np.linalg.lstsq(normals @ fitted, normals @ directions, _LEAK)[0]
        return along, normals @ along * self._unit_steps(directions)

    @cached_property
    def _units(self) -> Array:
        return unit_scale(self.information.expected.diagonal())

    def _unit_steps(self, directions: Array) -> Array:
        """What gives each direction a length of 1 in standard units, (r,)."""
        return unit_scale(((directions / self._units[:, None]) ** 2).sum(0))

    @cached_property
    def information(self) -> Information:
        return self._yardstick.candidates.information(self.point)

    @cached_property
    def _gradient(self) -> Array:
        return self.point.gradient * self._yardstick.shrinkage

    @cached_property
    def _expected(self) -> _Metric:
        solution = self._yardstick.analysis.solution
        return self._metric(self.information.expected, lambda: solution.inverse_information)

    @cached_property
    def _observed(self) -> _Metric:
        return self._metric(self.point.hessian, lambda: self._yardstick.inverse_hessian)

    def _metric(self, curvature: Curvature, fit_inverse: Callable[[], Covariance | None]) -> _Metric:
        """An approximate curvature is inverted afresh, because its errors are not the fit's."""
        if self.information.complete is None:
            inverse = fit_inverse()
            assert inverse is not None
            return _Metric(curvature, self._fitted, inverse.__matmul__)
        within = self._yardstick.analysis.solution.directions
        moves = self._fitted if within is None else self._fitted @ within
        return _Metric(curvature, unit_moves(curvature.dense(), moves), lambda rows: rows)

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
