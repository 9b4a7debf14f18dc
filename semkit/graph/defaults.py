"""The parameters of one block: those stated, then those that lavaan adds by default."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement

from semkit.errors import ModelError
from semkit.graph.paths import Roles
from semkit.graph.table import Parameter, Status
from semkit.options import Options
from semkit.syntax.statements import Setting, Statement, spelled

_Value = tuple[Status, float | None]
_Default = tuple[str, str, str, _Value]
_FREE: _Value = (Status.FREE, None)
_ZERO: _Value = (Status.FIXED, 0.0)
_ONE: _Value = (Status.FIXED, 1.0)
_SAMPLE: _Value = (Status.SAMPLE, None)
_DERIVED: _Value = (Status.DERIVED, None)


def block_parameters(
    stated: Sequence[tuple[Statement, Setting]], roles: Roles, options: Options, block: int
) -> list[Parameter]:
    """Return the block's rows in lavaan's order."""
    rows = [_stated(statement, setting, roles, options, block) for statement, setting in stated]
    taken = {row.key for row in rows}
    for lhs, op, rhs, (status, value) in _defaults(roles, options):
        row = Parameter(lhs, op, rhs, block, status, value, by_default=status is Status.FIXED)
        if row.key not in taken and _exists(row, roles):
            rows.append(row)
            taken.add(row.key)
    return rows


def _exists(row: Parameter, roles: Roles) -> bool:
    """A link leaves a variable only its family's parameters, and a latent product follows from its parts."""
    if row.lhs in roles.linked:
        return row.key in roles.linked[row.lhs] or (row.op == "~1" and row.lhs not in roles.thresholds)
    return row.lhs not in roles.products or row.lhs not in roles.latent


def _stated(statement: Statement, setting: Setting, roles: Roles, options: Options, block: int) -> Parameter:
    lhs, op, rhs = statement.lhs, statement.op, statement.rhs
    status, value, by_default = Status.FREE, setting.start, False
    _require_meaning(statement, roles)
    if reason := _why_derived(lhs, op, rhs, roles, options):
        if setting != Setting():
            raise ModelError(
                f"Model line {statement.line}: {spelled(lhs, op, rhs)} takes no modifier. {reason}"
            )
        status = Status.DERIVED
    elif setting.fixed is not None:
        status, value = Status.FIXED, setting.fixed
    elif setting.data:
        status, value = _ONE  # Until the data are read
    elif not setting.free and _sets_scale(lhs, op, rhs, roles, options):
        status, value, by_default = Status.FIXED, 1.0 if value is None else value, True
    names, limits = (setting.label or "", setting.equal or ""), (setting.lower, setting.upper)
    data = setting.data or ""
    return Parameter(lhs, op, rhs, block, status, value, *names, statement.line, *limits, by_default, data)


def _require_meaning(statement: Statement, roles: Roles) -> None:
    lhs, op, rhs = statement.lhs, statement.op, statement.rhs
    if op in ("|", "~*~") and lhs not in roles.thresholds:
        raise ModelError(
            f"Model line {statement.line}: {op} is for ordinal variables. Name {lhs} in ordered=."
        )
    if op == "~*~" and any(s.fixed is not None and s.fixed <= 0 for s in statement.settings):
        raise ModelError(f"Model line {statement.line}: {lhs}'s scale factor is 1/sd. Fix it above zero.")
    if op == "|" and rhs == "g" and lhs not in roles.linked:
        raise ModelError(
            f"Model line {statement.line}: {lhs} | g needs estimator='MML' and the family 'guessing'."
        )
    if op == "|" and rhs != "g" and int(rhs[1:]) > roles.thresholds[lhs]:
        raise ModelError(
            f"Model line {statement.line}: {lhs} has {roles.thresholds[lhs] + 1} categories, so its last "
            f"threshold is t{roles.thresholds[lhs]}. Remove {lhs} | {rhs}."
        )


def _why_derived(lhs: str, op: str, rhs: str, roles: Roles, options: Options) -> str:
    is_variance = op == "~~" and lhs == rhs
    if lhs in roles.composites and (is_variance or op == "~1"):
        return "It follows from the composite's weights."
    if lhs in roles.thresholds and is_variance and options.parameterization == "delta":
        return "It follows from the other parameters. To model it, pass parameterization='theta'."
    if op == "~*~" and options.parameterization == "theta":
        return "It follows from the other parameters. To model it, pass parameterization='delta'."
    return ""


def _sets_scale(lhs: str, op: str, rhs: str, roles: Roles, options: Options) -> bool:
    if op == "<~":
        return rhs == roles.composites[lhs][0]
    if options.std_lv:
        return op == "~~" and lhs == rhs and lhs in roles.latent
    return op == "=~" and "loadings" not in options.effect_coding and rhs == roles.indicators[lhs][0]


def _defaults(roles: Roles, options: Options) -> Iterator[_Default]:
    covariate = _SAMPLE if options.fixed_x else _FREE
    for name, count in roles.thresholds.items():
        yield from ((name, "|", f"t{i + 1}", _FREE) for i in range(count))
    yield from ((*key, _FREE) for keys in roles.linked.values() for key in keys)
    yield from _variances(roles, options)
    for a, b in (*combinations(roles.exogenous_factors, 2), *combinations(roles.outcomes, 2)):
        held = options.orthogonal and a in roles.latent and b in roles.latent
        yield a, "~~", b, _ZERO if held else _FREE
    for names in roles.composites.values():
        yield from ((a, "~~", b, _SAMPLE) for a, b in combinations(names, 2))
    for a, b in combinations_with_replacement(roles.covariates, 2):
        yield a, "~~", b, covariate
    for name in roles.thresholds:
        yield name, "~*~", name, _ONE if options.parameterization == "delta" else _DERIVED
    if options.meanstructure:
        yield from _intercepts(roles, options)
    # Auxiliary variables are saturated correlates (Graham, 2003).
    for name in roles.auxiliary:
        yield from ((name, "~~", other, _FREE) for other in (*roles.observed, *roles.auxiliary))
        yield name, "~1", "", _FREE


def _variances(roles: Roles, options: Options) -> Iterator[_Default]:
    loadings = Counter(name for names in roles.indicators.values() for name in names)
    # A factor's only indicator is taken to be free of error, unless it also measures another factor.
    sole = {names[0] for names in roles.indicators.values() if len(names) == 1 and loadings[names[0]] == 1}
    special = dict.fromkeys(sole, _ZERO)
    special |= dict.fromkeys(roles.latent if options.std_lv else (), _ONE)
    special |= dict.fromkeys(roles.thresholds, _DERIVED if options.parameterization == "delta" else _ONE)
    special |= dict.fromkeys(roles.composites, _DERIVED)
    special |= {name: _SAMPLE for names in roles.composites.values() for name in names}
    covariates = set(roles.covariates)
    for name in (*roles.observed, *roles.latent):
        if name not in covariates:
            yield name, "~~", name, special.get(name, _FREE)


def _intercepts(roles: Roles, options: Options) -> Iterator[_Default]:
    observed, latent = (_ZERO, _FREE) if options.kind == "growth" else (_FREE, _ZERO)
    special = dict.fromkeys(roles.thresholds, _ZERO) | dict.fromkeys(roles.composites, _DERIVED)
    special |= {name: _FREE for names in roles.composites.values() for name in names}
    if options.fixed_x or options.aux:
        special |= dict.fromkeys(roles.covariates, _SAMPLE if options.fixed_x else _FREE)
    yield from ((name, "~1", "", special.get(name, observed)) for name in roles.observed)
    yield from ((name, "~1", "", special.get(name, latent)) for name in roles.latent)
