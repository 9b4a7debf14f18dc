"""Limited-information tests of fit.

M2 is Maydeu-Olivares and Joe's (2006), M2* Cai and Hansen's (2013), and C2 Cai and Monroe's (2014).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import solve_triangular

from semkit.algebra.dense import Array, cholesky, unit_scale
from semkit.data.design import label_text
from semkit.errors import ModelError
from semkit.inference import indices
from semkit.inference.analysis import Analysis
from semkit.inference.chisquare import ChiSquare
from semkit.item_response.margins import KINDS, Expected, Margins
from semkit.item_response.responses import Responses, Traces, responses_of
from semkit.marginal.families import Nominal
from semkit.marginal.fitted.nodes import in_chunks
from semkit.messages import counted
from semkit.options import one_of

MOST_MARGINS = 8000  # Their covariance then takes half a gigabyte.
_RARE = 1e-7  # Stands in for the share of a category that nobody in a group chose
_RANK = 1e-9


class _Whitened(NamedTuple):
    residuals: Array  # (S,)
    jacobian: Array  # (S, q)


class LimitedTest:
    """Setting it up is cheap; measures() does the work."""

    def __init__(self, analysis: Analysis, kind: str | None = None) -> None:
        self._analysis, self._groups = analysis, responses_of(analysis, "Limited-information tests")
        families = self._groups[0].integrand.stratum.plan.variables.linked.values()
        self._has_scores = not any(isinstance(each, Nominal) and each.categories > 2 for each in families)
        usual = "C2" if self._has_scores and self._groups[0].sizes.max() > 2 else "M2"
        self.kind = usual if kind is None else one_of(*KINDS)("type", kind)
        if self.kind != "M2" and not self._has_scores:
            raise ModelError(f"{self.kind} needs ordered scores, which nominal items lack. Pass type='M2'.")

    @property
    def _count(self) -> int:
        """The margins of a group whose items all meet."""
        sizes = self._groups[0].sizes
        single, paired = (sizes - 1 if by_category else sizes**0 for by_category in KINDS[self.kind])
        return int(single.sum() + (paired.sum() ** 2 - (paired**2).sum()) // 2)

    @property
    def work(self) -> float:
        """About how many multiplications measures() takes."""
        total, count = 0.0, self._count
        for group in self._groups:
            nodes, gaps = len(group.nodes(2)[1]), int((group.codes < 0).any(0).sum())
            cells = len(group.names) * int(group.sizes.max())
            total += count**2 * (count + nodes + gaps) + cells**2 * (50 * nodes + len(group.weights))
        return total

    @property
    def has_gaps(self) -> bool:
        return any((group.codes < 0).any() for group in self._groups)

    def measures(self) -> dict[str, float]:
        solution, sample = self._analysis.solution, self._analysis.sample
        fitted, independent, misfits = [], [], []
        all_margins = [Margins.of(group, self.kind) for group in self._groups]
        if (most := max(len(margins.items) for margins in all_margins)) > MOST_MARGINS:
            raise ModelError(
                f"{self.kind} would compare {most} margins, and the limit is {MOST_MARGINS}. Test parts of "
                "the scale, or see item_fit() and local_dependence()."
            )
        for group, margins in zip(self._groups, all_margins, strict=True):
            observed, overlap = margins.observed(group), margins.overlap(group)
            chunks = ((group.traces(at, True), weights) for at, weights in in_chunks(*group.nodes(2)))
            fitted.append(_whitened(observed, margins.expected(chunks, group.jacobian), overlap))
            misfits.append(_correlation_misfit(group) if self._has_scores else math.nan)
            independent.append(_projected([_whitened(observed, _independence(group, margins), overlap)]))
        test = _projected(fitted, solution.directions if solution.equalities else None)
        if test.df <= 0:
            count = sum(len(margins.items) for margins in all_margins)
            advice = "Add items." if self.kind == "M2" else "Pass type='C2' or 'M2', which use more margins."
            raise ModelError(
                f"{self.kind} has no degrees of freedom: there are {counted(count, 'margin')} for "
                f"{counted(solution.parameters, 'parameter')}. {advice}"
            )
        baseline = ChiSquare(sum(x.statistic for x in independent), sum(x.df for x in independent))
        rmsea, incremental = indices.rmsea(test, sample.total - 1, 1), indices.incremental(test, baseline)
        return {
            "m2": test.statistic,
            "df": test.df,
            "pvalue": test.pvalue,
            **{name: rmsea[name] for name in ("rmsea", "rmsea_ci_lower", "rmsea_ci_upper")},
            "srmsr": math.sqrt(np.average(misfits, weights=sample.nobs)),
            **{f"srmsr_{label_text(g)}": math.sqrt(x) for g, x in zip(sample.groups, misfits, strict=False)},
            **{name: incremental[name] for name in ("cfi", "tli")},
            "baseline_m2": baseline.statistic,
            "baseline_df": baseline.df,
        }


def _whitened(observed: Array, expected: Expected, overlap: Array) -> _Whitened:
    root = cholesky(expected.cov * overlap)
    if not np.isfinite(root).all():
        raise ModelError(
            "The margins have a singular covariance, so they cannot be tested. Look in fit.problems for an "
            "item whose slope or threshold runs away, and remove it or merge its categories."
        )
    both = solve_triangular(root, np.column_stack([observed - expected.means, expected.jacobian]), lower=True)
    return _Whitened(both[:, 0], both[:, 1:])


def _projected(parts: Sequence[_Whitened], directions: Array | None = None) -> ChiSquare:
    """The squared length of what no change in the parameters could take from the residuals."""
    residuals, jacobian = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    jacobian = jacobian if directions is None else jacobian @ directions
    jacobian = jacobian * unit_scale((jacobian**2).sum(0))
    change, _, rank, _ = np.linalg.lstsq(jacobian, residuals, rcond=_RANK)
    return ChiSquare(float(((residuals - jacobian @ change) ** 2).sum()), len(residuals) - int(rank))


def _independence(group: Responses, margins: Margins) -> Expected:
    """The baseline: one node, at which each item has the shares of its own answers."""
    counts = np.einsum("jkjk->jk", group.tables)
    p, size = counts.shape
    exists = np.arange(size) < group.sizes[:, None]
    shares = exists * (counts / np.maximum(counts.sum(1, keepdims=True), 1) + _RARE)
    shares /= shares.sum(1, keepdims=True)
    moves = (np.eye(size)[1:] - np.eye(size)[0]) * exists[:, 1:, None]
    by_theta = np.eye(p * (size - 1)).reshape(p, size - 1, -1)
    return margins.expected([(Traces(shares[..., None], moves[..., None]), np.ones(1))], by_theta)


def _correlation_misfit(group: Responses) -> float:
    """The mean squared residual of the scores' correlations, each over the rows that have both."""
    residuals = group.correlation_residuals()
    known = residuals[np.isfinite(residuals)]
    return float((known**2).mean()) if len(known) else math.nan
