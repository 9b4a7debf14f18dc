"""The timing loop of the Python programs. time_lavaan.R follows the same rule."""

import statistics
import time
from collections.abc import Callable
from typing import Any


def timed(job: Callable[[], Any], repeats: int, budget: float) -> tuple[Any, dict[str, float]]:
    """Return the job's answer, and the median seconds of as many warm runs as fit in the budget.

    The first run only warms up, unless it leaves no time for another.
    """
    times: list[float] = []
    while not times or (len(times) <= repeats and sum(times) + times[-1] <= budget):
        answer = None  # Frees the last answer, which is no part of this run's memory.
        start = time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - start)
    return answer, {"seconds": statistics.median(times[1:] or times), "warm_runs": len(times) - 1}
