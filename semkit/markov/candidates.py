"""What a latent Markov model can free: covariances of normal items, and the covariates' other paths."""

from dataclasses import dataclass

from semkit.inference.candidates import cell_of
from semkit.mixture.candidates import ClassCandidates
from semkit.syntax.statements import Key


@dataclass(frozen=True, eq=False)
class StateCandidates(ClassCandidates):
    def objection(self, key: Key, block: int) -> str | None:
        _, op, source = cell_of(key)
        if op == "~" and source not in self.table.roles[block].covariates:
            return "In a latent Markov model only covariates are predictors. Remove it."
        return super().objection(key, block)
