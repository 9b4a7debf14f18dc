"""A TikZ picture, to \\input in a LaTeX document that loads the tikz package."""

from semkit.diagram.geometry import outline
from semkit.diagram.scene import (
    DASH,
    DASH_GAP,
    EDGE_WIDTH,
    HEAD_LENGTH,
    HEAD_WIDTH,
    NODE_WIDTH,
    Edge,
    Node,
    Scene,
    Text,
)
from semkit.results.latex import ESCAPES


def to_tikz(scene: Scene) -> str:
    head = f"{{Triangle[length={HEAD_LENGTH}bp, width={HEAD_WIDTH}bp]}}"
    lines = [
        r"% Needs \usepackage{tikz}.",
        r"\usetikzlibrary{arrows.meta}",
        rf"\begin{{tikzpicture}}[x=1bp, y=-1bp, line width={EDGE_WIDTH}bp, >={head},",
        rf"  outline/.style={{fill=white, line width={NODE_WIDTH}bp}},",
        rf"  fixed/.style={{dash pattern=on {DASH}bp off {DASH_GAP}bp}},",
        r"  every node/.style={inner sep=0, anchor=base}]",
        rf"\useasboundingbox (0,0) rectangle {_xy(scene.size)};",
        *map(_edge, scene.edges),
        *(rf"\fill[white] {_xy(x.box.low)} rectangle {_xy(x.box.high)};" for x in scene.labels),
        *map(_node, scene.nodes),
        *(rf"\draw {_xy(a)} -- {_xy(b)};" for node in scene.nodes for a, b in node.strip()),
        *(line for text in scene.texts for line in _text(text)),
        r"\end{tikzpicture}",
    ]
    return "\n".join(lines) + "\n"


def _edge(edge: Edge) -> str:
    start, *rest = map(_xy, edge.shaft())
    pieces = "".join(" .. controls {} and {} .. {}".format(*rest[i : i + 3]) for i in range(0, len(rest), 3))
    # TikZ would bend a curve to make room for a head, so each head gets a straight piece of its own.
    path = f"{_xy(edge.curve[0])} -- " * edge.two_headed + f"{start}{pieces} -- {_xy(edge.curve[-1])}"
    return rf"\draw[{'<->' if edge.two_headed else '->'}{', fixed' * edge.link.fixed}] {path};"


def _node(node: Node) -> str:
    centre, half = node.box
    if node.shape == "ellipse":
        return rf"\draw[outline] {_xy(centre)} ellipse [x radius={half.real:.2f}, y radius={half.imag:.2f}];"
    return rf"\draw[outline] {' -- '.join(map(_xy, outline(node.shape, node.box)))} -- cycle;"


def _text(text: Text) -> list[str]:
    font = rf"\sffamily\fontsize{{{text.size:g}}}{{{text.size:g}}}\selectfont" + r"\bfseries" * text.bold
    look = f"font={font}" + ", anchor=base west" * text.flush_left
    return [rf"\node[{look}] at {_xy(at)} {{{line.translate(ESCAPES)}}};" for line, at in text.baselines()]


def _xy(point: complex) -> str:
    return f"({point.real:.2f},{point.imag:.2f})"
