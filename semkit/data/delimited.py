"""Text with a row to a line, as a table: where its names are, and whether every cell has a column."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semkit.data.cells import (
    MISSING,
    Missing,
    codes_by_column,
    decimal_marks,
    is_missing,
    is_number,
    tidied,
    trimmed,
)
from semkit.errors import DataError, OptionError
from semkit.messages import counted

# By preference, where several would give even rows. A comma may be a decimal mark, and a space padding.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_HEAD = 50  # The rows that show a file's layout
_FOOT = 8  # The rows in which totals, other statistics and notes may close it
_LAYOUT = "Give every row as many cells as there are names, or state the layout with header= or sep=."
_TOTAL = re.compile(r"(grand )?(total|sum|mean|average)s?\b", re.IGNORECASE)


class Layout(NamedTuple):
    """What the user states about a table. The rest is read off the text."""

    names: Sequence[str] | None = None
    header: int | None = None
    sep: str | None = None
    decimal: str | None = None
    missing: Missing = None


class _Row(NamedTuple):
    line: int  # Where it ends
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def shown(self) -> str:
        return repr(", ".join(self.cells)[:60])


def read_table(text: str, source: str, layout: Layout) -> pd.DataFrame:
    _require_valid(layout)
    sep = layout.sep or _separator(text)
    if sep == " ":
        text = text.replace("\t", " ")
    try:
        head = [_Row(line, list(map(trimmed, row))) for line, row in islice(_rows(text, sep), _HEAD)]
        if not head:
            raise DataError(f"The data file {source} is empty. Check the path, or save it again.")
        header = _header(text, sep, head, source, layout)
        shown = decimal_marks(cell for row in head if row.line > header.line for cell in row.cells)
        frame = _values(text, sep, header, shown, source, layout)
    except (ValueError, csv.Error, pd.errors.ParserWarning) as error:
        reason = str(error).strip().rstrip(".")
        raise DataError(f"Cannot read {source} as a table: {reason}. {_LAYOUT}") from None
    # pandas renames repeated names; keeping them lets a model that uses one be refused.
    frame = frame.set_axis(header.cells, axis="columns")
    if "" in header.cells:
        frame = frame.loc[:, (frame.columns != "") | frame.notna().any().to_numpy()]
        if layout.header is None:
            _refuse_heading(frame, header, source)
    _refuse_totals(frame, source)
    return frame


def _require_valid(layout: Layout) -> None:
    _, header, sep, decimal, _ = layout
    if header is not None and (type(header) is not int or header < 1):
        raise OptionError(f"header= is the number of the line with the names, from 1, not {header!r}.")
    if sep is not None and not (isinstance(sep, str) and len(sep.encode()) == 1 and sep not in '"\r\n'):
        raise OptionError(f"sep= is one character, such as ';', or ' ' for any white space, not {sep!r}.")
    if decimal not in (None, ".", ","):
        raise OptionError(f"decimal= is '.' or ',', not {decimal!r}.")


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r".*\n|.+", text))  # StringIO would copy all of the text.


def _rows(text: str, sep: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line and the cells of each row that is not blank."""
    lines = map(str.strip, _lines(text)) if sep == " " else _lines(text)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader if any(map(str.strip, row)))


def _separator(text: str) -> str:
    """Sniff ten lines at a time, moving down until they are past any title."""
    head = "".join(islice(filter(str.strip, _lines(text)), _HEAD))
    # Quoted text and padding say nothing about the separator.
    lines = [re.sub(" +", " ", line.strip(" ")) for line in re.sub('"[^"]*"|[\'"]', "q", head).split("\n")]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    for start in range(len(lines)):
        with suppress(csv.Error):
            return sniffer.sniff("\n".join(lines[start : start + 10]), "".join(_SEPARATORS)).delimiter
    return ","


def _header(text: str, sep: str, head: list[_Row], source: str, layout: Layout) -> _Row:
    """Return the names, and the last line above the data."""
    if layout.header is not None:
        line, cells = next((row for row in _rows(text, sep) if row[0] >= layout.header), (0, []))
        if not cells or line - "".join(cells).count("\n") > layout.header:
            raise DataError(f"header={layout.header}, but that line of {source} is empty. Count from 1.")
        return _Row(line, list(layout.names or map(trimmed, cells)))
    if layout.names is not None:
        return _Row(0, _names_for(head, layout, source))
    widest = max(len(row.filled) for row in head)
    # A title fills few of the columns. The first may lack a name: R and pandas write row labels there.
    header = next(
        row
        for row in head
        if len(row.filled) > widest / 2 or (len(row.filled) == widest - 1 and not row.cells[0])
    )
    if _is_case(header, is_first=header is head[0]):
        if header is not head[0]:
            _require_even_rows(text, sep, head[0], source)
        raise DataError(
            f"Line {header.line} of {source} holds values, not names: {header.shown()}. If the file has no "
            f"names, as for Mplus, give them with names=. If these are the names, pass header={header.line}."
        )
    return header


def _is_case(row: _Row, is_first: bool) -> bool:
    """Names can be whole numbers, such as years, if they differ and stand at the top beside a word."""
    numeric = [cell for cell in row.filled if is_number(cell)]
    if not numeric:
        return False
    are_labels = all(map(str.isdecimal, numeric)) and len(set(numeric)) == len(numeric)
    has_word = any(not (is_number(cell) or is_missing(cell)) for cell in row.filled)
    return not has_word or (2 * len(numeric) >= len(row.filled) and not (is_first and are_labels))


def _names_for(head: list[_Row], layout: Layout, source: str) -> list[str]:
    """Check `names` against a file that should have none of its own."""
    first, names = head[0], list(layout.names or ())
    codes = codes_by_column(layout.missing, names)
    has_words = any(
        not (is_number(cell) or is_missing(cell) or cell in own)
        for cell, own in zip(first.cells, codes, strict=False)
    )
    above_numbers = not any(map(is_number, first.cells)) and any(any(map(is_number, r.cells)) for r in head)
    if first.filled == names or (has_words and above_numbers):
        raise DataError(
            f"names= is for a file without names, but line {first.line} of {source} is {first.shown()}. "
            "To replace the names on a line, give its number with header= too."
        )
    return names


def _values(text: str, sep: str, header: _Row, shown: set[str], source: str, layout: Layout) -> pd.DataFrame:
    """`shown` holds the decimal marks of the first rows."""
    # Semicolons go with decimal commas, so there 1.234 is a fraction only if other cells show it.
    usual = "," if sep == ";" else "."
    decimal = layout.decimal or (min(shown) if len(shown) == 1 else usual)
    frame = _parsed(text, sep, header, decimal, source)
    if not (layout.decimal or shown):
        later = decimal_marks(str(cell) for _, column in _text(frame) for cell in _numerals(column))
        if later and decimal not in later and not (frame.select_dtypes("float") % 1 > 0).any(axis=None):
            decimal = later.pop()
            frame = _parsed(text, sep, header, decimal, source)
    codes = codes_by_column(layout.missing, header.cells)
    for place, column in _text(frame):
        _refuse_swallowed_rows(column, sep, (len(codes) - 1 - place, place), source)
        frame[place] = tidied(column, decimal, layout.decimal is not None, codes[place])
    return frame


def _text(frame: pd.DataFrame) -> list[tuple[int, pd.Series[Any]]]:
    columns = [(place, frame[place]) for place, dtype in enumerate(frame.dtypes) if dtype.kind == "O"]
    # Booleans with gaps are objects too.
    return [(place, column) for place, column in columns if pd.api.types.infer_dtype(column) != "boolean"]


def _numerals(column: pd.Series[Any]) -> Any:
    """Return the distinct cells of a column that starts with a number, and none of a column of words."""
    cells = column.dropna()
    return cells.unique() if any(is_number(str(cell)) for cell in cells.iloc[:_HEAD]) else ()


def _parsed(text: str, sep: str, header: _Row, decimal: str, source: str) -> pd.DataFrame:
    """Return the rows under the header, with numbered columns."""
    start = sum(map(len, islice(_lines(text), header.line)))
    # A row of bare separators is no case, though a row of NA is one.
    body = re.sub(rf'\n(?:[ \t{re.escape(sep)}]|"")++(?=\n)', "", f"\n{text[start:]}\n")
    try:
        # Surplus cells only make pandas warn, and it drops them.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame = pd.read_csv(
                io.BytesIO(body.encode()),
                sep=r"\s+" if sep == " " else sep,
                decimal=decimal,
                names=range(len(header.cells)),
                index_col=False,
                skipinitialspace=True,
                na_values=list(MISSING),
                keep_default_na=False,
                low_memory=False,
            )
    except pd.errors.ParserError, pd.errors.ParserWarning:
        _require_even_rows(text, sep, header, source)
        raise
    if frame.iloc[:, -1].hasnans:  # pandas pads a short row, whose values may be in the wrong columns.
        _require_even_rows(text, sep, header, source)
    return frame


def _require_even_rows(text: str, sep: str, header: _Row, source: str) -> None:
    width = len(header.cells)
    named = max(place for place, name in enumerate(header.cells, 1) if name)
    for line, cells in _rows(text, sep):
        if (len(cells) < named or any(cells[width:])) and line > header.line:
            names = f"line {header.line}, which should name the columns," if header.line else "names="
            raise DataError(
                f"Line {line} of {source} has {counted(len(cells), 'cell')}, but {names} has {width}: "
                f"{header.shown()}. {_LAYOUT}"
            ) from None


def _refuse_swallowed_rows(column: pd.Series[Any], sep: str, around: tuple[int, int], source: str) -> None:
    """Two stray quotes make one cell of the rows between them. `around`: the columns after, and before."""
    for cell in column.unique().tolist():
        if isinstance(cell, str) and "\n" in cell and any(around):
            first, *_, last = cell.split("\n")
            if (first.count(sep), last.count(sep)) == around:
                raise DataError(
                    f"In {source}, the quote before {first[:40]!r} is closed only on a later line, which "
                    "hides the rows between. Remove the stray quotes."
                )


def _refuse_heading(frame: pd.DataFrame, header: _Row, source: str) -> None:
    """Under a heading, columns lack names and the real names turn each of them into text."""
    filled = frame.loc[:, frame.notna().any().to_numpy()]
    if "" in filled.columns[1:] and filled.select_dtypes("number").empty:
        raise DataError(
            f"Line {header.line} of {source} looks like a title or a heading over the names: "
            f"{header.shown()}. Remove it, or give the line of the names with header=."
        )


def _refuse_totals(frame: pd.DataFrame, source: str) -> None:
    """A spreadsheet's closing rows would pass for cases. They are known by a label and their arithmetic."""
    first = max(2, len(frame) - _FOOT)
    for row, cells in enumerate(frame.iloc[first:].to_numpy(dtype=object).tolist(), first):
        for place, cell in enumerate(cells):
            if isinstance(cell, str) and _TOTAL.match(cell) and not frame.iloc[:row, place].eq(cell).any():
                values = frame.select_dtypes("number").to_numpy(dtype=float)
                above = pd.DataFrame(values[:row])
                if np.isclose(values[row], np.array([above.sum(), above.mean()]), rtol=0.01).any():
                    raise DataError(
                        f"Among the last rows of {source}, the one labelled {cell!r} holds the totals or "
                        "means of those above. Remove it and any below, so that each row is a case."
                    )
