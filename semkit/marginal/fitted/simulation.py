"""Rows drawn from a model with links, latent products or classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Index
from semkit.errors import DataError
from semkit.marginal.families import NegativeBinomial
from semkit.marginal.fitted.frozen import Frozen
from semkit.marginal.fitted.targets import alone, count_moments, probabilities
from semkit.marginal.likelihood.plan import Linked, Plan
from semkit.marginal.likelihood.reduced import Reduced
from semkit.marginal.likelihood.rules import basis_at


def simulated(
    model: Frozen, sizes: Sequence[int], column: str, generator: np.random.Generator
) -> pd.DataFrame:
    """`column` is to hold the groups. Covariates are drawn from the fitted rows of each group."""
    sample, products = model.sample, model.roles(0).products
    parts = [
        drawn_given(model, group, _covariates(model, group, size, generator), size, generator)
        for group, size in enumerate(sizes)
    ]
    columns: dict[str, Any] = {}
    for name in sample.variables:
        values = np.concatenate([part[name] for part in parts])
        if name in sample.categories:
            labels = pd.Index([*sample.categories[name]])
            columns[name] = pd.Categorical.from_codes(values.astype(int), labels, ordered=True)
        elif name not in products or not set(products[name]) <= set(sample.variables):
            columns[name] = values.astype(int) if name in model.families else values
    if sample.groups:
        columns[column] = pd.Index([*sample.groups]).repeat(list(sizes))
    return pd.DataFrame(columns)


def drawn_like(model: Frozen, group: int, rows: Index, generator: np.random.Generator) -> dict[str, Array]:
    """Return every variable's values or codes, (n,), for rows with the covariates of these fitted ones."""
    return drawn_given(model, group, _covariates_at(model, group, rows), len(rows), generator)


def drawn_given(
    model: Frozen, group: int, covariates: dict[str, Array], size: int, generator: np.random.Generator
) -> dict[str, Array]:
    """Return every variable's values or codes, (size,), for rows with these covariates."""
    plan, roles = model.plan(group), model.roles(group)
    flat = Reduced(plan.formula, model.values[model.blocks(group)]).flat
    values = dict.fromkeys(model.sample.variables, np.zeros(size)) | covariates
    axes = dict(enumerate(generator.standard_normal((len(plan.axes), 1, 1, size))))
    seed = int(generator.integers(2**63))
    # An observed predictor acts by its value. Each round has the same luck, and settles at least one more.
    for _ in range(1 + len(plan.variables.inputs) - len(roles.covariates) + len(roles.products)):
        inputs = [(values[x] - origin) / unit for x, (origin, unit) in plan.variables.inputs.items()]
        values |= _responses(plan, flat, np.reshape(inputs, (-1, size)), axes, seed, model.sample.variables)
        for name, parts in roles.products.items():
            if name in values and all(part in values for part in parts):
                values[name] = np.prod([_as_read(model, part, values[part]) for part in parts], axis=0)
    return values


def _as_read(model: Frozen, name: str, values: Array) -> Array:
    """A product of observed variables is of their columns, which hold labels and not codes."""
    labels = model.sample.categories.get(name)
    return values if labels is None else np.array(labels, dtype=float)[values.astype(int)]


def _covariates(model: Frozen, group: int, size: int, generator: np.random.Generator) -> dict[str, Array]:
    sample = model.sample
    if not model.roles(group).covariates:
        return {}
    if not sample.cases:
        raise DataError("Covariates are drawn from the fitted rows, and this fit holds none. Fit it again.")
    cases = sample.cases[group]
    shares = None if cases.weights is None else cases.weights / cases.weights.sum()
    return _covariates_at(model, group, generator.choice(cases.values.shape[1], size, p=shares))


def _covariates_at(model: Frozen, group: int, rows: Index) -> dict[str, Array]:
    sample, names = model.sample, model.roles(group).covariates
    cases = sample.cases[group]
    return {x: cases.values[i, rows] + cases.origin[i] for i, x in enumerate(sample.variables) if x in names}


def _responses(
    plan: Plan, flat: Array, inputs: Array, axes: dict[int, Array], seed: int, observed: Sequence[str]
) -> dict[str, Array]:
    """Draw every modelled variable in each of the C classes, and keep each row's own."""
    drawn: dict[str, Array] = {}
    size = inputs.shape[1]
    streams = iter(np.random.default_rng(seed).spawn(len(observed) + 1))
    for term in plan.terms:
        basis = np.broadcast_to(basis_at(term.basis, inputs, axes, 1), (1, len(term.basis), 1, size))
        if isinstance(term, Linked):
            drawn |= {name: _linked(alone(term, name), flat, basis, next(streams)) for name in term.names}
            continue
        standard = next(streams).standard_normal((len(term.names), size))
        errors = np.linalg.cholesky(flat[:, term.covariance]) @ standard
        normal = flat[:, term.means] @ basis[:, :, 0] + errors
        drawn |= {name: normal[:, i] + plan.variables.normal[name] for i, name in enumerate(term.names)}
    # Membership is the one linked variable that is not observed. Its logits are alike in all classes.
    hidden = [drawn.pop(name)[0] for name in list(drawn) if name not in observed]
    classes: Index = (hidden[0] if hidden else np.zeros(size)).astype(np.intp)
    return {name: values[classes, np.arange(size)] for name, values in drawn.items()}


def _linked(term: Linked, flat: Array, basis: Array, generator: np.random.Generator) -> Array:
    """Return one variable's codes or counts, (C, n)."""
    if term.family.categories:
        below = probabilities(term, flat, basis)[:, :-1, 0].cumsum(1)
        return np.asarray(1.0 * (generator.random(basis.shape[-1]) > below).sum(1))
    rate = count_moments(term, flat, basis)[0][:, 0, 0]
    if isinstance(term.family, NegativeBinomial):
        dispersion = flat[:, term.own[0, -1:]]
        rate = rate * generator.gamma(1 / dispersion, dispersion, rate.shape)
    return np.asarray(1.0 * generator.poisson(np.minimum(rate, 1e15)))
