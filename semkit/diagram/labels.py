"""Where each edge's text goes: on its own line, clear of every node and label, and of other lines."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from semkit.diagram.clusters import LABEL_DEPTH
from semkit.diagram.content import PATHS
from semkit.diagram.geometry import Box, Points, along, dot, flattened, length, reach
from semkit.diagram.nodes import label
from semkit.diagram.placement import Placement
from semkit.diagram.scene import Edge
from semkit.diagram.sheet import Sheet
from semkit.diagram.style import Style

_SLIDES = np.array([0, *(sign * step for step in np.arange(0.025, 0.8, 0.025) for sign in (1, -1))])


def labelled(
    edges: Sequence[Edge], placement: Placement, sheet: Sheet, style: Style
) -> tuple[list[Edge], int]:
    """Return the edges with their labels, and how many labels had to leave their line or cover another."""
    done, flaws = [], 0
    # Loadings go first, to stand in line; then the short edges, which have least choice.
    for edge in sorted(edges, key=lambda e: (not placement.structure.is_spoke(e.link), _length(e))):
        if edge.link.text and edge.label is None:
            text = label(edge.link.text, style)
            sheet.add_ink(edge.curve, -1)
            in_fan = _share_in_fan(edge, text.box.half, placement)
            share = _clearest_stretch(edge, sheet) if in_fan is None else in_fan
            centre, flawed = _position(edge, share, in_fan is None, text.box.half, sheet)
            sheet.add_ink(edge.curve)
            edge = edge._replace(label=text.moved(centre))
            sheet.add_solid(Box(centre, text.box.half))
            flaws += flawed
        done.append(edge)
    return done, flaws


def _length(edge: Edge) -> int:
    return round(length(flattened(edge.curve)))


def _share_in_fan(edge: Edge, half: complex, placement: Placement) -> float | None:
    """Return how far along a loading its label stands level with the others of its fan."""
    link, start, end = edge.link, edge.curve[0], edge.curve[-1]
    structure = placement.structure
    if not structure.is_spoke(link) and not (link.source in structure.satellites and link.kind in PATHS):
        return None
    name, hub = (link.target, link.source) if link.target in placement.outward else (link.source, link.target)
    if name not in placement.outward:
        return None
    port, side = end if name == link.target else start, placement.outward[name]
    shared = hub in structure.home and len(structure.clusters[structure.home[hub]].hubs) > 1
    depth = abs(dot(port - placement.nodes[hub].box.centre, side))
    # Where factors share a row, the labels stand close to it, before the arrows begin to cross.
    depth = reach(half, side) + 10 if shared else max(LABEL_DEPTH * depth, 44 * (hub not in structure.home))
    share = min(depth / max(abs(dot(end - start, side)), 1), 0.6)
    return 1 - share if name == link.target else share


def _clearest_stretch(edge: Edge, sheet: Sheet) -> float:
    """Return the middle of the longest part of an edge that no line crosses. There it is nobody else's."""
    met = sheet.meetings(edge.curve)
    cuts = np.concatenate([[0], np.flatnonzero(met) / (len(met) - 1), [1]])
    middles, lengths = (cuts[1:] + cuts[:-1]) / 2, np.diff(cuts)
    # Of two halves a path takes the first, which has no arrowhead. An arc likes its top.
    liking = 1 - 1.6 * np.abs(middles - 0.5) if edge.two_headed else 1 - 0.3 * middles
    best = np.argmax(lengths * liking)
    return 0.5 if lengths[best] > 0.8 else float(middles[best].clip(0.1, 0.9))


def _position(edge: Edge, share: float, shy: bool, half: complex, sheet: Sheet) -> tuple[complex, bool]:
    """Return the best free centre, and whether it is flawed. A shy label also backs away from other lines."""
    polyline = flattened(edge.curve)
    slides = _SLIDES[np.abs(share + _SLIDES - 0.5) < 0.45]
    on_line = along(polyline, share + slides)
    best, least = 0j, np.inf
    for ring, offsets in enumerate(_offsets(half)):
        if least <= 12 * ring or (ring > 1 and least < np.inf):
            break
        centres = (on_line[:, None] + offsets).ravel()
        costs = 12 * ring + 14 * np.abs(slides).repeat(len(offsets))
        for i in np.flatnonzero(sheet.is_free(centres, half)).tolist():
            if costs[i] >= least:
                break
            box = Box(complex(centres[i]), half)
            cost = costs[i] + 2 * sheet.ink_in(box.grown(-1.5)) + 0.12 * shy * sheet.ink_in(box.grown(4))
            if cost < least:
                best, least = box.centre, cost
    return best, bool(least >= 12 and (best not in on_line or sheet.ink_in(Box(best, half).grown(-1.5))))


def _offsets(half: complex) -> Iterator[Points]:
    """On the line, then touching it, then ever farther off: somewhere there is always room."""
    yield np.zeros(1, dtype=complex)
    w, h = half.real + 1, (half.imag + 1) * 1j
    for distance in count(1):
        yield distance * np.array([-h, h, w, -w])
