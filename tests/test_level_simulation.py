"""Simulation and power for two-level models."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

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
        (
            levels('y ~ 0.3*x + 0.4*v + rv("s")*x:v', "y ~~ 0.2*y; s ~ 0.5*1; s ~~ 0.1*s"),
            levels('y ~ x + v + rv("s")*x:v', "y ~~ y"),
            10,
            [0.3, 0.4, 1, 0.2, 0.1, 0, 0.5],
        ),
        (  # Covariates with means of their own, and a mediator
            levels(
                'm ~ rv("s")*x + 0.3*v + 0.2*x:v; y ~ 0.6*m; x ~ 1*1',
                "s ~ 0.5*1 + 0.25*w; s ~~ 0.1*s; m ~~ 0.3*m; w ~ 2*1",
            ),
            levels('m ~ rv("s")*x + v + x:v; y ~ m', "s ~ w; m ~~ m"),
            10,
            [0.3, 0.2, 0.6, 1, 1, 0, 0.25, 0.3, 0.1, 0, 0.5],
        ),
    ],
)
def test_population_values_are_exact(population, model, sizes, expected):
    table = semkit.power(population, 1200, model, cluster_size=sizes, replications=2, seed=1)

    assert table["population"].tolist() == pytest.approx(expected, abs=2e-5)


def test_a_model_of_one_level_is_fitted_with_the_clusters():
    table = semkit.power(TRIAL, 1000, "y ~ w", cluster_size=10, replications=20, seed=1)

    assert table["se"][0] == pytest.approx(np.sqrt((0.2 + 0.8 / 10) / 100), rel=0.08)


def test_large_clusters_need_little_memory():
    tracemalloc.start()
    table = semkit.power(TRIAL, 50_000, levels("y ~~ y", "y ~ w"), cluster_size=5000, replications=2, seed=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert table["population"].tolist() == pytest.approx([0.8, 0.15, 0.2, 2], abs=2e-5)
    assert peak < 8 * 5000**2 / 4  # A quarter of a matrix with a row and a column for each pupil


def true_values(fit, model, **options):
    return semkit.power(fit, 600, model, replications=2, seed=1, **options)["population"].to_numpy()


@pytest.fixture(scope="module")
def contextual():
    """A fit whose w is the cluster mean of x, and x as (clusters, rows)."""
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 1)) + 0.5 * random.exponential(size=(60, 5))
    w = x.mean(1, keepdims=True) + 0 * x
    y = 0.3 * x + 0.5 * w + random.normal(size=x.shape) + 0.7 * random.normal(size=(60, 1))
    data = pd.DataFrame({"c": np.arange(60).repeat(5), "x": x.ravel(), "w": w.ravel(), "y": y.ravel()})
    return semkit.sem(levels("y ~ x", "y ~ w"), data, cluster="c"), x


def test_another_model_is_true_to_the_fits_covariates(contextual):
    fit, x = contextual
    b, within, g, between, a = fit.estimates().query("se > 0")["est"]
    w = x.mean(1, keepdims=True)
    mean = a + b * x + g * w

    def expected_deviance(theta):
        slope, own, shared, intercept = theta
        cov, gaps = own * np.eye(5) + shared, mean - intercept - slope * x
        squares = within * np.eye(5) + between + gaps.T @ gaps / 60
        return np.linalg.slogdet(cov)[1] + np.trace(np.linalg.solve(cov, squares))

    without_w = optimize.minimize(expected_deviance, [b, within, between, a], tol=1e-9).x
    without_x = [within + b**2 * x.var(1, ddof=1).mean(), b + g]
    assert true_values(fit, levels("y ~ x", "y ~~ y")) == pytest.approx(without_w, abs=1e-4)
    assert true_values(fit, levels("y ~~ y", "y ~ w"))[:2] == pytest.approx(without_x, abs=1e-4)
    assert true_values(fit, "y ~ x")[0] == pytest.approx(np.polyfit(x.ravel(), mean.ravel(), 1)[0], abs=1e-4)
    # The latent mean of x varies less than w does.
    latent = w.var() - x.var(1, ddof=1).mean() / 5
    split = true_values(fit, levels("y ~ x", "y ~ x"))
    assert split[[0, 2]] == pytest.approx([b, b + g * w.var() / latent], abs=1e-4)


def test_a_fit_too_large_to_take_whole_is_still_exact_for_a_correct_model(contextual, monkeypatch):
    monkeypatch.setattr("semkit.simulating.levels._MOST_ROWS", 600)
    monkeypatch.setattr("semkit.simulating.clusters._ENOUGH_CLUSTERS", 20)
    fit, _ = contextual

    found = true_values(fit, levels("y ~ x + x:w", "y ~ w"), cluster_size=12)

    assert found == pytest.approx(np.insert(fit.estimates().query("se > 0")["est"], 1, 0), abs=1e-4)


def test_shapes_leave_a_fits_covariates_and_go_to_the_residuals(contextual):
    fit, x = contextual
    b, within, g, between, a = fit.estimates().query("se > 0")["est"]

    data = semkit.simulate(fit, 300_000, seed=1, skewness=1, kurtosis=2)

    np.testing.assert_allclose(np.sort(data["x"])[::1000], np.sort(x, None), atol=1e-12)
    np.testing.assert_allclose(data.groupby("c")["x"].transform("mean"), data["w"], atol=1e-12)
    residual = data["y"] - a - b * data["x"] - g * data["w"]
    assert residual.var() == pytest.approx(within + between, rel=0.015)
    assert residual.skew() == pytest.approx(
        (within**1.5 + between**1.5) / (within + between) ** 1.5, abs=0.03
    )
    with pytest.raises(semkit.OptionError, match="so w can take no skewness"):
        semkit.simulate(fit, 300, skewness={"w": 0.5})


@pytest.fixture(scope="module")
def sleep():
    long = semkit.datasets.load("sleepstudy").melt("subject", var_name="day", value_name="y")
    long["day"] = long["day"].str.removeprefix("d").astype(int)
    return semkit.sem(levels('y ~ rv("s")*day', "y ~~ s"), long, cluster="subject")


def test_a_random_intercept_takes_up_the_slopes(sleep):
    """The design is balanced, so the smaller model's true values are the data's analysis of variance."""
    y, day = semkit.datasets.load("sleepstudy").drop(columns="subject").to_numpy(), np.arange(10)
    slope, intercept = np.polyfit(day, y.mean(0), 1)
    within = (y - slope * day).var(1, ddof=1).mean()

    expected = [slope, within, y.mean(1).var() - within / 10, intercept]
    assert true_values(sleep, levels("y ~ day", "y ~~ y")) == pytest.approx(expected, rel=1e-5)


def test_power_refuses_gaps_in_the_covariate_of_a_random_slope(sleep):
    for model in (None, levels('y ~ rv("s")*day', "y ~~ y")):
        with pytest.raises(semkit.OptionError, match=r"missing_rate .* cannot be fitted without"):
            semkit.power(sleep, 300, model, missing_rate={"day": 0.1})
    table = semkit.power(sleep, 300, replications=2, seed=1, missing_rate={"day": 0.1}, missing="listwise")
    assert not table["failed"].any()


def test_power_refuses_two_levels_for_independent_rows():
    with pytest.raises(semkit.OptionError, match="Give the population level: blocks"):
        semkit.power("y ~ 1*x", 100, levels("y ~ x", "y ~~ y"))


def test_a_fit_keeps_its_design_and_is_its_own_truth(sleep):
    data = semkit.simulate(sleep, 400, seed=1, missing_rate=0.1)
    table = semkit.power(sleep, 300, replications=3, seed=1, estimator="MLR", missing_rate=0.1)

    assert data.groupby("subject")["day"].apply(sorted).tolist() == [list(range(10))] * 40
    assert table["population"].tolist() == sleep.estimates().query("se > 0")["est"].tolist()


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
        (TRIAL, {"cluster_size": 10**30}, "cluster_size must be"),
        (
            levels('y ~ rv("s")*x', "s ~ 0.7*1"),
            {"cluster_size": 2, "standardized": True},
            "With random slopes in level 1.*residual variance of y",
        ),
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
