"""Simulation and power for two-level models."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import semkit

PUPILS = pd.read_csv(Path(__file__).parent / "data" / "pupils.csv")


def levels(within, between):
    return f"level: 1\n{within}\nlevel: 2\n{between}"


TRIAL = levels("y ~~ 0.8*y", "y ~ 0.15*w + 2*1; y ~~ 0.2*y")
SLOPES = levels(
    'y ~ rv("s")*x + 0.3*v + 0.2*x:w; y ~~ 0.8*y',
    "y ~ 0.4*w + 2*1; s ~ 0.5*1 + 0.1*z; s ~~ 0.1*s + 0.05*y; y ~~ 0.2*y",
)


@pytest.fixture(autouse=True)
def few_ideal_rows(monkeypatch):
    """What is exact is so for any number of rows."""
    monkeypatch.setattr("semkit.planning._IDEAL_ROWS", 2000)


def test_clusters_take_their_sizes_in_turn_and_are_numbered_across_groups():
    data = semkit.simulate(TRIAL, {"a": 12, "b": 5}, seed=1, cluster_size=[2, 3], cluster="school")

    assert data.groupby(["group", "school"]).size().tolist() == [2, 3, 2, 3, 2, 2, 3]
    assert data["school"].unique().tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert (data.groupby("school")["w"].nunique() == 1).all()


def test_each_clusters_own_regression_has_the_stated_random_coefficients():
    data = semkit.simulate(SLOPES, 4000 * 50, seed=1, cluster_size=50)

    y, x, v, w, z = (data[name].to_numpy().reshape(4000, 50) for name in "yxvwz")
    own = (np.linalg.pinv(np.stack([x**0, x, v], -1)) @ y[..., None])[..., 0]
    between = np.column_stack([np.ones(4000), w[:, 0], z[:, 0]])
    fixed = np.linalg.lstsq(between, own)[0]
    np.testing.assert_allclose(fixed.T, [[2, 0.4, 0], [0.5, 0.2, 0.1], [0.3, 0, 0]], atol=0.025)
    noise = 0.8 / 46 * np.eye(3)
    expected = np.array([[0.2, 0.05, 0], [0.05, 0.1, 0], [0, 0, 0]]) + noise
    np.testing.assert_allclose(np.cov((own - between @ fixed).T), expected, atol=0.012)


def test_power_of_a_cluster_trial_matches_the_t_test_of_cluster_means():
    model = levels("y ~~ y", "y ~ w")

    table = semkit.power(TRIAL, 60 * 8, model, cluster_size=8, replications=100, seed=1)

    effect = table[table["op"] == "~"].iloc[0]
    se = np.sqrt((0.2 + 0.8 / 8) / 59)
    assert effect["population"] == pytest.approx(0.15)
    assert effect["power"] == pytest.approx(stats.nct.sf(1.96, 58, 0.15 / se), abs=3 * np.sqrt(0.25 / 100))
    assert effect["se"] == pytest.approx(se, rel=0.04)


@pytest.mark.parametrize(
    ("population", "model", "sizes", "expected"),
    [
        (
            SLOPES,
            levels('y ~ rv("s")*x + v + x:w', "y ~ w; s ~ z; s ~~ y"),
            [1, 2, 9],
            [0.3, 0.2, 0.8, 0.4, 0.1, 0.05, 0.2, 0.1, 2, 0.5],
        ),
        (  # Another scale, and a singular matrix at level 2
            levels("f =~ 2*a + 1*b + 3*c", "g =~ 0.5*a + 0.4*b + 0.3*c; a ~~ 0*a; b ~~ 0*b; c ~~ 0*c"),
            levels("f =~ a + b + c", "g =~ a + b + c; a ~~ 0*a; b ~~ 0*b; c ~~ 0*c"),
            6,
            [0.5, 1.5, 1, 1, 1, 4, 0.8, 0.6, 0.25, 0, 0, 0],
        ),
        (
            levels("y ~ c(0.2, 0.5)*x", "y ~ c(0.7, 0.1)*x; x ~~ 0.4*x; y ~~ 0.3*y"),
            levels("y ~ x", "y ~ x"),
            [4, 8],
            [0.2, 1, 0.7, 0.3, 0, 0.5, 1, 0.1, 0.3, 0],
        ),
    ],
)
def test_population_values_are_exact(population, model, sizes, expected):
    table = semkit.power(population, 1200, model, cluster_size=sizes, replications=2, seed=1)

    assert table["population"].tolist() == pytest.approx(expected, abs=2e-5)


def test_a_model_of_one_level_is_fitted_with_the_clusters():
    table = semkit.power(TRIAL, 1000, "y ~ w", cluster_size=10, replications=20, seed=1)

    assert table["se"][0] == pytest.approx(np.sqrt((0.2 + 0.8 / 10) / 100), rel=0.08)


def test_a_fit_keeps_its_design_and_is_its_own_truth():
    long = semkit.datasets.load("sleepstudy").melt("subject", var_name="day", value_name="y")
    long["day"] = long["day"].str.removeprefix("d").astype(int)
    fit = semkit.sem(levels('y ~ rv("s")*day', "y ~~ s"), long, cluster="subject")

    data = semkit.simulate(fit, 400, seed=1, missing_rate=0.1)
    table = semkit.power(fit, 300, replications=3, seed=1, estimator="MLR", missing_rate=0.1)

    assert data.groupby("subject")["day"].apply(sorted).tolist() == [list(range(10))] * 40
    assert table["population"].tolist() == fit.estimates().query("se > 0")["est"].tolist()


def test_data_from_a_fit_give_its_estimates_back():
    model = levels(
        'f =~ m1 + m2 + y3; f ~ rv("s")*x1 + x3', "g =~ m1 + m2 + y3; g ~ w1 + x3; mz ~ g; s ~~ 0*g"
    )
    fit = semkit.sem(model, PUPILS, cluster="school")

    same, more = semkit.simulate(fit, len(PUPILS), seed=1), semkit.simulate(fit, 8000, seed=1, cluster_size=8)

    assert sorted(same.groupby("school").size()) == sorted(PUPILS.groupby("school").size())
    np.testing.assert_allclose(np.sort(same[["x1", "w1"]], 0), np.sort(PUPILS[["x1", "w1"]], 0), atol=1e-12)
    again = semkit.sem(model, more, cluster="school").estimates()
    assert ((again["est"] - fit.estimates()["est"]).abs() / again["se"])[again["se"] > 0].max() < 3.5


def test_each_level_has_the_shape_and_clusters_lose_their_own_values_whole():
    text = levels("y ~ 0*x", "y ~~ 0.25*y; w ~~ 1*w")

    data = semkit.simulate(text, 200_000, 1, cluster_size=2, skewness=1, kurtosis=2, missing_rate={"w": 0.3})

    expected = [(1 + 0.25**1.5) / 1.25**1.5, 1, 1]  # Third cumulants add.
    assert data[["y", "x", "w"]].skew().tolist() == pytest.approx(expected, abs=0.05)
    gaps = data["w"].isna().groupby(data["cluster"]).mean()
    assert set(gaps) == {0, 1}
    assert gaps.mean() == pytest.approx(0.3, abs=0.005)


def test_a_loaded_fit_simulates_what_its_file_determines(tmp_path):
    def both(within):
        fit = semkit.sem(levels(within, "y1 ~~ y2"), PUPILS, cluster="school")
        fit.save(tmp_path / "fit.json")
        return fit, semkit.load(tmp_path / "fit.json")

    fit, loaded = both("y1 ~~ y2")
    pd.testing.assert_frame_equal(*(semkit.simulate(x, 20, seed=1, cluster_size=4) for x in (fit, loaded)))
    pd.testing.assert_frame_equal(
        *(semkit.power(x, 400, replications=2, seed=1, cluster_size=8) for x in (fit, loaded))
    )
    for call, words in (
        (lambda: semkit.simulate(loaded, 20), "Pass cluster_size="),
        (lambda: semkit.simulate(both("y1 + y2 ~ x1")[1], 20, cluster_size=4), "Fit the model again"),
        (lambda: loaded.residuals("standardized", level=1), "Fit the model again"),
        (loaded.bollen_stine, "Fit the model again"),
    ):
        with pytest.raises(semkit.NoRowsError, match=words):
            call()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TRIAL, {}, "pass cluster_size="),
        (TRIAL, {"cluster_size": 2.5}, "cluster_size must be"),
        (TRIAL, {"cluster_size": [15, 15]}, "n counts rows"),
        (TRIAL, {"cluster_size": 2, "cluster": "w"}, "Another column is named w"),
        ("y ~ 1*x", {"cluster_size": 2}, "rows are independent"),
        ("y ~ 1*x", {"cluster": "school"}, "rows are independent"),
        ('y ~ rv("s")*x', {"cluster_size": 2}, "for regressions under level: 1"),
        (levels("y ~ x", "y ~~ 1*y"), {"cluster_size": 2}, "has no value"),
        (levels("y ~ 1*x", "y ~~ -1*y"), {"cluster_size": 2}, "negative variance"),
        (levels("y ~ 1*x; y | 0*t1", "y ~~ 1*y"), {"cluster_size": 2}, "no thresholds"),
        (levels("y ~ 1*x", "y ~ 1*w + 1*x:w"), {"cluster_size": 2}, "varies within clusters"),
    ],
)
def test_bad_requests_are_refused(text, options, message):
    with pytest.raises(semkit.SemkitError, match=message):
        semkit.simulate(text, 20, **options)


def test_a_fit_with_an_improper_level_is_refused():
    with pytest.warns(semkit.SemkitWarning, match="negative"):
        fit = semkit.sem(levels("y1 ~ x1 + x2", "y1 ~~ y1; x1 ~~ x1; x2 ~~ x2"), PUPILS, cluster="school")

    with pytest.raises(semkit.ModelError, match=r"in level 2, so no clusters.*pos.var"):
        semkit.simulate(fit, 100)
