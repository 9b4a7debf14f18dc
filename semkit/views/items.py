"""The results of item response models."""

from collections.abc import Sequence
from numbers import Real
from typing import Unpack

import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.figure import Figure

from semkit.errors import ModelError, OptionError
from semkit.graph.table import Status
from semkit.item_response.dependence import dependence_table
from semkit.item_response.information import (
    Information,
    along,
    category_curves,
    information_along,
    marginal_reliability,
)
from semkit.item_response.item_fit import item_fit_table
from semkit.item_response.limited import LimitedTest
from semkit.item_response.parameters import item_table
from semkit.item_response.responses import Responses, responses_of
from semkit.item_response.scale import Scale
from semkit.mixture.blocks import is_membership
from semkit.results.ratios import ratio_table
from semkit.results.tables import marked
from semkit.views.base import BlockChoice, View
lazy from semkit.plots.items import category_figure, information_figure


class ItemResponses(View):
    def items(self, *, se: bool = False, **block: Unpack[BlockChoice]) -> pd.DataFrame:
        """A row per item: slope `a`, intercepts `d`, difficulties `b` = -d/a, and guessing `g`.

        With `se`, each column is followed by its standard error.
        """
        scale = Scale.of(self._analysis, self._block(block), "Item parameters")
        if se and self._analysis.options.se == "none":
            raise OptionError("se=True needs standard errors, but the fit has se='none'. Refit without it.")
        return marked(item_table(scale, se), self._analysis)

    def ratios(self, *, level: float = 0.95) -> pd.DataFrame:
        """Odds ratios under logits and rate ratios for counts, per unit of each predictor or factor."""
        table = ratio_table(self._analysis, level)
        if table.empty:
            raise ModelError(
                "Odds and rate ratios need a predictor of a count, or of a categorical variable under "
                "link='logit'. Fit with estimator='MML'."
            )
        return marked(_membership_once(table).reset_index(drop=True), self._analysis)

    def m2(self, type: str | None = None) -> pd.Series[float]:
        """The limited-information test with its indices. The Series is named after the statistic.

        `type` is 'M2', 'C2' or 'M2*'. The default is C2 for items with more than two ordered categories.
        """
        test = LimitedTest(self._converged("test of fit"), type)
        return pd.Series(test.measures(), dtype=float, name=test.kind)

    def item_fit(self, *, min_expected: float = 1.0, **block: Unpack[BlockChoice]) -> pd.DataFrame:
        """A row per item: S-X² with its RMSEA, on the `n` complete rows, and the infit and outfit.

        Cells are merged until each expects `min_expected` rows.
        """
        if (
            isinstance(min_expected, bool)
            or not isinstance(min_expected, Real)
            or not float(min_expected) >= 0
        ):
            raise OptionError(f"min_expected must be a number, 0 or more, not {min_expected!r}.")
        group = self._responses(block, "Tests of item fit")
        scale = Scale.of(self._analysis, self._block(block), "Tests of item fit")
        rows = [[self._analysis.table.rows[i] for i in scale.rows_of(name)] for name in group.names]
        free = [sum(row.block == scale.block and row.status is Status.FREE for row in own) for own in rows]
        return item_fit_table(group, free, float(min_expected))

    def local_dependence(self, **block: Unpack[BlockChoice]) -> pd.DataFrame:
        """A row per pair of items: the X² of their table, as a signed Cramér's V too, and Yen's Q3."""
        return dependence_table(self._responses(block, "Tests of local dependence"))

    def information(
        self, at: ArrayLike | None = None, *, trait: str | None = None, **block: Unpack[BlockChoice]
    ) -> Information:
        """The `.items`' and the `.test`'s information, and the `.se` of measurement, at values of a trait.

        Other traits are held at their means.
        """
        scale = self._scale(block, "Information curves")
        return information_along(scale, along(scale, trait, at))

    def category_curves(
        self, at: ArrayLike | None = None, *, trait: str | None = None, **block: Unpack[BlockChoice]
    ) -> pd.DataFrame:
        """The probability of every answer at values of a trait. Columns are items, then categories."""
        scale = self._scale(block, "Category curves")
        return pd.concat(category_curves(scale, along(scale, trait, at)), axis=1, names=["item", "category"])

    def marginal_reliability(self, **block: Unpack[BlockChoice]) -> pd.Series[float]:
        """For each trait, the share of its variance that the items' information recovers."""
        return marginal_reliability(self._scale(block, "Marginal reliabilities"))

    def plot_categories(
        self, items: Sequence[str] | None = None, *, trait: str | None = None, **block: Unpack[BlockChoice]
    ) -> Figure:
        """A panel per item, with the probability of each answer along a trait. By default, all its items."""
        return category_figure(self._scale(block, "Category curves"), items, trait)

    def plot_information(
        self, items: Sequence[str] | None = None, *, trait: str | None = None, **block: Unpack[BlockChoice]
    ) -> Figure:
        """The items' information along a trait, beside their sum and its standard error of measurement."""
        return information_figure(self._scale(block, "Information curves"), items, trait)

    def _scale(self, block: BlockChoice, results: str) -> Scale:
        return Scale.of(self._converged(results.lower()), self._block(block), results)

    def _responses(self, block: BlockChoice, results: str) -> Responses:
        return responses_of(self._converged(results.lower()), results)[self._block(block)]


def _membership_once(ratios: pd.DataFrame) -> pd.DataFrame:
    """The parameter table repeats the membership's regression in every class, though it belongs to none."""
    if "latent_class" not in ratios or not (is_shared := ratios["lhs"].map(is_membership)).any():
        return ratios
    classes = ratios["latent_class"]
    return ratios.assign(latent_class=classes.astype("Int64").mask(is_shared))[~is_shared | (classes == 1)]
