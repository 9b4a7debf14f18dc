"""Each row's own moments and scores under data(), of which its residuals are made."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from semkit.algebra.dense import Array, outer
from semkit.data.sample import Cases
from semkit.estimation.setting import Setting
from semkit.estimation.varying import Chunk, single_rows
from semkit.inference.row_residuals import CONVERGED, RowMoments
from semkit.lisrel.structure import State


@dataclass(frozen=True, eq=False)
class VaryingRows:
    state: State
    setting: Setting

    noise = CONVERGED

    @property
    def names(self) -> Sequence[str]:
        return self.setting.sample.variables

    def reference(self) -> Sequence[Cases]:
        return self.setting.sample.cases

    def _chunk(self, group: int, cases: Cases) -> Chunk:
        rows = single_rows(cases, np.arange(cases.values.shape[1]))
        return Chunk(self.state.structure, self.state.cells[group], group, cases, rows)

    def scores(self, group: int, cases: Cases) -> Array:
        by_cell = np.zeros((len(self.state.cells), self.state.structure.layout.moving, cases.values.shape[1]))
        by_cell[group] = -self._chunk(group, cases).gradient().T
        return self.state.pull(by_cell).T

    def moments(self, group: int, cases: Cases) -> RowMoments:
        """They are conditional on the fixed covariates that a row has, which may go with its times."""
        cov, mean = self._chunk(group, cases).given(self.setting.fixed[group])[:2]
        values = cases.values.T + cases.origin
        given = self.setting.fixed[group] & ~np.isnan(values)
        return RowMoments(values, np.where(given, values, mean + cases.origin), cov * outer(1.0 - given))
