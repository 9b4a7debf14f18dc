"""Missing values. Figures are lavaan's."""

import re

import numpy as np
import pandas as pd
import pytest
from reference_cases import HS3, load

import semkit

ITEMS = [f"x{i}" for i in range(1, 10)]
NEU = "N =~ N1 + N2 + N3 + N4 + N5"


@pytest.fixture
def hs():
    return load("holzinger1939")


@pytest.fixture
def gappy():
    return load("holzinger1939_missing")


@pytest.fixture
def apart(hs):
    """x1 and x2 are never observed together."""
    return hs.assign(x1=hs["x1"].where(hs.index >= 150), x2=hs["x2"].where(hs.index < 150))


def near(figure):
    return pytest.approx(figure, abs=1e-3)


def says(fit, pattern):
    return re.search(pattern, str(fit.summary()).replace(",", ""))


def test_every_row_is_used_by_default():
    fit = semkit.cfa(NEU, load("bfi"))
    assert (fit.nobs, fit.fit_measures()["chisq"]) == near((2800, 372.501))
    for line in ("Rows used +2800", "Missing values +full-information", "Patterns", "Lowest coverage"):
        assert says(fit, line)


def test_listwise_deletion_reports_what_it_drops():
    fit = semkit.cfa(NEU, load("bfi"), missing="listwise")
    assert (fit.nobs, fit.fit_measures()["chisq"]) == near((2694, 360.932))
    assert says(fit, r"Rows dropped \(listwise\) +106")


def test_a_missing_predictor_costs_no_rows():
    assert semkit.sem(NEU + "\nN ~ education", load("bfi")).nobs == 2800


@pytest.mark.parametrize("missing", [None, "fiml"])
@pytest.mark.parametrize("rows", [301, 602])
def test_empty_rows_and_needless_fiml_change_nothing(hs, rows, missing):
    fit = semkit.cfa(HS3, hs.reindex(range(rows)), missing=missing)
    assert (fit.nobs, *fit.fit_measures()[["chisq", "rmsea"]]) == near((301, 85.306, 0.092))
    assert fit.matrices()["Lambda"].loc["x2", "visual"] == near(0.554)


def test_a_pair_never_seen_together_is_named_and_not_counted(apart):
    with pytest.warns(semkit.SemkitWarning, match="never observed together: x1 and x2"):
        fit = semkit.cfa(HS3, apart)
    assert fit.fit_measures()["df"] == 23
    assert fit.coverage().loc["x1", "x2"] == 0
    assert np.isnan(fit.residuals("cor").cov.loc["x1", "x2"])


@pytest.mark.parametrize("model", [HS3 + "\nx1 ~~ x2", "x4 ~ x1 + x2"])
def test_what_rests_on_an_unseen_covariance_is_not_estimated(apart, model):
    with pytest.raises(semkit.SemkitError, match=r"x1.*x2"):
        semkit.sem(model, apart)


def test_coverage_is_the_share_of_rows_with_both(gappy):
    seen = gappy.loc[gappy["sex"] == 2, ITEMS].notna().astype(float)
    coverage = semkit.cfa(HS3, gappy, group="sex").coverage(group=2)
    np.testing.assert_allclose(coverage.loc[ITEMS, ITEMS], seen.T @ seen / len(seen))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"estimator": "MLR", "aux": "ageyr"},
        {"sampling_weights": "w", "cluster": "agemo"},
        {"group": "sex", "group_label": [1, 2], "group_equal": "loadings"},
        {"estimator": "GLS", "missing": "listwise"},
        {"estimator": "WLS", "missing": "listwise"},
        {"estimator": "MLMV", "missing": "listwise"},
    ],
    ids=str,
)
def test_units_origins_and_row_order_change_nothing(gappy, options):
    model = "f =~ x1 + x2 + x3; g =~ x4 + x5 + x6"
    changed = gappy.sample(frac=1, random_state=1)
    changed[ITEMS] = (changed[ITEMS] + 1e4) * np.logspace(-5, 7, 9)
    fits = [semkit.cfa(model, data, **options) for data in (gappy, changed)]
    tables = [fit.standardized().query("op != '~1'")[["est", "se"]] for fit in fits]
    np.testing.assert_allclose(*tables, atol=1e-5)
    np.testing.assert_allclose(
        *(fit.fit_measures().filter(regex="chisq|cfi|rmsea") for fit in fits), atol=1e-4
    )


def test_nullable_columns_and_a_repeated_index_are_read_and_left_alone(gappy):
    nullable = gappy.convert_dtypes().set_axis([0] * len(gappy))
    before = nullable.copy()
    fits = [semkit.cfa(HS3, data, group="sex", sampling_weights="w") for data in (gappy, nullable)]
    pd.testing.assert_frame_equal(*(fit.estimates() for fit in fits))
    pd.testing.assert_frame_equal(nullable, before)


def test_a_variable_absent_from_a_group_is_named(hs):
    hs["x3"] = hs["x3"].where(hs["school"] == "Pasteur")
    with pytest.raises(semkit.DataError, match="x3 has no values in group Grant-White"):
        semkit.cfa(HS3, hs, group="school")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "MLM"}, "MLM cannot use incomplete rows.*MLR.*listwise"),
        ({"estimator": "GLS", "missing": "fiml"}, "not available for GLS"),
        ({"missing": "pairwise"}, "not available for ML"),
        ({"aux": "ageyr", "missing": "listwise"}, "aux= needs full-information"),
        ({"aux": "x1"}, "x1, which is in the model"),
        ({"meanstructure": False}, "full-information ML models means"),
    ],
)
def test_what_cannot_use_incomplete_rows_is_refused(gappy, options, message):
    with pytest.raises(semkit.SemkitError, match=message):
        semkit.cfa(HS3, gappy, **options)
