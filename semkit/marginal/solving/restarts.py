"""The search of a fit without classes, from its usual start and from others."""

from collections.abc import Iterable
from contextlib import suppress

from semkit.errors import IdentificationError
from semkit.marginal.likelihood.objective import MarginalObjective
from semkit.marginal.solving.search import MarginalSolution, Search
from semkit.marginal.solving.start import Rough, fading_markers, first_point

_PREFERENCE = 1e-3  # For a search that converged, in the log-likelihood


def solved(objective: MarginalObjective, rough: Rough, max_iter: int) -> MarginalSolution:
    """Search once, and again with the other sign for each marker that has faded, and for all of them."""
    start = first_point(objective, rough)
    search = Search(start, max_iter)
    search.require_identified()
    found = [search.solve(start)]
    fading = fading_markers(start, found[0].point)
    for factors in [fading] * (len(fading) > 1) + [[factor] for factor in fading]:
        with suppress(IdentificationError):  # The first search has shown that the fault is this start's.
            found.append(search.solve(first_point(objective, rough, factors)))
    return best_of(found)


def best_of(found: Iterable[MarginalSolution]) -> MarginalSolution:
    return max(found, key=lambda each: each.check.loglik + _PREFERENCE * each.converged)
