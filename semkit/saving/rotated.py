"""The seams of the exploratory families."""

from dataclasses import dataclass, replace
from typing import Any, Self

from semkit.errors import NoRowsError
from semkit.estimation.setting import Setting
from semkit.exploratory.blocks import FactorSet, Member
from semkit.exploratory.family import RotatedAnalysis
from semkit.exploratory.linked import RotatedItems
from semkit.exploratory.rotated import Rotated
from semkit.inference.analysis import Analysis
from semkit.saving.absent import REFUSAL, absent
from semkit.saving.linked import StoredMarginal
from semkit.saving.normal import StoredMoments
from semkit.saving.stored import Outcome, Record, Stored
from semkit.saving.values import Part


@dataclass(frozen=True, eq=False)
class _Turned(Stored, Rotated):
    """The table and the covariance are those after the rotation. It comes first among the bases."""

    @classmethod
    def describe(cls, analysis: Any) -> Part:
        sets = [
            {
                "members": [member._asdict() for member in members],
                "rotation": rotation and {"name": rotation.name, "general": int(rotation.general)},
            }
            for members, rotation in analysis.sets
        ]
        return super().describe(analysis) | {"factor_sets": sets}

    @classmethod
    def restore(cls, setting: Setting, outcome: Outcome, record: Record) -> Self:
        def member(part: Part) -> Member:
            return Member(**part)._replace(factors=tuple(part["factors"]), items=tuple(part["items"]))

        sets = tuple(
            FactorSet(tuple(map(member, each["members"])), each["rotation"] and absent(**each["rotation"]))
            for each in record.own["factor_sets"]
        )
        return replace(super().restore(setting, outcome, record), sets=sets)

    def aligned_with(self, other: Analysis) -> Self:
        raise NoRowsError(REFUSAL)


@dataclass(frozen=True, eq=False)
class StoredRotated(_Turned, StoredMoments, RotatedAnalysis):
    """Rotated factors of a moment structure."""


@dataclass(frozen=True, eq=False)
class StoredRotatedItems(_Turned, StoredMarginal, RotatedItems):
    """Rotated factors of items under a link."""
