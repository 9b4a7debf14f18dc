"""Modification indices: a score test for each parameter that is fixed, or that the model could have."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array
from semkit.errors import ModelError
from semkit.graph.table import Parameter
from semkit.inference.candidates import source_of
from semkit.inference.score import Release, Yardstick
from semkit.syntax.statements import Key, spelled
from semkit.tasks import progress

OPERATORS = ("=~", "~", "~~", "~1", "|", "~*~", "<~")
NOT_POSITIVE = (
    "The observed information is not positive there, which often marks a large misfit. Pass "
    "information='expected', or fit the freer model and compare the two."
)
_MOST_DIRECTIONS = 512


class Indices(NamedTuple):
    rows: list[Parameter]
    columns: dict[str, Array]
    untested: dict[str, str]  # Candidates whose model cannot be evaluated, with the reasons


class _Change(NamedTuple):
    """One parameter in all blocks that do not estimate it."""

    key: Key
    fixed: list[int]
    absent: list[Parameter]


def modification_indices(yardstick: Yardstick, ops: Collection[str]) -> Indices:
    candidates, rows = yardstick.candidates, yardstick.analysis.table.rows
    changes: dict[Key, _Change] = {}
    for i in (i for i in candidates.fixed() if rows[i].op in ops):
        changes.setdefault(key := rows[i].key, _Change(key, [], [])).fixed.append(i)
    for row in (row for row in candidates.absent() if row.op in ops):
        changes.setdefault(key := row.key, _Change(key, [], [])).absent.append(row)
    parts: list[Indices] = []
    with progress(len(changes), "parameter") as advance:
        for keys in list(candidates.batches(changes)) or [()]:
            parts += _indices(yardstick, [changes[key] for key in keys])
            advance(len(keys))
    names = dict.fromkeys(name for part in parts for name in part.columns)
    return Indices(
        [row for part in parts for row in part.rows],
        {name: np.concatenate([part.columns[name] for part in parts if part.columns]) for name in names},
        {name: reason for part in parts for name, reason in part.untested.items()},
    )


def _indices(yardstick: Yardstick, batch: Sequence[_Change]) -> Iterator[Indices]:
    """Free the batch in one model if that can be done, and else by halves."""
    fixed, absent = [i for c in batch for i in c.fixed], [row for c in batch for row in c.absent]
    try:
        release = Release(yardstick, fixed, absent)
    except ModelError as error:
        if len(batch) == 1:
            yield Indices([], {}, {spelled(*batch[0].key): str(error)})
            return
    else:
        if len(batch) < 2 or yardstick.candidates.is_economical(release.objective):
            yield from _tested(release)
            return
    # Paths from one source stay together: they close no loop that none closes alone, and add but one axis.
    places = range(1, len(batch))
    between = [i for i in places if source_of(batch[i - 1].key) != source_of(batch[i].key)]
    cut = min(between or places, key=lambda i: abs(2 * i - len(batch)))
    yield from _indices(yardstick, batch[:cut])
    yield from _indices(yardstick, batch[cut:])


def _tested(release: Release) -> Iterator[Indices]:
    structure = release.objective.structure
    latent, full = (
        structure.map.by_row(np.where(multiplier == 0, np.nan, multiplier))
        for multiplier in release.standardizer().multipliers()
    )
    for rows in np.array_split(release.rows, len(release.rows) // _MOST_DIRECTIONS + 1):
        statistic, scaled, change, is_new = release.singles(release.along(rows))
        columns = {"mi": statistic} | ({} if scaled is None else {"mi_scaled": scaled})
        columns |= {"epc": change, "sepc_lv": change * latent[rows], "sepc_all": change * full[rows]}
        untested = dict.fromkeys(map(structure.table.name, rows[is_new & np.isnan(statistic)]), NOT_POSITIVE)
        yield Indices([structure.table.rows[i] for i in rows.tolist()], columns, untested)
