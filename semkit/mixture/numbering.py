"""Which class gets which number. A start finds the classes in any order."""

from collections.abc import Sequence
from itertools import islice, permutations, takewhile

import numpy as np

from semkit.algebra.dense import Array, Index
from semkit.estimation.constraints import Constraints
from semkit.estimation.start import free_parameters
from semkit.marginal.families import MEMBERSHIP, category_name
from semkit.marginal.likelihood.objective import MarginalObjective, MarginalPoint
from semkit.marginal.solving.descent import Descent
from semkit.marginal.solving.search import Search
from semkit.mixture.classes import class_sizes, posteriors
from semkit.mixture.em import fitted_to

SAME = 0.02  # Log-likelihoods this close count as one maximum.
_MOST_ORDERS = 720
_REPAIRS = (0, 3, 12)  # M-steps to try, in turn, after the classes have traded places


class Numbering:
    """As the model is written, which tells the classes apart."""

    def __init__(self, objective: MarginalObjective, search: Search) -> None:
        self._objective, self._search = objective, search

    def of_start(self, point: MarginalPoint) -> MarginalPoint:
        """A constraint such as a > b may ask for another order, which is taken if it fits as well."""
        constraints = Constraints(self._objective.structure)
        if not constraints or not (violation := constraints.violation(point)):
            return point
        orders = islice(permutations(range(self._objective.classes)), _MOST_ORDERS)
        turned = [self._objective(renumbered(point, np.array(order))) for order in orders]
        turned.sort(key=constraints.violation)
        better = takewhile(lambda each: constraints.violation(each) < violation, turned)
        return next((each for each in better if each.loglik > point.loglik - SAME), point)

    def of_maximum(self, found: Descent) -> Descent:
        """Return `found` itself if its order stands."""
        return found


class BySize(Numbering):
    """By falling share, if the model fits as well that way."""

    def of_start(self, point: MarginalPoint) -> MarginalPoint:
        """Where the classes can simply trade places, sorting them now spares a second search."""
        if (order := falling(class_sizes(point)[0])) is None:
            return point
        turned = self._objective(renumbered(point, order))
        return turned if turned.loglik > point.loglik - 1e-6 else point

    def of_maximum(self, found: Descent) -> Descent:
        objective, point = self._objective, found.point
        if not found.converged or (order := falling(class_sizes(point)[0])) is None:
            return found
        # What is measured from class 1, such as logits and latent means, is found again from the posterior.
        theta, shares = renumbered(point, order), [each[:, order] for each in posteriors(point)]
        for steps in _REPAIRS:
            start = objective(fitted_to(objective, theta[None], shares, steps)[0])
            if np.isfinite(start.value) and (steps == _REPAIRS[-1] or start.loglik > point.loglik - SAME):
                turned = self._search.neared(start)
                is_sorted = (np.diff(class_sizes(turned.point)[0]) < 1e-3 * objective.size).all()
                if turned.converged and is_sorted and turned.point.loglik > point.loglik - SAME:
                    return turned._replace(iterations=found.iterations)
        return found


def falling(sizes: Array) -> Index | None:
    """The order in which the sizes fall, or None if they do already."""
    order = np.argsort(-sizes, kind="stable")
    return None if (order == np.arange(len(order))).all() else order


def renumbered(point: MarginalPoint, order: Index, variables: Sequence[str] = (MEMBERSHIP,)) -> Array:
    """Return θ for another order of the classes, with these variables' logits against the new first."""
    structure = point.objective.structure
    values, slots = point.state.values[order], structure.layout.slots
    for variable in variables:
        names = [category_name(variable, str(k + 1)) for k in range(1, len(order))]
        for _, op, rhs in [key for key in slots if key[0] == names[0]]:
            if all((name, op, rhs) in slots for name in names):
                at = [slots[name, op, rhs] for name in names]
                logits = np.insert(values[:, at], 0, 0.0, axis=1)[:, order]
                values[:, at] = logits[:, 1:] - logits[:, :1]
    return free_parameters(structure, values, user_starts=False)
