"""SVG, PNG and PDF, drawn by matplotlib."""

import warnings
from collections.abc import Callable
from io import BytesIO
from typing import Any

from matplotlib import style
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from semkit.diagram.geometry import Box, Curve, outline
from semkit.diagram.scene import DASH, DASH_GAP, EDGE_WIDTH, HEAD_LENGTH, HEAD_WIDTH, NODE_WIDTH, Node, Scene

# Without dates, the same diagram is the same file.
_METADATA: dict[str, dict[str, Any]] = {
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
    "pdf": {"CreationDate": None},
    "png": {},
}


def painted(scene: Scene, extension: str, dpi: float = 72) -> bytes:
    return rendered(lambda: _figure(scene), extension, dpi, scene.font)


def rendered(draw: Callable[[], Figure], extension: str, dpi: float = 72, font: str = "DejaVu Sans") -> bytes:
    """Draw and save a figure, whatever the user's own matplotlib settings are."""
    settings = {
        "svg.fonttype": "none",  # Text stays text.
        "svg.hashsalt": "semkit",
        "pdf.fonttype": 42,  # Journals refuse matplotlib's default, Type 3.
        "text.hinting": "no_hinting",  # As it was measured
        "text.parse_math": False,
        "font.sans-serif": [font, "Arial", "Helvetica"],  # For an SVG's reader who lacks the first
    }
    file = BytesIO()
    with style.context(["default", settings]), warnings.catch_warnings():
        if extension == "svg":  # The viewer's fonts supply the glyphs.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        draw().savefig(file, format=extension, dpi=dpi, metadata=_METADATA[extension])
    return file.getvalue()


def _figure(scene: Scene) -> Figure:
    figure = Figure(figsize=(scene.size.real / 72, scene.size.imag / 72))
    page = Affine2D().scale(1 / scene.size.real, -1 / scene.size.imag).translate(0, 1) + figure.transFigure

    def layer(paths: list[Path], fill: str, pen: float, dashes: Any = "solid") -> None:
        if paths:
            look: dict[str, Any] = {
                "facecolors": fill,
                "edgecolors": "black",
                "linewidths": pen,
                "linestyles": [dashes],
            }
            figure.add_artist(PathCollection(paths, transform=page, joinstyle="miter", **look))

    edges = scene.edges
    dashes = (0, (DASH / EDGE_WIDTH, DASH_GAP / EDGE_WIDTH))
    layer([_curve(edge.shaft()) for edge in edges if not edge.link.fixed], "none", EDGE_WIDTH)
    layer([_curve(edge.shaft()) for edge in edges if edge.link.fixed], "none", EDGE_WIDTH, dashes)
    layer([_polygon(outline("rectangle", label.box)) for label in scene.labels], "white", 0)
    layer([_head(*head) for edge in edges for head in edge.heads()], "black", 0)
    layer([_shape(node) for node in scene.nodes], "white", NODE_WIDTH)
    layer([Path(_xy(stroke)) for node in scene.nodes for stroke in node.strip()], "none", EDGE_WIDTH)
    for text in scene.texts:
        align, weight = "left" if text.flush_left else "center", "bold" if text.bold else "normal"
        for line, at in text.baselines():
            figure.text(at.real, at.imag, line, transform=page, size=text.size, ha=align, weight=weight)
    return figure


def _xy(points: tuple[complex, ...]) -> list[tuple[float, float]]:
    return [(point.real, point.imag) for point in points]


def _curve(curve: Curve) -> Path:
    return Path(_xy(curve), [Path.MOVETO, *[Path.CURVE4] * (len(curve) - 1)])


def _polygon(corners: tuple[complex, ...]) -> Path:
    return Path(_xy(corners + corners[:1]), closed=True)


def _head(tip: complex, base: complex) -> Path:
    wing = (tip - base) * 0.5j * HEAD_WIDTH / HEAD_LENGTH
    return _polygon((tip, base + wing, base - wing))


def _shape(node: Node) -> Path:
    return _ellipse(node.box) if node.shape == "ellipse" else _polygon(outline(node.shape, node.box))


def _ellipse(box: Box) -> Path:
    stretch = Affine2D().scale(box.half.real, box.half.imag).translate(box.centre.real, box.centre.imag)
    return Path.unit_circle().transformed(stretch)
