"""The `bounds` option: limits on variances and loadings that follow from the observed variances.

The standard bounds are those of De Jonckere and Rosseel (2022), with the margins that lavaan gives them.
"""

import math
from collections.abc import Mapping, Sequence

from semkit.graph.paths import Roles
from semkit.graph.table import Parameter, Status

_Interval = tuple[float, float]
_OPEN = (-math.inf, math.inf)
MARKER_RELIABILITY = 0.1  # The least that a marker is taken to have


def bounded(
    rows: Sequence[Parameter], roles: Roles, variances: Mapping[str, float], kind: str
) -> list[Parameter]:
    """Return one block's rows with their limits; the user's own lower() and upper() take precedence."""
    if kind.startswith("pos"):
        names = {"pos.ov.var": roles.observed, "pos.lv.var": roles.latent}.get(
            kind, roles.observed + roles.latent
        )
        limits = [(0.0, math.inf) if r.op == "~~" and r.lhs == r.rhs in names else _OPEN for r in rows]
    else:
        limits = _from_variances(rows, roles, variances, wide=kind == "wide")
    return [
        row._replace(
            lower=low if row.lower is None else row.lower, upper=high if row.upper is None else row.upper
        )
        if row.status is Status.FREE
        else row
        for row, (low, high) in zip(rows, limits, strict=True)
    ]


def _from_variances(
    rows: Sequence[Parameter], roles: Roles, variances: Mapping[str, float], wide: bool
) -> list[_Interval]:
    fixed = [row for row in rows if row.status is Status.FIXED and row.value]
    markers = {row.lhs: row for row in reversed(fixed) if row.op == "=~" and row.rhs in variances}
    marking = {row.rhs for row in markers.values()}
    spans: dict[str, _Interval] = dict.fromkeys(roles.latent, (0.0, math.inf))
    least: dict[str, float] = {}  # The smallest total variance of each factor
    for name, variance in variances.items():
        most = variance * (1 - MARKER_RELIABILITY * (name in marking))
        spans[name] = (-0.05 * most, 1.2 * most) if wide else (0.0, 1.005 * most)
    for factor, marker in markers.items():
        most = variances[marker.rhs] / (marker.value or 1.0) ** 2
        least[factor] = MARKER_RELIABILITY * most
        low = min(0.005, least[factor]) if factor in roles.predictors else least[factor]
        spans[factor] = (low, most + 0.3 * (most - low) * wide)
    for row in fixed:
        if row.op == "~~" and row.lhs == row.rhs in roles.latent and row.value and row.value > 0:
            least[row.lhs], spans[row.lhs] = row.value, (row.value, row.value)

    def limits(row: Parameter) -> _Interval:
        if row.op == "~~" and row.lhs == row.rhs:
            return spans[row.lhs]
        if row.op == "~~":
            size = math.sqrt(spans[row.lhs][1] * spans[row.rhs][1]) * (1.0 if wide else 0.999**2)
        elif row.op == "=~" and row.lhs in least and row.rhs in variances:
            size = math.sqrt(variances[row.rhs] / least[row.lhs]) * (1.2 if wide else 1.0)
        else:
            return _OPEN
        return -size, size

    return [limits(row) for row in rows]
