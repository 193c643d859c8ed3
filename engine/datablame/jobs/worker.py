"""The process that runs jobs. It loads the engine, waits for requests on standard input, and leaves each
result in the cache. When standard input closes the server has gone, and the worker goes too.
"""

import logging
import os
import pickle
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import cycle
from queue import SimpleQueue

import psutil
from filelock import FileLock, Timeout

from datablame import progress, shelf
from datablame.errors import Error, first_line
from datablame.jobs import status
from datablame.jobs.queue import SLOTS, Call
from datablame.models import skops_files
from datablame.store import memory
from datablame.store.home import jobs_folder
from datablame.study import Study

_REPORT_SECONDS = 0.25


def main() -> None:
    logging.getLogger("datablame").addHandler(logging.NullHandler())
    requests: SimpleQueue[tuple[Call, status.Status]] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    skops_files.library()
    while True:
        outcome = _run(*requests.get())
        memory.release()
        status.write(outcome)


def _run(call: Call, current: status.Status) -> status.Status:
    last = (0.0, "")

    def report(update: progress.Update) -> None:
        nonlocal last
        if time.monotonic() - last[0] > _REPORT_SECONDS or update.stage != last[1]:
            last = (time.monotonic(), update.stage)
            with suppress(OSError):
                status.write(replace(current, state="running", **vars(update)))

    try:
        with _slot(), progress.listening(report):
            progress.expect("Opening the study", None)
            study = Study._of(shelf.load(call.study_id))
            memory.release()
            call.on(study)
    except Error as error:
        return replace(current, state="failed", message=str(error))
    except MemoryError:
        return replace(current, state="failed", message="The work ran out of memory; use fewer rows or another method.")
    except Exception as error:
        traceback.print_exc()
        return replace(
            current, state="failed", message=f"The work failed ({first_line(error)}); the terminal has the details."
        )
    return replace(current, state="done", fraction=1.0)


@contextmanager
def _slot() -> Iterator[None]:
    """Wait for one of the few places to run in."""
    for number in cycle(range(SLOTS)):
        lock = FileLock(jobs_folder() / f"slot-{number}.lock")
        with suppress(Timeout):
            lock.acquire(timeout=0.05)
            break
    try:
        yield
    finally:
        lock.release()


def _listen(requests: SimpleQueue[tuple[Call, status.Status]]) -> None:
    # A private handle, since a child process that is started later must not wait on the lock of `sys.stdin`.
    with suppress(EOFError, pickle.UnpicklingError), os.fdopen(os.dup(sys.stdin.fileno()), "rb") as stream:
        while True:
            requests.put(pickle.load(stream))
    status.kill_tree(psutil.Process())


if __name__ == "__main__":
    main()
