"""Implied moments and standardized values under links and latent products.

An ordinal variable stands for its latent response. Counts, nominal and partial-credit variables have none,
so their moments are NaN. So are those of whatever a linked predictor acts on: it acts by its observed value,
whose covariances the matrices do not hold.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

import networkx as nx
import numpy as np
from scipy import special

from semkit.algebra.dense import Array, Mask, diagonal, outer, times
from semkit.data.sample import Sample
from semkit.inference.standardize import Standardizer
from semkit.lisrel.layout import natural_units
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import State
from semkit.marginal.families import Cumulative, Family, Guessing
from semkit.marginal.fitted.frozen import path_network
from semkit.marginal.likelihood.plan import Plan, Variables, plan_of
from semkit.marginal.likelihood.reduced import Reduced, Standard
from semkit.marginal.likelihood.rules import basis_at

type HigherMoments = dict[tuple[str, ...], float]  # The mean products of standardized covariates

_STEP = 1e-5  # Of central differences, in standardized units


class NodeMoments:
    """The moments of all n nodes in G blocks.

    `higher` has each group's moments of the covariates that products need: given, or from the rows.
    """

    def __init__(
        self,
        state: State,
        sample: Sample,
        families: Mapping[str, Family],
        higher: Sequence[HigherMoments] = (),
    ) -> None:
        self._state, self._sample = state, sample
        self.higher = [dict(each) for each in higher] or [{} for _ in sample.nobs]
        marks = [_reached(state, block, families) for block in range(len(state.values))]
        self.is_undefined, self.is_curved = np.array(marks).swapaxes(0, 1)  # (G, n)
        self._plans = {block: self._plan(block) for block in np.flatnonzero(self.is_curved.any(1)).tolist()}
        both = [self._of(block, values[None]) for block, values in enumerate(state.values)]
        cov, mean = (np.concatenate([each[i] for each in both]) for i in range(2))
        defined = np.where(self.is_undefined, np.nan, 1.0)
        self.mean: Array = mean * defined
        self.cov: Array = cov * outer(defined)

    def observed(self) -> Moments:
        p = len(self._state.structure.layout.observed)
        return self._state.moments._replace(cov=self.cov[:, :p, :p], mean=self.mean[:, :p])

    def _plan(self, block: int) -> tuple[Plan, Array]:
        """The structural variables as polynomials, and the expected products of their basis, (b, b)."""
        structure, sample = self._state.structure, self._sample
        group = block // (len(self._state.values) // len(sample.nobs))
        at = {x: sample.variables.index(x) for x in structure.table.roles[block].covariates}
        inputs = {x: Standard(sample.mean[group, i], sample.cov[group, i, i] ** 0.5) for x, i in at.items()}
        plan = plan_of(structure, slice(block, block + 1), Variables({}, {}, inputs, ()))
        return plan, _basis_products(plan, sample, group, self.higher[group])

    def _of(self, block: int, values: Array) -> Moments:
        """The moments at B sets of one block's slots, (B, K)."""
        model, linear = self._state.structure.layout.matrices(values), self._state.implied.structural
        cov, mean = linear.cov[[block]], linear.mean[[block]]
        if block in self._plans:
            plan, products = self._plans[block]
            reduced = Reduced(plan.formula, values)
            polynomials, layout = reduced.structural.copy(), self._state.structure.layout
            for i, (name, standard) in enumerate(plan.variables.inputs.items()):  # Their nodes stand empty.
                polynomials[:, layout.nodes[name] - len(layout.observed), [0, 1 + i]] = standard
            mean = polynomials @ products[0]
            cov = polynomials @ (products - outer(products[0])) @ polynomials.mT + reduced.unexplained
        p, m = model.loadings.shape[-2:]
        reach = np.concatenate([model.loadings, np.broadcast_to(np.eye(m), (len(values), m, m))], 1)
        cov, mean = reach @ cov @ reach.mT, times(reach, mean)
        cov[:, :p, :p] += model.residual_cov
        mean[:, :p] += model.intercepts[..., 0]
        return Moments(cov, mean)

    @cached_property
    def jacobians(self) -> Array:
        """The derivatives of the means and variances by the moving slots, (2, G, n, k), given products."""
        layout, values = self._state.structure.layout, self._state.values
        result = np.zeros((2, *self.mean.shape, layout.moving))
        is_variance = (layout.ops == "~~") & (layout.target == layout.source) & (values > 0)
        units = np.where(is_variance, values, natural_units(layout, np.nan_to_num(diagonal(self.cov))))
        for block in self._plans:
            for slot in np.flatnonzero(self._state.structure.map.varies[block]).tolist():
                step = _STEP * units[block, slot] * (np.arange(values.shape[1]) == slot)
                cov, mean = self._of(block, values[block] + [step, -step])[:2]
                ends = np.array([mean, diagonal(cov)])
                result[:, block, :, slot] = (ends[:, 0] - ends[:, 1]) / (2 * step[slot])
        return result


def _reached(state: State, block: int, families: Mapping[str, Family]) -> tuple[Mask, Mask]:
    """Return the nodes (n,) that have no moments, and those that depend on a latent product."""
    structure, layout = state.structure, state.structure.layout
    roles, names = structure.table.roles[block], (*layout.observed, *layout.structural)
    network = path_network(structure, structure.map.varies[block] | (state.values[block] != 0))
    # The matrices take a product of observed variables for a covariate, even if a part is modelled.
    unsound = [
        name
        for name, parts in roles.products.items()
        if name in roles.observed and any(x in roles.observed and x not in roles.covariates for x in parts)
    ]
    sources = (name for name in (*families, *unsound) if name in network)
    undefined = {name for source in sources for name in nx.descendants(network, source)}
    for name, family in families.items():
        if not isinstance(family, Cumulative | Guessing):
            undefined |= {name, *(line.variable for line in family.lines(name))}
    curved = {name for x in roles.latent_products for name in (x, *nx.descendants(network, x))}
    return np.isin(names, list(undefined)), np.isin(names, list(curved))


def _basis_products(plan: Plan, sample: Sample, group: int, known: HigherMoments) -> Array:
    """E vv'. The axes are standard normal, and the covariates are distributed as in the sample."""
    inputs, at = plan.variables.inputs, [sample.variables.index(x) for x in plan.variables.inputs]
    powers = np.array([np.bincount(np.array(m, int), minlength=len(at) + len(plan.axes)) for m in plan.basis])
    orders = (powers[:, None] + powers)[..., len(at) :]
    of_axes = np.where(orders % 2, 0.0, special.factorial2(np.maximum(orders - 1, 1))).prod(-1)
    monomials = [tuple(i for i in monomial if i < len(at)) for monomial in plan.basis]
    origins, units = np.reshape(list(inputs.values()), (-1, 2)).T
    if max(map(len, monomials)) < 2:
        bordered = np.eye(len(at) + 1)
        bordered[1:, 1:] = sample.cov[group][np.ix_(at, at)] / outer(units)
        places = [1 + monomial[0] if monomial else 0 for monomial in monomials]
        return np.asarray(of_axes * bordered[np.ix_(places, places)])
    names = list(inputs)
    keys = [tuple(sorted(names[i] for i in a + b)) for a in monomials for b in monomials]
    if not known.keys() >= set(keys):
        if not sample.cases:  # Higher moments need the rows.
            return np.full(of_axes.shape, np.nan)
        cases = sample.cases[group]
        standard = (cases.values[at] + (cases.origin[at] - origins)[:, None]) / units[:, None]
        basis = basis_at(monomials, standard, {}, 1)[0, :, 0]
        weights = np.ones(basis.shape[1]) if cases.weights is None else cases.weights
        known |= dict(zip(keys, ((basis * weights) @ basis.T / weights.sum()).flat, strict=True)) | known
    return np.asarray(of_axes * np.reshape([known[key] for key in keys], of_axes.shape))


class LinkStandardizer(Standardizer):
    def __init__(self, state: State, sample: Sample, moments: NodeMoments) -> None:
        self._moments, layout, roles = moments, state.structure.layout, state.structure.table.roles
        parts = dict.fromkeys(
            x for each in roles for name in each.latent_products for x in each.products[name]
        )
        self._parts = {x: layout.nodes[x] for x in parts if x not in sample.part_moments}
        classes = len(roles) // len(sample.nobs)
        known = {x: (mean.repeat(classes), v.repeat(classes)) for x, (mean, v) in sample.part_moments.items()}
        known |= {x: (moments.mean[:, i], moments.cov[:, i, i]) for x, i in self._parts.items()}
        super().__init__(state, replace(sample, part_moments=known))
        self._powers[:, [slot for key, slot in layout.slots.items() if key[1:] == ("|", "g")]] = 0

    def total_variances(self) -> Array:
        return diagonal(self._moments.cov)

    def means(self) -> Array:
        return self._moments.mean

    def _total_jacobian(self) -> Array:
        return np.where(
            self._moments.is_curved[..., None], self._moments.jacobians[1], super()._total_jacobian()
        )

    def latent_only(self) -> Array:
        """A latent product goes by its latent parts' standard deviations."""
        values, layout = super().latent_only(), self._state.structure.layout
        for slot, parts in self._product_paths():
            if latent := [i for x in parts if x in layout.nodes and self._is_latent[i := layout.nodes[x]]]:
                ratio = self._variances[:, latent].prod(1) / self._variances[:, layout.source[slot]]
                values[:, slot] *= np.sqrt(ratio)
        return values

    def jacobian(self) -> Array:
        """Lower-order paths are given at the parts' means, which here depend on the parameters."""
        result = super().jacobian()
        for name, node in self._parts.items():
            mean, variance = self._sample.part_moments[name]
            step = _STEP * np.sqrt(variance)
            rise = self._with_mean(name, mean + step) - self._with_mean(name, mean - step)
            slope = rise / (2 * step[:, None])
            result = result + outer(np.nan_to_num(slope), self._moments.jacobians[0][:, node])
        return result

    def _with_mean(self, name: str, mean: Array) -> Array:
        moments = {**self._sample.part_moments, name: (mean, self._sample.part_moments[name][1])}
        moved = copy(self)
        moved._sample = replace(self._sample, part_moments=moments)
        return moved.values()
