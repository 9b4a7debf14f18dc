"""The parameter table of a saved fit, with the estimates and their covariance.

The file knows parameters by their rows in the table. It knows nothing of slots, or of the order of θ.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from semkit.algebra.arrow import Covariance
from semkit.algebra.dense import Array, Index
from semkit.graph.formulas import bind
from semkit.graph.paths import Roles
from semkit.graph.table import LinearEquality, Parameter, ParameterTable, Status
from semkit.lisrel.mapping import ParameterMap
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import State, Structure, compile_model
from semkit.saving.values import Part, numbers, read_numbers, read_tagged, read_triangle, tagged, triangle
from semkit.syntax.statements import Formula

_PLAIN = ("lhs", "op", "rhs", "block", "label", "equal", "line", "by_default", "data")
_OPTIONAL = ("value", "lower", "upper")  # Numbers, or None
_LISTS = ("observed", "latent", "covariates", "exogenous_factors", "outcomes", "auxiliary")
_MAPPINGS = ("indicators", "predictors", "products", "composites")


def describe_table(state: State) -> Part:
    table = state.structure.table
    columns = {name: [getattr(row, name) for row in table.rows] for name in _PLAIN + _OPTIONAL}
    columns |= {name: [x if x is None else numbers(x) for x in columns[name]] for name in _OPTIONAL}
    columns["status"] = [row.status.value for row in table.rows]
    columns |= {"same_as": list(table.leaders), "est": numbers(_row_estimates(state))}
    return {
        "rows": columns,
        "equalities": [
            {"rows": list(weights), "weights": numbers([*weights.values()]), "total": total, "text": text}
            for weights, total, text in table.equalities
        ],
        "labelled_rows": table.formulas.rows,
        "constants": [[*key, numbers(value)] for key, value in table.constants.items()],
        "other_cells": _other_cells(state.structure),
        "has_means": table.has_means,
        "observed": state.structure.layout.observed,
        "block_labels": {kind: tagged(list(labels)) for kind, labels in table.labels.items()},
        "roles": [
            {name: getattr(roles, name) for name in (*_LISTS, *_MAPPINGS, "thresholds", "linked")}
            for roles in table.roles
        ],
    }


def _other_cells(structure: Structure) -> list[list[Any]]:
    """The cells that no row sets, such as the variance of a variable that a block lacks."""
    keys, others = list(structure.layout.slots), structure.map.offset.copy()
    others.flat[structure.map.cells] = 0.0
    return [
        [block, *keys[slot], numbers(others[block, slot])] for block, slot in np.argwhere(others).tolist()
    ]


def restore_state(part: Part, formulas: Sequence[Formula], given: tuple[str, ...]) -> State:
    """Return the model at its estimates, conditional on the covariates `given`."""
    table, observed = _restore_table(part, formulas), tuple(part["observed"])
    estimates = read_numbers(part["rows"]["est"])
    structure = compile_model(table, observed, _held_moments(table, observed, estimates), given)
    offset = structure.map.offset.copy()
    for block, lhs, op, rhs, value in part["other_cells"]:
        offset[block, structure.layout.slots[lhs, op, rhs]] = float(value)
    structure = replace(structure, map=replace(structure.map, offset=offset))
    with np.errstate(all="ignore"):
        state = structure.at(np.append(estimates, 0.0)[structure.map.owners])  # Padding owns row -1.
    if not np.allclose(_row_estimates(state), estimates, rtol=1e-7, atol=1e-9, equal_nan=True):
        raise ValueError("The free parameters do not give the other estimates.")
    return state


def _row_estimates(state: State) -> Array:
    return state.values.ravel()[state.structure.map.cells]


def _restore_table(part: Part, formulas: Sequence[Formula]) -> ParameterTable:
    saved = part["rows"]
    columns: dict[str, list[Any]] = {name: saved[name] for name in _PLAIN}
    columns |= {name: [x if x is None else float(x) for x in saved[name]] for name in _OPTIONAL}
    columns["status"] = [Status(status) for status in saved["status"]]
    cells = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    equalities = (
        LinearEquality(dict(zip(each["rows"], each["weights"], strict=True)), each["total"], each["text"])
        for each in part["equalities"]
    )
    return ParameterTable(
        tuple(Parameter(**row) for row in cells),
        tuple(map(_restore_roles, part["roles"])),
        tuple(saved["same_as"]),
        tuple(equalities),
        bind(formulas, part["labelled_rows"]),
        part["has_means"],
        {kind: tuple(read_tagged(labels)) for kind, labels in part["block_labels"].items()},
        {(lhs, op, rhs): float(value) for lhs, op, rhs, value in part["constants"]},
    )


def _restore_roles(part: Part) -> Roles:
    own: dict[str, Any] = {name: tuple(part[name]) for name in _LISTS}
    own |= {name: {x: tuple(names) for x, names in part[name].items()} for name in _MAPPINGS}
    linked = {name: tuple(map(tuple, keys)) for name, keys in part["linked"].items()}
    return Roles(**own, thresholds=part["thresholds"], linked=linked)


def _held_moments(table: ParameterTable, observed: Sequence[str], estimates: Array) -> Moments:
    """Return the moments that the table takes from the sample; the others are zero."""
    index, blocks = {name: i for i, name in enumerate(observed)}, len(table.roles)
    cov, mean = np.zeros((blocks, len(index), len(index))), np.zeros((blocks, len(index)))
    for row, value in zip(table.rows, estimates.tolist(), strict=True):
        if row.status is Status.SAMPLE and row.rhs:
            cov[row.block, index[row.lhs], index[row.rhs]] = value
        elif row.status is Status.SAMPLE:
            mean[row.block, index[row.lhs]] = value
    return Moments(cov, mean)


def describe_covariance(covariance: Covariance, mapping: ParameterMap) -> Part:
    """Blocks plus a term of low rank, so that the file grows with the groups, and not with their square."""
    owners, factors = mapping.owners, covariance.factors
    is_real = owners >= 0
    blocks = [
        {"rows": rows[rows >= 0].tolist(), "cov": triangle(own[np.ix_(rows >= 0, rows >= 0)])}
        for rows, own in zip(_own(owners, mapping), covariance.own, strict=True)
        if own.any()
    ]
    is_identity = np.array_equal(factors, np.eye(*factors.shape)) and factors.shape[1] == len(owners)
    return {
        "rows": owners[is_real].tolist(),
        "blocks": blocks,
        "factors": None if is_identity else numbers(factors[is_real]),
        "core": triangle(covariance.core[np.ix_(is_real, is_real)] if is_identity else covariance.core),
    }


def restore_covariance(part: Part, mapping: ParameterMap) -> Covariance:
    owners, core = mapping.owners, read_triangle(part["core"])
    if set(part["rows"]) != set(owners.tolist()) - {-1}:
        raise ValueError("The covariance is not that of the free parameters.")
    position = {row: i for i, row in enumerate(owners.tolist())}
    factors = np.zeros((len(owners), len(core)))
    saved = np.eye(len(core)) if part["factors"] is None else read_numbers(part["factors"])
    factors[[position[row] for row in part["rows"]]] = saved.reshape(len(part["rows"]), len(core))
    blocks, size = _own(owners, mapping).shape
    own = np.zeros((blocks, size, size))
    for each in part["blocks"]:
        block, at = np.divmod(np.array([position[row] for row in each["rows"]], int) - mapping.shared, size)
        own[block, at[:, None], at] = read_triangle(each["cov"])
    return Covariance(own, factors, core, mapping.shared)


def _own(owners: Index, mapping: ParameterMap) -> Index:
    """Return the rows of each block's own parameters, (G, l)."""
    blocks = len(mapping.offset)
    return owners[mapping.shared :].reshape(blocks, (len(owners) - mapping.shared) // blocks)
