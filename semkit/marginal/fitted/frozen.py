"""A model at given values, as scores and simulation take it: nothing in it is learnt from the rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import networkx as nx
import numpy as np

from semkit.algebra.dense import Array, Mask
from semkit.data.sample import Sample
from semkit.graph.paths import Roles, arrow
from semkit.lisrel.structure import Structure
from semkit.marginal.families import Family
from semkit.marginal.likelihood.plan import Plan, plan_of
from semkit.marginal.likelihood.strata import mediators, standards_of, variables_of


@dataclass(frozen=True, eq=False)
class Frozen:
    """Of the sample only the names, the groups, and the means and variances as units are used."""

    structure: Structure
    values: Array  # (G·C, K)
    families: Mapping[str, Family]
    sample: Sample
    acts_by_value: bool = True  # Whether a linked predictor passes on its response, or its linear predictor

    @property
    def groups(self) -> int:
        return len(self.sample.nobs)

    @property
    def classes(self) -> int:
        return len(self.values) // self.groups

    def blocks(self, group: int) -> slice:
        return slice(group * self.classes, (group + 1) * self.classes)

    def roles(self, group: int) -> Roles:
        return self.structure.table.roles[group * self.classes]

    def carried(self, group: int) -> list[str]:
        """The observed variables whose paths carry their values."""
        roles = self.roles(group)
        modelled = (x for x in mediators(roles) if self.acts_by_value or x not in self.families)
        return [*roles.covariates, *modelled]

    def plan(self, group: int, absent: Collection[str] = (), incomplete: Collection[str] = ()) -> Plan:
        """`absent` are normal mediators that the rows lack, and that count as latent variables."""
        standards, roles = standards_of(self.sample, group), self.roles(group)
        variables = variables_of(standards, self.families, roles, self.carried(group), absent, incomplete)
        return plan_of(self._held, self.blocks(group), variables)

    @cached_property
    def _held(self) -> Structure:
        """With every slot fixed, a plan makes use of all that are zero."""
        mapping = self.structure.map
        held = replace(mapping, offset=self.values, varies=np.zeros_like(mapping.varies))
        return replace(self.structure, map=held)


def path_network(structure: Structure, is_present: Mask) -> nx.DiGraph[str]:
    """The arrows of the slots (K,) that are present, and those from parts to their products."""
    network: nx.DiGraph[str] = nx.DiGraph()
    network.add_nodes_from(structure.layout.nodes)
    slots = structure.layout.slots
    network.add_edges_from(arrow(*key) for key in slots if key[1] in ("=~", "~") and is_present[slots[key]])
    for roles in structure.table.roles:
        network.add_edges_from(
            (part, name) for name in roles.latent_products for part in roles.products[name]
        )
    return network
