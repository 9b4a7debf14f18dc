"""A loaded fit answers as the fit did, refuses what needs rows, and its file holds none."""

import dataclasses
import datetime
import hashlib
import json
import pickle
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from saved_cases import CASES, SIX, TWO, fitted, questions, read

import semkit
from semkit.inference.moments import MomentAnalysis
from semkit.saving import values

FORMAT_1 = Path(__file__).parent / "reference" / "saved"
pytestmark = pytest.mark.filterwarnings("ignore::semkit.SemkitWarning")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "fit.json"


def reloaded(fit, file):
    fit.save(file)
    return semkit.load(file)


def answer(question, fit):
    try:
        return question(fit)
    except semkit.SemkitError as error:
        return f"{type(error).__name__}: {error}"


def assert_same(actual, expected, what):
    """Only one triangle of a covariance is saved, and the other differed from it by rounding."""
    close = {"rtol": 1e-9, "atol": 1e-12, "obj": what}
    assert type(actual) is type(expected), (what, actual)
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected, **close)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(actual, expected, **close)
    elif dataclasses.is_dataclass(expected):
        for field in dataclasses.fields(expected):
            assert_same(getattr(actual, field.name), getattr(expected, field.name), what)
    elif hasattr(expected, "_asdict"):
        assert_same(actual._asdict(), expected._asdict(), what)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected), what
        for key in expected:
            assert_same(actual[key], expected[key], what)
    else:
        assert actual == (pytest.approx(expected, rel=1e-9) if isinstance(expected, float) else expected), (
            what
        )


# Outside moment structures, these may need the rows.
OF_ROWS = ("residuals", "correlation residuals", "htmt")
LOST_ALPHAS = {"irt": "alpha_ordinal", "irt_groups": "alpha_ordinal", "growth_mixture": "alpha"}


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_fit_answers_as_the_fit_does(name, file):
    fit, data = fitted(name)
    loaded = reloaded(fit, file)

    assert np.array_equal(loaded.estimates()["est"], fit.estimates()["est"], equal_nan=True)
    for what, question in questions(fit, data).items():
        actual, expected = answer(question, loaded), answer(question, fit)
        if what in OF_ROWS and isinstance(actual, str) and actual.startswith("NoRowsError"):
            assert not isinstance(fit._analysis, MomentAnalysis), what
            continue
        if what == "reliability" and name in LOST_ALPHAS:
            expected = expected.assign(**{LOST_ALPHAS[name]: np.nan})
        assert_same(actual, expected, what)
    json.loads(file.read_bytes(), parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))
    loaded.save(file.with_stem("again"))
    assert file.with_stem("again").read_bytes() == file.read_bytes()


NEEDING_ROWS = {
    "ml": [
        lambda fit: fit.modification_indices(),
        lambda fit: fit.score_test(add="x1 ~~ x4"),
        lambda fit: fit.residuals("standardized"),
        lambda fit: fit.bootstrap(10),
        lambda fit: fit.bollen_stine(10),
        lambda fit: semkit.compare(fit, fit),
        lambda fit: semkit.pool([fit, fit]).fit_measures(),
        lambda fit: semkit.simulate(fit, 10),
    ],
    "summaries": [lambda fit: fit.modification_indices(), lambda fit: semkit.compare(fit, fit)],
    "growth": [lambda fit: fit.plot_trajectories()],
    "definitions": [lambda fit: fit.modification_indices(), lambda fit: fit.bootstrap(10)],
    "efa": [lambda fit: fit.bootstrap(10), lambda fit: semkit.pool([fit, fit])],
    "irt": [
        lambda fit: fit.m2(),
        lambda fit: fit.htmt(),
        lambda fit: fit.residuals(),
        lambda fit: fit.modification_indices(),
        lambda fit: fit.item_fit(),
        lambda fit: fit.local_dependence(),
        lambda fit: fit.bootstrap(10),
        lambda fit: semkit.compare(fit, fit),
    ],
    "lca": [lambda fit: fit.bivariate_residuals()],
    "two_level": [lambda fit: fit.fit_by_level()],
}


@pytest.mark.parametrize("name", NEEDING_ROWS)
def test_what_needs_the_rows_says_to_fit_again(name, file):
    loaded = reloaded(fitted(name)[0], file)
    for question in NEEDING_ROWS[name]:
        with pytest.raises(semkit.NoRowsError, match="Fit the model again"):
            question(loaded)


def test_rows_to_score_must_be_given(file):
    with pytest.raises(semkit.DataError, match="Pass those to score"):
        reloaded(fitted("ml")[0], file).scores()


@pytest.mark.parametrize("name", ["irt", "summaries"])
def test_a_loaded_fit_simulates_the_same_data(name, file):
    fit = fitted(name)[0]
    assert_same(semkit.simulate(reloaded(fit, file), 20, seed=1), semkit.simulate(fit, 20, seed=1), name)


def test_a_report_names_the_figure_that_needs_rows(file):
    reloaded(fitted("growth")[0], file).report(page := file.with_suffix(".html"))
    assert "Mean Trajectories</i>: not drawn. This needs the data" in page.read_text()
    assert "Path Diagram</i></figcaption>" in page.read_text()


def test_a_loaded_fit_plots_its_profiles(file):
    fit = fitted("lpa")[0]
    means = fit.estimates().query("op == '~1' and lhs in @SIX and latent_class == 1")["est"]
    assert list(reloaded(fit, file).plot_profiles().axes[0].lines[0].get_ydata()) == pytest.approx(
        list(means)
    )


def test_a_loaded_fit_goes_to_other_processes(file):
    loaded = reloaded(fitted("two_level")[0], file)
    assert pickle.loads(pickle.dumps(loaded)).summary() == loaded.summary()


def numbers_in(part):
    if isinstance(part, dict | list):
        return [x for item in (part.values() if isinstance(part, dict) else part) for x in numbers_in(item)]
    if isinstance(part, str):
        return [float(x) for x in re.findall(r"-?\d+\.\d+", part)]
    return [part] if isinstance(part, int | float) else []


@pytest.mark.parametrize("name", ["fiml", "definitions", "latent_product", "lpa", "markov", "two_level"])
def test_the_file_does_not_grow_with_the_rows(name, file):
    """Rows, patterns, posteriors or clusters' means would: half of the rows give as many numbers."""
    fit, data = fitted(name)
    counts = []
    for each in (fit, CASES[name][1](data.iloc[: len(data) // 2])):
        each.save(file)
        content = json.loads(file.read_bytes())
        content["results"].pop("search", None)  # A number for each maximum
        counts.append(len(numbers_in([part for key, part in content.items() if key not in WORDS])))
    assert counts[0] == counts[1]


WORDS = ("problems", "sections", "methods", "search")


def test_no_value_of_a_row_is_in_the_file(file):
    data = read("holzinger1939")[SIX] + np.random.default_rng(0).normal(0, 0.1, (301, 6))
    data.loc[:2, "x1"] = -999
    fit = semkit.cfa(TWO, data)
    low, high = (f"{x:g}" for x in data["x1"][3:].agg(["min", "max"]))
    assert f"({low} to {high})" in "".join(fit.problems)

    problems = "".join(reloaded(fit, file).problems)

    assert "x1 has the value -999 in 3 rows" in problems
    assert [x for x in (low, high) if x in problems] == []
    assert not np.isin(numbers_in(json.loads(file.read_bytes())), data[3:]).any()


def test_a_tiny_group_is_not_given_away(file):
    data = read("lsat7").assign(site=["big"] * 998 + ["tiny"] * 2)
    data.iloc[-2, :5] = [0, 1, 0, 0, 1]
    with pytest.raises(semkit.DataError, match="group tiny has only 2 rows"):
        semkit.irt(data, group="site", factors="f =~ q1 + q2 + q3 + q4 + q5\nf ~~ 1*f").save(file)
    assert not file.exists()


def test_a_class_of_one_row_is_not_given_away(file):
    data = read("holzinger1939")[SIX[:2]].iloc[:60].copy()
    data.iloc[0] = [60.0, 70.0]
    with pytest.raises(semkit.DataError, match=r"class 2 holds only 1\.0 rows"):
        semkit.lpa(data, classes=2, starts=10).save(file)


@pytest.mark.parametrize(
    "pair",
    [
        (True, False),
        (1.5, np.inf),
        ("NaN", "视觉\n\udc80"),
        tuple(pd.to_datetime(["2020-01-01", "2021-06-30"], utc=True)),
        (pd.Interval(0, 1.5), pd.Interval(1.5, 3)),
        (("a", 1), ("a", 2)),
    ],
    ids=lambda pair: type(pair[0]).__name__,
)
def test_labels_of_groups_keep_their_types(pair, file):
    data = read("holzinger1939")
    data["g"] = pd.Series([pair[sex - 1] for sex in data["sex"]], dtype=object)
    fit = semkit.cfa("f =~ x4 + x5 + x6", data, group="g")
    loaded = reloaded(fit, file)

    assert [(type(x), x) for x in loaded.groups] == [(type(x), x) for x in pair]
    assert_same(loaded.scores(data), fit.scores(), "scores")


def test_labels_of_categories_keep_their_types_and_order(file):
    data = read("holzinger1939")[SIX[3:]].apply(pd.qcut, q=3)
    data["x4"] = data["x4"].cat.rename_categories(["low", "mid", "high"])
    fit = semkit.irt(data, "graded")
    loaded = reloaded(fit, file)

    assert list(loaded.category_curves()["x5"]) == list(fit.category_curves()["x5"])
    assert_same(loaded.scores(data), fit.scores(), "scores")


def through_json(part):
    return json.loads(json.dumps(part, allow_nan=False))


@settings(derandomize=True, max_examples=60, database=None)
@given(st.lists(st.floats()))
def test_floats_come_back_exactly(floats):
    back = values.read_numbers(through_json(values.numbers(floats)))
    assert [x.hex() for x in back.tolist()] == [x.hex() for x in floats]


LABELS = st.one_of(
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(),
    st.binary(),
    st.dates(),
    st.times(),
    st.datetimes(datetime.datetime(1700, 1, 1), datetime.datetime(2200, 1, 1)),
    st.timedeltas(datetime.timedelta(-9999), datetime.timedelta(9999)),
    st.sampled_from([Decimal("1.10"), pd.Period("2020Q1"), pd.Period("2020-03"), pd.Interval(-np.inf, 2.0)]),
)


@settings(derandomize=True, max_examples=150, database=None)
@given(st.one_of(LABELS, st.tuples(LABELS, LABELS)))
def test_labels_come_back_equal(label):
    back = values.read_tagged(through_json(values.tagged(label)))
    assert back == label
    assert isinstance(back, type(label))


def resealed(content):
    """The checksum as docs/saving.md defines it."""
    body = {key: part for key, part in content.items() if key not in ("file", "format", "sha256")}
    text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
    return json.dumps(content | {"sha256": hashlib.sha256(text.encode()).hexdigest()})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "not a saved fit"),
        (lambda text: "x1,x2\n1,2\n", "not a saved fit"),
        (lambda text: '{"estimates": []}', "not a saved fit"),
        (lambda text: "[" * 10**6, "not a saved fit"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "format 2.*Upgrade semkit"),
        (lambda text: text.replace('"format": 1', '"format": "one"'), "was changed"),
        (lambda text: text.replace('"nobs":[301.0]', '"nobs":[3010.0]'), "was changed"),
        (lambda text: resealed(json.loads(text) | {"family": "os.system"}), "do not agree"),
        (lambda text: resealed(json.loads(text) | {"table": None}), "do not agree"),
        (lambda text: resealed(json.loads(text.replace('"est":[1.0', '"est":[2.0'))), "do not agree"),
    ],
)
def test_a_bad_file_gets_a_clear_error(change, message, file):
    fitted("ml")[0].save(file)
    file.write_text(change(file.read_text()))
    with pytest.raises(semkit.DataError, match=message) as error:
        semkit.load(file)
    assert file.name in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_may_reformat_the_file(encoding, file):
    fit = fitted("ml")[0]
    fit.save(file)
    file.write_text(json.dumps(json.loads(file.read_text()), indent=2), encoding, newline="\r\n")
    assert semkit.load(file).summary() == fit.summary()


def test_wrong_paths(file):
    with pytest.raises(semkit.DataError, match="Cannot open"):
        semkit.load(file)
    with pytest.raises(semkit.DataError, match="takes the path"):
        semkit.load(3)
    with pytest.raises(semkit.OptionError, match=r"ends in \.json"):
        fitted("ml")[0].save(file.with_suffix(".csv"))


def test_loading_warns_of_serious_problems(file):
    fitted("unconverged")[0].save(file)
    with pytest.warns(semkit.SemkitWarning, match="did not converge"):
        assert not semkit.load(file).converged


def test_the_versions_are_those_that_made_the_fit(file):
    fitted("ml")[0].save(file)
    content = json.loads(file.read_text())
    content["software"] |= {"semkit": "0.0.1", "NumPy": "1.0"}
    file.write_text(resealed(content))
    loaded = semkit.load(file)

    assert "semkit 0.0.1: converged" in loaded.summary()
    assert re.search(r"semkit 0\.0\.1 with .* NumPy 1\.0,", loaded.methods())


def test_size_is_linear_in_the_groups(file):
    data, sizes = read("holzinger1939"), []
    for count in (5, 20):
        many = pd.concat([data.assign(g=g) for g in range(count)])
        semkit.cfa(TWO, many, group="g", group_equal="loadings", estimator="MLM").save(file)
        sizes.append(file.stat().st_size)
    assert sizes[1] < 4.2 * sizes[0]


@pytest.mark.parametrize("saved", sorted(FORMAT_1.glob("*.json")), ids=lambda path: path.stem)
def test_files_of_format_1_still_open(saved):
    """Never write these files again: users have ones like them."""
    loaded, (fit, data) = semkit.load(saved), fitted(saved.stem)
    asked = questions(fit, data)

    assert json.loads(saved.read_bytes())["format"] == 1
    assert "Rows used" in loaded.summary()
    for what in ("estimates", "standardized", "scores", "posterior"):
        old, new = answer(asked[what], loaded), answer(asked[what], fit)
        if isinstance(new, str):
            assert old == new
        else:  # A later optimiser may stop elsewhere.
            columns = [name for name in new if name not in ("z", "pvalue")]
            pd.testing.assert_frame_equal(old[columns], new[columns], rtol=1e-3, atol=1e-3)


def test_a_file_of_format_1_has_the_published_results():
    """Bock and Lieberman's LSAT 7 under the 2PL, as mirt gives it."""
    assert semkit.load(FORMAT_1 / "irt.json").fit_measures()["logl"] == pytest.approx(-2658.805, abs=2e-3)
