"""Definitions and constraints, bound to the labelled rows of the parameter table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np

from semkit.algebra.dense import Array
from semkit.errors import ModelError
from semkit.messages import listing, suggestion
from semkit.syntax.expressions import CONSTANTS, Chain, Dual, Expression, degree, evaluate, names_in
from semkit.syntax.statements import Formula


@dataclass(frozen=True, slots=True)
class Formulas:
    """Functions of the r labelled parameters that the model's formulas use."""

    rows: dict[str, int]  # The table row of each label
    definitions: tuple[Formula, ...] = ()  # As written
    constraints: tuple[Formula, ...] = ()
    ordered: tuple[Formula, ...] = ()  # The definitions, each after those that it uses

    def evaluate(self, expressions: Sequence[Expression], values: Array) -> tuple[Array, Array]:
        """Return n expressions' values (..., n) and gradients (..., n, r) at the labels' values (..., r)."""
        *batch, size = values.shape
        unit = np.eye(size).reshape(size, size, *[1] * len(batch))
        scope = {label: Dual(values[..., i], unit[i]) for i, label in enumerate(self.rows)}
        for definition in self.ordered:
            scope[defined_name(definition)] = evaluate(definition.right, scope)
        results = np.empty((*batch, len(expressions)))
        gradients = np.empty((len(expressions), size, *batch))
        for i, expression in enumerate(expressions):
            results[..., i], gradients[i] = evaluate(expression, scope)
        return results, np.moveaxis(gradients, (0, 1), (-2, -1))

    def is_linear(self, constraint: Formula) -> bool:
        degrees = dict.fromkeys(self.rows, 1)
        for definition in self.ordered:
            degrees[defined_name(definition)] = degree(definition.right, degrees)
        return degree(slack(constraint), degrees) < 2


def defined_name(definition: Formula) -> str:
    return definition.lhs.strip("`")


def slack(constraint: Formula) -> Expression:
    """Return the expression that an equality holds at 0, or an inequality at 0 or above."""
    sides = (constraint.left, constraint.right)
    return Chain(sides[::-1] if constraint.op == "<" else sides, ("-",), constraint.left.offset)


def bind(formulas: Sequence[Formula], labels: Mapping[str, int]) -> Formulas:
    """Check every name in the formulas against the labels, given with their rows."""
    definitions: dict[str, Formula] = {}
    for formula in formulas:
        if formula.op == ":=":
            name = defined_name(formula)
            if name in labels or name in definitions:
                taken = "a label" if name in labels else "defined"
                raise ModelError(f"Model line {formula.line}: {name!r} is already {taken}. Rename one.")
            definitions[name] = formula
    rows: dict[str, int] = {}
    for formula in formulas:
        for name in names_in(formula.left) + names_in(formula.right):
            if name in labels:
                rows[name] = labels[name]
            elif name not in definitions and name not in CONSTANTS:
                advice = suggestion(name, [*labels, *definitions], f"Label a parameter, as in y ~ {name}*x.")
                raise ModelError(
                    f"Model line {formula.line}: {formula} uses {name!r}, which is neither a label nor "
                    f"defined with :=. {advice}"
                )
    constraints = tuple(formula for formula in formulas if formula.op != ":=")
    return Formulas(rows, tuple(definitions.values()), constraints, _in_order_of_use(definitions))


def _in_order_of_use(definitions: dict[str, Formula]) -> tuple[Formula, ...]:
    if not definitions:
        return ()
    uses: nx.DiGraph[str] = nx.DiGraph()
    uses.add_nodes_from(definitions)
    for name, definition in definitions.items():
        uses.add_edges_from((used, name) for used in names_in(definition.right) if used in definitions)
    try:
        return tuple(definitions[name] for name in nx.topological_sort(uses))
    except nx.NetworkXUnfeasible:
        circle = [name for name, *_ in nx.find_cycle(uses)]
        raise ModelError(
            f"Model line {definitions[circle[0]].line}: the definition of {listing(circle)} is circular. "
            "Define each from labels or from other definitions."
        ) from None
