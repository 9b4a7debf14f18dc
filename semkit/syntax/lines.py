"""Between lexer and parser: plain spellings for operators, continued lines and block headers."""

from collections.abc import Iterable, Iterator

from lark import Token

from semkit.limits import DEEPEST_NESTING, LONGEST_WORD
from semkit.syntax.source import SyntaxFault

BLOCK_WORDS = ("group", "level", "class")

_OPERATORS = {"RELATION", "PLUS", "MINUS", "STAR", "SLASH", "POWER", "QUERY", "COLON", "_COMMA"}
_PLAIN = str.maketrans("˜∼～−–∗×≤≥", "~~~--**<>")
_SYNONYMS = {"**": "^", "<=": "<", ">=": ">"}


def logical_lines(tokens: Iterable[Token]) -> Iterator[list[Token]]:
    """Yield the tokens of each statement, the last being the line break or semicolon that ends it."""
    statement: list[Token] = []
    for line in _physical_lines(tokens):
        if statement and _continues(statement, line):
            statement.pop()
            statement += line
            continue
        if statement:
            yield _checked(statement)
        statement = line
    if statement:
        yield _checked(statement)


def _physical_lines(tokens: Iterable[Token]) -> Iterator[list[Token]]:
    line: list[Token] = []
    for token in tokens:
        if token.type in _OPERATORS:
            plain = "".join(token.translate(_PLAIN).split())
            token.value = _SYNONYMS.get(plain, plain)
        elif len(token) > LONGEST_WORD:
            raise SyntaxFault(
                token.start_pos or 0, f"this is over {LONGEST_WORD:,} characters long. Shorten it."
            )
        line.append(token)
        if token.type == "_END":
            if len(line) > 1:
                yield line
            line = []


def _continues(statement: list[Token], line: list[Token]) -> bool:
    if statement[-1] == ";":
        return False
    if statement[-2].type in _OPERATORS or statement[-2].type == "_OPEN":
        return True
    if line[0].type in ("PLUS", "MINUS"):  # These can also be the sign that starts a constraint.
        return not _has_relation(line)
    return line[0].type in _OPERATORS or line[0].type == "_CLOSE"


def _has_relation(tokens: list[Token]) -> bool:
    return any(token.type == "RELATION" for token in tokens)


def _checked(statement: list[Token]) -> list[Token]:
    """Mark a block header, which would otherwise read as a product, and refuse runaway nesting."""
    if statement[0] in BLOCK_WORDS and statement[1].type == "COLON" and not _has_relation(statement):
        statement[0].type = "BLOCK"
    _require_shallow(statement)
    return statement


def _require_shallow(statement: list[Token]) -> None:
    """Brackets, signs and powers each add a level to the tree, and evaluating it recurses."""
    outer: list[int] = []  # The depth outside each open bracket
    floor = depth = 0  # Of the innermost bracket, and of the current token
    follows_operand = False
    for token in statement:
        kind = token.type
        if kind == "_OPEN":
            outer.append(depth)
            floor = depth = depth + 1
        elif kind == "_CLOSE" and outer:
            depth = outer.pop()
            floor = outer[-1] + 1 if outer else 0
        elif kind == "POWER" or (kind in ("PLUS", "MINUS") and not follows_operand):
            depth += 1
        elif kind in _OPERATORS and kind != "COLON":
            depth = floor
        follows_operand = kind not in _OPERATORS and kind != "_OPEN"
        if depth > DEEPEST_NESTING:
            raise SyntaxFault(
                token.start_pos or 0,
                f"brackets, signs and powers nest more than {DEEPEST_NESTING} deep. Split the expression "
                "into several := definitions.",
            )
