"""What must hold for any model: recovery of known parameters, and invariance to presentation."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import semkit

SEEDS = range(12)
ROWS = 400


class Population(NamedTuple):
    lines: list
    parameters: dict
    cov: pd.DataFrame
    mean: pd.Series


def key(lhs, op, rhs):
    return (min(lhs, rhs), op, max(lhs, rhs)) if op == "~~" else (lhs, op, rhs)


def random_population(rng):
    """Draw a recursive model of factors and observed variables, and get its moments in RAM form."""
    nodes = ["f0", *(f"{rng.choice(['f', 'v'])}{i}" for i in range(1, rng.integers(2, 6)))]
    lines, paths, parameters = [], {}, {}
    for i, node in enumerate(nodes):
        if causes := [str(x) for x in rng.permutation(nodes[:i])[: rng.integers(1, 4)]]:
            lines.append(f"{node} ~ {' + '.join(causes)}")
        for cause in causes:
            paths[node, cause] = parameters[node, "~", cause] = rng.choice([-1, 1]) * rng.uniform(0.2, 0.6)
        if node.startswith("f"):
            items = [f"y{i}_{j}" for j in range(rng.integers(3, 6))]
            lines.append(f"{node} =~ {' + '.join(items)}")
            loadings = [1, *rng.choice([-1, 1], len(items) - 1) * rng.uniform(0.7, 1.4, len(items) - 1)]
            for item, loading in zip(items, loadings, strict=True):
                paths[item, node] = parameters[node, "=~", item] = loading
    names = list(dict.fromkeys([*nodes, *(target for target, _ in paths)]))
    observed = [name for name in names if not name.startswith("f")]
    variances = rng.uniform(0.4, 1.2, len(names))
    intercepts = rng.normal(0, 2, len(names)) * np.isin(names, observed)
    for name, variance, intercept in zip(names, variances, intercepts, strict=True):
        parameters[name, "~~", name], parameters[name, "~1", ""] = variance, intercept
    arrows = np.array([[paths.get((target, source), 0) for source in names] for target in names])
    total = np.linalg.inv(np.eye(len(names)) - arrows)[[names.index(name) for name in observed]]
    cov = pd.DataFrame(total * variances @ total.T, observed, observed)
    return Population(lines, parameters, cov, pd.Series(total @ intercepts, observed))


def by_name(table):
    names = [" ".join(key(*row)) for row in zip(table["lhs"], table["op"], table["rhs"], strict=True)]
    return table.set_axis(names).sort_index()


@pytest.mark.parametrize("seed", range(30))
def test_a_model_recovers_itself_from_its_own_moments(seed):
    lines, parameters, cov, mean = random_population(np.random.default_rng(seed))

    fit = semkit.sem("\n".join(lines), sample_cov=cov * ROWS / (ROWS - 1), sample_mean=mean, sample_nobs=ROWS)

    estimates = {key(row.lhs, row.op, row.rhs): row.est for row in fit.estimates().itertuples()}
    # Covariances that are free by default, between outcomes, are zero in the population.
    assert estimates == pytest.approx(dict.fromkeys(estimates, 0) | parameters, abs=1e-5)
    assert fit.fit_measures()["chisq"] == pytest.approx(0, abs=1e-6)
    np.testing.assert_allclose(fit.implied().cov.loc[cov.index, cov.columns], cov, atol=1e-5)
    np.testing.assert_allclose(fit.implied().mean[mean.index], mean, atol=1e-5)


@pytest.fixture(params=SEEDS)
def drawn(request):
    rng = np.random.default_rng(request.param)
    lines, _, cov, mean = random_population(rng)
    noise = rng.standard_normal((ROWS, len(cov))) @ np.linalg.cholesky(cov).T
    return rng, lines, pd.DataFrame(noise, columns=cov.columns) + mean


def assert_same_fit(first, second):
    measures = ["chisq", "df", "npar", "cfi", "rmsea", "srmr"]
    np.testing.assert_allclose(first.fit_measures()[measures], second.fit_measures()[measures], atol=1e-5)


def assert_same_table(first, second):
    columns = ["est", "se"]
    pd.testing.assert_frame_equal(by_name(first)[columns], by_name(second)[columns], rtol=0, atol=1e-5)


def test_units_and_origins_change_no_standardized_result(drawn):
    rng, lines, data = drawn
    units = 10 ** rng.uniform(-4, 4, data.shape[1])

    fit = semkit.sem("\n".join(lines), data)
    rescaled = semkit.sem("\n".join(lines), (data + rng.uniform(-100, 100, len(units))) * units)

    assert_same_fit(fit, rescaled)
    assert_same_table(fit.standardized(), rescaled.standardized())
    jacobian = ROWS * np.log(units).sum()
    assert rescaled.fit_measures()["logl"] + jacobian == pytest.approx(fit.fit_measures()["logl"], abs=1e-5)


@pytest.mark.parametrize("std_lv", [False, True])
def test_reversed_items_change_only_signs(drawn, std_lv):
    rng, lines, data = drawn
    signs = dict(zip(data.columns, rng.choice([-1, 1], data.shape[1]), strict=True))

    fit = semkit.sem("\n".join(lines), data, std_lv=std_lv)
    reversed_fit = semkit.sem("\n".join(lines), data * pd.Series(signs), std_lv=std_lv)

    signs |= {f"f{name[1]}": sign for name, sign in signs.items() if name.endswith("_0")}  # As its marker
    expected = fit.estimates()
    expected["est"] *= expected["lhs"].map(signs) * expected["rhs"].map(signs)
    assert_same_fit(fit, reversed_fit)
    assert_same_table(expected, reversed_fit.estimates())


@pytest.mark.parametrize("shuffled", ["rows", "columns", "lines"])
def test_order_changes_nothing(drawn, shuffled):
    rng, lines, data = drawn
    fit = semkit.sem("\n".join(lines), data, meanstructure=True)
    if shuffled == "lines":
        lines = rng.permutation(lines)
    else:
        data = data.sample(frac=1, axis=shuffled, random_state=rng)

    other = semkit.sem("\n".join(lines), data, meanstructure=True)

    assert_same_fit(fit, other)
    assert_same_table(fit.estimates(), other.estimates())


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("c <~ x1 + x2 + x3; k <~ x4 + x5 + x6; k ~ c + x7", {}),
        ("f =~ x1 + x2 + x3; g =~ x4 + x5 + x6; f + g ~ x7", {"estimator": "MLR"}),
        ("f =~ x1 + x2 + x3; f ~ x7 + x8", {"group": "school", "group_equal": ["loadings", "intercepts"]}),
    ],
)
def test_origins_ten_thousand_deviations_away_change_no_slope_or_test(model, options):
    data, items = semkit.datasets.load("holzinger1939"), [f"x{i}" for i in range(1, 10)]
    data[items] = data[items].mask(np.random.default_rng(0).random((301, 9)) < 0.25)
    moved = data.copy()
    moved[items] = (data[items] + 1e4) * [1e-3, 1e2, 1e2, 1, 1e4, 1e-4, 1e-4, 1, 1]

    fits = [semkit.sem(model, frame, **options) for frame in (data, moved)]

    np.testing.assert_allclose(*(fit.fit_measures()["chisq"] for fit in fits), atol=1e-5)
    np.testing.assert_allclose(
        *(fit.standardized().query("op != '~1'")[["est", "se"]] for fit in fits), atol=1e-4
    )
