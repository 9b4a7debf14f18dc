"""Reads one side of a relation as terms, each a variable with the modifiers written before it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from semkit.limits import DEEPEST_NESTING
from semkit.syntax.arithmetic import constant
from semkit.syntax.expressions import Call, Chain, Expression, Name, Number, Text
from semkit.syntax.source import SyntaxFault
from semkit.syntax.statements import Setting

_UNMODIFIED = (Setting(),)


class Term(NamedTuple):
    target: Expression
    modifiers: tuple[Expression, ...]


def terms(side: Expression) -> Iterator[Term]:
    """Split `a*x + 1?y` at its plus signs, and each piece at its stars and question marks."""
    if not (isinstance(side, Chain) and side.operators[0] in "+-"):
        yield _term(side)
        return
    for operator, operand in zip(("+", *side.operators), side.operands, strict=True):
        if operator == "-":
            advice = "Write + -1*x for a negative value, or put a name that holds a hyphen in `backticks`."
            raise SyntaxFault(operand.offset, f"terms are joined by '+', not '-'. {advice}")
        yield _term(operand)


def _term(node: Expression) -> Term:
    if not (isinstance(node, Chain) and node.operators[0] in "*/?"):
        return Term(node, ())
    if node.operators[-1] == "/":
        raise SyntaxFault(node.offset, "a variable cannot be divided. Put the value first, as in 1/2*x.")
    if len(node.operators) > DEEPEST_NESTING:
        raise SyntaxFault(
            node.offset, f"this term has more than {DEEPEST_NESTING} modifiers. Join terms with '+'."
        )
    modifiers = [node.operands[0]]
    for operator, operand in zip(node.operators, node.operands[1:], strict=True):
        last = modifiers[-1]
        if operator == "/":
            modifiers[-1] = Chain((last, operand), ("/",), last.offset)
            continue
        if operator == "?":
            modifiers[-1] = Call("start", (last,), last.offset)
        modifiers.append(operand)
    return Term(modifiers[-1], tuple(modifiers[:-1]))


def settings_of(term: Term, subject: str) -> tuple[Setting, ...]:
    """Return what all the modifiers of a term say together: one setting, or one for each group."""
    settings: tuple[Setting, ...] = _UNMODIFIED
    # Single values go first, so that they are not each merged with every value of a long c().
    for own, offset in sorted(((_read(m), m.offset) for m in term.modifiers), key=lambda item: len(item[0])):
        settings = merged(settings, own, subject, offset)
    return settings


def merged(
    first: tuple[Setting, ...], second: tuple[Setting, ...], subject: str, offset: int
) -> tuple[Setting, ...]:
    """Combine two lots of modifiers of one parameter, and refuse any that contradict each other."""
    if first == _UNMODIFIED:
        return second
    size = max(len(first), len(second))
    if {len(first), len(second)} - {1, size}:
        message = f"{subject} has c() modifiers of {len(first)} and {len(second)} values. Give one a group."
        raise SyntaxFault(offset, message)
    pairs = zip(first * (size // len(first)), second * (size // len(second)), strict=True)
    return tuple(_merged_pair(a, b, subject, offset) for a, b in pairs)


def _merged_pair(first: Setting, second: Setting, subject: str, offset: int) -> Setting:
    fields: list[Any] = []
    for name, a, b in zip(Setting._fields, first, second, strict=True):
        if name != "free" and None not in (a, b) and a != b:
            kind = "fixed values" if name == "fixed" else f"{name}() modifiers"
            raise SyntaxFault(offset, f"{subject} has two {kind}, {a!r} and {b!r}. Keep one.")
        fields.append(b if a is None or a is False else a)
    setting = Setting(*fields)
    if (setting.fixed is not None) + setting.free + (setting.data is not None) > 1:
        raise SyntaxFault(offset, f"{subject} has more than one of a fixed value, NA and data(). Keep one.")
    return setting


def _read(modifier: Expression) -> tuple[Setting, ...]:
    match modifier:
        case Call("start" | "lower" | "upper" as field):
            values = [
                None if _is_na(item) else constant(item, infinite=field != "start")
                for item in _elements(_argument(modifier))
            ]
            return tuple(Setting(**{field: value}) for value in values)  # type: ignore[arg-type]
        case Call("label" | "equal" | "rv" | "data" as field):
            words = [word(item) or None for item in _elements(_argument(modifier))]
            return tuple(Setting(**{field: value}) for value in words)  # type: ignore[arg-type]
        case Call("efa"):
            raise SyntaxFault(modifier.offset, 'efa() goes before the factor, as in efa("a")*f =~ x1 + x2.')
    return tuple(_bare(item) for item in _elements(modifier))


def _bare(modifier: Expression) -> Setting:
    if _is_na(modifier):
        return Setting(free=True)
    if isinstance(modifier, Name | Text):
        return Setting(label=word(modifier) or None)
    return Setting(fixed=constant(modifier))


def efa_block(term: Term) -> str | None:
    """Return the name in `efa("name")*f`, the only modifier that a left-hand side can have."""
    match term.modifiers:
        case ():
            return None
        case (Call("efa") as call,):
            return word(_argument(call))
    raise SyntaxFault(term.modifiers[0].offset, "modifiers belong right of the operator. Move this one.")


def has_bare_label(term: Term) -> bool:
    return any(isinstance(modifier, Name) and not _is_na(modifier) for modifier in term.modifiers)


def word(node: Expression) -> str:
    match node:
        case Name(text) | Text(text):
            return "" if _is_na(node) else text
        case Number(value):
            return f"{value:g}"
    raise SyntaxFault(node.offset, 'a name is needed here. Put it in quotes, as in label("a").')


def _is_na(node: Expression) -> bool:
    return isinstance(node, Name) and node.name == "NA"


def _argument(call: Call) -> Expression:
    if len(call.arguments) != 1:
        raise SyntaxFault(call.offset, f"{call.function}() takes one argument. For groups, put c() in it.")
    return call.arguments[0]


def _elements(node: Expression) -> tuple[Expression, ...]:
    if not (isinstance(node, Call) and node.function == "c"):
        return (node,)
    if not node.arguments:
        raise SyntaxFault(node.offset, "c() is empty. Give it one value for each group.")
    return node.arguments
