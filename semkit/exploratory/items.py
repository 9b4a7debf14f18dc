"""The items of an analysis that has no model text: every column that no option claims."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import pandas as pd

from semkit.algebra.threads import threads_for
from semkit.arguments import require_known
from semkit.data.columns import Columns
from semkit.data.design import DESIGN_OPTIONS
from semkit.data.files import DataLike
from semkit.data.sample import Sample
from semkit.data.summaries import by_group, summary_groups
from semkit.errors import DataError, SemkitWarning
from semkit.messages import counted
from semkit.options import read_options
from semkit.preparation import job_of, prepare
from semkit.syntax.statements import Statement, Syntax


class SampleOptions(TypedDict, total=False):
    """How the correlations are obtained. Each option is as in sem()."""

    sample_cov: pd.DataFrame | None
    sample_nobs: int | None
    ordered: bool | str | Sequence[str] | None
    missing: str | None
    sampling_weights: str | None
    frequency: str | None


def items_of(data: DataLike, given: Mapping[str, Any], least: int) -> tuple[pd.DataFrame | None, list[str]]:
    """Return the rows, if there are any, and the items' names."""
    options = read_options("cfa", given)
    frame = source = job_of(Syntax((), ()), data, options, given).frame
    if source is None:
        groups = summary_groups(given["sample_cov"], options.group_label)
        source = next(iter(by_group(given["sample_cov"], not groups).values()))
    claimed = Columns([*filter(None, (getattr(options, name) for name in DESIGN_OPTIONS)), *options.aux])
    items = [name for name in Columns(source.columns).names if name not in claimed]
    if len(items) < least:
        raise DataError(f"The data have {counted(len(items), 'item')}, but at least {least} are needed.")
    return frame, items


def sample_of(frame: pd.DataFrame | None, items: Sequence[str], given: Mapping[str, Any]) -> Sample:
    """Return the moments that a factor model would be fitted to: by full-information ML, or polychoric."""
    Columns(frame.columns if frame is not None else items).require(dict.fromkeys(items, "data"))
    syntax = Syntax(tuple(Statement(item, "~~", item) for item in items), ())
    with threads_for(len(items)):
        return prepare(job_of(syntax, frame, read_options("cfa", given), given)).sample


def has_plain_moments(sample: Sample, given: Mapping[str, Any]) -> bool:
    """Whether the rows are complete, continuous and unweighted, so that normal theory can apply."""
    return not (sample.categories or (sample.coverage < 1).any() or given.get("sampling_weights"))


def read_sample(
    data: DataLike, given: Mapping[str, Any], least: int = 2
) -> tuple[pd.DataFrame | None, Sample]:
    """What every function without a model calls. A warning points at the line that called that function."""
    require_known(given, SampleOptions.__annotations__, "An analysis without a fitted model")
    if not isinstance(given.get("sample_cov"), pd.DataFrame | None):
        raise DataError("sample_cov must be one pandas DataFrame with named columns.")
    frame, items = items_of(data, given, least)
    sample = sample_of(frame, items, given)
    if not sample.is_covered:
        raise DataError("Some items are never observed together, so they have no correlation. Remove one.")
    if serious := [problem.text for problem in sample.problems if problem.serious]:
        warnings.warn("\n".join(serious), SemkitWarning, stacklevel=3)
    return frame, sample
