"""What a saved fit says of its sample: counts and moments, and never a row."""

from typing import Any

import numpy as np

from semkit.algebra.dense import Array, Index, Mask
from semkit.data.sample import Cases, Sample
from semkit.errors import DataError
from semkit.messages import Problem, counted
from semkit.privacy import without_extremes
from semkit.saving.absent import Absent, absent
from semkit.saving.values import Part, numbers, read_numbers, read_tagged, read_triangle, tagged, triangle

SMALLEST_GROUP = 5  # Rows


def describe_sample(sample: Sample, products: set[str]) -> Part:
    """`products` are the variables that enter a product."""
    for label, rows in zip(sample.groups, sample.nobs.tolist(), strict=False):
        if rows < SMALLEST_GROUP:
            raise DataError(
                f"The fit cannot be saved: group {label} has only {counted(rows, 'row')}, which its means "
                f"and covariances would give away. Merge or drop groups of fewer than {SMALLEST_GROUP}."
            )
    is_complete = bool((sample.coverage == 1).all())
    by_group = zip(sample.cases, sample.present, strict=False)
    return {
        "variables": sample.variables,
        "groups": tagged(list(sample.groups)),
        "categories": {name: tagged(list(labels)) for name, labels in sample.categories.items()},
        "conditional_on": sample.given,
        "nobs": numbers(sample.nobs),
        "dropped": tagged(dict(sample.dropped))["mapping"],
        "mean": numbers(sample.mean),
        "cov": triangle(sample.cov),
        "coverage": None if is_complete else triangle(sample.coverage),
        "parts_of_products": {name: numbers(np.array(both)) for name, both in sample.part_moments.items()},
        "polychoric": bool(sample.latent),
        "has_saturated_fit": bool(sample.has_saturated_fit),
        "counts": [_describe_cases(cases, present, sample, products) for cases, present in by_group],
    }


def _describe_cases(cases: Cases, present: Mask, sample: Sample, products: set[str]) -> Part:
    values = {name: cases.distinct(i) for i, name in enumerate(sample.variables) if name in products}
    return {
        "clusters": None if cases.clusters is None else cases.units,
        "missing_patterns": cases.patterns if np.isnan(cases.values).any() else 1,
        "incomplete": cases.incomplete(present),
        "two_values": {name: numbers(own) for name, own in values.items() if len(own) == 2},
        "score_cov": triangle(cases.pairwise_cov(np.arange(len(present)))) if sample.latent else None,
    }


class CountedCases(Absent):
    """In place of a group's Cases: the few facts about all its rows together that tables report."""

    def __init__(self, part: Part, variables: tuple[str, ...]) -> None:
        by_cluster = (
            {"clusters": absent(), "units": part["clusters"]} if part["clusters"] else {"clusters": None}
        )
        super().__init__(patterns=part["missing_patterns"], **by_cluster)
        self._part, self._variables = part, variables

    def incomplete(self, present: Mask) -> float:
        return float(self._part["incomplete"])

    def distinct(self, i: int) -> Array:
        """Empty unless there are two."""
        return read_numbers(self._part["two_values"].get(self._variables[i], []))

    def pairwise_cov(self, at: Index) -> Array:
        return np.asarray(read_triangle(self._part["score_cov"])[np.ix_(at, at)])


def restore_sample(part: Part) -> Sample:
    variables, cov = tuple(part["variables"]), read_triangle(part["cov"])
    cases: tuple[Any, ...] = tuple(CountedCases(each, variables) for each in part["counts"])
    moments = {name: read_numbers(both) for name, both in part["parts_of_products"].items()}
    return Sample(
        variables,
        tuple(read_tagged(part["groups"])),
        read_numbers(part["nobs"]),
        read_numbers(part["mean"]),
        cov,
        np.ones_like(cov) if part["coverage"] is None else read_triangle(part["coverage"]),
        dropped=dict(part["dropped"]),
        cases=cases,
        part_moments={name: (mean, variance) for name, (mean, variance) in moments.items()},
        has_saturated_fit=part["has_saturated_fit"],
        given=tuple(part["conditional_on"]),
        categories={name: tuple(read_tagged(labels)) for name, labels in part["categories"].items()},
        latent=(absent(),) * len(cov) * part["polychoric"],
    )


def describe_problem(problem: Problem) -> Part:
    return {"text": without_extremes(problem.text), "serious": bool(problem.serious)}
