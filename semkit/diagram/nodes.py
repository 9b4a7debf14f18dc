"""The size of each node and label. Nodes of one shape share a size, as they do in print."""

import math
from collections.abc import Collection, Mapping

from semkit.diagram.content import Variable
from semkit.diagram.fonts import text_size
from semkit.diagram.geometry import Box, bounds
from semkit.diagram.scene import STRIP_HEIGHT, Node, Text
from semkit.diagram.style import Style


def label(text: str, style: Style, centre: complex = 0) -> Text:
    """Return an edge's text, in a box that keeps a level line from reading as a minus sign."""
    size = text_size(text, style.font, style.label_size)
    return Text(text, Box(centre, size / 2 + (3 + 0.8j)), style.label_size)


def triangle(style: Style) -> Node:
    """Return the constant 1, from which a mean's arrow starts."""
    size = style.label_size
    one = Text("1", Box(0.25j * size, text_size("1", style.font, size) / 2), size)
    return Node("", "triangle", Box(0, size * (1.15 + 1j)), (one,))


def sized_nodes(variables: Collection[Variable], rows: Mapping[str, int], style: Style) -> dict[str, Node]:
    """Return a node centred on 0 for each variable. Those of one shape and row are equally large."""
    texts = {v.name: _texts(v, style) for v in variables}
    peers: dict[tuple[str, int | None], list[Box]] = {}
    for v in variables:
        needed = _half(v, bounds(text.box for text in texts[v.name]), style.font_size)
        peers.setdefault((v.shape, rows.get(v.name)), []).append(Box(0, needed))
    boxes = {key: bounds(group) for key, group in peers.items()}
    return {
        v.name: Node(v.name, v.shape, boxes[v.shape, rows.get(v.name)], texts[v.name], v.categories)
        for v in variables
    }


def _texts(variable: Variable, style: Style) -> tuple[Text, ...]:
    name = text_size(variable.text, style.font, style.font_size)
    detail = text_size(variable.detail, style.font, style.label_size)
    lift = STRIP_HEIGHT / 2 if variable.categories else 0
    upper = Text(variable.text, Box(-1j * (detail.imag / 2 + lift), name / 2), style.font_size)
    lower = Text(variable.detail, Box(1j * (name.imag / 2 - lift), detail / 2), style.label_size)
    return (upper, lower) if variable.detail else (upper,)


def _half(variable: Variable, text: Box, em: float) -> complex:
    width, height = text.half.real, text.half.imag
    if variable.shape == "rectangle":
        strip = STRIP_HEIGHT / 2 if variable.categories else 0
        return complex(max(width + 0.6 * em, 1.6 * em), height + 0.5 * em + strip)
    tall = max(1.9 * em, 1.45 * height + 0.3 * em, 0.4 * width)
    if variable.shape == "hexagon":
        return complex(max(width + tall / 2 + 0.3 * em, 2.6 * em), tall)
    # Wide enough for the corners of the text to lie inside the ellipse
    return complex(max((width + 0.5 * em) / math.sqrt(1 - (height / tall) ** 2), 2.6 * em), tall)
