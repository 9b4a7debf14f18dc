"""Starting values that follow the data's units and the signs of reversed items.

Each factor gets a one-factor solution for its indicators. That extends the sample covariance matrix to
the latent variables, after which paths are least squares and the rest are its residual moments.
"""

from collections.abc import Collection

import numpy as np

from semkit.algebra.dense import (
    Array,
    Index,
    diagonal,
    inverse,
    outer,
    plus_diagonal,
    times,
    unit_scale,
    whitening,
)
from semkit.graph.paths import feedback_paths, measurement_order
from semkit.graph.table import Status
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import Structure

FIRST_ITEM = 2


class Start:
    """Builds starting values (G, K), node by node.

    `reversed_markers` are factors whose fixed loadings start at odds with the data's suggestion, and
    `negative` ones start with a negative variance: the optimiser cannot cross to either side by itself.
    """

    def __init__(
        self,
        structure: Structure,
        target: Moments,
        reversed_markers: Collection[str] = (),
        negative: Collection[str] = (),
        lean: int = 0,
    ) -> None:
        self.ambiguous = False  # Whether some factor's items form two clusters, for `lean` to choose from
        self._lean = lean
        self._structure = structure
        self._layout = layout = structure.layout
        self.values = structure.map.offset + structure.given_moments
        is_open = structure.map.varies | structure.derived
        self._known = np.where(is_open, np.nan, self.values)  # NaN where free
        blocks, size = len(self.values), len(layout.observed) + len(layout.structural)
        nodes = np.array([layout.nodes[name] for name in layout.observed])
        self._cov = np.tile(np.eye(size), (blocks, 1, 1))
        # Blocks that share parameters start alike, so that averaging their starts does no harm.
        alike = structure.map.shared and "level" not in structure.table.labels
        self._cov[:, nodes[:, None], nodes] = target.cov.mean(0) if alike else target.cov
        self._explained = np.zeros_like(self._cov)
        self._mean = np.zeros((blocks, size))
        self._mean[:, nodes] = target.mean

        for composite, names in structure.table.roles[0].composites.items():
            self._compose(composite, names, nodes)
        indicators = _merged([roles.indicators for roles in structure.table.roles])
        for factor in measurement_order(indicators):
            self._measure(factor, indicators[factor], factor in reversed_markers, factor in negative)
        predictors = _merged([roles.predictors for roles in structure.table.roles])
        loops = feedback_paths(predictors)
        for outcome, names in predictors.items():
            self._regress(outcome, [name for name in names if (outcome, name) not in loops])
        self._residual_moments()
        self._set(np.flatnonzero(layout.ops == "~*~"), np.ones(1))
        if target.thresholds is not None:
            self._set(layout.thresholds, target.thresholds)

    def _set(self, slots: Index | list[int], values: Array) -> None:
        known = self._known[:, slots]
        self.values[:, slots] = np.where(np.isnan(known), values, known)

    def _measure(self, factor: str, names: tuple[str, ...], reverse: bool, negative: bool) -> None:
        layout, cov = self._layout, self._cov
        slots = [layout.slots[factor, "=~", name] for name in names]
        node, items = layout.nodes[factor], layout.target[slots]
        square = np.s_[:, items[:, None], items]
        among = cov[square]
        sd = np.sqrt(np.abs(diagonal(among)))
        known = self._known[:, slots]
        left = (among - self._explained[square]) / outer(sd)
        left = np.where(outer(1.0 * (known != 0)) > 0, -left if negative else left, 0.0)
        standard, rivalled = _one_factor(left, self._lean)
        self.ambiguous |= rivalled
        if reverse:
            standard = np.where(np.isnan(known), standard, -standard)
        scale = self._factor_sd(factor, standard, known / sd, sd)
        self._set(slots, standard * sd / scale[:, None])
        if np.isnan(known).any() and self._is_time_basis(known, items):
            self._set(slots, _interpolated(known))

        variance = (-1 if negative else 1) * scale**2
        loadings = self.values[:, slots]
        weights = standard / sd * (scale / (standard**2).sum(-1))[:, None]
        row = (weights[:, None, :] @ cov[:, items])[:, 0]
        row[:, items], row[:, node] = loadings * variance[:, None], variance
        cov[:, node], cov[:, :, node] = row, row
        self._explained[square] += outer(loadings) * variance[:, None, None]

    def _compose(self, composite: str, names: tuple[str, ...], observed: Index) -> None:
        """Take the weights that relate the indicators most closely to the other observed variables."""
        layout, cov = self._layout, self._cov
        slots = [layout.slots[composite, "<~", name] for name in names]
        node, items = layout.nodes[composite], layout.target[slots]
        others = np.setdiff1d(observed, items)
        across = cov[:, items[:, None], others] * unit_scale(diagonal(cov)[:, None, others])
        root = whitening(cov[:, items[:, None], items])
        best = times(root.mT, np.linalg.eigh(root @ across @ across.mT @ root.mT)[1][..., -1])
        fixed = np.nan_to_num(self._known[:, slots])
        along = (fixed * best).sum(-1, keepdims=True)
        scale = np.divide((fixed**2).sum(-1, keepdims=True), along, np.ones_like(along), where=along != 0)
        self._set(slots, best * scale)
        weights = self.values[:, slots]
        row = times(cov[:, :, items], weights)
        row[:, node] = (row[:, items] * weights).sum(-1)
        cov[:, node], cov[:, :, node] = row, row
        self._mean[:, node] = (self._mean[:, items] * weights).sum(-1)

    def _factor_sd(self, factor: str, standard: Array, fixed: Array, sd: Array) -> Array:
        """Return the factor's standard deviation (G,), negative if it runs against `standard`."""
        fixed = np.where(np.isnan(fixed), 0.0, fixed)
        size = np.sqrt((fixed**2).sum(-1))
        variance = self._known[:, self._layout.slots[factor, "~~", factor]]
        marked = size > 0
        along = (fixed * standard).sum(-1) / np.where(marked, size, 1.0)
        by_marker = np.copysign(np.maximum(np.abs(along), 0.05), along) / np.where(marked, size, 1.0)
        if (variance > 0).any():
            stated = np.sqrt(np.where(variance > 0, variance, np.nanmax(variance)))
            otherwise = np.copysign(stated, standard[:, 0])
        else:  # Under effect coding the loadings average 1.
            average = (standard * sd).mean(-1)
            otherwise = np.copysign(np.maximum(np.abs(average), 0.01 * sd.min(-1)), average)
        return np.where(marked, by_marker, otherwise)

    def _is_time_basis(self, known: Array, items: Index) -> bool:
        """Whether a factor is a growth curve's free shape: two fixed times, on items that have a level."""
        times_fixed = set(known[0][~np.isnan(known[0])].tolist())
        return len(times_fixed) > 1 and bool(self._explained[0, items[0], items].all())

    def _regress(self, outcome: str, names: list[str]) -> None:
        layout = self._layout
        slots = [layout.slots[outcome, "~", name] for name in names]
        sources, node = layout.source[slots], layout.nodes[outcome]
        if not names or self._explained[:, node, node].any():  # An indicator's factors come first.
            return
        sd = np.sqrt(np.abs(diagonal(self._cov)[:, sources]))
        among = plus_diagonal(self._cov[:, sources[:, None], sources] / outer(sd), 0.05)
        standard = times(np.linalg.pinv(among, hermitian=True), self._cov[:, sources, node] / sd)
        limit = np.sqrt(np.abs(self._cov[:, node, node, None]))
        self._set(slots, np.clip(standard, -limit, limit) / sd)

    def _node_means(self, filters: Array) -> Array:
        """A factor whose intercept is fixed has the mean that its predictors give it."""
        layout, roles = self._layout, self._structure.table.roles[0]
        factors = [name for name in roles.indicators if (name, "~1", "") in layout.slots]
        if not factors or not roles.predictors:
            return self._mean
        nodes = np.array([layout.nodes[name] for name in factors])
        known = self._known[:, [layout.slots[name, "~1", ""] for name in factors]]
        is_free = np.isnan(known)
        system = np.where(is_free[..., None], np.eye(len(nodes)), filters[:, nodes[:, None], nodes])
        means = self._mean.copy()
        means[:, nodes] = times(
            inverse(system), np.where(is_free, 0.0, known - times(filters[:, nodes], self._mean))
        )
        return np.nan_to_num(means)

    def _residual_moments(self) -> None:
        layout = self._layout
        target, source = layout.target, layout.source
        is_path = (layout.ops == "=~") | (layout.ops == "~")
        filters = np.tile(np.eye(self._cov.shape[-1]), (len(self._cov), 1, 1))  # I - A
        filters[:, target[is_path], source[is_path]] = -self.values[:, is_path]
        entered = np.bincount(target[is_path], minlength=filters.shape[-1]) > 0
        total = diagonal(self._cov)
        residual = ((filters @ self._cov) * filters).sum(-1)
        residual = np.where(entered, np.clip(residual / total, 0.1, 1.5) * np.abs(total), total)
        limit = 0.9 * np.sqrt(np.abs(total[:, target] * total[:, source]))
        between = np.clip(self._cov[:, target, source], -limit, limit) * ~(entered[target] | entered[source])
        covariances = np.where(target == source, residual[:, target], between)
        intercepts = times(filters, self._node_means(filters))[:, target]
        slots = np.flatnonzero((layout.ops == "~~") | (layout.ops == "~1"))
        self._set(slots, np.where(layout.ops == "~1", intercepts, covariances)[:, slots])


def _merged(blocks: list[dict[str, tuple[str, ...]]]) -> dict[str, tuple[str, ...]]:
    merged: dict[str, tuple[str, ...]] = {}
    for block in blocks:
        for key, names in block.items():
            if merged.get(key) != names:
                merged[key] = tuple(dict.fromkeys(merged.get(key, ()) + names))
    return merged


def _one_factor(correlations: Array, lean: int) -> tuple[Array, bool]:
    """Return standardized loadings (G, j) by principal axes, and whether a second axis rivals the first.

    If one does, the items form two clusters: a `lean` of 1 or -1 picks the tighter or the looser one.
    FIRST_ITEM takes the factor to be nearly that item.
    """
    size = correlations.shape[-1]
    if size == 1:
        return np.full(correlations.shape[:-1], 0.9), False
    identity = np.eye(size)
    off_diagonal = correlations * (1 - identity)
    communalities = np.abs(off_diagonal).max(-1)
    eigenvalues, vectors = np.linalg.eigh(off_diagonal + identity * communalities[..., None])
    axes = vectors[..., -2:] * np.sqrt(np.maximum(eigenvalues[..., None, -2:], 0.02))
    loadings, second = axes[..., 1], axes[..., 0]
    rivalled = size > 3 and bool((eigenvalues[..., -2] > 0.15 * eigenvalues[..., -1]).any())
    if lean == FIRST_ITEM:
        loadings = 0.9 * (off_diagonal[..., 0] + identity[0])
    elif rivalled and lean:
        tightest = np.take_along_axis(loadings * second, communalities.argmax(-1, keepdims=True), -1)
        loadings = 0.6 * loadings + 0.8 * lean * np.sign(tightest) * second
    return loadings.clip(-0.95, 0.95), rivalled


def _interpolated(known: Array) -> Array:
    """Continue the fixed loadings of the first block as a straight line over the free ones."""
    fixed = np.flatnonzero(~np.isnan(known[0]))
    return np.polyval(np.polyfit(fixed, known[0, fixed], 1), np.arange(known.shape[-1], dtype=float))


def free_parameters(structure: Structure, values: Array, user_starts: bool = True) -> Array:
    """Return the θ nearest to the slots' values (G, K): parameters held equal take their average."""
    mapping, table = structure.map, structure.table
    rows, leaders = mapping.by_row(values), np.array(table.leaders)
    members = np.bincount(leaders, minlength=len(rows))
    averages = np.bincount(leaders, rows, len(rows)) / np.maximum(members, 1)
    if user_starts:
        for row, leader in zip(table.rows, table.leaders, strict=True):
            if row.status is Status.FREE and row.value is not None:
                averages[leader] = row.value
    return mapping.theta_of(averages)
