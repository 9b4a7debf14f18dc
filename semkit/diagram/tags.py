"""The edges that belong to one variable: a residual's arrow, a variance's loop and a mean's triangle.

Each is tried all round its node, and goes where there is most room.
"""

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from semkit.diagram.clusters import STUB
from semkit.diagram.content import Kind, Link
from semkit.diagram.geometry import Box, dot, line, midpoint, rim, unit
from semkit.diagram.nodes import label, triangle
from semkit.diagram.placement import Placement
from semkit.diagram.scene import Edge, Node, Text
from semkit.diagram.sheet import Sheet
from semkit.diagram.style import Style


class Turn(NamedTuple):
    """A way to attach a tag, measured from its favourite direction towards its favourite hand."""

    degrees: float
    cost: float
    slide: float = 0  # Along the node's face, as a share of the way to the corner
    stretch: float = 1  # On the usual length


# Square ones look tidiest.
_TURNS = (
    *(Turn(0, 0), Turn(0, 1, slide=0.6), Turn(15, 2, slide=0.7), Turn(45, 3), Turn(-45, 3.5)),
    *(Turn(90, 4), Turn(-90, 4.5), Turn(135, 6), Turn(-135, 6.5), Turn(180, 6)),
    *(Turn(sign * angle, 8) for angle in (22, 68, 112, 158) for sign in (1, -1)),
)
# Where a row has both, each indicator's residual and mean stand side by side, the mean the longer.
_PAIRED = {
    Kind.RESIDUAL: (Turn(0, 0, -0.55), Turn(-15, 1, -0.7)),
    Kind.MEAN: (Turn(0, 0, 0.7, 1.7), Turn(12, 1, 0.8, 1.7), Turn(12, 2, 0.8, 2.3)),
}
_BLOCKED = 1e4


class Tag(NamedTuple):
    edge: Edge
    triangle: Node | None
    direction: complex

    @property
    def solids(self) -> list[Box]:
        return [part.box for part in (self.edge.label, self.triangle) if part]

    @property
    def tail(self) -> Box:
        return self.edge.label.box if self.edge.label else Box(self.edge.curve[0], 1 + 1j)


def attach(
    links: Sequence[Link], placement: Placement, sheet: Sheet, style: Style, *, paired: bool = False
) -> list[Tag]:
    """Place the tags of a row, or of one variable, all turned the same way unless one is hemmed in."""

    def option(link: Link, turn: Turn, stretch: float = 1) -> tuple[float, Tag]:
        node = placement.nodes[link.target]
        tag = _tag(
            link, node, *_foot(node, turn, *_favourite(link.target, placement)), turn.stretch * stretch, style
        )
        return turn.cost + 10 * (stretch - 1) + _crowding(tag, sheet, alone=alone), tag

    alone = links[0].target not in placement.outward
    turns = [turn for turn in _TURNS if not (alone and turn.slide)]  # Only in a row is space so short.
    turns = [*_PAIRED.get(links[0].kind, ()), *turns] if paired else turns
    shared, least = turns[0], math.inf
    for turn in turns:
        if turn.cost * len(links) < least:
            total = sum(min(option(link, turn)[0], 40) for link in links)
            shared, least = min((shared, least), (turn, total), key=itemgetter(1))
    tags = []
    for link in links:
        cost, tag = option(link, shared)
        for stretch in (1, 1.6, 2.5, 4, 7):
            if cost > shared.cost + 8 + 10 * (stretch - 1):
                cost, tag = min([(cost, tag), *(option(link, t, stretch) for t in turns)], key=itemgetter(0))
        if cost >= _BLOCKED:  # Its text will have to find a place like any other label.
            tag = tag._replace(edge=tag.edge._replace(label=None))
        for box in tag.solids:
            sheet.add_obstacle(box)
        sheet.add_edge(tag.edge)
        tags.append(tag)
    return tags


def _favourite(name: str, placement: Placement) -> tuple[complex, complex]:
    """Return the direction in which a variable's tags would best point, and the hand to turn to if not."""
    nodes, structure = placement.nodes, placement.structure
    centre = nodes[name].box.centre
    if outward := placement.outward.get(name):  # Out of the row, and away from what points into it
        rivals = [nodes[x].box.centre for x, targets in structure.satellites.items() if name in targets]
        hand = 1j if outward.real else 1
        return outward, -hand if rivals and dot(rivals[0] - centre, hand) > 1 else hand
    # Across the flow, away from its own row or else to the outside of the picture
    across = 1j if placement.flow.real else 1
    row = structure.clusters[structure.home[name]].row if name in structure.home else ()
    if row and dot(placement.outward[row[0]], across):
        return -placement.outward[row[0]], -placement.flow
    offsets = [dot(node.box.centre - centre, across) for node in nodes.values()]
    return across if min(offsets) + max(offsets) < -2 else -across, -placement.flow


def _foot(node: Node, turn: Turn, favourite: complex, hand: complex) -> tuple[complex, complex]:
    """Return where a tag meets its node, and the direction in which it leaves."""
    angle, half = math.radians(turn.degrees), node.box.half
    direction = favourite * math.cos(angle) + hand * math.sin(angle)
    # Aimed in the node's own proportions, so that a diagonal meets a box at its corner
    aim = favourite + hand * turn.slide if turn.slide else direction
    return node.rim(complex(aim.real * half.real, aim.imag * half.imag)), direction


def _tag(link: Link, node: Node, foot: complex, direction: complex, stretch: float, style: Style) -> Tag:
    text = label(link.text, style) if link.text else None
    if link.kind is Kind.VARIANCE:
        start, end = (node.rim(foot + way * 7j * direction - node.box.centre) for way in (1, -1))
        out = 24 * stretch * direction
        curve = (start, start + out + 10j * direction, end + out - 10j * direction, end)
        return Tag(Edge(link, curve, _beyond(text, midpoint(curve), direction)), None, direction)
    if link.kind is Kind.RESIDUAL:
        tail = foot + STUB * stretch * direction
        return Tag(Edge(link, line(tail, foot), _beyond(text, tail, direction)), None, direction)
    one, half = triangle(style), text.box.half if text else 1 + 1j
    middle = rim("rectangle", Box(foot + 1.35 * STUB * stretch * direction, half), direction)
    one = one.moved(rim("rectangle", Box(middle, one.box.half + half).grown(6), direction))
    return Tag(Edge(link, line(one.rim(-direction), foot), text and text.moved(middle)), one, direction)


def _beyond(text: Text | None, point: complex, direction: complex) -> Text | None:
    if text is None:
        return None
    half = text.box.half
    aim = unit(complex(direction.real * half.real, direction.imag * half.imag))
    return text.moved(point + 0.5 * direction + rim("rectangle", Box(0, half), aim))


def _crowding(tag: Tag, sheet: Sheet, *, alone: bool) -> float:
    """Return the cost of what a tag would meet. One that is not part of a row can afford to be choosy."""
    curve, solids = tag.edge.curve, tag.solids
    blocked = sheet.blocks(curve, [tag.edge.link.target])
    blocked |= not all(sheet.is_free(np.array([box.centre]), box.half).all() for box in solids)
    # A line through a label is bad, and one through a triangle is not allowed.
    ink = sum(3 * sheet.ink_in(box.grown(-1.5)) + 0.12 * sheet.ink_in(box.grown(4)) for box in solids)
    ink += sum(0.25 * sheet.ink_in(box.grown(8)) for box in solids) * alone
    blocked |= bool(tag.triangle and sheet.ink_in(tag.triangle.box.grown(1)))
    near = sum(not sheet.is_free(np.array([box.centre]), box.half, 3).all() for box in solids)
    loop = Box(midpoint(curve), 6 + 6j)
    near += sheet.heads_near(curve[-1])
    return _BLOCKED * blocked + ink + 4 * near + 2 * sheet.ink_along(curve) + 0.1 * sheet.ink_in(loop)
