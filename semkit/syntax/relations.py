"""Expands one parsed relation into the parameters that it states."""

import re
from collections.abc import Iterator

from semkit.limits import DEEPEST_NESTING, MOST_STATED, MOST_THRESHOLDS
from semkit.syntax.expressions import Chain, Expression, Name, Number
from semkit.syntax.modifiers import Term, efa_block, has_bare_label, merged, settings_of, terms
from semkit.syntax.source import SyntaxFault
from semkit.syntax.statements import Block, Setting, Statement, spelled

_REFLEXIVE = {"=~": "measures itself", "~": "predicts itself", "<~": "is a part of itself"}


def expand(left: Expression, op: str, right: Expression, block: Block, line: int) -> Iterator[Statement]:
    """Yield a statement for each pair of a left and a right term."""
    left_terms, right_terms = list(terms(left)), list(terms(right))
    require_few_stated(len(left_terms) * len(right_terms), left.offset)
    read: dict[int, tuple[Setting, ...]] = {}  # A term's modifiers are the same for every name on the left.
    for subject in left_terms:
        lhs_parts, efa = _variable(subject.target), efa_block(subject)
        lhs = ":".join(lhs_parts)
        if efa is not None and op != "=~":
            raise SyntaxFault(left.offset, "efa() marks factors, so it goes only before =~. Remove it here.")
        for term in right_terms:
            term_op, parts = _operator_and_variable(op, term)
            rhs, offset = ":".join(parts), term.target.offset
            _check(lhs_parts, term_op, parts, offset)
            name = spelled(lhs, term_op, rhs)
            settings = read[offset] = read.get(offset) or settings_of(term, name)
            if term_op == "~1" and _is_number(term.target, 0):  # `y ~ 0`, as in R's formulas
                settings = merged(settings, (Setting(fixed=0.0),), name, offset)
            products = _if_product(parts), _if_product(lhs_parts)
            bare, order = has_bare_label(term), (subject.target.offset, offset)
            yield Statement(lhs, term_op, rhs, settings, block, efa, *products, bare, line, order)


def require_few_stated(count: int, offset: int) -> None:
    if count > MOST_STATED:
        message = (
            f"the text states more than {MOST_STATED:,} parameters, which is the limit. Fit it in parts."
        )
        raise SyntaxFault(offset, message)


def _operator_and_variable(op: str, term: Term) -> tuple[str, tuple[str, ...]]:
    if op == "~" and (_is_number(term.target, 1) or _is_number(term.target, 0)):
        return "~1", ()
    if op == "=~" and _is_number(term.target, 0) and not term.modifiers:  # A factor with no indicators
        return op, ()
    return op, _variable(term.target)


def _variable(node: Expression) -> tuple[str, ...]:
    """Return a variable's name, or the names that a product multiplies."""
    operands = node.operands if isinstance(node, Chain) and node.operators[0] == ":" else (node,)
    names = tuple(operand.name for operand in operands if isinstance(operand, Name))
    if len(names) < len(operands):
        advice = "A modifier goes before its variable (0.5*x), and any other name goes in `backticks`."
        raise SyntaxFault(node.offset, f"a variable's name is needed here. {advice}")
    if len(names) > DEEPEST_NESTING:
        raise SyntaxFault(
            node.offset, f"a product has at most {DEEPEST_NESTING} variables. Join terms with '+'."
        )
    return names


def _check(left: tuple[str, ...], op: str, right: tuple[str, ...], offset: int) -> None:
    lhs = ":".join(left)
    if len(left) > 1 and op not in ("~", "~~", "~1"):
        raise SyntaxFault(offset, f"the product {lhs} cannot stand left of {op}. Use a plain name.")
    if op in _REFLEXIVE and (lhs in right or left == right):
        advice = "Remove this term." if op == "~" else "Give it a name that none of its indicators has."
        raise SyntaxFault(offset, f"{lhs} {_REFLEXIVE[op]}. {advice}")
    if op == "|" and right != ("g",):
        if not re.fullmatch(r"t[1-9][0-9]*", ":".join(right)):
            message = f"thresholds are named t1, t2 and so on, and a guessing parameter g. Write {lhs} | t1."
            raise SyntaxFault(offset, message)
        if int(right[0][1:]) > MOST_THRESHOLDS:
            raise SyntaxFault(
                offset, f"a variable has at most {MOST_THRESHOLDS:,} thresholds. Check the number."
            )
    if op == "~*~" and left != right:
        raise SyntaxFault(offset, f"a scale factor has one variable on both sides. Write {lhs} ~*~ {lhs}.")


def _is_number(node: Expression, value: float) -> bool:
    return isinstance(node, Number) and node.value == value


def _if_product(parts: tuple[str, ...]) -> tuple[str, ...]:
    return parts if len(parts) > 1 else ()
