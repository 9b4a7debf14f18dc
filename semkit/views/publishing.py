"""A fit's tables for a manuscript, its methods paragraph and its report."""

from collections.abc import Mapping
from typing import Any, Literal, Unpack

from semkit.errors import ModelError, OptionError
from semkit.options import one_of
from semkit.publishing import drafts
from semkit.publishing.frames import grid_of
from semkit.publishing.grid import printable
from semkit.publishing.methods import methods_paragraph
from semkit.publishing.options import TableOptions, read_look
from semkit.publishing.table import Table
from semkit.storage import PathLike, extension_of, write_atomically
from semkit.views.base import View
lazy from semkit.diagram import Diagram, fit_diagram
lazy from semkit.publishing.figures import Picture
lazy from semkit.publishing.report import report


class Publishing(View):
    def table(
        self, kind: Literal["estimates", "standardized", "fit"] = "estimates", **options: Unpack[TableOptions]
    ) -> Table:
        """A table in APA style, to print or to save as Markdown, LaTeX, HTML, Word or xlsx."""
        chosen, look = one_of("estimates", "standardized", "fit")("kind", kind), read_look(options)
        if chosen == "fit":
            return Table(grid_of(drafts.own_fit_draft({"Model": self._analysis}), look))
        draft = drafts.own_estimates_draft(self._analysis, chosen == "standardized", look)
        return Table(grid_of(draft, drafts.with_level(look)))

    def methods(self) -> str:
        """A paragraph on the estimator, the sample, missing values, errors, tests and software versions."""
        return methods_paragraph(self._analysis)

    def report(
        self,
        path: PathLike,
        *,
        title: str | None = None,
        names: Mapping[str, str] | None = None,
        digits: int | None = None,
        level: float | None = None,
        diagram: Diagram | None = None,
    ) -> None:
        """Write one HTML file with problems, methods, tables and figures, but no respondent's row.

        `diagram` takes the place of the default one, which is standardized unless the model is of growth
        or has variables without a standardized scale, such as counts.
        """
        extension_of(path, (".html", ".htm"), "a report")
        look = read_look({"title": title, "names": names, "digits": digits, "level": level})
        if not isinstance(diagram, Diagram | None):
            raise OptionError(f"diagram takes what fit.diagram() returns, not {type(diagram).__name__}.")
        try:
            picture = Picture("Path Diagram", (diagram or self._default_diagram(look.names)).svg().encode())
        except ModelError as refusal:
            picture = Picture("Path Diagram", b"", str(refusal))
        write_atomically(path, report(self._analysis, str(self.model), picture, look).encode())

    def _default_diagram(self, names: Mapping[Any, str]) -> Diagram:
        analysis, options = self._analysis, self._analysis.options
        variables = {name for roles in analysis.table.roles for name in (*roles.observed, *roles.latent)}
        labels = {name: printable(text) for name, text in names.items() if name in variables}
        has_scales = all(kind in ("ordinal", "guessing") for _, kind in options.family)
        show = "standardized" if has_scales and options.kind != "growth" else "estimates"
        return fit_diagram(analysis, self.model.syntax, {"show": show, "names": labels})
