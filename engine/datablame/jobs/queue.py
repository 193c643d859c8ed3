"""Handing a study's calls to worker processes.

A job has a process to itself, so that cancelling it or its crashing touches nothing else. Loading the engine takes
seconds, so one spare process is kept loaded, and a process that finishes its job becomes the spare.
"""

import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import psutil

from datablame.errors import StorageError
from datablame.jobs import status
from datablame.store.digest import code_version, digest
from datablame.store.home import jobs_folder

_MOST_IDLE_BYTES = 1_200_000_000

SLOTS = 2
"""How many jobs run at once. With two, a long one does not hold up the next question."""


@dataclass(frozen=True, eq=False)
class Call:
    study_id: str
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)

    shared_by_targets: bool = False
    """Whether the work serves every target, so that changing the target keeps the job."""

    @property
    def job(self) -> str:
        arguments = self.arguments | ({"targets": None, "joint": None} if self.shared_by_targets else {})
        return digest(code_version(), self.study_id, self.name, arguments)

    def on(self, study: object) -> Any:
        return getattr(study, self.name)(**self.arguments)


@dataclass(eq=False)
class _Worker:
    process: subprocess.Popen[bytes]
    home: str
    job: str | None = None

    @property
    def is_busy(self) -> bool:
        current = None if self.job is None else status.read(self.job)
        return current is not None and current.is_active and current.pid == self.process.pid

    @property
    def is_worth_keeping(self) -> bool:
        with suppress(psutil.Error):
            return self.process.poll() is None and psutil.Process(self.process.pid).memory_info().rss < _MOST_IDLE_BYTES
        return False


class Queue:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._workers: list[_Worker] = []

    def warm_up(self) -> None:
        with self._lock:
            self._spare()

    def submit(self, call: Call) -> status.Status:
        """Start the call, unless it is already under way."""
        with self._lock:
            current = status.read(call.job)
            if current is not None and current.is_active:
                return current
            spare = self._spare()
            worker, spare.job = spare.process, call.job
            born = psutil.Process(worker.pid).create_time()
            current = status.Status(call.job, "waiting", asked=digest(call), pid=worker.pid, born=born)
            try:
                status.write(current)
            except OSError as error:
                raise StorageError(
                    f"The job could not be recorded ({error.strerror}); free some disk space."
                ) from error
            assert worker.stdin is not None
            worker.stdin.write(pickle.dumps((call, current)))
            worker.stdin.flush()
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
            while self._workers:
                self._workers.pop().process.communicate()

    def _spare(self) -> _Worker:
        """The oldest idle worker, which has loaded the most. Other idle ones are let go."""
        home, idle = str(jobs_folder()), [worker for worker in self._workers if not worker.is_busy]
        spare = next((worker for worker in idle if worker.home == home and worker.is_worth_keeping), None)
        for worker in idle:
            if worker is not spare and worker.home == home:
                self._workers.remove(worker)
                threading.Thread(target=worker.process.communicate, daemon=True).start()
        if spare is None:
            command = [sys.executable, "-P", "-m", "datablame.jobs.worker"]
            spare = _Worker(subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True), home)
            self._workers.append(spare)
        return spare
