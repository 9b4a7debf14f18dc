"""The fitting functions: one pass through the pipeline."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, TypeAlias, Unpack

import pandas as pd

from semkit.data.columns import Columns
from semkit.data.files import read_data
from semkit.data.frames import sample_from_frame
from semkit.data.summaries import sample_from_summary
from semkit.errors import ConvergenceError, DataError, OptionError, SemkitWarning
from semkit.fit import Fit
from semkit.graph import checks
from semkit.graph.build import parameter_table, refuse_unsupported
from semkit.graph.paths import roles_in
from semkit.inference.analysis import analyse
from semkit.model import Model
from semkit.options import SUMMARY_DATA, FitOptions, Options, read_options

ModelLike: TypeAlias = Model | str | PathLike[str]
DataLike: TypeAlias = pd.DataFrame | str | PathLike[str] | None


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
    graph = model.graph
    roles = roles_in(graph)
    refuse_unsupported(model.syntax.statements, roles)
    cov, mean, nobs = (given.get(name) for name in SUMMARY_DATA)
    options = _with_mean_structure(options, model, given)
    frame = _frame(data, given)
    columns = Columns(frame.columns)
    checks.refuse_label_for_product(model.syntax, columns)
    lines = {name: graph.nodes[name]["line"] for name in roles.observed}
    if data is None:
        sample = sample_from_summary(cov, mean, nobs, lines, roles.products)
    else:
        sample = sample_from_frame(frame, columns, lines, roles.products, options)
    table = parameter_table(model.syntax, roles, options)
    checks.require_scales(table)
    analysis = analyse(table, sample, options, checks.model_problems(table, columns))
    fit = Fit(model, analysis)
    if not fit.converged:
        raise ConvergenceError(fit.problems[0], fit)
    if serious := [problem.text for problem in analysis.problems if problem.serious]:
        warnings.warn("\n".join(serious), SemkitWarning, stacklevel=3)
    return fit


def _frame(data: DataLike, given: Mapping[str, Any]) -> pd.DataFrame:
    """Return the data, or else the covariance matrix: the frame whose columns name the variables."""
    summaries = [name for name in SUMMARY_DATA if given.get(name) is not None]
    if data is not None and summaries:
        raise OptionError(f"Both data and {summaries[0]} were given. Pass either rows or summary statistics.")
    if data is None and "sample_cov" not in summaries:
        raise OptionError("There are no data. Pass a DataFrame or a path, or sample_cov and sample_nobs.")
    if data is None and given.get("missing") is not None:
        raise OptionError("missing= applies to rows, but only sample_cov was given. Remove it.")
    frame = (
        given["sample_cov"] if data is None else read_data(data) if isinstance(data, str | PathLike) else data
    )
    if not isinstance(frame, pd.DataFrame):
        what = "sample_cov" if data is None else "data"
        raise DataError(f"{what} must be a pandas DataFrame with named columns, not {type(frame).__name__}.")
    return frame


def _with_mean_structure(options: Options, model: Model, given: Mapping[str, Any]) -> Options:
    reasons = {
        "growth() models means": options.kind == "growth",
        "the model states an intercept": any(s.op == "~1" for s in model.syntax.statements),
        "sample_mean was given": given.get("sample_mean") is not None,
        "effect_coding='intercepts' codes means": options.effect_coding == {"intercepts"},
    }
    reason = next((text for text, applies in reasons.items() if applies), None)
    if reason and options.meanstructure is False:
        raise OptionError(f"meanstructure=False cannot hold, because {reason}. Remove one of the two.")
    needed = bool(reason or options.meanstructure)
    if needed and given.get("sample_cov") is not None and given.get("sample_mean") is None:
        raise OptionError(
            f"Means are needed, because {reason or 'meanstructure=True'}. Pass sample_mean too."
        )
    return replace(options, meanstructure=needed)
