"""Step two of the three-step methods: each row's most probable class, and how often that is wrong."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Index, Mask, where_true
from semkit.data.coding import codebook_of, coded_rows
from semkit.data.columns import Columns
from semkit.data.design import read_design
from semkit.data.sample import Cases
from semkit.errors import ModelError
from semkit.messages import listing
from semkit.mixture.analysis import MixtureAnalysis
from semkit.mixture.rows import by_row, objective_on, sensitivity, weights_of
from semkit.mixture.structure import membership_predictors


class Subset(NamedTuple):
    """The m assigned rows that a third step can use."""

    marks: Array  # (C, m), 1 at the assigned class
    weights: Array  # (m,)
    frequency: Array  # (m,)
    errors: Array  # D, (C, C)


class ThirdStep(NamedTuple):
    """k estimates, with what their error is made of to first order."""

    values: Array  # (k,)
    influence: Array  # (k, m), to be weighted and summed
    by_errors: Array  # (k, C, C), the derivatives by D
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Assignment:
    """The n fitted rows."""

    positions: Index  # (n,), in the fitted frame
    cases: Cases
    marks: Array  # (C, n), 1 at the assigned class
    errors: Array  # D, (C, C): the probability that a member of a class (row) is assigned to each (column)
    influence: Array  # (C, C, n), on D

    def among(self, kept: Mask) -> Subset:
        frequency = np.ones(len(kept)) if self.cases.frequency is None else self.cases.frequency
        return Subset(self.marks[:, kept], weights_of(self.cases)[kept], frequency[kept], self.errors)

    def covariance(self, step: ThirdStep, kept: Mask) -> Array:
        """The sandwich of all three steps' estimating equations, (k, k)."""
        total = np.tensordot(step.by_errors, self.influence, 2)
        total[:, kept] += step.influence
        chunks = self.cases.by_unit(lambda start, stop: total[:, start:stop].copy(), len(total))
        return np.asarray(self.cases.nobs * np.sum([chunk @ chunk.T for chunk in chunks], 0))


def assignment_of(analysis: MixtureAnalysis, frame: pd.DataFrame) -> Assignment:
    """`frame` is the one that was fitted."""
    count = len(analysis.shares)
    if count < 2:
        raise ModelError("There is only one class, so there is nothing to compare. Fit classes=2 or more.")
    if given := [x for x in membership_predictors(analysis.table) if x in analysis.sample.variables]:
        raise ModelError(
            f"The classes already depend on {listing(given)}, which three-step methods do not allow. Fit "
            "the mixture without covariates of the membership, and pass them to class_covariates()."
        )
    positions, cases = _fitted_rows(analysis, frame)
    posterior = by_row(objective_on(analysis, cases)(analysis.solution.point.theta)).posterior
    marks, weights = 1.0 * (posterior.argmax(0) == np.arange(count)[:, None]), weights_of(cases)
    if unused := where_true(~marks.any(1)):
        raise ModelError(
            f"Class {listing(i + 1 for i in unused)} is no row's most probable class, so assignments say "
            "nothing about it. Take fewer classes."
        )
    sizes = (posterior @ weights)[:, None]
    errors = posterior @ (marks * weights).T / sizes
    # D is estimated consistently for any rule of assignment, so the rule's own variation does not count.
    first = sensitivity(analysis, cases, marks)
    slopes = first.slopes - errors * first.slopes.sum(-1, keepdims=True)
    through_estimates = np.tensordot(slopes, first.influence, (0, 0))
    influence = posterior[:, None] * (marks - errors[..., None]) + through_estimates
    return Assignment(positions, cases, marks, errors, influence / sizes[..., None])


def _fitted_rows(analysis: MixtureAnalysis, frame: pd.DataFrame) -> tuple[Index, Cases]:
    """The sample's cases do not say where in the frame they stood."""
    sample, options = analysis.sample, analysis.options
    values = coded_rows(frame, codebook_of(analysis.table, sample, options), is_fitted=True).values
    design, gaps = read_design(frame, Columns(frame.columns), options, ()), np.isnan(values)
    modelled = [name not in analysis.table.roles[0].covariates for name in sample.variables]
    lost = gaps.any(0) if options.missing == "listwise" else gaps[modelled].all(0)
    positions = np.flatnonzero(~np.any([lost, *design.excluded.values(), *design.gaps.values()], 0))
    if design.cluster is not None:
        positions = positions[np.argsort(design.cluster[positions], kind="stable")]
    return positions, sample.cases[0]
