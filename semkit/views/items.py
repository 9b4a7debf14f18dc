"""The results of item response models."""

from typing import Unpack

import pandas as pd

from semkit.errors import ModelError
from semkit.marginal.analysis import MarginalAnalysis
from semkit.marginal.items import item_table
from semkit.results.tables import marked
from semkit.views.base import BlockChoice, View


class ItemResponses(View):
    def items(self, **block: Unpack[BlockChoice]) -> pd.DataFrame:
        """A row per item: slope `a`, intercepts `d`, difficulties `b` = -d/a, and guessing `g`."""
        if not isinstance(self._analysis, MarginalAnalysis) or not self._analysis.sample.categories:
            raise ModelError(
                "Item parameters need categorical items under a link. Fit with irt() or estimator='MML'."
            )
        return marked(item_table(self._analysis, self._block(block)), self._analysis)
