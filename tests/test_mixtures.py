"""Mixtures: against poLCA and mclust, against likelihoods written out by brute force, and their hazards."""

import numpy as np
import pandas as pd
import pytest
from linked_models import fitted, rows
from scipy import special, stats
from test_links import EXPECTED, GRID, HERE, WEIGHTS, column, cumulative, logl, normal

import semkit
from semkit import ConvergenceError, IdentificationError, ModelError, OptionError

PENGUINS, CARCINOMA, CHEATING = (
    pd.read_csv(HERE / "data" / f"{name}.csv") for name in ("penguins", "carcinoma", "cheating")
)
NEUROTICISM = semkit.datasets.load("bfi")[["N1", "N2", "N3", "N4", "N5"]].dropna()


def by_class(fit, kind="est"):
    return [
        {f"{row.lhs} {row.op} {row.rhs}": getattr(row, kind) for row in own.itertuples()}
        for _, own in fit.estimates().groupby("latent_class")
    ]


@pytest.mark.parametrize(
    ("name", "variances", "covariances"),
    [
        ("EEI", "equal", "zero"),
        ("VVI", "varying", "zero"),
        ("EEE", "equal", "equal"),
        ("VVV", "varying", "varying"),
    ],
)
def test_profiles_match_mclust(name, variances, covariances):
    fit, expected = (
        semkit.lpa(PENGUINS, classes=3, variances=variances, covariances=covariances),
        EXPECTED[name],
    )

    assert logl(fit) == pytest.approx(expected["logl"], abs=1e-4)
    np.testing.assert_allclose(fit.class_shares(), expected["shares"], atol=1e-4)
    np.testing.assert_allclose(
        [[at[f"{y} ~1 "] for y in PENGUINS] for at in by_class(fit)], expected["means"], rtol=1e-4
    )


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("carcinoma", CARCINOMA, {"classes": 3}),
        ("cheating", CHEATING.dropna(), {"classes": 2, "covariates": "gpa"}),
    ],
)
def test_classes_match_polca(name, data, options):
    fit, expected = semkit.lca(data, **options), EXPECTED[name]
    first = fit.item_probabilities().query("category == 1").probability.to_numpy()

    assert (logl(fit), fit.fit_measures()["npar"]) == pytest.approx(
        (expected["logl"], expected["npar"]), abs=1e-4
    )
    np.testing.assert_allclose(fit.class_shares(), expected["shares"], atol=1e-4)
    np.testing.assert_allclose(first, np.ravel(expected["first"]), atol=1e-4)
    np.testing.assert_allclose(fit.posterior().iloc[[0, 59, 117]], expected["posterior"], atol=1e-4)


def on_a_factor(classes):
    """Return each class's joint density with the rows, (2, n)."""
    result = []
    for number, at in enumerate(classes):
        f = at["f ~~ f"] ** 0.5 * GRID
        logit = at["class[2] ~1 "] + at["class[2] ~ f"] * f + at["class[2] ~ w"] * column("w")
        density = special.expit(logit if number else -logit) * normal(at, "v1", 0)
        density = density * cumulative(at, "u1", 0) * cumulative(at, "u2", 0)
        for y in ("y1", "y2_", "y3"):
            density = density * normal(at, y, at[f"f =~ {y}"] * f)
        result.append(density @ WEIGHTS)
    return np.array(result)


def growth_classes(classes):
    result = []
    for number, at in enumerate(classes):
        i = at["i ~1 "] + at["i ~ x"] * column("x") + at["i ~~ i"] ** 0.5 * GRID
        waves = [normal(at, y, i + time * at["s ~1 "]) for time, y in enumerate(("s1", "s2_", "s3"))]
        result.append(special.expit(at["class[2] ~1 "] * (1 if number else -1)) * np.prod(waves, 0) @ WEIGHTS)
    return np.array(result)


@pytest.mark.parametrize(
    ("name", "model"), [("classes on a factor", on_a_factor), ("growth classes", growth_classes)]
)
def test_likelihood_posterior_and_entropy_are_those_of_the_equations(name, model):
    fit = fitted(name)
    joint = model(by_class(fit))
    posterior = (joint / joint.sum(0)).T

    assert logl(fit) == pytest.approx(np.log(joint.sum(0)).sum(), abs=1e-3)
    np.testing.assert_allclose(fit.posterior(), posterior, atol=1e-4)
    assert fit.fit_measures()["entropy"] == pytest.approx(
        1 - stats.entropy(posterior, base=2, axis=1).mean(), abs=1e-4
    )
    assert (fit.classify() == posterior.argmax(1) + 1).all()
    np.testing.assert_allclose(
        fit.classification_table(), [posterior[posterior.argmax(1) == k].mean(0) for k in (0, 1)], atol=1e-4
    )


def test_simulated_parameters_are_recovered():
    """The membership depends on a factor and a covariate, and class 2 has its own path and variance."""
    random, n = np.random.default_rng(3), 3000
    f, x, noise = random.normal(size=n), random.normal(size=n), random.normal(size=(5, n))
    second = random.random(n) < special.expit(-0.8 + 1.2 * f + 0.5 * x)
    data = {f"y{i}": f + 0.7 * noise[i] for i in range(3)}
    data |= {
        "x": x,
        "v": 3 * second + noise[3],
        "z": np.where(second, 2 + 0.8 * x + 1.5 * noise[4], noise[4]),
    }
    model = "f =~ y0 + y1 + y2; v + z ~ 1; class ~ f + x\nclass: 2\nz ~ x; z ~~ z"
    fit = semkit.sem(model, pd.DataFrame(data), classes=2, starts=6)
    truth = [
        {
            "class[2] ~1 ": -0.8,
            "class[2] ~ f": 1.2,
            "class[2] ~ x": 0.5,
            "f ~~ f": 1,
            "v ~1 ": 0,
            "z ~~ z": 1,
        },
        {"v ~1 ": 3, "z ~1 ": 2, "z ~ x": 0.8, "z ~~ z": 2.25},
    ]

    for wanted, est, se in zip(truth, by_class(fit), by_class(fit, "se"), strict=True):
        assert max(abs(est[key] - value) / se[key] for key, value in wanted.items()) < 3
        assert max(se[key] for key in wanted) < 0.15
    assert "z ~ x" not in by_class(fit)[0]


def test_class_one_sets_the_origin_and_the_unit_of_a_factor():
    free = ["means", "lv.variances"]
    first, second = by_class(semkit.cfa("f =~ v1 + v2 + v3", rows(), classes=2, class_free=free, std_lv=True))
    marked = semkit.cfa("f =~ v1 + v2 + v3; v1 ~ 0*1", rows(), classes=2, class_free=free)

    assert (first["f ~1 "], first["f ~~ f"]) == (0, 1)
    assert first["f =~ v2"] == second["f =~ v2"]
    assert by_class(marked)[0]["f ~1 "] == pytest.approx(first["v1 ~1 "], abs=1e-3)


@pytest.mark.parametrize(
    ("data", "parameters", "loglik"),
    [(NEUROTICISM, 51, -21843.07), (1 + (NEUROTICISM > 3), 11, -7995.90)],  # poLCA's
)
def test_only_categories_that_occur_count(data, parameters, loglik):
    measures = semkit.lca(10 * data, classes=2, starts=10).fit_measures()

    assert (measures["npar"], measures["logl"]) == pytest.approx((parameters, loglik), abs=0.01)


def test_the_seed_changes_neither_the_maximum_nor_the_order():
    scores = semkit.datasets.load("holzinger1939")[[f"x{i}" for i in range(1, 10)]]
    first, second = (semkit.lpa(scores, classes=4, variances="varying", seed=seed) for seed in (0, 1))

    assert logl(first) > -3773.56  # The best of 30 starts of StepMix
    assert first.class_shares().is_monotonic_decreasing
    np.testing.assert_allclose(first.posterior(), second.posterior(), atol=1e-3)
    assert "Reached the best" in first.summary()


def test_labels_that_tell_classes_apart_keep_their_order():
    fit = semkit.sem("v1 ~ c(a, b)*1; v2 + v3 ~ 1; a > b; gap := a - b", rows(), classes=2, starts=10)

    assert fit.estimates().set_index("lhs").est["gap"] == pytest.approx(2.5, abs=0.3)


def test_constraints_choose_the_order_of_several_classes():
    model = "bill_len ~ c(a, b, c)*1; bill_dep + flipper_len + body_mass ~ 1; b > a; c > b"
    ordered = semkit.sem(model, PENGUINS, classes=3, starts=10)

    assert logl(ordered) == pytest.approx(EXPECTED["EEI"]["logl"], abs=1e-3)


def test_new_rows_are_classified_as_the_fitted_ones():
    fit, data = fitted("classes"), rows()
    lacking = data.head(2).assign(w=[np.nan, 1], u1=np.nan, u2=np.nan, u3_=np.nan, v1=np.nan, v2_=np.nan)
    at = by_class(fit)[0]

    pd.testing.assert_frame_equal(fit.posterior(data.iloc[[7, 3]]), fit.posterior().iloc[[7, 3]])
    np.testing.assert_allclose(
        fit.posterior(lacking)[2], [np.nan, special.expit(at["class[2] ~1 "] + at["class[2] ~ w"])]
    )


def test_probabilities_of_zero_are_held_and_named():
    fit = semkit.lca(CARCINOMA, classes=3)

    assert "a in class 1" in fit.problems[0]
    assert by_class(fit, "se")[0]["a[2] ~1 "] == 0


def test_a_spike_on_tied_values_is_rejected():
    values = np.append(np.random.default_rng(0).normal(size=150) + np.repeat([0, 4], 75), [9.0] * 3)
    fit = semkit.lpa(pd.DataFrame({"y": values}), classes=2, variances="varying")

    assert min(at["y ~~ y"] for at in by_class(fit)) > 0.3
    with pytest.raises(ConvergenceError, match="single value"):
        semkit.lpa(rows()[["b1", "b2"]], classes=2, variances="varying", starts=6)


def test_duplicate_classes_are_named():
    counts = pd.DataFrame({"y": np.random.default_rng(0).binomial(6, 0.5, 300)})  # Narrower than one Poisson

    with pytest.raises(IdentificationError, match="Classes 1 and 2 are duplicates"):
        semkit.sem("y ~ 1", counts, classes=2, family={"y": "poisson"})


@pytest.mark.parametrize(
    ("model", "options", "error", "words"),
    [
        (
            "u1 + u2 + u3 | t1",
            {"classes": 3, "ordered": True},
            IdentificationError,
            "11 free parameters for 7 free cells",
        ),
        ("v1 ~ 1", {"classes": 2, "class_free": []}, OptionError, "No parameter differs"),
        ("v1 ~ 1", {"classes": 2, "group": "site"}, OptionError, "class ~ x"),
        ("v1 ~ 1", {"classes": 2, "estimator": "WLSMV"}, OptionError, "needs a likelihood"),
        ("v1 ~ 1", {"starts": 5}, OptionError, "Pass classes="),
        ("v1 ~ 1\nclass: 3\nv1 ~~ v1", {"classes": 2}, ModelError, "block for class 3"),
        ("v1 ~ c(0, 1, 2)*1", {"classes": 2}, ModelError, "3 values"),
        ("v1 ~ class", {"classes": 2}, ModelError, "membership"),
        (
            "f =~ y1 + y2 + y3; v1 ~ 1; class ~ f\nclass: 2\nf ~~ f",
            {"classes": 2},
            ModelError,
            "comes before",
        ),
    ],
)
def test_refusals(model, options, error, words):
    with pytest.raises(error, match=words):
        semkit.sem(model, rows(), **options)


def test_a_covariate_far_from_zero_changes_only_the_intercept():
    fit = semkit.lca(CHEATING.dropna().assign(gpa=CHEATING.gpa + 2000), classes=2, covariates="gpa")
    near, far = (
        semkit.sem("v1 + v2 + v3 ~ 1; class ~ y1", rows().assign(y1=rows().y1 + shift), classes=2, starts=8)
        for shift in (-5, 2000)
    )

    assert logl(fit) == pytest.approx(EXPECTED["cheating"]["logl"], abs=1e-4)
    assert logl(far) == pytest.approx(logl(near), abs=1e-4)
    assert not far.problems


@pytest.mark.parametrize("coding", [True, "intercepts"])
def test_effect_coding_leaves_every_class_its_mean(coding):
    marked, coded = (
        semkit.cfa("f =~ v1 + v2 + v3 + s1", rows(), classes=2, starts=8, effect_coding=each)
        for each in (False, coding)
    )

    assert coded.fit_measures()["npar"] == marked.fit_measures()["npar"]
    assert logl(coded) == pytest.approx(logl(marked), abs=1e-4)


def test_classes_of_nearly_one_size_are_in_order():
    model = "i =~ 1*y1 + 1*y2 + 1*y3 + 1*y4; s =~ 0*y1 + 1*y2 + 2*y3 + 3*y4; i ~~ 0*i + 0*s; s ~~ 0*s"

    shares = semkit.growth(model, HERE / "data" / "trajectories.csv", classes=3).class_shares()

    assert shares.is_monotonic_decreasing
    assert shares.iloc[0] - shares.iloc[1] < 0.005
