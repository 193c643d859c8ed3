"""Sharing NumPy work among the cores, where it has more to it than large matrix products."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_IN_USE, _COUNTING = threading.Lock(), threading.Lock()
_HOLDS: list[tuple[int, Any]] = []


def on_all_cores(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The work takes the place of BLAS's own threads, which would spin against it. `work` cannot report progress."""
    if len(items) < 2 or not _IN_USE.acquire(blocking=False):
        return list(map(work, items))
    try:
        with one_thread() as cores:
            if cores == 1:
                return list(map(work, items))
            with ThreadPoolExecutor(cores) as pool:
                return list(pool.map(work, items))
    finally:
        _IN_USE.release()


@contextmanager
def one_thread() -> Iterator[int]:
    """Hold BLAS to one thread, and tell how many it had.

    For small problems: NumPy, SciPy and PyTorch each have threads that spin after a call, against the others'. The
    limit is the whole process's, so the first to enter sets it and the last to leave lifts it.
    """
    with _COUNTING:
        cores, limit = _HOLDS[0] if _HOLDS else (free_cores(), _blas().limit(limits=1))
        _HOLDS.append((cores, limit))
    try:
        yield cores
    finally:
        with _COUNTING:
            _HOLDS.pop()
            if not _HOLDS:
                limit.restore_original_limits()


def free_cores() -> int:
    """As many as BLAS may use, which is one in a pool's worker and follows the user's own limit."""
    return max((library["num_threads"] for library in _blas().info()), default=1)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")
