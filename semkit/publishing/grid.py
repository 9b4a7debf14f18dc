"""The one value that every format is written from. It holds text and numbers, and never markup."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, NamedTuple

from semkit.messages import display_width

DASH = "—"  # APA's mark for a value that could not be obtained
PAGE_WIDTH = 98  # The digits that fit, in small type, across a page with APA's one-inch margins
LONGEST_LINE = 32  # Longer text wraps within its cell.
_GAP = 1.3
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Span(NamedTuple):
    text: str
    italic: bool = False


type Text = tuple[Span, ...]


def printable(text: str) -> str:
    """Put text on one line, and replace the characters that XML forbids."""
    return _UNPRINTABLE.sub("\ufffd", re.sub(r"[\t\n\v\f\r\x85\u2028\u2029]+", " ", text))


def plain(text: object) -> Text:
    """Text to be shown as it is. All that comes from users passes through here."""
    return (Span(printable(str(text))),) if str(text) else ()


def styled(literal: str) -> Text:
    """semkit's own wording, with *italics* between asterisks."""
    return tuple(Span(part, i % 2 == 1) for i, part in enumerate(literal.split("*")) if part)


@dataclass(frozen=True, slots=True)
class Number:
    """A value at full precision, and how to print it. A proportion has no zero before the point."""

    value: float
    decimals: int
    kind: Literal["plain", "proportion", "probability", "scientific"] = "plain"

    def __str__(self) -> str:
        if math.isnan(self.value):
            return DASH
        if self.kind == "probability" and not 0.001 <= self.value <= 0.999:
            return "< .001" if self.value < 0.001 else "> .999"
        text = f"{self.value:z.{self.decimals}{'e' if self.kind == 'scientific' else 'f'}}"
        if self.kind in ("proportion", "probability"):
            text = re.sub(r"^(-?)0\.", r"\1.", text)
        return text.replace("-", "−").replace("inf", "∞")


type Cell = Text | Number


def spans(cell: Cell) -> Text:
    return (Span(str(cell)),) if isinstance(cell, Number) else cell


def bare(cell: Cell) -> str:
    return "".join(span.text for span in spans(cell))


def _width(cell: Cell) -> float:
    """Roughly, in digits of a book face: capitals and signs are wider, points and spaces narrower."""
    text = bare(cell)
    wide, narrow = sum(c.isupper() or c in "−<>—→↔" for c in text), sum(map(text.count, ". "))
    return display_width(text) + 0.5 * (wide - narrow)


class Column(NamedTuple):
    heading: Text
    spanner: Text = ()  # Neighbours with the same one stand under it together.
    numeric: bool = True


class Row(NamedTuple):
    """An 'item' is indented under a 'heading'. Those, and a 'block' such as a group, have one cell."""

    cells: tuple[Cell, ...]
    role: Literal["data", "item", "heading", "block"] = "data"

    @property
    def is_spanning(self) -> bool:
        return self.role in ("heading", "block")


@dataclass(frozen=True, slots=True)
class Grid:
    title: str
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]
    notes: tuple[Text, ...] = ()
    number: str = ""  # As in "Table 2"
    stubs: int = 1  # The columns that name a row

    @property
    def note(self) -> Text:
        """APA's general note, or nothing."""
        sentences = (span for text in self.notes for span in (Span(" "), *text))
        return (Span("Note.", True), *sentences) if self.notes else ()

    def spanners(self) -> list[tuple[Text, int, int]]:
        """Return each run of columns as its spanner, start and stop; none if no column has a spanner."""
        runs = groupby(range(len(self.columns)), key=lambda i: self.columns[i].spanner)
        found = [(text, (run := list(members))[0], run[-1] + 1) for text, members in runs]
        return found if any(text for text, _, _ in found) else []

    def widths(self) -> list[float]:
        """Return each column's width in digits, with the gap to the next. Long text is taken to wrap."""
        rows = [row.cells for row in self.rows if not row.is_spanning]
        cells = zip((column.heading for column in self.columns), *rows, strict=True)
        widths = [min(max(map(_width, column)), LONGEST_LINE) + _GAP for column in cells]
        for text, start, stop in self.spanners():
            widths[start] += max(_width(text) + _GAP - sum(widths[start:stop]), 0)
        return [widths[0] + 2 * any(row.role == "item" for row in self.rows), *widths[1:]]

    def panels(self) -> Iterator[Grid]:
        """Split a table that is wider than a page into parts that repeat the stubs."""
        widths, stubs = self.widths(), list(range(self.stubs))
        parts: list[list[int]] = [[]]
        for i in range(self.stubs, len(widths)):
            if parts[-1] and sum(widths[j] for j in (*stubs, *parts[-1], i)) > PAGE_WIDTH:
                parts.append([])
            parts[-1].append(i)
        for part in parts:
            kept = stubs + part
            rows = (
                row if row.is_spanning else row._replace(cells=tuple(row.cells[i] for i in kept))
                for row in self.rows
            )
            yield replace(self, columns=tuple(self.columns[i] for i in kept), rows=tuple(rows))
