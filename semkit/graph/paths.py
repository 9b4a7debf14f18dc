"""The path graph, and the role that each variable plays in it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING

import networkx as nx

from semkit.errors import ModelError
from semkit.syntax.statements import Key, Statement

if TYPE_CHECKING:
    PathGraph = nx.MultiDiGraph[str]
else:
    PathGraph = nx.MultiDiGraph


def arrow(lhs: str, op: str, rhs: str) -> tuple[str, str]:
    """Return the source and the target of a relation."""
    return (lhs, rhs) if op in ("=~", "~~") else (rhs, lhs)


def path_graph(statements: Iterable[Statement]) -> PathGraph:
    """Return a node per variable and an edge per stated path or covariance.

    Nodes have `latent`, `observed`, `parts` (of a product) and `line`; one with a stated intercept,
    threshold or scale factor has that operator in `stated`. Edges have `op` and `statement`.
    """
    graph = PathGraph()
    statements = tuple(statements)
    latent = {s.lhs for s in statements if s.op in ("=~", "<~")}
    for statement in statements:
        lhs, op, rhs = statement.lhs, statement.op, statement.rhs
        ends = [(lhs, statement.lhs_parts)]
        if rhs and op not in ("|", "~*~"):
            ends.append((rhs, statement.parts))
        for name, parts in ends:
            if name not in graph:
                hidden = name in latent or not latent.isdisjoint(parts)
                graph.add_node(
                    name, latent=hidden, observed=not hidden, parts=parts, line=statement.line, stated=()
                )
        if len(ends) == 2:
            graph.add_edge(*arrow(lhs, op, rhs), op=op, statement=statement)
        else:
            graph.nodes[lhs]["stated"] += (op,)
    return graph


@dataclass(frozen=True, slots=True)
class Roles:
    """The variables of one block by their place in the graph, each in lavaan's order."""

    observed: tuple[str, ...]
    latent: tuple[str, ...]
    indicators: dict[str, tuple[str, ...]]  # Of each factor
    predictors: dict[str, tuple[str, ...]]  # Of each dependent variable
    covariates: tuple[str, ...]  # Observed, and nothing but predictors
    exogenous_factors: tuple[str, ...]  # No path enters them.
    outcomes: tuple[str, ...]  # Dependent, but neither predictors nor indicators
    products: dict[str, tuple[str, ...]]
    composites: dict[str, tuple[str, ...]]
    # The options and the data add these:
    auxiliary: tuple[str, ...] = ()  # Not among `observed`
    thresholds: dict[str, int] = field(default_factory=dict)  # How many each ordinal variable has
    linked: dict[str, tuple[Key, ...]] = field(default_factory=dict)  # Under a link, with its own parameters

    @property
    def measuring(self) -> list[str]:
        """The indicators of all factors, each once."""
        return list(dict.fromkeys(chain(*self.indicators.values())))

    @property
    def explained(self) -> set[str]:
        """The variables that a loading or a regression enters."""
        return {*self.predictors, *self.measuring}

    @property
    def latent_products(self) -> list[str]:
        return [name for name in self.products if name in self.latent]


def roles_in(graph: PathGraph) -> Roles:
    nodes = {name: graph.nodes[name] for name in graph}
    stated = sorted((edge["statement"] for *_, edge in graph.edges(data=True)), key=lambda s: s.order)
    indicators: dict[str, list[str]] = {}
    predictors: dict[str, list[str]] = {}
    composites: dict[str, list[str]] = {}
    modelled = {name for name, node in nodes.items() if node["stated"]}
    for statement in stated:
        if statement.op == "=~":
            indicators.setdefault(statement.lhs, []).append(statement.rhs)
        elif statement.op == "~":
            predictors.setdefault(statement.lhs, []).append(statement.rhs)
        elif statement.op == "<~":
            composites.setdefault(statement.lhs, []).append(statement.rhs)
        else:
            modelled.update((statement.lhs, statement.rhs))
    _refuse_double_paths(graph, indicators, predictors)
    _require_plain_composites(graph, composites, indicators)

    measuring = dict.fromkeys(name for names in indicators.values() for name in names)
    predicting = dict.fromkeys(s.rhs for s in stated if s.op == "~")
    is_latent = {name: node["latent"] for name, node in nodes.items()}
    products = {name: node["parts"] for name, node in nodes.items() if node["parts"]}
    entered = measuring.keys() | predictors.keys()
    # A product of a dependent variable is not exogenous either.
    modelled.update(name for name, parts in products.items() if not predictors.keys().isdisjoint(parts))
    covariates = [x for x in predicting if not (is_latent[x] or x in entered or x in modelled)]
    in_order = dict.fromkeys([*measuring, *chain(*composites.values()), *predictors, *predicting, *graph])
    latent = [name for name in dict.fromkeys([*indicators, *composites, *graph]) if is_latent[name]]
    outcomes = [y for y in predictors if y not in measuring and y not in predicting]
    return Roles(
        observed=tuple(name for name in in_order if not is_latent[name]),
        latent=tuple(latent),
        indicators={factor: tuple(names) for factor, names in indicators.items()},
        predictors={outcome: tuple(names) for outcome, names in predictors.items()},
        covariates=tuple(covariates),
        exogenous_factors=tuple(name for name in latent if name not in entered),
        outcomes=(*(y for y in latent if y in outcomes), *(y for y in outcomes if not is_latent[y])),
        products=products,
        composites={composite: tuple(names) for composite, names in composites.items()},
    )


def _refuse_double_paths(
    graph: PathGraph, indicators: dict[str, list[str]], predictors: dict[str, list[str]]
) -> None:
    for outcome, names in predictors.items():
        for name in names:
            if outcome in indicators.get(name, ()):
                line = max(edge["statement"].line for edge in graph[name][outcome].values())
                raise ModelError(
                    f"Model line {line}: {name} =~ {outcome} and {outcome} ~ {name} are the same path. "
                    "Keep one."
                )


def _require_plain_composites(
    graph: PathGraph, composites: dict[str, list[str]], indicators: dict[str, list[str]]
) -> None:
    """A composite carries all that its indicators have to do with the rest of the model."""
    for composite, names in composites.items():
        line = graph.nodes[composite]["line"]
        if composite in indicators:
            raise ModelError(f"Model line {line}: {composite} is defined by both <~ and =~. Use one, and ~.")
        for name in names:
            if graph.nodes[name]["latent"] or graph.degree[name] > 1:
                raise ModelError(
                    f"Model line {line}: {name} is part of the composite {composite}, so it must be observed "
                    f"and in no other path or covariance. Relate {composite} instead, or use ~."
                )


def measurement_order(indicators: dict[str, tuple[str, ...]]) -> list[str]:
    """Return the factors, each after those that measure it, and broad ones before narrow ones."""
    higher = [(name, factor) for factor, names in indicators.items() for name in names if name in indicators]
    order = sorted(indicators, key=lambda factor: -len(indicators[factor]))
    if not higher:
        return order
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(order)
    graph.add_edges_from(higher)
    if not nx.is_directed_acyclic_graph(graph):
        loop = " and ".join(source for source, *_ in nx.find_cycle(graph))
        raise ModelError(f"The factors {loop} measure each other. Write a feedback loop with ~ instead.")
    return list(nx.topological_sort(graph))


def feedback_paths(predictors: dict[str, tuple[str, ...]]) -> set[tuple[str, str]]:
    """Return the (outcome, predictor) pairs that lie on a cycle of regressions."""
    between = [(y, x) for y, names in predictors.items() for x in names if x in predictors]
    if len(between) < 2:
        return set()
    components = nx.strongly_connected_components(nx.DiGraph(between))
    loop = {name: number for number, names in enumerate(components) for name in names}
    return {(y, x) for y, x in between if loop[y] == loop[x]}
