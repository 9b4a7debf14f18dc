"""Whatever users pass as data, to a DataFrame; and model files, to text."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from semkit.data import formats
from semkit.data.cells import Missing, without_codes
from semkit.data.delimited import Layout, read_table
from semkit.data.labels import with_labels
from semkit.data.names import listed_names
from semkit.data.text import decode, not_text, read_bytes
from semkit.errors import DataError, ModelError, OptionError
from semkit.limits import MOST_CHARACTERS
from semkit.messages import listing


class ArrowTable(Protocol):
    """A table of PyArrow, Polars or any other library that can export one."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type DataLike = pd.DataFrame | ArrowTable | str | PathLike[str] | None

_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "a workbook"),
    **dict.fromkeys((".sav", ".zsav", ".dta"), "an SPSS or Stata file"),
    **dict.fromkeys((".parquet", ".pq"), "a Parquet file"),
}
# What each format leaves open. `missing` applies to all.
_OPTIONS = {
    "a text file": ("names", "header", "sep", "decimal", "encoding"),
    "a workbook": ("names", "header", "sheet"),
    "an SPSS or Stata file": ("labels", "encoding"),
    "a Parquet file": (),
}


def as_frame(data: DataLike) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, str | PathLike):
        return read_data(data)
    if hasattr(data, "__arrow_c_stream__"):
        return formats.from_arrow(data)
    advice = " Call its collect() first." if hasattr(data, "collect") else ""
    if hasattr(data, "compute"):
        raise DataError("This needs the rows in memory. Collect them with data.compute().")
    raise DataError(
        "data must be a pandas DataFrame with named columns, a Polars or Arrow table, or a path, not "
        f"{type(data).__name__}.{advice}"
    )


def read_data(
    path: str | PathLike[str],
    *,
    names: str | Sequence[str] | None = None,
    missing: Missing = None,
    header: int | None = None,
    sheet: str | int | None = None,
    labels: str | Sequence[str] | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a workbook, an SPSS, Stata or Parquet file by its suffix, and any other file as delimited text.

    names: for a file that has none; a list, or text as in Mplus, such as 'id y1-y6'.
    missing: codes for missing values besides empty cells, NA and '.'; or a dict of them by column.
    header: the line or row that holds the names, counted from 1.
    sheet: a sheet's name, or its number from 1. Needed only if several hold something.
    labels: columns to read as their value labels, in order. Other labelled columns keep their numbers.
    sep, decimal, encoding: read off the file unless stated. sep=' ' is any run of white space.
    """
    if not isinstance(path, str | PathLike):
        raise DataError(f"read_data() takes the path of a file, not {type(path).__name__}.")
    file = Path(path).expanduser()
    kind = _FORMATS.get(file.suffix.lower(), "a text file")
    layout = Layout(None if names is None else listed_names(names), header, sep, decimal, missing)
    _refuse_idle(file, kind, layout._asdict() | {"sheet": sheet, "labels": labels, "encoding": encoding})
    if kind == "a text file":
        text = decode(read_bytes(file, "data", DataError), encoding)
        if text is None:
            raise DataError(
                f"{not_text(path, 'data', encoding)} Other formats end in {listing(_FORMATS, 'or')}."
            )
        frame = read_table(text, str(path), layout)
    elif not file.exists():
        raise DataError(f"Cannot open the data file {path}: No such file or directory. Check the path.")
    elif kind == "a workbook":
        frame = read_table(formats.sheet_text(file, sheet), str(path), layout._replace(sep=","))
    else:
        frame = (
            formats.read_parquet(file) if kind == "a Parquet file" else formats.read_labelled(file, encoding)
        )
    frame = without_codes(frame, missing)
    return frame if labels is None else with_labels(frame, labels)


def _refuse_idle(path: Path, kind: str, given: Mapping[str, object]) -> None:
    allowed = ("missing", *_OPTIONS[kind])
    for name, value in given.items():
        if value is not None and name not in allowed:
            choices = listing(f"{option}=" for option in allowed)
            raise OptionError(
                f"{name}= does not apply to {path}, which is {kind} and takes {choices}. Remove it."
            )


def read_model_text(path: PathLike[str], encoding: str | None = None) -> str:
    most = 4 * MOST_CHARACTERS + 4  # No encoding takes more than four bytes for a character.
    raw = read_bytes(Path(path).expanduser(), "model", ModelError, most + 1)
    if len(raw) > most:
        raise ModelError(
            f"The model file {path} is longer than the limit of {MOST_CHARACTERS:,} characters. "
            "Check that it is the model, and not the data."
        )
    text = decode(raw, encoding)
    if text is None:
        raise ModelError(not_text(path, "model", encoding))
    return text
