import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import semkit
from semkit.simulation import simulator_of

HERE = Path(__file__).parent
HS = semkit.datasets.load("holzinger1939")
FACTOR = "f =~ 0.8*y1 + 0.7*y2 + 0.6*y3"


@settings(derandomize=True, max_examples=20, deadline=None)
@given(*[st.floats(-0.55, 0.55)] * 3)
def test_standardized_text_gives_the_correlations_of_path_tracing(a, b, c):
    text = f"m ~ ({a:.4f})*x; y ~ ({b:.4f})*m + ({c:.4f})*x; x ~ 3*1"
    a, b, c = np.round([a, b, c], 4)

    data = simulator_of(text, 50, {"standardized": True}).ideal(50)[["x", "m", "y"]]

    expected = [[1, a, c + a * b], [a, 1, b + a * c], [c + a * b, b + a * c, 1]]
    np.testing.assert_allclose(data.cov(ddof=0), expected, atol=1e-10)
    np.testing.assert_allclose(data.mean(), 3 * np.array(expected[0]), atol=1e-10)


def test_a_seed_repeats():
    pd.testing.assert_frame_equal(semkit.simulate(FACTOR, 9, seed=1), semkit.simulate(FACTOR, 9, seed=1))
    assert not semkit.simulate(FACTOR, 9, seed=1).equals(semkit.simulate(FACTOR, 9, seed=2))


def test_groups_have_their_own_values_and_sizes():
    data = semkit.simulate("y ~ c(0.2, 0.7)*x", {"a": 20000, "b": 30000}, seed=1, group="site")

    assert data["site"].value_counts().to_dict() == {"a": 20000, "b": 30000}
    slopes = [np.polyfit(rows["x"], rows["y"], 1)[0] for _, rows in data.groupby("site")]
    assert slopes == pytest.approx([0.2, 0.7], abs=0.02)
    assert semkit.simulate("y ~ c(0.2, 0.7)*x", 2)["group"].tolist() == [1, 1, 2, 2]


def test_thresholds_cut_a_response_of_unit_variance():
    data = semkit.simulate(FACTOR + "; y1 + y2 | -1*t1 + 0.5*t2", 40000, seed=1, missing_rate={"y1": 0.2})

    shares = data["y2"].value_counts(normalize=True).sort_index().cumsum()
    assert shares.to_dict() == pytest.approx({1: stats.norm.cdf(-1), 2: stats.norm.cdf(0.5), 3: 1}, abs=0.007)
    assert data.isna().mean().tolist() == pytest.approx([0.2, 0, 0], abs=0.007)
    assert semkit.cfa("f =~ y1 + y2 + y3", data, std_lv=True).estimates()["est"][
        :3
    ].tolist() == pytest.approx([0.8, 0.7, 0.6], abs=0.03)


def test_non_normal_data_keep_the_covariances():
    data = semkit.simulate(
        FACTOR, 400_000, seed=1, skewness={"y1": 1.5, "y2": -1}, kurtosis=4, standardized=True
    )

    assert data.skew().tolist() == pytest.approx([1.5, -1, 0], abs=0.04)
    assert data.kurt().tolist() == pytest.approx([4, 4, 4], abs=0.3)
    np.testing.assert_allclose(data.cov(), [[1, 0.56, 0.48], [0.56, 1, 0.42], [0.48, 0.42, 1]], atol=0.01)


def test_a_product_is_the_product_of_its_parts():
    data = semkit.simulate("m ~ 0.5*x; y ~ 0.2*m + 0.3*w + 0.4*m:w; w ~ 1*1", 40000, seed=1)

    design = np.column_stack([data["m"], data["w"], data["m"] * data["w"], np.ones(len(data))])
    assert np.linalg.lstsq(design, data["y"])[0] == pytest.approx([0.2, 0.3, 0.4, 0], abs=0.02)
    assert set(data) == {"x", "m", "w", "y"}


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("f =~ x4 + x5 + x6; f ~ sex + x1 + sex:x1", {}),
        ("f =~ o4 + o5 + o6; f ~ sex", {"ordered": True, "group": "school", "parameterization": "theta"}),
    ],
)
def test_data_from_a_fit_give_its_estimates_back(model, options):
    fit = semkit.sem(model, pd.read_csv(HERE / "data/holzinger1939_ordinal.csv"), **options)

    data = semkit.simulate(fit, 20000, seed=1)

    again = semkit.sem(model, data, **options).estimates()
    assert ((again["est"] - fit.estimates()["est"]).abs() / again["se"])[again["se"] > 0].max() < 3.5
    assert set(data["sex"]) == {1, 2}


def test_power_of_a_slope_matches_the_t_test():
    table = semkit.power("y ~ 0.2*x", [100, 300], "y ~ x", replications=200, seed=1)

    slope = table[table["op"] == "~"]
    assert slope["population"].tolist() == pytest.approx([0.2, 0.2])
    expected = [stats.nct.sf(1.96, n - 2, 0.2 * np.sqrt(n - 1)) for n in (100, 300)]
    assert slope["power"].tolist() == pytest.approx(expected, abs=3 * np.sqrt(0.25 / 200))
    assert slope["coverage"].tolist() == pytest.approx([0.95, 0.95], abs=3 * np.sqrt(0.0475 / 200))
    assert (slope["bias"].abs() < 3 * slope["sd"] / np.sqrt(200)).all()
    assert slope["se"].tolist() == pytest.approx([100**-0.5, 300**-0.5], rel=0.03)


def test_power_takes_population_values_on_the_fitted_scale_and_counts_failures():
    with pytest.warns(semkit.SemkitWarning, match="replications failed"):
        table = semkit.power(
            FACTOR + " + 0.1*y4", 8, "f =~ y1 + y2 + y3 + y4", replications=10, seed=1, max_iter=12
        )

    assert table["population"][:3].tolist() == pytest.approx([0.7 / 0.8, 0.6 / 0.8, 0.1 / 0.8])
    assert (table["power"] <= 1 - table["failed"] / 10 + 1e-12).all()


def test_power_with_missing_values_fits_every_replication_alike():
    table = semkit.power("y ~ 0.2*x", 50, "y ~ x", replications=10, seed=1, missing_rate={"y": 0.02})

    assert table["op"].tolist() == ["~", "~~", "~1"]
    assert table["population"].tolist() == pytest.approx([0.2, 1, 0], abs=1e-8)
    assert not table["failed"].any()


def test_power_from_a_fit_keeps_its_model_and_options():
    fit = semkit.cfa("f =~ x4 + x5 + x6", HS, group="school", group_equal="loadings", std_lv=True)

    table = semkit.power(fit, [[100, 200]], replications=5, seed=1)

    expected = fit.estimates().query("se > 0")
    np.testing.assert_allclose(table["population"], expected["est"], atol=1e-6)
    assert (table["group"].tolist(), set(table["n"])) == (expected["group"].tolist(), {300})


def test_power_keeps_the_order_of_equally_strong_rotated_factors():
    text = "f =~ .7*a + .7*b + .7*c; g =~ .7*d + .7*e + .7*h; f ~~ .3*g"
    model = 'efa("e")*f + efa("e")*g =~ a + b + c + d + e + h'
    by_size = {"rotation": "quartimin", "rotation_args": {"order_lv_by": "sumofsquares"}}

    table = semkit.power(text, 500, model, replications=20, seed=1, standardized=True, **by_size)

    loadings = table[table["op"] == "=~"]
    assert sorted(loadings["population"]) == pytest.approx([0] * 6 + [0.7] * 6, abs=1e-5)
    assert (loadings["bias"].abs() < 4 * loadings["se"] / np.sqrt(20)).all()


def test_population_values_are_exact_with_thresholds_and_products(monkeypatch):
    monkeypatch.setattr("semkit.planning._IDEAL_ROWS", 2000)
    items = FACTOR + "; f ~ 0.5*x; f ~~ 1*f; y1 + y2 | -0.5*t1 + 0.7*t2; y1 ~~ 1*y1; y2 ~~ 0.25*y2"
    quick = {"replications": 2, "seed": 1}

    ordinal = semkit.power(
        items, 500, "f =~ y1 + y2 + y3; f ~ x", std_lv=True, parameterization="theta", **quick
    )
    product = semkit.power("m ~ 0.5*x; y ~ 0.2*m + 0.3*w + 0.4*m:w", 500, "m ~ x; y ~ m + w + m:w", **quick)

    expected = [
        0.8,
        1.4,
        0.6,
        0.5,
        -0.5,
        0.7,
        -1,
        1.4,
        1,
        0,
    ]  # y2's residual has a standard deviation of 1/2.
    assert ordinal["population"].tolist() == pytest.approx(expected, abs=1e-5)
    assert product["population"][:4].tolist() == pytest.approx([0.5, 0.2, 0.3, 0.4], abs=1e-5)


def true_values(population, model, **options):
    return semkit.power(population, 500, model, replications=2, seed=1, **options)["population"].to_numpy()


@pytest.fixture(scope="module")
def lopsided():
    random = np.random.default_rng(0)
    x, v, e = random.exponential(size=500), *random.normal(size=(2, 500))
    z = 1.0 * (x > 2)
    return pd.DataFrame({"x": x, "z": z, "v": v, "y": 0.3 * x + 0.8 * x * z + 0.5 * v + e, "f": 1 + 2 * z})


@pytest.mark.parametrize(
    ("weights", "shapes"), [({}, {}), ({}, {"skewness": 1, "kurtosis": 2}), ({"frequency": "f"}, {})]
)
def test_another_model_is_true_to_the_fits_covariates(lopsided, weights, shapes):
    """Least squares on some of the predictors is the same for the data and for their fitted values."""
    fit = semkit.sem("y ~ x + z + x:z", lopsided, **weights)
    rows = lopsided.loc[lopsided.index.repeat(lopsided["f"])] if weights else lopsided

    slopes, squares, *_ = np.linalg.lstsq(rows[["x", "z"]].assign(one=1), rows["y"])

    expected = [*slopes[:2], squares[0] / len(rows)]
    assert true_values(fit, "y ~ x + z", **shapes) == pytest.approx(expected, abs=2e-3 if weights else 1e-6)


def test_shapes_leave_a_fits_covariates_and_go_to_the_residuals(lopsided):
    fit = semkit.sem("y ~ x + z + x:z", lopsided)

    data = semkit.simulate(fit, 200_000, seed=1, skewness=1, kurtosis=2)

    assert (data["z"] == (data["x"] > 2)).all()
    residual = data["y"] - data.assign(xz=data["x"] * data["z"])[["x", "z", "xz"]] @ [
        *fit.estimates()["est"][:3]
    ]
    assert residual.skew() == pytest.approx(1, abs=0.04)
    assert residual.var() == pytest.approx(fit.estimates()["est"][3], rel=0.015)


def test_a_product_that_is_left_out_acts_through_the_skewness():
    """With independent x and z, cov(xz, z) = E(x), and cov(x·x, x) is the skewness of x."""
    text = "y ~ 0*x + 0*z + 0.5*x:z + 0.4*x:x; x ~ 1*1"

    found = true_values(text, "y ~ x + z", skewness={"x": 1}, kurtosis={"x": 2})

    assert found[:2] == pytest.approx([0.4 * (2 + 1), 0.5], abs=0.015)


def test_thresholds_are_true_to_a_covariate_that_is_left_out(lopsided):
    data = lopsided.assign(u=1 * (lopsided["y"] > 0.5))[["u", "v"]].assign(z=1.0 * (lopsided["y"] > 0.8))
    data["z"] = data["z"].where(data.index % 10 > 0, 1 - data["z"])
    fit = semkit.sem("u ~ z + v", data, ordered=["u"])
    b, c, threshold = fit.estimates().query("se > 0")["est"]
    chance, v = stats.norm.cdf(b * data["z"] + c * data["v"] - threshold), data["v"].to_numpy()

    def expected_deviance(theta):
        index = theta[0] * v - theta[1]
        return -np.mean(chance * stats.norm.logcdf(index) + (1 - chance) * stats.norm.logcdf(-index))

    assert true_values(fit, "u ~ v") == pytest.approx(
        optimize.minimize(expected_deviance, [0, 0]).x, abs=0.01
    )


def test_gaps_in_a_column_that_data_reads_are_refused(lopsided):
    fit = semkit.sem("y ~ v + data(z)*x", lopsided)

    with pytest.raises(semkit.OptionError, match=r"'z', which data\(\) reads"):
        semkit.simulate(fit, 10, missing_rate={"z": 0.1})


def two_even_classes(text):
    return pd.concat([semkit.simulate(text.format(mean=mean), 150, seed=mean) for mean in (0, 4)])


def assert_no_labels_switched(table, fit):
    assert table["population"].tolist() == fit.estimates().query("se > 0")["est"].tolist()
    assert (table["bias"].abs() < 2 * table["se"]).all()
    assert (table["sd"] < 3 * table["se"]).all()


@pytest.mark.parametrize("model", ["y1 ~ 1; y2 ~ 1; y3 ~ 1", "f =~ y1 + y2 + y3"])
def test_power_matches_classes_of_equal_size_to_the_populations(model):
    fit = semkit.sem(model, two_even_classes(FACTOR + "; f ~ {mean}*1; f ~~ 0.3*f"), classes=2, starts=2)

    assert_no_labels_switched(semkit.power(fit, 300, replications=6, seed=1), fit)


def test_power_matches_states_to_the_populations():
    data = pd.concat([two_even_classes(f"y1 + y3 ~ {{mean}}*1; y2 ~ {mean}*1") for mean in (0, 4)])
    fit = semkit.latent_markov(data, waves=["y1", "y2", "y3"], states=2, family={"y1": "normal"}, starts=2)

    assert_no_labels_switched(semkit.power(fit, 300, replications=12, seed=1), fit)
    pd.testing.assert_frame_equal(
        *(semkit.power(fit, 300, model, replications=2, seed=1) for model in (None, fit.model))
    )
    with pytest.raises(semkit.OptionError, match="Remove classes="):
        semkit.power(fit, 300, classes=3)


def test_power_from_the_rmsea_matches_r():
    for row in json.loads((HERE / "reference/resampling/reference.json").read_text())["rmsea"]:
        found = semkit.rmsea_power(row["df"], row["n"], rmsea=row["rmsea"])
        assert found["power"].item() == pytest.approx(row["power"], abs=1e-7)
    least = semkit.rmsea_power(24, power=0.9)["n"].item()
    assert (semkit.rmsea_power(24, [least - 1, least])["power"] >= 0.9).tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "n", "options", "message"),
    [
        ("y ~ x", 5, {}, "line 1: y ~ x has no value"),
        ("y ~ 1.2*x", 5, {"standardized": True}, "paths into y"),
        ("y ~~ 2*x", 5, {}, "impossible covariance"),
        ("y ~ 1*x; y | 1*t1 + 0*t2; y ~~ 1*y", 5, {}, "must rise"),
        ("y ~ 1*x; y | 1*t2", 5, {}, "threshold of y"),
        ("y ~ 1*x:z", 5, {}, "x and z"),
        (
            FACTOR + "; g =~ 1*z1 + 1*z2; y ~ 1*f + 1*g + 1*f:g",
            5,
            {},
            "latent variables. Simulate from a fit",
        ),
        ("y ~ data(t)*x", 5, {}, "data"),
        ("y ~ 1*x", 0, {}, "n must be"),
        ("y ~ 1*x", np.array(5), {}, "n must be"),
        ("y ~ 1*x", 10**30, {}, "n must be"),
        ("y ~ c(1, 2)*x", [5, 5, 5], {}, "2 values"),
        ("y ~ 1*x", 5, {"skewness": 2}, "kurtosis has to be"),
        ("y ~ 1*x", 5, {"skewness": {"yy": 1}}, "Did you mean 'y'"),
        ("y ~ 1*x", 5, {"skew": 1}, "Did you mean 'skewness'"),
        ("y ~ 1*x", 5, {"missing_rate": 1}, "missing_rate"),
    ],
)
def test_bad_requests_are_refused(text, n, options, message):
    with pytest.raises(semkit.SemkitError, match=message):
        semkit.simulate(text, n, **options)
