"""How much memory a job may take, and handing freed memory back, which a process that lives long has to ask for."""

import ctypes
import gc
import os
import sys

import psutil
import pyarrow

from datablame.store.folders import limit_in_bytes

_C_LIBRARY = ctypes.CDLL(None) if sys.platform == "linux" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
"""As in glibc's malloc.h."""


def job_limit() -> float:
    return limit_in_bytes("DATABLAME_JOB_MB", 0.7e-6 * psutil.virtual_memory().total)


def keep_between_batches() -> None:
    """Have a batch reuse the pages of the last, where fetching them anew can take a third of its time.

    glibc then serves blocks of up to 32 MB, its limit, from the heap, and keeps two batches' worth of that when freed.
    This holds for the whole process, so the user's own setting goes first.
    """
    is_set = {"MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "GLIBC_TUNABLES"} & os.environ.keys()
    if not is_set and (set_option := getattr(_C_LIBRARY, "mallopt", None)) is not None:
        set_option(_M_MMAP_THRESHOLD, 32 * 2**20)
        set_option(_M_TRIM_THRESHOLD, 256 * 2**20)


def release() -> None:
    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    if (trim := getattr(_C_LIBRARY, "malloc_trim", None)) is not None:
        trim(0)
