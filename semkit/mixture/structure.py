"""What a mixture's classes share, read off its table, and said in words."""

import math
from collections.abc import Iterator, Sequence

from semkit.graph.table import Parameter, ParameterTable, Status
from semkit.mixture.blocks import is_membership
from semkit.syntax.statements import Key


def membership_predictors(table: ParameterTable) -> list[str]:
    return list(dict.fromkeys(row.rhs for row in table.rows if row.op == "~" and is_membership(row.lhs)))


def identities(rows: Sequence[Parameter], leaders: Sequence[int]) -> dict[Key, list[object]]:
    """Return what a parameter is in each class that has it: its leader if free, or else its value."""
    found: dict[Key, list[object]] = {}
    for row, leader in zip(rows, leaders, strict=True):
        found.setdefault(row.key, []).append(leader if row.status is Status.FREE else ("at", row.value))
    return found


def shared_keys(table: ParameterTable) -> set[Key]:
    """The parameters that every class has, tied or fixed at one value."""
    found = identities(table.rows, table.leaders)
    return {key for key, each in found.items() if len(each) == len(table.roles) and len(set(each)) == 1}


def covariance_structures(table: ParameterTable) -> Iterator[tuple[str, str]]:
    """Yield captions such as 'Variances', each with its structure within the classes."""
    roles, shared = table.roles[0], shared_keys(table)
    normal = [name for name in roles.observed if name not in (*roles.linked, *roles.covariates)]
    factors = [name for name in roles.latent if name not in roles.products]
    is_residual = bool(factors) or any(y in roles.predictors for y in normal)
    for prefix, names in (("factor ", factors), ("residual " * is_residual, normal)):
        keys = {
            row.key
            for row in table.rows
            if row.op == "~~" and row.lhs in names and (row.status is Status.FREE or row.value)
        }
        pairs = {key for key in keys if key[0] != key[2]}
        if names:
            yield f"{prefix}variances".capitalize(), _words(keys - pairs, shared, len(names))
        if len(names) > 1:
            yield f"{prefix}covariances".capitalize(), _words(pairs, shared, math.comb(len(names), 2))


def _words(keys: set[Key], shared: set[Key], possible: int) -> str:
    if not keys:
        return "zero"
    if keys <= shared:
        words = "equal across classes"
    else:
        words = "partly equal across classes" if keys & shared else "varying across classes"
    return words if len(keys) >= possible else f"{words}, some zero"
