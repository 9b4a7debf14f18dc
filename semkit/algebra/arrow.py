"""Block-arrow matrices, the shape of the information when blocks share only some parameters.

A parameter vector holds s shared entries, then l of its own for each of G blocks: q = s + G·l. A block
sees w = s + l of them, its local coordinates. Everything here costs time linear in G.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from semkit.algebra.dense import (
    Array,
    diagonal,
    outer,
    plus_diagonal,
    solve_definite,
    unit_scale,
)


def to_local(rows: Array, shared: int, blocks: int) -> Array:
    """(..., q, r) to (..., G, w, r): each block's view of the parameters."""
    *batch, size, width = rows.shape
    own = rows[..., shared:, :].reshape(*batch, blocks, (size - shared) // blocks, width)
    if not shared:
        return own
    common = np.broadcast_to(rows[..., None, :shared, :], (*batch, blocks, shared, width))
    return np.concatenate([common, own], axis=-2)


def from_local(rows: Array, shared: int) -> Array:
    """(..., G, w, r) to (..., q, r), summing the blocks' contributions to shared parameters."""
    *batch, blocks, size, width = rows.shape
    own = rows[..., shared:, :].reshape(*batch, blocks * (size - shared), width)
    return np.concatenate([rows[..., :shared, :].sum(-3), own], axis=-2) if shared else own


class Curvature(Protocol):
    """A symmetric (..., q, q) matrix in θ, such as an information or a Hessian."""

    def diagonal(self) -> Array: ...

    def __matmul__(self, rows: Array) -> Array: ...

    def dense(self) -> Array: ...

    def solve(self, vector: Array, damping: Array) -> Array:
        """Return (A + damping·diag A)⁻¹ v, NaN where that matrix is not positive definite."""

    def inverse(self, within: Array | None = None) -> Covariance:
        """Return A⁻¹ of a single matrix, or Z(Z'AZ)⁻¹Z' within a subspace Z; NaN if not positive definite."""

    def among(self, kept: Array) -> Curvature:
        """Return the matrix with zeros in the rows and columns where `kept` (q,) is 0."""


@dataclass(frozen=True, slots=True, eq=False)
class Arrow:
    """A symmetric (q, q) matrix, kept as the sum of one term (..., G, w, w) per block."""

    terms: Array
    shared: int

    def diagonal(self) -> Array:
        return from_local(diagonal(self.terms)[..., None], self.shared)[..., 0]

    def local(self, rows: Array) -> Array:
        return to_local(rows, self.shared, self.terms.shape[-3])

    def __matmul__(self, rows: Array) -> Array:
        return from_local(self.terms @ self.local(rows), self.shared)

    def dense(self) -> Array:
        return self @ np.eye(self.diagonal().shape[-1])

    def among(self, kept: Array) -> Arrow:
        return Arrow(self.terms * outer(self.local(kept[:, None])[..., 0]), self.shared)

    def solve(self, vector: Array, damping: Array) -> Array:
        scale = unit_scale(self.diagonal())
        s = self.shared
        terms = self.terms * outer(self.local(scale[..., None])[..., 0])
        right = (vector * scale)[..., None]
        own, own_right = (
            plus_diagonal(terms[..., s:, s:], damping[..., None, None]),
            self.local(right)[..., s:, :],
        )
        if not s:
            return solve_definite(own, own_right).reshape(vector.shape) * scale
        border = terms[..., s:, :s]
        solved = solve_definite(own, np.concatenate([border, own_right], axis=-1))
        reduced = (border.mT @ solved).sum(-3)
        schur = plus_diagonal(terms[..., :s, :s].sum(-3) - reduced[..., :s], damping[..., None])
        common = solve_definite(schur, right[..., :s, :] - reduced[..., s:])
        rest = solved[..., s:] - solved[..., :s] @ common[..., None, :, :]
        return np.concatenate([common[..., 0], rest.reshape(*vector.shape[:-1], -1)], axis=-1) * scale

    def inverse(self, within: Array | None = None) -> Covariance:
        s = self.shared
        if within is not None:
            return Covariance(
                0 * self.terms[:, s:, s:], within, _definite_inverse(within.T @ (self @ within)), s
            )
        size = self.terms.shape[-1] - s
        if not s:
            own = _scaled_solve(self.terms, np.eye(size))
            return Covariance(own, np.empty((len(own) * size, 0)), np.empty((0, 0)), 0)
        # Solving for the border, not multiplying it by the inverse, keeps the Schur complement accurate.
        right = np.concatenate(
            [self.terms[:, s:, :s], np.broadcast_to(np.eye(size), (len(self.terms), size, size))], -1
        )
        coupling, own = np.split(_scaled_solve(self.terms[:, s:, s:], right), [s], axis=-1)
        schur = (self.terms[:, :s, :s] - self.terms[:, :s, s:] @ coupling).sum(0)
        factors = np.concatenate([np.eye(s), -coupling.reshape(own.shape[0] * own.shape[1], s)])
        return Covariance(own, factors, _definite_inverse(schur), s)


@dataclass(frozen=True, slots=True, eq=False)
class Dense:
    """A symmetric (..., q, q) matrix without that shape: a row of data informs all levels, or all classes."""

    matrix: Array
    shared: int
    blocks: int

    def diagonal(self) -> Array:
        return diagonal(self.matrix)

    def __matmul__(self, rows: Array) -> Array:
        return self.matrix @ rows

    def dense(self) -> Array:
        return self.matrix

    def among(self, kept: Array) -> Dense:
        return Dense(self.matrix * outer(kept), self.shared, self.blocks)

    def solve(self, vector: Array, damping: Array) -> Array:
        return Arrow(self.matrix[..., None, :, :], 0).solve(vector, damping)

    def inverse(self, within: Array | None = None) -> Covariance:
        size = (len(self.matrix) - self.shared) // self.blocks
        basis = np.eye(len(self.matrix)) if within is None else within
        inverse = _definite_inverse(self.matrix if within is None else within.T @ self.matrix @ within)
        return Covariance(np.zeros((self.blocks, size, size)), basis, inverse, self.shared)


def _scaled_solve(matrix: Array, right: Array) -> Array:
    if not matrix.size:
        return np.zeros((*matrix.shape[:-1], right.shape[-1]))
    scale = unit_scale(diagonal(matrix))
    return solve_definite(matrix * outer(scale), right * scale[..., None]) * scale[..., None]


def _definite_inverse(matrix: Array) -> Array:
    return _scaled_solve(matrix, np.eye(len(matrix)))


@dataclass(frozen=True, slots=True, eq=False)
class Covariance:
    """A symmetric (q, q) matrix: blocks on the diagonal for own parameters, plus U C U' of low rank.

    The inverse of an arrow matrix has this form, and keeps it in sandwiches and under constraints.
    """

    own: Array  # (G, l, l)
    factors: Array  # U, (q, r)
    core: Array  # C, (r, r)
    shared: int

    def __mul__(self, scalar: float) -> Covariance:
        return Covariance(self.own * scalar, self.factors, self.core * scalar, self.shared)

    def __matmul__(self, rows: Array) -> Array:
        own = self._own_times(rows)
        return own + self.factors @ (self.core @ (self.factors.T @ rows)) if self.core.size else own

    def sandwich(self, meat: Curvature) -> Covariance:
        """Return VMV."""
        s = self.shared
        across = meat @ self.factors
        inner = self.core @ (self.factors.T @ across) @ self.core
        if not self.own.any():
            return Covariance(self.own, self.factors, inner, s)
        assert isinstance(meat, Arrow)  # Only an arrow's inverse has blocks of its own.
        core = np.block([[np.zeros_like(inner), self.core], [self.core, inner]])
        factors = np.concatenate([self._own_times(across), self.factors], axis=1)
        return Covariance(self.own @ meat.terms[:, s:, s:] @ self.own, factors, core, s)

    def trace_with(self, other: Curvature) -> float:
        """Return tr(VA)."""
        if isinstance(other, Arrow):
            return float((self.local() * other.terms).sum())
        return float(np.trace(self @ other.dense()))

    def _own_times(self, rows: Array) -> Array:
        s = self.shared
        product = self.own @ to_local(rows[s:], 0, len(self.own))
        return np.concatenate([np.zeros_like(rows[:s]), from_local(product, 0)])

    def local(self) -> Array:
        """Return (G, w, w): the part among each block's local coordinates."""
        if not self.core.size:
            return self.own
        factors = to_local(self.factors, self.shared, len(self.own))
        result = factors @ self.core @ factors.mT
        result[:, self.shared :, self.shared :] += self.own
        return result

    def diagonal(self) -> Array:
        own = np.concatenate([np.zeros(self.shared), diagonal(self.own).ravel()])
        return np.asarray(own + ((self.factors @ self.core) * self.factors).sum(-1))
