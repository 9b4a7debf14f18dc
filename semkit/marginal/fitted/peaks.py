"""Scores at the peak of each row's posterior, or of its likelihood, with errors from the curvature there.

A likelihood is taken as the posterior under a prior so wide that it has no effect on a finite score.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from semkit.algebra.dense import Array, cholesky, inverse, outer
from semkit.lisrel.layout import Layout
from semkit.lisrel.moments import implied_by
from semkit.marginal.fitted.frozen import Frozen
from semkit.marginal.fitted.targets import polynomials
from semkit.marginal.likelihood.modes import LogPosterior, basis_slopes, climb
from semkit.marginal.likelihood.patterns import Patterns
from semkit.marginal.likelihood.plan import Linked, Plan
from semkit.marginal.likelihood.reduced import Reduced
from semkit.marginal.likelihood.rules import basis_at

_CHUNK = 2**16
_TOLERANCE = 1e-12
_STEP = 1e-4
_WIDE, _LESS_WIDE = 1e8, 1e5  # Prior variances, in the factor's own
_LOOSE = 1e4  # An error variance that the prior, and not the row, has set
_DRIFT = 0.02  # In standard deviations: a score that moves this much with the prior has no finite limit.


class _Exact(LogPosterior):
    """The log-posterior of the axes divided by `unit` (B, d), with its true curvature where that is definite.

    The engine steers by a stand-in, which is exact only for concave families without products of axes.
    """

    def __init__(self, plan: Plan, reduced: Reduced, patterns: Patterns, unit: Array) -> None:
        super().__init__(plan, reduced, patterns, 1.0)
        self._unit, inputs = unit, len(plan.variables.inputs)
        self._is_exact = all(
            (not isinstance(term, Linked) or term.family.is_concave)
            and all(sum(i >= inputs for i in monomial) < 2 for monomial in term.basis)
            for term in plan.terms
        )

    def _scaled(self, z: Array, chunk: slice) -> tuple[Array, Array, Array]:
        unit = self._unit[..., None]
        log, gradient, curvature = super().__call__(z * unit, chunk)
        return log, gradient * unit, curvature * outer(self._unit)[..., None]

    def __call__(self, z: Array, chunk: slice) -> tuple[Array, Array, Array]:
        log, gradient, curvature = self._scaled(z, chunk)
        if self._is_exact:
            return log, gradient, curvature
        steps = _STEP * np.eye(z.shape[1])[..., None]
        falls = np.stack([self._scaled(z - h, chunk)[1] - self._scaled(z + h, chunk)[1] for h in steps], 1)
        true = (falls + falls.swapaxes(1, 2)) / (4 * _STEP)
        is_definite = np.isfinite(cholesky(np.moveaxis(true, -1, 1))[..., -1, -1])
        return log, gradient, np.where(is_definite[:, None, None], true, curvature)


def peaks(
    names: Sequence[str],
    layout: Layout,
    plan: Plan,
    reduced: Reduced,
    patterns: Patterns,
    unit: Array | None = None,
) -> Array:
    """Return the modes and their error variances in each class, (2, C, t, n). `unit` scales the search."""
    normal = polynomials(names, layout, plan, reduced, patterns)
    unit = np.ones((len(reduced.flat), len(plan.axes))) if unit is None else unit
    density, parts = _Exact(plan, reduced, patterns, unit), []
    for rows in patterns.chunks(max(64, _CHUNK // (len(unit) * len(patterns.responses)))):
        inputs, coefficients = patterns.inputs[:, rows], normal.of_rows(normal.coefficients, rows)
        variance, axes = normal.of_rows(normal.variances, rows), {}
        if plan.axes:
            modes = climb(density, rows, inputs.shape[1], _TOLERANCE)
            axes = dict(enumerate((modes.centre * unit[..., None]).swapaxes(0, 1)[:, :, None]))
            slopes = np.einsum(
                "btfn,bfan,ba->bnta", coefficients, basis_slopes(plan.basis, inputs, axes), unit
            )
            variance = variance + (slopes @ inverse(np.moveaxis(modes.precision, -1, 1)) * slopes).sum(-1).mT
        mode = np.einsum("btfn,bfn->btn", coefficients, basis_at(plan.basis, inputs, axes, 1)[:, :, 0])
        parts.append(np.array(np.broadcast_arrays(mode + normal.shifts[..., rows], variance)))
    return np.concatenate(parts, -1)


def measurement_part(model: Frozen, factors: Collection[str]) -> Frozen:
    """Cut every path into these factors and into what measures no factor, and all their covariances."""
    layout, roles = model.structure.layout, model.structure.table.roles
    implied, values = implied_by(layout.matrices(model.values)), model.values.copy()
    measuring = {name for each in roles for names in each.indicators.values() for name in names}
    cut = [node for name, node in layout.nodes.items() if name in factors or name not in measuring]
    enters = np.isin(layout.ops, ("=~", "~")) & np.isin(layout.target, cut)
    # What covariates say of a row's class still counts.
    given, linked = ([layout.nodes[x] for x in names] for names in (roles[0].covariates, roles[0].linked))
    enters &= ~(np.isin(layout.source, given) & np.isin(layout.target, linked))
    ends = np.isin(layout.target, cut) | np.isin(layout.source, cut)
    values[:, enters | ((layout.ops == "~~") & (layout.target != layout.source) & ends)] = 0.0
    for name in factors:  # The search starts at the factor's mean, and goes by its standard deviation.
        variance = implied.variances()[:, layout.nodes[name]]
        values[:, layout.slots[name, "~~", name]] = np.where(variance > 0, variance, 1.0)
        if (name, "~1", "") in layout.slots:
            node = layout.nodes[name] - len(layout.observed)
            values[:, layout.slots[name, "~1", ""]] = implied.structural.mean[:, node]
    return replace(model, values=values)


def likelihood_peaks(
    names: Sequence[str],
    factors: Sequence[str],
    layout: Layout,
    plan: Plan,
    values: Array,
    patterns: Patterns,
) -> Array:
    """As peaks(), with a flat prior for `factors`, given the values (C, K) of their measurement part.

    A score is infinite if the likelihood rises for ever, and NaN if the row does not determine it.
    """

    def pivots(reduced: Reduced) -> Array:
        return reduced.flat[:, plan.places.pivots]

    def under(width: float, rows: Patterns) -> Array:
        wide = values.copy()
        wide[:, [layout.slots[name, "~~", name] for name in factors]] *= width
        reduced = Reduced(plan.formula, wide)
        unit = np.sqrt(pivots(Reduced(plan.formula, values)) / pivots(reduced))
        return peaks(names, layout, plan, reduced, rows, unit)

    result = under(_WIDE, patterns)
    variances = values[:, [layout.slots[name, "~~", name] for name in names], None]
    is_loose = result[1] > _LOOSE * variances
    if len(at := np.flatnonzero(is_loose.any((0, 1)))):
        drift = (result[0][..., at] - under(_LESS_WIDE, patterns.among(at))[0]) / np.sqrt(variances)
        limit = np.where(np.abs(drift) > _DRIFT, np.copysign(np.inf, drift), np.nan)
        result[..., at] = np.where(is_loose[..., at], [limit, np.abs(limit)], result[..., at])
    return result
