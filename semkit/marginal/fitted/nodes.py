"""One set of nodes for all axes at once, for expectations that the likelihood's tree does not factor."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special
lazy from scipy.stats import qmc

from semkit.algebra.dense import Array
from semkit.marginal.likelihood.plan import Linked, Plan
from semkit.marginal.likelihood.rules import SPAN, grid

_MOST = 2**16
_STEP = 1.1  # In deviations of the sharpest integrand
_CHUNK = 2**11


def normal_nodes(information: Array) -> tuple[Array, Array]:
    """Return nodes (d, Q) and weights (Q,) for d independent standard normal variables.

    `information` (d,) is the most that the responses in one integrand can say about each. The rule is a grid
    without its corners, or Sobol's points where a grid would be too large.
    """
    points = [grid(step) for step in np.minimum(_STEP / np.sqrt(1 + information), 0.7)]
    if math.prod(len(each.at) for each in points) > 4 * _MOST:
        at = special.ndtri(qmc.Sobol(len(points), seed=0).random(_MOST).T + 2.0**-31)
        at -= at.mean(1, keepdims=True)
        return np.linalg.solve(np.linalg.cholesky(at @ at.T / _MOST), at), np.full(_MOST, 1 / _MOST)
    at = np.array([axis.ravel() for axis in np.meshgrid(*(each.at for each in points))])
    squares = np.atleast_1d((at**2).sum(0))
    kept = squares < (SPAN + 0.5) ** 2
    return at.reshape(len(points), len(kept))[:, kept], special.softmax(-0.5 * squares[kept])


def nodes_for(plan: Plan, flat: Array, order: int) -> tuple[Array, Array]:
    """Return nodes (d, Q) and weights (Q,) that resolve the joint probability of any `order` answers."""
    inputs, by_variable = len(plan.variables.inputs), [np.zeros((1, len(plan.axes)))]
    for term in (term for term in plan.terms if isinstance(term, Linked) and term.family.categories):
        by_variable.append(information := np.zeros((len(term.names), len(plan.axes))))
        for monomial, slopes in zip(term.basis, term.slope_ranges(flat).max(0).T, strict=True):
            for i in (
                i for i in monomial if i >= inputs
            ):  # A product's other part is taken 2 deviations out.
                information[:, i - inputs] += term.family.information * (len(monomial) * slopes) ** 2
    return normal_nodes(np.sort(np.vstack(by_variable), 0)[-order:].sum(0))


def in_chunks(at: Array, weights: Array) -> Iterator[tuple[Array, Array]]:
    for start in range(0, len(weights), _CHUNK):
        yield at[:, start : start + _CHUNK], weights[start : start + _CHUNK]
