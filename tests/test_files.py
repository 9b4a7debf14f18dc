"""A file gives the values that it holds, or an error that names the cause."""

import numpy as np
import pytest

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
    "note above": ("# Wave one\n" + CLEAN, "line 1, which should name the columns.*# Wave one"),
    "title": ("Wave one,,\n,,\n" + CLEAN, "title.*Wave one"),
    "two rows of names": ("Person,Scores,\n" + CLEAN, "heading.*Person"),
    "totals": (CLEAN + "Total,9.5,15\n", "last row.*'Total'"),
    "means": (CLEAN + "mean,3.17,\n,,\n", "last row.*'mean'"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_doubtful_layout_is_named(write, form):
    text, message = REFUSED[form]
    with pytest.raises(semkit.DataError, match=message):
        semkit.read_data(write(text))


@pytest.mark.parametrize(
    ("separator", "encoding", "cause"),
    [
        (";", "utf-8", "semicolons"),
        ("\t", "utf-8", "tabs"),
        (",", "utf-16", "UTF-8"),
        (",", "cp1252", "UTF-8"),
    ],
)
def test_other_dialects_are_never_misread(write, separator, encoding, cause):
    path = write(CLEAN.replace("a", "é").replace(",", separator), encoding)
    try:
        outcome = semkit.read_data(path).to_numpy().tolist()
    except semkit.DataError as error:
        outcome = str(error)
    assert outcome == [["é", 1.5, 2], ["b", 3, 4], ["c", 5, 9]] or cause in outcome


def test_repeated_name_is_refused_when_the_model_uses_it(write):
    with pytest.raises(semkit.DataError, match=r"More than one column .* 'x'"):
        semkit.sem("y ~ x", write(CLEAN.replace("id", "x")))


def test_model_file_from_windows(write):
    path = write("\ufeff# Größe\r\ngröße =~ x1 + x2 + x3\r\n")
    table = semkit.cfa(path, semkit.datasets.load("holzinger1939")).estimates()
    loadings = table[table["op"] == "=~"]
    assert loadings[["lhs", "rhs"]].to_numpy().tolist() == [["größe", f"x{k}"] for k in (1, 2, 3)]


@pytest.mark.parametrize("name", ["absent", "."])
def test_path_that_is_no_file(tmp_path, name):
    with pytest.raises(semkit.DataError, match="Cannot open the data file"):
        semkit.read_data(tmp_path / name)
    with pytest.raises(semkit.ModelError, match="Cannot open the model file"):
        semkit.sem(tmp_path / name, semkit.datasets.load("growth"))
