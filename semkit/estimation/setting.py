"""What every discrepancy is built from: the sample, and what the model takes from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from semkit.algebra.dense import Array, Mask, outer, symmetric_inverse
from semkit.data.sample import Sample
from semkit.errors import DataError
from semkit.graph.table import ParameterTable, Status
from semkit.lisrel.moments import Moments
from semkit.options import Options


@dataclass(frozen=True, slots=True, eq=False)
class Setting:
    sample: Sample
    options: Options
    fixed: Mask  # (G, p), the fixed covariates

    @classmethod
    def of(cls, table: ParameterTable, sample: Sample, options: Options) -> Self:
        fixed = [[name in roles.covariates for name in sample.variables] for roles in table.roles]
        return cls(sample, options, np.array(fixed) & bool(options.fixed_x))

    @property
    def has_means(self) -> bool:
        return bool(self.options.meanstructure)

    def moments(self, sizes: Array) -> Moments:
        """Return the sample's moments with these divisors (G,); means are zero if they are not modelled."""
        sample = self.sample
        rescaled = np.where(sample.covered, (sample.nobs / sizes)[..., None, None], 1.0)
        return Moments(sample.cov * rescaled, sample.mean * self.has_means)

    def modelled(self) -> Moments:
        """Return 1 for each moment that the data have and that the model has to explain, else 0."""
        covered, fixed = self.sample.covered, self.fixed.astype(float)
        return Moments(covered * (1 - outer(fixed)), self.sample.present * (1 - fixed))

    @property
    def elements(self) -> int:
        """The number of distinct means and covariances that the data have."""
        variables = int(self.sample.present.sum())
        return (int(self.sample.covered.sum()) + variables) // 2 + variables * self.has_means

    def count(self, table: ParameterTable) -> int:
        """Return the number of sample statistics that are not simply copied into the model."""
        covered, index = self.sample.covered, {name: i for i, name in enumerate(self.sample.variables)}
        # An ordinal variable has thresholds in place of its mean and variance.
        total = self.elements + sum(count - 2 for roles in table.roles for count in roles.thresholds.values())
        copied = [row for row in table.rows if row.status is Status.SAMPLE]
        for row in copied:
            if row.rhs and not covered[row.block, index[row.lhs], index[row.rhs]]:
                raise DataError(
                    f"{row.lhs} and {row.rhs} are never observed together{table.where(row.block)}"
                    ", but the model takes their covariance from the sample. Remove one of them."
                )
        return total - len(copied)

    def projection(self, block: int) -> Array | None:
        """Return the matrix (p, p) that gives each variable's regression on the fixed covariates."""
        fixed, cov = self.fixed[block], self.sample.cov[block]
        if not fixed.any():
            return None
        result = np.zeros(cov.shape)
        result[:, fixed] = cov[:, fixed] @ symmetric_inverse(cov[np.ix_(fixed, fixed)])
        return result
