"""Power analysis: by simulation, and from the RMSEA."""

import warnings
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from semkit.algebra.dense import Array
from semkit.arguments import number, whole_number
from semkit.errors import ConvergenceError, OptionError, SemkitWarning
from semkit.fit import Fit
from semkit.fitting import ModelLike
from semkit.results import tables
from semkit.simulation import Sizes
from semkit.studies import Replication, study_of, with_truth
from semkit.tasks import in_batches, read_seed, run_tasks

_IDEAL_ROWS = 200_000
_MOST_ROWS = 10**8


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
    study = study_of(population, model, designs[0], kind, options)
    all_sizes = [study.simulator.sizes(design) for design in designs]
    study, truth = with_truth(study, population, _IDEAL_ROWS)
    shown = tables.estimates(truth, 0.95)
    names = shown[["lhs", "op", "rhs", "label", *truth.table.labels]]
    reported = tables.reported_positions(truth.table)
    frames = []
    for i, sizes in enumerate(all_sizes):
        task = partial(study.replicate, sizes, len(truth.table.rows))
        batches = run_tasks(task, in_batches(replications, 20), seed + (i << 64), "replication")
        fitted = _successes([result for batch in batches for result in batch], sum(sizes))
        est, se, proper = map(np.array, zip(*fitted, strict=True))
        figures = _figures(shown["est"].to_numpy(), est[:, reported], se[:, reported], replications, alpha)
        frame = names.assign(**figures, failed=replications - len(fitted), improper=int((~proper).sum()))
        frame.insert(0, "n", sum(sizes))
        frames.append(frame[shown["se"] != 0])
    return pd.concat(frames, ignore_index=True)


def _successes(results: Sequence[Replication | str], size: int) -> list[Replication]:
    """Warn of the replications that failed, or raise ConvergenceError if they leave too few."""
    fitted = [result for result in results if not isinstance(result, str)]
    if faults := [result for result in results if isinstance(result, str)]:
        message = f"With n = {size}, {len(faults)} of {len(results)} replications failed. {faults[0]}"
        if len(fitted) < 2:
            raise ConvergenceError(message)
        warnings.warn(message, SemkitWarning, stacklevel=3)
    return fitted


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
