"""The models that fit is measured against: every moment free at both levels, and no covariance free."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from semkit.algebra.dense import (
    Array,
    Mask,
    cholesky,
    correlation,
    diagonal,
    outer,
    plus_diagonal,
    where_true,
)
from semkit.estimation.newton import minimize
from semkit.estimation.start import free_parameters
from semkit.graph.formulas import Formulas
from semkit.graph.paths import Roles
from semkit.graph.table import Parameter, ParameterTable, Status
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import compile_model
from semkit.twolevel.objective import Group, LevelObjective, LevelPoint

_FEW_STEPS = 25  # Newton's method has long arrived by then, unless there is no maximum.
_MANY_STEPS = 200


@dataclass(frozen=True, eq=False)
class Clustered:
    """The data, without regard to random slopes, and the observed variables of each of B blocks."""

    variables: tuple[str, ...]
    roles: tuple[Roles, ...]
    groups: Sequence[Group]
    size: float
    covered: Mask  # (B, v, v)
    fixed: Mask  # (B, v), the covariates whose moments are taken from the sample

    @property
    def present(self) -> Mask:
        """(B, v), whether each block has each variable."""
        return self.covered.diagonal(0, -2, -1)

    def rows(
        self, block: int, start: Moments, given: Moments | None = None, independent: bool = False
    ) -> Iterator[Parameter]:
        """Yield a block's means and covariances as free parameters, or only the covariates' covariances.

        The fixed covariates' moments are held at those `given`, if any are.
        """
        present, names = self.present, self.variables
        held = self.fixed[block] & (given is not None)
        sources = (Status.FREE, start), (Status.FIXED, given or start)
        for i, j in combinations_with_replacement(where_true(present[block]), 2):
            covary = i == j or {names[i], names[j]} <= set(self.roles[block].covariates) or not independent
            if covary and self.covered[block, i, j]:
                status, moments = sources[bool(held[i] and held[j])]
                yield Parameter(names[i], "~~", names[j], block, status, float(moments.cov[block, i, j]))
        for i in where_true(self._has_mean[block]):
            status, moments = sources[bool(held[i])]
            yield Parameter(names[i], "~1", "", block, status, float(moments.mean[block, i]))

    @cached_property
    def _has_mean(self) -> Mask:
        """A variable of both levels has its mean at level 2."""
        has_mean = self.present.copy()
        has_mean[::2] &= ~has_mean[1::2]
        return has_mean

    def bare(self, block: int, latent: Sequence[str] = ()) -> Roles:
        return Roles(self.roles[block].observed, tuple(latent), {}, {}, (), (), (), {}, {})

    @cached_property
    def elements(self) -> int:
        """The number of moments that a model has to explain."""
        given = self.fixed[:, None] & self.fixed[..., None]
        return int(np.triu(self.covered & ~given).sum() + (self._has_mean & ~self.fixed).sum())


@dataclass(frozen=True, eq=False)
class Reference:
    """A fitted reference model."""

    point: LevelPoint
    converged: bool

    @property
    def moments(self) -> Moments:
        return self.point.state.moments

    @property
    def loglik(self) -> float:
        return self.point.loglik if self.converged else np.nan

    @property
    def parameters(self) -> int:
        return self.point.state.structure.map.size

    @cached_property
    def trace(self) -> float:
        """tr(A⁻¹B), for the curvature A and the covariance B of the clusters' scores."""
        is_real = 1.0 * (self.point.state.structure.map.owners >= 0)
        return self.point.hessian.inverse().trace_with(self.point.score_products.among(is_real))


def fitted(
    data: Clustered,
    rows: Sequence[Parameter],
    start: Moments,
    steps: int = _MANY_STEPS,
    roles: Sequence[Roles] = (),
) -> Reference:
    """Fit rows that all have starting values."""
    roles = tuple(roles or map(data.bare, range(len(data.roles))))
    table = ParameterTable(tuple(rows), roles, tuple(range(len(rows))), (), Formulas({}), True)
    structure = compile_model(table, data.variables, start)
    objective = LevelObjective(structure, data.groups, data.size, start)
    found = minimize(objective, objective(free_parameters(structure, structure.map.offset)), steps)
    return Reference(found.point, bool(found.converged))


def _all_rows(
    data: Clustered, start: Moments, given: Moments | None = None, independent: bool = False
) -> list[Parameter]:
    return [row for block in range(len(data.roles)) for row in data.rows(block, start, given, independent)]


def free_at(data: Clustered, moments: Moments) -> Reference:
    """The saturated model, given the fixed covariates' moments, at a point that need not be its maximum."""
    return fitted(data, _all_rows(data, moments, moments), moments, steps=0)


def baseline(data: Clustered, best: Moments) -> Reference:
    return fitted(data, _all_rows(data, best, best, independent=True), best)


def is_proper(cov: Array) -> bool:
    """Whether all the matrices (..., v, v) are positive semi-definite."""
    return bool(np.isfinite(cholesky(plus_diagonal(correlation(cov), 1e-9))).all())


def semidefinite(data: Clustered, start: Moments) -> Reference:
    """Fit free moments, with those of level 2 written as LL'. The columns of L load on unit factors."""
    rows: list[Parameter] = []
    roles = [data.bare(block) for block in range(len(data.roles))]
    for block in range(1, len(roles), 2):
        order = _by_pivots(start.cov[block], where_true(data.present[block]))
        names, root = [data.variables[i] for i in order], cholesky(start.cov[block][np.ix_(order, order)])
        factors = [f"\0{j}" for j in range(len(names))]  # No variable can have such a name.
        roles[block] = data.bare(block, factors)
        rows += data.rows(block - 1, start)
        rows += [
            row if row.op == "~1" else row._replace(status=Status.FIXED, value=0.0)
            for row in data.rows(block, start)
            if row.rhs in ("", row.lhs)
        ]
        for j, factor in enumerate(factors):
            rows.append(Parameter(factor, "~~", factor, block, Status.FIXED, 1.0))
            rows += [Parameter(factor, "=~", names[i], block, value=root[i, j]) for i in range(j, len(names))]
    return fitted(data, rows, start, roles=roles)


def _by_pivots(cov: Array, variables: list[int]) -> list[int]:
    """Put the variables that the others leave least of last, where a column of L can vanish harmlessly."""
    left, order = cov / outer(np.sqrt(diagonal(cov))), []
    while rest := [i for i in variables if i not in order]:
        order.append(pivot := max(rest, key=lambda i: left[i, i]))
        left = left - outer(left[pivot]) / left[pivot, pivot]
    return order


@dataclass(frozen=True, eq=False)
class Saturated:
    """As in lavaan, the saturated model has a proper covariance matrix at level 2."""

    proper: Reference
    free: Reference  # The same, unless its matrix at level 2 is improper
    moments: Moments  # Those of `proper`, or rough ones if it has no maximum

    def containing(self, moments: Moments) -> Reference:
        """Return the one of which a model with these moments is a special case."""
        return self.free if self.free.converged and not is_proper(moments.cov[1::2]) else self.proper

    def trace(self, best: Reference, data: Clustered) -> float:
        """That of free moments given the fixed covariates', even for a maximum on the boundary."""
        at = (self.free if self.free.converged else best).moments
        return free_at(data, at).trace if best.converged else np.nan


def saturated(data: Clustered, start: Moments) -> Saturated:
    free = fitted(data, _all_rows(data, start), start, _FEW_STEPS)
    if free.converged and is_proper(free.moments.cov[1::2]):
        return Saturated(free, free, free.moments)
    proper = semidefinite(data, start)
    return Saturated(proper, free, proper.moments if proper.converged else start)
