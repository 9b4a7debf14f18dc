"""Tables as a Word document, through python-docx."""

from collections.abc import Sequence
from datetime import UTC, datetime
from io import BytesIO
from typing import Any

from docx import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH as Align
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt

from semkit.publishing.grid import Cell, Grid, Row, Span, spans

_TEXT_WIDTH = 6.5  # Inches: a letter page within APA's margins


def to_word(grids: Sequence[Grid]) -> bytes:
    """Each table starts a page."""
    document: Any = Document()
    _set_up(document)
    for i, grid in enumerate(grids):
        number = document.add_paragraph(style="Table Title")
        number.add_run(f"Table {grid.number}" if grid.number else "").bold = True
        number.paragraph_format.page_break_before = i > 0
        _write(document.add_paragraph(style="Table Title"), (Span(grid.title, True),))
        for j, panel in enumerate(grid.panels()):
            if j:  # Word joins tables that touch.
                document.add_paragraph()
            _table(document, panel)
        _write(document.add_paragraph(style="Table Note"), grid.note)
    file = BytesIO()
    document.save(file)
    return file.getvalue()


def _set_up(document: Any) -> None:
    """Named styles let the author restyle every table at once."""
    properties, section = document.core_properties, document.sections[0]
    properties.author = properties.comments = ""
    properties.created = properties.modified = datetime.now(UTC)
    section.left_margin = section.right_margin = Inches(1)
    document.styles["Normal"].font.name = "Times New Roman"
    for name, size, before, after in (("Title", 12, 0, 8), ("Text", 9.5, 2, 2), ("Note", 10, 6, 0)):
        style = document.styles.add_style(f"Table {name}", WD_STYLE_TYPE.PARAGRAPH)
        style.base_style, style.font.size = document.styles["Normal"], Pt(size)
        spacing = style.paragraph_format
        spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1
        spacing.keep_with_next = name == "Title"


def _table(document: Any, grid: Grid) -> None:
    table, widths = document.add_table(0, len(grid.columns)), grid.widths()
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Inches(_TEXT_WIDTH * width / sum(widths))
    margins = _element("tblCellMar", *(_element(side, w="60", type="dxa") for side in ("left", "right")))
    table._tbl.tblPr.insert_element_before(margins, "w:tblLook")
    if runs := grid.spanners():
        cells = _header_cells(table)
        for text, start, stop in runs:
            cell = cells[start].merge(cells[stop - 1])
            _fill(cell, text, Align.CENTER)
            _rule(cell, "top", *["bottom"] * bool(text))
    for cell, column in zip(_header_cells(table), grid.columns, strict=True):
        _fill(cell, column.heading, Align.RIGHT if column.numeric else Align.LEFT)
        _rule(cell, *["top"] * (not runs), "bottom")
    for i, row in enumerate(grid.rows, start=1):
        for cell in _body_cells(table, row, grid):
            if i == len(grid.rows):
                _rule(cell, "bottom")


def _header_cells(table: Any) -> Any:
    row = table.add_row()
    row._tr.get_or_add_trPr().append(_element("tblHeader"))  # It repeats on every page.
    return row.cells


def _body_cells(table: Any, row: Row, grid: Grid) -> Any:
    cells = table.add_row().cells
    if row.is_spanning:
        merged = cells[0].merge(cells[-1])
        _fill(merged, row.cells[0], Align.CENTER if row.role == "block" else Align.LEFT).keep_with_next = True
        return [merged]
    for i, (cell, content, column) in enumerate(zip(cells, row.cells, grid.columns, strict=True)):
        look = _fill(cell, content, Align.RIGHT if column.numeric else Align.LEFT)
        if row.role == "item" and not i:
            look.left_indent = Pt(10)
    return cells


def _fill(cell: Any, content: Cell, alignment: Align) -> Any:
    """Return the format of the cell's paragraph."""
    paragraph = cell.paragraphs[0]
    paragraph._p.style = "TableText"  # By its id: a look-up by name scans every style, for each cell.
    paragraph.alignment = alignment
    _write(paragraph, content)
    return paragraph.paragraph_format


def _write(paragraph: Any, content: Cell) -> None:
    for text, italic in spans(content):
        paragraph.add_run(text).italic = italic or None


def _rule(cell: Any, *sides: str) -> None:
    lines = (_element(side, val="single", sz="6", color="000000") for side in sides)
    cell._tc.get_or_add_tcPr().append(_element("tcBorders", *lines))


def _element(name: str, *children: Any, **attributes: str) -> Any:
    element: Any = OxmlElement(f"w:{name}", {qn(f"w:{key}"): value for key, value in attributes.items()})
    element.extend(children)
    return element
