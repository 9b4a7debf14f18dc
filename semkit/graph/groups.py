"""Equality across groups: what group_equal ties, and what it frees to keep the model identified."""

from collections.abc import Iterator, Sequence

from semkit.errors import OptionError, SemkitError
from semkit.graph.paths import Roles
from semkit.graph.table import Parameter, Status
from semkit.messages import Problem, listing, suggestion
from semkit.options import GROUP_EQUAL, Options
from semkit.syntax.parser import parse
from semkit.syntax.statements import Key, canonical, spelled

_BY_OPERATOR = {"=~": "loadings", "<~": "composite.weights", "~": "regressions", "|": "thresholds"}


def kind_of(row: Parameter, roles: Roles) -> str | None:
    """Return group_equal's word for a parameter, if it has one."""
    if row.op in _BY_OPERATOR:
        return _BY_OPERATOR[row.op]
    latent = row.lhs in roles.latent
    if row.lhs in roles.covariates or row.status in (Status.SAMPLE, Status.DERIVED) or row.op == "~*~":
        return None
    if row.lhs in roles.auxiliary:  # They stay saturated, or their misfit would be the model's.
        return None
    if row.op == "~1":
        return "means" if latent else "intercepts"
    if row.lhs == row.rhs:
        return "lv.variances" if latent else "residuals"
    if latent != (row.rhs in roles.latent):
        return None
    return "lv.covariances" if latent else "residual.covariances"


def across_groups(
    rows: Sequence[Parameter], roles: Sequence[Roles], options: Options
) -> tuple[list[Parameter], list[tuple[int, int]]]:
    """Return the rows, with later groups' means and scales freed as in lavaan, and the pairs to tie."""
    equal = set(GROUP_EQUAL) if "all" in options.group_equal else set(options.group_equal)
    partial = _exceptions(options.group_partial, rows)
    kinds = [kind_of(row, roles[row.block]) for row in rows]
    sets: dict[Key, list[int]] = {}
    for i, (row, kind) in enumerate(zip(rows, kinds, strict=True)):
        if kind in equal and row.key not in partial:
            sets.setdefault(row.key, []).append(i)
    thresholds = {lhs for lhs, op, _ in sets if op == "|"}
    freed = [
        row._replace(status=Status.FREE, value=None)
        if row.block and row.by_default and _is_released(row, roles[row.block], equal, partial, thresholds)
        else row
        for row in rows
    ]
    return freed, [pair for members in sets.values() for pair in _ties(members, freed)]


def idle_requests(rows: Sequence[Parameter], roles: Sequence[Roles], options: Options) -> Iterator[Problem]:
    """Name what group_equal or group_partial asks for, but the model has nothing to apply it to."""
    kinds = {row.key: kind_of(row, roles[row.block]) for row in rows}
    if options.parameterization == "delta" and options.group_equal & {"residuals", "all"}:
        text = "Ordinal variables have residual variances to hold equal only under parameterization='theta'."
        if "residuals" in options.group_equal - set(kinds.values()):
            raise OptionError(text)
        yield Problem(text)
    if words := sorted(options.group_equal - {"all", *kinds.values()}):
        yield Problem(f"group_equal names {listing(words)}, but the model has none to hold equal.")
    if options.effect_coding and options.group_partial:
        yield Problem(
            "Effect coding fixes a factor's sums in every group, so freeing only one of its loadings or "
            "intercepts changes nothing. For partial invariance, scale by markers or std_lv."
        )
    named = _exceptions(options.group_partial, rows)
    if idle := [spelled(*key) for key in named if not {kinds[key] or "", "all"} & options.group_equal]:
        yield Problem(f"group_partial frees {listing(sorted(idle))}, which group_equal does not hold equal.")


def _is_released(
    row: Parameter, roles: Roles, equal: set[str], partial: set[Key], thresholds: set[str]
) -> bool:
    """Whether a parameter that is fixed for identification is identified through the first group."""
    if row.op == "=~":
        return row.key in partial and "loadings" in equal
    if row.lhs in roles.latent:
        if row.op == "~1":  # The means of first-order factors leave nothing for a higher one's to explain.
            first_order = any(name not in roles.latent for name in roles.indicators.get(row.lhs, ()))
            return first_order and ("intercepts" in equal or ("thresholds" in equal and bool(roles.linked)))
        return row.lhs == row.rhs and row.value == 1 and "loadings" in equal
    if row.op == "~1":
        return row.lhs in thresholds
    # One threshold can fix an origin, but it takes two to fix a unit.
    is_scale = row.op == "~*~" or (row.op == "~~" and row.lhs == row.rhs)
    return is_scale and "thresholds" in equal and roles.thresholds.get(row.lhs, 0) > 1


def _ties(members: list[int], rows: Sequence[Parameter]) -> Iterator[tuple[int, int]]:
    """Labels that differ by group override group_equal, as do different fixed values."""
    labels = {rows[i].label for i in members} - {""}
    values = {rows[i].value for i in members if rows[i].status is Status.FIXED}
    if len(labels) < 2 and len(values) < 2:
        yield from ((members[0], i) for i in members[1:])


def _exceptions(texts: Sequence[str], rows: Sequence[Parameter]) -> set[Key]:
    """Return the parameters that group_partial names, in model syntax or by label."""
    if not texts:
        return set()
    known = {row.key: row for row in rows}
    labels = {row.label: row.key for row in rows if row.label}
    keys = set()
    for text in texts:
        try:
            named = (
                [labels[text]]
                if text in labels
                else [canonical(s.lhs, s.op, s.rhs) for s in parse(text).statements]
            )
        except SemkitError:
            named = []
        if not named or not all(key in known for key in named):
            advice = suggestion(text, map(str, known.values()), "Write it as in the model, such as 'x3 ~ 1'.")
            raise OptionError(f"group_partial has {text!r}, which is not a parameter of the model. {advice}")
        keys.update(named)
    return keys
