"""Timing two things side by side, each with an empty cache."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median of some runs, after one that warms the process."""
    return statistics.median([cold(work) for _ in range(repeats + 1)][1:])


def cold(work: Callable[[], object]) -> float:
    with tempfile.TemporaryDirectory() as os.environ["DATABLAME_HOME"]:
        return once(work)


def once(work: Callable[[], object]) -> float:
    """With PROCESSOR_TIME=1 the seconds are the processor's, for a machine that is busy."""
    clock = time.process_time if os.environ.get("PROCESSOR_TIME") else time.perf_counter
    start = clock()
    work()
    return clock() - start


@contextmanager
def on_one_core() -> Iterator[None]:
    """In processor seconds, and so in one process, since another's would not be counted."""
    os.environ.update(PROCESSOR_TIME="1", LOKY_MAX_CPU_COUNT="1")
    with threadpool_limits(1):
        yield
