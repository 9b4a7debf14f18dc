"""Reads data and model files."""

import csv
import warnings
from os import PathLike
from pathlib import Path

import pandas as pd

from semkit.errors import DataError, ModelError

_SAVE_AS_UTF8 = "Save it again as UTF-8."


def read_data(path: str | PathLike[str]) -> pd.DataFrame:
    """Read a comma-separated UTF-8 file with the variables' names in its first row.

    Empty cells, `NA` and `.` are missing values. Spaces around names and values do not count.
    """
    try:
        with Path(path).open(encoding="utf-8-sig", newline="") as file, warnings.catch_warnings():
            header = next((row for row in csv.reader(file, skipinitialspace=True) if row), [])
            _require_commas(header, path)
            file.seek(0)
            warnings.simplefilter("error", pd.errors.ParserWarning)  # pandas would drop surplus cells.
            frame = pd.read_csv(
                file, index_col=False, skipinitialspace=True, na_values=["."], low_memory=False
            )
    except OSError as error:
        raise DataError(f"Cannot open the data file {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise DataError(f"The data file {path} is not UTF-8 text. {_SAVE_AS_UTF8}") from None
    except (ValueError, csv.Error, pd.errors.ParserWarning) as error:
        raise DataError(
            f"Cannot read {path} as a table: {str(error).strip()} "
            "It needs the names in its first row, and as many cells in every other row."
        ) from None
    # pandas renames repeated names; keeping them lets a model that uses one be refused.
    return frame.set_axis([name.strip() for name in header], axis="columns")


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
