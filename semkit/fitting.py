"""The fitting functions: one pass through the pipeline."""

import warnings
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any, Unpack

from semkit import families
from semkit.data.files import DataLike
from semkit.errors import ConvergenceError, SemkitWarning
from semkit.fit import Fit
from semkit.inference.analysis import Analysis
from semkit.model import Model
from semkit.options import FitOptions, read_options
from semkit.preparation import Job, job_of

type ModelLike = Model | str | PathLike[str]


def sem(model: ModelLike, data: DataLike = None, **options: Unpack[FitOptions]) -> Fit:
    """Fit a structural equation model, with the default parameters of lavaan's sem().

    `model` is text, a Model or a Path. `data` is a table or a path (see read_data); in its place,
    pass `sample_cov` and `sample_nobs`. See FitOptions for the options.
    """
    return fit_as("sem", model, data, options)


def cfa(model: ModelLike, data: DataLike = None, **options: Unpack[FitOptions]) -> Fit:
    """Fit a confirmatory factor model. As in lavaan, the arguments and defaults are those of sem()."""
    return fit_as("cfa", model, data, options)


def growth(model: ModelLike, data: DataLike = None, **options: Unpack[FitOptions]) -> Fit:
    """Fit a latent curve model: as sem(), but observed intercepts are zero and latent means are free."""
    return fit_as("growth", model, data, options)


def fit_as(
    kind: str,
    model: ModelLike,
    data: DataLike,
    given: Mapping[str, Any],
    analyse: Callable[[Job], Analysis] = families.analyse,
) -> Fit:
    """What every fitting function calls. A warning points at the line that called that function."""
    options = read_options(kind, given)
    model = model if isinstance(model, Model) else Model(model)
    job = job_of(model.syntax, data, options, given)
    analysis = analyse(job)
    fit = Fit(model, analysis, job.frame, given)
    if not fit.converged:
        raise ConvergenceError(fit.problems[0], fit)
    if serious := [problem.text for problem in analysis.problems if problem.serious]:
        warnings.warn("\n".join(serious), SemkitWarning, stacklevel=3)
    return fit
