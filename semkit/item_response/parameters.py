"""Item parameters in the conventions of item response theory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from semkit.item_response.scale import Scale
from semkit.marginal.families import Nominal, thresholds_of
from semkit.syntax.statements import Key


class _Cell(NamedTuple):
    place: tuple[int, int, int]  # Orders the columns: kind of parameter, category, trait
    column: str
    value: float
    gradient: dict[Key, float]


def item_table(scale: Scale, with_errors: bool) -> pd.DataFrame:
    """A row per categorical item: logit = a·θ + d, and for an item of one trait b = -d/a."""
    cells = [(name, cell) for name in scale.families for cell in _cells(scale, name)]
    errors = _errors(scale, [cell for _, cell in cells]) if with_errors else ()
    columns: dict[str, dict[str, float]] = {}
    for i, (name, cell) in sorted(enumerate(cells), key=lambda entry: entry[1][1].place):
        columns.setdefault(cell.column, {})[name] = cell.value + 0.0
        if with_errors:
            columns.setdefault(f"{cell.column}_se", {})[name] = errors[i]
    return pd.DataFrame(columns, index=list(scale.families))


def _cells(scale: Scale, name: str) -> Iterator[_Cell]:
    family, values = scale.families[name], scale.values
    is_nominal = isinstance(family, Nominal)
    is_numbered = any(each.categories > 2 or isinstance(each, Nominal) for each in scale.families.values())

    def plain(place: tuple[int, int, int], column: str, key: Key, sign: float = 1.0) -> _Cell:
        return _Cell(place, column, sign * values.get(key, 0.0), {key: sign})

    for k, variable in enumerate(dict.fromkeys(line.variable for line in family.lines(name)), start=1):
        for t, trait in enumerate(scale.traits):
            column = "a" + str(k) * is_nominal + f"_{trait}" * (len(scale.traits) > 1)
            yield plain((0, k * is_nominal, t), column, scale.slope_key(variable, trait))
        if is_nominal:
            yield plain((1, k, 0), f"d{k}", (variable, "~1", ""))
    if is_nominal:
        return
    slopes = [key for trait in scale.traits if values.get(key := scale.slope_key(name, trait))]
    for k, key in enumerate(thresholds_of(name, family.categories - 1), start=1):
        yield plain((1, k, 0), "d" + str(k) * is_numbered, key, -1.0)
        if len(slopes) == 1:
            a = values[slopes[0]]
            b = values[key] / a
            yield _Cell((2, k, 0), "b" + str(k) * is_numbered, b, {key: 1 / a, slopes[0]: -b / a})
    if (name, "|", "g") in values:
        yield plain((3, 0, 0), "g", (name, "|", "g"))


def _errors(scale: Scale, cells: list[_Cell]) -> list[float]:
    """By the delta method; 0 for what is fixed."""
    analysis, layout = scale.analysis, scale.solution.structure.layout
    if analysis.covariance is None:
        return [np.nan] * len(cells)
    cov = analysis.state.push_square(analysis.covariance.local())[scale.block]
    gradients = np.zeros((len(cells), len(layout.slots)))
    for gradient, cell in zip(gradients, cells, strict=True):
        for key in cell.gradient.keys() & scale.values.keys():
            gradient[layout.slots[key]] = cell.gradient[key]
    moving = gradients[:, : layout.moving]
    return list(np.sqrt(np.maximum((moving @ cov * moving).sum(1), 0)))
