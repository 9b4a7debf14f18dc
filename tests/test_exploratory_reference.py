"""Rotated solutions and their companions, against lavaan, GPArotation, psych and base R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment

import semkit

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "reference/exploratory/expected.json").read_text())
DATA = {
    "holzinger": semkit.datasets.load("holzinger1939"),
    "democracy": semkit.datasets.load("political_democracy"),
    "bfi": semkit.datasets.load("bfi").head(600),
    "missing": pd.read_csv(HERE / "data/holzinger1939_missing.csv"),
}
ITEMS = DATA["bfi"][[f"{scale}{i}" for scale in "ACEN" for i in range(1, 6)]].dropna()
# Here lavaan's errors are not the delta method's in ways that semkit does not follow. test_exploratory.py
# checks such errors against numerical derivatives.
OTHER_ERRORS = {"kaiser", "scalar", "factor_moments", "ordinal_mimic"}


def like(actual, expected):
    """Put the columns in the order and signs of the expected ones."""
    overlap = np.array(expected).T @ np.array(actual)
    rows, order = linear_sum_assignment(np.abs(overlap), maximize=True)
    return np.array(actual)[:, order] * np.sign(overlap[rows, order])


def keyed(table, groups):
    ends = [
        sorted((a, b)) if op == "~~" else (a, b)
        for a, op, b in zip(table.lhs, table.op, table.rhs, strict=True)
    ]
    return table.set_axis([f"{a} {op} {b} {g}" for (a, b), op, g in zip(ends, table.op, groups, strict=True)])


@pytest.mark.parametrize("name", EXPECTED["lavaan"])
def test_efa_blocks_match_lavaan_in_order_sign_and_error(name):
    case = EXPECTED["lavaan"][name]
    expected = pd.DataFrame(case["estimates"])
    expected = keyed(expected, expected.get("group", [1] * len(expected)))

    options = dict(case["options"])
    if options.get("rotation") != "none":  # The default errors are tested against numerical derivatives.
        options["rotation_args"] = dict(options.get("rotation_args", {})) | {"se": "lavaan"}

    fit = semkit.sem(case["model"], DATA[case["data"]], **options)

    actual = fit.estimates()
    groups = [fit.groups.index(g) + 1 for g in actual["group"]] if fit.groups else [1] * len(actual)
    actual = keyed(actual, groups).loc[expected.index]
    if name == "ordinal_mimic":  # lavaan leaves these unrotated: it gives the same under every rotation.
        actual, expected = actual[actual["op"] != "~"], expected[expected["op"] != "~"]
    assert_allclose(actual["est"], expected["est"], atol=3e-4, rtol=3e-4)
    estimated = expected["se"] > 0  # lavaan gives no error for a derived residual variance.
    if name not in OTHER_ERRORS:
        assert_allclose(actual["se"][estimated], expected["se"][estimated], atol=1e-4, rtol=2e-3)
    for measure, value in case["measures"].items():
        assert fit.fit_measures()[measure.replace(".", "_")] == pytest.approx(value, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("case", EXPECTED["rotations"], ids=lambda case: case["rotation"])
def test_rotations_match_gparotation(case):
    fit = semkit.efa(ITEMS, 4, rotation=case["rotation"], rotation_args=dict(case["rotation_args"]))

    assert_allclose(like(fit.loadings(), case["loadings"]), case["loadings"], atol=2e-5)


def test_kmo_and_bartlett_match_psych():
    result = semkit.factorability(ITEMS)

    assert result.kmo == pytest.approx(EXPECTED["kmo"]["overall"])
    assert_allclose(result.kmo_by_item, EXPECTED["kmo"]["items"], rtol=1e-6)
    assert result.bartlett.statistic == pytest.approx(EXPECTED["bartlett"]["chisq"])
    assert result.bartlett.df == EXPECTED["bartlett"]["df"]


def test_components_match_prcomp():
    raw, standard = semkit.pca(ITEMS, 2, standardize=False), semkit.pca(ITEMS, 2)

    assert_allclose(raw.eigenvalues, EXPECTED["covariance_pca"]["eigenvalues"], rtol=1e-6)
    for result, scores in (
        (raw, EXPECTED["covariance_pca"]["scores"]),
        (standard, EXPECTED["correlation_scores"]),
    ):
        assert_allclose(np.abs(result.scores().head(3)), np.abs(scores), rtol=1e-6)


def test_parallel_analysis_matches_noise_simulated_in_r():
    table = semkit.parallel_analysis(ITEMS, draws=2000).table
    reduced = semkit.parallel_analysis(ITEMS, method="factors").table

    # Four Monte Carlo errors of the largest eigenvalue's mean and quantile, with 2,000 draws on each side
    assert_allclose(table["mean"], EXPECTED["noise"]["mean"], atol=0.005)
    assert_allclose(table["threshold"], EXPECTED["noise"]["threshold"], atol=0.012)
    assert_allclose(reduced["observed"], EXPECTED["reduced_eigenvalues"], rtol=1e-6)


def test_tetrads_of_four_items_match_bollens_formula():
    result = semkit.tetrads(DATA["democracy"][["y1", "y2", "y3", "y4"]])

    assert (result.statistic, result.df) == (pytest.approx(EXPECTED["tetrads"]["statistic"]), 2)
    assert_allclose(result.table["z"][:2], EXPECTED["tetrads"]["z"], rtol=1e-6)
