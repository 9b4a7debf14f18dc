"""What a mixture can free: anything in one class, but what leads to the membership only in all at once."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from semkit.graph.paths import Roles
from semkit.inference.candidates import cell_of
from semkit.marginal.candidates import LinkedCandidates
from semkit.mixture.ties import causes_of_membership
from semkit.syntax.statements import Key


@dataclass(frozen=True, eq=False)
class ClassCandidates(LinkedCandidates):
    @cached_property
    def _before(self) -> set[str]:
        return causes_of_membership(self.table.roles[0])

    def is_common(self, key: Key) -> bool:
        target, op, other = cell_of(key)
        return target in self._before and (op != "~~" or other in self._before)

    def objection(self, key: Key, block: int) -> str | None:
        target, op, source = cell_of(key)
        if op == "~" and target in self._before and source not in (*self._before, *self._given):
            return f"{source} follows the membership, so it cannot help to predict it. Remove it."
        return super().objection(key, block)

    @property
    def _given(self) -> tuple[str, ...]:
        return self.table.roles[0].covariates

    def possible(self, roles: Roles, held: Collection[str]) -> Iterator[Key]:
        """Every modelled variable is an indicator of the classes, on which a covariate may act directly."""
        yield from super().possible(roles, held)
        modelled = (name for name in (*roles.observed, *roles.latent) if name not in held)
        yield from ((y, "~", x) for y, x in product(modelled, roles.covariates))
