"""Independent random tasks, such as bootstrap draws, random starts and replicates of a simulation.

They go through joblib, so `with joblib.parallel_config(...)` around a call spreads them over processes or
a Dask cluster. A task's random numbers depend only on the seed and its position, never on the workers.
"""

import sys
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager

import numpy as np
lazy from joblib import Parallel, delayed  # type: ignore[import-untyped]
lazy from tqdm import tqdm

from semkit.arguments import whole_number

_PATIENCE = 1.0  # Seconds before a progress bar appears


def read_seed(seed: int | None) -> int:
    """Return the seed, or a fresh one for None, which the result can report so that it may be repeated."""
    return (
        int(np.random.default_rng().integers(2**63)) if seed is None else whole_number("seed", seed, least=0)
    )


def in_batches(count: int, most: int) -> list[range]:
    """Split 0 to count - 1 into nearly equal runs of at most `most`."""
    number = -(-count // max(most, 1))
    return [range(i * count // number, (i + 1) * count // number) for i in range(number)]


@contextmanager
def progress(total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar, which long work shows on a terminal or in a notebook."""
    hidden = False if "ipykernel" in sys.modules else None  # None hides it unless there is a terminal.
    with tqdm(total=total, unit=unit, delay=_PATIENCE, leave=False, disable=hidden) as bar:
        yield bar.update


def run_tasks[Batch: Sized, Result](
    task: Callable[[Batch, np.random.Generator], Result], batches: Sequence[Batch], seed: int, unit: str
) -> list[Result]:
    """Return task(batch, generator) for each batch, in order. The bar counts the batches' members in `unit`s.

    Ctrl-C cancels the tasks that are left, removes the bar and raises KeyboardInterrupt.
    """
    generators = np.random.default_rng(seed).spawn(len(batches))
    results = []
    with progress(sum(map(len, batches)), unit) as advance, Parallel(return_as="generator") as parallel:
        finished = parallel(delayed(task)(*pair) for pair in zip(batches, generators, strict=True))
        for result, batch in zip(finished, batches, strict=True):
            results.append(result)
            advance(len(batch))
    return results
