"""Model text: what it states, how it may be pasted, how faults are reported, and its arithmetic."""

import math
from statistics import NormalDist

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import semkit
from semkit import Model
from semkit.syntax.expressions import FUNCTIONS, Dual, evaluate


def rows(text, *columns):
    table = Model(text).statements()[list(columns or ("lhs", "op", "rhs"))]
    return list(table.itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("f =~ x1 + x2", [("f", "=~", "x1"), ("f", "=~", "x2")]),
        ("y1 + y2 ~ x", [("y1", "~", "x"), ("y2", "~", "x")]),
        ("y ~ 1 + x", [("y", "~1", ""), ("y", "~", "x")]),
        ("a ~~ b; b ~~ a", [("a", "~~", "b")]),
        ("u | t1 + 0.2*g", [("u", "|", "t1"), ("u", "|", "g")]),
        ("u | t1 + t2", [("u", "|", "t1"), ("u", "|", "t2")]),
        ("u ~*~ u", [("u", "~*~", "u")]),
        ("c <~ x1 + x2", [("c", "<~", "x1"), ("c", "<~", "x2")]),
        ("y ~ x:z", [("y", "~", "x:z")]),
        ("y ~ a*x; d := 2 * a", [("y", "~", "x"), ("d", ":=", "2*a")]),
        ("y ~ a*x; a == 1", [("y", "~", "x"), ("a", "==", "1")]),
        ("y ~ a*x\n-a < 1\na > -2", [("y", "~", "x"), ("-a", "<", "1"), ("a", ">", "-2")]),
    ],
)
def test_operators(text, expected):
    assert rows(text) == expected


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("0.5*x", {"fixed": 0.5}),
        ("-1e-2*x", {"fixed": -0.01}),
        ("1/4*x", {"fixed": 0.25}),
        ("sqrt(2)*x", {"fixed": math.sqrt(2)}),
        ("(1 + 2^3)*x", {"fixed": 9}),
        ("NA*x", {"free": True, "label": ""}),
        ("a*x", {"label": "a", "free": False}),
        ('"a"*x', {"label": "a"}),
        ('label("my label")*x', {"label": "my label"}),
        ('equal("f=~y")*x', {"equal": "f=~y"}),
        ("start(.8)*x", {"start": 0.8}),
        ("-0.8?x", {"start": -0.8}),
        ("lower(0)*upper(Inf)*x", {"lower": 0, "upper": math.inf}),
        ('rv("s")*x', {"rv": "s"}),
        ("data(age)*x", {"data": "age"}),
        ("c(1, 2)*x", {"fixed": (1, 2)}),
        ("c(1, NA)*x", {"fixed": (1, None), "free": (False, True)}),
        ("c(1, v2)*x", {"fixed": (1, None), "label": (None, "v2")}),
        ("start(c(1, 2))*a*x", {"start": (1, 2), "label": "a"}),
        ("NA*x + a*x + start(2)*x", {"free": True, "label": "a", "start": 2}),
    ],
)
def test_modifiers(term, expected):
    assert rows(f"f =~ {term}", *expected) == [tuple(expected.values())]


def test_intercepts_take_modifiers():
    assert rows("x ~ 3*1; y ~ 0", "lhs", "op", "fixed") == [("x", "~1", 3), ("y", "~1", 0)]


def test_efa_marks_each_factor():
    assert rows('efa("e")*f + efa("e")*g =~ x', "lhs", "efa") == [("f", "e"), ("g", "e")]


@pytest.mark.parametrize("kind", ["group", "level", "class"])
def test_blocks_may_restate_a_parameter(kind):
    assert rows(f"{kind}: 1\ny ~ 1*x\n{kind}: 2\ny ~ 2*x", kind, "fixed") == [("1", 1), ("2", 2)]


def test_blocks_nest():
    text = "group: Grant-White\nlevel: 1\ny ~ x\nlevel: 2\ny ~ x\ngroup: Pasteur\nlevel: 1\ny ~ x"
    assert rows(text, "group", "level") == [("Grant-White", "1"), ("Grant-White", "2"), ("Pasteur", "1")]


@pytest.mark.parametrize("text", ["class ~ age", "y ~ group:level", "group:level ~~ y"])
def test_block_words_are_also_names(text):
    assert rows(text) == [tuple(text.split())]


def test_graph_runs_from_cause_to_effect():
    graph = Model("f =~ x1 + x2; y ~ f; x1 ~~ x2; y ~ 1").graph

    assert isinstance(graph, nx.MultiDiGraph)
    assert dict(graph.nodes(data="latent")) == {"f": True, "x1": False, "x2": False, "y": False}
    assert dict(graph.nodes(data="observed")) == {"f": False, "x1": True, "x2": True, "y": True}
    edges = {("f", "x1", "=~"), ("f", "x2", "=~"), ("f", "y", "~"), ("x1", "x2", "~~")}
    assert set(graph.edges(data="op")) == edges


PASTED = {
    "comments": "# it's a model\nf =~ x1 + x2 # + x3\n! y ~ z\n\ny ~ f",
    "semicolons": ";f =~ x1 + x2;; y ~ f;",
    "plus at the end": "f =~ x1 + # first\n\n  x2\ny ~ f",
    "plus at the start": "f =~ x1\n  + x2\ny ~ f",
    "break at the operator": "f =~\n  x1 + x2\ny\n  ~ f",
    "CRLF": "f =~ x1 +\r\n x2\r\ny ~ f\r\n",
    "CR": "f =~ x1 + x2\ry ~ f",
    "odd spaces": "\ufefff\u00a0=~\tx1\u202f+\u200bx2\ny\u00a0~ f",
    "spaced operator": "f = ~ x1 + x2\ny ~ f",
    "tildes from PDFs": "f =\u02dc x1 + x2\ny \u223c f",
    "no spaces": "f=~x1+x2;y~f",
    "needless backticks": "`f` =~ `x1` + x2\ny ~ f",
}


@pytest.mark.parametrize("text", PASTED.values(), ids=PASTED)
def test_pasted_text(text):
    assert rows(text) == [("f", "=~", "x1"), ("f", "=~", "x2"), ("y", "~", "f")]


@pytest.mark.parametrize("name", ["item.1", ".x", "a_b", "größe", "e\u0301", "不安", "тревога", "चिंता"])
def test_names_in_any_script(name):
    assert rows(f"f =~ {name}") == [("f", "=~", name)]


@pytest.mark.parametrize("name", ["my item", "1st", "a-b", "Q#1; a ~ b", "it's"])
def test_backticks_hold_any_name(name):
    assert rows(f"f =~ `{name}`") == [("f", "=~", name)]


def test_model_from_a_file(tmp_path):
    path = tmp_path / "model.txt"
    path.write_text("f =~ größe", encoding="utf-8-sig")
    assert rows(path) == [("f", "=~", "größe")]


@pytest.mark.parametrize(
    ("line", "column", "remedy"),
    [
        ("f =~ x1 x2", 9, "Put '+' between terms"),
        ("f = x1 + x2", 3, "Use =~ for a factor"),
        ("f BY x1", 3, "Write =~ in its place"),
        ("f =~ x1@1", 8, "as in 1*x"),
        ("f =~ x1 + + ", 13, "Add a term"),
        ("f =~ x1 - x2", 11, "Write + -1*x"),
        ("f =~ x1, x2", 8, "Join terms with '+'"),
        ("f =~ x1*0.5", 9, "goes before its variable"),
        ("f =~ `x1", 6, "Put one on each side"),
        ("f =~ c(1, 2*x1", 15, "Add the missing ')'"),
        ("f =~ x1)", 8, "Remove it"),
        ("f =~ x$1", 7, "`backticks`"),
        ("f =~ strat(1)*x1", 6, "Did you mean 'start'"),
        ("f =~ -a*x1", 7, "add a constraint"),
        ("f =~ 1/0*x1", 6, "finite number"),
        ("f =~ NA*1*x1", 9, "Keep one"),
        ("f =~ c(1, 2)*c(a, b, d)*x1", 14, "2 and 3 values"),
        ("f =~ x1 ~ x2", 9, "its own line"),
        ("2*f =~ x1", 1, "right of the operator"),
        ("x1 + x2", 8, "end that line with '+'"),
        ("u | low", 5, "Write u | t1"),
        ("a + b := 1", 1, "only that name"),
        ("d := eval('1')", 6, "no function eval()"),
        ("grup: 1", 8, "group:, level: and class:"),
    ],
)
def test_errors_give_place_caret_and_remedy(line, column, remedy):
    with pytest.raises(semkit.ModelSyntaxError) as caught:
        Model(f"# A model\r\nv ~ w\r\n{line}")

    message, shown, caret = str(caught.value).split("\n")
    assert (caught.value.line, caught.value.column) == (3, column)
    assert f"line 3, column {column}" in message
    assert remedy in message
    assert (shown, caret) == (f"    {line}", " " * (3 + column) + "^")


def test_a_dangling_plus_is_reported_on_its_own_line():
    with pytest.raises(semkit.ModelSyntaxError, match="line 1, column 9: the line ends in"):
        Model("f =~ x1 +\ng =~ x2")


def test_the_caret_allows_for_wide_characters():
    with pytest.raises(semkit.ModelSyntaxError) as caught:
        Model("不安 =~ a b")
    assert str(caught.value).endswith("\n" + " " * 14 + "^")


@pytest.mark.parametrize("text", ["", "# only a comment"])
def test_an_empty_model_is_refused(text):
    with pytest.raises(semkit.ModelError, match="no parameter"):
        Model(text)


@pytest.mark.parametrize("expression", ["(" * 2000 + "1" + ")" * 2000, "-" * 2000 + "1", "2^" * 2000 + "1"])
def test_runaway_nesting_is_a_syntax_error(expression):
    with pytest.raises(semkit.ModelSyntaxError):
        Model(f"y ~ ({expression})*x")


def test_a_long_sum_is_not_nesting():
    assert len(rows("f =~ " + " + ".join(f"x{i}" for i in range(2000)))) == 2000


NUMBERS = st.floats(allow_nan=False, allow_infinity=False).map(repr)
WORDS = st.text("ab1é不٣ .-#;:~'", min_size=1, max_size=3)
VALUES = NUMBERS | st.sampled_from(["NA", "a", "b.1", "`a b`", '""'])
MODIFIERS = st.tuples(
    st.just("") | NUMBERS.map("{}*".format) | st.tuples(VALUES, VALUES).map("c({0[0]}, {0[1]})*".format),
    st.just("") | NUMBERS.map("{}?".format) | NUMBERS.map("lower({})*upper(Inf)*".format),
    st.just("") | WORDS.map('equal("{}")*'.format) | WORDS.map('rv("{}")*'.format),
).map("".join) | st.sampled_from(["NA*", "a*", "NA*a*", "c(1, 2)*a*", 'label("NA")*', "data(age)*"])
LINES = st.sampled_from(
    [
        "{left} =~ {modifier}{right} + z",
        'efa("e")*{left} =~ {modifier}{right}',
        "{left} ~ {modifier}{right}:z + 1",
        "{left} ~ {modifier}1",
        "{left}:z ~~ {modifier}{right}",
        "{left} <~ {modifier}{right}",
        "{left} | {modifier}t1",
        "{left} | {modifier}g",
        "{left} ~*~ {modifier}{left}",
        "{left} =~ 0",
        "{left} ~ z; {left} := -(a + 1.5) ** 2 / max({right}, 1e-3); -a <= {right}",
        'group: "{word}"\n{left} ~ {modifier}{right}',
        'level: "{word}"\n{left} ~ {modifier}{right}',
    ]
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(st.tuples(LINES, MODIFIERS, WORDS), min_size=1, max_size=4))
def test_printed_models_parse_back(pieces):
    lines = [
        line.format(left=f"`{word}y{i}`", right=f"`{word}`", modifier=modifier, word=word)
        for i, (line, modifier, word) in enumerate(pieces)
    ]
    model = Model("\n".join(lines))

    again = Model(str(model))

    assert again == model
    assert str(again) == str(model)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*'xy10+-*/?:(),;\n`"|^ ', "=~", "~", ":=", "c(", "NA", "group:"])))
def test_any_text_parses_back_or_raises_a_located_error(tokens):
    text = "v ~ w\nf =~ " + "".join(tokens)
    try:
        model = Model(text)
    except semkit.ModelSyntaxError as error:
        line, column = error.line, error.column
    else:
        assert Model(str(model)) == model
        return
    assert 1 <= column <= len(text.split("\n")[line - 1]) + 1


NORMAL = NormalDist()
EXPRESSIONS = {
    "a - b - 1": lambda a, b: a - b - 1,
    "a / b * 2": lambda a, b: a / b * 2,
    "a + b * a": lambda a, b: a + b * a,
    "-a^2": lambda a, b: -(a**2),
    "a^b^2": lambda a, b: a ** (b**2),
    "2**-a": lambda a, b: 2**-a,
    "(a - b)^3": lambda a, b: (a - b) ** 3,
    "pi * abs(a - b)": lambda a, b: math.pi * abs(a - b),
    "sum(a, b, 1) / prod(a, b, 2)": lambda a, b: (a + b + 1) / (2 * a * b),
    "min(a, b, 1) - 2 * max(a, b)": lambda a, b: min(a, b) - 2 * max(a, b),
    "dnorm(a) + pnorm(b)": lambda a, b: NORMAL.pdf(a) + NORMAL.cdf(b),
    "qnorm(a)": lambda a, b: NORMAL.inv_cdf(a),
    "plogis(a) + qlogis(b)": lambda a, b: 1 / (1 + math.exp(-a)) + math.log(b / (1 - b)),
} | {
    f"{name}(a * b)": lambda a, b, name=name: getattr(math, name)(a * b)
    for name in FUNCTIONS
    if hasattr(math, name)
}


@pytest.mark.parametrize(("text", "function"), EXPRESSIONS.items(), ids=EXPRESSIONS)
def test_expression_values_and_gradients(text, function):
    point, steps = np.array([0.3, 0.8]), 1e-6 * np.eye(2)
    scope = {name: Dual(value, unit) for name, value, unit in zip("ab", point, np.eye(2), strict=True)}

    result = evaluate(Model(f"y ~ a*x + b*z; d := {text}").syntax.formulas[0].right, scope)

    differences = [(function(*(point + step)) - function(*(point - step))) / 2e-6 for step in steps]
    assert result.value == pytest.approx(function(*point), rel=1e-12)
    np.testing.assert_allclose(result.gradient, differences, rtol=1e-7, atol=1e-9)
