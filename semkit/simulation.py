"""Data simulated from model text or from a fit."""

from collections.abc import Collection, Hashable, Mapping, Sequence, Sized
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypedDict, TypeIs, Unpack

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array
from semkit.arguments import is_whole, require_known
from semkit.data.design import label_text
from semkit.errors import ConvergenceError, OptionError
from semkit.fit import Fit
from semkit.fitting import ModelLike
from semkit.graph.blocks import block_labels
from semkit.graph.levels import has_levels, slopes_in
from semkit.inference.analysis import Analysis
from semkit.messages import counted, listing, suggestion
from semkit.model import Model
from semkit.options import flag
from semkit.simulating.clusters import MOST_ROWS, read_sizes
from semkit.simulating.fitted import fitted_levels, fitted_population
from semkit.simulating.shapes import cubics
from semkit.simulating.source import Source
from semkit.simulating.stated import stated_levels, stated_population
from semkit.tasks import read_seed
from semkit.twolevel.analysis import LevelAnalysis

type Sizes = int | Sequence[int] | Mapping[Any, int]


class SimulationOptions(TypedDict, total=False):
    """What simulate() and power() take besides the model. A mapping gives some variables their own value."""

    skewness: float | Mapping[str, float]
    kurtosis: float | Mapping[str, float]  # In excess of the normal distribution's
    missing_rate: float | Mapping[str, float]  # The chance that a value is deleted
    standardized: bool  # For text: unstated residual variances make the total variances 1.
    group: str  # For text: the name of the groups' column
    cluster: str  # For text with level: blocks: the name of the clusters' column
    cluster_size: int | Sequence[int]  # With level: blocks: rows in a cluster, or sizes to take in turn


@dataclass(frozen=True, slots=True, eq=False)
class Simulator:
    """A population, with the shapes and the gaps that its rows are to have."""

    source: Source
    cubics: Array | None
    missing_rates: dict[str, float]

    def sizes(self, n: Sizes) -> list[int]:
        """Return each group's number of rows."""
        groups = max(len(labels := self.source.labels), 1)
        if isinstance(n, Mapping):
            given, wanted = {label_text(k): v for k, v in n.items()}, list(map(label_text, labels))
            if given.keys() != set(wanted):
                raise OptionError(
                    f"n names {listing(given)}, but the groups are {listing(wanted) or 'none'}."
                )
            n = [given[label] for label in wanted]
        sizes: list[Any] = list(n) if _is_by_group(n) else [n] * groups
        if not all(is_whole(size) and 0 < size <= MOST_ROWS for size in sizes):
            raise OptionError(
                f"n must be a whole number of rows from 1 to {MOST_ROWS:,}, or one for each group, not {n!r}."
            )
        if len(sizes) != groups:
            raise OptionError(f"n gives {counted(len(sizes), 'size')} for {counted(groups, 'group')}.")
        return list(map(int, sizes))

    def draw(self, sizes: Sequence[int], generator: np.random.Generator) -> pd.DataFrame:
        frame = self.source.draw(sizes, generator, self.cubics)
        for name, rate in self.missing_rates.items():
            frame[name] = frame[name].mask(self.source.gaps(frame, name, rate, generator))
        return frame

    def ideal(self, size: int, transformed: Collection[str] = ()) -> pd.DataFrame:
        """Return complete rows that are as like the population as can be.

        Shapes change no covariance until a drawn variable is `transformed`, by the population or by the model
        that is to be fitted. Then the rows are simply drawn.
        """
        source, sizes, generator = self.source, self.sizes(size), np.random.default_rng(0)
        if self.cubics is not None and source.transformed.union(transformed) - source.fixed:
            return source.draw(sizes, generator, self.cubics)
        return source.ideal(sizes, generator)


def simulate(
    model: ModelLike | Fit, n: Sizes, seed: int | None = None, **options: Unpack[SimulationOptions]
) -> pd.DataFrame:
    """Draw rows from model text that gives its parameters values, or from a fit.

    `n` is the number of rows in each group, a list of them, or a mapping from the groups' labels.
    With level: blocks, `cluster_size` divides those rows into clusters; a fit has its own sizes.
    A variable with thresholds comes as an ordered Categorical. See SimulationOptions for the options.
    """
    simulator = simulator_of(model, n, options)
    return simulator.draw(simulator.sizes(n), np.random.default_rng(read_seed(seed)))


def simulator_of(model: ModelLike | Fit, n: Sizes, options: Mapping[str, Any]) -> Simulator:
    require_known(options, SimulationOptions.__annotations__, "A simulation")
    source = _of_fit(model._analysis, options) if isinstance(model, Fit) else _of_text(model, n, options)
    skewness, kurtosis = (_by_variable(x, options, source, source.fixed) for x in ("skewness", "kurtosis"))
    if fixed := [name for name in skewness | kurtosis if name in source.fixed]:
        raise OptionError(
            f"Fixed covariates keep their fitted values, so {listing(fixed)} can take no skewness or "
            "kurtosis. Name only the other variables, or fit with fixed_x=False."
        )
    rates = _by_variable("missing_rate", options, source, source.needed)
    if not all(0 <= rate < 1 for rate in rates.values()):
        raise OptionError("missing_rate is the chance that a value is deleted: at least 0, and below 1.")
    shape = [np.array([given.get(name, 0.0) for name in source.variables]) for given in (skewness, kurtosis)]
    if np.any(shape) and not source.takes_shapes:
        raise OptionError("This kind of fit sets its variables' distributions. Remove skewness and kurtosis.")
    return Simulator(source, cubics(source.variables, *shape) if np.any(shape) else None, rates)


def _of_fit(analysis: Analysis, options: Mapping[str, Any]) -> Source:
    for name in options.keys() & {"standardized", "group", "cluster"}:
        raise OptionError(f"{name}= applies to model text; a fit has its own values and columns. Remove it.")
    if not analysis.solution.converged:
        raise ConvergenceError("The fit did not converge, so it has no estimates to simulate from.")
    if isinstance(analysis, LevelAnalysis):
        return fitted_levels(
            analysis, read_sizes(options["cluster_size"]) if "cluster_size" in options else None
        )
    _refuse_clusters(options)
    return fitted_population(analysis)


def _of_text(model: ModelLike, n: Sizes, options: Mapping[str, Any]) -> Source:
    syntax = (model if isinstance(model, Model) else Model(model)).syntax
    groups = len(n) if _is_by_group(n) else max(len(statement.settings) for statement in syntax.statements)
    labels: Sequence[Hashable] = block_labels(syntax) or range(1, groups + 1)
    labels = list(n) if isinstance(n, Mapping) else labels if len(labels) > 1 else ()
    if "group" in options and not (labels and isinstance(options["group"], str)):
        raise OptionError(
            "group= takes a name for the groups' column, and needs groups: use c() or sizes in n."
        )
    column, standardized = (
        options.get("group", "group"),
        flag("standardized", options.get("standardized", False)),
    )
    if not (has_levels(syntax) or slopes_in(syntax)):
        _refuse_clusters(options)
        return stated_population(syntax, labels, column, standardized)
    if "cluster_size" not in options:
        raise OptionError("The model has level: blocks. Say how many rows a cluster has: pass cluster_size=.")
    if not isinstance(cluster := options.get("cluster", "cluster"), str):
        raise OptionError(f"cluster= takes a name for the clusters' column, not {cluster!r}.")
    return stated_levels(syntax, labels, column, standardized, cluster, read_sizes(options["cluster_size"]))


def _is_by_group(n: object) -> TypeIs[Collection[Any]]:
    """Neither a string nor an array without axes is."""
    return isinstance(n, Sized) and pd.api.types.is_list_like(n)


def _refuse_clusters(options: Mapping[str, Any]) -> None:
    for name in sorted(options.keys() & {"cluster", "cluster_size"}):
        raise OptionError(
            f"{name}= needs a population with level: blocks, and this one's rows are independent. Remove it."
        )


def _by_variable(
    option: str, options: Mapping[str, Any], source: Source, spared: Collection[str]
) -> dict[str, float]:
    """Return the values that are not zero. A single value is for all variables but those spared."""
    value, variables = options.get(option, 0.0), source.shown
    given = value if isinstance(value, Mapping) else {name: value for name in variables if name not in spared}
    for name, number in given.items():
        if name in source.needed and name not in source.variables:
            raise OptionError(
                f"{option} names {name!r}, which data() reads, so it keeps its fitted values. Remove it "
                f"from {option}."
            )
        if name not in variables:
            advice = suggestion(str(name), variables, f"Its variables are {listing(variables)}.")
            raise OptionError(f"{option} names {name!r}, which the model does not observe. {advice}")
        if not isinstance(number, Real) or not np.isfinite(float(number)):
            raise OptionError(
                f"{option} takes a number, or a mapping from variables to numbers, not {number!r}."
            )
    return {name: float(number) for name, number in given.items() if number}
