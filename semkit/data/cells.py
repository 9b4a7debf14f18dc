"""What a cell means: a number in one of its spellings, a missing value or text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from semkit.data.columns import Columns
from semkit.errors import OptionError

type _Codes = float | str | Sequence[float | str]
# Codes for all columns, a dict of codes by column, or a list of both kinds
type Missing = _Codes | Mapping[str, _Codes] | Sequence[float | str | Mapping[str, _Codes]] | None

MISSING = frozenset({"", ".", "NA", "NaN", "nan", "<NA>", "#N/A", "#NULL!", "NULL"})
# Among words these can be answers, as in None, Mild, Severe. Among numbers they cannot.
_MISSING_AMONG_NUMBERS = frozenset({"*", "na", "n/a", "nan", "-nan", "none", "null"})

_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(rf"[-+]?(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?", re.ASCII) for mark in ".,"
}
_GROUPED = {  # 1,234.5 or 1 234,5
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other} '’\xa0\u202f]\d{{3}})+([{mark}]\d+)?", re.ASCII)
    for mark, other in _OTHER_MARK.items()
}
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # A little over one, or a little over a thousand


def _plain(cell: str) -> str:
    return cell.strip().replace("−", "-")


def _fits(cell: str, decimal: str) -> bool:
    return bool(_NUMBER[decimal].fullmatch(cell) or _GROUPED[decimal].fullmatch(cell))


def is_number(cell: str) -> bool:
    return any(_fits(_plain(cell), decimal) for decimal in ".,")


def is_missing(cell: str) -> bool:
    return cell in MISSING or cell.lower() in _MISSING_AMONG_NUMBERS


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the marks that some cell can only have as its decimal mark."""
    plain = [cell for cell in map(_plain, cells) if not _AMBIGUOUS.fullmatch(cell)]
    return {mark for mark in ".," if any(mark in cell and _fits(cell, mark) for cell in plain)}


def trimmed(cell: str) -> str:
    """Return text without the differences that nobody sees, which would split a group in two."""
    return normalize("NFC", cell).replace("\xa0", " ").replace("\u200b", "").strip()


def tidied(column: pd.Series[Any], decimal: str, is_stated: bool, codes: set[str]) -> pd.Series[Any]:
    """Return a column of text as numbers if that is all it holds, and otherwise trimmed."""
    places, distinct = pd.factorize(column)
    cells = [trimmed(str(cell)) for cell in distinct.tolist()]
    given = (_plain(cell) for cell in cells if not (is_missing(cell) or cell in codes))
    if all(_fits(cell, decimal) for cell in given) and (is_stated or not _is_doubtful(cells, decimal)):
        values = [np.nan if is_missing(cell) or cell in codes else _value(cell, decimal) for cell in cells]
        return pd.Series(np.array([*values, np.nan])[places], column.index)
    words = [np.nan if cell in MISSING else cell for cell in cells]
    if words == distinct.tolist():
        return column
    return pd.Series(np.array([*words, np.nan], dtype=object)[places], column.index)


def _is_doubtful(cells: list[str], decimal: str) -> bool:
    """Among decimal points 1,234 may be a slip, unless a cell such as 1,234.5 shows thousands separators."""
    grouped = [_plain(cell) for cell in cells if _OTHER_MARK[decimal] in cell]
    return bool(grouped) and all(map(_AMBIGUOUS.fullmatch, grouped))


def _value(cell: str, decimal: str) -> float:
    return float(re.sub(rf"[^-+\deE{decimal}]", "", _plain(cell)).replace(",", "."))


def codes_by_column(missing: Missing, labels: Iterable[Any]) -> list[set[Any]]:
    """Return each column's codes for missing values, as floats and as text."""
    labels, given = list(labels), _listed(missing)
    anywhere = _codes(code for code in given if not isinstance(code, Mapping))
    own = {name: codes for item in given if isinstance(item, Mapping) for name, codes in item.items()}
    columns = Columns(labels)
    columns.require(dict.fromkeys(own, "missing="))
    stated = {columns[name]: anywhere | _codes(_listed(codes)) for name, codes in own.items()}
    return [stated.get(label, anywhere) for label in labels]


def _listed(given: Any) -> list[Any]:
    if isinstance(given, Iterable) and not isinstance(given, str | Mapping):
        return list(given)
    return [] if given is None else [given]


def _codes(given: Iterable[Any]) -> set[Any]:
    codes: set[Any] = set()
    for code in given:
        if isinstance(code, bool) or not isinstance(code, Real | str):
            raise OptionError(f"missing= takes codes such as -999 or 'refused', not {code!r}.")
        if code in ("fiml", "listwise", "pairwise"):
            raise OptionError(f"Here missing= takes codes such as -999. Pass missing={code!r} to the fit.")
        text = str(code).strip()
        codes.add(text)
        codes.update(_value(text, mark) for mark in ".," if _NUMBER[mark].fullmatch(_plain(text)))
    return codes


def without_codes(frame: pd.DataFrame, missing: Missing) -> pd.DataFrame:
    """Return the frame with NaN for the codes. Numbers match by value, so -999 finds -999.000."""
    frame = frame.copy(deep=False)
    for place, codes in enumerate(codes_by_column(missing, frame.columns)):
        if codes and (coded := _coded(frame.iloc[:, place], codes)).any():
            column = frame.iloc[:, place].mask(coded)
            is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
            frame.isetitem(place, (column.cat.remove_unused_categories() if is_categorical else column).array)
    return frame


def _coded(column: pd.Series[Any], codes: set[Any]) -> Any:
    if column.dtype.kind not in "fiu":
        return column.isin(list(codes)).to_numpy()
    values, numeric = column.to_numpy(float, na_value=np.nan), [c for c in codes if isinstance(c, float)]
    # Stata keeps -99.9 in single precision.
    return np.isin(values, [*numeric, *(float(np.float32(code)) for code in numeric if code % 1)])
