"""What a latent Markov model can free: covariances of normal items, and the covariates' other paths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from semkit.algebra.dense import Array, Index
from semkit.data.sample import Cases
from semkit.inference.candidates import cell_of
from semkit.lisrel.structure import Structure
from semkit.markov.objective import MarkovObjective, MarkovPoint
from semkit.markov.simulation import drawn_persons
from semkit.mixture.candidates import ClassCandidates
from semkit.syntax.statements import Key


@dataclass(frozen=True, eq=False)
class StateCandidates(ClassCandidates):
    point: MarkovPoint

    def objective_on(self, structure: Structure, cases: Sequence[Cases]) -> MarkovObjective:
        fitted = self.point.objective
        freer = replace(fitted, structure=structure, stacker=fitted.stacker._replace(structure=structure))
        return freer.on_rows(cases[0])

    def draw(self, group: int, rows: Index, generator: np.random.Generator) -> dict[str, Array]:
        fitted = self.point.objective
        return drawn_persons(fitted, self.point.theta, fitted.persons.of_rows[rows], generator)

    def objection(self, key: Key, block: int) -> str | None:
        _, op, source = cell_of(key)
        if op == "~" and source not in self.table.roles[block].covariates:
            return "In a latent Markov model only covariates are predictors. Remove it."
        return super().objection(key, block)
