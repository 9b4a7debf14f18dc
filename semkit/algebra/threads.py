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

FEW_VARIABLES = 12  # On their moments BLAS uses one thread of its own accord.
MANY_VARIABLES = 120  # With more, threads are worth the risk.

_lock = Lock()
_limit = ExitStack()
_users = 0  # The limit is the whole process's, so the last fit to finish lifts it.


@cache
def _controller() -> Any:
    return ThreadpoolController()


@contextmanager
def threads_for(variables: int, moments_only: bool = False) -> Iterator[None]:
    """`moments_only` says that no product is as long as the rows, so the smallest fits need no limit."""
    global _users
    if variables > MANY_VARIABLES or (moments_only and variables <= FEW_VARIABLES):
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
