"""Past a limit comes a refusal that names it; below, a long model is no trouble."""

import numpy as np
import pandas as pd
import pytest

import semkit


def names(stem, count):
    return " + ".join(f"{stem}{i}" for i in range(count))


def noise(rows, columns):
    return pd.DataFrame(np.random.default_rng(1).normal(size=(rows, columns))).add_prefix("x")


TOO_MUCH = {
    "text": ("#" * 1_000_001, "limit is 1,000,000"),
    "name": ("y ~ " + "x" * 1001, "over 1,000 characters"),
    "brackets": ("a := " + "(" * 51 + "b" + ")" * 51, "50 deep"),
    "signs": ("a := " + "-" * 51 + "b", "50 deep"),
    "powers": ("a := " + "(b)^" * 51 + "b", "50 deep"),
    "mixed": ("a := " + "-(" * 26 + "b" + ")" * 26, "50 deep"),
    "modifiers": ("y ~ " + "1/" * 51 + "1*x", "50 modifiers"),
    "product": ("y ~ " + "x:" * 50 + "x", "50 variables"),
    "pairs": (f"{names('y', 500)} ~ {names('x', 500)}", "200,000 parameters"),
    "values of c()": (f"{names('y', 201)} ~ c({'1,' * 999}1)*x", "200,000 parameters"),
    "variables": (f"f =~ {names('x', 3000)}", "3,000 variables"),
    "formulas": ("a > 0\n" * 10_001, "10,000 definitions"),
    "thresholds": ("y | t999999999999", "1,000 thresholds"),
}


@pytest.mark.parametrize("what", TOO_MUCH)
def test_text_past_a_limit(what):
    text, message = TOO_MUCH[what]
    with pytest.raises(semkit.ModelSyntaxError, match=message):
        semkit.Model(text)


def test_huge_model_file(tmp_path):
    with (tmp_path / "model").open("wb") as file:
        file.truncate(10**7)
    with pytest.raises(semkit.ModelError, match="limit of 1,000,000"):
        semkit.Model(tmp_path / "model")


def test_long_but_shallow_text_is_fitted():
    chain = "\n".join(f"d{i + 1} := d{i} + 1" for i in range(1500))
    text = f"x0 ~ d0*x1\n{chain}\ndeep := {'(' * 50}d0{')' * 50}\nflat := {' + '.join(['-d0^2'] * 100)}"
    est = (
        semkit.sem(text + "\nx0 ~" + " " * 100_000 + "1", noise(50, 2)).estimates().set_index("label")["est"]
    )
    slope = np.polyfit(noise(50, 2)["x1"], noise(50, 2)["x0"], 1)[0]
    np.testing.assert_allclose(
        est[["d1500", "deep", "flat"]], [slope + 1500, slope, -100 * slope**2], rtol=1e-5
    )


@pytest.mark.parametrize(
    ("outcomes", "groups", "message"),
    [
        (150, 1, "11,475 free parameters, and the limit is 10,000"),
        (100, 4, "5,150 free parameters in each of 4 groups, and the limit is 5,000"),
        (510, 4, "limit is 500,000"),
    ],
)
def test_default_covariances_count(outcomes, groups, message):
    data = noise(groups * (outcomes + 50), outcomes + 1)
    data["g"] = np.arange(len(data)) % groups
    with pytest.raises(semkit.ModelError, match=message):
        semkit.sem(f"{names('x', outcomes)} ~ x{outcomes}", data, group="g", meanstructure=False)


def test_too_many_columns():
    with pytest.raises(semkit.DataError, match="3,001 variables, and the limit is 3,000"):
        semkit.correlations(noise(3, 3001))


def test_too_many_categories():
    with pytest.raises(semkit.DataError, match="31 different values"):
        semkit.correlations(noise(31, 2).rank(), ordered=True)
