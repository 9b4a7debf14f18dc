"""Residuals of the families in which each row has its own implied moments."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pattern_tables import by_name, chain, two_factors

import semkit

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "reference" / "score_tests" / "expected.json").read_text())["residuals"]
TESTS = pd.read_csv(HERE / "data" / "holzinger1939_ordinal.csv")
TESTS = TESTS.assign(age=TESTS["ageyr"] - 13, n=TESTS["x6"].round(), kind=TESTS["o1"].clip(upper=3))
ONE = "b =~ o4 + o5 + o6 + o1"
ORDERED = {"estimator": "MML", "ordered": ["o1", "o4", "o5", "o6"]}
DRAWN = 0.03  # The variances are averaged over drawn rows.


def test_normal_items_under_marginal_ml_have_lavaans_residuals():
    fit = semkit.sem("a =~ x1 + x2 + x3; b =~ x4 + x5 + x6; b ~ a + ageyr", TESTS, estimator="MML")

    assert_allclose(fit.residuals().cov, EXPECTED["cov"], atol=1e-4)
    assert_allclose(fit.residuals("standardized").cov, EXPECTED["cov.z"], DRAWN, 0.01)


@pytest.mark.parametrize("case", [two_factors, chain])
def test_binary_items_have_the_residuals_of_the_table_of_all_patterns(case):
    table = case()
    raw, z = (
        table.fit.residuals(kind).cov.rename(index=lambda x: x[:2], columns=lambda x: x[:2])
        for kind in ("raw", "standardized")
    )
    for (j, a), (k, b) in combinations(enumerate(table.data), 2):
        expected = table.residual(j, k)
        assert raw.loc[a, b] == pytest.approx(expected[0], abs=1e-5)
        assert z.loc[a, b] == pytest.approx(expected[1], DRAWN, 0.01)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (
            "f =~ o4 + o5 + kind + n + x5; f ~ x1 + age; x1 ~ age",
            {"ordered": ["o4", "o5"], "family": {"kind": "nominal", "n": "negative_binomial"}},
        ),
        ("a =~ x1 + x2 + x3; b =~ x4 + x5; x6 ~ a + b + a:b + age", {}),
        ("f =~ x4 + x5 + x6; class ~ age; o1 ~ f", {"classes": 2, "starts": 2, "ordered": ["o1"]}),
    ],
)
def test_implied_moments_are_those_of_rows_drawn_from_the_fit(model, options):
    fit = semkit.sem(model, TESTS, estimator="MML", **options)
    residuals = fit.residuals()

    def numbers(frame):
        dummies = {f"kind[{k}]": frame["kind"] == k for k in (2, 3) if "kind" in frame}
        return frame.assign(**dummies)[residuals.mean.index].astype(float)

    observed, drawn = numbers(TESTS), numbers(semkit.simulate(fit, 400_000, seed=1))
    units = observed.std().to_numpy()
    assert_allclose((observed.mean() - drawn.mean() - residuals.mean) / units, 0, atol=0.007)
    assert_allclose(
        (observed.cov(ddof=0) - drawn.cov() - residuals.cov) / np.outer(units, units), 0, atol=0.015
    )


def test_free_groups_have_the_residuals_of_their_own_fits():
    both = semkit.cfa(ONE, TESTS, group="school", **ORDERED)
    alone = semkit.cfa(ONE, TESTS[TESTS["school"] == "Pasteur"], **ORDERED)
    pairs = np.triu_indices(4, 1)
    found, expected = (
        x.cov.to_numpy()[pairs]
        for x in (both.residuals("standardized", group="Pasteur"), alone.residuals("standardized"))
    )
    assert_allclose(found, expected, 2 * DRAWN, 0.02)


def test_copies_of_a_row_count_as_frequencies_but_not_within_a_cluster():
    def z(data, **options):
        return semkit.cfa(ONE, data, **ORDERED, **options).residuals("standardized").cov.to_numpy()[0, 1:]

    copies = pd.concat([TESTS] * 4)
    assert_allclose(z(TESTS.assign(times=4), frequency="times"), 2 * z(TESTS), DRAWN)
    assert_allclose(z(copies, cluster="id"), z(TESTS, cluster="id"), DRAWN)


def test_a_residual_has_the_sign_and_square_of_its_own_score_test():
    fit = semkit.lpa(TESTS, items=["x4", "x5", "x6"], classes=1)
    z, index = fit.residuals("standardized").cov.loc["x4", "x5"], by_name(fit.modification_indices())

    assert z == pytest.approx(np.sqrt(301) * TESTS["x4"].corr(TESTS["x5"]), DRAWN)
    assert z**2 == pytest.approx(index["mi"]["x4 ~~ x5 @1"], DRAWN)


def test_gaps_are_warned_of_and_leave_no_residual_for_items_that_never_meet():
    data = TESTS.assign(o4=TESTS["o4"].mask(TESTS.index % 2 == 0), o5=TESTS["o5"].mask(TESTS.index % 2 == 1))
    fit = semkit.cfa(ONE, data, **ORDERED)
    for kind in ("raw", "cor", "standardized", "normalized"):
        with pytest.warns(semkit.SemkitWarning, match="completely at random"):
            cov = fit.residuals(kind).cov
        assert cov.isna().sum(axis=None) == 2
        assert np.isnan(cov.loc["o4", "o5"])


def test_refusals(tmp_path):
    mixture = semkit.lpa(TESTS, items=["x4", "x5", "x6"], classes=2, starts=2)
    with pytest.raises(semkit.OptionError, match="all classes together"):
        mixture.residuals(latent_class=1)
    with pytest.raises(semkit.ModelError, match="o1 is modelled and also acts"):
        semkit.sem("o1 ~ age; x1 ~ o1", TESTS, estimator="MML", ordered=["o1"]).residuals()
    mixture.save(tmp_path / "fit.json")
    with pytest.raises(semkit.DataError, match="Fit the model again"):
        semkit.load(tmp_path / "fit.json").residuals()


def test_times_that_all_rows_share_give_the_residuals_of_ml():
    data = pd.read_csv(HERE / "data" / "trajectories.csv").assign(
        t=2.0, x=lambda d: np.sin(d.index) + d["y1"] / 4
    )
    text = "i =~ 1*y1 + 1*y2 + 1*y3 + 1*y4; s =~ 0*y1 + 1*y2 + {}*y3 + 3*y4; i + s ~ x"
    data = semkit.simulate(semkit.growth(text.format(2), data), 3000, seed=1).assign(t=2.0)
    own, shared = (semkit.growth(text.format(time), data) for time in ("data(t)", 2))

    for kind, tolerance in (
        ("raw", 1e-3),
        ("standardized", 0.1),
    ):  # The errors come from the rows themselves.
        found, expected = own.residuals(kind), shared.residuals(kind)
        assert_allclose(found.cov, expected.cov, tolerance, tolerance)
        assert_allclose(found.mean, expected.mean, tolerance, tolerance)


def test_individual_times_that_go_with_a_covariate_leave_standard_normal_residuals():
    generator, found = np.random.default_rng(0), []
    slopes = " + ".join(f"data(t{k})*y{k}" for k in range(4))
    for _ in range(40):
        x, level, slope = generator.normal(size=(3, 300, 1))
        times = np.arange(4) + x + generator.random((300, 4))
        values = level + 0.5 * x + (1 + 0.4 * slope + 0.3 * x) * times + generator.normal(size=(300, 4))
        data = pd.DataFrame(
            np.hstack([values, times, x]), columns=[*(f"{v}{k}" for v in "yt" for k in range(4)), "x"]
        )
        z = semkit.growth(f"i =~ 1*y0 + 1*y1 + 1*y2 + 1*y3; s =~ {slopes}; i + s ~ x", data).residuals(
            "standardized"
        )
        found.append([*z.mean[:4], *z.cov.to_numpy()[np.triu_indices(5)][:-1]])

    assert np.abs(np.mean(found, 0)).max() < 0.5
    assert np.std(found) == pytest.approx(1, abs=0.12)
