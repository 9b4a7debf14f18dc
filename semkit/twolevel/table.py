"""The parameter table of a two-level model."""

from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from semkit.errors import ModelError
from semkit.graph import checks
from semkit.graph.blocks import Block
from semkit.graph.bounds import bounded
from semkit.graph.effect_coding import effect_coded
from semkit.graph.equalities import labelled_rows, linear_equalities, stated_ties, tie
from semkit.graph.formulas import bind
from semkit.graph.groups import across_groups
from semkit.graph.levels import Slope, centred_within, level_parameters, slope_label
from semkit.graph.paths import Roles
from semkit.graph.table import Parameter, ParameterTable
from semkit.messages import Problem, listing
from semkit.options import Options
from semkit.syntax.statements import Formula, canonical


def require_meaning(blocks: Sequence[Block], slopes: Sequence[Slope]) -> None:
    """Raise ModelError for what has no meaning, or no closed-form likelihood, with two levels."""
    for stated, _, _ in blocks:
        for s, setting in stated:
            if setting.data or s.op == "<~":
                what, remedy = ("data()", "a random slope, rv()") if setting.data else ("<~", "=~ or ~")
                raise ModelError(f"Model line {s.line}: {what} does not go with level: blocks. Use {remedy}.")
    for within, between in zip(blocks[::2], blocks[1::2], strict=True):
        if not within.roles.observed or not (between.roles.observed or slopes):
            raise ModelError("Each level needs an observed variable or a random slope, in every group.")
        labels = {(s.lhs, s.rhs): setting.label for s, setting in within.stated if s.op == "~"}
        for name, outcome, x, line in slopes:
            place = f"Model line {line}: {outcome} ~ {x} has a random slope"
            if labels.get((outcome, x)) != slope_label(name):
                raise ModelError(f'{place}, but not in every group. Write rv("{name}") in each.')
            entering = (edge["op"] != "~~" for *_, edge in within.graph.in_edges(x, data=True))
            if x not in within.roles.observed or any(entering):
                raise ModelError(
                    f"{place}, so {x} must be observed, and one that no path enters. Make the slope fixed."
                )
            if x in between.roles.observed:
                raise ModelError(
                    f"{place}, so {x} cannot be split between the levels. Under level: 2, use a column of "
                    f"its cluster means in place of {x}."
                )


def level_table(
    blocks: Sequence[Block],
    slopes: Sequence[Slope],
    formulas: Sequence[Formula],
    options: Options,
    groups: tuple[Hashable, ...],
    variances: Sequence[Mapping[str, float]],
) -> ParameterTable:
    """`variances` are each block's, of its observed variables."""
    roles = tuple(block.roles for block in blocks)
    rows, equalities = effect_coded(level_parameters(blocks, slopes, options), roles, options.effect_coding)
    rows, ties = _across_groups(rows, roles, options) if options.group_equal else (rows, [])
    rows, leaders = tie(rows, [*ties, *stated_ties(rows, levels=2)])
    if options.bounds != "none":
        by_block = ([row for row in rows if row.block == number] for number in range(len(blocks)))
        limited = (bounded(*own, options.bounds) for own in zip(by_block, roles, variances, strict=True))
        rows = [row for own in limited for row in own]
    bound = bind(formulas, labelled_rows(rows))
    labels: dict[str, tuple[Hashable, ...]] = {"group": tuple(g for g in groups for _ in range(2))}
    labels = (labels if groups else {}) | {"level": (1, 2) * (len(blocks) // 2)}
    table = ParameterTable(
        tuple(rows), roles, tuple(leaders), (*equalities, *linear_equalities(bound)), bound, True, labels
    )
    names = {slope.name for slope in slopes}  # Their covariates give them a scale.
    factors = tuple(replace(own, latent=tuple(x for x in own.latent if x not in names)) for own in roles)
    checks.require_scales(replace(table, roles=factors))
    return table


def _across_groups(
    rows: Sequence[Parameter], roles: Sequence[Roles], options: Options
) -> tuple[list[Parameter], list[tuple[int, int]]]:
    """Apply group_equal to each level on its own. Means that are left to level 2 are not freed at level 1."""
    result, ties = list(rows), []
    for level in range(2):
        own = [i for i, row in enumerate(rows) if row.block % 2 == level]
        as_groups = [rows[i]._replace(block=rows[i].block // 2) for i in own]
        keys = {row.key for row in as_groups}
        # group_partial may name a parameter of the other level, so those come along, and are then left out.
        others = [row._replace(block=0) for row in rows if row.key not in keys]
        freed, pairs = across_groups(as_groups + others, roles[level::2], options)
        ties += [(own[a], own[b]) for a, b in pairs if b < len(own)]
        for i, row in zip(own, freed, strict=False):
            block = rows[i].block
            if level or row.op != "~1" or row.lhs not in centred_within(*roles[block : block + 2]):
                result[i] = row._replace(block=block)
    return result, ties


def table_problems(table: ParameterTable, slopes: Sequence[Slope], columns: Container[str]) -> list[Problem]:
    centred = [centred_within(*table.roles[b : b + 2]) if b % 2 == 0 else () for b in range(len(table.roles))]
    # Those intercepts are zero for a reason, and should surprise nobody.
    rows = tuple(
        row._replace(by_default=False) if row.lhs in centred[row.block] else row for row in table.rows
    )
    return [*checks.model_problems(replace(table, rows=rows), columns), *_unrelated_slopes(table, slopes)]


def _unrelated_slopes(table: ParameterTable, slopes: Sequence[Slope]) -> Iterator[Problem]:
    """Mixed-model programs let random effects covary; lavaan's defaults do not."""
    names, roles = list(dict.fromkeys(slope.name for slope in slopes)), table.roles[1]
    linked = {canonical(row.lhs, "~~", row.rhs) for row in table.rows if row.block == 1}
    measuring = {name for items in roles.indicators.values() for name in items}
    intercepts = [x for x in roles.observed if x in table.roles[0].observed and x not in roles.covariates]
    others = [x for x in dict.fromkeys([*intercepts, *roles.latent]) if x not in measuring]
    pairs = dict.fromkeys(canonical(s, "~~", x) for s in names for x in others if x != s)
    if held := [" ".join(pair) for pair in pairs if pair not in linked]:
        yield Problem(
            f"These covariances of random slopes are held at zero by default, unlike in lme4: "
            f"{listing(held)}. Add them under level: 2 to free them, or write 0* to confirm."
        )
