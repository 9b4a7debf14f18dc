"""A fit's factors as factor analysts read them: standardized, in matrices."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array
from semkit.errors import ModelError
from semkit.graph.paths import Roles
from semkit.options import flag
from semkit.results.tables import marked
from semkit.syntax.statements import Key, canonical
from semkit.views.base import BlockChoice, View


class FactorViews(View):
    def loadings(self, *, se: bool = False, **block: Unpack[BlockChoice]) -> pd.DataFrame:
        """The standardized loadings, variables by factors; with se=True, their standard errors."""
        at = self._block(block)
        factors, items = _factors_and_items(self._analysis.table.roles[at])
        values = self._standardized([[(f, "=~", y) for f in factors] for y in items], at, se)
        return marked(pd.DataFrame(values, index=items, columns=factors), self._analysis)

    def factor_correlations(self, *, se: bool = False, **block: Unpack[BlockChoice]) -> pd.DataFrame:
        """The correlations of the factors, or of their residuals; with se=True, their standard errors."""
        at = self._block(block)
        factors, _ = _factors_and_items(self._analysis.table.roles[at])
        values = self._standardized([[canonical(a, "~~", b) for b in factors] for a in factors], at, se)
        np.fill_diagonal(values, 0.0 if se else 1.0)
        return marked(pd.DataFrame(values, index=factors, columns=factors), self._analysis)

    def communalities(self, *, se: bool = False, **block: Unpack[BlockChoice]) -> pd.Series[float]:
        """The explained share of each indicator's variance; with se=True, its standard error."""
        at = self._block(block)
        _, items = _factors_and_items(self._analysis.table.roles[at])
        unique = self._standardized([[(y, "~~", y) for y in items]], at, se)[0]
        return marked(
            pd.Series(unique if se else 1 - unique, index=items, name="communality"), self._analysis
        )

    def _standardized(self, keys: Sequence[Sequence[Key]], block: int, se: bool) -> Array:
        """A parameter that the model lacks is zero."""
        analysis = self._analysis
        values = analysis.standardized.se if flag("se", se) else analysis.standardized.est
        rows = {row.key: i for i, row in enumerate(analysis.table.rows) if row.block == block}
        return np.array([[values[rows[key]] if key in rows else 0.0 for key in line] for line in keys])


def _factors_and_items(roles: Roles) -> tuple[list[str], list[str]]:
    if not roles.indicators:
        raise ModelError("The model has no factors. See fit.standardized() for its parameters.")
    return list(roles.indicators), list(dict.fromkeys(y for ys in roles.indicators.values() for y in ys))
