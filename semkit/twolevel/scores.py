"""Posterior means of latent variables, cluster effects and outcomes, given all the rows of a cluster."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from semkit.algebra.dense import Array, Index, diagonal, times
from semkit.data.coding import CodedRows
from semkit.errors import ModelError, OptionError
from semkit.graph.levels import Slope
from semkit.inference.scoring import Request, Scores
from semkit.lisrel.structure import State
from semkit.twolevel.clusters import batches_of
from semkit.twolevel.likelihood import Posterior
from semkit.twolevel.margins import require_constant, terms_of
from semkit.twolevel.objective import Nodes, wiring_of

_Target = tuple[str, int]  # A variable, and the level whose part of it is meant: 1, 2, or 0 for the whole


def level_scores(state: State, slopes: Sequence[Slope], rows: CodedRows, request: Request) -> Scores:
    """What belongs to level 2 is repeated in every row of its cluster."""
    if request.method in ("bartlett", "ml"):
        raise OptionError(
            f"method={request.method!r} is not available with two levels. Leave it out, for posterior means."
        )
    targets, nodes = _targets(state, request), Nodes(state)
    if not targets:
        raise ModelError(f"Level {request.level} has no latent variable to score. Leave out level=.")
    results = np.full((2, len(rows.group), len(targets)), np.nan)
    assert rows.cluster is not None
    for group in range(len(state.cells) // 2):
        own = np.flatnonzero((rows.group == group) & (rows.cluster >= 0))
        if len(own := own[np.argsort(rows.cluster[own], kind="stable")]):
            results[:, own] = _scored(nodes, group, slopes, targets, rows.values.T[own], rows.cluster[own])
    uses = Counter(name for name, _ in targets)
    names = (x if uses[x] == 1 else f"{x}_{'within' if level == 1 else 'between'}" for x, level in targets)
    return Scores(tuple(names), results[0], np.sqrt(np.where(results[1] > -1e-9, results[1].clip(0), np.nan)))


def _targets(state: State, request: Request) -> list[_Target]:
    if request.outcomes:
        return [(name, 0) for name in request.outcomes]
    roles = state.structure.table.roles
    targets = [(name, 1 + block % 2) for block, own in enumerate(roles) for name in own.latent]
    if request.level == 2:
        pairs = zip(roles[::2], roles[1::2], strict=True)
        targets += [(x, 2) for within, between in pairs for x in between.observed if x in within.observed]
    return [target for target in dict.fromkeys(targets) if request.level in (None, target[1])]


def _scored(
    nodes: Nodes, group: int, slopes: Sequence[Slope], targets: list[_Target], values: Array, clusters: Index
) -> Array:
    """Return the posterior means and variances, (2, n, t), for one group's rows (n, v), sorted by cluster."""
    structure, block = nodes.state.structure, 2 * group
    variables, (within, between) = structure.layout.observed, structure.table.roles[block : block + 2]
    terms = terms_of(variables, within, between, slopes, between.latent)
    wiring = wiring_of(structure, terms, group)
    levels = nodes.levels(group, terms, wiring)
    alone = terms.measured[terms.measured >= 0]
    require_constant(values[:, alone], clusters, [variables[i] for i in alone], None)
    # Without the covariate of a random slope, a row says nothing and has no score of its own.
    unknown = np.isnan(values[:, terms.covariates]).any(1)
    values[np.ix_(unknown, terms.within)] = np.nan

    # Each target is a node of level 1, plus a term of level 2.
    first = np.array([level != 2 and x in within.observed + within.latent for x, level in targets])
    second = np.array([level != 1 and x in terms.names for x, level in targets])
    at = np.array([structure.layout.nodes[name] for name, _ in targets])
    own = np.eye(len(terms.names))[[terms.names.index(x) if x in terms.names else 0 for x, _ in targets]]
    cross = nodes.cov[block][np.ix_(terms.within, at)] * first
    effects = nodes.columns[block][np.ix_(at, wiring.targets)] * np.outer(first, terms.weight > 0)
    parts = []
    for batch in batches_of(values, clusters, terms, condense=False):
        posterior = Posterior(batch, levels)
        direct = batch.weights[:, None] * effects + own * second[:, None]  # (n, t, r)
        mean = nodes.mean[block, at] * first + posterior.residuals @ cross
        mean += times(direct, posterior.mean[batch.cluster])
        regressions = cross.T @ posterior.precision  # (P, t, p)
        unexplained = diagonal(nodes.cov[block])[at] * first - (regressions * cross.T).sum(-1)
        reach = direct - batch.weights[:, None] * (regressions @ levels.loadings)[batch.pattern]
        passed_on = ((reach @ posterior.cov[batch.kind[batch.cluster]]) * reach).sum(-1)
        parts.append([mean, unexplained[batch.pattern] + passed_on])
    return np.where(np.outer(unknown, first) | ~(first | second), np.nan, np.concatenate(parts, axis=1))
