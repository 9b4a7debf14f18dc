"""What can be freed under links and latent products, where a new path can also call for a new integral."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import networkx as nx
import numpy as np

from semkit.algebra.dense import Array
from semkit.errors import ModelError
from semkit.estimation.objective import ModelPoint, Objective
from semkit.graph.paths import Roles, arrow
from semkit.graph.table import Parameter, ParameterTable, Status
from semkit.inference.candidates import Candidates, Information, cell_of, source_of
from semkit.marginal.families import Family, Nominal, line_owners
from semkit.marginal.fitted.frozen import path_network
from semkit.marginal.fitted.model import FittedModel
from semkit.marginal.likelihood.objective import MarginalObjective, MarginalPoint
from semkit.marginal.likelihood.strata import mediators
from semkit.marginal.solving.edges import Edge, Gauges, edges_of
from semkit.marginal.statements import by_category, why_meaningless
from semkit.syntax.statements import Key, Syntax

COMPARE = "Fit the freer model, and compare the two."


@dataclass(frozen=True, eq=False)
class LinkedCandidates(Candidates):
    fit: FittedModel
    edges: Sequence[tuple[int, Edge]]  # Those that the fit lies on, with their blocks

    otherwise = "Under a link, items have no residual covariances: see residuals()."

    def information(self, point: ModelPoint) -> Information:
        assert isinstance(point, MarginalPoint)
        freer = point.objective
        on_drawn = self.fit.roughly_on(freer.structure, self.fit.drawn(freer.depth))(point.theta)
        # Where the data are complete, their curvature varies far less than their scores, or not at all.
        is_complete = (
            not freer.depth and freer.classes == 1 and self._incomplete <= self.fit.frozen.families.keys()
        )
        return Information(on_drawn.complete if is_complete else on_drawn.information, on_drawn.complete)

    def held(self, point: ModelPoint) -> Array:
        """In every block, since only one of those that share an edge is listed as held."""
        assert isinstance(point, MarginalPoint)
        if not (kinds := {(edge.kind, edge.name) for _, edge in self.edges}):
            return super().held(point)
        gauges = Gauges(point, lambda plan, flat: (e for e in edges_of(plan, flat) if e[:2] in kinds))
        return gauges.normals(point)

    @cached_property
    def lines(self) -> dict[str, Family]:
        """The family of each linear predictor."""
        return {
            line: self.fit.frozen.families[name]
            for line, name in line_owners(self.fit.frozen.families).items()
        }

    @cached_property
    def network(self) -> nx.DiGraph[str]:
        mapping = self.structure.map
        return path_network(self.structure, (mapping.varies | (mapping.offset != 0)).any(0))

    @cached_property
    def _downstream(self) -> dict[str, set[str]]:
        return {name: {name, *nx.descendants(self.network, name)} for name in self.network}

    @cached_property
    def _incomplete(self) -> set[str]:
        gaps = np.any([np.isnan(cases.values.sum(1)) for cases in self.fit.frozen.sample.cases], axis=0)
        return {
            name for name, has_gaps in zip(self.fit.frozen.sample.variables, gaps, strict=True) if has_gaps
        }

    @cached_property
    def _constant(self) -> set[tuple[int, str]]:
        """The variables that a link or a product depends on, by the blocks in which they have no variance."""
        ends = {*self.lines, *(name for roles in self.table.roles for name in roles.latent_products)}
        return {
            (row.block, row.lhs)
            for row in self.table.rows
            if row.op == "~~" and row.lhs == row.rhs and row.status is Status.FIXED and not row.value
            if not ends.isdisjoint(self._downstream[row.lhs])
        }

    def objection(self, key: Key, block: int) -> str | None:
        lhs, op, rhs = key
        if reason := why_meaningless(key, self.lines):
            return reason
        source, target = arrow(*key) if op in ("=~", "~") else (None, lhs)
        for name in (target, rhs) if op == "~~" else (target,):
            if name in self.table.roles[block].products:
                return f"The product {name} can only be a predictor. Remove it."
            if op == "~~" and (block, name) in self._constant:
                return f"The variance of {name} is 0, where its integral has no slope. {COMPARE}"
        return None if source is None else self._path_objection(source, target, self.table.roles[block])

    def _path_objection(self, source: str, target: str, roles: Roles) -> str | None:
        if isinstance(self.lines.get(source), Nominal):
            return f"{source} is a category, so it has no values to act by. Use a 0/1 dummy column."
        if source in self.lines and source in self._incomplete:
            return f"{source} would act by its value, which some rows lack. Fit with missing='listwise'."
        if source in self._downstream[target]:
            try:
                mediators(_with_paths(roles, [(target, "~", source)]))
            except ModelError as error:
                return str(error)
        return None

    def read(self, syntax: Syntax) -> Syntax:
        statements = (each for s in syntax.statements for each in by_category(s, self.fit.frozen.families))
        return replace(syntax, statements=tuple(statements))

    def batches(self, keys: Iterable[Key]) -> Iterator[Sequence[Key]]:
        """Paths from an observed variable go apart from the rest: with them, rows no longer share a table."""
        by_input: dict[str, list[Key]] = {}
        for key in sorted(keys, key=source_of):
            is_input = key[1] == "~" and key[2] in self.fit.frozen.sample.variables
            by_input.setdefault(key[2] if is_input else "", []).append(key)
        for own in by_input.values():
            yield from super().batches(own)

    def is_economical(self, objective: Objective[ModelPoint]) -> bool:
        assert isinstance(objective, MarginalObjective)
        return objective.depth <= self.fit.point.objective.depth + 1

    def freer(self, freed: Sequence[int], added: Sequence[Parameter]) -> ParameterTable:
        """The roles say which observed variables act by their values, so they need the new paths."""
        table, keys = super().freer(freed, added), dict.fromkeys(row.key for row in added)
        return replace(table, roles=tuple(_with_paths(roles, keys) for roles in table.roles))


def _with_paths(roles: Roles, keys: Iterable[Key]) -> Roles:
    predictors, known = dict(roles.predictors), {*roles.observed, *roles.latent}
    for target, op, source in map(cell_of, keys):
        if op == "~" and {target, source} <= known:
            predictors[target] = (*predictors.get(target, ()), source)
    return replace(roles, predictors=predictors)
