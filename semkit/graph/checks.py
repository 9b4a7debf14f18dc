"""What the graph alone says about a model: missing scales, and defaults that tend to surprise."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import combinations

from semkit.errors import IdentificationError, ModelError
from semkit.graph.paths import Roles
from semkit.graph.table import Parameter, ParameterTable, Status
from semkit.messages import Problem, listing
from semkit.syntax.expressions import names_in
from semkit.syntax.statements import Syntax, canonical, spelled

# By factor, then by indicator: a fixed value, the source of data(), or None if free
type _Loadings = dict[str, dict[str, float | str | None]]


def refuse_label_for_product(syntax: Syntax, columns: Container[str]) -> None:
    """`y ~ x*z` is an interaction in R's formulas, but here it labels a path and drops x."""
    suspects = [s for s in syntax.statements if s.op == "~" and s.bare_label]
    if not suspects:
        return
    uses = Counter(
        name for s in syntax.statements for name in {n for x in s.settings for n in (x.label, x.equal)}
    )
    uses.update(name for f in syntax.formulas for name in names_in(f.left) + names_in(f.right))
    for s in suspects:
        label = s.settings[0].label
        if label in columns and uses[label] == 1:
            raise ModelError(
                f"Model line {s.line}: in {s.lhs} ~ {label}*{s.rhs}, {label!r} is read as a label, but it is "
                f"also a data column. For an interaction write {label} + {s.rhs} + {label}:{s.rhs}; for a "
                f'label write label("{label}")*{s.rhs}.'
            )


def require_scales(table: ParameterTable) -> None:
    """Raise IdentificationError for a latent variable whose unit nothing fixes."""
    restricted = {i for row, leader in enumerate(table.leaders) if row != leader for i in (row, leader)}
    restricted.update(row for equality in table.equalities for row in equality.weights)
    if table.formulas.constraints:
        restricted.update(table.formulas.rows.values())
    scaled = {
        (row.block, name)
        for i, row in enumerate(table.rows)
        if i in restricted or (row.status is not Status.FREE and row.value != 0)
        for name in (row.lhs, row.rhs)
    }
    for block, roles in enumerate(table.roles):
        for factor in roles.latent:
            if (block, factor) not in scaled and factor not in roles.products:
                involved = tuple(
                    table.name(i)
                    for i, row in enumerate(table.rows)
                    if row.block == block and row.status is Status.FREE and factor in (row.lhs, row.rhs)
                )
                raise IdentificationError(
                    f"The model is not identified: the latent variable {factor} has no scale, which leaves "
                    f"{listing(involved)} undetermined. Fix one of its loadings (1*x) or its variance "
                    f"({factor} ~~ 1*{factor}).",
                    involved,
                )


def model_problems(table: ParameterTable, columns: Container[str]) -> list[Problem]:
    problems: list[Problem] = []
    blocks: list[list[Parameter]] = [[] for _ in table.roles]
    for row in table.rows:
        blocks[row.block].append(row)
    for roles, rows in zip(table.roles, blocks, strict=True):
        problems += _shadowed_columns(roles, columns)
        problems += _unrelated_predictors(roles, rows)
        problems += _growth_without_means(roles, rows)
        problems += _means_held_at_zero(roles, rows)
    return list(dict.fromkeys(problems))


def labels_across_groups(syntax: Syntax, groups: int) -> Iterator[Problem]:
    """One label stands for the same parameter in every group, which is easily meant as a mere name."""
    tied = [
        f"{spelled(s.lhs, s.op, s.rhs)} ({s.settings[0].label})"
        for s in syntax.statements
        if len(s.settings) == 1 and s.settings[0].label and s.settings[0].fixed is None and not s.block
    ]
    if tied and groups > 1:
        yield Problem(
            f"A single label holds these parameters equal across groups: {listing(tied)}. Write c(a1, a2)* "
            "to let a parameter differ, or c(a, a)* to confirm."
        )


def _shadowed_columns(roles: Roles, columns: Container[str]) -> Iterator[Problem]:
    for name in roles.latent:
        if name in columns:
            yield Problem(f"{name} is a latent variable, so the data column {name} is not used.", False)


def _unrelated_predictors(roles: Roles, rows: Sequence[Parameter]) -> Iterator[Problem]:
    if not roles.predictors:
        return
    covary = {row.key for row in rows if row.op == "~~"}
    entered = roles.explained
    predicting = {name for names in roles.predictors.values() for name in names}
    sources = [n for n in (*roles.latent, *roles.observed) if n not in entered and n in predicting]
    sources = [name for name in sources if name not in roles.latent_products]
    loose = {
        product: [part for part in parts if part in entered and canonical(product, "~~", part) not in covary]
        for product, parts in roles.products.items()
    }
    for product, parts in loose.items():
        if parts and product not in (*entered, *roles.latent, *roles.covariates):
            yield Problem(
                f"The product {product} is modelled as unrelated to {listing(parts)}, which it contains. "
                f"That distorts the fit and the standard errors. Add {product} ~~ {' + '.join(parts)}."
            )
    pairs = [f"{a} ~~ {b}" for a, b in combinations(sources, 2) if canonical(a, "~~", b) not in covary]
    if pairs:
        yield Problem(
            f"These covariances between predictors are held at zero by default: {listing(pairs)}. "
            "Add them to the model to free them, or write 0* to confirm."
        )


def _growth_without_means(roles: Roles, rows: Sequence[Parameter]) -> Iterator[Problem]:
    fixed = {(r.lhs, r.rhs): r.data or r.value for r in rows if r.op == "=~" and r.status is Status.FIXED}
    loadings = {f: {y: fixed.get((f, y)) for y in names} for f, names in roles.indicators.items()}
    stated = {row.lhs for row in rows if row.op == "~1" and (row.line or row.status is Status.FIXED)}
    stated.update(name for name in roles.linked if name in roles.thresholds)
    for level, slope in _curves(loadings):
        if stated.isdisjoint(loadings[level]):
            yield Problem(
                f"{level} and {slope} look like a growth model, but their means are not estimated: the "
                "indicators' own means absorb the trend. To model growth, fit it with semkit.growth()."
            )
            return


def curves_without_means(syntax: Syntax) -> list[tuple[str, str]]:
    """Return the levels and slopes of curves whose means the text leaves to the defaults of growth()."""
    loadings: _Loadings = {}
    for s in syntax.statements:
        if s.op == "=~" and s.rhs:
            own, setting = loadings.setdefault(s.lhs, {}), s.settings[0]
            is_marker = next(iter(own), s.rhs) == s.rhs and setting.fixed is None and not setting.free
            own[s.rhs] = setting.data or (1.0 if is_marker else setting.fixed)
    stated = {s.lhs for s in syntax.statements if s.op == "~1"}
    return [curve for curve in _curves(loadings) if not stated.issuperset(curve)]


def _curves(loadings: _Loadings) -> list[tuple[str, str]]:
    """Pair each level, whose loadings are all 1, with the slopes that give its waves different times."""
    long = {factor: own for factor, own in loadings.items() if len(own) > 2}
    levels = [factor for factor, own in long.items() if set(own.values()) == {1.0}]
    slopes = [factor for factor, own in long.items() if len(set(own.values()) - {None}) > 1]
    return [
        (level, slope) for level in levels for slope in slopes if long[slope].keys() <= long[level].keys()
    ]


def _means_held_at_zero(roles: Roles, rows: Sequence[Parameter]) -> Iterator[Problem]:
    """growth() holds every observed intercept at zero, which suits only the repeated measures."""
    exempt = {*roles.measuring, *roles.latent, *roles.thresholds}
    if held := [row.lhs for row in rows if row.op == "~1" and row.by_default and row.lhs not in exempt]:
        yield Problem(
            f"growth() holds the intercept of {listing(held)} at zero, as lavaan does. Unless that is "
            f"meant, add {' + '.join(held)} ~ 1."
        )
