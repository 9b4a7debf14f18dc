"""The inside of a cluster: its hubs side by side, and its indicators in a row that faces them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from semkit.diagram.content import PATHS, Kind, Panel
from semkit.diagram.geometry import Box, bounds, reach
from semkit.diagram.structure import Cluster, Structure

STUB = 17.0  # The length of a residual's arrow
LABEL_DEPTH = 0.36  # Loadings are written this share of the way from the row to its hub.


@dataclass(frozen=True, slots=True)
class Room:
    """What placement must leave space for, in a frame whose flow runs to the right."""

    halves: Mapping[str, complex]  # Of the nodes
    label: complex  # The size of the largest label
    spacing: float
    mirrored: bool  # The picture will be flipped, to flow left or up.


class Shape(NamedTuple):
    """A cluster with its row on one side, centred on its hubs."""

    offsets: dict[str, complex]
    zone: Box | None  # The row, with its residuals
    extent: Box


def cluster_shape(cluster: Cluster, side: complex, panel: Panel, structure: Structure, room: Room) -> Shape:
    """Lay out a cluster with its row in the direction `side`."""
    across = 1j if side.real else 1
    hub_halves, row_halves = ([room.halves[name] for name in names] for names in cluster)
    pitch = _pitch(cluster, across, panel, structure, room) if cluster.row else 0
    width = pitch * (len(cluster.row) - 1)
    hub_width = 2 * max((reach(half, across) for half in hub_halves), default=0)
    hub_pitch = max(hub_width + 60 + reach(room.label, across), 0.55 * width / max(len(cluster.hubs) - 1, 1))
    # Rows read left to right or top to bottom, on whichever side they stand.
    reading = -1 if room.mirrored and across == 1 else across
    offsets = _in_line(cluster.hubs, 0, hub_pitch * reading)
    boxes = [Box(offsets[name], room.halves[name]).grown(_halo(name, panel)) for name in cluster.hubs]
    if not cluster.row:
        return Shape(offsets, None, bounds(boxes))
    # Without a hub, a row still stands in line with the rows of the factors beside it.
    hub_halves = hub_halves or [room.halves[name] for name in structure.satellites]
    depth = max(reach(half, side) for half in hub_halves) + max(reach(half, side) for half in row_halves)
    depth += fan_depth(_widest_fan(panel, structure, across, room), len(cluster.hubs), side, room)
    depth += _arc_room(cluster, side, panel, structure)
    offsets |= _in_line(cluster.row, depth * side, pitch * reading)
    row = bounds(Box(offsets[name], room.halves[name]) for name in cluster.row)
    row = Box(row.centre, row.half + across * max(0, (width + pitch - 12) / 2 - reach(row.half, across)))
    zone = bounds([row, row.moved(side * _tail(cluster.row, side, panel, room))])
    return Shape(offsets, zone, bounds([*boxes, zone]))


def fan_depth(width: float, hubs: int, side: complex, room: Room) -> float:
    """Return the gap between a hub and a row, deep enough that the outer arrows do not graze the row."""
    least = 44 + reach(room.label, side)
    return room.spacing * max(least, 0.27 * width) * (1 + 0.65 * math.sqrt(max(hubs - 1, 0)))


def _arc_room(cluster: Cluster, side: complex, panel: Panel, structure: Structure) -> float:
    """With paths on one side of a column and rows on the other, its long arcs must cross the fans."""
    if not side.real or not max(structure.ranks):
        return 0
    rank = structure.ranks[structure.home[cluster.row[0]]]
    column = {
        hub for c, r in zip(structure.clusters, structure.ranks, strict=True) if r == rank for hub in c.hubs
    }
    arcs = [x for x in panel.links if x.kind is Kind.COVARIANCE and column >= {x.source, x.target}]
    return 28 * (len(column) - 1.5) if len(arcs) >= len(column) else 0


def _widest_fan(panel: Panel, structure: Structure, across: complex, room: Room) -> float:
    """All rows stand equally far from their hubs, so that neighbours line up."""
    longest = max(structure.clusters, key=lambda cluster: len(cluster.row))
    return (len(longest.row) - 1) * _pitch(longest, across, panel, structure, room)


def _in_line(names: Sequence[str], centre: complex, step: complex) -> dict[str, complex]:
    return {name: centre + (i - (len(names) - 1) / 2) * step for i, name in enumerate(names)}


def _pitch(cluster: Cluster, across: complex, panel: Panel, structure: Structure, room: Room) -> float:
    row = set(cluster.row)
    box = 2 * max(reach(room.halves[name], across) for name in row)
    label = reach(room.label, across)
    arriving = [link for link in panel.links if link.target in row]
    # The fan has narrowed where its labels stand.
    pitch = max(box + 10, (label + 1.5) / (1 - LABEL_DEPTH) + 0.17 * box)
    if len(cluster.hubs) > 1:
        pitch = max(box + 38, len(cluster.hubs) * (label + 4))
    if any(link.kind is Kind.MEAN for link in arriving):
        pitch = max(pitch, box + 18, 1.5 * label + 14)
    if any(link.source in structure.satellites and link.kind in PATHS for link in arriving):
        pitch = max(pitch, box + 12 + 0.6 * label)  # Residuals must come in at a corner.
    if {link.kind for link in arriving} == {Kind.COVARIANCE}:
        pitch = max(pitch, box + label + 22)  # Arcs from box to box, as between a composite's parts
    if any(link.kind in PATHS and link.source in row for link in arriving):
        pitch = max(pitch, box + label + 28)
    return pitch * math.sqrt(max(room.spacing, 1))


def _tail(row: Sequence[str], side: complex, panel: Panel, room: Room) -> float:
    """Return how far residuals, means and residual covariances stand out from a row."""
    kinds = {link.kind for link in panel.links if link.target in row}
    label = reach(room.label, side)
    tail = STUB + label if Kind.RESIDUAL in kinds else 0
    if Kind.MEAN in kinds:
        tail = 2.3 * STUB + label + 24
    return tail + (24 + label / 2 if Kind.COVARIANCE in kinds else 0)


def _halo(name: str, panel: Panel) -> float:
    """Return the margin that a hub needs for its variance and its mean."""
    return 6 + 9 * sum(link.source == link.target == name for link in panel.links)
