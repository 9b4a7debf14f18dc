"""Whether two programs gave the same answer. A ratio of times counts only if they did.

An answer holds some of these, under semkit's names:

- `measures`: the log-likelihood and test statistics.
- `estimates`: rows of lhs, op, rhs, block (the group, level or class), est and se. The error is 0 for a fixed
  parameter, and left out where the peer has none of semkit's kind.
- `kept`: the number of draws that a bootstrap's errors come from.
- `values`: other figures by name, such as modification indices or scores.
"""

import math
import statistics
from collections.abc import Iterator
from itertools import permutations

# The programs' optimisers stop at different distances from the optimum, so estimates are compared
# in units of their standard error.
ESTIMATE_TOLERANCE = 0.05
SE_TOLERANCE = 0.01  # relative
MEASURE_TOLERANCES = {
    "df": {},
    "chisq": {"rel_tol": 1e-4},
    "chisq_scaled": {"rel_tol": 1e-4},
    "logl": {"abs_tol": 0.05},
}
VALUE_TOLERANCE = {"rel_tol": 1e-3, "abs_tol": 1e-3}
# Two bootstraps draw different rows, so their errors are compared in units of Monte Carlo error:
# loosely for each of up to hundreds of parameters, and more strictly for the median.
EACH_DRAWN_TOLERANCE, MEDIAN_DRAWN_TOLERANCE = 5, 2

type Rows = dict[str, dict]


def disagreement(ours: dict, theirs: dict, *, has_classes: bool = False) -> str | None:
    """Describe the first difference in what the peer reports."""
    return next(_differences(ours, theirs, has_classes), None)


def _differences(ours: dict, theirs: dict, has_classes: bool) -> Iterator[str]:
    for name, want in theirs.get("measures", {}).items():
        if name in MEASURE_TOLERANCES:
            yield from _figure(name, ours["measures"].get(name), want, MEASURE_TOLERANCES[name])
    if "values" in ours:
        for name in sorted(ours["values"].keys() | theirs["values"].keys()):
            yield from _figure(name, ours["values"].get(name), theirs["values"].get(name), VALUE_TOLERANCE)
        return
    got, free = _by_name(ours["estimates"]), [row for row in theirs["estimates"] if row.get("se") != 0]
    want = _matching_classes(got, free) if has_classes else _by_name(free)
    if not want:
        yield "the peer estimated nothing"
    yield from (f"semkit has no row {name}" for name in want.keys() - got.keys())
    for name, row in want.items():
        tolerance = {"abs_tol": ESTIMATE_TOLERANCE * got[name]["se"]}
        yield from _figure(f"est of {name}", got[name]["est"], row["est"], tolerance)
    errors = {f"se of {name}": (got[name]["se"], row["se"]) for name, row in want.items() if "se" in row}
    if "kept" in ours:
        yield from _drawn_errors(errors, ours["kept"], theirs["kept"])
    else:
        for name, pair in errors.items():
            yield from _figure(name, *pair, {"rel_tol": SE_TOLERANCE})


def _figure(name: str, got: float | None, want: float | None, tolerance: dict) -> Iterator[str]:
    if got is None or want is None:
        yield f"{name} is {got}, against {want}"
    elif not math.isclose(got, want, **tolerance):
        yield f"{name} is {got:.9g}, against {want:.9g}"


def _drawn_errors(errors: dict[str, tuple[float, float]], *draws: int) -> Iterator[str]:
    """The log of the standard deviation of B normal draws has a variance of about 1 / 2(B - 1)."""
    noise = math.sqrt(sum(0.5 / (count - 1) for count in draws))
    for name, pair in errors.items():
        yield from _figure(name, *pair, {"rel_tol": 1 - math.exp(-EACH_DRAWN_TOLERANCE * noise)})
    ratio = statistics.median(got / want for got, want in errors.values())
    if abs(math.log(ratio)) > MEDIAN_DRAWN_TOLERANCE * noise:
        yield f"the median ratio of the errors is {ratio:.3g}"


def _by_name(rows: list[dict]) -> Rows:
    named = {}
    for row in rows:
        lhs, rhs = sorted((row["lhs"], row["rhs"])) if row["op"] == "~~" else (row["lhs"], row["rhs"])
        named[f"{lhs} {row['op']} {rhs}" + ("" if row["op"] == ":=" else f" (block {row['block']})")] = row
    return named


def _matching_classes(ours: Rows, theirs: list[dict]) -> Rows:
    """Renumber the peer's classes, whose order is arbitrary, to lie closest to semkit's."""
    orders = permutations(sorted({row["block"] for row in theirs}))
    return min(
        (_by_name([row | {"block": order[row["block"] - 1]} for row in theirs]) for order in orders),
        key=lambda rows: sum(abs(rows[name]["est"] - ours[name]["est"]) for name in rows.keys() & ours),
    )
