"""Scores and predictions: whose they are, and what they may depend on."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference_cases import HERE, HS3, load

import semkit
from semkit.data.coding import codebook_of, coded_rows
from semkit.inference.scoring import Request

HS, ITEMS = load("holzinger1939"), [f"x{i}" for i in range(1, 10)]
NEU = "N =~ N1 + N2 + N3 + N4 + N5"
METHODS = pytest.mark.parametrize("method", ["regression", "bartlett"])


@pytest.fixture(scope="module")
def fit():
    return semkit.cfa(HS3, HS)


@pytest.fixture(scope="module")
def curve():
    """A latent curve with each person's own ages, some of them missing with their scores."""
    wide = load("visits").pivot(index="id", columns="visit", values=["score", "age"])
    waves = wide["score"].columns
    wide.columns = [f"{name}{wave}" for name, wave in wide.columns]
    lines = [f"i =~ 1*score{t}; s =~ data(age{t})*score{t}; score{t} ~~ v*score{t}" for t in waves]
    return semkit.growth("\n".join(lines), wide), wide


def with_gaps(frame, share):
    return frame.mask(np.random.default_rng(1).random(frame.shape) < share)


def test_rows_dropped_listwise_keep_their_place_and_get_scores():
    data = load("bfi").set_axis(np.arange(2800) // 2 + 1000)

    scores = semkit.cfa(NEU, data, missing="listwise").scores()

    assert scores.index.equals(data.index)
    assert scores["N"].notna().all()


def test_a_row_alone_has_its_score_in_the_sample(fit):
    assert_allclose(fit.scores(HS.iloc[[0]]), [[-0.818, -0.138, 0.062]], atol=5e-4)


@METHODS
def test_scores_do_not_depend_on_the_other_rows(fit, method):
    data = with_gaps(HS[ITEMS], 0.5).iloc[:40]

    alone = pd.concat([fit.scores(data.iloc[[i]], method, se=True) for i in range(len(data))])

    pd.testing.assert_frame_equal(alone, fit.scores(data, method, se=True), rtol=1e-6)


def test_incomplete_rows_follow_the_textbook_formulas(fit):
    data, matrices = with_gaps(HS[ITEMS], 0.25).iloc[:30], fit.matrices()
    loadings, phi, theta = (matrices[name].to_numpy() for name in ("Lambda", "Phi", "Theta"))
    regression, bartlett = (fit.scores(data, method, se=True).to_numpy() for method in ("eap", "ML"))

    for i, row in enumerate((data - HS[ITEMS].mean()).to_numpy()):
        seen = ~np.isnan(row)
        weights = loadings[seen].T / theta.diagonal()[seen]
        information = weights @ loadings[seen]
        posterior = np.linalg.inv(np.linalg.inv(phi) + information)
        assert_allclose(regression[i], [*posterior @ weights @ row[seen], *posterior.diagonal() ** 0.5])
        known = np.where(information.diagonal() > 0, information.diagonal(), np.nan)
        assert_allclose(bartlett[i], [*weights @ row[seen] / known, *known**-0.5], rtol=1e-6, atol=1e-8)


def test_what_a_row_says_nothing_of_is_missing(fit):
    data = HS[ITEMS].iloc[:2].assign(x1=np.nan, x2=np.nan, x3=np.nan)
    data.iloc[1] = np.nan

    assert fit.scores(data).isna().to_numpy().tolist() == [[False] * 3, [True] * 3]
    assert fit.scores(data, "bartlett").iloc[0].isna().tolist() == [True, False, False]
    assert fit.scores(data.iloc[1:]).isna().all(axis=None)
    assert fit.scores(data.iloc[:0], "bartlett", se=True).shape == (0, 6)


@METHODS
@pytest.mark.parametrize(
    "model", [f"{HS3}\nvisual ~ ageyr\nx3 ~ sex", "c <~ x1 + x2 + x3\nf =~ x4 + x5 + x6\nf ~ c"]
)
def test_a_mean_structure_changes_no_score(model, method):
    plain, with_means = (semkit.sem(model, HS, meanstructure=flag) for flag in (False, True))

    pd.testing.assert_frame_equal(plain.scores(method=method), with_means.scores(method=method), atol=1e-4)


def test_a_covariate_counts_once():
    fit = semkit.sem("f =~ x4 + x5 + x6\nf ~ ageyr", HS)

    slope = np.polyfit(HS["ageyr"], fit.scores()["f"], 1)[0]

    assert_allclose(slope, fit.matrices()["Gamma"].iloc[0, 0], rtol=1e-4)


def test_bartlett_scores_of_a_higher_order_are_unbiased():
    fit = semkit.cfa(f"{HS3}\ng =~ visual + textual + speed", HS)
    matrices = fit.matrices()
    first = matrices["Gamma"]["g"]
    row = HS[ITEMS].mean() + 2 * matrices["Lambda"][first.index] @ first

    assert_allclose(fit.scores(row.to_frame().T, "bartlett")[[*first.index, "g"]], [[*2 * first, 2]])


@METHODS
def test_an_indicator_without_error_is_its_factor(method):
    scores = semkit.cfa("f =~ x1 + x2 + x3\ng =~ x4", HS).scores(method=method, se=True)

    assert_allclose(scores["g"], HS["x4"] - HS["x4"].mean(), atol=1e-8)
    assert (scores["g_se"] == 0).all()


@METHODS
def test_units_do_not_matter(fit, method):
    rescaled = semkit.cfa(HS3, HS.assign(x1=HS["x1"] * 1e6, x4=HS["x4"] * 1e-6))

    assert_allclose(rescaled.scores(method=method) / [1e6, 1e-6, 1], fit.scores(method=method), atol=1e-4)


def test_groups():
    fit = semkit.cfa(HS3, HS, group="school", group_equal=["loadings", "intercepts"])
    last = HS.iloc[-3:]

    pd.testing.assert_frame_equal(fit.scores(last[ITEMS], group="Grant-White"), fit.scores().iloc[-3:])
    assert fit.scores(last.assign(school=None)).isna().all(axis=None)
    with pytest.raises(semkit.DataError, match="school is Eton in the row with index 298"):
        fit.scores(last.assign(school="Eton"))
    with pytest.raises(semkit.DataError, match="'school' is not a column"):
        fit.scores(last[ITEMS])


def test_rows_of_a_group_that_was_left_out_have_no_score():
    fit = semkit.cfa(HS3, HS.assign(age=HS["ageyr"].clip(12, 14)), group="age", group_label=[13, 12])

    assert fit.scores()["speed"].isna().equals(HS["ageyr"] > 13)


def test_varying_times_give_the_conditional_modes_of_lme4(curve):
    expected = json.loads((HERE / "reference" / "tools" / "expected.json").read_text())["varying"]

    assert_allclose(curve[0].scores(se=True).iloc[:12], expected, rtol=1e-3)


@METHODS
def test_a_value_without_its_time_is_not_used(curve, method):
    fit, wide = curve

    undated, unmeasured = (fit.scores(wide.assign(**{name: np.nan}), method) for name in ("age2", "score2"))

    pd.testing.assert_frame_equal(undated, unmeasured, rtol=1e-5)


def test_a_forecast_lies_on_the_curve_of_the_earlier_values(curve):
    fit, wide = curve
    earlier = fit.scores(wide.assign(score3=np.nan))

    forecast = fit.predict(wide.drop(columns="score3"), "score3")

    assert_allclose(forecast["score3"], earlier["i"] + earlier["s"] * wide["age3"])


def test_prediction_is_least_squares_in_a_regression():
    fit = semkit.sem("x1 ~ x4 + x7 + x4:x7", HS)
    design = np.column_stack([np.ones(301), HS["x4"], HS["x7"], HS["x4"] * HS["x7"]])
    weights, squares, *_ = np.linalg.lstsq(design, HS["x1"])

    predicted = fit.predict(HS[["x4", "x7"]], se=True)

    assert_allclose(predicted["x1"], design @ weights, rtol=1e-5)
    assert_allclose(predicted["x1_se"], np.sqrt(squares[0] / 301), rtol=1e-5)
    assert fit.predict().equals(predicted[["x1"]])


def test_scoring_needs_no_fitted_rows(fit):
    analysis = fit._analysis
    bare = replace(analysis, setting=replace(analysis.setting, sample=replace(analysis.sample, cases=())))
    rows = coded_rows(HS, codebook_of(bare.table, bare.sample, bare.options))

    assert_allclose(bare.score_rows(rows, Request(None, False)).mean, fit.scores())


def test_summary_statistics(fit):
    summary = {"sample_cov": HS[ITEMS].cov(), "sample_nobs": 301}
    with_means = semkit.cfa(HS3, sample_mean=HS[ITEMS].mean(), **summary)

    assert_allclose(with_means.scores(HS), fit.scores(), atol=1e-4)
    with pytest.raises(semkit.DataError, match="holds no rows"):
        with_means.scores()
    with pytest.raises(semkit.DataError, match="Pass sample_mean"):
        semkit.cfa(HS3, **summary).scores(HS)


def test_new_rows_get_the_category_codes_of_the_fit():
    data, words = load("holzinger1939_ordinal"), ["never", "rarely", "often", "always"]
    data["o1"] = pd.Categorical.from_codes(data["o1"] - 1, words, ordered=True)
    fit = semkit.cfa("f =~ o1 + o2 + b3", data.replace({"o2": {2: 1}}), ordered=True)
    book = codebook_of(fit._analysis.table, fit._analysis.sample, fit.options)
    new = pd.DataFrame({"o1": ["always", None], "o2": [4, 3], "b3": [True, False]})

    assert_allclose(coded_rows(new, book).values, [[3, np.nan], [2, 1], [1, 0]])
    with pytest.raises(semkit.DataError, match="o2 is 2 in the row with index 0, a category"):
        coded_rows(new.assign(o2=2), book)
    assert "o2 has a category" in coded_rows(data, book, is_fitted=True).problems[0].text


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda fit: fit.scores(HS.drop(columns="x2")), semkit.DataError, "'x2' is not a column"),
        (lambda fit: fit.scores(HS.assign(x2=np.inf)), semkit.DataError, "x2 holds inf"),
        (lambda fit: fit.scores(HS.assign(x2="a")), semkit.DataError, "x2 holds text"),
        (lambda fit: fit.scores(method="bartlet"), semkit.OptionError, "Did you mean 'bartlett'"),
        (lambda fit: fit.scores(group="a"), semkit.OptionError, "no such group"),
        (lambda fit: fit.predict(), semkit.OptionError, "no outcome"),
        (lambda fit: fit.predict(outcomes="visual"), semkit.OptionError, "no observed variable"),
        (lambda fit: fit.predict(outcomes="x1", predictors="x1"), semkit.OptionError, "Both"),
        (lambda _: semkit.sem("x1 ~ x2", HS).scores(), semkit.ModelError, "no latent variable"),
    ],
)
def test_refusals(fit, call, error, words):
    with pytest.raises(error, match=words):
        call(fit)
