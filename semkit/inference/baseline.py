"""The baseline model of the incremental fit indices, in which only covariates covary."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from semkit.algebra.dense import Array
from semkit.data.frames import available_moments
from semkit.estimation.newton import minimize
from semkit.estimation.objective import MomentObjective
from semkit.estimation.setting import Setting
from semkit.estimation.solution import MomentSolution
from semkit.estimation.start import free_parameters
from semkit.graph.defaults import block_parameters
from semkit.graph.formulas import Formulas
from semkit.graph.paths import Roles
from semkit.graph.table import Parameter, ParameterTable
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import Structure, compile_model
from semkit.options import Options


def fit_baseline(solution: MomentSolution, setting: Setting) -> MomentSolution:
    model, discrepancy = solution.structure, solution.discrepancy
    given = tuple(model.layout.structural[i] for i in model.given)
    structure = compile_model(
        _independence(model.table, setting.options), model.layout.observed, discrepancy.joint, given
    )
    objective = MomentObjective(structure, discrepancy)
    margins = _margins(setting, model.table.roles, discrepancy.joint)
    start = objective(free_parameters(structure, _read_off(structure, margins)))
    # For most estimators that start is the solution: no relative change of a parameter would gain anything.
    gain = np.abs(start.gradient) * np.where(start.theta == 0, 1e6, np.abs(start.theta))
    is_solved = (gain <= 1e-12 * discrepancy.unit).all()
    point = start if is_solved else minimize(objective, start, Options().max_iter, discrepancy.unit).point
    inverse = None if setting.options.test == "standard" else point.steering.inverse()  # For sandwiches
    return MomentSolution(objective, point, 0, inverse)


def _margins(setting: Setting, all_roles: Sequence[Roles], joint: Moments) -> Moments:
    """On its own, an incomplete variable has the mean and variance of the values that it has."""
    if setting.options.missing != "fiml" or setting.options.aux:
        return joint
    cov, mean = joint.cov.copy(), joint.mean.copy()
    for block, (cases, roles) in enumerate(zip(setting.sample.cases, all_roles, strict=True)):
        alone = np.flatnonzero([name not in roles.covariates for name in setting.sample.variables])
        shift, cov[block, alone, alone] = available_moments(cases.values[alone], cases.weights)
        mean[block, alone] = cases.origin[alone] + shift
    return joint._replace(cov=cov, mean=mean)


def _independence(table: ParameterTable, options: Options) -> ParameterTable:
    """Conditional on covariates, every variable keeps its free regression on them."""
    options = replace(options, kind="sem", parameterization="delta")
    nothing: dict[str, Any] = {
        "latent": (),
        "exogenous_factors": (),
        "outcomes": (),
        "indicators": {},
        "predictors": {},
        "composites": {},
    }
    all_roles = tuple(replace(roles, **nothing) for roles in table.roles)
    rows: list[Parameter] = []
    for block, roles in enumerate(all_roles):
        if options.conditional_x:
            outcomes = [name for name in roles.observed if name not in roles.covariates]
            rows += [Parameter(y, "~", x, block) for y, x in product(outcomes, roles.covariates)]
        rows += block_parameters([], roles, options, block)
    return ParameterTable(tuple(rows), all_roles, tuple(range(len(rows))), (), Formulas({}), table.has_means)


def _read_off(structure: Structure, joint: Moments) -> Array:
    """Return the slots (G, K) that reproduce each variable's own moments: the solution, or near it."""
    layout = structure.layout
    variable = np.zeros(len(layout.observed) + len(layout.structural), dtype=np.intp)
    variable[[layout.nodes[name] for name in layout.observed]] = np.arange(len(layout.observed))
    target, source = variable[layout.target], variable[layout.source]
    values = np.where(
        layout.ops == "~1", joint.mean[:, target], joint.cov[:, target, source] * (layout.ops == "~~")
    )
    if joint.thresholds is not None:
        values[:, layout.thresholds] = joint.thresholds
    return values
