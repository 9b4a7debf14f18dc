"""The seams of the families without links: moment structures, data(), and two levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from semkit.estimation.setting import Setting
from semkit.estimation.solution import MomentSolution
from semkit.graph.levels import Slope
from semkit.inference.moments import MomentAnalysis
from semkit.lisrel.layout import Layout
from semkit.lisrel.moments import Moments
from semkit.saving.absent import Absent, absent
from semkit.saving.stored import Outcome, Record, Stored
from semkit.saving.values import Part, numbers, read_numbers, read_triangle, triangle
from semkit.twolevel.analysis import LevelAnalysis
from semkit.twolevel.saturated import Reference
from semkit.varying import VaryingAnalysis


def _describe_moments(moments: Moments, layout: Layout) -> Part:
    part = {"mean": numbers(moments.mean), "cov": triangle(moments.cov)}
    if moments.thresholds is not None:
        part["thresholds"] = dict(zip(_threshold_names(layout), numbers(moments.thresholds.T), strict=True))
    return part if moments.slopes is None else part | {"slopes": numbers(moments.slopes)}


def _restore_moments(part: Part, layout: Layout) -> Moments:
    named = part.get("thresholds")
    thresholds = None if named is None else read_numbers([named[x] for x in _threshold_names(layout)]).T
    slopes = read_numbers(part["slopes"]) if "slopes" in part else None
    return Moments(read_triangle(part["cov"]), read_numbers(part["mean"]), thresholds, slopes)


def _threshold_names(layout: Layout) -> list[str]:
    keys = list(layout.slots)
    return ["".join(keys[slot]) for slot in layout.thresholds.tolist()]


@dataclass(frozen=True, eq=False)
class StoredMoments(Stored, MomentAnalysis):
    @classmethod
    def describe(cls, analysis: MomentAnalysis) -> Part:
        both = {"observed": analysis.solution.discrepancy.target, "implied": analysis.implied()}
        return {name: _describe_moments(each, analysis.state.structure.layout) for name, each in both.items()}

    @classmethod
    def restore(cls, setting: Setting, outcome: Outcome, record: Record) -> Self:
        target = _restore_moments(record.own["observed"], outcome.state.structure.layout)
        objective = absent(
            structure=outcome.state.structure, size=outcome.size, discrepancy=absent(target=target)
        )
        solution = MomentSolution(objective, absent(state=outcome.state), **outcome.solution_fields())
        return cls.of(setting, solution, record)

    @cached_property
    def sandwich(self) -> Any:
        implied = _restore_moments(self.record.own["implied"], self.state.structure.layout)
        return absent(implied=implied, solution=self.solution)


@dataclass(frozen=True, eq=False)
class StoredVarying(Stored, VaryingAnalysis):
    """The table says which column each row's parameters are read from."""


@dataclass(frozen=True, eq=False)
class StoredLevels(Stored, LevelAnalysis):
    @classmethod
    def describe(cls, analysis: LevelAnalysis) -> Part:
        def described(reference: Reference) -> Part:
            moments = _describe_moments(reference.moments, analysis.state.structure.layout)
            return moments | {"converged": reference.converged}

        tested = None if analysis.slopes else analysis.saturated.containing(analysis.state.moments)
        return {
            "random_slopes": [slope._asdict() for slope in analysis.slopes],
            "covered": triangle(1.0 * analysis.data.covered),
            "saturated": described(analysis.saturated.proper),
            "tested_against": None if tested is None else described(tested),
        }

    @classmethod
    def restore(cls, setting: Setting, outcome: Outcome, record: Record) -> Self:
        own, layout = record.own, outcome.state.structure.layout
        proper, tested = (
            absent(moments=_restore_moments(part, layout), converged=part["converged"])
            for part in (own["saturated"], own["tested_against"] or own["saturated"])
        )
        covered = read_triangle(own["covered"]) > 0
        data = absent(covered=covered, present=np.diagonal(covered, 0, -2, -1))
        saturated = _Saturated(proper=proper, tested=tested)
        slopes = tuple(Slope(**slope) for slope in own["random_slopes"])
        return cls.of(setting, outcome.solution(), record, data=data, saturated=saturated, slopes=slopes)

    @property
    def point(self) -> Any:
        return self.solution.point


class _Saturated(Absent):
    def containing(self, implied: Moments) -> Any:
        return self.tested
