"""From panels to drawings: place the nodes, then draw the edges, the tags and the labels."""

import math
from collections.abc import Sequence

from semkit.diagram.content import PATHS, Kind, Link, Panel
from semkit.diagram.geometry import Box, bounds, dot
from semkit.diagram.labels import labelled
from semkit.diagram.nodes import label
from semkit.diagram.placement import Placement, place
from semkit.diagram.routing import route_covariances, route_paths
from semkit.diagram.scene import Drawing
from semkit.diagram.sheet import Sheet
from semkit.diagram.style import Style
from semkit.diagram.tags import Tag, attach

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
