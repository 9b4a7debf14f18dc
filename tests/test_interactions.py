"""Standardized values, simple slopes, simulation and the bootstrap, with links and latent products."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import semkit
from semkit.estimation.signs import reversed_factors
from semkit.inference.delta import row_values
from semkit.marginal.fitted.standardize import LinkStandardizer, NodeMoments
from semkit.resampling.units import Units

HERE = Path(__file__).parent
PEERS = json.loads((HERE / "reference/linkscores/peers.json").read_text())
HS = pd.read_csv(HERE / "data/holzinger1939_ordinal.csv")
TAL = semkit.datasets.load("tal_or")
MEASURES = "f =~ a1 + a2 + a3\ng =~ b1 + b2 + b3\nh =~ c1 + c2 + c3\n"
MODELS = {
    "product": "h ~ f + g + f:g",
    "means": "h ~ f + g + f:g\nf ~ 1\na1 ~ 0*1",
    "covariate": "f ~ x\nh ~ f + x + g + f:x",
    "square": "h ~ f + g + f:f",
}


@cache
def data():
    random = np.random.default_rng(1)
    x = random.exponential(size=400)
    f = 1 + 0.5 * x + random.normal(size=400)
    g = 0.4 * f + random.normal(size=400)
    factors = {"a": f, "b": g, "c": 0.3 * f + 0.2 * g + 0.3 * f * g + random.normal(size=400)}
    items = {f"{k}{i}": own + 0.6 * random.normal(size=400) for k, own in factors.items() for i in (1, 2, 3)}
    return pd.DataFrame(items).assign(x=x)


@cache
def fitted(name):
    return semkit.sem(MEASURES + MODELS[name], data())


def column(table, name="est"):
    return {f"{row.lhs}{row.op}{row.rhs}": getattr(row, name) for row in table.itertuples()}


@pytest.mark.parametrize("name", ["product", "means"])
def test_a_latent_product_has_the_variance_of_a_product_of_normals(name):
    fit = fitted(name)
    v, std = column(fit.estimates()), column(fit.standardized())
    ff, gg, fg, b = v["f~~f"], v["g~~g"], v["f~~g"], v["h~f:g"]
    first, second = v["h~f"], v["h~g"] + b * v["f~1"]  # At the means
    total = first**2 * ff + second**2 * gg + 2 * first * second * fg + b**2 * (ff * gg + fg**2) + v["h~~h"]

    assert fit.r_squared()["h"] == pytest.approx(1 - v["h~~h"] / total)
    assert fit.implied().cov.loc["c1", "c1"] == pytest.approx(total + v["c1~~c1"])
    assert fit.implied().mean["c1"] == pytest.approx(v["c1~1"] + first * v["f~1"] + b * fg)
    assert [std["h~g"], std["h~f:g"]] == pytest.approx(np.array([second, b * ff**0.5]) * (gg / total) ** 0.5)
    assert column(fit.estimates(), "std_lv")["h~f:g"] == pytest.approx(std["h~f:g"])


def test_standardized_errors_ignore_the_origin_of_a_factor():
    centred, shifted = (fitted(name).standardized().query("op == '~'") for name in ("product", "means"))

    assert_allclose(shifted[["est", "se"]], centred[["est", "se"]], atol=2e-4)


def test_a_product_with_a_skewed_covariate():
    fit = fitted("covariate")
    v, x = column(fit.estimates()), data().x
    slope = v["h~f"] + v["h~f:x"] * x
    given_x = slope * v["f~x"] * x + v["h~x"] * x
    total = given_x.var(ddof=0) + (slope**2).mean() * v["f~~f"] + v["h~g"] ** 2 * v["g~~g"] + v["h~~h"]

    assert fit.r_squared()["h"] == pytest.approx(1 - v["h~~h"] / total)


@pytest.mark.parametrize("name", ["covariate", "square"])
def test_standardized_errors_follow_the_delta_method(name):
    analysis = fitted(name)._analysis

    def standardized(theta):
        state, sample = analysis.state.structure.at(theta), analysis.sample
        return row_values(state, LinkStandardizer(state, sample, NodeMoments(state, sample, {})).values())

    theta = analysis.state.theta
    slopes = (
        np.array([standardized(theta + h) - standardized(theta - h) for h in 1e-5 * np.eye(len(theta))])
        / 2e-5
    )
    assert_allclose(
        analysis.standardized.se, np.sqrt((slopes * (analysis.covariance @ slopes)).sum(0)), atol=1e-6
    )


@pytest.mark.parametrize("name", ["product", "square"])
def test_turning_a_factor_turns_its_products(name):
    state = fitted(name)._analysis.state
    layout = state.structure.layout
    turned = reversed_factors(state.structure, state.values, [(0, layout.nodes["f"])])
    slot = layout.slots["h", "~", {"product": "f:g", "square": "f:f"}[name]]

    assert turned[0, slot] == state.values[0, slot] * (-1 if name == "product" else 1)


@cache
def linked():
    model = "f =~ x4 + b5 + o6 + o1 + o2 + o3\nf ~ ageyr\nx7 ~ b5"
    family = {"o1": "poisson", "o2": "nominal", "o3": "partial_credit"}
    return semkit.sem(model, HS, estimator="MML", ordered=["b5", "o6"], family=family)


def test_only_latent_responses_are_standardized():
    fit = linked()
    v, std, lv = (column(fit.estimates(), name) for name in ("est", "std_all", "std_lv"))
    variance = v["f~~f"] + v["f~ageyr"] ** 2 * HS.ageyr.var(ddof=0)
    share = 1 / (1 + np.pi**2 / 3 / (v["f=~o6"] ** 2 * variance))

    assert [std["f=~o6"] ** 2, fit.r_squared()["o6"]] == pytest.approx([share, share])
    assert lv["f=~o1"] == pytest.approx(v["f=~o1"] * variance**0.5)
    assert np.isnan([std[key] for key in ("f=~o1", "f=~o2[2]", "f=~o3", "o3|t1", "x7~b5")]).all()
    assert fit.r_squared().dropna().index.tolist() == ["x4", "b5", "o6", "f"]
    assert fit.implied().mean.dropna().index.tolist() == ["x4", "b5", "o6", "ageyr"]
    assert "R-square" in str(fit.summary())


def test_simple_slopes_match_lavaans_defined_parameters():
    slopes = semkit.sem("reaction ~ pmi + import + pmi:import", TAL).simple_slopes(at=[2, 6])

    assert_allclose(slopes.table[["est", "se"]], PEERS["slopes"], atol=1e-5)


@pytest.mark.parametrize("name", ["product", "square"])
def test_the_regions_end_where_the_slope_is_just_significant(name):
    fit = fitted(name)
    regions, v = fit.simple_slopes(alpha=0.1).regions, column(fit.estimates())

    assert regions.slope.tolist() == ["negative", "not significant", "positive"]
    assert_allclose(fit.simple_slopes(at=regions.upper[:2]).table.pvalue, 0.1)
    rise = v["h~f:g"] if name == "product" else 2 * v["h~f:f"]
    assert fit.simple_slopes(at=2).table.est.item() == pytest.approx(v["h~f"] + 2 * rise)


def test_slopes_with_several_products_are_those_of_least_squares():
    fit = semkit.sem("reaction ~ pmi + cond + age + pmi:cond + pmi:age", TAL)
    slopes = fit.simple_slopes(predictor="pmi", moderator="cond", hold={"age": 30})
    x, z, w = TAL.pmi, TAL.cond, TAL.age
    b = np.linalg.lstsq(np.column_stack([x**0, x, z, w, x * z, x * w]), TAL.reaction)[0]

    assert slopes.table.est.to_dict() == pytest.approx({k: b[1] + k * b[4] + 30 * b[5] for k in (0, 1)})
    assert slopes.expected(np.array(2.0), 1) == pytest.approx(b @ [1, 2, 1, 30, 2, 60])
    assert "by cond, at age = 30" in repr(slopes)
    with pytest.raises(semkit.OptionError, match="Several products match"):
        fit.simple_slopes()
    with pytest.raises(semkit.OptionError, match="Did you mean 'age'"):
        fit.simple_slopes(moderator="cond", hold={"agee": 1})
    with pytest.raises(semkit.ModelError, match="need a product"):
        linked().simple_slopes()


def test_the_plot_draws_the_slopes(tmp_path):
    slopes = fitted("product").simple_slopes()
    figure = slopes.plot()
    figure.savefig(tmp_path / "slopes.svg")

    drawn = [np.polyfit(*line.get_data(), 1)[0] for line in figure.axes[0].get_lines()]
    assert_allclose(drawn, slopes.table.est)


def test_no_effect_is_traced_through_a_link():
    with pytest.raises(semkit.ModelError, match="paths into b5"):
        linked().effects()
    assert linked().effects("ageyr", "o6").kind.tolist() == ["direct", "indirect", "specific", "total"]


def test_simulated_rows_have_the_implied_moments():
    fit = fitted("covariate")
    rows, implied = semkit.simulate(fit, 200_000, seed=1), fit.implied()

    assert_allclose(rows.mean()[implied.mean.index], implied.mean, atol=0.02)
    assert_allclose(rows.cov().loc[implied.cov.index, implied.cov.index], implied.cov, rtol=0.03, atol=0.02)


def test_simulated_links_give_back_their_parameters():
    fit = linked()
    rows = semkit.simulate(fit, 4000, seed=2)
    again = semkit.sem(fit.model, rows, estimator="MML", family=dict(fit.options.family)).estimates()

    assert ((again.est - fit.estimates().est) / again.se)[again.se > 0].abs().max() < 3.5


def test_a_refit_is_the_fit_of_the_draw():
    model, options = "f =~ b4 + b5 + o6 + x1\nf ~ ageyr", {"estimator": "MML", "ordered": ["b4", "b5", "o6"]}
    fit, counts = semkit.sem(model, HS, **options), np.arange(len(HS)) % 3
    refit = fit._analysis.refit(Units.of(fit._analysis.sample).resampled(fit._analysis.sample, counts))
    fresh = semkit.sem(model, HS.loc[HS.index.repeat(counts)], **options)._analysis

    assert_allclose(refit.state.values, fresh.state.values, atol=2e-3)
    assert_allclose(refit.standardizer.values(), fresh.standardizer.values(), atol=2e-3)


def test_draws_of_a_mixture_keep_the_order_of_its_classes():
    items = HS[["b1", "b2", "b4", "b5", "b6"]]
    fit = semkit.lca(items, classes=2, starts=2, seed=1)

    draws = fit.bootstrap(12, seed=1).estimates()

    clear = fit.estimates().z.abs() > 4
    assert clear.sum() >= 6
    assert (draws.ci_lower * draws.ci_upper > 0)[clear].all()


@pytest.mark.parametrize("family", ["ordinal", "poisson", "negative_binomial"])
def test_curves_for_links(family):
    random, waves = np.random.default_rng(4), ["y1", "y2", "y3", "y4"]
    line = random.normal(0, 0.8, (500, 1)) + random.normal(0.3, 0.3, (500, 1)) * np.arange(4)
    draws = {
        "ordinal": lambda: (random.random(line.shape)[..., None] < expit(line[..., None] - [0, 1])).sum(-1),
        "poisson": lambda: random.poisson(np.exp(line)),
        "negative_binomial": lambda: random.negative_binomial(4, 4 / (4 + np.exp(line))),
    }
    extra = {"ordinal": {"categories": 3}, "negative_binomial": {"residuals": "equal"}}.get(family, {})
    text = semkit.templates.latent_curve(waves, family=family, **extra)
    rows = pd.DataFrame(draws[family](), columns=waves)

    fit = semkit.growth(text, rows, estimator="MML", family=dict.fromkeys(waves, family))

    slope = fit.estimates().query("lhs == 's' and op == '~1'").iloc[0]
    assert abs(slope.est - 0.3) < 3 * slope.se
    assert fit.fit_measures()["npar"] == (5 if family == "poisson" else 6)
    assert "estimator='MML'" in text


@pytest.mark.parametrize(
    "options",
    [
        {"family": "ordinal"},
        {"family": "poisson", "categories": 3},
        {"family": "poisson", "residuals": "equal"},
    ],
)
def test_contradictory_curves_are_refused(options):
    with pytest.raises(semkit.OptionError, match="family="):
        semkit.templates.latent_curve(["y1", "y2", "y3"], **options)
