import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import semkit
from semkit import varying
from semkit.inference.analysis import Analysis
from semkit.inference.delta import row_values
from semkit.resampling.intervals import Distribution, acceleration, interval
from semkit.resampling.null import null_of
from semkit.resampling.refits import Refitter
from semkit.varying import VaryingAnalysis

HERE = Path(__file__).parent
REFERENCE = json.loads((HERE / "reference/resampling/reference.json").read_text())
HS = semkit.datasets.load("holzinger1939")
PD = semkit.datasets.load("political_democracy")
GAPS = pd.read_csv(HERE / "data/holzinger1939_missing.csv")
ITEMS = pd.read_csv(HERE / "data/holzinger1939_ordinal.csv")
SURVEY = HS.assign(w=GAPS["w"], f=1 + HS.index % 3, unit=HS.index // 6, time=HS["agemo"] / 6 + 1)

HS3 = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"
TWO = "visual =~ x1 + a*x2 + b*x3; textual =~ x4 + x5 + x6; ratio := a/b"
MIMIC = "f =~ x4 + x5 + x6 + x1; f ~ ageyr + sex"
ORDINAL = MIMIC.replace(" x", " o")
ORDERED = {"ordered": ["o4", "o5", "o6", "o1"]}
MEDIATION = "x4 ~ a*x1; x7 ~ b*x4 + c*x1; ab := a*b; r := ab/(ab + c)"
CURVE = "i =~ 1*x4 + 1*x5 + 1*x6 + 1*x1; s =~ 0*x4 + data(time)*x5 + 2*x6 + 4*x1; i ~ sex; s ~~ 0*s + 0*i"

CASES = {
    "ml": (TWO, HS, {}),
    "wishart": (TWO, HS, {"likelihood": "wishart"}),
    "covariates": (MIMIC, HS, {"meanstructure": True}),
    "groups": (TWO, HS, {"group": "school", "group_equal": ["loadings", "intercepts"]}),
    "weights": (MIMIC, SURVEY, {"sampling_weights": "w"}),
    "frequencies": (MIMIC, SURVEY, {"frequency": "f", "sampling_weights": "w"}),
    "clusters": (TWO, SURVEY, {"cluster": "unit", "frequency": "f"}),
    "clusters across groups": (TWO, SURVEY, {"cluster": "unit", "group": "sex", "group_equal": "loadings"}),
    "product": ("x1 ~ x4 + x7 + x4:x7", HS, {}),
    "composite": ("c <~ x1 + x2 + x3; x4 ~ c; x5 ~ c", HS, {}),
    "distant means": (MIMIC, HS.assign(ageyr=HS["ageyr"] + 2000), {"meanstructure": True}),
    "inequality": (TWO + "; a > 0.55", HS, {}),
    "nonlinear equality": (TWO + "; a == b^2", HS, {}),
    "bounds": ("f =~ x1 + x2 + x3 + x9; x1 ~~ lower(0.8)*x1", HS, {}),
    "unit variances": (TWO, HS, {"std_lv": True}),
    "fiml": (MIMIC, GAPS, {}),
    "fiml with gaps in covariates": ("x4 ~ x1 + x7", GAPS, {}),
    "fiml in groups": (TWO, GAPS, {"group": "school", "sampling_weights": "w"}),
    "fiml with frequencies": (TWO, GAPS.assign(f=SURVEY["f"]), {"frequency": "f"}),
    "auxiliary": ("f =~ x4 + x5 + x6", GAPS, {"aux": "x1"}),
    "gls": (TWO, HS, {"estimator": "GLS"}),
    "wls by cluster": (
        "f =~ x4 + x5 + x6 + x1",
        SURVEY.assign(unit=HS.index // 2),
        {"estimator": "WLS", "cluster": "unit"},
    ),
    "wlsmv": (ORDINAL, ITEMS, ORDERED),
    "wlsmv theta": (
        "f =~ o4 + o5 + o6 + x1",
        ITEMS,
        {"ordered": ["o4", "o5", "o6"], "parameterization": "theta"},
    ),
    "wlsmv in groups": ("f =~ b4 + b5 + b6 + b1", ITEMS, {"ordered": True, "group": "school"}),
    "data()": (CURVE, SURVEY, {}),
}


def written_out(data, options, counts):
    """Return the frame that a draw stands for. Rows are already in the order of their groups."""
    if "cluster" in options:
        clusters = [rows for _, rows in data.groupby("unit")]
        copies = [rows for rows, count in zip(clusters, counts, strict=True) for _ in range(count)]
        return pd.concat([rows.assign(unit=i) for i, rows in enumerate(copies)])
    return data.assign(f=counts) if "frequency" in options else data.iloc[np.repeat(data.index, counts)]


@pytest.mark.parametrize("name", CASES)
def test_a_draw_is_the_fit_of_its_rows(name):
    model, data, options = CASES[name]
    fit = semkit.sem(model, data, **options)
    refitter = Refitter(fit._analysis)
    counts = refitter.units.drawn(range(2), np.random.default_rng(3))

    refits = refitter.refit(counts)

    for draw, own in enumerate(counts):
        order = {"group_label": fit.groups} if fit.groups else {}
        alone = semkit.sem(model, written_out(data, options, own), **options, **order)._analysis
        if name == "data()":  # The draws show data() parameters at the fit's means, not at their own.
            free = alone.state.structure.map.varies
            np.testing.assert_allclose(refits.raw[draw][free], alone.state.values[free], atol=1e-5)
            continue
        np.testing.assert_allclose(refits.raw[draw], alone.state.values, rtol=1e-5, atol=1e-5)
        np.testing.assert_allclose(
            refits.standardized[draw], alone.standardizer.values(), rtol=1e-5, atol=1e-5
        )


@pytest.mark.parametrize(
    ("name", "case"), [("ml", (MIMIC, HS, {})), ("fiml", CASES["fiml"]), ("wlsmv", CASES["wlsmv"])]
)
def test_a_draw_matches_lavaan(name, case):
    fit = semkit.sem(*case[:2], **case[2])
    refits = Refitter(fit._analysis).refit(np.array([REFERENCE["counts"]]))

    raw, standardized = (row_values(fit._analysis.state, values[0]) for values in refits[:2])
    table = fit.estimates().assign(est=raw, std_all=standardized).set_index(["lhs", "op", "rhs"])
    expected = pd.DataFrame(REFERENCE["refits"][name]).set_index(["lhs", "op", "rhs"])
    np.testing.assert_allclose(table.loc[expected.index, ["est", "std_all"]], expected, atol=2e-4)


def test_intervals_match_the_boot_package():
    expected = REFERENCE["intervals"]
    boot = semkit.sem("y1 ~ a*x1; y5 ~ x1 + b*y1; ab := a*b", PD).bootstrap(10, seed=1)
    refits, strata = boot._jackknife
    skew = acceleration(boot._raw(refits), strata)[-1:]
    draws = Distribution(np.array([expected["est"]]), np.array(expected["draws"])[:, None])

    assert skew.item() == pytest.approx(expected["acceleration"], rel=1e-5)
    np.testing.assert_allclose(np.ravel(interval(draws, 0.9)[:2]), expected["percentile"], rtol=1e-7)
    # boot interpolates on the normal scale, and has no extra draw in its bias: within one order statistic.
    ranks = np.searchsorted(
        np.sort(expected["draws"]), [np.ravel(interval(draws, 0.9, skew)[:2]), expected["bca"]]
    )
    assert np.abs(ranks[0] - ranks[1]).max() <= 1


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 10**6), st.floats(-3, 3), st.none() | st.floats(-0.1, 0.1))
def test_the_p_value_agrees_with_the_interval(seed, centre, skew):
    values = centre - 1 + np.random.default_rng(seed).gamma(4, 0.25, (999, 1)) * np.sign(seed % 2 - 0.5)
    draws = Distribution(np.median(values, axis=0) + 0.02, values)
    a = None if skew is None else np.array([skew])
    pvalue = interval(draws, 0.95, a).pvalue.item()
    for level in (0.5, 0.9, 0.95):
        lower, upper, _ = interval(draws, level, a)
        if abs(pvalue - (1 - level)) > 0.005:
            assert (pvalue < 1 - level) == (lower.item() > 0 or upper.item() < 0)


def test_failed_and_improper_draws_are_reported():
    fit = semkit.cfa(
        HS3.replace("x2", "a*x2") + "; twice := 2*a", HS[:50], max_iter=30
    )  # Too few for restarts
    with pytest.warns(semkit.SemkitWarning, match=r"(?s)of 100 draws failed.*improper.*kept"):
        boot = fit.bootstrap(100, seed=1)
    proper = fit.bootstrap(100, seed=1, keep_improper=False)

    status = boot.status()
    assert status["status"].value_counts().to_dict() == {
        "proper": proper.kept,
        "improper": boot.improper,
        "failed": boot.failed,
    }
    assert boot.draws.index.tolist() == status.index[status["kept"]].tolist()
    pd.testing.assert_frame_equal(proper.draws, boot.draws[status["status"][status["kept"]] == "proper"])
    assert proper.draws.filter(regex=r"^(\w+) ~~ \1$").min(axis=None) > 0
    table = boot.estimates().set_index("label")
    assert table.loc["twice", "se"] == pytest.approx(2 * table.loc["a", "se"])
    assert f"{boot.failed} failed" in repr(boot)
    assert "Draws failed" in boot.summary()


def test_a_draw_fails_only_if_the_fit_of_its_rows_does():
    rows = HS[:100]
    refitter = Refitter(semkit.cfa(HS3, rows)._analysis)
    counts = refitter.units.drawn(range(25), np.random.default_rng(1))

    refits = refitter.refit(counts)

    assert (refits.succeeded & ~refits.is_proper).any()
    for own in counts[~refits.succeeded]:
        with pytest.raises((semkit.ConvergenceError, semkit.IdentificationError)):
            semkit.cfa(HS3, written_out(rows, {}, own))


def test_a_lost_category_or_a_constant_covariate_fails_the_draw():
    rare = ITEMS.assign(o1=ITEMS["o1"].mask(ITEMS.index == 0, 0), sex=1 * (ITEMS.index == 0))
    for fit, reason in [
        (semkit.sem("f =~ o4 + o5 + o6 + o1", rare, **ORDERED), "category of o1"),
        (semkit.sem("x1 ~ x2 + sex", rare), "constant"),
        (semkit.sem("x4 ~ sex; x5 ~ x4", GAPS.assign(sex=rare["sex"])), "no variation"),
    ]:
        boot = fit.bootstrap(20, seed=1)
        assert 0 < boot.failed == boot.status()["reason"].str.contains(reason).sum()


def test_each_draw_is_standardized_and_a_wild_ratio_is_named():
    with pytest.warns(semkit.SemkitWarning, match="unstable for r:"):
        boot = semkit.sem(MEDIATION, HS).bootstrap(500, seed=1)

    for table, est in ((boot.estimates(), 0.060), (boot.standardized("bca"), 0.064)):
        ab = table.set_index("label").loc["ab"]
        assert ab["est"] == pytest.approx(est, abs=5e-4)
        assert (ab["ci_lower"], ab["ci_upper"]) == pytest.approx((0.02, 0.12), abs=0.015)
        assert "z" not in table
    assert (boot.estimates().columns.name, boot.estimates("BCa").columns.name) == ("percentile", "BCa")


@pytest.mark.parametrize("standardized", [False, True])
def test_effects_have_the_intervals_of_the_same_definitions(standardized):
    boot = semkit.sem(MEDIATION + "; total := ab + c", HS).bootstrap(200, seed=1)

    effects = boot.effects("x1", "x7", standardized=standardized, ci="bca").set_index("kind")

    defined = (boot.standardized if standardized else boot.estimates)("bca").set_index("label")
    columns = ["est", "se", "pvalue", "ci_lower", "ci_upper"]
    np.testing.assert_allclose(
        effects.loc[["direct", "specific", "total"], columns], defined.loc[["c", "ab", "total"], columns]
    )


def test_signs_follow_the_fit_even_if_the_first_loading_is_weak():
    data = HS.assign(noise=np.random.default_rng(1).normal(size=len(HS)))
    for model, options in [("", {}), ("; x4 ~~ lower(0.4)*x4", {}), ("; x4 ~ data(agemo)*1", {})]:
        fit = semkit.sem("f =~ noise + x4 + x5 + x6" + model, data, std_lv=True, **options)
        draws = fit.bootstrap(20, seed=1).draws
        assert np.sign(draws["f =~ x5"]).nunique() == 1
        assert np.sign(draws["f =~ noise"]).nunique() == 2


def test_groups_keep_their_sizes_and_clusters_stay_whole():
    data = SURVEY.assign(unit=SURVEY["school"] + SURVEY["unit"].astype(str))
    by_row, by_cluster = (
        Refitter(semkit.sem(TWO, data, group="school", cluster=cluster)._analysis)
        for cluster in (None, "unit")
    )
    for refitter, sizes in ((by_row, [156, 145]), (by_cluster, [26, 25])):
        (counts,) = refitter.units.drawn(range(1), np.random.default_rng(0))
        assert [cases.units for cases in refitter.units.resampled(refitter._sample, counts).cases] == sizes


def test_bollen_stine_matches_lavaan():
    expected = REFERENCE["bollen_stine"]
    test = semkit.sem("dem60 =~ y1 + y2 + y3 + y4; dem65 =~ y5 + y6 + y7 + y8; y2 ~~ y6", PD).bollen_stine(
        2000, seed=1
    )

    assert test.statistic == pytest.approx(expected["statistic"], rel=1e-6)
    both = np.sqrt(2 / 2000)  # Each side has its own Monte Carlo error.
    assert test.draws.mean() == pytest.approx(expected["mean"], abs=3 * expected["sd"] * both)
    assert test.pvalue == pytest.approx(expected["pvalue"], abs=3 * np.sqrt(expected["pvalue"]) * both)


@pytest.mark.parametrize(
    "name", ["groups", "weights", "gls", "fiml", "wlsmv", "wlsmv theta", "wlsmv in groups"]
)
def test_the_model_fits_the_null_exactly(name):
    model, data, options = CASES[name]
    fit = semkit.sem(model, data, **options)
    refitter = Refitter(fit._analysis, null_of(fit._analysis))

    assert refitter.refit(refitter.units.copies[None]).statistic.item() == pytest.approx(0, abs=1e-5)
    test, measures = fit.bollen_stine(30, seed=1), fit.fit_measures()
    assert test.method == ("recentred statistics" if "wlsmv" in name else "transformed rows")
    # Least squares without efficient weights has the mean tr(UΓ), which the scaled test knows.
    mean = fit._analysis.test.mean_scaled.scale * measures["df"] if "wlsmv" in name else measures["df"]
    assert 0.5 < test.draws.mean() / mean < 2


def test_a_draw_with_data_columns_restarts_if_the_fits_estimates_lead_nowhere(monkeypatch):
    fit, from_estimates = semkit.sem(CURVE, SURVEY), varying.solve_from
    expected = fit.bootstrap(3, seed=1).draws
    monkeypatch.setattr(
        varying, "solve_from", lambda objective, theta, _: from_estimates(objective, theta, 1)
    )

    np.testing.assert_allclose(fit.bootstrap(3, seed=1).draws, expected, atol=1e-4)


def test_a_fresh_seed_is_reported():
    fit = semkit.sem(MEDIATION, HS)
    first = fit.bootstrap(5)
    pd.testing.assert_frame_equal(first.draws, fit.bootstrap(5, first.seed).draws)
    assert first.seed != fit.bootstrap(5).seed


def test_refusals(monkeypatch):
    fit, curve = semkit.sem(MEDIATION, HS), semkit.sem(CURVE, SURVEY)
    monkeypatch.setattr(VaryingAnalysis, "refit", Analysis.refit)
    for call, message in [
        (lambda: fit.bootstrap(1), "draws must be"),
        (lambda: fit.bootstrap(5).estimates(ci="bc"), "Did you mean 'bca'"),
        (lambda: fit.bootstrap(5).estimates(level=95), "level must be"),
        (fit.bollen_stine, "saturated"),
        (curve.bollen_stine, r"needs a saturated model.*m2\(\).*compare"),
        (curve.bootstrap, "not available for this kind of model"),
        (semkit.sem(TWO, sample_cov=HS.filter(like="x").cov(), sample_nobs=301).bootstrap, "has none"),
        (lambda: semkit.sem("f =~ NA*x1 + x2 + x3 + x4", HS).bootstrap(), "scale"),
    ]:
        with pytest.raises(semkit.SemkitError, match=message):
            call()


def test_draws_that_reach_a_probability_of_zero_are_kept():
    data = pd.read_csv(Path(__file__).parent / "data" / "holzinger1939_ordinal.csv").head(120)
    boot = semkit.lca(data, items=[f"b{i}" for i in range(1, 8)], classes=3, starts=10).bootstrap(12, seed=1)

    assert (boot.failed, boot.kept) == (0, 12)
    assert (boot.draws.abs().max(axis=1) > 10).sum() > 6


def test_draws_whose_slope_runs_away_are_improper():
    data = pd.DataFrame({"x": [0] * 12 + [1] * 12, "y": [0, 1] * 6 + [0] + [1] * 11})
    boot = semkit.sem("y ~ x", data, ordered=["y"], estimator="MML").bootstrap(40, seed=1)

    assert boot.failed == 0
    assert boot.improper == (boot.draws.abs().max(axis=1) > 8).sum() > 5


def test_draws_with_the_steepest_slope_are_improper():
    data = pd.read_csv(Path(__file__).parent / "data" / "holzinger1939_ordinal.csv").head(60)
    boot = semkit.irt(data[["b4", "b5", "b6", "b1"]]).bootstrap(12, seed=1)

    assert boot.improper >= (boot.draws.filter(like="=~").abs().max(axis=1) > 19.9).sum() > 0
