"""Standard errors and intervals of effects, from the normal distribution of their path coefficients."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, correlation
from semkit.inference.analysis import Analysis
from semkit.inference.delta import z_tests
from semkit.inference.effects import BlockEffects, Effects

_STEP = 1e-20  # An imaginary step gives a derivative without rounding error.
_CHUNK = 2**20  # Numbers in the matrices of a chunk of draws


class Spread(NamedTuple):
    """One block's E coefficients: their estimates, and a root (E, E) of their covariance, R'R."""

    effects: BlockEffects
    centre: Array
    root: Array

    def at(self, moves: Array) -> Array:
        """Return the effects (draws, R) at standard normal moves (draws, E)."""
        width = max(self.effects.size**2, self.effects.paths.size, 1)
        chunks = np.array_split(moves, len(moves) * width // _CHUNK + 1)
        return np.concatenate([self.effects(self.centre + chunk @ self.root) for chunk in chunks])


def spreads(analysis: Analysis, effects: Effects, standardized: bool) -> Iterator[Spread]:
    state, standardizer = analysis.state, analysis.standardizer
    values = standardizer.values() if standardized else state.values
    jacobian = standardizer.jacobian() if standardized else state.value_jacobian()
    among_slots = None if analysis.covariance is None else state.push_square(analysis.covariance.local())
    for part in effects.blocks:
        rows = jacobian[part.block, part.slots]
        root = np.full((len(rows), len(rows)), np.nan)
        if among_slots is not None and np.isfinite(cov := rows @ among_slots[part.block] @ rows.T).all():
            # Ties and fixed coefficients make it singular.
            eigenvalues, vectors = np.linalg.eigh(correlation(cov))
            root = (vectors * np.sqrt(eigenvalues.clip(0))).T * np.sqrt(cov.diagonal().clip(0))
        yield Spread(part, values[part.block, part.slots], root)


def delta_method(spread: Spread, level: float) -> dict[str, Array]:
    est = spread.effects(spread.centre)
    slopes = spread.at(np.diag(np.full(len(spread.centre), 1j * _STEP))).imag / _STEP
    se = np.where(np.isnan(est) | np.isnan(spread.root).any(), np.nan, np.linalg.norm(slopes, axis=0))
    return z_tests(est, se, level)


def monte_carlo(
    spread: Spread, level: float, draws: int, generator: np.random.Generator
) -> tuple[dict[str, Array], int]:
    """Return the columns, and the number of draws in which some effect does not exist.

    Such draws count on both sides, so they can only widen an interval and raise a p-value.
    """
    est = spread.effects(spread.centre)
    values = spread.at(generator.standard_normal((draws, len(spread.centre))))
    lost, known = np.isnan(values), np.isfinite(est) & np.isfinite(spread.root).all()
    lower = np.quantile(np.where(lost, -np.inf, values), (1 - level) / 2, axis=0, method="lower")
    upper = np.quantile(np.where(lost, np.inf, values), (1 + level) / 2, axis=0, method="higher")
    tail = np.minimum((values <= 0).sum(0), (values >= 0).sum(0)) + lost.sum(0)
    se = np.where(lower == upper, 0.0, values.std(0, ddof=1))
    pvalue = np.where(se == 0, np.nan, np.minimum(2 * (tail + 1) / (draws + 1), 1))
    columns = {"se": se, "pvalue": pvalue, "ci_lower": lower, "ci_upper": upper}
    columns = {"est": est} | {name: np.where(known, column, np.nan) for name, column in columns.items()}
    return columns, int(lost[:, known].any(1).sum())
