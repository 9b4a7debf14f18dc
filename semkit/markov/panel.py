"""Which columns are which item at which wave, and the reading of those columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import any_along
from semkit.data.coding import Codebook, coded_rows
from semkit.data.columns import Columns
from semkit.data.design import DESIGN_OPTIONS, read_design
from semkit.data.rows import Rows, Wanted, split
from semkit.data.sample import Cases, Sample
from semkit.errors import DataError
from semkit.marginal.families import MEMBERSHIP
from semkit.marginal.model import Linkage, read_linked
from semkit.marginal.sample import pairwise_moments
from semkit.messages import listing
from semkit.mixture.blocks import for_reading
from semkit.options import Options
from semkit.preparation import Job
from semkit.syntax.statements import Statement

NAME = "A latent Markov model"


class Panel(NamedTuple):
    """T waves of the same items, and what acts on the states."""

    items: Mapping[str, tuple[str, ...]]  # Each item's columns, wave by wave
    on_initial: tuple[str, ...]
    on_transitions: tuple[str, ...]
    stationary: bool

    @property
    def waves(self) -> int:
        return len(next(iter(self.items.values())))

    @property
    def covariates(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.on_initial, *self.on_transitions)))

    @property
    def answers(self) -> tuple[str, ...]:
        return tuple(column for columns in self.items.values() for column in columns)

    @property
    def moves(self) -> tuple[str, ...]:
        """For each wave but the first, the nominal variable whose value is the state arrived at."""
        return tuple("next" if self.stationary else f"wave{t + 1}" for t in range(1, self.waves))

    @property
    def chained(self) -> dict[str, tuple[str, ...]]:
        """The variables whose values are states, with their covariates."""
        return {MEMBERSHIP: self.on_initial} | dict.fromkeys(self.moves, self.on_transitions)

    def when(self, move: int) -> str:
        """The ending of a title that is about this move, counted from 0."""
        return f", wave {move + 1} to {move + 2}" * (not self.stationary)

    def codebook(self, sample: Sample) -> Codebook:
        """All waves of an item have the item's categories."""
        names = (*self.answers, *self.covariates)
        categories = {x: labels for item, labels in sample.categories.items() for x in self.items[item]}
        return Codebook(names, names, {}, categories, {}, (), None, None)


def read_panel(job: Job, panel: Panel) -> tuple[Sample, Linkage]:
    """Return the sample of persons, and that of the items with the waves stacked."""
    frame, options = job.rows_for(NAME), job.options
    columns = Columns(frame.columns)
    columns.require(dict.fromkeys(panel.answers, "waves=") | dict.fromkeys(panel.covariates, "covariates="))
    cases, dropped = _persons(frame, columns, panel, options)
    frame = frame.iloc[cases.values[0].astype(np.intp)]
    own = [s for s in job.syntax.statements if s.lhs in panel.items]
    own += [Statement(MEMBERSHIP, "~", x) for x in panel.covariates]
    syntax = for_reading(replace(job.syntax, statements=tuple(own)))
    stacked = read_linked(job._replace(syntax=syntax, frame=_stacked(frame, columns, panel, options)), NAME)
    book = panel.codebook(stacked.sample)
    values = coded_rows(frame, book).values
    mean, cov, coverage = pairwise_moments(values, cases.weights)
    persons = replace(
        stacked.sample,
        variables=book.variables,
        nobs=np.array([cases.nobs]),
        mean=mean[None],
        cov=cov[None],
        coverage=coverage[None].round(12),
        dropped=dropped,
        cases=(replace(cases, values=values, origin=np.zeros(len(values))),),
    )
    missing = options.missing or ("fiml" if np.isnan(values).any() else None)
    return persons, stacked._replace(options=replace(stacked.options, missing=missing))


def _persons(
    frame: pd.DataFrame, columns: Columns, panel: Panel, options: Options
) -> tuple[Cases, dict[str, float]]:
    """Return the persons who take part, with their positions in the frame as their only values."""
    if not len(frame):
        raise DataError("The data have no rows.")
    design = read_design(frame, columns, options, ())
    gaps = frame[[columns[name] for name in (*panel.answers, *panel.covariates)]].isna().to_numpy()
    excluded = design.excluded | {"no values": ~any_along(~gaps[:, : len(panel.answers)], 1)}
    positions = np.arange(len(frame), dtype=float)[None]
    rows = Rows(Wanted({}, {}, []), design, positions, excluded, any_along(gaps, 1), {}, ())
    (cases,), dropped = split(rows, options.missing == "listwise")
    counts = gaps[cases.values[0].astype(np.intp), len(panel.answers) :].sum(0)
    if lacking := [f"{x} ({count})" for x, count in zip(panel.covariates, counts, strict=True) if count]:
        raise DataError(
            f"The fit is conditional on the covariates, but values are missing in {listing(lacking)}. Impute "
            "them, or drop those rows; missing='listwise' drops the rows that lack an item too."
        )
    return cases, dropped


def _stacked(frame: pd.DataFrame, columns: Columns, panel: Panel, options: Options) -> pd.DataFrame:
    """A row per person and wave, with the person's index."""
    design = filter(None, (getattr(options, name) for name in DESIGN_OPTIONS))
    sources = {name: (name,) * panel.waves for name in (*panel.covariates, *design)} | dict(panel.items)
    stacked = {name: _joined([frame[columns[x]] for x in own]).array for name, own in sources.items()}
    return pd.DataFrame(stacked, np.tile(frame.index.to_flat_index(), panel.waves))


def _joined(waves: list[pd.Series[Any]]) -> pd.Series[Any]:
    """An empty column has no type of its own, and must not cost the others the order of their categories."""
    model = next((wave for wave in waves if wave.notna().any()), waves[0])
    typed = [wave if wave.notna().any() else model.shift(len(model)) for wave in waves]
    return pd.Series(pd.concat(typed))
