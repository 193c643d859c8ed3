"""Timing two things side by side, each with an empty cache."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median of some runs, after one that warms the process."""
    times = []
    for _ in range(repeats + 1):
        with tempfile.TemporaryDirectory() as home:
            os.environ["DATABLAME_HOME"] = home
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
