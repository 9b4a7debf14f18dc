"""The probabilities of the categories within each class."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array
from semkit.errors import ModelError
from semkit.marginal.analysis import MarginalAnalysis
from semkit.marginal.likelihood.linked import LinkedAt
from semkit.marginal.likelihood.plan import Linked
from semkit.marginal.likelihood.rules import Rule, basis_at, gauss_hermite

_POINTS = (1, 61, 31, 15, 9, 6, 5, 4, 4)  # On an axis, by the number of axes


def item_probabilities(analysis: MarginalAnalysis) -> pd.DataFrame:
    """Averaged over a class's factors, and at the means of any covariates that act on the item."""
    if not analysis.sample.categories:
        raise ModelError("The mixture has no categorical items. For means, see estimates().")
    point = analysis.solution.point
    plan, reduced = point.objective.strata[0].plan, point.reduced[0]
    inputs = np.zeros((len(plan.variables.inputs), 1))
    rule = Rule.shared([gauss_hermite(_POINTS[plan.depth])] * len(plan.axes))
    found: dict[str, tuple[Array, Array]] = {}
    for branch in plan.root.walk():
        axes = rule.nodes(branch.path, slice(None)).axes
        weights: Array = np.ones(1)
        for axis in branch.path:
            weights = np.kron(weights, np.exp(rule.points[axis].log_weights))
        for term in branch.terms:
            if isinstance(term, Linked) and term.names[0] in analysis.sample.categories:
                basis = basis_at(term.basis, inputs, axes, len(weights))
                with np.errstate(all="ignore"):
                    table = LinkedAt.every_category(term, reduced.flat, basis)
                    shares = np.exp(table.density.log) * weights[:, None]
                    errors = _errors(analysis, term, table, shares)
                found |= {name: (shares.sum(2)[:, j], errors[:, j]) for j, name in enumerate(term.names)}
    rows = [
        (block + 1, name, _plain(label), found[name][0][block, k], found[name][1][block, k])
        for block in range(len(analysis.table.roles))
        for name, labels in analysis.sample.categories.items()
        for k, label in enumerate(labels)
    ]
    return pd.DataFrame(rows, columns=["latent_class", "item", "category", "probability", "se"])


def _errors(analysis: MarginalAnalysis, term: Linked, table: LinkedAt, shares: Array) -> Array:
    """Delta-method errors (C, J, K), given each node's share of each probability, (C, J, Q, K)."""
    if analysis.covariance is None:
        return np.full(shares.sum(2).shape, np.nan)
    jacobian = analysis.solution.point.reduced[0].jacobian[:, term.own]  # (C, J, r, k)
    among_slots = analysis.state.push_square(analysis.covariance.local())[:, None]
    by_own = np.stack([table.gradient(shares * mark) for mark in np.eye(shares.shape[-1])], 2)
    gradients = by_own @ jacobian
    return np.asarray(np.sqrt(np.maximum((gradients @ among_slots * gradients).sum(-1), 0)))


def _plain(label: Hashable) -> Hashable:
    return int(label) if isinstance(label, float) and label.is_integer() else label
