"""The population that model text states, or that a fit has estimated."""

from collections.abc import Hashable, Sequence

import numpy as np

from semkit.algebra.dense import Array, inverse, times, where_true
from semkit.errors import ModelError
from semkit.estimation.start import free_parameters
from semkit.graph.blocks import Block, blocks_of
from semkit.graph.build import parameter_table
from semkit.graph.table import ParameterTable, Status
from semkit.inference.admissibility import is_proper
from semkit.inference.moments import MomentAnalysis
from semkit.lisrel.moments import Moments, variance_jacobian
from semkit.lisrel.structure import State, Structure, compile_model
from semkit.messages import listing
from semkit.options import Options
from semkit.simulating.population import Covariates, Population, group_of
from semkit.syntax.statements import Syntax, spelled


def fitted_population(analysis: MomentAnalysis) -> Population:
    state, sample, layout = analysis.state, analysis.sample, analysis.state.structure.layout
    means = state.joint.moments.mean if analysis.setting.has_means else sample.mean
    owners = layout.target[layout.thresholds]
    groups = []
    for block, values in enumerate(state.values[:, layout.thresholds]):
        thresholds = {name: values[owners == layout.nodes[name]] for name in sample.categories}
        groups.append(group_of(state, block, means[block], thresholds, _covariates(analysis, block)))
    column = analysis.options.group or "group"
    return Population(sample.variables, groups, sample.groups, column, sample.categories)


def _covariates(analysis: MomentAnalysis, block: int) -> Covariates | None:
    """The fixed covariates' own rows, so that a 0/1 treatment stays one."""
    sample, products = analysis.sample, analysis.table.roles[block].products
    at = [i for i in where_true(analysis.setting.fixed[block]) if sample.variables[i] not in products]
    if not at or not sample.cases:
        return None
    cases = sample.cases[block]
    values = cases.values[at].T + cases.origin[at]
    whole = np.round(values)  # Centring and its undoing leave rounding error in codes.
    values = np.where(np.abs(values - whole) <= 1e-15 * np.abs(cases.origin[at]), whole, values)
    complete = ~np.isnan(values).any(1)
    if not complete.any():
        return None
    weights = None if cases.weights is None else cases.weights[complete]
    return Covariates(at, values[complete], None if weights is None else weights / weights.sum())


def stated_population(
    syntax: Syntax, labels: Sequence[Hashable], column: str, standardized: bool
) -> Population:
    """What the text leaves out is 0, except for variances, which are 1 or make the total variance 1."""
    _require_plain(syntax)
    blocks = blocks_of(syntax, labels)
    thresholds = [_thresholds(block) for block in blocks]
    if len({frozenset((name, len(cuts)) for name, cuts in own.items()) for own in thresholds}) > 1:
        raise ModelError("Each ordinal variable needs equally many thresholds in every group.")
    continuous = [
        block._replace(stated=[pair for pair in block.stated if pair[0].op != "|"]) for block in blocks
    ]
    options = Options(meanstructure=True, fixed_x=False)
    table = parameter_table(continuous, (), options, {"group": tuple(labels)} if labels else {}, ())
    _require_values(table)
    variables = tuple(dict.fromkeys(name for block in blocks for name in block.roles.observed))
    if labels and column in variables:
        raise ModelError(f"The model has a variable named {column}. Name the groups' column with group=.")
    structure = compile_model(table, variables, Moments(np.empty(0), np.empty(0)))
    layout = structure.layout
    variances = (layout.ops == "~~") & (layout.target == layout.source)
    state = structure.at(free_parameters(structure, np.tile(1.0 * variances, (len(blocks), 1))))
    state = _with_unit_variances(
        structure, state, list(layout.nodes) if standardized else list(thresholds[0])
    )
    if not is_proper(state):
        raise ModelError("The model states a negative variance or an impossible covariance. Correct it.")
    groups = [group_of(state, i, state.moments.mean[i], own) for i, own in enumerate(thresholds)]
    categories = {name: range(1, len(cuts) + 2) for name, cuts in thresholds[0].items()}
    return Population(variables, groups, labels, column, categories)


def _require_plain(syntax: Syntax) -> None:
    latent = {s.lhs for s in syntax.statements if s.op == "=~"}
    for s in syntax.statements:
        if not latent.isdisjoint(s.parts + s.lhs_parts):
            raise ModelError(
                f"Model line {s.line}: data cannot be simulated from text with a product of latent "
                f"variables. Simulate from a fit, or remove {spelled(s.lhs, s.op, s.rhs)}."
            )
        features = {
            "level: or class: blocks": any(kind != "group" for kind, _ in s.block),
            "efa(), rv() or data()": s.efa is not None or any(each.rv or each.data for each in s.settings),
            "composites": s.op == "<~",
            "scale factors in place of residual variances": s.op == "~*~",
        }
        for feature in (feature for feature, used in features.items() if used):
            raise ModelError(
                f"Model line {s.line}: data cannot be simulated from text with {feature}. "
                f"Rewrite or remove {spelled(s.lhs, s.op, s.rhs)}."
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
        if roles.products:
            raise ModelError(f"With products, state the residual variance of {listing(chosen)}.")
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
