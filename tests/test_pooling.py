"""Pooling over imputations, against R's mitml on lavaan's fits."""

import re

import numpy as np
import pandas as pd
import pytest
from comparing_cases import EXPECTED, FOLDER

import semkit

SETS = [rows for _, rows in pd.read_csv(FOLDER / "imputations.csv").groupby("imputation")]
CASES = EXPECTED["pooled"]
MODEL = CASES["ml"]["spec"]["model"]


def fits_of(**spec):
    return [semkit.sem(data=rows, **spec) for rows in SETS]


def assert_same_rows(actual, expected):
    expected = pd.DataFrame(expected)
    if "group" in expected:
        expected["group"] = np.array(["Pasteur", "Grant-White"])[expected["group"] - 1]
    key = [name for name in ("lhs", "op", "rhs", "group") if name in expected]
    actual, expected = actual[actual["se"] > 0].set_index(key), expected.set_index(key).astype(float)
    expected["df"] = expected["df"].fillna(np.inf)  # JSON has no infinity.
    assert len(actual) == len(expected)
    # The df go with the inverse fourth power of the estimates' spread, so their reciprocals are compared.
    actual, expected = (frame.assign(df=1 / frame["df"]) for frame in (actual, expected))
    pd.testing.assert_frame_equal(
        actual.loc[expected.index, expected.columns], expected, rtol=1e-3, atol=1e-4
    )


@pytest.mark.parametrize("name", CASES)
def test_estimates_match_mitml(name):
    case = CASES[name]
    fits = fits_of(**case["spec"])

    assert_same_rows(semkit.pool(fits).estimates(), case["estimates"])
    assert_same_rows(semkit.pool(fits).standardized(), case["standardized"])
    assert_same_rows(semkit.pool(fits, df_complete=50).estimates(), case["barnard_rubin"])


@pytest.mark.parametrize(
    ("name", "asked", "used", "suffix"),
    [
        ("ml", None, "D4", ""),
        ("groups", None, "D4", ""),
        ("ml", "d2", "D2", ""),
        ("mlr", None, "D2", "_scaled"),
    ],
)
def test_model_test_matches_mitml(name, asked, used, suffix):
    pooled = semkit.pool(fits_of(**CASES[name]["spec"]), test=asked)

    expected = {measure + suffix: value for measure, value in CASES[name][used].items()}
    assert pooled.fit_measures()[list(expected)].to_dict() == pytest.approx(expected, rel=1e-4)
    assert f"Model test ({used}" in pooled.summary()


def test_indices_follow_from_the_pooled_tests():
    model, baseline = (
        (test["f"] - 1) * test["df"] for test in (CASES["ml"]["D4"], CASES["ml"]["baseline_D4"])
    )

    measures = semkit.pool(fits_of(model=MODEL)).fit_measures()

    assert measures["cfi"] == pytest.approx(1 - model / baseline, rel=1e-5)
    assert measures["rmsea"] == pytest.approx((model / (301 * CASES["ml"]["D4"]["df"])) ** 0.5, rel=1e-4)


@pytest.mark.parametrize("test", ["D2", "D4"])
def test_copies_of_one_data_set_pool_to_its_fit(test):
    fit = semkit.sem(MODEL, SETS[0])
    columns, names = (
        ["est", "se", "pvalue", "ci_lower", "std_all"],
        ["chisq", "pvalue", "cfi", "rmsea", "srmr"],
    )

    pooled = semkit.pool([fit] * 3, test=test)

    pd.testing.assert_frame_equal(pooled.estimates()[columns], fit.estimates()[columns])
    pd.testing.assert_series_equal(pooled.fit_measures()[names], fit.fit_measures()[names])


def test_summary_shows_the_pooled_rows():
    expected = CASES["ml"]["estimates"]

    summary = semkit.pool(fits_of(model=MODEL)).summary()

    assert re.search(
        rf"Defined parameters\n.*FMI.*\n  ab +{expected['est'][-1]:.3f} +{expected['se'][-1]:.3f}", summary
    )
    assert "saturated" in semkit.pool(fits_of(model="x1 ~ x4 + x5")).summary()


def test_ordinal_fits_pool_their_scaled_statistics():
    items = [f"x{i}" for i in range(1, 7)]
    sets = [(rows[items] > SETS[0][items].median()).astype(int) for rows in SETS]
    fits = [semkit.cfa("f =~ x1 + x2 + x3; g =~ x4 + x5 + x6", rows, ordered=True) for rows in sets]

    pooled = semkit.pool(fits)

    assert "D2, Li, Meng, Raghunathan and Rubin; scaled" in pooled.summary()
    assert pooled.estimates()["est"].tolist() == pytest.approx(
        np.mean([f.estimates()["est"] for f in fits], axis=0)
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": MODEL + "; x1 ~~ x2"}, "differ in x1 ~~ x2"),
        ({"model": MODEL.replace("a*b", "a+b")}, "differ in ab"),
        ({"data": SETS[1].head(250)}, "301 against 250 rows"),
        ({"estimator": "MLM"}, "estimator"),
        ({"std_lv": True}, "std_lv"),
        ({"group": "school"}, "1 against 2 groups"),
    ],
)
def test_mismatched_fits_are_refused(change, message):
    fits = [semkit.sem(MODEL, SETS[0]), semkit.sem(**{"model": MODEL, "data": SETS[1], **change})]

    with pytest.raises(semkit.DataError, match=message):
        semkit.pool(fits)


def test_unusable_arguments_are_refused():
    with pytest.raises(semkit.OptionError, match="at least two"):
        semkit.pool(fits_of(model=MODEL)[:1])
    with pytest.raises(semkit.OptionError, match="standard errors"):
        semkit.pool(fits_of(model=MODEL, se="none"))
    with pytest.raises(semkit.OptionError, match="D4 needs plain ML"):
        semkit.pool(fits_of(model=MODEL, estimator="MLR"), test="D4")
    with pytest.raises(semkit.OptionError, match="df_complete"):
        semkit.pool(fits_of(model=MODEL), df_complete=0)
