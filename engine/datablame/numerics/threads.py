"""Sharing NumPy work among the cores, where it has more to it than large matrix products."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_IN_USE = threading.Lock()


def on_all_cores(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The work takes the place of BLAS's own threads, which would spin against it. `work` cannot report progress."""
    if len(items) < 2 or not _IN_USE.acquire(blocking=False):
        return list(map(work, items))
    try:
        cores = max((library["num_threads"] for library in _blas().info()), default=1)
        if cores == 1:
            return list(map(work, items))
        with one_thread(), ThreadPoolExecutor(cores) as pool:
            return list(pool.map(work, items))
    finally:
        _IN_USE.release()


def one_thread() -> AbstractContextManager[Any]:
    """For small problems. NumPy, SciPy and PyTorch each have threads that spin after a call, against the others'."""
    limit: AbstractContextManager[Any] = _blas().limit(limits=1)
    return limit


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")
