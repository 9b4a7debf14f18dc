"""Between lexer and parser: plain spellings for operators, continued lines and block headers."""

from collections.abc import Iterable, Iterator

from lark import Token

from semkit.syntax.source import SyntaxFault

MAX_NESTING = 50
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
    depth = 0
    for token in statement:
        depth += (token.type == "_OPEN") - (token.type == "_CLOSE")
        if depth > MAX_NESTING:
            advice = "Split the expression into several := definitions."
            raise SyntaxFault(token.start_pos or 0, f"brackets nest more than {MAX_NESTING} deep. {advice}")
    return statement
