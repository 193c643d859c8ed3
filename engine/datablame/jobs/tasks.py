"""What a worker can be asked to do."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from datablame import progress
from datablame.context import kept_studies
from datablame.store import process_memory
from datablame.store.digest import code_version, digest
from datablame.study import Study


@dataclass(frozen=True, eq=False)
class Call:
    """A method of a kept study. It leaves its result in the cache."""

    study_id: str
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    shared_by_targets: bool = False
    """Whether the work serves every target, so that changing the target keeps the job."""

    @property
    def job(self) -> str:
        arguments = self.arguments | ({"targets": None, "joint": None} if self.shared_by_targets else {})
        return digest(code_version(), self.study_id, self.name, arguments)

    @property
    def owner(self) -> str:
        return kept_studies.owner_of(self.study_id)

    def on(self, study: object) -> Any:
        return getattr(study, self.name)(**self.arguments)

    def run(self) -> None:
        progress.expect("Opening the study", None)
        study = Study._of(kept_studies.load(self.study_id))
        process_memory.release()
        self.on(study)


@dataclass(frozen=True, eq=False)
class Trial:
    """Work that the server is about to do itself, to see first that a process survives it."""

    run: Callable[[], object]
    job: str = field(default_factory=lambda: uuid.uuid4().hex)
