"""The search for a mixture's highest maximum: many starts, thinned early, and the best of them finished."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, permutations, takewhile
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index
from semkit.errors import ConvergenceError, IdentificationError
from semkit.estimation.constraints import Constraints
from semkit.estimation.start import free_parameters
from semkit.graph.table import Status
from semkit.marginal.descent import Descent
from semkit.marginal.families import category_name
from semkit.marginal.objective import MarginalObjective, MarginalPoint
from semkit.marginal.plan import MEMBERSHIP
from semkit.marginal.search import MarginalSolution, Search
from semkit.messages import counted, listing
from semkit.mixture.classes import class_sizes, duplicates, is_spike, posteriors
from semkit.mixture.em import Runs, advanced, fitted_to
from semkit.mixture.seeds import seeded_shares, shifted

MORE_ROUNDS = 2  # Each with twice the starts, while the best has been reached only once
SAME = 0.02  # Log-likelihoods this close count as one maximum.
_STAGES = ((8, 0.5), (8, 0.25))  # Iterations, and the share of the starts that goes on after them
_LEAST_KEPT = 5
_LAST_STAGE = 25
_SETTLED = 2e-3  # The gain in log-likelihood at which EM hands over
_HOPELESS = 10.0  # How far behind the best a start that has settled is left unfinished
_CATCHING_UP = 50  # Times the gain of its next step, which a start might yet make
_MOST_ROWS = 20_000  # For the starts; the survivors are finished on all rows.
_FEW_ROWS, _ROWS_A_PARAMETER, _FIRST_STEPS = 1000, 12, 6
_MOST_ORDERS = 720
_BATCH = 2**23  # Numbers in the class probabilities of one batch of starts


class Tally(NamedTuple):
    starts: int
    logliks: tuple[float, ...]  # Of the starts that were run to a maximum, falling
    spikes: int

    @property
    def reached(self) -> int:
        return sum(loglik > self.logliks[0] - SAME for loglik in self.logliks)


class MixtureSearch:
    def __init__(self, origin: MarginalPoint, max_iter: int, seed: int) -> None:
        self._origin, self._objective, self._max_iter = origin, origin.objective, max_iter
        self._search, self._random = Search(origin, max_iter), np.random.default_rng(seed)
        self._search.require_identified()
        self._screening = self._thinned(_MOST_ROWS)
        self._spikes, self._is_exchangeable = 0, True

    def solve(self, starts: int, is_exchangeable: bool) -> tuple[MarginalSolution, Tally]:
        if self._objective.strata[0].patterns.classes == 1:
            solution = self._search.solve(self._origin)
            return solution, Tally(1, (solution.check.loglik,), 0)
        centre, self._is_exchangeable = self._centre(), is_exchangeable
        found: list[Descent] = []
        tally = Tally(0, (), 0)
        for round_ in range(1 + MORE_ROUNDS * (starts > 1)):
            count = starts * 2**round_
            found = sorted(
                self._finished(self._survivors(centre, count, not round_), found, is_exchangeable),
                key=_loglik,
                reverse=True,
            )
            tally = Tally(
                tally.starts + count, tuple(_loglik(each) for each in found if each.converged), self._spikes
            )
            if tally.logliks and (tally.reached > 1 or not found[0].converged):
                break
        best = self._by_size(found[0]) if found and is_exchangeable else next(iter(found), None)
        pairs = duplicates(best.point) if best and best.converged else []
        if best is None or (pairs and self._spikes):
            raise ConvergenceError(
                f"None of {counted(tally.starts, 'start')} led to distinct classes. In {self._spikes}, a "
                "class closed in on a few rows or on a single value, where the likelihood has no maximum. "
                "Take fewer classes, hold variances equal across classes, or declare variables with few "
                "values as ordered."
            )
        if pairs:
            raise IdentificationError(
                f"Classes {listing(f'{a + 1} and {b + 1}' for a, b in pairs)} are duplicates: at the best "
                "fit they do not differ, so nothing determines their shares. The data do not support so "
                "many classes. Take fewer."
            )
        solution = self._search.finished(best)
        if is_exchangeable and solution.converged:  # The last steps can swap classes of nearly one size.
            end = best._replace(point=solution.point, iterations=solution.iterations)
            if (turned := self._by_size(end)) is not end:
                solution = self._search.finished(turned)
        return solution, tally

    def _thinned(self, rows: int, least_gain: float = 1.0) -> MarginalObjective:
        """The objective on about this many random rows, if all are at least `least_gain` times as many."""
        objective = self._objective
        share = rows / sum(len(stratum.patterns.weights) for stratum in objective.strata)
        if share * least_gain >= 1:
            return objective
        strata = (
            replace(each, patterns=each.patterns.sampled(share, self._random)) for each in objective.strata
        )
        return replace(objective, strata=tuple(strata))

    def _seeded(self, objective: MarginalObjective, count: int) -> list[Array]:
        return seeded_shares(objective.strata, count, self._random)

    def highest(self, starts: int) -> list[Descent]:
        """Finish only the best two starts, which is enough where just the log-likelihood is wanted."""
        runs = self._survivors(self._centre(), starts, False)
        return self._finished(runs.among(np.argsort(runs.value)[:2]), [])

    def _centre(self) -> MarginalPoint:
        """Near the fit of one class, unless the user's starts or fixed values set the classes apart."""
        objective = self._screening
        even = [
            np.full((1, s.patterns.classes, len(s.patterns.weights)), 1 / s.patterns.classes)
            for s in objective.strata
        ]
        centre = objective(fitted_to(objective, self._origin.theta[None], even, 2)[0])
        centre.swept(with_complete=True)
        return centre if np.isfinite(centre.value) else objective(self._origin.theta)

    def _survivors(self, centre: MarginalPoint, count: int, with_origin: bool) -> Runs:
        """Return the best few of `count` starts, each near a maximum."""
        # The first steps only find a direction, for which a few rows do. Starts are ranked on all.
        few = self._thinned(max(_FEW_ROWS, _ROWS_A_PARAMETER * len(centre.theta)), least_gain=2.5)
        classes, stages = few.strata[0].patterns.classes, list(_STAGES)
        runs = Runs.between(centre.theta, self._starts(few, centre, count, with_origin), classes)
        if few is not self._objective:
            runs = self._iterated(few, runs, _FIRST_STEPS)
            runs = Runs.between(centre.theta, runs.theta, classes)._replace(starts=runs.starts)
            stages[0] = stages[0][0] - _FIRST_STEPS + 1, stages[0][1]
        for iterations, share in stages:
            runs = self._sound(self._iterated(self._screening, runs, iterations))
            runs = runs.best(max(_LEAST_KEPT, round(share * count)))
        return self._sound(self._iterated(self._screening, runs, _LAST_STAGE))

    def _starts(
        self, objective: MarginalObjective, centre: MarginalPoint, count: int, with_origin: bool
    ) -> Array:
        """(S, q)"""
        cells = sum(s.patterns.classes * len(s.patterns.weights) for s in objective.strata)
        own = with_origin and any(
            row.line and row.value is not None and row.status is Status.FREE
            for row in objective.structure.table.rows
        )
        wanted = [self._origin.theta[None]] if own else []
        wanted.append(shifted(centre, (count - own) // 4, self._random))
        while left := count - sum(map(len, wanted)):
            shares = self._seeded(objective, size := min(left, max(1, _BATCH // cells)))
            wanted.append(fitted_to(objective, np.tile(centre.theta, (size, 1)), shares, 2))
        return np.concatenate(wanted)

    def _iterated(self, objective: MarginalObjective, runs: Runs, iterations: int) -> Runs:
        runs = Runs(*(part.copy() for part in runs))
        for _ in range(min(iterations, self._max_iter)):
            active = np.flatnonzero(runs.gain * objective.size > _SETTLED)
            step = max(1, _BATCH // len(runs.theta.T) ** 2)
            for batch in (active[i : i + step] for i in range(0, len(active), step)):
                for whole, part in zip(runs, advanced(objective, runs.among(batch)), strict=True):
                    whole[batch] = part
            runs = runs.joined(objective.size, self._is_exchangeable)
            if objective is self._screening and len(runs.starts) and runs.starts[0] >= _LEAST_KEPT:
                behind = runs.value - runs.value[0]  # The others go on only if they may catch up.
                runs = runs.among(~(behind > _HOPELESS / objective.size + _CATCHING_UP * runs.gain))
        return runs

    def _sound(self, runs: Runs) -> Runs:
        runs = runs.among(np.isfinite(runs.value))
        if not len(runs.value) or not any(s.plan.variables.normal for s in self._screening.strata):
            return runs
        spikes = is_spike(self._screening(runs.theta), runs.sizes, self._origin)
        self._spikes += int(runs.starts[spikes].sum())
        return runs.among(~spikes)

    def _finished(self, runs: Runs, found: list[Descent], is_exchangeable: bool = False) -> list[Descent]:
        """Take each run to its maximum, best first. One that is already at a known maximum counts for it."""
        found = list(found)
        for i in np.argsort(runs.value).tolist():
            start = self._objective(runs.theta[i])
            start = self._in_order(start) if is_exchangeable else self._as_constrained(start)
            loglik, has_settled = (
                -start.objective.size * float(start.value),
                runs.gain[i] * self._screening.size < 0.05,
            )
            if not np.isfinite(loglik) or (
                found and has_settled and loglik < max(map(_loglik, found)) - _HOPELESS
            ):
                continue
            known = (each for each in found if each.converged and 0 <= _loglik(each) - loglik + 1e-3 < SAME)
            end = next(known, None) or self._search.neared(start)
            if is_spike(end.point, class_sizes(end.point), self._origin)[0]:
                self._spikes += int(runs.starts[i])
            else:
                found += [end] * int(runs.starts[i])
        return found

    def _in_order(self, point: MarginalPoint) -> MarginalPoint:
        """Where the classes can simply trade places, sorting them now spares a second search."""
        order = np.argsort(-class_sizes(point)[0], kind="stable")
        if (order == np.arange(len(order))).all():
            return point
        turned = self._renumbered(point, order)
        return turned if point.objective.size * (turned.value - point.value) < 1e-6 else point

    def _as_constrained(self, point: MarginalPoint) -> MarginalPoint:
        """A start finds the classes in any order, but a constraint such as a > b may ask for one."""
        constraints, classes = (
            Constraints(point.objective.structure),
            len(point.objective.structure.table.roles),
        )
        if not constraints or not (violation := constraints.violation(point)):
            return point
        orders = islice(permutations(range(classes)), _MOST_ORDERS)
        turned = sorted(
            (self._renumbered(point, np.array(order)) for order in orders), key=constraints.violation
        )
        better = takewhile(lambda each: constraints.violation(each) < violation, turned)
        return next(
            (each for each in better if point.objective.size * (each.value - point.value) < SAME), point
        )

    def _renumbered(self, point: MarginalPoint, order: Index) -> MarginalPoint:
        return self._objective(
            free_parameters(point.objective.structure, reordered(point, order), user_starts=False)
        )

    def _by_size(self, found: Descent) -> Descent:
        """Renumber the classes by falling share, if the model fits as well that way."""
        objective, point = self._objective, found.point
        order = np.argsort(-class_sizes(point)[0], kind="stable")
        if (order == np.arange(len(order))).all() or not found.converged:
            return found
        # What is measured from class 1, such as logits and latent means, is found again from the posterior.
        shares = [each[:, order] for each in posteriors(point)]
        theta = free_parameters(objective.structure, reordered(point, order), user_starts=False)
        for steps in (0, 3, 12):
            start = objective(fitted_to(objective, theta[None], shares, steps)[0])
            if np.isfinite(start.value) and (
                steps == 12 or objective.size * (start.value - point.value) < SAME
            ):
                turned = self._search.neared(start)
                is_sorted = (np.diff(class_sizes(turned.point)[0]) < 1e-3 * objective.size).all()
                if turned.converged and is_sorted and _loglik(turned) > _loglik(found) - SAME:
                    return turned._replace(iterations=found.iterations)
        return found


def _loglik(found: Descent) -> float:
    return -found.point.objective.size * float(found.point.value)


def reordered(point: MarginalPoint, order: Index, variables: Sequence[str] = (MEMBERSHIP,)) -> Array:
    """The slots (C, K) in another order of classes, with these variables' logits against the new first."""
    structure = point.objective.structure
    values, slots = point.state.values[order], structure.layout.slots
    for variable in variables:
        names = [category_name(variable, str(k + 1)) for k in range(1, len(order))]
        for _, op, rhs in [key for key in slots if key[0] == names[0]]:
            if all((name, op, rhs) in slots for name in names):
                at = [slots[name, op, rhs] for name in names]
                logits = np.insert(values[:, at], 0, 0.0, axis=1)[:, order]
                values[:, at] = logits[:, 1:] - logits[:, :1]
    return values
