"""The process that runs jobs. It loads the engine, and waits for messages on standard input. When that closes the
server has gone, and the worker goes too.
"""

import gc
import logging
import pickle
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import IO

import psutil

from datablame import child_processes, progress
from datablame.errors import Error, first_line
from datablame.jobs import status
from datablame.jobs.tasks import DryRun, StudyTask
from datablame.models.loading import skops_files
from datablame.store import process_memory

Message = tuple[bytes, status.Status, float | None]
"""A pickled task, its status, and a cap on its memory below the usual one."""

_REPORT_SECONDS = 0.25
"""Each report writes a file, and a page looks every 0.4 seconds."""
_NO_MEMORY = "The work ran out of memory; use fewer rows or another method."


def main() -> None:
    logging.getLogger("datablame").addHandler(logging.NullHandler())
    with suppress(OSError):  # If Linux has to end a process for lack of memory, it should not be the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    messages: SimpleQueue[Message] = SimpleQueue()
    threading.Thread(target=_listen, args=(child_processes.pipe_from_parent(), messages), daemon=True).start()
    skops_files.library()
    gc.freeze()
    gc.enable()
    while True:
        outcome = _run(*messages.get())
        process_memory.release()
        status.write(outcome)


def _run(task: bytes, current: status.Status, max_bytes: float | None) -> status.Status:
    last_time = 0.0
    last_stage = ""

    def report(update: progress.Update) -> None:
        nonlocal last_time, last_stage
        if time.monotonic() - last_time > _REPORT_SECONDS or update.stage != last_stage:
            last_time = time.monotonic()
            last_stage = update.stage
            with suppress(OSError):
                status.write(replace(current, **vars(update)))

    try:
        with _capped(current, min(process_memory.job_limit(), max_bytes or float("inf"))), progress.listening(report):
            loaded: StudyTask | DryRun = pickle.loads(task)
            loaded.run()
    except Error as error:
        return current.failed(error)
    except MemoryError:
        return current.failed(_NO_MEMORY)
    except Exception as error:
        traceback.print_exc()
        return current.failed(f"The work failed ({first_line(error)}); the terminal has the details.")
    return replace(current, state="done", fraction=1.0)


@contextmanager
def _capped(current: status.Status, max_bytes: float) -> Iterator[None]:
    """By watching, since a limit on address space would also count what libraries reserve and never touch."""
    process = psutil.Process()
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            if process.memory_info().rss > max_bytes:
                with suppress(OSError):
                    status.write(current.failed(_NO_MEMORY))
                status.kill_tree(process)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _listen(pipe: IO[bytes], messages: SimpleQueue[Message]) -> None:
    with suppress(EOFError, pickle.UnpicklingError), pipe:
        while True:
            messages.put(pickle.load(pipe))
    status.kill_tree(psutil.Process())
