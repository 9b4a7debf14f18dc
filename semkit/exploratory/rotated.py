"""What every fit with efa() blocks shares, whether it is of moments or by marginal ML."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from semkit.errors import DataError
from semkit.estimation.solution import Solution
from semkit.exploratory.blocks import FactorSet
from semkit.exploratory.report import heywood_cases, rotation_problems, rotation_sections, rotation_sentences
from semkit.exploratory.rotation import Search
from semkit.exploratory.solution import aligned, solution_at
from semkit.inference.analysis import Analysis, on_first_use
from semkit.messages import Problem, Section, WriteUp


@dataclass(frozen=True, eq=False, kw_only=True)
class Rotated(Analysis):
    """It comes before a family's own analysis among the bases, and adds to what that reports."""

    unrotated: Solution  # Of the identified model, which is the one to refit
    sets: tuple[FactorSet, ...]
    searches: tuple[Search, ...]  # One for each set that is rotated

    @property
    def rotating(self) -> list[FactorSet]:
        return [s for s in self.sets if s.rotation]

    @on_first_use
    def problems(self) -> tuple[Problem, ...]:
        if self.unrotated.converged and not self.solution.converged:
            return (*rotation_problems(self.table, self.sets, self.searches), *self.input_problems)
        return Analysis.problems.func(self)

    def solution_problems(self) -> Iterator[Problem]:
        yield from heywood_cases(self.state, self.sets)
        yield from super().solution_problems()
        yield from rotation_problems(self.table, self.sets, self.searches)

    def sections(self) -> Iterator[Section]:
        yield from super().sections()
        yield from rotation_sections(self, self.sets, self.searches)

    def write_up(self) -> WriteUp:
        own = super().write_up()
        return own._replace(sentences=[*rotation_sentences(self.sets), *own.sentences])

    def unscaled_factors(self, block: int) -> set[str]:
        """Only a bifactor rotation's general factor is one of all its items."""
        return {
            factor
            for members, rotation in self.sets
            for member in members
            if rotation and member.block == block
            for factor in member.factors[rotation.general :]
        }

    def aligned_with(self, other: Analysis) -> Self:
        if not self.rotating:
            return self
        own = self.unrotated.structure.at(self.unrotated.point.theta[None])
        theta = aligned(own, other.state, self.rotating)[0]
        if np.isnan(theta).any():
            raise DataError("One fit cannot be rotated to match the first. Try fewer factors, or a target.")
        return replace(
            self, solution=solution_at(theta, self.unrotated, self.solution.objective, self.rotating)
        )
