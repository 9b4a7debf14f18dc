"""Ordinal and binary indicators. Figures are lavaan's; the other tests compare fits that must agree."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference_cases import CASES, load

import semkit

NEUROTICISM = "N =~ N1 + N2 + N3 + N4 + N5"
WORDS = ["never", "rarely", "sometimes", "often", "usually", "always"]
TWO_FACTORS = "f =~ o1 + o2 + o3; g =~ o4 + o5 + b6"
ITEMS = ["o1", "o2", "o3", "o4", "o5", "b6"]
TESTS = ["chisq", "df", "chisq_scaled", "cfi_scaled", "srmr"]
DESIGNS = {
    "plain": (TWO_FACTORS, {}),
    "covariates": (TWO_FACTORS + "; f + g ~ ageyr + sex", {}),
    "mixed": (TWO_FACTORS + " + x6", {}),
    "groups": (TWO_FACTORS, {"group": "school", "group_equal": ["thresholds", "loadings"]}),
}


@pytest.fixture
def bfi():
    return load("bfi").dropna(subset=["N1", "N2", "N3", "N4", "N5"])


@pytest.fixture
def hs():
    return load("holzinger1939_ordinal")


def near(figure):
    """The figures are given to three decimals."""
    return pytest.approx(figure, abs=1e-3)


def by_name(table):
    return table.set_index(table["lhs"] + table["op"] + table["rhs"])


def fitted(data, design="plain", **options):
    model, own = DESIGNS[design]
    return semkit.sem(model, data, **{"ordered": ITEMS, **own, **options})


def assert_same(fit, other):
    assert_allclose(fit.fit_measures()[TESTS], other.fit_measures()[TESTS], rtol=1e-6)
    assert_allclose(fit.estimates()[["est", "se"]], other.estimates()[["est", "se"]], atol=1e-6)


def test_plain_scaled_and_robust_statistics_are_told_apart(bfi):
    fit = semkit.cfa(NEUROTICISM, bfi, ordered=True)

    names = ["chisq", "chisq_scaled", "cfi", "cfi_scaled", "cfi_robust"]
    assert fit.fit_measures()[names].tolist() == near([261.725, 547.768, 0.988, 0.960, 0.914])
    text = str(fit.summary())
    assert re.search(r"Standard +Scaled\n +Chi-square +261\.725 +547\.768\n", text)
    assert re.search(r"Standard +Scaled +Robust\n.*\(CFI\) +0\.988 +0\.960 +0\.914\n", text)


def test_an_ordinal_estimator_asks_which_items_are_ordinal(bfi):
    with pytest.raises(semkit.OptionError, match=r"WLSMV.*ordered="):
        semkit.cfa(NEUROTICISM, bfi, estimator="WLSMV")


def test_a_mistyped_ordinal_item_gets_a_suggestion(bfi):
    with pytest.raises(semkit.DataError, match=r"n1.*N1"):
        semkit.cfa(NEUROTICISM, bfi, ordered=["n1", "N2", "N3", "N4", "N5"])


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_text_without_an_order_is_refused(bfi, dtype):
    data = bfi.assign(N2=bfi["N2"].map(dict(enumerate(WORDS, 1))).astype(dtype))
    with pytest.raises(semkit.DataError, match=r"N2.*order"):
        semkit.cfa(NEUROTICISM, data, ordered=True)


def test_text_follows_its_stated_order(bfi):
    words = pd.Categorical(bfi["N2"].map(dict(enumerate(WORDS, 1))), WORDS, ordered=True)
    fit = semkit.cfa(NEUROTICISM, bfi.assign(N2=words), ordered=True)

    assert by_name(fit.estimates())["est"]["N=~N2"] == near(0.973)
    assert fit.fit_measures()["chisq"] == near(261.725)


def test_a_category_empty_in_one_group_is_named(bfi):
    data = bfi.assign(N1=bfi["N1"].mask((bfi["N1"] == 3) & (bfi["gender"] == 1), 2))
    with pytest.raises(semkit.DataError, match=r"N1 .*category 3 .*gender 1\b.*Merge.*all groups"):
        semkit.cfa(NEUROTICISM, data, ordered=True, group="gender")


def test_a_continuous_column_declared_ordinal_is_named(hs):
    with pytest.raises(semkit.DataError, match=r"x9 .*continuous"):
        semkit.cfa("f =~ o1 + o2 + o3 + x9", hs, ordered=True)


def test_a_covariate_with_gaps_is_named_and_both_remedies_work(hs):
    data = hs.assign(ageyr=hs["ageyr"].mask(hs.index < 7))
    with pytest.raises(semkit.DataError, match=r"ageyr \(7\).*listwise.*conditional_x=False"):
        fitted(data, "covariates")

    assert fitted(data, "covariates", missing="listwise").nobs == 294
    assert fitted(data, "covariates", conditional_x=False).nobs == 301


def test_correlations_that_are_not_positive_definite_are_named(hs):
    # Each pair is seen in different rows: a goes with b, and b with c, but a against c.
    third = hs.index % 3
    data = hs[["o7"]].assign(
        a=hs["o4"].mask(third == 0),
        b=hs["o5"].mask(third == 1),
        c=hs["o6"].where(third == 0, 5 - hs["o6"]).mask(third == 2),
    )
    with pytest.warns(semkit.SemkitWarning, match=r"not positive definite.* of a, b and c\."):
        result = semkit.correlations(data, ordered=True)

    assert np.linalg.eigvalsh(result.cor)[0] < 0


CODINGS = {
    "shifted": lambda column: column - 7,
    "stretched": lambda column: 2.5 * 3.0**column,
    "nullable": lambda column: column.astype("Int8"),
    "categorical": lambda column: pd.Categorical.from_codes(column, WORDS, ordered=True),
    "bool": lambda column: column.astype(bool) if column.nunique() == 2 else column,
}


@pytest.mark.parametrize("coding", CODINGS)
def test_the_coding_of_categories_does_not_matter(hs, coding):
    data = hs.assign(**{name: CODINGS[coding](hs[name]) for name in ITEMS})
    before = data.copy(deep=True)

    assert_same(fitted(data, ordered=None if coding == "categorical" else ITEMS), fitted(hs))
    pd.testing.assert_frame_equal(data, before)


def test_a_reversed_item_mirrors_its_loading_and_thresholds(hs):
    fit, mirrored = fitted(hs), fitted(hs.assign(o2=-hs["o2"]))

    assert_allclose(mirrored.fit_measures()[TESTS], fit.fit_measures()[TESTS], rtol=1e-6)
    assert_allclose(
        by_name(mirrored.estimates()).loc[["f=~o2", "o2|t3", "o2|t2", "o2|t1"], ["est", "se"]],
        by_name(fit.estimates()).loc[["f=~o2", "o2|t1", "o2|t2", "o2|t3"], ["est", "se"]] * [-1, 1],
        atol=1e-6,
    )


@pytest.mark.parametrize("design", ["plain", "covariates", "mixed"])
def test_delta_and_theta_give_the_same_test_and_standardized_solution(hs, design):
    fits = [fitted(hs, design, parameterization=name) for name in ("delta", "theta")]

    assert_allclose(*(fit.fit_measures()[TESTS] for fit in fits), rtol=1e-6)
    assert_allclose(*(fit.standardized().query("op != '~*~'")[["est", "se"]] for fit in fits), atol=1e-6)


def test_probit_paths_under_delta_give_lavaans_theta_test():
    expected = CASES["ordinal-probit_paths_theta"].expected()["measures"]
    measures = CASES["ordinal-probit_paths_delta"].fit().fit_measures()

    assert measures["chisq_scaled"] == pytest.approx(expected["chisq.scaled"], rel=1e-5)


@pytest.mark.parametrize("design", DESIGNS)
def test_frequencies_equal_replicated_rows(hs, design):
    data = hs.assign(count=np.random.default_rng(1).integers(0, 4, len(hs)))
    fit = fitted(data, design, frequency="count")

    assert fit.nobs == data["count"].sum()
    assert_same(fit, fitted(data.loc[data.index.repeat(data["count"])], design))


def clustered(data, cluster):
    fit = semkit.cfa("f =~ o1 + o2 + o3; g =~ o4 + o5 + o6", data, ordered=True, cluster=cluster)
    return fit.fit_measures(), by_name(fit.estimates()).loc[["f=~o2", "f=~o3", "o1|t1"]]


def test_clusters_change_errors_and_the_scaled_test_but_not_estimates(hs):
    measures, rows = clustered(hs.assign(room=hs.index // 6), "room")

    assert_allclose(rows["est"], [0.515950, 0.581215, -0.905032], atol=1e-5)
    assert_allclose(rows["se"], [0.104514, 0.105163, 0.078764], atol=1e-5)
    assert measures[["chisq", "chisq_scaled"]].tolist() == near([14.042, 19.819])


def test_copies_within_a_cluster_add_no_information(hs):
    measures, rows = clustered(pd.concat([hs] * 3), "id")

    # One copy without clusters has 0.1106, 0.1215 and 0.0842, and a scaled chi-square of 22.222.
    assert_allclose(rows["se"], [0.110648, 0.121535, 0.084278], atol=1e-5)
    assert measures["chisq_scaled"] == near(22.199)


@pytest.mark.parametrize("copies", [1, 2, 4])
def test_robust_cfi_is_the_same_for_groups_that_are_copies(hs, copies):
    data = pd.concat([hs.assign(copy=i) for i in range(copies)])
    model = "f =~ o1 + o2 + o3; g =~ o4 + o5 + o6; h =~ o7 + o8 + o9"
    fit = semkit.cfa(model, data, ordered=True, group="copy" if copies > 1 else None)

    assert fit.fit_measures()["cfi_robust"] == pytest.approx(0.9152311, abs=1e-6)


@pytest.mark.parametrize(
    ("pair", "correlation", "se"),
    [
        pytest.param(("o1", "o4"), 0.378777, 0.055530, id="polychoric"),
        pytest.param(("b6", "b7"), 0.077962, 0.090312, id="tetrachoric"),
        pytest.param(("o4", "x5"), 0.731001, 0.030950, id="polyserial"),
        pytest.param(("b6", "x5"), 0.796781, 0.031763, id="biserial"),
        pytest.param(("x5", "x9"), 0.227466, 0.053312, id="pearson"),
    ],
)
def test_correlations_agree_with_lavcor(hs, pair, correlation, se):
    result = semkit.correlations(hs[["o1", "x5", "o4", "b6", "x9", "b7"]], ordered=["o1", "o4", "b6", "b7"])

    assert (result.cor.loc[pair], result.se.loc[pair]) == pytest.approx((correlation, se), abs=1e-5)


def test_thresholds_and_their_errors_agree_with_lavcor(hs):
    result = semkit.correlations(hs[["o1", "b6"]], ordered=True)

    expected = {"o1|t1": -0.905032, "o1|t2": 0.112661, "o1|t3": 0.969640, "b6|t1": 0.020821}
    assert result.thresholds.to_dict() == pytest.approx(expected, abs=1e-6)
    errors = [0.084231, 0.072527, 0.086188, 0.072366, 0.068766]  # The last is the correlation's.
    assert_allclose(np.sqrt(np.diag(result.vcov())), errors, atol=1e-5)


def test_implied_moments_and_residuals_are_correlations_and_thresholds(hs):
    fit = fitted(hs)
    implied, residuals = fit.implied(), fit.residuals()

    assert implied.cov.loc["o1", ITEMS].tolist() == near([1, 0.376, 0.428, 0.283, 0.323, 0.325])
    assert implied.thresholds[["o2|t1", "o2|t3", "b6|t1"]].tolist() == near([-0.918, 0.956, 0.021])
    assert residuals.cov.loc["o1", ITEMS].tolist() == near([0, -0.076, 0.020, 0.096, -0.053, 0.024])
    assert_allclose(residuals.thresholds, 0, atol=1e-6)


def test_matrices_hold_thresholds_and_the_derived_residual_variances(hs):
    matrices = fitted(hs).matrices()

    assert matrices["Lambda"].loc[ITEMS, "g"].tolist() == near([0, 0, 0, 1, 1.140, 1.148])
    assert np.diag(matrices["Theta"]).tolist() == near([0.321, 0.792, 0.731, 0.376, 0.190, 0.178])
    assert matrices["Phi"].loc["f"].tolist() == near([0.679, 0.283])
    assert matrices["tau"].loc[["o1|t1", "o5|t3"], "threshold"].tolist() == near([-0.905, 0.868])


def test_summary_names_the_method_and_lists_thresholds(hs):
    text = str(fitted(hs).summary())

    for line in (r"Estimator +WLSMV", r"Parameterization +delta", r"Thresholds\n.*\n +o1 \|\n +t1 +-0\.905 "):
        assert re.search(line, text), line


@pytest.mark.parametrize("rows", [120, 200, 301])
def test_a_variance_that_the_derived_residual_cancels_is_not_identified(rows):
    data = load("holzinger1939_ordinal")[:rows]
    with pytest.raises(semkit.IdentificationError, match="g ~~ g"):
        semkit.sem("f =~ o1 + o2 + o3; g =~ 0.7*o4", data, ordered=True)
