"""Answering a page's question: at once if that is quick, else as a job."""

import time
from contextlib import suppress
from typing import Any

from datablame import progress
from datablame._service.studies import Opened
from datablame._service.trials import queue
from datablame.errors import Error
from datablame.estimators import model_bank
from datablame.estimators.registry import ESTIMATORS
from datablame.jobs import status
from datablame.jobs.tasks import Call
from datablame.models import skops_files
from datablame.store.cache import Cache
from datablame.store.digest import digest

QUICK_SECONDS = 1.0
"""Work that is expected to take longer than this goes to a worker."""

ASK_FIRST_SECONDS = 60.0
"""Work that is expected to take longer than this waits for the user to start it."""

_proven = Cache("studies whose model a worker has survived")
cancel, job_status = queue.cancel, status.read


class _TooSlow(BaseException):
    """Not an Exception, so that it passes the handlers around a user's model."""

    def __init__(self, update: progress.Update) -> None:
        self.update = update


def ask(opened: Opened, name: str, **arguments: Any) -> Any:
    """The result of a `Study` method, or the `Status` of the job that is to produce it."""
    call = _call(opened, name, arguments)
    current = status.read(call.job)
    if current is not None and current.state != "done":
        return current
    if not opened.is_proven and current is None and not _proven.has(opened.id):
        return queue.submit(call)  # The user's model first meets all the rows in a worker.
    if not opened.is_proven:
        opened.is_proven = True
        _proven.put(opened.id, {})
    start = time.monotonic()

    def watch(update: progress.Update) -> None:
        left = update.seconds_left or 0.0
        if left > QUICK_SECONDS or (left > QUICK_SECONDS / 4 and time.monotonic() - start > 2 * QUICK_SECONDS):
            raise _TooSlow(update)

    try:
        # Cached steps announce nothing, so only real work trips the watch. After a job, little is left.
        with progress.listening(watch if current is None or current.asked != digest(call) else None):
            answer = opened.remembered(_memory_key(opened, call), lambda: call.on(opened.study))
    except _TooSlow as slow:
        if (slow.update.seconds_left or 0.0) > ASK_FIRST_SECONDS:
            return status.Status(call.job, "offered", slow.update.stage, seconds_left=slow.update.seconds_left)
        opened.tidy()
        return queue.submit(call)
    if current is not None:
        status.forget(call.job)
        queue.warm_up()
    opened.keep_trained_model()
    return answer


def _memory_key(opened: Opened, call: Call) -> str:
    """A gain is judged on the targets that no ranking has seen, and those change while a study is open."""
    return digest(call, opened.context.seen_targets() if call.name == "what_if" else None)


def so_far(opened: Opened, name: str, **arguments: Any) -> Any:
    """What the samples that are already banked give, or None."""

    def refuse(update: progress.Update) -> None:
        raise model_bank.NothingYet

    with opened.computing, suppress(model_bank.NothingYet, Error), model_bank.peeking(), progress.listening(refuse):
        return _call(opened, name, arguments).on(opened.study) if is_anytime(name, arguments) else None
    return None


def is_anytime(name: str, arguments: dict[str, Any]) -> bool:
    method = arguments.get("method") if name in ("influence", "self_influence") else None
    return method in ESTIMATORS and ESTIMATORS[method].anytime


def _call(opened: Opened, name: str, arguments: dict[str, Any]) -> Call:
    return Call(
        opened.id,
        name,
        arguments,
        name == "influence" and (is_anytime(name, arguments) or arguments.get("method") == "loo"),
    )


def warm_up() -> None:
    """Load what the first question will need, and start a spare worker."""
    skops_files.library()
    queue.warm_up()


def retry(opened: Opened, name: str, **arguments: Any) -> None:
    """Start work that was offered, cancelled or failed."""
    opened.tidy()
    queue.submit(_call(opened, name, arguments))
