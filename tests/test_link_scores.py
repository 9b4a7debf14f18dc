"""Scores and predictions under links and for ordinal fits, against mirt, lavaan and sums over a grid."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, ndtr

import semkit
from semkit.data.coding import coded_rows
from semkit.inference.scoring import Request
from semkit.marginal.fitted import expectations
from semkit.marginal.fitted.scores import linked_scores
from semkit.marginal.likelihood.sweep import Integrand

HERE = Path(__file__).parent
PEERS = json.loads((HERE / "reference/linkscores/peers.json").read_text())
BFI = semkit.datasets.load("bfi")
HS = pd.read_csv(HERE / "data/holzinger1939_ordinal.csv")
ITEMS = ["N1", "N2", "N3", "N4", "N5"]
COMPLETE = BFI.dropna(subset=ITEMS)
NEU = "N =~ N1 + N2 + N3 + N4 + N5"
THREE = "visual =~ o1 + o2 + o3\ntextual =~ o4 + o5 + o6\nspeed =~ o7 + o8 + o9"
GRID = np.linspace(-7, 7, 281)


@cache
def irt(kind):
    if kind == "two":
        data = BFI.iloc[:600][["N1", "N2", "N3", "N4", "C1", "C2", "C3"]]
        return semkit.irt(data, "graded", factors="N =~ N1 + N2 + N3 + N4\nC =~ C1 + C2 + C3"), data
    data = 1 * (COMPLETE[ITEMS] > 3) if kind == "binary" else COMPLETE[ITEMS]
    return semkit.irt(data, {"binary": "2PL", "gpcm": "partial_credit"}.get(kind, kind)), data


def values_of(fit):
    return {f"{row.lhs}{row.op}{row.rhs}": row.est for row in fit.estimates().itertuples()}


def moments(weights, *functions):
    """Posterior means, then standard deviations, over a grid."""
    means = [(weights * f).sum() / weights.sum() for f in functions]
    squares = [(weights * f**2).sum() / weights.sum() for f in functions]
    return np.array([*means, *np.sqrt(np.array(squares) - np.square(means))])


def normal(y, mean, variance):
    return 1.0 if np.isnan(y) else stats.norm.pdf(y, mean, np.sqrt(variance))


@pytest.mark.parametrize("method", ["eap", "map", "ml"])
@pytest.mark.parametrize("kind", ["graded", "gpcm", "nominal", "binary", "two"])
@pytest.mark.filterwarnings("ignore:The ML score is infinite")
def test_scores_match_mirt(kind, method):
    fit, data = irt(kind)
    rows = pd.DataFrame(np.array(PEERS[kind]["patterns"], float), columns=data.columns)
    expected = np.array(PEERS[kind][method], float)  # An infinite score is stored as null.

    actual = fit.scores(rows, method, se=True).to_numpy()

    assert_allclose(np.where(np.isinf(actual), np.nan, actual), expected, atol=1e-3)


def test_extreme_patterns_have_finite_eap_and_infinite_ml_scores():
    fit, _ = irt("binary")
    rows = pd.DataFrame([[1] * 5, [0] * 5, [np.nan] * 5, [1, *[np.nan] * 4]], columns=ITEMS)

    with pytest.warns(semkit.SemkitWarning, match="infinite in 3 rows"):
        ml = fit.scores(rows, "ml", se=True)

    assert_allclose(fit.scores(rows).theta[:3], [1.347, -1.126, np.nan], atol=1e-3)  # mirt
    assert_allclose(ml, [[np.inf, np.inf], [-np.inf, np.inf], [np.nan, np.nan], [np.inf, np.inf]])


def test_a_row_is_scored_alike_alone_and_with_a_gap_in_the_codes():
    data = COMPLETE[ITEMS].replace({"N1": {3: 2}})
    fit = semkit.irt(data, "graded")

    assert_allclose(
        fit.scores(pd.DataFrame([[6, 3, 2, 6, 4]], columns=ITEMS), se=True), PEERS["merged"], atol=2e-4
    )
    assert_allclose(fit.scores(data.iloc[[7]], se=True), fit.scores(se=True).iloc[[7]], atol=1e-9)


def test_scores_need_no_cases():
    fit, data = irt("two")
    model = replace(fit._analysis.frozen, sample=replace(fit._analysis.sample, cases=()))

    scores = linked_scores(model, coded_rows(data.head(), fit._analysis.codebook), Request(None, False))

    assert_allclose(scores.mean, fit.scores(data.head()))


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("delta", {}),
        ("theta", {"parameterization": "theta"}),
        ("groups", {"group": "school", "group_equal": ["loadings", "thresholds", "intercepts"]}),
    ],
)
def test_ordinal_modes_match_lavaan(case, options):
    fit = semkit.cfa(THREE, HS, ordered=True, **options)

    assert_allclose(fit.scores(HS.iloc[[0, 1, 2, 3, -4, -3, -2, -1]], "map"), PEERS[case], atol=1e-3)


def test_ordinal_modes_allow_for_intercepts():
    equal = ["loadings", "thresholds"]
    fit = semkit.cfa(THREE, HS, ordered=True, group="school", group_equal=equal)

    assert_allclose(fit.scores(HS.tail(4), "map"), PEERS["intercepts"], atol=1e-3)


def test_ordinal_scores_of_new_rows_are_those_in_the_sample():
    fit = semkit.cfa(NEU, BFI.iloc[:400].dropna(subset=ITEMS), ordered=True)

    assert_allclose(fit.scores(BFI.iloc[:2], "map").N, [-0.072, 0.115], atol=1e-3)  # lavaan, in the sample


def test_a_covariate_counts_once():
    data = BFI.iloc[:500].dropna(subset=ITEMS)
    fit = semkit.sem(NEU + "\nN ~ gender", data, ordered=ITEMS)

    scores = fit.scores(method="map").N

    assert [scores.iloc[0], np.polyfit(data.gender, scores, 1)[0]] == pytest.approx([0.179, 0.166], abs=1e-3)
    assert fit.scores(data.head(1).assign(gender=np.nan)).N.isna().all()


@pytest.mark.parametrize("relation", ["o1 ~~ o2", "o2 ~ o1", "o1 ~~ x4", "x4 ~ o1", "o1 ~ x4"])
def test_ordinal_scores_with_related_residuals(relation):
    """The oracle: the factor and the responses are jointly normal, and a row is a box of that."""
    ordinal = ["o1", "o2", "o3"]
    fit = semkit.sem(f"f =~ o1 + o2 + o3 + x4 + x5\n{relation}", HS, ordered=ordinal)
    v, names = values_of(fit), ["f", *ordinal, "x4", "x5"]
    paths = np.array([[v.get(f"{x}=~{y}", v.get(f"{y}~{x}", 0)) for x in names] for y in names])
    errors = np.array([[v.get(f"{x}~~{y}", v.get(f"{y}~~{x}", 0)) for x in names] for y in names])
    effects = np.linalg.inv(np.eye(6) - paths)
    cov, mean = effects @ errors @ effects.T, effects @ [v[f"{x}~1"] for x in names]
    row, points = HS.iloc[4], np.polynomial.legendre.leggauss(40)
    edges = [[-7, *(v[f"{y}|t{k}"] for k in (1, 2, 3)), 7][row[y] - 1 :][:2] for y in ordinal]
    axes = np.meshgrid(*((a + b + (b - a) * points[0]) / 2 for a, b in edges))
    at = np.stack(np.broadcast_arrays(*axes, row.x4, row.x5), -1)
    weights = stats.multivariate_normal(mean[1:], cov[1:, 1:]).pdf(at) * np.prod(
        np.meshgrid(*3 * points[1:]), 0
    )
    gain = np.linalg.solve(cov[1:, 1:], cov[0, 1:])
    score, sd = moments(weights, mean[0] + (at - mean[1:]) @ gain)

    expected = [score, np.sqrt(sd**2 + cov[0, 0] - gain @ cov[0, 1:])]
    assert_allclose(fit.scores(HS.iloc[[4]], se=True).iloc[0], expected, atol=5e-4)


def test_an_improper_ordinal_fit_has_no_scores():
    with pytest.warns(semkit.SemkitWarning):
        fit = semkit.cfa("f =~ o1 + o2 + o3\nf ~~ 1.2*f", HS, ordered=True)

    with pytest.raises(semkit.ModelError, match="improper"):
        fit.scores()


@pytest.mark.parametrize("method", ["eap", "map", "ml"])
def test_normal_variables_are_scored_as_by_ml(method):
    model = "a =~ x1 + x2 + x3\nb =~ x4 + x5 + x6\nc =~ x7 + x8 + x9\ng =~ a + b + c"
    data = pd.read_csv(HERE / "data/holzinger1939_missing.csv")
    marginal, plain = semkit.sem(model, data, estimator="MML"), semkit.sem(model, data)

    assert_allclose(marginal.scores(method=method, se=True), plain.scores(method=method, se=True), atol=1e-3)


@cache
def mixed():
    """f is integrated numerically, and g in closed form."""
    random = np.random.default_rng(3)
    x, e = random.normal(size=400), random.normal(size=(5, 400))
    f = 0.5 * x + e[0]
    g = 0.6 * f + 0.3 * f**2 + 0.7 * e[1]
    data = pd.DataFrame({"x": x, "n": f + e[2], "y1": g + e[3], "y2": g + e[4]})
    data["b"] = 1 * (random.random(400) < expit(1.5 * f))
    data["k"] = random.negative_binomial(2, 2 / (2 + np.exp(0.5 + 0.6 * f)))
    model = "f =~ n + b + k\ng =~ y1 + y2\nf ~ x\ng ~ f + f:f"
    return semkit.sem(model, data, ordered=["b"], family={"k": "negative_binomial"}), data


def joint_density(v, row, f, g):
    size, rate = 1 / v["k~~k"], np.exp(v["k~1"] + v["f=~k"] * f)
    return (
        normal(0, f - v["f~x"] * row.x, v["f~~f"])
        * normal(0, g - v["g~f"] * f - v["g~f:f"] * f**2, v["g~~g"])
        * normal(row.n, v["n~1"] + f, v["n~~n"])
        * normal(row.y1, v["y1~1"] + g, v["y1~~y1"])
        * normal(row.y2, v["y2~1"] + v["g=~y2"] * g, v["y2~~y2"])
        * (1 if np.isnan(row.b) else expit((2 * row.b - 1) * (v["f=~b"] * f - v["b|t1"])))
        * (1 if np.isnan(row.k) else stats.nbinom.pmf(row.k, size, size / (size + rate)))
    )


def test_means_and_modes_with_a_product_a_count_and_gaps():
    fit, data = mixed()
    v, rows = values_of(fit), data.head(4).astype(float)
    rows.loc[1, ["y1", "k"]] = rows.loc[2, ["n", "b"]] = rows.loc[3, ["y1", "y2"]] = np.nan
    means, modes = fit.scores(rows, se=True), fit.scores(rows, "map", se=True)
    f, g = np.meshgrid(GRID, 2 * GRID)

    for i, row in rows.iterrows():

        def loss(at, row=row):
            return -np.log(joint_density(v, row, *at))

        peak, steps = optimize.minimize(loss, [0, 0], tol=1e-9).x, 1e-3 * np.eye(2)
        bend = [
            [loss(peak + a + b) - loss(peak + a - b) - loss(peak - a + b) + loss(peak - a - b) for a in steps]
            for b in steps
        ]
        assert_allclose(means.loc[i], moments(joint_density(v, row, f, g), f, g), atol=2e-4)
        assert_allclose(modes.loc[i], [*peak, *np.sqrt(4e-6 * np.linalg.inv(bend).diagonal())], atol=1e-4)


def test_predictions_of_normal_binary_and_count_outcomes():
    fit, data = mixed()
    v, (f, g) = values_of(fit), np.meshgrid(GRID, 2 * GRID)
    weights = joint_density(v, data.assign(y2=np.nan, b=np.nan, k=np.nan).iloc[0], f, g)
    rate = np.exp(v["k~1"] + v["f=~k"] * f)
    expected = moments(weights, expit(v["f=~b"] * f - v["b|t1"]), v["y2~1"] + v["g=~y2"] * g, rate)
    expected[3] = np.sqrt(expected[0] * (1 - expected[0]))
    expected[4] = np.sqrt(expected[4] ** 2 + v["y2~~y2"])
    expected[5] = np.sqrt(expected[5] ** 2 + moments(weights, rate + v["k~~k"] * rate**2)[0])

    actual = fit.predict(data.head(1), ["b", "y2", "k"], se=True)

    assert_allclose(actual[["b", "y2", "k", "b_se", "y2_se", "k_se"]].iloc[0], expected, atol=3e-4)


def test_bad_counts_and_outcomes_are_refused():
    fit, data = mixed()

    with pytest.raises(semkit.DataError, match="k is declared a count"):
        fit.scores(data.head(2).assign(k=-1))
    with pytest.raises(semkit.OptionError, match="conditional on x"):
        fit.predict(outcomes="x")


def test_bifactor_scores():
    model = """g =~ 1*b1 + 1*b2 + 1*b3 + 1*b4 + 1*b5 + 1*b6
        s =~ 1*b1 + 1*b2 + 1*b3
        t =~ 1*b4 + 1*b5 + 1*b6
        h =~ x7 + x8 + x9
        h ~ s + t"""
    items = [f"b{i}" for i in range(1, 7)]
    e = np.random.default_rng(5).normal(size=(13, 300))
    data = pd.DataFrame({y: 1 * (0.7 * (e[0] + e[1 + i // 3]) > e[3 + i]) for i, y in enumerate(items)})
    data[["x7", "x8", "x9"]] = (0.5 * e[1] - 0.5 * e[2] + e[9] + e[10:]).T
    fit = semkit.sem(
        model, data, estimator="MML", link="probit", ordered=items, orthogonal=True, integration_points=5
    )
    v, row = values_of(fit), data.iloc[[0]].assign(x7=np.nan, x8=np.nan, x9=np.nan)
    g, s, t = (z * v[f"{x}~~{x}"] ** 0.5 for z, x in zip(np.meshgrid(*3 * [GRID[::4]]), "gst", strict=True))
    weights = normal(0, g, v["g~~g"]) * normal(0, s, v["s~~s"]) * normal(0, t, v["t~~t"])
    for i, y in enumerate(items):
        weights = weights * ndtr((2 * row[y].item() - 1) * (g + (s if i < 3 else t) - v[f"{y}|t1"]))
    expected = moments(weights, g, s, t, v["h~s"] * s + v["h~t"] * t)
    expected[-1] = np.sqrt(expected[-1] ** 2 + v["h~~h"])

    assert_allclose(fit.scores(row, se=True).iloc[0], expected, atol=1e-3)


def test_mediators_that_are_missing_or_linked():
    data = HS.assign(kind=HS.o9.map({1: "a", 2: "b", 3: "c", 4: "c"}))
    model = "x4 ~ ageyr\nb5 ~ x4\nkind ~ b5"
    fit = semkit.sem(model, data, estimator="MML", ordered=["b5"], family={"kind": "nominal"})
    v, rows = values_of(fit), data.head(2).assign(x4=[2.0, np.nan], b5=[1, np.nan])
    x4 = v["x4~1"] + v["x4~ageyr"] * rows.ageyr[1] + GRID * v["x4~~x4"] ** 0.5
    odds = np.exp([0, *(v[f"kind[{k}]~1"] + v[f"kind[{k}]~b5"] for k in "bc")])

    chance = moments(stats.norm.pdf(GRID), expit(v["b5~x4"] * x4 - v["b5|t1"]))[0]
    assert_allclose(fit.predict(rows, "b5").b5, [expit(2 * v["b5~x4"] - v["b5|t1"]), chance], atol=1e-4)
    assert_allclose(fit.predict(rows)[["kind[a]", "kind[b]", "kind[c]"]], [odds / odds.sum(), [np.nan] * 3])


def test_scores_with_guessing():
    random, items = np.random.default_rng(6), [f"y{i}" for i in range(6)]
    chances = 0.2 + 0.8 * expit(2 * random.normal(size=(20_000, 1)) - np.linspace(0, 2, 6))
    fit = semkit.irt(pd.DataFrame(1 * (random.random(chances.shape) < chances), columns=items), "3PL")
    v, rows = values_of(fit), pd.DataFrame([[1, 0, 1, 1, 0, 1], [0] * 6], columns=items)
    g = fit.items().g.to_numpy()

    def loss(f):
        right = g + (1 - g) * expit([v[f"theta=~{y}"] * f - v[f"{y}|t1"] for y in items])
        return -np.log(np.where(rows.iloc[0], right, 1 - right)).sum()

    peak = optimize.minimize_scalar(loss, (0, 1)).x
    with pytest.warns(semkit.SemkitWarning, match="infinite in 1 row"):
        ml = fit.scores(rows, "ml", se=True)
    se = 1e-3 / np.sqrt(loss(peak + 1e-3) - 2 * loss(peak) + loss(peak - 1e-3))
    assert_allclose(ml, [[peak, se], [-np.inf, np.inf]], atol=1e-4)
    assert fit.standardized().query("rhs == 'g'").est.tolist() == pytest.approx(g)


def test_classes_are_mixed_by_their_posterior():
    random = np.random.default_rng(7)
    member = random.random(300) < 0.4
    level = random.normal(4 * member, 0.7)
    data = pd.DataFrame({y: level + random.normal(size=300) for y in "abc"})
    data["x"] = member + random.normal(size=300)
    fit = semkit.growth("i =~ 1*a + 1*b + 1*c\nclass ~ x", data, classes=2, starts=2, seed=1)
    rows = pd.DataFrame({"a": [2.2, 2.2], "b": 1.5, "c": np.nan, "x": [0.3, np.nan]})
    table = fit.estimates()
    v = [
        {f"{r.lhs}{r.op}{r.rhs}": r.est for r in table[table.latent_class == k].itertuples()} for k in (1, 2)
    ]
    second, grid = expit(v[0]["class[2]~1"] + 0.3 * v[0]["class[2]~x"]), GRID + 2
    weights = sum(
        share
        * normal(0, grid - w["i~1"], w["i~~i"])
        * normal(2.2, grid, w["a~~a"])
        * normal(1.5, grid, w["b~~b"])
        for share, w in zip((1 - second, second), v, strict=True)
    )

    for method in ("eap", "map"):  # Within a class the posterior is normal.
        assert_allclose(fit.scores(rows, method, se=True), [moments(weights, grid), [np.nan] * 2], atol=1e-6)
    assert fit.scores(rows, "ml").i.isna().tolist() == [False, True]


def test_five_correlated_factors():
    """The oracle: a sum over a grid of all five factors."""
    random, factors, grid = np.random.default_rng(8), "abcde", np.linspace(-4.5, 4.5, 16)
    scores = 0.6 * random.normal(size=(1500, 1)) + 0.8 * random.normal(size=(1500, 5))
    responses = 0.7 * scores.repeat(3, 1) + 0.7 * random.normal(size=(1500, 15))
    data = pd.DataFrame(np.digitize(responses, [-0.8, 0.5]), columns=[f + i for f in factors for i in "123"])
    fit = semkit.cfa(
        "\n".join(f"{f} =~ {f}1 + {f}2 + {f}3" for f in factors), data, ordered=True, std_lv=True
    )
    v, rows = values_of(fit), data.head(3).assign(e2=[np.nan, 0, 2])
    at = np.array(np.meshgrid(*5 * [grid], indexing="ij"))
    cov = np.array([[v[f"{min(f, g)}~~{max(f, g)}"] for g in factors] for f in factors])
    prior = np.exp(-0.5 * (at * np.tensordot(np.linalg.inv(cov), at, 1)).sum(0))

    for (_, row), actual in zip(rows.iterrows(), fit.scores(rows, se=True).to_numpy(), strict=True):
        weights = prior
        for y, code in row.dropna().items():
            edges = np.array([-9, v[f"{y}|t1"], v[f"{y}|t2"], 9])[int(code) :][:2, None]
            lower, upper = ndtr((edges - v[f"{y[0]}=~{y}"] * grid) / v[f"{y}~~{y}"] ** 0.5)
            weights = weights * (upper - lower).reshape([-1 if f == y[0] else 1 for f in factors])
        expected = moments(weights, *at)
        # The manual promises about 0.5% of a standard error for the scores, and 1% for the errors.
        assert (np.abs(actual - expected).reshape(2, 5) < np.outer([0.005, 0.01], expected[5:])).all()


@pytest.mark.parametrize(
    ("more", "options"),
    [
        ("g =~ 0.5*o1\no2 ~ x9\nf ~ x9", {"link": "probit"}),
        ("g =~ 0.5*o1", {"family": {"o1": "nominal", "o2": "partial_credit", "o4": "nominal"}}),
        ("g ~ 0.3*f + 0.2*f:f\nf ~~ 0.5*f\nb3 | 0.1*g", {"family": {"b3": "guessing"}}),
        ("f ~~ c(0.5, 1)*f + 0.2*g\ng ~~ 1*g\nf ~ c(0, 1)*1\ng ~ c(0, 1)*1", {"classes": 2, "starts": 1}),
    ],
)
def test_interpolated_items_give_what_exact_ones_do(more, options, monkeypatch):
    model = f"f =~ x7 + 1*o1 + 0.5*o2 + 1*b3\ng =~ x6 + 1*o4 + 2*b5\nx6 ~~ 0.5*x6\n{more}"
    ordered = [y for y in ("o1", "o2", "b3", "o4", "b5") if y not in options.get("family", ())]
    fit = semkit.sem(model, HS.head(150), ordered=ordered, estimator="MML", se="none", **options)
    rows = HS.head(30).assign(o2=HS.o2.mask(HS.id % 3 == 0))
    wild = rows.assign(x9=rows.x9.mask(HS.id == 1, 500))

    def results():
        return np.hstack([fit.scores(rows, se=True), fit.predict(rows, "b5", se=True), fit.scores(wild)])

    actual = results()
    monkeypatch.setattr(expectations, "InterpolatingIntegrand", Integrand)

    assert 0 < np.abs(actual - results()).max() < 1e-5
