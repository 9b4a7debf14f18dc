"""The seam for scoring rows: what Analysis.score_rows() is asked, and what it answers."""

from typing import NamedTuple

from semkit.algebra.dense import Array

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
