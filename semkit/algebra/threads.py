"""BLAS threads only where they pay.

Threads spin while they wait for each other. On matrices of moderate size they gain little, and as soon as
another program wants a core they make a fit ten times slower or worse.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

lazy from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

# With fewer variables BLAS uses one thread of its own accord; with more, threads are worth the risk.
MODERATE = range(13, 121)

_lock = Lock()
_limit = ExitStack()
_users = 0  # The limit is the whole process's, so the last fit to finish lifts it.


@cache
def _controller() -> Any:
    return ThreadpoolController()


@contextmanager
def threads_for(variables: int) -> Iterator[None]:
    global _users
    if variables not in MODERATE:
        yield
        return
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
