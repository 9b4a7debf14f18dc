"""Effect coding: a factor's loadings average 1, and its indicators' intercepts sum to 0."""

from collections.abc import Sequence

from semkit.graph.paths import Roles
from semkit.graph.table import LinearEquality, Parameter, Status


def effect_coded(
    rows: Sequence[Parameter], roles: Sequence[Roles], kinds: frozenset[str]
) -> tuple[list[Parameter], list[LinearEquality]]:
    """Return the rows with the factors' means freed, and the constraints that identify them.

    As in lavaan, a factor is left alone where the user fixed one of the parameters concerned.
    """
    rows = list(rows)
    index = {(row.block, row.key): i for i, row in enumerate(rows)}
    equalities = []
    for block, block_roles in enumerate(roles):
        for factor, indicators in block_roles.indicators.items():
            loadings = [index[block, (factor, "=~", name)] for name in indicators]
            if "loadings" in kinds and all(rows[i].status is Status.FREE for i in loadings):
                description = f"effect coding of the loadings of {factor}"
                equalities.append(LinearEquality(dict.fromkeys(loadings, 1.0), len(loadings), description))
            mean = index.get((block, (factor, "~1", "")))
            has_intercepts = all((block, (name, "~1", "")) in index for name in indicators)
            if "intercepts" not in kinds or mean is None or not has_intercepts:
                continue
            intercepts = [index[block, (name, "~1", "")] for name in indicators]
            if all(
                rows[i].status is Status.FREE or rows[i].lhs in block_roles.indicators for i in intercepts
            ):
                description = f"effect coding of the intercepts of {factor}"
                equalities.append(LinearEquality(dict.fromkeys(intercepts, 1.0), 0.0, description))
                if not rows[mean].line:
                    rows[mean] = rows[mean]._replace(status=Status.FREE, value=None)
    return rows, equalities
