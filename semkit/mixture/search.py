"""The search for a mixture's highest maximum: the starts that survive screening are finished and compared."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from semkit.errors import ConvergenceError, IdentificationError
from semkit.marginal.likelihood.objective import MarginalPoint
from semkit.marginal.solving.descent import Descent
from semkit.marginal.solving.search import MarginalSolution, Search
from semkit.messages import counted, listing
from semkit.mixture.classes import class_sizes, duplicates, is_spike
from semkit.mixture.em import Runs
from semkit.mixture.numbering import SAME, BySize, Numbering
from semkit.mixture.screening import HOPELESS, Screening

_MORE_ROUNDS = 2  # Each with twice the starts, while the best has been reached only once
_SETTLED = 0.05  # The gain in log-likelihood that a start's next step promises


class Tally(NamedTuple):
    starts: int
    logliks: tuple[float, ...]  # Of the starts that were run to a maximum, falling
    spikes: int

    @property
    def reached(self) -> int:
        return sum(loglik > self.logliks[0] - SAME for loglik in self.logliks)


class MixtureSearch:
    """Classes are exchangeable if nothing that the user wrote tells them apart."""

    screening: ClassVar[type[Screening]] = Screening
    by_size: ClassVar[type[Numbering]] = BySize

    def __init__(self, origin: MarginalPoint, max_iter: int, seed: int, is_exchangeable: bool = True) -> None:
        self._origin, self._objective, self._search = origin, origin.objective, Search(origin, max_iter)
        self._search.require_identified()
        self._screening = self.screening(origin, max_iter, seed, is_exchangeable)
        self._numbering = (self.by_size if is_exchangeable else Numbering)(self._objective, self._search)
        self._spikes = 0  # Besides those of the screening

    def solve(self, starts: int) -> tuple[MarginalSolution, Tally]:
        if self._objective.classes == 1:
            solution = self._search.solve(self._origin)
            return solution, Tally(1, (solution.check.loglik,), 0)
        found, tally = self._maxima(starts)
        best = _distinct(self._numbering.of_maximum(found[0]) if found else None, tally)
        solution = self._search.finished(best)
        if solution.converged:  # The last steps can swap classes of nearly one size.
            end = best._replace(point=solution.point, iterations=solution.iterations)
            if (turned := self._numbering.of_maximum(end)) is not end:
                solution = self._search.finished(turned)
        return solution, tally

    def highest(self, starts: int) -> list[Descent]:
        """Finish only the best two starts, which is enough where just the log-likelihood is wanted."""
        runs = self._screening.survivors(starts, with_origin=False)
        unsorted = Numbering(self._objective, self._search)
        return self._finished(runs.among(np.argsort(runs.value)[:2]), [], unsorted)

    def _maxima(self, starts: int) -> tuple[list[Descent], Tally]:
        """Return where each finished start has ended, the highest first."""
        found: list[Descent] = []
        tally = Tally(0, (), 0)
        for round_ in range(1 + _MORE_ROUNDS * (starts > 1)):
            count = starts * 2**round_
            runs = self._screening.survivors(count, with_origin=not round_)
            found = self._finished(runs, found, self._numbering)
            found.sort(key=lambda each: each.point.loglik, reverse=True)
            logliks = tuple(each.point.loglik for each in found if each.converged)
            tally = Tally(tally.starts + count, logliks, self._screening.spikes + self._spikes)
            if logliks and (tally.reached > 1 or not found[0].converged):
                break
        return found, tally

    def _finished(self, runs: Runs, earlier: Sequence[Descent], numbering: Numbering) -> list[Descent]:
        """Take each run to its maximum, best first. One that is already at a known maximum counts for it."""
        found = list(earlier)
        for i in np.argsort(runs.value).tolist():
            start = numbering.of_start(self._objective(runs.theta[i]))
            has_settled = runs.gain[i] * self._screening.objective.size < _SETTLED
            best = max((each.point.loglik for each in found), default=-np.inf)
            if not np.isfinite(start.loglik) or (has_settled and start.loglik < best - HOPELESS):
                continue
            known = (x for x in found if x.converged and 0 <= x.point.loglik - start.loglik + 1e-3 < SAME)
            end = next(known, None) or self._search.neared(start)
            if is_spike(end.point, class_sizes(end.point), self._origin)[0]:
                self._spikes += int(runs.starts[i])
            else:
                found += [end] * int(runs.starts[i])
        return found


def _distinct(best: Descent | None, tally: Tally) -> Descent:
    """Return the best maximum, or refuse it if there is none whose classes differ."""
    pairs = duplicates(best.point) if best and best.converged else []
    if best is None or (pairs and tally.spikes):
        raise ConvergenceError(
            f"None of {counted(tally.starts, 'start')} led to distinct classes. In {tally.spikes}, a class "
            "closed in on a few rows or on a single value, where the likelihood has no maximum. Take fewer "
            "classes, hold variances equal across classes, or declare variables with few values as ordered."
        )
    if pairs:
        raise IdentificationError(
            f"Classes {listing(f'{a + 1} and {b + 1}' for a, b in pairs)} are duplicates: at the best fit "
            "they do not differ, so nothing determines their shares. The data do not support so many "
            "classes. Take fewer."
        )
    return best
