"""The mixture's search, with what a chain does in its own way: thinning, seeding and numbering."""

import numpy as np

from semkit.algebra.dense import Array
from semkit.estimation.start import free_parameters
from semkit.marginal.descent import Descent
from semkit.marginal.objective import MarginalObjective, MarginalPoint
from semkit.markov.objective import MarkovObjective
from semkit.mixture.search import MixtureSearch, reordered
from semkit.mixture.seeds import seeded_shares

# The starts count a person as a row for each wave, but keep this many; survivors are finished on all.
_LEAST_PERSONS = 1000


class MarkovSearch(MixtureSearch):
    _objective: MarkovObjective

    def _thinned(self, rows: int, least_gain: float = 1.0) -> MarkovObjective:
        objective = self._objective
        share = max(rows / objective.stacker.panel.waves, min(rows, _LEAST_PERSONS))
        share /= len(objective.persons.weights)
        return (
            objective
            if share * least_gain >= 1
            else objective.on(objective.persons.sampled(share, self._random))
        )

    def _seeded(self, objective: MarginalObjective, count: int) -> list[Array]:
        """States grow around random answers, with all moves equally likely."""
        answers, *others = objective.strata
        states = answers.patterns.classes
        even = (np.full((count, states, len(other.patterns.weights)), 1 / states) for other in others)
        return [*seeded_shares([answers], count, self._random), *even]

    def _in_order(self, point: MarginalPoint) -> MarginalPoint:
        return point

    def _by_size(self, found: Descent) -> Descent:
        """Renumber the states by falling share at the first wave. Every order fits alike."""
        objective = self._objective
        shares = objective(found.point.theta).posterior()[0] @ objective.persons.weights
        order = np.argsort(-shares, kind="stable")
        if (order == np.arange(len(order))).all() or not found.converged:
            return found
        values = reordered(found.point, order, list(objective.stacker.panel.chained))
        start = objective(free_parameters(objective.structure, values, user_starts=False))
        return self._search.neared(start)._replace(iterations=found.iterations)
