"""What is improper or misleading in a solution, by name."""

from collections.abc import Iterator, Sequence

import numpy as np

from semkit.algebra.dense import (
    Array,
    Mask,
    correlation,
    diagonal,
    log_determinant,
    null_directions,
    plus_diagonal,
    where_true,
)
from semkit.estimation.solution import Solution
from semkit.graph.table import Status
from semkit.inference.delta import row_values
from semkit.lisrel.structure import State
from semkit.messages import Problem, listing


def is_proper(state: State) -> Mask:
    """Return (...): whether all variances and covariances are those of some population."""
    return np.asarray(np.all([proper.all(-1) for *_, proper in _covariances(state)], axis=0))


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
        proper = np.isfinite(log_determinant(plus_diagonal(cov, 1e-9 * total + 1e-300)))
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
    variances = diagonal(cov)
    negative = where_true(variances < -1e-9 * total)
    for i in negative:
        kind = "variance" if np.isclose(-variances[i], total[i]) else "residual variance"
        yield Problem(
            f"The {kind} of {names[i]}{where} is negative ({_rounded(variances[i])}). The solution is "
            "improper. Unless it was fixed so, the model may be misspecified, or the sample too small."
        )
    kept = np.setdiff1d(np.arange(len(names)), negative)
    names, cov = [names[i] for i in kept], cov[np.ix_(kept, kept)]
    scaled = correlation(plus_diagonal(cov, 1e-9 * total[kept]))
    beyond = np.argwhere(np.triu(np.abs(scaled) > 1 + 1e-9, 1))
    for i, j in beyond:
        size = f"is {scaled[i, j]:.3f}" if abs(scaled[i, j]) < 1e3 else "has no finite value"
        yield Problem(
            f"The correlation of {names[i]} and {names[j]}{where} {size}, outside -1 to 1. The solution "
            "is improper: the two may not be distinct."
        )
    weights = np.linalg.norm(null_directions(scaled, -1e-9), axis=1)
    if weights.any() and not len(beyond):
        involved = listing(names[i] for i in where_true(weights > 0.3 * weights.max()))
        yield Problem(
            f"The covariances among {involved}{where} are not positive definite. The solution is improper: "
            "one of them may be redundant given the others."
        )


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
