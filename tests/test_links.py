"""Marginal maximum likelihood: against R, against brute-force likelihoods, and its refusals."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from linked_models import MML, fitted, rows
from scipy import special, stats

import semkit
from semkit import ConvergenceError, DataError, IdentificationError, ModelError, OptionError

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "reference" / "links" / "expected.json").read_text())
BIRTHS, LSAT = (pd.read_csv(HERE / "data" / f"{name}.csv") for name in ("birthweight", "lsat7"))
LOW = "low ~ lwt + smoke", BIRTHS


def curve(waves, times, location):
    slopes = " + ".join(f"{time}*{wave}" for time, wave in zip(times, waves, strict=True))
    factors = f"i =~ 1*{' + 1*'.join(waves)}; s =~ {slopes}; i ~ 1 + drug; s ~ 1; s ~~ 0*s + 0*i"
    return f"{factors}; {' + '.join(waves)} {location}"


WEEKS, VISITS = ["w0", "w2", "w4", "w6", "w11"], ["y1", "y2", "y3", "y4"]
REFERENCE = {
    "logit": (*LOW, {"ordered": "low"}),
    "probit": (*LOW, {"ordered": "low", "link": "probit"}),
    "robust": (*LOW, {"ordered": "low", "se": "robust"}),
    "cluster": (*LOW, {"ordered": "low", "cluster": "age"}),
    "poisson": ("ftv ~ age", BIRTHS, {"family": {"ftv": "poisson"}}),
    "ordinal": ("visits ~ age + smoke", BIRTHS.assign(visits=BIRTHS.ftv.clip(upper=2)), {"ordered": True}),
    "negative_binomial": ("days ~ male + slow", "absences", {"family": {"days": "negative_binomial"}}),
    "binary_curve": (curve(WEEKS, [0, 2, 4, 6, 11], "| 0*t1"), "bacteria", {"ordered": True}),
    "count_curve": (
        curve(VISITS, range(4), "~ 0*1"),
        "epilepsy",
        {"family": dict.fromkeys(VISITS, "poisson")},
    ),
}


def values(fit, column="est"):
    return {f"{row.lhs} {row.op} {row.rhs}": getattr(row, column) for row in fit.estimates().itertuples()}


def logl(fit):
    return fit.fit_measures()["logl"]


@pytest.mark.parametrize("name", REFERENCE)
def test_matches_r(name):
    model, data, options = REFERENCE[name]
    fit = semkit.sem(
        model, HERE / "data" / f"{data}.csv" if isinstance(data, str) else data, **MML, **options
    )

    assert logl(fit) == pytest.approx(EXPECTED[name]["logl"], abs=2e-3)
    for column in ("est", "se"):
        expected, found = dict(EXPECTED[name][column]), values(fit, column)
        assert {key: found[key] for key in expected} == pytest.approx(expected, rel=3e-3, abs=1e-4)


# Brute force: the model's own equations, summed over a dense grid of its factors.

GRID = np.linspace(-6.5, 6.5, 53)
WEIGHTS = stats.norm.pdf(GRID) / stats.norm.pdf(GRID).sum()
FIRST, SECOND = (z.ravel() for z in np.meshgrid(GRID, GRID, indexing="ij"))
BOTH = np.outer(WEIGHTS, WEIGHTS).ravel()


def column(name):
    return rows()[name].to_numpy()[:, None]


def where_seen(name, density):
    return np.where(np.isnan(column(name)), 1.0, density)


def cumulative(at, name, eta, cdf=special.expit):
    cuts = np.array([-np.inf, *(at[key] for key in at if key.startswith(f"{name} | t")), np.inf])
    codes = np.nan_to_num(column(name)).astype(int)
    return where_seen(name, cdf(eta - cuts[codes]) - cdf(eta - cuts[codes + 1]))


def normal(at, name, mean):
    return where_seen(
        name, stats.norm.pdf(column(name), at[f"{name} ~1 "] + mean, at[f"{name} ~~ {name}"] ** 0.5)
    )


def chosen(codes, logits):
    shares = special.softmax(np.broadcast_arrays(0 * codes, *logits), axis=0)
    return sum(share * (codes == k) for k, share in enumerate(shares))


def every_family(at):
    f = at["f ~ x"] * column("x") + at["f ~~ f"] ** 0.5 * GRID
    eta = {key[5:]: value * f for key, value in at.items() if key.startswith("f =~ ")}
    slope = at["y1 ~~ y2_"] / at["y1 ~~ y1"]
    rest = {**at, "y2_ ~~ y2_": at["y2_ ~~ y2_"] - slope * at["y1 ~~ y2_"]}
    right = at["guessed | g"] + (1 - at["guessed | g"]) * special.expit(eta["guessed"] - at["guessed | t1"])
    size, mean = 1 / at["spread ~~ spread"], np.exp(at["spread ~1 "] + eta["spread"])
    choice = pd.Categorical(rows().choice).codes[:, None]
    return WEIGHTS, [
        normal(at, "y1", f),
        normal(rest, "y2_", eta["y2_"] + slope * (column("y1") - at["y1 ~1 "] - f)),
        cumulative(at, "b1_", eta["b1_"]),
        where_seen("count_", stats.poisson.pmf(column("count_"), np.exp(at["count_ ~1 "] + eta["count_"]))),
        stats.nbinom.pmf(column("spread"), size, size / (size + mean)),
        np.where(column("guessed"), right, 1 - right),
        chosen(choice, [at[f"choice[{c}] ~1 "] + eta[f"choice[{c}]"] for c in ("car", "foot")]),
        chosen(column("o1"), np.cumsum([eta["o1"] - at[f"o1 | t{k}"] for k in (1, 2, 3)], axis=0)),
    ]


def probit_paths(at):
    f = at["f ~ x"] * column("x") + at["f ~~ f"] ** 0.5 * FIRST
    g = at["g ~ f"] * f + at["g ~ w"] * column("w") + at["g ~~ g"] ** 0.5 * SECOND
    eta = {y: at[f"f =~ {y}"] * f for y in ("b1_", "b2", "b3")} | {
        y: at[f"g =~ {y}"] * g for y in ("o1", "o2_", "o3")
    }
    eta["b2"] = eta["b2"] + at["b2 ~ w"] * column("w")
    return BOTH, [cumulative(at, y, eta[y], special.ndtr) for y in eta]


def mediator_with_gaps(at):
    drawn = at["m_ ~1 "] + at["m_ ~ x"] * column("x") + at["m_ ~~ m_"] ** 0.5 * GRID
    m = np.where(np.isnan(column("m_")), drawn, column("m_"))
    return WEIGHTS, [
        normal(at, "m_", at["m_ ~ x"] * column("x")),
        cumulative(at, "b2", at["b2 ~ m_"] * m + at["b2 ~ x"] * column("x")),
        cumulative(at, "o1", at["o1 ~ m_"] * m + at["o1 ~ b2"] * column("b2")),
    ]


def measured(at, f, g, second):
    return [
        *(normal(at, y, at[f"f =~ {y}"] * f) for y in ("y1", "y2_", "y3")),
        *(normal(at, z, at[f"g =~ {z}"] * g) for z in second),
    ]


def outcome_of_two_factors(at):
    f, g = np.linalg.cholesky([[at["f ~~ f"], at["f ~~ g"]], [at["f ~~ g"], at["g ~~ g"]]]) @ [FIRST, SECOND]
    return BOTH, [
        *measured(at, f, g, ("z1_", "z2", "z3")),
        cumulative(at, "b2", at["b2 ~ f"] * f + at["b2 ~ g"] * g),
    ]


def products(at):
    w = column("w")
    f = at["f ~ w"] * w + at["f ~~ f"] ** 0.5 * FIRST
    g = at["g ~ f"] * f + at["g ~~ g"] ** 0.5 * SECOND
    terms = {"f": f, "g": g, "w": w, "f:g": f * g, "f:w": f * w, "f:f": f * f}
    mean = sum(at[f"outcome ~ {name}"] * term for name, term in terms.items())
    return BOTH, [*measured(at, f, g, ("z1", "z2", "z3")), normal(at, "outcome", mean)]


@pytest.mark.parametrize(
    "model", [every_family, probit_paths, mediator_with_gaps, outcome_of_two_factors, products]
)
def test_the_likelihood_is_that_of_the_equations(model):
    fit = fitted(model.__name__.replace("_", " "))
    weights, densities = model(values(fit))

    assert logl(fit) == pytest.approx(
        np.log(np.prod(np.broadcast_arrays(*densities), 0) @ weights).sum(), abs=2e-3
    )


def test_only_what_needs_it_is_integrated():
    depths = {"second order": 2, "outcome of two factors": 1, "products": 2, "mediator with gaps": 1}
    assert {name: fitted(name)._analysis.solution.objective.depth for name in depths} == depths


def test_normal_variables_give_the_fit_of_full_information_ml():
    model = "f =~ y1 + y2_ + y3; g =~ z1_ + z2 + z3; g ~ f + x; f ~ x"
    marginal, moments = (semkit.sem(model, rows(), estimator=name) for name in ("MML", "ML"))

    assert logl(marginal) == pytest.approx(logl(moments), abs=1e-6)
    for kind in ("est", "se"):
        assert values(marginal, kind) == pytest.approx(values(moments, kind), abs=1e-5)


def test_units_origins_and_codes_do_not_matter():
    model, options = "f =~ y1 + b2 + b3 + o1; f ~ x", MML | {"ordered": ["b2", "b3", "o1"]}
    data = rows()
    changed = data.assign(y1=1e5 * data.y1, x=1e-4 * (data.x + 2000), b2=7 - 5 * data.b2, o1=10**data.o1)
    plain, other = (semkit.sem(model, each, **options) for each in (data, changed))

    assert logl(other) + len(data) * np.log(1e5) == pytest.approx(logl(plain), abs=1e-3)
    assert 1e5 * values(other)["f =~ b2"] == pytest.approx(-values(plain)["f =~ b2"], rel=1e-3)


def test_frequencies_are_copies_of_rows():
    table = LSAT.value_counts().reset_index()
    counted, copied = semkit.irt(table, frequency="count", se="robust"), semkit.irt(LSAT, se="robust")

    pd.testing.assert_frame_equal(counted.estimates(), copied.estimates(), atol=1e-4)


def test_sharp_posteriors_are_integrated_accurately():
    random = np.random.default_rng(2)
    counts = pd.DataFrame(
        random.poisson(np.exp(7 + random.normal(size=(60, 1))), (60, 3)), columns=list("abc")
    )
    fit = semkit.cfa("f =~ a + b + c", counts, **MML, std_lv=True, family=dict.fromkeys("abc", "poisson"))
    at, grid = values(fit), np.linspace(-5, 5, 10001)
    log = sum(
        stats.poisson.logpmf(counts[[y]], np.exp(at[f"{y} ~1 "] + at[f"f =~ {y}"] * grid)) for y in "abc"
    )

    assert logl(fit) == pytest.approx(
        special.logsumexp(log + stats.norm.logpdf(grid), 1, 1e-3).sum(), abs=1e-3
    )


def test_a_coarse_rule_is_reported():
    fit = semkit.irt(semkit.datasets.load("bfi")[["N1", "N2", "N3", "N4"]], "graded", integration_points=3)

    assert "The integration is rough" in fit.problems[0]


@pytest.mark.parametrize("std_lv", [False, True])
def test_a_correlation_of_one_gives_the_fit_of_one_factor(std_lv):
    two = semkit.cfa("f =~ q1 + q2; g =~ q3 + q4 + q5", LSAT, **MML, ordered=True, std_lv=std_lv)

    assert logl(two) == pytest.approx(logl(semkit.irt(LSAT)), abs=2e-3)
    assert "a correlation 1" in two.problems[0]


def test_constraints_hold():
    model = "f =~ a*q1 + b*q2 + c*q3 + q4 + q5; a == b^2; c < 1.2; ratio := a/b"
    fit = semkit.cfa(model, LSAT, **MML, ordered=True, std_lv=True)
    at = values(fit)

    assert (at["f =~ q1"], at["f =~ q3"]) == pytest.approx((at["f =~ q2"] ** 2, 1.2))
    assert values(fit, "se")["ratio := a/b"] == pytest.approx(values(fit, "se")["f =~ q2"], rel=1e-4)
    assert fit.fit_measures()["npar"] == 9


@pytest.mark.parametrize(
    ("fit", "words"),
    [
        (lambda d: semkit.irt(LSAT.assign(q6=LSAT.q1)), "slope of q1 and q6 runs away"),
        (lambda d: semkit.irt(LSAT, "3PL"), "guessing parameter of q1"),
        (lambda d: semkit.sem("y ~ x", d.assign(y=d.x > 10), **MML, ordered=True), "run away .* y ~ x"),
        (lambda d: semkit.sem("y ~ x + w", d.assign(y=d.b1 * d.w), **MML, ordered=True), "run away .* y ~ w"),
        (lambda d: semkit.sem("o1 ~ x", d, **MML, family={"o1": "negative_binomial"}), "dispersion of o1"),
        (
            lambda d: semkit.sem("o1 ~ x; y1 ~ o1", d.assign(o1=2 * d.o1), **MML, ordered="o1"),
            "o1 is coded 0, 1",
        ),
    ],
)
def test_what_has_no_estimate_is_named(fit, words):
    assert pd.Series(fit(rows()).problems).str.contains(words).any()


ITEMS = "b1 + b2 + b3 + o1 + o2 + o3"


@pytest.mark.parametrize(
    ("model", "options", "error", "words"),
    [
        ("f =~ b1 + b2", {}, IdentificationError, "4 free parameters for 3 free cells"),
        (f"f =~ {ITEMS}; g =~ {ITEMS}", {"std_lv": True, "orthogonal": True}, IdentificationError, "g =~ b1"),
        ("f =~ b1 + b2 + b3 + o1; f ~ 1", {}, IdentificationError, "f ~ 1"),
        ("f =~ b1; f ~ x", {"link": "probit"}, IdentificationError, "f ~~ f"),
        (f"f =~ {ITEMS}", {"max_iter": 2}, ConvergenceError, "2 iterations"),
        ("f =~ b1 + b2 + same", {}, DataError, "same has only 1"),
        ("b1 ~ m_", {}, DataError, r"m_ \(54\).*listwise.*x ~~ x"),
        ("b1_ ~ x; b2 ~ b1_", {}, DataError, "predicts others .* b1_"),
        ("b1 ~ b2 + x; b2 ~ b1 + w", {}, ModelError, "feedback loop"),
        ("f =~ b1 + b2 + b3; b1 ~~ b2", {}, ModelError, "no error term"),
        ("f =~ b1 + b2 + b3; b1 ~ 1", {}, ModelError, "thresholds take the place"),
        ("f =~ b1 + b2 + b3; b1 | g", {}, ModelError, "no such parameter"),
        ("b1 ~ choice; choice ~ x", {"family": {"choice": "nominal"}}, ModelError, "dummy"),
        ("y1 ~ x", {"family": {"y1": "poisson"}}, DataError, "y1 is declared a count"),
        ("o1 ~ x", {"family": {"o1": "guessing"}}, DataError, "4 categories"),
        ("b1 ~ x", {"family": {"b11": "poisson"}}, OptionError, "Did you mean 'b1'"),
        ("b1 ~ x", {"information": "expected"}, OptionError, "observed"),
        ("b1 ~ x", {"integration_points": 9}, OptionError, "needs no integration"),
        ("b1 ~ x", {"bounds": True}, OptionError, "pos.var"),
        ("b1 ~ x", {"estimator": "WLSMV", "link": "probit"}, OptionError, "estimator='MML'"),
        ("b1 ~ x", {"seed": 1}, OptionError, "classes="),
        (
            "\n".join(f"f{y} =~ {y}" for y in ["b1", "b2", "b3", "o1", "o2", "o3", "u1", "u2", "u3"]),
            {},
            ModelError,
            "limit is 8",
        ),
    ],
)
def test_refusals(model, options, error, words):
    with pytest.raises(error, match=words):
        semkit.sem(model, rows().assign(same=1), **MML | {"ordered": True} | options)


def test_a_category_may_be_empty_in_a_group_that_shares_its_thresholds():
    data = rows().assign(o1=lambda d: d.o1.mask((d.site == "north") & (d.o1 == 1), 0))
    model, options = "f =~ b1 + b2 + b3 + o1", MML | {"ordered": True, "group": "site"}

    with pytest.raises(DataError, match="o1 has no case in category 1 in the group with site north"):
        semkit.cfa(model, data, **options)
    assert (
        semkit.cfa(model, data, **options, group_equal=["loadings", "thresholds"]).fit_measures()["npar"]
        == 12
    )


def test_a_fixed_threshold_beyond_its_neighbours_starts_in_order():
    data = pd.read_csv(HERE / "data" / "science.csv")
    free = semkit.cfa("f =~ comfort + work + future", data, ordered=True, estimator="MML")
    moved = semkit.cfa("f =~ comfort + work + future; work | 4*t1", data, ordered=True, estimator="MML")
    cuts = moved.estimates().query("lhs == 'work' and op == '|'")["est"]

    assert cuts.iloc[0] == 4
    assert cuts.is_monotonic_increasing
    assert moved.fit_measures()["logl"] < free.fit_measures()["logl"]


def test_a_model_without_free_parameters_has_its_likelihood():
    fit = semkit.sem("low ~ 0.5*smoke; low | 1*t1", BIRTHS, ordered=["low"], estimator="MML")
    chances = special.expit(0.5 * BIRTHS["smoke"] - 1)

    assert fit.fit_measures()["logl"] == pytest.approx(stats.bernoulli.logpmf(BIRTHS["low"], chances).sum())
    assert "Log" in str(fit.summary())


def test_a_weak_marker_that_starts_with_the_wrong_sign():
    random = np.random.default_rng(6)
    traits = random.normal(size=(300, 2)) @ [[1, 0.5], [0, 0.87]]
    slopes = [0.1 * random.normal(), 1.5, -1, 1.2, 2, 1, 1.5, 2]
    responses = np.repeat(traits, [5, 3], 1) * slopes + random.logistic(size=(300, 8))
    data = pd.DataFrame(1 * (responses > -1)).add_prefix("u")
    model = "f =~ u0 + u1 + u2 + u3 + u4; g =~ u5 + u6 + u7"

    marked, unit = (semkit.cfa(model, data, **MML, ordered=True, std_lv=each) for each in (False, True))

    assert logl(marked) == pytest.approx(logl(unit), abs=2e-3)


def test_a_factor_regressed_on_a_year_is_no_runaway():
    data = pd.read_csv(HERE / "data" / "holzinger1939_ordinal.csv")
    near, far = (
        semkit.sem(
            "f =~ o1 + o2 + o3 + o9; f ~ ageyr", data.assign(ageyr=data.ageyr + shift), **MML, ordered=True
        )
        for shift in (-13, 2000)
    )

    assert not far.problems
    slopes = [fit.estimates().query("op in ('=~', '~')")[["est", "se"]] for fit in (near, far)]
    np.testing.assert_allclose(*slopes, rtol=5e-3)


def test_effect_coding_of_items_without_intercepts():
    marked, coded = (
        semkit.cfa("f =~ o1 + o2 + o3", rows(), **MML, ordered=True, effect_coding=each)
        for each in (False, True)
    )

    assert logl(coded) == pytest.approx(logl(marked), abs=1e-3)
    assert coded.estimates().query("op == '=~'").est.mean() == pytest.approx(1)


def test_large_counts_without_dispersion_fit_as_well_as_poisson():
    counts = np.random.default_rng(0).binomial(4000, 0.3, 200)

    with pytest.warns(semkit.SemkitWarning, match="dispersion"):
        fit = semkit.sem("y ~ 1", pd.DataFrame({"y": counts}), **MML, family={"y": "negative_binomial"})

    assert logl(fit) == pytest.approx(stats.poisson.logpmf(counts, counts.mean()).sum(), abs=0.03)


def test_an_unidentified_ordinal_curve_is_told_its_remedy():
    random, waves = np.random.default_rng(0), ["y1", "y2", "y3", "y4"]
    responses = random.normal(0, 1.5, (300, 1)) + 0.4 * np.arange(4) + random.logistic(size=(300, 4))
    data = pd.DataFrame(np.digitize(responses, [0, 1.5]), columns=waves)
    text = "i =~ 1*y1 + 1*y2 + 1*y3 + 1*y4; s =~ 0*y1 + 1*y2 + 2*y3 + 3*y4; s ~~ 0*s + 0*i"

    with pytest.raises(IdentificationError, match=r"equal over the waves.*i ~ 0\*1") as refusal:
        semkit.growth(text, data, estimator="MML", ordered=waves)

    assert "y1 | t1" in refusal.value.parameters
    mended = f"{text}; y1 + y2 + y3 + y4 | a*t1 + b*t2; i ~ 0*1"
    slope = (
        semkit.growth(mended, data, estimator="MML", ordered=waves)
        .estimates()
        .query("lhs == 's' and op == '~1'")
    )
    assert slope["est"].item() == pytest.approx(0.4, abs=3 * slope["se"].item())
