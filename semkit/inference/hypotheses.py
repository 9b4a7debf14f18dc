"""Tests of what a user writes: Wald tests of constraints, and score tests for dropping them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Mask, unit_basis, unit_scale
from semkit.errors import ModelError, OptionError
from semkit.estimation.constraints import Constraints
from semkit.graph.equalities import automatic_names, labelled_rows, linear_equalities
from semkit.graph.formulas import bind, slack
from semkit.graph.table import Parameter, ParameterTable, Status
from semkit.inference.analysis import Analysis
from semkit.inference.candidates import Candidates, cell_of
from semkit.inference.chisquare import ChiSquare
from semkit.inference.score import Release, Singles, Yardstick
from semkit.messages import listing, suggestion
from semkit.syntax.parser import parse
from semkit.syntax.statements import Setting, Statement, spelled


class ScoreTests(NamedTuple):
    joint: ChiSquare
    names: list[str]
    singles: Singles


def wald_test(analysis: Analysis, text: str) -> ChiSquare:
    """Test equalities among labels, definitions and parameters named as in vcov(), by the delta method."""
    syntax, table, state = parse(text), analysis.table, analysis.state
    tested = [formula for formula in syntax.formulas if formula.op == "=="]
    if syntax.statements or not tested or any(formula.op in "<>" for formula in syntax.formulas):
        raise OptionError("A Wald test takes equalities only. Write them as in 'a == b; c == 0'.")
    if analysis.covariance is None:
        raise OptionError("A Wald test needs standard errors, but the fit has se='none'. Fit it with them.")
    names = {name: i for i, row in enumerate(table.rows) for name in automatic_names(row)}
    try:
        formulas = bind([*table.formulas.definitions, *syntax.formulas], names | labelled_rows(table.rows))
    except ModelError as error:
        raise ModelError(str(error).replace("Model line", "Hypothesis line", 1)) from None
    rows = list(formulas.rows.values())
    gaps, by_row = formulas.evaluate([slack(formula) for formula in tested], state.by_row[rows])
    gradients = state.row_gradients(rows, state.value_jacobian())
    among_rows = gradients.T @ (analysis.covariance @ gradients)
    cov, gross = by_row @ among_rows @ by_row.T, by_row**2 @ among_rows.diagonal()
    for formula, gap, variance, scale in zip(tested, gaps, cov.diagonal(), gross, strict=True):
        if not np.isfinite(gap + variance):
            raise ModelError(f"{formula} has no value or no standard error at the estimates. Remove it.")
        if variance <= 1e-9 * scale:
            raise ModelError(
                f"{formula} cannot be tested: the model fixes or already constrains it. Remove it."
            )
    basis = unit_basis(cov, cov.diagonal())
    if (np.abs(cov @ basis @ (basis.T @ gaps) - gaps) > 1e-4 * np.sqrt(cov.diagonal())).any():
        raise ModelError(f"Some of {listing(tested)} contradict or restate each other. Remove one.")
    return ChiSquare(float(((gaps @ basis) ** 2).sum()), basis.shape[1])


def addition_tests(yardstick: Yardstick, text: str) -> ScoreTests:
    """Test freeing the parameters that the text states, in every block where they are fixed or absent."""
    table, candidates, syntax = yardstick.analysis.table, yardstick.candidates, parse(text)
    if syntax.formulas or not syntax.statements:
        raise OptionError("add= takes parameters only. Write them as in 'f =~ x4; x1 ~~ x2'.")
    known = {(row.block, cell_of(row.key)): i for i, row in enumerate(table.rows)}
    spelling = {cell_of(row.key): row.key for row in table.rows}
    fixed: dict[int, None] = {}
    absent: dict[Parameter, None] = {}
    for statement in candidates.read(syntax).statements:
        key = statement.lhs, statement.op, statement.rhs
        cell, count = cell_of(key), len(fixed) + len(absent)
        for block in _blocks_for(statement, table):
            if reason := candidates.objection(key, block):
                raise ModelError(f"add= has {spelled(*key)}, which cannot be tested. {reason}")
            if (i := known.get((block, cell))) is None:
                if statement.op in ("=~", "~", "~~"):
                    absent[Parameter(*spelling.setdefault(cell, key), block)] = None
            elif table.rows[i].status is Status.FIXED and not table.rows[i].data:
                fixed[i] = None
        if len(fixed) + len(absent) == count:
            raise ModelError(
                f"add= has {spelled(*key)}, which is not a parameter that the model fixes. Remove it."
            )
    release = Release(yardstick, list(fixed), list(absent))
    directions, freer = release.along(release.rows), release.objective.structure.table
    names = [_name(freer, i, candidates) for i in release.rows.tolist()]
    return ScoreTests(release.joint(directions), names, release.singles(directions))


def _name(table: ParameterTable, row: int, candidates: Candidates) -> str:
    return str(table.rows[row]) if candidates.is_common(table.rows[row].key) else table.name(row)


def _blocks_for(statement: Statement, table: ParameterTable) -> list[int]:
    """Return the blocks that have the statement's variables."""
    lhs, op, rhs = statement.lhs, statement.op, statement.rhs
    place = f"add= has {spelled(lhs, op, rhs)}"
    if statement.block or statement.settings != (Setting(),):
        raise OptionError(f"{place} with a modifier or in a block. Write the parameter alone.")
    ends = {lhs} if op in ("~1", "|") else {lhs, rhs}
    variables = [{*roles.observed, *roles.latent} for roles in table.roles]
    for name in sorted(ends.difference(*variables)):
        advice = suggestion(name, sorted(set.union(*variables)), "Add it to the model first.")
        raise ModelError(f"{place}, but the model has no variable {name!r}. {advice}")
    if op == "=~" and not any(lhs in roles.indicators for roles in table.roles):
        raise ModelError(f"{place}, but {lhs} is not a factor. Write {rhs} ~ {lhs}.")
    held = {row.lhs for row in table.rows if row.status is Status.SAMPLE}
    for name in sorted(held & {"=~": {rhs}, "~": {lhs}}.get(op, ends)):
        raise ModelError(
            f"{place}, but the moments of {name} are taken from the sample. Fit that model instead."
        )
    return [block for block, names in enumerate(variables) if ends <= names]


class _Equality(NamedTuple):
    name: str
    normal: Array  # Its gradient, (q',)
    rows: tuple[int, ...] = ()  # The table rows that it involves; none if it is not open to test


def equality_tests(yardstick: Yardstick, chosen: str | None) -> ScoreTests:
    """Test releasing all equality constraints, or those on the parameters that `chosen` states."""
    table = yardstick.analysis.table
    release = Release(yardstick, [i for i, row in enumerate(table.rows) if row.status is Status.FREE])
    equalities = list(_equalities(yardstick, release))
    wanted = (
        set(range(len(table.rows)))
        if chosen is None
        else _stated_rows(chosen, yardstick.candidates, equalities)
    )
    tested: Mask = np.array([not wanted.isdisjoint(equality.rows) for equality in equalities], dtype=bool)
    if not tested.any():
        raise ModelError(
            "The model has no equality constraint to release. To free fixed parameters, pass add=."
        )
    # In standard units, and without the padding of θ
    units = np.diag(unit_scale(release.information.expected.diagonal()))[:, release.owners >= 0]
    normals = np.array([equality.normal for equality in equalities]) @ units
    normals *= unit_scale((normals**2).sum(1))[:, None]
    _, singular, axes = np.linalg.svd(normals[~tested])
    open_moves = axes[int((singular > 1e-9).sum()) :].T
    # The move that breaks one equality and keeps the others, unless those imply it
    moves = np.linalg.pinv(normals, 1e-9)
    moves *= np.isclose((normals * moves.T).sum(1), 1)
    names = [equality.name for equality, is_tested in zip(equalities, tested, strict=True) if is_tested]
    return ScoreTests(release.joint(units @ open_moves), names, release.singles(units @ moves[:, tested]))


def _equalities(yardstick: Yardstick, release: Release) -> Iterator[_Equality]:
    analysis, candidates = yardstick.analysis, yardstick.candidates
    table, state = analysis.table, release.point.state
    for i, leader in enumerate(table.leaders):
        if leader != i and table.rows[i].status is Status.FREE and not candidates.is_copy(table.rows[i]):
            normal = release.along([leader, i]) @ [1.0, -1.0]
            yield _Equality(
                " == ".join(_name(table, j, candidates) for j in (leader, i)), normal, (leader, i)
            )
    formulas, labelled = table.formulas, list(table.formulas.rows.values())
    stated = [constraint for constraint in formulas.constraints if constraint.op == "=="]
    _, gradients = formulas.evaluate(list(map(slack, stated)), state.by_row[labelled])
    for constraint, gradient in zip(stated, gradients, strict=True):
        rows = tuple(row for row, weight in zip(labelled, gradient, strict=True) if weight)
        yield _Equality(str(constraint), release.along(labelled) @ gradient, rows)
    # What only sets a scale stays in force, as do the inequalities that are active.
    written = linear_equalities(formulas)
    for equality in table.equalities:
        if equality not in written:
            yield _Equality("", release.along(list(equality.weights)) @ list(equality.weights.values()))
    if analysis.solution.active:
        limits = Constraints(state.structure)
        for name, normal in zip(limits.names, limits.at(state)[1], strict=True):
            if name in analysis.solution.active:
                yield _Equality(name, normal)


def _stated_rows(text: str, candidates: Candidates, equalities: list[_Equality]) -> set[int]:
    table, syntax, found = candidates.table, candidates.read(parse(text)), set()
    if syntax.formulas or any(s.block or s.settings != (Setting(),) for s in syntax.statements):
        raise OptionError("release= takes parameters only, without modifiers. Write them as in 'x3 ~ 1'.")
    constrained = {row for equality in equalities for row in equality.rows}
    for statement in syntax.statements:
        key = statement.lhs, statement.op, statement.rhs
        if not (rows := {i for i in constrained if cell_of(table.rows[i].key) == cell_of(key)}):
            raise ModelError(f"release= has {spelled(*key)}, which is in no equality constraint. Remove it.")
        found |= rows
    return found
