"""The probabilities of the initial states and of the moves, with delta-method standard errors."""

import math
from collections.abc import Mapping
from numbers import Real

import numpy as np
from scipy import special

from semkit.algebra.dense import Array
from semkit.errors import OptionError
from semkit.inference.analysis import Analysis
from semkit.inference.delta import Estimates
from semkit.marginal.families import category_name
from semkit.messages import listing


def covariate_values(
    analysis: Analysis, covariates: tuple[str, ...], at: Mapping[str, float] | None
) -> dict[str, float]:
    """The covariates at their means over persons, except where `at` says otherwise."""
    if not isinstance(at, Mapping | None):
        raise OptionError("at maps covariates to values, as in at={'age': 30}.")
    for name, value in (at or {}).items():
        if name not in covariates:
            advice = f"Choose from {listing(covariates)}." if covariates else "There are none; remove it."
            raise OptionError(f"at= names {name!r}, which is no covariate of these probabilities. {advice}")
        if not isinstance(value, Real) or not math.isfinite(value):
            raise OptionError(f"at= gives {name} the value {value!r}. Pass a finite number.")
    sample = analysis.sample
    return {x: float(sample.mean[0, sample.variables.index(x)]) for x in covariates} | dict(at or {})


def state_probabilities(analysis: Analysis, variable: str, values: Mapping[str, float]) -> Estimates:
    """Return (C, C): in each block, the probability that the nominal variable is each state."""
    table, states = analysis.table, len(analysis.table.roles)
    lines = {category_name(variable, str(k + 1)): k for k in range(1, states)}
    rows = [i for i, row in enumerate(table.rows) if row.lhs in lines and row.op in ("~", "~1")]
    design = np.zeros((states, states, len(rows)))
    for column, row in enumerate(table.rows[i] for i in rows):
        design[row.block, lines[row.lhs], column] = values[row.rhs] if row.rhs else 1.0
    shares: Array = special.softmax(design @ analysis.estimates[0][rows], axis=1)
    if analysis.covariance is None:
        return Estimates(shares, np.full(shares.shape, np.nan))
    by_rows = shares[..., None] * (design - shares[:, None] @ design)
    gradients = analysis.state.row_gradients(rows) @ by_rows.reshape(states**2, len(rows)).T
    variances = (gradients * (analysis.covariance @ gradients)).sum(0)
    return Estimates(shares, np.sqrt(np.maximum(variances, 0)).reshape(shares.shape))
