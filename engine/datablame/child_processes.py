"""Python processes that end with the one that started them, since a parent that is killed cannot end them."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import IO

_NEW_PROCESS_GROUP = 0x200
"""Windows' own flag for what `start_new_session` does elsewhere."""


def start(arguments: Sequence[str], environment: Mapping[str, str], *, quiet: bool = False) -> subprocess.Popen[bytes]:
    """Its standard input is a pipe from this process. Ctrl-C here, or interrupting a notebook, does not reach it."""
    return subprocess.Popen(
        [sys.executable, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL if quiet else None,
        env=environment,
        start_new_session=True,
        creationflags=_NEW_PROCESS_GROUP if sys.platform == "win32" else 0,
    )


def pipe_from_parent() -> IO[bytes]:
    """In the child, the pipe, which closes when the parent ends. Standard input is left empty.

    On Windows, loading SciPy or starting a process inspects standard input, and hangs while a thread is reading it.
    """
    pipe = os.fdopen(os.dup(0), "rb")
    empty = os.open(os.devnull, os.O_RDONLY)
    os.dup2(empty, 0)
    os.close(empty)
    return pipe
