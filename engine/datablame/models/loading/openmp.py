"""Keeping PyTorch and the boosting libraries from crashing each other on macOS.

There pip's torch brings its own OpenMP runtime, while they use Homebrew's. With both in a process, the
first threads that either starts can end it. On one thread, neither starts any.
"""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_info

from datablame.models.boosters.registry import LIBRARIES

_THREADS = "OMP_NUM_THREADS"


def avoid_clash() -> None:
    """Hold torch and the boosters to one thread if they clash. Call it between loading a library and using it."""
    torch = sys.modules.get("torch")
    loaded = [library for package, library in LIBRARIES.items() if library.uses_openmp and package in sys.modules]
    if sys.platform != "darwin" or torch is None or not loaded:
        return
    if sum(library["user_api"] == "openmp" for library in threadpool_info()) < 2:  # As with conda, they share one.
        return
    if torch.get_num_threads() > 1:
        torch.set_num_threads(1)
        logging.getLogger("datablame").warning(
            f"PyTorch now runs on one thread, since on macOS it can crash beside {loaded[0].package}; for full speed, "
            "study networks and boosted trees in separate processes."
        )
    for library in loaded:
        library.use_one_thread()


@contextmanager
def loading_a_model() -> Iterator[None]:
    """Reading a file may load a library and start its threads in one step, so it is told beforehand to start none."""
    avoid_clash()
    needs_limit = sys.platform == "darwin" and "torch" in sys.modules and _THREADS not in os.environ
    if needs_limit:
        os.environ[_THREADS] = "1"
    try:
        yield
    finally:
        if needs_limit:
            os.environ.pop(_THREADS, None)
        avoid_clash()
