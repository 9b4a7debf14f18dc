"""The expected information, which has no closed form under links: it is averaged over rows drawn from the
fit.

The fitted rows would be cheaper, but score tests that rest on their Hessian or on their own scores reject a
true model two to six times too often in samples of a few hundred.
"""

from collections.abc import Callable, Mapping

import numpy as np

from semkit.algebra.dense import Array, Index
from semkit.data.sample import Cases, Sample

# New values (n,) of every variable for these rows of a group, which keep their covariates
type Draw = Callable[[int, Index, np.random.Generator], Mapping[str, Array]]

_ROWS = (80_000, 40_000, 20_000, 10_000)  # By the depth of the integrals, each of which multiplies the cost
_LEAST_ROWS = 4_000  # In a group


def like_the_sample(sample: Sample, draw: Draw, depth: int) -> list[Cases]:
    """Return many rows of each group, with its covariates, its gaps and its total weight.

    The seed is fixed.
    """
    generator, total = np.random.default_rng(0), _ROWS[min(depth, len(_ROWS) - 1)]
    result = []
    for group, (cases, size) in enumerate(zip(sample.cases, sample.nobs, strict=True)):
        count = max(round(total * size / sample.total), _LEAST_ROWS)
        rows = _in_proportion(cases, count)
        drawn = draw(group, rows, generator)
        values = np.where(np.isnan(cases.values[:, rows]), np.nan, [drawn[x] for x in sample.variables])
        result.append(Cases(values, np.zeros(len(values)), np.full(count, size / count)))
    return result


def _in_proportion(cases: Cases, count: int) -> Index:
    """Repeat each row as nearly by its weight as can be."""
    ends = np.cumsum(np.ones(cases.values.shape[1]) if cases.weights is None else cases.weights)
    return np.asarray(np.searchsorted(ends, (np.arange(count) + 0.5) * (ends[-1] / count)))
