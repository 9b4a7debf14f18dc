"""The mixture's search, with what a chain does in its own way: thinning, seeding and numbering."""

import numpy as np

from semkit.algebra.dense import Array
from semkit.estimation.start import free_parameters
from semkit.marginal.descent import Descent
from semkit.markov.objective import MarkovObjective
from semkit.mixture.search import MixtureSearch, reordered
from semkit.mixture.seeds import seeded_shares

# For the starts; the survivors are finished on all persons.
_MOST_ANSWERS = 20_000
_LEAST_PERSONS = 1000


class MarkovSearch(MixtureSearch):
    _objective: MarkovObjective

    def _thinned(self) -> MarkovObjective:
        objective = self._objective
        share = max(_MOST_ANSWERS / objective.stacker.panel.waves, _LEAST_PERSONS)
        share /= len(objective.persons.weights)
        return objective if share >= 1 else objective.on(objective.persons.sampled(share, self._random))

    def _seeded(self, count: int) -> list[Array]:
        """States grow around random answers, with all moves equally likely."""
        answers, *others = self._screening.strata
        states = answers.patterns.classes
        even = (np.full((count, states, len(other.patterns.weights)), 1 / states) for other in others)
        return [*seeded_shares([answers], count, self._random), *even]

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
