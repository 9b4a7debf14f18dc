from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special, stats

from semkit.errors import DataError
from semkit.polychoric import bivariate, panels, tables
from semkit.polychoric.statistics import latent_statistics

# generate.R in this folder writes the references and records lavaan's version.
REFERENCE = Path(__file__).parent / "reference" / "polychoric"
CASES = pd.read_csv(REFERENCE / "cases.csv", index_col="name", keep_default_na=False)


def estimate(values, categories, covariates=None, weights=None):
    values = np.asarray(values, float)
    covariates = np.empty((0, values.shape[1])) if covariates is None else covariates
    return latent_statistics(values, categories, covariates, weights, [f"y{j}" for j in range(len(values))])


def gamma(statistics, row_weights):
    influence = statistics.influence(0, len(row_weights))
    return influence * row_weights @ influence.T / len(row_weights)


def holzinger(name):
    """Return a case's arguments, with the changes that generate.R makes to the data."""
    case = CASES.loc[name]
    data = pd.read_csv(Path(__file__).parent / "data" / "holzinger1939_ordinal.csv")
    row = np.arange(1, len(data) + 1)
    data["rare"] = (data.o4 == 4) & (data.b5 == 1) & (row % 2 == 0)
    data["fine"] = (2 * data.x6).round()
    values, categories = data[case.variables.split()].to_numpy(float).T.copy(), []
    for j, variable in enumerate(case.variables.split()):
        if not variable.startswith("x"):
            values[j] = np.unique(values[j], return_inverse=True)[1]
        categories.append(0 if variable.startswith("x") else int(values[j].max()) + 1)
        if case.missing:
            values[j, (row - j - 1) % 11 < 2] = np.nan
    weights = (1 + row % 4) / np.mean(1 + row % 4) if case.weights else None
    return values, categories, data[case.covariates.split()].to_numpy(float).T, weights


def from_table(counts):
    counts = np.array(counts)
    return estimate(np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel(), 1), counts.shape)


def rectangle(first, second, rho):
    first, second = np.reshape([first, second], (2, 1, 2, 1)).astype(float)
    independent = bivariate.interval(first) * bivariate.interval(second)
    terms = bivariate.corner_terms(first, second)
    return bivariate.rectangle(first, second, terms, independent, np.array([rho])).item()


@pytest.mark.parametrize("name", CASES.index)
def test_statistics_and_gamma_match_lavaan(name):
    expected = np.loadtxt(REFERENCE / f"{name}.csv", delimiter=",")
    values, categories, covariates, weights = holzinger(name)
    found = estimate(values, categories, covariates, weights)
    power = 2 if CASES.weights[name] == "design" else 1
    actual = gamma(found, np.ones(values.shape[1]) if weights is None else weights**power)

    continuous = np.equal(categories, 0)
    parts = [found.thresholds, found.mean[continuous], found.slopes.ravel(), found.cov.diagonal()[continuous]]
    np.testing.assert_array_equal(
        found.vector, np.hstack([*parts, found.cov[np.triu_indices(len(values), 1)]])
    )
    np.testing.assert_allclose(found.vector, expected[:, 0], atol=1e-6, rtol=0)
    sd = np.sqrt(expected[:, 1:].diagonal())
    np.testing.assert_allclose(
        actual / np.outer(sd, sd), expected[:, 1:] / np.outer(sd, sd), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("rho", [-0.999, -0.93, -0.6, 0, 0.15, 0.3, 0.45, 0.75, 0.85, 0.925, 0.99, 0.999])
def test_rectangles_match_scipy(rho):
    normal = stats.multivariate_normal(cov=[[1, rho], [rho, 1]])
    for first, second in np.sort(np.random.default_rng(1).normal(0, 1.5, (20, 2, 2))):
        expected = normal.cdf([first[1], second[1]], lower_limit=[first[0], second[0]])
        assert rectangle(first, second, rho) == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("rho", [0.5, 0.8, 0.9, 0.97])
def test_remote_rectangles_keep_their_digits(rho):
    def integrand(x):
        return stats.norm.pdf(x) * stats.norm.cdf((-2 - rho * x) / np.sqrt(1 - rho**2))

    expected = integrate.quad(integrand, 2.5, 8, epsabs=0)[0]
    assert rectangle([2.5, bivariate.FAR], [-bivariate.FAR, -2], rho) == pytest.approx(expected, 1e-6, 0)


@pytest.mark.parametrize(
    ("counts", "lavaan", "problem"),
    [
        ([[30, 0], [0, 20]], 1, "boundary"),
        ([[0, 20], [30, 0]], -1, "boundary"),
        ([[30, 1], [0, 20]], 0.993257788, "empty cell"),
        (np.diag([20, 30, 40]), 0.999, "boundary"),
    ],
)
def test_extreme_tables_match_lavaan_and_are_reported(counts, lavaan, problem):
    found = from_table(counts)
    assert found.cov[0, 1] == pytest.approx(lavaan, abs=1e-6)
    assert [problem in each.text and "y0 with y1" in each.text for each in found.problems] == [True]


def test_a_remote_case_counts_in_full():
    counts = np.array([[300, 80, 0], [80, 5000, 80], [1, 80, 300]])
    down, across = (np.r_[-9, special.ndtri(counts.sum(k).cumsum()[:2] / counts.sum()), 9] for k in (1, 0))

    def integrand(x, j, rho):
        return np.exp(-x * x / 2) * np.diff(special.ndtr((across - rho * x) / np.sqrt(1 - rho**2)))[j]

    def deviance(rho):
        return -sum(
            counts[i, j] * np.log(integrate.quad(integrand, down[i], down[i + 1], (j, rho), epsabs=0)[0])
            for i, j in np.argwhere(counts)
        )

    expected = optimize.minimize_scalar(deviance, bounds=(0.9, 0.98), options={"xatol": 1e-8}).x
    assert from_table(counts).cov[0, 1] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_sparse_tables_give_finite_results(seed):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=40) * rng.choice([-5, 0, 1, 20], (6, 1)) + rng.normal(size=(6, 40))
    categories = [2, 2, 3, 5, 20, 0]
    for y, count in zip(latent, categories[:-1], strict=False):
        y[:] = np.searchsorted(np.sort(rng.choice(np.sort(y)[:-1], count - 1, replace=False)), y)
    found = estimate(latent, categories)
    assert np.abs(found.cov[:-1, :-1]).max() <= 1
    assert np.isfinite(gamma(found, np.ones(40))).all()


def test_units_do_not_matter():
    values, categories, covariates, _ = holzinger("mixed_covariates")
    units = np.array([1, 1e-7, 1, 1e8])
    plain = estimate(values, categories, covariates)
    scaled = estimate(values * units[:, None], categories, (covariates + 1e5) * [[1e6], [1e-6]])
    np.testing.assert_allclose(scaled.cov, plain.cov * np.outer(units, units), rtol=1e-7)
    np.testing.assert_allclose(scaled.slopes, plain.slopes * np.outer(units, [1e-6, 1e6]), rtol=1e-7)


def test_tables_panels_and_chunks_do_not_matter(monkeypatch):
    rng = np.random.default_rng(2)
    dummy = rng.integers(2, size=(1, 300)).astype(float)
    values = np.digitize(rng.normal(size=(9, 300)) + rng.normal(size=300) + dummy, [0, 1]).astype(float)
    values[rng.random(values.shape) < 0.1] = np.nan
    whole = estimate(values, [3] * 9, dummy).influence(0, 300)
    for module, limit in [(panels, "_MOST_SCORES"), (tables, "_MOST_CELLS")]:
        monkeypatch.setattr(module, limit, 0)
        found = estimate(values, [3] * 9, dummy)
        np.testing.assert_allclose(
            np.hstack([found.influence(0, 7), found.influence(7, 300)]), whole, atol=1e-8
        )


def test_a_pair_never_observed_together_is_named():
    with pytest.raises(DataError, match="y0 and y1 are never observed"):
        estimate([[0, 1, np.nan, np.nan], [np.nan, np.nan, 0, 1]], [2, 2])


@pytest.mark.parametrize("tied", [False, True])
def test_separation_is_named(tied):
    rng = np.random.default_rng(3)
    x, noise = rng.normal(size=(2, 200))
    separated = (x > 0) | (tied & (noise > 0))
    with pytest.raises(DataError, match="probit regression of y1 on"):
        estimate([noise > 0, separated], [2, 2], np.array([x > 0 if tied else x], float))
