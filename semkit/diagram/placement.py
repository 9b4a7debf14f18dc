"""Where each node goes: clusters, then satellites, turned to the chosen direction, then the user's pins."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, count

import numpy as np

from semkit.diagram.arrangement import arrange
from semkit.diagram.clusters import STUB, Room, fan_depth
from semkit.diagram.content import Panel
from semkit.diagram.geometry import Box, bounds, dot, overlaps, reach
from semkit.diagram.nodes import sized_nodes
from semkit.diagram.scene import Node
from semkit.diagram.structure import Structure, natural_direction, structure_of
from semkit.diagram.style import Style
from semkit.errors import OptionError

_LEAST_GAP = 8.0  # An edge can always pass between two nodes.
_TURNS: dict[str, Callable[[complex], complex]] = {
    "right": lambda z: z,
    "left": lambda z: -z.conjugate(),
    "down": lambda z: 1j * z.conjugate(),
    "up": lambda z: -1j * z,
}


@dataclass(frozen=True, slots=True)
class Placement:
    nodes: dict[str, Node]
    outward: dict[str, complex]  # For each indicator in a row, the direction away from its hub
    structure: Structure
    flow: complex


def place(panel: Panel, label_size: complex, spacing: float, style: Style) -> Placement:
    structure = structure_of(panel)
    turn = _TURNS[style.direction or natural_direction(panel, structure)]
    rows = {name: structure.home[name] for name in structure.indicators}
    nodes = sized_nodes(panel.variables.values(), rows, style)

    def upright(size: complex) -> complex:
        return size if turn(1).real else complex(size.imag, size.real)

    halves = {name: upright(node.box.half) for name, node in nodes.items()}
    room = Room(halves, upright(label_size), spacing, mirrored=turn(1) in (-1, -1j))
    centres, sides = arrange(panel, structure, room)
    outward = {name: sides[i] for name, i in structure.home.items() if name in structure.indicators}
    boxes = {name: Box(centre, room.halves[name]) for name, centre in centres.items()}
    for name, targets in structure.satellites.items():
        boxes[name] = _satellite(name, targets, outward[targets[0]], boxes, room)
    boxes = {name: Box(turn(boxes[name].centre), node.box.half) for name, node in nodes.items()}
    corner = bounds(boxes.values()).low
    boxes = _pinned({name: box.moved(-corner) for name, box in boxes.items()}, style.pin, structure)
    placed = {name: node.moved(boxes[name].centre) for name, node in nodes.items()}
    return Placement(placed, {name: turn(side) for name, side in outward.items()}, structure, turn(1))


def _satellite(name: str, targets: Sequence[str], side: complex, boxes: Mapping[str, Box], room: Room) -> Box:
    """Stand opposite the middle of the targets, or as near to there as is free."""
    span, half = bounds(boxes[target] for target in targets), room.halves[name]
    depth = fan_depth(2.3 * reach(span.half, 1j * side), 1, side, room) + STUB
    wanted = Box(span.centre + side * (reach(span.half, side) + depth + reach(half, side)), half)
    return _nearest_free(wanted, boxes.values(), 16, side)


def _nearest_free(box: Box, others: Collection[Box], gap: float, side: complex = 0) -> Box:
    """Move a box clear of the others by as little as possible, and never against `side`."""
    centres, halves = np.array([x.centre for x in others]), np.array([x.half for x in others])
    return next(
        box.moved(shift)
        for shift in _outward_shifts()
        if dot(shift, side) >= 0
        and not overlaps(np.array([box.centre + shift]), box.grown(gap).half, centres, halves).any()
    )


def _outward_shifts() -> Iterator[complex]:
    for distance in count(0, 10):
        yield from (distance * way for way in (1j, -1j, 1, -1))


def _pinned(boxes: dict[str, Box], pins: Mapping[str, complex], structure: Structure) -> dict[str, Box]:
    """Move the pinned nodes. A factor takes its row along, and any node in the way steps aside."""
    held = {name: Box(centre, boxes[name].half) for name, centre in pins.items() if name in boxes}
    if not held:
        return boxes
    for (a, one), (b, other) in combinations(held.items(), 2):
        apart, needed = one.centre - other.centre, one.grown(_LEAST_GAP).half + other.half
        if abs(apart.real) < needed.real and abs(apart.imag) < needed.imag:
            raise OptionError(
                f"pin puts {a} and {b} too close together. Keep their centres {np.ceil(needed.real):.0f} "
                f"points apart in x, or {np.ceil(needed.imag):.0f} in y."
            )
    wanted = dict(boxes)
    for hubs, row in structure.clusters:
        if shifts := [held[hub].centre - boxes[hub].centre for hub in hubs if hub in held]:
            wanted |= {name: boxes[name].moved(sum(shifts) / len(shifts)) for name in row}
    for name, box in wanted.items():
        if name not in held:
            held[name] = _nearest_free(box, held.values(), _LEAST_GAP)
    return held
