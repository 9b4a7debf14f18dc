"""From drawn panels to a scene: set them on a page with their titles and the caption."""

import math
from collections.abc import Sequence

from semkit.diagram.content import Panel
from semkit.diagram.fonts import text_size, wrapped
from semkit.diagram.geometry import Box, bounds
from semkit.diagram.scene import Drawing, Scene, Text
from semkit.diagram.style import Style
from semkit.diagram.wording import caption

_MARGIN, _GUTTER = 8.0, 28.0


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
