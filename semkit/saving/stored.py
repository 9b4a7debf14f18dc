"""The analysis of a loaded fit. It looks up what took the rows to compute, and derives the rest as usual."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

from semkit.algebra.arrow import Covariance
from semkit.data.sample import Sample
from semkit.errors import NoRowsError
from semkit.estimation.setting import Setting
from semkit.estimation.solution import Solution
from semkit.graph.table import ParameterTable
from semkit.inference.analysis import Analysis
from semkit.lisrel.structure import State
from semkit.messages import Problem, Section, WriteUp
from semkit.saving.absent import REFUSAL, absent
from semkit.saving.values import Part


class Record(NamedTuple):
    """The results that every family saves."""

    source: bytes  # The file itself
    software: dict[str, str]
    problems: tuple[Problem, ...]
    covariance: Covariance | None
    measures: dict[str, float]
    sections: tuple[Section, ...]
    sentences: tuple[str, ...]
    own: Part  # What describe() returned


class Outcome(NamedTuple):
    """Where the search ended."""

    state: State
    size: float
    iterations: int
    converged: bool
    equalities: int
    active: tuple[str, ...]

    def solution_fields(self) -> dict[str, Any]:
        """Those of a Solution that follow its objective and its point."""
        return {
            "iterations": self.iterations,
            "inverse_steering": absent() if self.converged else None,
            "equalities": self.equalities,
            "active": self.active,
            "directions": absent(),
        }

    def solution(self) -> Solution:
        objective = absent(structure=self.state.structure, size=self.size)
        return Solution(objective, absent(state=self.state, theta=self.state.theta), **self.solution_fields())


@dataclass(frozen=True, eq=False)
class Stored(Analysis):
    """A family's seam is a subclass of this and of its own Analysis, with describe() and restore()."""

    record: Record = field(kw_only=True)

    @classmethod
    def describe(cls, analysis: Any) -> Part:
        """Return the family's own results."""
        return {}

    @classmethod
    def restore(cls, setting: Setting, outcome: Outcome, record: Record) -> Self:
        return cls.of(setting, outcome.solution(), record)

    @classmethod
    def of(cls, setting: Setting, solution: Solution, record: Record, **own: Any) -> Self:
        """The family's fields that are not given are absent."""
        known = {"setting": setting, "solution": solution, "input_problems": (), "record": record, **own}
        return cls(**{each.name: absent() for each in fields(cls)} | known)

    @property
    def software(self) -> dict[str, str]:
        return self.record.software

    @cached_property
    def sandwich(self) -> Any:
        return absent()

    @cached_property
    def problems(self) -> tuple[Problem, ...]:
        return self.record.problems

    @cached_property
    def covariance(self) -> Covariance | None:
        return self.record.covariance

    def fit_measures(self) -> dict[str, float]:
        return self.record.measures

    def sections(self) -> Any:
        return iter(self.record.sections)

    def write_up(self) -> WriteUp:
        return WriteUp(self.record.sentences)

    def row_model(self) -> Any:
        if super().row_model() is not None:
            raise NoRowsError(REFUSAL)

    def candidates(self) -> Any:
        raise NoRowsError(REFUSAL)

    def objective_of(self, table: ParameterTable) -> Any:
        raise NoRowsError(REFUSAL)

    def refit(self, sample: Sample) -> Self:
        raise NoRowsError(REFUSAL)


def describe_sections(sections: Iterable[Section]) -> list[Part]:
    return [
        {"title": each.title, "header": each.header, "rows": each.rows, "paragraphs": each.paragraphs}
        for each in sections
    ]
