"""What a worker can be asked to do, and its answer's way to the server, which keeps serving it from the cache.

An answer can be any object, so it is pickled, and reading a pickle can run code. Each one is therefore signed with a
secret that the server makes when it opens the study and gives only to its workers. Nothing else is ever unpickled.
"""

import hmac
import io
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from datablame import progress
from datablame.context import kept_studies
from datablame.context.study_context import StudyContext
from datablame.errors import StorageError
from datablame.jobs.requests import Request
from datablame.store import process_memory
from datablame.store.atomic_files import atomic_write
from datablame.store.cache import Cache
from datablame.store.digest import code_version, digest
from datablame.store.folders import jobs_folder

_ANSWERS = Cache("answers")
_SIGNATURE_BYTES = 32


@dataclass(frozen=True)
class Slot:
    """The place of one answer."""

    key: str
    secret: bytes = field(repr=False)

    def put(self, answer: object, context: StudyContext) -> None:
        names = {id(part): name for name, part in _shared_parts(context).items()}

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, value: object) -> str | None:
                return names.get(id(value))

        stream = io.BytesIO()
        Pickler(stream).dump(answer)
        signed = self._signature(stream.getbuffer()) + stream.getbuffer()
        _ANSWERS.put(self.key, {"signed": np.frombuffer(signed, np.uint8)})
        if not _ANSWERS.has(self.key):
            try:
                with atomic_write(self._overflow, durable=False) as file:
                    file.write(signed)
            except OSError as error:
                raise StorageError(f"The answer could not be kept ({error.strerror}); free some disk space.") from error

    def get(self, context: StudyContext) -> Any:
        """Raises `KeyError` if no worker of this server has left an answer here."""
        entry, signed = _ANSWERS.get(self.key), memoryview(b"")
        if entry is not None:
            signed = entry["signed"].data
        else:
            with suppress(OSError):
                signed = memoryview(self._overflow.read_bytes())
                self._overflow.unlink()
        signature, pickled = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, self._signature(pickled)):
            raise KeyError(self.key)

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, name: str) -> object:
                return _shared_parts(context)[name]

        return Unpickler(io.BytesIO(pickled)).load()

    @property
    def _overflow(self) -> Path:
        """For an answer that the cache has no room for. It is read once."""
        return jobs_folder() / f"{self.key}.answer"

    def _signature(self, pickled: memoryview) -> bytes:
        return hmac.digest(self.secret + self.key.encode(), pickled, "sha256")


def _shared_parts(context: StudyContext) -> dict[str, object]:
    """What both processes hold. An answer that refers to one of these gets the server's own, and no copy."""
    rows = context.raw_rows
    return {"context": context, "rows": rows, "train": rows.train, "targets": rows.targets, "labelled": rows.labelled}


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
