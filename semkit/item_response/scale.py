"""The categorical items of one group as functions of its traits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index, correlation
from semkit.errors import ModelError, OptionError
from semkit.inference.analysis import Analysis
from semkit.marginal.families import Family
from semkit.marginal.likelihood.linked import LinkedAt
from semkit.marginal.likelihood.plan import Linked
from semkit.marginal.likelihood.reduced import Reduced
from semkit.marginal.likelihood.rules import basis_at
from semkit.marginal.likelihood.sweep import Stratum
from semkit.marginal.solving.search import MarginalSolution
from semkit.messages import listing, suggestion
from semkit.syntax.statements import Key


def by_category(term: Linked, flat: Array, axes: Array) -> LinkedAt:
    """Evaluate every category of a term's items at Q values (d, Q) of the axes. Arrays are (1, J, Q, K)."""
    basis = basis_at(term.basis, np.empty(0), dict(enumerate(axes[:, None, :, None])), axes.shape[1])
    with np.errstate(divide="ignore"):  # A wrong answer is never a lucky guess: log 0.
        return LinkedAt.every_category(term, flat, basis)


def marginal_solution(analysis: Analysis, results: str) -> MarginalSolution:
    """Return the solution if it has categorical items, or else refuse results, named in the plural."""
    if not isinstance(analysis.solution, MarginalSolution) or not analysis.sample.categories:
        raise ModelError(f"{results} need categorical items under a link. Fit with irt() or estimator='MML'.")
    return analysis.solution


def require_one_population(analysis: Analysis, results: str) -> None:
    if marginal_solution(analysis, results).objective.classes > 1:
        raise ModelError(
            f"{results} are not available for mixtures. Compare models by their information criteria."
        )


class Item(NamedTuple):
    name: str
    family: Family
    lines: Array  # (L, 1 + T): each line's constant, and its slopes on the traits
    shapes: Array

    def _at(self, traits: Array) -> LinkedAt:
        flat, none = np.concatenate([self.lines.ravel(), self.shapes]), np.empty(0, np.intp)
        basis = ((), *((t,) for t in range(len(traits))))
        term = Linked(
            self.family, (self.name,), basis, len(self.lines), np.arange(len(flat))[None], none, none
        )
        return by_category(term, flat[None], traits)

    def probabilities(self, traits: Array) -> Array:
        """Return (Q, K) at the traits' values (T, Q)."""
        return np.asarray(np.exp(self._at(traits).density.log[0, 0]))

    def information(self, traits: Array) -> Array:
        """Return Fisher's information about the traits, (Q, T, T)."""
        density = self._at(traits).density
        scores = np.stack(density.first[: len(self.lines)], -1)[0, 0] @ self.lines[:, 1:]
        return np.asarray(scores.mT @ (np.exp(density.log[0, 0, ..., None]) * scores))

    @property
    def slopes(self) -> Array:
        """(T,), the range of the slopes over its categories."""
        return np.asarray(np.ptp(np.vstack([0 * self.lines[0], self.lines]), axis=0)[1:])


@dataclass(frozen=True, eq=False)
class Scale:
    """One block of a fit. Observed predictors of an item are taken at 0."""

    analysis: Analysis
    solution: MarginalSolution
    block: int

    @classmethod
    def of(cls, analysis: Analysis, block: int, results: str) -> Scale:
        scale = cls(analysis, marginal_solution(analysis, results), block)
        if not scale.traits:
            raise ModelError(
                f"{results} need a latent variable that categorical items measure. For regressions, see "
                "estimates() and ratios()."
            )
        return scale

    @cached_property
    def _stratum(self) -> tuple[Stratum, Reduced]:
        pairs = zip(self.solution.objective.strata, self.solution.point.reduced, strict=True)
        return next(pair for pair in pairs if pair[0].blocks.start <= self.block < pair[0].blocks.stop)

    @cached_property
    def families(self) -> dict[str, Family]:
        linked, sample = self._stratum[0].plan.variables.linked, self.analysis.sample
        return {name: linked[name] for name in sample.variables if name in sample.categories}

    @cached_property
    def values(self) -> dict[Key, float]:
        """The block's parameters."""
        table, values = self.analysis.table, self.analysis.state.values.ravel()
        cells = self.solution.structure.map.cells
        return {row.key: values[cells[i]] for i, row in enumerate(table.rows) if row.block == self.block}

    def slope_key(self, variable: str, trait: str) -> Key:
        """A slope is written as a loading, or else as a regression."""
        return key if (key := (variable, "~", trait)) in self.values else (trait, "=~", variable)

    @cached_property
    def traits(self) -> list[str]:
        """The latent variables that items depend on directly."""
        variables = [line.variable for name, family in self.families.items() for line in family.lines(name)]
        latent = self.analysis.table.roles[self.block].latent
        return [f for f in latent if any(self.slope_key(y, f) in self.values for y in variables)]

    @cached_property
    def items(self) -> dict[str, Item]:
        shapes = {name: [self.values[key] for key in f.shapes(name)] for name, f in self.families.items()}
        return {
            name: Item(name, family, np.array(list(self._lines(name))), np.array(shapes[name]))
            for name, family in self.families.items()
        }

    def _lines(self, name: str) -> Iterator[Array]:
        for variable, weight, less in self.families[name].lines(name):
            keys = [(variable, "~1", ""), *(self.slope_key(variable, trait) for trait in self.traits)]
            line = weight * np.array([self.values.get(key, 0.0) for key in keys])
            line[0] -= sum(self.values[key] for key in less)
            yield line

    def named(self, items: Iterable[str], option: str) -> list[str]:
        """Return the items that an option names, each once."""
        names = list(dict.fromkeys(map(str, [items] if isinstance(items, str) else items)))
        if not names:
            raise OptionError(f"{option}= is empty. Name at least one item, or leave it out.")
        for name in (name for name in names if name not in self.families):
            advice = suggestion(name, self.families, f"The items are {listing(self.families)}.")
            raise OptionError(f"{option}= names {name!r}, which is no categorical item of the fit. {advice}")
        return names

    def rows_of(self, name: str) -> list[int]:
        """The table's rows, in all blocks, of an item's slopes, intercepts and shapes."""
        variables = {line.variable for line in self.families[name].lines(name)}
        rows = enumerate(self.analysis.table.rows)
        return [i for i, row in rows if (row.rhs if row.op == "=~" else row.lhs) in variables]

    @cached_property
    def distribution(self) -> tuple[Array, Array]:
        """The traits' means (T,) and covariance (T, T), over the sample's covariates."""
        if products := self.analysis.table.roles[self.block].latent_products:
            raise ModelError(
                f"This result needs normal traits, but the model has the product {products[0]}. Fit the "
                "measurement model alone."
            )
        (stratum, reduced), sample = self._stratum, self.analysis.sample
        nodes: Index = np.array([self.solution.structure.layout.structural.index(f) for f in self.traits])
        own = self.block - stratum.blocks.start
        on_basis, left = (x[own % len(x)] for x in (reduced.structural, reduced.unexplained))
        inputs = [sample.variables.index(name) for name in stratum.plan.variables.inputs]
        by_input, by_axis = np.split(on_basis[nodes, 1:], [len(inputs)], axis=1)
        explained = by_input @ correlation(sample.cov[stratum.group][np.ix_(inputs, inputs)]) @ by_input.T
        return on_basis[nodes, 0], explained + by_axis @ by_axis.T + left[np.ix_(nodes, nodes)]
