"""How a Python program reads a job, times it and answers. timing.R follows the same rule.

Every program is called as `time_NAME JOB.json ANSWER.json`. agreement.py says what an answer holds.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def write_data(data: pd.DataFrame, path: Path) -> None:
    """Store plain arrays, which are exact, quick at a million rows and need nothing but NumPy."""
    text = data.select_dtypes(exclude="number").columns
    np.savez(path, **{name: data[name].to_numpy(str if name in text else None) for name in data})


def read_job() -> tuple[dict, pd.DataFrame]:
    job = json.loads(Path(sys.argv[1]).read_text())
    with np.load(job["npz"]) as columns:
        return job, pd.DataFrame(dict(columns), copy=False)  # A copy would count in the peak of memory.


def timed(
    job: dict, work: Callable[..., Any], prepare: Callable[[], tuple] = tuple
) -> tuple[Any, dict[str, float]]:
    """Return the last result of work(*prepare()), and the median seconds that work() took when warm.

    Runs start until the budget is spent. The first only warms up, unless it spends the whole budget.
    """
    clock = time.process_time if job["cpu"] else time.perf_counter
    times: list[float] = []
    deadline = clock() + job["budget"]
    while not times or (len(times) <= job["repeats"] and clock() < deadline):
        result = given = None  # Frees the last run's memory, which is no part of this one's.
        given = prepare()
        start = clock()
        result = work(*given)
        times.append(clock() - start)
    return result, {"seconds": statistics.median(times[1:] or times), "warm_runs": len(times) - 1}


def row(lhs: str, op: str, rhs: str, est: float, block: int = 1, **error: float) -> dict:
    return {"lhs": lhs, "op": op, "rhs": rhs, "block": block, "est": est, **error}


def class_rows(names: pd.Index, means: np.ndarray, variances: np.ndarray | None = None) -> list[dict]:
    """Name the cells of arrays of shape (classes, variables)."""
    cells = list(np.ndindex(means.shape))
    rows = [row(names[j], "~1", "", means[k, j], k + 1) for k, j in cells]
    if variances is not None:
        rows += [row(names[j], "~~", names[j], variances[k, j], k + 1) for k, j in cells]
    return rows


def write_answer(timing: dict, **parts: Any) -> None:
    Path(sys.argv[2]).write_text(json.dumps(timing | parts))
