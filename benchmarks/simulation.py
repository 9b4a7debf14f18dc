"""Simulated factor data. Small cross-loadings that the fitted models omit give them slight misfit."""

import numpy as np
import pandas as pd

CUTS = [-1.4, -0.6, 0.2, 1.1]


def item_names(count: int) -> list[str]:
    return [f"y{item + 1}" for item in range(count)]


def factor_model(items: int, factors: int, covariates: int = 0) -> str:
    """Return the simple structure that factor_data() nearly follows."""
    blocks = np.array(item_names(items)).reshape(factors, -1)
    lines = [f"f{k + 1} =~ {' + '.join(block)}" for k, block in enumerate(blocks)]
    if covariates:
        predictors = " + ".join(f"x{k + 1}" for k in range(covariates))
        lines += [f"f{k + 1} ~ {predictors}" for k in range(factors)]
    return "\n".join(lines)


def factor_data(
    rng: np.random.Generator, rows: int, items: int, factors: int, covariates: int = 0, groups: int = 1
) -> pd.DataFrame:
    """Return items y1, y2, ..., covariates x1, x2, ... and, for several equal groups, the column `site`."""
    each, own = np.arange(items), np.arange(items) // (items // factors)
    loadings = np.zeros((items, factors))
    loadings[each, own] = rng.uniform(0.55, 0.85, items)
    noise = np.sqrt(1 - loadings[each, own] ** 2)
    loadings[each, (own + rng.integers(1, factors, items)) % factors] = rng.uniform(-0.12, 0.12, items)
    x, site = rng.normal(size=(rows, covariates)), np.arange(rows) % groups
    scores = rng.multivariate_normal(np.zeros(factors), 0.3 + 0.7 * np.eye(factors), rows, method="cholesky")
    scores += x @ rng.uniform(-0.3, 0.3, (covariates, factors)) + rng.normal(0, 0.2, (groups, factors))[site]
    frame = pd.DataFrame(
        scores @ loadings.T + noise * rng.normal(size=(rows, items)), None, item_names(items)
    )
    frame = frame.assign(**{f"x{k + 1}": x[:, k] for k in range(covariates)})
    return frame.assign(site=[f"s{k + 1}" for k in site]) if groups > 1 else frame


def heavy_tailed(rng: np.random.Generator, frame: pd.DataFrame) -> pd.DataFrame:
    """Rescale each row, turning normal data into multivariate t with 10 degrees of freedom."""
    return frame * np.sqrt(10 / rng.chisquare(10, (len(frame), 1)))


def five_point(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return frame.assign(**{name: np.digitize(frame[name], CUTS) + 1 for name in names})


def with_gaps(rng: np.random.Generator, frame: pd.DataFrame, share: float) -> pd.DataFrame:
    return frame.mask(rng.random(frame.shape) < share)


def item_responses(
    rng: np.random.Generator, rows: int, items: int, traits: int, categories: int, general: bool = False
) -> pd.DataFrame:
    """Return graded answers 0, 1, ... to correlated traits, or to a general trait and uncorrelated ones.

    Every item also has a small slope on a further trait, which the models omit.
    """
    correlation = 0 if general else 0.4
    scores = rng.multivariate_normal(np.zeros(traits), correlation + (1 - correlation) * np.eye(traits), rows)
    common, omitted = rng.normal(size=(2, rows))
    cuts = np.linspace(-3, 3, categories + 1)[1:-1]
    columns = {}
    for item, name in enumerate(item_names(items)):
        own = scores[:, item * traits // items]
        logit = rng.uniform(0.8, 2) * (common if general else own) + rng.uniform(-0.25, 0.25) * omitted
        if general:
            logit += rng.uniform(0.8, 1.4) * own
        columns[name] = np.digitize(logit + rng.logistic(size=rows), cuts + rng.uniform(-1, 1))
    return pd.DataFrame(columns)


def _classes(rng: np.random.Generator, rows: int, count: int) -> np.ndarray:
    """Draw classes 0, 1, ... whose shares fall evenly, such as 40%, 30%, 20% and 10%."""
    sizes = np.arange(count, 0, -1)
    return rng.choice(count, rows, p=sizes / sizes.sum())


def _faint_factor(rng: np.random.Generator, rows: int, items: int, size: float) -> np.ndarray:
    """Return what makes items slightly dependent within a class."""
    return np.outer(rng.normal(size=rows), rng.uniform(-size, size, items))


def class_data(rng: np.random.Generator, rows: int, items: int, classes: int) -> pd.DataFrame:
    logits = rng.uniform(-1.8, 1.8, (classes, items))[_classes(rng, rows, classes)]
    logits += _faint_factor(rng, rows, items, 0.25)
    return pd.DataFrame(logits > rng.logistic(size=logits.shape), None, item_names(items)).astype(int)


def profile_data(rng: np.random.Generator, rows: int, items: int, classes: int) -> pd.DataFrame:
    own = _classes(rng, rows, classes)
    means, spreads = rng.normal(0, 0.8, (classes, items)), rng.uniform(0.7, 1.3, (classes, items))
    values = means[own] + spreads[own] * rng.normal(size=(rows, items))
    return pd.DataFrame(values + _faint_factor(rng, rows, items, 0.15), None, item_names(items))


def trajectory_data(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Return waves t1 to t4 of a flat, a rising and a falling class, with a slight bend."""
    times = np.arange(4)
    lines = np.array([[0, 0], [1, 1], [3, -0.6]])[_classes(rng, rows, 3)]
    lines += rng.normal(size=(rows, 2)) * [0.7, 0.2]
    values = lines[:, :1] + lines[:, 1:] * times + 0.02 * times**2 + rng.normal(0, 0.7, (rows, 4))
    return pd.DataFrame(values, columns=[f"t{time + 1}" for time in times])


def clustered_data(rng: np.random.Generator, clusters: int) -> pd.DataFrame:
    """Return y1 to y3, x1 to x3 of the rows, and w1 and w2 of the clusters, which have 5 to 20 rows."""
    cluster = np.repeat(np.arange(clusters), np.resize([5, 10, 15, 20], clusters))

    def level(units: int, slopes: list[float], spread: float, noise: float) -> tuple[np.ndarray, np.ndarray]:
        covariates = rng.normal(size=(units, len(slopes)))
        factor = covariates @ slopes + rng.normal(0, spread, units)
        omitted = covariates @ rng.uniform(-0.04, 0.04, (len(slopes), 3))
        return np.outer(factor, [1, 0.8, 0.7]) + omitted + rng.normal(0, noise, (units, 3)), covariates

    (within, x), (between, w) = (
        level(len(cluster), [0.5, 0.4, 0.2], 0.75, 1),
        level(clusters, [0.2, 0.1], 0.95, 0.4),
    )
    values = np.hstack([within + between[cluster], x, w[cluster]])
    return pd.DataFrame(values, columns=[*item_names(3), "x1", "x2", "x3", "w1", "w2"]).assign(
        cluster=cluster
    )
