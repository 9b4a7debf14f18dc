"""From a parsed model to its parameter table."""

from collections.abc import Callable, Hashable, Mapping, Sequence

from semkit.errors import ModelError
from semkit.graph.blocks import Block
from semkit.graph.bounds import bounded
from semkit.graph.defaults import block_parameters
from semkit.graph.effect_coding import effect_coded
from semkit.graph.equalities import labelled_rows, linear_equalities, stated_ties, tie
from semkit.graph.formulas import bind
from semkit.graph.groups import across_groups
from semkit.graph.size import require_few_free, require_few_rows
from semkit.graph.table import LinearEquality, Parameter, ParameterTable
from semkit.options import Options
from semkit.syntax.statements import Formula, Syntax, spelled


def parameter_table(
    blocks: Sequence[Block],
    formulas: Sequence[Formula],
    options: Options,
    labels: Mapping[str, tuple[Hashable, ...]],
    variances: Sequence[Mapping[str, float]],
    across: Callable[[Sequence[Parameter]], tuple[list[Parameter], list[tuple[int, int]]]] | None = None,
) -> ParameterTable:
    """`variances` are each block's observed ones, which the `bounds` option needs.

    `across` takes the place of group_equal: it frees rows, and says which pairs of them to tie.
    """
    require_few_rows(blocks)
    roles = tuple(block.roles for block in blocks)
    rows: list[Parameter] = []
    for number, block in enumerate(blocks):
        rows += block_parameters(block.stated, block.roles, options, number)
    require_few_free(rows, len(blocks))
    equalities: list[LinearEquality] = []
    if options.effect_coding:
        rows, equalities = effect_coded(rows, roles, options.effect_coding)
    rows, ties = across_groups(rows, roles, options) if options.group_equal else (rows, [])
    if across:
        rows, ties = across(rows)
    rows, leaders = tie(rows, [*ties, *stated_ties(rows)])
    if options.bounds != "none":
        by_block = ([row for row in rows if row.block == number] for number in range(len(blocks)))
        rows = [
            row
            for own in zip(by_block, roles, variances, strict=True)
            for row in bounded(*own, options.bounds)
        ]
    bound = bind(formulas, labelled_rows(rows))
    equalities += linear_equalities(bound)
    has_means = bool(options.meanstructure)
    return ParameterTable(tuple(rows), roles, tuple(leaders), tuple(equalities), bound, has_means, labels)


def refuse_unsupported(syntax: Syntax, allowed: Sequence[str] = ()) -> None:
    """Raise ModelError for syntax that belongs to another family of models."""
    latent = {s.lhs for s in syntax.statements if s.op in ("=~", "<~")}
    for s in syntax.statements:
        features = {
            "level: or class: blocks": any(kind != "group" for kind, _ in s.block),
            "efa()": s.efa is not None,
            "rv()": any(setting.rv for setting in s.settings),
            "data()": any(setting.data for setting in s.settings),
            "products of latent variables": not latent.isdisjoint(s.parts + s.lhs_parts),
        }
        for feature, used in features.items():
            if used and feature not in allowed:
                raise ModelError(
                    f"Model line {s.line}: {feature} cannot be combined with this estimator or the model's "
                    f"other features. Rewrite or remove {spelled(s.lhs, s.op, s.rhs)}."
                )
