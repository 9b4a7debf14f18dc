"""Mistakes that SEM software tends to let through. Figures are lavaan's unless a test says otherwise."""

import warnings

import numpy as np
import pytest
from reference_cases import HS3, load

import semkit

ITEMS = [f"x{i}" for i in range(1, 10)]
GROWTH = "i =~ 1*x4 + 1*x5 + 1*x6; s =~ 0*x4 + 1*x5 + 2*x6"


@pytest.fixture
def hs():
    return load("holzinger1939")


def near(figure):
    """The figures are given to three decimals."""
    return pytest.approx(figure, abs=1e-3)


def value(fit, name, column="est"):
    table = fit.estimates()
    return table.loc[table["lhs"] + table["op"] + table["rhs"] == name, column].item()


def chisq_and_df(fit):
    return tuple(fit.fit_measures()[["chisq", "df"]])


def mentions(texts, *words):
    return any(all(word in text for word in words) for text in texts)


def warned(model, data, *words, **options):
    """Return the fit, having checked that one warning and one listed problem hold all the words."""
    with pytest.warns(semkit.SemkitWarning) as record:
        fit = semkit.sem(model, data, **options)
    assert len(record) == 1
    assert mentions([str(record[0].message)], *words)
    assert mentions(fit.problems, *words)
    return fit


def test_a_sound_model_has_no_problems(hs):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit = semkit.cfa(HS3, hs)
    assert fit.problems == []
    assert tuple(fit.fit_measures()[["logl", "aic"]]) == near((-3737.745, 7517.490))


def test_contradictory_values_are_both_named(hs):
    with pytest.raises(semkit.ModelSyntaxError, match=r"f =~ x2 .*0\.5 and 0\.9"):
        semkit.cfa("f =~ x1 + 0.5*x2 + 0.9*x2 + x3", hs)


def test_a_start_value_does_not_displace_a_label(hs):
    fit = semkit.cfa("f =~ x1 + start(.5)*a*x2 + a*x3 + x4", hs)
    assert (value(fit, "f=~x2"), value(fit, "f=~x3")) == near((0.639, 0.639))
    assert chisq_and_df(fit) == near((13.969, 3))


def test_na_frees_markers_without_equating_them(hs):
    fit = semkit.cfa("f =~ NA*x1+x2+x3; g =~ NA*x4+x5+x6; f ~~ 1*f; g ~~ 1*g", hs)
    assert chisq_and_df(fit) == near((24.361, 8))


def test_a_label_shared_with_the_marker_fixes_its_loadings(hs):
    fit = semkit.cfa("f =~ a*x1 + a*x2 + a*x3", hs)
    assert chisq_and_df(fit) == near((4.155, 2))
    assert fit.estimates().query("op == '=~'")[["est", "se"]].to_numpy().tolist() == [[1, 0]] * 3


def test_a_star_between_columns_is_not_taken_for_a_label(hs):
    with pytest.raises(semkit.ModelError, match=r'data column.*x2 \+ x3 \+ x2:x3.*label\("x2"\)\*x3'):
        semkit.sem("x1 ~ x2*x3", hs)
    assert value(semkit.sem("x1 ~ x2 + x3 + x2:x3", hs), "x1~x2:x3") == near(-0.114)


@pytest.mark.parametrize("model", ['x1 ~ label("x2")*x3', "x1 ~ x2*x3; d := 2*x2", "x1 ~ x2*x3 + x2*x4"])
def test_a_deliberate_label_may_share_a_columns_name(hs, model):
    assert value(semkit.sem(model, hs), "x1~x3", "label") == "x2"


@pytest.mark.parametrize(("column", "written"), [("größe", "größe"), ("item 1", "`item 1`")])
def test_unusual_names_change_nothing(hs, column, written):
    fit = semkit.cfa(HS3.replace("x1", written), hs.rename(columns={"x1": column}))
    assert chisq_and_df(fit) == near((85.306, 24))
    assert value(fit, f"visual=~{column}") == 1


def test_a_missing_plus_is_pointed_at(hs):
    with pytest.raises(semkit.ModelSyntaxError, match=r"column 14: .*'x2' and 'x3'"):
        semkit.cfa("f =~ x1 + x2 x3 + x4", hs)


def test_a_factor_takes_the_name_of_a_column_and_says_so(hs):
    fit = semkit.cfa(HS3, hs.assign(visual=hs["ageyr"]))
    assert chisq_and_df(fit) == near((85.306, 24))
    assert mentions(fit.problems, "column visual", "not used")


def test_a_factor_cannot_measure_itself(hs):
    with pytest.raises(semkit.SemkitError, match="x1 measures itself"):
        semkit.cfa("x1 =~ x1 + x2 + x3", hs)


def test_a_misspelt_column_gets_a_suggestion(hs):
    with pytest.raises(semkit.DataError, match=r"line 2: 'agyer'.*Did you mean 'ageyr'"):
        semkit.sem("f =~ x1 + x2 + x3\nf ~ agyer", hs)


def test_latent_and_observed_predictors_left_unrelated_are_named():
    model = "ind60 =~ x1+x2+x3; dem65 =~ y5+y6+y7+y8; dem65 ~ ind60 + y1"
    data = load("political_democracy")
    assert chisq_and_df(warned(model, data, "ind60 ~~ y1", "zero"))[1] == 19

    freed = semkit.sem(f"{model}; ind60 ~~ y1", data)
    assert chisq_and_df(freed) == near((31.852, 18))
    assert not mentions(freed.problems, "held at zero")


def test_covariances_switched_off_by_stating_another_are_named(hs):
    fit = warned("x1 ~ x4+x5+x6; x4 ~~ x5", hs, "x4 ~~ x6", "x5 ~~ x6", "zero")
    assert chisq_and_df(fit)[1] == 2


def test_a_product_is_standardized_by_its_parts(hs):
    fit = semkit.sem("x1 ~ x4 + x7 + x4:x7", hs)
    # Least squares on z-scores gives these figures.
    assert [value(fit, f"x1~{x}", "std_all") for x in ("x4", "x7", "x4:x7")] == near([0.365, 0.002, 0.059])


def test_a_product_unrelated_to_its_mediator_is_named(hs):
    warned("x2 ~ x1; x3 ~ x2 + x4 + x2:x4 + x1", hs, "x2:x4", "unrelated to x2", fixed_x=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x1": 1}, "no variation in x1"),
        ({"x1": lambda d: d["x1"].mask(d.index == 0, np.inf)}, "x1 holds inf"),
        ({"x1": lambda d: d["x1"].astype(str)}, "x1 holds numbers stored as text"),
        ({"x3": lambda d: d["x1"] + d["x2"]}, "columns x1, x2 and x3 are collinear"),
    ],
)
def test_an_unusable_column_is_named_with_the_reason(hs, change, message):
    with pytest.raises(semkit.DataError, match=message):
        semkit.cfa(HS3, hs.assign(**change))


def test_a_likely_code_for_missing_values_is_named():
    data = load("bfi").fillna({"N1": -9})
    warned("N =~ N1+N2+N3+N4+N5", data, "N1", "-9", "22 rows", missing="listwise")


def test_summary_statistics_are_matched_by_name(hs):
    cov, means = hs[ITEMS].cov().iloc[::-1], hs[ITEMS[::-1]].mean()
    fit = semkit.cfa(HS3, sample_cov=cov, sample_mean=means, sample_nobs=301)
    assert value(fit, "x1~1") == near(4.936)
    assert chisq_and_df(fit) == near((85.306, 24))


def test_an_asymmetric_pair_is_named(hs):
    cov = hs[ITEMS].cov()
    cov.loc["x2", "x1"] = 0
    with pytest.raises(semkit.DataError, match=r"not symmetric.*x1 and x2"):
        semkit.cfa(HS3, sample_cov=cov, sample_nobs=301)


@pytest.mark.parametrize(
    ("model", "message", "involved"),
    [
        ("f =~ NA*x1+x2+x3+x4", "f has no scale", {"f =~ x1", "f =~ x2", "f =~ x3", "f =~ x4", "f ~~ f"}),
        (
            f"{HS3}; g =~ visual + textual; g ~~ 0*speed",
            "g =~ textual",
            {"g =~ textual", "g ~~ g", "visual ~~ visual", "textual ~~ textual"},
        ),
        ("f =~ x1+x2", "4 free parameters for 3 sample", {"f =~ x2", "f ~~ f", "x1 ~~ x1", "x2 ~~ x2"}),
    ],
)
@pytest.mark.parametrize("se", ["standard", "none"])
def test_unidentified_parameters_are_named(hs, model, message, involved, se):
    with pytest.raises(semkit.IdentificationError, match=message) as caught:
        semkit.cfa(model, hs, se=se)
    assert set(caught.value.parameters) == involved


def test_the_written_marker_is_kept(hs):
    model = "visual =~ L1*x2+x1+x3; textual =~ L1*x4+x5+x6; speed =~ L1*x7+x8+x9"
    fit = semkit.cfa(model, hs.assign(x1=9 - hs["x1"]))
    assert chisq_and_df(fit) == near((85.306, 24))
    assert value(fit, "visual=~x1") == near(-1.807)


def test_a_reversed_marker_is_noted():
    fit = semkit.cfa("A =~ A1+A2+A3+A4+A5", load("bfi"), missing="listwise")
    assert value(fit, "A=~A2") == near(-1.465)
    assert mentions(fit.problems, "A follows A1", "reversed")


def test_a_growth_model_with_factor_defaults_gets_a_hint(hs):
    warned(GROWTH, hs, "growth model", "semkit.growth()", meanstructure=True)

    fit = semkit.growth(GROWTH, hs)
    assert (value(fit, "i~1"), value(fit, "s~1")) == near((3.130, -0.429))
    assert chisq_and_df(fit) == near((522.086, 1))
    assert not mentions(fit.problems, "growth model")


@pytest.mark.parametrize("unit", [1e3, 1e5, 1e-4])
def test_extreme_units_change_nothing(hs, unit):
    fit = semkit.cfa(HS3, hs.assign(x1=hs["x1"] * unit))
    assert chisq_and_df(fit) == near((85.306, 24))
    assert value(fit, "textual=~x5") == near(1.113)
    assert np.isfinite(fit.estimates()["se"]).all()


def test_a_negative_residual_variance_is_named(hs):
    fit = warned(HS3, hs.head(40), "variance of x3", "-0.950")
    assert chisq_and_df(fit) == near((40.452, 24))


def test_a_correlation_above_one_is_named(hs):
    warned("a =~ x4+x1; b =~ x5+x2", hs, "a and b", "1.009")


def test_a_negative_factor_variance_is_found_and_named(hs):
    fit = warned("f =~ x1+x2+x7", hs, "The variance of f", "-0.357")
    cov = hs[["x1", "x2", "x7"]].cov(ddof=0).to_numpy()
    # lavaan misses this solution. With three indicators it has a closed form.
    assert value(fit, "f~~f") == pytest.approx(cov[0, 1] * cov[0, 2] / cov[1, 2], rel=1e-5)


def test_a_failed_fit_raises_and_gives_no_indices(hs):
    with pytest.raises(semkit.ConvergenceError) as caught:
        semkit.cfa(HS3, hs, max_iter=2)
    assert not caught.value.fit.converged
    assert "CFI" not in caught.value.fit.summary()
    with pytest.raises(semkit.ConvergenceError, match="no fit measures"):
        caught.value.fit.fit_measures()


def test_a_saturated_model_does_not_claim_perfect_fit(hs):
    fit = semkit.sem("x1 ~ x4+x5+x6", hs)
    assert chisq_and_df(fit) == near((0, 0))
    assert np.isnan(fit.fit_measures()["pvalue"])
    assert fit.fit_measures()["cfi"] == near(1)
    assert "saturated" in fit.summary()
    assert "CFI" not in fit.summary()
