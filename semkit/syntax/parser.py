"""Model text to statements."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from semkit.errors import ModelSyntaxError
from semkit.limits import MOST_CHARACTERS, MOST_FORMULAS, MOST_VARIABLES
from semkit.syntax import advice
from semkit.syntax.arithmetic import require_arithmetic
from semkit.syntax.expressions import Call, Chain, Expression, Name, Number, Text
from semkit.syntax.lines import logical_lines
from semkit.syntax.modifiers import merged
from semkit.syntax.relations import expand, require_few_stated
from semkit.syntax.source import SyntaxFault, locate
from semkit.syntax.statements import Block, Formula, Key, Statement, Syntax, canonical, spelled

FORMULA_OPERATORS = (":=", "==", "<", ">")


def parse(text: str) -> Syntax:
    """Return what the text states, or raise ModelSyntaxError."""
    if len(text) > MOST_CHARACTERS:
        message = f"The model has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}."
        raise ModelSyntaxError(f"{message} Check that it is the model, and not the data.", 1, 1)
    text = "\n".join(text.splitlines()) + "\n"
    try:
        return _collect(text)
    except SyntaxFault as fault:
        raise locate(fault, text) from None


def _collect(text: str) -> Syntax:
    statements: dict[tuple[Block, Key], Statement] = {}
    formulas: list[Formula] = []
    block: Block = ()
    variables: set[str] = set()
    stated = 0
    for tokens, parsed in _parsed_lines(text):
        if tokens[0].type == "BLOCK":
            block = _entered(block, tokens, text)
            continue
        left, relation, right = parsed
        if relation.value in FORMULA_OPERATORS:
            formulas.append(_formula(left, relation, right, tokens))
            _require_at_most(MOST_FORMULAS, "definitions and constraints", len(formulas), left.offset)
            continue
        for statement in expand(left, relation.value, right, block, relation.line):
            key = block, canonical(statement.lhs, statement.op, statement.rhs)
            earlier = statements.get(key)
            statement = statements[key] = _restated(earlier, statement) if earlier else statement
            stated += len(statement.settings)
            require_few_stated(stated, left.offset)
            variables.update(
                (statement.lhs, statement.rhs if statement.rhs and statement.op != "|" else statement.lhs)
            )
        _require_at_most(MOST_VARIABLES, "variables", len(variables), left.offset)
    return Syntax(tuple(statements.values()), tuple(formulas))


def _require_at_most(limit: int, things: str, count: int, offset: int) -> None:
    if count > limit:
        raise SyntaxFault(
            offset, f"the model has more than {limit:,} {things}, which is the limit. Fit it in parts."
        )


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
