"""The sample: what estimators know of the data."""

from dataclasses import dataclass, field

from semkit.algebra.dense import Array
from semkit.messages import Problem


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """Moments of p variables in G blocks."""

    variables: tuple[str, ...]
    nobs: Array  # (G,)
    mean: Array  # (G, p); zero if unknown
    cov: Array  # (G, p, p), with divisor N
    rows_given: int
    part_moments: dict[str, tuple[Array, Array]] = field(default_factory=dict)  # Mean and variance, (G,)
    problems: tuple[Problem, ...] = ()

    @property
    def total(self) -> float:
        return float(self.nobs.sum())
