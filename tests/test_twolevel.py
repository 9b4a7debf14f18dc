"""Two-level models, against lavaan, lme4 and the likelihood written out in full."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import semkit
from semkit.resampling.null import null_of
from semkit.resampling.refits import Refitter
from semkit.twolevel import clusters

HERE = Path(__file__).parent
# generate.R in that folder writes the references and records the programs' versions.
EXPECTED = json.loads((HERE / "reference" / "twolevel" / "expected.json").read_text())
RESIDUALS = json.loads((HERE / "reference" / "twolevel" / "residuals.json").read_text())["residuals"]
PUPILS = pd.read_csv(HERE / "data" / "pupils.csv")
FW, FB = "fw =~ y1 + y2 + y3 + y4", "fb =~ y1 + y2 + y3 + y4"


def levels(within, between):
    return f"level: 1\n{within}\nlevel: 2\n{between}"


def fitted(within=FW, between=FB, data=PUPILS, **options):
    return semkit.sem(levels(within, between), data, **{"cluster": "school"} | options)


def value(fit, lhs, op, rhs="", level=2, column="est", **others):
    table = fit.estimates()
    for name, wanted in {"op": op, "level": level, **others}.items():
        table = table[table[name] == wanted]
    return table[[{a, b} == {lhs, rhs} for a, b in zip(table["lhs"], table["rhs"], strict=True)]][
        column
    ].item()


def reference_fit(name):
    case = EXPECTED["lavaan"][name]
    options = {key.replace(".", "_"): x for key, x in dict(case["options"]).items()}
    return semkit.sem(case["model"], PUPILS, cluster="school", **options), case


@pytest.mark.parametrize("name", [name for name in EXPECTED["lavaan"] if name != "boundary"])
def test_agrees_with_lavaan(name):
    fit, case = reference_fit(name)

    def key(lhs, op, rhs, block):
        return (*(sorted([lhs, rhs]) if op == "~~" else (lhs, rhs)), op, block)

    table = fit.estimates()
    second_group = (table["group"] == "b") if fit.groups else 0
    table["block"] = table["level"].astype(float).fillna(0) + 2 * second_group
    rows = {key(r["lhs"], r["op"], r["rhs"], r["block"]): r for r in table.to_dict("records")}
    for expected in case["estimates"]:
        row = rows[key(*(expected[x] for x in ("lhs", "op", "rhs", "block")))]
        for column in {"est", "se", "std.all"} & expected.keys():
            assert row[column.replace(".", "_")] == pytest.approx(expected[column], abs=5e-4), expected
    measures = fit.fit_measures()
    for measure, expected in case["measures"].items():
        if measure != "fmin" and expected is not None:
            tolerance = {"abs": 1e-3} if "baseline" not in measure else {"rel": 1e-4}
            assert measures[measure.replace(".", "_")] == pytest.approx(expected, **tolerance), measure


def test_the_saturated_model_contains_the_model():
    """x1 and x2 have next to no variance between schools, so the free matrix of level 2 is improper."""
    improper, case = reference_fit("boundary")
    proper = semkit.sem(case["model"], PUPILS, cluster="school", bounds="pos.var")
    lavaan = case["measures"]["unrestricted.logl"]
    # lavaan's EM stops short of the boundary.
    assert 0 <= proper.fit_measures()["unrestricted_logl"] - lavaan < 0.1
    assert improper.fit_measures()["unrestricted_logl"] > lavaan + 1
    assert any("in level 2 is negative" in problem for problem in improper.problems)
    assert any("lies on the bound" in problem for problem in proper.problems)


def test_icc_scores_and_fit_by_level_agree_with_lavaan():
    fit, expected = fitted(), EXPECTED["scores"]
    assert fit.icc().to_dict() == pytest.approx(expected["icc"], abs=1e-4)
    assert fit.scores()["fw"][:20].tolist() == pytest.approx(expected["within"], abs=1e-4)
    by_school = fit.scores(level=2)
    assert by_school["fb"].tolist() == pytest.approx(expected["between"], abs=1e-4)
    assert fit.scores()["fb"].tolist() == by_school["fb"][PUPILS["school"]].tolist()
    assert list(fit.scores(level=1)) == ["fw"]
    table = fit.fit_by_level()[["chisq", "df", "baseline_chisq", "baseline_df"]]
    np.testing.assert_allclose(table, EXPECTED["by_level"], atol=1e-3)


@pytest.mark.parametrize("name", RESIDUALS)
def test_residuals_in_standard_errors_agree_with_lavaan(name):
    fit, _ = reference_fit(name)

    for level, expected in enumerate(RESIDUALS[name], start=1):
        names, se = expected["names"], np.array(expected["se"], float)
        raw, z, normalized = (
            np.column_stack([found.cov.loc[names, names], found.mean[names]])
            for found in (fit.residuals(kind, level=level) for kind in ("raw", "standardized", "normalized"))
        )
        np.testing.assert_allclose(normalized, expected["normalized"], atol=1e-4)
        np.testing.assert_allclose(raw[z != 0] / z[z != 0], se[z != 0], rtol=2e-3)
        # lavaan's estimates stop 10⁻⁵ short, which shows in z where the standard error is tiny.
        np.testing.assert_allclose((z - expected["standardized"]) * np.nan_to_num(se), 0, atol=5e-5)
        assert (np.abs(expected["standardized"])[z == 0] < 5e-5).all()


@pytest.mark.filterwarnings("ignore:.*draws are improper")
@pytest.mark.parametrize("name", ["covariates", "missing", "equal_loadings"])
def test_the_model_fits_the_transformed_clusters_exactly(name):
    fit, case = reference_fit(name)
    refitter = Refitter(fit._analysis, null_of(fit._analysis))

    assert refitter.refit(refitter.units.copies[None]).statistic.item() == pytest.approx(0, abs=1e-5)
    test = fit.bollen_stine(8, seed=1)
    assert (test.statistic, test.df) == pytest.approx(
        [case["measures"][x] for x in ("chisq", "df")], abs=1e-3
    )
    assert 0.5 < test.draws.mean() / test.df < 2


def test_fit_by_level_keeps_only_a_levels_own_restrictions():
    fit = fitted(
        "fw =~ y1 + a*y2 + a*y3 + c*y4; fw ~ x1",
        "fb =~ y1 + a*y2 + d*y3 + e*y4; fb ~ w1; half := d/2; half == e^2/4; c > e",
        estimator="MLR",
    )
    table = fit.fit_by_level()
    alone = fitted(
        "fw =~ y1 + a*y2 + a*y3 + y4; fw ~ x1",
        "y1 ~~ y2 + y3 + y4; y2 ~~ y3 + y4; y3 ~~ y4; y1 + y2 + y3 + y4 ~ w1",
        estimator="MLR",
    )
    assert table["df"].tolist() == [6, 6]
    columns = ["chisq", "chisq_scaled"]
    assert table.loc[1, columns].tolist() == pytest.approx(alone.fit_measures()[columns].tolist(), abs=1e-4)


def assert_is_lme4(fit, expected, fixed, terms):
    assert fit.fit_measures()["logl"] == pytest.approx(expected["logl"], abs=1e-5)
    assert [value(fit, *row) for row in fixed] == pytest.approx(expected["fixed"], rel=1e-4)
    cov = [[value(fit, a, "~~", b) for a in terms] for b in terms]
    np.testing.assert_allclose(cov, expected["cov"], rtol=1e-3)
    assert value(fit, terms[0], "~~", terms[0], 1) == pytest.approx(expected["residual"], rel=1e-4)


def test_a_curve_in_wide_and_in_long_form_is_lme4s_model():
    wide, expected = semkit.datasets.load("sleepstudy"), EXPECTED["lme4"]["sleep"]
    long = wide.melt("subject", var_name="day", value_name="y").assign(
        day=lambda x: x["day"].str[1].astype(int)
    )
    curve = semkit.growth(semkit.templates.latent_curve(list(wide)[1:], residuals="equal"), wide)
    fit = fitted('y ~ rv("s")*day', "y ~~ s", long, cluster="subject")

    assert curve.fit_measures()["logl"] == pytest.approx(expected["logl"], abs=1e-5)
    assert_is_lme4(fit, expected, [("y", "~1"), ("s", "~1")], ["y", "s"])
    scores = fit.scores(level=2, se=True)
    np.testing.assert_allclose(scores[["y", "s"]] - expected["fixed"], expected["effects"], atol=1e-3)
    np.testing.assert_allclose(scores[["y_se", "s_se"]], expected["effects_sd"], rtol=1e-4)


def test_two_slopes_and_a_cross_level_interaction_are_lme4s():
    data = PUPILS.dropna(subset="m1")
    fit = fitted('m1 ~ rv("s")*x1 + rv("t")*x2 + x3', "m1 + s ~ w1; m1 ~~ s + t; s ~~ t", data)
    fixed = [
        ("m1", "~1"),
        ("s", "~1"),
        ("m1", "~", "w1"),
        ("t", "~1"),
        ("m1", "~", "x3", 1),
        ("s", "~", "w1"),
    ]
    assert_is_lme4(fit, EXPECTED["lme4"]["pupils"], fixed, ["m1", "s", "t"])


HARD = (
    'fw =~ m1 + a*m2 + y3; fw ~ rv("s")*x1 + x3; y4 ~ fw + rv("t")*x2; y3 ~ rv("t")*x2',
    "fb =~ m1 + a*m2 + y3; s ~ fb; mz ~ fb + s; fb ~ w1",
)


@pytest.mark.parametrize(
    "model", [HARD, ("fw =~ m1 + a*m2 + y3; y4 ~ fw + x3", "fb =~ m1 + a*m2 + y3; mz ~ fb + x3")]
)
def test_derivatives_are_those_of_the_value(model):
    solution = fitted(*model, fixed_x=False)._analysis.solution
    objective, random = solution.objective, np.random.default_rng(1)
    point = objective(solution.point.theta * random.uniform(0.95, 1.05, len(solution.point.theta)))
    for step in 1e-5 * random.normal(size=(4, len(point.theta))) * (objective.structure.map.owners >= 0):
        up, down = objective(point.theta + step), objective(point.theta - step)
        assert point.gradient @ step == pytest.approx((up.value - down.value) / 2, rel=1e-6)
        np.testing.assert_allclose(point.hessian @ step, (up.gradient - down.gradient) / 2, atol=1e-10)
    (part,) = point.parts
    total = sum(posterior.scores().sum(0) for posterior in part.posteriors)
    np.testing.assert_allclose(part.wiring.jacobian @ total / len(PUPILS), point.gradient, atol=1e-12)


def test_likelihood_and_predictions_are_those_of_the_clusters_written_out():
    fit = fitted('m1 ~ rv("s")*x1; m2 ~ m1', "m1 ~~ s + m2; mz ~ s")

    def at(*row):
        return value(fit, *row)

    reach, path = np.array([1, at("m2", "~", "m1", 1)]), at("mz", "~", "s")
    within = at("m1", "~~", "m1", 1) * np.outer(reach, reach) + np.diag([0, at("m2", "~~", "m2", 1)])
    between = np.diag([at(x, "~~", x) for x in ("m1", "m2", "s", "mz")])
    between[0, 1:3] = between[1:3, 0] = at("m1", "~~", "m2"), at("m1", "~~", "s")
    means = [at(x, "~1") for x in ("m1", "m2", "s", "mz")]
    total, predicted = 0.0, fit.predict(outcomes="m2", se=True)
    for _, rows in PUPILS.groupby("school"):
        n = len(rows)
        design = np.column_stack([np.tile(np.eye(2), (n, 1)), np.kron(rows["x1"], reach), np.zeros(2 * n)])
        design = np.vstack([design, [0, 0, path, 1]])
        mean, cov = design @ means, design @ between @ design.T
        cov[:-1, :-1] += np.kron(np.eye(n), within)
        y = np.append(rows[["m1", "m2"]].to_numpy(), rows["mz"].iloc[0])
        if (seen := ~np.isnan(y)).any():
            total += stats.multivariate_normal.logpdf(y[seen], mean[seen], cov[np.ix_(seen, seen)])
        wanted = np.arange(2 * n + 1) % 2 == 1
        given = seen & ~wanted
        weights = np.linalg.solve(cov[np.ix_(given, given)], cov[np.ix_(given, wanted)]).T
        variances = np.diag(cov[np.ix_(wanted, wanted)] - weights @ cov[np.ix_(given, wanted)])
        expected = np.column_stack([mean[wanted] + weights @ (y - mean)[given], np.sqrt(variances)])
        np.testing.assert_allclose(predicted.loc[rows.index], expected, atol=1e-9)
    assert fit.fit_measures()["logl"] == pytest.approx(total, abs=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_order_units_and_batches_change_nothing(seed, monkeypatch):
    plain, random = fitted(*HARD, estimator="MLR"), np.random.default_rng(seed)
    monkeypatch.setattr(clusters, "_BUDGET", 2**19)
    data = PUPILS.sample(frac=1, random_state=seed).assign(school=lambda x: "s" + x["school"].astype(str))
    for name in ("mz", "w1", "x1", "x2", "x3"):
        data[name] *= 10 ** random.uniform(-4, 4)
    other = fitted(*HARD, data, estimator="MLR")
    assert len(other._analysis.solution.objective.groups[0].batches) > 1
    np.testing.assert_allclose(other.estimates()["z"], plain.estimates()["z"], atol=1e-4)
    np.testing.assert_allclose(other.scores()["fw"].sort_index(), plain.scores()["fw"], atol=1e-6)


def test_a_sandwich_does_not_depend_on_a_covariates_origin():
    raw, centred = (fitted(f"{FW}; fw ~ {x}", estimator="MLR").fit_measures() for x in ("x1", "c1"))
    assert raw["chisq_scaling_factor"] == pytest.approx(centred["chisq_scaling_factor"], abs=1e-3)


def test_equal_intercepts_free_the_latent_mean_of_level_2_only():
    metric = fitted(group="sector", group_equal="loadings")
    scalar = fitted(group="sector", group_equal=["loadings", "intercepts"])
    partial = fitted(
        group="sector", group_equal=["loadings", "intercepts"], group_partial=["y4 ~ 1", "fw =~ y2"]
    )
    assert [fit.fit_measures()["df"] for fit in (metric, scalar, partial)] == [14, 17, 15]
    assert [value(scalar, f, "~1", "", i, "se", group="b") > 0 for i, f in ((1, "fw"), (2, "fb"))] == [
        False,
        True,
    ]
    assert scalar.icc(group="b").tolist() == pytest.approx(
        fitted(data=PUPILS.query("sector == 'b'")).icc().tolist()
    )
    assert scalar.coverage(group="b", level=2).shape == (4, 4)


def test_tables_and_summary_go_by_level():
    fit = fitted(f"{FW}; fw ~ x1", f"{FB}; fb ~ w1")
    text = str(fit.summary())
    for words in ("Clusters (school)", "Intraclass correlations", "SRMR by level", "Regressions, level 2"):
        assert words in text
    assert fit.nobs == len(PUPILS)
    assert list(fit.implied(level=2).cov) == ["y1", "y2", "y3", "y4", "w1"]
    assert {"y1~~y1", "y1~~y1.l2"} <= set(fit.vcov())
    for level, name in ((1, "srmr_within"), (2, "srmr_between")):
        residuals = fit.residuals("cor", level=level).cov.to_numpy()
        assert np.sqrt((residuals[np.triu_indices(5)] ** 2).mean()) == pytest.approx(fit.fit_measures()[name])
    with pytest.raises(semkit.OptionError, match="pass level=1 or 2"):
        fit.implied()


def test_a_plain_random_intercept_has_no_problems():
    assert fitted("y1 ~ x1", "y1 ~~ y1").problems == []


def test_a_slope_needs_no_random_intercept():
    alone, held = fitted(SLOPE, "s ~~ s"), fitted(SLOPE, "y1 ~~ 0*y1")
    assert alone.fit_measures()["logl"] == pytest.approx(held.fit_measures()["logl"])


def test_levels_may_be_named_and_come_in_either_order():
    fit = semkit.sem(f"level: between\n{FB}\nlevel: within\n{FW}", PUPILS, cluster="school")
    pd.testing.assert_frame_equal(fit.estimates(), fitted().estimates())


def test_diagrams_show_levels_and_slopes():
    fit = fitted('y1 ~ rv("s")*x1', "y1 + s ~ w1", group="sector")
    titles = [f"Group: {group}, Level: {level}" for group in "ba" for level in (1, 2)]
    assert sorted(note.text for note in fit.diagram(caption=False).scene.notes) == sorted(titles)
    for source, choice in ((fit, {"group": "a"}), (fit.model, {})):
        (within,), (between,) = (source.diagram(level=i, **choice).scene.panels for i in (1, 2))
        assert [(e.link.text, e.link.fixed) for e in within.edges if e.link.source == "x1"] == [("s", False)]
        assert {node.name: node.shape for node in between.nodes}["s"] == "ellipse"
        assert not any({e.link.source, e.link.target} == {"y1", "s"} for e in between.edges)
    assert any("s ~~ y1" in problem for problem in fit.problems)
    with pytest.raises(semkit.OptionError, match="no group 'c'"):
        fit.diagram(group="c")
    with pytest.raises(semkit.OptionError, match="no latent class to choose"):
        fit.diagram(latent_class=1)


CENTRED = PUPILS.assign(x1=PUPILS["x1"] - PUPILS.groupby("school")["x1"].transform("mean"))
SLOPE = 'y1 ~ rv("s")*x1'


@pytest.mark.parametrize(
    ("within", "between", "options", "error", "words"),
    [
        ("y1 ~ x1", "y1 ~ x2", {}, "Data", "x2 is only under level: 2, but it varies .* in cluster 101"),
        ("y1 ~ w1", "y1 ~ w2", {}, "Data", "no variance within clusters in w1"),
        ("y1 ~ x1", "y1 ~ x1", {"data": CENTRED}, "Data", "no variance between clusters in x1"),
        (FW, FB, {"data": PUPILS.assign(school=PUPILS.index)}, "Data", "Every cluster has one row"),
        (FW, FB, {"data": PUPILS.assign(g=PUPILS.index % 2), "group": "g"}, "Data", "more than one group"),
        ('y1 ~ rv("s")*m1', "y1 ~~ s", {}, "Data", "m1 is missing in .* its slope is random"),
        (FW, FB, {"cluster": None}, "Option", "cluster="),
        (FW, FB, {"estimator": "GLS"}, "Option", "Choose ML, MLR or MLF"),
        (FW, FB, {"sampling_weights": "y4", "data": PUPILS.assign(y4=PUPILS.y4.abs())}, "Option", "weights"),
        (FW, FB, {"meanstructure": False}, "Option", "two levels need means"),
        (FW, FB, {"aux": "x1"}, "Option", "aux="),
        (SLOPE, "y1 ~~ s", {"information": "expected"}, "Option", "observed information"),
        (FW, "", {}, "Model", "under level: 1 and under level: 2"),
        (FW, "z ~ fw", {}, "Model", "fw is latent at one level"),
        ("y1 ~ x1", 'y1 ~ rv("s")*w1', {}, "Model", "regressions under level: 1"),
        (SLOPE, "y1 ~ x1", {}, "Model", "x1 cannot be split"),
        (f"{SLOPE}; x1 ~ x2", "y1 ~~ s", {}, "Model", "no path enters"),
        ('y1 ~ a*rv("s")*x1', "y1 ~~ s", {}, "Model", "no other modifier"),
        ('y1 ~ rv("x2")*x1 + x2', "y1 ~~ y1", {}, "Model", "also the name of the random slope"),
        ("y1 ~ data(x2)*x1", "y1 ~~ y1", {}, "Model", r"data\(\) cannot be"),
        (f"{FW}; y1 ~ 1", FB, {}, "Identification", r"y1 ~ 1 \(level 1\) and y1 ~ 1 \(level 2\)"),
        (FW, "fb =~ y1 + y2", {}, "Identification", r"fb =~ y2 \(level 2\)"),
        (f'{FW}; fw ~ rv("s")*x1; y1 + y2 + y3 + y4 ~ x1', FB, {}, "Identification", r"s ~ 1 \(level 2\)"),
        (SLOPE, "y1 ~~ s", {"data": PUPILS.assign(x1=PUPILS["x1"] + 2000)}, "Identification", "x1 are far"),
        (FW, FB, {"max_iter": 1}, "Convergence", "did not converge"),
    ],
)
def test_what_cannot_be_fitted_is_named(within, between, options, error, words):
    with pytest.raises(getattr(semkit, f"{error}Error"), match=words):
        fitted(within, between, **options)


def test_results_that_do_not_apply_are_refused():
    slopes, single = fitted(SLOPE, "y1 ~~ s"), semkit.cfa(FW, PUPILS)
    for call, words in (
        (slopes.fit_by_level, "no saturated model"),
        (lambda: slopes.residuals(level=1), "no saturated model"),
        (slopes.bollen_stine, "With random slopes there is no saturated model"),
        (slopes.plot_trajectories, "wide form"),
        (lambda: slopes.scores(method="bartlett"), "posterior means"),
        (single.icc, "need a two-level model"),
        (lambda: single.scores(level=2), "has no levels"),
    ):
        with pytest.raises(semkit.SemkitError, match=words):
            call()


def test_few_clusters_are_noted_and_still_have_a_saturated_model():
    fit = fitted(FW, "y1 ~~ y1; y2 ~~ y2; y3 ~~ y3; y4 ~~ y4", PUPILS.query("school < 106"))
    assert fit.fit_measures()["chisq"] > 0
    assert any("rests on 5 clusters" in problem for problem in fit.problems)


def test_a_likelihood_without_a_maximum_is_bounded_as_in_lme4():
    """One large cluster, and means that are too alike. At a variance of zero the rows are independent."""
    school = PUPILS["school"].clip(lower=106)
    noise = PUPILS["x2"] - 0.9 * PUPILS["x2"].groupby(school).transform("mean")
    fit = fitted("e ~~ e", "e ~~ e", PUPILS.assign(e=noise, school=school))
    assert value(fit, "e", "~~", "e") == 0
    assert fit.fit_measures()["logl"] == pytest.approx(stats.norm.logpdf(noise, *stats.norm.fit(noise)).sum())
    assert any("bounded at zero" in problem for problem in fit.problems)
