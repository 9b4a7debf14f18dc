"""Panels: sets of variables with equally many categories, whose regressions are fitted together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from semkit.algebra.dense import Array, Index, Mask
from semkit.polychoric.margins import Cases, Regression, fit_linear, fit_probit, inverse_information
from semkit.polychoric.tables import Rows, cells, one_way

_MOST_SCORES = 2**22  # Variables × parameters × rows in one panel, which bounds the memory used.


@dataclass(frozen=True, slots=True, eq=False)
class Panel:
    variables: Index  # (v,)
    regression: Regression
    sensitivity: Array  # Turns a case's parameter scores into its influence, (v, m, m)
    singular: Mask  # Variables whose scores are linearly dependent, (v,)

    def at_rows(self, rows: Rows, span: slice = slice(None)) -> Cases:
        return self.regression.at(rows.values[self.variables, span], rows.covariates[:, span])

    def at_cells(self, values: Array, covariates: Array) -> Cases:
        """Evaluate every variable at the same values (cells,)."""
        return self.regression.at(np.tile(values, (len(self.variables), 1)), covariates)

    def influence(self, cases: Cases) -> Array:
        """Return the cases' influence on the parameters, (v, m, n)."""
        return self.sensitivity @ cases.parameter_scores()

    def influence_of_rows(self, rows: Rows, span: slice) -> Array:
        """Return the same for rows of the data, by way of the cells if they are fewer."""
        categories = self.regression.categories
        if not rows.worth_tabulating(categories):
            return self.influence(self.at_rows(rows, span))
        values, covariates = cells(rows.patterns, np.r_[:categories, np.nan])
        table = self.influence(self.at_cells(values[0], covariates))
        cell = rows.cell(self.variables, categories, span)
        return np.array([own.take(index, 1, mode="clip") for own, index in zip(table, cell, strict=True)])


def fit_panels(rows: Rows, categories: Sequence[int], names: Sequence[str]) -> Iterator[Panel]:
    """Yield panels that cover the variables, the continuous ones first."""
    for count in sorted(set(categories)):
        alike = np.flatnonzero(np.equal(categories, count))
        width = max(4, _MOST_SCORES // ((count + len(rows.covariates) + 1) * len(rows.pattern)))
        for start in range(0, len(alike), width):
            variables = alike[start : start + width]
            yield _fit_panel(rows, variables, count, [names[j] for j in variables])


def _fit_panel(rows: Rows, variables: Index, categories: int, names: Sequence[str]) -> Panel:
    if rows.worth_tabulating(categories):
        values, covariates = cells(rows.patterns, np.arange(float(categories)))
        values, weights = values.repeat(len(variables), 0), one_way(rows, variables, categories)
    else:
        values, covariates = rows.values[variables], rows.covariates
        weights = rows.weights_where(~np.isnan(values))
    regression = (
        fit_probit(values, covariates, weights, names, categories)
        if categories
        else fit_linear(values, covariates, weights, names)
    )
    inverse, singular = inverse_information(regression.at(values, covariates), weights)
    return Panel(variables, regression, rows.total * inverse, singular)
