"""What a two-level fit hands on."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from semkit.algebra.dense import Array, diagonal
from semkit.data.coding import CodedRows
from semkit.data.frames import resummarised
from semkit.data.sample import Sample
from semkit.errors import DataError, IdentificationError, ModelError
from semkit.estimation.signs import aligned
from semkit.estimation.solve import SHORT_RUN, search_from
from semkit.graph.levels import Slope
from semkit.graph.table import ParameterTable
from semkit.inference.analysis import Analysis, on_first_use
from semkit.inference.chisquare import ChiSquare
from semkit.inference.measures import likelihood_measures
from semkit.inference.residuals import DIFFERENCES, read_kind
from semkit.inference.scoring import Request, Scores
from semkit.lisrel.moments import Moments
from semkit.messages import Problem, Section, WriteUp, listing
from semkit.results.formats import rounded
from semkit.twolevel.assembly import by_level, compiled, moments_offered, objective_for, unrestricted_fit
from semkit.twolevel.candidates import LevelCandidates
from semkit.twolevel.likelihood import Posterior
from semkit.twolevel.measures import ratio_test, tested_measures
from semkit.twolevel.objective import LevelObjective, LevelPoint
from semkit.twolevel.residuals import plain_residuals, z_scores
from semkit.twolevel.saturated import Clustered, Reference, Saturated
from semkit.twolevel.scores import level_scores
from semkit.twolevel.solving import solved

NO_TEST = (
    "With random slopes there is no saturated model, so no chi-square test and no fit indices. "
    "Compare models by their log-likelihoods or information criteria."
)
NO_MAXIMUM = (
    "The saturated model has no maximum, so there is no chi-square test and no fit index that rests on it. "
    "There may be too few clusters for the variables of level 2."
)


@dataclass(frozen=True, eq=False)
class LevelAnalysis(Analysis):
    data: Clustered
    saturated: Saturated
    slopes: tuple[Slope, ...]

    why_no_moments = "a two-level model has one for each level"

    @property
    def point(self) -> LevelPoint:
        assert isinstance(self.solution.point, LevelPoint)
        return self.solution.point

    @on_first_use
    def covariates_loglik(self) -> float:
        """What logl leaves out. As in lavaan, that is the fixed covariates that have one level only."""
        total, present = 0.0, self.data.present
        for g, (_, levels, posteriors) in enumerate(self.point.parts):
            terms = self.data.groups[g].terms
            within = (self.data.fixed[2 * g] & ~present[2 * g + 1])[terms.within]
            between = np.zeros(len(levels.between.mean), dtype=bool)
            between[: len(terms.measured)] = self.data.fixed[2 * g + 1, terms.measured]
            for batch in (posterior.batch for posterior in posteriors):
                only = replace(batch, seen=batch.seen & within, measured=batch.measured & between)
                total -= Posterior(only, levels).value
        return total

    def fit_measures(self) -> dict[str, float]:
        loglik = self.point.loglik - self.covariates_loglik
        measures = likelihood_measures(loglik, self.sandwich, self.sample.total)
        measures["nclusters"] = sum(cases.units for cases in self.sample.cases)
        if self.slopes:
            return measures
        return measures | tested_measures(self.point, measures, self.data, self.saturated, self.sample.nobs)

    def tested_against(self, results: str) -> Reference:
        """Return the saturated model, or refuse `results`, named in the plural, for want of one."""
        if self.slopes:
            raise ModelError(f"{results} need a saturated model. {NO_TEST}")
        if not (best := self.saturated.containing(self.state.moments)).converged:
            raise DataError(f"{results} need a saturated model. {NO_MAXIMUM}")
        return best

    def plain_test(self) -> ChiSquare:
        best = self.tested_against("Tests of exact fit")
        return ratio_test(best, self.point.loglik, self.data.elements - self.solution.parameters)

    def solution_problems(self) -> Iterator[Problem]:
        yield from super().solution_problems()
        if self.slopes:
            yield Problem(
                "A path with a random slope is listed at level 1 as zero; its mean and variance are at level "
                "2. The standardized values, R-square and implied moments of level 1 leave that path out.",
                serious=False,
            )
        elif not self.saturated.containing(self.state.moments).converged:
            yield Problem(NO_MAXIMUM)

    def icc(self, group: int) -> dict[str, float]:
        """The share of each variable's variance that is between clusters, under the saturated model."""
        best = self.saturated.proper
        variances: Array = diagonal(best.moments.cov)[2 * group : 2 * group + 2]
        shares = (variances[1] / variances.sum(0) if best.converged else np.nan * variances[1]).tolist()
        within, between = self.table.roles[2 * group : 2 * group + 2]
        return {x: shares[self.sample.variables.index(x)] for x in within.observed if x in between.observed}

    def residuals(self, kind: str) -> Moments:
        """The saturated model's moments stand for the sample's."""
        kind = read_kind(kind)
        best = self.tested_against("Residuals").moments
        if kind in DIFFERENCES:
            moments = plain_residuals(kind, best, self.state.moments, self.data.present)
        else:
            is_robust = self.options.se == "robust.huber.white"
            moments = z_scores(self.solution, self.data, best, is_robust, kind == "standardized")
        return moments._replace(cov=np.where(self.data.covered, moments.cov, np.nan))

    def score_rows(self, rows: CodedRows, request: Request) -> Scores:
        return level_scores(self.state, self.slopes, rows, request)

    def candidates(self) -> LevelCandidates:
        return LevelCandidates(self.solution.structure, self.slopes)

    def objective_of(self, table: ParameterTable) -> LevelObjective:
        assert isinstance(self.solution.objective, LevelObjective)
        structure = compiled(table, self.sample, self.saturated.moments)
        return replace(self.solution.objective, structure=structure)

    def refit(self, sample: Sample) -> LevelAnalysis:
        """A draw has its own saturated model, from which the covariates' moments are copied."""
        sample = by_level(resummarised(sample, self.options.missing))
        numbers = range(sum(cases.units for cases in sample.cases))
        data, best, _ = unrestricted = unrestricted_fit(sample, self.table.roles, self.options, numbers)
        objective = objective_for(self.table, self.slopes, sample, unrestricted)
        solution = search_from(objective, self.state.theta, self.options.max_iter)
        if not solution.converged:
            moments = moments_offered(sample, data, self.slopes)
            with suppress(IdentificationError, ModelError):
                solution, _ = solved(objective, self.slopes, moments, min(self.options.max_iter, SHORT_RUN))
        solution = replace(solution, point=aligned(objective, solution.point, self.state))
        return LevelAnalysis(replace(self.setting, sample=sample), solution, (), data, best, self.slopes)

    def write_up(self) -> WriteUp:
        sentences = [f"The model had two levels: within and between the clusters of {self.options.cluster}."]
        within, between = self.table.roles[:2]
        if both := [name for name in within.observed if name in between.observed]:
            sentences.append(f"Latent parts at the two levels made up {listing(both)}.")
        if slopes := [f"{slope.outcome} on {slope.covariate}" for slope in self.slopes]:
            noun, verb = ("slopes", "were") if len(slopes) > 1 else ("slope", "was")
            sentences.append(
                f"The {noun} of {listing(slopes)} {verb} random, so there was no χ² test of fit."
            )
        return WriteUp(sentences)

    def sections(self) -> Iterator[Section]:
        if self.slopes:
            yield Section("Model test", paragraphs=[NO_TEST])
        elif self.measures["df"] > 0:
            rows = [
                (f"{x.title()} clusters", rounded(self.measures[f"srmr_{x}"])) for x in ("within", "between")
            ]
            yield Section("SRMR by level", rows)
        for group, label in enumerate(self.sample.groups or [None]):
            if rows := [(name, rounded(share)) for name, share in self.icc(group).items()]:
                yield Section("Intraclass correlations" + ("" if label is None else f", group {label}"), rows)
