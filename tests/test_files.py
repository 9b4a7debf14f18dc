"""A file gives the values that it holds, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import semkit

CLEAN = "id,x,y\na,1.5,2\nb,3,4\nc,5,9\n"
VALUES = [[1.5, 2], [3, 4], [5, 9]]


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "données 1.txt"
        path.write_bytes(text.encode(encoding))
        return path

    return write


SAME = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "blank lines": "\n  \n" + CLEAN.replace("\n", "\n\n") + "  \n",
    "spaces": CLEAN.replace(",", " , "),
    "quotes": CLEAN.replace("x", '"x"').replace("1.5", '"1.5"').replace("a", '"a,\n1"'),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "comma after the names": CLEAN.replace("y", "y,"),
    "unnamed row labels": CLEAN.replace("id", '""'),
    "note above": "# Wave one\n" + CLEAN,
    "title": "Wave one,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\nb", "\n,,\nb") + ',,\n"","",""\n',
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "semicolons in every row's text": "id,x,y\na;1,1.5,2\nb;2,3,4\nc;3,5,9\n",
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"'),
    "aligned": "  id    x  y\n   a  1.5  2 \n   b    3  4\n   c    5  9\n\x1a",
    "a case named like a total": CLEAN.replace("c,", "Average,"),
}


@pytest.mark.parametrize("form", SAME)
def test_form_does_not_change_the_values(write, form):
    assert semkit.read_data(write(SAME[form]))[["x", "y"]].to_numpy().tolist() == VALUES


@pytest.mark.parametrize("mark", ["", "NA", "."])
def test_missing_values(write, mark):
    frame = semkit.read_data(write(f"x,y\n{mark},1\n2,{mark}\n"))
    np.testing.assert_array_equal(frame.to_numpy(), [[np.nan, 1], [2, np.nan]])


REFUSED = {
    "empty": ("", "is empty"),
    "long first row": (CLEAN.replace("1.5", "1,5"), "Line 2 .* 4 cells"),
    "long later row": (CLEAN.replace("3,4", "3,4,7"), "Line 3 .* 4 cells"),
    "short row": (CLEAN.replace("3,4", "4"), "Line 3 .* 2 cells"),
    "open quote": (CLEAN.replace("b", '"b'), "as many cells"),
    "no names": ("1,1.5,2\n2,3,4\n", "Line 1 .* values, not names.*names="),
    "no names, text first": ("a,1.5,2\nb,3,4\n", "Line 1 .* values, not names"),
    "no names under a title": ("Wave one\n1,1.5,2\n2,3,4\n", "line 1, which should name.*Wave one"),
    "stray quotes": ('id\tx\ty\n"a\t1\t2\nb\t3\t4\nc"\t5\t6\n', "stray quotes"),
    "binary": ("\0\1\2x\0\0\0", "not text"),
    "statistics": (CLEAN + "Mean,3.17,5\nSD,1.76,3.61\nSource: own,,\n", "last row.*'Mean'"),
    "two rows of names": ("Person,Scores,\n" + CLEAN, "heading.*Person"),
    "totals": (CLEAN + "Total,9.5,15\n", "last row.*'Total'"),
    "means": (CLEAN + "mean,3.17,\n,,\n", "last row.*'mean'"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_doubtful_layout_is_named(write, form):
    text, message = REFUSED[form]
    with pytest.raises(semkit.DataError, match=message):
        semkit.read_data(write(text))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    values=st.lists(
        st.tuples(*[st.none() | st.integers(-99999, 99999).map(lambda k: k / 100)] * 2),
        min_size=1,
        max_size=14,
    ),
    word=st.sampled_from(["é", "Größe €", "None", "l'école", "a, b; c", 'say "a"']),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", " .", " ,", ",,"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "Survey of 2020\n\n"]),
    gap=st.sampled_from(["NA", "."]),
)
def test_every_dialect_gives_what_was_written(
    tmp_path_factory, values, word, dialect, encoding, line_end, title, gap
):
    frame = pd.DataFrame([(0.25, 7.0), *values], columns=["größe", "y"]).assign(who=word)
    frame.loc[0, "who"] = "first"
    sep, decimal = dialect
    text = title * (sep != " ") + frame.to_csv(sep=sep, decimal=decimal, na_rep=gap, index=False)
    path = tmp_path_factory.getbasetemp() / "dialect.txt"
    path.write_bytes("".join(line + line_end for line in text.splitlines()).encode(encoding))

    pd.testing.assert_frame_equal(semkit.read_data(path), frame, check_dtype=False)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        ("1.234,5 2.000 7", {}, [1234.5, 2000, 7]),
        ("1.234 2.000 7", {"decimal": ","}, [1234, 2000, 7]),
        ("1.234 2.000 7", {"decimal": "."}, [1.234, 2, 7]),
        ("1.234 0.125 7", {}, [1.234, 0.125, 7]),
        ("−1,5 1,5E2 *", {}, [-1.5, 150, np.nan]),
        ("1 " * 60 + "1.5", {}, [1] * 60 + [1.5]),
        ("1 -999,00 refused", {"missing": [-999, "refused"]}, [1, np.nan, np.nan]),
        ("1 9 99", {"missing": {"x": 99, "y": 9}}, [1, 9, np.nan]),
    ],
)
def test_spellings_of_numbers(write, cells, options, values):
    path = write("x;y\n" + "".join(f"{cell};1\n" for cell in cells.split()))
    np.testing.assert_array_equal(semkit.read_data(path, **options)["x"], values)


@pytest.mark.parametrize(
    ("sep", "cells"),
    [(";", "1.234 2.000 7"), ("\t", "1,234 2,000 7"), (";", "1,5 2,25 3.125"), (";", "1,5 2.5 7")],
)
def test_doubtful_decimal_mark_is_not_guessed(write, sep, cells):
    path = write(f"x{sep}y\n" + "".join(f"{cell}{sep}{y}\n" for y, cell in enumerate(cells.split())))
    with pytest.raises(semkit.DataError, match=r"column x .*decimal="):
        semkit.sem("y ~ x", path)


def test_invisible_differences_do_not_split_a_group(write):
    path = write("g,x\né a,1\né\xa0a ,2\ne\u0301 a,3\nNA ,4\n")
    assert semkit.read_data(path)["g"].value_counts().to_dict() == {"é a": 3}


@pytest.mark.parametrize("sep", ["   ", "\t", ","])
def test_file_for_mplus(write, sep):
    rows = [["*", "*", "*"], ["1", "-999.000", ".5"], ["2", "1.0E+01", "."]]
    path = write("".join(f" {sep.join(row)}\r\n" for row in rows))
    frame = semkit.read_data(path, names="id y09-y10", missing=-999)
    assert list(frame) == ["id", "y09", "y10"]
    np.testing.assert_array_equal(frame, [[np.nan] * 3, [1, np.nan, 0.5], [2, 10, np.nan]])


def test_stated_layout(write):
    path = write("Person,Scores,\n" + CLEAN.replace("id", "пол"), "cp1251")
    assert list(semkit.read_data(path, header=2, encoding="cp1251")) == ["пол", "x", "y"]
    assert semkit.read_data(path, header=2, names="a b c")[["b", "c"]].to_numpy().tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1 2 3\n4 5 6\n", {"names": "a b"}, "Line 1 .* 3 cells, but names= has 2"),
        ("1 2 3\n4 5 6\n", {"names": "a1-a4"}, "Line 1 .* 3 cells, but names= has 4"),
        ("1 2 3\n4 5 6\n", {"names": "a b a"}, "more than once"),
        (CLEAN, {"names": "a b c"}, "without names.*header="),
        (CLEAN, {"header": 9}, "empty"),
        (CLEAN, {"header": 0}, "from 1"),
        (CLEAN, {"sheet": 1}, "sheet= does not apply"),
        (CLEAN, {"missing": {"yy": 9}}, "Did you mean 'y'"),
        (CLEAN, {"missing": "listwise"}, "to the fit"),
        (CLEAN, {"encoding": "klingon"}, "no encoding"),
        ("é,x\n", {"encoding": "ascii"}, "not text in ascii"),
    ],
)
def test_option_that_does_not_fit_the_file(write, text, options, message):
    with pytest.raises(semkit.SemkitError, match=message):
        semkit.read_data(write(text), **options)


def test_repeated_name_is_refused_when_the_model_uses_it(write):
    with pytest.raises(semkit.DataError, match=r"More than one column .* 'x'"):
        semkit.sem("y ~ x", write(CLEAN.replace("id", "x")))


def test_model_file_in_a_stated_encoding(write):
    assert semkit.Model(write("пол =~ x + y", "cp1251"), encoding="cp1251") == semkit.Model("пол =~ x + y")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_model_file_from_windows(write, encoding):
    path = write("# Größe\r\ngröße =~ x1 + x2 + x3\r\n", encoding)
    table = semkit.cfa(path, semkit.datasets.load("holzinger1939")).estimates()
    loadings = table[table["op"] == "=~"]
    assert loadings[["lhs", "rhs"]].to_numpy().tolist() == [["größe", f"x{k}"] for k in (1, 2, 3)]


@pytest.mark.parametrize("name", ["absent", "."])
def test_path_that_is_no_file(tmp_path, name):
    with pytest.raises(semkit.DataError, match="Cannot open the data file"):
        semkit.read_data(tmp_path / name)
    with pytest.raises(semkit.ModelError, match="Cannot open the model file"):
        semkit.sem(tmp_path / name, semkit.datasets.load("growth"))
