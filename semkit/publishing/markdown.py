"""A pipe table, as GitHub, Pandoc and Quarto read it."""

import re
from collections.abc import Sequence

from semkit.messages import display_width
from semkit.publishing.grid import Cell, Grid, Number, Row, Span, Text, plain

# The last three would make a link of an address, a dash and an ellipsis.
_SPECIAL = re.compile(r"[\\`*_{}\[\]<>|~^$&@#]|:(?=\S)|(?<=www)\.|(?<=-)-|(?<=\.)\.", re.IGNORECASE)


def to_markdown(grid: Grid) -> str:
    header = [_text((*c.spanner, Span(" "), *c.heading)).strip() for c in grid.columns]
    lines = [header, *(_cells(row, len(header)) for row in grid.rows)]
    widths = [max(3, *map(display_width, column)) for column in zip(*lines, strict=True)]
    right = [column.numeric for column in grid.columns]
    lines.insert(1, ["-" * (w - 1) + (":" if r else "-") for w, r in zip(widths, right, strict=True)])
    parts = [
        f"**Table {_text(plain(grid.number))}**" if grid.number else "",
        f"*{_text(plain(grid.title))}*" if grid.title else "",
        "\n".join(_line(cells, widths, right) for cells in lines),
        _text(grid.note),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _text(cell: Cell) -> str:
    if isinstance(cell, Number):
        return str(cell)
    escaped: Text = tuple(Span(_SPECIAL.sub(r"\\\g<0>", text), italic) for text, italic in cell)
    return "".join(f"*{text}*" if italic else text for text, italic in escaped)


def _cells(row: Row, count: int) -> list[str]:
    first, *others = map(_text, row.cells)
    if not row.is_spanning:
        return [first, *others]
    mark = "**" if row.role == "block" else "*"  # Markdown has no indent and no merged cell.
    return [mark + first.strip() + mark, *[""] * (count - 1)]


def _line(cells: Sequence[str], widths: Sequence[int], right: Sequence[bool]) -> str:
    gaps = (" " * (width - display_width(cell)) for cell, width in zip(cells, widths, strict=True))
    padded = (gap + cell if r else cell + gap for cell, gap, r in zip(cells, gaps, right, strict=True))
    return f"| {' | '.join(padded)} |"
