"""How much memory a job may take, and handing freed memory back, which a process that lives long has to ask for."""

import ctypes
import gc
import sys

import numpy as np
import psutil
import pyarrow

from datablame.store.folders import limit_in_bytes


def job_limit() -> float:
    return limit_in_bytes("DATABLAME_JOB_MB", 0.7e-6 * psutil.virtual_memory().total)


def keep_between_batches() -> None:
    """glibc returns freed memory beyond twice the largest block that it has seen freed, which counts up to 32 MB.

    Once it has seen one, a batch reuses the pages of the last, where fetching them anew can take a third of its time.
    """
    np.empty(32_000_000, np.uint8)


def release() -> None:
    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)) is not None:
        trim(0)
