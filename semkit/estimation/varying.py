"""Maximum likelihood where data() gives each row its own matrices, as individually varying times do.

Rows run through the moment algebra on a batch axis, a chunk at a time, and their values and derivatives
by the cells are summed. From there on they are one block, like any other.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, NoReturn, Self

import numpy as np

from semkit.algebra.arrow import Arrow
from semkit.algebra.dense import (
    Array,
    Index,
    Mask,
    diagonal,
    log_determinant,
    outer,
    plus_diagonal,
    solve_definite,
    symmetric_inverse,
    times,
)
from semkit.data.sample import Cases
from semkit.errors import ModelError
from semkit.estimation.incomplete import covariate_loglik
from semkit.estimation.normal import LOG_2PI, NormalMisfit
from semkit.estimation.objective import MomentObjective, MomentPoint
from semkit.estimation.setting import Setting
from semkit.lisrel.form import Form
from semkit.lisrel.moments import Moments, Tangent
from semkit.lisrel.structure import State, Structure

_CHUNK = 2**17  # Numbers in a chunk's largest array: small enough to stay in the processor's cache


def _refuse(*_: object) -> NoReturn:
    raise ModelError(
        "This result needs one set of moments for all rows, but data() gives each row its own. "
        "Compare nested models by their log-likelihoods instead, or fit shared times."
    )


class Cohorts(NamedTuple):
    """J sets of rows, each alike in its definition variables and in what it lacks."""

    rows: Index  # (J,), one row of each
    weights: Array  # (J,)
    seen: Mask  # (J, p)
    mean: Array  # (J, p), less the block's origin; zero where not seen
    cov: Array | None = None  # (J, p, p); None for single rows

    def part(self, start: int, stop: int) -> Cohorts:
        rows, weights, seen, mean, cov = self
        at = slice(start, stop)
        return Cohorts(rows[at], weights[at], seen[at], mean[at], None if cov is None else cov[at])


def single_rows(cases: Cases, rows: Index) -> Cohorts:
    values = cases.values[:, rows].T
    weights = np.ones(len(rows)) if cases.weights is None else cases.weights[rows]
    return Cohorts(rows, weights, ~np.isnan(values), np.nan_to_num(values))


def cohorts_of(cases: Cases) -> tuple[Cohorts, Cohorts]:
    """Return the cohorts of several rows, and the rows that remain."""
    p = len(cases.values)
    keys = np.vstack([*cases.definitions.values(), np.packbits(np.isnan(cases.values), axis=0)])
    keys[np.isnan(keys)] = np.inf
    order = np.lexsort(keys)
    starts = np.flatnonzero(np.append(True, (keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0)))
    sizes = np.diff(starts, append=len(order))
    # Merging only the larger ones keeps their covariances within a few times the size of the data.
    large = sizes >= max(2, p / 4)
    merged, sizes = np.repeat(large, sizes), sizes[large]
    rows, starts = single_rows(cases, order[merged]), np.cumsum(sizes) - sizes
    weights = np.add.reduceat(rows.weights, starts)
    shares = (rows.weights / np.repeat(weights, sizes))[:, None]
    mean = np.add.reduceat(shares * rows.mean, starts)
    centred = rows.mean - np.repeat(mean, sizes, axis=0)
    cov = np.stack([np.add.reduceat(shares * centred[:, [i]] * centred, starts) for i in range(p)], axis=1)
    cohorts = Cohorts(rows.rows[starts], weights, rows.seen[starts], mean, cov)
    return cohorts, single_rows(cases, order[~merged])


class Varying:
    """F is the log-likelihood per row by which the model falls short of unrelated variables.

    No model is saturated, so that reference serves only to free F from the variables' units.
    """

    unit = 1.0
    # Whatever asks for the misfit of a whole block's moments would get a wrong answer.
    at = as_least_squares = complete_fit = scores = _refuse
    saturated_trace = np.nan

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.sizes = setting.sample.nobs
        self.target = self.joint = setting.moments(self.sizes)
        self.cohorts = [cohorts_of(cases) for cases in setting.sample.cases]
        self._counts = np.array([sum(part.weights @ part.seen for part in parts) for parts in self.cohorts])
        self.floor = 0.5 * (self._counts * (1 + np.log(diagonal(self.target.cov)))).sum(-1) / self.sizes

    @property
    def likelihood(self) -> Self:
        return self

    def saturated_loglik(self) -> float:
        """The log-likelihood where F is zero, conditional on fixed covariates."""
        joint = -float(self.sizes @ self.floor + 0.5 * LOG_2PI * self._counts.sum())
        return joint - covariate_loglik(self.setting, self.target)


class CohortMisfit(NormalMisfit):
    """Minus the normal log-density of J cohorts, less its constant.

    With zeros in the precision for what is not seen, the derivatives are those of complete data.
    """

    def __init__(self, cohorts: Cohorts, moments: Moments, origin: Array) -> None:
        together = cohorts.seen[:, :, None] & cohorts.seen[:, None, :]
        cov = np.where(together, moments.cov, np.eye(len(origin)))
        self.precision = symmetric_inverse(cov) * together
        self._gap = cohorts.mean - (moments.mean - origin)
        squares = outer(self._gap) if cohorts.cov is None else outer(self._gap) + cohorts.cov
        self._residual = np.asarray(squares - cov)
        self.value = 0.5 * (log_determinant(cov) + (self.precision * squares).sum((-2, -1)))


@dataclass(frozen=True, slots=True, eq=False)
class Summed(Tangent):
    """J cohorts' tangents, whose second derivatives come as their weighted sum, (k, k)."""

    weights: Array = field(kw_only=True)  # (J,)

    def cross(self, first: Array, second: Array) -> Array:
        used, (a, b) = np.unique(self.pairs[:2], return_inverse=True)
        if len(used) ** 4 > _CHUNK:
            return np.tensordot(self.weights, Tangent.cross(self, first, second), 1)
        # With few columns, one matrix product over the cohorts is quicker than look-ups in each.
        among = (used[:, None] * first.shape[-1] + used).ravel()
        left, right = (gram.reshape(len(gram), -1).take(among, 1) for gram in (first, second))
        products = ((left.T * self.weights) @ right).reshape(4 * [len(used)])
        terms = (
            products[i[:, None], j, k[:, None], m] for i, k in ((a, b), (b, a)) for j, m in ((a, b), (b, a))
        )
        return np.asarray(sum(terms) * outer(self.pairs.factor))


class Chunk:
    """The model for J cohorts of one block, whose common cells are (K,). All but gradient() are sums."""

    def __init__(
        self, structure: Structure, cells: Array, block: int, cases: Cases, cohorts: Cohorts
    ) -> None:
        own: Array = np.tile(cells, (len(cohorts.rows), 1))
        for row in structure.table.rows:
            if row.data and row.block == block:
                slot, values = structure.layout.slots[row.key], cases.definitions[row.data][cohorts.rows]
                # A gap is left only where the value reaches nothing that the row has.
                own[:, slot] = np.where(np.isnan(values), cells[slot], values)
        self.form = Form(structure.layout, structure.pairs, own, structure.given)
        self._weights, tangent = cohorts.weights, self.form.tangent
        self.form.tangent = Summed(tangent.columns, tangent.border, tangent.pairs, weights=cohorts.weights)
        self.misfit = CohortMisfit(cohorts, self.form.moments, cases.origin)
        self.block, self._cohorts, self._origin = block, cohorts, cases.origin

    @cached_property
    def _gram(self) -> Array:
        return self.form.tangent.gram(self.misfit.slope)

    def gradient(self) -> Array:
        return self.form.tangent.gradient(self.misfit.slope, self._gram)

    def value_and_gradient(self) -> Array:
        return self._weights @ np.column_stack([self.misfit.value, self.gradient()])

    def information(self) -> Array:
        return self.misfit.information(self.form.tangent)

    def given(self, fixed: Mask) -> Moments:
        """Each cohort's mean moments, given the fixed covariates (p,) that its rows have.

        The mean is less the block's origin, and the covariance includes that of the rows' own means.
        """
        cohorts, (cov, mean, *_) = self._cohorts, self.form.moments
        known, mean = 1.0 * (fixed & cohorts.seen), mean - self._origin
        gains = solve_definite(plus_diagonal(cov * outer(known), 1 - known), cov * known[..., None]).mT
        spread = 0.0 if cohorts.cov is None else gains @ cohorts.cov @ gains.mT
        return Moments(cov - gains @ cov + spread, mean + times(gains, cohorts.mean - mean))

    def information_given(self, fixed: Mask) -> Array:
        """The curvature where the data are as expected.

        Covariates may go with the times, as a cohort does.
        """
        cov, mean = self.given(fixed)[:2]
        expected = CohortMisfit(self._cohorts._replace(mean=mean, cov=cov), self.form.moments, self._origin)
        return expected.curvature(self.form.tangent) + self.form.bend(self.form.tangent.gram(expected.slope))

    def hessian(self) -> Array:
        return self.misfit.curvature(self.form.tangent) + self.form.bend(self._gram)


class BlockMisfit:
    """A block has a value, (..., G), but no moments to differentiate it by."""

    information = curvature = _refuse

    def __init__(self, value: Array) -> None:
        self.value = value

    def stand_in(self, tangent: Tangent) -> None:
        return None

    @property
    def slope(self) -> Moments:
        _refuse()


class VaryingPoint(MomentPoint):
    """Its state is the model at the means of the definition variables."""

    def __init__(self, state: State, varying: Varying) -> None:
        self.state, self._varying = state, varying
        layout = state.structure.layout
        self._height = max(layout.moving, len(layout.observed) + 2 * len(layout.structural)) ** 2
        totals = self._mean(Chunk.value_and_gradient)
        super().__init__(state, varying, BlockMisfit(totals[..., 0] - varying.floor))
        self._by_cell = self.shares[..., 0] * totals[..., 1:]

    def _chunk(self, at: tuple[int, ...], cohorts: Cohorts) -> Chunk:
        """`at` is an index into the cells' leading axes, the last of which is the block."""
        cases = self._varying.setting.sample.cases[at[-1]]
        return Chunk(self.state.structure, self.state.cells[at], at[-1], cases, cohorts)

    def _mean(self, term: Callable[[Chunk], Array]) -> Array:
        """Turn a chunk's sum into each block's mean, (..., G, *shape)."""
        batch, step = self.state.cells.shape[:-1], max(1, _CHUNK // self._height)
        means = []
        for at in np.ndindex(batch):
            parts = (
                cohorts.part(start, start + step)
                for cohorts in self._varying.cohorts[at[-1]]
                for start in range(0, len(cohorts.rows), step)
            )
            total = sum(term(self._chunk(at, part)) for part in parts)
            means.append(total / self._varying.sizes[at[-1]])
        return np.reshape(means, batch + means[0].shape)

    @cached_property
    def steering(self) -> Arrow:
        """The information that there would be if covariates were unrelated to the times."""
        return self.state.pull_square(self.shares * self._mean(Chunk.information))

    @cached_property
    def information(self) -> Arrow:
        if not (fixed := self._varying.setting.fixed).any():
            return self.steering
        by_cell = self._mean(lambda chunk: chunk.information_given(fixed[chunk.block]))
        return self.state.pull_square(self.shares * by_cell)

    @cached_property
    def hessian(self) -> Arrow:
        return self.state.pull_square(self.shares * self._mean(Chunk.hessian))

    def scores(self, block: int) -> Iterator[Array]:
        cases = self._varying.setting.sample.cases[block]

        def casewise(start: int, stop: int) -> Array:
            return -self._chunk((block,), single_rows(cases, np.arange(start, stop))).gradient().T

        return cases.by_unit(casewise, self._height)


@dataclass(frozen=True, slots=True, eq=False)
class VaryingObjective(MomentObjective):
    discrepancy: Varying

    def __call__(self, theta: Array) -> VaryingPoint:
        with np.errstate(all="ignore"):
            return VaryingPoint(self.structure.at(theta), self.discrepancy)
