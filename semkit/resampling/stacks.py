"""Discrepancies that were set up draw by draw, stacked to look like one with a leading axis."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from semkit.algebra.dense import Array
from semkit.estimation.discrepancy import Discrepancy, Misfit
from semkit.lisrel.moments import Moments, Tangent


def _stacked(parts: Sequence[Moments]) -> Moments:
    fields: Any = (None if field[0] is None else np.array(field) for field in zip(*parts, strict=True))
    return Moments(*fields)


class Stack:
    """As much of a discrepancy as the optimiser asks for."""

    def __init__(self, members: Sequence[Discrepancy]) -> None:
        self._members = members
        self.sizes = np.array([member.sizes for member in members])
        self.joint = _stacked([member.joint for member in members])

    def at(self, moments: Moments) -> _StackedMisfit:
        own: Any = zip(*([None] * len(self._members) if f is None else f for f in moments), strict=True)
        return _StackedMisfit([m.at(Moments(*fields)) for m, fields in zip(self._members, own, strict=True)])


class _StackedMisfit:
    def __init__(self, misfits: Sequence[Misfit]) -> None:
        self._misfits = misfits
        self.value = np.array([misfit.value for misfit in misfits])

    @cached_property
    def slope(self) -> Moments:
        return _stacked([misfit.slope for misfit in self._misfits])

    def _each[Part](self, tangent: Tangent, along: Callable[[Misfit, Tangent], Part]) -> list[Part]:
        def own(i: int) -> Tangent:
            slopes = None if tangent.slope_border is None else tangent.slope_border[i]
            return Tangent(tangent.columns[i], tangent.border[i], tangent.pairs, slopes)

        return [along(misfit, own(i)) for i, misfit in enumerate(self._misfits)]

    def information(self, tangent: Tangent) -> Array:
        return np.array(self._each(tangent, lambda misfit, own: misfit.information(own)))

    def stand_in(self, tangent: Tangent) -> Array:
        def cheapest(misfit: Misfit, own: Tangent) -> Array:
            stand_in = misfit.stand_in(own)
            return misfit.information(own) if stand_in is None else stand_in

        return np.array(self._each(tangent, cheapest))

    def curvature(self, tangent: Tangent) -> Array:
        return np.array(self._each(tangent, lambda misfit, own: misfit.curvature(own)))
