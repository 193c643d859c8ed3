"""Where independent work runs."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from typing import Protocol, TypeVar

import joblib
import psutil

from datablame.errors import OptionError, UnavailableError
from datablame.parallel.cluster import Cluster

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pool(Protocol):
    def workers(self) -> int: ...

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], seconds: float
    ) -> Generator[Result, None, None]:
        """Results in the items' order. `seconds` is the whole cost on one core. Closing it drops the rest.

        Workers receive `work` through cloudpickle, so it may hold functions that were defined in a notebook.
        """


def choose(scheduler: object) -> Pool:
    """`scheduler` is a Dask client or its scheduler's address."""
    scheduler = scheduler or os.environ.get("DATABLAME_SCHEDULER")
    return Cluster(scheduler) if scheduler else Local()


# Mapping a function over this machine's cores.


_WORTH_STARTING_SECONDS = 10.0
"""Each process takes seconds to import the engine, so shorter work stays in this one."""


class Local:
    def workers(self) -> int:
        setting = os.environ.get("DATABLAME_WORKERS")
        if setting is not None and not (setting.isdigit() and int(setting) > 0):
            raise OptionError(f"DATABLAME_WORKERS is {setting!r}; set it to a whole number from 1 up.")
        return int(setting or joblib.cpu_count())

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], seconds: float
    ) -> Generator[Result, None, None]:
        if self.workers() == 1 or len(items) < 2 or seconds < _WORTH_STARTING_SECONDS:
            yield from map(work, items)
            return
        pool = joblib.Parallel(
            n_jobs=self.workers(),
            backend="loky",
            return_as="generator",
            batch_size=1,
            initializer=_exit_with_parent,
            initargs=(os.getpid(),),
        )
        results = pool(joblib.delayed(work)(item) for item in items)
        try:
            for result in results:  # noqa: UP028 (`yield from` would close it outside the filter below)
                yield result
        except BrokenExecutor as error:
            raise UnavailableError(
                "A process that was retraining stopped unexpectedly, perhaps for lack of memory; ask again to resume, "
                "or set DATABLAME_WORKERS=1."
            ) from error
        finally:
            with warnings.catch_warnings(action="ignore"):  # joblib remarks on work that is dropped.
                results.close()


def _exit_with_parent(parent: int) -> None:
    """End this worker when its parent ends, since a parent that is killed cannot do it."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):  # On Windows, `os.getppid` keeps naming a parent that has ended.
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
