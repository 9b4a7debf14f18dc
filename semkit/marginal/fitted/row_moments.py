"""The means and covariances of the observed values, given each row's covariates, under links and products."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array
from semkit.data.sample import Cases
from semkit.errors import ModelError
from semkit.inference.row_residuals import RowMoments
from semkit.lisrel.structure import State
from semkit.marginal.families import MEMBERSHIP, Family, Nominal
from semkit.marginal.fitted.model import FittedModel
from semkit.marginal.fitted.nodes import nodes_for
from semkit.marginal.fitted.targets import alone, count_moments, probabilities
from semkit.marginal.likelihood.plan import Linked, Plan
from semkit.marginal.likelihood.reduced import Reduced
from semkit.marginal.likelihood.rules import basis_at
from semkit.messages import listing

_CHUNK = 2**19  # Numbers in the means at the nodes

# By name: the variable, and for a category of a nominal one its code. Others count as they are.
type Features = dict[str, tuple[str, int | None]]


def features_of(names: Iterable[str], families: Mapping[str, Family]) -> Features:
    features: Features = {}
    for name in names:
        if isinstance(family := families.get(name), Nominal):
            features |= {line.variable: (name, k) for k, line in enumerate(family.lines(name), start=1)}
        else:
            features[name] = name, None
    return features


class GivenAxes(NamedTuple):
    """f features of n rows, in C classes at Q nodes."""

    shares: Array  # (n, C, Q), of the classes
    means: Array  # (n, C, f, Q)
    variances: Array  # (n, C, f, Q), of the linked features
    normal_cov: Array  # (C, f, f)
    siblings: Array  # (f, f), 1 for two categories of one variable

    def within(self, weights: Array) -> Array:
        """The covariances given the axes, summed over nodes with weights (n, C, Q) to (n, C, f, f)."""
        result = weights.sum(-1)[..., None, None] * self.normal_cov
        result += (self.variances @ weights[..., None]) * np.eye(len(self.siblings))
        if self.siblings.any():
            result -= (self.means * weights[:, :, None]) @ self.means.mT * self.siblings
        return np.asarray(result)


def given_axes(
    state: State, blocks: slice, plan: Plan, reduced: Reduced, features: Features, inputs: Array, axes: Array
) -> GivenAxes:
    """`inputs` are (x, n) and `axes` (d, Q)."""
    layout, flat, count, nodes = state.structure.layout, reduced.flat, inputs.shape[1], axes.shape[1]
    owners, at_nodes = [name for name, _ in features.values()], dict(enumerate(axes[:, None, :, None]))

    def basis(monomials: Sequence[tuple[int, ...]]) -> Array:
        return np.broadcast_to(
            basis_at(monomials, inputs, at_nodes, nodes), (1, len(monomials), nodes, count)
        )

    means, variances = np.zeros((2, len(flat), len(owners), nodes, count))
    shares, normal_cov = np.ones((len(flat), nodes, count)), np.zeros((len(flat), len(owners), len(owners)))
    if normal := [i for i, name in enumerate(owners) if name not in plan.variables.linked]:
        model, at = layout.matrices(state.values[blocks]), [layout.observed.index(owners[i]) for i in normal]
        loadings = model.loadings[:, at]
        means[:, normal] = np.tensordot(loadings @ reduced.structural, basis(plan.basis)[0], 1)
        means[:, normal] += model.intercepts[:, at, None]
        own = loadings @ reduced.unexplained @ loadings.mT + model.residual_cov[:, at][..., at]
        normal_cov[:, *np.ix_(normal, normal)] = own
    for term in (term for term in plan.terms if isinstance(term, Linked)):
        on = basis(term.basis)
        for name in term.names:
            at = [i for i, owner in enumerate(owners) if owner == name]
            if not term.family.categories:
                means[:, at], variances[:, at] = count_moments(alone(term, name), flat, on)
                continue
            chances = probabilities(alone(term, name), flat, on)
            if name == MEMBERSHIP:  # Its logits are alike in all classes.
                shares = chances[0]
                continue
            codes = np.arange(term.family.categories)
            scores = np.eye(len(codes))[1:] if isinstance(term.family, Nominal) else codes[None]
            means[:, at], squares = (np.einsum("fk,bkqn->bfqn", x, chances) for x in (scores, scores**2))
            variances[:, at] = squares - means[:, at] ** 2
    siblings = np.equal.outer(owners, owners) - np.eye(len(owners))
    shares, means, variances = (np.moveaxis(x, -1, 0) for x in (shares, means, variances))
    return GivenAxes(shares, means, variances, normal_cov, siblings)


@dataclass(frozen=True, eq=False)
class LinkedRows:
    """The RowModel of a fit by marginal ML."""

    model: FittedModel
    noise: float

    @cached_property
    def _families(self) -> Mapping[str, Family]:
        return self.model.frozen.families

    @cached_property
    def _features(self) -> Features:
        return features_of(self.model.frozen.sample.variables, self._families)

    @property
    def names(self) -> list[str]:
        return list(self._features)

    def _modelled(self, group: int) -> Features:
        covariates = self.model.frozen.roles(group).covariates
        return {name: each for name, each in self._features.items() if name not in covariates}

    def reference(self) -> list[Cases]:
        return self.model.drawn(self.model.point.objective.depth)

    def scores(self, group: int, cases: Cases) -> Array:
        frozen, none = self.model.frozen, cases.part(0, 0)
        rows = [cases if g == group else none for g in range(frozen.groups)]
        return self.model.roughly_on(frozen.structure, rows)(self.model.point.theta).row_scores()

    def moments(self, group: int, cases: Cases) -> RowMoments:
        columns = dict(
            zip(self.model.frozen.sample.variables, cases.values + cases.origin[:, None], strict=True)
        )
        values = np.column_stack(
            [
                columns[y] if k is None else (columns[y] == k) + 0 * columns[y]
                for y, k in self._features.values()
            ]
        )
        own = [self.names.index(name) for name in self._modelled(group)]
        modelled_mean, modelled_cov = self._implied(group, cases)
        mean, cov = values.copy(), np.zeros((len(modelled_cov), *2 * values.shape[1:]))
        mean[:, own], cov[:, *np.ix_(own, own)] = modelled_mean, modelled_cov
        return RowMoments(values, mean, cov)

    def _implied(self, group: int, cases: Cases) -> tuple[Array, Array]:
        """Return the modelled features' means (n or 1, f) and covariances (n or 1, f, f)."""
        frozen, features = self.model.frozen, self._modelled(group)
        plan, reduced, (axes, weights) = self._plans[group]
        columns = dict(zip(frozen.sample.variables, cases.values + cases.origin[:, None], strict=True))
        inputs = [(columns[x] - origin) / unit for x, (origin, unit) in plan.variables.inputs.items()]
        distinct, rows = np.unique(inputs, axis=1, return_inverse=True) if inputs else (np.zeros((0, 1)), [0])
        step = max(1, _CHUNK // (len(weights) * len(features) * frozen.classes))
        means, covs = [], []
        for start in range(0, distinct.shape[1], step):
            own = distinct[:, start : start + step]
            given = given_axes(
                self.model.point.state, frozen.blocks(group), plan, reduced, features, own, axes
            )
            shares = given.shares * weights
            means.append((given.means @ shares[..., None]).sum(1)[..., 0])
            centred = given.means - means[-1][:, None, :, None]
            covs.append(((centred * shares[:, :, None]) @ centred.mT + given.within(shares)).sum(1))
        return np.concatenate(means)[rows], np.concatenate(covs)[rows]

    @cached_property
    def _plans(self) -> list[tuple[Plan, Reduced, tuple[Array, Array]]]:
        """Only covariates are given, so a normal mediator is integrated over like a factor."""
        frozen, result = self.model.frozen, []
        for group in range(frozen.groups):
            roles = frozen.roles(group)
            modelled = [y for y in frozen.sample.variables if y not in roles.covariates]
            products = (
                x for x in roles.covariates if not set(roles.products.get(x, ())).isdisjoint(modelled)
            )
            if acting := [*(y for y in frozen.carried(group) if y in frozen.families), *products]:
                raise ModelError(
                    f"Residuals need the implied moments, and there are none where {listing(acting)} is "
                    "modelled and also acts by its observed value. See modification_indices()."
                )
            plan = frozen.plan(group, absent=[y for y in modelled if y not in frozen.families])
            reduced = Reduced(plan.formula, frozen.values[frozen.blocks(group)])
            result.append((plan, reduced, nodes_for(plan, reduced.flat, order=2)))
        return result
