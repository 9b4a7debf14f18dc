"""What the summary and the list of problems say of rotated factors."""

from collections.abc import Iterator, Sequence

import numpy as np

from semkit.exploratory.arrangement import explained_variances
from semkit.exploratory.blocks import FactorSet, Member
from semkit.exploratory.rotation import Rotation, Search
from semkit.exploratory.turning import covariance_slots, loading_slots, residual_slots
from semkit.graph.table import ParameterTable
from semkit.inference.analysis import Analysis
from semkit.lisrel.structure import State
from semkit.messages import Problem, Section, counted, listing
from semkit.results.formats import count, rounded


def heywood_cases(state: State, sets: Sequence[FactorSet]) -> Iterator[Problem]:
    layout, totals = state.structure.layout, state.implied.variances()
    for _, block, _, items in (member for s in sets for member in s.members):
        residuals = {y: layout.slots[y, "~~", y] for y in items}
        varies = state.structure.map.varies[block] | state.structure.derived[block]
        cases = [
            y
            for y, slot in residuals.items()
            if varies[slot] and state.values[block, slot] <= 1e-9 * totals[block, layout.nodes[y]]
        ]
        if cases:
            yield Problem(
                f"Heywood case: the factors leave {listing(cases)}{state.structure.table.where(block)} no "
                "unique variance. That often means too many factors, or a factor that rests on one or two "
                "items. Try one factor fewer."
            )


def _searched(
    sets: Sequence[FactorSet], searches: Sequence[Search]
) -> Iterator[tuple[Member, Rotation, Search]]:
    """Yield each set that was rotated, as its first member, its rotation and its search."""
    rotated = [(s.first, s.rotation) for s in sets if s.rotation]
    return ((first, rotation, search) for (first, rotation), search in zip(rotated, searches, strict=True))


def _kind(rotation: Rotation, factors: Sequence[str]) -> str:
    return "oblique" if rotation.correlated(len(factors)).any() else "orthogonal"


def rotation_problems(
    table: ParameterTable, sets: Sequence[FactorSet], searches: Sequence[Search]
) -> Iterator[Problem]:
    for first, rotation, search in _searched(sets, searches):
        what = f"{rotation.name} rotation of {listing(first.factors)}{table.where(first.block)}"
        if not search.converged:
            yield Problem(
                f"The {what} did not converge, so these values are not rotated. Its factors may have merged. "
                "Extract fewer factors, choose another rotation, or raise max_iter in rotation_args."
            )
        elif search.repeats == 1 and rotation.starts:
            yield Problem(
                f"Only one of {rotation.starts + 1} starts found the best {what}, so there may be a better "
                "one. Raise rstarts in rotation_args.",
                serious=False,
            )


def rotation_sections(
    analysis: Analysis, sets: Sequence[FactorSet], searches: Sequence[Search]
) -> Iterator[Section]:
    for first, rotation, search in _searched(sets, searches):
        rows = [
            ("Method", f"{rotation.name}, {_kind(rotation, first.factors)}"),
            ("Row weights", "Kaiser" if rotation.kaiser else "none"),
            ("Criterion", rounded(search.value)),
            (f"Starts that reached it, of {rotation.starts + 1}", count(search.repeats)),
        ]
        yield Section(f"Rotation of {listing(first.factors)}{analysis.table.where(first.block)}", rows)
    yield from (_pattern(analysis, member) for s in sets for member in s.members)


def rotation_sentences(sets: Sequence[FactorSet]) -> Iterator[str]:
    """Groups that are rotated apart but alike share a sentence."""
    described = {(s.first.factors, s.first.items): s.rotation for s in sets}
    for (factors, items), rotation in described.items():
        if rotation is None:
            yield f"One exploratory factor ({factors[0]}) was extracted from {len(items)} items."
            continue
        details = [_kind(rotation, factors), *["Kaiser normalization"] * rotation.kaiser]
        details += [counted(rotation.starts, "random start")] * bool(rotation.starts)
        yield (
            f"From {len(items)} items, {len(factors)} exploratory factors ({listing(factors)}) were "
            f"extracted and rotated by {rotation.name} ({', '.join(details)})."
        )


def _pattern(analysis: Analysis, member: Member) -> Section:
    layout, block = analysis.solution.structure.layout, member.block
    values = analysis.standardizer.values()[block]
    loadings = values[loading_slots(layout, member)]
    unique = values[residual_slots(layout, member)]
    rows = [
        (item, *map(rounded, row), rounded(1 - residual))
        for item, row, residual in zip(member.items, loadings, unique, strict=True)
    ]
    correlations = values[covariance_slots(layout, member)]
    if np.allclose(correlations.diagonal(), 1):  # Else these are the moments of the factors' residuals.
        explained = explained_variances(loadings, correlations)
        for name, sums in (("Variance", explained), ("Share of total", explained / len(loadings))):
            rows.append((name, *map(rounded, sums), rounded(sums.sum())))
    title = f"Standardized loadings{analysis.table.where(block)}"
    return Section(title, rows, (*member.factors, "Communality"))
