"""The diagram that users hold, and the two ways to make one."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from semkit.arguments import number
from semkit.diagram.content import ends, panels
from semkit.diagram.dot import to_dot
from semkit.diagram.layout import draw_panels
from semkit.diagram.page import page
from semkit.diagram.special import redrawn, special_in
from semkit.diagram.style import Style, read_style, require_variables
from semkit.diagram.terms import Term, chosen_terms, estimated_terms, latent_shapes, stated_terms
from semkit.diagram.tikz import to_tikz
from semkit.errors import ModelError, OptionError
from semkit.inference.analysis import Analysis
from semkit.options import one_of
from semkit.results import tables
from semkit.storage import extension_of, write_atomically
from semkit.syntax.statements import Syntax
lazy from semkit.diagram.painting import painted

_EXTENSIONS = (".svg", ".png", ".pdf", ".dot", ".tex")
_MOST_PIXELS = 80e6  # Beyond this, image viewers begin to refuse a file.


class Diagram:
    """A path diagram, laid out once for every format. It shows itself in a notebook."""

    def __init__(
        self,
        terms: Sequence[Term],
        syntax: Syntax,
        style: Style,
        warning: str = "",
        families: Iterable[tuple[str, str]] = (),
    ) -> None:
        special = special_in(terms, syntax, dict(families))
        terms = chosen_terms(special.marked(terms), style.only)
        content = redrawn(panels(terms, latent_shapes(syntax), style), special, style)
        known = dict.fromkeys(special.whole(name)[0] for term in terms for name in ends(term))
        require_variables("names", style.names, known)
        require_variables("pin", style.pin, dict.fromkeys(name for x in content for name in x.variables))
        if style.thresholds and not any(v.categories for panel in content for v in panel.variables.values()):
            raise OptionError("thresholds=True, but the diagram has no ordinal variable. Remove it.")
        self._drawings = draw_panels(content, style)
        self.scene = page(content, self._drawings, warning, style)

    @property
    def positions(self) -> dict[str, tuple[float, float]]:
        """Each variable's centre as `pin` takes it: in points, x to the right and y down."""
        centres: dict[str, tuple[float, float]] = {}
        for node in (node for drawing in self._drawings for node in drawing.nodes if node.name):
            centres.setdefault(node.name, (round(node.box.centre.real, 2), round(node.box.centre.imag, 2)))
        return centres

    def svg(self) -> str:
        """The picture as SVG, with its text as text."""
        return painted(self.scene, "svg").decode()

    def dot(self) -> str:
        """The picture in Graphviz's language, with every position fixed."""
        return to_dot(self.scene)

    def tikz(self) -> str:
        """The picture as a tikzpicture environment for LaTeX."""
        return to_tikz(self.scene)

    def save(self, path: str | PathLike[str], *, dpi: float | None = None) -> None:
        """Write a .svg, .png, .pdf, .dot or .tex file. A PNG has `dpi` dots an inch, by default 300."""
        extension = extension_of(path, _EXTENSIONS, "a diagram")
        if dpi is not None and extension != ".png":
            raise OptionError(f"dpi applies to .png files, and {extension} has no pixels. Remove it.")
        writers: dict[str, Callable[[], bytes]] = {
            ".svg": lambda: painted(self.scene, "svg"),
            ".pdf": lambda: painted(self.scene, "pdf"),
            ".png": lambda: painted(self.scene, "png", self._resolution(dpi)),
            ".dot": lambda: self.dot().encode(),
            ".tex": lambda: self.tikz().encode(),
        }
        write_atomically(path, writers[extension]())

    def _resolution(self, dpi: float | None) -> float:
        width, height = self.scene.size.real / 72, self.scene.size.imag / 72
        most = math.floor(min(math.sqrt(_MOST_PIXELS / (width * height)), 60_000 / max(width, height)))
        return min(300, most) if dpi is None else number("dpi", dpi, 10, most)

    def _repr_svg_(self) -> str:
        return self.svg()

    def __repr__(self) -> str:
        return (
            f"<semkit.Diagram: {len(self.positions)} variables, {len(self.scene.edges)} edges; see .save()>"
        )


def model_diagram(syntax: Syntax, kind: str, given: Mapping[str, Any]) -> Diagram:
    style = read_style(given, fitted=False)
    terms = stated_terms(syntax, one_of("sem", "cfa", "growth")("kind", kind), bool(style.means))
    if not terms:
        raise ModelError("The model has no parameter to draw.")
    return Diagram(terms, syntax, style)


def fit_diagram(analysis: Analysis, syntax: Syntax, given: Mapping[str, Any]) -> Diagram:
    analysis.require_paths()
    style = read_style(given, fitted=True)
    table = (tables.standardized if style.show == "standardized" else tables.estimates)(analysis, style.level)
    if (style.stars or style.uncertainty) and not (table["se"] > 0).any():
        option = "stars" if style.stars else "uncertainty"
        raise OptionError(f"{option} needs standard errors, and this fit has none. Remove it.")
    if style.means and not (table["op"] == "~1").any():
        raise OptionError("means=True, but the fit has no means. Fit it with meanstructure=True.")
    warning = (
        "" if analysis.solution.converged else f"{tables.NOT_CONVERGED}: these values are not estimates."
    )
    terms = estimated_terms(table, tables.reported_rows(analysis.table))
    return Diagram(terms, syntax, style, warning, analysis.options.family)
