"""Relates the classes to variables outside the model: reads them, runs a third step, and tests."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from semkit.algebra.dense import Array, Mask, any_along, correlation, outer, unit_scale
from semkit.data.columns import Columns, numbers
from semkit.data.design import label_text
from semkit.data.screening import refuse_huge, require_independent
from semkit.errors import DataError, SemkitError
from semkit.inference.chisquare import ChiSquare
from semkit.marginal.families import category_name
from semkit.marginal.sample import with_nominal_order
from semkit.messages import listing
from semkit.mixture.three_step.assignment import Assignment, Subset, ThirdStep
from semkit.mixture.three_step.bch import bch_covariates, bch_outcome
from semkit.mixture.three_step.third_step import ml_covariates, ml_means, ml_probabilities

_MOST_CATEGORIES = 30
_FAR = 3.0  # Standard errors


class External(NamedTuple):
    """One variable over the n fitted rows."""

    name: str
    values: Array  # (n,), numbers or the categories' codes; NaN where missing
    labels: Sequence[Hashable] | None  # Of the categories

    def features(self, kept: Mask) -> tuple[list[Any], Array]:
        """Return the categories that these rows have, with their indicators (f, m); or the numbers."""
        values = self.values[kept]
        if len(found := np.unique(values)) < 2:
            raise DataError(f"{self.name} does not vary among the rows that can be used. Leave it out.")
        if self.labels is None:
            return [None], values[None]
        return [self.labels[int(code)] for code in found], 1.0 * (values == found[:, None])


@dataclass
class Findings:
    """The rows of the result's tables."""

    estimates: list[dict[str, Any]] = field(default_factory=list)
    tests: list[dict[str, Any]] = field(default_factory=list)
    pairwise: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_external(
    frame: pd.DataFrame, assignment: Assignment, names: Sequence[str], categorical: Collection[str]
) -> list[External]:
    """`frame` has the rows of the fitted one. Text, booleans and Categoricals are categories."""
    columns, found = Columns(frame.columns), []
    columns.require(dict.fromkeys(names, "The third step"))
    for name in names:
        own = frame[[columns[name]]].iloc[assignment.positions]
        column = own.iloc[:, 0]
        if name not in categorical and column.dtype.kind not in "Ob":
            refuse_huge(values := numbers(column), name, column.index)
            found.append(External(name, values, None))
            continue
        codes, labels = pd.factorize(with_nominal_order(own, [name]).iloc[:, 0], sort=True)
        if len(labels) > _MOST_CATEGORIES:
            raise DataError(
                f"{name} has {len(labels)} categories, and the limit is {_MOST_CATEGORIES}. Merge some, or "
                "convert it to numbers if it is a scale."
            )
        found.append(External(name, np.where(codes < 0, np.nan, codes), labels.tolist()))
    return found


def covariate_findings(assignment: Assignment, variables: Sequence[External], method: str) -> Findings:
    """All covariates enter together, so a row needs them all."""
    kept = ~any_along(np.isnan([each.values for each in variables]), 0)
    owners, terms, design = [""], [("(intercept)", None)], []
    for variable in variables:
        labels, features = variable.features(kept)
        first = int(variable.labels is not None)  # The first category is the reference.
        owners += [variable.name] * len(labels[first:])
        terms += [(variable.name, label) for label in labels[first:]]
        design += list(features[first:])
    require_independent(np.atleast_2d(np.cov(design)), [term_name(*term) for term in terms[1:]], "")
    with _naming(listing(each.name for each in variables)):
        regression = bch_covariates if method == "bch" else ml_covariates
        step = regression(assignment.among(kept), np.array(design))
    # Class 1's logits are 0, which makes pairs of classes compare as they do for outcomes.
    values = np.pad(step.values, (len(terms), 0)).reshape(-1, len(terms))
    cov = np.pad(assignment.covariance(step, kept), (len(terms), 0))
    findings = Findings(notes=list(step.notes))
    findings.estimates = list(_estimates(values, cov, terms))[len(terms) :]
    for variable in variables:
        chosen = np.array([owner == variable.name for owner in owners])
        _add_tests(findings, variable.name, values, cov, chosen, _counts(assignment, kept))
    return findings


def outcome_findings(
    assignment: Assignment, variables: Sequence[External], method: str, variances: str
) -> Findings:
    """Each outcome is taken alone, on the rows that have it."""
    findings = Findings()
    for variable in variables:
        kept = ~np.isnan(variable.values)
        labels, features = variable.features(kept)
        by_ml: Callable[[Subset, Array], ThirdStep] = ml_probabilities
        if variable.labels is None:
            by_ml = partial(ml_means, variances=variances)
        with _naming(variable.name):
            step = (bch_outcome if method == "bch" else by_ml)(assignment.among(kept), features)
        values, cov = step.values.reshape(-1, len(labels)), assignment.covariance(step, kept)
        if variable.labels is not None:  # A category that a class never has is left with rounding error.
            values, cov = values.round(9) + 0.0, cov * outer(1.0 * (cov.diagonal() > 1e-16))
        findings.estimates += _estimates(values, cov, [(variable.name, label) for label in labels])
        if method == "ml" and variable.labels is None and _is_distorted(assignment, kept, features, step):
            findings.notes.append(
                f"{variable.name}: the means are far from those of BCH, which assumes no distribution. It is "
                "probably not normal within the classes, and has redrawn them. Pass method='bch'."
            )
        if variable.labels is not None and (values < 0).any():
            findings.notes.append(
                f"{variable.name}: a probability is negative, as BCH's can be near 0. Pass method='ml'."
            )
        chosen = np.arange(len(labels)) >= (variable.labels is not None)  # Probabilities sum to 1.
        _add_tests(findings, variable.name, values, cov, chosen, _counts(assignment, kept))
    return findings


def _is_distorted(assignment: Assignment, kept: Mask, features: Array, step: ThirdStep) -> bool:
    """If ML's assumptions hold, it differs from BCH by less than BCH's own standard error."""
    free = bch_outcome(assignment.among(kept), features)
    errors = np.sqrt(assignment.covariance(free, kept).diagonal())
    return bool((np.abs(step.values - free.values) > _FAR * errors).any())


def term_name(variable: str, category: Hashable) -> str:
    return variable if category is None else category_name(variable, label_text(category))


@contextmanager
def _naming(names: str) -> Iterator[None]:
    """The third step knows its variables only by position."""
    try:
        yield
    except SemkitError as error:
        raise type(error)(f"In the third step for {names}: {error}") from error


def _counts(assignment: Assignment, kept: Mask) -> dict[str, int]:
    used = round(assignment.among(kept).frequency.sum())
    return {"nobs": used, "missing": round(assignment.cases.nobs) - used}


def _estimates(values: Array, cov: Array, terms: Sequence[tuple[str, Any]]) -> Iterator[dict[str, Any]]:
    """`values` are (C, f)."""
    errors = np.sqrt(cov.diagonal()).reshape(values.shape)
    for (t, i), est in np.ndenumerate(values):
        name, label = terms[i]
        yield {"variable": name, "category": label, "latent_class": t + 1, "est": est, "se": errors[t, i]}


def _add_tests(
    findings: Findings, name: str, values: Array, cov: Array, chosen: Mask, counts: dict[str, int]
) -> None:
    """Test that the chosen columns of `values` (C, f) are alike in all classes, and in each two."""
    classes, columns = np.eye(len(values)), np.eye(len(chosen))[chosen]
    overall = _wald(np.kron(classes[1:] - classes[0], columns), values, cov)
    findings.tests.append({"variable": name, **overall, **counts})
    for a, b in combinations(range(len(values)), 2):
        contrast = np.kron(classes[b] - classes[a], columns)
        est = se = np.nan
        if len(contrast) == 1:
            est, se = contrast[0] @ values.ravel(), np.sqrt(contrast[0] @ cov @ contrast[0])
        pair = {"variable": name, "latent_class": b + 1, "against": a + 1, "difference": est, "se": se}
        findings.pairwise.append(pair | _wald(contrast, values, cov))


def _wald(contrast: Array, values: Array, cov: Array) -> dict[str, float]:
    """A probability that is held at 0 in both classes leaves nothing to test, and costs a degree."""
    spread = contrast @ cov @ contrast.T
    roots, vectors = np.linalg.eigh(correlation(spread))
    parts = vectors.T @ (contrast @ values.ravel() * unit_scale(spread.diagonal()))
    is_open = roots > 1e-9
    test = ChiSquare(float((parts[is_open] ** 2 / roots[is_open]).sum()), int(is_open.sum()))
    return {"statistic": test.statistic, "df": test.df, "pvalue": test.pvalue}


def estimate_table(findings: Findings, level: float, are_logits: bool) -> pd.DataFrame:
    frame = pd.DataFrame(findings.estimates)
    frame["category"] = pd.Series([row["category"] for row in findings.estimates], dtype=object)
    if are_logits:
        frame["z"] = frame["est"] / frame["se"].where(frame["se"] > 0)
        frame["pvalue"] = 2 * special.ndtr(-frame["z"].abs())
    margin = special.ndtri((1 + level) / 2) * frame["se"]
    frame = frame.assign(ci_lower=frame["est"] - margin, ci_upper=frame["est"] + margin)
    if are_logits:
        with np.errstate(over="ignore"):
            frame[["odds_ratio", "or_lower", "or_upper"]] = np.exp(frame[["est", "ci_lower", "ci_upper"]])
    return frame
