"""Each template against lavaan's fit of the same model written out separately (cases/templates.toml)."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_cases import CASES, HERE, load

import semkit
from semkit.templates import latent_change, latent_curve, parallel_curves, ri_clpm, second_order_curve


def waves(stem, count=4):
    return [f"{stem}{wave}" for wave in range(1, count + 1)]


def both(count):
    return {"x": waves("x", count), "y": waves("y", count)}


ITEMS = [[f"{item}{wave}" for item in "abc"] for wave in (1, 2, 3)]
STABLE = {"x": waves("v"), "y": waves("w")}
DAYS = [0, 1, 3, 4, 6, 7, 9]
TEXTS = {
    "cubic": latent_curve(
        [f"d{day}" for day in DAYS], shape="cubic", times=DAYS, origin=4, residuals="equal"
    ),
    "time_varying": latent_curve(
        waves("t"), covariates=["x1", "x2"], time_varying=waves("c"), time_varying_effects="equal"
    ),
    "autocorrelated": latent_curve(["x1", "x2", "x3", "x5"], times=[0, 1, 2, 4], residuals="autocorrelated"),
    "ordinal": latent_curve(waves("u"), categories=3, covariates="z"),
    "ordinal_equal": latent_curve(waves("u"), categories=3, residuals="equal"),
    "parallel": parallel_curves(both(4), covariates=["z"], concurrent="equal"),
    "second_order": second_order_curve(ITEMS, invariance="strict", partial=["c3"]),
    "dual_change": latent_change(both(5)),
    "constant_change": latent_change(waves("x"), change="constant", residuals="free", covariates=["z"]),
    "proportional_change": latent_change(waves("x"), change="proportional"),
    "free_change": latent_change(both(3), change="free"),
    "ri_clpm": ri_clpm(STABLE, lags="equal", covariates=["z"]),
}


def fit_as_told(text, data):
    """Make the call that the text's own comment gives."""
    call = text.splitlines()[1].removeprefix("# Fit with ").removesuffix(".")
    return eval(call, {"semkit": semkit, "text": text, "data": data})


@pytest.mark.parametrize("name", TEXTS)
def test_template_matches_lavaan(name):
    case = CASES[f"templates-{name}"]
    expected = case.expected()

    fit = fit_as_told(TEXTS[name], case.frame())

    measures = {
        m: expected["measures"][m] for m in ("chisq", "df", "npar", "logl") if m in expected["measures"]
    }
    assert fit.fit_measures()[list(measures)].to_dict() == pytest.approx(measures, rel=1e-5)
    assert not [problem for problem in fit.problems if "by default" in problem or "at zero" in problem]
    ours, theirs = fit.estimates(), pd.DataFrame(expected["estimates"])
    shared = theirs.merge(ours, on=["lhs", "op", "rhs"])
    defined = theirs[theirs["op"] == ":="].merge(ours, left_on="lhs", right_on="label")
    assert len(defined.drop_duplicates("label")) == (theirs["op"] == ":=").sum()
    if name == "free_change":  # The scores' errors are zero here, and the changes' variances there.
        shared = theirs.query("lhs == 'x2' and op == '~' and rhs == 'y1'").merge(
            ours.query("lhs == 'change2_x' and rhs == 'true1_y'"), on="op"
        )
    assert len(shared)
    for column in ("est", "se"):
        compared = pd.concat([shared, defined])
        np.testing.assert_allclose(compared[f"{column}_y"], compared[f"{column}_x"], rtol=3e-4, atol=1e-4)


def test_autocorrelation_over_fractional_steps_matches_nlme():
    days = [0, 2, 5, 7, 9]
    text = latent_curve([f"d{day}" for day in days], times=days, residuals="autocorrelated")
    expected = json.loads((HERE / "reference" / "curves" / "mixed.json").read_text())["uneven"]

    fit = semkit.growth(text + "s ~~ 0*s + 0*i", load("sleepstudy"))

    assert fit.fit_measures()["logl"] == pytest.approx(expected["logl"], abs=1e-4)


def loadings(text, factor):
    table = semkit.Model(text).statements()
    return table.loc[(table["lhs"] == factor) & (table["op"] == "=~"), "fixed"].tolist()


def test_shapes_have_their_loadings():
    assert loadings(latent_curve(waves("t"), shape="intercept"), "s") == []
    assert loadings(latent_curve(waves("t"), shape="Quadratic", times=np.array([0, 0.1, 3, 6])), "q") == [
        0,
        0.01,
        9,
        36,
    ]
    np.testing.assert_array_equal(
        loadings(latent_curve(waves("t"), shape="basis"), "s"), [0, np.nan, np.nan, 1]
    )
    piecewise = latent_curve(waves("t", 5), shape="piecewise", knots=1.5, origin=3)
    assert loadings(piecewise, "s1") == [-1.5, -0.5, 0, 0, 0]
    assert loadings(piecewise, "s2") == [-1.5, -1.5, -1, 0, 1]


def test_prefixes_let_two_texts_be_joined():
    joined = "".join(latent_curve(waves(x), residuals="equal", prefix=f"{x}_") for x in "xy")
    texts = joined, parallel_curves(both(4), residuals="equal", concurrent="zero")

    first, second = (semkit.growth(text, load("panel")).fit_measures() for text in texts)

    pd.testing.assert_series_equal(first, second)


@pytest.mark.parametrize(
    ("text", "df"),
    [
        (latent_change(waves("x", 2), change="free", covariates=["z"]), 0),
        (latent_change(both(4), coupling=False), 44 - 14 - 2 - 3),
        (latent_change(both(4), change="proportional"), 44 - 5 - 4 - 3),
        (ri_clpm(STABLE), 9),
        (second_order_curve(ITEMS, correlated_items=False, residuals="equal"), 54 - 4 - 9 - 1 - 5),
        (latent_curve(waves("u", 5), categories=3, residuals="autocorrelated"), 20 - 2 - 4 - 1),
    ],
    ids=range(6),
)
def test_variants_have_the_degrees_of_freedom_that_their_parameters_leave(text, df):
    assert fit_as_told(text, load("panel")).fit_measures()["df"] == df


AWKWARD = st.sampled_from(
    [
        "NA",
        "1",
        "a + b",
        "x#y",
        "a;i ~ 0*1",
        'say "x"',
        "group",
        "a:b",
        "$x$",
        "age-1",
        "I(z)",
        "pi",
        " y",
        "ü",
        "c",
    ]
)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(AWKWARD, min_size=7, max_size=7, unique=True), st.sampled_from([0, 10]))
def test_names_cannot_change_the_model(names, origin):
    data = semkit.from_long(load("visits"), id="id", time="age", value="score", keep=["treated"]).data
    data = data[["score_1", "score_2", "score_3", "age_1", "age_2", "age_3", "treated"]].head(60)

    def loglik(columns):
        text = latent_curve(
            columns[:3], times=columns[3:6], covariates=columns[6:], origin=origin, residuals="equal"
        )
        return semkit.growth(text, data.set_axis(columns, axis=1)).fit_measures()["logl"]

    assert loglik(names) == pytest.approx(loglik(list(data)), abs=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcomes": "t1"}, "at least 2"),
        ({"outcomes": {"t1", "t2"}}, "must be a list"),
        ({"outcomes": ["t1", "t2\nq =~ x"]}, "line break"),
        ({"outcomes": ["t1", "t`2"]}, "backtick"),
        ({"covariates": ["t1"]}, "more than once"),
        ({"covariates": ["s"]}, "prefix="),
        ({"covariates": ["residual"], "residuals": "equal"}, "prefix="),
        ({"shape": "quadratik"}, "Did you mean 'quadratic'"),
        ({"times": [0, 1, 2]}, "3 items for 4 waves"),
        ({"times": [0, 2, 1, 3]}, "must rise"),
        ({"times": [0, 1, 2, "age"]}, "finite numbers"),
        ({"shape": "basis", "times": [0, 1, 2, 4]}, "takes no loadings"),
        ({"knots": [1]}, "go together"),
        ({"shape": "piecewise"}, "go together"),
        ({"shape": "piecewise", "knots": [3]}, "Move or drop a knot"),
        ({"outcomes": ["t1", "t2"], "shape": "quadratic"}, "simpler shape"),
        ({"time_varying": ["c1", "c2"]}, "2 items for 4 waves"),
        ({"time_varying_effects": "equal"}, "needs covariates"),
        ({"categories": 1}, "2 or more"),
        ({"categories": 3, "times": waves("age")}, "shared times"),
    ],
)
def test_faulty_curves_are_refused(options, message):
    with pytest.raises(semkit.OptionError, match=message):
        latent_curve(**{"outcomes": waves("t")} | options)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: parallel_curves({"x": waves("x")}), "at least 2 names"),
        (lambda: parallel_curves({"x": waves("x"), "y": waves("y", 3)}), "3 items for 4 waves"),
        (lambda: second_order_curve([["a1", "b1"], ["a2", "b2", "c2"]]), "same items"),
        (lambda: second_order_curve(ITEMS, partial=["a2"]), "sets the scale"),
        (lambda: latent_change(waves("x", 2)), "change='free'"),
        (lambda: latent_change(waves("x"), change="free", residuals="equal"), "no residuals"),
        (lambda: latent_change(waves("x"), coupling=True), "two or more processes"),
        (lambda: ri_clpm(both(2)), "at least 3"),
    ],
)
def test_other_faulty_templates_are_refused(write, message):
    with pytest.raises(semkit.OptionError, match=message):
        write()
