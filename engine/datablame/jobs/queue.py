"""Handing a study's calls to worker processes.

Each job gets a process of its own, so that cancelling it or its crashing touches nothing else. Loading the
engine takes seconds, so one spare process is kept loaded.
"""

import pickle
import subprocess
import sys
import threading
from dataclasses import dataclass, field, replace
from typing import Any

import psutil

from datablame.errors import StorageError
from datablame.jobs import status
from datablame.store.digest import code_version, digest
from datablame.store.home import jobs_folder

SLOTS = 2
"""How many jobs run at once. With two, a long one does not hold up the next question."""


@dataclass(frozen=True, eq=False)
class Call:
    study_id: str
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def job(self) -> str:
        return digest(code_version(), self)

    def on(self, study: object) -> Any:
        return getattr(study, self.name)(**self.arguments)


class Queue:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._spares: dict[str, subprocess.Popen[bytes]] = {}
        self._busy: list[subprocess.Popen[bytes]] = []

    def warm_up(self) -> None:
        with self._lock:
            self._spare()

    def submit(self, call: Call) -> status.Status:
        """Start the call, unless it is already under way."""
        with self._lock:
            current = status.read(call.job)
            if current is not None and current.is_active:
                return current
            worker = self._spare()
            born = psutil.Process(worker.pid).create_time()
            current = status.Status(call.job, "waiting", pid=worker.pid, born=born)
            try:
                status.write(current)
            except OSError as error:
                raise StorageError(
                    f"The job could not be recorded ({error.strerror}); free some disk space."
                ) from error
            assert worker.stdin is not None
            worker.stdin.write(pickle.dumps((call, current)))
            worker.stdin.flush()
            self._busy = [*(busy for busy in self._busy if not _reaped(busy)), self._spares.pop(str(jobs_folder()))]
            return current

    def cancel(self, job: str) -> None:
        with self._lock:
            current = status.read(job)
            if current is not None and current.is_active and (process := status.process_of(current)) is not None:
                status.kill_tree(process)
                psutil.wait_procs([process], timeout=2)
                status.write(replace(current, state="cancelled"))

    def close(self) -> None:
        with self._lock:
            for worker in (*self._spares.values(), *self._busy):
                worker.communicate()
            self._spares, self._busy = {}, []

    def _spare(self) -> subprocess.Popen[bytes]:
        home = str(jobs_folder())
        if home not in self._spares or _reaped(self._spares[home]):
            self._spares[home] = subprocess.Popen(
                [sys.executable, "-P", "-m", "datablame.jobs.worker"], stdin=subprocess.PIPE, start_new_session=True
            )
        return self._spares[home]


def _reaped(worker: subprocess.Popen[bytes]) -> bool:
    if worker.poll() is None:
        return False
    worker.communicate()
    return True
