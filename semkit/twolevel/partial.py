"""The fit of each level alone, from models in which the other level is saturated (Ryu and West, 2009)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from semkit.errors import ConvergenceError
from semkit.estimation.solve import search
from semkit.graph.equalities import labelled_rows, linear_equalities
from semkit.graph.formulas import Formulas, bind, defined_name
from semkit.graph.table import LinearEquality, Parameter, ParameterTable
from semkit.inference import indices
from semkit.inference.covariance import Sandwich
from semkit.inference.measures import Measures, chisquares, likelihood_measures, suffixed
from semkit.lisrel.structure import compile_model
from semkit.syntax.expressions import CONSTANTS, names_in
from semkit.syntax.statements import Formula
from semkit.twolevel.analysis import LevelAnalysis
from semkit.twolevel.measures import ratio_test, srmr
from semkit.twolevel.objective import LevelObjective, LevelPoint
from semkit.twolevel.saturated import fitted


def level_fit(analysis: LevelAnalysis, level: int) -> Measures:
    """Return the test and indices of level 1 or 2. Its RMSEA counts rows, or clusters."""
    data, saturated, options = analysis.data, analysis.saturated, analysis.options
    objective = analysis.solution.objective
    blocks, start = range(len(data.roles)), objective.joint  # A loaded fit refuses here.
    assert isinstance(objective, LevelObjective)
    free = [row for b in blocks if b % 2 != level - 1 for row in data.rows(b, start, given=saturated.moments)]
    structure = compile_model(_alone(analysis, level, free), data.variables, saturated.moments)
    solution = search(replace(objective, structure=structure), data.elements, options.max_iter)
    if not solution.converged:
        raise ConvergenceError(
            f"The model of level {level} did not converge with the other level saturated. There may be too "
            "few clusters for that; see srmr_within and srmr_between in fit_measures().",
            None,
        )
    point = solution.point
    assert isinstance(point, LevelPoint)
    apart = [
        row
        for b in blocks[level - 1 :: 2]
        for row in data.rows(b, start, given=saturated.moments, independent=True)
    ]
    null, best = fitted(data, apart + free, start), saturated.containing(point.state.moments)
    model = ratio_test(best, point.loglik, data.elements - solution.parameters)
    independence = ratio_test(best, null.loglik, data.elements - null.parameters)
    size = data.size if level == 1 else sum(cases.units for cases in analysis.sample.cases)
    groups = len(analysis.sample.nobs)
    measures = chisquares(model, independence) | indices.incremental(model, independence)
    measures |= indices.rmsea(model, size, groups)
    measures["srmr"] = srmr(data, best, point.state.moments, analysis.sample.nobs)[level - 1]
    own = likelihood_measures(np.nan, Sandwich(solution, options), size)
    if "scaling_factor_h0" in own:
        scaled = model.with_mean(saturated.trace(best, data) - own["scaling_factor_h0"] * own["npar"])
        measures |= suffixed(chisquares(scaled, independence), "scaled", ("chisq", "pvalue"))
    return measures


def _alone(analysis: LevelAnalysis, level: int, others: list[Parameter]) -> ParameterTable:
    """Keep one level's rows with the ties and constraints among them, and give the other level `others`."""
    table = analysis.table
    kept = [i for i, row in enumerate(table.rows) if row.block % 2 == level - 1]
    position, firsts = {old: new for new, old in enumerate(kept)}, dict[int, int]()
    rows = [table.rows[i] for i in kept] + others
    leaders = [firsts.setdefault(table.leaders[i], position[i]) for i in kept]
    labels = labelled_rows(rows)
    formulas = bind(list(_among(table.formulas, set(labels))), labels)
    equalities = [
        LinearEquality({position[i]: weight for i, weight in weights.items()}, total, description)
        for weights, total, description in table.equalities
        if weights.keys() <= position.keys()
    ]
    return replace(
        table,
        rows=tuple(rows),
        roles=tuple(
            own if b % 2 == level - 1 else analysis.data.bare(b) for b, own in enumerate(table.roles)
        ),
        leaders=(*leaders, *range(len(kept), len(rows))),
        equalities=(*equalities, *linear_equalities(formulas)),
        formulas=formulas,
    )


def _among(formulas: Formulas, labels: set[str]) -> Iterator[Formula]:
    """Yield the definitions and constraints that need no other labels than these."""
    known = labels | set(CONSTANTS)
    for definition in formulas.ordered:
        if known.issuperset(names_in(definition.right)):
            known.add(defined_name(definition))
            yield definition
    yield from (c for c in formulas.constraints if known.issuperset(names_in(c.left) + names_in(c.right)))
