"""Bounds, inequalities, nonlinear equalities and composites, each against an equivalent plain model."""

import numpy as np
import pytest
from reference_cases import HS3, load

import semkit
from semkit.estimation.objective import MomentObjective

TWO = "f =~ x1 + {}*x2 + {}*x3; g =~ x4 + x5 + x6"
LABELLED = TWO.format("a", "b")


@pytest.fixture
def hs():
    return load("holzinger1939")


def chisq(fit):
    return fit.fit_measures()["chisq"]


def assert_same_estimates(first, second):
    np.testing.assert_allclose(*(fit.estimates()[["est", "se"]] for fit in (first, second)), atol=1e-5)


def test_a_slack_inequality_changes_nothing(hs):
    fit = semkit.cfa(LABELLED + "; a < b", hs)
    assert_same_estimates(fit, semkit.cfa(LABELLED, hs))
    assert not fit.problems


@pytest.mark.parametrize("estimator", ["ML", "MLR", "MLM", "GLS", "WLS", "ULS"])
@pytest.mark.parametrize(("constraint", "df"), [("a > b", 8), ("exp(a) == exp(b)", 9)])
def test_a_binding_constraint_matches_a_shared_label(hs, estimator, constraint, df):
    fit = semkit.cfa(f"{LABELLED}; {constraint}", hs, estimator=estimator)
    assert_same_estimates(fit, semkit.cfa(TWO.format("a", "a"), hs, estimator=estimator))
    assert fit.fit_measures()["df"] == df


def test_an_active_bound_matches_a_fixed_value_and_is_named():
    data = load("holzinger1939_missing")
    fit = semkit.cfa(TWO.format("lower(0)", "upper(0.5)"), data)
    assert_same_estimates(fit, semkit.cfa(TWO.format("NA", "0.5"), data))
    assert "f =~ x3 < 0.5" in str(fit.summary())


def test_bounds_hold_a_negative_variance_at_zero(hs):
    fit = semkit.cfa(HS3, hs[:40], bounds="pos.var")
    assert fit.matrices()["Theta"].loc["x3", "x3"] == 0
    assert chisq(fit) == pytest.approx(chisq(semkit.cfa(HS3 + "\nx3 ~~ 0*x3", hs[:40])))
    assert any("x3 ~~ x3 > 0" in text for text in fit.problems)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("g ~~ upper(0)*g", "The variance of g is zero, yet it covaries with f."),
        ("x4 ~~ 0*x4 + x1", "The residual variance of x4 is zero, yet it covaries with x1."),
    ],
)
def test_a_zero_variance_that_covaries_is_named_with_its_partner(hs, more, message, unit):
    model = f"f =~ x1 + x2 + x3; g =~ x4 + 1*x5 + 1*x6; {more}"
    with pytest.warns(semkit.SemkitWarning):
        fit = semkit.cfa(model, hs.filter(like="x") * unit)
    (improper,) = (text for text in fit.problems if "improper" in text)
    assert improper.startswith(message)


def test_a_nonlinear_equality_can_set_the_scale(hs):
    fit = semkit.cfa("f =~ NA*x1 + a*x1 + b*x2 + c*x3 + x4; a^2 + b^2 + c^2 == 1", hs)
    marked = semkit.cfa("f =~ x1 + x2 + x3 + x4", hs)
    np.testing.assert_allclose(*(f.standardized()[["est", "se"]] for f in (fit, marked)), atol=1e-5)


@pytest.mark.parametrize(
    "loadings", ["a*x1 + x2 + x3 + x4; a < 0", "x1 + upper(0)*x2 + x3 + x4"], ids=["inequality", "bound"]
)
def test_a_constraint_that_only_picks_the_sign_costs_no_fit(hs, loadings):
    fit = semkit.cfa(f"f =~ {loadings}", hs, std_lv=True)
    assert chisq(fit) == pytest.approx(chisq(semkit.cfa("f =~ x1 + x2 + x3 + x4", hs)))


def test_a_start_outside_the_domain_of_a_constraint_is_named_with_its_remedy(hs):
    with pytest.raises(semkit.ModelError, match=r"sqrt\(a-1\) > 0.1.*start\(\)"):
        semkit.sem("x4 ~ a*x1 + x7; sqrt(a - 1) > 0.1", hs)
    fit = semkit.sem("x4 ~ start(1.5)*a*x1 + x7; sqrt(a - 1) > 0.1", hs)
    assert_same_estimates(fit, semkit.sem("x4 ~ 1.01*x1 + x7", hs))


@pytest.mark.parametrize("unit", [1e-5, 1e5])
@pytest.mark.parametrize("constraint", ["a > b", "a*b == 0.2"])
def test_units_and_row_order_change_no_constrained_result(hs, constraint, unit):
    changed = hs.assign(x4=hs["x4"] * unit, x5=hs["x5"] / unit)[::-1]
    fits = [semkit.cfa(f"{LABELLED}; {constraint}", data, estimator="MLR") for data in (hs, changed)]
    np.testing.assert_allclose(*(fit.standardized()[["est", "se"]] for fit in fits), atol=1e-5)


def test_a_composite_with_one_outcome_is_a_regression(hs):
    fit = semkit.sem("c <~ x1 + x2 + x3; x4 ~ c", hs)
    slopes = np.linalg.lstsq(hs[["x1", "x2", "x3"]].assign(one=1), hs["x4"])[0][:3]
    table = fit.estimates()
    np.testing.assert_allclose(table.query("op == '<~'")["est"], slopes / slopes[0], atol=1e-5)
    assert table.query("op == '~'")["est"].item() == pytest.approx(slopes[0], abs=1e-5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("x4 ~ a*x1; a > 1; a < 0", "a > 1 and a < 0"),
        ("x4 ~ lower(1)*upper(0)*x1", "x4 ~ x1"),
        ("f =~ a*x1 + x2 + x3 + x4; a > 2", "a > 2"),
        ("f =~ NA*x1 + a*x2 + x3 + x4; a > 0", "not identified"),
        ("c <~ x1 + x2 + x3", "cannot determine c <~ x2 and c <~ x3"),
        ("c <~ x1 + x2; k <~ x2 + x3; x4 ~ c + k", "x2 is part of the composite c"),
    ],
)
def test_what_cannot_hold_is_named(hs, model, message):
    with pytest.raises(semkit.SemkitError, match=message):
        semkit.sem(model, hs)


@pytest.mark.parametrize(
    "model",
    ["x4 ~ a*x1; a > 1; a < 0", "x4 ~ a*x1; sqrt(a - 1) > 0.1", "f =~ a*x1 + x2 + x3 + x4; a > 2"],
    ids=["contradictory", "undefined", "fixed"],
)
def test_impossible_constraints_are_given_up_early(hs, monkeypatch, model):
    visits, evaluate = [], MomentObjective.__call__
    monkeypatch.setattr(MomentObjective, "__call__", lambda *args: visits.append(1) or evaluate(*args))
    with pytest.raises(semkit.ModelError, match="No values were found"):
        semkit.sem(model, hs)
    assert 0 < len(visits) < 3000  # Left to itself, the solver takes over 10,000.
