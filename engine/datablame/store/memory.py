"""Handing freed memory back to the system, which a process that lives long has to ask for."""

import ctypes
import gc
import sys

import pyarrow


def release() -> None:
    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)) is not None:
        trim(0)
