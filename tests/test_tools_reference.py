"""Scores, tests, residuals, effects and reliability, against lavaan and semTools."""

import json
import tomllib
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference_cases import HERE, Case

FOLDER = HERE / "reference" / "tools"
CASES = tomllib.loads((FOLDER / "cases.toml").read_text())
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
ROWS = [*range(6), *range(69, 75)]
# The tolerances allow for the two optimisers' stopping rules.
CLOSE = {"rtol": 1e-3, "atol": 5e-4}


@cache
def fitted(name):
    fields = {key: value for key, value in CASES[name].items() if key in ("model", "data", "kind", "options")}
    with warnings.catch_warnings(action="ignore"):
        return Case(name, **fields).fit()


def having(check):
    return pytest.mark.parametrize("name", [name for name, case in CASES.items() if check in case["checks"]])


def groups_of(fit):
    return fit.groups or [None]


def check_scores(name, method):
    expected, scores = EXPECTED[name][method], fitted(name).scores(method=method, se=True)
    for factor, values in expected["scores"].items():
        assert_allclose(scores[factor].iloc[ROWS], np.array(values, float), **CLOSE)
        assert_allclose(scores[f"{factor}_se"].iloc[0], expected["first_se"][factor], **CLOSE)


@having("regression")
def test_regression_scores(name):
    check_scores(name, "regression")


@having("bartlett")
def test_bartlett_scores(name):
    check_scores(name, "bartlett")


@having("predict")
def test_predictions(name):
    predicted = fitted(name).predict(outcomes=["x9", "x4"], predictors=["x1", "x2", "x3", "ageyr", "sex"])

    assert_allclose(predicted.iloc[ROWS], pd.DataFrame(EXPECTED[name]["predict"]), **CLOSE)


def by_parameter(table):
    swap = (table["op"] == "~~") & (table["lhs"] > table["rhs"])
    table = table.assign(lhs=table["lhs"].mask(swap, table["rhs"]), rhs=table["rhs"].mask(swap, table["lhs"]))
    return table.set_index([key for key in ("lhs", "op", "rhs", "group") if key in table])


@having("indices")
def test_modification_indices(name):
    fit, expected = fitted(name), pd.DataFrame(EXPECTED[name]["indices"])
    if fit.groups:
        expected["group"] = [fit.groups[number - 1] for number in expected["group"]]
    expected = by_parameter(expected[expected["mi"] > 1e-3].rename(columns=lambda c: c.replace(".", "_")))

    # lavaan also offers paths into covariates that it holds fixed, whose indices mean nothing.
    expected = expected.drop(["ageyr", "sex", "z"], level="lhs", errors="ignore")
    actual = by_parameter(fit.modification_indices())

    assert list(expected.index.difference(actual.index)) == []
    pd.testing.assert_frame_equal(
        actual.loc[expected.index, expected.columns], expected, rtol=2e-3, atol=1e-3
    )


def check_score_test(test, expected, df):
    assert test.df == df
    assert_allclose(test.statistic * test.scale, expected["joint"], **CLOSE)
    if expected["scale"] is not None and expected["df"] == df:  # Else lavaan's is for more constraints.
        assert_allclose(test.scale, expected["scale"], **CLOSE)
    assert_allclose(np.sort(test.table["statistic"]), np.sort(expected["each"]), **CLOSE)


@having("release")
def test_releasing_constraints(name):
    # lavaan counts constraints, even those that only identify the model. The degrees of freedom that a
    # release gains are those of its difference test against the configural model.
    expected = EXPECTED[name]["release"]

    check_score_test(fitted(name).score_test(), expected, expected["gained"])


@having("add")
def test_adding_parameters(name):
    check_score_test(
        fitted(name).score_test("visual =~ x9; x7 ~~ x8; textual =~ x3"),
        EXPECTED[name]["add"],
        EXPECTED[name]["add"]["df"],
    )


@having("wald")
def test_wald(name):
    test, expected = fitted(name).wald(CASES[name]["wald"]), EXPECTED[name]["wald"]

    assert_allclose([test.statistic, test.df], [expected["stat"], expected["df"]], **CLOSE)


@having("residuals")
@pytest.mark.parametrize("kind", ["standardized", "normalized"])
def test_residuals(name, kind):
    fit = fitted(name)
    for group, expected in zip(groups_of(fit), EXPECTED[name]["residuals"][kind], strict=True):
        actual, names = fit.residuals(kind, group=group), expected["names"]
        assert_allclose(actual.cov.loc[names, names], expected["cov"], rtol=2e-3, atol=2e-3)
        if expected["mean"]:
            assert_allclose(actual.mean[names], expected["mean"], rtol=2e-3, atol=2e-3)
        if expected["slopes"]:
            assert_allclose(actual.slopes.loc[names], expected["slopes"], rtol=2e-3, atol=2e-3)
        for threshold, value in dict(expected["thresholds"]).items():
            assert_allclose(actual.thresholds[threshold], value, rtol=2e-3, atol=2e-3)


@having("reliability")
def test_reliability(name):
    fit = fitted(name)
    names = {"alpha": "alpha", "alpha.ord": "alpha_ordinal", "omega2": "omega_hierarchical", "avevar": "ave"}
    for group, expected in zip(groups_of(fit), EXPECTED[name]["reliability"], strict=True):
        table = pd.DataFrame(expected).rename(columns=names).filter(list(names.values())).astype(float)
        table = table.dropna(axis=1)  # semTools has no AVE for items that load twice.
        assert_allclose(fit.reliability(group=group).loc[table.index, table.columns], table, **CLOSE)


@having("higher_order")
def test_omega_of_a_second_order_factor(name):
    omega = fitted(name).reliability().loc["g", "omega_hierarchical"]

    assert_allclose(omega, EXPECTED[name]["higher_order"]["omegaL1"], **CLOSE)


@having("htmt")
@pytest.mark.parametrize("mean", ["arithmetic", "geometric"])
def test_htmt(name, mean):
    assert_allclose(fitted(name).htmt(mean), EXPECTED[name]["htmt"][mean], **CLOSE)


@having("effects")
def test_effects(name):
    keys, expected = [tuple(key.split(",")) for key in CASES[name]["effects"]], EXPECTED[name]["effects"]

    raw, standard = (
        fitted(name).effects(standardized=flag).set_index(["source", "target", "kind", "via"]).loc[keys]
        for flag in (False, True)
    )

    assert_allclose(raw[["est", "se", "std_all"]].T, [expected[x] for x in ("est", "se", "std")], 1e-3, 1e-5)
    assert_allclose(standard[["est", "se"]].T, [expected["std"], expected["std_se"]], 1e-3, 1e-5)
