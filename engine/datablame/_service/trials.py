"""Trying uploads in a worker first. Compiled code trusts a model file, so a malformed one can end its process."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from datablame import errors
from datablame.context import study_file
from datablame.jobs.queue import Queue
from datablame.study import Study

SECONDS = 60
_BYTES = 2_000_000_000
"""Both for a small file. A larger one gets more."""

queue = Queue()
"""The server's one queue."""


def survive(work: Callable[[], object], name: str, size: int) -> None:
    """Raise what the work raises, or that it took down its process. It must be picklable."""
    outcome = queue.attempt(work, SECONDS + size / 2e6, _BYTES + 30 * size)
    if outcome.error:
        raise getattr(errors, outcome.error, errors.Error)(outcome.message)
    if outcome.state != "done":
        what = "took too long" if outcome.state == "cancelled" else "crashed, or took too much memory"
        raise errors.ModelError(f"Reading {name} {what}, so it is probably damaged; save it again.")


def as_study(path: Path, trust: bool, name: str) -> None:
    survive(partial(_build, path, trust), name, path.stat().st_size)


def _build(path: Path, trust: bool) -> None:
    Study._of(study_file.load(path, trust))
