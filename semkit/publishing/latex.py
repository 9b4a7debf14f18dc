"""A table to \\input in a LaTeX document that loads booktabs and longtable."""

from collections.abc import Iterator, Sequence

from semkit.publishing.grid import LONGEST_LINE, Cell, Grid, Number, Row, bare, plain, spans
from semkit.results.latex import ESCAPES

_ESCAPES = ESCAPES | str.maketrans(
    {sign: f"{{{sign}}}" for sign in "[]*"}  # At the start of a row, \\ would take them for its own.
    | {"→": r"$\rightarrow$", "↔": r"$\leftrightarrow$", "²": "$^2$", "∞": r"$\infty$", "—": "---"}
    | {"≤": r"$\leq$", "≥": r"$\geq$"}
)
_MOST_IN_A_FLOAT = 20  # Rows; a longer table may run over pages.


def to_latex(grid: Grid) -> str:
    """LaTeX numbers the table itself, unless it was given a number."""
    panels = list(grid.panels())
    width = max(sum(panel.widths()) for panel in panels)
    size = r"\scriptsize" if width > 80 else r"\footnotesize" if width > 60 else ""
    settings = size + r"\setlength{\tabcolsep}{2pt}"
    if grid.number:
        settings += rf"\renewcommand{{\thetable}}{{{_text(plain(grid.number))}}}"
    caption = rf"\caption{{\textit{{{_text(plain(grid.title))}}}}}" if grid.title or grid.number else ""
    if len(panels) * len(grid.rows) <= _MOST_IN_A_FLOAT:
        lines = _floating(panels, settings, caption)
    else:
        lines = _running(panels, settings, caption)
    return "\n".join([r"% Needs \usepackage{booktabs,longtable}.", *lines, ""])


def _floating(panels: Sequence[Grid], settings: str, caption: str) -> Iterator[str]:
    yield rf"\begin{{table}}[htbp]{settings}\setlength{{\belowcaptionskip}}{{6pt}}{caption}"
    for grid in panels:
        yield rf"\begin{{tabular*}}{{\linewidth}}{_alignments(grid)}"
        yield from _header(grid)
        yield from (_row(row, len(grid.columns)) + r" \\" for row in grid.rows)
        yield from (r"\bottomrule", r"\end{tabular*}\par\medskip")
    yield from (_wrapped(_text(panels[0].note), r"\linewidth"), r"\end{table}")


def _running(panels: Sequence[Grid], settings: str, caption: str) -> Iterator[str]:
    yield rf"\begingroup{settings}"
    yield r"\setlength{\LTleft}{0pt}\setlength{\LTright}{0pt}\setlength{\LTcapwidth}{\linewidth}"
    for i, grid in enumerate(panels):
        count, header = len(grid.columns), list(_header(grid))
        # Every longtable takes a number, but only one with a caption should.
        yield (
            r"\addtocounter{table}{-1}" * bool(i or not caption) + rf"\begin{{longtable}}{_alignments(grid)}"
        )
        if caption and not i:
            yield caption + r"\\"
        yield from (*header, r"\endfirsthead", *header, r"\endhead", r"\bottomrule\endfoot\endlastfoot")
        for row in grid.rows:  # A star keeps a row on the page of what follows.
            yield _row(row, count) + r" \\" + "*" * (row.is_spanning or row is grid.rows[-1])
        yield r"\noalign{\kern2pt\hrule height\heavyrulewidth\kern4pt}"  # \bottomrule would allow a break.
        if grid is panels[-1] and grid.note:  # With a width of its own, it would stretch the last column.
            note = _wrapped(_text(grid.note), r"\linewidth")
            yield rf"\multicolumn{{{count}}}{{@{{}}l}}{{\rlap{{{note}}}}}"
        yield r"\end{longtable}"
    yield r"\endgroup"


def _alignments(grid: Grid) -> str:
    return r"{@{\extracolsep{\fill}}" + "".join("r" if c.numeric else "l" for c in grid.columns) + "@{}}"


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
