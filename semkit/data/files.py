"""Reads data and model files."""

import csv
import re
import warnings
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from semkit.errors import DataError, ModelError
from semkit.messages import counted

_SAVE_AS_UTF8 = "Save it again as UTF-8."
_LAYOUT = "Put the names in the first row, with nothing above them, and as many cells in every other row."
_TOTAL = re.compile(r"(grand )?(total|sum|mean|average)s?\b", re.IGNORECASE)


def read_data(path: str | PathLike[str]) -> pd.DataFrame:
    """Read a comma-separated UTF-8 file with the variables' names in its first row.

    Empty cells, `NA` and `.` are missing values. Spaces around names and numbers do not count.
    """
    try:
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            frame = _read_table(file, path)
    except OSError as error:
        raise DataError(f"Cannot open the data file {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise DataError(f"The data file {path} is not UTF-8 text. {_SAVE_AS_UTF8}") from None
    except (ValueError, csv.Error, pd.errors.ParserWarning) as error:
        raise DataError(
            f"Cannot read {path} as a table: {str(error).strip().rstrip('.')}. {_LAYOUT}"
        ) from None
    _refuse_title(frame, path)
    _refuse_totals(frame, path)
    return frame


def _read_table(file: TextIO, path: str | PathLike[str]) -> pd.DataFrame:
    _, header = next(_rows(file), (0, []))
    if not header:
        raise DataError(f"The data file {path} is empty. {_LAYOUT}")
    _require_commas(header, path)
    file.seek(0)
    try:
        # Surplus cells only make pandas warn, and it drops them.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame = pd.read_csv(
                file, index_col=False, skipinitialspace=True, na_values=["."], low_memory=False
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning):
        _require_even_rows(file, path)
        raise
    if frame.iloc[:, -1].hasnans:  # pandas pads a short row, whose values may be in the wrong columns.
        _require_even_rows(file, path)
    # pandas renames repeated names; keeping them lets a model that uses one be refused.
    return frame.set_axis([name.strip() for name in header], axis="columns")


def _rows(file: TextIO) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the cells of each line that is not blank, from the top."""
    file.seek(0)
    reader = csv.reader(file, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader if len(row) > 1 or "".join(row).strip())


def _require_even_rows(file: TextIO, path: str | PathLike[str]) -> None:
    rows = _rows(file)
    first, header = next(rows)
    named = max((place for place, name in enumerate(header, 1) if name.strip()), default=0)
    for line, row in rows:
        if any(row[len(header) :]) or (any(row) and len(row) < named):
            raise DataError(
                f"Line {line} of {path} has {counted(len(row), 'cell')}, but line {first}, which should name "
                f"the columns, has {len(header)}: {','.join(header)[:60]!r}. {_LAYOUT}"
            ) from None


def _refuse_title(frame: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Under a title, columns lack names and the real names turn each of them into text."""
    filled = frame.loc[:, frame.notna().any().to_numpy()]
    # The first column may lack a name in any case: R and pandas write row labels there.
    if "" in filled.columns[1:] and filled.select_dtypes("number").empty:
        raise DataError(
            f"The first row of {path} looks like a title or a heading over the names: "
            f"{','.join(frame.columns)[:60]!r}. {_LAYOUT}"
        )


def _refuse_totals(frame: pd.DataFrame, path: str | PathLike[str]) -> None:
    """A spreadsheet's closing row would pass for a case. It is known by its label and its arithmetic."""
    filled = np.flatnonzero(frame.notna().any(axis="columns"))
    if len(filled) < 3:
        return
    above, last = frame.iloc[: filled[-1]], frame.iloc[filled[-1]]
    labels = [
        cell
        for place, cell in enumerate(last)
        if isinstance(cell, str) and _TOTAL.match(cell) and not above.iloc[:, place].eq(cell).any()
    ]
    if not labels:
        return
    values = frame.select_dtypes("number").to_numpy(dtype=float)
    earlier = pd.DataFrame(values[: filled[-1]])
    if np.isclose(values[filled[-1]], np.array([earlier.sum(), earlier.mean()]), rtol=0.01).any():
        raise DataError(
            f"The last row of {path}, labelled {labels[0]!r}, holds the totals or means of the others. "
            "Remove it, so that each row is a case."
        )


def _require_commas(header: list[str], path: str | PathLike[str]) -> None:
    for mark, name in ((";", "semicolons"), ("\t", "tabs"), ("|", "bars")):
        if len(header) == 1 and mark in header[0]:
            raise DataError(
                f"The columns of {path} are separated by {name}. Save it with commas, or read it with "
                f"pandas.read_csv(path, sep={mark!r}) and pass the DataFrame."
            )


def read_model_text(path: PathLike[str]) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ModelError(f"Cannot open the model file {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise ModelError(f"The model file {path} is not UTF-8 text. {_SAVE_AS_UTF8}") from None
