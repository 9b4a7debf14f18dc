"""Model text to statements."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from semkit.syntax import advice
from semkit.syntax.arithmetic import require_arithmetic
from semkit.syntax.expressions import Call, Chain, Expression, Name, Number, Text
from semkit.syntax.lines import logical_lines
from semkit.syntax.modifiers import merged
from semkit.syntax.relations import expand
from semkit.syntax.source import SyntaxFault, locate
from semkit.syntax.statements import Block, Formula, Key, Statement, Syntax, canonical, spelled

FORMULA_OPERATORS = (":=", "==", "<", ">")


def parse(text: str) -> Syntax:
    """Return what the text states, or raise ModelSyntaxError."""
    text = "\n".join(text.splitlines()) + "\n"
    try:
        return _collect(text)
    except SyntaxFault as fault:
        raise locate(fault, text) from None


def _collect(text: str) -> Syntax:
    statements: dict[tuple[Block, Key], Statement] = {}
    formulas: list[Formula] = []
    block: Block = ()
    for tokens, parsed in _parsed_lines(text):
        if tokens[0].type == "BLOCK":
            block = _entered(block, tokens, text)
            continue
        left, relation, right = parsed
        try:
            if relation.value in FORMULA_OPERATORS:
                formulas.append(_formula(left, relation, right, tokens))
                continue
            for statement in expand(left, relation.value, right, block, relation.line):
                key = block, canonical(statement.lhs, statement.op, statement.rhs)
                earlier = statements.get(key)
                statements[key] = _restated(earlier, statement) if earlier else statement
        except RecursionError:
            raise SyntaxFault(left.offset, "too many signs or powers in a row. Simplify this.") from None
    return Syntax(tuple(statements.values()), tuple(formulas))


def _parsed_lines(text: str) -> Iterator[tuple[list[Token], Any]]:
    parser = _lark().parse_interactive(text)
    lines: list[list[Token]] = []
    try:
        for tokens in logical_lines(parser.lexer_thread.lex(None)):  # type: ignore[no-untyped-call]
            lines.append(tokens)
            for token in tokens:
                parser.feed_token(token)
        return zip(lines, parser.feed_eof(), strict=True)  # type: ignore[no-untyped-call]
    except UnexpectedCharacters as error:
        raise advice.bad_character(error.char, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        raise advice.bad_token(lines[-1], error.token) from None


def _entered(block: Block, header: list[Token], text: str) -> Block:
    """Return the headers in force after this one, which ends its own kind and those nested in it."""
    kind, words = header[0].value, header[2:-1]
    label = text[words[0].start_pos : words[-1].end_pos]
    if len(words) == 1 and words[0].type in ("STRING", "QUOTED_NAME"):
        label = label[1:-1]
    kinds = [outer for outer, _ in block]
    return (*(block[: kinds.index(kind)] if kind in kinds else block), (kind, label))


def _formula(left: Expression, relation: Token, right: Expression, tokens: list[Token]) -> Formula:
    if relation.value == ":=" and not isinstance(left, Name):
        raise SyntaxFault(left.offset, "':=' defines one new name. Put only that name on its left.")
    require_arithmetic(left)
    require_arithmetic(right)
    split = next(i for i, token in enumerate(tokens) if token is relation)
    lhs, rhs = ("".join(token.value for token in side) for side in (tokens[:split], tokens[split + 1 : -1]))
    return Formula(lhs, relation.value, rhs, left, right, relation.line or 0)


def _restated(earlier: Statement, later: Statement) -> Statement:
    name, offset = spelled(later.lhs, later.op, later.rhs), later.order[1]
    if earlier.efa != later.efa:
        raise SyntaxFault(offset, f"{name} is stated twice with different efa() blocks. Keep one.")
    settings = merged(earlier.settings, later.settings, name, offset)
    return replace(earlier, settings=settings, bare_label=earlier.bare_label or later.bare_label)


class _Builder(Transformer[Token, Any]):
    """Builds expression nodes as the parser reduces each rule of the grammar."""

    def start(self, children: list[Any]) -> list[Any]:
        return children

    relation = block = start

    def sum(self, children: list[Any]) -> Chain:
        return Chain(tuple(children[::2]), tuple(op.value for op in children[1::2]), children[0].offset)

    product = power = interaction = sum

    def sign(self, children: list[Any]) -> Call:
        return Call(children[0].value, tuple(children[1:]), children[0].start_pos)

    call = sign

    def bracket(self, children: list[Any]) -> Call:
        return Call("(", tuple(children), children[0].offset - 1)

    def number(self, children: list[Any]) -> Number:
        return Number(float(children[0]), children[0].start_pos)

    def name(self, children: list[Any]) -> Name:
        return Name(children[0].value.strip("`"), children[0].start_pos)

    def text(self, children: list[Any]) -> Text:
        return Text(children[0].value[1:-1], children[0].start_pos)


@cache
def _lark() -> Lark:
    grammar = files("semkit.grammar").joinpath("model.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", transformer=_Builder(), maybe_placeholders=False)
