"""Reliability and HTMT for the families that are no moment structure, against peers and simulation."""

import json
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import semkit

HERE = Path(__file__).parent
PEERS = json.loads((HERE / "reference/reliability/expected.json").read_text())
HS = pd.read_csv(HERE / "data/holzinger1939_ordinal.csv")
GAPS = pd.read_csv(HERE / "data/holzinger1939_missing.csv")
PUPILS = pd.read_csv(HERE / "data/pupils.csv")
SCIENCE = pd.read_csv(HERE / "data/science.csv")
NORMAL = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6"
ORDINAL = "visual =~ o1 + o2 + o3\ntextual =~ o4 + o5 + b6"
ITEMS = ["o1", "o2", "o3", "o4", "o5", "b6"]
LEVELS = "level: 1\nw =~ y1 + y2 + y3 + y4\nlevel: 2\nb =~ y1 + y2 + y3 + y4"
SEMTOOLS = {"alpha": "alpha", "omega": "omega", "omega2": "omega_hierarchical", "avevar": "ave"}


def from_semtools(table, names=SEMTOOLS):
    return pd.DataFrame(table).T[list(names)].rename(columns=names)


def values_of(fit, **block):
    table = fit.estimates()
    for kind, label in block.items():
        table = table[table[kind] == label]
    return {f"{row.lhs}{row.op}{row.rhs}": row.est for row in table.itertuples()}


def alpha(cov):
    return len(cov) / (len(cov) - 1) * (1 - np.trace(cov) / np.sum(cov))


def htmt(cov):
    """Of the first three items against the last three."""
    sizes, upper = np.abs(cov) / np.sqrt(np.outer(np.diag(cov), np.diag(cov))), np.triu_indices(3, 1)
    return sizes[:3, 3:].mean() / np.sqrt(sizes[:3, :3][upper].mean() * sizes[3:, 3:][upper].mean())


def reloaded(fit, folder):
    fit.save(folder / "fit.json")
    return semkit.load(folder / "fit.json")


def probit_at(values, ordered, data=HS, **options):
    """The text fixes every parameter, so an unrelated variable gives the fit something to estimate."""
    return semkit.sem(f"{values}\nx8 ~~ x8", data, ordered=ordered, estimator="MML", link="probit", **options)


@cache
def logit():
    return semkit.cfa(ORDINAL, HS, ordered=True, estimator="MML")


def test_a_probit_fit_matches_semtools_at_the_same_values():
    expected = PEERS["probit"]
    fit = probit_at(expected["model"], ITEMS)
    table = from_semtools(expected["reliability"], SEMTOOLS | {"alpha.ord": "alpha_ordinal"})

    assert_allclose(fit.reliability()[table.columns], table, atol=1e-6)
    for mean, ratio in expected["htmt"].items():
        assert fit.htmt(mean).iloc[0, 1] == pytest.approx(ratio, abs=1e-6)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("f =~ o1 + x2 + b3 + x9", {}),
        (f"{ORDINAL}\nvisual =~ o4", {}),
        (
            f"{ORDINAL}\ntextual =~ -0.15*o1",
            {},
        ),  # The visual part of o1 has more variance than its predictor.
        ("f =~ o4 + o5 + b6\nf ~ ageyr + x7\no5 ~ ageyr\no4 ~ -0.1*x7", {}),
        (f"{ORDINAL}\ng =~ 1*visual + 1*textual", {}),
        ("g =~ o1 + o2 + o3 + o4 + o5 + b6\ns =~ o4 + o5 + b6\ng ~~ 0*s", {}),
        ("f =~ o4 + o5 + b6", {"group": "school", "group_equal": ["loadings", "thresholds", "intercepts"]}),
    ],
)
def test_a_probit_fit_gives_what_least_squares_gives_at_the_same_values(model, options):
    ordered = [name for name in (*ITEMS, "b3") if name in model]
    model += "".join(f"\n{name} ~~ c(1, 1)*{name}" for name in ordered if options)
    plain = semkit.sem(model, HS, ordered=ordered, parameterization="theta", **options)
    table, given = plain.estimates(), ("ageyr", "x7")
    table = table[table.op.isin(["=~", "~", "|"]) | ~table.lhs.isin([*ordered, *given])]
    by_key = table.groupby(["lhs", "op", "rhs"], sort=False).est
    held = "\n".join(
        f"{lhs} {op.rstrip('1')} c({', '.join(map(repr, values))})*{rhs or 1}"
        for (lhs, op, rhs), values in by_key
    )
    group = {"group": plain.groups[-1]} if options else {}
    # Least squares divides the covariates' sums of squares by N - 1, and MML by N.
    wider = {x: HS[x].mean() + (HS[x] - HS[x].mean()) * HS[x].std() / HS[x].std(ddof=0) for x in given}

    linked = probit_at(held, ordered, HS.assign(**wider), group=options.get("group"))

    actual, expected = linked.reliability(**group), plain.reliability(**group)
    # Least squares estimates the polychoric correlations given the covariates, and MML without them.
    columns = [name for name in expected if name != "alpha_ordinal" or "ageyr" not in model]
    assert_allclose(actual.loc[expected.index, columns], expected[columns], atol=1e-7)


@pytest.mark.parametrize("kind", ["graded", "partial_credit"])
def test_logit_items_match_mirt(kind):
    row = semkit.irt(SCIENCE, kind).reliability().iloc[0]

    assert row[["omega", "alpha"]].to_dict() == pytest.approx(PEERS["mirt"][kind], abs=5e-5)


def test_logit_latent_responses_are_those_of_the_standardized_solution():
    loadings = logit().standardized().query("lhs == 'visual' and op == '=~'").est.to_numpy()
    omega = loadings.sum() ** 2 / (loadings.sum() ** 2 + (1 - loadings**2).sum())

    assert_allclose(
        logit().reliability().loc["visual", ["omega_ordinal", "ave"]], [omega, (loadings**2).mean()]
    )


def test_omegas_of_every_family_are_correlations_of_parallel_sums():
    random, n = np.random.default_rng(1), 400_000

    def answers(g, s):
        def drawn(chances):
            return (random.random((n, 1)) > chances.cumsum(1)).sum(1)

        steps = np.outer(0.9 * g + 0.6 * s, [0, 1, 2]) - np.cumsum([0, 0.5, -0.4])
        return pd.DataFrame(
            {
                "o": np.digitize(2 * g + s + random.logistic(size=n), [-1, 0.5]),
                "c": 1 * (random.random(n) < 0.2 + 0.8 * expit(1.5 * g - 0.3)),
                "p": drawn(softmax(steps, 1)),
                "k": random.poisson(np.exp(0.2 + 0.4 * g + 0.3 * s)),
                "d": random.negative_binomial(2, 2 / (2 + np.exp(0.3 * g))),
                "y": 0.5 * g + random.normal(size=n),
            }
        )

    model = """g =~ 2*o + 1.5*c + 0.9*p + 0.4*k + 0.3*d + 0.5*y; s =~ 1*o + 0.6*p + 0.3*k
        g ~~ 1*g + 0*s; s ~~ 1*s; y ~~ 1*y; d ~~ 0.5*d; k ~ 0.2*1; d ~ 0*1
        o | -1*t1 + 0.5*t2; c | 0.3*t1 + 0.2*g; p | 0.5*t1 + -0.4*t2"""
    family = {"c": "guessing", "p": "partial_credit", "k": "poisson", "d": "negative_binomial"}
    g, s, other = random.normal(size=(3, n))
    first = answers(g, s)
    fit = semkit.sem(model, first.head(200), ordered=["o"], family=family, estimator="MML")
    expected = [np.corrcoef(first.sum(axis=1), answers(g, each).sum(axis=1))[0, 1] for each in (s, other)]

    with pytest.warns(
        semkit.SemkitWarning, match=r"ave, alpha_ordinal and omega_ordinal of g.*no latent resp"
    ):
        row = fit.reliability().loc["g"]

    assert_allclose(row[["omega", "omega_hierarchical"]], expected, atol=4e-3)  # Three standard errors
    assert row["alpha"] == pytest.approx(alpha(first.head(200).cov().to_numpy()))
    assert row[["ave", "alpha_ordinal", "omega_ordinal"]].isna().all()


def test_a_steep_item_keeps_its_digits():
    model = "f =~ 15*b4 + 1*b5\nf ~~ 1*f\nb4 | 2*t1\nb5 | 0.5*t1\nx1 ~~ x1"
    z = np.linspace(-8, 8, 4001)
    weights, chances = softmax(-0.5 * z**2), expit(np.array([15 * z - 2, z - 0.5]))
    true = np.cov(chances.sum(0), aweights=weights, ddof=0)

    omega = semkit.sem(model, HS, ordered=["b4", "b5"], estimator="MML").reliability().omega["f"]

    assert omega == pytest.approx(true / (true + (chances * (1 - chances)).sum(0) @ weights), abs=1e-8)


def test_guessing_has_no_ordinal_alpha():
    model = "f =~ b4 + b5 + b6\nb4 | 0.1*g"
    fit = semkit.sem(model, HS, ordered=["b5", "b6"], family={"b4": "guessing"}, estimator="MML")

    with pytest.warns(semkit.SemkitWarning, match="alpha_ordinal of f. Under guessing"):
        row = fit.reliability().loc["f"]

    assert list(row.index[row.isna()]) == ["alpha_ordinal"]


def test_nominal_items_have_no_sum():
    some = semkit.sem("f =~ x4 + x5 + x6\ng =~ x1 + x2 + o3", HS, family={"o3": "nominal"}, estimator="MML")

    with pytest.warns(semkit.SemkitWarning, match=r"of g. Nominal items \(o3\)"):
        assert some.reliability().isna().sum(axis=1).to_dict() == {"f": 0, "g": 4}
    assert np.isnan(some.htmt().loc["f", "g"])
    every = semkit.irt(SCIENCE, "nominal")
    for method in (every.reliability, every.htmt):
        with pytest.raises(semkit.ModelError, match="Nominal items"):
            method()


def test_rotated_item_factors_have_no_items_of_their_own(tmp_path):
    fit = semkit.efa(HS[[f"o{i}" for i in range(1, 7)]], 2, estimator="MML", ordered=True)

    for each in (fit, reloaded(fit, tmp_path)):
        with pytest.raises(semkit.ModelError, match="rotated factors share"):
            each.reliability()


def test_a_linked_predictor_leaves_only_what_it_does_not_reach():
    fit = semkit.sem(f"{NORMAL}\nb7 ~ visual\ntextual ~ b7", HS, ordered=["b7"], estimator="MML")

    with pytest.warns(semkit.SemkitWarning, match="implies no variance for x4, x5 and x6"):
        table = fit.reliability()

    assert table.notna().sum(axis=1).to_dict() == {"visual": 4, "textual": 1}


def test_normal_items_with_missing_values_match_semtools():
    fit, expected = semkit.cfa(NORMAL, GAPS, estimator="MML"), PEERS["missing"]

    assert_allclose(fit.reliability(), from_semtools(expected["reliability"]), atol=1e-5)
    assert fit.htmt().iloc[0, 1] == pytest.approx(expected["htmt"]["arithmetic"], abs=1e-5)


def test_weights_and_gaps_count_as_they_do_for_least_squares():
    random = np.random.default_rng(2)
    data = HS[ITEMS].mask(random.random((len(HS), 6)) < 0.1).assign(w=random.uniform(0.3, 2, len(HS)))
    linked, plain = (
        semkit.cfa(ORDINAL, data, ordered=ITEMS, sampling_weights="w", **options)
        for options in ({"estimator": "MML"}, {"missing": "pairwise"})
    )

    assert_allclose(*(fit.reliability()[["alpha", "alpha_ordinal"]] for fit in (linked, plain)), atol=1e-9)
    assert_allclose(linked.htmt(), plain.htmt(), atol=1e-9)


def test_a_group_may_lack_a_category():
    data = HS.assign(o4=HS.o4.mask((HS.school == HS.school[0]) & (HS.o4 == 2), 1))
    options = {"group": "school", "group_equal": ["loadings", "thresholds"], "estimator": "MML"}
    fit = semkit.cfa("f =~ o4 + o5 + b6", data, ordered=True, **options)
    own = semkit.correlations(data.loc[data.school == data.school[0], ITEMS[3:]], ordered=True)

    assert fit.reliability(group=data.school[0]).alpha_ordinal["f"] == pytest.approx(
        alpha(own.cor.to_numpy())
    )


def test_a_product_counts_in_its_outcomes_variance():
    fit = semkit.sem(f"{NORMAL}\ntextual ~ visual + visual:visual", HS)
    v = values_of(fit)
    spread = v["visual~~visual"]
    variance = v["textual~visual"] ** 2 * spread + 2 * (v["textual~visual:visual"] * spread) ** 2
    variance += v["textual~~textual"]
    loadings = np.array([v[f"textual=~x{i}"] for i in (4, 5, 6)])
    errors = sum(v[f"x{i}~~x{i}"] for i in (4, 5, 6))
    true, extracted = loadings.sum() ** 2 * variance, loadings @ loadings * variance
    cov = HS[[f"x{i}" for i in range(1, 7)]].cov().to_numpy()

    expected = [alpha(cov[3:, 3:]), *2 * [true / (true + errors)], extracted / (extracted + errors)]
    assert_allclose(fit.reliability().loc["textual"], expected)
    assert fit.htmt().iloc[0, 1] == pytest.approx(htmt(cov))


def test_linked_items_of_a_product_have_only_the_ordinal_omega():
    model = "visual =~ x1 + x2 + x3\ntextual =~ o4 + o5 + b6\ntextual ~ visual + visual:visual"
    fit = semkit.sem(model, HS, ordered=ITEMS[3:], integration_points=5)

    with pytest.warns(semkit.SemkitWarning, match="latent product makes"):
        row = fit.reliability().loc["textual"]

    assert list(row.index[row.isna()]) == ["omega", "omega_hierarchical"]


@cache
def levels():
    return semkit.sem(LEVELS, PUPILS, cluster="school")


@pytest.mark.parametrize("level", [1, 2])
def test_each_level_matches_semtools(level):
    halves = "a =~ 1*y1 + 1*y2\nb =~ 1*y3 + 1*y4"
    split = semkit.sem(f"level: 1\n{halves}\nlevel: 2\n{halves}", PUPILS, cluster="school")
    table, ratios = (PEERS["levels"][name][level - 1] for name in ("reliability", "htmt"))

    assert_allclose(levels().reliability(level=level), from_semtools(table), atol=1e-4)
    assert split.htmt(level=level).iloc[0, 1] == pytest.approx(ratios["arithmetic"], abs=1e-4)


def test_lais_between_omega_adds_the_error_of_sampling_members():
    shared = "f =~ y1 + a*y2 + b*y3 + c*y4"
    fit = semkit.sem(f"level: 1\n{shared}\nlevel: 2\n{shared}", PUPILS, cluster="school")
    within, between = (fit.reliability(level=level).omega["f"] for level in (1, 2))
    spread, of_means = (fit.implied(level=level).cov.to_numpy().sum() for level in (1, 2))
    size = 1 / (1 / PUPILS.school.value_counts()).mean()

    expected = [PEERS["lai"][name] for name in ("config.f.omega_W", "shared.f.omega_B")]
    assert_allclose([within, between * of_means / (of_means + spread / size)], expected, atol=1e-4)


def test_random_slopes_are_left_out_with_a_warning():
    model = LEVELS.replace("level: 2", 'w ~ rv("s")*x1\nlevel: 2')

    with pytest.warns(semkit.SemkitWarning, match="random slopes on x1"):
        semkit.sem(model, PUPILS, cluster="school").reliability(level=1)


def test_a_part_far_larger_than_its_whole_has_no_omega():
    model = "f =~ 3*b4 + 1*b5; g =~ -3*b4 + 1*b6; f ~~ 1*f + 0.9*g; g ~~ 1*g"
    fit = semkit.sem(model, HS, ordered=["b4", "b5", "b6"], estimator="MML")

    with pytest.warns(semkit.SemkitWarning, match="effects on b4 cancel"):
        table = fit.reliability()

    assert list(table.columns[table.isna().any()]) == ["omega_hierarchical"]


def test_a_level_must_be_chosen_and_have_a_factor():
    fit = semkit.sem(
        "level: 1\nw =~ y1 + y2 + y3\nlevel: 2\ny1 ~~ y2 + y3\ny2 ~~ y3", PUPILS, cluster="school"
    )

    with pytest.raises(semkit.OptionError, match="pass level=1 or 2"):
        fit.reliability()
    with pytest.raises(semkit.ModelError, match="has none at level=2"):
        fit.reliability(level=2)


@cache
def moderated():
    """The loading of x3 differs by row, and is exactly zero at the mean."""
    data = HS.head(300).assign(t=np.tile([-0.25, 0.25], 150), u=np.tile([0.8, 1.0, 1.5], 100))
    return semkit.cfa('visual =~ x1 + x2 + data("t")*x3\ntextual =~ x4 + data("u")*x5 + x6', data), data


def test_data_fits_are_taken_at_the_means():
    fit, data = moderated()
    v, cov = values_of(fit), data[[f"x{i}" for i in range(1, 7)]].cov().to_numpy()
    true = (1 + data.u.mean() + v["textual=~x6"]) ** 2 * v["textual~~textual"]

    table = fit.reliability()

    assert table.omega["textual"] == pytest.approx(true / (true + sum(v[f"x{i}~~x{i}"] for i in (4, 5, 6))))
    assert_allclose(table.alpha, [alpha(cov[:3, :3]), alpha(cov[3:, 3:])])
    assert fit.htmt().iloc[0, 1] == pytest.approx(htmt(cov))


@cache
def mixture():
    random = np.random.default_rng(3)
    member = random.random((400, 1)) < 0.4
    factors = random.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 400) * (1 - 0.4 * member) + 3 * member
    data = pd.DataFrame(factors.repeat(3, 1) + random.normal(0, 0.8, (400, 6))).rename(
        columns=lambda i: f"x{i + 1}"
    )
    options = {"classes": 2, "starts": 4, "class_free": ["means", "lv.variances", "lv.covariances"]}
    return semkit.cfa(NORMAL, data, **options), data


@pytest.mark.parametrize("number", [1, 2])
def test_a_class_weighs_rows_by_their_posterior(number):
    fit, data = mixture()
    v, cov = values_of(fit, latent_class=number), np.cov(data.T, aweights=fit.posterior().iloc[:, number - 1])
    true = sum(v[f"visual=~x{i}"] for i in (1, 2, 3)) ** 2 * v["visual~~visual"]
    omega = true / (true + sum(v[f"x{i}~~x{i}"] for i in (1, 2, 3)))

    row = fit.reliability(latent_class=number).loc["visual"]

    assert_allclose(row[["alpha", "omega"]], [alpha(cov[:3, :3]), omega])
    assert fit.htmt(latent_class=number).iloc[0, 1] == pytest.approx(htmt(cov))


@pytest.mark.parametrize("method", ["reliability", "htmt"])
def test_classes_without_factors_are_refused(method):
    with pytest.raises(semkit.ModelError, match="for factors, but this kind of model has none"):
        getattr(semkit.lca(SCIENCE, classes=2, starts=2), method)()


@pytest.mark.parametrize(
    ("fitted", "block", "lost"),
    [
        (levels, {"level": 2}, []),
        (lambda: moderated()[0], {}, []),
        (lambda: semkit.sem(f"{NORMAL}\ntextual ~ visual + ageyr + visual:ageyr", HS), {}, []),
        (logit, {}, ["alpha_ordinal"]),
        (lambda: semkit.cfa(NORMAL, GAPS, estimator="MML"), {}, ["alpha"]),
        (lambda: mixture()[0], {"latent_class": 2}, ["alpha"]),
    ],
)
def test_a_loaded_fit_lacks_only_what_needs_rows(fitted, block, lost, tmp_path):
    fit = fitted()
    loaded, expected = reloaded(fit, tmp_path), fit.reliability(**block)

    with warnings.catch_warnings(record=True, action="always") as caught:
        actual = loaded.reliability(**block)

    pd.testing.assert_frame_equal(actual, expected.assign(**dict.fromkeys(lost, np.nan)), rtol=1e-12)
    assert any("holds none of their rows" in str(each.message) for each in caught) == bool(lost)
    if lost:
        with pytest.raises(semkit.NoRowsError):
            loaded.htmt(**block)
    else:
        pd.testing.assert_frame_equal(loaded.htmt(**block), fit.htmt(**block), rtol=1e-12)


@pytest.mark.parametrize(
    "options", [{"ordered": ["b7", "b8"]}, {"family": {"b7": "poisson", "b8": "poisson"}}]
)
def test_linked_items_leave_the_ratios_of_normal_ones_to_full_information(options):
    data = HS.assign(**{x: HS[x].mask(HS["x4"] > HS["x4"].median()) for x in ("x1", "x5")})
    if "family" in options:
        generator = np.random.default_rng(0)
        data[["b7", "b8"]] = generator.poisson(
            np.exp(generator.normal(0.5, 0.7, (len(data), 1))), (len(data), 2)
        )
    alone = semkit.cfa(NORMAL, data).htmt().loc["visual", "textual"]
    fit = semkit.cfa(f"{NORMAL}\nspeed =~ 1*b7 + 1*b8", data, estimator="MML", **options)

    assert fit.htmt().loc["visual", "textual"] == pytest.approx(alone, abs=1e-5)


def test_an_improper_solution_gives_no_share_above_one_and_no_advice_to_reverse():
    names, cov = list("abc"), [[1, 0.7, 0.7], [0.7, 1, 0.1], [0.7, 0.1, 1]]
    fit = semkit.cfa("f =~ a + b + c", sample_cov=pd.DataFrame(cov, names, names), sample_nobs=500)
    with pytest.warns(semkit.SemkitWarning, match="negative variance") as caught:
        table = fit.reliability()

    assert table.loc["f", ["omega", "ave"]].isna().all()
    assert table.loc["f", "alpha"] == pytest.approx(1.5 * (1 - 3 / 6))
    assert not any("Reverse" in str(each.message) for each in caught)
