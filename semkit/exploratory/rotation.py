"""A rotation: how it is found, and the conditions that hold at it, which give standard errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Mask, diagonal, inverse
from semkit.exploratory.criteria import Criterion
from semkit.exploratory.projection import Descent, descend, nearest_orthogonal

ROUGH = 1e-5  # Enough to tell one local minimum from another
EXACT = 1e-10
_STEP = 1e-30  # Of complex-step derivatives, which subtract nothing and so lose no digits
_CHUNK = 128


class Search(NamedTuple):
    axes: Array  # (m, m)
    value: float
    converged: bool
    repeats: int  # How many starts ended at this value


@dataclass(frozen=True, slots=True, eq=False)
class Rotation:
    """The rotation of one set of m factors. See projection.py for what axes are."""

    name: str
    criterion: Criterion
    orthogonal: bool
    kaiser: bool = False  # Whether rows are scaled to unit length first
    standardize: bool = True
    general: bool = False  # Whether the first factor is a general one
    target: Array | None = None
    order: str = "index"
    starts: int = 30
    seed: int = 0
    max_iter: int = 10_000
    exact_errors: bool = True  # See solution.py

    def correlated(self, factors: int) -> Mask:
        """Return (m, m): which factors may correlate. A general factor never does at a minimum."""
        free = np.full(factors, not self.orthogonal)
        free[0] &= not self.general
        return np.asarray(np.outer(free, free) & ~np.eye(factors, dtype=bool))

    def search(self, unrotated: Array) -> Search:
        """Rotate loadings (p, m) from their principal axes and from random ones, and keep the best."""
        size = unrotated.shape[-1]
        # Starts are relative to axes that the loadings define, however those were identified.
        left, _, right = np.linalg.svd(unrotated, full_matrices=False)
        principal = right.T * np.where(left.sum(0) < 0, -1, 1)
        random = nearest_orthogonal(np.random.default_rng(self.seed).normal(size=(self.starts, size, size)))
        rough = self._descend(unrotated, principal @ np.concatenate([np.eye(size)[None], random]), ROUGH)
        best = int(np.where(rough.converged, rough.value, np.inf).argmin())
        axes, value, converged = self.follow(unrotated, rough.axes[best, None])
        repeats = np.isclose(rough.value, value[0], rtol=1e-5, atol=1e-9).sum()
        return Search(axes[0], float(value[0]), bool(converged[0]), int(repeats))

    def follow(self, unrotated: Array, axes: Array) -> Descent:
        """Rotate to the minimum that is nearest to each of the axes (n, m, m)."""
        return self._descend(unrotated, axes, EXACT)

    def conditions(self, loadings: Array, correlations: Array) -> Array:
        """Return functions (..., c) that vanish where the criterion is stationary (Jennrich, 1973)."""
        size = loadings.shape[-1]
        weighted = self._weighted(loadings, correlations)
        moment = weighted.mT @ self.criterion(weighted)[1]
        if self.orthogonal:
            return (moment - moment.mT)[..., *np.triu_indices(size, 1)]
        wanted = ~np.eye(size, dtype=bool)
        wanted[:, 0] &= not self.general  # These say that it is uncorrelated, which the model fixes.
        return (moment - diagonal(moment)[..., None] * correlations)[..., wanted]

    def _descend(self, unrotated: Array, axes: Array, tolerance: float) -> Descent:
        weighted = self._weighted(unrotated, np.eye(unrotated.shape[-1]))
        return descend(self.criterion, weighted, axes, self.orthogonal, tolerance, self.max_iter)

    def _weighted(self, loadings: Array, correlations: Array) -> Array:
        if not self.kaiser:
            return loadings
        communalities = ((loadings @ correlations) * loadings).sum(-1, keepdims=True)
        return np.asarray(loadings / np.sqrt(np.where(communalities == 0, 1, communalities)))


@dataclass(frozen=True, slots=True, eq=False)
class Promax(Rotation):
    """An orthogonal rotation, then least squares to a power of its loadings (Hendrickson and White, 1964)."""

    power: float = 4.0

    def correlated(self, factors: int) -> Mask:
        return ~np.eye(factors, dtype=bool)

    def follow(self, unrotated: Array, axes: Array) -> Descent:
        first = Rotation.follow(self, unrotated, nearest_orthogonal(axes))
        return first._replace(axes=first.axes @ self._oblique(unrotated @ first.axes))

    def conditions(self, loadings: Array, correlations: Array) -> Array:
        """Repeating both steps must change nothing. All leading entries share one real part."""
        size = loadings.shape[-1]
        identity, upper = np.eye(size), np.triu_indices(size, 1)
        loadings_at, correlations_at = (
            x.real.reshape(-1, *x.shape[-2:])[0] for x in (loadings, correlations)
        )
        root = np.linalg.cholesky(correlations_at)
        root = root @ Rotation.follow(self, loadings_at @ root, nearest_orthogonal(root.T)[None]).axes[0]

        def turn(angles: Array) -> Array:
            half = np.zeros((*angles.shape[:-1], size, size), angles.dtype)
            half[..., *upper] = angles
            return identity + half - half.mT

        def first_step(orthogonal: Array) -> Array:
            return Rotation.conditions(self, orthogonal, identity)

        # To first order: a root of the correlations, turned by a Newton step to the first step's minimum.
        by_angle = jacobian(
            lambda angles: first_step(loadings_at @ root @ turn(angles)), np.zeros(len(upper[0]))
        )
        roots = root + (correlations - correlations_at) @ inverse(root).T / 2
        roots = roots @ turn(-first_step(loadings @ roots) @ inverse(by_angle))
        return (self._oblique(loadings @ roots) @ inverse(roots.mT))[..., identity == 0]

    def _oblique(self, loadings: Array) -> Array:
        """Return the axes of the second step."""
        signs = np.sign(loadings.real)
        target = signs * (signs * loadings) ** self.power
        axes = inverse(inverse(loadings.mT @ loadings) @ loadings.mT @ target).mT
        return np.asarray(axes / np.sqrt(diagonal(axes.mT @ axes))[..., None, :])


def jacobian(function: Callable[[Array], Array], at: Array) -> Array:
    """Return the derivatives (n, c) of an analytic function from (..., n) to (..., c)."""
    steps = np.array_split(1j * _STEP * np.eye(len(at)), -(-len(at) // _CHUNK))
    return np.concatenate([function(at + step).imag for step in steps]) / _STEP
