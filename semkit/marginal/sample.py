"""Rows of normal, categorical and count variables to a sample."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, any_along
from semkit.data.categories import doubtful_categories, encode
from semkit.data.columns import Columns
from semkit.data.frames import Block, assembled, part_moments
from semkit.data.rows import Rows, split
from semkit.data.sample import Cases, Sample, in_group
from semkit.data.screening import require_independent, require_variation
from semkit.errors import DataError, ModelError
from semkit.messages import listing

COUNTS = ("poisson", "negative_binomial")
_CHUNK = 2**17


def with_nominal_order(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Give nominal columns an order, which only chooses the reference: their own, or else the sorted one."""
    columns, frame = Columns(frame.columns), frame.copy(deep=False)
    for name in names:
        column = frame[columns[name]]
        if isinstance(column.dtype, pd.CategoricalDtype):
            frame[columns[name]] = column.cat.as_ordered()
        elif column.dtype.kind not in "fiub":
            order = sorted(column.dropna().unique(), key=lambda label: (isinstance(label, str), label))
            frame[columns[name]] = pd.Categorical(column, order, ordered=True)
    return frame


def linked_sample(
    rows: Rows,
    kinds: Mapping[str, str],
    categorical: Mapping[str, pd.Series[Any]],
    given: Sequence[str],
    listwise: bool,
) -> Sample:
    """`kinds` are the families of the linked variables. The likelihood is conditional on `given`."""
    names, groups = list(rows.wanted.places), rows.design.labels
    if not rows.wanted.used().all():
        raise ModelError("Every group: block of this model needs the same observed variables. Add 0* paths.")
    if given and rows.gaps:  # A row of covariates alone says nothing about what depends on them.
        answered = any_along(~np.isnan(rows.values)[[names.index(y) for y in names if y not in given]], 0)
        rows = replace(rows, excluded=rows.excluded | {"only covariates": ~answered})
    all_cases, dropped = split(rows, listwise)
    categories = {
        name: encode(all_cases, names.index(name), column, ()) for name, column in categorical.items()
    }
    for name, kind in kinds.items():
        _require_support(
            name, kind, categories.get(name, ()), [cases.values[names.index(name)] for cases in all_cases]
        )
    blocks = [
        _summarised(replace(cases, values=cases.values[: len(names)]), names, kinds, in_group(groups, block))
        for block, cases in enumerate(all_cases)
    ]
    sample = assembled(rows, blocks, dropped, part_moments(rows, all_cases))
    ordered = {name: labels for name, labels in categories.items() if kinds[name] != "nominal"}
    return replace(sample, problems=(*sample.problems, *doubtful_categories(ordered)), categories=categories)


def _require_support(name: str, kind: str, labels: Sequence[Hashable], values: Sequence[Array]) -> None:
    if kind == "guessing" and len(labels) > 2:
        raise DataError(
            f"Guessing is for right and wrong answers, but {name} has {len(labels)} categories. Recode it."
        )
    if kind in COUNTS:
        require_counts(name, np.concatenate(values))


def empty_categories(sample: Sample, name: str, blocks: Iterable[Cases]) -> list[int]:
    """The codes of a variable's categories that none of these rows has."""
    found = np.unique(np.concatenate([cases.values[sample.variables.index(name)] for cases in blocks]))
    return [k for k in range(len(sample.categories[name])) if k not in found]


def require_counts(name: str, values: Array) -> None:
    if len(wrong := values[(values < 0) | (values % 1 > 0)]):
        raise DataError(
            f"{name} is declared a count, but it holds {wrong[0]:g}. Counts are whole numbers from 0. "
            "Correct the value, replace it with NaN if it means missing, or choose another family."
        )


def pairwise_moments(values: Array, weights: Array | None) -> tuple[Array, Array, Array]:
    """Return means (p,), covariances over the rows that have both (p, p), and the share of such rows."""
    p, n = values.shape
    weights = np.ones(n) if weights is None else weights
    shift = np.nan_to_num(np.fmin.reduce(values[:, :64], axis=1))  # Any value near the rest keeps the digits.
    products, counts, sums = np.zeros((3, p, p))
    for start in range(0, n, step := max(256, _CHUNK // p)):
        root = np.sqrt(weights[start : start + step])
        part = (values[:, start : start + step] - shift[:, None]) * root
        marks = root[None]
        if (gaps := np.isnan(part)).any():
            part[gaps], marks = 0.0, ~gaps * root
        products += part @ part.T
        counts += marks @ marks.T
        sums += part @ marks.T
    with np.errstate(all="ignore"):
        means = np.nan_to_num(sums / counts)
        cov = np.nan_to_num(products / counts) - means * means.T
        return shift + means.diagonal(), cov, counts / weights.sum()


def _summarised(cases: Cases, names: Sequence[str], kinds: Mapping[str, str], where: str) -> Block:
    mean, cov, coverage = pairwise_moments(cases.values, cases.weights)
    # Within a group, an item may be unanswered or answered alike: other groups can supply its parameters.
    checked = [i for i, name in enumerate(names) if name not in kinds or not where]
    if absent := [names[i] for i in checked if not coverage[i, i]]:
        raise DataError(
            f"There are no values{where} of {listing(absent)}. Remove what is empty from the model."
        )
    varying = [i for i in checked if kinds.get(names[i]) not in COUNTS or not mean[i]]
    require_variation(mean[varying], cov[np.ix_(varying, varying)], [names[i] for i in varying], where)
    whole = [i for i, name in enumerate(names) if name not in kinds and coverage[i, i] > 1 - 1e-12]
    if len(whole) > 1:
        require_independent(cov[np.ix_(whole, whole)], [names[i] for i in whole], where)
    return Block(replace(cases, origin=np.zeros(len(names))), mean, cov, coverage.round(12))
