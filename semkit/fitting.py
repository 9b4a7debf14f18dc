"""The fitting functions: one pass through the pipeline."""

import warnings
from collections.abc import Mapping
from os import PathLike
from typing import Any, TypeAlias, Unpack

from semkit.algebra.threads import threads_for
from semkit.errors import ConvergenceError, SemkitWarning
from semkit.fit import Fit
from semkit.inference.analysis import analyse
from semkit.model import Model
from semkit.options import FitOptions, read_options
from semkit.preparation import DataLike, prepare

ModelLike: TypeAlias = Model | str | PathLike[str]


def sem(model: ModelLike, data: DataLike = None, **options: Unpack[FitOptions]) -> Fit:
    """Fit a structural equation model, with the default parameters of lavaan's sem().

    `model` is text, a Model or a Path. `data` is a DataFrame or the path of a CSV file; in its place,
    pass `sample_cov` and `sample_nobs`. See FitOptions for the options.
    """
    return _fit("sem", model, data, options)


def cfa(model: ModelLike, data: DataLike = None, **options: Unpack[FitOptions]) -> Fit:
    """Fit a confirmatory factor model. As in lavaan, the arguments and defaults are those of sem()."""
    return _fit("cfa", model, data, options)


def growth(model: ModelLike, data: DataLike = None, **options: Unpack[FitOptions]) -> Fit:
    """Fit a latent curve model: as sem(), but observed intercepts are zero and latent means are free."""
    return _fit("growth", model, data, options)


def _fit(kind: str, model: ModelLike, data: DataLike, given: Mapping[str, Any]) -> Fit:
    options = read_options(kind, given)
    model = model if isinstance(model, Model) else Model(model)
    with threads_for(len({statement.rhs for statement in model.syntax.statements})):
        analysis = analyse(*prepare(model.syntax, data, options, given))
    fit = Fit(model, analysis)
    if not fit.converged:
        raise ConvergenceError(fit.problems[0], fit)
    if serious := [problem.text for problem in analysis.problems if problem.serious]:
        warnings.warn("\n".join(serious), SemkitWarning, stacklevel=3)
    return fit
