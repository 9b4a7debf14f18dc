"""Bentler and Satorra's (2010) test of nesting: can the looser model reproduce the tighter one's moments?

Counting or matching parameters cannot tell: a step towards invariance frees some as it ties others.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from semkit.algebra.dense import Array
from semkit.estimation.constraints import Constraints, minimize_within
from semkit.estimation.discrepancy import Discrepancy
from semkit.estimation.newton import minimize
from semkit.estimation.normal import Normal
from semkit.estimation.objective import MomentObjective
from semkit.estimation.start import Start, free_parameters
from semkit.inference.moments import MomentAnalysis
from semkit.lisrel.moments import Moments

# The discrepancy that counts as none. An exact fit ends far below it, except where the looser model is
# not identified at the tighter one (a factor with no variance, say) and convergence is slow.
EXACT = 1e-8


def embedding(loose: MomentAnalysis, tight: MomentAnalysis) -> Array | None:
    """Return the θ at which the looser model implies the tighter one's moments, or None if none is found.

    The two fits must be on one footing.
    """
    structure, most = loose.solution.structure, loose.options.max_iter
    discrepancy = _aimed_at(loose, tight.state.moments)
    objective, constraints = MomentObjective(structure, discrepancy), Constraints(structure)
    for theta in _starts(loose, tight):
        point = objective(theta)
        if not np.isfinite(point.value):
            continue
        if constraints:
            found = minimize_within(objective, constraints, point, most)
            if constraints.unmet(found.point):
                continue
            point = found.point
        elif point.value > 1e-6 * EXACT * discrepancy.unit:
            point = minimize(objective, point, most, discrepancy.unit).point
        if point.value < EXACT * discrepancy.unit:
            return point.theta
    return None


def _aimed_at(analysis: MomentAnalysis, moments: Moments) -> Discrepancy:
    """Any distance from the moments would serve. These need no rows, and suit the variables' units."""
    discrepancy = analysis.solution.discrepancy
    if discrepancy.likelihood is not None:
        return Normal(analysis.setting, moments, discrepancy.sizes)
    return replace(analysis.sandwich.squares, target=moments)


def _starts(loose: MomentAnalysis, tight: MomentAnalysis) -> Iterator[Array]:
    structure, values = loose.solution.structure, tight.estimates.est
    known = {(row.block, row.key): value for row, value in zip(tight.table.rows, values, strict=False)}
    if known.keys() <= {(row.block, row.key) for row in loose.table.rows}:
        # If the tighter model only restricts parameters, this is the answer already.
        by_row = np.array([known.get((row.block, row.key), 0.0) for row in loose.table.rows])
        yield structure.map.theta_of(by_row)
    yield loose.state.theta
    yield free_parameters(structure, Start(structure, loose.solution.discrepancy.joint).values)
