"""The parameters of one block: those stated, then those that lavaan adds by default."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement

from semkit.graph.paths import Roles
from semkit.graph.table import Parameter, Status
from semkit.options import Options
from semkit.syntax.statements import Setting, Statement


def block_parameters(
    stated: Sequence[tuple[Statement, Setting]], roles: Roles, options: Options, block: int
) -> list[Parameter]:
    """Return the block's rows in lavaan's order."""
    rows = [_stated(statement, setting, roles, options, block) for statement, setting in stated]
    taken = {row.key for row in rows}
    for lhs, op, rhs, (status, value) in _defaults(roles, options):
        row = Parameter(lhs, op, rhs, block, status, value)
        if row.key not in taken:
            rows.append(row)
    return rows


def _stated(statement: Statement, setting: Setting, roles: Roles, options: Options, block: int) -> Parameter:
    lhs, op, rhs = statement.lhs, statement.op, statement.rhs
    status, value = Status.FREE, setting.start
    if setting.fixed is not None:
        status, value = Status.FIXED, setting.fixed
    elif not setting.free and _sets_scale(lhs, op, rhs, roles, options):
        status, value = Status.FIXED, 1.0 if value is None else value
    label, equal = setting.label or "", setting.equal or ""
    return Parameter(lhs, op, rhs, block, status, value, label, equal, statement.line)


def _sets_scale(lhs: str, op: str, rhs: str, roles: Roles, options: Options) -> bool:
    if options.std_lv:
        return op == "~~" and lhs == rhs and lhs in roles.latent
    return op == "=~" and "loadings" not in options.effect_coding and rhs == roles.indicators[lhs][0]


_Default = tuple[str, str, str, tuple[Status, float | None]]
_FREE, _ZERO, _ONE = (Status.FREE, None), (Status.FIXED, 0.0), (Status.FIXED, 1.0)


def _defaults(roles: Roles, options: Options) -> Iterator[_Default]:
    covariate = (Status.SAMPLE, None) if options.fixed_x else _FREE
    yield from _variances(roles, options)
    for a, b in (*combinations(roles.exogenous_factors, 2), *combinations(roles.outcomes, 2)):
        held = options.orthogonal and a in roles.latent and b in roles.latent
        yield a, "~~", b, (_ZERO if held else _FREE)
    for a, b in combinations_with_replacement(roles.covariates, 2):
        yield a, "~~", b, covariate
    if options.meanstructure:
        observed, latent = (_ZERO, _FREE) if options.kind == "growth" else (_FREE, _ZERO)
        for name in roles.observed:
            yield name, "~1", "", (covariate if options.fixed_x and name in roles.covariates else observed)
        for name in roles.latent:
            yield name, "~1", "", latent


def _variances(roles: Roles, options: Options) -> Iterator[_Default]:
    loadings = Counter(name for names in roles.indicators.values() for name in names)
    # A factor's only indicator is taken to be free of error, unless it also measures another factor.
    sole = {names[0] for names in roles.indicators.values() if len(names) == 1 and loadings[names[0]] == 1}
    covariates = set(roles.covariates)
    for name in roles.observed:
        if name not in covariates:
            yield name, "~~", name, (_ZERO if name in sole else _FREE)
    for name in roles.latent:
        yield name, "~~", name, (_ONE if options.std_lv else _ZERO if name in sole else _FREE)
