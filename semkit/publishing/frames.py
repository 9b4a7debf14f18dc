"""Any DataFrame as a table. What its columns' names reveal is put in APA's terms."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import pandas as pd

from semkit.errors import OptionError
from semkit.messages import listing
from semkit.privacy import without_extremes
from semkit.publishing.grid import Cell, Column, Grid, Number, Row, Text, plain, printable, styled
from semkit.publishing.options import Look
from semkit.publishing.parameters import NAMING, parameter_rows
from semkit.publishing.statistics import Format, Statistic, count, fixed, in_units, is_index, statistic
from semkit.results.tables import NOT_CONVERGED

_OF_SAMPLING = ("se", "z", "t", "df", "pvalue", "ci_lower", "ci_upper", "riv", "fmi")
_WORDS = ("group", "level", "latent_class", "item", "category", "source", "target", "kind", "parameter")
_SATURATED = "A model with 0 degrees of freedom is saturated, so its fit cannot be tested or indexed."


class Draft(NamedTuple):
    """A frame with what only its source knows."""

    frame: pd.DataFrame
    title: str = ""
    notes: Sequence[Text] = ()
    headings: Sequence[str] = ()  # For each parameter, what it is listed under


def grid_of(draft: Draft, look: Look) -> Grid:
    frame, notes = draft.frame, list(draft.notes)
    _check(frame, look)
    title = printable(draft.title if look.title is None else look.title).strip()
    if NOT_CONVERGED in frame.index.names or ("status" in frame and _holds(frame["status"], NOT_CONVERGED)):
        title = f"{title} ({NOT_CONVERGED})".strip()
        notes.insert(0, plain("The fit did not converge, so these values are not estimates."))
        frame = frame.drop(columns="status", errors="ignore").rename_axis(index=None)
    if frame.columns.name:
        notes.append(plain(f"Columns: {frame.columns.name}."))
    if {"npar", "ntotal"} <= set(frame.index) or {"chisq", "df"} <= set(frame.index):
        columns, rows, stubs = _measures(frame, look, notes)
    else:
        columns, rows, stubs = _records(draft._replace(frame=frame), look, notes)
    notes = [tuple(span._replace(text=without_extremes(span.text)) for span in note) for note in notes]
    notes += [plain(look.note)] if look.note else []
    number = printable(str(look.number)).strip()
    return Grid(title, tuple(columns), tuple(rows), tuple(dict.fromkeys(notes)), number, stubs)


def _holds(values: Any, text: str) -> bool:
    return bool(values.isin([text]).to_numpy().any())


def _check(frame: pd.DataFrame, look: Look) -> None:
    if frame.empty:
        raise OptionError("There is nothing to put in a table: the frame has no rows or no columns.")
    if frame.columns.has_duplicates:
        twice = listing(frame.columns[frame.columns.duplicated()].unique())
        raise OptionError(f"The frame has more than one column named {twice}. Rename them.")
    if look.level is not None and "ci_lower" not in frame:
        raise OptionError("level applies to the intervals of estimates, and this table has none. Remove it.")
    look.require_names(_labels(frame))


def _labels(frame: pd.DataFrame) -> Iterator[Hashable]:
    for axis in frame.axes:
        yield from (label for i in range(axis.nlevels) for label in axis.get_level_values(i))
    for _, values in frame.items():
        if values.dtype.kind != "f":
            yield from (value for value in values if isinstance(value, Hashable))


def _records(draft: Draft, look: Look, notes: list[Text]) -> tuple[list[Column], list[Row], int]:
    """Lay out a frame whose columns are variables or statistics, and add to the notes."""
    frame = draft.frame
    if known := _statistics_in(frame):
        frame = _without_remarks(_without_artefacts(frame, notes), look, notes)
        known = {name: found for name, found in known.items() if name in frame}
    notes += _meanings(known.values())
    if {"lhs", "op", "rhs"} <= set(frame):
        columns, cells = _columns(frame.drop(columns=list(NAMING), errors="ignore"), known, look)
        rows = parameter_rows(frame, cells or [()] * len(frame), draft.headings, look)
        return [Column(plain("Parameter"), numeric=False), *columns], list(rows), 1
    columns, cells = _columns(frame, known, look)
    stubs, names = _stubs(frame.index, look, always=frame.dtypes.iloc[0].kind == "f")
    rows = (Row((*name, *values)) for name, values in zip(names, cells, strict=True))
    return stubs + columns, list(rows), len(stubs) or 1


def _statistics_in(frame: pd.DataFrame) -> dict[Any, Statistic]:
    """Return the columns that hold statistics. A matrix has none, though a variable be named se or z."""
    known = {name: found for name in frame if (found := statistic(name))}
    if "pvalue" not in known:
        known = {name: found for name, found in known.items() if name not in ("f", "t", "z")}
    has_words = any(name in frame and frame[name].dtype.kind != "f" for name in (*_WORDS, "lhs"))
    is_table = has_words or len(known) > 1 or "r_squared" in known
    return known if is_table and not set(known) <= set(frame.index) else {}


def _measures(frame: pd.DataFrame, look: Look, notes: list[Text]) -> tuple[list[Column], list[Row], int]:
    """Lay out what fit_measures() returns, or several of those side by side."""
    frame, rows = _without_artefacts(frame.T, notes).T, []
    for name, values in frame.iterrows():
        found = statistic(name)
        caption, show = plain(look.name(name)), _format_of(str(name), found, values)
        if found and name not in look.names:
            limit = "RMSEA " * str(name).startswith("rmsea_ci")
            caption = styled(f"{found.version} {limit}{found.heading}".strip())
        rows.append(Row((caption, *(_cell(value, show, look) for value in values))))
    notes += _meanings([found for name in frame.index if (found := statistic(name))])
    columns = [Column(plain(look.name(name))) for name in frame]
    return [Column(plain("Measure"), numeric=False), *columns], rows, 1


def _without_artefacts(frame: pd.DataFrame, notes: list[Text]) -> pd.DataFrame:
    """Blank a fixed parameter's error of zero, and a saturated model's perfect fit."""
    if "est" in frame and "se" in frame:
        sampling = [name for name in _OF_SAMPLING if name in frame]
        is_fixed = frame["se"] == 0
        if is_fixed.any() and (frame["se"] > 0).any():
            notes.append(
                plain("A value that is fixed, or held at a bound, has dashes for its error and test.")
            )
        frame = _blanked(frame, is_fixed, sampling)
        return frame.drop(columns=[name for name in sampling if frame[name].isna().all()])
    df = next((frame[name] for name in ("df", "df_scaled") if name in frame), None)
    indices = [name for name in frame if is_index(name)]
    if df is not None and (df == 0).any() and (indices or "chisq" in frame):
        notes.append(plain(_SATURATED))
        changes = [name for name in indices if str(name).endswith("_diff")]
        return _blanked(_blanked(frame, df == 0, indices), df.shift() == 0, changes)
    return frame


def _blanked(frame: pd.DataFrame, rows: pd.Series[bool], columns: Sequence[Any]) -> pd.DataFrame:
    return frame.assign(**{name: frame[name].mask(rows) for name in columns})


def _without_remarks(frame: pd.DataFrame, look: Look, notes: list[Text]) -> pd.DataFrame:
    """Move a comparison's methods and remarks into the note."""
    if "chisq_diff" not in frame:
        return frame
    methods = [name for name in dict.fromkeys(frame.get("method", ())) if name not in ("", "none")]
    test = f" Difference test: {listing(methods)}." if methods else ""
    notes.append(plain(f"Each model is compared with the one above it.{test}"))
    if set(methods) - {"standard"} or "chisq_scaled" in frame:
        shown = "χ² is the standard (unscaled) statistic. " * ("chisq" in frame)
        notes.append(plain(f"{shown}Δχ² comes from that test, and need not be the difference of two χ²."))
    notes += [plain(f"{look.name(name)}: {note}") for name, note in frame.get("note", {}).items() if note]
    return frame.drop(columns=["method", "note"], errors="ignore")


def _meanings(statistics: Iterable[Statistic]) -> list[Text]:
    meanings = "; ".join(dict.fromkeys(found.meaning for found in statistics if found.meaning))
    return [styled(f"{meanings}.")] if meanings else []


def _columns(
    frame: pd.DataFrame, known: dict[Any, Statistic], look: Look
) -> tuple[list[Column], list[tuple[Cell, ...]]]:
    """Return the columns, and the cells row by row."""
    columns, cells = [], []
    for name, values in frame.items():
        found, is_word = known.get(name), bool(known) and name in _WORDS
        *upper, last = name if isinstance(name, tuple) else (name,)
        heading, spanner = plain(look.name(last)), plain(", ".join(map(look.name, upper)))
        if found:
            spanner = plain(found.version)
            if name in ("ci_lower", "ci_upper"):  # A bare frame does not tell its level.
                spanner = plain("CI" if look.level is None else f"{100 * look.level:.6g}% CI")
        if name not in look.names and (found or is_word):
            heading = styled(found.heading if found else str(name).replace("_", " ").capitalize())
        show = None if is_word or name == "category" else _format_of(str(name), found, values)
        cells.append([_cell(value, show, look) for value in values])
        if str(name).endswith("_diff") or (name == "pvalue" and "chisq_diff" in frame):
            cells[-1][0] = () if pd.isna(values.iloc[0]) else cells[-1][0]  # There is no model above.
        columns.append(Column(heading, spanner, any(isinstance(cell, Number) for cell in cells[-1])))
    return columns, list(zip(*cells, strict=True))


def _format_of(name: str, found: Statistic | None, values: pd.Series[Any]) -> Format:
    if found:
        return found.format
    if "pvalue" in name.split("_") and (probability := statistic("pvalue")):
        return probability.format
    numbers = [abs(float(x)) for x in values if isinstance(x, Real) and math.isfinite(x)]
    if all(isinstance(x, Integral) for x in values.dropna()):
        return count
    # Small values among larger ones may print as zero, but not a whole column of them.
    return in_units if 1e-12 < max(numbers, default=0) < 0.005 else fixed


def _cell(value: Any, show: Format | None, look: Look) -> Cell:
    """Without a format, a number is a label."""
    if show and isinstance(value, Real) and not isinstance(value, bool):
        return show(float(value), look.digits)
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return Number(math.nan, 0) if value is pd.NA else ()
    return plain(look.name(value) if isinstance(value, Hashable) else value)


def _stubs(index: pd.Index[Any], look: Look, always: bool) -> tuple[list[Column], list[tuple[Cell, ...]]]:
    """The index names the rows, unless it only counts rows that a column names."""
    if index.names == [None] and index.dtype.kind == "i" and not always:
        return [], [()] * len(index)
    headings = (str(name).replace("_", " ").capitalize() if name in _WORDS else name for name in index.names)
    columns = [Column(plain(heading or ""), numeric=False) for heading in headings]
    labels = index if index.nlevels > 1 else ((label,) for label in index)
    return columns, [tuple(plain(look.name(part)) for part in label) for label in labels]
