"""Tables with a row per variable: the LISREL matrices, moments and explained variances."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, diagonal, outer
from semkit.errors import ModelError, SemkitWarning
from semkit.inference import residuals
from semkit.inference.analysis import Analysis
from semkit.inference.row_residuals import RowModel, RowResiduals
from semkit.lisrel.moments import Moments
from semkit.results.tables import marked

_AS_NUMBERS = "Ordered categories count as 0, 1, 2, ..., and each nominal one as 0 or 1."
_GAPS = (
    "Each residual is over the rows that have its variables, so it also reflects who answered, unless values "
    "are missing completely at random. modification_indices() does not."
)
_NO_RESPONSE = "counts, nominal and partial-credit variables have no latent response with a variance"


@dataclass(frozen=True, slots=True, eq=False)
class LabelledMoments:
    """Whatever the model lacks is None. With `slopes` on covariates, the rest is conditional on those."""

    cov: pd.DataFrame
    mean: pd.Series[float] | None
    thresholds: pd.Series[float] | None = None
    slopes: pd.DataFrame | None = None
    note: str | None = None

    def __repr__(self) -> str:
        parts = ((field.name, getattr(self, field.name)) for field in fields(self))
        return "\n\n".join(f"{name}\n{part}" for name, part in parts if part is not None)


def _frame(analysis: Analysis, values: Array, rows: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    return marked(pd.DataFrame(values, index=list(rows), columns=list(columns), copy=True), analysis)


def _series(analysis: Analysis, values: Array, names: Sequence[str]) -> pd.Series[float]:
    return marked(pd.Series(values, index=list(names), copy=True, dtype=float), analysis)


def _present(
    analysis: Analysis, block: int, without: Sequence[str] = (), also: Sequence[str] = ()
) -> tuple[list[int], list[str]]:
    """Return the positions and names of the observed variables that a block models."""
    own = {*analysis.table.roles[block].observed, *also} - set(without)
    positions = [i for i, name in enumerate(analysis.sample.variables) if name in own]
    return positions, [analysis.sample.variables[i] for i in positions]


def _labelled(analysis: Analysis, moments: Moments, block: int) -> LabelledMoments:
    given = analysis.sample.given
    at, names = _present(analysis, block, without=given)
    mean = _series(analysis, moments.mean[block, at], names) if analysis.table.has_means else None
    thresholds = slopes = None
    if moments.thresholds is not None:
        own, labels = _thresholds(analysis, block)
        thresholds = _series(analysis, moments.thresholds[block, own], labels)
    if moments.slopes is not None and given:
        slopes = _frame(analysis, moments.slopes[block, at], names, given)
    return LabelledMoments(
        _frame(analysis, moments.cov[block][np.ix_(at, at)], names, names), mean, thresholds, slopes
    )


def _thresholds(analysis: Analysis, block: int) -> tuple[list[int], list[str]]:
    layout = analysis.solution.structure.layout
    keys = [list(layout.slots)[slot] for slot in layout.thresholds.tolist()]
    own = [i for i, key in enumerate(keys) if key[0] in analysis.table.roles[block].thresholds]
    return own, ["".join(keys[i]) for i in own]


def implied_moments(analysis: Analysis, block: int) -> LabelledMoments:
    moments = _labelled(analysis, analysis.implied(), block)
    if analysis.options.family and moments.cov.isna().all(axis=None):
        raise ModelError(f"The model implies no moments: {_NO_RESPONSE}. See fit.estimates().")
    return replace(moments, note=analysis.moments_note)


def residual_moments(analysis: Analysis, kind: str, block: int) -> LabelledMoments:
    return _labelled(analysis, analysis.residuals(kind), block)


def row_residual_moments(analysis: Analysis, model: RowModel, kind: str, group: int) -> LabelledMoments:
    kind, rows = residuals.read_kind(kind), RowResiduals(model, analysis.sample, group)
    if kind in residuals.DIFFERENCES:
        cov, mean = residuals.DIFFERENCES[kind](*rows.moments)[:2]
        if kind != "raw":  # A category that a group never uses has no unit.
            units = np.where(
                diagonal(rows.moments[0].cov) > 1e-14 * diagonal(rows.moments[1].cov), 1.0, np.nan
            )
            cov, mean = cov * outer(units), mean * units
    else:
        is_robust = analysis.options.test != "standard"
        cov, mean = rows.z_scores(analysis.solution, is_robust, of_residuals=kind == "standardized")[:2]
    if np.isnan(analysis.sample.cases[group].values[analysis.sample.present[group]]).any():
        warnings.warn(_GAPS, SemkitWarning, stacklevel=3)
    at = np.flatnonzero(~np.isnan(rows.moments[0].mean))  # A group need not have every variable.
    names = [model.names[i] for i in at]
    note = _AS_NUMBERS if analysis.sample.categories else None
    cov_frame = _frame(analysis, cov[np.ix_(at, at)], names, names)
    return LabelledMoments(cov_frame, _series(analysis, mean[at], names), note=note)


def coverage(analysis: Analysis, block: int) -> pd.DataFrame:
    nominal = [name for name, kind in analysis.options.family if kind == "nominal"]
    at, names = _present(analysis, block, also=nominal)  # The table has only their categories.
    shares = analysis.sample.coverage[analysis.group_of(block)]
    return _frame(analysis, shares[np.ix_(at, at)], names, names)


def lisrel_matrices(analysis: Analysis, block: int) -> dict[str, pd.DataFrame]:
    layout, model = analysis.solution.structure.layout, analysis.state.joint.matrices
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
    if len(layout.thresholds):
        own, labels = _thresholds(analysis, block)
        values = analysis.state.values[block, layout.thresholds[own], None]
        parts["tau"] = (values, tuple(labels), ("threshold",))
    return {name: _frame(analysis, *part) for name, part in parts.items()}


def reported_r_squared(analysis: Analysis, block: int) -> pd.Series[float]:
    """R-squares for a user who asks for them, to whom a table of nothing is no answer."""
    explained = r_squared(analysis, block)
    if analysis.options.family and explained.isna().all():
        raise ModelError(f"No variable has an R-square: none is explained, or {_NO_RESPONSE}.")
    return explained


def r_squared(analysis: Analysis, block: int) -> pd.Series[float]:
    """For each variable that a path enters: 1 - residual variance / total variance."""
    state, roles = analysis.state.joint, analysis.table.roles[block]
    entered = roles.explained
    names = [name for name in (*roles.observed, *roles.latent) if name in entered]
    nodes = [analysis.solution.structure.layout.nodes[name] for name in names]
    residual = np.concatenate(
        [diagonal(state.matrices.residual_cov), diagonal(state.matrices.disturbance_cov)], -1
    )
    with np.errstate(all="ignore"):
        explained = 1 - residual[block, nodes] / analysis.standardizer.total_variances()[block, nodes]
    return _series(analysis, explained, names).rename("r_squared")
