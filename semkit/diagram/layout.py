"""From panels to a scene: draw each panel, then set them on a page with their titles and the caption."""

import math
from collections.abc import Sequence

from semkit.diagram.content import PATHS, Kind, Link, Panel
from semkit.diagram.fonts import text_size, wrapped
from semkit.diagram.geometry import Box, bounds, dot
from semkit.diagram.labels import labelled
from semkit.diagram.nodes import label
from semkit.diagram.placement import Placement, place
from semkit.diagram.routing import route_covariances, route_paths
from semkit.diagram.scene import Drawing, Scene, Text
from semkit.diagram.sheet import Sheet
from semkit.diagram.style import Style
from semkit.diagram.tags import Tag, attach
from semkit.diagram.wording import caption

_MARGIN, _GUTTER = 8.0, 28.0
_SPREADS = (1.0, 1.2, 1.45)
# More room does not untangle a picture with more paths and arcs than this; it only takes longer.
_MOST_TO_RETRY = 80


def draw_panels(panels: Sequence[Panel], style: Style) -> list[Drawing]:
    """Draw the panels to one scale, and with more room if that gives crowded labels a clear place."""
    texts = {link.text for panel in panels for link in panel.links if link.text}
    label_size = 2 * bounds([Box(0, 0), *(label(text, style).box for text in texts)]).half
    edges = max(sum(link.source != link.target for link in panel.links) for panel in panels)
    best, least = [], math.inf
    for attempt, spread in enumerate(_SPREADS if edges <= _MOST_TO_RETRY else _SPREADS[:1]):
        if least <= attempt:  # Each step up in size must mend at least one label.
            break
        drawn = [
            _draw(panel, place(panel, label_size, spread * style.spacing, style), style) for panel in panels
        ]
        cost = attempt * 0.9 + sum(flaws for _, flaws in drawn)
        if cost < least:
            best, least = [drawing for drawing, _ in drawn], cost - 0.1
    return best


def _draw(panel: Panel, placement: Placement, style: Style) -> tuple[Drawing, int]:
    """Draw in order of freedom: what has one good place goes before what has many."""
    sheet = Sheet(placement.nodes)
    own = [link for link in panel.links if link.source == link.target]
    between = [link for link in panel.links if link.source != link.target]
    edges = route_paths([link for link in between if link.kind in PATHS], placement, sheet)
    tags: list[Tag] = []
    for row in _by_row(own, placement):
        names = {link.target for link in row}
        paired = {Kind.RESIDUAL, Kind.MEAN} <= {link.kind for link in own if link.target in names}
        tags += attach(row, placement, sheet, style, paired=paired)
    tails = {tag.edge.link.target: tag.tail for tag in tags if _points_outward(tag, placement)}
    edges += route_covariances([x for x in between if x.kind is Kind.COVARIANCE], placement, tails, sheet)
    for link in own:
        if link.target not in placement.outward:
            tags += attach([link], placement, sheet, style)
    edges, flaws = labelled(edges + [tag.edge for tag in tags], placement, sheet, style)
    nodes = [*placement.nodes.values(), *(tag.triangle for tag in tags if tag.triangle)]
    return Drawing(tuple(nodes), tuple(sorted(edges, key=lambda edge: edge.link.row))), flaws


def _by_row(links: Sequence[Link], placement: Placement) -> list[list[Link]]:
    rows: dict[tuple[Kind, int], list[Link]] = {}
    for link in links:
        if link.target in placement.outward:
            rows.setdefault((link.kind, placement.structure.home[link.target]), []).append(link)
    return list(rows.values())


def _points_outward(tag: Tag, placement: Placement) -> bool:
    link = tag.edge.link
    return link.kind is Kind.RESIDUAL and dot(tag.direction, placement.outward[link.target]) > 0.5


def page(panels: Sequence[Panel], drawings: Sequence[Drawing], warning: str, style: Style) -> Scene:
    """Set the panels in the grid that is nearest to square, under any warning and over the caption."""
    extents = [drawing.extent() for drawing in drawings]
    titles = [_note(panel.title, 0, 1.1 * style.font_size, style, bold=True) for panel in panels]
    heading = max(2 * title.box.half.imag + 6 if title.text else 0 for title in titles)
    # One frame for all, so that the same variable stands in the same place in each group
    frame = bounds(extents)
    cell = complex(max(2 * box.half.real for box in (frame, *(t.box for t in titles))), 2 * frame.half.imag)
    cell += complex(_GUTTER, _GUTTER + heading)
    columns = min(
        range(1, len(panels) + 1), key=lambda n: max(n * cell.real, math.ceil(len(panels) / n) * cell.imag)
    )
    width = max(columns * cell.real - _GUTTER, 24 * style.font_size)
    notes = [_note(warning, 0, style.font_size, style, width, bold=True)] if warning else []
    top = notes[0].box.high.imag + 10 if warning else 0
    placed = []
    for first in range(0, len(panels), columns):
        band = bounds(extents[first : first + columns])
        for i in range(first, min(first + columns, len(panels))):
            corner = complex((i - first) * cell.real, top)
            notes += [titles[i].moved(corner)] if titles[i].text else []
            placed.append(drawings[i].moved(corner + heading * 1j - complex(frame.low.real, band.low.imag)))
        top += heading + 2 * band.half.imag + _GUTTER
    if words := _caption(panels, style):
        notes.append(_note(words, (top - _GUTTER / 2) * 1j, style.label_size, style, width))
    used = bounds([*(drawing.extent() for drawing in placed), *(note.box for note in notes)]).grown(_MARGIN)
    shift = -used.low
    return Scene(
        2 * used.half, tuple(d.moved(shift) for d in placed), tuple(n.moved(shift) for n in notes), style.font
    )


def _note(
    text: str, corner: complex, size: float, style: Style, width: float = math.inf, *, bold: bool = False
) -> Text:
    measured = size * (1.15 if bold else 1)  # Bold letters are wider.
    text = wrapped(text, width, style.font, measured)
    half = text_size(text, style.font, measured) / 2
    return Text(text, Box(corner + half, half), size, flush_left=True, bold=bold)


def _caption(panels: Sequence[Panel], style: Style) -> str:
    omitted = dict.fromkeys(kind for panel in panels for kind in panel.omitted)
    dashed = any(link.fixed for panel in panels for link in panel.links)
    ordinal = any(variable.categories for panel in panels for variable in panel.variables.values())
    keys = dict.fromkeys(key for panel in panels for key in panel.keys)
    return caption(style, omitted, keys, dashed=dashed, ordinal=ordinal) if style.caption else ""
