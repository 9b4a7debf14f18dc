"""The analysis of a model fitted by marginal maximum likelihood."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from semkit.data.coding import CodedRows
from semkit.data.sample import Sample
from semkit.inference.admissibility import solution_problems
from semkit.inference.analysis import Analysis
from semkit.inference.measures import likelihood_measures
from semkit.inference.scoring import Request, Scores
from semkit.item_response.sections import limited_test_section
from semkit.lisrel.moments import Moments
from semkit.marginal.families import (
    Cumulative,
    Family,
    Guessing,
    NegativeBinomial,
    Nominal,
    PartialCredit,
    Poisson,
)
from semkit.marginal.frozen import Frozen
from semkit.marginal.problems import edge_problems, integration_problems, runaway_problems
from semkit.marginal.refit import refitted, with_own_moments
from semkit.marginal.scores import linked_scores
from semkit.marginal.search import MarginalSolution
from semkit.marginal.simulation import simulated
from semkit.marginal.standardize import LinkStandardizer, NodeMoments
from semkit.messages import Problem, Section, WriteUp, listing

_MODELS: dict[type, str] = {
    Cumulative: "cumulative {link} model",
    Guessing: "{link} model with a guessing probability",
    PartialCredit: "generalized partial credit model",
    Nominal: "nominal response model",
    Poisson: "Poisson model with a log link",
    NegativeBinomial: "negative binomial model with a log link",
}


@dataclass(frozen=True, eq=False)
class MarginalAnalysis(Analysis):
    solution: MarginalSolution
    families: Mapping[str, Family]  # Of the linked variables

    why_no_moments = "marginal ML fits the rows themselves"

    def fit_measures(self) -> dict[str, float]:
        return likelihood_measures(self.solution.check.loglik, self.sandwich, self.sample.total)

    def solution_problems(self) -> Iterator[Problem]:
        yield from solution_problems(self.solution)
        yield from edge_problems(self.solution)
        yield from runaway_problems(self.solution)
        yield from integration_problems(self.solution)

    @cached_property
    def node_moments(self) -> NodeMoments:
        return NodeMoments(self.state, self.sample, self.families)

    @cached_property
    def standardizer(self) -> LinkStandardizer:
        return LinkStandardizer(self.state, self.sample, self.node_moments)

    def implied(self) -> Moments:
        return self.node_moments.observed()

    @cached_property
    def frozen(self) -> Frozen:
        return Frozen(self.state.structure, self.state.values, self.families, self.sample)

    def score_rows(self, rows: CodedRows, request: Request) -> Scores:
        return linked_scores(self.frozen, rows, request)

    def refit(self, sample: Sample) -> Self:
        draw = with_own_moments(sample)
        solution = refitted(self.solution, self.families, draw, self.options.max_iter)
        return replace(self, setting=replace(self.setting, sample=draw), solution=solution)

    def simulate(self, sizes: Sequence[int], generator: np.random.Generator) -> pd.DataFrame:
        return simulated(self.frozen, sizes, self.options.group or "group", generator)

    def sections(self) -> Iterator[Section]:
        yield from limited_test_section(self)
        yield from self.integration_section()

    def write_up(self) -> WriteUp:
        variables: dict[str, list[str]] = {}
        for name, family in self.families.items():
            variables.setdefault(_MODELS[type(family)].format(link=self.options.link), []).append(name)
        sentences = [f"A {model} was used for {listing(names)}." for model, names in variables.items()]
        for section in self.integration_section():
            facts = {row[0]: row[1] for row in section.rows}
            sentences.append(
                f"The likelihood was integrated numerically over {facts['Over']} ({facts['Rule']} rule, "
                f"up to {facts['Points on an axis']} points on an axis)."
            )
        return WriteUp(sentences)

    def integration_section(self) -> Iterator[Section]:
        objective, check = self.solution.objective, self.solution.check
        if objective.depth:
            stratum, rule = max(
                zip(objective.strata, self.solution.point.rules, strict=True), key=lambda x: x[0].plan.depth
            )
            rows = [
                ("Over", listing(stratum.plan.axes)),
                ("Dimensions at a time", str(objective.depth)),
                ("Rule", "grid" if rule.is_shared else "adaptive Gauss-Hermite"),
                ("Points on an axis", str(max(len(points.at) for points in rule.points))),
                ("A finer rule changes the log-likelihood by", f"{abs(check.change):.3f}"),
                ("  and estimates, in standard errors, by", f"{check.shift:.3f}"),
            ]
            yield Section("Integration", rows)
