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
