"""A finished layout. Every format draws these values and decides nothing."""

from dataclasses import dataclass
from typing import NamedTuple

from semkit.diagram.content import Kind, Link
from semkit.diagram.fonts import LINE_HEIGHT, lines_of
from semkit.diagram.geometry import Box, Curve, bounds, flattened, rim, trimmed

NODE_WIDTH, EDGE_WIDTH = 0.9, 0.7  # Of the pen
HEAD_LENGTH, HEAD_WIDTH = 6.0, 4.2
DASH, DASH_GAP = 3.0, 2.2
STRIP_HEIGHT = 4.5  # Of the cells at the foot of an ordinal variable


class Text(NamedTuple):
    text: str
    box: Box
    size: float
    flush_left: bool = False
    bold: bool = False

    def moved(self, shift: complex) -> Text:
        return self._replace(box=self.box.moved(shift))

    def baselines(self) -> list[tuple[str, complex]]:
        """Return each line with its anchor: the middle of its baseline, or the left end if flush left."""
        lines = lines_of(self.text)
        x = self.box.low.real if self.flush_left else self.box.centre.real
        # Digits and capitals are 0.72 font sizes tall, so this centres them.
        first = self.box.centre.imag + self.size * (0.36 - LINE_HEIGHT * (len(lines) - 1) / 2)
        return [(line, complex(x, first + i * LINE_HEIGHT * self.size)) for i, line in enumerate(lines)]


class Node(NamedTuple):
    name: str  # Of the variable; '' for the triangle of a mean
    shape: str
    box: Box
    texts: tuple[Text, ...]
    categories: int = 0

    def moved(self, shift: complex) -> Node:
        return self._replace(box=self.box.moved(shift), texts=tuple(t.moved(shift) for t in self.texts))

    def rim(self, direction: complex) -> complex:
        return rim(self.shape, self.box, direction)

    def strip(self) -> list[tuple[complex, complex]]:
        """Return the strokes that divide the foot of an ordinal variable's box into its categories."""
        if not self.categories:
            return []
        width = 2 * self.box.half.real
        left = self.box.high - complex(width, STRIP_HEIGHT)
        cuts = [left + width * k / self.categories for k in range(1, self.categories)]
        return [(left, left + width), *((cut, cut + STRIP_HEIGHT * 1j) for cut in cuts)]


class Edge(NamedTuple):
    link: Link
    curve: Curve  # From rim to rim, arrowheads included
    label: Text | None = None

    @property
    def two_headed(self) -> bool:
        return self.link.kind in (Kind.COVARIANCE, Kind.VARIANCE)

    def moved(self, shift: complex) -> Edge:
        return Edge(self.link, tuple(p + shift for p in self.curve), self.label and self.label.moved(shift))

    def shaft(self) -> Curve:
        """Return the curve between the arrowheads, so that the line does not blunt their tips."""
        shaft = trimmed(self.curve[::-1], HEAD_LENGTH)[::-1]
        return trimmed(shaft, HEAD_LENGTH) if self.two_headed else shaft

    def heads(self) -> list[tuple[complex, complex]]:
        """Return the tip and the base of the arrowhead at the end, then of any at the start."""
        shaft = self.shaft()
        return [(self.curve[end], shaft[end]) for end in ((-1, 0) if self.two_headed else (-1,))]


@dataclass(frozen=True, slots=True)
class Drawing:
    """One panel."""

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]

    def moved(self, shift: complex) -> Drawing:
        return Drawing(tuple(n.moved(shift) for n in self.nodes), tuple(e.moved(shift) for e in self.edges))

    def extent(self) -> Box:
        boxes = [node.box for node in self.nodes] + [edge.label.box for edge in self.edges if edge.label]
        return bounds(boxes + [Box(p, 0) for edge in self.edges for p in flattened(edge.curve).tolist()])


@dataclass(frozen=True, slots=True)
class Scene:
    """The page, with its top left corner at 0."""

    size: complex
    panels: tuple[Drawing, ...]
    notes: tuple[Text, ...]  # Titles, the caption and any warning
    font: str

    @property
    def nodes(self) -> list[Node]:
        return [node for panel in self.panels for node in panel.nodes]

    @property
    def edges(self) -> list[Edge]:
        return [edge for panel in self.panels for edge in panel.edges]

    @property
    def labels(self) -> list[Text]:
        return [edge.label for edge in self.edges if edge.label]

    @property
    def texts(self) -> list[Text]:
        return [*(text for node in self.nodes for text in node.texts), *self.labels, *self.notes]
