"""What a trajectory plot shows, as numbers: the fitted mean curve, observed means and individual curves."""

from collections.abc import Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np
from numpy.polynomial.polynomial import polyvander

from semkit.algebra.dense import Array
from semkit.data.definitions import formula_of
from semkit.data.frames import available_moments
from semkit.errors import ModelError, OptionError
from semkit.graph.table import Parameter, Status
from semkit.inference.analysis import Analysis
from semkit.lisrel.moments import Tangent, node_columns
from semkit.marginal.fitted.frozen import path_network
from semkit.marginal.sample import COUNTS
from semkit.messages import listing, suggestion
from semkit.results.counts import log_expected_counts
from semkit.syntax.expressions import names_in

_POINTS = 120  # Enough for a curve to look smooth
_Loadings = dict[str, dict[str, Parameter]]  # By factor, then by indicator


class Process(NamedTuple):
    """One repeated measure."""

    waves: tuple[str, ...]  # What the growth factors load on
    outcomes: tuple[str, ...]  # The waves themselves, or the markers of latent ones


class Trajectory(NamedTuple):
    """One process in one block, with T waves and n rows."""

    outcomes: tuple[str, ...]
    curve: Array  # (3, points): time, fitted mean and its standard error
    means: Array  # (2, bins): time and observed mean
    rows: Array  # (2, T, n): time and value, NaN where missing
    ticks: Array | None  # (T,), the shared times
    is_timed: bool  # Otherwise the times are only the waves' numbers.
    is_ordinal: bool  # The curve is then of a latent response, which the data are not on the scale of.


def _loadings(analysis: Analysis, block: int) -> _Loadings:
    loadings: _Loadings = {}
    for row in analysis.table.rows:
        if row.op == "=~" and row.block == block:
            loadings.setdefault(row.lhs, {})[row.rhs] = row
    return loadings


def processes_in(analysis: Analysis, outcomes: Sequence[str] | None) -> list[Process]:
    """Return the named process, or else one for each level: a factor whose loadings are all fixed at 1."""
    roles = analysis.table.roles[0]
    if outcomes is not None:
        for name in (name for name in outcomes if name not in roles.observed):
            advice = suggestion(name, roles.observed, "Name the repeated measures, wave by wave.")
            raise OptionError(
                f"outcomes has {name!r}, which is not an observed variable of the model. {advice}"
            )
    found: dict[tuple[str, ...], Process] = {}
    for own in _loadings(analysis, 0).values():
        markers = tuple(roles.indicators.get(wave, (wave,))[0] for wave in own)
        is_level = all(row.status is Status.FIXED and row.value == 1 and not row.data for row in own.values())
        if is_level and len(own) > 1 and set(markers) <= set(roles.observed):
            found[markers] = Process(tuple(own), markers)
    if outcomes is not None:
        found = {(): found.get(tuple(outcomes), Process(tuple(outcomes), tuple(outcomes)))}
    if not found:
        raise ModelError(
            "No factor looks like the level of a curve. Name the repeated measures in outcomes=[...]."
        )
    for process in found.values():
        _require_linear(analysis, process)
    return list(found.values())


def trajectory(analysis: Analysis, process: Process, block: int, times: Sequence[float] | None) -> Trajectory:
    sample, waves = analysis.sample, process.waves
    factors = {f: own for f, own in _loadings(analysis, block).items() if len(own.keys() & set(waves)) > 1}
    means = node_means(analysis, block)
    at_waves = means[[analysis.solution.structure.layout.nodes[name] for name in process.outcomes]]
    positions = [sample.variables.index(name) for name in process.outcomes]
    is_ordinal = any(name in sample.categories for name in process.outcomes)
    values, weights = np.empty((len(waves), 0)), None
    if sample.cases and not is_ordinal:
        cases = sample.cases[block]
        values, weights = cases.values[positions] + cases.origin[positions, None], cases.weights
    if (own_times := _own_times(analysis, block, factors, waves)) is not None:
        if times is not None:
            raise OptionError("Each row has its own times, from data(). Remove times=.")
        rows = np.where(np.isnan(own_times + values), np.nan, [own_times, values])
        grid, curve = _along_rows(analysis, block, factors, waves, rows[0], means, at_waves)
        fitted, binned = with_errors(analysis, block, grid, curve), _binned(rows, weights)
        return Trajectory(process.outcomes, fitted, binned, rows, ticks=None, is_timed=True, is_ordinal=False)
    stated = _shared_times(factors, waves) if times is None else np.array(times, dtype=float)
    ticks = np.arange(1.0, len(waves) + 1) if stated is None else stated
    observed = available_moments(values, weights)[0] if values.size else sample.mean[block, positions]
    return Trajectory(
        process.outcomes,
        curve=with_errors(analysis, block, *_through(ticks, at_waves)),
        means=np.empty((2, 0)) if is_ordinal else np.array([ticks, observed]),
        rows=np.array(np.broadcast_arrays(ticks[:, None], values)),
        ticks=ticks,
        is_timed=stated is not None,
        is_ordinal=is_ordinal,
    )


def in_counts(analysis: Analysis, process: Process, block: int, shown: Trajectory) -> Trajectory:
    """Put a curve of mean log rates on the scale of the counts themselves. Other curves stay as they are."""
    families = dict(analysis.options.family)
    is_count = [families.get(name) in COUNTS for name in process.outcomes]
    if not any(is_count):
        return shown
    if not all(is_count):
        raise ModelError("Some of the repeated measures are counts and some are not. Give them one family.")
    assert shown.ticks is not None  # Links do not go with data().
    grid, curve = _through(shown.ticks, log_expected_counts(analysis, block, process.outcomes))
    mean, slopes, covariance = np.exp(curve[:, 0]), curve[:, 1:].T, analysis.covariance
    spread = np.nan if covariance is None else np.sqrt((slopes * (covariance @ slopes)).sum(0).clip(0))
    return shown._replace(curve=np.array([grid, mean, mean * spread]))


def _require_linear(analysis: Analysis, process: Process) -> None:
    """The matrices hold a variable's mean only if nothing but normal variables and covariates leads to it."""
    families, state = dict(analysis.options.family), analysis.state
    if not set(process.outcomes) <= set(analysis.sample.variables):  # They are its categories.
        raise ModelError("A nominal variable has no mean to draw. See fit.estimates() for its logits.")
    for block, roles in enumerate(analysis.table.roles):
        network = path_network(state.structure, state.values[block] != 0)
        causes = set().union(*(nx.ancestors(network, name) for name in process.outcomes))
        if bending := sorted(causes & {*families, *roles.latent_products}):
            raise ModelError(
                f"The curve depends on {listing(bending)}, and the mean of a latent product or of a "
                "predictor with a link is not drawn. Plot the means of semkit.simulate(fit, n) instead."
            )


def node_means(analysis: Analysis, block: int) -> Array:
    """Return (p + m, 1 + k): each node's mean, then its derivatives by the moving slots.

    Any linear combination of these rows is again a value with its derivatives.
    """
    joint = analysis.state.joint
    everywhere = Tangent(
        node_columns(joint.implied, joint.tangent), joint.tangent.border, joint.tangent.pairs
    )
    jacobian = analysis.state.chain(everywhere.mean_jacobian(everywhere.border).mT).mT
    values = np.concatenate([joint.moments.mean, joint.implied.structural.mean], axis=-1)
    return np.column_stack([values[block], jacobian[block]])


def with_errors(analysis: Analysis, block: int, times: Array, curve: Array) -> Array:
    se = np.full(len(times), np.nan)
    if analysis.covariance is not None:
        among_slots = analysis.state.push_square(analysis.covariance.local())[block]
        se = np.sqrt(np.maximum(((curve[:, 1:] @ among_slots) * curve[:, 1:]).sum(-1), 0))
    return np.array([times, curve[:, 0], se])


def _shared_times(factors: _Loadings, waves: Sequence[str]) -> Array | None:
    """Return the loadings of the linear slope, or the sum of a piecewise curve's slopes, if they rise."""
    fixed = [
        np.array([own[wave].value if wave in own else 0.0 for wave in waves])
        for own in factors.values()
        if all(row.status is Status.FIXED for row in own.values())
    ]
    slopes = [values for values in fixed if np.ptp(values) > 0]
    candidates = [slopes[0], np.sum(slopes, axis=0)] if slopes else []
    return next((times for times in candidates if (np.diff(times) > 0).all()), None)


def _through(times: Array, at_waves: Array) -> tuple[Array, Array]:
    """Join the waves by the polynomial that the model holds them to, if any, and otherwise by lines."""
    grid = np.union1d(np.linspace(times[0], times[-1], _POINTS), times)
    here, there = ((x - times.mean()) / times.std() for x in (times, grid))
    for degree in range(1, min(len(times) - 1, 4)):
        basis = polyvander(here, degree)
        coefficients = np.linalg.lstsq(basis, at_waves)[0]
        if np.allclose(basis @ coefficients, at_waves, rtol=0, atol=1e-9 * np.abs(at_waves).max(axis=0)):
            return grid, polyvander(there, degree) @ coefficients
    return grid, np.column_stack([np.interp(grid, times, column) for column in at_waves.T])


def _own_times(analysis: Analysis, block: int, factors: _Loadings, waves: Sequence[str]) -> Array | None:
    """Return (T, n): the columns behind the first factor whose loadings data() reads."""
    slope = next((own for own in factors.values() if any(row.data for row in own.values())), None)
    if slope is None:
        return None
    cases = analysis.sample.cases[block]
    times = []
    for wave in waves:
        row = slope.get(wave)
        if row and row.data and (formula := formula_of(row.data)):
            inputs = [name for name in dict.fromkeys(names_in(formula)) if name in cases.definitions]
            row = row._replace(data=inputs[0]) if len(inputs) == 1 else row
        times.append(_loading(analysis, block, row))
    return np.array(times)


def _loading(analysis: Analysis, block: int, row: Parameter | None) -> Array:
    """Return a loading's value in every row, (n,)."""
    cases = analysis.sample.cases[block]
    if row and row.data:
        return cases.definitions[row.data]
    if row and row.status is not Status.FIXED:
        raise ModelError(
            f"{row} is estimated, so the mean is no function of each row's time and cannot be drawn."
        )
    return np.full(cases.values.shape[1], row.value if row else 0.0)


def _along_rows(
    analysis: Analysis,
    block: int,
    factors: _Loadings,
    waves: Sequence[str],
    times: Array,
    means: Array,
    at_waves: Array,
) -> tuple[Array, Array]:
    """Return the curve at a spread of the observed times (T, n), from the loadings that go with them."""
    seen = np.flatnonzero(~np.isnan(times))
    seen = seen[np.argsort(times.flat[seen])]
    ordered = times.flat[seen]
    picked = seen[np.unique(np.searchsorted(ordered, np.linspace(ordered[0], ordered[-1], _POINTS)))]
    # What the factors leave of the means, such as time-varying covariates' share, enters by its average.
    shares = (~np.isnan(times)).sum(axis=1) / len(seen)
    curve = np.tile(shares @ at_waves, (len(picked), 1))
    for factor, own in factors.items():
        loadings = np.array([_loading(analysis, block, own.get(wave)) for wave in waves])
        average = shares @ np.array([own[wave].value if wave in own else 0.0 for wave in waves])
        curve += np.outer(
            loadings.flat[picked] - average, means[analysis.solution.structure.layout.nodes[factor]]
        )
    return times.flat[picked], curve


def _binned(rows: Array, weights: Array | None) -> Array:
    """Return the mean time and value, (2, bins), in stretches of time that hold about equally many values."""
    seen = ~np.isnan(rows[0])
    times, values = rows[:, seen]
    shares = np.broadcast_to(1.0 if weights is None else weights, seen.shape)[seen]
    count = int(np.clip(len(times) // 25, 2, 10))
    edges = np.quantile(times, np.arange(1, count) / count)
    bins = np.unique(np.searchsorted(edges, times), return_inverse=True)[1]
    return np.array([np.bincount(bins, shares * x) for x in (times, values)]) / np.bincount(bins, shares)
