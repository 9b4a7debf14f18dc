"""The plan of a likelihood: its reduced form, its terms, and the tree of integrals that they sit in.

Which coefficients are zero, and which are constant, is read off the reduced form at arbitrary values.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import networkx as nx
import numpy as np

from semkit.algebra import tape
from semkit.algebra.dense import Array, Index, Mask, any_along, where_true
from semkit.lisrel.moments import Pairs
from semkit.lisrel.structure import Structure
from semkit.marginal.families import MEMBERSHIP, Family, Line
from semkit.marginal.likelihood.axes import NEGLIGIBLE, choose_axes, elimination_paths
from semkit.marginal.likelihood.reduced import (
    Formula,
    Monomial,
    Places,
    Product,
    Reduced,
    Standard,
    Wiring,
    structural_cov,
)


@dataclass(frozen=True, slots=True, eq=False)
class Linked:
    """J linked variables of one family. Each has r own entries: its lines on the basis, then its shapes."""

    family: Family
    names: tuple[str, ...]
    basis: tuple[Monomial, ...]
    lines: int
    own: Index  # (J, r), places in the flat form
    scored: Index  # Those of the J·r that depend on the parameters
    slots: Index  # The moving slots that they depend on

    def slope_ranges(self, flat: Array) -> Array:
        """The range of each coefficient over a variable's lines and 0, (B, J, b)."""
        lines = flat[:, self.own[:, : self.lines * len(self.basis)]]
        lines = lines.reshape(len(flat), len(self.own), self.lines, len(self.basis))
        return np.asarray(np.maximum(lines.max(2), 0) - np.minimum(lines.min(2), 0))


@dataclass(frozen=True, slots=True, eq=False)
class Normal:
    """p normal variables. Pairs index the variables, then the basis, as lisrel.moments describes."""

    names: tuple[str, ...]
    basis: tuple[Monomial, ...]
    means: Index  # (p, b), places in the flat form
    covariance: Index  # (p, p)
    pairs: Pairs  # The entries that depend on the parameters
    own: Index  # (1, r), their places
    has_axes: bool
    related: tuple[Index, Index]  # The pairs i <= j among variables and basis whose products are needed


Term = Linked | Normal


class Branch(NamedTuple):
    """An integral over the last axis of `path`. Given the path, its terms and children are independent."""

    path: tuple[int, ...]
    terms: tuple[Term, ...]
    children: tuple[Branch, ...]

    def walk(self) -> Iterator[Branch]:
        yield self
        for child in self.children:
            yield from child.walk()


class Variables(NamedTuple):
    """The part that each observed variable plays for one set of rows."""

    linked: Mapping[str, Family]
    normal: Mapping[str, float]  # With their origins
    inputs: Mapping[str, Standard]
    incomplete: Collection[str]


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    variables: Variables
    formula: Formula
    places: Places
    basis: tuple[Monomial, ...]
    axes: tuple[str, ...]
    root: Branch
    moves: Mask  # (R,), which entries of the flat form depend on the parameters

    @property
    def terms(self) -> list[Term]:
        return [term for branch in self.root.walk() for term in branch.terms]

    @property
    def depth(self) -> int:
        """The most axes that are integrated at a time."""
        return max(len(branch.path) for branch in self.root.walk())


def plan_of(structure: Structure, blocks: slice, variables: Variables) -> Plan:
    """`blocks` are the classes of one group, or the group alone."""
    layout, mapping, roles = structure.layout, structure.map, structure.table.roles[blocks][0]
    present = mapping.varies[blocks] | (mapping.offset[blocks] != 0)
    # Large variances and small covariances keep the arbitrary matrices positive definite.
    is_cov = layout.ops == "~~"
    typical = np.where(is_cov, np.where(layout.target == layout.source, 2.0, 0.02), 0.6)
    values = present * typical * np.random.default_rng(0).uniform(0.5, 1, present.shape)
    lines = [line for name, family in variables.linked.items() for line in family.lines(name)]
    products = {name: parts for name, parts in roles.products.items() if name in roles.latent}
    errorless = {*(line.variable for line in lines), *variables.linked, *roles.covariates, *products}
    wiring = Wiring(
        layout,
        present=any_along(present, 0),
        varies=any_along(mapping.varies[blocks], 0),
        inputs=variables.inputs,
        errorless=frozenset(errorless & layout.nodes.keys()),
    )
    formula, basis = _formula(wiring, values, lines, variables.normal, products, roles.latent)
    reduced, places = Reduced(formula, values), formula.places(len(layout.slots))
    depends = (np.abs(reduced.jacobian) > NEGLIGIBLE).any(0) & wiring.varies[: layout.moving]
    pattern = _Pattern(basis, len(variables.inputs), any_along(np.abs(reduced.flat) > NEGLIGIBLE, 0), depends)
    root = _tree(pattern, places, variables, layout.slots, len(formula.axes))
    axes = tuple(layout.structural[node] for node in formula.axes)
    return Plan(variables, formula, places, basis, axes, root, any_along(depends, 1))


def _formula(
    wiring: Wiring,
    values: Array,
    lines: Sequence[Line],
    normal: Mapping[str, float],
    products: Mapping[str, tuple[str, ...]],
    latent: Collection[str],
) -> tuple[Formula, tuple[Monomial, ...]]:
    structural, inputs = wiring.layout.structural, len(wiring.inputs)
    effects, cov = structural_cov(wiring, values)
    slots, nodes = tape.variables(values, 0), np.eye(len(structural), dtype=bool)
    needs = [*(wiring.loadings(lines)(slots).value != 0).any(0)]
    for parts in products.values():
        needs.append(nodes[[wiring.node(part) for part in parts if part not in wiring.inputs]].any(0))
    is_latent = np.array([name in latent for name in structural], dtype=bool)
    is_errorless = np.array([name in wiring.errorless for name in structural], dtype=bool)
    parents = any_along(wiring.paths()(slots).value != 0, 0) & ~nodes & is_errorless[:, None]
    wanted = np.array(needs, bool).reshape(len(needs), len(structural))
    axes = choose_axes(cov, effects, wanted, is_latent, parents)
    driven = any_along(np.abs(effects @ wiring.drive(1 + inputs)(slots).value) > NEGLIGIBLE, 0)[:, 1:]
    supports = [{(), *((i,) for i in where_true(row))} for row in np.hstack([driven, axes.reach])]
    reaches = any_along(np.abs(effects) > NEGLIGIBLE, 0)
    basis, multiplied = _multiplied(wiring, products, supports, reaches, inputs + len(axes.nodes))
    means = [Line(name) for name in normal]
    origins = np.array([0.0] * len(lines) + list(normal.values()))
    observed = wiring.layout.observed
    formula = Formula(
        moving=wiring.layout.moving,
        paths=wiring.paths(),
        drive=wiring.drive(len(basis)),
        disturbances=wiring.covariances(range(len(structural))),
        loadings=wiring.loadings([*lines, *means]),
        constants=wiring.constants([*lines, *means], origins, len(basis)),
        normal_loadings=wiring.loadings(means),
        residuals=wiring.covariances([observed.index(name) - len(observed) for name in normal]),
        axes=axes.nodes,
        first_axis=1 + inputs,
        idle=axes.idle,
        products=multiplied,
    )
    return formula, basis


def _multiplied(
    wiring: Wiring,
    products: Mapping[str, tuple[str, ...]],
    supports: list[set[Monomial]],
    reaches: Mask,
    count: int,
) -> tuple[tuple[Monomial, ...], tuple[Product, ...]]:
    """Return the basis, and the products in an order in which each needs only those before it."""
    inputs = list(wiring.inputs)
    basis = dict.fromkeys([(), *((i,) for i in range(count))])
    steps: dict[str, list[list[tuple[Monomial, Monomial]]]] = {}
    nodes = [wiring.node(name) for name in products]

    def causes(name: str) -> int:
        parts = [wiring.node(part) for part in products[name] if part not in inputs]
        return int(reaches[np.ix_(parts, nodes)].any(0).sum())

    for name in sorted(products, key=causes):
        first, *others = (
            {(), (inputs.index(part),)} if part in inputs else supports[wiring.node(part)]
            for part in products[name]
        )
        for other in others:
            steps.setdefault(name, []).append(pairs := list(product(first, other)))
            first = {tuple(sorted(a + b)) for a, b in pairs}
            basis |= dict.fromkeys(sorted(first))
        for node in where_true(reaches[:, wiring.node(name)]):
            supports[node] = supports[node] | first
    at, size = {monomial: i for i, monomial in enumerate(basis)}, len(basis)

    def table(pairs: list[tuple[Monomial, Monomial]]) -> Array:
        result = np.zeros((size * size, size))
        for a, b in pairs:
            result[at[a] * size + at[b], at[tuple(sorted(a + b))]] = 1.0
        return result

    return tuple(basis), tuple(
        Product(
            wiring.node(name),
            tuple(wiring.input_row(x, size) if x in inputs else wiring.node(x) for x in products[name]),
            tuple(map(table, pairs)),
        )
        for name, pairs in steps.items()
    )


class _Pattern(NamedTuple):
    """Which entries of the flat form are not zero, and which moving slots they depend on."""

    basis: tuple[Monomial, ...]
    inputs: int
    nonzero: Mask  # (R,)
    depends: Mask  # (R, k)

    def columns(self, lines: Index) -> list[int]:
        """The monomials that these rows of places use, always with the constant."""
        return [0, *(i + 1 for i in where_true(any_along(self.nonzero[lines[:, 1:]], 0)))]

    def axes(self, lines: Index) -> set[int]:
        return {
            i - self.inputs for column in self.columns(lines) for i in self.basis[column] if i >= self.inputs
        }

    def uses_inputs(self, lines: Index) -> bool:
        return any(i < self.inputs for column in self.columns(lines) for i in self.basis[column])


def _tree(
    pattern: _Pattern,
    places: Places,
    variables: Variables,
    slots: Mapping[tuple[str, str, str], int],
    count: int,
) -> Branch:
    """Put each variable in the innermost integral that it needs, and join those that can run together."""
    lines, start = {}, 0
    for name, family in variables.linked.items():
        lines[name] = places.lines[start : (start := start + len(family.lines(name)))]
    means, names = places.lines[start:], list(variables.normal)
    covarying = nx.from_numpy_array(pattern.nonzero[places.covariance])
    related = [sorted(part) for part in nx.connected_components(covarying)]
    sets = [pattern.axes(rows) for rows in (*lines.values(), *(means[part] for part in related))]
    paths = elimination_paths(sets, count)
    homes = [paths[max(axes)] if axes else () for axes in sets]
    linked: dict[tuple[tuple[int, ...], Family, bool, bool], list[str]] = {}
    for (name, family), home in zip(variables.linked.items(), homes, strict=False):
        kind = home, family, pattern.uses_inputs(lines[name]), name == MEMBERSHIP
        linked.setdefault(kind, []).append(name)
    normal: dict[tuple[tuple[int, ...], int], list[int]] = {}
    for part, home in zip(related, homes[len(lines) :], strict=True):
        # Apart, variables with gaps have few patterns each.
        apart = part[0] if any(names[i] in variables.incomplete for i in part) else -1
        normal.setdefault((home, apart), []).extend(part)
    terms: list[tuple[tuple[int, ...], Term]] = [
        (home, _linked(pattern, family, {name: lines[name] for name in members}, slots))
        for (home, family, *_), members in linked.items()
    ]
    for (home, _), at in normal.items():
        covariance = places.covariance[np.ix_(at, at)]
        terms.append((home, _normal(pattern, [names[i] for i in at], means[at], covariance)))
    return _nested(terms)


def _nested(terms: Sequence[tuple[tuple[int, ...], Term]]) -> Branch:
    """Return the root of the tree that has each term at the end of its path."""
    used = {home[: i + 1] for home, _ in terms for i in range(len(home))}

    def branch(path: tuple[int, ...]) -> Branch:
        children = (branch(child) for child in sorted(used) if child[:-1] == path)
        return Branch(path, tuple(term for home, term in terms if home == path), tuple(children))

    return branch(())


def _linked(
    pattern: _Pattern, family: Family, lines: Mapping[str, Index], slots: Mapping[tuple[str, str, str], int]
) -> Linked:
    columns = pattern.columns(np.concatenate(list(lines.values())))
    shapes = {name: [slots[key] for key in family.shapes(name)] for name in lines}
    own = np.array([[*rows[:, columns].flat, *shapes[name]] for name, rows in lines.items()])
    depends = pattern.depends[own.ravel()]
    return Linked(
        family,
        names=tuple(lines),
        basis=tuple(pattern.basis[i] for i in columns),
        lines=len(next(iter(lines.values()))),
        own=own,
        scored=np.flatnonzero(depends.any(1)),
        slots=np.flatnonzero(depends.any(0)),
    )


def _normal(pattern: _Pattern, names: Sequence[str], means: Index, covariance: Index) -> Normal:
    columns = pattern.columns(means)
    both = np.hstack([covariance, means[:, columns]])
    a, b = np.nonzero(np.triu(pattern.depends[both].any(-1)))
    related = np.ones((both.shape[1], both.shape[1]), dtype=bool)
    if not (pattern.nonzero[covariance] & ~np.eye(len(names), dtype=bool)).any():
        related[: len(names), : len(names)] = np.eye(len(names), dtype=bool)
    first, second = np.nonzero(np.triu(related))
    return Normal(
        names=tuple(names),
        basis=tuple(pattern.basis[i] for i in columns),
        means=means[:, columns],
        covariance=covariance,
        pairs=Pairs(a, b, np.where(a == b, 0.5, 1.0)),
        own=both[a, b][None],
        has_axes=bool(pattern.axes(means)),
        related=(first, second),
    )
