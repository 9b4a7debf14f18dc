"""Unrotated factors of a correlation matrix, as a start for any estimator.

Given the uniquenesses, the ML loadings are eigenvectors (Jöreskog, 1967), so a step costs only O(p³).
"""

from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, correlation, plus_diagonal

_FLOOR = np.log(0.005)  # Of a log uniqueness
_RESTARTS = 12


class _Trial(NamedTuple):
    misfit: float
    logs: Array  # (p,), of the uniquenesses
    roots: Array  # (p,), rising: the eigenvalues of the correlations over the uniquenesses
    axes: Array  # (p, p)


def extract(correlations: Array, factors: int) -> tuple[Array, Array]:
    """Return nearly the ML loadings (p, m) and uniquenesses (p,)."""
    values, vectors = np.linalg.eigh(correlations)
    values = np.maximum(values, 1e-3)  # Pairwise and polychoric correlations can be indefinite.
    proper = correlation((vectors * values) @ vectors.T)
    start = np.log((1 - factors / (2 * len(proper))) / (vectors**2 @ (1 / values)))
    best = _descend(proper, factors, start)
    # A last factor that hardly stands out has a local optimum near each item that it might single out.
    if best.roots[-factors] - 1 < 2 * (best.roots[-factors - 1] - 1) or best.logs.min() <= _FLOOR:
        weak = best.axes[:, max(len(proper) - factors - 3, 0) : len(proper) - factors + 1]
        for item in np.argsort(-(weak**2).sum(1))[:_RESTARTS]:
            other = _descend(proper, factors, np.where(np.arange(len(start)) == item, _FLOOR / 2, start))
            best = other if other.misfit < best.misfit - 1e-6 else best
    major = best.axes[:, -factors:] * np.sqrt(np.maximum(best.roots[-factors:] - 1, 0.01))
    return major * np.exp(best.logs / 2)[:, None], np.exp(best.logs)


def _at(correlations: Array, factors: int, logs: Array) -> _Trial:
    logs = np.clip(logs, _FLOOR, 0)
    roots, axes = np.linalg.eigh(correlations * np.exp(-(logs[:, None] + logs) / 2))
    rest = np.concatenate([roots[:-factors], np.minimum(roots[-factors:], 1)])
    return _Trial(float((rest - np.log(rest) - 1).sum()), logs, roots, axes)


def _descend(correlations: Array, factors: int, logs: Array) -> _Trial:
    """Fisher scoring, with the uniquenesses that press against their floor held there."""
    point = _at(correlations, factors, logs)
    for _ in range(40):
        minor = point.axes[:, :-factors]
        gradient = minor**2 @ (1 - point.roots[:-factors])
        moves = (point.logs > _FLOOR) | (gradient < 0)
        information = plus_diagonal((minor @ minor.T) ** 2 * np.outer(moves, moves), 1e-6)
        step = -np.linalg.solve(information, gradient * moves)
        if -gradient @ step < 1e-7:
            break
        lengths = 0.5 ** np.arange(10) / max(1.0, np.abs(step).max())
        trials = (_at(correlations, factors, point.logs + length * step) for length in lengths)
        if (better := next((trial for trial in trials if trial.misfit < point.misfit), None)) is None:
            break
        point = better
    return point
