"""The analysis of a latent Markov model: that of a mixture whose rows are persons at waves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, cast

import numpy as np
import pandas as pd
from scipy import special

from semkit.algebra.dense import Array, Mask, any_along
from semkit.data.coding import Codebook, CodedRows
from semkit.data.sample import Cases, Sample
from semkit.errors import ModelError, OptionError
from semkit.inference.delta import Estimates
from semkit.inference.row_residuals import CONVERGED
from semkit.inference.scoring import Request, Scores
from semkit.marginal.families import MEMBERSHIP, line_owners
from semkit.marginal.sample import require_counts
from semkit.marginal.solving.refit import continued, with_own_moments
from semkit.markov.candidates import StateCandidates
from semkit.markov.model import ChainRows, FittedChain
from semkit.markov.objective import MarkovPoint
from semkit.markov.panel import Panel
from semkit.markov.prediction import predicted, prediction_names
from semkit.markov.probabilities import covariate_values, state_probabilities
from semkit.markov.search import MarkovSearch
from semkit.markov.sections import chain_sections, state_sections
from semkit.markov.simulation import drawn_persons, redrawn
from semkit.markov.write_up import state_sentences
from semkit.messages import Problem, Section, WriteUp, listing
from semkit.mixture.analysis import MixtureAnalysis
from semkit.mixture.bivariate import residual_table
from semkit.mixture.pattern_test import PatternModel, pattern_sections
from semkit.mixture.replay import Replay
from semkit.mixture.sections import search_rows

_NEVER = 1e-2  # Persons, below which a start or a move has a probability of 0


@dataclass(frozen=True, eq=False)
class MarkovAnalysis(MixtureAnalysis):
    panel: Panel
    origin: Array  # The point that the search began from

    why_no_moments = "a latent Markov model has a set for each state"
    moments_note = "within a state"
    noun = "State"

    @property
    def _point(self) -> MarkovPoint:
        return cast(MarkovPoint, self.solution.point)

    @cached_property
    def _posterior(self) -> Array:
        return self._point.posterior()

    @cached_property
    def _classified(self) -> tuple[Array, Array]:
        weights = np.tile(self._point.objective.persons.weights, self.panel.waves)
        return np.hstack(list(self._posterior)), weights

    @property
    def wave_shares(self) -> Array:
        """The mean posterior probabilities, (T, C)."""
        return np.asarray(np.average(self._posterior, -1, self._point.objective.persons.weights))

    @property
    def item_sample(self) -> Sample:
        """The items' moments over all waves."""
        return self._point.objective.stacker.stacked

    @property
    def means_need_covariates(self) -> bool:
        return False  # They act on the chain alone.

    @property
    def pattern_model(self) -> PatternModel:
        def logliks(cases: Cases | None) -> Array:
            point = self._point
            return (point if cases is None else point.objective.on_rows(cases)(point.theta)).row_logliks()

        return PatternModel(self.codebook.categories, logliks)

    def bivariate_residuals(self) -> pd.DataFrame:
        """Of two items at the same wave, with all waves pooled."""
        return residual_table(self._point, self._point.expected_answers(), list(self.panel.items))

    @property
    def fitted_model(self) -> FittedChain:
        return FittedChain(self._point, self.frozen)

    def row_model(self) -> ChainRows:
        return ChainRows(self.fitted_model, CONVERGED)

    def candidates(self) -> StateCandidates:
        return StateCandidates(self.solution.structure, self.fitted_model, self.solution.edges)

    def replay(self) -> Replay:
        objective = self._point.objective
        draw = partial(redrawn, objective, self._point.theta, self.sample.cases[0])
        return Replay(draw, objective.on_rows, self.origin, MarkovSearch)

    def refit(self, sample: Sample) -> Self:
        origin = self._point.objective.on_rows(sample.cases[0])(self.origin)
        setting = replace(self.setting, sample=with_own_moments(sample))
        return replace(
            self, setting=setting, solution=continued(self.solution, origin, self.options.max_iter)
        )

    def simulate(self, sizes: Sequence[int], generator: np.random.Generator) -> pd.DataFrame:
        """Covariates are drawn from the fitted persons."""
        objective, weights = self._point.objective, self._point.objective.persons.weights
        like = generator.choice(len(weights), sizes[0], p=weights / weights.sum())
        frame = pd.DataFrame(drawn_persons(objective, self._point.theta, like, generator))
        linked = (x for y, columns in self.panel.items.items() if y in self.families for x in columns)
        frame = frame.astype(dict.fromkeys(linked, int))
        for x, labels in self.codebook.categories.items():
            frame[x] = pd.Categorical.from_codes(frame[x], pd.Index([*labels]), ordered=True)
        return frame

    def require_paths(self) -> None:
        raise ModelError(
            "This is for path and factor models, and a latent Markov model is neither. See transitions(), "
            "state_shares(), item_probabilities(), posterior() and estimates()."
        )

    def initial(self, at: Mapping[str, float] | None = None) -> Estimates:
        """(C,)"""
        values = covariate_values(self, self.panel.on_initial, at)
        shares, errors = state_probabilities(self, MEMBERSHIP, values)
        return Estimates(shares[0], errors[0])

    def transitions(self, at: Mapping[str, float] | None = None) -> Estimates:
        """(T - 1, C, C), from row to column; (1, C, C) if stationary."""
        values = covariate_values(self, self.panel.on_transitions, at)
        tables = [state_probabilities(self, name, values) for name in dict.fromkeys(self.panel.moves)]
        return Estimates(*map(np.array, zip(*tables, strict=True)))

    def posterior_of(self, rows: CodedRows) -> Array:
        """Return (n, T, C) for any rows; NaN for one that lacks a covariate."""
        result = np.full((rows.values.shape[1], self.panel.waves, len(self.table.roles)), np.nan)
        for usable, point in self._points_for(rows):
            result[usable] = np.moveaxis(point.posterior(), -1, 0)[point.objective.persons.of_rows]
        return result

    @property
    def codebook(self) -> Codebook:
        return self.panel.codebook(self.sample)

    @property
    def final_variables(self) -> list[str]:
        return [columns[-1] for columns in self.panel.items.values()]

    def score_rows(self, rows: CodedRows, request: Request) -> Scores:
        """NaN as in posterior_of()."""
        if given := [name for name in request.outcomes if name in self.panel.covariates]:
            raise OptionError(f"The fit is conditional on {listing(given)}. Remove it from outcomes=.")
        names = prediction_names(self._point.objective.stacker, request.outcomes)
        result = np.full((2, rows.values.shape[1], len(names)), np.nan)
        for usable, point in self._points_for(rows):
            result[:, usable] = predicted(point, request.outcomes).mT
        return Scores(names, result[0], result[1])

    def paths_of(self, rows: CodedRows) -> Array:
        """Return the states (n, T) on the most probable paths, from 1; NaN as in posterior_of()."""
        result = np.full((rows.values.shape[1], self.panel.waves), np.nan)
        for usable, point in self._points_for(rows):
            result[usable] = 1 + point.paths().T[point.objective.persons.of_rows]
        return result

    def _points_for(self, rows: CodedRows) -> Iterator[tuple[Mask, MarkovPoint]]:
        """Yield which rows have all covariates, and the fit on those rows, if there are any."""
        names, panel = self.sample.variables, self.panel
        for item in (y for y in panel.items if y in self.families and not self.families[y].categories):
            for column in panel.items[item]:
                require_counts(column, rows.values[names.index(column)])
        if (usable := ~any_along(np.isnan(rows.values[len(panel.answers) :]), 0)).any():
            cases = Cases(rows.values[:, usable], np.zeros(len(names)))
            yield usable, self._point.objective.on_rows(cases)(self._point.theta)

    def _entropy(self) -> tuple[float, float]:
        """The classes of entropy and ICL are the paths. Given the data, the states are still a chain."""
        objective, total = self._point.objective, 0.0
        for persons, _, chances in self._point.smoothed():
            own = special.entr(chances[0]).sum((0, 1, 2))
            for step, (joint,) in zip(objective.steps, chances, strict=True):
                if step.is_move:
                    own += special.entr(joint).sum((0, 1)) - special.entr(joint.sum(1)).sum(0)
            total += float(own @ objective.persons.weights[persons])
        return total / objective.size, self.panel.waves * np.log(objective.classes)

    def _boundary_problems(self, runaways: Sequence[int]) -> Iterator[Problem]:
        """Name a start or a move that never happens by its states, and not by its logits."""
        rows, least = self.table.rows, _NEVER / self.sample.total
        variables = line_owners(self.families)
        found = {variables.get(rows[i].lhs) for i in runaways}
        never: dict[tuple[str | None, int], list[str]] = {}
        if MEMBERSHIP in found and (starts := np.flatnonzero(self.initial()[0] < least).tolist()):
            never[MEMBERSHIP, 0] = [f"starting in state {k + 1}" for k in starts]
        moves = list(dict.fromkeys(self.panel.moves))
        for t, i, j in np.argwhere(self.transitions()[0] < least).tolist() if found & {*moves} else ():
            move = f"staying in state {i + 1}" if i == j else f"moving from state {i + 1} to {j + 1}"
            never.setdefault((moves[t], i), []).append(
                move + f" at wave {t + 2}" * (not self.panel.stationary)
            )
        if never:
            yield Problem(
                "The probability has reached 0, and is held there, for "
                f"{listing((text for texts in never.values() for text in texts), most=30)}. Those logits "
                "count in npar, but their values and standard errors mean nothing.",
                False,
            )
        yield from super()._boundary_problems(
            [i for i in runaways if (variables.get(rows[i].lhs), rows[i].block) not in never]
        )

    def parameter_sections(self) -> list[Section]:
        return list(state_sections(self, self.panel)) if self.solution.converged else []

    def sections(self) -> Iterator[Section]:
        yield from pattern_sections(self, self.pattern_model)
        panel, states = self.panel, len(self.table.roles)
        rows = [
            ("States", str(states)),
            ("Waves", str(panel.waves)),
            ("Transitions", "equal over waves" if panel.stationary else "free by wave"),
            *(search_rows(self.tally, self.measures["entropy"]) if states > 1 else ()),
        ]
        yield Section("Latent Markov model", rows)
        if states > 1:
            yield from chain_sections(panel, self.wave_shares, self.transitions())

    def write_up(self) -> WriteUp:
        return WriteUp(list(state_sentences(self, self.panel, self.tally)))
