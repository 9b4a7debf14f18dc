"""The invariance ladder and its score tests, against lavaan's."""

import numpy as np
import pandas as pd
import pytest
from comparing_cases import EXPECTED, data_of
from reference_cases import HS3, load

import semkit

HS = load("holzinger1939")
STEPS = {"thresholds": "thresholds", "loadings": "metric", "intercepts": "scalar"}


def ladder_of(case):
    spec = {name: value for name, value in case["fits"][0].items() if name != "group_equal"}
    return semkit.invariance(data=data_of(case), **spec)


@pytest.mark.parametrize(
    ("name", "steps", "cfi"),
    [
        ("groups_ml", "configural metric scalar strict", "cfi"),
        ("groups_mlmv", "configural metric scalar strict", "cfi_robust"),
        ("groups_fiml", "configural metric scalar strict", "cfi_robust"),
        ("ordinal_delta", "configural thresholds metric scalar", "cfi_robust"),
        ("ordinal_theta", "configural thresholds metric scalar strict", "cfi_robust"),
    ],
)
def test_ladder_matches_lavaan(name, steps, cfi):
    case = EXPECTED["comparisons"][name]

    result = ladder_of(case)

    table = result.table
    assert list(table.index) == list(result.fits) == steps.split()
    for column in ("df", "chisq", "chisq_diff"):
        np.testing.assert_allclose(table[column], np.array(case["table"][column], dtype=float), rtol=2e-4)
    indices = [fit.fit_measures()[cfi] for fit in result.fits.values()]
    np.testing.assert_allclose(table[f"{cfi}_diff"][1:], np.diff(indices))


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_score_tests_match_lavaan(name):
    case = EXPECTED["scores"][name]
    step = STEPS[np.atleast_1d(case["fits"][0]["group_equal"])[-1]]

    tests = ladder_of(case).score_tests(step).set_index("parameter")["statistic"]

    assert tests[list(case["tests"])].to_dict() == pytest.approx(case["tests"], rel=1e-3, abs=1e-3)


def test_the_failed_step_passes_once_the_advice_is_followed():
    result = semkit.invariance(HS3, HS, group="school")

    partial = semkit.invariance(HS3, HS, group="school", group_partial=result.to_free)

    assert (result.failed, result.to_free) == ("scalar", ["x3 ~ 1", "x7 ~ 1"])
    assert partial.table["df"].tolist() == [48, 54, 58, 67]
    assert partial.table["pvalue"]["scalar"] > 0.05
    assert "x3 ~ 1" not in set(partial.score_tests("scalar")["parameter"])
    assert "group_partial=['x3 ~ 1', 'x7 ~ 1']" in repr(result)
    assert "<table" in result._repr_html_()


@pytest.mark.parametrize("options", [{"std_lv": True}, {"effect_coding": True}, {"aux": "ageyr"}])
def test_the_advice_does_not_depend_on_scaling_or_auxiliary_variables(options):
    assert semkit.invariance(HS3, HS, group="school", **options).to_free == ["x3 ~ 1", "x7 ~ 1"]


def test_what_the_user_fixed_or_labelled_is_not_offered():
    result = semkit.invariance("f =~ x4 + c(a, a)*x5 + 0.9*x6 + x1 + x9", HS, group="school")

    assert set(result.score_tests("metric")["parameter"]) == {"f =~ x4", "f =~ x1", "f =~ x9"}


def test_the_marker_is_tested_like_any_loading():
    def statistics(**options):
        tests = semkit.invariance(HS3, HS, group="school", **options).score_tests("metric")
        return tests.set_index("parameter")["statistic"].to_dict()

    # With unit variances there is no marker.
    assert statistics() == pytest.approx(statistics(std_lv=True), rel=1e-5)
    assert len(statistics()) == 9


def test_a_shifted_ordinal_item_is_found_under_any_name():
    rng = np.random.default_rng(1)
    group = np.repeat([0, 1], 800)
    responses = rng.normal(size=(1600, 1)) + rng.normal(size=(1600, 5))
    responses[:, 2] += 0.7 * group
    data = pd.DataFrame({"g": group})
    data[["a", "b", "item c", "d", "e"]] = np.digitize(responses, [-0.7, 0.7])

    result = semkit.invariance("f =~ a + b + `item c` + d + e", data, group="g", ordered=True, alpha=0.01)

    assert (result.failed, result.to_free) == ("scalar", ["`item c` ~ 1"])
    # Two thresholds are used up by a response's origin and unit.
    assert "Equivalent" in result.table["note"]["thresholds"]
    assert result.score_tests("thresholds").empty


@pytest.mark.parametrize("parameterization", ["delta", "theta"])
def test_binary_items_test_loadings_and_intercepts_together(parameterization):
    case = EXPECTED["comparisons"]["binary"]

    result = semkit.invariance(data=data_of(case), parameterization=parameterization, **case["fits"][0])

    table = result.table
    assert list(table.index[:3]) == ["configural", "thresholds", "scalar"]
    assert ("strict" in table.index) == (parameterization == "theta")
    assert "no metric step" in repr(result)
    for column in ("df", "chisq", "chisq_diff"):
        assert table[column]["scalar"] == pytest.approx(case["table"][column][1], rel=1e-3)


def test_a_ladder_that_holds_says_so():
    result = semkit.invariance("f =~ x4 + x5 + x6", HS, group="school", alpha=0.001)

    assert (result.failed, result.to_free) == (None, [])
    assert "No step fits worse" in repr(result)
    with pytest.raises(semkit.OptionError, match="No step failed"):
        result.score_tests()


WAVES = ["x4", "x5", "x6"]
OWN_TIMES = "i =~ 1*x4 + 1*x5 + 1*x6; s =~ data(x1)*x4 + data(x2)*x5 + data(x3)*x6"


@pytest.mark.parametrize(
    "model",
    [
        semkit.templates.latent_curve(WAVES),
        semkit.templates.latent_curve(WAVES, shape="basis"),
        semkit.templates.latent_curve(WAVES, categories=3),
        semkit.templates.second_order_curve([["x1", "x2"], ["x4", "x5"], ["x7", "x8"]]),
        "i =~ x4 + 1*x5 + 1*x6; s =~ 0*x4 + 1*x5 + 2*x6",
        OWN_TIMES,
    ],
    ids=["linear", "basis", "ordinal", "second order", "default marker", "own times"],
)
def test_a_curve_is_refused_before_any_step_is_fitted(model):
    with pytest.raises(semkit.ModelError, match=r"i and s look like a growth model.*growth\(\)"):
        semkit.invariance(model, HS, group="school")


def test_a_curve_that_states_its_means_is_fitted_as_growth_fits_it():
    curve = "i =~ 1*x4 + 1*x5 + 1*x6; s =~ 0*x4 + 1*x5 + 2*x6; s ~~ 0*s + 0*i"

    ladder = semkit.invariance(f"{curve}; i + s ~ 1; x4 + x5 + x6 ~ 0*1", HS, group="school")

    strict = semkit.growth(curve, HS, group="school", group_equal="residuals").fit_measures()
    assert ladder.table.loc["strict", ["chisq", "df"]].tolist() == pytest.approx(
        strict[["chisq", "df"]].tolist()
    )


def test_a_curve_with_own_times_is_also_told_from_a_factor_model():
    with pytest.warns(semkit.SemkitWarning, match="i and s look like a growth model"):
        semkit.cfa(f"{OWN_TIMES}; s ~~ 0*s + 0*i", HS)


def test_summary_statistics_climb_the_same_ladder():
    groups = dict(list(HS.groupby("school")[[f"x{i}" for i in range(1, 10)]]))
    summaries = {
        f"sample_{name}": {label: summarise(rows) for label, rows in groups.items()}
        for name, summarise in (("cov", lambda x: x.cov()), ("mean", lambda x: x.mean()), ("nobs", len))
    }

    table = semkit.invariance(HS3, **summaries).table

    assert table["chisq"].tolist() == pytest.approx(
        EXPECTED["comparisons"]["groups_ml"]["table"]["chisq"], rel=1e-5
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": None}, "at least two groups"),
        ({"group_equal": "loadings"}, "sets group_equal itself"),
        ({"group_partial": "x33 ~ 1"}, "x33"),
        ({"alpha": 5}, "alpha"),
        ({"meanstructure": False}, "At the scalar step"),
        ({"model": "x1 ~ x2"}, "no =~"),
    ],
)
def test_requests_that_cannot_hold_are_refused(options, message):
    with pytest.raises(semkit.SemkitError, match=message):
        semkit.invariance(**{"model": HS3, "data": HS, "group": "school", **options})
