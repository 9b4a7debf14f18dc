"""What random slopes add to the parameters that a model could have, and what they take away."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from semkit.graph.levels import Slope
from semkit.graph.paths import Roles
from semkit.inference.candidates import Candidates, cell_of
from semkit.syntax.statements import Key


@dataclass(frozen=True, eq=False)
class LevelCandidates(Candidates):
    slopes: Sequence[Slope]

    def objection(self, key: Key, block: int) -> str | None:
        for name, outcome, covariate, _ in self.slopes:
            if block % 2 == 0 and cell_of(key) == (outcome, "~", covariate):
                return f"That path has the random slope {name}, whose mean it would be. Remove it."
        return None

    def possible(self, roles: Roles, held: Collection[str]) -> Iterator[Key]:
        """At level 2 an observed variable is a random intercept, which may covary with a slope."""
        yield from super().possible(roles, held)
        slopes = [slope.name for slope in self.slopes if slope.name in roles.latent]
        yield from ((y, "~~", name) for name in slopes for y in roles.observed if y not in held)
