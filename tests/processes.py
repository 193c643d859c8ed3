"""For tests that start and stop processes."""

import signal
import time
from contextlib import suppress

import psutil


def survivors(processes):
    """Those that still run after a while. A container may have nothing that reaps the ended ones."""

    def runs(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 30
    while any(map(runs, processes)) and time.monotonic() < deadline:
        time.sleep(0.1)
    return list(filter(runs, processes))


def hear_ctrl_c():
    """A process ignores it if the tests were started in the background."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
