"""Handing work to worker processes, in fair turns.

A job has a process to itself, so that cancelling it or its crashing touches nothing else. Loading the engine takes
seconds, so a process that finishes its job takes the next one, and one spare is kept loaded. A waiting job has no
process: its status names the server's.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import psutil

from datablame.errors import StorageError
from datablame.jobs import scheduling, status
from datablame.jobs.tasks import Call, Trial
from datablame.store.digest import digest
from datablame.store.folders import jobs_folder

_MOST_IDLE_BYTES = 1_200_000_000
_POLL_SECONDS = 0.03


@dataclass(eq=False)
class _Worker:
    process: subprocess.Popen[bytes]
    task: Call | Trial | None = None
    since: float = 0.0

    @property
    def is_busy(self) -> bool:
        current = None if self.task is None else status.read(self.task.job)
        return current is not None and current.is_active and current.pid == self.process.pid

    @property
    def is_worth_keeping(self) -> bool:
        last = None if self.task is None else status.read(self.task.job)
        if last is not None and last.state == "failed" and not last.error:  # It may be about to end itself.
            return False
        with suppress(psutil.Error):
            process = psutil.Process(self.process.pid)  # One that is dying cannot be polled until its threads end.
            return bool(process.status() != psutil.STATUS_ZOMBIE and process.memory_info().rss < _MOST_IDLE_BYTES)
        return False


class Queue:
    def __init__(self) -> None:
        self._lock, self._trying = threading.Lock(), threading.Lock()
        self._workers: list[_Worker] = []
        self._waiting: dict[str, Call] = {}
        self._served: dict[str, float] = {}
        self._home, self._is_dispatching = jobs_folder(), False

    def warm_up(self) -> None:
        with self._lock:
            self._spare()

    def submit(self, call: Call) -> status.Status:
        """Line the call up, unless it is already under way."""
        with self._lock:
            current = status.read(call.job)
            if current is not None and current.is_active:
                return current
            current = _recorded(call, "waiting", "Waiting for other work to finish", psutil.Process())
            self._waiting[call.job] = call
            self._start_due()
            if self._waiting and not self._is_dispatching:
                self._is_dispatching = True
                threading.Thread(target=self._dispatch, daemon=True).start()
            return status.read(call.job) or current

    def attempt(self, work: Callable[[], object], seconds: float, most_bytes: float) -> status.Status:
        """Run the work in a worker and wait. Trials go one at a time, and never wait for jobs."""
        trial = Trial(work)
        with self._trying:
            with self._lock:
                self._start(trial, most_bytes)
            deadline = time.monotonic() + seconds
            while (current := status.read(trial.job)) and current.is_active and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            self.cancel(trial.job)
        outcome = status.read(trial.job) or status.Status(trial.job, "cancelled")
        with self._lock:
            self._let_go([worker for worker in self._workers if worker.task is trial and not worker.is_worth_keeping])
        status.forget(trial.job)
        return outcome

    def cancel(self, job: str) -> None:
        with self._lock:
            current = status.read(job)
            if current is None or not current.is_active:
                return
            self._waiting.pop(job, None)
            if current.state == "running" and (process := status.process_of(current)) is not None:
                status.kill_tree(process)
                psutil.wait_procs([process], timeout=2)
            with suppress(OSError):
                status.write(replace(current, state="cancelled"))

    def close(self) -> None:
        with self._lock:
            self._waiting.clear()
            while self._workers:
                self._workers.pop().process.communicate()

    def _dispatch(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                self._start_due()
                if not self._waiting:
                    self._is_dispatching = False
                    return

    def _start_due(self) -> None:
        while self._waiting:
            calls, now = list(self._waiting.values()), time.monotonic()
            running = [
                (worker.task.owner, now - worker.since)
                for worker in self._workers
                if isinstance(worker.task, Call) and worker.is_busy
            ]
            position = scheduling.next_up([call.owner for call in calls], running, self._served)
            if position is None:
                return
            call = self._waiting.pop(calls[position].job)
            current = status.read(call.job)
            if current is not None and current.state == "waiting":
                self._served[call.owner] = now
                try:
                    self._start(call)
                except StorageError:
                    status.forget(call.job)  # The page asks again, and is told why.

    def _start(self, task: Call | Trial, most_bytes: float | None = None) -> None:
        worker, request = self._spare(), pickle.dumps(task)
        current = _recorded(task, "running", "Starting", psutil.Process(worker.process.pid))
        worker.task, worker.since = task, time.monotonic()
        assert worker.process.stdin is not None
        with suppress(BrokenPipeError):  # The status of a worker that has died reads as failed.
            worker.process.stdin.write(pickle.dumps((request, current, most_bytes)))
            worker.process.stdin.flush()

    def _let_go(self, workers: list[_Worker]) -> None:
        for worker in workers:
            self._workers.remove(worker)
            threading.Thread(target=worker.process.communicate, daemon=True).start()

    def _spare(self) -> _Worker:
        """The oldest idle worker, which has loaded the most. Other idle ones are let go."""
        idle = [worker for worker in self._workers if not worker.is_busy]
        is_home, self._home = self._home == jobs_folder(), jobs_folder()
        spare = next((worker for worker in idle if is_home and worker.is_worth_keeping), None)
        self._let_go([worker for worker in idle if worker is not spare])
        if spare is None:
            command = [sys.executable, "-P", "-m", "datablame.jobs.worker"]
            # PyTorch's idle threads spin for long by default, which slows two jobs at once threefold.
            environment = {"GOMP_SPINCOUNT": "1000", **os.environ}
            spare = _Worker(subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True))
            self._workers.append(spare)
        return spare


def _recorded(task: Call | Trial, state: status.State, stage: str, process: psutil.Process) -> status.Status:
    asked = digest(task) if isinstance(task, Call) else ""
    current = status.Status(task.job, state, stage, asked=asked, pid=process.pid, born=process.create_time())
    try:
        status.write(current)
    except OSError as error:
        raise StorageError(f"The job could not be recorded ({error.strerror}); free some disk space.") from error
    return current
