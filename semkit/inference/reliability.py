"""The reliability of each factor's sum score, and how distinct the factors' items are."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from scipy.special import ndtr

from semkit.algebra.dense import Array, Index, correlation, diagonal, inverse, outer, unit_scale
from semkit.inference.moments import MomentAnalysis
from semkit.lisrel.structure import State
from semkit.polychoric.bivariate import FAR, corner_terms, density, rectangle

_ALMOST_ONE = 1 - 1e-15


def items_of(factor: str, indicators: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the observed variables that measure a factor, directly or through factors below it."""
    below = (items_of(name, indicators) if name in indicators else [name] for name in indicators[factor])
    return list(dict.fromkeys(item for items in below for item in items))


def _measurement(state: State, block: int) -> tuple[dict[str, list[str]], Array]:
    """Return each factor's indicators, and the loadings among all nodes. One fixed at zero does not count."""
    layout, varies, values = state.structure.layout, state.structure.map.varies[block], state.values[block]
    loadings = np.zeros((len(layout.observed) + len(layout.structural),) * 2)
    indicators = {}
    for factor, names in state.structure.table.roles[block].indicators.items():
        slots = {x: layout.slots[factor, "=~", x] for x in names if x}
        indicators[factor] = [x for x, slot in slots.items() if varies[slot] or values[slot]]
        loadings[[layout.nodes[x] for x in slots], layout.nodes[factor]] = values[list(slots.values())]
    return indicators, loadings


class Scales:
    """The measurement model of one block. The latent responses of ordinal items have unit variance."""

    def __init__(self, analysis: MomentAnalysis, block: int) -> None:
        state, sample, layout = analysis.state, analysis.sample, analysis.solution.structure.layout
        implied, p = state.joint.implied, len(layout.observed)
        self._sample, self._block, self._nodes = sample, block, layout.nodes
        self.indicators, self._loadings = _measurement(state, block)
        self.unscaled = analysis.unscaled_factors(block)

        self._is_ordinal = np.isin(layout.observed, list(sample.categories))
        self._variances = implied.variances()[block]
        units = np.where(self._is_ordinal, unit_scale(self._variances[:p]), 1.0)
        observed = [layout.nodes[name] for name in layout.observed]
        self._node_units = np.ones(len(self._variances))
        self._node_units[observed] = units

        self._implied = implied.moments.cov[block] * outer(units)
        self._latent_cov = implied.structural.cov[block]
        # The factors' effects on the items, (p, m): their own loadings, and with those through lower factors
        self._direct = units[:, None] * self._loadings[observed, p:]
        self._reach = units[:, None] * inverse(np.eye(len(self._loadings)) - self._loadings)[observed, p:]

        keys = list(layout.slots)
        owners = [layout.observed.index(keys[slot][0]) for slot in layout.thresholds.tolist()]
        self._owners: Index = np.array(owners, dtype=np.intp)  # Each threshold's item
        centred = state.values[block, layout.thresholds] - implied.moments.mean[block, owners]
        self._thresholds = centred * units[owners]

        sample_units = np.where(self._is_ordinal, unit_scale(diagonal(sample.cov[block])), 1.0)
        self._sample_cov = np.where(sample.covered[block], sample.cov[block] * outer(sample_units), np.nan)

    def positions(self, factor: str) -> Index:
        items = items_of(factor, self.indicators)
        return np.array([self._sample.variables.index(name) for name in items], dtype=np.intp)

    def coefficients(self, factor: str) -> dict[str, float]:
        at, column = self.positions(factor), self._nodes[factor] - len(self._implied)
        square = np.ix_(at, at)
        total, common = self._implied[square], self._direct[at] @ self._latent_cov @ self._direct[at].T
        own = outer(self._reach[at, column]) * self._latent_cov[column, column]
        whole = self._sum_variance(total, at)
        result = {
            "alpha": alpha(self._sample_cov[square]),
            "omega": self._sum_variance(common, at) / whole,
            "omega_hierarchical": self._sum_variance(own, at) / whole,
            "ave": self._variance_extracted(factor),
        }
        if self._is_ordinal[at].any():
            result |= {"alpha_ordinal": result["alpha"], "omega_ordinal": float(common.sum() / total.sum())}
            cases = self._sample.cases
            result["alpha"] = alpha(cases[self._block].pairwise_cov(at)) if cases else np.nan
        return result

    def reversed_items(self, factor: str) -> list[str]:
        """Name the items on the lighter side of the first principal component of the factor's items."""
        at = self.positions(factor)
        component = np.linalg.eigh(correlation(self._implied[np.ix_(at, at)]))[1][:, -1]
        return [self._sample.variables[i] for i in at[component * np.sign(component.sum()) < -1e-8]]

    def _variance_extracted(self, factor: str) -> float:
        nodes, own = [self._nodes[name] for name in self.indicators[factor]], self._nodes[factor]
        weights = self._node_units[nodes] ** 2
        extracted = weights @ self._loadings[nodes, own] ** 2 * self._variances[own]
        return float(extracted / (weights @ self._variances[nodes]))

    def _sum_variance(self, cov: Array, at: Index) -> float:
        """Return the covariance of two sums of these items, whose responses have the cross-covariance `cov`.

        An ordinal item counts the thresholds that its response passes (Green and Yang, 2009).
        """
        item, cut = np.nonzero(at[:, None] == self._owners)
        thresholds, continuous = self._thresholds[cut], 1.0 * ~self._is_ordinal[at]
        slopes = np.bincount(item, density(thresholds), len(at))
        result = float(continuous @ cov @ (continuous + 2 * slopes))
        if not len(cut):
            return result
        rho = cov[np.ix_(item, item)].ravel()
        if np.abs(rho).max() > 1 + 1e-9:  # An improper solution
            return np.nan
        corners = [part.ravel() for part in np.meshgrid(thresholds, thresholds)]
        first, second = (np.stack([np.full_like(h, -FAR), h], axis=1)[..., None] for h in corners)
        independent = (ndtr(corners[0]) * ndtr(corners[1]))[:, None]
        joint = rectangle(
            first, second, corner_terms(first, second), independent, rho.clip(-_ALMOST_ONE, _ALMOST_ONE)
        )
        return result + float((joint - independent).sum())

    def htmt(self, geometric: bool) -> tuple[list[str], Array]:
        """Return the factors of observed indicators, and their heterotrait-monotrait ratios.

        A ratio needs two factors that each have two items, and none in common.
        """
        factors = [
            f
            for f, names in self.indicators.items()
            if names and self.indicators.keys().isdisjoint(names) and f not in self.unscaled
        ]
        sizes, items = np.abs(correlation(self._sample_cov)), [self.positions(f) for f in factors]

        def average(values: Array) -> float:
            with np.errstate(divide="ignore"):
                return float(np.exp(np.log(values).mean()) if geometric else values.mean())

        ratios = np.where(np.eye(len(factors)), 1.0, np.nan)
        within = {
            i: average(sizes[np.ix_(at, at)][np.triu_indices(len(at), 1)])
            for i, at in enumerate(items)
            if len(at) > 1
        }
        for i, j in combinations(within, 2):
            if not np.isin(items[i], items[j]).any():
                between = average(sizes[np.ix_(items[i], items[j])])
                ratios[i, j] = ratios[j, i] = between / np.sqrt(within[i] * within[j])
        return factors, ratios


def alpha(cov: Array) -> float:
    items = len(cov)
    return float(items / (items - 1) * (1 - np.trace(cov) / cov.sum())) if items > 1 else np.nan
