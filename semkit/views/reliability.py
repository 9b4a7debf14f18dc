"""Reliability and discriminant validity."""

import warnings
from collections.abc import Mapping
from typing import Unpack

import pandas as pd

from semkit.errors import ModelError, SemkitWarning
from semkit.inference.reliability import Coefficients, Scales
from semkit.messages import listing
from semkit.mixture.analysis import MixtureAnalysis
from semkit.options import one_of
from semkit.sum_scores.families import measurement_of
from semkit.views.base import BlockChoice, View

_IMPROPER = (
    "The solution has a negative variance or an impossible correlation here, so omega and AVE are no shares "
    "of a variance. See fit.problems, and mend the model first."
)


class Reliability(View):
    def reliability(self, **block: Unpack[BlockChoice]) -> pd.DataFrame:
        """A row per factor: alpha and omega of the sum of its items, and the average variance extracted.

        `omega` counts all common variance, and `omega_hierarchical` only that of the factor itself. With
        ordinal items, `alpha_ordinal` and `omega_ordinal` are for the sum of their latent responses.
        Rotated factors share all their items and get no row, except for a bifactor rotation's general one.
        A coefficient that the model does not define is NaN, and a warning says why.
        """
        scales = self._scales("reliability coefficients", block)
        rows = {factor: scales.coefficients(factor) for factor in scales.items}
        if all(row.gaps.keys() == row.values.keys() for row in rows.values()):
            causes = dict.fromkeys(cause for row in rows.values() for cause in row.gaps.values())
            raise ModelError(f"No reliability coefficient is defined. {' '.join(causes)}")
        if against := [f"{listing(items)} in {f}" for f in rows if (items := scales.reversed_items(f))]:
            warnings.warn(
                f"Some items run against the others of their factor: {'; '.join(against)}. Alpha and omega "
                "are for the plain sum, which they weaken. Reverse them, and fit again.",
                SemkitWarning,
                stacklevel=2,
            )
        caveats = [*_explained_gaps(rows), scales.caveat, "" if scales.is_proper else _IMPROPER]
        if notes := "\n".join(filter(None, caveats)):
            warnings.warn(notes, SemkitWarning, stacklevel=2)
        return pd.DataFrame([row.values for row in rows.values()], list(rows))

    def htmt(self, mean: str = "arithmetic", **block: Unpack[BlockChoice]) -> pd.DataFrame:
        """Heterotrait-monotrait ratios of the items' absolute correlations; with mean='geometric', HTMT2."""
        is_geometric = one_of("arithmetic", "geometric")("mean", mean) == "geometric"
        factors, ratios = self._scales("HTMT ratios", block).htmt(is_geometric)
        return pd.DataFrame(ratios, factors, factors)

    def _scales(self, results: str, block: BlockChoice) -> Scales:
        noun, analysis = results[0].upper() + results[1:], self._converged(results)
        if not any(roles.indicators for roles in analysis.table.roles):
            if isinstance(analysis, MixtureAnalysis):
                raise ModelError(
                    f"{noun} are for factors, but this kind of model has none: its latent variable is the "
                    f"{analysis.noun.lower()}. For how well the items tell that, see the entropy in "
                    "fit_measures(), and classification_table()."
                )
            raise ModelError(f"{noun} are for factors, but the model has none. Define one with =~.")
        scales = Scales(measurement_of(analysis, self._block(block)))
        if not scales.has_factors:
            chosen = listing(f"{kind}={label!r}" for kind, label in block.items() if label is not None)
            where = f" at {chosen}" if chosen else ""
            raise ModelError(f"{noun} are for factors, but the model has none{where}. Define one with =~.")
        if not scales.items:
            raise ModelError(
                f"{noun} are for each factor's own items, but rotated factors share all of theirs. Assign "
                "the items in a confirmatory model; for omega hierarchical, use rotation='bigeomin'."
            )
        return scales


def _explained_gaps(rows: Mapping[str, Coefficients]) -> list[str]:
    """Give each cause once, after the cells that it leaves empty."""
    cells: dict[str, dict[str, list[str]]] = {}
    for factor, row in rows.items():
        for column, cause in row.gaps.items():
            cells.setdefault(cause, {}).setdefault(factor, []).append(column)
    return [
        f"NaN stands for {'; '.join(f'{listing(names)} of {f}' for f, names in empty.items())}. {cause}"
        for cause, empty in cells.items()
    ]
