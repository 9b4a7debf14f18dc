"""Direct, indirect and total effects, as a pure function of the slots' values.

Which effects exist is read off the graph once. Their values then follow from the path coefficients on any
scale and with any leading axes, so the same call serves estimates, standardized values and draws.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise, product
from typing import TYPE_CHECKING, NamedTuple

import networkx as nx
import numpy as np

from semkit.algebra.dense import Array, Index, Mask, inverse
from semkit.errors import ModelError
from semkit.graph.paths import arrow
from semkit.graph.table import Status
from semkit.lisrel.structure import Structure

if TYPE_CHECKING:
    type _Graph = nx.DiGraph[str]

MOST_PATHS = 1000


class Effect(NamedTuple):
    source: str
    target: str
    kind: str  # direct, indirect, total, specific, or feedback: what loops add to the specific ones
    via: tuple[str, ...] = ()
    block: int = 0


@dataclass(frozen=True, slots=True, eq=False)
class BlockEffects:
    """The R effects of one block, among n variables with E arrows, J related pairs and P specific paths."""

    block: int
    rows: tuple[Effect, ...]
    slots: Index  # (E,)
    has_all_paths: bool  # False if there were too many to list
    size: int  # n
    arrows: Index  # (2, E), each one's target and source
    pairs: Index  # (2, J), likewise
    paths: Index  # (P, longest), their arrows, padded with E
    owners: Index  # (P,), the pair of each path
    loops: tuple[tuple[Index, Mask], ...]  # Each feedback loop's variables, and the pairs (J,) it touches
    order: Index  # (R,), positions among the direct, indirect, total, feedback (J each) and specific values

    def __call__(self, coefficients: Array) -> Array:
        """(..., E) to (..., R). An effect through a loop that does not die out is NaN."""
        batch = coefficients.shape[:-1]
        matrix = np.zeros((*batch, self.size, self.size), coefficients.dtype)
        matrix[..., *self.arrows] = coefficients
        direct = matrix[..., *self.pairs]
        # Not the total less the direct effect, which would lose a small indirect one to rounding
        indirect = (matrix @ inverse(np.eye(self.size) - matrix) @ matrix)[..., *self.pairs]
        for members, touched in self.loops:
            gains = np.linalg.eigvals(np.nan_to_num(matrix[..., members[:, None], members].real))
            indirect = np.where((np.abs(gains).max(-1, keepdims=True) >= 1) & touched, np.nan, indirect)
        specific = np.concatenate([coefficients, np.ones((*batch, 1))], -1)[..., self.paths].prod(-1)
        feedback = indirect.copy()
        if self.loops:
            np.subtract.at(feedback.T, self.owners, specific.T)
        return np.concatenate([direct, indirect, direct + indirect, feedback, specific], -1)[..., self.order]


@dataclass(frozen=True, slots=True, eq=False)
class Effects:
    blocks: tuple[BlockEffects, ...]

    @property
    def rows(self) -> list[Effect]:
        return [row for block in self.blocks for row in block.rows]

    def __call__(self, values: Array) -> Array:
        """Return the effects (..., R), given State.values or standardized values, (..., G, K)."""
        return np.concatenate([part(values[..., part.block, part.slots]) for part in self.blocks], axis=-1)


def effects_of(
    structure: Structure,
    sources: Collection[str] | None = None,
    targets: Collection[str] | None = None,
    most_paths: int = MOST_PATHS,
) -> Effects:
    """By default, sources and targets are the variables in regressions. Paths may also run along loadings."""
    table = structure.table
    regressions = [row for row in table.rows if row.op == "~"]
    regressed = [*(row.rhs for row in regressions), *(row.lhs for row in regressions)]
    graphs: list[_Graph] = [nx.DiGraph() for _ in table.roles]
    for row, cell in zip(table.rows, structure.map.cells.tolist(), strict=True):
        if row.op in ("~", "=~", "<~") and (row.status is not Status.FIXED or row.value or row.data):
            graphs[row.block].add_edge(*arrow(*row.key), slot=cell % len(structure.layout.slots))
    ends = [list(dict.fromkeys(regressed if names is None else names)) for names in (sources, targets)]
    for graph, roles in zip(graphs, table.roles, strict=True):
        _refuse_linked_mediators(graph, roles.linked, *ends)
    return Effects(tuple(_in_block(graph, i, ends[0], ends[1], most_paths) for i, graph in enumerate(graphs)))


def _refuse_linked_mediators(
    graph: _Graph, linked: Collection[str], sources: list[str], targets: list[str]
) -> None:
    for name in (name for name in linked if name in graph):
        if nx.ancestors(graph, name) & set(sources) and nx.descendants(graph, name) & set(targets):
            raise ModelError(
                f"The paths into {name} are on the scale of its link, and those out of it are not, "
                "so their product is no effect. Choose a source= and a target= that it does not lie between, "
                "or use estimator='WLSMV', where an ordinal variable acts by its latent response."
            )


def _in_block(graph: _Graph, block: int, sources: list[str], targets: list[str], most: int) -> BlockEffects:
    after = {name: nx.descendants(graph, name) | {name} for name in sources if name in graph}
    before = {name: nx.ancestors(graph, name) | {name} for name in targets if name in graph}
    # The variables on the way from each source to each target
    ways = {(s, t): after[s] & before[t] for s, t in product(after, before) if s != t and t in after[s]}
    needed = set().union(*ways.values())
    nodes = {name: i for i, name in enumerate(name for name in graph if name in needed)}
    arrows = {ends: i for i, ends in enumerate(e for e in graph.edges if needed.issuperset(e))}
    cycles = [c for c in nx.strongly_connected_components(graph) if len(c) > 1 and c <= needed]
    paths = list(islice(_indirect_paths(graph, ways), most + 1))
    has_all_paths = len(paths) <= most
    paths = paths if has_all_paths else []
    by_pair: dict[tuple[str, str], list[int]] = {pair: [] for pair in ways}
    for number, path in enumerate(paths):
        by_pair[path[0], path[-1]].append(number)

    rows: dict[Effect, int] = {}
    count, owners = len(ways), np.zeros(len(paths), dtype=np.intp)
    for j, (pair, way) in enumerate(ways.items()):
        loops = any(cycle <= way for cycle in cycles)
        owners[by_pair[pair]] = j
        rows[Effect(*pair, "direct", (), block)] = j
        if len(way) > 2 or loops:
            rows[Effect(*pair, "indirect", (), block)] = count + j
        rows |= {
            Effect(*pair, "specific", tuple(paths[i][1:-1]), block): 4 * count + i for i in by_pair[pair]
        }
        if loops and has_all_paths and most:
            rows[Effect(*pair, "feedback", (), block)] = 3 * count + j
        rows[Effect(*pair, "total", (), block)] = 2 * count + j

    steps = np.full((len(paths), max(map(len, paths), default=1) - 1), len(arrows))
    for row, path in zip(steps, paths, strict=True):
        row[: len(path) - 1] = [arrows[ends] for ends in pairwise(path)]

    def cells(pairs: Collection[tuple[str, str]]) -> Index:
        return np.array([(nodes[t], nodes[s]) for s, t in pairs], dtype=np.intp).reshape(-1, 2).T

    return BlockEffects(
        block=block,
        rows=tuple(rows),
        slots=np.array([graph.edges[ends]["slot"] for ends in arrows], dtype=np.intp),
        has_all_paths=has_all_paths,
        size=len(nodes),
        arrows=cells(arrows),
        pairs=cells(ways),
        paths=steps,
        owners=owners,
        loops=tuple(
            (np.array(sorted(nodes[x] for x in cycle)), np.array([cycle <= way for way in ways.values()]))
            for cycle in cycles
        ),
        order=np.array(list(rows.values()), dtype=np.intp),
    )


def _indirect_paths(graph: _Graph, ways: dict[tuple[str, str], set[str]]) -> Iterator[list[str]]:
    for (source, target), way in ways.items():
        if len(way) > 2:
            # Without the dead ends, the search of an acyclic graph takes time only for what it finds.
            between = nx.DiGraph([ends for ends in graph.edges if way.issuperset(ends)])
            yield from (path for path in nx.all_simple_paths(between, source, target) if len(path) > 2)
