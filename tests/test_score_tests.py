"""Modification indices and score tests outside moment structures.

The references are lavaan, glm, likelihoods written out in full, and the profile likelihood.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pattern_tables import by_name, chain, two_factors

import semkit

HERE = Path(__file__).parent
# generate.R in that folder writes the references and records the programs' versions.
EXPECTED = json.loads((HERE / "reference" / "score_tests" / "expected.json").read_text())
TESTS, BIRTHS, LSAT, PUPILS, CLASSES = (
    pd.read_csv(HERE / "data" / f"{name}.csv")
    for name in ("holzinger1939_ordinal", "birthweight", "lsat7", "pupils", "three_classes")
)
TESTS = TESTS.assign(age=TESTS["ageyr"] - 13, n=TESTS["x6"].round(), born=1926 - TESTS["ageyr"])
HS3 = "a =~ x1 + x2 + x3; b =~ x4 + x5 + x6; c =~ x7 + x8 + x9"
ITEMS = [f"o{i}" for i in range(1, 7)]
TWO = "a =~ o1 + o2 + o3; b =~ o4 + o5 + o6"
LINKED = {"estimator": "MML", "ordered": ITEMS}
DRAWN = 0.05  # The expected information is averaged over drawn rows: about three standard errors


def test_normal_items_under_marginal_ml_have_lavaans_indices():
    expected = by_name(pd.DataFrame(EXPECTED["normal"]))
    found = by_name(semkit.cfa(HS3, TESTS, estimator="MML").modification_indices())

    assert set(found.index) == set(expected.index)
    columns = {"mi": "mi", "epc": "epc", "sepc.all": "sepc_all"}
    assert_allclose(found.loc[expected.index, list(columns.values())], expected[list(columns)], DRAWN, 1e-5)


def test_two_levels_have_lavaans_indices_and_tests():
    case = EXPECTED["levels"]
    fit, expected = (
        semkit.sem(case["model"], PUPILS, cluster="school"),
        by_name(pd.DataFrame(case["indices"])),
    )
    found = by_name(fit.modification_indices())

    # lavaan also offers paths into the fixed covariates.
    expected = expected[~(expected["lhs"].isin(["x1", "w1"]))]
    assert_allclose(found.loc[expected.index, ["mi", "epc"]], expected[["mi", "epc"]], 2e-3, 2e-4)
    for kind in ("expected", "observed"):
        test = fit.score_test(information=kind)
        assert_allclose([test.statistic, *test.table["statistic"]], case[kind], 2e-3, 1e-5)


@pytest.mark.parametrize(
    ("name", "outcome", "options"),
    [
        ("logit", "low", {"ordered": ["low"]}),
        ("probit", "low", {"ordered": ["low"], "link": "probit"}),
        ("poisson", "ftv", {"family": {"ftv": "poisson"}}),
    ],
)
def test_regressions_have_raos_test(name, outcome, options):
    fit = semkit.sem(f"{outcome} ~ lwt + 0*smoke + 0*age", BIRTHS, estimator="MML", **options)
    test = fit.score_test(f"{outcome} ~ smoke + age")

    assert (test.df, test.statistic) == (2, pytest.approx(EXPECTED["rao"][name], 0.01))


@pytest.mark.parametrize(("kind", "tolerance"), [("expected", DRAWN), ("observed", 2e-3)])
def test_a_rasch_model_has_the_tests_of_its_table(kind, tolerance):
    fit = semkit.cfa("f =~ 1*q1 + 1*q2 + 1*q3 + 1*q4 + 1*q5", LSAT, ordered=True, estimator="MML")
    for case in EXPECTED["rasch"]:
        test = fit.score_test("f =~ " + " + ".join(case["items"]), information=kind)
        assert (test.df, test.statistic) == (len(case["items"]), pytest.approx(case[kind], tolerance))


def test_a_cross_loading_has_the_index_of_the_table_of_all_patterns():
    table = two_factors()
    assert by_name(table.fit.modification_indices())["mi"]["a =~ b5"] == pytest.approx(table.index(0), DRAWN)


def test_a_markov_model_has_the_indices_of_the_table_of_all_patterns():
    table = chain()
    found = by_name(table.fit.modification_indices())["mi"]
    names = [f"{y} ~ x @{k}" for y in ("next[2]", "a1[1]", "b1[1]") for k in (1, 2)]

    assert set(found.index) == set(names)
    assert_allclose(found[names], list(map(table.index, range(6))), DRAWN, 1e-3)


def in_class(line):
    return f"class: 1\n{line.replace('{}', '0')}\nclass: 2\n{line}"


def sem(model, data=TESTS, **options):
    return lambda more: semkit.sem(f"{model}\n{more}", data, **options)


GAPS = TESTS.assign(x1=TESTS["x1"].mask(TESTS.index % 5 == 0), o2=TESTS["o2"].mask(TESTS.index % 7 == 0))
APART = TESTS.assign(**{x: TESTS[x] + 3 * TESTS["sex"] for x in ("x4", "x5", "x6")})
UNEVEN = TESTS.assign(**{x: TESTS[x] + 5 * (TESTS.index % 3 == 0) for x in ("x4", "x5", "x6")})
NUMBERED = "class ~ upper(-0.2)*1"  # Or the classes would swap to suit a fixed value
FINE = {"integration_points": 15}
ONE = "b =~ o4 + o5 + o6"
ORDERED = {"estimator": "MML", "ordered": ITEMS[3:]}
MIXED = {"classes": 2, "starts": 3}
SLOPE = 'level: 1\ny1 ~ rv("s")*x1; y2 ~ x1 + x2\n{}\nlevel: 2\ny1 + s ~ w1; y1 ~~ s + y2; y2 ~~ y2'
# A function from more text to a fit, the text for a value of the parameter, and the index's name
PROFILES = {
    "cross-loading": (sem(TWO, GAPS, **LINKED, **FINE), "b =~ {}*o3", "b =~ o3"),
    "fixed covariance": (sem(TWO, **LINKED, **FINE, std_lv=True), "a ~~ {}*b", "a ~~ b"),
    "direct effect": (sem(f"{ONE}; b ~ age", **ORDERED, **FINE), "o5 ~ {}*age", "o5 ~ age"),
    "mediator with gaps": (
        sem(f"{ONE}; x1 ~ age; b ~ age; n ~ b + age", GAPS, **ORDERED, family={"n": "poisson"}, **FINE),
        "n ~ {}*x1",
        "n ~ x1",
    ),
    "count as predictor": (
        sem("n + x5 ~ age; x5 ~~ x5", estimator="MML", family={"n": "poisson"}),
        "x5 ~ {}*n",
        "x5 ~ n",
    ),
    "product": (
        sem("a =~ x1 + x2 + x3; b =~ x4 + x5 + x6; x9 ~ a + b + a:b", **FINE),
        "x2 ~~ {}*x3",
        "x2 ~~ x3",
    ),
    "one class": (
        sem(f"f =~ x4 + x5 + x6; {NUMBERED}", UNEVEN, **MIXED),
        in_class("x4 ~~ {}*x6"),
        "x4 ~~ x6 @2",
    ),
    "membership": (
        sem(f"f =~ x4 + x5 + x6; f ~ age; {NUMBERED}", UNEVEN, **MIXED),
        "class ~ {}*age",
        "class[2] ~ age @None",
    ),
    "random slope": (
        lambda more: semkit.sem(SLOPE.format(more), PUPILS, cluster="school"),
        "y1 ~ {}*x2",
        "y1 ~ x2 @1",
    ),
}


@pytest.mark.parametrize("name", PROFILES)
def test_an_observed_index_is_the_profile_likelihoods_newton_step(name):
    fit, text, row = PROFILES[name]
    step = 0.02
    held = [fit(text.replace("{}", str(value))) for value in (-step, 0, step)]
    below, at, above = (each.fit_measures()["logl"] for each in held)
    slope, bend = (above - below) / (2 * step), (2 * at - above - below) / step**2
    base = held[1] if name == "fixed covariance" else fit("")

    found = by_name(base.modification_indices(information="observed")).loc[row]
    assert (found["mi"], found["epc"]) == pytest.approx((slope**2 / bend, slope / bend), rel=0.02)


def test_the_largest_misfit_leads_by_default_and_is_named_where_the_hessian_fails():
    fit = semkit.cfa(HS3.replace("x", "o"), TESTS, ordered=True, estimator="MML")
    freer = semkit.cfa(HS3.replace("x", "o") + "; a =~ o9", TESTS, ordered=True, estimator="MML")
    first = fit.modification_indices().iloc[0]

    assert (first["lhs"], first["rhs"]) == ("a", "o9")
    assert first["mi"] == pytest.approx(semkit.compare(fit, freer)["chisq_diff"].iloc[1], rel=0.15)
    with pytest.warns(semkit.SemkitWarning, match="no index for a =~ o9.*not positive"):
        fit.modification_indices(information="observed")


def test_the_membership_is_one_parameter_in_all_classes():
    items = [f"u{i}" for i in range(1, 7)]
    model = "; ".join(f"{y} | t1" for y in items) + "; u1 ~ x"
    options = {"ordered": items, "classes": 3, "starts": 5}
    test = semkit.sem(model, CLASSES, **options).score_test("class ~ x")
    assert (test.df, list(test.table["parameter"])) == (2, ["class[2] ~ x", "class[3] ~ x"])

    fit = semkit.lpa(APART, items=["x4", "x5", "x6"], covariates="age", **MIXED)
    assert [name.split(" (")[0] for name in fit.score_test().table["constraint"]] == [
        f"{x} ~~ {x}" for x in ("x4", "x5", "x6")
    ]


def test_equal_items_across_groups_are_tested_on_the_degrees_that_their_release_gains():
    options = {**ORDERED, "group": "school"}
    tight = semkit.cfa(ONE, TESTS, group_equal=["loadings", "thresholds"], **options)
    ratio, test = semkit.compare(tight, semkit.cfa(ONE, TESTS, **options)).iloc[1], tight.score_test()

    assert (test.df, test.statistic) == (ratio["df_diff"], pytest.approx(ratio["chisq_diff"], rel=0.15))


def test_the_ladder_finds_the_item_that_differs():
    data = TESTS.assign(half=TESTS.index % 2)
    data["o5"] = (data["o5"] + data["half"] * (data["o5"] == 2)).astype(int)
    data.loc[[1, 3, 5], "o5"] = 2
    result = semkit.invariance(ONE, data, group="half", **ORDERED)

    assert (result.failed, result.to_free) == ("scalar", ["o5 | t2"])
    assert "o5 | t2" in str(result)


def test_copies_of_a_row_in_one_cluster_leave_the_scaled_index_as_it_was():
    model, options = f"{ONE}; b ~ age", {**ORDERED, "cluster": "id"}
    once, thrice = (
        by_name(semkit.sem(model, pd.concat([TESTS] * n), **options).modification_indices()) for n in (1, 3)
    )
    assert_allclose(
        thrice.loc[once.index, ["mi", "mi_scaled"]], once[["mi", "mi_scaled"]] * [3, 1], DRAWN, 1e-3
    )


def test_a_covariate_far_from_zero_has_the_indices_of_a_centred_one():
    near, far = (
        semkit.sem(f"{ONE}; b ~ {x}", TESTS, **ORDERED).modification_indices() for x in ("age", "born")
    )
    assert_allclose(far["mi"], near["mi"], 1e-2, 1e-3)
    assert len(far) == 3


def test_a_probability_of_zero_has_no_index():
    data = pd.read_csv(HERE / "data" / "carcinoma.csv")
    data = data.assign(x=5 + np.random.default_rng(0).normal(size=len(data)))
    fit = semkit.lca(data, covariates="x", classes=2, starts=5)
    est, found = by_name(fit.estimates())["est"], by_name(fit.modification_indices())
    extreme = {name.replace("~1", "~ x") for name in est.index[est.abs() > 10]}

    assert extreme
    assert len(found) == 14 - len(extreme)
    assert extreme.isdisjoint(found.index)


def test_a_rotation_gains_nothing():
    fit = semkit.cfa('efa("e")*a + efa("e")*b =~ ' + " + ".join(ITEMS), TESTS, **LINKED)
    with pytest.warns(semkit.SemkitWarning, match=r"no parameter to add.*residuals\(\)"):
        assert fit.modification_indices().empty
    fit = semkit.cfa("a =~ o1 + o2 + o3 + o5 + o6; b =~ o4 + o5 + o6 + o2 + o3", TESTS, **LINKED)
    with pytest.raises(semkit.ModelError, match="not identified"):
        fit.score_test("a =~ o4; b =~ o1")


def test_orthogonal_factors_are_joined_a_few_at_a_time():
    data = TESTS.assign(**{f"c{i}": TESTS[f"b{i}"] for i in range(1, 10)})
    model = "; ".join(f"f{i} =~ 1*c{i}; f{i} ~~ 1*f{i}" for i in range(1, 10))
    fit = semkit.cfa(model, data, ordered=True, estimator="MML", orthogonal=True)
    found = by_name(fit.modification_indices(op="~~"))["mi"]

    # Two binary items that are independent in the model: the score test is Pearson's.
    assert len(found) == 36
    assert found["f4 ~~ f5"] == pytest.approx(301 * data["c4"].corr(data["c5"]) ** 2, DRAWN)


def gain(fit, freer):
    return 2 * (freer.fit_measures()["logl"] - fit.fit_measures()["logl"])


def test_normal_items_with_gaps_have_the_indices_of_the_rows_that_have_them():
    data = TESTS.assign(x2=TESTS["x2"].mask(TESTS.index % 3 > 0))
    ml, mml = (
        by_name(semkit.cfa(HS3, data, estimator=x).modification_indices())["mi"] for x in ("ML", "MML")
    )
    assert_allclose(mml[ml.index], ml, DRAWN, 1e-4)


def test_outcomes_of_one_factor_can_gain_paths_from_another_together():
    fit = sem("a =~ x1 + x2 + x3; b =~ x4 + x5 + x6; b ~ a", estimator="MML", ordered=["b7", "b8"])
    base = fit("b7 + b8 ~ b")
    test = base.score_test("b7 + b8 ~ a")

    assert (test.df, test.statistic) == (2, pytest.approx(gain(base, fit("b7 + b8 ~ a + b")), rel=0.15))
    assert {"b7 ~ a", "b8 ~ a"} <= set(by_name(base.modification_indices()).index)


def test_a_path_fixed_at_zero_leaves_the_slope_beside_it_free_to_change_sign():
    generator = np.random.default_rng(3)
    a = generator.normal(size=(600, 1))
    b = 0.5 * a + 0.85 * generator.normal(size=(600, 1))
    items = np.hstack([a, b]).repeat(3, 1) + 0.8 * generator.normal(size=(600, 6))
    data = pd.DataFrame(np.hstack([items, 1.4 * a + generator.logistic(size=(600, 2)) > 0])).add_prefix("y")
    fit = sem("a =~ y0 + y1 + y2; b =~ y3 + y4 + y5; b ~ a", data, estimator="MML", ordered=["y6", "y7"])

    assert gain(fit("y6 + y7 ~ b"), fit("y6 + y7 ~ 0*a + b")) == pytest.approx(0, abs=1e-3)


def test_what_is_tied_on_a_boundary_adds_nothing_to_a_test():
    generator = np.random.default_rng(0)
    data = pd.DataFrame({"x": generator.normal(size=1000), "g": np.arange(1000) % 2})
    data["y"] = generator.binomial(
        6, 1 / (1 + np.exp(-0.3 * data["x"]))
    )  # Too little variance for a dispersion
    options = {"group": "g", "estimator": "MML"}
    equal = ["residuals", "regressions"]
    test = semkit.sem(
        "y ~ x", data, family={"y": "negative_binomial"}, group_equal=equal, **options
    ).score_test()
    poisson = semkit.sem(
        "y ~ x", data, family={"y": "poisson"}, group_equal=equal[1:], **options
    ).score_test()

    assert (test.df, test.statistic) == (1, pytest.approx(poisson.statistic, DRAWN))


def test_a_periodic_covariate_is_drawn_whole_from_a_large_sample(monkeypatch):
    monkeypatch.setattr("semkit.marginal.fitted.model._MOST_TIMES", 1)
    generator, names = np.random.default_rng(0), ["y0", "y1", "y2", "y3"]
    w = np.arange(80_000)[:, None] % 2
    responses = (
        1.3 * generator.normal(size=w.shape) + w * [0.4, 0.5, 0.4, 0.4] + generator.logistic(size=(len(w), 4))
    )
    fit = sem(
        "f =~ y0 + y1 + y2 + y3; f ~ w",
        pd.DataFrame(1 * (responses > 0), columns=names).assign(w=w),
        ordered=names,
        estimator="MML",
    )

    assert fit("").score_test("y1 ~ w").statistic == pytest.approx(gain(fit(""), fit("y1 ~ w")), DRAWN)


def test_random_slopes_are_offered_their_covariances_and_not_their_own_paths():
    def fit(within="", between=""):
        text = f'level: 1\ny1 ~ rv("s")*x1; y2 ~ y1\n{within}\nlevel: 2\ny1 ~~ y2; s ~~ s\n{between}'
        return semkit.sem(text, PUPILS, cluster="school")

    base = fit()
    found = by_name(base.modification_indices())["mi"]

    assert "y1 ~ x1 @1" not in found
    assert found["y1 ~~ s @2"] == pytest.approx(gain(base, fit(between="y1 ~~ s")), 0.2, 0.1)
    assert found["y2 ~ x1 @1"] == pytest.approx(gain(base, fit(within="y2 ~ x1")), 0.2, 0.1)


def test_the_expected_information_under_data_is_given_covariates_that_go_with_the_times():
    generator = np.random.default_rng(0)
    x, level = generator.exponential(size=(400, 1)), generator.normal(size=(400, 1))
    times = np.arange(3) * (1 + 2 * x)
    values = level + 0.5 * x + (0.3 + 0.1 * x) * times + generator.normal(size=(400, 3))
    data = pd.DataFrame(np.hstack([values, times, x]), columns=["y0", "y1", "y2", "t0", "t1", "t2", "x"])
    text = "i =~ 1*y0 + 1*y1 + 1*y2; s =~ data(t0)*y0 + data(t1)*y1 + data(t2)*y2; i + s ~ x; s ~~ 0*s + 0*i"
    table = by_name(semkit.growth(text, data, information="expected").estimates())

    # The fixed effects' covariance under generalized least squares
    precision = np.linalg.inv(
        table["est"]["i ~~ i"] + np.diag(table["est"][[f"y{k} ~~ y{k}" for k in range(3)]])
    )
    design = np.stack([1 + 0 * times, x + 0 * times, times, x * times], -1)
    expected = np.sqrt(np.linalg.inv((design.mT @ precision @ design).sum(0)).diagonal())
    assert_allclose(table["se"][["i ~1", "i ~ x", "s ~1", "s ~ x"]], expected, 1e-5)


@pytest.mark.parametrize(
    ("fit", "add", "message"),
    [
        (sem(ONE, **ORDERED), "o4 ~~ o5", "o4 has no error term"),
        (sem(TWO, GAPS, **LINKED), "o3 ~ o2", "some rows lack"),
        (sem(f"{ONE}; n ~ b", **ORDERED, family={"n": "poisson"}), "b ~ n", "feedback loop"),
        (sem(f"{ONE}; b ~ age; b ~~ 0*b", **ORDERED), "b ~~ b", "variance of b is 0"),
        (sem("f =~ x4 + x5 + x6; x1 ~ f + age + f:age"), "f:age ~~ f", "only be a predictor"),
        (sem("x4 + x5 + x6 ~ 1", APART, **MIXED), "class ~ x4", "follows the membership"),
        (sem("x4 + x5 + x6 ~ 1", APART, **MIXED), "x4 ~ class", "nominal"),
    ],
)
def test_what_cannot_be_freed_is_refused_with_its_cause(fit, add, message):
    with pytest.raises(semkit.ModelError, match=message):
        fit("").score_test(add)
