"""A job's status on disk, where any tab or a restarted server can find it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import psutil

from datablame import errors, remarks
from datablame.store.atomic_files import atomic_write, when_free
from datablame.store.folders import jobs_folder

State = Literal["offered", "waiting", "running", "done", "failed", "cancelled"]


@dataclass(frozen=True)
class Status:
    job: str
    state: State
    stage: str = "Starting"
    fraction: float = 0.0
    seconds_left: float | None = None
    curve: Sequence[float] = ()
    error: str = ""
    """The class of the `Error` that the work raised, if it raised one."""
    message: str = ""
    """Why it failed, as `remarks.to_json` writes it."""
    pid: int = 0
    process_started: float = 0.0
    """When that process started, since its id alone may have been given to another."""

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def failure(self) -> errors.Error:
        """Why it failed. An error that the work raised has its own class and parts."""
        kind: type[errors.Error] = getattr(errors, self.error, errors.Error)
        return kind(*remarks.from_json(self.message)[0].parts)

    def failed(self, cause: errors.Error | str) -> "Status":
        """`cause` is the work's own error, or a sentence on how its process fared."""
        names = [kind.__name__ for kind in type(cause).__mro__ if kind.__module__ == errors.__name__]
        remark = remarks.Remark.warning("method", *([cause] if isinstance(cause, str) else cause.parts))
        return replace(self, state="failed", error=names[0] if names else "", message=remarks.to_json([remark]))


def write(status: Status) -> None:
    with atomic_write(_path(status.job), durable=False) as stream:
        stream.write(json.dumps(asdict(status)).encode())


def read(job: str) -> Status | None:
    status = _stored(job)
    if status is None or not status.is_active or process_of(status) is not None:
        return status
    status = _stored(job)  # The worker may have finished, and said so, since the first look.
    if status is None or not status.is_active:
        return status
    if status.state == "waiting":  # Its server has gone, and the page will line it up again.
        return None
    if status.process_started < psutil.Process().create_time():
        return status.failed("The dashboard was restarted while this ran; try again, and finished steps are kept.")
    return status.failed("The worker stopped unexpectedly, perhaps for lack of memory; try again, or use fewer rows.")


def forget(job: str) -> None:
    with suppress(OSError):
        when_free(_path(job).unlink)


def process_of(status: Status) -> psutil.Process | None:
    with suppress(psutil.Error):
        process = psutil.Process(status.pid)
        if abs(process.create_time() - status.process_started) < 2 and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def kill_tree(process: psutil.Process) -> None:
    """End a worker and the processes that it spread its work over. Cache writes are atomic, so this is safe."""
    with suppress(psutil.Error):
        for member in (*process.children(recursive=True), process):
            with suppress(psutil.Error):
                member.kill()


def _stored(job: str) -> Status | None:
    try:
        return Status(**json.loads(when_free(_path(job).read_bytes)))
    except (OSError, ValueError, TypeError):
        return None


def _path(job: str) -> Path:
    return jobs_folder() / f"{job}.json"
