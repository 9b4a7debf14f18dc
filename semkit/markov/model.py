"""A fitted chain on other persons, and the moments that it implies among all waves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from semkit.algebra.dense import Array, Index, outer
from semkit.data.sample import Cases
from semkit.lisrel.structure import Structure
from semkit.marginal.families import Family
from semkit.marginal.fitted.model import FittedModel
from semkit.marginal.fitted.row_moments import LinkedRows, features_of, given_axes
from semkit.markov.objective import MarkovObjective, MarkovPoint
from semkit.markov.simulation import drawn_persons
from semkit.markov.steps import ANSWERS


@dataclass(frozen=True, eq=False)
class FittedChain(FittedModel):
    point: MarkovPoint

    def objective_on(self, structure: Structure, cases: Sequence[Cases]) -> MarkovObjective:
        fitted = self.point.objective
        freer = replace(fitted, structure=structure, stacker=fitted.stacker._replace(structure=structure))
        return freer.on_rows(cases[0])

    def draw(self, group: int, rows: Index, generator: np.random.Generator) -> Mapping[str, Array]:
        fitted = self.point.objective
        return drawn_persons(fitted, self.point.theta, fitted.persons.of_rows[rows], generator)


@dataclass(frozen=True, eq=False)
class ChainRows(LinkedRows):
    model: FittedChain

    @cached_property
    def _families(self) -> Mapping[str, Family]:
        families, items = self.model.frozen.families, self.model.point.objective.stacker.panel.items
        return {column: families[y] for y, columns in items.items() if y in families for column in columns}

    def _implied(self, group: int, cases: Cases) -> tuple[Array, Array]:
        """Given their states the waves are independent, so two are related as the states are."""
        point = self.model.objective_on(self.model.frozen.structure, [cases])(self.model.point.theta)
        objective, panel = point.objective, point.objective.stacker.panel
        one_wave = given_axes(
            point.state,
            slice(None),
            objective.strata[ANSWERS].plan,
            point.reduced[ANSWERS],
            features_of(panel.items, self.model.frozen.families),
            np.zeros((0, 1)),
            np.zeros((0, 1)),
        )
        means, within = one_wave.means[0, :, :, 0], one_wave.within(np.ones((1, objective.classes, 1)))[0]
        pairs = zip(objective.steps, point.step_values(slice(None)), strict=True)
        steps = [np.moveaxis(values[0], -1, 0) for step, values in pairs if step.stratum != ANSWERS]
        initial, *moves = steps or [np.ones((1, 1, 1))] * panel.waves
        shares = list(accumulate(moves, np.matmul, initial=initial.mT))  # (n or 1, 1, C) at each wave
        count, size = max(map(len, shares)), means.shape[1]
        products = np.zeros((count, panel.waves, size, panel.waves, size))
        for t, share in enumerate(shares):
            products[:, t, :, t] = np.tensordot(share[:, 0], within + outer(means), 1)
            for u, onward in enumerate(accumulate(moves[t:], np.matmul), t + 1):
                products[:, t, :, u] = (means.T * share) @ onward @ means
                products[:, u, :, t] = products[:, t, :, u].mT
        mean = np.hstack([np.broadcast_to(share[:, 0] @ means, (count, size)) for share in shares])
        cov = products.reshape(count, *2 * mean.shape[1:]) - outer(mean)
        by_wave = [
            name
            for t in range(panel.waves)
            for name in features_of([columns[t] for columns in panel.items.values()], self._families)
        ]
        order = [by_wave.index(name) for name in self._modelled(group)]
        rows = objective.persons.of_rows if count > 1 else slice(None)
        return mean[:, order][rows], cov[:, order][..., order][rows]
