"""Keeping PyTorch and the boosting libraries from crashing each other on macOS.

There pip's torch brings its own OpenMP runtime, while LightGBM and XGBoost use Homebrew's. With both in a process, the
first threads that either starts can end it. On one thread, neither starts any.
"""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_info

_THREADS = "OMP_NUM_THREADS"


def avoid_clash() -> None:
    """Hold torch and LightGBM to one thread if they clash. Call it after loading a library, and before using it."""
    torch, lightgbm = sys.modules.get("torch"), sys.modules.get("lightgbm")
    if sys.platform != "darwin" or torch is None or (lightgbm is None and "xgboost" not in sys.modules):
        return
    if sum(library["user_api"] == "openmp" for library in threadpool_info()) < 2:  # As with conda, they share one.
        return
    if torch.get_num_threads() > 1:
        torch.set_num_threads(1)
        logging.getLogger("datablame").warning(
            "PyTorch now runs on one thread, since on macOS it can crash beside LightGBM or XGBoost; for full speed, "
            "study networks and boosted trees in separate processes."
        )
    if lightgbm is not None:
        lightgbm.basic._LIB.LGBM_SetMaxThreads(1)  # The only limit that outranks a model's own n_jobs.


@contextmanager
def loading_a_model() -> Iterator[None]:
    """Reading a file may load LightGBM and start its threads in one step, so it is told beforehand to start none."""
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
