"""More mistakes that SEM software lets through. Figures are lavaan's unless a test says otherwise."""

import re

import numpy as np
import pytest
from reference_cases import HS3, load
from test_diagram import assert_edges_are_rows
from test_diagram_geometry import faults

import semkit

HS, BFI = load("holzinger1939"), load("bfi")
NEU = "N =~ N1 + N2 + N3 + N4 + N5"
ITEMS = BFI[["N1", "N2", "N3", "N4", "N5"]].dropna()


@pytest.mark.parametrize("estimator", ["MLR", "MLM", "MLF"])
def test_robust_errors_do_not_hide_an_unidentified_model(estimator):
    with pytest.raises(semkit.IdentificationError) as caught:
        semkit.cfa(f"{HS3}; g =~ visual + textual; g ~~ 0*speed", HS, estimator=estimator)

    assert set(caught.value.parameters) == {
        "g =~ textual",
        "g ~~ g",
        "visual ~~ visual",
        "textual ~~ textual",
    }


def test_weights_reach_the_refits_of_a_ladder_and_the_correlations():
    ladder = semkit.invariance(HS3, HS, group="school", sampling_weights="ageyr")
    found = semkit.correlations(HS[["x1", "x2", "ageyr"]], sampling_weights="ageyr")

    for school, rows in HS.groupby("school"):
        expected = np.cov(rows[[f"x{i}" for i in range(1, 10)]].T, aweights=rows["ageyr"], ddof=0)
        for fit in ladder.fits.values():
            sample = fit.implied(group=school).cov + fit.residuals(group=school).cov
            np.testing.assert_allclose(sample, expected)
    cov = np.cov(HS[["x1", "x2"]].T, aweights=HS["ageyr"])
    assert found.cor.loc["x1", "x2"] == pytest.approx(cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]))


def test_a_binary_item_among_longer_ones_is_not_padded():
    fit = semkit.lca(ITEMS.assign(N1=1 * (ITEMS["N1"] > 3)), classes=2, starts=10)

    assert fit.fit_measures()["npar"] == 43  # poLCA's


def test_bic_counts_the_categories_that_occur_and_entropy_is_labelled_relative():
    fit = semkit.lca(ITEMS, classes=2, starts=10)

    assert fit.fit_measures()["bic"] == pytest.approx(44089.0, abs=0.05)  # poLCA's
    assert re.search(r"Relative entropy.* 0\.782\n", str(fit.summary()))


def test_covariance_structures_are_named_in_words():
    fit = semkit.lpa(HS[["x1", "x4", "x7"]], classes=2, variances="varying", starts=10)

    assert re.search(r"Variances +.*(vary|differ)", str(fit.summary()))
    assert re.search(r"Covariances +.*zero", str(fit.summary()))


def test_a_standardized_diagram_has_no_raw_value_and_names_its_metric():
    model = "dem60 =~ y1+y2+y3+y4; dem65 =~ y5+y6+y7+y8; dem65 ~ dem60; y1 ~~ y5"
    fit = semkit.sem(model, load("political_democracy"))
    diagram, table = fit.diagram(show="standardized"), fit.standardized()

    drawn = assert_edges_are_rows(diagram, table)

    assert drawn == set(table.index[(table["lhs"] != "dem60") | (table["op"] != "~~")])
    assert "standardized" in diagram.svg().lower()


@pytest.mark.parametrize("font_size", [8, 16])
@pytest.mark.parametrize(
    ("model", "data", "options"),
    [
        ("x7 ~ x1 + x4; x8 ~ x1 + x4", HS, {}),
        ("x1 ~ x2", HS, {}),
        (NEU, ITEMS, {"ordered": True}),
        (HS3.replace("x2 + x3", "a*x2 + a*x3"), HS, {}),
    ],
    ids=["crossing", "one edge", "ordinal", "equal loadings"],
)
def test_ordinary_models_draw_without_overlaps(model, data, options, font_size):
    diagram = semkit.sem(model, data, **options).diagram(font_size=font_size, thresholds=bool(options))

    assert faults(diagram) == []
