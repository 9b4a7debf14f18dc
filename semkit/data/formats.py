"""Other programs' formats, each read by its own library, which is imported on use."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from semkit.data.labels import labelled
from semkit.errors import DataError, OptionError, SemkitError
from semkit.messages import listing, suggestion


@contextmanager
def _library(module: str, extra: str, what: str) -> Iterator[Any]:
    """Yield the library, and retell its errors, which share no base class."""
    try:
        library = import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise DataError(f"Reading {what} needs {package}. Run: pip install 'semkit[{extra}]'") from None
    try:
        yield library
    except SemkitError:
        raise
    except Exception as error:
        raise DataError(
            f"Cannot read {what}: {str(error).rstrip('.')}. Check it, or save it again."
        ) from error


def sheet_text(path: Path, sheet: str | int | None) -> str:
    """Return a sheet as comma-separated text, a row to a line, so that it is laid out as any other table."""
    with (
        _library("python_calamine", "excel", f"the workbook {path}") as calamine,
        calamine.CalamineWorkbook.from_path(path) as book,
    ):
        can_merge = path.suffix.lower() != ".ods"
        visible = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        names = visible if sheet is None else [_sheet_name(book.sheet_names, sheet, path)]
        filled = [
            found
            for name in names
            if (found := book.get_sheet_by_name(name, load_merged_cells=can_merge)).height
        ]
        if len(filled) > 1:
            sheets = listing(repr(found.name) for found in filled)
            raise DataError(f"{path} has the sheets {sheets}. Choose the one with the data by sheet=.")
        rows = filled[0].to_python(skip_empty_area=False) if filled else []
        merged = filled[0].merged_cell_ranges if filled else None
    for (top, left), (bottom, _) in merged or ():  # A value merged down a column holds for all those rows.
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return " ".join(value.splitlines())
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _sheet_name(names: list[str], sheet: str | int, path: Path) -> str:
    by_name = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
    if isinstance(sheet, int) and 1 <= sheet <= len(names):
        return names[sheet - 1]
    if sheet not in by_name:
        advice = suggestion(
            str(sheet), names, f"Its sheets, counted from 1, are {listing(map(repr, names))}."
        )
        raise OptionError(f"{path} has no sheet {sheet!r}. {advice}")
    return by_name[str(sheet)]


def read_labelled(path: Path, encoding: str | None) -> pd.DataFrame:
    """Read an SPSS or Stata file. Its declared missing values, and Stata's .a to .z, become NaN."""
    is_stata = path.suffix.lower() == ".dta"
    with _library("pyreadstat", "spss", f"the {'Stata' if is_stata else 'SPSS'} file {path}") as readstat:
        frame, about = (readstat.read_dta if is_stata else readstat.read_sav)(str(path), encoding=encoding)
    for name, kind in about.readstat_variable_types.items():
        if kind == "string":  # Neither program has another way to leave text out.
            frame[name] = frame[name].mask(frame[name] == "")
        elif frame[name].dtype.kind == "O" and pd.api.types.infer_dtype(frame[name]) in ("integer", "empty"):
            frame[name] = frame[name].astype(float)  # Stata's integers, where they have gaps
    return labelled(frame, about.variable_value_labels, about.variable_measure)


def read_parquet(path: Path) -> pd.DataFrame:
    with _library("pyarrow.parquet", "arrow", f"the Parquet file {path}") as parquet:
        frame: pd.DataFrame = pd.read_parquet(path, engine="pyarrow")
        written = parquet.ParquetDataset(path).schema.pandas_metadata or {}
    # Arrow restores only categories of text. Those of numbers would pass for a continuous variable.
    for column in written.get("columns", ()):
        name = column["name"]
        if column["pandas_type"] == "categorical" and name in frame and frame[name].dtype.kind in "fiu":
            frame[name] = pd.Categorical(frame[name], ordered=column["metadata"]["ordered"])
    return frame


def from_arrow(table: object) -> pd.DataFrame:
    """Convert any table that speaks Arrow's stream protocol, as those of Polars do."""
    with _library("pyarrow", "arrow", f"this {type(table).__name__}") as arrow:
        frame: pd.DataFrame = arrow.table(table).to_pandas()
    return frame
