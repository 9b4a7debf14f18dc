"""Each row's posterior mode along the axes, and the curvature there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, cholesky, inverse, solve_definite
from semkit.marginal.likelihood.gaussian import Gaussian
from semkit.marginal.likelihood.linked import LinkedAt
from semkit.marginal.likelihood.patterns import Patterns
from semkit.marginal.likelihood.plan import Linked, Normal, Plan
from semkit.marginal.likelihood.reduced import Monomial, Reduced
from semkit.marginal.likelihood.rules import basis_at

_CHUNK = 2**17
_LONGEST_STEP = 3.0
_MOST_STEPS = 60


class Modes(NamedTuple):
    centre: Array  # (B, d, n)
    precision: Array  # (B, d, d, n)

    def spread(self) -> Array:
        """The lower triangular root of the covariance, (B, d, d, n). It has the zeros of the tree."""
        flipped = cholesky(np.moveaxis(self.precision, -1, 1)[..., ::-1, ::-1])
        return np.ascontiguousarray(np.moveaxis(inverse(flipped).mT[..., ::-1, ::-1], 1, -1))


def posterior_modes(
    plan: Plan, reduced: Reduced, patterns: Patterns, tolerance: float, prior: float = 1.0
) -> Modes:
    """Newton's method for all rows at once, until no step would gain `tolerance`. `prior` weighs N(0, I)."""
    density = LogPosterior(plan, reduced, patterns, prior)
    step = max(64, _CHUNK // (len(reduced.flat) * len(patterns.responses)))
    found = [
        climb(density, chunk, len(patterns.weights[chunk]), tolerance) for chunk in patterns.chunks(step)
    ]
    return Modes(*(np.concatenate(parts, -1) for parts in zip(*found, strict=True)))


class LogPosterior:
    def __init__(self, plan: Plan, reduced: Reduced, patterns: Patterns, prior: float) -> None:
        self.shape = len(reduced.flat), len(plan.axes)
        self._reduced, self._patterns, self._prior = reduced, patterns, prior
        terms = [term for branch in plan.root.walk() if branch.path for term in branch.terms]
        self._linked = [term for term in terms if isinstance(term, Linked)]
        self._normal = {term: Gaussian(term, reduced, patterns) for term in terms if isinstance(term, Normal)}

    def __call__(self, z: Array, chunk: slice) -> tuple[Array, Array, Array]:
        """Return the log-density (B, n) at z (B, d, n), its gradient and a positive definite curvature."""
        inputs, axes = self._patterns.inputs[:, chunk], {axis: z[:, axis, None] for axis in range(z.shape[1])}
        prior = np.broadcast_to(np.eye(z.shape[1])[..., None], (len(z), z.shape[1], *z.shape[1:]))
        parts: list[tuple[Array, Array, Array]] = [
            (-0.5 * self._prior * (z**2).sum(1), -self._prior * z, self._prior * prior)
        ]
        for term in self._linked:
            responses = self._patterns.take(term.names, chunk, len(z))
            evaluated = LinkedAt(term, self._reduced.flat, basis_at(term.basis, inputs, axes, 1), responses)
            parts.append((evaluated.log[:, 0], *evaluated.along(basis_slopes(term.basis, inputs, axes))))
        for normal, gaussian in self._normal.items():
            basis = basis_at(normal.basis, inputs, axes, 1)
            parts.append(gaussian.along(basis, basis_slopes(normal.basis, inputs, axes), chunk))
        log, gradient, curvature = (sum(each[1:], each[0]) for each in zip(*parts, strict=True))
        return log, gradient, curvature


def basis_slopes(monomials: Sequence[Monomial], inputs: Array, axes: dict[int, Array]) -> Array:
    """The derivatives of the basis by the axes, (B or 1, b, d, n or 1)."""
    entries = [
        (column, variable - len(inputs), monomial[:i] + monomial[i + 1 :])
        for column, monomial in enumerate(monomials)
        for i, variable in enumerate(monomial)
        if variable >= len(inputs)
    ]
    rest = basis_at([entry[2] for entry in entries], inputs, axes, 1)
    slopes = np.zeros((len(rest), len(monomials), len(axes), rest.shape[-1]))
    for i, (column, axis, _) in enumerate(entries):
        slopes[:, column, axis] += rest[:, i, 0]
    return slopes


def climb(density: LogPosterior, chunk: slice, rows: int, tolerance: float) -> Modes:
    z = np.zeros((*density.shape, rows))
    log, gradient, curvature = density(z, chunk)
    length = np.ones_like(log)
    for _ in range(_MOST_STEPS):
        step = _solved(curvature, gradient)
        if not (length * (step * gradient).sum(1) > tolerance).any():
            break
        trial = z + step * np.minimum(length, _LONGEST_STEP / (np.abs(step).max(1) + 1e-300))[:, None]
        new_log, new_gradient, new_curvature = density(trial, chunk)
        rose = new_log >= log
        log, length = np.where(rose, new_log, log), np.where(rose, np.minimum(2 * length, 1.0), length / 4)
        z, gradient = np.where(rose[:, None], trial, z), np.where(rose[:, None], new_gradient, gradient)
        curvature = np.where(rose[:, None, None], new_curvature, curvature)
    return Modes(z, curvature)


def _solved(matrix: Array, right: Array) -> Array:
    if right.shape[1] == 1:  # LAPACK's overhead for each row would be most of the work.
        return right / matrix[:, 0]
    return solve_definite(np.moveaxis(matrix, -1, 1), right.mT[..., None])[..., 0].mT
