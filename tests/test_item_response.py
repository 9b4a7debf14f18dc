"""Item parameters, information, tests of fit and DIF, against R's mirt."""

import numpy as np
import pandas as pd
import pytest
from item_response_cases import BFI, CUT, DIRECT, MIRT, WHOLE, N, fitted, read
from numpy.testing import assert_allclose
from scipy import special

import semkit

ONE_TRAIT = ["2PL", "Rasch", "3PL", "graded", "partial_credit", "nominal", "neuroticism", "ratings", "long"]
AT = [-2, -0.5, 0, 1.5]


def expected_items(name):
    """mirt's parameters in semkit's conventions."""
    table = pd.DataFrame(MIRT[name]["items"])
    if name == "nominal":
        slopes = {f"a{k}": table["a1"] * table[f"ak{k}"] for k in (1, 2, 3)}
        return table[["d1", "d2", "d3"]].assign(**slopes)
    if name == "partial_credit":
        table[["d1", "d2", "d3"]] = np.diff(table[["d0", "d1", "d2", "d3"]])
    traits = {"two": ["a_N", "a_C"], "bifactor": ["a_g", "a_s1", "a_s2", "a_s3"]}.get(name, ["a"])
    table = table.rename(columns={f"a{i}": column for i, column in enumerate(traits, start=1)})
    return table.filter(regex=r"^(a|a_.*|d[1-9]?)$" + "|^g$" * (name == "3PL"))


@pytest.mark.parametrize("name", [*ONE_TRAIT, "gaps", "two", "bifactor"])
def test_fit_matches_mirt(name):
    fit, expected = fitted(name), expected_items(name)

    assert fit.fit_measures()["npar"] == MIRT[name]["npar"]
    assert fit.fit_measures()["logl"] == pytest.approx(MIRT[name]["logl"], abs=0.02)
    assert_allclose(fit.items()[expected.columns], expected, atol=5e-3)


@pytest.mark.parametrize("name", ["2PL", "3PL", "graded", "partial_credit", "neuroticism", "ratings"])
def test_difficulties_and_their_errors(name):
    table, (est, se) = fitted(name).items(se=True), map(pd.DataFrame, MIRT[name]["classical"].values())
    columns = [column for column in est if column in table]

    assert len(columns) > 1
    assert_allclose(table[columns], est[columns], atol=5e-3)
    if name == "partial_credit":  # mirt's error of b1 is not what its own covariance matrix gives.
        se = pd.DataFrame(DIRECT[name]["se"], columns=columns)
    assert_allclose(table[[f"{column}_se" for column in columns]], se[columns], rtol=0.01)


def test_intercepts_are_not_taken_for_difficulties():
    """mirt's figures at TOL = 1e-6. At its default tolerance it stops at a = 2.749."""
    found = fitted("neuroticism").items().loc["N1"].to_dict()

    assert found == pytest.approx({"a": 2.7515, "d": -1.0369, "b": 0.3769}, abs=1e-3)


def test_a_reversed_item_turns_only_its_own_slope():
    table = semkit.irt(CUT.assign(N3=1 - CUT["N3"])).items()

    assert_allclose(table["a"] * [1, 1, -1, 1, 1], expected_items("neuroticism")["a"], atol=5e-3)


def test_columns_of_mixed_families_come_in_order():
    fit = semkit.irt(WHOLE[N].assign(N1=CUT["N1"]).clip(upper=3), "graded", family={"N5": "nominal"})

    table = fit.items()

    assert list(table) == ["a", "a1", "a2", "d1", "d2", "b1", "b2"]
    assert table.notna().sum(axis=1).tolist() == [3, 5, 5, 5, 4]


def test_fixed_slopes_have_no_error():
    assert (fitted("Rasch").items(se=True)["a_se"] == 0).all()


@pytest.mark.parametrize("name", ONE_TRAIT)
def test_curves_and_information(name):
    fit = fitted(name)

    information, curves = fit.information(AT), fit.category_curves(AT)

    assert_allclose(information.items, MIRT[name]["information"], atol=5e-3)
    assert_allclose(information.se, np.sum(MIRT[name]["information"], 1) ** -0.5, rtol=5e-3)
    assert_allclose(curves[information.items.columns[1]], MIRT[name]["probabilities"], atol=1e-3)


@pytest.mark.parametrize("name", [name for name in ONE_TRAIT if name != "Rasch"])
def test_marginal_reliability(name):
    assert fitted(name).marginal_reliability()["theta"] == pytest.approx(MIRT[name]["reliability"], abs=5e-4)


def test_results_do_not_depend_on_the_unit_of_the_trait():
    fit = semkit.cfa("f =~ " + "+".join(N), CUT, estimator="MML", ordered=True)

    assert fit.marginal_reliability()["f"] == pytest.approx(MIRT["neuroticism"]["reliability"], abs=5e-4)
    assert fit.m2()["m2"] == pytest.approx(MIRT["neuroticism"]["m2"]["M2"]["M2"], rel=1e-3)


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, kind) for name in [*ONE_TRAIT, "two"] if name not in DIRECT for kind in MIRT[name]["m2"]],
)
def test_limited_information_test(name, kind):
    found, expected = fitted(name).m2(kind), MIRT[name]["m2"][kind]
    names = {"rmsea": "RMSEA", "rmsea_ci_lower": "RMSEA_5", "rmsea_ci_upper": "RMSEA_95"}
    # Under M2*, mirt charges the baseline for thresholds that the margins cannot tell apart.
    names |= {"srmsr": "SRMSR"} | ({} if kind == "M2*" else {"cfi": "CFI", "tli": "TLI"})

    assert (found.name, found["df"]) == (kind, expected["df"])
    assert found["m2"] == pytest.approx(expected["M2"], rel=2e-3)
    assert_allclose(found[list(names)], [expected[column] for column in names.values()], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "df"), [("3PL", 25), ("partial_credit", 2), ("groups", 18), ("bifactor", 42)]
)
def test_limited_information_test_by_its_definition(name, df):
    found = fitted(name).m2()

    assert found["df"] == df
    assert found["m2"] == pytest.approx(DIRECT[name]["m2"], rel=1e-3)


def test_sobol_points_serve_where_a_grid_is_too_large(monkeypatch):
    monkeypatch.setattr("semkit.marginal.fitted.nodes._STEP", 0.01)

    assert fitted("bifactor").m2()["m2"] == pytest.approx(DIRECT["bifactor"]["m2"], rel=2e-3)


def test_each_group_has_its_srmsr():
    found, expected = fitted("groups").m2(), MIRT["groups"]["m2"]["M2"]

    assert_allclose(found[["srmsr_1", "srmsr_2"]], [expected["SRMSR.1"], expected["SRMSR.2"]], atol=1e-4)


def test_m2_of_two_items_with_all_their_cells_is_pearsons_statistic():
    data = WHOLE[["N1", "N4"]]
    fit = semkit.irt(data, "graded", factors="f =~ a*N1 + a*N4")
    z = np.linspace(-7, 7, 281)
    curves = fit.category_curves(z)
    expected = len(data) * curves["N1"].to_numpy().T * special.softmax(-(z**2) / 2) @ curves["N4"].to_numpy()
    pearson = ((pd.crosstab(data["N1"], data["N4"]).to_numpy() - expected) ** 2 / expected).sum()

    found = fit.m2("M2")

    assert found["df"] == 35 - 11
    assert found["m2"] == pytest.approx(pearson, rel=1e-4)


def test_m2_with_gaps_has_the_mean_of_its_chi_square():
    random, results = np.random.default_rng(0), []
    for _ in range(40):
        logits = random.normal(size=(1500, 1)) * [1, 1.5, 2, 1, 1.5, 1.2] + [-1, -0.5, 0, 0.5, 1, 0]
        answers = np.where(
            random.random(logits.shape) < 0.3, np.nan, logits > random.logistic(size=(1500, 6))
        )
        answers[:750, 0] = answers[750:, 1] = np.nan  # These two never meet.
        results.append(semkit.irt(pd.DataFrame(answers, columns=list("abcdef"))).m2())
    results = pd.DataFrame(results)

    assert set(results["df"]) == {6 + 14 - 12}
    assert abs(results["m2"].mean() - 8) < 3 * np.sqrt(2 * 8 / 40)


@pytest.mark.parametrize("name", ONE_TRAIT)
def test_item_fit(name):
    found, unmerged = fitted(name).item_fit(min_expected=0), MIRT[name]["unmerged"]

    assert_allclose(found["s_x2"], unmerged["S_X2"], rtol=5e-3, atol=5e-3)
    if name == "Rasch":  # mirt also charges each item for the trait's variance, which S-X² conditions away.
        assert (found["df"] - 1).tolist() == unmerged["df.S_X2"]
    else:
        assert found["df"].tolist() == unmerged["df.S_X2"]
        assert_allclose(found["rmsea"], unmerged["RMSEA.S_X2"], atol=1e-3)
    for column in ("infit", "outfit"):
        assert_allclose(found[column], MIRT[name]["item_fit"][column], atol=2e-3)


def test_item_fit_with_merged_cells():
    """In these two items, the order of merging makes no difference."""
    found, expected = fitted("graded").item_fit()[2:], MIRT["graded"]["item_fit"]

    assert found["df"].tolist() == expected["df.S_X2"][2:]
    assert_allclose(found["s_x2"], expected["S_X2"][2:], atol=5e-3)


def test_item_fit_in_a_group():
    found, expected = fitted("groups").item_fit(group=1), MIRT["groups"]["item_fit"]["1"]

    assert found["df"].tolist() == expected["df.S_X2"]
    assert_allclose(found["s_x2"], expected["S_X2"], rtol=5e-3)


def test_tests_count_the_rows_that_they_use():
    fit = fitted("gaps")

    assert set(fit.item_fit()["n"]) == {len(WHOLE)}
    assert fit.local_dependence()["n"][0] == len(BFI[["N1", "N2"]].dropna())


@pytest.mark.parametrize("name", ONE_TRAIT)
def test_local_dependence(name):
    found = fitted(name).local_dependence()

    assert_allclose(found["x2"], MIRT[name]["x2"], rtol=5e-3, atol=5e-3)
    assert_allclose(found["cramers_v"], MIRT[name]["v"], atol=1e-3)
    assert_allclose(found["q3"], MIRT[name]["q3"], atol=1e-3)


@pytest.mark.parametrize(("name", "anchors", "adjust"), [("dif", None, "fdr"), ("anchored", N[1:3], "holm")])
def test_dif(name, anchors, adjust):
    found, expected = semkit.dif(fitted("groups"), anchors=anchors, adjust=adjust), MIRT[name]

    assert list(found.index) == [item for item in N if item not in (anchors or ())]
    assert set(found["df"]) == {2}
    assert_allclose(found["chisq"], expected["chisq"], atol=0.01)
    assert_allclose(found["pvalue_adjusted"], expected[adjust], rtol=0.01)
    for column in ("signed", "unsigned"):
        assert_allclose(found[column], expected[column], atol=3e-4)


def test_dif_under_weights_is_the_scaled_test_of_a_fresh_fit():
    data = CUT.assign(gender=WHOLE["gender"], w=WHOLE["age"])
    options = {"group": "gender", "sampling_weights": "w"}
    equal = semkit.irt(data, **options)
    free = semkit.irt(data, group_partial=["theta =~ N4", "N4 | t1"], **options)

    found = semkit.dif(equal, items=["N4"])

    assert found["chisq"]["N4"] == pytest.approx(semkit.compare(free, equal)["chisq_diff"].iloc[1], rel=1e-3)


def test_dif_passes_over_an_item_with_an_empty_category():
    data = WHOLE[[*N, "gender"]][:600].clip(upper=3)
    data.loc[(data["gender"] == 1) & (data["N2"] == 2), "N2"] = 1

    found = semkit.dif(semkit.irt(data, "graded", group="gender"), items=["N1", "N2"])

    assert found["pvalue"].notna().tolist() == [True, False]
    assert "nobody in group 1 answered 2" in found["note"]["N2"]


@pytest.mark.parametrize(("name", "family"), [("logistic", "ordinal"), ("poisson", "poisson")])
def test_ratios_match_glm(name, family):
    data = WHOLE.assign(N1=CUT["N1"]) if name == "logistic" else WHOLE
    fit = semkit.sem("N1 ~ age + gender", data, estimator="MML", family={"N1": family})
    expected = pd.DataFrame(MIRT[name]["ratios"])

    assert_allclose(fit.ratios()[["ratio", "ci_lower", "ci_upper"]], expected, rtol=1e-4)
    assert "N1 ~ gender " + " ".join(f"{x:.3f}" for x in expected.iloc[1]) in " ".join(fit.summary().split())


def test_summary_names_the_family_and_the_test():
    text = " ".join(fitted("graded").summary().split())

    assert "Ordinal, cumulative logit link" in text
    assert f"test (C2) Statistic {MIRT['graded']['m2']['C2']['M2']:.1f}"[:-1] in text


def test_plots_draw_the_curves(tmp_path):
    fit = semkit.irt(read("science").rename(columns={"work": "_$a^$"}), "graded")

    categories, information = fit.plot_categories(), fit.plot_information()

    assert [axes.get_title() for axes in categories.axes] == ["comfort", "_$a^$", "future", "benefit"]
    assert_allclose(sum(line.get_ydata() for line in categories.axes[0].lines), 1)
    assert_allclose(information.axes[1].lines[0].get_ydata(), fit.information().test)
    assert information.axes[0].get_legend().get_texts()[1].get_text() == "_$a^$"
    for figure in (categories, information):
        figure.savefig(tmp_path / "figure.svg")


def test_a_plot_along_one_trait_shows_its_items():
    assert [axes.get_title() for axes in fitted("two").plot_categories(trait="C").axes] == ["C1", "C2", "C3"]


def with_covariate():
    return semkit.irt(CUT.assign(age=WHOLE["age"]), factors="f =~ N1+N2+N3+N4+N5; f ~ age")


def probit():
    return semkit.sem("N1 ~ N2", CUT, estimator="MML", ordered=["N1"], link="probit")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted("graded").m2("M2*"), "no degrees of freedom.*type='C2'"),
        (lambda: fitted("nominal").m2("C2"), "nominal items"),
        (lambda: fitted("2PL").m2("M3"), "not available"),
        (lambda: with_covariate().m2(), "this one has age"),
        (lambda: semkit.irt(CUT.assign(w=WHOLE["age"]), sampling_weights="w").item_fit(), "simple random"),
        (lambda: semkit.cfa("f =~ N1 + N2 + N3", WHOLE).items(), "need categorical items"),
        (lambda: probit().items(), "need a latent variable"),
        (lambda: probit().ratios(), "link='logit'"),
        (lambda: fitted("two").information(), "trait='N' or 'C'"),
        (lambda: fitted("2PL").information(["low"]), "finite values"),
        (lambda: fitted("2PL").item_fit(min_expected=-1), "0 or more"),
        (lambda: fitted("2PL").plot_categories(["Q1"]), "Did you mean 'q1'"),
        (lambda: fitted("groups").item_fit(), "which group"),
        (lambda: semkit.dif(fitted("2PL")), "has none"),
        (lambda: semkit.dif(fitted("groups"), anchors=N), "an item to test"),
        (lambda: semkit.dif(fitted("groups"), anchors=["N1"], items=["N1"]), "anchor is not tested"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(semkit.SemkitError, match=message):
        call()
