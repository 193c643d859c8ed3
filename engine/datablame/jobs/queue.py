"""Handing work to worker processes, fairly among visitors.

A job has a process to itself, so that cancelling it or its crashing touches nothing else. Loading the engine takes
seconds, so a process that finishes its job takes the next one, and one spare is kept loaded. A waiting job has no
process: its status names the server's.
"""

import os
import pickle
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import psutil

from datablame import child_processes
from datablame.errors import StorageError
from datablame.jobs import status
from datablame.jobs.tasks import DryRun, StudyTask
from datablame.store.folders import jobs_folder

_MAX_IDLE_BYTES = 1_200_000_000
"""A worker with PyTorch loaded stays below this. One that holds more is replaced, to give the memory back."""
_POLL_SECONDS = 0.03
"""Below what a person notices, and each look reads only a few small files."""
_WORKER = "import gc; gc.disable(); from datablame.jobs import worker; worker.main()"
"""Imports make many objects and little garbage, so the collector is off until they are done."""
SLOTS = 2
"""How many jobs run at once, besides the long ones."""
LONG_SECONDS = 20.0
"""A job that has run this long gives up its slot and goes on, so that it holds nobody up."""
MAX_RUNNING = 6
"""Each is a process with its own copy of a study."""


def next_job(waiting: Sequence[str], running: Sequence[tuple[str, float]], served: Mapping[str, float]) -> int | None:
    """A position among the waiting jobs' owners, or None. `running` has each job's owner and age.

    The owner who was served longest ago goes first, with their latest question, which is the one on their screen.
    A second job of one owner starts only while little else runs.
    """
    if sum(age < LONG_SECONDS for _, age in running) >= SLOTS or len(running) >= MAX_RUNNING:
        return None
    running_count = Counter(owner for owner, _ in running)
    max_each = 2 if len(running) <= SLOTS else 1
    latest = {owner: position for position, owner in enumerate(waiting) if running_count[owner] < max_each}
    if not latest:
        return None
    return latest[min(latest, key=lambda owner: (running_count[owner], served.get(owner, 0.0)))]


@dataclass(eq=False)
class _Worker:
    process: subprocess.Popen[bytes]
    task: StudyTask | DryRun | None = None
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
            # In a virtual environment on Windows, the process is a small launcher and the worker is its child.
            largest = max(member.memory_info().rss for member in (process, *process.children()))
            return bool(process.status() != psutil.STATUS_ZOMBIE and largest < _MAX_IDLE_BYTES)
        return False


class Queue:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._dry_run_lock = threading.Lock()
        self._workers: list[_Worker] = []
        self._waiting: dict[str, StudyTask] = {}
        self._last_served: dict[str, float] = {}
        self._folder = jobs_folder()
        self._is_dispatching = False

    def warm_up(self) -> None:
        with self._lock:
            self._spare()

    def submit(self, task: StudyTask) -> status.Status:
        """Line the task up, unless it is already under way."""
        with self._lock:
            current = status.read(task.job)
            if current is not None and current.is_active:
                return current
            current = _record_status(task, "waiting", "Waiting for other work to finish", psutil.Process())
            self._waiting[task.job] = task
            self._start_due()
            if self._waiting and not self._is_dispatching:
                self._is_dispatching = True
                threading.Thread(target=self._dispatch, daemon=True).start()
            return status.read(task.job) or current

    def active_tasks(self) -> list[StudyTask]:
        """Those that run, and then those that wait."""
        with self._lock:
            running = [worker.task for worker in self._workers if isinstance(worker.task, StudyTask) and worker.is_busy]
            return list({task.job: task for task in (*running, *self._waiting.values())}.values())

    def dry_run(self, work: Callable[[], object], seconds: float, max_bytes: float) -> status.Status:
        """Run the work in a worker and wait. Dry runs go one at a time, and never wait for jobs."""
        dry_run = DryRun(work)
        with self._dry_run_lock:
            with self._lock:
                self._start(dry_run, max_bytes)
            deadline = time.monotonic() + seconds
            while (current := status.read(dry_run.job)) and current.is_active and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            self.cancel(dry_run.job)
        outcome = status.read(dry_run.job) or status.Status(dry_run.job, "cancelled")
        with self._lock:
            self._dismiss(
                [worker for worker in self._workers if worker.task is dry_run and not worker.is_worth_keeping]
            )
        status.forget(dry_run.job)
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
            tasks = list(self._waiting.values())
            now = time.monotonic()
            running = [
                (worker.task.owner, now - worker.since)
                for worker in self._workers
                if isinstance(worker.task, StudyTask) and worker.is_busy
            ]
            position = next_job([task.owner for task in tasks], running, self._last_served)
            if position is None:
                return
            task = self._waiting.pop(tasks[position].job)
            current = status.read(task.job)
            if current is not None and current.state == "waiting":
                self._last_served[task.owner] = now
                try:
                    self._start(task)
                except StorageError:
                    status.forget(task.job)  # The page asks again, and is told why.

    def _start(self, task: StudyTask | DryRun, max_bytes: float | None = None) -> None:
        worker = self._spare()
        pickled_task = pickle.dumps(task)
        current = _record_status(task, "running", "Starting", psutil.Process(worker.process.pid))
        worker.task = task
        worker.since = time.monotonic()
        assert worker.process.stdin is not None
        with suppress(OSError):  # The status of a worker that has died reads as failed.
            worker.process.stdin.write(pickle.dumps((pickled_task, current, max_bytes)))
            worker.process.stdin.flush()

    def _dismiss(self, workers: list[_Worker]) -> None:
        for worker in workers:
            self._workers.remove(worker)
            threading.Thread(target=worker.process.communicate, daemon=True).start()

    def _spare(self) -> _Worker:
        """The oldest idle worker, which has loaded the most. Other idle ones are let go."""
        idle = [worker for worker in self._workers if not worker.is_busy]
        is_same_folder = self._folder == jobs_folder()
        self._folder = jobs_folder()
        spare = next((worker for worker in idle if is_same_folder and worker.is_worth_keeping), None)
        self._dismiss([worker for worker in idle if worker is not spare])
        if spare is None:
            # PyTorch's idle threads spin for long by default, which slows two jobs at once threefold.
            environment = {"GOMP_SPINCOUNT": "1000", **os.environ}
            spare = _Worker(child_processes.start(["-P", "-c", _WORKER], environment))
            self._workers.append(spare)
        return spare


SERVER_QUEUE = Queue()
"""The one queue of this process. It starts no worker until it is used."""


def _record_status(task: StudyTask | DryRun, state: status.State, stage: str, process: psutil.Process) -> status.Status:
    current = status.Status(task.job, state, stage, pid=process.pid, process_started=process.create_time())
    try:
        status.write(current)
    except OSError as error:
        raise StorageError(f"The job could not be recorded ({error.strerror}); free some disk space.") from error
    return current
