"""Tables as a workbook, through openpyxl. Numbers keep their full precision behind APA's format."""

import math
import re
from collections.abc import Sequence
from io import BytesIO
from typing import Any

from openpyxl import Workbook
from openpyxl.styles import Alignment, Border, Font, Side
from openpyxl.utils import get_column_letter

from semkit.publishing.grid import Cell, Grid, Number, Span, bare, plain, spans

_RULE = Side("thin")
_BOLD, _ITALIC = Font("Calibri", 11, b=True), Font("Calibri", 11, i=True)


def to_excel(grids: Sequence[Grid]) -> bytes:
    """Each table has a sheet."""
    book = Workbook()
    book.remove(book.worksheets[0])
    book.properties.creator = ""
    for i, grid in enumerate(grids, start=1):
        _sheet(book.create_sheet(f"Table {grid.number if grid.number.isalnum() else i}"[:31]), grid)
    file = BytesIO()
    book.save(file)
    return file.getvalue()


def _sheet(sheet: Any, grid: Grid) -> None:
    count, widths = len(grid.columns), grid.widths()
    sheet.sheet_view.showGridLines = False
    for j, width in enumerate(widths, start=1):
        sheet.column_dimensions[get_column_letter(j)].width = width + 3
    _put(sheet.cell(1, 1), plain(f"Table {grid.number}" if grid.number else "")).font = _BOLD
    _put(sheet.cell(2, 1), (Span(grid.title, True),))
    header = 4 if (runs := grid.spanners()) else 3
    for text, start, stop in (run for run in runs if run[0]):
        _put(sheet.cell(3, start + 1), text, "center").border = Border(top=_RULE, bottom=_RULE)
        sheet.merge_cells(None, 3, start + 1, 3, stop)
    sides = ["right" if column.numeric else "left" for column in grid.columns]
    for j, (column, side) in enumerate(zip(grid.columns, sides, strict=True), start=1):
        _put(sheet.cell(header, j), column.heading, side)
    for i, row in enumerate(grid.rows, start=header + 1):
        for j, (content, side) in enumerate(zip(row.cells, sides, strict=False), start=1):
            _put(
                sheet.cell(i, j),
                content,
                side,
                indent=row.role == "item" and j == 1,
                wraps=not row.is_spanning,
            )
        if row.role == "block":
            sheet.cell(i, 1).font = _BOLD
    last = header + len(grid.rows)
    for i in {2, header, last}:
        for j in range(1, count + 1):
            sheet.cell(i, j).border = Border(bottom=_RULE)
    if grid.note:
        _put(sheet.cell(last + 1, 1), grid.note).alignment = Alignment(wrap_text=True, vertical="top")
        sheet.merge_cells(None, last + 1, 1, last + 1, count)
        lines = 1 + math.ceil(len(bare(grid.note)) / (sum(widths) + 3 * count))
        sheet.row_dimensions[last + 1].height = min(15 * lines, 409)  # Merged cells do not grow to fit.


def _put(cell: Any, content: Cell, side: Any = "left", indent: bool = False, wraps: bool = False) -> Any:
    if isinstance(content, Number) and math.isfinite(content.value):
        cell.value, cell.number_format = content.value, _format(content)
    elif text := bare(content):
        cell.value = re.sub("_(?=x[0-9a-fA-F]{4}_)", "_x005F_", text)  # Excel would read _x0041_ as A.
        # Text such as =1+1 is no formula, now or after someone edits the cell.
        cell.data_type, cell.quotePrefix = "s", True
        if all(span.italic for span in spans(content)):
            cell.font = _ITALIC
    cell.alignment = Alignment(side, indent=indent, wrap_text=wraps)
    return cell


def _format(number: Number) -> str:
    decimals = "." + "0" * number.decimals if number.decimals else ""
    return {
        "plain": f"0{decimals}",
        "scientific": f"0{decimals}E+00",
        "proportion": decimals or "0",
        "probability": f'[<0.001]"< .001";[>0.999]"> .999";{decimals}',
    }[number.kind]
