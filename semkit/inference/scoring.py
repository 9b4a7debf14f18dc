"""The seam for scoring rows: what Analysis.score_rows() is asked, and what it answers."""

from collections.abc import Sequence
from typing import NamedTuple

from semkit.algebra.dense import Array
from semkit.graph.paths import Roles

METHODS = ("regression", "bartlett", "map", "ml", "eap")


class Request(NamedTuple):
    method: str | None  # One of METHODS, or None for the family's default
    errors: bool  # Whether standard deviations are wanted
    outcomes: tuple[str, ...] = ()  # Observed variables, missing in every row, to score in place of factors
    level: int | None = None  # Score this level alone; at level 2, the random intercepts too


class Scores(NamedTuple):
    """t scores for each of n rows; NaN where a row says nothing of one."""

    names: tuple[str, ...]
    mean: Array  # (n, t)
    sd: Array | None = None  # (n, t): the posterior standard deviation, or for ML the standard error


def final_variables(blocks: Sequence[Roles], variables: Sequence[str]) -> list[str]:
    """The observed dependent variables that predict nothing, a factor's indicators standing for it."""
    final = (name for roles in blocks for name in _observed(roles, _final(roles)))
    # A nominal variable y stands in the model as y[a], y[b] and so on.
    whole = (name if name in variables else name.partition("[")[0] for name in final)
    return [name for name in whole if name in variables]


def _final(roles: Roles) -> list[str]:
    """Roles.outcomes are those whose residuals covary, which leaves out the linked ones."""
    used = {name for names in (*roles.predictors.values(), *roles.indicators.values()) for name in names}
    return [*roles.outcomes, *(y for y in roles.predictors if y in roles.linked and y not in used)]


def _observed(roles: Roles, names: Sequence[str]) -> list[str]:
    """Replace each latent variable by its indicators."""
    below = roles.indicators | roles.composites
    return [x for name in names for x in (_observed(roles, below[name]) if name in below else [name])]
