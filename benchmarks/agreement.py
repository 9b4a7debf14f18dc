"""Whether two programs gave the same answer. A ratio of times counts only if they did."""

import math

# The programs' optimisers stop at different distances from the optimum, so estimates are compared
# in units of their standard error.
ESTIMATE_TOLERANCE = 0.05
SE_TOLERANCE = 0.01  # relative
CHISQ_TOLERANCE = 1e-4  # relative


def _by_name(rows: list[dict]) -> dict[str, dict]:
    named = {}
    for row in rows:
        lhs, rhs = sorted((row["lhs"], row["rhs"])) if row["op"] == "~~" else (row["lhs"], row["rhs"])
        named[f"{lhs} {row['op']} {rhs} (group {row['group']})"] = row
    return named


def disagreement(ours: dict, theirs: dict) -> str | None:
    """Describe the first difference in the test statistics or in the parameters that the peer estimates."""
    for name in ("df", "chisq", "chisq_scaled"):
        got, want = ours["measures"].get(name, math.nan), theirs["measures"].get(name)
        if name in theirs["measures"] and (
            want is None or not math.isclose(got, want, rel_tol=CHISQ_TOLERANCE)
        ):
            return f"{name} is {got}, against {want}"
    rows = _by_name(ours["estimates"])
    free = {name: row for name, row in _by_name(theirs["estimates"]).items() if row["se"]}
    if not free:
        return "the peer gave no standard errors"
    for name, want in free.items():
        if name not in rows:
            return f"semkit has no row {name}"
        for column, tolerance in (("est", ESTIMATE_TOLERANCE), ("se", SE_TOLERANCE)):
            if not abs(rows[name][column] - want[column]) <= tolerance * want["se"]:
                return f"{column} of {name} is {rows[name][column]:.6g}, against {want[column]:.6g}"
    return None
