"""Long data, a row per person and time, to a row per person."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Index
from semkit.data.columns import numbers
from semkit.errors import DataError
from semkit.messages import counted, listing


class Grid(NamedTuple):
    """Where each of the n long rows goes in a table of persons by waves."""

    persons: pd.Index[Any]
    person: Index  # (n,)
    wave: Index  # (n,); -1 for a row that has no time and no values
    times: Array  # (n,)
    shared: Array | None  # (waves,), if every person has the same times

    @property
    def waves(self) -> int:
        return int(self.wave.max()) + 1


def grid_of(
    frame: pd.DataFrame, id: str, time: str, wave: str | None, repeated: Sequence[str], spacing: str | None
) -> Grid:
    """`repeated` are the columns with a value for each time. `spacing` is 'shared', 'individual' or None."""
    times = numbers(frame[time])
    _refuse_rows(frame, frame[id].isna().to_numpy(), f"{id} is missing")
    _refuse_rows(frame, np.isinf(times), f"{time} is infinite")
    placed = ~np.isnan(times)
    _refuse_rows(
        frame,
        ~placed & frame[list(repeated)].notna().any(axis=1).to_numpy(),
        f"{time} is missing beside a value",
    )
    if not placed.any():
        raise DataError(f"No row has a {time}. Check that the column holds the times.")
    person, persons = pd.factorize(frame[id])
    number = np.full(len(frame), -1)
    distinct, by_time = np.unique(times[placed], return_inverse=True)
    if wave is not None:
        _refuse_rows(frame, placed & frame[wave].isna().to_numpy(), f"{wave} is missing")
        number[placed] = _in_order_of_time(frame[wave][placed], times[placed])
    # Times count as shared if a column for each would be at least half full.
    elif spacing == "shared" or (spacing is None and 2 * placed.sum() >= len(persons) * len(distinct)):
        number[placed] = by_time
    else:
        number[placed] = pd.Series(by_time).groupby(person[placed]).rank(method="dense").to_numpy(int) - 1
    _refuse_duplicates(frame[placed], person[placed] * len(frame) + number[placed], id, wave or time)
    is_shared = len(distinct) == number.max() + 1 and bool((number[placed] == by_time).all())
    if spacing == "shared" and not is_shared:
        raise DataError(f"spacing='shared' needs one {time} for each {wave}, but they vary. Remove spacing=.")
    shared = distinct if is_shared and spacing != "individual" else None
    return Grid(pd.Index(persons, name=id), person, number, times, shared)


def _in_order_of_time(waves: pd.Series[Any], times: Array) -> Index:
    """Number the waves by their labels if those have an order, and otherwise by their mean times."""
    has_order = pd.api.types.is_numeric_dtype(waves) or bool(getattr(waves.dtype, "ordered", False))
    codes = pd.factorize(waves, sort=has_order)[0]
    if has_order:
        return codes
    return np.argsort(np.argsort(np.bincount(codes, times) / np.bincount(codes), kind="stable"))[codes]


def _refuse_rows(frame: pd.DataFrame, wrong: np.ndarray[Any, Any], fault: str) -> None:
    if wrong.any():
        raise DataError(
            f"{fault} in {counted(wrong.sum(), 'row')}, at index {listing(frame.index[wrong], most=5)}. "
            "Correct that, or drop those rows."
        )


def _refuse_duplicates(frame: pd.DataFrame, cells: Index, id: str, occasion: str) -> None:
    repeats = frame.loc[pd.Index(cells).duplicated(), [id, occasion]].drop_duplicates()
    if len(repeats):
        where = listing((f"{id} {a} at {occasion} {b}" for a, b in repeats.itertuples(index=False)), most=5)
        raise DataError(f"There is more than one row for {where}. Keep one, or average them.")


def by_wave(column: pd.Series[Any], grid: Grid) -> list[pd.Series[Any]]:
    """Return a column for each wave, of the same type, so that ordered categories stay ordered."""
    if column.dtype == bool:  # A gap would turn it into objects.
        column = column.astype(float)
    rows = (np.flatnonzero(grid.wave == wave) for wave in range(grid.waves))
    return [column.iloc[at].set_axis(grid.persons[grid.person[at]]).reindex(grid.persons) for at in rows]


def by_person(column: pd.Series[Any], grid: Grid) -> pd.Series[Any]:
    """Return each person's one value, which need not be repeated in all of that person's rows."""
    groups = column.groupby(grid.person)
    if len(varying := np.flatnonzero(groups.nunique() > 1)):
        values = listing(column[grid.person == varying[0]].dropna().unique(), most=4)
        raise DataError(
            f"{column.name} varies within {counted(len(varying), 'person')}: {grid.persons.name} "
            f"{grid.persons[varying[0]]} has {values}. Name it in time_varying=, or keep one value each."
        )
    return groups.first().set_axis(grid.persons)
