"""The population that model text states."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from semkit.algebra.dense import Array, inverse, times
from semkit.errors import ModelError
from semkit.estimation.start import free_parameters
from semkit.graph.blocks import Block, blocks_of
from semkit.graph.build import parameter_table
from semkit.graph.levels import level_blocks, slope_of, slopes_in, without_levels
from semkit.graph.table import ParameterTable, Status
from semkit.inference.admissibility import is_proper
from semkit.lisrel.moments import Moments, variance_jacobian
from semkit.lisrel.structure import State, Structure, compile_model
from semkit.messages import listing
from semkit.options import Options
from semkit.simulating.clusters import Stated
from semkit.simulating.levels import LevelPopulation
from semkit.simulating.population import Population, group_of
from semkit.syntax.statements import Syntax, spelled
from semkit.twolevel.table import level_table, require_meaning

_OPTIONS = Options(meanstructure=True, fixed_x=False)


def stated_population(
    syntax: Syntax, labels: Sequence[Hashable], column: str, standardized: bool
) -> Population:
    _require_plain(syntax)
    blocks = blocks_of(syntax, labels)
    thresholds = [_thresholds(block) for block in blocks]
    if len({frozenset((name, len(cuts)) for name, cuts in own.items()) for own in thresholds}) > 1:
        raise ModelError("Each ordinal variable needs equally many thresholds in every group.")
    continuous = [
        block._replace(stated=[pair for pair in block.stated if pair[0].op != "|"]) for block in blocks
    ]
    table = parameter_table(continuous, (), _OPTIONS, {"group": tuple(labels)} if labels else {}, ())
    state = _stated(table, {"group": column} if labels else {}, None if standardized else list(thresholds[0]))
    groups = [group_of(state, i, state.moments.mean[i], own) for i, own in enumerate(thresholds)]
    categories = {name: range(1, len(cuts) + 2) for name, cuts in thresholds[0].items()}
    return Population.of(state.structure.layout.observed, groups, labels, column, categories)


def stated_levels(
    syntax: Syntax, labels: Sequence[Hashable], column: str, standardized: bool, cluster: str, sizes: Stated
) -> LevelPopulation:
    slopes, flat = slopes_in(syntax), without_levels(syntax)
    _require_plain(flat)
    for s in (s for s in flat.statements if s.op == "|"):
        raise ModelError(
            f"Model line {s.line}: two-level models have no thresholds. Remove those of {s.lhs}."
        )
    blocks = level_blocks(syntax, labels)
    require_meaning(blocks, slopes)
    table = level_table(blocks, slopes, (), _OPTIONS, tuple(labels), ())
    state = _stated(
        table, {"cluster": cluster} | ({"group": column} if labels else {}), None if standardized else []
    )
    return LevelPopulation.of(state, slopes, [sizes] * (len(blocks) // 2), labels, column, cluster)


def _stated(
    table: ParameterTable, columns: Mapping[str, str], of_unit_variance: Sequence[str] | None
) -> State:
    """What the text leaves out is 0, except for variances, which are 1 or make the total variance 1.

    They do the latter for the variables named, or for all if None. `columns` are those that options name.
    """
    _require_values(table)
    variables = tuple(dict.fromkeys(name for roles in table.roles for name in roles.observed))
    for option, column in columns.items():
        if [*variables, *columns.values()].count(column) > 1:
            raise ModelError(f"Another column is named {column}. Name the {option}s' column with {option}=.")
    structure = compile_model(table, variables, Moments(np.empty(0), np.empty(0)))
    layout = structure.layout
    variances = (layout.ops == "~~") & (layout.target == layout.source)
    state = structure.at(free_parameters(structure, np.tile(1.0 * variances, (len(table.roles), 1))))
    names = list(layout.nodes) if of_unit_variance is None else of_unit_variance
    state = _with_unit_variances(structure, state, names)
    if not is_proper(state):
        raise ModelError("The model states a negative variance or an impossible covariance. Correct it.")
    return state


def _require_plain(syntax: Syntax) -> None:
    latent = {s.lhs for s in syntax.statements if s.op == "=~"}
    for s in syntax.statements:
        if not latent.isdisjoint(s.parts + s.lhs_parts):
            raise ModelError(
                f"Model line {s.line}: data cannot be simulated from text with a product of latent "
                f"variables. Simulate from a fit, or remove {spelled(s.lhs, s.op, s.rhs)}."
            )
        features = {
            "class: blocks": any(kind != "group" for kind, _ in s.block),
            "efa() or data()": s.efa is not None or any(each.data for each in s.settings),
            "composites": s.op == "<~",
            "scale factors in place of residual variances": s.op == "~*~",
        }
        for feature in (feature for feature, used in features.items() if used):
            raise ModelError(
                f"Model line {s.line}: data cannot be simulated from text with {feature}. "
                f"Simulate from a fit, or rewrite or remove {spelled(s.lhs, s.op, s.rhs)}."
            )
    for formula in (formula for formula in syntax.formulas if formula.op != ":="):
        raise ModelError(
            f"Model line {formula.line}: a population has values, not constraints. Remove {formula}."
        )


def _thresholds(block: Block) -> dict[str, Array]:
    found: dict[str, dict[int, float | None]] = {}
    for s, setting in block.stated:
        if s.op == "|":
            found.setdefault(s.lhs, {})[int(s.rhs[1:])] = (
                setting.start if setting.fixed is None else setting.fixed
            )
    thresholds = {
        name: np.array([own.get(k + 1) for k in range(max(own))], float) for name, own in found.items()
    }
    for name in (name for name, cuts in thresholds.items() if np.isnan(cuts).any()):
        raise ModelError(f"Each threshold of {name} needs a value, as in {name} | -0.5*t1 + 0.5*t2.")
    return thresholds


def _require_values(table: ParameterTable) -> None:
    valued = {leader for row, leader in zip(table.rows, table.leaders, strict=True) if row.value is not None}
    for i, row in enumerate(table.rows):
        if row.line and table.leaders[i] not in valued:
            raise ModelError(
                f"Model line {row.line}: {table.name(i)} has no value to simulate from. Give it one, as in "
                "y ~ 0.3*x, or simulate from a fit."
            )


def _with_unit_variances(structure: Structure, state: State, names: Sequence[str]) -> State:
    """Choose these variables' unstated residual variances so that their total variances are 1."""
    table, layout, values = structure.table, structure.layout, state.values.copy()
    for block, roles in enumerate(table.roles):
        rows = (
            row for row in table.rows if row.block == block and not row.line and row.status is Status.FREE
        )
        chosen = [row.lhs for row in rows if row.op == "~~" and row.lhs == row.rhs and row.lhs in names]
        if not chosen:
            continue
        multiplies = roles.products or any(slope_of(row) for row in table.rows if row.block == block)
        if multiplies and (explained := [name for name in chosen if name in roles.explained]):
            raise ModelError(
                f"With {'products' if roles.products else 'random slopes'}{table.where(block)}, total "
                f"variances cannot be set to 1. State the residual variance of {listing(explained)}."
            )
        nodes, slots = [layout.nodes[x] for x in chosen], [layout.slots[x, "~~", x] for x in chosen]
        # Total variances are linear in residual ones.
        shares = variance_jacobian(state.implied, state.tangent)[block][np.ix_(nodes, slots)]
        values[block, slots] += times(inverse(shares), 1 - state.implied.variances()[block, nodes])
        if full := [name for name, slot in zip(chosen, slots, strict=True) if not values[block, slot] > 0]:
            raise ModelError(
                f"The paths into {listing(full)}{table.where(block)} explain a variance of 1 or more, which "
                "leaves no residual. Lower them, or state the residual variance."
            )
    return structure.at(free_parameters(structure, values))
