"""The screening of a mixture's starts: many run by EM at once, and most are dropped early."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from semkit.algebra.dense import Array
from semkit.graph.table import Status
from semkit.marginal.likelihood.objective import MarginalObjective, MarginalPoint
from semkit.mixture.classes import is_spike
from semkit.mixture.em import Runs, advanced, fitted_to
from semkit.mixture.seeds import even_shares, seeded_shares, shifted

HOPELESS = 10.0  # In the log-likelihood: how far behind the best a start that has settled is given up
_STAGES = ((8, 0.5), (8, 0.25))  # Iterations, and the share of the starts that goes on after them
_LAST_STAGE = 25
_LEAST_KEPT = 5
_SETTLED = 2e-3  # The gain in log-likelihood at which EM hands over
_CATCHING_UP = 50  # Times the gain of its next step, which a start might yet make
_MOST_ROWS = 20_000  # For the starts; the survivors are finished on all rows.
# The first steps only find a direction, for which a few rows do.
_FIRST_STEPS = 6
_FEW_ROWS = 1000
_ROWS_A_PARAMETER = 12
_BATCH = 2**23  # Numbers in the class probabilities of one batch of starts


class Screening:
    """`objective` is the one that starts are ranked on, and `spikes` counts those dropped as spikes."""

    def __init__(self, origin: MarginalPoint, max_iter: int, seed: int, is_exchangeable: bool) -> None:
        self._origin, self._whole, self._max_iter = origin, origin.objective, max_iter
        self._random, self._is_exchangeable = np.random.default_rng(seed), is_exchangeable
        self.objective = self._thinned(_MOST_ROWS)
        self.spikes = 0

    def survivors(self, count: int, with_origin: bool) -> Runs:
        """Return the best few of `count` starts, each near a maximum."""
        centre, classes, stages = self._centre.theta, self._whole.classes, list(_STAGES)
        few = self._thinned(max(_FEW_ROWS, _ROWS_A_PARAMETER * len(centre)), least_gain=2.5)
        runs = Runs.between(centre, self._starts(few, count, with_origin), classes)
        if few is not self._whole:
            runs = self._iterated(few, runs, _FIRST_STEPS)
            runs = Runs.between(centre, runs.theta, classes)._replace(starts=runs.starts)
            iterations, share = stages[0]
            stages[0] = iterations - _FIRST_STEPS + 1, share
        for iterations, share in stages:
            runs = self._sound(self._iterated(self.objective, runs, iterations))
            runs = runs.best(max(_LEAST_KEPT, round(share * count)))
        return self._sound(self._iterated(self.objective, runs, _LAST_STAGE))

    def _thinned(self, rows: int, least_gain: float = 1.0) -> MarginalObjective:
        """The objective on about this many random rows, if all are at least `least_gain` times as many."""
        whole = self._whole
        share = rows / sum(len(stratum.patterns.weights) for stratum in whole.strata)
        if share * least_gain >= 1:
            return whole
        strata = (replace(each, patterns=each.patterns.sampled(share, self._random)) for each in whole.strata)
        return replace(whole, strata=tuple(strata))

    def _seeded(self, objective: MarginalObjective, count: int) -> list[Array]:
        return seeded_shares(objective.strata, count, self._random)

    @cached_property
    def _centre(self) -> MarginalPoint:
        """Near the fit of one class, unless the user's starts or fixed values set the classes apart."""
        objective = self.objective
        even = [even_shares(stratum, 1) for stratum in objective.strata]
        centre = objective(fitted_to(objective, self._origin.theta[None], even, 2)[0])
        centre.swept(with_complete=True)
        return centre if np.isfinite(centre.value) else objective(self._origin.theta)

    def _starts(self, objective: MarginalObjective, count: int, with_origin: bool) -> Array:
        """Return θ (S, q): the user's start if there is one, a quarter shifted, and the rest seeded."""
        cells = objective.classes * sum(len(stratum.patterns.weights) for stratum in objective.strata)
        has_own = with_origin and any(
            row.line and row.value is not None and row.status is Status.FREE
            for row in objective.structure.table.rows
        )
        wanted = [self._origin.theta[None]] if has_own else []
        wanted.append(shifted(self._centre, (count - has_own) // 4, self._random))
        while left := count - sum(map(len, wanted)):
            size = min(left, max(1, _BATCH // cells))
            shares = self._seeded(objective, size)
            wanted.append(fitted_to(objective, np.tile(self._centre.theta, (size, 1)), shares, 2))
        return np.concatenate(wanted)

    def _iterated(self, objective: MarginalObjective, runs: Runs, iterations: int) -> Runs:
        runs, step = Runs(*(part.copy() for part in runs)), max(1, _BATCH // runs.theta.shape[1] ** 2)
        for _ in range(min(iterations, self._max_iter)):
            active = np.flatnonzero(runs.gain * objective.size > _SETTLED)
            for batch in (active[i : i + step] for i in range(0, len(active), step)):
                for whole, part in zip(runs, advanced(objective, runs.among(batch)), strict=True):
                    whole[batch] = part
            runs = runs.joined(objective.size, self._is_exchangeable)
            if objective is self.objective and len(runs.starts) and runs.starts[0] >= _LEAST_KEPT:
                behind = runs.value - runs.value[0]  # The others go on only if they may catch up.
                runs = runs.among(~(behind > HOPELESS / objective.size + _CATCHING_UP * runs.gain))
        return runs

    def _sound(self, runs: Runs) -> Runs:
        """Drop the runs that have no likelihood, or have closed in on a spike."""
        runs = runs.among(np.isfinite(runs.value))
        if not len(runs.value) or not any(each.plan.variables.normal for each in self.objective.strata):
            return runs
        spikes = is_spike(self.objective(runs.theta), runs.sizes, self._origin)
        self.spikes += int(runs.starts[spikes].sum())
        return runs.among(~spikes)
