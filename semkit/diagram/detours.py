"""The last resort of routing: the shortest way round the obstacles, with its corners rounded."""

from collections.abc import Sequence
from heapq import heappop, heappush
from operator import itemgetter

import numpy as np

from semkit.diagram.geometry import Curve, Points, line, pierces, unit
from semkit.diagram.scene import Node
from semkit.diagram.sheet import CLEARANCE, Sheet


def detour(source: Node, target: Node, sheet: Sheet) -> Curve:
    """Keep well clear of the nodes if there is room, and off the track of any earlier detour."""
    found: list[tuple[float, Curve]] = []
    for margin in (14.0, 24.0, 7.0, CLEARANCE + 1):  # Nodes always leave room for the last.
        if len(found) < 2 and (curve := _way_round(source, target, margin, sheet)):
            shared = sheet.meetings(curve).mean()
            if shared < 0.35:
                return curve
            found.append((shared, curve))
    across = target.box.centre - source.box.centre
    return min(found, key=itemgetter(0))[1] if found else line(source.rim(across), target.rim(-across))


def _way_round(source: Node, target: Node, margin: float, sheet: Sheet) -> Curve | None:
    ends = (source.name, target.name)
    centres, halves = sheet.obstacles_but(ends)
    corners = _shortest(source, target, centres, halves + margin * (1 + 1j))
    if corners is None:
        return None
    first, last = (corners[0], corners[-1]) if corners else (target.box.centre, source.box.centre)
    points = [source.rim(first - source.box.centre), *corners, target.rim(last - target.box.centre)]
    curves = (_rounded(points, radius) for radius in (400, 120, 60, 30, 15, 6, 1))
    return next((curve for curve in curves if not sheet.blocks(curve, ends)), None)


def _shortest(source: Node, target: Node, centres: Points, halves: Points) -> list[complex] | None:
    """Return the corners of the shortest polyline that enters no box, by A* over the boxes' corners."""
    outside = halves + (0.5 + 0.5j)
    corners = np.concatenate(
        [centres + outside, centres - outside, centres + outside.conj(), centres - outside.conj()]
    )
    own = [node.box.grown(8) for node in (source, target)]  # An arrowhead needs a straight run.
    walls = np.append(centres, [box.centre for box in own]), np.append(halves, [box.half for box in own])
    corners = corners[~pierces(corners, corners, *walls).any(axis=1)]
    points = np.concatenate([[source.box.centre, target.box.centre], corners])
    remaining = np.abs(points - points[1])
    best = np.full(len(points), np.inf)
    queue: list[tuple[float, float, tuple[int, ...]]] = [(0.0, 0.0, (0,))]
    while queue:
        _, travelled, path = heappop(queue)
        here = points[path[-1]]
        if path[-1] == 1:
            return [complex(points[i]) for i in path[1:-1]]
        if travelled > best[path[-1]]:
            continue
        reached = travelled + np.abs(points - here) + 10  # Each corner costs a little.
        shorter = np.flatnonzero(reached < best)
        hidden = pierces(np.full(len(shorter), here), points[shorter], centres, halves).any(axis=1)
        for i in shorter[~hidden].tolist():
            best[i] = reached[i]
            heappush(queue, (reached[i] + remaining[i], reached[i], (*path, i)))
    return None


def _rounded(points: Sequence[complex], radius: float) -> Curve:
    curve = [points[0]]
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        entry, leave = (
            corner + unit(p - corner) * min(radius, 0.45 * abs(p - corner)) for p in (before, after)
        )
        curve += [*line(curve[-1], entry)[1:], (entry + 2 * corner) / 3, (leave + 2 * corner) / 3, leave]
    return (*curve, *line(curve[-1], points[-1])[1:])
