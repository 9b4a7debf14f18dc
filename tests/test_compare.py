"""Difference tests against lavaan's, and the comparisons that must not give a p-value."""

import numpy as np
import pandas as pd
import pytest
from comparing_cases import EXPECTED, data_of, fits_of
from reference_cases import HS3, load

import semkit

HS, GAPS, ORDINAL = (load(f"holzinger1939{suffix}") for suffix in ("", "_missing", "_ordinal"))
CROSS = HS3 + "\nvisual =~ x9"
BACKWARDS = "speed =~ x9 + x8 + x7\ntextual =~ x6 + x5 + x4\nvisual =~ x3 + x2 + x1"


@pytest.mark.parametrize("name", EXPECTED["comparisons"])
def test_table_matches_lavaan(name):
    case = EXPECTED["comparisons"][name]

    table = semkit.compare(*reversed(fits_of(case)), method=case["method"])

    for column, values in case["table"].items():
        # A tail probability magnifies the difference between two optimisers' stopping points.
        tolerance = {"atol": 1e-4} if column == "pvalue" else {"rtol": 2e-4, "atol": 1e-4}
        np.testing.assert_allclose(table[column], np.array(values, dtype=float), err_msg=column, **tolerance)


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        ("ML", "standard"),
        ("MLM", "Satorra-Bentler 2001"),
        ("MLR", "Satorra-Bentler 2001"),
        ("MLMV", "Satorra 2000, scaled and shifted"),
        ("ULS", "Browne's residual-based"),
    ],
)
def test_models_and_method_are_named(estimator, method):
    simple, crossed = (semkit.cfa(model, HS, estimator=estimator) for model in (HS3, CROSS))

    table = semkit.compare(simple=simple, crossed=crossed)

    assert table["method"].to_dict() == {"crossed": "", "simple": method}
    assert list(semkit.compare(simple, {"with x9": crossed}).index) == ["with x9", "model 1"]


def test_scaled_statistics_are_not_subtracted():
    table = semkit.compare(*(semkit.cfa(model, HS, estimator="MLM") for model in (HS3, CROSS)))

    assert table["chisq_diff"].iloc[1] == pytest.approx(32.229, abs=1e-3)


def expected_difference(name):
    return EXPECTED["comparisons"][name]["table"]["chisq_diff"][1]


def test_a_negative_scale_falls_back_on_the_2010_test():
    models = (HS3, HS3 + "; x7 ~~ x8")

    row = semkit.compare(*(semkit.cfa(model, HS.head(110), estimator="MLR") for model in models)).iloc[1]

    assert row["chisq_diff"] == pytest.approx(expected_difference("negative_scale"), rel=2e-4)
    assert row["method"] == "Satorra-Bentler 2010, expected information"
    assert row["note"] == "The 2001 test has no positive scale."


def test_the_2010_test_stays_positive_where_observed_information_fails():
    row = semkit.compare(*fits_of(EXPECTED["comparisons"]["MLR"]), method="satorra.bentler.2010").iloc[1]

    assert row["chisq_diff"] == pytest.approx(expected_difference("mlr_2010_expected"), rel=2e-4)
    assert "expected information" in row["method"]


def test_nonlinear_constraints_test_as_the_linear_ones_that_they_restate():
    case = EXPECTED["comparisons"]["constraints"]
    model = case["fits"][0]["model"]
    models = (model, model + "; exp(a) == exp(d); b + b^3 == 0")

    table = semkit.compare(*(semkit.sem(text, data_of(case), estimator="MLMV") for text in models))

    assert table["chisq_diff"].iloc[1] == pytest.approx(expected_difference("constraints"), rel=2e-4)


@pytest.mark.parametrize("estimator", ["ML", "MLR"])
def test_a_likelihood_ratio_needs_no_saturated_model(estimator):
    data = HS.head(60).filter(regex="^x")
    data = data.mask(np.random.default_rng(0).random(data.shape) < 0.35)
    fits = [semkit.cfa(HS3, data, estimator=estimator, orthogonal=held) for held in (False, True)]

    row = semkit.compare(*fits).iloc[1]

    loose, tight = (fit.fit_measures() for fit in fits)
    traces = [m["npar"] * m.get("scaling_factor_h0", 1) for m in (loose, tight)]
    assert np.isnan(row["chisq"])
    assert row["chisq_diff"] == pytest.approx(
        2 * (loose["logl"] - tight["logl"]) * 3 / (traces[0] - traces[1])
    )


def test_all_parameters_equal_is_the_valid_test_of_groups():
    fits = [semkit.cfa(HS3, HS, group="school", group_equal=equal) for equal in (None, "all")]

    assert semkit.compare(*fits).iloc[1][["chisq_diff", "df_diff"]].tolist() == pytest.approx(
        [111.09, 30], abs=0.01
    )


@pytest.mark.parametrize("estimator", ["ML", "MLMV", "ULSMV"])
def test_order_of_rows_groups_and_variables_does_not_matter(estimator):
    options = {"group": "school", "estimator": estimator}
    loose = semkit.cfa(HS3, HS, **options)
    expected = semkit.compare(loose, semkit.cfa(HS3, HS, group_equal="loadings", **options))

    table = semkit.compare(loose, semkit.cfa(BACKWARDS, HS[::-1], group_equal="loadings", **options))

    pd.testing.assert_frame_equal(table, expected, rtol=1e-5)


def test_order_does_not_matter_for_ordinal_items():
    options = {"group": "school", "ordered": True}
    loose, tight = semkit.cfa("f =~ o4 + o5 + o6 + o1", ORDINAL, **options), ["thresholds", "loadings"]
    expected = semkit.compare(loose, semkit.cfa(loose.model, ORDINAL, group_equal=tight, **options))

    table = semkit.compare(
        loose, semkit.cfa("f =~ o6 + o1 + o5 + o4", ORDINAL[::-1], group_equal=tight, **options)
    )

    pd.testing.assert_frame_equal(table, expected, rtol=1e-5)


@pytest.mark.parametrize("estimator", ["ML", "MLMV"])
@pytest.mark.parametrize("with_means", [HS3, CROSS])
def test_free_means_in_one_fit_count_in_both(estimator, with_means):
    def table(has_means):
        fits = (semkit.cfa(m, HS, estimator=estimator, meanstructure=has_means(m)) for m in (HS3, CROSS))
        return semkit.compare(*fits)

    mixed = table(lambda model: model == with_means)

    assert mixed["note"].str.contains("count 9 more").sum() == 1
    pd.testing.assert_frame_equal(mixed.drop(columns="note"), table(lambda model: True), rtol=1e-6)


def test_restricted_means_are_tested_against_a_fit_without_means():
    tight = semkit.cfa(HS3 + "\nx1 ~ a*1\nx2 ~ a*1", HS)

    table = semkit.compare(semkit.cfa(HS3, HS), tight)

    assert table["chisq_diff"].iloc[1] == pytest.approx(tight.fit_measures()["chisq"] - 85.306, abs=1e-3)


def test_criteria_cover_the_same_variables_when_covariates_differ():
    models = ("x1 ~ x4 + x7", "x4 ~ x7\nx1 ~ x4")

    table = semkit.compare(*(semkit.sem(model, HS) for model in models))

    joint = [semkit.sem(model, HS, fixed_x=False).fit_measures() for model in models]
    assert table["aic"].tolist() == pytest.approx([measures["aic"] for measures in joint])
    assert table["pvalue"].iloc[1] == pytest.approx(joint[1]["pvalue"])


@pytest.mark.parametrize("options", [{}, {"estimator": "MLMV"}, {"estimator": "ULS"}])
@pytest.mark.parametrize("other", ["\nx7 ~~ x8", "\nx7 ~~ x8\nx2 ~~ x7"])
def test_models_that_are_not_nested_get_no_test(other, options):
    table = semkit.compare(semkit.cfa(CROSS, HS, **options), semkit.cfa(HS3 + other, HS, **options))

    assert table[["chisq_diff", "pvalue"]].isna().all(axis=None)
    assert "Not nested" in table["note"].iloc[1]


def test_ordinal_models_that_are_not_nested_get_no_test():
    base = "f =~ o1 + o2 + o3 + o4 + o5 + o6\n"
    fits = [semkit.cfa(base + more, ORDINAL, ordered=True) for more in ("o1 ~~ o2 + o3", "o2 ~~ o3")]

    assert "Not nested" in semkit.compare(*fits)["note"].iloc[1]


def test_a_bound_that_excludes_the_tighter_model_breaks_nesting():
    def table(bound):
        return semkit.compare(semkit.cfa(f"{HS3}\nvisual =~ lower({bound})*x9", HS), semkit.cfa(HS3, HS))

    assert "Not nested" in table(0.1)["note"].iloc[1]
    assert table(-0.1)["pvalue"].iloc[1] < 0.001


def test_equivalent_models_are_called_so():
    table = semkit.compare(semkit.cfa(HS3, HS), semkit.cfa(HS3 + "\ng =~ visual + textual + speed", HS))

    assert table["pvalue"].isna().all()
    assert "Equivalent" in table["note"].iloc[1]


def test_plain_diagonal_weights_give_no_pvalue():
    model = "f =~ o1 + o2 + o3 + o4"
    fits = [semkit.cfa(m, ORDINAL, ordered=True, estimator="DWLS") for m in (model, model + "\no2 ~~ o3")]

    table = semkit.compare(*fits)

    assert table["pvalue"].isna().all()
    assert "not chi-square" in table["note"].iloc[1]


def test_units_do_not_break_the_scaled_and_shifted_test():
    data = HS.assign(x1=HS["x1"] * 1e5)

    table = semkit.compare(*(semkit.cfa(model, data, estimator="MLMV") for model in (HS3, CROSS)))

    # The test takes the two Jacobians at different points, so units move it a little.
    assert table["chisq_diff"].iloc[1] == pytest.approx(expected_difference("MLMV"), rel=0.05)


def test_summary_statistics_compare_with_their_rows():
    cov = HS[[f"x{i}" for i in range(1, 10)]].cov()

    table = semkit.compare(semkit.cfa(HS3, sample_cov=cov, sample_nobs=301), semkit.cfa(CROSS, HS))

    assert table["chisq_diff"].iloc[1] == pytest.approx(expected_difference("ML"), rel=1e-5)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"meanstructure": True}, {"group": "school"}, "1 against 2 groups"),
        ({"group": "sex"}, {"group": "school"}, "1 and 2 against Pasteur and Grant-White"),
        ({"group": "sex"}, {"group": "sex", "data": HS.assign(sex=HS["sex"].to_numpy()[::-1])}, "in group 1"),
        ({}, {"data": HS.head(250)}, "301 against 250 rows"),
        ({"data": HS.head(250)}, {"data": HS.tail(250)}, "not the same rows"),
        ({}, {"data": HS.assign(x2=HS["x2"] + 1)}, "x2 differ"),
        ({}, {"model": HS3 + "\nvisual ~ ageyr"}, "only one of them has ageyr"),
        ({}, {"estimator": "MLR"}, "estimator='ML' against estimator='MLR'"),
        ({}, {"likelihood": "wishart"}, "wishart"),
        ({}, {"sampling_weights": "ageyr"}, "sampling_weights=None against sampling_weights='ageyr'"),
        (
            {"sampling_weights": "ageyr"},
            {"sampling_weights": "ageyr", "data": HS.assign(ageyr=HS["id"])},
            "weights",
        ),
        ({}, {"cluster": "agemo"}, "cluster"),
        ({"data": GAPS}, {"data": GAPS, "missing": "listwise"}, "missing='fiml' against missing='listwise'"),
    ],
)
def test_mismatches_are_named(first, second, message):
    fits = [semkit.cfa(**{"model": HS3, "data": HS, **options}) for options in (first, second)]

    with pytest.raises(semkit.DataError, match=message):
        semkit.compare(*fits)


def test_ordinal_and_continuous_fits_do_not_compare():
    fits = [semkit.cfa("f =~ o1 + o2 + o3", ORDINAL, ordered=items) for items in (True, ["o1", "o2"])]

    with pytest.raises(semkit.DataError, match="o3 as ordinal"):
        semkit.compare(*fits)


def test_missing_option_is_moot_on_complete_data():
    table = semkit.compare(semkit.cfa(HS3, HS, missing="fiml"), semkit.cfa(CROSS, HS, missing="listwise"))

    assert table["chisq_diff"].iloc[1] == pytest.approx(expected_difference("ML"), rel=1e-5)


def test_unusable_arguments_are_refused():
    fit = semkit.cfa(HS3, HS)
    with pytest.raises(semkit.ConvergenceError) as stopped:
        semkit.cfa(CROSS, HS, max_iter=1)

    with pytest.raises(semkit.ConvergenceError, match="'model 2' did not converge"):
        semkit.compare(fit, stopped.value.fit)
    with pytest.raises(semkit.OptionError, match="at least two"):
        semkit.compare(fit)
    with pytest.raises(semkit.OptionError, match="'metod' is a str"):
        semkit.compare(fit, fit, metod="standard")
    with pytest.raises(semkit.OptionError, match="not available for these ML fits"):
        semkit.compare(fit, fit, method="satorra.2000")
