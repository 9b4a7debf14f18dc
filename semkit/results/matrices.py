"""Tables with a row per variable: the LISREL matrices, moments and explained variances."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, diagonal
from semkit.inference.analysis import Analysis
from semkit.lisrel.moments import Moments
from semkit.results.tables import marked


@dataclass(frozen=True, slots=True, eq=False)
class LabelledMoments:
    """`mean` is None if the model has no mean structure."""

    cov: pd.DataFrame
    mean: "pd.Series[float] | None"

    def __repr__(self) -> str:
        return f"cov\n{self.cov}" + ("" if self.mean is None else f"\n\nmean\n{self.mean.to_string()}")


def _frame(analysis: Analysis, values: Array, rows: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    return marked(pd.DataFrame(values, index=list(rows), columns=list(columns), copy=True), analysis)


def labelled_moments(analysis: Analysis, moments: Moments, block: int) -> LabelledMoments:
    names = analysis.sample.variables
    mean = marked(pd.Series(moments.mean[block], index=list(names), copy=True), analysis)
    return LabelledMoments(
        _frame(analysis, moments.cov[block], names, names), mean if analysis.table.has_means else None
    )


def lisrel_matrices(analysis: Analysis, block: int) -> dict[str, pd.DataFrame]:
    layout, model = analysis.solution.structure.layout, analysis.state.matrices
    y, cut = layout.observed, layout.endogenous
    eta, xi = layout.structural[:cut], layout.structural[cut:]
    parts = {
        "Lambda": (model.loadings[block], y, eta + xi),
        "B": (model.paths[block, :cut, :cut], eta, eta),
        "Gamma": (model.paths[block, :cut, cut:], eta, xi),
        "Psi": (model.disturbance_cov[block, :cut, :cut], eta, eta),
        "Phi": (model.disturbance_cov[block, cut:, cut:], xi, xi),
        "Theta": (model.residual_cov[block], y, y),
    }
    if analysis.table.has_means:
        parts["nu"] = (model.intercepts[block], y, ("intercept",))
        parts["alpha"] = (model.structural_intercepts[block, :cut], eta, ("intercept",))
        parts["kappa"] = (model.structural_intercepts[block, cut:], xi, ("mean",))
    return {name: _frame(analysis, *part) for name, part in parts.items()}


def r_squared(analysis: Analysis, block: int) -> "pd.Series[float]":
    """For each variable that a path enters: 1 - residual variance / total variance."""
    state, roles = analysis.state, analysis.table.roles[block]
    entered = {*roles.predictors, *(name for names in roles.indicators.values() for name in names)}
    names = [name for name in (*roles.observed, *roles.latent) if name in entered]
    nodes = [state.structure.layout.nodes[name] for name in names]
    residual = np.concatenate(
        [diagonal(state.matrices.residual_cov), diagonal(state.matrices.disturbance_cov)], -1
    )
    with np.errstate(all="ignore"):
        explained = 1 - residual[block, nodes] / state.implied.variances()[block, nodes]
    return marked(pd.Series(explained, index=names, name="r_squared", dtype=float), analysis)
