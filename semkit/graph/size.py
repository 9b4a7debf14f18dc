"""Refuses a model whose parameter table, or whose information matrix, would be too large."""

from collections.abc import Sequence
from math import comb, isqrt

from semkit.errors import ModelError
from semkit.graph.blocks import Block
from semkit.graph.table import Parameter, Status
from semkit.limits import MOST_PARAMETERS, MOST_ROWS


def require_few_rows(blocks: Sequence[Block]) -> None:
    """Count, before they are made, the rows that grow with the square of the text: default covariances."""
    count = 0
    for block in blocks:
        roles = block.roles
        covarying = roles.covariates, roles.outcomes, roles.exogenous_factors, *roles.composites.values()
        count += len(block.stated) + sum(comb(len(names), 2) for names in covarying)
        count += len(roles.auxiliary) * (len(roles.observed) + len(roles.auxiliary) // 2)
    if count > MOST_ROWS:
        raise ModelError(
            f"With its default covariances the model has about {count:,} parameters, free and fixed, and the "
            f"limit is {MOST_ROWS:,}. Use fewer predictors, outcomes, factors or groups."
        )


def require_few_free(rows: Sequence[Parameter], blocks: int) -> None:
    """Every block has a square matrix over the parameters that are free in any of them."""
    count = len({row.key for row in rows if row.status is Status.FREE})
    most = isqrt(MOST_PARAMETERS**2 // blocks)
    if count > most:
        each = f" in each of {blocks:,} groups" if blocks > 1 else ""
        raise ModelError(
            f"The model has {count:,} free parameters{each}, and the limit is {most:,}. Fit it in parts, or "
            "fix some. All outcomes covary by default, as do all factors that no path enters."
        )
