"""Tests, effects and reliability: identities that must hold, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference_cases import HS3, load

import semkit
from semkit.inference import candidates
from semkit.inference.effects import effects_of

HS, KEY = load("holzinger1939"), ["lhs", "op", "rhs"]
LABELLED = "f =~ x1 + a*x2 + b*x3\ng =~ x4 + c*x5 + c*x6\ng ~ d*f\nad := a*d"
SERIAL = "x4 ~ x1\nx5 ~ x4 + x1\nx6 ~ x5 + x4 + x1"


@pytest.fixture(scope="module")
def fit():
    return semkit.sem(LABELLED, HS)


def indices(fit, **options):
    return fit.modification_indices(**options).set_index(KEY).sort_index()


def test_an_index_predicts_the_refit_where_the_model_is_linear():
    """Least squares is exactly quadratic in variances and covariances."""
    model = "f =~ 1*x1 + 1*x2 + 1*x3 + 1*x9"
    tight, free = (semkit.cfa(model + more, HS, estimator="GLS") for more in ("", "\nx2 ~~ x3"))

    row, shrinkage = indices(tight).loc["x2", "~~", "x3"], 300 / 301

    assert_allclose(row["mi"], (tight.fit_measures() - free.fit_measures())["chisq"] * shrinkage)
    assert_allclose(row["epc"], free.matrices()["Theta"].loc["x2", "x3"] * shrinkage)


def test_batches_do_not_change_indices(monkeypatch):
    fit = semkit.sem(f"{HS3}\nspeed ~ ageyr", HS, estimator="MLR")
    whole = indices(fit)
    monkeypatch.setattr(candidates, "_FEWEST", 1)

    pd.testing.assert_frame_equal(indices(fit), whole, rtol=1e-6)


def test_indices_and_tests_ignore_units(fit):
    rescaled = semkit.sem(LABELLED, HS.assign(x1=HS["x1"] * 1e5, x2=HS["x2"] * 1e-4))

    columns = ["mi", "sepc_all"]
    pd.testing.assert_frame_equal(indices(rescaled)[columns], indices(fit)[columns], atol=1e-4)
    assert_allclose(rescaled.score_test().statistic, fit.score_test().statistic, rtol=1e-4)


def test_indices_can_be_chosen(fit):
    everything = fit.modification_indices()

    chosen = fit.modification_indices(op="~~", minimum=3)

    pd.testing.assert_frame_equal(chosen, everything.query("op == '~~' and mi >= 3").reset_index(drop=True))
    assert semkit.sem("x1 ~ x2", HS).modification_indices().empty
    assert semkit.cfa("f =~ x1 + x2 + x3", HS).modification_indices().empty


@pytest.mark.parametrize("information", ["expected", "observed"])
def test_times_read_from_data_give_the_indices_of_shared_times(information):
    data = load("panel").assign(t3=2.0, t4=3.0)
    model = "i =~ 1*y1 + 1*y2 + 1*y3 + 1*y4\ns =~ 0*y1 + 1*y2 + {}*y3 + {}*y4"
    shared, own = (semkit.growth(model.format(*t), data) for t in ((2, 3), ("data(t3)", "data(t4)")))

    actual, expected = (indices(fit, information=information, op=["~~", "~1"]) for fit in (own, shared))

    assert len(expected) >= 8
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-3, atol=1e-5)


def test_a_release_keeps_the_other_constraints():
    fit = semkit.cfa(HS3, HS, group="school", group_equal=["loadings", "intercepts"])
    each = fit.score_test().table.set_index("constraint")["statistic"]

    test = fit.score_test(release="x3 ~ 1")

    assert test.df == 1
    assert_allclose(test.statistic, each.filter(like="x3 ~ 1").item())


def test_the_scaling_of_factors_does_not_change_the_joint_test():
    options = {"group": "school", "group_equal": ["loadings"]}
    scalings = ({}, {"std_lv": True}, {"effect_coding": True})

    tests = [semkit.cfa(HS3, HS, **options, **scaling).score_test() for scaling in scalings]

    assert [test.df for test in tests] == [6, 6, 6]
    assert_allclose([test.statistic for test in tests], 7.255857, rtol=1e-4)  # lavaan


def test_an_active_bound_stays_in_force():
    model = "f =~ x1 + x2 + x3\ng =~ x4 + c*x5 + c*x6\nx1 ~~ {}*x1"
    with pytest.warns(semkit.SemkitWarning):
        bounded = semkit.cfa(model.format("lower(0.9)"), HS)

    expected = semkit.cfa(model.format(0.9), HS).score_test().statistic

    assert_allclose(bounded.score_test().statistic, expected, rtol=1e-4)


def test_standardized_residuals_of_incomplete_data_ignore_the_kind_of_information():
    data = load("holzinger1939_missing")

    observed, expected = (
        semkit.cfa(HS3, data, information=kind).residuals("standardized").cov
        for kind in ("observed", "expected")
    )

    pd.testing.assert_frame_equal(expected, observed, atol=1e-4)


def test_wald_of_one_parameter_is_z_squared(fit):
    z = fit.estimates().set_index("label")["z"]

    assert_allclose(fit.wald("ad == 0").statistic, z["ad"] ** 2)
    assert_allclose(fit.wald("`f=~x2` == 0").statistic, z["a"] ** 2)


def test_a_redundant_equality_adds_no_degree_of_freedom(fit):
    two, three = fit.wald("a == b; b == c"), fit.wald("a == b; b == c; a == c")

    assert three.df == 2
    assert_allclose(three.statistic, two.statistic)


def test_specific_effects_add_up_in_every_group():
    table = semkit.sem(SERIAL, HS, group="school").effects("x1", "x6")

    sums = table.pivot_table("est", "group", "kind", "sum")

    assert sorted(set(table["via"])) == ["", "x4", "x4 -> x5", "x5"]
    assert_allclose(sums["specific"], sums["indirect"])
    assert_allclose(sums["direct"] + sums["indirect"], sums["total"])
    slopes = [np.polyfit(part["x1"], part["x6"], 1)[0] for _, part in HS.groupby("school")]
    assert_allclose(sums["total"], slopes, rtol=1e-5)


def test_effects_reach_indicators_on_request(fit):
    total = fit.effects("f", "x5").set_index("kind").loc["total"]
    est = fit.estimates().groupby("label")["est"].first()

    assert_allclose(total["est"], est["d"] * est["c"])


def test_effects_take_a_batch_of_draws():
    state = semkit.sem(SERIAL, HS, group="school")._analysis.state
    effects = effects_of(state.structure)
    draws = state.structure.at(
        state.theta * np.random.default_rng(0).normal(1, 0.1, (2, 3, len(state.theta)))
    )

    assert_allclose(effects(draws.values)[1, 2], effects(state.structure.at(draws.theta[1, 2]).values))


def test_monte_carlo_intervals():
    fit = semkit.sem("x4 ~ x1\nx7 ~ x4 + x1", HS)
    a, b = fit.estimates().iloc[:2][["est", "se"]].to_numpy()
    products = np.random.default_rng(5).normal([a[0], b[0]], [a[1], b[1]], (400_000, 2)).prod(1)

    table = fit.effects("x1", "x7", ci="monte_carlo", seed=1)

    indirect = table.set_index("kind").loc["indirect"]
    assert_allclose(
        [indirect["ci_lower"], indirect["ci_upper"]], np.quantile(products, [0.025, 0.975]), atol=2e-3
    )
    assert table.equals(fit.effects("x1", "x7", ci="monte_carlo", seed=1))
    assert ((table["pvalue"] < 0.05) == (table["ci_lower"] * table["ci_upper"] > 0)).all()


def test_too_many_paths_are_left_out():
    fit = semkit.sem(SERIAL, HS)
    with pytest.warns(semkit.SemkitWarning, match="more than 2 indirect paths"):
        table = fit.effects(max_paths=2)

    pd.testing.assert_frame_equal(table, fit.effects().query("kind != 'specific'").reset_index(drop=True))
    assert table.equals(fit.effects(max_paths=0))


def test_a_loop_that_never_settles_has_no_total_effect():
    fit = semkit.sem("x4 ~ 2*x5 + x1\nx5 ~ 2*x4 + x2\nx1 ~ x3", HS)
    with pytest.warns(semkit.SemkitWarning, match="never settles"):
        totals = fit.effects("x3").query("kind == 'total'").set_index("target")

    assert totals[["est", "se"]].notna().all(axis=1).to_dict() == {"x5": False, "x1": True, "x4": False}


@pytest.mark.parametrize("ci", ["delta", "monte_carlo"])
def test_effects_without_errors(ci):
    table = semkit.sem(SERIAL, HS, se="none").effects(ci=ci)

    assert table["est"].notna().all()
    assert table[["se", "pvalue", "ci_lower"]].isna().all(axis=None)


@pytest.mark.filterwarnings("ignore:.*reverse")
def test_a_reversed_item_is_named():
    data, model = load("bfi"), "A =~ A1 + A2 + A3 + A4 + A5"
    keyed = semkit.cfa(model, data, missing="listwise")
    with pytest.warns(semkit.SemkitWarning, match="factor: A1 in A"):
        assert_allclose(keyed.reliability()["omega"], 0.563, atol=5e-4)

    mended = semkit.cfa(model, data.assign(A1=7 - data["A1"]), missing="listwise")

    assert_allclose(mended.reliability()["omega"], 0.712, atol=5e-4)


@pytest.mark.parametrize("items", ["o4 + o5 + b6", "o4 + x5 + b6"])
def test_ordinal_omega_ignores_the_parameterization(items):
    data, ordered = load("holzinger1939_ordinal"), ["o4", "o5", "b6"]

    delta, theta = (
        semkit.cfa(f"f =~ {items}", data, ordered=ordered, parameterization=name).reliability()
        for name in ("delta", "theta")
    )

    pd.testing.assert_frame_equal(delta, theta, rtol=1e-5)


def test_omega_of_mixed_items_is_the_correlation_of_parallel_sums():
    rng = np.random.default_rng(2)
    responses = 0.7 * rng.normal(size=(40_000, 1)) + 0.7 * rng.normal(size=(2, 40_000, 3))
    responses[..., 0], responses[..., 1] = (
        responses[..., 0] > 0.5,
        np.digitize(responses[..., 1], [-1, 0, 0.4]),
    )

    fit = semkit.cfa("f =~ a + b + c", pd.DataFrame(responses[0], columns=list("abc")), ordered=["a", "b"])

    assert_allclose(fit.reliability()["omega"], np.corrcoef(responses.sum(-1))[0, 1], atol=0.01)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda fit: fit.wald("a > b"), semkit.OptionError, "equalities only"),
        (lambda fit: fit.wald("aa == 0"), semkit.ModelError, "Hypothesis line 1.*'aa'"),
        (lambda fit: fit.wald("`g=~x5` == `g=~x6`"), semkit.ModelError, "already constrains"),
        (lambda fit: fit.wald("a == 0; a == 1"), semkit.ModelError, "contradict"),
        (lambda fit: fit.score_test("f =~ x2"), semkit.ModelError, "not a parameter that the model fixes"),
        (lambda fit: fit.score_test("f =~ x44"), semkit.ModelError, "Did you mean 'x4'"),
        (lambda fit: fit.score_test("f =~ x1"), semkit.ModelError, "not identified"),
        (lambda fit: fit.score_test(release="f =~ x2"), semkit.ModelError, "in no equality"),
        (lambda _: semkit.cfa(HS3, HS).score_test(), semkit.ModelError, "no equality constraint"),
        (lambda fit: fit.modification_indices(op="="), semkit.OptionError, "choices"),
        (lambda fit: fit.modification_indices(information="x"), semkit.OptionError, "'observed'"),
        (lambda fit: fit.effects("g", "f"), semkit.ModelError, "No path"),
        (lambda fit: fit.effects(seed=1), semkit.OptionError, "monte_carlo"),
        (lambda fit: fit.effects("h"), semkit.OptionError, "not in the model"),
        (lambda _: semkit.sem(SERIAL, HS).reliability(), semkit.ModelError, "for factors"),
    ],
)
def test_refusals(fit, call, error, words):
    with pytest.raises(error, match=words):
        call(fit)


@pytest.mark.parametrize("method", ["scores", "effects", "modification_indices", "score_test", "reliability"])
def test_a_failed_fit_gives_nothing(method):
    with pytest.raises(semkit.ConvergenceError) as failure:
        semkit.sem(LABELLED, HS, max_iter=1)

    with pytest.raises(semkit.ConvergenceError, match="did not converge"):
        getattr(failure.value.fit, method)()
