"""What only a two-level fit has."""

from collections.abc import Hashable

import pandas as pd

from semkit.algebra.threads import threads_for
from semkit.errors import ModelError
from semkit.twolevel.analysis import NO_TEST, LevelAnalysis
from semkit.twolevel.partial import level_fit
from semkit.views.base import View

_REPORTED = ["chisq", "df", "pvalue", "baseline_chisq", "baseline_df", "cfi", "tli", "rmsea"]
_REPORTED += ["rmsea_ci_lower", "rmsea_ci_upper", "srmr", "chisq_scaled", "pvalue_scaled"]


class TwoLevels(View):
    def icc(self, *, group: Hashable | None = None) -> pd.Series[float]:
        """The intraclass correlation of each variable that has both levels, from the saturated model."""
        analysis = self._with_levels("Intraclass correlations")
        return pd.Series(
            analysis.icc(self._block({"group": group, "level": 1}) // 2), name="icc", dtype=float
        )

    def fit_by_level(self) -> pd.DataFrame:
        """A row per level: its test and indices when the other level is saturated.

        Labels and constraints that join the two levels do not hold in these fits.
        """
        analysis = self._with_levels("Tests by level")
        if analysis.slopes:
            raise ModelError(NO_TEST)
        self._converged("fit measures")
        with threads_for(len(analysis.sample.variables)):
            table = pd.DataFrame(
                [level_fit(analysis, level) for level in (1, 2)], pd.Index([1, 2], name="level")
            )
        return table[[name for name in _REPORTED if name in table]]

    def _with_levels(self, results: str) -> LevelAnalysis:
        if not isinstance(self._analysis, LevelAnalysis):
            raise ModelError(f"{results} need a two-level model. Write level: blocks, and pass cluster=.")
        return self._analysis
