"""A population in which data() gives each row its own parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Index, where_true
from semkit.data.definitions import formula_of
from semkit.data.sample import Cases
from semkit.errors import DataError
from semkit.estimation.varying import Chunk, single_rows
from semkit.lisrel.structure import State
from semkit.simulating.population import require_definite
from semkit.simulating.rows import (
    conditioned,
    total_effects,
    values_of,
    with_moments,
    with_products,
    without_products,
)
from semkit.simulating.source import Source, shown_in
from semkit.tasks import in_batches
from semkit.varying import VaryingAnalysis

_CHUNK = 2**20  # Numbers in the covariance matrices of the rows that are drawn at once


class _Rows(NamedTuple):
    """The n fitted rows of a group."""

    cases: Cases
    at: list[int]  # The positions of the fixed covariates, and of the variables that data() reads
    given: Array  # (n, x), their values
    missing: Array  # (n, p), 1 for a value that is absent along with a data() value that it would need
    shares: Array  # (n,), each row's chance to be drawn; 0 if it lacks a given value


@dataclass(frozen=True, eq=False)
class VaryingPopulation(Source):
    """A row takes its data() columns and its covariates from one fitted row, so they stay related."""

    state: State
    groups: Sequence[_Rows]

    # A row's distribution is given its data() values, so a column's shape is not one that can be set.
    takes_shapes = False

    @classmethod
    def of(cls, analysis: VaryingAnalysis) -> VaryingPopulation:
        sample, roles = analysis.sample, analysis.table.roles
        groups = [_rows(analysis, block) for block in range(len(roles))]
        shown = shown_in(sample.variables, [{*r.observed, *r.auxiliary} - {*r.products} for r in roles])
        column = analysis.options.group or "group"
        return cls(
            sample.variables,
            shown,
            {*sample.cases[0].definitions},
            sample.groups,
            column,
            analysis.state,
            groups,
        )

    def draw(
        self, sizes: Sequence[int], generator: np.random.Generator, cubics: Array | None
    ) -> pd.DataFrame:
        return pd.DataFrame(self._joined([self._columns(*own, generator) for own in enumerate(sizes)]))

    def _columns(self, block: int, size: int, generator: np.random.Generator) -> dict[str, Array]:
        rows, roles, p = self.groups[block], self.state.structure.table.roles[block], len(self.variables)
        like = generator.choice(len(rows.given), size, p=rows.shares)
        runs = in_batches(size, _CHUNK // len(self.state.structure.layout.nodes) ** 2)
        values = np.vstack(
            [self._values(block, like[run], generator.standard_normal((len(run), p))) for run in runs]
        )
        values[rows.missing[like] > 0] = np.nan
        drawn = (x for x in (*roles.observed, *roles.auxiliary) if x in self.shown)
        read = {x: own[like] for x, own in rows.cases.definitions.items() if formula_of(x) is None}
        return {name: values[:, self.variables.index(name)] for name in drawn} | read

    def _values(self, block: int, like: Index, normal: Array) -> Array:
        """Return (n, p) for rows like these fitted ones."""
        structure, rows = self.state.structure, self.groups[block]
        layout, roles = structure.layout, structure.table.roles[block]
        chunk = Chunk(structure, self.state.cells[block], block, rows.cases, single_rows(rows.cases, like))
        implied = chunk.form.implied
        effects = {name: total_effects(layout, implied.reach, name) for name in roles.products}
        moments, products = without_products(implied.moments, self.variables, roles, effects)
        require_definite(moments.cov, f" for some row{structure.table.where(block)}")
        base = conditioned(with_moments(normal, moments), moments.cov, rows.at, rows.given[like])
        return with_products(base, products)


def _rows(analysis: VaryingAnalysis, block: int) -> _Rows:
    names, cases = analysis.sample.variables, analysis.sample.cases[block]
    taken = analysis.setting.fixed[block] | np.isin(names, list(cases.definitions))
    at = [i for i in where_true(taken) if names[i] not in analysis.table.roles[block].products]
    given = values_of(cases, at)
    if not (kept := ~np.isnan(given).any(1)).any():
        raise DataError(
            "Covariates are drawn from the fitted rows that have all of them, and there are none. "
            "Fit with fixed_x=False."
        )
    unread = np.zeros(cases.values.shape)
    for use in (use for use in analysis.uses if use.block == block):
        unread += np.outer(np.isin(names, sum(use.reach, ())), np.isnan(cases.definitions[use.source]))
    shares = kept * (1.0 if cases.weights is None else cases.weights)
    return _Rows(cases, at, given, (unread * np.isnan(cases.values)).T, shares / shares.sum())
