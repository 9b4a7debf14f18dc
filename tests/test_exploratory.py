"""Rotation, efa() blocks and their companions, by their properties and by how they refuse bad input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import semkit
from semkit import DataError, IdentificationError, ModelError, OptionError
from semkit.exploratory.solution import aligned
from semkit.exploratory.turning import parameters_of, turned
from semkit.inference.covariance import MomentSandwich

HOLZINGER = semkit.datasets.load("holzinger1939")
TESTS = HOLZINGER[[f"x{i}" for i in range(1, 10)]]
BFI = semkit.datasets.load("bfi").head(500)
TEN = [f"{scale}{i}" for scale in "CN" for i in range(1, 6)]
TWO = 'efa("a")*f1 + efa("a")*f2 =~ x1 + x2 + x3 + x4 + x5 + x6\n'
THREE = 'efa("a")*f1 + efa("a")*f2 + efa("a")*f3 =~ x1 + x2 + x3 + x4 + x5 + x6 + x7 + x8 + x9\n'
CFA = "textual =~ x4 + x5 + x6\nvisual =~ x1 + x2 + x3\nspeed =~ x7 + x8 + x9"
WAVES = """
efa("t1")*f1 =~ a1*x1 + a2*x2 + a3*x3 + a4*x4 + a5*x5 + a6*x6
efa("t1")*f2 =~ b1*x1 + b2*x2 + b3*x3 + b4*x4 + b5*x5 + b6*x6
efa("t2")*g1 =~ a1*y1 + a2*y2 + a3*y3 + a4*y4 + a5*y5 + a6*y6
efa("t2")*g2 =~ b1*y1 + b2*y2 + b3*y3 + b4*y4 + b5*y5 + b6*y6
"""


def simulated(seed, rows=500, factors=3, each=4):
    random = np.random.default_rng(seed)
    loadings = np.kron(np.eye(factors), np.ones((each, 1))) * random.uniform(0.5, 0.8, (factors * each, 1))
    scores = random.normal(size=(rows, factors)) + 0.6 * random.normal(size=(rows, 1))
    values = scores @ loadings.T + 0.7 * random.normal(size=(rows, len(loadings)))
    return pd.DataFrame(values).add_prefix("v")


MODELS = {
    "geomin": (THREE, HOLZINGER, {}),
    "promax": (THREE, HOLZINGER, {"rotation": "promax"}),
    "bifactor": (THREE, HOLZINGER, {"rotation": "bifactor"}),
    "kaiser": (THREE, HOLZINGER, {"rotation": "quartimin", "rotation_args": {"row_weights": "kaiser"}}),
    "mediators": (TWO + "speed =~ x7 + x8 + x9\nspeed ~ f1 + f2\nf1 + f2 ~ ageyr", HOLZINGER, {}),
    "groups": (TWO, HOLZINGER, {"group": "school", "group_equal": ["loadings", "intercepts"]}),
    "ordinal_mimic": (
        f'efa("a")*f1 + efa("a")*f2 =~ {" + ".join(TEN)}\nf1 + f2 ~ gender',
        BFI,
        {"ordered": TEN},
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_exact_errors_are_those_of_rotating_perturbed_estimates(name):
    model, data, options = MODELS[name]
    analysis = semkit.sem(model, data, **options)._analysis
    theta = analysis.unrotated.point.theta
    steps = 1e-4 * np.eye(len(theta))

    above, below = (analysis.reported(analysis.unrotated.structure.at(theta + s)) for s in (steps, -steps))
    slopes = (above - below) / 2e-4

    variances = (slopes * (MomentSandwich(analysis.unrotated, analysis.options).covariance() @ slopes)).sum(0)
    used = analysis.solution.structure.map.owners >= 0  # The rest of θ is padding.
    assert_allclose(np.sqrt(analysis.covariance.diagonal()[used]), np.sqrt(variances[used]), rtol=1e-4)
    for rotated, unrotated in zip(
        analysis.state.moments, analysis.unrotated.point.state.moments, strict=True
    ):
        assert rotated is None or np.allclose(rotated, unrotated, atol=1e-8)


@pytest.mark.parametrize("name", ["geomin", "promax", "mediators", "groups"])
def test_draws_on_any_axes_are_brought_back_to_the_solution(name):
    model, data, options = MODELS[name]
    analysis = semkit.sem(model, data, **options)._analysis
    structure, size = analysis.solution.structure, len(analysis.sets[0].first.factors)
    axes = np.random.default_rng(1).normal(size=(20, size, size))
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    slots = np.tile(analysis.state.values, (20, 1, 1))
    root = np.linalg.cholesky(analysis.state.matrices.disturbance_cov[0, :size, :size])
    others = turned(structure.layout, slots, analysis.sets, [axes.mT @ np.linalg.inv(root)])

    theta = aligned(structure.at(parameters_of(structure, others, slots)), analysis.state, analysis.sets)

    assert_allclose(theta, np.tile(analysis.state.theta, (20, 1)), atol=1e-6)


def test_a_failed_draw_spoils_no_other():
    analysis = semkit.efa(TESTS, 3)._analysis
    theta = analysis.unrotated.point.theta

    good, bad = analysis.reported(analysis.unrotated.structure.at(np.array([theta, theta * np.nan])))

    assert_allclose(good, analysis.state.theta, atol=1e-7)
    assert np.isnan(bad).all()


@pytest.mark.parametrize("rotation", ["geomin", "varimax", "promax"])
@pytest.mark.parametrize("seed", range(2))
def test_units_and_order_of_columns_change_nothing(rotation, seed):
    data, random = simulated(seed), np.random.default_rng(seed)
    other = (data * 10.0 ** random.integers(-4, 5, data.shape[1]))[random.permutation(data.columns)]

    first, second = (semkit.efa(frame, 3, rotation=rotation) for frame in (data, other))

    for se in (False, True):
        assert_allclose(second.loadings(se=se).loc[data.columns], first.loadings(se=se), atol=1e-6)


def test_factors_come_by_falling_variance_and_point_to_their_items():
    fit = semkit.efa(TESTS, 3)
    loadings, correlations = fit.loadings().to_numpy(), fit.factor_correlations().to_numpy()

    assert (np.diff(np.diag(correlations @ loadings.T @ loadings)) < 0).all()
    assert (loadings.sum(0) > 0).all()
    assert_allclose(fit.communalities(), np.diag(loadings @ correlations @ loadings.T))
    assert_allclose(fit.communalities(se=True), semkit.efa(TESTS, 3, rotation="none").communalities(se=True))


def test_a_labelled_target_is_matched_by_name():
    target = pd.DataFrame(
        np.kron(np.eye(3), np.ones((3, 1))), index=TESTS.columns, columns=["f2", "f3", "f1"]
    )

    fit = semkit.efa(TESTS, 3, rotation="target", rotation_args={"target": target[::-1]})

    assert fit.loadings().idxmax(axis=1).tolist() == ["f2"] * 3 + ["f3"] * 3 + ["f1"] * 3


def test_a_heywood_case_is_held_at_zero_and_named():
    with pytest.warns(semkit.SemkitWarning, match="Heywood case: the factors leave x7 no unique"):
        fit = semkit.efa(TESTS, 4)

    assert fit.communalities()["x7"] == 1
    assert np.isfinite(fit.loadings(se=True)).all().all()


@pytest.mark.parametrize("options", [{}, {"estimator": "MLR"}, {"estimator": "MLMV"}])
def test_compare_tests_a_cfa_with_means_and_another_order_against_efa(options):
    loose, tight = semkit.efa(TESTS, 3, **options), semkit.cfa(CFA, TESTS, meanstructure=True, **options)
    by_hand = semkit.cfa(
        "a =~ NA*x1 + x2 + x3 + x5 + x6 + x8 + x9\nb =~ NA*x4 + x2 + x3 + x5 + x6 + x8 + x9\n"
        "c =~ NA*x7 + x2 + x3 + x5 + x6 + x8 + x9",
        TESTS,
        std_lv=True,
        **options,
    )

    actual, expected = (semkit.compare(fit, tight).iloc[1] for fit in (loose, by_hand))

    assert actual["df_diff"] == 12
    assert actual["chisq_diff"] == pytest.approx(expected["chisq_diff"], rel=1e-4)


def test_blocks_that_share_loadings_share_a_rotation():
    first, second = (
        simulated(0, 4000, 2, 3).set_axis([f"{v}{i + 1}" for i in range(6)], axis=1) for v in "xy"
    )
    second = second.sample(frac=1, random_state=0, ignore_index=True)

    fit = semkit.sem(WAVES, pd.concat([first, second], axis=1))

    assert fit.fit_measures()["df"] == 78 - (12 - 2 + 1 + 3 + 4 + 12)
    phi = fit.matrices()["Phi"].to_numpy()
    assert_allclose(phi[2:, 2:], phi[:2, :2], atol=1e-3)


def test_a_row_of_loadings_can_differ_across_groups():
    options = {"group": "school", "group_equal": "loadings"}
    full = semkit.sem(TWO, HOLZINGER, **options)

    partial = semkit.sem(TWO, HOLZINGER, **options, group_partial=["f1 =~ x3", "f2 =~ x3"])

    assert semkit.compare(full, partial)["df_diff"].iloc[1] == 2


def test_summary_statistics_and_odd_names_serve_as_rows_do():
    data = TESTS.rename(columns={"x1": "f1", "x2": "my item", "x3": 3})

    fit = semkit.efa(sample_cov=data.corr(), sample_nobs=len(data), factors=3)

    assert_allclose(fit.loadings(), semkit.efa(TESTS, 3).loadings(), atol=1e-6)
    assert list(fit.loadings().index[:3]) == ["f1", "my item", "3"]


def test_summary_and_diagram_show_the_rotated_solution(tmp_path):
    fit = semkit.efa(TESTS, 3)

    fit.diagram().save(tmp_path / "efa.dot")

    assert "geomin, oblique" in fit.summary()
    assert f"{fit.loadings().loc['x5', 'f1']:.3f}" in fit.summary()
    assert (tmp_path / "efa.dot").read_text().count("->") >= 27


def test_imputations_are_aligned_before_they_are_pooled():
    data = simulated(0, factors=2)
    halves = [data.iloc[:, :4].add_prefix("a"), data.iloc[:, 4:].add_prefix("b")]
    noise = 1.5 * np.random.default_rng(0).normal(size=halves[0].shape)
    frames = [pd.concat([halves[0] + noise * i, halves[1] + noise * (1 - i)], axis=1) for i in (0, 1)]
    fits = [semkit.efa(frame, 2) for frame in frames]
    assert [fit.loadings().loc["av0"].idxmax() for fit in fits] == ["f1", "f2"]

    pooled = semkit.pool(fits)

    expected = (fits[0].loadings()["f1"] + fits[1].loadings()["f2"]) / 2
    assert_allclose(pooled.standardized().query("op == '=~' and lhs == 'f1'")["est"], expected, atol=1e-6)
    assert pooled.fit_measures()["df"] == 13


def test_a_rotation_that_stops_early_is_an_error():
    with pytest.raises(semkit.ConvergenceError, match="rotation of f1, f2 and f3 did not converge"):
        semkit.efa(TESTS, 3, rotation_args={"max_iter": 2})


def test_factor_counts_tests_each_count_against_the_last():
    table = semkit.factor_counts(TESTS, range(1, 5)).table

    assert table["df"].tolist() == [27, 19, 12, 6]
    assert_allclose(table["chisq_diff"][1:], -table["chisq"].diff()[1:])
    assert table["note"].str.contains("Heywood").tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("model", "options", "error", "words"),
    [
        (TWO + "x7 ~ f1", {}, ModelError, "x7 ~ f2"),
        (TWO + "f1 ~ f2", {}, ModelError, "treat them alike"),
        (TWO + "f1 =~ x7", {}, ModelError, "Add f2 =~ x7"),
        (TWO.replace("x2", "0.5*x2"), {}, ModelError, "f1 =~ x2"),
        (TWO.replace("x2", "start(1)*x2"), {}, ModelError, "takes no start"),
        (TWO + "f1 ~~ 0*f2", {}, ModelError, "orthogonal rotation"),
        (TWO + "f1 ~~ 2*f1", {}, ModelError, "fixed at 1"),
        (TWO + "x7 ~ a*f1 + b*f2\nd := a - b\nd > 0", {}, ModelError, "constrains d"),
        (TWO, {"group": "school", "group_equal": "lv.covariances"}, ModelError, "hold the loadings equal"),
        (TWO, {"group": "school", "group_equal": "loadings", "group_partial": "f1 =~ x3"}, ModelError, "x3"),
        (TWO, {"effect_coding": True}, OptionError, "effect_coding"),
        (TWO, {"rotation": "varimx"}, OptionError, "Did you mean 'varimax'"),
        (TWO, {"rotation": "promax", "orthogonal": True}, OptionError, "always oblique"),
        (TWO, {"rotation": "bifactor"}, OptionError, "at least two others"),
        (TWO, {"rotation": "target"}, OptionError, "needs rotation_args"),
        (TWO, {"rotation": "target", "rotation_args": {"target": [[0, 1]]}}, OptionError, "a row for each"),
        (TWO, {"rotation": "target", "rotation_args": {"target": np.ones((6, 2))}}, OptionError, "zero"),
        (TWO, {"rotation_args": {"cf_gamma": 0.5}}, OptionError, "does not take"),
        (TWO, {"rotation_args": {"geomin_epsilon": 0}}, OptionError, "of at least 1e-08"),
        (CFA, {"rotation": "geomin"}, OptionError, "the model has none"),
    ],
)
def test_what_rotation_cannot_honour_is_refused(model, options, error, words):
    with pytest.raises(error, match=words):
        semkit.sem(model, HOLZINGER, **options)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: semkit.efa(TESTS, 6), IdentificationError, "at most 5 factors"),
        (lambda: semkit.efa(TESTS, [1, 2]), OptionError, "factor_counts"),
        (lambda: semkit.efa(TESTS, 2, rotation_args=3), OptionError, "takes a dict"),
        (lambda: semkit.efa(HOLZINGER, 2), DataError, "school"),
        (lambda: semkit.pca(TESTS, 10), OptionError, "at most 9"),
        (lambda: semkit.pca(TESTS, group="school"), OptionError, "no option 'group'"),
        (lambda: semkit.pca(BFI[TEN], ordered=True).scores(), DataError, "latent responses"),
        (lambda: semkit.tetrads(TESTS.iloc[:, :3]), DataError, "at least 4"),
        (lambda: semkit.tetrads(TESTS, "x1 ~ x2 + x3 + x4"), ModelError, "no tetrad"),
        (lambda: semkit.tetrads(BFI[TEN], robust=False), OptionError, "needs complete"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_component_scores_keep_their_rows_and_use_what_a_row_has():
    result, new = semkit.pca(TESTS), TESTS.iloc[[7, 3, 5]].copy()
    new.loc[3, ["x2", "x5"]], new.loc[5] = np.nan, np.nan
    others = TESTS.drop(columns=["x2", "x5"]).assign(constant=1.0)
    regressed = TESTS.loc[[3]].copy()
    regressed[["x2", "x5"]] = others.loc[[3]].to_numpy() @ np.linalg.lstsq(others, TESTS[["x2", "x5"]])[0]

    scores = result.scores(new)

    assert_allclose(result.scores().cov(), np.diag(result.eigenvalues), atol=1e-10)
    assert_allclose(scores.loc[7], result.scores().loc[7])
    assert_allclose(scores.loc[3], result.scores(regressed).loc[3], atol=1e-10)
    assert scores.loc[5].isna().all()


@pytest.mark.parametrize("kind", ["complete", "gaps", "ordinal"])
def test_parallel_analysis_finds_the_factors_that_made_the_data(kind):
    data = simulated(3)
    if kind == "gaps":
        data = data.mask(np.random.default_rng(0).random(data.shape) < 0.05)
    if kind == "ordinal":
        data = (data > 0).astype(int) + (data > 1)

    result = semkit.parallel_analysis(data, draws=15, ordered=kind == "ordinal")

    assert result.factors == 3
    assert_allclose(result.plot().axes[0].lines[0].get_ydata(), result.table["observed"])


def test_tetrads_of_a_model_follow_from_its_paths():
    result = semkit.tetrads(HOLZINGER, "f =~ x1 + x2\ng =~ x4 + x5")
    shuffled = TESTS[TESTS.columns[::-1]] * np.arange(1, 10)

    assert result.table.query("vanishes")[list("abcd")].to_numpy().tolist() == [["x1", "x4", "x5", "x2"]]
    assert result.statistic == pytest.approx(result.table.query("vanishes")["z"].item() ** 2)
    assert semkit.tetrads(TESTS, CFA).df == 24
    assert semkit.tetrads(shuffled).statistic == pytest.approx(semkit.tetrads(TESTS).statistic)


@pytest.mark.parametrize("robust", [False, True])
def test_the_tetrad_test_is_chi_square_under_one_factor(robust):
    pvalues = [semkit.tetrads(simulated(seed, 1000, 1, 6), robust=robust).pvalue for seed in range(60)]

    assert stats.kstest(pvalues, "uniform").pvalue > 0.01
    assert semkit.tetrads(simulated(0, 1000, 2, 3), robust=robust).pvalue < 1e-6
