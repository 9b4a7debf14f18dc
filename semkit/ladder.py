"""Measurement invariance: a ladder of ever tighter models, and what to free where one fails."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from types import MappingProxyType
from typing import Any, Unpack

import pandas as pd

from semkit.algebra.threads import threads_for
from semkit.comparison import compare, compare_nested, converged
from semkit.data.files import DataLike, as_frame
from semkit.errors import (
    ConvergenceError,
    IdentificationError,
    OptionError,
    SemkitError,
    SemkitWarning,
)
from semkit.fit import Fit
from semkit.fitting import ModelLike, cfa
from semkit.graph.efa import factors_in
from semkit.graph.table import ParameterTable, Status
from semkit.inference.moments import MomentAnalysis
from semkit.inference.score import release_tests
from semkit.ladder_steps import Step, refuse_curve, steps_after
from semkit.messages import listing
from semkit.model import Model
from semkit.options import FitOptions, read_options
from semkit.results.document import Summary
from semkit.results.formats import count
from semkit.results.ladder_sections import Search, ladder_sections
from semkit.results.versions import best_version
from semkit.syntax.printer import quoted
from semkit.syntax.statements import Key


def invariance(
    model: ModelLike, data: DataLike = None, *, alpha: float = 0.05, **options: Unpack[FitOptions]
) -> Invariance:
    """Fit the configural, metric, scalar and strict models, and test each against the one before.

    Pass `group`, and any other option of cfa() but group_equal; group_partial holds at every step. With
    ordinal items, equal thresholds come before equal loadings. A step fails if its p-value is below `alpha`.
    """
    checked = read_options("cfa", options)
    if checked.group_equal:
        raise OptionError("invariance() sets group_equal itself, step by step. Remove it, or use cfa().")
    if not isinstance(alpha, float) or not 0 < alpha < 1:
        raise OptionError(f"alpha must be a level between 0 and 1, such as 0.05, not {alpha!r}.")
    model = model if isinstance(model, Model) else Model(model)
    refuse_curve(model)
    frame = None if data is None else as_frame(data)

    def fit(step: Step, freed: Sequence[str]) -> Fit:
        given: dict[str, Any] = {**options, "group_equal": step.equal}
        given["group_partial"] = [*checked.group_partial, *freed] if step.equal else None
        if freed:  # Effect coding within each group would hold a freed parameter where it was.
            given["effect_coding"] = None
        return cfa(step.model, frame, **given)

    fits = {"configural": fit(Step(model, ()), ())}
    steps, notes = steps_after(fits["configural"])
    for name, step in steps.items():
        try:
            fits[name] = fit(step, ())
        except SemkitError as error:
            error.args = (f"At the {name} step: {error}",)
            raise
    return Invariance(fits, alpha, notes, lambda name, freed: fit(steps[name], freed))


class Invariance:
    """What invariance() returns. It prints as its summary."""

    def __init__(
        self,
        fits: Mapping[str, Fit],
        alpha: float,
        notes: Sequence[str],
        refit: Callable[[str, Sequence[str]], Fit],
    ) -> None:
        self.fits: Mapping[str, Fit] = MappingProxyType(dict(fits))
        self.alpha = alpha
        self._notes, self._refit = tuple(notes), refit
        self._before = {step: fits[earlier] for earlier, step in pairwise(fits)}
        has_moments = all(isinstance(fit._analysis, MomentAnalysis) for fit in fits.values())
        self._table = _with_indices(compare(fits), fits) if has_moments else compare_nested(fits)

    @property
    def table(self) -> pd.DataFrame:
        """As compare(), with CFI, RMSEA, SRMR and their changes; a suffix marks robust or scaled ones.

        Fits that are compared by their likelihoods have no indices.
        """
        return self._table.copy()

    @property
    def remarks(self) -> list[str]:
        """Which groups were compared, what was free throughout, and why any step is left out."""
        last = list(self.fits.values())[-1]
        sample, partial = last._analysis.sample, last.options.group_partial
        sizes = (f"{label} (n = {count(n)})" for label, n in zip(sample.groups, sample.nobs, strict=True))
        freed = [f"Free across groups at every step: {listing(partial)}."] if partial else []
        return [f"The groups were {listing(sizes)}.", *freed, *self._notes]

    @property
    def failed(self) -> str | None:
        """The first step that its difference test rejects, or None."""
        return next((str(step) for step, p in self._table["pvalue"].items() if p < self.alpha), None)

    def score_tests(self, step: str | None = None) -> pd.DataFrame:
        """A test of each parameter that a step holds equal, the largest first; by default, the failed step.

        `parameter` is written as group_partial takes it. Each test supposes that the others are equal.
        """
        step = self.failed if step is None else step
        if step not in self._before:
            cause = "No step failed" if step is None else f"No step {step!r} holds parameters equal"
            raise OptionError(f"{cause}. Pass step={listing(map(repr, self._before), 'or')}.")
        return _score_tests(self._before[step], self.fits[step])

    @property
    def to_free(self) -> list[str]:
        """What to add to group_partial for the failed step, found by freeing the worst and refitting."""
        return list(self._search[0])

    @cached_property
    def _search(self) -> tuple[list[str], float]:
        """Free one parameter at a time until the step passes or none stands out; also return its p-value."""
        freed: list[str] = []
        if (step := self.failed) is None:
            return freed, float("nan")
        before, fit, pvalue = self._before[step], self.fits[step], float(self._table["pvalue"][step])
        while pvalue < self.alpha:
            tests = _score_tests(before, fit)
            candidates = tests["parameter"][(tests["pvalue"] < self.alpha) & ~tests["parameter"].isin(freed)]
            if candidates.empty:
                break
            try:
                with warnings.catch_warnings(action="ignore", category=SemkitWarning):
                    fit = self._refit(step, [*freed, candidates.iloc[0]])
            except ConvergenceError, IdentificationError:
                break
            freed.append(candidates.iloc[0])
            pvalue = float(compare(before, fit)["pvalue"].iloc[1])
        return freed, pvalue

    def summary(self) -> Summary:
        """The ladder, the verdict and what to free, as text to print; in a notebook, as HTML."""
        analyses, failure = converged(self.fits.items()), None
        if self.failed is not None:
            failure = self.failed, Search(self.score_tests(), *self._search)
        return Summary.of(list(ladder_sections(analyses, self._table, self._notes, self.alpha, failure)))

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _with_indices(table: pd.DataFrame, fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Add the best version of each index that every step has."""
    each = {name: fit._analysis.measures for name, fit in fits.items()}
    measures = pd.DataFrame(each).T.loc[table.index]
    columns: dict[str, Any] = {}
    for index in ("cfi", "rmsea", "srmr"):
        name = index + best_version(index, each.values())
        columns |= {name: measures[name], f"{name}_diff": measures[name].diff()}
    words = [name for name in ("method", "note") if name in table]
    return table.drop(columns=words).assign(**columns).join(table[words])


def _score_tests(before: Fit, fit: Fit) -> pd.DataFrame:
    analysis = fit._analysis
    # A rotation mixes its factors, so nothing of theirs can be freed alone.
    rotated = {f for block in factors_in(fit.model.syntax).values() if len(block) > 1 for f in block}
    tied = _newly_tied(before._analysis.table, analysis.table)
    sets = {key: rows for key, rows in tied.items() if key[0] not in rotated}
    with threads_for(len(analysis.sample.variables)):
        tests = release_tests(analysis, list(sets.values()))
    rows = [
        (_written(key), test.statistic, test.df, test.pvalue)
        for key, test in zip(sets, tests, strict=True)
        if test.df
    ]
    frame = pd.DataFrame(rows, columns=["parameter", "statistic", "df", "pvalue"])
    return frame.sort_values(["pvalue", "statistic"], ascending=[True, False], ignore_index=True)


def _newly_tied(before: ParameterTable, table: ParameterTable) -> dict[Key, list[int]]:
    """Return the later groups' rows of each parameter that a step ties and that group_partial can free.

    What the user fixed, or held equal by a label, is as it was a step before.
    """
    open_to_change = {
        (row.block, row.key)
        for row, leader in zip(before.rows, before.leaders, strict=True)
        if before.rows[leader].block == row.block and (row.status is Status.FREE or row.by_default)
    }
    sets: dict[Key, list[int]] = {}
    for i, (row, leader) in enumerate(zip(table.rows, table.leaders, strict=True)):
        if table.rows[leader].block != row.block and (row.block, row.key) in open_to_change:
            sets.setdefault(row.key, []).append(i)
    return sets


def _written(key: Key) -> str:
    lhs, op, rhs = key
    return f"{quoted(lhs)} ~ 1" if op == "~1" else f"{quoted(lhs)} {op} {quoted(rhs)}"
