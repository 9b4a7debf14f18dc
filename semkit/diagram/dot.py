"""Graphviz's DOT language, with every position filled in so that Graphviz only draws."""

from collections.abc import Iterator

from semkit.diagram.fonts import lines_of
from semkit.diagram.geometry import Box, line, outline
from semkit.diagram.scene import EDGE_WIDTH, HEAD_LENGTH, NODE_WIDTH, Drawing, Edge, Node, Scene, Text


def to_dot(scene: Scene) -> str:
    width, height = scene.size.real, scene.size.imag
    statements = [
        f'graph [layout=nop2, outputorder=edgesfirst, bb="0,{-height:.2f},{width:.2f},0"]',
        f"node [fixedsize=shape, margin=0, fontname={_quoted(scene.font)}, penwidth={NODE_WIDTH}]",
        f"edge [arrowsize={HEAD_LENGTH / 10}, penwidth={EDGE_WIDTH}]",
    ]
    for number, panel in enumerate(scene.panels, 1):
        statements += _panel(panel, f"{number}/" if len(scene.panels) > 1 else "")
    statements += [_text(f"#note{i}", note) for i, note in enumerate(scene.notes)]
    return "digraph {\n" + "".join(f"  {statement};\n" for statement in statements) + "}\n"


def _panel(panel: Drawing, prefix: str) -> Iterator[str]:
    """Variables keep their names. Everything else that has to be a node has a name that starts with #."""
    for i, node in enumerate(panel.nodes):
        yield from _node(node, _variable(prefix, node.name) if node.name else f"#{prefix}one{i}")
    for edge in panel.edges:
        link = edge.link
        source, target = _variable(prefix, link.source), _variable(prefix, link.target)
        if source == target and not edge.two_headed:
            source = f"#tail{link.row}"
            yield f'{_quoted(source)} [shape=point, style=invis, width=0, pos="{_xy(edge.curve[0])}"]'
        yield f"{_quoted(source)} -> {_quoted(target)} [{_edge(edge)}]"
        if edge.label:  # An edge's own label cannot hide the line behind it.
            yield _text(f"#label{link.row}", edge.label, ", style=filled, fillcolor=white")


def _variable(prefix: str, name: str) -> str:
    return prefix + (f" {name}" if name.startswith(("#", " ")) else name)


def _node(node: Node, name: str) -> Iterator[str]:
    simple = node.shape in ("ellipse", "rectangle")
    text = node.texts[0].text if simple and len(node.texts) == 1 else ""
    look = f"shape={node.shape if simple else 'none'}, fontsize={node.texts[0].size:g}"
    yield f"{_quoted(name)} [{look}, {_frame(node.box)}, label={_quoted(text)}]"
    yield from (_text(f"#text{i} {name}", part) for i, part in enumerate(() if text else node.texts))
    # Graphviz's own polygons have other proportions, so the arrows would miss them.
    corners = () if simple else outline(node.shape, node.box)
    for start, end in [*zip(corners, corners[1:] + corners[:1], strict=True), *node.strip()]:
        yield f'{_quoted(name)} -> {_quoted(name)} [dir=none, pos="{" ".join(map(_xy, line(start, end)))}"]'


def _edge(edge: Edge) -> str:
    tips = [f"{end},{_xy(tip)}" for end, (tip, _) in zip("es", edge.heads(), strict=False)]
    position = " ".join([*reversed(tips), *map(_xy, edge.shaft())])
    return f'pos="{position}"' + ", dir=both" * edge.two_headed + ", style=dashed" * edge.link.fixed


def _text(name: str, text: Text, extra: str = "") -> str:
    label = _quoted(text.text, r"\l" if text.flush_left else "")
    return f"{_quoted(name)} [shape=none, fontsize={text.size:g}, {_frame(text.box)}, label={label}{extra}]"


def _frame(box: Box) -> str:
    return f'pos="{_xy(box.centre)}", width={box.half.real / 36:.3f}, height={box.half.imag / 36:.3f}'


def _xy(point: complex) -> str:
    return f"{point.real:.2f},{-point.imag:.2f}"


def _quoted(text: str, ending: str = "") -> str:
    """Graphviz reads backslash escapes and HTML entities even inside quotes."""
    lines = [x.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for x in lines_of(text)]
    return '"' + (ending or r"\n").join(lines) + ending + '"'
