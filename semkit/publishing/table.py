"""The table that users hold, and its files."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec

from semkit.errors import OptionError
from semkit.publishing import html
from semkit.publishing.grid import Grid
from semkit.publishing.latex import to_latex
from semkit.publishing.markdown import to_markdown
from semkit.storage import PathLike, extension_of, write_atomically


@dataclass(frozen=True, slots=True, repr=False)
class Table:
    """A table in APA style. It prints as Markdown, and shows itself in a notebook."""

    _grid: Grid

    def markdown(self) -> str:
        """A pipe table with its title and note."""
        return to_markdown(self._grid)

    def latex(self) -> str:
        """A float or a longtable, for a document that loads booktabs and longtable."""
        return to_latex(self._grid)

    def html(self) -> str:
        """A fragment with its styles, to put in a page."""
        return f"<style>{html.TABLE_STYLE}</style>\n{html.to_html(self._grid)}"

    def save(self, path: PathLike) -> None:
        """Write a .md, .tex, .html, .docx or .xlsx file."""
        _save(path, [self._grid])

    def _repr_html_(self) -> str:
        return self.html()

    def __repr__(self) -> str:
        return self.markdown()


def save_tables(tables: Iterable[Table], path: PathLike) -> None:
    """Write several tables to one file. Those without a number get that of their place."""
    given = list(tables) if isinstance(tables, Iterable) else [tables]
    if not given or not all(isinstance(table, Table) for table in given):
        raise OptionError("save_tables() takes a list of tables, then a path. Make them with semkit.table().")
    _save(path, [replace(t._grid, number=t._grid.number or str(i)) for i, t in enumerate(given, start=1)])


def _save(path: PathLike, grids: Sequence[Grid]) -> None:
    write_atomically(path, _WRITERS[extension_of(path, _WRITERS, "a table")](grids))


def _optional(extra: str, module: str, package: str) -> Callable[[Sequence[Grid]], bytes]:
    def write(grids: Sequence[Grid]) -> bytes:
        if find_spec(module) is None:
            raise OptionError(f"{extra.title()} files need the package {package}. Run: pip install {package}")
        return bytes(getattr(import_module(f"semkit.publishing.{extra}"), f"to_{extra}")(grids))

    return write


_WRITERS: dict[str, Callable[[Sequence[Grid]], bytes]] = {
    ".md": lambda grids: "\n".join(map(to_markdown, grids)).encode(),
    ".tex": lambda grids: "\n".join(map(to_latex, grids)).encode(),
    ".html": lambda grids: html.page(grids[0].title or "Table", map(html.to_html, grids)).encode(),
    ".docx": _optional("word", "docx", "python-docx"),
    ".xlsx": _optional("excel", "openpyxl", "openpyxl"),
}
