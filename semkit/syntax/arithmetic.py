"""Checks that an expression is arithmetic, and the value of a constant one."""

import math

from semkit.messages import listing, suggestion
from semkit.syntax.expressions import (
    CONSTANTS,
    FUNCTIONS,
    REDUCTIONS,
    Call,
    Chain,
    Expression,
    Name,
    Number,
    Text,
    evaluate,
    walk,
)
from semkit.syntax.source import SyntaxFault

MODIFIERS = ("c", "start", "label", "equal", "lower", "upper", "efa", "rv", "data")


def require_arithmetic(expression: Expression) -> None:
    for node in walk(expression):
        match node:
            case Text(text):
                raise SyntaxFault(node.offset, f"{text!r} is text, not a number. Remove the quotes.")
            case Chain(_, operators) if "?" in operators or ":" in operators:
                raise SyntaxFault(node.offset, "'?' and ':' are not arithmetic. Use + - * / or ^.")
            case Call():
                _require_function(node)


def _require_function(call: Call) -> None:
    if call.function in MODIFIERS:
        raise SyntaxFault(call.offset, f"{call.function}() is not arithmetic. Put it directly before a '*'.")
    if call.function not in FUNCTIONS and call.function not in REDUCTIONS:
        known = [name for name in (*FUNCTIONS, *REDUCTIONS) if name.isalnum()]
        choices = f"The functions are {listing(known, most=len(known))}."
        advice = suggestion(call.function, [*known, *MODIFIERS], choices)
        raise SyntaxFault(call.offset, f"there is no function {call.function}(). {advice}")
    if not call.arguments or (call.function in FUNCTIONS and len(call.arguments) > 1):
        amount = "one argument" if call.function in FUNCTIONS else "at least one argument"
        raise SyntaxFault(call.offset, f"{call.function}() takes {amount}.")


def constant(expression: Expression, infinite: bool = False) -> float:
    """Return the value of an expression that holds no label."""
    if isinstance(expression, Number):
        value = expression.value
    else:
        require_arithmetic(expression)
        for node in walk(expression):
            if isinstance(node, Name) and node.name not in CONSTANTS:
                advice = "To relate parameters, label them and add a constraint such as b == -a."
                raise SyntaxFault(node.offset, f"a number is needed here, not {node.name!r}. {advice}")
        value = float(evaluate(expression, {}).value)
    if math.isnan(value) or (math.isinf(value) and not infinite):
        raise SyntaxFault(expression.offset, f"this comes to {value}. Write a finite number.")
    return value
