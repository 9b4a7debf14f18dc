"""The arrangement of clusters: a lane for each in its column, and a side for each row.

The flow runs to the right. A plan is judged by the picture that it would make with straight edges,
and improved one move at a time. Textbook shapes follow from the costs: a mediator leaves the line of
the direct path, and indicators turn to the side that no path uses.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np

from semkit.diagram.clusters import Room, cluster_shape
from semkit.diagram.content import PATHS, Kind, Panel
from semkit.diagram.geometry import Points, crossings, dot, pierces
from semkit.diagram.structure import Structure

AFTER, BEFORE, ABOVE, BELOW = SIDES = (1 + 0j, -1 + 0j, -1j, 1j)

# Lanes are half a node apart, so that one node can stand midway between two.
_LANE = 42.0
# A count and not a time, so that the same model gives the same picture on every machine
_MOST_TRIALS = 600
_COSTS = {
    "blocked path": 30.0,
    "near miss": 5.0,
    "crossing": 4.0,
    "graze": 8.0,
    "slope": 0.4,
    "tilted base": 2.0,
    "facing in": 4.0,
    "out of order": 2.5,
    "odd side": 1.5,
    "rows apart": 6.0,
    "length": 0.004,
    "sag": 0.02,
}


class Plan(NamedTuple):
    lanes: tuple[int, ...]
    sides: tuple[complex, ...]


def arrange(panel: Panel, structure: Structure, room: Room) -> tuple[dict[str, complex], tuple[complex, ...]]:
    """Return the centre of each variable but the satellites, and the side of each cluster's row."""
    layout = _Layout(panel, structure, room)
    plan = Plan(_first_lanes(structure.ranks, layout.flow), layout.natural_sides)
    if len(set(structure.ranks)) > 1:  # A single column stays in the order written.
        plan = _improved(plan, layout)
    centres = layout.centres(plan, layout.origins(plan))
    return dict(zip(layout.names, centres.tolist(), strict=True)), plan.sides


class _Layout:
    """What every plan of one panel shares, and the picture and the cost of any one plan."""

    def __init__(self, panel: Panel, structure: Structure, room: Room) -> None:
        self.structure, self.room, home = structure, room, structure.home
        self.ranks = structure.ranks
        self.shapes = [
            {side: cluster_shape(c, side, panel, structure, room) for side in (SIDES if c.row else [AFTER])}
            for c in structure.clusters
        ]
        self.names = list(home)
        self.hubs = [name for name in home if name not in structure.indicators]
        self.rows = [i for i, cluster in enumerate(structure.clusters) if cluster.row]
        links = [
            x
            for x in panel.links
            if x.source in home and home.get(x.target, home[x.source]) != home[x.source]
        ]
        self.paths = [link for link in links if link.kind in PATHS]
        self.flow = [(home[link.source], home[link.target]) for link in self.paths]
        self.causes = {a for a, _ in self.flow}
        self.into_rows = [
            (i, home[x.target]) for i, x in enumerate(self.paths) if x.target in structure.indicators
        ]
        self.orbited = {home[name] for targets in structure.satellites.values() for name in targets}
        self.ties = _ties(panel, structure)
        self.natural_sides = tuple(_natural_side(i, panel, structure) for i in range(len(self.ranks)))

        index = {name: i for i, name in enumerate(self.names)}
        self.sources = [index[link.source] for link in self.paths]
        self.targets = [index[link.target] for link in self.paths]
        self.hub_index = [index[name] for name in self.hubs]
        obstacles = [{name} for name in self.hubs] + [set(structure.clusters[i].row) for i in self.rows]
        self.berths = np.array([40j * room.spacing] * len(self.hubs) + [12 + 12j] * len(self.rows))
        foreign = [[o.isdisjoint((link.source, link.target)) for o in obstacles] for link in self.paths]
        self.foreign = np.array(foreign, dtype=bool).reshape(len(self.paths), len(obstacles))

    def origins(self, plan: Plan) -> list[complex]:
        """Return where each cluster stands: lanes and columns are as close as their contents allow."""
        extents = [shapes[side].extent for shapes, side in zip(self.shapes, plan.sides, strict=True)]
        spacing, ranks = self.room.spacing, self.ranks
        stacked = [
            (plan.lanes[a], plan.lanes[b], extents[a].high.imag - extents[b].low.imag + 16 * spacing)
            for column in _columns(ranks, plan.lanes)
            for a, b in pairwise(column)
        ]
        ys = _spread(plan.lanes, spacing * (_LANE + self.room.label.imag / 4), stacked)
        tops = [y + extent.low.imag for y, extent in zip(ys, extents, strict=True)]
        feet = [y + extent.high.imag for y, extent in zip(ys, extents, strict=True)]
        beside = [
            (ranks[a], ranks[b], extents[a].high.real - extents[b].low.real + 12)
            for a in range(len(ranks))
            for b in range(len(ranks))
            if ranks[a] < ranks[b] and tops[a] < feet[b] + 12 and tops[b] < feet[a] + 12
        ]
        hub = 2 * max(self.room.halves[name].real for name in self.hubs or self.names)
        # A path that climbs far needs width too, or it would run along its own column.
        beside += [
            (min(ranks[a], ranks[b]), max(ranks[a], ranks[b]), hub + 0.35 * abs(ys[a] - ys[b]))
            for a, b in self.flow
            if ranks[a] != ranks[b]
        ]
        xs = _spread(ranks, hub + spacing * (60 + self.room.label.real), beside)
        return [complex(x, y) for x, y in zip(xs, ys, strict=True)]

    def centres(self, plan: Plan, origins: Sequence[complex]) -> Points:
        placed = zip(origins, self.shapes, plan.sides, strict=True)
        return np.array([at + x for at, shapes, side in placed for x in shapes[side].offsets.values()])

    def cost(self, plan: Plan) -> float:
        lanes, sides = plan
        ranks, origins = self.ranks, self.origins(plan)
        centres = self.centres(plan, origins)
        starts, ends = centres[self.sources], centres[self.targets]
        zones = [zone.moved(origins[i]) for i in self.rows if (zone := self.shapes[i][sides[i]].zone)]
        obstacles = np.array([*centres[self.hub_index], *(zone.centre for zone in zones)])
        halves = np.array([*(self.room.halves[name] for name in self.hubs), *(zone.half for zone in zones)])
        steps = [(lanes[a] - lanes[b], abs(ranks[a] - ranks[b])) for a, b in self.flow]
        columns = _columns(ranks, lanes)
        faults = {
            "blocked path": (pierces(starts, ends, obstacles, halves + (4 + 4j)) & self.foreign).sum(),
            "near miss": (pierces(starts, ends, obstacles, halves + self.berths) & self.foreign).sum(),
            "crossing": crossings(starts, ends).sum() / 2,
            "graze": sum(_grazes(ends[i] - starts[i], sides[row]) for i, row in self.into_rows),
            "slope": sum((rise * max(run, 1) / 2) ** 2 for rise, run in steps),
            # Long paths most want to be level: the direct effect is the base of the triangle.
            "tilted base": sum(rise != 0 and run > 1 for rise, run in steps),
            "facing in": sum(self._facing_in(plan, column) for column in columns),
            "out of order": sum(a > b for column in columns for a, b in combinations(column, 2)),
            "odd side": sum(sides[i] != self.natural_sides[i] for i in self.rows),
            "rows apart": sum(weight * self._apart(plan, a, b) for (a, b), weight in self.ties.items()),
            "length": np.abs(ends - starts).sum(),
            # Other things being equal, a mediator stands above the direct path.
            "sag": sum(lanes[b] - lanes[a] for a, b in self.flow if b in self.causes),
        }
        return float(sum(_COSTS[fault] * amount for fault, amount in faults.items()))

    def _facing_in(self, plan: Plan, column: Sequence[int]) -> int:
        """Count the rows that face another cluster of their column. A satellite makes that far worse."""
        inward = [i for i in column[1:] if plan.sides[i] == ABOVE]
        inward += [i for i in column[:-1] if plan.sides[i] == BELOW]
        return sum(5 if i in self.orbited else 1 for i in inward)

    def _apart(self, plan: Plan, a: int, b: int) -> float:
        """Return 0 for two rows in one line, and more the harder it is to join them."""
        if plan.sides[a] != plan.sides[b]:
            return 3
        line = self.ranks if plan.sides[a].real else plan.lanes
        return min(abs(line[a] - line[b]), 2)


def _grazes(path: complex, side: complex) -> bool:
    """Whether a path reaches a row at so flat an angle that it skims the other indicators."""
    return abs(dot(path, side)) < 0.45 * abs(path)


def _ties(panel: Panel, structure: Structure) -> dict[tuple[int, int], int]:
    """Count the residual covariances and the satellites that join each pair of rows."""
    joined = [(link.source, link.target) for link in panel.links if link.kind is Kind.COVARIANCE]
    joined += [pair for targets in structure.satellites.values() for pair in pairwise(targets)] * 3
    ties: dict[tuple[int, int], int] = {}
    for pair in joined:
        if structure.indicators.issuperset(pair):
            a, b = sorted(structure.home[name] for name in pair)
            if a != b:
                ties[a, b] = ties.get((a, b), 0) + 1
    return ties


def _natural_side(i: int, panel: Panel, structure: Structure) -> complex:
    row, rank, last = structure.clusters[i].row, structure.ranks[i], max(structure.ranks)
    if not row:
        return AFTER
    # Composites are formed from the left, and a general factor comes before the specific ones.
    leads = any(
        (x.kind is Kind.WEIGHT and x.source in row)
        or (x.kind is Kind.LOADING and x.source in structure.satellites and x.target in row)
        for x in panel.links
    )
    if rank == 0 and (last > 0 or leads):
        return BEFORE
    return AFTER if rank == last else ABOVE


def _columns(ranks: Sequence[int], lanes: Sequence[float]) -> list[list[int]]:
    columns: dict[int, list[int]] = {}
    for i in sorted(range(len(ranks)), key=lambda i: (ranks[i], lanes[i])):
        columns.setdefault(ranks[i], []).append(i)
    return list(columns.values())


def _spread(slots: Sequence[int], step: float, needs: Sequence[tuple[int, int, float]]) -> list[float]:
    """Return a coordinate for each slot. A need (a, b, distance) widens the steps from a to b evenly."""
    first = min(slots)
    steps = [step] * (max(slots) - first)
    for a, b, distance in sorted(needs, key=lambda need: need[1] - need[0]):
        span = slice(a - first, b - first)
        if (short := distance - sum(steps[span])) > 0:
            steps[span] = [width + short / (b - a) for width in steps[span]]
    return [sum(steps[: slot - first]) for slot in slots]


def _first_lanes(ranks: Sequence[int], flow: Sequence[tuple[int, int]]) -> tuple[int, ...]:
    """Centre each column, with its clusters in the order of their causes, and then as written."""
    lanes = [0] * len(ranks)
    for column in _columns(ranks, lanes):
        causes = {i: [lanes[a] for a, b in flow if b == i and ranks[a] < ranks[b]] for i in column}
        pull = {i: sum(found) / max(len(found), 1) for i, found in causes.items()}
        for place, i in enumerate(sorted(column, key=pull.__getitem__)):
            lanes[i] = 2 * place - len(column) + 1
    return tuple(lanes)


def _improved(plan: Plan, layout: _Layout) -> Plan:
    """Take the best move of each group of clusters in turn, until none helps."""
    costs = {plan: layout.cost(plan)}
    # Mediators move first: it is they who should give way to a direct path.
    mediators = layout.causes & {b for _, b in layout.flow}
    groups = [[i] for i in sorted(range(len(plan.lanes)), key=lambda i: i not in mediators)]
    groups = [column for column in _columns(layout.ranks, plan.lanes) if len(column) > 1] + groups
    groups = [sorted(team) for team in nx.connected_components(nx.Graph(list(layout.ties)))] + groups
    settled = None
    while plan != settled:
        settled = plan
        for group in groups:
            for trial in list(_moves(plan, group, layout)):
                if trial not in costs and len(costs) < _MOST_TRIALS:
                    costs[trial] = layout.cost(trial)
                if costs.get(trial, np.inf) < costs[plan] - 1e-6:
                    plan = trial
    return plan


def _moves(plan: Plan, group: Sequence[int], layout: _Layout) -> Iterator[Plan]:
    """Shift a group, turn its rows, do both, part it in two, or swap a cluster with another of its column."""
    rows = [i for i in group if i in layout.rows]
    for shift in (0, -1, 1, -2, 2, -3, 3, -4, 4):
        lanes = _shifted(plan.lanes, group, shift, layout.ranks)
        yield Plan(lanes, plan.sides)
        turns = SIDES if not shift else [ABOVE if shift < 0 else BELOW]
        for side in turns if rows else ():
            yield Plan(lanes, tuple(side if i in rows else old for i, old in enumerate(plan.sides)))
    in_order = sorted(group, key=plan.lanes.__getitem__)
    for cut in range(1, len(group)):
        parted = _shifted(plan.lanes, in_order[:cut], -1, layout.ranks)
        yield Plan(_shifted(parted, in_order[cut:], 1, layout.ranks), plan.sides)
    for other, rank in enumerate(layout.ranks):
        if len(group) == 1 and rank == layout.ranks[group[0]]:
            swap = {other: group[0], group[0]: other}
            yield Plan(tuple(plan.lanes[swap.get(i, i)] for i in range(len(plan.lanes))), plan.sides)


def _shifted(lanes: Sequence[int], group: Sequence[int], shift: int, ranks: Sequence[int]) -> tuple[int, ...]:
    """Move a group by some lanes, pushing along whatever is in its way."""
    moved = [lane + shift * (i in group) for i, lane in enumerate(lanes)]
    way = 1 if shift > 0 else -1
    for column in _columns(ranks, lanes):
        for a, b in pairwise(column[::way]):
            moved[b] = way * max(way * moved[b], way * moved[a] + 2)
    return tuple(moved)
