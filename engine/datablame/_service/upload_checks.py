"""Reading uploads in a worker first. Compiled code trusts a model file, so a malformed one can end its process."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from datablame import errors
from datablame.context import study_file
from datablame.context.study_context import StudyContext
from datablame.jobs.queue import SERVER_QUEUE

SECONDS = 60
_BYTES = 2_000_000_000
"""Both for a small file. A larger one gets more."""


def check_in_worker(read: Callable[[], object], name: str, size: int) -> None:
    """Raise what `read` raises, or that it took down its process. It must be picklable."""
    outcome = SERVER_QUEUE.dry_run(read, SECONDS + size / 2e6, _BYTES + 30 * size)
    if outcome.error:
        raise outcome.failure
    if outcome.state != "done":
        what = "took too long" if outcome.state == "cancelled" else "crashed, or took too much memory"
        raise errors.ModelError(f"Reading {name} {what}, so it is probably damaged; save it again.")


def check_study_file(path: Path, trust: bool, name: str) -> None:
    check_in_worker(partial(_open, path, trust), name, path.stat().st_size)


def _open(path: Path, trust: bool) -> None:
    StudyContext(study_file.load(path, trust))
