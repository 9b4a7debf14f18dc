"""From a parsed model to its parameter table."""

from collections.abc import Sequence

from semkit.errors import ModelError
from semkit.graph.defaults import block_parameters
from semkit.graph.effect_coding import effect_coded
from semkit.graph.equalities import labelled_rows, linear_equalities, stated_ties, tie
from semkit.graph.formulas import bind
from semkit.graph.paths import Roles
from semkit.graph.table import ParameterTable
from semkit.options import Options
from semkit.syntax.statements import Statement, Syntax, spelled


def parameter_table(syntax: Syntax, roles: Roles, options: Options) -> ParameterTable:
    stated = [
        (statement, statement.settings[0])
        for statement in syntax.statements
        if statement.rhs or statement.op != "=~"
    ]
    rows = block_parameters(stated, roles, options, 0)
    rows, equalities = (
        effect_coded(rows, [roles], options.effect_coding) if options.effect_coding else (rows, [])
    )
    rows, leaders = tie(rows, stated_ties(rows))
    formulas = bind(syntax.formulas, labelled_rows(rows))
    equalities += linear_equalities(formulas)
    for constraint in formulas.constraints:
        if constraint.op != "==" or not formulas.is_linear(constraint):
            raise ModelError(
                f"Model line {constraint.line}: {constraint} is not a linear equality, the only kind of "
                "constraint that this version of semkit fits. Remove it."
            )
    return ParameterTable(
        tuple(rows), (roles,), tuple(leaders), tuple(equalities), formulas, bool(options.meanstructure)
    )


def refuse_unsupported(statements: Sequence[Statement], roles: Roles) -> None:
    """Raise ModelError for syntax that parses, but that no estimator gives a meaning to yet."""
    for s in statements:
        features = {
            f"{s.block[-1][0] if s.block else ''}: blocks": bool(s.block),
            f"the operator {s.op}": s.op in ("|", "~*~", "<~"),
            "c() modifiers": len(s.settings) > 1,
            "efa()": s.efa is not None,
            "rv()": any(setting.rv for setting in s.settings),
            "data()": any(setting.data for setting in s.settings),
            "lower() and upper()": any(x.lower is not None or x.upper is not None for x in s.settings),
            "products of latent variables": any(name in roles.latent for name in s.parts + s.lhs_parts),
        }
        for feature, used in features.items():
            if used:
                raise ModelError(
                    f"Model line {s.line}: this version of semkit cannot fit {feature}. "
                    f"Rewrite or remove {spelled(s.lhs, s.op, s.rhs)}."
                )
