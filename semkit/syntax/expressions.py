"""Arithmetic expressions as parse trees: their values, gradients and linear forms."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import special


@dataclass(slots=True)
class Number:
    value: float
    offset: int  # Every node knows where it starts in the model text.


@dataclass(slots=True)
class Name:
    name: str
    offset: int


@dataclass(slots=True)
class Text:
    text: str
    offset: int


@dataclass(slots=True)
class Call:
    """A function call. A sign is the function '-' or '+', and brackets are the function '('."""

    function: str
    arguments: tuple[Expression, ...]
    offset: int


@dataclass(slots=True)
class Chain:
    """Operands joined by operators of one precedence, kept flat so that long sums need no recursion."""

    operands: tuple[Expression, ...]
    operators: tuple[str, ...]
    offset: int


Expression = Number | Name | Text | Call | Chain


class Dual(NamedTuple):
    """A value (...) with its gradient (r, ...) over r parameters. A constant's gradient is 0."""

    value: Any
    gradient: Any = 0.0


def _density(x: Any) -> Any:
    return np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


# R's name for each function, the function and its derivative.
FUNCTIONS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "(": (np.positive, np.ones_like),
    "+": (np.positive, np.ones_like),
    "-": (np.negative, lambda x: -np.ones_like(x)),
    "abs": (np.abs, np.sign),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "exp": (np.exp, np.exp),
    "log": (np.log, np.reciprocal),
    "log2": (np.log2, lambda x: 1 / (x * math.log(2))),
    "log10": (np.log10, lambda x: 1 / (x * math.log(10))),
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda x: -np.sin(x)),
    "tan": (np.tan, lambda x: np.cos(x) ** -2),
    "asin": (np.arcsin, lambda x: (1 - x * x) ** -0.5),
    "acos": (np.arccos, lambda x: -((1 - x * x) ** -0.5)),
    "atan": (np.arctan, lambda x: 1 / (1 + x * x)),
    "sinh": (np.sinh, np.cosh),
    "cosh": (np.cosh, np.sinh),
    "tanh": (np.tanh, lambda x: np.cosh(x) ** -2),
    "atanh": (np.arctanh, lambda x: 1 / (1 - x * x)),
    "dnorm": (_density, lambda x: -x * _density(x)),
    "pnorm": (special.ndtr, _density),
    "qnorm": (special.ndtri, lambda x: 1 / _density(special.ndtri(x))),
    "plogis": (special.expit, lambda x: special.expit(x) * special.expit(-x)),
    "qlogis": (special.logit, lambda x: 1 / (x * (1 - x))),
}
REDUCTIONS = ("sum", "prod", "min", "max")
CONSTANTS = {"pi": math.pi, "Inf": math.inf}


def walk(expression: Expression) -> Iterator[Expression]:
    """Yield every node of the tree."""
    pending = [expression]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Call):
            pending.extend(reversed(node.arguments))
        elif isinstance(node, Chain):
            pending.extend(reversed(node.operands))


def names_in(expression: Expression) -> list[str]:
    return [node.name for node in walk(expression) if isinstance(node, Name)]


def evaluate(expression: Expression, scope: Mapping[str, Dual]) -> Dual:
    """Return the value and gradient by forward differentiation; NaN outside a function's domain."""
    with np.errstate(all="ignore"):
        return _evaluate(expression, scope)


def _evaluate(node: Expression, scope: Mapping[str, Dual]) -> Dual:
    match node:
        case Number(value):
            return Dual(np.float64(value))
        case Name(name):
            return scope[name] if name in scope else Dual(np.float64(CONSTANTS[name]))
        case Call(function, arguments) if function in REDUCTIONS:
            values = (_evaluate(argument, scope) for argument in arguments)
            return reduce(lambda x, y: _combine(function, x, y), values)
        case Call(function, (argument,)):
            inner = _evaluate(argument, scope)
            apply, slope = FUNCTIONS[function]
            return Dual(apply(inner.value), _chain_rule(slope(inner.value), inner))
        case Chain(operands, operators):
            result = _evaluate(operands[0], scope)
            for operator, operand in zip(operators, operands[1:], strict=True):
                result = _combine(operator, result, _evaluate(operand, scope))
            return result
    raise AssertionError(f"the parser let a non-arithmetic node through: {node}")


def _chain_rule(slope: Any, inner: Dual) -> Any:
    # A parameter that does not move the argument contributes 0, even where the slope is undefined.
    return np.where(inner.gradient == 0, 0.0, slope * inner.gradient)


def _combine(operator: str, x: Dual, y: Dual) -> Dual:
    match operator:
        case "+" | "sum":
            return Dual(x.value + y.value, x.gradient + y.gradient)
        case "-":
            return Dual(x.value - y.value, x.gradient - y.gradient)
        case "*" | "prod":
            return Dual(x.value * y.value, x.gradient * y.value + x.value * y.gradient)
        case "/":
            ratio = x.value / y.value
            return Dual(ratio, (x.gradient - ratio * y.gradient) / y.value)
        case "^":
            power = x.value**y.value
            by_base = _chain_rule(y.value * x.value ** (y.value - 1), x)
            return Dual(power, by_base + _chain_rule(power * np.log(x.value), y))
    first = x.value <= y.value if operator == "min" else x.value >= y.value
    return Dual(np.where(first, x.value, y.value), np.where(first, x.gradient, y.gradient))


def degree(node: Expression, degrees: Mapping[str, int]) -> int:
    """Return 0 for a constant, 1 for an affine function of the parameters and 2 for any other."""
    match node:
        case Name(name):
            return degrees.get(name, 0)
        case Call(function, arguments):
            inner = max(degree(argument, degrees) for argument in arguments)
            return inner if function in ("(", "+", "-", "sum") else 2 * bool(inner)
        case Chain(operands, operators):
            inner_degrees = [degree(operand, degrees) for operand in operands]
            if operators[0] in "+-":
                return max(inner_degrees)
            divides = any(d and op == "/" for op, d in zip(operators, inner_degrees[1:], strict=True))
            if divides or operators[0] == "^":
                return 2 * any(inner_degrees)
            return min(sum(inner_degrees), 2)
    return 0
