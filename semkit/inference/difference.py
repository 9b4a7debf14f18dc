"""Chi-square difference tests of a tighter model against a looser one that it is nested in."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semkit.algebra.arrow import to_local
from semkit.algebra.dense import Array, symmetric_inverse
from semkit.estimation.identification import inverse_at, regular_inverse
from semkit.estimation.objective import MomentObjective
from semkit.estimation.statistics import MeansAndCovariances
from semkit.inference.chisquare import ChiSquare
from semkit.inference.covariance import MomentSandwich
from semkit.inference.moments import MomentAnalysis


class Nested(NamedTuple):
    """Two fits on one footing."""

    loose: MomentAnalysis
    tight: MomentAnalysis
    embedding: Array  # The looser model's θ that implies the tighter one's moments


class Difference(NamedTuple):
    test: ChiSquare
    method: str
    note: str = ""


def plain_difference(loose: MomentAnalysis, tight: MomentAnalysis) -> ChiSquare:
    first, second = loose.test.plain, tight.test.plain
    statistic = second.statistic - first.statistic
    if math.isnan(statistic):  # There is no saturated model, but a likelihood ratio needs none.
        statistic = 2 * (loose.measures["logl"] - tight.measures["logl"])
    return ChiSquare(statistic, second.df - first.df, has_reference=second.has_reference)


def _excess(analysis: MomentAnalysis) -> float:
    """Return the mean of the plain statistic under exact fit, tr(UΓ)."""
    scaled = analysis.test.mean_scaled
    assert scaled is not None
    return scaled.scale * scaled.df if scaled.df else 0.0


def _standard(loose: MomentAnalysis, tight: MomentAnalysis, nested: Nested) -> Difference:
    test = plain_difference(loose, tight)
    note = "" if test.has_reference else "The plain statistic of this estimator is not chi-square."
    is_residual = loose.options.test.startswith("browne")
    return Difference(test, "Browne's residual-based" if is_residual else "standard", note)


def _satorra_bentler_2001(loose: MomentAnalysis, tight: MomentAnalysis, nested: Nested) -> Difference:
    trace = _excess(tight) - _excess(loose)
    if math.isnan(trace) and nested.loose.test.traces and nested.tight.test.traces:
        # There is no saturated model, but its trace would cancel anyway.
        trace = nested.loose.test.traces[0] - nested.tight.test.traces[0]
    if trace > 0:
        return Difference(plain_difference(loose, tight).with_mean(trace), "Satorra-Bentler 2001")
    fallback = _satorra_bentler_2010(loose, tight, nested, first_choice="expected")
    return fallback._replace(note=f"The 2001 test has no positive scale. {fallback.note}".strip())


def _satorra_bentler_2010(
    loose: MomentAnalysis, tight: MomentAnalysis, nested: Nested, first_choice: str | None = None
) -> Difference:
    """Take both traces at the tighter model's moments.

    Their difference is sure to be positive only with expected information, which is the last resort.
    """
    solution = nested.loose.solution
    point = MomentObjective(solution.structure, solution.discrepancy)(nested.embedding)
    inverse = inverse_at(point, solution.directions)
    plain, method = plain_difference(loose, tight), "Satorra-Bentler 2010"
    if inverse is not None:
        embedded = replace(nested.loose, solution=replace(solution, point=point, inverse_steering=inverse))
        for information in dict.fromkeys((first_choice or loose.options.information, "expected")):
            trace = _explained(embedded, information) - _explained(nested.tight, information)
            if trace > 0:
                suffix = "" if information == loose.options.information else ", expected information"
                return Difference(plain.with_mean(trace), method + suffix)
    note = "The looser model is not identified at the tighter one's moments, so there is no scale."
    return Difference(plain.with_mean(math.nan), method, note)


def _explained(analysis: MomentAnalysis, information: str | None) -> float:
    """Return tr(A⁻¹B), which the model's parameters take off the mean of the plain statistic."""
    parts = MomentSandwich(analysis.solution, replace(analysis.options, information=information))
    return parts.bread.trace_with(parts.score_meat if analysis.test.traces else parts.moment_meat)


def _satorra_2000(loose: MomentAnalysis, tight: MomentAnalysis, nested: Nested) -> Difference:
    """With H the directions that the tighter model leaves open, UΓ has the spectrum of (A⁻¹ - H(H'AH)⁻¹H')B.

    A is the looser model's information and B = Δ'WΓWΔ, so nothing is larger than (q, q).
    """
    solution, meat = nested.loose.solution, nested.loose.sandwich.moment_meat.dense()
    assert solution.inverse_information is not None
    kept = _open_directions(nested.loose, nested.tight)
    within = symmetric_inverse(kept.T @ (solution.point.information @ kept)) if kept.size else np.eye(0)
    product = solution.inverse_information @ meat - kept @ (within @ (kept.T @ meat))
    traces = float(np.trace(product)), float((product * product.T).sum())
    test = plain_difference(loose, tight).with_mean_and_variance(*traces)
    return Difference(test, "Satorra 2000, scaled and shifted")


def _open_directions(loose: MomentAnalysis, tight: MomentAnalysis) -> Array:
    """Return H (q, r), the regression of the tighter model's Jacobian on the looser one's.

    Any weights give the same H where the tighter model holds. lavaan's numbers call for none; variables
    in wildly different units call for the estimator's.
    """
    own, other = _jacobian(loose), _jacobian(tight)
    inverse = regular_inverse(loose.state.pull_square(own.mT @ own), loose.solution.directions)
    if inverse is None:
        own = loose.sandwich.linear.jacobian
        other = loose.sandwich.squares.at(tight.state.moments).jacobian(tight.state.tangent)
        inverse = loose.solution.invert(loose.state.pull_square(own.mT @ own))
    mapping, moves = tight.solution.structure.map, tight.solution.directions
    if moves is None:
        moves = np.eye(len(mapping.owners))[:, mapping.owners >= 0]
    cross = mapping.pull(tight.state.chain(other.mT @ own)).mT  # (G, looser's k, tighter's w)
    return inverse @ loose.state.pull(cross @ to_local(moves, mapping.shared, len(cross)))


def _jacobian(analysis: MomentAnalysis) -> Array:
    """Return Δ (G, d, k) in the statistics' own units."""
    statistics, state = analysis.sandwich.squares.statistics, analysis.state
    if isinstance(statistics, MeansAndCovariances):  # It may have a basis that whitens the variables.
        statistics = MeansAndCovariances(analysis.setting)
    return statistics.jacobian(state.moments, state.tangent) * statistics.modelled()[..., None]


# Each takes the fits as they were made, whose scales are the reported ones, and then on one footing.
METHODS: dict[str, Callable[[MomentAnalysis, MomentAnalysis, Nested], Difference]] = {
    "standard": _standard,
    "satorra.bentler.2001": _satorra_bentler_2001,
    "satorra.bentler.2010": _satorra_bentler_2010,
    "satorra.2000": _satorra_2000,
}
_BY_SCALES = ("satorra.bentler.2001", "satorra.bentler.2010")
_SUITABLE = {
    "satorra.bentler": (*_BY_SCALES, "satorra.2000"),
    "yuan.bentler.mplus": _BY_SCALES,
    "scaled.shifted": ("satorra.2000", *_BY_SCALES),
}


def methods_for(analysis: MomentAnalysis) -> tuple[str, ...]:
    """Return the methods that go with a fit's own test, the default first."""
    return (*_SUITABLE.get(analysis.options.test, ()), "standard")
