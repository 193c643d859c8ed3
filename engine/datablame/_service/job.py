"""Answering a request: in this process while that is quick, and otherwise in a worker, whose answer is then served."""

import math
import time
from contextlib import suppress
from typing import Generic, TypeVar

from datablame import progress
from datablame._service.open_study import OpenStudy
from datablame.errors import Error
from datablame.estimators.shared import model_bank
from datablame.jobs import status
from datablame.jobs.queue import SERVER_QUEUE
from datablame.jobs.requests import Request
from datablame.jobs.status import Status
from datablame.jobs.tasks import Slot, StudyTask
from datablame.models.loading import skops_files
from datablame.store.cache import Cache
from datablame.store.digest import code_version, digest

Result = TypeVar("Result")

QUICK_SECONDS = 1.0
"""The longest that a page waits with no progress to show. Work with more than this left goes to a worker."""

ASK_FIRST_SECONDS = 60.0
"""Work that is expected to take longer than this waits for the user to start it."""

_SAFE_STUDIES = Cache("studies whose model a worker has survived")
_FINISHED_WORK = Cache("requests that a worker has finished, without their targets")


class JobHandle:
    """Enough to follow and stop a job, without opening its study."""

    def __init__(self, task: StudyTask) -> None:
        self._task = task
        self.id = task.job
        self.study_id = task.study_id
        self.title = task.request.title
        self.is_anytime = task.request.is_anytime

    @staticmethod
    def active(owner: str) -> "list[JobHandle]":
        """This visitor's running and waiting jobs, of any study."""
        return [JobHandle(task) for task in SERVER_QUEUE.active_tasks() if task.owner == owner]

    def status(self) -> Status | None:
        """None if no worker has had the job."""
        return status.read(self.id)

    def cancel(self) -> None:
        SERVER_QUEUE.cancel(self.id)


class Job(JobHandle, Generic[Result]):
    """One request to one open study. Its state is on disk, so any tab can make the same job and follow it."""

    def __init__(self, study: OpenStudy, request: Request[Result]) -> None:
        key = digest(study.secret, request, request.changing_inputs(study.context))
        super().__init__(StudyTask(study.id, request, Slot(key, study.secret)))
        self._study = study
        self.request = request
        self._work = study.id, request.without_targets()

    @staticmethod
    def warm_up() -> None:
        """Load what the first question will need, and start a spare worker."""
        SERVER_QUEUE.warm_up()
        code_version()
        skops_files.library()

    def result(self) -> Result | Status:
        """The answer, or the status of the work that is to produce it."""
        current = self.status()
        if current is not None and current.state != "done":
            return current
        if current is not None:
            _FINISHED_WORK.put(self._work, {})
            _SAFE_STUDIES.put(self._study.id, {})
        if not self._study.is_model_safe:
            if current is None and not _SAFE_STUDIES.has(self._study.id):
                return SERVER_QUEUE.submit(self._task)  # The user's model first meets all the rows in a worker.
            self._study.is_model_safe = True
        try:
            answer = self._study.memo.remember(self._task.slot.key, self._stored_or_quick_answer)
        except progress.Stopped as stop:
            return self._hand_to_worker(stop.update)
        if current is not None:
            status.forget(self.id)
            SERVER_QUEUE.warm_up()
        self._study.save_derived_parts()
        return answer

    def partial_result(self) -> Result | None:
        """What an anytime method's samples give so far, or None."""
        if not self.request.is_anytime:
            return None
        with (
            self._study.memo.computing,
            suppress(model_bank.NothingYet, progress.Stopped, Error),
            model_bank.peeking(),
            progress.listening(_stopwatch()),
        ):
            return self.request.run(self._study.context)
        return None

    def start(self) -> Status:
        """Send the work to a worker, also if it was only offered, was cancelled or has failed."""
        self._study.release_memory()
        return SERVER_QUEUE.submit(self._task)

    def _stored_or_quick_answer(self) -> Result:
        context = self._study.context
        try:
            answer: Result = self._task.slot.get(context)
        except KeyError:
            with progress.listening(_stopwatch()):
                return self.request.run(context)
        _ = context.model  # Pages read it too. The worker has left what it trained in the cache.
        return answer

    def _hand_to_worker(self, update: progress.Update) -> Status:
        """A short step may be the first of a long task, so the request's own estimate counts until it has run once."""
        seconds = update.seconds_left or 0.0
        if not _FINISHED_WORK.has(self._work):
            seconds = max(seconds, self.request.seconds(self._study.context))
        if seconds > ASK_FIRST_SECONDS:
            return Status(self.id, "offered", self.title or update.stage, seconds_left=seconds)
        return self.start()


def _stopwatch() -> progress.Listener:
    """A listener that stops at a step of long or unknown length, or once short ones have added up.

    Cached steps announce nothing, so only real work is stopped.
    """
    deadline = time.monotonic() + 2 * QUICK_SECONDS

    def listener(update: progress.Update) -> None:
        seconds_left = math.inf if update.seconds_left is None else update.seconds_left
        if seconds_left > QUICK_SECONDS or (time.monotonic() > deadline and update.fraction < 1):
            raise progress.Stopped(update)

    return listener
