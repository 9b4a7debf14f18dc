"""Workbooks, SPSS, Stata, Parquet, Arrow and typed matrices give the result of the clean table."""

import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

import semkit

HOLZINGER = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"
NEUROTICISM = "N =~ N1 + N2 + N3 + N4 + N5"
ITEMS = ["N1", "N2", "N3", "N4", "N5"]
WORDS = dict(enumerate(["never", "rarely", "sometimes", "often", "usually", "always"], 1))
# lavaan's chi-squares; for the five items, on their 2,694 complete rows
LAVAAN = {"holzinger": 85.306, "continuous": 360.932, "ordinal": 261.725}


@pytest.fixture(scope="module")
def holzinger():
    return semkit.datasets.load("holzinger1939")


@pytest.fixture(scope="module")
def items():
    return semkit.datasets.load("bfi")[ITEMS]


def chisq(model, data=None, **options):
    return pytest.approx(semkit.cfa(model, data, **options).fit_measures()["chisq"], abs=1e-3)


def test_workbook_with_a_title_and_a_margin(tmp_path, holzinger):
    with pd.ExcelWriter(tmp_path / "d.XLSX", engine="openpyxl") as writer:
        holzinger.to_excel(writer, sheet_name="Data", startrow=3, startcol=1, index=False)
        writer.book["Data"]["A1"] = "Two schools, 1939"
        writer.book.create_sheet("Empty")
    pd.testing.assert_frame_equal(semkit.read_data(tmp_path / "d.XLSX"), holzinger)


def test_sheets_and_merged_cells(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "d.xlsx"
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in (["dose", "y"], [5, 1.234], [None, "2.5"], [7, "NA"]):
        sheet.append(row)
    sheet.merge_cells("A2:A3")
    book.save(path)

    for choice in ("Data", 2, "2"):
        np.testing.assert_array_equal(
            semkit.read_data(path, sheet=choice), [[5, 1.234], [5, 2.5], [7, np.nan]]
        )
    with pytest.raises(semkit.DataError, match=r"'Sheet' and 'Data'.*sheet="):
        semkit.read_data(path)
    with pytest.raises(semkit.OptionError, match="Did you mean 'Data'"):
        semkit.read_data(path, sheet="data")


@pytest.fixture(params=["sav", "dta"])
def survey(request, tmp_path, items):
    """The items with labels stored out of order, and each program's own kind of declared missing value."""
    path = tmp_path / f"données.{request.param}"
    labels = dict(reversed(WORDS.items()))
    if request.param == "sav":
        pyreadstat.write_sav(
            items.fillna({"N1": 9, "N2": -98}),
            path,
            variable_value_labels={name: {9: "refused"} | labels for name in ITEMS},
            missing_ranges={"N1": [9], "N2": [{"lo": -99, "hi": -1}]},
        )
    else:
        pyreadstat.write_dta(
            items.astype({"N1": object}).fillna({"N1": "a"}),
            path,
            variable_value_labels={
                name: labels | ({"a": "refused"} if name == "N1" else {}) for name in ITEMS
            },
            missing_user_values={"N1": ["a"]},
        )
    return path


def test_labelled_items_serve_both_kinds_of_fit(survey, items):
    np.testing.assert_array_equal(semkit.read_data(survey), items)
    assert chisq(NEUROTICISM, survey, missing="listwise") == LAVAAN["continuous"]
    assert chisq(NEUROTICISM, survey, missing="listwise", ordered=True) == LAVAAN["ordinal"]
    assert "N1 (1 = never to 6 = always)" in semkit.cfa(NEUROTICISM, survey).problems[0]
    assert not semkit.cfa(NEUROTICISM, survey, ordered=True).problems


def test_labels_come_in_the_order_of_their_codes(survey):
    frame = semkit.read_data(survey, labels=ITEMS)
    assert frame["N1"].cat.categories.tolist() == list(WORDS.values())
    assert chisq(NEUROTICISM, frame, missing="listwise") == LAVAAN["ordinal"]


def test_stata_integers_written_by_pandas(tmp_path, items):
    frame = items.astype("Int8").assign(w=np.float32(-99.9), note="")
    frame.to_stata(tmp_path / "d.dta", write_index=False, value_labels={"N1": {1: "never", 6: "always"}})
    read = semkit.read_data(tmp_path / "d.dta", missing={"w": -99.9})
    pd.testing.assert_frame_equal(read[ITEMS], items)
    assert read[["w", "note"]].isna().all(axis=None)
    with pytest.raises(semkit.DataError, match=r"N1 has no label for 2\.0"):
        semkit.read_data(tmp_path / "d.dta", labels="N1")


@pytest.mark.parametrize(
    ("labels", "measure", "reading", "ordered", "warning"),
    [
        (WORDS | {6: "Don't know"}, "ordinal", {}, True, 'N1 has the value labelled "Don\'t know"'),
        (WORDS | {6: "Don't know"}, "ordinal", {"labels": "N1"}, True, 'labelled "Don\'t know"'),
        (dict(enumerate(sorted(WORDS.values()), 1)), "ordinal", {}, True, "N1 follow the alphabet"),
        (WORDS, "nominal", {}, None, "calls N1 .* nominal"),
    ],
)
def test_labels_warn_of_a_misuse(tmp_path, items, labels, measure, reading, ordered, warning):
    path = tmp_path / "d.sav"
    pyreadstat.write_sav(items, path, variable_value_labels={"N1": labels}, variable_measure={"N1": measure})
    with pytest.warns(semkit.SemkitWarning, match=warning):
        semkit.cfa(NEUROTICISM, semkit.read_data(path, **reading), ordered=ordered)


def test_parquet_keeps_ordinal_columns_ordinal(tmp_path, items):
    frame = items.apply(pd.Categorical, ordered=True)
    frame["N2"] = frame["N2"].cat.rename_categories(WORDS)
    frame.to_parquet(tmp_path / "d.parquet")
    assert chisq(NEUROTICISM, tmp_path / "d.parquet", missing="listwise") == LAVAAN["ordinal"]


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_arrow_tables_are_data(holzinger, convert):
    table = convert(holzinger)
    assert chisq(HOLZINGER, table) == LAVAAN["holzinger"]
    assert semkit.invariance(HOLZINGER, table, group="school").fits["scalar"].groups[0] == "Pasteur"
    pair = holzinger[["x1", "x2"]]
    np.testing.assert_allclose(semkit.correlations(convert(pair)).cor, pair.corr())


def test_polars_enum_states_an_order(items):
    table = pl.from_pandas(items.apply(lambda column: column.map(WORDS)))
    assert chisq(NEUROTICISM, table.cast(pl.Enum(WORDS.values())), missing="listwise") == LAVAAN["ordinal"]
    with pytest.raises(semkit.DataError, match="no stated order"):
        semkit.cfa(NEUROTICISM, table.cast(pl.Categorical), ordered=True)
    with pytest.raises(semkit.DataError, match=r"collect\(\)"):
        semkit.cfa(NEUROTICISM, table.lazy())


@pytest.mark.parametrize("suffix", ["xlsx", "sav", "dta", "parquet"])
def test_damaged_file(tmp_path, suffix):
    (tmp_path / f"d.{suffix}").write_text("x,y\n1,2\n")
    with pytest.raises(semkit.DataError, match=rf"Cannot read the .*d\.{suffix}"):
        semkit.read_data(tmp_path / f"d.{suffix}")


def test_absent_library_is_named(survey, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(semkit.DataError, match=r"pip install 'semkit\[spss\]'"):
        semkit.read_data(survey)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ("4\n1 1\n-3 .6 9", {"names": "x1-x3"}),
        ("x1 4\nx2 1, 1\nx3 -3, .6, 9", {}),
        ([4, 1, 1, -3, 0.6, 9], {"names": ["x1", "x2", "x3"]}),
        ([[1], [0.5, 1], [-0.5, 0.2, 1]], {"names": "x1-x3", "sd": {"x3": 3, "x2": 1, "x1": 2}}),
        ("x1\nx2 .50**\nx3 −.50* .20", {"sd": "2 1 3", "diagonal": False}),
    ],
)
def test_typed_triangle(values, options):
    names = ["x1", "x2", "x3"]
    expected = pd.DataFrame([[4, 1, -3], [1, 1, 0.6], [-3, 0.6, 9]], names, names, dtype=float)
    pd.testing.assert_frame_equal(semkit.lower_triangle(values, **options), expected)


def test_typed_correlations_give_the_fit_of_the_rows(holzinger):
    scores = holzinger.filter(regex=r"^x\d")
    text = "\n".join(" ".join(map(str, row[: i + 1])) for i, row in enumerate(scores.corr().to_numpy()))
    cov = semkit.lower_triangle(text, "x1-x9", sd=scores.std())
    assert chisq(HOLZINGER, sample_cov=cov, sample_nobs=301) == LAVAAN["holzinger"]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ("1 .5 .3\n1 .2\n1", {}, "Row 1 .* no line ends there"),
        (".5\n.3 .2", {}, "6 values, but 3 .*diagonal=False"),
        ("1\n0,5 1\n0,3 0,2 1", {}, "decimal points"),
        ("1\n.5 1\n.3 O.2 1", {}, "'O.2' as value 5"),
        ("4\n.5 1\n.3 .2 1", {"sd": [1, 2, 3]}, "a with a cannot be 4"),
        ("1\n.5 1\n.3 .2 1", {"sd": [1, 2]}, "3 positive"),
    ],
)
def test_mistyped_triangle(values, options, message):
    with pytest.raises(semkit.DataError, match=message):
        semkit.lower_triangle(values, "a b c", **options)
