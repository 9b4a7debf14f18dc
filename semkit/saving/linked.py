"""The seams of the families with links: marginal ML, mixtures and latent Markov models."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from semkit.algebra.dense import Array, diagonal
from semkit.data.sample import Cases
from semkit.errors import DataError
from semkit.estimation.setting import Setting
from semkit.marginal.analysis import MarginalAnalysis
from semkit.marginal.families import Family, Nominal
from semkit.marginal.fitted.standardize import NodeMoments
from semkit.marginal.likelihood.integration import Fineness
from semkit.marginal.likelihood.objective import MarginalObjective
from semkit.marginal.likelihood.strata import strata_of
from semkit.marginal.likelihood.sweep import Stratum
from semkit.marginal.model import families_of
from semkit.marginal.solving.search import MarginalSolution
from semkit.markov.analysis import MarkovAnalysis
from semkit.markov.objective import MarkovObjective
from semkit.markov.panel import Panel
from semkit.markov.steps import Stacker, distinct_persons
from semkit.mixture.analysis import MixtureAnalysis
from semkit.mixture.search import Tally
from semkit.saving.absent import absent
from semkit.saving.stored import Outcome, Record, Stored
from semkit.saving.values import Part, numbers, read_numbers


@dataclass(frozen=True, eq=False)
class StoredMarginal(Stored, MarginalAnalysis):
    @classmethod
    def describe(cls, analysis: MarginalAnalysis) -> Part:
        observed, fineness = dict(analysis.options.family), analysis.solution.objective.fineness
        return {
            "latent_categories": {x: f.categories for x, f in analysis.families.items() if x not in observed},
            "integration": {"refinements": fineness.level, "points": fineness.points},
            "covariate_moments": [
                [[names, numbers(mean)] for names, mean in known.items()]
                for known in analysis.node_moments.higher
            ],
        }

    @classmethod
    def restore(cls, setting: Setting, outcome: Outcome, record: Record) -> Self:
        families = _families(setting, record.own)
        return cls.of(setting, _solution(setting, outcome, families, record.own), record, families=families)

    @cached_property
    def node_moments(self) -> NodeMoments:
        saved = self.record.own["covariate_moments"]
        higher = [{tuple(names): float(mean) for names, mean in known} for known in saved]
        return NodeMoments(self.state, self.sample, self.families, higher)


@dataclass(frozen=True, eq=False)
class StoredMixture(StoredMarginal, MixtureAnalysis):
    @classmethod
    def describe(cls, analysis: Any) -> Part:
        for number, rows in enumerate(analysis.assignments.sum(0).tolist(), start=1):
            if 0.5 <= rows < 2.5:
                raise DataError(
                    f"The fit cannot be saved: class {number} holds only {rows:.1f} rows, which its "
                    "estimates would give away. Take fewer classes."
                )
        starts, logliks, spikes = analysis.tally
        return super().describe(analysis) | {
            "assignments": numbers(analysis.assignments),
            "search": {"starts": int(starts), "maxima": numbers(logliks), "spikes": int(spikes)},
        }

    @classmethod
    def restore(cls, setting: Setting, outcome: Outcome, record: Record) -> Self:
        families = _families(setting, record.own)
        solution = _solution(setting, outcome, families, record.own)
        return cls.of(setting, solution, record, families=families, tally=_tally(record.own))

    @cached_property
    def assignments(self) -> Array:
        return read_numbers(self.record.own["assignments"])


@dataclass(frozen=True, eq=False)
class StoredMarkov(StoredMixture, MarkovAnalysis):
    @classmethod
    def describe(cls, analysis: Any) -> Part:
        stacked = analysis.solution.objective.stacker.stacked
        moments = numbers(np.column_stack([stacked.mean[0], diagonal(stacked.cov)[0]]))
        return super().describe(analysis) | {
            "panel": analysis.panel._asdict(),
            "over_waves": dict(zip(stacked.variables, moments, strict=True)),
            "wave_shares": numbers(analysis.wave_shares),
        }

    @classmethod
    def restore(cls, setting: Setting, outcome: Outcome, record: Record) -> Self:
        own, names, structure = record.own, setting.sample.variables, outcome.state.structure
        saved, families = own["panel"], _families(setting, own)
        items = {item: tuple(columns) for item, columns in saved["items"].items()}
        panel = Panel(items, tuple(saved["on_initial"]), tuple(saved["on_transitions"]), saved["stationary"])
        mean, variance = read_numbers(list(own["over_waves"].values())).T
        stacked = replace(
            setting.sample, variables=tuple(own["over_waves"]), mean=mean[None], cov=np.diag(variance)[None]
        )
        stacker = Stacker(structure, families, stacked, panel)
        strata = _emptied(stacker(distinct_persons(_blank_row(len(names)), names))[0])
        objective = MarkovObjective(
            structure, strata, absent(), _fineness(own), stacker=stacker, persons=absent(), steps=absent()
        )
        solution = _at(objective, outcome)
        return cls.of(setting, solution, record, families=families, tally=_tally(own), panel=panel)

    @property
    def wave_shares(self) -> Array:
        return read_numbers(self.record.own["wave_shares"])


def _families(setting: Setting, own: Part) -> dict[str, Family]:
    latent = {name: Nominal.numbered(count) for name, count in own["latent_categories"].items()}
    return families_of(setting.options, setting.sample.categories) | latent


def _solution(
    setting: Setting, outcome: Outcome, families: Mapping[str, Family], own: Part
) -> MarginalSolution:
    sample, structure = setting.sample, outcome.state.structure
    strata = strata_of(structure, families, sample, [_blank_row(len(sample.variables))] * len(sample.nobs))
    return _at(MarginalObjective(structure, _emptied(strata), absent(), _fineness(own)), outcome)


def _at(objective: MarginalObjective, outcome: Outcome) -> MarginalSolution:
    point, unknown = objective(outcome.state.theta), absent()
    return MarginalSolution(
        objective, point, **outcome.solution_fields(), check=unknown, edges=unknown, runaways=unknown
    )


def _blank_row(variables: int) -> Cases:
    """Any complete row gives a stratum the plan that items and probabilities are read from."""
    return Cases(np.zeros((variables, 1)), np.zeros(variables))


def _emptied(strata: Iterable[Stratum]) -> tuple[Stratum, ...]:
    return tuple(replace(each, patterns=absent(classes=each.patterns.classes)) for each in strata)


def _fineness(own: Part) -> Fineness:
    return Fineness(own["integration"]["refinements"], own["integration"]["points"])


def _tally(own: Part) -> Tally:
    search = own["search"]
    return Tally(search["starts"], tuple(map(float, search["maxima"])), search["spikes"])
