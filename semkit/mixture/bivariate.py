"""Bivariate residuals: the association of two indicators that is left within the classes."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Mask
from semkit.errors import ModelError
from semkit.marginal.analysis import MarginalAnalysis
from semkit.marginal.families import MEMBERSHIP
from semkit.marginal.fitted.targets import alone, count_moments, probabilities
from semkit.marginal.likelihood.objective import MarginalPoint
from semkit.marginal.likelihood.plan import Normal
from semkit.marginal.likelihood.rules import basis_at
from semkit.marginal.likelihood.sweep import Stratum
from semkit.mixture.classes import posteriors

_COLUMNS = ["lhs", "rhs", "bvr", "df", "correlation"]


class _Indicator(NamedTuple):
    """Its f features are the indicators of its categories, or the one number. The last axis is n or 1."""

    observed: Array  # (f, n)
    seen: Mask  # (n,)
    means: Array  # (C, f, ·)
    variance: Array | None  # (C, ·); None for categories


def bivariate_residuals(analysis: MarginalAnalysis) -> pd.DataFrame:
    point = analysis.solution.point
    stratum, *others = point.objective.strata
    if others or stratum.plan.depth:
        raise ModelError(
            "Bivariate residuals need each indicator's distribution within a class in closed form, but this "
            "model integrates over factors or missing mediators. Fit the freer model, and compare the two."
        )
    return residual_table(
        point, posteriors(point)[0][0] * stratum.patterns.weights, analysis.sample.variables
    )


def residual_table(point: MarginalPoint, weights: Array, names: Sequence[str]) -> pd.DataFrame:
    """`weights` (C, n) share the first stratum's patterns out among the classes. `names` give the order."""
    stratum = point.objective.strata[0]
    flat, plan = point.reduced[0].flat, stratum.plan
    indicators, normal = dict(_indicators(stratum, flat)), list(plan.variables.normal)
    rows = []
    for a, b in combinations([name for name in names if name in indicators], 2):
        both = weights * indicators[a].seen * indicators[b].seen
        cov: Array = np.zeros((len(flat), 1))
        if a in normal and b in normal:
            cov = flat[:, plan.places.covariance[normal.index(a), normal.index(b)], None]
        if both.any():
            rows.append((a, b, *_pair(indicators[a], indicators[b], cov, both)))
    return pd.DataFrame(rows, columns=_COLUMNS).sort_values("bvr", ascending=False, ignore_index=True)


def _indicators(stratum: Stratum, flat: Array) -> Iterator[tuple[str, _Indicator]]:
    patterns = stratum.patterns
    means: Array
    variance: Array
    for term in (term for term in stratum.plan.terms if term.names != (MEMBERSHIP,)):
        basis = basis_at(term.basis, patterns.inputs, {}, 1)
        for i, name in enumerate(term.names):
            values = patterns.responses[name]
            if isinstance(term, Normal):
                means = flat[:, None, term.means[i]] @ basis[:, :, 0]
                variance = flat[:, term.covariance[i, [i]]]
                yield name, _Indicator(np.nan_to_num(values)[None], ~np.isnan(values), means, variance)
            elif term.family.categories:
                marks = 1.0 * (values == np.arange(term.family.categories)[:, None])
                with np.errstate(all="ignore"):
                    chances = probabilities(alone(term, name), flat, basis)[:, :, 0]
                yield name, _Indicator(marks, values >= 0, chances, None)
            else:
                means, variance = count_moments(alone(term, name), flat, basis)
                yield name, _Indicator(values[None], values >= 0, means[:, 0], variance[:, 0, 0])


def _summed(weights: Array, left: Array, right: Array) -> Array:
    """Return the sum of outer products (f, g) over classes and rows, with weights (C, n)."""
    right = np.broadcast_to(right, (*right.shape[:-1], weights.shape[-1]))
    return np.asarray(((left * weights[:, None]) @ right.mT).sum(0))


def _pair(a: _Indicator, b: _Indicator, cov: Array, weights: Array) -> tuple[float, int, float]:
    """Return the residual per degree of freedom, the degrees, and the correlation if there is but one."""
    a, b = (b, a) if b.variance is None and a.variance is not None else (a, b)
    df = max(len(a.observed) - 1, 1) * max(len(b.observed) - 1, 1)
    excess = _summed(weights, a.observed - a.means, b.observed - b.means) - (weights * cov).sum()
    if b.variance is None:
        expected = _summed(weights, a.means, b.means)
        misfit = _summed(weights, a.observed, b.observed) - expected
        statistic = (misfit**2 / np.maximum(expected, 1e-8)).sum()
    elif a.variance is None:
        scaled = weights * b.variance
        spread = np.diag((a.means * scaled[:, None]).sum((0, 2))) - _summed(scaled, a.means, a.means)
        statistic = excess[:, 0] @ np.linalg.pinv(spread, rcond=1e-10, hermitian=True) @ excess[:, 0]
    else:
        statistic = excess.item() ** 2 / (weights * (a.variance * b.variance + cov**2)).sum()
    variances = [(weights * (x.means.prod(1) if x.variance is None else x.variance)).sum() for x in (a, b)]
    return float(statistic) / df, df, excess[-1, -1] / np.sqrt(np.prod(variances)) if df == 1 else np.nan
