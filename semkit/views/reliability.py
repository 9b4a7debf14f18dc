"""Reliability and discriminant validity."""

import warnings
from typing import Unpack

import pandas as pd

from semkit.errors import ModelError, SemkitWarning
from semkit.inference.moments import of_moments
from semkit.inference.reliability import Scales
from semkit.messages import listing
from semkit.options import one_of
from semkit.views.base import BlockChoice, View


class Reliability(View):
    def reliability(self, **block: Unpack[BlockChoice]) -> pd.DataFrame:
        """A row per factor: alpha and omega of the sum of its items, and the average variance extracted.

        `omega` counts all common variance, and `omega_hierarchical` only that of the factor itself. With
        ordinal items, `alpha_ordinal` and `omega_ordinal` are for the sum of their latent responses.
        Rotated factors share all their items and get no row, except for a bifactor rotation's general one.
        """
        scales = self._scales("reliability coefficients", block)
        factors = [f for f in scales.indicators if len(scales.positions(f)) and f not in scales.unscaled]
        if against := [f"{listing(items)} in {f}" for f in factors if (items := scales.reversed_items(f))]:
            warnings.warn(
                f"Some items run against the others of their factor: {'; '.join(against)}. Alpha and omega "
                "are for the plain sum, which they weaken. Reverse them, and fit again.",
                SemkitWarning,
                stacklevel=2,
            )
        return pd.DataFrame([scales.coefficients(factor) for factor in factors], factors)

    def htmt(self, mean: str = "arithmetic", **block: Unpack[BlockChoice]) -> pd.DataFrame:
        """Heterotrait-monotrait ratios of the items' absolute correlations; with mean='geometric', HTMT2."""
        is_geometric = one_of("arithmetic", "geometric")("mean", mean) == "geometric"
        factors, ratios = self._scales("HTMT ratios", block).htmt(is_geometric)
        return pd.DataFrame(ratios, factors, factors)

    def _scales(self, results: str, block: BlockChoice) -> Scales:
        noun = results[0].upper() + results[1:]
        analysis = of_moments(self._converged(results), noun, "See what fit.summary() offers.")
        scales = Scales(analysis, self._block(block))
        if not any(scales.indicators.values()):
            raise ModelError(f"{noun} are for factors, but the model has none. Define one with =~.")
        if scales.unscaled >= scales.indicators.keys():
            raise ModelError(
                f"{noun} are for each factor's own items, but rotated factors share all of theirs. Assign "
                "the items in a confirmatory model; for omega hierarchical, use rotation='bigeomin'."
            )
        return scales
