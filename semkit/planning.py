"""Power analysis: by simulation, and from the RMSEA."""

import warnings
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from semkit.algebra.dense import Array
from semkit.algebra.threads import threads_for
from semkit.arguments import number, whole_number
from semkit.data.design import DESIGN_OPTIONS
from semkit.errors import (
    ConvergenceError,
    DataError,
    IdentificationError,
    ModelError,
    OptionError,
    SemkitWarning,
)
from semkit.exploratory.rotated import Rotated
from semkit.families import analyse
from semkit.fit import Fit
from semkit.fitting import ModelLike
from semkit.inference.admissibility import is_proper
from semkit.inference.analysis import Analysis
from semkit.markov.analysis import MarkovAnalysis
from semkit.model import Model
from semkit.options import SUMMARY_DATA, Options, one_of, read_options
from semkit.preparation import job_of
from semkit.results import tables
from semkit.simulation import SimulationOptions, Simulator, Sizes, simulator_of
from semkit.syntax.statements import Syntax
from semkit.tasks import in_batches, read_seed, run_tasks

_IDEAL_ROWS = 200_000
_MOST_ROWS = 10**8


class _Replication(NamedTuple):
    est: Array
    se: Array
    is_proper: bool


@dataclass(frozen=True, slots=True, eq=False)
class _Study:
    simulator: Simulator
    syntax: Syntax
    options: Options
    given: Mapping[str, Any]
    reference: Analysis | None = None  # The fit whose order and signs rotated factors are to have

    def fit(self, frame: pd.DataFrame) -> Analysis:
        with threads_for(frame.shape[1]):
            analysis = analyse(job_of(self.syntax, frame, self.options, self.given))
        if not analysis.solution.converged:
            raise ConvergenceError("The fit did not converge.")
        return analysis if self.reference is None else analysis.aligned_with(self.reference)

    def calibrated(self) -> tuple[_Study, Analysis]:
        """Return the study set to fit every replication alike, and its fit to the population."""
        simulator, study = self.simulator, self
        rows = simulator.ideal(_IDEAL_ROWS // max(len(simulator.labels), 1))
        if rates := simulator.missing_rates:
            # Gaps choose the method, and with it the parameters, for complete rows too.
            gaps = rows.assign(**{name: rows[name].mask(rows.index == i) for i, name in enumerate(rates)})
            study = replace(self, options=replace(self.options, missing=self.fit(gaps).options.missing))
        ideal = study.fit(rows)
        # The fit holds all those rows, so it travels to the workers only if they need it.
        return replace(study, reference=ideal if isinstance(ideal, Rotated) else None), ideal

    def replicate(
        self, sizes: list[int], parameters: int, batch: range, generator: np.random.Generator
    ) -> list[_Replication | str]:
        """Return each replication, or why it failed."""
        results: list[_Replication | str] = []
        for _ in batch:
            frame = self.simulator.draw(sizes, generator)
            try:
                analysis = self.fit(frame)
            except (ConvergenceError, DataError, IdentificationError) as error:
                results.append(str(error))
                continue
            if len(analysis.table.rows) == parameters:
                results.append(_Replication(*analysis.estimates, bool(is_proper(analysis.state))))
            else:
                results.append("A category of an ordinal variable is empty.")
        return results


def power(
    population: ModelLike | Fit,
    n: int | Sequence[Sizes],
    model: ModelLike | None = None,
    *,
    replications: int = 500,
    alpha: float = 0.05,
    seed: int | None = None,
    kind: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Simulate studies from the population, fit the model to each, and report power, bias and coverage.

    `n` lists the sample sizes to try, each as simulate() takes it. `options` are those of simulate() and of
    the fitting function that `kind` names. If the population is a fit, `model` and its options are that
    fit's by default. For the power of a test of fit, see rmsea_power().
    """
    replications = whole_number("replications", replications, least=2)
    seed, designs = read_seed(seed), _as_list(n)
    _require_share("alpha", alpha)
    study = _study(population, model, designs[0], kind, options)
    all_sizes = [study.simulator.sizes(design) for design in designs]
    study, ideal = study.calibrated()
    shown = tables.estimates(ideal, 0.95)
    names = shown[["lhs", "op", "rhs", "label", *ideal.table.labels]]
    reported = tables.reported_positions(ideal.table)
    frames = []
    for i, sizes in enumerate(all_sizes):
        task = partial(study.replicate, sizes, len(ideal.table.rows))
        batches = run_tasks(task, in_batches(replications, 20), seed + (i << 64), "replication")
        fitted = _successes([result for batch in batches for result in batch], sum(sizes))
        est, se, proper = map(np.array, zip(*fitted, strict=True))
        figures = _figures(shown["est"].to_numpy(), est[:, reported], se[:, reported], replications, alpha)
        frame = names.assign(**figures, failed=replications - len(fitted), improper=int((~proper).sum()))
        frame.insert(0, "n", sum(sizes))
        frames.append(frame[shown["se"] != 0])
    return pd.concat(frames, ignore_index=True)


def _successes(results: Sequence[_Replication | str], size: int) -> list[_Replication]:
    """Warn of the replications that failed, or raise ConvergenceError if they leave too few."""
    fitted = [result for result in results if not isinstance(result, str)]
    if faults := [result for result in results if isinstance(result, str)]:
        message = f"With n = {size}, {len(faults)} of {len(results)} replications failed. {faults[0]}"
        if len(fitted) < 2:
            raise ConvergenceError(message)
        warnings.warn(message, SemkitWarning, stacklevel=3)
    return fitted


def _study(
    population: ModelLike | Fit,
    model: ModelLike | None,
    n: Sizes,
    kind: str | None,
    options: Mapping[str, Any],
) -> _Study:
    drawing = {name: value for name, value in options.items() if name in SimulationOptions.__annotations__}
    given = {name: value for name, value in options.items() if name not in drawing}
    simulator = simulator_of(population, n, drawing)
    if model is None:
        if not isinstance(population, Fit):
            raise OptionError("Say which model is to be fitted to the simulated data: pass model=.")
        if isinstance(population._analysis, MarkovAnalysis):
            raise ModelError(
                "power() cannot fit a latent Markov model. Call simulate() and latent_markov() in a loop."
            )
        model, kind = population.model, kind or population.options.kind
        about_its_data = (*DESIGN_OPTIONS, *SUMMARY_DATA, "group_label")
        given = {
            name: value for name, value in population._given.items() if name not in about_its_data
        } | given
    if simulator.labels:
        fitted = population.options.group if isinstance(population, Fit) else drawing.get("group")
        given["group"] = fitted or "group"
    checked = read_options(one_of("cfa", "sem", "growth")("kind", kind or "sem"), given)
    if checked.se == "none":
        raise OptionError("Power and coverage need standard errors. Pass se='standard' or se='robust'.")
    return _Study(simulator, (model if isinstance(model, Model) else Model(model)).syntax, checked, given)


def _figures(true: Array, est: Array, se: Array, replications: int, alpha: float) -> dict[str, Array]:
    """A study that fails, or gives no standard error, detects nothing."""
    critical, usable = special.ndtri(1 - alpha / 2), np.isfinite(est + se)
    count = np.where(usable.any(0), usable.sum(0), np.nan)
    mean = est.sum(0, where=usable) / count
    squares = ((est - mean) ** 2).sum(0, where=usable)
    return {
        "population": true,
        "mean": mean,
        "bias": mean - true,
        "sd": np.sqrt(squares / np.where(count > 1, count - 1, np.nan)),
        "se": se.sum(0, where=usable) / count,
        "coverage": (np.abs(est - true) <= critical * se).sum(0, where=usable) / count,
        "power": (np.abs(est) > critical * se).sum(0, where=usable) / replications,
    }


def rmsea_power(
    df: float,
    n: int | Sequence[int] | None = None,
    *,
    rmsea: float = 0.08,
    null_rmsea: float = 0.05,
    alpha: float = 0.05,
    power: float | None = None,
    groups: int = 1,
) -> pd.DataFrame:
    """The power to reject `null_rmsea` when `rmsea` is true (MacCallum, Browne and Sugawara, 1996).

    `n` counts the rows of all groups. Without it, the result is the least n that reaches `power` (0.8).
    """
    _require_share("alpha", alpha)
    number("df", df, least=1)
    whole_number("groups", groups)
    number("rmsea", rmsea, least=0)
    number("null_rmsea", null_rmsea, least=0)
    if rmsea == null_rmsea:
        raise OptionError("rmsea and null_rmsea are equal, so there is nothing to detect. Change one.")
    if n is not None and power is not None:
        raise OptionError("Pass n to find the power, or power to find n, but not both.")

    def power_at(size: int) -> float:
        per_square = (size - groups) * df / groups  # The noncentrality per squared RMSEA
        critical = special.chndtrix(
            1 - alpha if rmsea > null_rmsea else alpha, df, per_square * null_rmsea**2
        )
        below = float(special.chndtr(critical, df, per_square * rmsea**2))
        return 1 - below if rmsea > null_rmsea else below

    if n is None:
        wanted, most = 0.8 if power is None else power, 2 * groups
        _require_share("power", wanted)
        while not power_at(most) >= wanted:
            if (most := 2 * most) > _MOST_ROWS:
                raise OptionError("rmsea and null_rmsea are too close for any sample to tell them apart.")
        n = bisect_left(range(most), wanted, groups + 1, key=power_at)
    sizes = _as_list(n)
    for size in sizes:
        number("n", size, least=groups + 1)
    about = {"df": df, "null_rmsea": null_rmsea, "rmsea": rmsea, "alpha": alpha}
    return pd.DataFrame({"n": sizes, **about, "power": list(map(power_at, sizes))})


def _as_list(n: Any) -> list[Any]:
    sizes = list(n) if pd.api.types.is_list_like(n) and not isinstance(n, Mapping) else [n]
    if not sizes:
        raise OptionError("n lists no sample size. Give at least one.")
    return sizes


def _require_share(name: str, value: float) -> None:
    if not isinstance(value, float) or not 0 < value < 1:
        raise OptionError(f"{name} must be a probability between 0 and 1, not {value!r}.")
