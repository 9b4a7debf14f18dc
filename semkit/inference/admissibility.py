"""What is improper or misleading in a solution, by name."""

from collections.abc import Iterator, Sequence

import numpy as np

from semkit.algebra.dense import (
    Array,
    Mask,
    behind_singularity,
    correlation,
    diagonal,
    log_determinant,
    outer,
    plus_diagonal,
    where_true,
)
from semkit.estimation.solution import Solution
from semkit.graph.table import Status
from semkit.inference.delta import row_values
from semkit.lisrel.structure import State
from semkit.messages import Problem, listing

_HAIR = 1e-9  # The share of a variable's total variance that counts as none


def is_proper(state: State) -> Mask:
    """Return (...): whether all variances and covariances are those of some population."""
    return np.asarray(proper_blocks(state).all(-1))


def proper_blocks(state: State) -> Mask:
    """(..., G)"""
    return np.asarray(np.all([proper for *_, proper in _covariances(state)], axis=0))


def _covariances(state: State) -> Iterator[tuple[Array, Array, list[str], Mask]]:
    """Yield Θ and Ψ, each with its variables' total variances and names, and whether each block is proper."""
    table = state.structure.table
    layout, matrices = state.structure.layout, state.joint.matrices
    totals = np.abs(state.joint.implied.variances())
    p = len(layout.observed)
    for cov, names, total in (
        (matrices.residual_cov, layout.observed, totals[..., :p]),
        (matrices.disturbance_cov, layout.structural, totals[..., p:]),
    ):
        # An auxiliary variable covaries with residuals on factors' behalf, which need not be proper.
        kept = [i for i, name in enumerate(names) if name not in table.roles[0].auxiliary]
        cov, total = cov.take(kept, -2).take(kept, -1), total[..., kept]
        # Variances at zero are proper, so a hair is added before the test.
        proper = np.isfinite(log_determinant(plus_diagonal(cov, _HAIR * total + 1e-300)))
        yield cov, total, [names[i] for i in kept], proper


def solution_problems(solution: Solution) -> Iterator[Problem]:
    state, table = solution.point.state, solution.structure.table
    for cov, total, names, proper in _covariances(state):
        for block in where_true(~proper):
            yield from _improper(cov[block], total[block], names, table.where(block))
    if solution.active:
        yield Problem(
            f"The solution lies on the bound {listing(solution.active)}. Standard errors treat that as an "
            "equality, and the chi-square test keeps its degrees of freedom; both are approximate."
        )
    if not table.roles[0].linked:  # Under a link they cannot cross, except as steps of partial credit.
        yield from _disordered_thresholds(state)
    yield from _undefined(state)
    yield from _reversed_markers(state)


def _disordered_thresholds(state: State) -> Iterator[Problem]:
    layout = state.structure.layout
    owners = layout.target[layout.thresholds]
    falling = (np.diff(state.values[:, layout.thresholds]) < 0).any(0) & (np.diff(owners) == 0)
    if falling.any():
        names = [name for name, node in layout.nodes.items() if node in owners[1:][falling]]
        yield Problem(
            f"The thresholds of {listing(names)} are out of order. Check those that are fixed or tied."
        )


def _undefined(state: State) -> Iterator[Problem]:
    definitions = state.structure.table.formulas.definitions
    if not definitions:
        return
    values = row_values(state, state.values)[-len(definitions) :]
    for i in where_true(~np.isfinite(values)):
        yield Problem(
            f"{definitions[i]} has no finite value at the estimates. Check its roots, logs and ratios."
        )


def _improper(cov: Array, total: Array, names: Sequence[str], where: str) -> Iterator[Problem]:
    """Each variable is blamed once: for its variance, or else for its correlations."""
    variances, hair = diagonal(cov), _HAIR * total
    for i in where_true(variances < -hair):
        yield Problem(
            f"The {_kind(variances[i], total[i])} of {names[i]}{where} is negative "
            f"({_rounded(variances[i])}). The solution is improper. Unless it was fixed so, the model may be "
            "misspecified, or the sample too small."
        )
    excessive = (cov**2 > outer(variances + hair)) & (variances >= -hair) & ~np.eye(len(cov), dtype=bool)
    for i in where_true((np.abs(variances) <= hair) & excessive.any(1)):
        partners = listing(names[j] for j in where_true(excessive[i]))
        yield Problem(
            f"The {_kind(variances[i], total[i])} of {names[i]}{where} is zero, yet it covaries with "
            f"{partners}. The solution is improper: what does not vary cannot covary. Fix those covariances "
            "at 0 too."
        )
    kept = where_true(variances > hair)
    scaled = correlation(plus_diagonal(cov, hair)[np.ix_(kept, kept)])
    yield from _improper_correlations(scaled, [names[i] for i in kept], where)


def _improper_correlations(correlations: Array, names: Sequence[str], where: str) -> Iterator[Problem]:
    beyond = np.argwhere(np.triu(np.abs(correlations) > 1 + _HAIR, 1))
    for i, j in beyond:
        size = f"is {correlations[i, j]:.3f}" if abs(correlations[i, j]) < 1e3 else "has no finite value"
        yield Problem(
            f"The correlation of {names[i]} and {names[j]}{where} {size}, outside -1 to 1. The solution "
            "is improper: the two may not be distinct."
        )
    involved = [names[i] for i in behind_singularity(correlations, -_HAIR, share=0.3)]
    if involved and not len(beyond):
        among = f"among {listing(involved)}" if len(involved) > 1 else f"of {involved[0]} with the others"
        yield Problem(
            f"The covariances {among}{where} are not positive definite. The solution is improper: "
            "one of them may be redundant given the others."
        )


def _kind(variance: float, total: float) -> str:
    return "variance" if np.isclose(abs(variance), total, atol=0) else "residual variance"


def _rounded(value: float) -> str:
    return f"{value:.3f}" if abs(value) >= 0.001 else f"{value:.2g}"


def _reversed_markers(state: State) -> Iterator[Problem]:
    table = state.structure.table
    loadings: dict[tuple[int, str], list[tuple[int, float]]] = {}
    for i, (row, value) in enumerate(zip(table.rows, state.by_row.tolist(), strict=True)):
        if row.op == "=~" and value:
            loadings.setdefault((row.block, row.lhs), []).append((i, value))
    variances, nodes = state.joint.implied.variances(), state.structure.layout.nodes
    for (block, factor), ((first, sign), *others) in loadings.items():
        against = [
            table.rows[i].rhs for i, v in others if v * sign < 0 and table.rows[i].status is Status.FREE
        ]
        if sign > 0 and variances[block, nodes[factor]] > 0 and 2 * len(against) > len(others) + 1:
            marker = table.rows[first].rhs
            yield Problem(
                f"{factor} follows {marker}, which runs against most of its indicators: a high {factor} "
                f"means low {listing(against)}. If {marker} is a reversed item, put another one first.",
                False,
            )
