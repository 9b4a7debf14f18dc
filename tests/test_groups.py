"""Several groups. Figures are lavaan's."""

import numpy as np
import pandas as pd
import pytest
from reference_cases import HS3, load

import semkit

ITEMS = [f"x{i}" for i in range(1, 10)]
SCALAR = {"group": "school", "group_equal": ["loadings", "intercepts"]}
SCHOOLS = ("Pasteur", "Grant-White")


@pytest.fixture
def hs():
    return load("holzinger1939")


def near(figure):
    return pytest.approx(figure, abs=1e-3)


def values(fit, name):
    table = fit.estimates()
    return table.loc[table["lhs"] + table["op"] + table["rhs"] == name, "est"].tolist()


def chisq_and_df(fit):
    return tuple(fit.fit_measures()[["chisq", "df"]])


def summaries(hs, labels=SCHOOLS):
    parts = {label: hs.loc[hs["school"] == name, ITEMS] for label, name in zip(labels, SCHOOLS, strict=True)}
    return {
        "sample_cov": {label: part.cov() for label, part in parts.items()},
        "sample_mean": {label: part.mean() for label, part in parts.items()},
        "sample_nobs": {label: len(part) for label, part in parts.items()},
    }


def test_a_vector_may_mix_a_number_with_a_label(hs):
    fit = semkit.cfa(HS3 + "\nvisual ~~ c(1, v2)*visual", hs, group="school")
    assert values(fit, "visual~~visual")[0] == 1
    assert chisq_and_df(fit) == near((115.967, 49))


@pytest.mark.parametrize(
    ("step", "categories", "labels", "reference"),
    [
        (1, None, None, "Pasteur"),
        (-1, None, None, "Grant-White"),
        (-1, None, SCHOOLS, "Pasteur"),
        (-1, ["unused", *SCHOOLS], None, "Pasteur"),
    ],
)
def test_the_reference_group_is_the_first_and_is_named(hs, step, categories, labels, reference):
    if categories:
        hs["school"] = pd.Categorical(hs["school"], categories, ordered=True)
    fit = semkit.cfa(HS3, hs[::step], group_label=labels, **SCALAR)
    assert f"{reference} (reference group)" in str(fit.summary())
    assert chisq_and_df(fit) == near((164.103, 60))
    assert values(fit, "textual~1") == near([0, 0.576 if reference == "Pasteur" else -0.576])


def test_a_single_label_equates_the_groups_and_says_so(hs):
    fit = semkit.sem("x4 ~ a*x1; x7 ~ b*x4; ab := a*b", hs, group="school")
    assert values(fit, "ab:=a*b") == pytest.approx([0.0815], abs=1e-4)
    assert any("x4 ~ x1" in text and "x7 ~ x4" in text for text in fit.problems)
    fit = semkit.cfa("f =~ x1 + x2 + x3; x1 ~~ v1*x1", hs, group="school", group_equal="loadings")
    assert any("x1 ~~ x1" in text for text in fit.problems)


def test_separate_labels_give_separate_effects(hs):
    model = "x4 ~ c(a1, a2)*x1; x7 ~ c(b1, b2)*x4; ab1 := a1*b1; ab2 := a2*b2"
    fit = semkit.sem(model, hs, group="school")
    assert values(fit, "ab1:=a1*b1") + values(fit, "ab2:=a2*b2") == near([0.099, 0.064])
    assert not fit.problems


def test_partial_invariance_frees_the_named_parameter(hs):
    assert chisq_and_df(semkit.cfa(HS3, hs, group_partial="x3 ~ 1", **SCALAR)) == near((144.579, 59))


def test_an_exception_to_what_is_not_held_equal_is_not_ignored(hs):
    try:
        said = semkit.cfa(HS3, hs, group="school", group_equal="loadings", group_partial="x3 ~ 1").problems
    except semkit.OptionError as error:
        said = [str(error)]
    assert any("x3 ~ 1" in text for text in said)


@pytest.mark.parametrize("std_lv", [False, True])
def test_equal_loadings_fit_alike_under_either_scaling(hs, std_lv):
    fit = semkit.cfa(HS3, hs, group="school", group_equal="loadings", std_lv=std_lv)
    assert chisq_and_df(fit) == near((124.044, 54))


@pytest.mark.parametrize("form", ["lists", "dicts", "reversed sizes"])
def test_covariance_matrices_stand_in_for_rows(hs, form):
    given = summaries(hs)
    if form == "lists":
        given = {name: list(entry.values()) for name, entry in given.items()} | {"group_label": SCHOOLS}
    elif form == "reversed sizes":
        given["sample_nobs"] = dict(reversed(given["sample_nobs"].items()))
    fit = semkit.cfa(HS3, group_equal=["loadings", "intercepts"], **given)
    assert fit.groups == SCHOOLS
    assert chisq_and_df(fit) == near((164.103, 60))
    assert values(fit, "textual~1") == near([0, 0.576])


@pytest.mark.parametrize("labels", [("b", "a"), (2, 1)])
def test_a_list_of_sizes_follows_the_order_of_the_matrices(hs, labels):
    fit = semkit.cfa(HS3, sample_cov=summaries(hs, labels)["sample_cov"], sample_nobs=[156, 145])
    assert chisq_and_df(fit) == near((115.851, 48))


def test_methods_by_group_match_separate_fits(hs):
    fit = semkit.cfa(HS3, hs, group="school")
    for school in SCHOOLS:
        alone = semkit.cfa(HS3, hs[hs["school"] == school], meanstructure=True)
        pairs = [(fit.matrices(group=school)[name], matrix) for name, matrix in alone.matrices().items()]
        pairs += [
            (fit.implied(group=school).cov, alone.implied().cov),
            (fit.implied(group=school).mean, alone.implied().mean),
            (fit.residuals("cor", group=school).cov, alone.residuals("cor").cov),
            (fit.r_squared(group=school), alone.r_squared()),
        ]
        for together, apart in pairs:
            np.testing.assert_allclose(together, apart, atol=1e-5)


@pytest.mark.parametrize("method", ["matrices", "implied", "residuals", "r_squared", "coverage"])
def test_methods_by_group_ask_which_group(hs, method):
    call = getattr(semkit.cfa(HS3, hs, group="school"), method)
    for group in (None, "Paster"):
        with pytest.raises(semkit.OptionError, match="'Pasteur' or 'Grant-White'"):
            call(group=group)


def test_rows_without_a_group_are_counted():
    model, bfi = "N =~ N1 + N2 + N3 + N4 + N5", load("bfi")
    with pytest.raises(semkit.DataError, match=r"education.*223 rows.*listwise"):
        semkit.cfa(model, bfi, group="education")
    assert semkit.cfa(model, bfi, group="education", missing="listwise").nobs == 2481


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        ("", {**SCALAR, "group_partial": "x33 ~ 1"}, "x33"),
        ("", {"group_equal": "loadings"}, "two groups"),
        ("", {"group": "school", "group_partial": "x3 ~ 1"}, "needs group_equal"),
        ("", {"group": "school", "group_label": ["Paster"]}, "Paster.*Pasteur"),
        ("", {"group": "id"}, "1 usable row in group 1"),
        ("visual ~ sex", {"group": "sex"}, "sex, which is in the model"),
        ("x1 ~~ c(1, 2, 3)*x1", {"group": "school"}, "3 values for x1 ~~ x1.*2 groups"),
    ],
)
def test_unworkable_groups_are_refused(hs, extra, options, message):
    with pytest.raises(semkit.SemkitError, match=message):
        semkit.cfa(f"{HS3}\n{extra}", hs, **options)
