"""Answers drawn from a fitted chain."""

import numpy as np

from semkit.algebra.dense import Array, Index
from semkit.data.sample import Cases
from semkit.marginal.fitted.frozen import Frozen
from semkit.marginal.fitted.simulation import drawn_given
from semkit.markov.objective import MarkovObjective
from semkit.markov.steps import ANSWERS


def drawn_persons(
    objective: MarkovObjective, theta: Array, like: Index, generator: np.random.Generator
) -> dict[str, Array]:
    """Return every column's values or codes, (n,), for persons with the covariates of these fitted ones."""
    point, stacker, panel = objective(theta), objective.stacker, objective.stacker.panel
    states = np.zeros((panel.waves, len(like)), dtype=np.intp)
    pairs = zip(objective.steps, point.step_values(slice(None)), strict=True)
    for t, values in enumerate(values[0] for step, values in pairs if step.stratum != ANSWERS):
        by_person = np.broadcast_to(values, (*values.shape[:2], len(objective.persons.weights)))
        chances = by_person[states[t - 1], :, like] if t else by_person[:, 0, like].T
        states[t] = generator.multinomial(1, chances / chances.sum(1, keepdims=True)).argmax(1)
    families = {y: family for y, family in stacker.families.items() if y in panel.items}
    items, slots = {y: np.empty(states.shape) for y in panel.items}, point.state.values
    for state in np.unique(states):
        # With this state's values in every block, and no membership, the model is that of one wave in it.
        model = Frozen(objective.structure, slots[[state] * len(slots)], families, stacker.stacked)
        drawn = drawn_given(model, 0, {}, int((states == state).sum()), generator)
        for y, values in items.items():
            values[states == state] = drawn[y]
    answers = {x: wave for y in items for x, wave in zip(panel.items[y], items[y], strict=True)}
    return answers | {x: objective.persons.responses[x][like] for x in panel.covariates}


def redrawn(
    objective: MarkovObjective, theta: Array, cases: Cases, generator: np.random.Generator
) -> dict[str, Array]:
    """New answers for the fitted persons, who keep their covariates and their gaps."""
    rows = cases.copies()
    drawn = drawn_persons(objective, theta, objective.persons.of_rows[rows], generator)
    gaps = np.isnan(cases.values[:, rows])
    return {x: np.where(gap, np.nan, own) for (x, own), gap in zip(drawn.items(), gaps, strict=True)}
