"""Scores of normal variables, each row from the values that it has.

With K the inverse covariance matrix of those values and e = y - μ, both kinds of score are made of A'Ke and
A'KA for some columns A. The posterior mean is m + C'Ke, for the covariances C of y with what is scored.
Bartlett's is m + (L'KL)⁻¹L'Ke for the loadings L: the usual formula in Θ⁻¹, but valid where Θ has zeros.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import networkx as nx
import numpy as np

from semkit.algebra.dense import (
    Array,
    Index,
    Mask,
    diagonal,
    inverse,
    outer,
    plus_diagonal,
    symmetric_inverse,
    times,
    unit_scale,
)
from semkit.data.coding import CodedRows
from semkit.data.patterns import Patterns
from semkit.data.sample import Sample
from semkit.errors import DataError
from semkit.graph.paths import Roles, arrow, measurement_order
from semkit.inference.scoring import Request, Scores
from semkit.lisrel.layout import Matrices
from semkit.lisrel.moments import Implied, implied_by
from semkit.lisrel.structure import State

_CHUNK = 2**17  # Numbers in a chunk of rows: small enough to stay in the processor's cache
_RIDGE = 1e-11  # Stands in for a generalized inverse, which would take an eigensystem for each pattern


class _Projection(NamedTuple):
    """For r columns A, and some rows with J patterns of missing values."""

    rows: Index | slice
    pattern: Index  # (rows,), or (1,) if they share one
    pull: Array  # A'Ke, (rows, r)
    gram: Array | None  # A'KA, (J, r, r)


def normal_scores(state: State, sample: Sample, rows: CodedRows, request: Request) -> Scores:
    """Of the sample only the variables' names and, if the model has none, their means are used."""
    table = state.structure.table
    names = request.outcomes or tuple(dict.fromkeys(name for roles in table.roles for name in roles.latent))
    result = np.full((2 if request.errors else 1, len(names), rows.values.shape[1]), np.nan)
    for block, roles in enumerate(table.roles):
        columns = [i for i, name in enumerate(names) if name in roles.latent or name in roles.observed]
        scorer = _Scorer(state, sample, block, [names[i] for i in columns], request)
        members, p = np.flatnonzero(rows.group == block), len(sample.variables)
        step = max(1, _CHUNK // (p * p if scorer.varying else p))
        for start in range(0, len(members), step):
            at: Index | slice = members[start : start + step]
            if len(members) == len(rows.group):  # Slices are several times as quick as look-ups.
                at = slice(start, start + step)
            definitions = {source: values[at] for source, values in rows.definitions.items()}
            scores = scorer(rows.values[:, at].copy().T, definitions)
            for i, column in enumerate(columns):
                result[:, column, at] = scores[..., i]
    # Only an improper solution has a negative variance here.
    sd = np.sqrt(np.where(result[1] < 0, np.nan, result[1])).T if request.errors else None
    return Scores(names, result[0].T, sd)


class _Scorer:
    """Scores t variables in one block."""

    def __init__(self, state: State, sample: Sample, block: int, names: list[str], request: Request) -> None:
        table, self._layout = state.structure.table, state.structure.layout
        self._cells, self._roles = state.joint.cells[block], table.roles[block]
        self._names, self._request = names, request
        self._nodes = np.array([self._layout.nodes[name] for name in names], dtype=np.intp)
        self._rows = [row for row in table.rows if row.block == block]
        self.varying = [row for row in self._rows if row.data]
        self._means = None if table.has_means else _unmodelled_means(state, sample, block)

    def __call__(self, values: Array, definitions: Mapping[str, Array]) -> Array:
        """Score values (n, p), which it overwrites, then any error variances: (1 or 2, n, t)."""
        layout, cells = self._layout, self._cells
        values[:, [name not in self._roles.observed for name in layout.observed]] = np.nan
        unknown = np.zeros((len(values), len(self._names)), dtype=bool)
        if self.varying:
            cells, unknown = self._own_cells(values, definitions)
        matrices = layout.matrices(cells)
        implied = implied_by(matrices)
        means = self._means
        if means is None:
            means = np.concatenate([implied.moments.mean, implied.structural.mean], axis=-1)
        residuals = np.subtract(values, means[..., : len(layout.observed)], out=values)
        if self._request.method in ("bartlett", "ml"):
            result = self._bartlett(matrices, implied, residuals)
        else:
            result = self._posterior(implied, residuals)
        result[0] += means[..., self._nodes]
        if self.varying or np.isnan(values[:, 0].sum()):
            result[:, unknown | np.isnan(values).all(1, keepdims=True)] = np.nan
        if not self._request.errors:
            return result[:1]
        total = implied.variances()[..., self._nodes]  # What is known exactly is left with rounding error.
        result[1] = np.where(np.abs(result[1]) < 1e-9 * np.abs(total), 0.0, result[1])
        return result

    def _posterior(self, implied: Implied, residuals: Array) -> Array:
        columns = np.concatenate([implied.moments.cov, implied.cross_cov], axis=-1)[..., self._nodes]
        result = np.empty((2, len(self._nodes), len(residuals))).mT
        variances = implied.variances()[..., self._nodes]
        for rows, pattern, pull, gram in _project(
            implied.moments.cov, columns, residuals, self._request.errors
        ):
            result[0, rows] = pull
            if gram is not None:
                result[1, rows] = (variances - diagonal(gram))[pattern]
        return result

    def _bartlett(self, matrices: Matrices, implied: Implied, residuals: Array) -> Array:
        """Each order of factors is scored in turn, with the disturbances of those below it as errors."""
        result = np.full((2, len(residuals), len(self._nodes)), np.nan)
        orders, structural = factor_orders(self._roles), self._layout.structural
        indicators = set(self._roles.measuring)
        wanted = np.array([orders.get(name, 1) for name in self._names])
        variances = implied.variances()[..., self._nodes]
        for order in np.unique(wanted).tolist():
            below = np.array([x in indicators and orders.get(x, 0) < order for x in structural])
            reach = matrices.loadings @ inverse(np.eye(len(below)) - matrices.paths * below[:, None])
            # In units in which a column's information is of order one, so that the ridge is negligible
            standard = reach * unit_scale(diagonal(implied.moments.cov))[..., None]
            scale = unit_scale((standard**2).sum(-2).reshape(-1, len(below)).max(0)) * ~below
            scored = np.flatnonzero(wanted == order)
            at = self._nodes[scored] - len(self._layout.observed)
            part = np.empty((2, len(residuals), len(scored)))
            for rows, pattern, pull, gram in _project(implied.moments.cov, reach * scale, residuals, True):
                assert gram is not None
                weights = inverse(plus_diagonal(gram, _RIDGE))[:, at]
                spread = weights[:, np.arange(len(at)), at]
                # Where the row's values do not determine a factor, only the ridge does.
                unit = np.where(np.abs(spread) * _RIDGE < 1e-4, scale[at], np.nan)
                part[0, rows] = np.einsum("...tr,...r->...t", (weights * unit[..., None])[pattern], pull)
                part[1, rows] = (spread * unit**2)[pattern]
            part[1] -= variances[..., scored]
            result[..., scored] = part
        return result

    def _own_cells(self, values: Array, definitions: Mapping[str, Array]) -> tuple[Array, Mask]:
        """Return each row's cells (n, K), and the scores (n, t) that depend on a data() value that it lacks.

        The row's values that depend on one are set to NaN.
        """
        layout = self._layout
        cells = np.tile(self._cells, (len(values), 1))
        unknown = np.zeros((len(values), len(self._names)), dtype=bool)
        paths = nx.DiGraph([arrow(*row.key) for row in self._rows if row.op in ("=~", "~")])
        paths.add_nodes_from(layout.nodes)
        for row in self.varying:
            own = definitions[row.data]
            gaps = np.isnan(own)
            cells[~gaps, layout.slots[row.key]] = own[~gaps]
            if gaps.any():
                ends = (row.lhs, row.rhs) if row.op == "~~" else (arrow(*row.key)[1],)
                reached = [[end, *nx.descendants(paths, end)] for end in ends]
                observed = np.array([np.isin(layout.observed, names) for names in reached])
                scored = np.array([np.isin(self._names, names) for names in reached])
                # A covariance matters only if both of its ends do.
                gaps &= ((~np.isnan(values) @ observed.T) | scored.any(1)).all(1)
                values[np.ix_(gaps, observed.any(0))] = np.nan
                unknown[np.ix_(gaps, scored.any(0))] = True
        return cells, unknown


def _project(cov: Array, columns: Array, residuals: Array, with_gram: bool) -> Iterator[_Projection]:
    """`cov` (..., p, p) and `columns` (..., p, r) are shared by the residuals (n, p), or one for each row."""
    seen = ~np.isnan(residuals)
    if cov.ndim > 2:
        together = outer(1.0 * seen)
        weights = (symmetric_inverse(plus_diagonal(cov * together, 1.0 * ~seen)) * together) @ columns
        pull = times(weights.mT, np.nan_to_num(residuals))
        yield _Projection(slice(None), np.arange(len(seen)), pull, columns.mT @ weights)
        return
    kept = seen.any(0)
    if kept.any() and not kept.all():  # What every row lacks need not be filled in.
        cov, columns = cov[np.ix_(kept, kept)], columns[kept]
        residuals, seen = residuals[:, kept], seen[:, kept]
    precision = symmetric_inverse(cov)
    weights = precision @ columns
    full = columns.T @ weights
    # Right for the complete rows, and the others are written over.
    yield _Projection(slice(None), np.zeros(1, dtype=np.intp), (weights.T @ residuals.T).T, full[None])
    if seen.all():
        return
    complete = seen.all(1)
    patterns = Patterns(residuals[~complete], None)
    completion = patterns.complete(np.zeros(len(weights)), precision)
    rows, pull = np.flatnonzero(~complete)[patterns.order], completion.residuals @ weights
    for batch, conditional in zip(patterns.batches, completion.conditional, strict=True):
        lost = weights[batch.lacking]
        gram = full - lost.mT @ conditional @ lost if with_gram else None
        yield _Projection(rows[batch.rows], batch.pattern, pull[batch.rows], gram)


def factor_orders(roles: Roles) -> dict[str, int]:
    """Return how many loadings lie between each factor and its nearest observed indicator."""
    orders: dict[str, int] = {}
    for factor in measurement_order(roles.indicators):
        orders[factor] = 1 + min(orders.get(name, 0) for name in roles.indicators[factor])
    return orders


def _unmodelled_means(state: State, sample: Sample, block: int) -> Array:
    """Return the nodes' means (p + m,) as if intercepts were modelled: free if observed, and else zero."""
    if not sample.cases and not sample.mean.any():
        raise DataError("Scores need the variables' means, but only sample_cov was given. Pass sample_mean.")
    layout = state.structure.layout
    known = dict(zip(sample.variables, sample.mean[block], strict=True))
    for name, parts in state.structure.table.roles[block].composites.items():
        known[name] = sum(state.values[block, layout.slots[name, "<~", x]] * known[x] for x in parts)
    follows = np.array([name not in known for name in layout.structural])
    system = np.eye(len(follows)) - state.joint.matrices.paths[block] * follows[:, None]
    structural = np.linalg.solve(system, [known.get(name, 0.0) for name in layout.structural])
    return np.concatenate([sample.mean[block], structural])
