"""A table to \\input in a LaTeX document that loads booktabs and longtable."""

from collections.abc import Iterator

from semkit.publishing.grid import LONGEST_LINE, Cell, Grid, Number, Row, bare, plain, spans
from semkit.results.latex import ESCAPES

_ESCAPES = ESCAPES | str.maketrans(
    {sign: f"{{{sign}}}" for sign in "[]*"}  # At the start of a row, \\ would take them for its own.
    | {"→": r"$\rightarrow$", "↔": r"$\leftrightarrow$", "²": "$^2$", "∞": r"$\infty$", "—": "---"}
    | {"≤": r"$\leq$", "≥": r"$\geq$"}
)
_UNBROKEN = 15  # A table of no more rows stays on one page.


def to_latex(grid: Grid) -> str:
    """LaTeX numbers the table itself, unless it was given a number."""
    panels = list(grid.panels())
    width = max(sum(panel.widths()) for panel in panels)
    lines = [r"% Needs \usepackage{booktabs,longtable}.", r"\begingroup"]
    size = r"\scriptsize" if width > 80 else r"\footnotesize" if width > 60 else ""
    lines.append(size + r"\setlength{\tabcolsep}{2pt}")
    lines.append(r"\setlength{\LTleft}{0pt}\setlength{\LTright}{0pt}\setlength{\LTcapwidth}{\linewidth}")
    if grid.number:
        lines.append(rf"\renewcommand{{\thetable}}{{{_text(plain(grid.number))}}}")
    for panel in panels:
        is_first, is_last = panel is panels[0], panel is panels[-1]
        lines += _longtable(panel, is_first, is_last)
    return "\n".join([*lines, r"\endgroup", ""])


def _longtable(grid: Grid, is_first: bool, is_last: bool) -> Iterator[str]:
    count, header = len(grid.columns), list(_header(grid))
    alignments = "".join("r" if column.numeric else "l" for column in grid.columns)
    if not is_first:
        yield r"\addtocounter{table}{-1}"
    yield rf"\begin{{longtable}}{{@{{\extracolsep{{\fill}}}}{alignments}@{{}}}}"
    if is_first and (grid.title or grid.number):
        yield rf"\caption{{\textit{{{_text(plain(grid.title))}}}}}\\"
    yield from (*header, r"\endfirsthead", *header, r"\endhead", r"\bottomrule", r"\endfoot", r"\bottomrule")
    if is_last and grid.note:  # With a width of its own, the note would stretch the last column.
        note = _wrapped(_text(grid.note), r"\linewidth")
        yield rf"\addlinespace\multicolumn{{{count}}}{{@{{}}l}}{{\rlap{{{note}}}}}\\"
    yield r"\endlastfoot"
    for row in grid.rows:  # A star keeps a row on the page of the next.
        yield _row(row, count) + r" \\" + "*" * (row.is_spanning or len(grid.rows) <= _UNBROKEN)
    yield r"\end{longtable}"


def _header(grid: Grid) -> Iterator[str]:
    yield r"\toprule"
    if runs := grid.spanners():
        yield " & ".join(rf"\multicolumn{{{b - a}}}{{c}}{{{_text(text)}}}" for text, a, b in runs) + r" \\"
        yield "".join(rf"\cmidrule(l){{{a + 1}-{b}}}" for text, a, b in runs if text)
    yield " & ".join(_text(column.heading) for column in grid.columns) + r" \\"
    yield r"\midrule"


def _row(row: Row, count: int) -> str:
    if row.is_spanning:
        return (
            rf"\multicolumn{{{count}}}{{{'c' if row.role == 'block' else '@{}l'}}}{{{_text(row.cells[0])}}}"
        )
    cells = (
        _wrapped(_text(cell), r"0.36\linewidth") if len(bare(cell)) > LONGEST_LINE else _text(cell)
        for cell in row.cells
    )
    return r"\quad " * (row.role == "item") + " & ".join(cells)


def _wrapped(text: str, width: str) -> str:
    return rf"\parbox[t]{{{width}}}{{\raggedright {text}\strut}}"


def _text(cell: Cell) -> str:
    if isinstance(cell, Number):
        return str(cell).translate(_ESCAPES).replace(" ", "~")
    escaped = ((text.translate(_ESCAPES), italic) for text, italic in spans(cell))
    return "".join(rf"\textit{{{text}}}" if italic else text for text, italic in escaped)
