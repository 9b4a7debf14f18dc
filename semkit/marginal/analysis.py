"""The analysis of a model fitted by marginal maximum likelihood."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array
from semkit.data.coding import CodedRows
from semkit.data.sample import Sample
from semkit.errors import ModelError
from semkit.estimation.objective import ModelPoint, Objective
from semkit.graph.table import ParameterTable
from semkit.inference.admissibility import solution_problems
from semkit.inference.analysis import Analysis
from semkit.inference.covariance import Sandwich
from semkit.inference.measures import likelihood_measures
from semkit.inference.row_residuals import CONVERGED
from semkit.inference.scoring import Request, Scores
from semkit.item_response.sections import limited_test_section
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import compile_model
from semkit.marginal.candidates import COMPARE, LinkedCandidates
from semkit.marginal.families import (
    Cumulative,
    Family,
    Guessing,
    NegativeBinomial,
    Nominal,
    PartialCredit,
    Poisson,
)
from semkit.marginal.fitted.frozen import Frozen
from semkit.marginal.fitted.model import FittedModel
from semkit.marginal.fitted.row_moments import LinkedRows
from semkit.marginal.fitted.scores import linked_scores
from semkit.marginal.fitted.simulation import simulated
from semkit.marginal.fitted.standardize import LinkStandardizer, NodeMoments
from semkit.marginal.likelihood.objective import MarginalObjective, MarginalPoint
from semkit.marginal.problems import edge_problems, integration_problems, runaway_problems
from semkit.marginal.solving.refit import refitted, with_own_moments
from semkit.marginal.solving.search import MarginalSolution
from semkit.messages import Problem, Section, WriteUp, listing

_MODELS: dict[type, str] = {
    Cumulative: "cumulative {link} model",
    Guessing: "{link} model with a guessing probability",
    PartialCredit: "generalized partial credit model",
    Nominal: "nominal response model",
    Poisson: "Poisson model with a log link",
    NegativeBinomial: "negative binomial model with a log link",
}


class _Integration(NamedTuple):
    axes: str
    rule: str
    points: int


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

    @property
    def is_proper(self) -> bool:
        is_steepest = any(edge.kind == "slope" for _, edge in self.solution.edges)
        return super().is_proper and not (self.runaways or is_steepest)

    @property
    def runaways(self) -> Sequence[int]:
        """The table's rows whose best values are infinite, where that is a fault."""
        return self.solution.runaways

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

    @property
    def fitted_model(self) -> FittedModel:
        return FittedModel(self.solution.point, self.frozen)

    def row_model(self) -> LinkedRows:
        return LinkedRows(self.fitted_model, max(self.solution.check.shift, CONVERGED))

    def candidates(self) -> LinkedCandidates:
        return LinkedCandidates(self.solution.structure, self.fitted_model, self.solution.edges)

    def objective_of(self, table: ParameterTable) -> MarginalObjective:
        fitted = self.solution.objective
        structure = compile_model(table, fitted.structure.layout.observed, fitted.joint)
        return self.fitted_model.objective_on(structure, self.sample.cases)

    def sandwich_in(self, objective: Objective[ModelPoint], theta: Array) -> Sandwich:
        parts = super().sandwich_in(objective, theta)
        point = cast(MarginalPoint, parts.solution.point)
        for stratum, reduced in zip(point.objective.strata, point.reduced, strict=True):
            formula, pivots = stratum.plan.formula, reduced.flat[:, stratum.plan.places.pivots]
            on_axes = reduced.structural[:, list(formula.axes), formula.first_axis :][
                ..., : len(formula.axes)
            ]
            if not (pivots > 1e-10 * (on_axes**2).sum(-1)).all():
                raise ModelError(
                    f"That needs an integral over {listing(stratum.plan.axes)}, of which one has no variance "
                    f"of its own in this fit. {COMPARE}"
                )
        return parts

    def refit(self, sample: Sample) -> Self:
        draw = with_own_moments(sample)
        solution = refitted(self.solution, self.families, draw, self.options.max_iter)
        return replace(self, setting=replace(self.setting, sample=draw), solution=solution)

    def simulate(self, sizes: Sequence[int], generator: np.random.Generator) -> pd.DataFrame:
        return simulated(self.frozen, sizes, self.options.group or "group", generator)

    def sections(self) -> Iterator[Section]:
        yield from limited_test_section(self)
        if used := self._integration():
            check = self.solution.check
            rows = [
                ("Over", used.axes),
                ("Dimensions at a time", str(self.solution.objective.depth)),
                ("Rule", used.rule),
                ("Points on an axis", str(used.points)),
                ("A finer rule changes the log-likelihood by", f"{abs(check.change):.3f}"),
                ("  and estimates, in standard errors, by", f"{check.shift:.3f}"),
            ]
            yield Section("Integration", rows)

    def write_up(self) -> WriteUp:
        return WriteUp(list(self.link_sentences()))

    def link_sentences(self) -> Iterator[str]:
        """Say which model each observed variable with a link has, and how the likelihood was integrated."""
        variables: dict[str, list[str]] = {}
        for name, _ in self.options.family:
            model = _MODELS[type(self.families[name])].format(link=self.options.link)
            variables.setdefault(model, []).append(name)
        yield from (f"A {model} was used for {listing(names)}." for model, names in variables.items())
        if used := self._integration():
            yield (
                f"The likelihood was integrated numerically over {used.axes} ({used.rule} rule, up to "
                f"{used.points} points on an axis)."
            )

    def _integration(self) -> _Integration | None:
        """Describe the deepest integral, if there is any."""
        pairs = zip(self.solution.objective.strata, self.solution.point.rules, strict=True)
        stratum, rule = max(pairs, key=lambda pair: pair[0].plan.depth)
        if not stratum.plan.depth:
            return None
        kind = "grid" if rule.is_shared else "adaptive Gauss-Hermite"
        return _Integration(listing(stratum.plan.axes), kind, max(len(points.at) for points in rule.points))
