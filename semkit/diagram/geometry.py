"""Plane geometry in points. A point is a complex number x + yj, and y runs down the page.

So are sizes (width + height·j) and directions; multiplying a direction by 1j turns it a quarter.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complex128]
Mask = NDArray[np.bool_]
Curve = tuple[complex, ...]  # Cubic Bézier pieces: a start, then two controls and an end for each


class Box(NamedTuple):
    centre: complex
    half: complex  # Half the size

    @property
    def low(self) -> complex:
        return self.centre - self.half

    @property
    def high(self) -> complex:
        return self.centre + self.half

    def grown(self, margin: float) -> Box:
        return Box(self.centre, self.half + complex(margin, margin))

    def moved(self, shift: complex) -> Box:
        return Box(self.centre + shift, self.half)


def unit(vector: complex) -> complex:
    return vector / abs(vector) if vector else 1


def dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


def reach(half: complex, direction: complex) -> float:
    """Return how far a box extends from its centre along a unit direction."""
    return abs(half.real * direction.real) + abs(half.imag * direction.imag)


def bounds(boxes: Iterable[Box]) -> Box:
    corners = [corner for box in boxes for corner in (box.low, box.high)]
    xs, ys = [c.real for c in corners], [c.imag for c in corners]
    low, high = complex(min(xs), min(ys)), complex(max(xs), max(ys))
    return Box((low + high) / 2, (high - low) / 2)


def outline(shape: str, box: Box) -> tuple[complex, ...]:
    """Return the corners of a rectangle, a hexagon or a triangle, clockwise."""
    w, h = box.half.real, box.half.imag
    blunt = w - h / 2
    corners = {
        "rectangle": [(-w, -h), (w, -h), (w, h), (-w, h)],
        "hexagon": [(-blunt, -h), (blunt, -h), (w, 0), (blunt, h), (-blunt, h), (-w, 0)],
        "triangle": [(0, -h), (w, h), (-w, h)],
    }
    return tuple(box.centre + complex(x, y) for x, y in corners[shape])


def rim(shape: str, box: Box, direction: complex) -> complex:
    """Return the point where a ray from the centre leaves the shape."""
    if shape == "ellipse":
        return box.centre + direction / math.hypot(
            direction.real / box.half.real, direction.imag / box.half.imag
        )
    corners = outline(shape, Box(0, box.half))
    normals = [(a, (b - a) * -1j) for a, b in zip(corners, corners[1:] + corners[:1], strict=True)]
    return box.centre + direction / max(dot(direction, n) / dot(corner, n) for corner, n in normals)


def line(start: complex, end: complex) -> Curve:
    return start, (2 * start + end) / 3, (start + 2 * end) / 3, end


def trimmed(curve: Curve, distance: float) -> Curve:
    """Return the curve without its start, up to the point that is this far from it."""
    a, b, c, d = curve[:4]
    t, rest = 0.1, curve[:4]
    for _ in range(5):  # Near its start a curve has an even pace, so rescaling t soon settles.
        ab, bc, cd = a + t * (b - a), b + t * (c - b), c + t * (d - c)
        abc, bcd = ab + t * (bc - ab), bc + t * (cd - bc)
        rest = (abc + t * (bcd - abc), bcd, cd, d)
        t = min(t * distance / max(abs(rest[0] - a), 1e-9), 0.95)
    return (*rest, *curve[4:])


_STEPS = np.linspace(0, 1, 25)[:, None]
_BERNSTEIN = np.array([1, 3, 3, 1]) * _STEPS ** np.arange(4) * (1 - _STEPS) ** np.arange(3, -1, -1)


def flattened(curve: Curve) -> Points:
    """Return a polyline that follows the curve."""
    return np.concatenate([_BERNSTEIN @ np.array(curve[i : i + 4]) for i in range(0, len(curve) - 1, 3)])


def midpoint(curve: Curve) -> complex:
    """Return the middle of the curve's first piece: the top of an arc or a loop."""
    return complex(flattened(curve)[len(_STEPS) // 2])


def length(polyline: Points) -> float:
    return float(np.abs(np.diff(polyline)).sum())


def along(polyline: Points, shares: NDArray[np.float64]) -> Points:
    """Return the points at these shares of the polyline's length."""
    travelled = np.concatenate([[0], np.abs(np.diff(polyline)).cumsum()])
    return np.asarray(np.interp(shares * travelled[-1], travelled, polyline), dtype=complex)


def overlaps(centres: Points, half: complex, others: Points, halves: Points) -> Mask:
    """Return whether each box of one size (rows) overlaps each of the other boxes (columns)."""
    apart, needed = centres[:, None] - others, half + halves
    return (np.abs(apart.real) < needed.real) & (np.abs(apart.imag) < needed.imag)


def pierces(starts: Points, ends: Points, centres: Points, halves: Points) -> Mask:
    """Return whether each segment (rows) enters each box (columns), by the separating-axis test."""
    arm = ((ends - starts) / 2)[:, None]
    apart = ((ends + starts) / 2)[:, None] - centres
    dx, dy = np.abs(arm.real), np.abs(arm.imag)
    across = np.abs(apart.real * arm.imag - apart.imag * arm.real) <= halves.real * dy + halves.imag * dx
    return across & (np.abs(apart.real) < halves.real + dx) & (np.abs(apart.imag) < halves.imag + dy)


def crossings(starts: Points, ends: Points) -> Mask:
    """Return whether each pair of segments crosses. Those that only share an end do not."""
    back = np.conj(ends - starts)[:, None]
    straddles = (back * (starts - starts[:, None])).imag * (back * (ends - starts[:, None])).imag < -1e-3
    return np.asarray(straddles & straddles.T)
