"""Individually varying times, against lme4 and nlme (see reference/curves/generate.R)."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from reference_cases import CASES, HERE, load

import semkit
from semkit.estimation import varying

MIXED = json.loads((HERE / "reference" / "curves" / "mixed.json").read_text())
SHAPES = {
    "linear": {},
    "quadratic": {"shape": "quadratic"},
    "piecewise": {"shape": "piecewise", "knots": [11]},
    "covariates": {
        "covariates": ["treated"],
        "time_varying": [[f"stress_{k}" for k in range(1, 7)]],
        "time_varying_effects": "equal",
    },
}
WAVES = semkit.from_long(
    load("visits"),
    id="id",
    time="age",
    value="score",
    wave="visit",
    time_varying=["stress"],
    keep=["treated", "site", "weight"],
)


def text_of(**options):
    return WAVES.latent_curve(**{"origin": 10, "residuals": "equal", "time_varying": ()} | options)


def named(table, names, column):
    return table.set_index(table["lhs"] + table["op"] + table["rhs"]).loc[names, column].to_numpy()


def assert_same_fit(first, second):
    columns = ["est", "se"]
    np.testing.assert_allclose(first.estimates()[columns], second.estimates()[columns], rtol=1e-6, atol=1e-8)
    assert first.fit_measures()["logl"] == pytest.approx(second.fit_measures()["logl"], abs=1e-7)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(("estimator", "errors"), [("ML", "observed"), ("MLR", "sandwich")])
def test_matches_the_mixed_model(name, estimator, errors):
    expected = MIXED[name]

    fit = semkit.growth(text_of(**SHAPES[name]), WAVES.data, estimator=estimator)

    np.testing.assert_allclose(named(fit.estimates(), expected["name"], "est"), expected["est"], 1e-5, 1e-6)
    np.testing.assert_allclose(named(fit.estimates(), expected["name"], "se"), expected[errors], 1e-4)
    assert fit.fit_measures()[["logl", "aic"]].tolist() == pytest.approx(
        [expected["logl"], expected["aic"]], abs=1e-5
    )


def test_expected_information_gives_the_errors_that_lme4_prints():
    fit = semkit.growth(text_of(), WAVES.data, information="expected")

    np.testing.assert_allclose(
        named(fit.estimates(), ["i~1", "s~1"], "se"), MIXED["linear"]["expected"], 1e-5
    )


def test_groups_match_a_mixed_model_each():
    text = text_of().replace("residual*", "c(north, south)*") + "gap := north - south"

    fit = semkit.growth(
        text, WAVES.data.sample(frac=1, random_state=1), group="site", group_label=["north", "south"]
    )

    table = fit.estimates()
    for site in fit.groups:
        own = table[table["group"] == site]
        np.testing.assert_allclose(named(own, MIXED[site]["name"], "est"), MIXED[site]["est"], 1e-5)
    north, south = MIXED["north"], MIXED["south"]
    assert table.iloc[-1]["est"] == pytest.approx(north["est"][-1] - south["est"][-1], rel=1e-5)
    assert table.iloc[-1]["se"] == pytest.approx(np.hypot(north["observed"][-1], south["observed"][-1]), 1e-4)


def test_nonlinear_constraints_match_nlme():
    fit = semkit.growth(text_of(residuals="autocorrelated"), WAVES.data)

    assert fit.fit_measures()["logl"] == pytest.approx(MIXED["autocorrelated"]["logl"], abs=1e-5)
    assert fit.estimates().iloc[-1]["est"] == pytest.approx(MIXED["autocorrelated"]["rho"], abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"estimator": "MLF"},
        {"sampling_weights": "weight"},
        {"cluster": "family"},
        {"group": "site"},
        {"aux": "age_1"},
    ],
    ids=str,
)
def test_constant_columns_give_the_fit_of_shared_times(options):
    data = WAVES.data.assign(family=np.arange(150) % 40, **{f"t{k}": k for k in range(6)})
    shared = text_of(times=range(6), origin=0, covariates=["treated"], residuals="free")
    individual = text_of(
        times=[f"t{k}" for k in range(6)], origin=0, covariates=["treated"], residuals="free"
    )

    assert_same_fit(semkit.growth(individual, data, **options), semkit.growth(shared, data, **options))


def test_a_path_read_from_a_column_matches_lavaan():
    case = CASES["templates-time_varying"]
    data = case.frame().assign(zero=0.0)

    fit = semkit.growth(case.model + "t4 ~ data(zero)*x1", data)

    assert fit.fit_measures()["logl"] == pytest.approx(case.expected()["measures"]["logl"], abs=1e-3)


def test_frequencies_count_as_copies_however_rows_are_chunked(monkeypatch):
    data = WAVES.data.assign(copies=np.arange(150) % 4 + 1)
    counted = semkit.growth(text_of(), data, frequency="copies", estimator="MLR")
    monkeypatch.setattr(varying, "_CHUNK", 2000)

    assert_same_fit(
        semkit.growth(text_of(), data.loc[data.index.repeat(data["copies"])], estimator="MLR"), counted
    )


def test_derivatives_match_differences_on_a_batch_axis():
    text = text_of(covariates=["treated"]) + "score_2 ~ data(age_1)*treated + score_1"
    solution = semkit.growth(text, WAVES.data.dropna(), sampling_weights="weight")._analysis.solution
    objective, theta = solution.objective, solution.point.theta * 1.1
    steps = 1e-5 * np.eye(len(theta))

    point, above, below = objective(theta), objective(theta + steps), objective(theta - steps)

    np.testing.assert_allclose(point.gradient, (above.value - below.value) / 2e-5, 1e-5, 1e-7)
    np.testing.assert_allclose(point.hessian.dense(), (above.gradient - below.gradient) / 2e-5, 1e-5, 1e-7)


def test_memory_does_not_grow_with_the_matrices_of_all_rows():
    data = pd.concat([WAVES.data] * 200, ignore_index=True)
    data["age_1"] += np.linspace(0, 0.01, len(data))
    tracemalloc.start()

    with pytest.raises(semkit.ConvergenceError):
        semkit.growth(text_of(), data, max_iter=1)

    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # One array of 11 by 11 for each row would take 29 MB, and several are needed at once.


def test_a_wave_may_hold_one_person():
    long = load("visits")
    long.loc[long.index[long["visit"] == 6][0], "visit"] = 7
    waves = semkit.from_long(
        long,
        id="id",
        time="age",
        value="score",
        wave="visit",
        covariates=["treated"],
        time_varying=["stress"],
    )

    fit = semkit.growth(
        waves.latent_curve(origin=10, residuals="equal", time_varying_effects="equal"), waves.data
    )

    assert waves.data["score_7"].count() == 1
    assert fit.fit_measures()["logl"] == pytest.approx(MIXED["covariates"]["logl"], abs=1e-5)


@pytest.mark.parametrize(("scale", "shift"), [(1, 60), (365, 0), (1e-3, -0.01)])
def test_neither_the_units_nor_the_order_of_times_matter(scale, shift):
    long = load("visits").sample(frac=1, random_state=0)
    long = long.assign(age=long["age"] * scale + shift, visit=long.groupby("id").cumcount())
    waves = semkit.from_long(long, id="id", time="age", value="score", wave="visit")

    fit = semkit.growth(waves.latent_curve(residuals="equal"), waves.data)

    assert fit.fit_measures()["logl"] == pytest.approx(MIXED["linear"]["logl"], abs=1e-5)


def test_calendar_years_ask_for_an_origin():
    data = WAVES.data.assign(**{name: WAVES.data[name] + 1990 for name in WAVES.times})

    with pytest.raises(semkit.IdentificationError, match="origin="):
        semkit.growth(text_of(origin=0), data)
    assert_same_fit(semkit.growth(text_of(origin=2000), data), semkit.growth(text_of(), WAVES.data))


def test_results_say_what_they_rest_on():
    fit = semkit.growth(text_of(origin=0), WAVES.data)

    assert set(fit.fit_measures().index) == {"npar", "ntotal", "logl", "aic", "bic", "bic2"}
    assert "no saturated model" in str(fit.summary())
    assert "at the means" in str(fit.summary())
    assert "at the means" in repr(fit.implied())
    assert "at the means" in repr(fit.standardized())
    level, slope = named(fit.estimates(), ["i~1", "s~1"], "est")
    np.testing.assert_allclose(fit.implied().mean, level + slope * WAVES.data[WAVES.times].mean())
    with pytest.raises(semkit.ModelError, match="each row its own"):
        fit.bollen_stine()


def test_diagrams_name_the_columns(tmp_path):
    fit = semkit.growth(text_of(origin=0), WAVES.data)

    for diagram in (fit.diagram(), fit.model.diagram(kind="growth")):
        diagram.save(tmp_path / "curve.svg")
        assert ">age_3<" in (tmp_path / "curve.svg").read_text(encoding="utf-8")


def test_a_time_may_be_missing_only_with_its_outcome():
    data = WAVES.data.copy()
    data.loc[7, "age_1"] = np.nan

    with pytest.raises(semkit.DataError, match=r"age_1.* 1 row .* index 7, which has score_1"):
        semkit.growth(text_of(), data)
    assert semkit.growth(text_of(), data, missing="listwise").nobs == len(data.dropna())
    with pytest.raises(semkit.DataError, match="which has score_3"):
        semkit.growth(text_of() + "score_3 ~ score_2", WAVES.data)


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "ULS"},
        {"estimator": "MLM"},
        {"ordered": True},
        {"missing": "pairwise"},
        {"likelihood": "wishart"},
        {"conditional_x": True},
        {"meanstructure": False},
        {"se": "robust.sem"},
    ],
    ids=str,
)
def test_methods_that_need_common_moments_are_refused(options):
    with pytest.raises(semkit.OptionError, match=r"data\(\)|would be wrong|growth\(\) models means"):
        semkit.growth(text_of(covariates=["treated"]), WAVES.data.round(), **options)


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("score_1 ~ data(age1)*treated", semkit.DataError, "'age1' is not a column"),
        ("score_1 ~ data(site)*treated", semkit.DataError, "holds text"),
        ('score_1 ~ data("I(age_1 +)")*treated', semkit.ModelError, "cannot be read"),
        ("score_1 ~ a*data(age_1)*treated", semkit.ModelError, "takes no label"),
        ('score_1 ~ equal("s=~score_1")*treated', semkit.ModelError, "only one is read by data"),
    ],
)
def test_faulty_modifiers_are_named(line, error, message):
    with pytest.raises(error, match=message):
        semkit.growth(text_of() + line, WAVES.data)


def test_summary_statistics_are_refused():
    with pytest.raises(semkit.OptionError, match="reads rows"):
        semkit.growth(text_of(), sample_cov=WAVES.data[WAVES.outcomes].cov(), sample_nobs=150)


def test_simulated_rows_keep_times_and_covariates_together_and_give_the_estimates_back():
    text = text_of(shape="quadratic", covariates=["treated"])
    fit, ages = semkit.growth(text, WAVES.data), [x for x in WAVES.data if x.startswith("age")]

    data = semkit.simulate(fit, 3000, seed=1)

    fitted, drawn = ({*map(tuple, x[[*ages, "treated"]].fillna(-1).to_numpy())} for x in (WAVES.data, data))
    assert drawn <= fitted
    assert (data[ages].isna().to_numpy() == data.filter(like="score").isna().to_numpy()).all()
    again = semkit.growth(text, data).estimates()
    assert ((again["est"] - fit.estimates()["est"]).abs() / again["se"])[again["se"] > 0].max() < 3.5


def test_power_is_judged_against_the_fits_own_estimates():
    fit = semkit.growth(text_of(), WAVES.data)

    table = semkit.power(fit, 200, replications=10, seed=1, missing_rate=0.1)

    assert table["population"].tolist() == fit.estimates().query("se > 0")["est"].tolist()
    assert (table["bias"].abs() < 4 * table["se"] / np.sqrt(10)).all()
    with pytest.raises(semkit.OptionError, match="Remove skewness"):
        semkit.simulate(fit, 10, skewness=1, kurtosis=2)
