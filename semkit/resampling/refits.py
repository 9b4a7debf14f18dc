"""Refits of a model to resampled rows, in batches that are independent tasks."""

from collections.abc import Callable, Sequence, Sized
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index, Mask
from semkit.algebra.threads import threads_for
from semkit.errors import ConvergenceError, DataError, IdentificationError, OptionError
from semkit.graph.table import Status
from semkit.inference.admissibility import is_proper
from semkit.inference.analysis import Analysis
from semkit.inference.moments import MomentAnalysis
from semkit.inference.standardize import Standardizer
from semkit.lisrel.structure import State
from semkit.resampling.batches import batch_of, objective_of
from semkit.resampling.descent import descend
from semkit.resampling.null import Null, exact_fit_test
from semkit.resampling.units import Units
from semkit.tasks import in_batches, run_tasks

NOT_CONVERGED = "The fit did not converge."
_IN_CACHE = 2**17  # Numbers in a batch's curvatures
_IN_MEMORY = 2**22  # The most numbers in those, or in its rows


class Refits(NamedTuple):
    """B refits. The numbers of one that failed are NaN."""

    raw: Array  # (B, G, K)
    standardized: Array  # (B, G, K)
    statistic: Array  # (B,), the test statistic before any scaling, if it was asked for
    is_proper: Mask  # (B,)
    faults: list[str]  # Why each failed, or ''

    @property
    def succeeded(self) -> Mask:
        return np.array([not fault for fault in self.faults])


class Refitter:
    """For a test, `null` is drawn from in place of the fit's rows."""

    def __init__(self, analysis: Analysis, null: Null | None = None) -> None:
        require_rows(analysis)
        self._analysis, self._is_test = analysis, null is not None
        self._sample, self._shift = (null.sample, null.shift) if null else (analysis.sample, None)
        self.units = Units.of(self._sample)
        if isinstance(analysis, MomentAnalysis):
            self._inverse_hessian = analysis.identified.point.hessian.inverse()
            self._moments = analysis.setting.count(analysis.table)

    def bootstrap(self, draws: int, seed: int) -> Refits:
        return self._run(self.units.drawn, in_batches(draws, self._batch_size()), seed, "draw")

    def jackknife(self, seed: int) -> tuple[Refits, Index]:
        """Return the refits, and the stratum that each leaves a part of out."""
        folds = self.units.folds(np.random.default_rng(seed))
        batches = [folds[run.start : run.stop] for run in in_batches(len(folds), self._batch_size())]
        return self._run(self.units.without, batches, seed, "refit"), np.array([f.stratum for f in folds])

    def _batch_size(self) -> int:
        """It depends on the problem alone, because the random numbers go by batch."""
        if not isinstance(self._analysis, MomentAnalysis):
            return 4
        curvatures = len(self._sample.cases) * self._analysis.state.structure.layout.moving**2
        values = sum(cases.values.size for cases in self._sample.cases)
        return min(max(_IN_CACHE // max(curvatures, 1), 8), _IN_MEMORY // max(values, curvatures), 500)

    def _run[Plan: Sized](
        self,
        count: Callable[[Plan, np.random.Generator], Index],
        plans: Sequence[Plan],
        seed: int,
        unit: str,
    ) -> Refits:
        raw, standardized, statistic, proper, faults = zip(
            *run_tasks(partial(self._task, count), plans, seed, unit), strict=True
        )
        join = np.concatenate
        return Refits(join(raw), join(standardized), join(statistic), join(proper), list(chain(*faults)))

    def _task[Plan: Sized](
        self,
        count: Callable[[Plan, np.random.Generator], Index],
        plan: Plan,
        generator: np.random.Generator,
    ) -> Refits:
        return self.refit(count(plan, generator))

    def refit(self, counts: Index) -> Refits:
        """Fit the draws that have each unit this many times, (B, U)."""
        size, shape = len(counts), self._analysis.state.values.shape
        raw, standardized = np.full((2, size, *shape), np.nan)
        refits = Refits(raw, standardized, np.full(size, np.nan), np.zeros(size, bool), [""] * size)
        with threads_for(len(self._sample.variables)), np.errstate(all="ignore"):
            if isinstance(self._analysis, MomentAnalysis):
                self._together(self._analysis, counts, refits)
            else:
                self._one_by_one(counts, refits)
        for numbers in refits[:3]:
            numbers[~refits.succeeded] = np.nan
        return refits

    def _together(self, analysis: MomentAnalysis, counts: Index, refits: Refits) -> None:
        fit, setting = analysis.identified, replace(analysis.setting, sample=self._sample)
        exactly = self._is_test or _copies_incomplete_moments(analysis)
        batch, refits.faults[:] = batch_of(setting, self.units, counts, exactly, self._shift)
        if batch is None:
            return
        usable = np.flatnonzero(refits.succeeded)
        point, converged = descend(
            lambda which: objective_of(fit.structure, batch.discrepancy(which)),
            len(usable),
            fit,
            self._inverse_hessian,
            self._moments,
            setting.options.max_iter,
        )
        state, everyone = point.state, np.arange(len(usable))
        if self._is_test:  # No rotation changes the statistic.
            refits.statistic[usable] = 2 * point.value * batch.discrepancy(everyone).sizes.sum(-1)
        elif fit is not analysis.solution:
            theta = analysis.reported(state)
            for draw in usable[np.isnan(theta).any(-1)]:
                refits.faults[draw] = "The rotation did not converge."
            state = objective_of(analysis.solution.structure, batch.discrepancy(everyone)).structure.at(theta)
        _record(refits, usable, state, Standardizer(state, batch.sample), is_proper(state))
        for draw in usable[~converged]:
            refits.faults[draw] = NOT_CONVERGED

    def _one_by_one(self, counts: Index, refits: Refits) -> None:
        for draw, own in enumerate(counts):
            try:
                refit = self._analysis.refit(self.units.resampled(self._sample, own))
                if not refit.solution.converged:
                    raise ConvergenceError(NOT_CONVERGED)
                if self._is_test:
                    refits.statistic[draw] = exact_fit_test(refit)[0]
            except (DataError, IdentificationError, ConvergenceError) as error:
                refits.faults[draw] = str(error)
            else:
                _record(refits, draw, refit.state, refit.standardizer, refit.is_proper)


def require_rows(analysis: Analysis) -> None:
    if not analysis.solution.converged:
        raise ConvergenceError("The fit did not converge, so it cannot be bootstrapped.")
    if not analysis.sample.cases:
        raise OptionError("The bootstrap resamples rows, and this fit has none. Fit a pandas DataFrame.")


def _record(
    refits: Refits, draws: Index | int, state: State, standardizer: Standardizer, proper: Mask | bool
) -> None:
    refits.raw[draws], refits.standardized[draws] = state.values, standardizer.values()
    refits.is_proper[draws] = proper


def _copies_incomplete_moments(analysis: Analysis) -> bool:
    sample = analysis.sample
    copied = {row.lhs for row in analysis.table.rows if row.status is Status.SAMPLE}
    at = [i for i, name in enumerate(sample.variables) if name in copied]
    return any(np.isnan(cases.values[at]).any() for cases in sample.cases)
