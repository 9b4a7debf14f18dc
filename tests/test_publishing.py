"""Tables, the methods paragraph and the report. Figures are lavaan's; files are read back by parsers."""

import base64
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from reference_cases import HS3, load

import semkit
from semkit.inference.moments import MomentAnalysis
from semkit.messages import WriteUp
from semkit.storage import write_atomically

HS, BFI = load("holzinger1939"), load("bfi")
NEU = "N =~ N1 + N2 + N3 + N4 + N5"
AWKWARD = ["=1+1", "@SUM(A1)", "<b>x</b> &amp;", r"\input{a} 5% $x$ #_^~", "[a](b) *c* | `d`", "größe α"]


class Page(HTMLParser):
    """The tags, the addresses, the text and the tables' rows of some HTML."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text, self.rows, self._in_cell = set(), [], "", [], False
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data

    @property
    def pictures(self):
        images = [address.partition(",")[2] for address in self.addresses if "image/svg" in address]
        return [base64.b64decode(image).decode() for image in images]


def from_markdown(table):
    return Page(MarkdownIt().enable(["table", "strikethrough"]).render(table.markdown()))


def cells(table):
    """Return {row's name: {heading: text}}, for the first row of each name."""
    header, *rows = from_markdown(table).rows
    return {row[0]: dict(zip(header, row, strict=True)) for row in reversed(rows)}


def pick(row, *headings):
    return [row[heading] for heading in headings]


def reported(fit, folder, **options):
    fit.report(folder / "report.html", **options)
    return Page((folder / "report.html").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def fit():
    return semkit.cfa(HS3, HS)


@pytest.fixture(scope="module")
def stopped():
    with pytest.raises(semkit.ConvergenceError) as caught:
        semkit.cfa(HS3, HS, max_iter=2)
    return caught.value.fit


def test_estimates_are_lavaans_in_apa_form(fit):
    rows = cells(fit.table(digits=3))

    assert pick(rows["visual → x2"], "Estimate", "SE", "z", "p", "Std.") == [
        *("0.554", "0.100", "5.554", "< .001", "0.424")
    ]
    assert pick(rows["visual → x1"], "Estimate", "SE", "p", "95% CI LL") == ["1.000", "—", "—", "—"]
    assert {"Factor loadings", "Covariances", "Variances", "Residual variances"} <= set(rows)
    assert cells(fit.table("standardized", level=0.9))["visual → x2"]["90% CI LL"] == "0.33"


def test_arrows_run_from_cause_to_effect_and_definitions_follow_the_groups():
    model = "x4 ~ c(a1, a2)*x1; x7 ~ c(b1, b2)*x4; ab := a1*b1"
    table = semkit.sem(model, HS, group="school").table(digits=3, names={"Pasteur": "P"})

    names = [row[0] for row in from_markdown(table).rows]
    order = ["Group: P", "x1 → x4 (a1)", "Group: Grant-White", "x1 → x4 (a2)", "Whole model", "ab"]
    assert [name for name in names if name in order] == order
    assert cells(table)["ab"]["Estimate"] == "0.099"


def test_small_units_do_not_print_as_zero():
    row = cells(semkit.cfa(HS3, HS.assign(x2=HS.x2 / 1000)).table())["visual → x2"]

    assert pick(row, "Estimate", "z") == ["0.0006", "5.55"]


def test_plain_fit(fit):
    row = cells(fit.table("fit"))["Model"]

    assert pick(row, "χ²", "df", "CFI", "RMSEA", "LL", "UL") == [
        "85.31",
        "24",
        ".931",
        ".092",
        ".071",
        ".114",
    ]


def test_fit_shows_and_names_the_corrected_versions():
    table = semkit.cfa(NEU, BFI, ordered=True, missing="listwise").table("fit")

    row = cells(table)["Model"]
    assert pick(row, "Scaled χ²", "Robust CFI") == ["547.77", ".914"]
    assert not {"χ²", "CFI"} & set(row)
    assert "scaled and shifted" in table.markdown()


def test_models_with_different_versions_share_no_column(fit):
    rows = cells(semkit.table({"plain": fit, "robust": semkit.cfa(HS3, HS, estimator="MLM")}))

    assert pick(rows["plain"], "χ²", "Scaled χ²") == ["85.31", "—"]
    assert pick(rows["robust"], "χ²", "Scaled χ²") == ["—", "80.87"]


def test_comparison_names_its_test_and_its_chi_square():
    fits = {
        "a": semkit.cfa(HS3, HS, estimator="MLM"),
        "b": semkit.cfa(HS3 + "\nvisual =~ x9", HS, estimator="MLM"),
    }
    of_fits, of_frame = semkit.table(fits, "comparison"), semkit.table(semkit.compare(fits))

    assert pick(cells(of_fits)["a"], "Scaled χ²", "Δχ²", "Δdf") == ["80.87", "32.23", "1"]
    assert pick(cells(of_frame)["a"], "χ²", "Δχ²") == ["85.31", "32.23"]
    assert "Satorra-Bentler 2001" in of_fits.markdown()
    assert "χ² is the standard (unscaled) statistic" in of_frame.markdown()


def test_invariance():
    table = semkit.table(semkit.invariance(HS3, HS, group="school"))

    assert pick(cells(table)["Metric"], "χ²", "df") == ["124.04", "54"]
    assert pick(cells(table)["Scalar"], "χ²", "Δχ²", "p") == ["164.10", "40.06", "< .001"]
    assert "Pasteur (n = 156)" in table.markdown()
    assert table.latex().count(r"\toprule") == 1


@pytest.mark.parametrize("estimator", ["ML", "MLR"])
def test_a_saturated_model_has_no_indices(estimator):
    saturated = semkit.sem("x1 ~ x4 + x5 + x6", HS, estimator=estimator)
    ladder = semkit.invariance("f =~ x1 + x2 + x3", HS, group="school", estimator=estimator)

    for table, name in ((saturated.table("fit"), "Model"), (semkit.table(ladder), "Configural")):
        indices = [
            text for heading, text in cells(table)[name].items() if re.search("CFI|RMSEA|SRMR", heading)
        ]
        assert "—" in indices
        assert set(indices) <= {"—", ""}
        assert "saturated" in table.markdown()
    assert cells(semkit.table(saturated.fit_measures()))["CFI"]["Value"] == "—"
    assert "saturated" in saturated.methods()
    assert "configural model is saturated" in str(ladder)


def test_a_fit_that_did_not_converge_is_marked_everywhere(stopped, tmp_path):
    tables = [stopped.table(kind, title="Mine") for kind in ("estimates", "standardized", "fit")]
    tables += [semkit.table(x) for x in (stopped.estimates().reset_index(drop=True), stopped.r_squared())]

    assert all("NOT CONVERGED" in table.markdown() for table in tables)
    assert set(cells(tables[2])["Model (NOT CONVERGED)"].values()) == {"Model (NOT CONVERGED)", "—"}
    assert stopped.methods().startswith("The fit did not converge")
    assert "Model Report (NOT CONVERGED)" in reported(stopped, tmp_path).text


def test_an_improper_solution_is_in_the_note():
    assert "x3 is negative (-0.950)" in from_markdown(semkit.cfa(HS3, HS[:40]).table()).text


def test_pooled_copies_of_one_fit_give_that_fit(fit):
    pooled = semkit.pool([fit, fit, fit])

    assert pick(cells(semkit.table(pooled))["visual → x2"], "Estimate", "SE", "t") == ["0.55", "0.10", "5.55"]
    assert cells(semkit.table(pooled, "fit"))["Pooled"]["χ²"] == "85.31"


def test_a_family_without_a_test_reports_its_likelihood(tmp_path):
    timed = HS.assign(a=np.ones(len(HS)), b=HS.ageyr / 10)
    varying = semkit.growth(
        "i =~ 1*x4 + 1*x5 + 1*x6; s =~ 0*x4 + data(a)*x5 + data(b)*x6; s ~~ 0*s + 0*i", timed
    )

    assert list(cells(varying.table("fit"))["Model"]) == [
        "Model",
        "Parameters",
        "Log-likelihood",
        "AIC",
        "BIC",
        "SABIC",
    ]
    assert "read from a and b" in varying.methods()
    assert "there is no saturated model" in reported(varying, tmp_path).text


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (
            pd.DataFrame({"latent_class": [1], "item": ["a"], "category": [2.5], "probability": [0.256]}),
            [["Latent class", "Item", "Category", "Probability"], ["1", "a", "2.5", ".26"]],
        ),
        (
            pd.DataFrame(
                {"source": ["x"], "kind": ["total"], "est": [-1.0], "se": [0.5], "pvalue": [0.9999]}
            ),
            [["Source", "Kind", "Estimate", "SE", "p"], ["x", "total", "−1.00", "0.50", "> .999"]],
        ),
        (  # Factors that happen to be named as statistics are
            pd.DataFrame({"se": [0.7], "f": [-0.001], "g": [np.nan]}, index=["x1"]),
            [["", "se", "f", "g"], ["x1", "0.70", "−0.001", "—"]],
        ),
        (
            pd.DataFrame({"lhs": ["b", "a"], "op": ["~~", "=~"], "rhs": "c", "mi": [9.0, 4.0]}),
            [["Parameter", "MI"], ["b ~~ c", "9.00"], ["a =~ c", "4.00"]],
        ),
        (
            pd.Series([0.5, np.inf], pd.MultiIndex.from_tuples([(1, "a"), (2, "b")], names=["level", "to"])),
            [["Level", "to", "Value"], ["1", "a", "0.50"], ["2", "b", "∞"]],
        ),
    ],
)
def test_any_frame(frame, expected):
    before = frame.copy()

    assert Page(semkit.table(frame).html()).rows == expected
    assert frame.equals(before)


def test_a_frames_interval_claims_no_level(fit):
    assert "CI LL" in cells(semkit.table(fit.estimates(level=0.8)))["visual → x2"]


def awkward_table():
    frame = pd.DataFrame({"=A1": np.arange(len(AWKWARD)) + 0.125}, index=AWKWARD)
    return semkit.table(frame, title=AWKWARD[2], note=AWKWARD[3], number="*1")


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.text("ab1 \\`*_{}[]()<>|~^$&@#!:;/.-+=\"'é", min_size=1).map(str.strip).filter(bool))
def test_any_name_comes_back_from_markdown_and_html(name):
    table = semkit.table(pd.DataFrame({"v": [1.0]}, index=[name]), title=name, note=name)

    for page in (from_markdown(table), Page(table.html())):
        assert page.rows[1] == [name, "1.00"]
        assert page.text.count(name) >= 3
        assert not page.tags & {"a", "b", "code", "img", "s"}


def test_word_holds_the_same_text(tmp_path):
    awkward_table().save(tmp_path / "t.docx")

    document = docx.Document(tmp_path / "t.docx")
    assert [[cell.text for cell in row.cells] for row in document.tables[0].rows] == Page(
        awkward_table().html()
    ).rows
    assert [p.text for p in document.paragraphs] == ["Table *1", AWKWARD[2], f"Note. {AWKWARD[3]}"]


def test_a_workbook_holds_full_numbers_and_no_formula(fit, tmp_path):
    semkit.save_tables([awkward_table(), fit.table("fit")], tmp_path / "t.xlsx")

    first, second = openpyxl.load_workbook(tmp_path / "t.xlsx")
    assert [cell.value for cell in first["A"][3:-1]] == AWKWARD
    assert {cell.data_type for row in first for cell in row} == {"s", "n"}
    assert (first["B4"].value, first["B4"].number_format) == (0.125, "0.00")
    assert second["B4"].value == pytest.approx(85.306, abs=5e-4)


@pytest.mark.parametrize("extension", ["md", "tex", "html", "docx", "xlsx"])
def test_control_characters_break_no_file(extension, tmp_path):
    table = semkit.table(pd.Series([1.0], ["a\nb\x00\x1b"]))

    table.save(tmp_path / f"t.{extension}")

    assert "a b\ufffd\ufffd" in cells(table)
    assert [path.name for path in tmp_path.iterdir()] == [f"t.{extension}"]


def test_latex_escapes_names():
    latex = awkward_table().latex()

    assert r"\textbackslash{}input\{a\} 5\% \$x\$ \#\_\textasciicircum{}\textasciitilde{}" in latex
    assert "\n{[}a{]}(b) {*}c{*}" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_latex_compiles(fit, tmp_path):
    semkit.save_tables([awkward_table(), fit.table(), fit.table("fit")], tmp_path / "t.tex")
    source = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}\input{t}\end{document}"
    (tmp_path / "main.tex").write_text(source)

    run = subprocess.run(["pdflatex", "-interaction=nonstopmode", "main"], cwd=tmp_path, capture_output=True)

    assert run.returncode == 0, run.stdout


def test_a_wide_table_is_split_without_loss(tmp_path):
    matrix = BFI.iloc[:, :25].corr()
    semkit.table(matrix).save(tmp_path / "t.docx")

    headers = [[cell.text for cell in t.rows[0].cells] for t in docx.Document(tmp_path / "t.docx").tables]
    assert len(headers) > 1
    assert [name for header in headers for name in header[1:]] == list(matrix)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.table("fits"), "Did you mean 'fit'"),
        (lambda fit: fit.table(titel="a"), "Did you mean 'title'"),
        (lambda fit: fit.table(digits=-1), "digits must be"),
        (lambda fit: fit.table(level=95), "level must be"),
        (lambda fit: fit.table("fit", level=0.9), "this table has none"),
        (lambda fit: fit.table(names={"visaul": "V"}), "Did you mean 'visual'"),
        (lambda fit: fit.table().save("a.doc"), "Did you mean '.docx'"),
        (lambda fit: fit.report("a.pdf"), "ends in .html"),
        (lambda fit: fit.report("a.html", diagram=True), "diagram takes"),
        (lambda fit: semkit.table(fit.residuals()), "cannot show a LabelledMoments"),
        (lambda fit: semkit.table(fit.estimates(), "fit"), "only one table"),
        (lambda fit: semkit.table(fit, ci="bca"), "a bootstrap's intervals"),
        (lambda fit: semkit.table(fit.bootstrap(2, seed=1), "fit"), "'estimates' and 'standardized'"),
        (lambda fit: semkit.table(fit.estimates()[:0]), "no rows"),
        (lambda fit: semkit.save_tables([fit], "a.md"), "list of tables"),
    ],
)
def test_bad_requests_are_refused(fit, call, message):
    with pytest.raises(semkit.OptionError, match=re.escape(message)):
        call(fit)


@pytest.mark.parametrize(("kind", "ci"), [("estimates", "percentile"), ("standardized", "BCa")])
def test_a_bootstraps_table_has_its_intervals_and_says_so(kind, ci):
    boot = semkit.sem("x4 ~ a*x1; x7 ~ b*x4 + x1; ab := a*b", HS).bootstrap(200, seed=1)

    table = semkit.table(boot, kind, ci=ci, level=0.9, digits=4)

    expected = getattr(boot, kind)(ci, level=0.9).iloc[-1][["se", "ci_lower", "ci_upper"]]
    assert pick(cells(table)["ab"], "SE", "90% CI LL", "90% CI UL") == [f"{x:.4f}" for x in expected]
    assert f"{ci} intervals came from 200 bootstrap draws of rows (seed 1)" in table.markdown()
    assert "information" not in table.markdown()


def test_a_comparison_of_classes_has_a_table():
    found = semkit.compare_classes(semkit.lpa, HS[["x4", "x5", "x6"]], classes=2, draws=4, starts=4)

    table = semkit.table(found)

    rows, two = cells(table), found.table.loc[2]
    assert pick(rows["1"], "Parameters", "LR", "p") == ["6", "—", "—"]
    assert pick(rows["2"], "Parameters", "BIC", "LR", "p") == [
        "10",
        f"{two.bic:.2f}",
        f"{two.lr:.2f}",
        ".200",
    ]
    assert "bootstrap of up to 4 draws" in table.markdown()


def test_no_respondents_extreme_value_is_published(tmp_path):
    data = HS.assign(x1=HS["x1"].mask(HS.index < 3, -999).mask(HS.index == 3, 12.3456))
    with pytest.warns(semkit.SemkitWarning, match="12.3456"):
        fit = semkit.sem("x2 ~ x1", data)

    for text in (reported(fit, tmp_path).text, from_markdown(fit.table()).text):
        assert "x1 has the value -999 in 3 rows" in text
        assert "12.3456" not in text


def test_a_missing_extra_is_named(fit, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "docx", None)

    with pytest.raises(semkit.OptionError, match="pip install python-docx"):
        fit.table().save(tmp_path / "t.docx")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "kept.md"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)

    with pytest.raises(OSError, match=r"No space.*kept\.md"):
        write_atomically(path, b"new")

    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_write_follows_a_link_and_keeps_a_file_private(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)

    write_atomically(link, b"new")

    assert (real.read_bytes(), real.stat().st_mode & 0o777, link.is_symlink()) == (b"new", 0o600, True)


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ({}, ["full-information maximum likelihood", "2800 cases", "Missing values, in 106 cases"]),
        (
            {"missing": "listwise", "estimator": "MLM"},
            ["listwise deletion", "2694 cases", "left out 106", "Satorra"],
        ),
        ({"ordered": True}, ["diagonally weighted least squares (WLSMV)", "pairwise deletion", "polychoric"]),
        ({"cluster": "age"}, ["clusters by age", "allowed for clustering"]),
        ({"group": "gender", "group_equal": "loadings"}, ["2 groups", "loadings were held equal"]),
    ],
)
def test_methods_state_what_was_done(options, phrases):
    paragraph = semkit.cfa(NEU, BFI, **options).methods()

    for phrase in (*phrases, f"semkit {semkit.__version__}", f"NumPy {np.__version__}"):
        assert phrase in paragraph


def test_marginal_fits_name_their_links_and_parameters(tmp_path):
    rows = BFI[["N1", "N2", "N3", "age"]][:300].assign(age=lambda x: x.age.mask(x.index < 5))
    options = {"ordered": ["N1", "N2", "N3"], "link": "probit", "family": {"age": "negative_binomial"}}
    marginal = semkit.cfa("f =~ N1 + N2 + N3; age ~ f", rows, estimator="MML", **options)

    text = reported(marginal, tmp_path).text

    assert "marginal maximum likelihood (MML)" in text
    assert "cumulative probit model was used for N1, N2 and N3" in text
    assert f"Missing values, in {rows.isna().any(axis=1).sum()} cases" in text
    assert "integrated numerically over f" in text
    assert "Dispersions" in cells(marginal.table())


def test_methods_claim_no_missing_values_only_if_they_are_known(fit):
    summarized = semkit.cfa(HS3, sample_cov=HS.filter(regex=r"^x\d").cov(), sample_nobs=301)

    assert "no missing values" in fit.methods()
    assert "no missing values" not in summarized.methods()


def test_the_report_stands_alone_and_names_stay_text(tmp_path):
    name, school = "<script>a</script>$x$", "<img src=//a>"
    data = HS.rename(columns={"x2": name}).replace({"school": {"Pasteur": school}})
    grouped = semkit.cfa(HS3.replace("x2", f"`{name}`"), data, group="school")

    page = reported(grouped, tmp_path, title="</title><script>", names={"x1": "Cubes & co"})

    assert "script" not in page.tags
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert grouped.methods() in page.text
    assert len(page.pictures) == 4  # The diagram, the intervals, and each group's residuals
    for picture in page.pictures:
        words = "".join(ElementTree.fromstring(picture).itertext())
        assert name in words
        assert "Cubes & co" in words


def test_the_report_shows_no_respondent(tmp_path):
    """The same moments from other rows give the same report."""
    waves = load("growth")[["t1", "t2", "t3", "t4"]]
    mirrored = 2 * waves.mean() - waves
    model = semkit.templates.latent_curve(list(waves))

    first, second = (reported(semkit.growth(model, rows), tmp_path) for rows in (waves, mirrored))

    assert "Mean Trajectories" in first.text
    assert first.text == second.text
    shapes = [[re.findall(r' d="([^"]*)"', svg) for svg in page.pictures] for page in (first, second)]
    assert shapes[0] == shapes[1]


def test_a_family_adds_sentences(fit, tmp_path, monkeypatch):
    monkeypatch.setattr(MomentAnalysis, "write_up", lambda _: WriteUp(["It used <9> nodes."]))

    assert "It used <9> nodes." in reported(fit, tmp_path).text
