"""Sampling weights, frequencies, clusters, and how robust results are labelled. Figures are lavaan's."""

import re

import numpy as np
import pandas as pd
import pytest
from reference_cases import HS3, load

import semkit

TWO = "f =~ x1 + x2 + x3; g =~ x4 + x5 + x6"
ESTIMATORS = ["ML", "MLR", "MLM", "MLMV", "MLF", "GLS", "WLS", "ULS", "DWLS", "WLSM", "WLSMV", "ULSMV"]


@pytest.fixture
def hs():
    return load("holzinger1939")


def near(figure):
    return pytest.approx(figure, abs=1e-3)


def assert_same(first, second):
    assert first.nobs == second.nobs
    pd.testing.assert_frame_equal(first.estimates(), second.estimates(), rtol=1e-5, atol=1e-6)
    pd.testing.assert_series_equal(first.fit_measures(), second.fit_measures(), rtol=1e-5, atol=1e-6)


def assert_counts_as_copies(model, data, **options):
    data = data.assign(n=np.random.default_rng(1).integers(0, 4, len(data)))
    copies = data.loc[data.index.repeat(data["n"])]
    assert_same(semkit.sem(model, data, frequency="n", **options), semkit.sem(model, copies, **options))


def test_weights_reach_every_result(hs):
    fit = semkit.cfa(HS3, hs, sampling_weights="ageyr")
    assert fit.estimates().query("op == '=~' and rhs == 'x2'")["est"].item() == near(0.533)
    assert fit.matrices()["Lambda"].loc["x2", "visual"] == near(0.533)
    sample = fit.implied().cov + fit.residuals().cov
    np.testing.assert_allclose(sample, np.cov(hs[sample.columns].T, aweights=hs["ageyr"], ddof=0))
    assert re.search("Sampling weights +ageyr", str(fit.summary()))


def test_rows_of_zero_weight_do_not_count(hs):
    fit = semkit.cfa(HS3, hs.assign(w=1.0 * (hs.index >= 100)), sampling_weights="w")
    assert (fit.nobs, fit.fit_measures()["chisq"]) == near((201, 58.920))
    assert_same(fit, semkit.cfa(HS3, hs[100:], estimator="MLR"))
    assert re.search(r"Rows dropped \(zero weight\) +100", str(fit.summary()))


@pytest.mark.parametrize("estimator", ["ML", "MLM", "GLS", "WLS", "ULS"])
def test_the_scale_of_the_weights_changes_nothing(hs, estimator):
    frames = (hs.assign(w=hs["ageyr"] * scale) for scale in (1e-6, 1e6))
    assert_same(*(semkit.cfa(TWO, data, sampling_weights="w", estimator=estimator) for data in frames))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_frequencies_are_copies_of_rows(hs, estimator):
    assert_counts_as_copies(TWO + "; g ~ f + x7", hs, estimator=estimator, ordered=False)


@pytest.mark.parametrize(
    "options",
    [{}, {"estimator": "MLR"}, {"sampling_weights": "w"}, {"cluster": "agemo"}, {"group": "school"}],
    ids=str,
)
def test_frequencies_are_copies_of_incomplete_rows(options):
    assert_counts_as_copies(TWO, load("holzinger1939_missing"), **options)


def test_frequencies_are_copies_of_rows_with_incomplete_covariates():
    assert_counts_as_copies("f =~ x4 + x5 + x6; f ~ x1 + x2 + x9", load("holzinger1939_missing"))


def test_clusters_of_one_row_differ_from_mlr_by_the_small_sample_factor(hs):
    clustered = semkit.cfa(TWO, hs, cluster="id")
    plain = semkit.cfa(TWO, hs, estimator="MLR", meanstructure=True)
    np.testing.assert_allclose(clustered.vcov(), plain.vcov() * 301 / 300, atol=1e-9)
    assert re.search(r"Clusters \(id\) +301", str(clustered.summary()))


def test_copies_within_a_cluster_add_no_precision(hs):
    once, thrice = (semkit.cfa(TWO, pd.concat([hs] * copies), cluster="id") for copies in (1, 3))
    np.testing.assert_allclose(thrice.vcov(), once.vcov(), atol=1e-8)


def test_two_clusters_do_not_pass_without_a_word(hs):
    with pytest.warns(semkit.SemkitWarning, match="cluster"):
        semkit.cfa(HS3, hs, cluster="school")


def test_errors_that_cannot_be_computed_are_explained(hs):
    """The second group has 12 rows, too few for their scores to span its 13 parameters."""
    try:
        fit = semkit.cfa(
            "f =~ x4 + x5 + x6; f ~ x1 + x2 + x3 + x7", hs[:168], group="school", estimator="MLF"
        )
    except semkit.SemkitError as error:
        said, finite = [str(error)], False
    else:
        said, finite = fit.problems, fit.estimates()["se"].notna().all()
    assert finite or any(re.search("standard errors|information", text, re.IGNORECASE) for text in said)


def test_plain_scaled_and_robust_statistics_are_labelled():
    fit = semkit.cfa("N =~ N1 + N2 + N3 + N4 + N5", load("bfi"), ordered=True, missing="listwise")
    text = str(fit.summary())
    assert re.search(r"Chi-square +261\.725 +547\.768", text)
    assert re.search(
        r"Standard +Scaled +Robust\s+Comparative fit index \(CFI\) +0\.988 +0\.960 +0\.914", text
    )


@pytest.mark.parametrize(("estimator", "method"), [("MLM", "Satorra-Bentler"), ("MLR", "Yuan-Bentler")])
def test_the_scaling_method_is_named(hs, estimator, method):
    assert f"scaled: {method}" in str(semkit.cfa(TWO, hs, estimator=estimator).summary())


@pytest.mark.parametrize(
    ("option", "entry", "message"),
    [
        ("sampling_weights", -1, "w holds -1 in the row with index 7"),
        ("sampling_weights", np.inf, "w holds inf in the row with index 7"),
        ("sampling_weights", np.nan, "w is missing in 1 row"),
        ("frequency", 1.5, "1.5 in the row with index 7.*whole numbers"),
        ("cluster", np.nan, "w is missing in 1 row"),
        ("cluster", 1, "only one cluster"),
    ],
)
def test_an_unusable_design_column_is_named(hs, option, entry, message):
    with pytest.raises(semkit.DataError, match=message):
        semkit.cfa(TWO, hs.assign(w=np.where(hs.index == 7, entry, 1)), **{option: "w"})
