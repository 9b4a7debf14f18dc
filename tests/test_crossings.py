"""The right values where two features meet. Peers' figures are in reference/combinations."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from combination_cases import DATA, KEY, PUPILS, TESTS
from numpy.testing import assert_allclose

import semkit
from semkit.resampling.refits import Refitter

pytestmark = pytest.mark.filterwarnings("ignore::semkit.SemkitWarning")

PEERS = json.loads((Path(__file__).parent / "reference" / "combinations" / "peers.json").read_text())
BLOCK = 'efa("e")*f + efa("e")*g =~ x1 + x2 + x3 + x4 + x5 + x6'
LEVELS = "level: 1\nf =~ y1 + p*y2 + q*y3 + y4; f ~ x1\nlevel: 2\ng =~ y1 + y2 + y3 + y4; g ~ w1\n"
SLOPES = 'level: 1\ny1 ~ rv("s")*x1\nlevel: 2\ny1 ~~ s; s ~ w1'
ITEMS = TESTS[[f"o{i}" for i in range(1, 7)]]


def assert_draw_is_fit(fit, counts, other):
    """A draw has the raw and standardized values of a fit to the rows that it stands for."""
    refits = Refitter(fit._analysis).refit(counts[None])
    assert refits.faults == [""]
    assert_allclose(refits.raw[0], other._analysis.state.values, rtol=2e-3, atol=2e-3)
    assert_allclose(refits.standardized[0], other._analysis.standardizer.values(), atol=2e-3)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (f"{BLOCK}; f + g ~ age", {}),
        (BLOCK, {"rotation": "varimax", "bounds": "pos.var"}),
        (BLOCK.replace("x", "o"), {"ordered": True, "rotation": "quartimin"}),
        (BLOCK.replace("x", "o"), {"ordered": True, "rotation": "quartimin", "estimator": "MML"}),
    ],
)
def test_a_rotated_draw_is_the_fit_to_its_rows(model, options):
    counts = np.random.default_rng(2).multinomial(len(TESTS), np.full(len(TESTS), 1 / len(TESTS)))
    rows = TESTS.loc[TESTS.index.repeat(counts)]
    assert_draw_is_fit(semkit.sem(model, TESTS, **options), counts, semkit.sem(model, rows, **options))


def test_draws_keep_the_order_of_equally_strong_factors():
    text = "f =~ .7*a + .7*b + .7*c; g =~ .7*d + .7*e + .7*h; f ~~ .3*g"
    fit = semkit.efa(semkit.simulate(text, 600, seed=1, standardized=True), 2, rotation="quartimin")
    drawn, own = fit.bootstrap(200, seed=1).standardized(), fit.standardized()
    assert_allclose(drawn["se"][own["op"] == "=~"], own["se"][own["op"] == "=~"], rtol=0.3)


@pytest.mark.parametrize(
    "model",
    [
        LEVELS,
        SLOPES,
        "level: 1\ny1 ~ x1 + x2 + x1:x2\nlevel: 2\ny1 ~ w1",
        "level: 1\nm1 ~ x1\nlevel: 2\nm1 ~ mz",
    ],
)
def test_a_two_level_draw_is_the_fit_to_its_clusters(model):
    schools = PUPILS["school"].unique()
    counts = np.random.default_rng(1).multinomial(len(schools), np.full(len(schools), 1 / len(schools)))
    copies = enumerate(schools.repeat(counts))
    rows = pd.concat(PUPILS[PUPILS["school"] == school].assign(school=i) for i, school in copies)
    assert_draw_is_fit(
        *(semkit.sem(model, PUPILS, cluster="school"), counts), semkit.sem(model, rows, cluster="school")
    )


@pytest.mark.parametrize("estimator", ["ML", "MLR"])
def test_two_level_difference_matches_lavaan(estimator):
    fits = (
        semkit.sem(LEVELS + more, PUPILS, cluster="school", estimator=estimator) for more in ("", "p == q")
    )
    assert_allclose(
        semkit.compare(*fits)["chisq_diff"].iloc[1], PEERS["level_difference"][estimator], rtol=1e-3
    )


def test_a_covariate_at_one_level_does_not_compare_with_one_at_both():
    fits = (
        semkit.sem(f"level: 1\ny1 ~ x1\nlevel: 2\ny1 ~ {x}", PUPILS, cluster="school")
        for x in ("w1", "w1 + x1")
    )
    with pytest.raises(semkit.DataError, match="conditional on x1"):
        semkit.compare(*fits)


def test_rotated_modification_indices_match_lavaan():
    found = semkit.sem(f"{BLOCK}; h =~ x7 + x8 + x9; h ~ f + g", TESTS).modification_indices()
    expected = pd.DataFrame(PEERS["rotated_indices"]).assign(op="~~")
    both = expected.merge(found, on=KEY)
    assert len(both) == len(expected) == 36
    assert_allclose(both["mi_y"], both["mi_x"], rtol=1e-3, atol=1e-3)


def test_the_score_test_of_shared_loadings_does_not_depend_on_the_rotation():
    fits = [
        semkit.sem(BLOCK, TESTS, group="school", group_equal="loadings", rotation=x)
        for x in ("geomin", "varimax")
    ]
    first, second = (fit.score_test() for fit in fits)
    step = semkit.compare(semkit.sem(BLOCK, TESTS, group="school"), fits[0]).iloc[1]
    assert first.df == second.df == step["df_diff"] == 8
    assert_allclose(first.statistic, second.statistic, rtol=1e-5)
    assert_allclose(first.statistic, step["chisq_diff"], rtol=0.15)


def test_rotated_scores_are_regression_scores():
    data = TESTS[[f"x{i}" for i in range(1, 7)]]
    fit = semkit.efa(data, 2)
    parts = fit.matrices()
    weights = np.linalg.solve(fit.implied().cov, parts["Lambda"] @ parts["Phi"])
    assert_allclose(fit.scores(), (data - data.mean()) @ weights, atol=1e-8)


def test_only_factors_with_items_of_their_own_have_a_reliability():
    assert list(semkit.sem(f"{BLOCK}; h =~ x7 + x8 + x9", TESTS).reliability().index) == ["h"]
    nine = TESTS[[f"x{i}" for i in range(1, 10)]]
    assert list(semkit.efa(nine, 3, rotation="bigeomin").reliability().index) == ["f1"]
    with pytest.raises(semkit.ModelError, match="rotated factors share"):
        semkit.efa(nine, 3).reliability()


def test_item_factor_analysis_matches_mirt():
    fit, expected = (
        semkit.efa(ITEMS, 2, estimator="MML", ordered=True, rotation="quartimin"),
        PEERS["item_factors"],
    )
    assert_allclose(fit.fit_measures()[["logl", "npar"]], [expected["logl"], expected["npar"]], atol=0.01)
    assert fit.m2()["df"] == 6 * 3 + 15 - expected["npar"]  # C2 has three margins an item, and one a pair.
    # mirt gives the logistic response a standard deviation of 1.702, and semkit its own, π/√3.
    slopes, phi = fit.matrices()["Lambda"].to_numpy(), fit.factor_correlations().to_numpy()
    loadings = slopes / np.sqrt(((slopes @ phi) * slopes).sum(1, keepdims=True) + 1.702**2)
    theirs = np.abs(expected["loadings"])
    assert_allclose(np.abs(loadings), theirs[:, np.argsort(-(theirs**2).sum(0))], atol=0.01)
    assert_allclose(phi[0, 1], abs(expected["correlation"]), atol=0.01)


def test_items_without_a_latent_response_are_not_rotated():
    with pytest.raises(semkit.ModelError, match="standardized loadings, which o1"):
        semkit.efa(ITEMS, 2, estimator="MML", family={"o1": "poisson"})


def test_the_ladder_of_items_matches_mirt():
    ladder = semkit.invariance("f =~ o3 + o4 + o5 + o6", TESTS, group="sex", estimator="MML", ordered=True)
    expected = pd.DataFrame(PEERS["item_ladder"]).T
    assert list(ladder.table.index) == list(expected.index)
    assert_allclose(ladder.table[["logl", "npar"]], expected[["logl", "npar"]], atol=0.02)
    assert "note" not in ladder.table


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_the_curve_of_counts_is_their_mean(family):
    random, waves = np.random.default_rng(0), ["y0", "y1", "y2"]
    x = random.binomial(1, 0.3, 500)
    rates = np.exp(random.normal(0.5 + 0.9 * x, 0.6) + 0.3 * np.arange(3)[:, None])
    rates *= 1 if family == "poisson" else random.gamma(3, 1 / 3, rates.shape)
    data = pd.DataFrame(random.poisson(rates).T, columns=waves).assign(x=x)
    model = "i =~ 1*y0 + 1*y1 + 1*y2; s =~ 0*y0 + 1*y1 + 2*y2; s ~~ 0*s + 0*i; i ~ x"
    fit = semkit.growth(model, data, estimator="MML", family=dict.fromkeys(waves, family))
    est = fit.estimates().set_index(KEY)["est"]
    level = np.exp(est["i", "~1", ""] + est["i", "~", "x"] * x + est["i", "~~", "i"] / 2).mean()
    times, curve = next(
        x for x in fit.plot_trajectories().axes[0].lines if x.get_label() == "Fitted mean"
    ).get_data()
    assert_allclose(curve, level * np.exp(est["s", "~1", ""] * times), rtol=1e-6)
    assert_allclose(np.interp(range(3), times, curve), data[waves].mean(), rtol=0.1)


def test_a_curve_that_the_matrices_do_not_hold_is_refused():
    fit = semkit.sem("x1 + x2 ~ b4; b4 ~ age", TESTS, estimator="MML", ordered=["b4"])
    with pytest.raises(semkit.ModelError, match="depends on b4"):
        fit.plot_trajectories(["x1", "x2"])


def edges(diagram):
    return {(edge.link.source, edge.link.target): edge.link.text for edge in diagram.scene.edges}


def test_a_latent_product_is_tied_to_its_parts():
    model = "f =~ x4 + x5 + x6; x1 ~ f + age + f:age"
    for diagram in (semkit.sem(model, TESTS).diagram(), semkit.Model(model).diagram()):
        assert {ends for ends in edges(diagram) if "f:age" in ends} == {
            ("f", "f:age"),
            ("age", "f:age"),
            ("f:age", "x1"),
        }
        assert "f × age" in diagram.dot()


def test_counts_and_nominal_variables_are_one_marked_box_each():
    family = {"n": "poisson", "o1": "nominal"}
    fit = semkit.sem("f =~ x4 + x5 + n + o1", TESTS, estimator="MML", family=family)
    diagram, est = fit.diagram(names={"o1": "Choice"}), fit.estimates().set_index(KEY)["est"]
    assert set(diagram.positions) == {"f", "x4", "x5", "n", "o1"}
    assert edges(diagram)["f", "o1"].split("\n") == [
        f"{k}: {est['f', '=~', f'o1[{k}]']:.2f}" for k in (2, 3, 4)
    ]
    assert all(word in diagram.dot() for word in ("count", "nominal", "Choice"))
    assert list(fit.coverage()) == ["x4", "x5", "n", "o1"]


def test_the_class_is_one_latent_variable_that_points_to_its_items():
    items = ["u1", "u2", "u3", "u4"]
    fit = semkit.lca(
        pd.read_csv(DATA / "three_classes.csv"), classes=2, items=items, covariates="x", starts=2
    )
    assert set(edges(fit.diagram())) == {("x", "class"), *(("class", item) for item in items)}
    assert "All classes" in fit.diagram().dot()


def test_one_profile_shows_its_own_means():
    fit = semkit.lpa(TESTS[["x4", "x5"]], classes=2, starts=2)
    means = fit.estimates().query("op == '~1' and latent_class == 2 and lhs != 'class[2]'")["est"]
    links = [edge.link for edge in fit.diagram(latent_class=2).scene.edges]
    assert [link.text for link in links if link.kind.value == "mean"] == [f"{mean:.2f}" for mean in means]


def test_the_methods_name_the_rotation_and_the_levels():
    assert "(f and g) were extracted and rotated by geomin (oblique" in semkit.sem(BLOCK, TESTS).methods()
    text = semkit.sem(SLOPES, PUPILS, cluster="school").methods()
    assert "by maximum likelihood" in text
    assert "two levels" in text
    assert "slope of y1 on x1 was random" in text
