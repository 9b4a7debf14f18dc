"""What a fit reports. Figures are lavaan's."""

import re
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from reference_cases import HS3, load

import semkit

HS = load("holzinger1939")
ITEMS = [f"x{i}" for i in range(1, 10)]
COV = HS[ITEMS].cov()


@pytest.fixture(scope="module")
def fit():
    return semkit.cfa(HS3, HS)


def test_summary_reports_rows_fit_and_estimates(fit):
    text = str(fit.summary())
    for line in (r"Rows used +301", r"Chi-square +85\.306", r"\(CFI\) +0\.931", r"x2 +0\.554 +0\.100"):
        assert re.search(line, text), line
    assert "Problems" not in text
    assert repr(fit.summary()) == text


def test_summary_puts_problems_first():
    summary = semkit.cfa(HS3, HS.head(40)).summary()
    assert summary.startswith("Problems")
    for text in (summary, summary._repr_html_()):
        assert text.index("x3 is negative") < text.index("Rows used")


def test_summary_counts_dropped_rows():
    fit = semkit.cfa("N =~ N1 + N2 + N3 + N4 + N5", load("bfi"), missing="listwise")
    assert fit.nobs == 2694
    assert fit.fit_measures()["chisq"] == pytest.approx(360.932, abs=1e-3)
    assert re.search(r"Rows used +2,?694\n +Rows dropped \(listwise\) +106", fit.summary())


def test_html_escapes_names_in_tables_and_problems():
    data = HS.head(40).rename(columns={"x3": "<b>&"})
    html = semkit.cfa(HS3.replace("x3", "`<b>&`"), data).summary()._repr_html_()
    assert "<b>" not in html
    assert re.search("<li>[^<]*&lt;b&gt;&amp;", html)
    assert re.search("<td[^>]*>[^<]*&lt;b&gt;&amp;", html)


def test_tests_and_intervals_follow_from_the_standard_errors(fit):
    free, normal = fit.estimates(level=0.9).query("se > 0"), NormalDist()
    np.testing.assert_allclose(free["z"], free["est"] / free["se"])
    np.testing.assert_allclose(free["pvalue"], [2 * normal.cdf(-abs(z)) for z in free["z"]], atol=1e-12)
    np.testing.assert_allclose(free["ci_lower"], free["est"] - normal.inv_cdf(0.95) * free["se"])
    np.testing.assert_allclose(free["ci_upper"], free["est"] + normal.inv_cdf(0.95) * free["se"])


def test_standardized_has_the_rows_of_estimates(fit):
    names = ["lhs", "op", "rhs"]
    pd.testing.assert_frame_equal(fit.standardized()[names], fit.estimates()[names])
    np.testing.assert_allclose(fit.standardized()["est"], fit.estimates()["std_all"])


def test_matrices_are_labelled(fit):
    matrices = fit.matrices()
    assert set(matrices) == {"Lambda", "B", "Gamma", "Psi", "Phi", "Theta"}
    assert matrices["Lambda"].loc["x2"].to_dict() == pytest.approx(
        {"visual": 0.554, "textual": 0, "speed": 0}, abs=1e-3
    )
    assert matrices["Phi"].loc["visual", "textual"] == pytest.approx(0.408, abs=1e-3)
    assert matrices["Theta"].loc["x1", "x1"] == pytest.approx(0.549, abs=1e-3)


def test_matrices_reproduce_the_implied_moments():
    fit = semkit.sem(f"{HS3}\ntextual ~ visual + ageyr\nspeed ~ textual", HS, meanstructure=True)
    m = fit.matrices()
    eta, xi = m["B"].index, m["Phi"].index
    assert (set(eta), set(xi)) == ({"textual", "speed"}, {"visual", "ageyr"})

    from_eta = m["Lambda"][eta].to_numpy() @ np.linalg.inv(np.eye(2) - m["B"].to_numpy())
    from_xi = m["Lambda"][xi].to_numpy() + from_eta @ m["Gamma"].to_numpy()
    psi, phi, theta, nu, alpha, kappa = (
        m[name].to_numpy() for name in ("Psi", "Phi", "Theta", "nu", "alpha", "kappa")
    )

    cov = from_eta @ psi @ from_eta.T + from_xi @ phi @ from_xi.T + theta
    np.testing.assert_allclose(fit.implied().cov, cov, atol=1e-10)
    np.testing.assert_allclose(fit.implied().mean, (nu + from_eta @ alpha + from_xi @ kappa).ravel())


def test_implied_and_residual_covariances_add_up_to_the_sample(fit):
    assert fit.implied().cov.loc["x7", "x1"] == pytest.approx(0.26222, abs=1e-4)
    assert fit.implied().mean is None
    pd.testing.assert_frame_equal(fit.implied().cov + fit.residuals().cov, HS[ITEMS].cov(ddof=0))


def test_implied_and_residual_means_add_up_to_the_sample():
    fit = semkit.growth("i =~ 1*x4 + 1*x5 + 1*x6; s =~ 0*x4 + 1*x5 + 2*x6", HS)
    assert fit.implied().mean["x4"] == pytest.approx(3.130, abs=1e-3)
    pd.testing.assert_series_equal(fit.implied().mean + fit.residuals().mean, HS[["x4", "x5", "x6"]].mean())


@pytest.mark.parametrize(("kind", "expected"), [("raw", [-0.17746, 0.17473]), ("cor", [-0.13998, 0.14881])])
def test_residuals(fit, kind, expected):
    assert fit.residuals(type=kind).cov.loc[["x7", "x9"], "x1"].tolist() == pytest.approx(expected, abs=1e-4)


def test_r_squared(fit):
    expected = [0.59580, 0.17944, 0.33771, 0.72519, 0.73114, 0.70226, 0.32435, 0.52279, 0.44224]
    assert fit.r_squared().to_dict() == pytest.approx(dict(zip(ITEMS, expected, strict=True)), abs=1e-4)


def test_r_squared_of_a_regression_is_the_squared_correlation():
    expected = {"x1": HS["x1"].corr(HS["x4"]) ** 2}
    assert semkit.sem("x1 ~ x4", HS).r_squared().to_dict() == pytest.approx(expected)


def test_vcov(fit):
    vcov = fit.vcov()
    assert vcov.loc["visual=~x2", "visual=~x3"] == pytest.approx(0.004411, abs=1e-6)
    np.testing.assert_allclose(vcov, vcov.T, atol=1e-14)
    np.testing.assert_allclose(np.sqrt(np.diag(vcov)), fit.estimates().query("se > 0")["se"])


def test_vcov_names_equal_parameters_once():
    vcov = semkit.cfa("f =~ x1 + a*x2 + a*x3", HS).vcov()
    assert sorted(vcov.index) == ["a", "f~~f", "x1~~x1", "x2~~x2", "x3~~x3"]


def test_editing_a_table_leaves_the_fit_alone():
    fit = semkit.cfa(HS3, HS)
    for table in (lambda: fit.implied().cov, lambda: fit.matrices()["Lambda"], fit.vcov, fit.fit_measures):
        before, edited = table().copy(), table()
        edited.iloc[0] = 99.0
        assert table().equals(before)


def test_a_covariance_matrix_gives_the_results_of_its_rows(fit):
    other = semkit.cfa(HS3, sample_cov=COV, sample_nobs=301)
    assert other.nobs == 301
    pd.testing.assert_frame_equal(other.estimates(), fit.estimates())
    pd.testing.assert_series_equal(other.fit_measures(), fit.fit_measures())


def test_model_and_data_may_be_files(fit, tmp_path):
    (tmp_path / "model.txt").write_text(HS3)
    HS.to_csv(tmp_path / "data.csv", index=False)
    other = semkit.cfa(tmp_path / "model.txt", tmp_path / "data.csv")
    pd.testing.assert_frame_equal(other.estimates(), fit.estimates())


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, semkit.OptionError, "no data"),
        ({"sample_cov": COV}, semkit.OptionError, "sample_nobs"),
        ({"data": HS, "sample_cov": COV, "sample_nobs": 301}, semkit.OptionError, "Both data and sample_cov"),
        ({"sample_cov": COV, "sample_nobs": 301, "meanstructure": True}, semkit.OptionError, "sample_mean"),
        ({"sample_cov": COV.to_numpy(), "sample_nobs": 301}, semkit.DataError, "DataFrame"),
        ({"sample_cov": COV.iloc[1:, 1:], "sample_nobs": 301}, semkit.DataError, "'x1'"),
        ({"sample_cov": COV - 0.5 * np.eye(9), "sample_nobs": 301}, semkit.DataError, "positive definite"),
    ],
)
def test_incomplete_or_impossible_input_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        semkit.cfa(HS3, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stdlv": True}, "Did you mean 'std_lv'"),
        ({"std.lv": True}, "Did you mean 'std_lv'"),
        ({"missing": "listwize"}, "Did you mean 'listwise'"),
        ({"std_lv": "yes"}, "True or False"),
        ({"max_iter": 0}, "at least 1"),
        ({"std_lv": True, "effect_coding": True}, "Choose one"),
    ],
)
def test_bad_options_are_refused_with_a_remedy(options, message):
    with pytest.raises(semkit.OptionError, match=message):
        semkit.cfa(HS3, HS, **options)


def test_option_values_take_any_letter_case():
    assert semkit.cfa(HS3, HS, estimator="ml", information="Observed").options.information == "observed"


def test_bad_arguments_to_tables_are_refused(fit):
    with pytest.raises(semkit.OptionError, match="'cor'"):
        fit.residuals(type="corr")
    with pytest.raises(semkit.OptionError, match="between 0 and 1"):
        fit.estimates(level=95)


def test_every_table_of_a_failed_fit_is_marked():
    with pytest.raises(semkit.ConvergenceError) as caught:
        semkit.sem(f"{HS3}\nspeed ~ visual", HS, max_iter=2, meanstructure=True)  # No matrix is empty.
    last = caught.value.fit

    tables = [last.estimates(), last.standardized(), last.vcov(), last.r_squared(), *last.matrices().values()]
    tables += [last.implied().cov, last.implied().mean, last.residuals().cov, last.residuals().mean]
    for shown in (last, last.summary(), last.summary()._repr_html_(), *tables):
        assert "NOT CONVERGED" in str(shown)
    assert "NOT CONVERGED" in last.estimates().to_csv(index=False)
