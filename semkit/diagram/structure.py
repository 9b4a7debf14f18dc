"""The skeleton of a panel: which variables stand together, and in which column of the flow.

A cluster is a factor with its row of indicators, several factors that share a row (as in a growth
model), or a lone variable. A satellite points into other clusters' rows from their far side: a general
or method factor, a random intercept or a time-varying covariate.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import networkx as nx

from semkit.diagram.content import PATHS, Kind, Link, Panel

# A row of more indicators than this is too wide for a page, and stands upright.
_LONGEST_ROW = 12


class Cluster(NamedTuple):
    hubs: tuple[str, ...]
    row: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Structure:
    clusters: tuple[Cluster, ...]
    ranks: tuple[int, ...]  # Each cluster's column
    satellites: dict[str, tuple[str, ...]]  # With the indicators that each points to
    home: dict[str, int]  # The cluster of each variable that is not a satellite
    indicators: frozenset[str]  # The members of rows

    def is_spoke(self, link: Link) -> bool:
        """Whether a link joins a hub to its own row."""
        ends = (link.source, link.target)
        together = self.home.get(link.source, -1) == self.home.get(link.target, -2)
        return link.kind in PATHS and together and sum(end in self.indicators for end in ends) == 1


def structure_of(panel: Panel) -> Structure:
    measures = _measures(panel)
    general = [factor for factor in measures if _is_general(factor, measures)]
    general += _method_factors({f: names for f, names in measures.items() if f not in general})
    clusters = _factor_clusters({f: names for f, names in measures.items() if f not in general})
    indicators = {name for cluster in clusters for name in cluster.row}
    for factor in general:  # What a general factor alone measures is a row with no hub.
        if own := tuple(name for name in measures[factor] if name not in indicators):
            clusters.append(Cluster((), own))
            indicators.update(own)
    clustered = {name for cluster in clusters for name in cluster.hubs} | indicators
    satellites = {factor: measures[factor] for factor in general}
    for name in panel.variables:
        if name not in clustered and name not in satellites:
            if targets := _only_points_to(name, indicators, panel.links):
                satellites[name] = targets
            else:
                clusters.append(Cluster((name,)))
    order = {name: i for i, name in enumerate(panel.variables)}
    clusters.sort(key=lambda cluster: order[(cluster.row or cluster.hubs)[0]])
    home = {name: i for i, cluster in enumerate(clusters) for name in cluster.hubs + cluster.row}
    ranks = _ranks(clusters, home, indicators, panel.links)
    return Structure(tuple(clusters), ranks, satellites, home, frozenset(indicators))


def natural_direction(panel: Panel, structure: Structure) -> str:
    """Return 'down' where a row should read from left to right, as waves and short scales do."""
    loadings = [link for link in panel.links if link.kind is Kind.LOADING]
    parents = Counter(link.target for link in loadings if link.fixed and link.source in structure.home)
    if sum(count > 1 for count in parents.values()) > 2:
        return "down"  # Several factors with fixed loadings on the same variables: a growth model
    regressions = any(link.kind is not Kind.LOADING and link.kind in PATHS for link in panel.links)
    return "right" if regressions or len(structure.indicators) > _LONGEST_ROW else "down"


def _measures(panel: Panel) -> dict[str, tuple[str, ...]]:
    """Return the observed indicators of each factor or composite, in the order written."""
    measures: dict[str, tuple[str, ...]] = {}
    for link in panel.links:
        if link.kind in (Kind.LOADING, Kind.WEIGHT):
            hub, name = (link.source, link.target)[:: 1 if link.kind is Kind.LOADING else -1]
            if panel.variables[name].shape == "rectangle":
                measures[hub] = (*measures.get(hub, ()), name)
    return measures


def _is_general(factor: str, measures: dict[str, tuple[str, ...]]) -> bool:
    """Whether a factor takes in most of two narrower factors that have nothing in common."""
    own = set(measures[factor])
    parts = [set(x) for x in measures.values() if len(x) < len(own) and 2 * len(own & set(x)) > len(x)]
    return any(a.isdisjoint(b) for a in parts for b in parts)


def _method_factors(measures: dict[str, tuple[str, ...]]) -> list[str]:
    """Return the factors that only borrow, a few indicators each from several that were written earlier."""
    found: list[str] = []
    owner: dict[str, str] = {}
    for factor, names in measures.items():
        lenders = Counter(owner.get(name) for name in names)
        if None not in lenders and 2 * max(lenders.values()) <= len(names):
            found.append(factor)
        else:
            owner = dict.fromkeys(names, factor) | owner
    return found


def _factor_clusters(measures: dict[str, tuple[str, ...]]) -> list[Cluster]:
    clusters: list[Cluster] = []
    # An indicator of two factors stands with the one that names it sooner: a cross-loading is written last.
    owner: dict[str, str] = {}
    for factor, names in measures.items():
        for place, name in enumerate(names):
            if name not in owner or place < measures[owner[name]].index(name):
                owner[name] = factor
    for factor, names in measures.items():
        for i, cluster in enumerate(clusters):
            if 2 * len(set(names) & set(cluster.row)) > len(names):
                clusters[i] = Cluster((*cluster.hubs, factor), tuple(dict.fromkeys(cluster.row + names)))
                break
        else:
            clusters.append(Cluster((factor,), names))
    return [Cluster(hubs, tuple(name for name in row if owner[name] in hubs)) for hubs, row in clusters]


def _only_points_to(name: str, indicators: Collection[str], links: Sequence[Link]) -> tuple[str, ...]:
    paths = [link for link in links if link.kind in PATHS and name in (link.source, link.target)]
    return tuple(p.target for p in paths) if all(p.target in indicators for p in paths) else ()


def _ranks(
    clusters: Sequence[Cluster], home: dict[str, int], indicators: Collection[str], links: Sequence[Link]
) -> tuple[int, ...]:
    """Put each cluster one column after the last of its causes."""
    between = [x for x in links if x.source in home and x.target in home and home[x.source] != home[x.target]]
    flow: nx.DiGraph[int] = nx.DiGraph()
    flow.add_nodes_from(range(len(clusters)))
    for link in between:
        cross_loading = link.kind is not Kind.REGRESSION and {link.source, link.target} & set(indicators)
        if link.kind in PATHS and not cross_loading:
            flow.add_edge(home[link.source], home[link.target])
    # A reciprocal pair shares a column. A longer loop is cut where it runs against the order written.
    steps = nx.condensation(flow)
    loop = steps.graph["mapping"]
    ranks = [0] * len(clusters)
    for step in nx.topological_sort(steps):
        members = sorted(steps.nodes[step]["members"])
        first = max((ranks[a] + 1 for b in members for a in flow.pred[b] if loop[a] != step), default=0)
        for b in members:
            earlier = [a for a in flow.pred[b] if loop[a] == step and a < b and not flow.has_edge(b, a)]
            ranks[b] = max((ranks[a] + 1 for a in earlier), default=first)
    covarying = {home[end] for x in between if x.kind is Kind.COVARIANCE for end in (x.source, x.target)}
    for i, cluster in enumerate(clusters):
        if not flow.pred[i] and flow.succ[i] and i not in covarying:
            ranks[i] = min(ranks[b] for b in flow.succ[i]) - 1  # Next to its first effect
        elif not flow.degree[i] and cluster.row and all(x.kind is not Kind.REGRESSION for x in between):
            ranks[i] = max(ranks)  # In line with the first-order factors
    return tuple(ranks)
