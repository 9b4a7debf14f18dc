"""The ML method (Vermunt, 2010): a mixture whose one indicator is the assigned class, with known errors D."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from semkit.algebra.dense import Array, outer
from semkit.errors import ConvergenceError, DataError
from semkit.marginal.families import MEMBERSHIP
from semkit.mixture.analysis import MixtureAnalysis
from semkit.mixture.family import analyse
from semkit.mixture.rows import sensitivity
from semkit.mixture.three_step.assignment import Subset, ThirdStep
from semkit.options import read_options
from semkit.preparation import job_of
from semkit.syntax.parser import parse
from semkit.syntax.statements import Key

_RAREST = 1e-10  # An error of assignment needs a finite logit.
_STARTS = 8  # The assigned class all but settles which class is which.


def ml_covariates(rows: Subset, values: Array) -> ThirdStep:
    """Each class's logit against class 1: its intercept, then its slopes on `values` (f, m)."""
    columns = {f"x{i}": each for i, each in enumerate(values)}
    analysis = _fitted(rows, f"{MEMBERSHIP} ~ {' + '.join(columns)}", columns, {})
    terms = [("~1", ""), *(("~", x) for x in columns)]
    keys = [(0, (f"{MEMBERSHIP}[{t + 1}]", *term)) for t in range(1, len(rows.marks)) for term in terms]
    step = _estimates(analysis, rows, keys)
    if analysis.solution.runaways:
        note = (
            "Some class is predicted perfectly, so the largest logits run away. They are no estimates, and "
            "the tests that involve them mean nothing. Merge rare categories, or leave that covariate out."
        )
        return step._replace(notes=(note,))
    return step


def ml_means(rows: Subset, values: Array, variances: str) -> ThirdStep:
    """The mean in each class of one normal outcome, (1, m)."""
    free = ["means", "residuals"] if variances == "varying" else ["means"]
    analysis = _fitted(rows, "y ~ 1", {"y": values[0]}, {}, class_free=free)
    return _estimates(analysis, rows, [(t, ("y", "~1", "")) for t in range(len(rows.marks))])


def ml_probabilities(rows: Subset, values: Array) -> ThirdStep:
    """The probability of each category in each class, class by class, given their indicators (f, m)."""
    count, size = len(rows.marks), len(values)
    analysis = _fitted(rows, "y ~ 1", {"y": values.argmax(0)}, {"y": "nominal"})
    keys = [(t, (f"y[{k}]", "~1", "")) for t in range(count) for k in range(1, size)]
    logits = _estimates(analysis, rows, keys)
    chances = special.softmax(np.pad(logits.values.reshape(count, -1), ((0, 0), (1, 0))), axis=1)
    by_logit = (chances[..., None] * np.eye(size) - outer(chances))[..., 1:]
    chain = np.einsum("tkl,tu->tkul", by_logit, np.eye(count)).reshape(chances.size, -1)
    by_errors = np.tensordot(chain, logits.by_errors, 1)
    return ThirdStep(chances.ravel(), chain @ logits.influence, by_errors)


def _fitted(
    rows: Subset, text: str, columns: Mapping[str, Any], family: Mapping[str, str], **options: Any
) -> MixtureAnalysis:
    if not rows.marks.any(1).all():
        raise DataError(f"No row that is assigned to class {rows.marks.sum(1).argmin() + 1} has a value.")
    logs = np.log(np.maximum(rows.errors, _RAREST))
    lines = [
        f"`assigned[{s}]` ~ c({', '.join(f'{x:.15f}' for x in logs[:, s] - logs[:, 0])})*1"
        for s in range(1, len(logs))
    ]
    design = {"weight": rows.weights / rows.frequency, "count": rows.frequency}
    frame = pd.DataFrame({"assigned": rows.marks.argmax(0), **design, **columns})
    given = options | {
        "classes": len(logs),
        "starts": _STARTS,
        "family": {"assigned": "nominal", **family},
        "sampling_weights": "weight",
        "frequency": "count",
    }
    syntax = parse("\n".join(["assigned ~ 1", *lines, text]))
    analysis = analyse(job_of(syntax, frame, read_options("sem", given), given))
    if not analysis.solution.converged:
        raise ConvergenceError("The third step did not converge. Try method='bch'.")
    return analysis


def _estimates(analysis: MixtureAnalysis, rows: Subset, keys: Sequence[tuple[int, Key]]) -> ThirdStep:
    """Return these parameters, each given by its block and its key.

    A row's log-likelihood changes with log D[t, s] by its posterior probability of t, if it is assigned to s.
    So the scores change with log D as those probabilities do with the parameters.
    """
    places = {(row.block, row.key): i for i, row in enumerate(analysis.table.rows)}
    at = [places[key] for key in keys]
    found = sensitivity(analysis, replace(analysis.sample.cases[0], weights=rows.weights), rows.marks)
    if not found.roots.size:
        raise ConvergenceError(
            "All estimates run away to infinity. Either some class is predicted perfectly, or the assigned "
            "classes say too little about the true ones; see classification_table()."
        )
    gain = analysis.state.row_gradients(at).T @ found.roots
    by_errors = found.slopes / (np.maximum(rows.errors, _RAREST) * rows.weights.sum())
    return ThirdStep(analysis.estimates.est[at], gain @ found.influence, np.tensordot(gain, by_errors, 1))
