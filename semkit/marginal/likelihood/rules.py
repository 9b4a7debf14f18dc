"""Quadrature rules: one grid for all rows, or Gauss-Hermite around each row's mode."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from semkit.algebra.dense import Array
from semkit.marginal.likelihood.reduced import Monomial

SPAN = 6.0  # A grid leaves out 2 in a billion of the prior.


class Points(NamedTuple):
    """A rule for the mean of a function of one standard normal variable."""

    at: Array
    log_weights: Array


@cache
def gauss_hermite(count: int) -> Points:
    at, weights = special.roots_hermitenorm(count)
    return Points(at, np.log(weights / weights.sum()))


def grid(step: float, span: float = SPAN) -> Points:
    """The trapezoid rule. On a normal posterior of deviation σ its error is 2·exp(-2π²σ²/step²)."""
    half = np.ceil(span / step)
    at = step * np.arange(-half, half + 1)
    return Points(at, -0.5 * at**2 - special.logsumexp(-0.5 * at**2))


class Nodes(NamedTuple):
    """The Q nodes along one path, the last axis varying fastest. Arrays are (B or 1, Q, n or 1)."""

    axes: dict[int, Array]
    log_weights: Array  # Of the last axis


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    """z = centre + spread·e for the standard points e. A shared rule has 1 in place of B and of n."""

    points: Sequence[Points]
    centre: Array  # (B, d, n)
    spread: Array  # (B, d, d, n), lower triangular, and zero between axes that share no path

    _known: dict[tuple[int, ...], Nodes] = field(default_factory=dict)  # The nodes, where rows share them

    @classmethod
    def shared(cls, points: Sequence[Points]) -> Rule:
        return cls(points, np.zeros((1, len(points), 1)), np.eye(len(points))[None, :, :, None])

    @property
    def is_shared(self) -> bool:
        return bool(self.centre.shape[0] == self.centre.shape[-1] == 1)

    def size(self, path: Sequence[int]) -> int:
        return math.prod(len(self.points[axis].at) for axis in path)

    def nodes(self, path: tuple[int, ...], chunk: slice) -> Nodes:
        if not path:
            return Nodes({}, np.zeros((1, 1, 1)))
        if self.centre.shape[-1] > 1:
            return self._nodes(path, chunk)
        if path not in self._known:
            self._known[path] = self._nodes(path, slice(None))
        return self._known[path]

    def _nodes(self, path: tuple[int, ...], rows: slice) -> Nodes:
        standard = np.stack(np.meshgrid(*(self.points[axis].at for axis in path), indexing="ij"), -1)
        standard = standard.reshape(-1, len(path))
        spread = self.spread[..., rows][:, :, list(path)]
        axes: dict[int, Array] = {
            axis: self.centre[:, axis, None, rows] + standard @ spread[:, axis] for axis in path
        }
        last = self.points[path[-1]]
        plain = np.tile(last.log_weights + 0.5 * last.at**2, len(standard) // len(last.at))[:, None]
        return Nodes(axes, plain - 0.5 * axes[path[-1]] ** 2 + np.log(spread[:, path[-1], None, -1]))


def basis_at(monomials: Sequence[Monomial], inputs: Array, axes: dict[int, Array], nodes: int) -> Array:
    """Return the basis (B or 1, b, Q, n or 1), given the inputs (x, n) and the axes at Q nodes."""
    factors = [
        [inputs[i] if i < len(inputs) else axes[i - len(inputs)] for i in monomial] for monomial in monomials
    ]
    batch, _, rows = np.broadcast_shapes((1, nodes, 1), *{x.shape for each in factors for x in each})
    basis = np.empty((batch, len(monomials), nodes, rows))
    for column, each in enumerate(factors):
        basis[:, column] = each[0] if each else 1.0
        for factor in each[1:]:
            basis[:, column] *= factor
    return basis
