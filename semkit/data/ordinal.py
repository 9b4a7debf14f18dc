"""Rows with ordinal variables to a sample of their latent responses."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, any_along, behind_singularity
from semkit.data.categories import doubtful_categories, encode
from semkit.data.frames import Block, assembled, available_moments, coverage_of, part_moments, with_blocks
from semkit.data.rows import Rows, split
from semkit.data.sample import Cases, Sample, in_group
from semkit.data.screening import require_independent, require_variation
from semkit.errors import DataError, ModelError
from semkit.messages import Problem, listing
from semkit.polychoric.statistics import LatentStatistics, latent_statistics


def ordinal_sample(
    rows: Rows, ordinal: Mapping[str, pd.Series[Any]], given: tuple[str, ...], listwise: bool
) -> Sample:
    """`ordinal` holds the ordinal variables' columns. The statistics are conditional on `given`."""
    names, groups = list(rows.wanted.places), rows.design.labels
    if given and rows.gaps:  # A row of covariates alone says nothing about what depends on them.
        outcomes = [name not in given for name in names]
        answered = any_along(~np.isnan(rows.values[: len(names)][outcomes]), 0)
        rows = replace(rows, excluded=rows.excluded | {"only covariates": ~answered})
    _require_supported(rows, ordinal, given, listwise)
    all_cases, dropped = split(rows, listwise)
    places = [in_group(groups, block, rows.design.group_column) for block in range(len(groups))]
    categories = {name: encode(all_cases, names.index(name), ordinal[name], places) for name in ordinal}
    blocks, statistics = _summarised(all_cases, names, categories, given, groups)
    sample = assembled(rows, blocks, dropped, part_moments(rows, all_cases))
    problems = (*sample.problems, *doubtful_categories(categories))
    return replace(sample, problems=problems, given=given, categories=categories, latent=statistics)


def with_latent_statistics(sample: Sample) -> Sample:
    """Work out the statistics of a sample whose cases have changed."""
    names = list(sample.variables)
    blocks, statistics = _summarised(sample.cases, names, sample.categories, sample.given, sample.groups)
    return replace(with_blocks(sample, blocks), latent=statistics)


def _summarised(
    all_cases: Sequence[Cases],
    names: list[str],
    categories: Mapping[str, Sequence[Hashable]],
    given: Sequence[str],
    groups: tuple[Hashable, ...],
) -> tuple[list[Block], tuple[LatentStatistics, ...]]:
    blocks, statistics = [], []
    for block, cases in enumerate(all_cases):
        cases, where = replace(cases, values=cases.values[: len(names)]), in_group(groups, block)
        statistics.append(_statistics(cases, names, categories, given, where))
        blocks.append(_joint(cases, statistics[-1], names, given, where))
    return blocks, tuple(statistics)


def _require_supported(
    rows: Rows, ordinal: Mapping[str, object], given: Sequence[str], listwise: bool
) -> None:
    if not rows.wanted.used().all():
        raise ModelError("With ordinal variables, every group: block needs the same observed variables.")
    for product, parts in rows.wanted.products.items():
        if not ordinal.keys().isdisjoint((product, *parts)):
            raise ModelError(f"The product {product} involves an ordinal variable. Products need numbers.")
    if not listwise and (gaps := [f"{name} ({rows.gaps[name]})" for name in given if name in rows.gaps]):
        raise DataError(
            f"The fit is conditional on the covariates, but values are missing in {listing(gaps)}. Choose: "
            "missing='listwise' uses only the complete rows, and conditional_x=False uses every observed "
            "value by taking the covariates as normal."
        )


def _statistics(
    cases: Cases,
    names: list[str],
    categories: Mapping[str, Sequence[Hashable]],
    given: Sequence[str],
    where: str,
) -> LatentStatistics:
    continuous = [i for i, name in enumerate(names) if name not in categories]
    mean, variance = available_moments(cases.values[continuous], cases.weights)
    require_variation(mean, np.diag(variance), [names[i] for i in continuous], where)
    complete = [i for i in continuous if not np.isnan(cases.values[i]).any()]
    if len(complete) > 1:
        require_independent(np.cov(cases.values[complete]), [names[i] for i in complete], where)
    outcomes = [i for i, name in enumerate(names) if name not in given]
    counts = [len(categories.get(names[i], ())) for i in outcomes]
    covariates = cases.values[[names.index(name) for name in given]]
    try:
        return latent_statistics(
            cases.values[outcomes], counts, covariates, cases.weights, [names[i] for i in outcomes]
        )
    except DataError as error:
        raise DataError(_placed(str(error), where)) from None


def _joint(
    cases: Cases, latent: LatentStatistics, names: list[str], given: Sequence[str], where: str
) -> Block:
    """Put the conditional moments and those of the covariates together."""
    outcomes = [i for i, name in enumerate(names) if name not in given]
    covariates = [names.index(x) for x in given]
    p = len(names)
    slopes, mean, cov = np.eye(p)[:, covariates], np.zeros(p), np.zeros((p, p))
    slopes[outcomes], mean[outcomes], cov[np.ix_(outcomes, outcomes)] = latent.slopes, latent.mean, latent.cov
    if given:
        values, weights = cases.values[covariates], cases.weights
        among = np.cov(values, aweights=weights, ddof=0).reshape(len(given), -1) / (1 - 1 / cases.nobs)
        mean += slopes @ np.average(values, axis=1, weights=weights)
        cov += slopes @ among @ slopes.T
    problems = [problem._replace(text=_placed(problem.text, where)) for problem in latent.problems]
    problems += _not_positive_definite(latent.cov, [names[i] for i in outcomes], where)
    coverage = coverage_of(cases, names, np.ones(p, dtype=bool), where)
    return Block(cases, mean, cov, coverage, tuple(problems))


def _placed(text: str, where: str) -> str:
    return f"{text} (This is{where}.)" if where else text


def _not_positive_definite(cov: Array, names: Sequence[str], where: str) -> Iterator[Problem]:
    if involved := listing(names[i] for i in behind_singularity(cov, 1e-10, share=0.4)):
        yield Problem(
            f"The matrix of polychoric correlations{where} is not positive definite, mostly on account of "
            f"{involved}. Robust fit indices are not available. Look for sparse or redundant items."
        )
