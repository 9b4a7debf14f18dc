"""The mixture's search, with what a chain does in its own way: thinning, seeding and numbering."""

from semkit.algebra.dense import Array
from semkit.marginal.likelihood.objective import MarginalObjective
from semkit.marginal.solving.descent import Descent
from semkit.markov.objective import MarkovObjective
from semkit.mixture.numbering import Numbering, falling, renumbered
from semkit.mixture.screening import Screening
from semkit.mixture.search import MixtureSearch
from semkit.mixture.seeds import even_shares, seeded_shares

# The starts count a person as a row for each wave, but keep this many; survivors are finished on all.
_LEAST_PERSONS = 1000


class _ChainScreening(Screening):
    _whole: MarkovObjective

    def _thinned(self, rows: int, least_gain: float = 1.0) -> MarkovObjective:
        whole = self._whole
        share = max(rows / whole.stacker.panel.waves, min(rows, _LEAST_PERSONS)) / len(whole.persons.weights)
        return whole if share * least_gain >= 1 else whole.on(whole.persons.sampled(share, self._random))

    def _seeded(self, objective: MarginalObjective, count: int) -> list[Array]:
        """States grow around random answers, with all moves equally likely."""
        answers, *others = objective.strata
        return [*seeded_shares([answers], count, self._random), *(even_shares(x, count) for x in others)]


class _ByFirstWave(Numbering):
    """By falling share at the first wave. Every order fits alike."""

    _objective: MarkovObjective

    def of_maximum(self, found: Descent) -> Descent:
        objective = self._objective
        order = falling(objective(found.point.theta).posterior()[0] @ objective.persons.weights)
        if order is None or not found.converged:
            return found
        start = objective(renumbered(found.point, order, list(objective.stacker.panel.chained)))
        return self._search.neared(start)._replace(iterations=found.iterations)


class MarkovSearch(MixtureSearch):
    screening = _ChainScreening
    by_size = _ByFirstWave
