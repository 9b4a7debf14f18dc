"""What has been drawn so far, so that the next edge or label can find free space."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from semkit.diagram.geometry import (
    Box,
    Curve,
    Mask,
    Points,
    along,
    bounds,
    flattened,
    length,
    overlaps,
    pierces,
)
from semkit.diagram.scene import HEAD_LENGTH, Edge, Node

CLEARANCE = 2.0  # The least distance from an edge to a node that it passes


class Sheet:
    """The one mutable value of the layout.

    Solids (nodes, labels, arrowheads) are boxes and are tested exactly. Lines are counted on a coarse
    grid, which is enough to tell a crowded place from an empty one.
    """

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.names = list(nodes)
        self.centres = np.array([node.box.centre for node in nodes.values()], dtype=complex)
        self.halves = np.array([node.box.half for node in nodes.values()], dtype=complex)
        self.obstacles = len(nodes)  # Edges avoid the first so many solids.
        self._nodes = nodes
        self._tips: list[complex] = []
        extent = bounds(node.box for node in nodes.values())
        extent = extent.grown(150 + 0.5 * abs(extent.half))
        self._corner, self._cell = extent.low, max(2.0, abs(extent.half) / 700)
        shape = (int(2 * extent.half.real / self._cell), int(2 * extent.half.imag / self._cell))
        self._ink = np.zeros(shape, dtype=np.int16)

    def add_solid(self, box: Box) -> None:
        self.centres, self.halves = np.append(self.centres, box.centre), np.append(self.halves, box.half)

    def add_obstacle(self, box: Box) -> None:
        """Add a solid that later edges must go round."""
        self.centres = np.insert(self.centres, self.obstacles, box.centre)
        self.halves = np.insert(self.halves, self.obstacles, box.half)
        self.obstacles += 1

    def add_edge(self, edge: Edge) -> None:
        self.add_ink(edge.curve)
        for tip, base in edge.heads():
            self._tips.append(tip)
            self.add_solid(Box((tip + base) / 2, 2.5 + 2.5j))

    def add_ink(self, curve: Curve, amount: int = 1) -> None:
        self._ink[self._cells_under(curve)] += amount

    def obstacles_but(self, names: Collection[str]) -> tuple[Points, Points]:
        """Return the centres and half sizes of what an edge between these nodes must avoid."""
        keep = np.ones(self.obstacles, dtype=bool)
        keep[[self.names.index(name) for name in names]] = False
        return self.centres[: self.obstacles][keep], self.halves[: self.obstacles][keep]

    def blocks(self, curve: Curve, ends: Collection[str], margin: float = CLEARANCE) -> bool:
        """Whether the curve comes within the margin of an obstacle, or cuts back through one of its ends."""
        points, halves = flattened(curve), self.halves[: self.obstacles] + margin * (1 + 1j)
        for name in ends:
            node = self._nodes[name]
            # The curve starts on the rim, so only a box that lies within the shape counts.
            halves[self.names.index(name)] = node.box.half * (0.99 if node.shape == "rectangle" else 0.65)
            if node.shape == "ellipse":
                offsets, half = points - node.box.centre, node.box.half
                if np.hypot(offsets.real / half.real, offsets.imag / half.imag).min() < 0.99:
                    return True
        return bool(pierces(points[:-1], points[1:], self.centres[: self.obstacles], halves).any())

    def is_free(self, centres: Points, half: complex, margin: float = 1.0) -> Mask:
        """Whether a box of this size would keep its distance from every solid, at each centre."""
        return np.asarray(~overlaps(centres, half + margin * (1 + 1j), self.centres, self.halves).any(axis=1))

    def ink_in(self, box: Box) -> float:
        """Return about how many points of line run through a box."""
        low, high = (box.low - self._corner) / self._cell, (box.high - self._corner) / self._cell
        xs = slice(max(int(low.real), 0), max(int(high.real) + 1, 0))
        ys = slice(max(int(low.imag), 0), max(int(high.imag) + 1, 0))
        return self._cell * float(self._ink[xs, ys].sum())

    def meetings(self, curve: Curve) -> Mask:
        """Return whether the curve is on another line or right beside it, at even steps along it."""
        x, y = self._cells_under(curve)
        ink = self._ink
        return np.asarray(ink[x, y] + ink[x + 1, y] + ink[x - 1, y] + ink[x, y + 1] + ink[x, y - 1] > 0)

    def ink_along(self, curve: Curve) -> float:
        """Return about how many points of the curve meet other lines."""
        return self._cell / 2 * int(self.meetings(curve).sum())

    def heads_near(self, tip: complex) -> int:
        """Count the arrowheads that one with this tip would touch."""
        return sum(abs(tip - other) < HEAD_LENGTH for other in self._tips)

    def _cells_under(self, curve: Curve) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        polyline = flattened(curve)
        steps = int(2 * length(polyline) / self._cell) + 2
        cells = (along(polyline, np.arange(steps + 1) / steps) - self._corner) / self._cell
        columns, rows = self._ink.shape
        return cells.real.clip(1, columns - 2).astype(np.intp), cells.imag.clip(1, rows - 2).astype(np.intp)
