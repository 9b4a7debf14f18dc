"""Choosing the number of classes, checking their fit, and showing them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from class_data import ITEMS
from scipy import optimize, special

import semkit
from semkit.marginal.fitted.frozen import Frozen
from semkit.mixture.ratio_test import sequential
from semkit.mixture.replay import null_draw

HERE = Path(__file__).parent
DATA = pd.read_csv(HERE / "data" / "three_classes.csv")
POLCA = pd.read_csv(HERE / "reference" / "class_tools" / "polca.csv", index_col="classes")
CURVE = "i =~ 1*t1 + 1*t2 + 1*t3 + 1*t4\ns =~ 0*t1 + 1*t2 + 2*t3 + 3*t4\n"
WAVES = ["t1", "t2", "t3", "t4"]
GROWTH = semkit.datasets.load("growth")


@pytest.fixture(scope="module")
def compared():
    return semkit.compare_classes(semkit.lca, DATA[[*ITEMS, "kind"]], classes=3, draws=0)


@pytest.fixture(scope="module")
def curves():
    return semkit.growth(CURVE + "i + s ~ x1\nclass ~ x1", GROWTH, classes=2)


def test_table_matches_polca(compared):
    columns = ["logl", "npar", "aic", "bic", "smallest"]

    np.testing.assert_allclose(compared.table[columns].astype(float), POLCA[columns], atol=1e-4)
    assert compared.table["pvalue"].isna().all()
    np.testing.assert_allclose(compared.plot().axes[0].lines[2].get_ydata(), POLCA["bic"])


@pytest.mark.parametrize("classes", [1, 2, 3])
def test_pattern_statistics_and_residuals_match_polca(compared, classes):
    fit, expected, columns = compared.fits[classes], POLCA.loc[classes], ["g2", "x2", "pattern_df"]
    pair = fit.bivariate_residuals().set_index(["lhs", "rhs"]).loc["u1", "kind"]

    np.testing.assert_allclose(fit.fit_measures()[columns], expected[columns].astype(float), rtol=1e-5)
    assert pair["bvr"] * pair["df"] == pytest.approx(expected["pair_x2"], abs=1e-3)
    assert "The table is sparse" in fit.summary()


def test_a_year_of_birth_finds_the_classes_that_a_centred_covariate_does():
    centred, far = (
        semkit.lca(DATA.assign(x=x), items=ITEMS, covariates="x", classes=3, starts=8)
        for x in (DATA["x"], 10 * DATA["x"] + 1980)
    )

    assert far.fit_measures()["logl"] == pytest.approx(centred.fit_measures()["logl"], abs=1e-4)


def test_with_gaps_g2_is_against_the_unrestricted_likelihood():
    data = DATA[ITEMS[:4]].astype(float)
    data.loc[(data["u1"] == 1) & (data.index % 3 == 0), "u2"] = data.loc[::7, "u4"] = np.nan
    cells, values = np.indices((2,) * 4).reshape(4, -1).T, data.to_numpy()[:, None]
    fits = ((values == cells) | np.isnan(values)).all(-1)
    best = optimize.minimize(lambda logits: -np.log(fits @ special.softmax(logits)).sum(), np.zeros(16))
    fit = semkit.lca(data, classes=2)

    test = fit.pattern_test()

    assert test.g2.statistic == pytest.approx(2 * (-best.fun - fit.fit_measures()["logl"]), abs=1e-3)
    assert test.x2.statistic == pytest.approx(test.g2.statistic, rel=0.15)
    assert test.g2.df == 6


def test_frequencies_count_and_sampling_weights_leave_no_pvalue():
    patterns = DATA.value_counts(ITEMS).reset_index()
    plain = semkit.lca(DATA[ITEMS], classes=2).pattern_test()
    weighted = semkit.lca(DATA[ITEMS].assign(w=1 + DATA.index % 2), classes=2, sampling_weights="w")

    assert semkit.lca(patterns, classes=2, frequency="count").pattern_test().x2.statistic == pytest.approx(
        plain.x2.statistic, rel=1e-5
    )
    assert np.isnan(weighted.pattern_test().g2.pvalue)


def test_residuals_of_one_class_are_the_classical_statistics():
    fit = semkit.lca(DATA[["kind", "x", "y"]], classes=1, family={"x": "normal", "y": "normal"})
    found, r = fit.bivariate_residuals().set_index(["lhs", "rhs"]), DATA["x"].corr(DATA["y"])
    explained = DATA.groupby("kind")["y"].transform("mean").var() / DATA["y"].var()

    assert found.loc["x", "y"].tolist() == pytest.approx([len(DATA) * r**2, 1, r], rel=1e-4)
    assert found.loc["kind", "y"]["bvr"] == pytest.approx(len(DATA) * explained / 2, rel=1e-4)
    with pytest.raises(semkit.ModelError, match="no categorical items: x and y"):
        fit.pattern_test()


def test_free_covariances_leave_no_residuals():
    fit = semkit.lpa(GROWTH[WAVES], classes=2, covariances="equal")

    assert fit.bivariate_residuals()["bvr"].max() < 1e-5
    assert re.search(r"Variances +equal across classes\n +Covariances +equal across classes", fit.summary())


def test_bootstrap_finds_a_true_class_and_repeats_by_seed():
    first, again, other = (
        semkit.compare_classes(semkit.lca, DATA[ITEMS[2:]], classes=2, draws=draws, starts=4, seed=seed)
        for draws, seed in ((9, 1), (2, 1), (2, 2))
    )

    assert first.table.loc[2, ["pvalue", "draws", "failed"]].tolist() == [0.1, 9, 0]
    assert "For classes=2 no draw reached" in first.summary()
    assert 2 < first.draws[2].mean() < 12  # Five more parameters
    np.testing.assert_array_equal(first.draws[2][:2], again.draws[2])
    assert not np.allclose(again.draws[2], other.draws[2])


def test_sequential_pvalues_count_only_sound_draws():
    stopped = sequential(5.0, np.array([9.0, 1.0, np.nan] * 12))

    assert (len(stopped.draws), stopped.failed, stopped.pvalue) == (28, 9, 10 / 19)
    assert sequential(5.0, np.array([9.0, 1.0, 1.0, np.nan])).pvalue == 2 / 4
    assert np.isnan(sequential(5.0, np.array([1.0, np.nan, np.nan])).pvalue)


def test_a_draw_keeps_covariates_and_gaps_and_follows_the_fit():
    data = DATA.assign(u1=DATA["u1"].mask(DATA["x"] > 1), n=20)
    fit = semkit.lca(data, items=ITEMS, covariates="x", classes=3, frequency="n")._analysis
    copies = data.loc[data.index.repeat(20)].reset_index()

    model = Frozen(fit.solution.structure, fit.state.values, fit.families, fit.sample)
    draw = pd.DataFrame(null_draw(model, np.random.default_rng(0)))

    assert draw["x"].equals(copies["x"])
    assert draw["u1"].isna().equals(copies["u1"].isna())
    np.testing.assert_allclose(draw[ITEMS].mean(), data[ITEMS].mean(), atol=0.02)
    np.testing.assert_allclose(draw.corr(), data[draw.columns].corr(), atol=0.12)


def test_a_count_that_cannot_be_fitted_is_a_row():
    with pytest.warns(semkit.SemkitWarning, match="classes=3"):
        found = semkit.compare_classes(semkit.lca, DATA[["u1", "u4", "u5"]], classes=3, draws=0)

    assert list(found.fits) == [1, 2]
    assert "11 free parameters for 7 free cells" in found.table.loc[3, "note"]
    assert "3 classes: Not fitted" in found.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": 0}, "most classes to try"),
        ({"classes": 2, "draws": 1.5}, "whole number"),
        ({"classes": 2, "draws": 9, "sampling_weights": "x"}, "independent rows"),
        ({"classes": 2, "items": ["u1", "u7"]}, "u7"),
    ],
)
def test_bad_input_is_an_error_and_no_row(options, message):
    with pytest.raises(semkit.SemkitError, match=message):
        semkit.compare_classes(semkit.lca, DATA, **options)


def test_summary_shows_probabilities_side_by_side(compared):
    fit = compared.fits[3]
    chances = fit.item_probabilities().query("item == 'kind' and category == 'b'")
    cells = " +".join(rf"{row.probability:.3f} \({row.se:.3f}\)" for row in chances.itertuples())

    assert re.search(rf"\n +b +{cells}\n", fit.summary())
    assert "Intercepts" not in fit.summary()
    assert "class[" not in fit.summary()


def test_summary_does_not_pass_a_log_rate_off_as_a_mean():
    counts = DATA[ITEMS].sum(axis=1).to_frame("k")
    text = semkit.lca(counts, classes=1, family={"k": "poisson"}).summary()

    assert re.search(rf"k \(log rate\) +{np.log(counts['k'].mean()):.3f} ", text)


def test_summary_shows_membership_and_shared_parameters_once(curves):
    text = curves.summary()
    slope = curves.estimates().query("lhs == 'class[2]' and op == '~'").iloc[0]

    assert re.search(rf"x1 +{slope.est:.3f} +{slope.se:.3f} +\S+ +{np.exp(slope.est):.3f} ", text)
    assert text.count("(intercept)") == text.count("i =~") == text.count(".t1 ") == 1
    assert text.count("Intercepts, class") == 2


def test_trajectories_are_at_each_class_s_covariates(curves):
    estimates, posterior = curves.estimates(), curves.posterior()
    lines = curves.plot_trajectories(individuals=0).axes[0].lines

    for k, (curve, points) in enumerate(zip(lines[::2], lines[1::2], strict=True), start=1):
        own = estimates[estimates["latent_class"] == k].set_index(["lhs", "op"])["est"].sort_index()
        means = GROWTH.T @ posterior[k] / posterior[k].sum()
        i, s = (own[f, "~1"].item() + own[f, "~"].item() * means["x1"] for f in "is")
        np.testing.assert_allclose(curve.get_ydata(), i + s * curve.get_xdata(), atol=1e-8)
        np.testing.assert_allclose(points.get_ydata(), means[WAVES])


def test_profiles_show_probabilities_and_means():
    fit = semkit.lca(DATA.drop(columns="x"), classes=3, family={"y": "normal"})
    chances = fit.item_probabilities().query("latent_class == 2")
    mean = fit.estimates().query("lhs == 'y' and op == '~1' and latent_class == 2")["est"]

    binary, normal, _, stacks, _ = fit.plot_profiles().axes

    np.testing.assert_allclose(binary.lines[1].get_ydata(), chances.query("category == 1")["probability"])
    np.testing.assert_allclose(normal.lines[1].get_ydata(), mean)
    np.testing.assert_allclose(
        [bar.get_width() for bar in stacks.patches], chances.query("item == 'kind'")["probability"]
    )


def test_report_describes_and_draws_the_classes(curves, tmp_path):
    curves.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")

    assert 'alt="Mean Trajectories of the Classes"' in page
    assert "Membership was regressed on x1" in page
    assert "nominal response model" not in page
