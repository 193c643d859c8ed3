"""What a worker can be asked to do."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from datablame import progress
from datablame.context import kept_studies
from datablame.context.study_context import StudyContext
from datablame.jobs.answers import Slot
from datablame.jobs.requests import Request
from datablame.store import process_memory
from datablame.store.digest import code_version, digest


@dataclass(frozen=True, eq=False)
class StudyTask:
    """A request to a kept study."""

    study_id: str
    request: Request[object]
    slot: Slot

    @property
    def job(self) -> str:
        return digest(code_version(), self.study_id, self.request.shared_work())

    @property
    def owner(self) -> str:
        return kept_studies.owner_of(self.study_id)

    def run(self) -> None:
        progress.expect("Opening the study")
        context = StudyContext(kept_studies.load(self.study_id))
        process_memory.release()
        self.slot.put(self.request.run(context), context)


@dataclass(frozen=True, eq=False)
class DryRun:
    """Work that the server is about to do itself, to see first that a process survives it."""

    run: Callable[[], object]
    job: str = field(default_factory=lambda: uuid.uuid4().hex)
