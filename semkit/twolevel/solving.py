"""The search for a two-level solution, and what to do where it has none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from semkit.algebra.dense import null_directions
from semkit.errors import IdentificationError
from semkit.estimation.identification import regular_inverse
from semkit.estimation.solution import Solution
from semkit.estimation.solve import SHORT_RUN, search
from semkit.graph.levels import Slope
from semkit.graph.table import Parameter, Status
from semkit.messages import Problem, listing
from semkit.twolevel.objective import LevelObjective

# A slope's variance is inflated by the fourth power of its covariate's mean, in standard deviations.
_FAR = 100


def solved(
    objective: LevelObjective, slopes: Sequence[Slope], moments: int, max_iter: int
) -> tuple[Solution, list[Problem]]:
    """`moments` is what the data offer."""
    try:
        solution, problems = _bounded_if_need_be(objective, moments, max_iter)
    except IdentificationError as error:
        if not (distant := _distant_covariates(objective, slopes)):
            raise
        raise IdentificationError(
            f"Rounding leaves {listing(error.parameters)} undetermined, because the values of "
            f"{listing(distant)} are far from zero for their spread. Subtract a constant from them.",
            error.parameters,
        ) from None
    if slopes and solution.converged and solution.directions is None:
        _require_distinct_slopes(solution)
    return solution, problems


def _bounded_if_need_be(
    objective: LevelObjective, moments: int, max_iter: int
) -> tuple[Solution, list[Problem]]:
    """Search freely. If negative variances at level 2 leave no maximum, search again without them."""
    solution, table = search(objective, moments, max_iter), objective.structure.table
    if solution.converged or max_iter < SHORT_RUN or np.isfinite(solution.point.gradient).all():
        return solution, []
    rows = tuple(
        row._replace(lower=row.lower or 0.0) if _is_between_variance(row) else row for row in table.rows
    )
    structure = replace(objective.structure, table=replace(table, rows=rows))
    bounded = search(replace(objective, structure=structure), moments, max_iter)
    cause = "The likelihood has no maximum if the covariance matrix of level 2 may be improper"
    if bounded.converged:
        return bounded, [Problem(f"{cause}, so the variances of that level are bounded at zero.")]
    return solution, [Problem(f"{cause}. Give that level fewer variances and covariances.")]


def _is_between_variance(row: Parameter) -> bool:
    return row.block % 2 == 1 and row.op == "~~" and row.lhs == row.rhs and row.status is Status.FREE


def _distant_covariates(objective: LevelObjective, slopes: Sequence[Slope]) -> list[str]:
    (cov, mean, *_), variables = objective.joint, objective.structure.layout.observed
    at = {slope.covariate: variables.index(slope.covariate) for slope in slopes}
    return [name for name, i in at.items() if (mean[::2, i] ** 2 > _FAR**2 * cov[::2, i, i]).any()]


def _require_distinct_slopes(solution: Solution) -> None:
    """The matrix that steers the search cannot see that a slope's mean does the work of fixed paths."""
    weights = np.linalg.norm(null_directions(solution.point.hessian.dense(), 1e-7), axis=1)
    if weights.any() and regular_inverse(solution.point.score_products) is None:
        owners = solution.structure.map.owners[weights > 1e-3 * weights.max()]
        names = tuple(solution.structure.table.name(row) for row in sorted(owners.tolist()))
        raise IdentificationError(
            f"The model is not identified: the data cannot determine {listing(names)}. Fix one of them; "
            "a random slope already has a mean.",
            names,
        )
