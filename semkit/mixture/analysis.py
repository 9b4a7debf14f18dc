"""The analysis of a mixture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import special

from semkit.algebra.dense import Array, where_true
from semkit.data.coding import CodedRows
from semkit.data.sample import Cases, Sample
from semkit.graph.table import Parameter
from semkit.inference.admissibility import solution_problems
from semkit.marginal.analysis import MarginalAnalysis
from semkit.marginal.families import line_owners
from semkit.marginal.likelihood.strata import mediators, strata_of
from semkit.marginal.problems import edge_problems, integration_problems
from semkit.messages import Problem, Section, WriteUp, counted, listing
from semkit.mixture.bivariate import bivariate_residuals
from semkit.mixture.blocks import is_membership
from semkit.mixture.candidates import ClassCandidates
from semkit.mixture.classes import posteriors, weighted_posterior
from semkit.mixture.pattern_test import PatternModel, pattern_measures, pattern_sections
from semkit.mixture.replay import Replay
from semkit.mixture.search import Tally
from semkit.mixture.sections import class_sections, search_rows, size_section
from semkit.mixture.structure import membership_predictors
from semkit.mixture.write_up import class_sentences

# A class's expected rows
_EMPTY = 0.5
_SMALL = 5.0


def _is_level(row: Parameter) -> bool:
    return row.op in ("~1", "|") and not is_membership(row.lhs)


@dataclass(frozen=True, eq=False)
class MixtureAnalysis(MarginalAnalysis):
    tally: Tally

    why_no_moments = "a mixture has a set for each class"
    moments_note = "within a class"
    noun: ClassVar[str] = "Class"

    @cached_property
    def _classified(self) -> tuple[Array, Array]:
        """The posterior (C, n) of the fitted patterns, and their weights (n,)."""
        return weighted_posterior(self.solution.point)

    @cached_property
    def assignments(self) -> Array:
        """The expected number in each class (columns), by the most probable class (rows), (C, C)."""
        shares, weights = self._classified
        return np.asarray((shares.argmax(0) == np.arange(len(shares))[:, None]) * weights @ shares.T)

    @property
    def shares(self) -> Array:
        """The mean posterior probabilities, (C,)."""
        return np.asarray(self.assignments.sum(0) / self.assignments.sum())

    @property
    def item_sample(self) -> Sample:
        """The sample whose variables are the indicators of the classes."""
        return self.sample

    @property
    def means_need_covariates(self) -> bool:
        """Whether an indicator's mean in a class may depend on how the class's covariates are distributed."""
        return bool(self.table.roles[0].covariates or membership_predictors(self.table))

    @property
    def pattern_model(self) -> PatternModel:
        return PatternModel.of(self)

    def bivariate_residuals(self) -> pd.DataFrame:
        return bivariate_residuals(self)

    def candidates(self) -> ClassCandidates:
        return ClassCandidates(self.solution.structure, self.fitted_model, self.solution.edges)

    def replay(self) -> Replay:
        return Replay.of(self)

    def _entropy(self) -> tuple[float, float]:
        """Return the mean entropy of a row's posterior, and the most that it could be."""
        shares, weights = self._classified
        return float(np.average(special.entr(shares).sum(0), weights=weights)), np.log(len(shares))

    def fit_measures(self) -> dict[str, float]:
        entropy, most = self._entropy()
        measures = super().fit_measures() | pattern_measures(self, self.pattern_model)
        icl = measures["bic"] + 2 * entropy * self.sample.total
        return measures | {"entropy": 1 - entropy / most if most else np.nan, "icl": icl}

    def posterior_of(self, rows: CodedRows) -> Array:
        """Return (n, C) for any rows; NaN for one that lacks a value which the model is conditional on."""
        structure, roles, names = self.solution.structure, self.table.roles[0], self.sample.variables
        needed = [*roles.covariates, *(name for name in mediators(roles) if name in roles.linked)]
        usable = np.flatnonzero(~np.isnan(rows.values[[names.index(name) for name in needed]]).any(0))
        result = np.full((rows.values.shape[1], len(self.table.roles)), np.nan)
        if len(usable):
            values = rows.values if len(usable) == len(result) else rows.values[:, usable]
            cases = Cases(values, np.zeros(len(names)))
            strata = strata_of(structure, self.families, self.sample, [cases])
            objective = replace(self.solution.objective, strata=strata, rules=None)
            for stratum, shares in zip(strata, posteriors(objective(self.solution.point.theta)), strict=True):
                result[usable[stratum.patterns.rows]] = shares[0].T[stratum.patterns.of_rows]
        return result

    def solution_problems(self) -> Iterator[Problem]:
        yield from self._class_problems()
        yield from solution_problems(self.solution)
        yield from edge_problems(self.solution)
        yield from self._boundary_problems(self.solution.runaways)
        yield from integration_problems(self.solution)

    @property
    def runaways(self) -> list[int]:
        """Probabilities of 0 and 1 are common in a mixture, and do no harm."""
        return [i for i in self.solution.runaways if not _is_level(self.table.rows[i])]

    def _class_problems(self) -> Iterator[Problem]:
        sizes, tally = self.assignments.sum(0), self.tally
        if empty := where_true(sizes < _EMPTY):
            yield Problem(
                f"Class {listing(i + 1 for i in empty)} is empty, so its parameters mean nothing. Take "
                "fewer classes."
            )
        for i in where_true((sizes >= _EMPTY) & (sizes < _SMALL)):
            yield Problem(
                f"Class {i + 1} holds only {sizes[i]:.1f} rows. It may describe outliers; try fewer classes."
            )
        if len(sizes) > 1 and tally.reached < 2:
            yield Problem(
                f"The best log-likelihood was reached only once in {counted(tally.starts, 'start')}, so a "
                f"higher one may exist. Pass starts={max(4 * tally.starts, 100)}, or take fewer classes."
            )

    def _boundary_problems(self, runaways: Sequence[int]) -> Iterator[Problem]:
        """In a mixture, probabilities of 0 and 1 are common and do no harm. Infinite slopes do."""
        table, empty = self.table, set(where_true(self.assignments.sum(0) < _EMPTY))
        rows = [i for i in runaways if table.rows[i].block not in empty]
        variables = line_owners(self.families)
        levels = [i for i in rows if _is_level(table.rows[i])]
        held = (table.rows[i] for i in levels)
        if names := dict.fromkeys(variables.get(row.lhs, row.lhs) + table.where(row.block) for row in held):
            yield Problem(
                "A probability or a rate has reached 0 or 1, and is held there, for "
                f"{listing(names, most=30)}. Those parameters count in npar, but have no standard errors.",
                False,
            )
        if not empty and (others := [table.name(i) for i in rows if i not in levels]):
            yield Problem(
                "These parameters run away to infinity, so their values are no estimates: "
                f"{listing(others)}. Some class or response is predicted perfectly. Remove or bound them."
            )

    def sections(self) -> Iterator[Section]:
        yield from pattern_sections(self, self.pattern_model)
        if len(self.shares) > 1:
            yield Section("Mixture", list(search_rows(self.tally, self.measures["entropy"])))
            yield size_section(self.shares, self.assignments, self.sample.total)
        yield from super().sections()

    def parameter_sections(self) -> list[Section]:
        return list(class_sections(self)) if self.solution.converged else []

    def write_up(self) -> WriteUp:
        if len(self.shares) < 2 or not self.solution.converged:
            return super().write_up()
        return WriteUp([*class_sentences(self, self.shares, self.tally), *self.link_sentences()])
