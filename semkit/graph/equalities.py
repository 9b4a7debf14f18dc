"""Which parameters are held equal, and which constraints are linear."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from networkx.utils import UnionFind

from semkit.errors import ModelError
from semkit.graph.formulas import Formulas, slack
from semkit.graph.table import LinearEquality, Parameter, Status
from semkit.messages import suggestion


def labelled_rows(rows: Sequence[Parameter]) -> dict[str, int]:
    """Return the first row that carries each label."""
    return {row.label: i for i, row in reversed(list(enumerate(rows))) if row.label}


def stated_ties(rows: Sequence[Parameter], levels: int = 1) -> Iterator[tuple[int, int]]:
    """Yield the pairs of rows that a shared label or equal() ties together."""
    labels = labelled_rows(rows)
    yield from ((labels[row.label], i) for i, row in enumerate(rows) if row.label and labels[row.label] != i)
    if not any(row.equal for row in rows):
        return
    names = {name: i for i, row in enumerate(rows) for name in automatic_names(row, levels)} | labels
    for i, row in enumerate(rows):
        if row.equal:
            target = names.get(row.equal, names.get("".join(row.equal.split())))
            if target is None:
                advice = suggestion(row.equal, names, "Name a label, or a parameter as in 'f=~x2'.")
                raise ModelError(f"Model line {row.line}: equal({row.equal!r}) names no parameter. {advice}")
            yield target, i


def automatic_names(row: Parameter, levels: int = 1) -> tuple[str, ...]:
    """Return lavaan's name for a parameter, such as 'f=~x2' or 'f=~x2.g2', and its mirror image if any."""
    group, level = divmod(row.block, levels)
    suffix = (f".g{group + 1}" if group else "") + (f".l{level + 1}" if level else "")
    name = f"{row.lhs}{row.op}{row.rhs}{suffix}"
    return (name, f"{row.rhs}~~{row.lhs}{suffix}") if row.op == "~~" else (name,)


def tie(rows: Sequence[Parameter], ties: Iterable[tuple[int, int]]) -> tuple[list[Parameter], list[int]]:
    """Return the rows, each fixed if it is tied to a fixed one, and the first row of each one's set."""
    rows, leaders = list(rows), list(range(len(rows)))
    sets: UnionFind[int] = UnionFind()
    for pair in ties:
        sets.union(*pair)
    for members in map(sorted, sets.to_sets()):
        fixed = [rows[i] for i in members if rows[i].status is Status.FIXED]
        for other in fixed[1:]:
            if other.value != fixed[0].value:
                raise ModelError(
                    f"Model line {other.line or fixed[0].line}: {fixed[0]} and {other} are held equal, but "
                    f"are fixed at {fixed[0].value:g} and {other.value:g}. Free one, or untie them."
                )
        for i in members:
            if rows[i].status in (Status.SAMPLE, Status.DERIVED):
                raise ModelError(f"{rows[i]} is not estimated, so nothing can be held equal to it. Untie it.")
            leaders[i] = members[0]
            if fixed:
                rows[i] = rows[i]._replace(status=Status.FIXED, value=fixed[0].value)
    return rows, leaders


def linear_equalities(formulas: Formulas) -> list[LinearEquality]:
    """Return the == constraints that are linear in the parameters, as weights on rows."""
    linear = [c for c in formulas.constraints if c.op == "==" and formulas.is_linear(c)]
    if not linear:
        return []
    constants, gradients = formulas.evaluate([slack(c) for c in linear], np.zeros(len(formulas.rows)))
    equalities = []
    for constraint, constant, gradient in zip(linear, constants, gradients, strict=True):
        description = f"the constraint {constraint} (model line {constraint.line})"
        if not np.isfinite(constant + gradient.sum()):
            raise ModelError(f"There is no finite solution to {description}. Check its arithmetic.")
        weights = {row: w for row, w in zip(formulas.rows.values(), gradient.tolist(), strict=True) if w}
        equalities.append(LinearEquality(weights, -constant, description))
    return equalities
