"""Data simulated from model text or from a fit."""

from collections.abc import Hashable, Mapping, Sequence, Sized
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array
from semkit.arguments import is_whole, require_known
from semkit.data.design import label_text
from semkit.errors import ConvergenceError, OptionError
from semkit.fit import Fit
from semkit.fitting import ModelLike
from semkit.graph.blocks import block_labels
from semkit.inference.analysis import Analysis
from semkit.inference.moments import MomentAnalysis
from semkit.messages import counted, listing, suggestion
from semkit.model import Model
from semkit.options import flag
from semkit.simulating.population import Population
from semkit.simulating.shapes import cubics
from semkit.simulating.sources import fitted_population, stated_population
from semkit.tasks import read_seed

type Sizes = int | Sequence[int] | Mapping[Any, int]


class SimulationOptions(TypedDict, total=False):
    """What simulate() and power() take besides the model. A mapping gives some variables their own value."""

    skewness: float | Mapping[str, float]
    kurtosis: float | Mapping[str, float]  # In excess of the normal distribution's
    missing_rate: float | Mapping[str, float]  # The chance that a value is deleted
    standardized: bool  # For text: unstated residual variances make the total variances 1.
    group: str  # For text: the name of the groups' column


@dataclass(frozen=True, slots=True, eq=False)
class Simulator:
    """A population of moments, or the fit of a family that draws its own rows."""

    source: Population | Analysis
    labels: Sequence[Hashable]
    cubics: Array | None
    missing_rates: dict[str, float]

    def sizes(self, n: Sizes) -> list[int]:
        """Return each group's number of rows."""
        groups = max(len(self.labels), 1)
        if isinstance(n, Mapping):
            given, wanted = {label_text(k): v for k, v in n.items()}, list(map(label_text, self.labels))
            if given.keys() != set(wanted):
                raise OptionError(
                    f"n names {listing(given)}, but the groups are {listing(wanted) or 'none'}."
                )
            n = [given[label] for label in wanted]
        sizes: list[Any] = list(n) if isinstance(n, Sized) else [n] * groups
        if not all(is_whole(size) and size > 0 for size in sizes):
            raise OptionError(f"n must be a whole number of rows, or one for each group, not {n!r}.")
        if len(sizes) != groups:
            raise OptionError(f"n gives {counted(len(sizes), 'size')} for {counted(groups, 'group')}.")
        return list(map(int, sizes))

    def draw(self, sizes: Sequence[int], generator: np.random.Generator) -> pd.DataFrame:
        if isinstance(self.source, Population):
            frame = self.source.draw(sizes, generator, self.cubics)
        else:
            frame = self.source.simulate(sizes, generator)
        for name, rate in self.missing_rates.items():
            frame[name] = frame[name].mask(generator.random(len(frame)) < rate)
        return frame

    def ideal(self, size: int) -> pd.DataFrame:
        """Return complete, normal rows that are as like the population as can be."""
        sizes, generator = self.sizes(size), np.random.default_rng(0)
        if isinstance(self.source, Population):
            return self.source.draw(sizes, generator, exact=True)
        return self.source.simulate(sizes, generator)


def simulate(
    model: ModelLike | Fit, n: Sizes, seed: int | None = None, **options: Unpack[SimulationOptions]
) -> pd.DataFrame:
    """Draw rows from model text that gives its parameters values, or from a fit.

    `n` is the number of rows in each group, a list of them, or a mapping from the groups' labels.
    A variable with thresholds comes as an ordered Categorical. See SimulationOptions for the options.
    """
    simulator = simulator_of(model, n, options)
    return simulator.draw(simulator.sizes(n), np.random.default_rng(read_seed(seed)))


def simulator_of(model: ModelLike | Fit, n: Sizes, options: Mapping[str, Any]) -> Simulator:
    require_known(options, SimulationOptions.__annotations__, "A simulation")
    source = _of_fit(model._analysis, options) if isinstance(model, Fit) else _of_text(model, n, options)
    if isinstance(source, Population):
        variables, labels = source.variables, source.labels
        shown = [name for name in variables if any(name in group.present for group in source.groups)]
    else:
        variables, labels = source.sample.variables, source.sample.groups
        shown = [
            name for name in variables if all(name not in roles.products for roles in source.table.roles)
        ]
    skewness, kurtosis, rates = (
        _by_variable(name, options.get(name, 0.0), shown) for name in ("skewness", "kurtosis", "missing_rate")
    )
    if not all(0 <= rate < 1 for rate in rates.values()):
        raise OptionError("missing_rate is the chance that a value is deleted: at least 0, and below 1.")
    shape = [np.array([given.get(name, 0.0) for name in variables]) for given in (skewness, kurtosis)]
    if np.any(shape) and not isinstance(source, Population):
        raise OptionError("This kind of fit sets its variables' distributions. Remove skewness and kurtosis.")
    return Simulator(source, labels, cubics(variables, *shape) if np.any(shape) else None, rates)


def _of_fit(analysis: Analysis, options: Mapping[str, Any]) -> Population | Analysis:
    for name in options.keys() & {"standardized", "group"}:
        raise OptionError(f"{name}= applies to model text; a fit has its own values and groups. Remove it.")
    if not analysis.solution.converged:
        raise ConvergenceError("The fit did not converge, so it has no estimates to simulate from.")
    return fitted_population(analysis) if isinstance(analysis, MomentAnalysis) else analysis


def _of_text(model: ModelLike, n: Sizes, options: Mapping[str, Any]) -> Population:
    syntax = (model if isinstance(model, Model) else Model(model)).syntax
    groups = (
        len(n) if isinstance(n, Sized) else max(len(statement.settings) for statement in syntax.statements)
    )
    labels: Sequence[Hashable] = block_labels(syntax) or range(1, groups + 1)
    labels = list(n) if isinstance(n, Mapping) else labels if len(labels) > 1 else ()
    if "group" in options and not (labels and isinstance(options["group"], str)):
        raise OptionError(
            "group= takes a name for the groups' column, and needs groups: use c() or sizes in n."
        )
    standardized = flag("standardized", options.get("standardized", False))
    return stated_population(syntax, labels, options.get("group", "group"), standardized)


def _by_variable(option: str, value: Any, variables: Sequence[str]) -> dict[str, float]:
    """Return the values that are not zero."""
    given = value if isinstance(value, Mapping) else dict.fromkeys(variables, value)
    for name, number in given.items():
        if name not in variables:
            advice = suggestion(str(name), variables, f"Its variables are {listing(variables)}.")
            raise OptionError(f"{option} names {name!r}, which the model does not observe. {advice}")
        if not isinstance(number, Real) or not np.isfinite(float(number)):
            raise OptionError(
                f"{option} takes a number, or a mapping from variables to numbers, not {number!r}."
            )
    return {name: float(number) for name, number in given.items() if number}
