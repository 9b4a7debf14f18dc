"""The edges between two variables: straight paths where they can be, and curved covariances."""

import cmath
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from semkit.diagram.content import Link
from semkit.diagram.detours import detour
from semkit.diagram.geometry import Box, Curve, bounds, dot, flattened, length, line, midpoint, reach, unit
from semkit.diagram.placement import Placement
from semkit.diagram.scene import Edge, Node
from semkit.diagram.sheet import Sheet

_WIDE_BERTH = 7.0  # A curve that is free to choose keeps this far from the nodes that it passes.
# The arcs to try: a factor on the height, an addition to the steepness, and a cost
_ARCS = ((1, 0, 0), (0.75, 0, 2), (0.55, 0, 3), (1.4, 0.4, 4), (1.5, 0, 6), (2.2, 0.3, 14), (3.2, 0.3, 26))


def route_paths(links: Sequence[Link], placement: Placement, sheet: Sheet) -> list[Edge]:
    """Draw the straight paths first, so that those which must bend can bend away from them."""
    pairs = {(link.source, link.target) for link in links}
    edges, bent = [], []
    for link in links:
        curve = _straight(link, placement, (link.target, link.source) in pairs)
        if sheet.blocks(curve, (link.source, link.target)):
            bent.append(link)
        else:
            edges.append(Edge(link, curve))
            sheet.add_edge(edges[-1])
    for link in bent:
        source, target = placement.nodes[link.source], placement.nodes[link.target]
        edges.append(Edge(link, _best(_bends(source, target), source, target, sheet)))
        sheet.add_edge(edges[-1])
    return edges


def route_covariances(
    links: Sequence[Link], placement: Placement, tails: Mapping[str, Box], sheet: Sheet
) -> list[Edge]:
    """Draw the short arcs first, so that the long ones nest round them.

    An indicator's covariance is that of its residual, so it ends at the residual's tail if there is one.
    """
    nodes = placement.nodes
    middle = bounds(node.box for node in nodes.values()).centre
    chords = {link: nodes[link.target].box.centre - nodes[link.source].box.centre for link in links}
    partners: dict[str, list[complex]] = {}
    for link, chord in chords.items():
        partners.setdefault(link.source, []).append(chord)
        partners.setdefault(link.target, []).append(-chord)
    edges = []
    for link in sorted(links, key=lambda link: round(abs(chords[link]))):
        source, target, chord = nodes[link.source], nodes[link.target], chords[link]
        steepness = _steepness(chord, partners[link.source]), _steepness(-chord, partners[link.target])
        sides = [placement.outward.get(name) for name in (link.source, link.target)]
        curve = None
        if (side := sides[0]) and side == sides[1]:
            a, b = (tails.get(node.name, node.box) for node in (source, target))
            arcs = _row_arcs(a, b, side, steepness)
            curve = _clearest(arcs, (source.name, target.name), sheet, margins=(0.5,))
        if curve is None:
            away = unit(chord) * 1j
            if dot(away, (source.box.centre + target.box.centre) / 2 - middle - 0.1 * placement.flow) < 0:
                away = -away
            # In a whole family of arcs, one that strays from the pattern is the harder to follow.
            family = 3 if min(len(partners[link.source]), len(partners[link.target])) > 2 else 1
            arcs = (
                (arc, family * cost) for arc, cost in _arcs(source, target, away, placement.flow, steepness)
            )
            curve = _best(arcs, source, target, sheet)
        edges.append(Edge(link, curve))
        sheet.add_edge(edges[-1])
    return edges


def _straight(link: Link, placement: Placement, reciprocal: bool) -> Curve:
    source, target = placement.nodes[link.source], placement.nodes[link.target]
    if reciprocal:  # Each bows to its own left.
        return _bend(source, target, 20, 20)
    start = _port(source, target, placement)
    end = _port(target, source, placement)
    across = (target.box.centre if end is None else end) - (source.box.centre if start is None else start)
    return line(source.rim(across) if start is None else start, target.rim(-across) if end is None else end)


def _port(node: Node, other: Node, placement: Placement) -> complex | None:
    """Return where a path meets an indicator: on the face towards its other end, clear of the neighbours."""
    if (outward := placement.outward.get(node.name)) is None:
        return None
    towards, half = other.box.centre - node.box.centre, node.box.half
    face = outward if dot(towards, outward) > 0 else -outward
    if dot(towards, face) < reach(half, face) + 20:
        return None  # The other end is in line with the row.
    # Off centre on the side that it comes from, so that two arrowheads do not coincide
    slant = dot(unit(towards), 1j * face)
    hubs = placement.structure.clusters[placement.structure.home[node.name]].hubs
    if len(hubs) > 1 and other.name in hubs:  # Each of the factors that share a row has its own spot.
        across = 1j if face.real else 1
        slant = 0.8 * (2 * hubs.index(other.name) / (len(hubs) - 1) - 1) * dot(across, 1j * face)
    elif face == outward and abs(slant) > 0.01:  # The other half of this face is the residual's.
        slant = math.copysign(1, slant)
    sideways = 0.6 * slant * reach(half, 1j * face)
    return node.box.centre + face * (reach(half, face) + 1j * sideways)


def _bend(source: Node, target: Node, first: float, second: float) -> Curve:
    """Return a curve whose controls lie these distances to the left of the straight line."""
    a, b = source.box.centre, target.box.centre
    left = unit(b - a) * -1j
    start, end = source.rim((b - a) / 3 + first * left), target.rim((a - b) / 3 + second * left)
    _, near, far, _ = line(start, end)
    return start, near + 0.6 * first * left, far + 0.6 * second * left, end


def _bends(source: Node, target: Node) -> Iterator[tuple[Curve, float]]:
    for height in (30, 55, 85, 120, 170, 240):
        for first, second in ((1, 1), (1.3, 0.3), (0.3, 1.3)):
            for side in (height, -height):
                yield _bend(source, target, side * first, side * second), 0.12 * height + 2 * (first != 1)


def _steepness(chord: complex, chords: Sequence[complex]) -> float:
    """Return from 0 to 1 how an arc ranks by length among those that leave a node the same way."""
    rivals = [abs(other) for other in chords if dot(unit(other), unit(chord)) > 0.9]
    return (sum(rival < abs(chord) - 1e-6 for rival in rivals) + 0.5) / len(rivals)


def _arcs(
    source: Node, target: Node, away: complex, flow: complex, steepness: tuple[float, float]
) -> Iterator[tuple[Curve, float]]:
    """Arcs on either side of the chord. A longer arc leaves more steeply, so arrowheads stay apart."""
    forward = unit(target.box.centre - source.box.centre)
    for scale, steeper, cost in _ARCS:
        for normal in (away, -away):
            ends = []
            for node, way, rank in zip((source, target), (forward, -forward), steepness, strict=True):
                steep = min(rank + steeper, 1)
                lean = cmath.rect(1, math.radians(25 + 60 * steep))
                half = node.box.half
                port = node.rim(way * lean.real * reach(half, way) + normal * lean.imag * reach(half, normal))
                ends.append((port, way * (1 - steep)))
            yield _arch(*ends[0], *ends[1], normal, scale), cost + 2 * (normal != away)
    # Where paths leave no room on either side, a slight bow between the two faces
    bow = 22 if dot(forward * -1j, flow) > 0 else -22
    yield _bend(source, target, bow, bow), 4
    yield _bend(source, target, -bow, -bow), 4.5


def _row_arcs(a: Box, b: Box, side: complex, steepness: tuple[float, float]) -> Iterator[tuple[Curve, float]]:
    across = 1j * side if dot(b.centre - a.centre, 1j * side) > 0 else -1j * side
    ends = [
        (box.centre + side * (reach(box.half, side) + 1) + way * (11 - 14 * steep), 0.7 * way * (1 - steep))
        for box, way, steep in zip((a, b), (across, -across), steepness, strict=True)
    ]
    for scale, cost in ((1.3, 0), (1.0, 3), (1.7, 4), (0.7, 7), (2.4, 14)):
        yield _arch(*ends[0], *ends[1], side, scale), cost


def _arch(start: complex, lean: complex, end: complex, back: complex, up: complex, scale: float) -> Curve:
    """Return an arch that rises in the direction `up`, with its legs leaning inwards."""
    span = abs(end - start)
    height = scale * min(8 + 0.3 * span, 70 + 0.17 * span)
    step = dot(end - start, up)  # Both legs rise to the level of the higher one.
    near = start + up * (height + max(step, 0)) + lean * 0.42 * span
    return start, near, end + up * (height + max(-step, 0)) + back * 0.42 * span, end


def _best(candidates: Iterable[tuple[Curve, float]], source: Node, target: Node, sheet: Sheet) -> Curve:
    clear = _clearest(candidates, (source.name, target.name), sheet, (_WIDE_BERTH, 3.0))
    return clear or detour(source, target, sheet)


def _clearest(
    candidates: Iterable[tuple[Curve, float]], ends: tuple[str, str], sheet: Sheet, margins: Sequence[float]
) -> Curve | None:
    """Return the curve that misses every node with the least cost, its own and that of the lines it meets."""
    best, least = None, math.inf
    for curve, cost in candidates:
        if cost >= least:
            continue
        squeezes = next((i for i, m in enumerate(margins) if not sheet.blocks(curve, ends, m)), None)
        if squeezes is not None and length(flattened(curve)) > 16:
            # Among many lines some crossings cannot be helped, and an even look matters more.
            cost += 10 * squeezes + 1.6 * math.sqrt(sheet.ink_along(curve))
            cost += 4 * (sheet.heads_near(curve[0]) + sheet.heads_near(curve[-1]))
            cost += min(0.4 * sheet.ink_in(Box(midpoint(curve), 24 + 6j)), 5)  # Where its label would stand
            if cost < least:
                best, least = curve, cost
    return best
