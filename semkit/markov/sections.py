"""A latent Markov model's summary: shares and moves, the states side by side, and the covariates' logits."""

from collections.abc import Iterator

from semkit.algebra.dense import Array
from semkit.inference.delta import Estimates
from semkit.marginal.analysis import MarginalAnalysis
from semkit.marginal.families import MEMBERSHIP, category_name
from semkit.markov.panel import Panel
from semkit.messages import Section
from semkit.mixture.sections import LEVEL, item_section, logit_section, profile_sections, shown_rows
from semkit.results.formats import rounded


def chain_sections(panel: Panel, wave_shares: Array, transitions: Estimates) -> Iterator[Section]:
    """The shares are (T, C), and the transitions (T - 1, C, C) or, if stationary, (1, C, C)."""
    states = range(1, wave_shares.shape[1] + 1)
    by_wave = [(f"Wave {t + 1}", *map(rounded, shares)) for t, shares in enumerate(wave_shares)]
    yield Section("Shares of the states", by_wave, [f"State {k}" for k in states])
    for t, table in enumerate(zip(*transitions, strict=True)):
        title = "Transition probabilities" + panel.when(t)
        title += ", at the covariates' means" * bool(panel.on_transitions)
        moves = [
            (f"From state {k}", *map(_with_error, shares, errors, strict=True))
            for k, shares, errors in zip(states, *table, strict=True)
        ]
        yield Section(title, moves, [f"To state {k}" for k in states])


def _with_error(share: float, error: float) -> str:
    return rounded(share) + f" ({rounded(error)})" * bool(error >= 0)


def state_sections(analysis: MarginalAnalysis, panel: Panel) -> Iterator[Section]:
    states, rows = range(len(analysis.table.roles)), shown_rows(analysis)[0]
    header, categorical = [f"State {k + 1}" for k in states], analysis.sample.categories
    if categorical:
        yield item_section(analysis, header)._replace(paragraphs=())
    numeric = [(r, x) for r, x in rows if r.lhs in panel.items and r.lhs not in categorical and r.op != "~"]
    yield from profile_sections(analysis, numeric, header)
    rows.sort(key=lambda each: each[0].op != "~1")
    for variable in (name for name, covariates in panel.chained.items() if covariates and len(states) > 1):
        is_move = variable != MEMBERSHIP
        terms = [
            (f"From state {i + 1} to {k + 1}" if is_move else f"State {k + 1}", r.rhs or "(intercept)", x)
            for i in (states if is_move else [0])
            for k in states[1:]
            for r, x in rows
            if r.block == i and r.lhs == category_name(variable, str(k + 1)) and r.op in ("~", "~1")
        ]
        title = "Initial state, as logits against state 1"
        if is_move:
            when = panel.when(panel.moves.index(variable))
            title = f"Transitions{when}, as logits against arriving in state 1"
        yield logit_section(title, terms, LEVEL)
