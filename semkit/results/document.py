"""A document of titled tables, as plain text and as HTML."""

import textwrap
from collections.abc import Sequence
from html import escape
from typing import Self

from semkit.messages import Section, display_width

WIDTH = 88


class Summary(str):
    """The summary of a fit: text wherever text is wanted, and HTML in a notebook."""

    _sections: Sequence[Section] = ()

    @classmethod
    def of(cls, sections: Sequence[Section]) -> Self:
        summary = cls("\n\n".join(map(_text, sections)))
        summary._sections = sections
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "\n".join(['<div class="semkit-summary">', *map(section_html, self._sections), "</div>"])


def _text(section: Section) -> str:
    lines = [section.title]
    for paragraph in section.paragraphs:
        lines += textwrap.wrap(
            paragraph, WIDTH, initial_indent="  * ", subsequent_indent="    ", break_on_hyphens=False
        )
    rows = [("", *section.header), *section.rows] if section.header else section.rows
    tabular = [row for row in rows if len(row) > 1]
    columns = max(map(len, tabular), default=0)
    widths = [max(display_width(row[i]) for row in tabular if i < len(row)) for i in range(columns)]
    if columns == 2:  # Names and values: every such section shares a right margin.
        lines += [
            f"  {row[0]}{' ' * max(2, 58 - display_width(''.join(row)))}{''.join(row[1:])}".rstrip()
            for row in rows
        ]
        return "\n".join(lines)
    for name, *cells in rows:
        line = name + " " * (max(widths[0] if cells else 0, 36 if columns < 4 else 16) - display_width(name))
        line += "".join(
            cell.rjust(max(width + 2, 10)) for cell, width in zip(cells, widths[1:], strict=False)
        )
        lines.append(f"  {line}".rstrip())
    return "\n".join(lines)


def section_html(section: Section) -> str:
    parts = [f"<h4>{escape(section.title)}</h4>"]
    if section.paragraphs:
        parts.append(f"<ul>{''.join(f'<li>{escape(text)}</li>' for text in section.paragraphs)}</ul>")
    if section.rows:
        # The classes keep notebooks from typesetting a $ in a user's name as mathematics.
        parts.append('<table class="tex2jax_ignore mathjax_ignore">')
        if section.header:
            parts.append(
                f"<tr><th></th>{''.join(f'<th>{escape(cell)}</th>' for cell in section.header)}</tr>"
            )
        for name, *cells in section.rows:
            values = "".join(f'<td style="text-align:right">{escape(cell)}</td>' for cell in cells)
            parts.append(f'<tr><td style="text-align:left;white-space:pre">{escape(name)}</td>{values}</tr>')
        parts.append("</table>")
    return "\n".join(parts)
