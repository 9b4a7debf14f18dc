"""What a diagram says: its agreement with the estimates, its options, its formats and its commands."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pandas as pd
import pytest
from test_diagram_geometry import GALLERY_FOLDER, faults

import semkit
from semkit.cli import main
from semkit.datasets import load
from semkit.diagram import Diagram
from semkit.diagram.content import Kind
from semkit.diagram.style import read_style
from semkit.diagram.terms import estimated_terms

ROOT = Path(__file__).parents[1]
ABILITIES = ROOT / "examples" / "holzinger.lav"
HS3 = ABILITIES.read_text()
DEMOCRACY = "dem60 =~ y1+y2+y3+y4; dem65 =~ y5+y6+y7+y8; dem65 ~ dem60; y1 ~~ y5"
GROWTH = "i =~ 1*t1 + 1*t2 + 1*t3 + 1*t4; s =~ 0*t1 + 1*t2 + 2*t3 + 3*t4"
AWKWARD = r'<b>&amp; $x^2$ "q" \N {a_1} 5% #~ --'


@pytest.fixture(scope="module")
def fit():
    return semkit.cfa(HS3, load("holzinger1939"))


def svg_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def words(diagram):
    return " ".join(" ".join(note.text.split()) for note in diagram.scene.notes)


def links(diagram):
    return {(e.link.source, e.link.target, e.link.kind): e.link for e in diagram.scene.edges}


def assert_edges_are_rows(diagram, table):
    """Each edge shows one row, in the right direction, and no row is drawn twice."""
    for edge in diagram.scene.edges:
        link, row = edge.link, table.iloc[edge.link.row]
        ends = {
            "=~": (row.lhs, row.rhs),
            "~~": (row.lhs, row.rhs),
            "~": (row.rhs, row.lhs),
            "~1": (row.lhs,) * 2,
        }
        assert (link.source, link.target) == ends[row.op]
        assert float(edge.label.text.replace("−", "-")) == round(row.est, 2)
    rows = [edge.link.row for edge in diagram.scene.edges]
    assert len(set(rows)) == len(rows)
    return set(rows)


@pytest.mark.parametrize(
    ("fitter", "model", "data"),
    [
        (semkit.sem, DEMOCRACY, "political_democracy"),
        (semkit.growth, GROWTH + "; i + s ~ x1 + x2", "growth"),
        (semkit.sem, "x7 ~ x1 + x4; x8 ~ x1 + x4", "holzinger1939"),
        (semkit.sem, "x1 ~ x2", "holzinger1939"),
        (semkit.sem, "x1 ~~ x2", "holzinger1939"),
        (semkit.cfa, HS3.replace("x2 + x3", "a*x2 + a*x3") + "twice := 2*a", "holzinger1939"),
    ],
)
@pytest.mark.parametrize("show", ["estimates", "standardized"])
def test_edges_and_rows_match_one_to_one(fitter, model, data, show):
    fit = fitter(model, load(data), meanstructure=True)
    diagram = fit.diagram(show=show, means=True, variances=True, covariances=True)
    raw = fit.estimates()
    absent = (raw.op == ":=") | ((raw.op == "~1") & (raw.est == 0))
    assert assert_edges_are_rows(diagram, getattr(fit, show)()) == set(raw.index[~absent])
    assert words(diagram).startswith("Standardized" if show == "standardized" else "Unstandardized")
    assert "Not shown" not in words(diagram)
    assert faults(diagram) == []


def test_each_group_shows_its_own_values():
    fit = semkit.cfa(HS3.replace("x2", "c(a, b)*x2") + "gap := a - b", load("holzinger1939"), group="school")
    diagram, table = fit.diagram(), fit.estimates()
    assert assert_edges_are_rows(diagram, table) == set(table.index[table.op.isin(["=~", "~~"])])
    for title, panel in zip(diagram.scene.notes[:2], diagram.scene.panels, strict=True):
        assert {f"Group: {table.group[edge.link.row]}" for edge in panel.edges} == {title.text}


def test_auxiliary_variables_are_not_drawn():
    fit = semkit.cfa("N =~ N1 + N2 + N3", load("bfi"), aux=["age"], group="gender")
    diagram = fit.diagram()
    assert len(assert_edges_are_rows(diagram, fit.estimates())) == 14
    assert set(diagram.positions) == {"N", "N1", "N2", "N3"}


def test_ordinal_items_show_their_thresholds():
    fit = semkit.cfa("N =~ N1 + N2 + N3 + N4", load("bfi"), ordered=True)
    diagram, table = fit.diagram(thresholds=True), fit.estimates()
    assert assert_edges_are_rows(diagram, table) == set(table.index[table.op.isin(["=~", "~~"])])
    # The residual variances follow from the loadings: they are not free, but nor are they fixed.
    assert [link.target for link in links(diagram).values() if link.fixed] == ["N1"]
    (box,) = (node for node in diagram.scene.nodes if node.name == "N3")
    listed = [float(line.split("= ")[1].replace("−", "-")) for line in box.texts[1].text.splitlines()]
    assert listed == table.est[(table.op == "|") & (table.lhs == "N3")].round(2).tolist()
    assert box.categories == 6


def test_stated_thresholds_divide_a_box():
    diagram = semkit.Model("f =~ u + v + w; u | t1 + t2; v | t1; v ~~ 1*v; u ~*~ u").diagram()
    assert {node.name: node.categories for node in diagram.scene.nodes} == {"f": 0, "u": 3, "v": 2, "w": 0}
    assert "Not shown: thresholds" in words(diagram)


def test_a_residual_covariance_is_drawn_by_default():
    diagram = semkit.sem(DEMOCRACY, load("political_democracy")).diagram(show="standardized")
    assert ("y1", "y5", Kind.COVARIANCE) in links(diagram)


def test_the_texts_are_lavaans_values(fit):
    # From reference/lavaan/ml-cfa.json: 0.5535 with a standard error of 0.0997, and 0.4236 standardized
    def text(**options):
        return links(fit.diagram(**options))["visual", "x2", Kind.LOADING].text

    assert text() == "0.55"
    assert text(show="standardized", digits=3) == "0.424"
    assert text(stars=True, uncertainty="se") == "0.55***\n(0.10)"
    assert text(uncertainty="ci") == "0.55\n[0.36, 0.75]"
    assert text(uncertainty="ci", level=0.9) == "0.55\n[0.39, 0.72]"
    assert text(show="none") == text(show="labels") == ""


@pytest.mark.parametrize("options", [{}, {"se": "none"}])
def test_only_fixed_paths_are_dashed(options):
    diagram = semkit.cfa(HS3, load("holzinger1939"), **options).diagram(show="standardized")
    assert [link.target for link in links(diagram).values() if link.fixed] == ["x1", "x4", "x7"]


def test_latent_means_have_triangles():
    diagram = semkit.growth(GROWTH, load("growth")).diagram()
    assert Counter(node.shape for node in diagram.scene.nodes) == {
        "rectangle": 4,
        "ellipse": 2,
        "triangle": 2,
    }
    assert links(diagram)["s", "t1", Kind.LOADING].text == "0"


@pytest.mark.parametrize(
    ("option", "gone", "said"),
    [
        ("residuals", {Kind.RESIDUAL}, "residual variances"),
        ("variances", {Kind.VARIANCE}, "variances"),
        ("covariances", {Kind.COVARIANCE}, "covariances"),
        ("means", {Kind.MEAN}, "means"),
        ("measurement", {Kind.LOADING, Kind.RESIDUAL}, "the measurement model"),
    ],
)
def test_what_is_hidden_is_named_in_the_caption(option, gone, said):
    diagram = semkit.growth(GROWTH, load("growth")).diagram(**{option: False})
    assert {kind for *_, kind in links(diagram)} == set(Kind) - {Kind.REGRESSION, Kind.WEIGHT} - gone
    assert f"Not shown: {said}." in words(diagram)


def test_a_fit_that_did_not_converge_is_marked_in_every_format():
    with pytest.raises(semkit.ConvergenceError) as caught:
        semkit.cfa(HS3, load("holzinger1939"), max_iter=2)
    diagram = caught.value.fit.diagram(caption=False)
    assert all("NOT CONVERGED" in text for text in (diagram.svg(), diagram.dot(), diagram.tikz()))
    assert faults(diagram) == []


def test_a_model_shows_the_parameters_that_fitting_would_add(fit):
    before = links(semkit.Model(HS3).diagram())
    assert before.keys() == links(fit.diagram()).keys()
    assert [link.text for link in before.values() if link.text] == ["1", "1", "1"]
    assert ("s", "s", Kind.MEAN) in links(semkit.Model(GROWTH).diagram(kind="growth"))


def test_a_composite_is_a_hexagon_with_arrows_in():
    diagram = semkit.Model("c <~ a + b; y ~ c").diagram()
    assert [node.name for node in diagram.scene.nodes if node.shape == "hexagon"] == ["c"]
    assert links(diagram).keys() == {
        ("a", "c", Kind.WEIGHT),
        ("b", "c", Kind.WEIGHT),
        ("a", "b", Kind.COVARIANCE),
        ("c", "c", Kind.VARIANCE),
        ("c", "y", Kind.REGRESSION),
        ("y", "y", Kind.RESIDUAL),
    }


@pytest.mark.parametrize(
    ("model", "titles"),
    [
        ("group: a\ny ~ p*x\ngroup: b\ny ~ q*x", ["Group: a", "Group: b"]),
        ("level: 1\ny ~ p*x\nlevel: 2\ny ~ q*z", ["Level: 1", "Level: 2"]),
        ("y ~ p*x\ngroup: a\ny ~~ y\ngroup: b\ny ~ q*x", ["Group: a", "Group: b"]),
        ("y ~ c(p, q)*x", ["Group: 1", "Group: 2"]),
    ],
)
def test_each_block_has_a_panel(model, titles):
    diagram = semkit.Model(model).diagram(caption=False)
    assert [note.text for note in diagram.scene.notes] == titles
    assert [[e.link.text for e in p.edges if e.label] for p in diagram.scene.panels] == [["p"], ["q"]]
    assert faults(diagram) == []


def test_groups_must_agree_in_number():
    with pytest.raises(semkit.ModelError, match="gives 2 values, but the model has 3 groups"):
        semkit.Model("y ~ c(a, b, c)*x + c(d, e)*z").diagram()


def test_font_size_and_spacing_are_separate(fit):
    plain, large, wide = (fit.diagram(**x).scene for x in ({}, {"font_size": 14}, {"spacing": 2}))
    assert {text.size for node in large.nodes for text in node.texts} == {14}
    assert {text.size for text in wide.texts} == {text.size for text in plain.texts}
    assert wide.size.real > plain.size.real
    assert wide.size.imag > plain.size.imag


def test_a_pinned_factor_takes_its_indicators_along(fit):
    before = fit.diagram().positions
    x, y = before["speed"]
    after = fit.diagram(pin={"speed": (x + 80, y + 40)}).positions
    assert after["x8"] == pytest.approx((before["x8"][0] + 80, before["x8"][1] + 40), abs=0.02)
    assert after["visual"] == before["visual"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fontsize": 9}, "Did you mean 'font_size'"),
        ({"show": "standardised"}, "Did you mean 'standardized'"),
        ({"direction": "rigth"}, "Did you mean 'right'"),
        ({"names": {"visaul": "V"}}, "Did you mean 'visual'"),
        ({"names": {"visual": 1}}, "must be text"),
        ({"font": "DejaVu Sens"}, "Did you mean 'DejaVu Sans'"),
        ({"font_size": float("nan")}, "from 4 to 48"),
        ({"digits": 1.5}, "whole number"),
        ({"stars": "yes"}, "True or False"),
        ({"stars": True, "show": "labels"}, "Use show='estimates'"),
        ({"digits": 3, "show": "none"}, "digits rounds estimates"),
        ({"level": 0.9}, "Add uncertainty='ci'"),
        ({"means": True}, "meanstructure=True"),
        ({"thresholds": True}, "no ordinal variable"),
        ({"pin": {"x1": 3}}, "must be a pair"),
        ({"pin": {"x1": (0, 0)}, "measurement": False}, "not in the diagram"),
        ({"pin": {"x1": (0, 0), "x2": (5, 5)}}, "too close together"),
    ],
)
def test_bad_options_are_refused(fit, options, message):
    with pytest.raises(semkit.OptionError, match=message):
        fit.diagram(**options)


def test_numbers_that_do_not_exist_cannot_be_asked_for():
    with pytest.raises(semkit.OptionError, match="needs a fitted model"):
        semkit.Model(HS3).diagram(show="standardized")
    with pytest.raises(semkit.OptionError, match="needs standard errors"):
        semkit.cfa(HS3, load("holzinger1939"), se="none").diagram(stars=True)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.svg", b"<?xml"),
        ("a.PNG", b"\x89PNG"),
        ("a.pdf", b"%PDF"),
        ("a.dot", b"digraph"),
        ("a.tex", b"% Needs"),
    ],
)
def test_each_format_is_saved_and_is_the_same_every_time(fit, tmp_path, name, start):
    contents = []
    for _ in range(2):
        fit.diagram().save(tmp_path / name)
        contents.append((tmp_path / name).read_bytes())
    assert contents[0].startswith(start)
    assert contents[0] == contents[1]


def test_save_refuses_what_it_cannot_do(fit, tmp_path):
    with pytest.raises(semkit.OptionError, match=r"Did you mean '\.svg'"):
        fit.diagram().save(tmp_path / "a.svgz")
    with pytest.raises(semkit.OptionError, match="has no pixels"):
        fit.diagram().save(tmp_path / "a.pdf", dpi=600)
    assert not list(tmp_path.iterdir())


def test_every_format_has_every_edge_and_text(fit):
    diagram = fit.diagram(caption=False)
    table = fit.estimates()
    expected = Counter(
        ["1" if se == 0 else f"{est:.2f}" for est, se in zip(table.est, table.se, strict=True)]
    )
    expected += Counter(set(table.lhs))
    assert Counter(svg_texts(diagram._repr_svg_())) == expected
    assert Counter(re.findall(r'label="([^"]+)"', diagram.dot())) == expected
    assert Counter(re.findall(r"\\node.* \{(.+)\};", diagram.tikz())) == expected
    assert diagram.dot().count(" -> ") == len(re.findall(r"\\draw\[<?->", diagram.tikz())) == len(table)


def test_text_stays_text():
    diagram = semkit.Model("`a<b` ~ x").diagram(names={"x": AWKWARD + "\x00\nβ 不安"}, caption=False)
    with matplotlib.rc_context({"text.usetex": True}):  # The user's own settings do not reach a diagram.
        assert sorted(svg_texts(diagram.svg())) == sorted(["a<b", AWKWARD + " ", "β 不安"])
    assert r'label="<b>&amp;amp; $x^2$ \"q\" \\N {a_1} 5% #~ -- \nβ 不安"' in diagram.dot()
    assert (
        r"{\textless{}b\textgreater{}\&amp; \$x\textasciicircum{}2\$ \texttt{\char34}q\texttt{\char34} "
        r"\textbackslash{}N \{a\_1\} 5\% \#\textasciitilde{} -{}-{} };"
    ) in diagram.tikz()
    assert r"{$\beta$ 不安};" in diagram.tikz()


def test_the_readme_picture_is_what_the_command_draws(tmp_path, capsys):
    data = ROOT / "semkit" / "datasets" / "holzinger1939.csv"
    assert main(["fit", str(ABILITIES), str(data), "--diagram", str(tmp_path / "a.svg")]) == 0
    assert "visual" in capsys.readouterr().out
    # The texts and not the bytes, which depend on matplotlib's version
    stored = (GALLERY_FOLDER / "holzinger.svg").read_bytes()
    assert svg_texts((tmp_path / "a.svg").read_bytes()) == svg_texts(stored)


def test_the_diagram_command(tmp_path, capsys):
    assert main(["diagram", str(ABILITIES), str(tmp_path / "a.dot"), "--direction", "right"]) == 0
    assert (tmp_path / "a.dot").read_text() == semkit.Model(HS3).diagram(direction="right").dot()
    assert main(["diagram", str(ABILITIES), str(tmp_path / "missing" / "a.svg")]) == 1
    assert "Cannot write" in capsys.readouterr().err


def test_a_diagram_flag_without_a_diagram_is_refused(capsys):
    assert (
        main(["fit", str(ABILITIES), str(ROOT / "semkit" / "datasets" / "holzinger1939.csv"), "--stars"]) == 1
    )
    assert "Add --diagram" in capsys.readouterr().err


def test_importing_semkit_loads_no_drawing_code():
    code = "import sys, semkit.cli; print({'matplotlib', 'semkit.diagram'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "set()"


def test_a_hundred_indicators_are_drawn_without_faults():
    lines = [f"f{i} =~ " + " + ".join(f"0.71*y{i}_{j}" for j in range(10)) for i in range(10)]
    lines += [f"y{i}_{j} ~~ 0.49*y{i}_{j}" for i in range(10) for j in range(10)]
    lines += [f"f{i} ~~ 0.25*f{j}" for i in range(10) for j in range(i)]
    diagram = semkit.Model("\n".join(lines)).diagram()
    assert ElementTree.fromstring(diagram.svg()).tag.endswith("svg")
    assert faults(diagram) == []


@pytest.mark.parametrize(("column", "title"), [("level", "Level: 2"), ("latent_class", "Class: 2")])
def test_levels_and_classes_have_panels(fit, column, title):
    first = fit.estimates()
    definition = pd.DataFrame({"op": [":="]})
    table = pd.concat([first.assign(**{column: 1}), first.assign(**{column: 2, "est": 7.0}), definition])
    terms = estimated_terms(table, fit._analysis.table.rows * 2)
    diagram = Diagram(terms, fit.model.syntax, read_style({}, fitted=True))
    assert diagram.scene.notes[1].text == title
    assert assert_edges_are_rows(diagram, table) == set(range(len(table) - 1))
    assert {edge.link.text for edge in diagram.scene.panels[1].edges} == {"7.00"}
    assert faults(diagram) == []
