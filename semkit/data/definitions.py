"""Definition variables: the columns from which data() reads a parameter's value in each row."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Mask, correlation, outer, plus_diagonal
from semkit.data.columns import Columns, numbers
from semkit.data.frames import Block, assembled, available_moments, coverage_of, part_moments, with_blocks
from semkit.data.rows import Rows, split
from semkit.data.sample import Cases, Sample, in_group
from semkit.data.saturated import saturated_moments
from semkit.data.screening import require_variation, screen
from semkit.errors import DataError, ModelError, ModelSyntaxError
from semkit.messages import counted
from semkit.syntax.expressions import Dual, Expression, evaluate, names_in
from semkit.syntax.parser import parse

_FEW = 5


class Use(NamedTuple):
    """One data() modifier in one block."""

    source: str  # A column, or arithmetic on columns as in "I(age^2)"
    block: int
    line: int
    # For each end of the parameter, the observed variables that it reaches. The value matters only to
    # a row that has one from every end.
    reach: tuple[tuple[str, ...], ...]


def formula_of(source: str) -> Expression | None:
    """Return the arithmetic inside "I(...)", or None for a plain column name."""
    if not (source.startswith("I(") and source.endswith(")")):
        return None
    try:
        (formula,) = parse(f"value := {source[1:]}").formulas
    except ModelSyntaxError, ValueError:
        raise ModelError(f'data({source!r}) cannot be read. Write arithmetic, such as "I(age^2)".') from None
    return formula.right


def read_sources(
    frame: pd.DataFrame, columns: Columns, lines: Mapping[str, int]
) -> tuple[dict[str, Array], list[str]]:
    """Return the values (n,) of the sources on these model lines and of their columns, and those columns."""
    formulas: dict[str, Expression] = {}
    places: dict[str, str] = {}
    for source, line in lines.items():
        names = [source]
        if source not in columns and (formula := formula_of(source)):
            formulas[source], names = formula, names_in(formula)
        places |= dict.fromkeys(names, f"Model line {line}")
    columns.require(places)
    values = {name: numbers(frame[columns[name]]) for name in places}
    scope = {name: Dual(column) for name, column in values.items()}
    for source, formula in formulas.items():
        result = evaluate(formula, scope).value + np.zeros(len(frame))
        # min() and max() would pass over a gap.
        gaps = np.isnan(sum(values[name] for name in names_in(formula))) | ~np.isfinite(result)
        values[source] = np.where(gaps, np.nan, result)
    return values, list(places)


def _lacking(
    rows: Rows, values: Mapping[str, Array], uses: Sequence[Use], index: pd.Index[int], drop: bool
) -> Mask:
    """Return the rows (n,) that need a value and have none, if they may be dropped."""
    seen = dict(zip(rows.wanted.places, ~np.isnan(rows.values), strict=False))
    lacking = np.zeros(len(index), dtype=bool)
    taking_part = ~np.any([lacking, *rows.excluded.values()], axis=0)
    for use in uses:
        gaps = np.isnan(values[use.source]) & taking_part & (rows.design.group == use.block)
        for names in use.reach:
            gaps &= np.any([seen[name] for name in names], axis=0)
        if gaps.any() and not drop:
            row = int(gaps.argmax())
            needing = next(name for name in use.reach[0] if seen[name][row])
            raise DataError(
                f"Model line {use.line}: data({use.source}) has no value in {counted(gaps.sum(), 'row')} "
                f"where one is needed, first at index {index[row]}, which has {needing}. Fill it in, set "
                f"{needing} to NaN there, or pass missing='listwise' to drop incomplete rows."
            )
        lacking |= gaps
    return lacking


def sample_with_definitions(
    frame: pd.DataFrame, rows: Rows, uses: Sequence[Use], fixed: Sequence[Sequence[str]], listwise: bool
) -> Sample:
    """`rows` were read from `frame`, and `fixed` names each block's fixed covariates."""
    values, plain = read_sources(frame, Columns(frame.columns), {use.source: use.line for use in uses})
    problems = screen(np.reshape([values[name] for name in plain], (-1, len(frame))), plain, frame.index)
    rows = replace(
        rows,
        values=np.vstack([rows.values, *values.values()]),  # So that they are sorted and split together
        incomplete=rows.incomplete | _lacking(rows, values, uses, frame.index, listwise),
        problems=(*rows.problems, *problems),
    )
    all_cases, dropped = split(rows, listwise)
    names, used = list(rows.wanted.places), rows.wanted.used()
    parts = part_moments(rows, all_cases)
    blocks = []
    for i, cases in enumerate(all_cases):
        own = dict(zip(values, cases.values[-len(values) :], strict=True))
        cases = replace(cases, values=cases.values[: len(names)], definitions=own)
        where = in_group(rows.design.labels, i)
        blocks.append(_summarised(cases, names, used[i, : len(names)], np.isin(names, fixed[i]), where))
    return assembled(rows, blocks, dropped, parts)


def with_rough_moments(sample: Sample, fixed: Mask) -> Sample:
    """Work out the moments of a sample whose cases have changed. `fixed` (G, p) marks fixed covariates."""
    blocks = []
    for i, (cases, used) in enumerate(zip(sample.cases, sample.present, strict=True)):
        uncentred = replace(cases, values=cases.values + cases.origin[:, None])
        blocks.append(_summarised(uncentred, sample.variables, used, fixed[i], in_group(sample.groups, i)))
    return with_blocks(sample, blocks)


def _summarised(cases: Cases, names: Sequence[str], used: Mask, fixed: Mask, where: str) -> Block:
    """Only fixed covariates have moments that all rows share. The rest are rough, for starting values."""
    coverage = coverage_of(cases, names, used, where)
    origin, variance = available_moments(cases.values, cases.weights)
    # The last waves of an unbalanced study may hold too few persons to show a variance.
    sparse = used & ((~np.isnan(cases.values)).sum(axis=1) < min(_FEW, cases.values.shape[1]))
    if (ample := used & ~sparse).any():
        variance[sparse] = np.median(variance[ample])
    require_variation(origin, np.diag(variance), names, where)
    cases = replace(cases, values=cases.values - origin[:, None], origin=origin)
    filled = np.nan_to_num(cases.values)
    products = (filled if cases.weights is None else filled * cases.weights) @ filled.T
    mean = origin.copy()
    cov = plus_diagonal(correlation(products), 1.0 * (sparse | ~used)) * outer(np.sqrt(variance))
    if fixed.any():
        covariates = replace(cases, values=cases.values[fixed])
        own = [name for name, is_fixed in zip(names, fixed, strict=True) if is_fixed]
        shift, cov[np.ix_(fixed, fixed)], _ = saturated_moments(covariates, variance[fixed], own, where)
        mean[fixed] += shift
    return Block(cases, mean, cov, coverage, has_saturated_fit=False)


def column_mean(cases: Cases, source: str) -> float:
    """Return the weighted mean of a definition variable, over the rows that have it."""
    return float(available_moments(cases.definitions[source][None], cases.weights)[0][0])
