"""Long-format data."""

import numpy as np
import pandas as pd
import pytest
from reference_cases import CASES, load

import semkit

VISITS = {"id": "id", "time": "age", "value": "score"}


def test_shared_times_match_lavaan_on_the_wide_data():
    case = CASES["templates-time_varying"]
    long = pd.wide_to_long(case.frame().reset_index(), ["t", "c"], i="index", j="year").reset_index()
    long = long.assign(year=long["year"] + 2000).sample(frac=1, random_state=0)

    waves = semkit.from_long(
        long, id="index", time="year", value="t", covariates=["x1", "x2"], time_varying=["c"]
    )
    fit = semkit.growth(waves.latent_curve(origin=2001, time_varying_effects="equal"), waves.data)

    assert waves.times == [2001, 2002, 2003, 2004]
    assert fit.fit_measures()["chisq"] == pytest.approx(case.expected()["measures"]["chisq"], rel=1e-5)
    assert "NA*t_2" in waves.latent_curve(shape="basis")


@pytest.mark.parametrize("wave", [None, "visit"])
def test_every_value_stays_with_its_person_and_time(wave):
    long = load("visits").sample(frac=1, random_state=0)

    waves = semkit.from_long(long, **VISITS, time_varying=["stress"], keep=["site"], wave=wave)

    columns = ["id", "age", "score", "stress", "site"]
    back = pd.wide_to_long(waves.data.reset_index(), columns[1:4], "id", "k", sep="_").dropna().reset_index()
    pd.testing.assert_frame_equal(*(x[columns].sort_values(columns, ignore_index=True) for x in (back, long)))
    assert waves.times == [f"age_{k}" for k in range(1, 7)]
    assert ("residual*" in waves.latent_curve()) == (wave is None)


def test_types_gaps_and_named_waves_are_kept():
    mood = pd.Categorical(["low", "high", "high", None], ["low", "high"], ordered=True)
    long = pd.DataFrame(
        {
            "id": list("aabc"),
            "t": [5, 0, 0, np.nan],
            "phase": ["post", "pre", "pre", None],
            "mood": mood,
            "y": [1, 2, 3, np.nan],
            "sex": [np.nan, 1, 0, 1],
        }
    )

    waves = semkit.from_long(long, id="id", time="t", value=["mood", "y"], covariates="sex", wave="phase")

    assert waves.times == [0, 5]
    assert waves.processes == {"mood": ["mood_1", "mood_2"], "y": ["y_1", "y_2"]}
    assert waves.data["mood_2"].dtype == mood.dtype
    np.testing.assert_array_equal(
        waves.data[["y_1", "y_2", "sex"]], [[2, 1, 1], [3, np.nan, 0], [np.nan, np.nan, 1]]
    )
    with pytest.raises(semkit.OptionError, match="parallel_curves"):
        waves.latent_curve()


def test_spacing_overrides_the_choice():
    long = load("visits")

    assert semkit.from_long(long, id="id", time="visit", value="score").times == [1, 2, 3, 4, 5, 6]
    assert (
        semkit.from_long(long, id="id", time="visit", value="score", spacing="individual").times[0]
        == "visit_1"
    )
    assert len(semkit.from_long(long.head(20), **VISITS, spacing="shared").times) == 20


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: pd.concat([d, d.head(1)]), {}, "more than one row for id 0 at age"),
        (lambda d: d.assign(visit=d["visit"].clip(2)), {"wave": "visit"}, "id 0 at visit 2"),
        (lambda d: d, {"covariates": ["stress"]}, "stress varies within 150 persons: id 0 has"),
        (lambda d: d.assign(age=d["age"].mask(d.index == 3)), {}, "age is missing beside a value.* index 3"),
        (lambda d: d.assign(id=d["id"].mask(d.index == 3)), {}, "id is missing in 1 row"),
        (lambda d: d.assign(age=pd.Timestamp("2020")), {}, "Convert it"),
        (lambda d: d.assign(score_1=1), {"keep": ["score_1"]}, "Rename it"),
        (lambda d: d, {"keep": ["sight"]}, "keep=: 'sight' is not a column"),
        (lambda d: d, {"wave": "visit", "spacing": "shared"}, "they vary"),
        (lambda d: d, {"keep": ["score"]}, "more than once"),
    ],
)
def test_faults_are_named(change, options, message):
    with pytest.raises(semkit.SemkitError, match=message):
        semkit.from_long(change(load("visits")), **VISITS, **options)
