"""What the trajectory plot draws, read back from the figure."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
from reference_cases import CASES, HERE, load

import semkit
from semkit import templates

DAYS = [f"d{day}" for day in range(10)]


def drawn(axes, label):
    return next(line.get_xydata().T for line in axes.lines if line.get_label().startswith(label))


def band_at(axes, time):
    vertices = axes.collections[0].get_paths()[0].vertices
    edges = vertices[np.isclose(vertices[:, 0], time), 1]
    return edges.min(), edges.max()


def lavaan_row(case, lhs):
    rows = case.expected()["estimates"]
    at = list(zip(rows["lhs"], rows["op"], strict=True)).index((lhs, "~1"))
    return rows["est"][at], rows["se"][at]


def test_curve_and_band_are_those_of_lavaans_estimates():
    case = CASES["templates-cubic"]

    (axes,) = case.fit().plot_trajectories(level=0.9).axes

    times, mean = drawn(axes, "Fitted")
    np.testing.assert_allclose(mean, np.polyval([lavaan_row(case, f)[0] for f in "cqsi"], times), rtol=1e-5)
    level, se = lavaan_row(case, "i")
    assert band_at(axes, 0) == pytest.approx((level - 1.644854 * se, level + 1.644854 * se), rel=1e-5)
    np.testing.assert_allclose(
        drawn(axes, "Observed")[1], case.frame()[[DAYS[d] for d in (0, 1, 3, 4, 6, 7, 9)]].mean()
    )


@pytest.mark.parametrize("shape", ["quadratic", "piecewise"])
def test_individual_times_draw_lme4s_curve_over_age(shape):
    expected = json.loads((HERE / "reference" / "curves" / "mixed.json").read_text())[shape]["est"][:3]
    waves = semkit.from_long(load("visits"), id="id", time="age", value="score")
    text = waves.latent_curve(shape=shape, origin=10, knots=11 if shape == "piecewise" else None)

    (axes,) = semkit.growth(text, waves.data).plot_trajectories().axes

    age, mean = drawn(axes, "Fitted")
    terms = (
        [age - 10, (age - 10) ** 2]
        if shape == "quadratic"
        else [np.minimum(age, 11) - 10, np.maximum(age - 11, 0)]
    )
    np.testing.assert_allclose(mean, expected[0] + np.dot(expected[1:], terms), rtol=1e-5)
    assert [age[0], age[-1]] == load("visits")["age"].agg(["min", "max"]).tolist()


def test_individuals_are_a_seeded_sample_of_the_rows():
    data = load("sleepstudy")
    fit = semkit.growth(templates.latent_curve(DAYS, shape="piecewise", knots=4), data)

    def sample(seed):
        lines = fit.plot_trajectories(individuals=5, seed=seed).axes[0].lines[:-2]
        assert all(line.get_xdata().tolist() == list(range(10)) for line in lines)
        return {tuple(line.get_ydata().round(4)) for line in lines}

    assert sample(1) == sample(1) != sample(2)
    assert len(sample(1) & set(map(tuple, data[DAYS].to_numpy().round(4)))) == 5


def test_each_process_and_group_has_a_panel_and_names_are_not_formulas():
    data = load("panel").rename(columns=lambda name: name.replace("x", "$\\x$"))
    data["arm"] = np.where(data["z"] > 0, "$\\high$", "low")
    processes = {"p": [f"$\\x${k}" for k in (1, 2, 3)], "q": ["y1", "y2", "y3"]}
    fit = semkit.growth(templates.parallel_curves(processes), data, group="arm")

    figure = fit.plot_trajectories()
    figure.savefig(io.BytesIO(), format="png", dpi=40)  # As a formula, either name would raise an error.

    assert len(figure.axes) == 4
    assert figure.axes[0].get_ylabel() == "$\\x$"
    low = fit.plot_trajectories(["y1", "y2", "y3"], group="low").axes[0]
    np.testing.assert_allclose(
        drawn(low, "Observed")[1], data.query("arm == 'low'")[["y1", "y2", "y3"]].mean()
    )


def test_other_models_are_drawn_on_their_own_scales():
    ordinal = CASES["templates-ordinal_equal"]
    (axes,) = ordinal.fit().plot_trajectories().axes
    assert len(axes.lines) == 1
    assert drawn(axes, "Fitted")[1, -1] == pytest.approx(3 * lavaan_row(ordinal, "s")[0], rel=1e-4)

    (axes,) = CASES["templates-second_order"].fit().plot_trajectories(times=[2, 4, 8]).axes
    np.testing.assert_allclose(drawn(axes, "Observed"), [[2, 4, 8], load("panel")[["a1", "a2", "a3"]].mean()])

    change = semkit.growth(templates.latent_change(["x1", "x2", "x3", "x4"]), load("panel"))
    with pytest.raises(semkit.ModelError, match="outcomes="):
        change.plot_trajectories()
    assert change.plot_trajectories(["x1", "x2", "x3", "x4"]).axes[0].get_xlabel() == "Wave"


@pytest.mark.parametrize(
    "options",
    [{"outcomes": ["t1", "t9"]}, {"times": [0, 1]}, {"individuals": -1}, {"level": 95}, {"group": "a"}],
    ids=str,
)
def test_faulty_options_are_refused(options):
    with pytest.raises(semkit.OptionError, match=next(iter(options))):
        CASES["templates-time_varying"].fit().plot_trajectories(**options)


def test_matplotlib_is_imported_on_use_and_pyplot_never():
    script = """
import sys, semkit
fit = semkit.growth(semkit.templates.latent_curve(["t1", "t2", "t3"]), semkit.datasets.load("growth"))
assert "matplotlib" not in sys.modules
fit.plot_trajectories()
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True, cwd=HERE.parent)
