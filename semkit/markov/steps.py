"""The chain's steps as rows of ordinary strata, so that the usual terms give densities and derivatives.

The answers are the items on the stacked waves. The initial state is the membership of a mixture. A move is a
nominal response in the block of the state left, with a row for each state that it may arrive at.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index
from semkit.data.sample import Cases, Sample
from semkit.graph.table import Status
from semkit.lisrel.structure import Structure
from semkit.marginal.families import MEMBERSHIP, Family, line_owners
from semkit.marginal.likelihood.patterns import Patterns, patterns_of
from semkit.marginal.likelihood.plan import Variables, plan_of
from semkit.marginal.likelihood.strata import standards_of
from semkit.marginal.likelihood.sweep import Stratum
from semkit.markov.panel import Panel

ANSWERS = 0  # Their stratum


class Step(NamedTuple):
    stratum: int
    patterns: Index  # (D, n), each person's; (D, 1) if all persons have the same

    @property
    def is_move(self) -> bool:
        return len(self.patterns) > 1

    def among(self, persons: slice) -> Index:
        return self.patterns[:, persons] if self.patterns.shape[1] > 1 else self.patterns


def distinct_persons(cases: Cases, names: Sequence[str]) -> Patterns:
    as_they_are = Variables({}, dict.fromkeys(names, 0.0), {}, ())
    return patterns_of(cases, names, np.arange(cases.values.shape[1]), as_they_are, 1)


class Stacker(NamedTuple):
    """Turns any persons into the strata and steps of one model. `stacked` gives the variables' units."""

    structure: Structure
    families: Mapping[str, Family]
    stacked: Sample
    panel: Panel

    def __call__(self, persons: Patterns) -> tuple[tuple[Stratum, ...], tuple[Step, ...]]:
        panel, states = self.panel, len(self.structure.table.roles)
        items = {y: np.array([persons.responses[x] for x in columns]) for y, columns in panel.items.items()}
        stratum, at = self._stratum(items, persons)
        strata, answers = [stratum], [Step(ANSWERS, wave[None]) for wave in at]
        if states == 1:
            return tuple(strata), tuple(answers)
        stratum, at = self._stratum({MEMBERSHIP: np.zeros((1, 1))}, persons)
        steps, moves = [Step(len(strata), at), answers[0]], {}
        strata.append(stratum)
        # Without covariates all waves make one small table. With them, it would be mostly gaps.
        distinct = list(dict.fromkeys(panel.moves))
        for names in [[name] for name in distinct] if self._covariates(distinct) else [distinct]:
            owners, arrivals = np.divmod(np.arange(len(names) * states)[:, None], states)
            responses = {name: np.where(owners == i, arrivals, np.nan) for i, name in enumerate(names)}
            stratum, at = self._stratum(responses, persons)
            for name, own in zip(names, np.split(at, len(names)), strict=True):
                moves[name] = Step(len(strata), own)
            strata.append(stratum)
        for name, answer in zip(panel.moves, answers[1:], strict=True):
            steps += [moves[name], answer]
        return tuple(strata), tuple(steps)

    def _covariates(self, responses: Collection[str]) -> list[str]:
        """The covariates that have a free path to any of these variables."""
        owners = line_owners(self.families)
        paths = (row for row in self.structure.table.rows if row.op == "~" and row.status is Status.FREE)
        return list(dict.fromkeys(row.rhs for row in paths if owners.get(row.lhs, row.lhs) in responses))

    def _stratum(self, responses: Mapping[str, Array], persons: Patterns) -> tuple[Stratum, Index]:
        """Stack responses (r, n or 1) with each person's covariates. Also return each row's pattern."""
        covariates = self._covariates(responses)
        columns = np.array(
            np.broadcast_arrays(*responses.values(), *(persons.responses[x] for x in covariates))
        )
        _, repeats, count = columns.shape
        weights = persons.weights if count > 1 else persons.weights.sum(keepdims=True)
        names, states = [*responses, *covariates], len(self.structure.table.roles)
        cases = Cases(columns.reshape(len(names), -1), np.zeros(len(names)), np.tile(weights, repeats))
        units = standards_of(self.stacked, 0)
        variables = Variables(
            {y: self.families[y] for y in responses if y in self.families},
            {y: units[y].origin for y in responses if y not in self.families},
            {x: units[x] for x in covariates},
            [y for y, values in responses.items() if np.isnan(values).any()],
        )
        patterns = patterns_of(cases, names, np.arange(repeats * count), variables, states)
        plan = plan_of(self.structure, slice(0, states), variables)
        return Stratum(0, slice(0, states), plan, patterns), patterns.of_rows.reshape(repeats, count)
