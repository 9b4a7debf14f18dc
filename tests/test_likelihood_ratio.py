"""Comparing and pooling fits that have no moment structure."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from item_response_cases import CUT, MIRT, WHOLE, N, fitted, read
from numpy.testing import assert_allclose

import semkit

PEOPLE = WHOLE.assign(N1=CUT["N1"])
HS = semkit.datasets.load("holzinger1939")
TWO = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6"


def logistic(model, data=PEOPLE, **options):
    return semkit.sem(model, data, estimator="MML", ordered=["N1"], **options)


def test_a_restriction_is_verified_and_matches_glm():
    shuffled = PEOPLE.sample(frac=1, random_state=0)

    table = semkit.compare(less=logistic("N1 ~ 0*gender + age", shuffled), full=logistic("N1 ~ age + gender"))

    assert list(table.index) == ["full", "less"]
    assert list(table) == ["npar", "logl", "chisq_diff", "df_diff", "pvalue", "aic", "bic", "method"]
    assert table["chisq_diff"]["less"] == pytest.approx(MIRT["logistic"]["chisq"], abs=1e-4)


@pytest.mark.parametrize(("loose", "tight"), [("2PL", "Rasch"), ("nominal", "partial_credit")])
def test_unverified_nesting_is_said(loose, tight):
    row = semkit.compare(fitted(tight), fitted(loose)).iloc[1]

    assert row["chisq_diff"] == pytest.approx(2 * (MIRT[loose]["logl"] - MIRT[tight]["logl"]), abs=0.01)
    assert row["df_diff"] == MIRT[loose]["npar"] - MIRT[tight]["npar"]
    assert "could not be verified" in row["note"]


@pytest.mark.parametrize("estimator", ["ML", "MLR"])
def test_normal_variables_give_the_test_of_the_moment_structure(estimator):
    """One fit is by marginal ML, and the other has no means until they are counted for it."""
    tight = semkit.cfa(TWO + "; visual ~~ 0*textual", HS, estimator=estimator)
    loose = semkit.cfa(TWO, HS, estimator="MML", se="robust" if estimator == "MLR" else None)
    expected = semkit.compare(semkit.cfa(TWO, HS, estimator=estimator), tight).iloc[1]

    found = semkit.compare(loose, tight).iloc[1]

    assert found["df_diff"] == 1
    assert found["chisq_diff"] == pytest.approx(expected["chisq_diff"], rel=1e-3)


def test_data_fits_give_the_test_of_their_fixed_times():
    data = semkit.datasets.load("growth").assign(last=3.0)
    model = "i =~ 1*t1 + 1*t2 + 1*t3 + 1*t4; s =~ 0*t1 + 1*t2 + 2*t3 + {}*t4"
    expected, found = (
        semkit.compare(*(semkit.growth(model.format(time) + more, data) for more in ("", "; i ~~ 0*s")))
        for time in ("3", "data(last)")
    )

    assert_allclose(found[["chisq_diff", "aic"]], expected[["chisq_diff", "aic"]], rtol=1e-6)
    assert "note" not in found


def test_other_families_get_criteria_but_no_test():
    table = semkit.compare(fitted("graded"), fitted("nominal"))

    assert table["pvalue"].isna().all()
    assert table["aic"].notna().all()
    assert "another family" in table["note"].iloc[1]


def test_a_boundary_is_marked():
    plain = semkit.irt(read("exam_patterns"), frequency="count")

    note = semkit.compare(fitted("3PL"), plain)["note"].iloc[1]

    assert "conservative" in note
    assert "verified" not in note


def test_a_smaller_model_that_fits_better_gets_no_test():
    loose, tight = logistic("N1 ~ age + gender + 0*N2"), logistic("N1 ~ 0*age + 0*gender + N2")

    row = semkit.compare(loose, tight).iloc[1]

    assert np.isnan(row["pvalue"])
    assert "fits better" in row["note"]


def with_class_labels(fit, labels):
    """A fit whose table says that it has these latent classes."""
    analysis = fit._analysis
    structure = replace(
        analysis.solution.structure, table=replace(analysis.table, labels={"latent_class": labels})
    )
    solution = replace(analysis.solution, objective=replace(analysis.solution.objective, structure=structure))
    return semkit.Fit(fit.model, replace(analysis, solution=solution))


def test_numbers_of_classes_are_not_tested_and_classes_not_pooled():
    more = with_class_labels(fitted("2PL"), (1, 2))

    row = semkit.compare(more, fitted("Rasch")).iloc[1]

    assert np.isnan(row["pvalue"])
    assert "numbers of latent classes" in row["note"]
    with pytest.raises(semkit.ModelError, match="Mixtures cannot be pooled"):
        semkit.pool([more, more])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: logistic("N1 ~ age + gender", PEOPLE[:2000]), "2694 against 2000 rows"),
        (lambda: logistic("N1 ~ age"), "only one of them has gender"),
        (lambda: logistic("N1 ~ age + gender", PEOPLE.assign(N1=CUT["N2"])), "weights: N1 differ"),
        (lambda: logistic("N1 ~ age + gender; age ~~ age"), "conditional on age"),
        (lambda: logistic("N1 ~ age + gender", se="robust"), "robust errors"),
        (lambda: semkit.sem("N1 ~ age + gender", PEOPLE), "N1 as ordinal"),
        (lambda: semkit.sem("N1 ~ age + gender", PEOPLE, ordered=["N1"]), "cannot be compared"),
    ],
)
def test_mismatches_are_named(other, message):
    with pytest.raises(semkit.DataError, match=message):
        semkit.compare(logistic("N1 ~ age + gender"), other())


def test_a_count_is_not_compared_with_a_density():
    count = semkit.sem("N2 ~ age", WHOLE, estimator="MML", family={"N2": "poisson"})

    with pytest.raises(semkit.DataError, match="N2 as normal"):
        semkit.compare(count, semkit.sem("N2 ~ age", WHOLE))


def test_the_ladder_of_normal_items_is_that_of_ml():
    ml, mml = (semkit.invariance("f =~ x1 + x2 + x3", HS, group="school", estimator=x) for x in ("ML", "MML"))
    tests = ["chisq_diff", "df_diff", "pvalue"]
    pd.testing.assert_frame_equal(mml.table[tests], ml.table[tests], atol=1e-4)
    pd.testing.assert_frame_equal(mml.score_tests("metric"), ml.score_tests("metric"), rtol=0.05)


def test_pooling_follows_rubins_rules():
    random = np.random.default_rng(0)
    fits = [semkit.irt(CUT.assign(N1=CUT["N1"] ^ (random.random(len(CUT)) < 0.05))[N]) for _ in range(3)]
    est, se = (np.array([fit.estimates()[name] for fit in fits]) for name in ("est", "se"))

    pooled = semkit.pool(fits)

    assert_allclose(pooled.estimates()["se"], np.sqrt((se**2).mean(0) + 4 / 3 * est.var(0, ddof=1)))
    assert pooled.fit_measures().to_dict() == {"imputations": 3, "npar": 10, "ntotal": 2694}
    assert "no test to pool" in pooled.summary()
    with pytest.raises(semkit.OptionError, match="no test to pool"):
        semkit.pool(fits, test="D2")
