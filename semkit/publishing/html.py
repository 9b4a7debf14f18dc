"""A table as HTML, and the page around it."""

from collections.abc import Iterable, Iterator
from html import escape

from semkit.publishing.grid import Cell, Grid, Row, printable, spans

TABLE_STYLE = """
.semkit-table { margin: 2em 0; overflow-x: auto; }
.semkit-table table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
.semkit-table caption { caption-side: top; text-align: left; padding-bottom: .5em; color: inherit; }
.semkit-table caption > * { display: block; }
.semkit-table thead, .semkit-table tbody { border-top: 1px solid; border-bottom: 1px solid; }
.semkit-table th, .semkit-table td { padding: .15em .5em; font-weight: normal; text-align: left; }
.semkit-table .number { text-align: right; white-space: nowrap; }
.semkit-table .spanner { text-align: center; padding-bottom: 0; }
.semkit-table .spanner span { display: block; border-bottom: 1px solid; }
.semkit-table .block th { text-align: center; border-top: 1px solid; padding-top: .4em; }
.semkit-table .heading th { padding-top: .4em; }
.semkit-table .item th { padding-left: 1.7em; }
.semkit-table p { font-size: .9em; margin: .5em 0 0; }
"""
_PAGE_STYLE = """
body { font: 16px/1.45 "Times New Roman", "Liberation Serif", serif; color: #111; background: #fff;
  max-width: 52em; margin: 2em auto; padding: 0 1em; overflow-wrap: break-word; }
"""
# Whatever the page may come to hold, a browser runs no script from it and fetches nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(title: str, parts: Iterable[str], style: str = "") -> str:
    """Return a whole document. `parts` are HTML already."""
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<title>{text(title)}</title>\n<link rel="icon" href="data:,">',
        f"<style>{_PAGE_STYLE}{TABLE_STYLE}{style}</style>\n</head>\n<body>",
        *parts,
        "</body>\n</html>\n",
    ]
    return "\n".join(lines)


def text(words: str) -> str:
    return escape(printable(words))


def to_html(grid: Grid) -> str:
    # The classes keep notebooks from typesetting a $ in a user's name as mathematics.
    lines = ['<div class="semkit-table tex2jax_ignore mathjax_ignore">', "<table>"]
    number = f"<b>Table {text(grid.number)}</b> " if grid.number else ""
    if number or grid.title:
        lines.append(f"<caption>{number}<i>{text(grid.title)}</i></caption>")
    lines += ["<thead>", *_header(grid), "</thead>", "<tbody>"]
    lines += [*(_row(row, grid) for row in grid.rows), "</tbody>", "</table>"]
    if grid.note:
        lines.append(f"<p>{_cell(grid.note)}</p>")
    return "\n".join([*lines, "</div>"])


def _header(grid: Grid) -> Iterator[str]:
    if runs := grid.spanners():
        cells = (
            f'<th class="spanner" colspan="{b - a}"><span>{_cell(words)}</span></th>'
            if words
            else f'<td colspan="{b - a}"></td>'
            for words, a, b in runs
        )
        yield f"<tr>{''.join(cells)}</tr>"
    cells = (f'<th scope="col"{_class(c.numeric)}>{_cell(c.heading)}</th>' for c in grid.columns)
    yield f"<tr>{''.join(cells)}</tr>"


def _row(row: Row, grid: Grid) -> str:
    first, *others = map(_cell, row.cells)
    if row.is_spanning:
        return f'<tr class="{row.role}"><th colspan="{len(grid.columns)}">{first}</th></tr>'
    cells = (f"<td{_class(c.numeric)}>{cell}</td>" for cell, c in zip(others, grid.columns[1:], strict=True))
    stub = f'<th scope="row"{_class(grid.columns[0].numeric)}>{first}</th>'
    return f'<tr class="{row.role}">{stub}{"".join(cells)}</tr>'


def _class(numeric: bool) -> str:
    return ' class="number"' * numeric


def _cell(cell: Cell) -> str:
    return "".join(f"<i>{escape(words)}</i>" if italic else escape(words) for words, italic in spans(cell))
