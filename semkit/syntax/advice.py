"""Lark's complaints, retold with a cause and a remedy."""

from lark import Token

from semkit.syntax.source import SyntaxFault

_OPERANDS = ("NAME", "QUOTED_NAME", "NUMBER", "STRING", "_OPEN")
_MPLUS_WORDS = {"by": "=~", "on": "~", "with": "~~"}
_CHARACTERS = {
    "=": "'=' alone is not an operator. Use =~ for a factor, ~ for a regression, := for a definition or "
    "== for a constraint.",
    "`": "this backtick is not closed on its line. Put one on each side of the name.",
    "@": "'@' is not an operator. To fix a parameter, put its value first, as in 1*x.",
    **dict.fromkeys("\"'“”‘’", "this quote is not closed on its line. Close it or remove it."),
}


def bad_character(character: str, offset: int) -> SyntaxFault:
    general = f"{character!r} cannot stand here. If it is part of a name, put the name in `backticks`."
    return SyntaxFault(offset, _CHARACTERS.get(character, general))


def bad_token(statement: list[Token], token: Token) -> SyntaxFault:
    """Explain why `token`, one of `statement`, cannot follow the tokens before it."""
    before = statement[: next(i for i, other in enumerate(statement) if other is token)]
    offset = token.start_pos or 0
    if not before:
        return SyntaxFault(offset, f"a statement cannot start with '{token}'. Put a name before it.")
    previous = before[-1]
    depth = sum((t.type == "_OPEN") - (t.type == "_CLOSE") for t in before)
    complete = previous.type in ("NAME", "QUOTED_NAME", "NUMBER", "STRING", "_CLOSE")
    if token.type == "_CLOSE" and depth == 0:
        return SyntaxFault(offset, "this ')' closes nothing. Remove it or add its '('.")
    if not complete:
        return SyntaxFault(offset, f"something must follow '{previous}'. Add a term or remove '{previous}'.")
    if token.type in _OPERANDS:
        return SyntaxFault(offset, _gap(previous, token))
    if depth > 0:
        return SyntaxFault(offset, "a bracket is still open here. Add the missing ')'.")
    if token.type == "RELATION":
        return _second_relation(before, token)
    if token.type == "_END":
        return SyntaxFault(offset, _no_relation(statement))
    return SyntaxFault(offset, f"'{token}' cannot stand here. Join terms with '+'.")


def _gap(previous: Token, token: Token) -> str:
    if operator := _MPLUS_WORDS.get(token.lower()):
        return f"'{token}' is Mplus's word. Write {operator} in its place, and join the terms with '+'."
    return (
        f"nothing joins '{previous}' and '{token}'. Put '+' between terms, '*' after a modifier, or "
        "`backticks` round a name that holds a space or starts with a digit."
    )


def _second_relation(before: list[Token], token: Token) -> SyntaxFault:
    earlier_lines = [other for other in before if other.line != token.line]
    if earlier_lines and earlier_lines[-1].type in ("PLUS", "STAR", "RELATION"):
        last = earlier_lines[-1]
        message = f"the line ends in '{last}', but a new statement follows. Add a term or remove '{last}'."
        return SyntaxFault(last.start_pos or 0, message)
    message = f"'{token}' is a second operator in one statement. Give each statement its own line."
    return SyntaxFault(token.start_pos or 0, message)


def _no_relation(statement: list[Token]) -> str:
    if statement[1].type == "COLON":
        return f"'{statement[0]}:' is not a block. The blocks are group:, level: and class:."
    return (
        "this statement has no operator such as =~, ~ or ~~. If it continues the line above, "
        "end that line with '+'."
    )
