"""The three-step methods, against StepMix, a likelihood written out, and refits of all three steps."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from class_data import ITEMS, KINDS, LOGITS, MEANS, three_classes
from scipy import optimize, special, stats

import semkit

HERE = Path(__file__).parent
DATA = pd.read_csv(HERE / "data" / "three_classes.csv")
STEPMIX = json.loads((HERE / "reference" / "class_tools" / "stepmix.json").read_text())
TRUTH = {"x": LOGITS[1:].ravel(), "y": MEANS, "kind": KINDS.ravel()}
CASES = [(method, name) for method in ("ml", "bch") for name in TRUTH]


def fitted(data, **options):
    return semkit.lca(data, items=ITEMS, classes=3, starts=8, **options)


def related(fit, method, name, data=None):
    return (fit.class_covariates if name == "x" else fit.class_outcomes)(name, data, method=method)


@pytest.fixture(scope="module")
def fit():
    return fitted(DATA)


@pytest.mark.parametrize(("method", "name"), [case for case in CASES if case != ("ml", "y")])
def test_estimates_match_stepmix(fit, method, name):
    np.testing.assert_allclose(
        related(fit, method, name).estimates["est"], STEPMIX[f"{method} {name}"], atol=1e-3
    )


def test_ml_maximises_the_likelihood_of_the_assigned_classes(fit):
    posterior, assigned = fit.posterior().to_numpy(), fit.classify().to_numpy(int) - 1
    errors = posterior.T @ np.eye(3)[assigned] / posterior.sum(0)[:, None]

    def by_covariate(theta):
        logits = np.c_[np.ones(len(DATA)), DATA["x"]] @ np.c_[[0, 0], theta.reshape(2, 2).T]
        return -np.log((special.softmax(logits, 1) * errors.T[assigned]).sum(1)).sum()

    def by_outcome(theta):
        density = stats.norm.pdf(DATA[["y"]], theta[:3], np.exp(theta[3]))
        return -np.log((special.softmax([0, *theta[4:]]) * density * errors.T[assigned]).sum(1)).sum()

    covariates, outcome = fit.class_covariates("x"), fit.class_outcomes("y", method="ml", variances="equal")

    np.testing.assert_allclose(covariates.errors, errors, atol=1e-10)
    np.testing.assert_allclose(
        covariates.estimates["est"], optimize.minimize(by_covariate, np.zeros(4)).x, atol=1e-4
    )
    np.testing.assert_allclose(
        outcome.estimates["est"], optimize.minimize(by_outcome, np.zeros(6)).x[:3], atol=1e-4
    )


def test_ml_means_differ_from_stepmix_only_by_estimating_the_shares(fit):
    found = fit.class_outcomes("y", method="ml")
    errors = found.errors.to_numpy().T[fit.classify().to_numpy(int) - 1]

    def misfit(theta, held):
        shares = fit.class_shares().to_numpy() if held else special.softmax([0, *theta[6:]])
        return -np.log(
            (shares * errors * stats.norm.pdf(DATA[["y"]], theta[:3], np.exp(theta[3:6]))).sum(1)
        ).sum()

    held, free = (optimize.minimize(misfit, np.zeros(8), (held,)).x[:3] for held in (True, False))

    np.testing.assert_allclose(held, STEPMIX["ml y"], atol=1e-4)
    np.testing.assert_allclose(found.estimates["est"], free, atol=1e-4)


def test_classes_that_are_certain_are_plain_groups():
    random, classes = np.random.default_rng(0), np.repeat([0, 1, 2], [150, 100, 50])
    data = pd.DataFrame(random.normal(size=(300, 3)) + 15 * np.eye(3)[classes], columns=list("abc"))
    outside = pd.DataFrame({"z": random.normal(classes), "q": (random.random(300) < 0.5) & (classes == 0)})
    fit, groups = semkit.lpa(data, classes=3), outside.groupby(classes)["z"]

    for method in ("ml", "bch"):
        found = fit.class_outcomes(["z", "q"], outside, method=method)
        np.testing.assert_allclose(
            found.estimates[["est", "se"]][:3].T, [groups.mean(), groups.sem(ddof=0)], atol=1e-4
        )
        assert found.pairwise["df"].tolist() == [1, 1, 1, 1, 1, 0]
    with pytest.raises(semkit.ConvergenceError, match="third step for q: The BCH regression has no maximum"):
        fit.class_covariates("q", outside, method="bch")
    with pytest.warns(semkit.SemkitWarning, match="predicted perfectly"):
        fit.class_covariates("q", outside)


def test_errors_are_those_of_repeating_all_three_steps():
    """With two clusters, a standard error is the slope of the estimate in one cluster's weight."""
    data = DATA.assign(half=np.arange(len(DATA)) % 2)
    with pytest.warns(semkit.SemkitWarning, match="only 2 clusters"):
        clustered = fitted(data, cluster="half")
    up, down = (
        fitted(data.assign(w=1 + step * (2 * data["half"] - 1)), sampling_weights="w")
        for step in (0.02, -0.02)
    )
    assert up.classify().equals(down.classify())

    for case in CASES:
        slope = (related(up, *case).estimates["est"] - related(down, *case).estimates["est"]) / 0.04
        np.testing.assert_allclose(
            related(clustered, *case).estimates["se"], slope.abs(), rtol=0.01, atol=3e-4
        )


def test_simulated_parameters_are_recovered():
    fit = fitted(three_classes(8000, seed=2))

    for method, name in CASES:
        found = related(fit, method, name).estimates
        assert (np.abs(found["est"] - TRUTH[name]) < 3.5 * found["se"]).all()
        assert found["se"].max() < 0.07


def test_frequencies_stand_for_copies():
    data = DATA.assign(n=np.arange(len(DATA)) % 3)
    counted, copied = fitted(data, frequency="n"), fitted(data.loc[data.index.repeat(data["n"])])

    for case in [("ml", "x"), ("bch", "kind")]:
        for table in ("estimates", "tests"):
            one, other = (getattr(related(fit, *case), table) for fit in (counted, copied))
            pd.testing.assert_frame_equal(one, other, rtol=1e-3)


def test_tests_compare_the_classes(fit):
    logits, kinds = fit.class_covariates(["x", "kind"]), fit.class_outcomes("kind")
    slopes = logits.estimates.query("variable == 'x'")
    pairs = logits.pairwise.query("variable == 'x'")

    assert logits.estimates["category"].tolist() == [None, None, "b", "c"] * 2
    assert logits.tests["df"].tolist() == [2, 4]
    assert kinds.pairwise["df"].tolist() == [2, 2, 2]
    np.testing.assert_allclose(pairs["statistic"][:2], slopes["z"] ** 2)
    assert pairs["difference"].iloc[2] == pytest.approx(slopes["est"].diff().iloc[1])
    assert logits.tests.loc["x", "statistic"] >= pairs["statistic"].max()
    assert "Class 3 against 2" in logits.summary()


def test_rows_are_matched_by_label_and_gaps_are_counted():
    data = DATA.set_axis([f"r{i}" for i in DATA.index]).astype(dict.fromkeys(ITEMS, float))
    data.iloc[:5, :6] = data.iloc[5:40, 0] = np.nan
    data.loc[data.index[::10], "y"] = np.nan
    apart, together = fitted(data[ITEMS]), fitted(data.iloc[5:])

    found = apart.class_outcomes(["y", "x"], data.sample(frac=1, random_state=0))

    pd.testing.assert_frame_equal(found.estimates, together.class_outcomes(["y", "x"]).estimates, rtol=1e-4)
    assert found.tests[["nobs", "missing"]].to_numpy().tolist() == [[536, 59], [595, 0]]


def test_an_outcome_that_redraws_the_classes_is_named(fit):
    with pytest.warns(semkit.SemkitWarning, match="skewed: the means are far from those of BCH"):
        fit.class_outcomes(
            "skewed", DATA.assign(skewed=np.random.default_rng(0).lognormal(0, 1.2, 600)), method="ml"
        )


def test_assignments_that_say_almost_nothing_are_explained():
    data = semkit.datasets.load("growth").eval("high = c3 > 0")
    fit = semkit.sem("t4 ~ t1", data, class_free=["means", "regressions"], classes=2, starts=6)

    with pytest.raises(semkit.ConvergenceError, match="All estimates run away"):
        fit.class_covariates(["x2", "high", "c1"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.class_outcomes("u1"), "itself uses u1"),
        (lambda fit: fit.class_outcomes("kinds"), "Did you mean 'kind'"),
        (lambda fit: fit.class_outcomes([]), "one or more names"),
        (lambda fit: fit.class_outcomes("y", DATA[10:]), "lacks the fitted rows with index 0"),
        (lambda fit: fit.class_outcomes("y", DATA.assign(y=np.nan)), "y does not vary"),
        (lambda fit: fit.class_outcomes("y", variances="equal"), "BCH assumes nothing"),
        (lambda fit: fit.class_outcomes("y", categorical="y"), "the limit is 30"),
        (lambda fit: fit.class_covariates(["x", "z"], DATA.assign(z=2 * DATA["x"])), "x and z"),
        (lambda _: fitted(DATA, covariates="x").class_outcomes("y"), "already depend on x"),
        (lambda _: semkit.lca(DATA[ITEMS], classes=1).class_outcomes("y"), "only one class"),
    ],
)
def test_bad_input_is_explained(fit, call, message):
    with pytest.raises(semkit.SemkitError, match=message):
        call(fit)
