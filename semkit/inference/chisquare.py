"""The test of exact fit, for the model and for the baseline that fit indices compare it with."""

import math
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

from scipy import special

from semkit.data.sample import Sample
from semkit.estimation.newton import minimize
from semkit.estimation.objective import Discrepancy, MomentObjective, MomentPoint
from semkit.estimation.start import free_parameters, saturated_values
from semkit.graph.formulas import Formulas
from semkit.graph.table import Parameter, ParameterTable, Status
from semkit.lisrel.structure import Structure, compile_model
from semkit.options import Options


@dataclass(frozen=True, slots=True)
class ChiSquare:
    statistic: float
    df: float

    @property
    def pvalue(self) -> float:
        return float(special.chdtrc(self.df, max(self.statistic, 0.0))) if self.df > 0 else math.nan


def free_moments(table: ParameterTable, sample: Sample) -> int:
    """Count the sample moments, less those that fixed covariates take as given."""
    p = len(sample.variables)
    given = sum(row.status is Status.SAMPLE for row in table.rows)
    return len(sample.nobs) * (p * (p + 1) // 2 + p * table.has_means) - given


def exact_fit(point: MomentPoint, discrepancy: Discrepancy, sample: Sample) -> ChiSquare:
    structure = point.state.structure
    statistic = 2 * float(point.value * discrepancy.sizes.sum())
    df = free_moments(structure.table, sample) - structure.map.size
    return ChiSquare(0.0 if statistic < 1e-12 * sample.total else statistic, df)


def fit_baseline(
    structure: Structure, discrepancy: Discrepancy, sample: Sample, options: Options
) -> MomentPoint:
    """Fit the model in which only covariates covary."""
    baseline = compile_model(_independence(structure.table, options), sample, discrepancy.target)
    objective = MomentObjective(baseline, discrepancy)
    start = objective(free_parameters(baseline, saturated_values(baseline, discrepancy.target)))
    return minimize(objective, start, Options().max_iter).point


def _independence(table: ParameterTable, options: Options) -> ParameterTable:
    rows = []
    for block, roles in enumerate(table.roles):
        status = dict.fromkeys(roles.observed, Status.FREE)
        status |= dict.fromkeys(roles.covariates, Status.SAMPLE if options.fixed_x else Status.FREE)
        pairs = [(y, y) for y in roles.observed if y not in roles.covariates]
        pairs += combinations_with_replacement(roles.covariates, 2)
        rows += [Parameter(a, "~~", b, block, status[a]) for a, b in pairs]
        if table.has_means:
            rows += [Parameter(y, "~1", "", block, status[y]) for y in roles.observed]
    roles_without_paths = tuple(replace(r, latent=(), indicators={}, predictors={}) for r in table.roles)
    return ParameterTable(
        tuple(rows), roles_without_paths, tuple(range(len(rows))), (), Formulas({}), table.has_means
    )
