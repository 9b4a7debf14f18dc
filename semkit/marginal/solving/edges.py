"""The edges of the parameter space, beyond which there is no likelihood or no finite maximum."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array
from semkit.marginal.families import Cumulative
from semkit.marginal.likelihood.objective import MarginalPoint
from semkit.marginal.likelihood.plan import Linked, Plan

STEEPEST = 20.0  # Of a linear predictor on a standardized axis: a standardized loading of 0.996 or more
_LEAST_SHARE = 1e-5  # Of a variance's starting value
_LEAST_GAP = 1e-6  # Between thresholds
_LEAST_GUESSING = 1e-7
_LEAST_DISPERSION = 1e-4
_LARGE_COUNT = 5.0


class Edge(NamedTuple):
    """sign·flat[place] - flat[less] must stay above `floor`. With `less` at -1 nothing is subtracted."""

    kind: str  # variance, residual, slope, gap, guessing or dispersion; or level, which is no edge
    name: str
    place: int
    floor: float
    sign: float = 1.0
    less: int = -1


class Gauges:
    """c linear functions of the reduced forms: what `choose` lists for a plan, in each of its blocks."""

    def __init__(self, start: MarginalPoint, choose: Callable[[Plan, Array], Iterable[Edge]]) -> None:
        self.listed: list[tuple[int, Edge]] = []  # With their blocks
        self._columns = []
        for stratum, reduced in zip(start.objective.strata, start.reduced, strict=True):
            own = [edge for edge in choose(stratum.plan, reduced.flat.max(0)) if _moves(edge, stratum.plan)]
            blocks = range(stratum.blocks.start, stratum.blocks.stop)
            self.listed += [(block, edge) for block in blocks for edge in own]
            places, floors, signs, less = np.reshape([edge[2:] for edge in own], (-1, 4)).T
            self._columns.append((places.astype(np.intp), floors, signs, less.astype(np.intp)))

    def room(self, point: MarginalPoint) -> Array:
        """The distance to each edge, (..., c)."""
        parts = []
        for stratum, reduced, (places, floors, signs, less) in zip(
            point.objective.strata, point.reduced, self._columns, strict=True
        ):
            room = signs * reduced.flat[:, places] - (less >= 0) * reduced.flat[:, less] - floors
            parts.append(room.reshape(*point.theta.shape[:-1], stratum.patterns.classes * len(places)))
        return np.concatenate(parts, -1)

    def normals(self, point: MarginalPoint) -> Array:
        """The derivatives of the distances, (c, q)."""
        result, start = np.zeros((len(self.listed), len(point.theta))), 0
        for reduced, (used, jacobian), (places, _, signs, less) in zip(
            point.reduced, point.objective.slot_jacobians, self._columns, strict=True
        ):
            by_slot = (
                signs[:, None] * reduced.jacobian[:, places]
                - (less >= 0)[:, None] * reduced.jacobian[:, less]
            )
            rows = (by_slot @ jacobian).reshape(len(jacobian) * len(places), len(used))
            result[start : (start := start + len(rows)), used] = rows
        return result


class Edges(Gauges):
    """The floors of variances follow their values at `start`, which has the data's units.

    `levels` are no edges, but no step should change them much: near a probability of 0 the curvature
    vanishes, and a Newton step would leap to where no gradient leads back.
    """

    def __init__(self, start: MarginalPoint) -> None:
        super().__init__(start, edges_of)
        # How far beyond an edge is harmless
        self.slack = np.array([0.05 * abs(edge.floor) for _, edge in self.listed])
        self.levels = Gauges(start, _levels)
        # Where a probability is 0 to working precision, gradient and curvature are both rounding error.
        self.least_curvature = 1e-14 * start.complete.diagonal()

    def bend(self, point: MarginalPoint, pushes: Array) -> Array | float:
        """What curved edges, with these Lagrange multipliers (c,), add to the Hessian along them, (q, q)."""
        if not pushes.any():
            return 0.0
        result, start = np.zeros((len(point.theta), len(point.theta))), 0
        for reduced, (used, jacobian), (places, _, signs, _) in zip(
            point.reduced, point.objective.slot_jacobians, self._columns, strict=True
        ):
            own = pushes[start : (start := start + len(jacobian) * len(places))]
            adjoint = np.zeros_like(reduced.flat)
            np.add.at(adjoint.T, places, (own.reshape(len(jacobian), len(places)) * signs).T)
            result[np.ix_(used, used)] -= (jacobian.mT @ reduced.bend(adjoint) @ jacobian).sum(0)
        return result


def _levels(plan: Plan, flat: Array) -> Iterator[Edge]:
    """Each line at the mean of the basis, less each threshold if it has any."""
    for term in plan.terms:
        if isinstance(term, Linked):
            cut = term.lines * len(term.basis)
            for name, own in zip(term.names, term.own.tolist(), strict=True):
                thresholds = own[cut:] if isinstance(term.family, Cumulative) else [-1]
                yield from (
                    Edge("level", name, at, 0.0, less=less)
                    for at in own[: cut : len(term.basis)]
                    for less in thresholds
                )


def _moves(edge: Edge, plan: Plan) -> bool:
    return bool(plan.moves[edge.place] or (edge.less >= 0 and plan.moves[edge.less]))


def edges_of(plan: Plan, flat: Array) -> Iterator[Edge]:
    places = plan.places
    for name, place in zip(plan.axes, places.pivots.tolist(), strict=True):
        yield Edge("variance", name, place, _LEAST_SHARE * flat[place])
    for name, place in zip(plan.variables.normal, places.covariance.diagonal().tolist(), strict=True):
        yield Edge("residual", name, place, _LEAST_SHARE * flat[place])
    for term in plan.terms:
        if isinstance(term, Linked):
            yield from _linked_edges(term, len(plan.variables.inputs), flat)


def _linked_edges(term: Linked, inputs: int, flat: Array) -> Iterator[Edge]:
    size = len(term.basis)
    on_axes = [i for i, monomial in enumerate(term.basis) if monomial and min(monomial) >= inputs]
    for name, own in zip(term.names, term.own.tolist(), strict=True):
        for i, line in enumerate(term.family.lines(name)):
            for column in on_axes:
                yield from (
                    Edge("slope", name, own[i * size + column], -STEEPEST * line.weight, s) for s in (1, -1)
                )
        shapes = own[term.lines * size :]
        for i, (_, op, rhs) in enumerate(term.family.shapes(name)):
            if op == "~~":
                # It adds a share of αμ to the variance, so large counts need a lower floor.
                largeness = max(1.0, float(np.exp(flat[own[0]])) / _LARGE_COUNT)
                yield Edge("dispersion", name, shapes[i], _LEAST_DISPERSION / largeness)
            elif rhs == "g":
                yield Edge("guessing", name, shapes[i], _LEAST_GUESSING)
            elif i:
                yield Edge("gap", name, shapes[i], _LEAST_GAP, less=shapes[i - 1])
