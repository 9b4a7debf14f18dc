"""Scores and predictions under links, for any rows, each from the values that it has."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from semkit.algebra.dense import Array, Index, Mask, any_along, where_true
from semkit.data.coding import CodedRows
from semkit.data.sample import Cases
from semkit.errors import ModelError, OptionError, SemkitWarning
from semkit.inference.normal_scores import factor_orders
from semkit.inference.scoring import Request, Scores
from semkit.limits import MOST_DEPTH
from semkit.marginal.families import line_owners
from semkit.marginal.fitted.expectations import ByClass, Targets, expectations
from semkit.marginal.fitted.frozen import Frozen, path_network
from semkit.marginal.fitted.peaks import likelihood_peaks, measurement_part, peaks
from semkit.marginal.fitted.targets import category_scores
from semkit.marginal.likelihood.patterns import by_gaps, patterns_of
from semkit.marginal.likelihood.reduced import Reduced
from semkit.marginal.likelihood.sweep import Stratum
from semkit.marginal.sample import require_counts
from semkit.messages import counted, listing

_CHUNK = 2**22  # Numbers in a chunk of rows
_MOST_ROWS = 2**17


def linked_scores(model: Frozen, rows: CodedRows, request: Request) -> Scores:
    """With classes, each class's score is weighted by the row's posterior probability of that class."""
    variables, roles = model.sample.variables, model.structure.table.roles
    for name, family in model.families.items():
        if not family.categories:
            require_counts(name, rows.values[variables.index(name)])
    if given := [name for name in request.outcomes if name in roles[0].covariates]:
        raise OptionError(f"The fit is conditional on {listing(given)}. Remove it from outcomes=.")
    wanted = request.outcomes or tuple(dict.fromkeys(name for each in roles for name in each.indicators))
    columns = [column for name in wanted for column in _columns(model, name)]
    result = np.full((2, rows.values.shape[1], len(columns)), np.nan)
    for group in range(model.groups):
        members = np.flatnonzero(rows.group == group)
        own = [name for name in wanted if request.outcomes or name in model.roles(group).indicators]
        with np.errstate(all="ignore"):
            for part, names, score in _passes(model, group, own, request.method):
                at = [columns.index(column) for name in names for column in _columns(model, name)]
                for chunk, found in _scored(part, group, names, score, rows.values, members):
                    result[:, chunk[:, None], at] = found.mT
    if infinite := int(np.isinf(result[0]).any(1).sum()):
        warnings.warn(
            f"The ML score is infinite in {counted(infinite, 'row')}, as it is where all answers are at one "
            "extreme. method='eap' and 'map' give finite scores.",
            SemkitWarning,
            stacklevel=5,
        )
    return Scores(tuple(columns), result[0], result[1] if request.errors else None)


def _columns(model: Frozen, name: str) -> dict[str, Array]:
    if name not in model.families:
        return {name: np.empty(0)}
    return category_scores(name, model.families[name], model.sample.categories.get(name, ()))


_Score = Callable[[Stratum], Array]  # To the means and standard deviations of its patterns, (2, t, n)


def _passes(
    model: Frozen, group: int, names: Sequence[str], method: str | None
) -> Iterator[tuple[Frozen, Sequence[str], _Score]]:
    """Yield each model that rows go through, what it scores, and how."""
    layout, blocks = model.structure.layout, model.blocks(group)

    def reduced(stratum: Stratum) -> Reduced:
        return Reduced(stratum.plan.formula, model.values[blocks])

    def mean(stratum: Stratum, targets: Targets) -> ByClass:
        if stratum.plan.depth > MOST_DEPTH:
            raise ModelError(
                f"Posterior means need an integral over {stratum.plan.depth} variables at once; the limit is "
                f"{MOST_DEPTH}. For scores, method='map' needs none."
            )
        return expectations(targets, layout, stratum, reduced(stratum))

    def mixed(stratum: Stratum, found: Array) -> Array:
        if model.classes == 1:
            return np.array([found[0, 0], np.sqrt(found[1, 0])])
        absent = [x for x in model.carried(group) if x not in stratum.plan.variables.inputs]
        whole = replace(stratum, plan=model.plan(group, absent, stratum.plan.variables.incomplete))
        return ByClass(found[0], found[1], mean(whole, Targets(names, {})).shares).mixed()

    if method == "map":
        yield model, names, lambda s: mixed(s, peaks(names, layout, s.plan, reduced(s), s.patterns))
    elif method in ("ml", "bartlett"):
        # Each order of factors is scored in turn, with the disturbances of those below it as errors.
        orders = factor_orders(model.roles(group))
        for order in sorted(set(orders.values())):
            own, flat = [x for x in names if orders[x] == order], [x for x in names if orders[x] >= order]
            part = measurement_part(model, flat)

            def score(s: Stratum, own: list[str] = own, flat: list[str] = flat, part: Frozen = part) -> Array:
                return mixed(s, likelihood_peaks(own, flat, layout, s.plan, part.values[blocks], s.patterns))

            yield part, own, score
    else:
        linked = {x: np.array([*_columns(model, x).values()]) for x in names if x in model.families}
        targets = Targets([name for name in names if name not in linked], linked)
        yield model, [*targets.normal, *linked], lambda s: mean(s, targets).mixed()


def _scored(
    model: Frozen, group: int, names: Sequence[str], score: _Score, values: Array, members: Index
) -> Iterator[tuple[Index, Array]]:
    """Yield some of the members at a time, with their means and standard deviations (2, t, n)."""
    variables, carried = model.sample.variables, model.carried(group)
    normal = [x for x in variables if x not in (*model.families, *model.roles(group).covariates)]
    owners = [name for name in names for _ in _columns(model, name)]
    step = max(64, min(_MOST_ROWS, _CHUNK // (len(variables) + model.classes * len(normal) ** 2)))
    for start in range(0, len(members), step):
        at = members[start : start + step]
        own = values.take(at, 1)
        unknown = _without_downstream(model, group, own, owners)
        gaps = np.isnan(own)
        incomplete = [variables[i] for i in where_true(any_along(gaps, 1))]
        mediators = [x for x in carried if x in normal and x in incomplete]
        for absent, rows in by_gaps(gaps[[variables.index(x) for x in mediators]], mediators):
            plan = model.plan(group, absent, incomplete)
            cases = Cases(own, np.zeros(len(own)))
            patterns = patterns_of(cases, variables, rows, plan.variables, model.classes)
            patterns = replace(patterns, inputs=np.nan_to_num(patterns.inputs))
            found = score(Stratum(group, model.blocks(group), plan, patterns))[..., patterns.of_rows]
            yield at[rows], np.where(unknown[:, rows], np.nan, found)


def _without_downstream(model: Frozen, group: int, values: Array, targets: Sequence[str]) -> Mask:
    """A missing covariate or linked predictor is not integrated over, so all that it acts on is unknown.

    Set those values (p, n) to NaN, and return the targets (t, n) that are unknown.
    """
    variables, covariates = model.sample.variables, model.roles(group).covariates
    network = path_network(model.structure, any_along(model.values[model.blocks(group)] != 0, 0))
    gaps = np.isnan(values)
    unknown = np.tile(gaps.all(0), (len(targets), 1))
    for name in model.carried(group):
        if (name in covariates or name in model.families) and (lacking := gaps[variables.index(name)]).any():
            reached = nx.descendants(network, name)
            reached |= {y for line, y in line_owners(model.families).items() if line in reached}
            values[np.ix_([x in reached for x in variables], lacking)] = np.nan
            is_all = not reached.isdisjoint(model.families.keys() - set(variables))  # It predicts the class.
            unknown[np.ix_([is_all or x in reached for x in targets], lacking)] = True
    return unknown
