"""Putting studies on the shelf, and holding the latest few in memory. `owner` is a visitor's tag, or empty."""

import threading
from dataclasses import replace
from pathlib import Path

from datablame._service.studies import LARGE_BYTES, Opened
from datablame.context import definition, kept_studies
from datablame.errors import StorageError
from datablame.models.encoders.vectors import NO_ENCODER
from datablame.store import process_memory
from datablame.study import Study

_MOST_OPEN = 24
_MOST_OPEN_BYTES = 300_000_000
"""On disk. In memory a study takes a few times as much."""

_open: dict[Path, Opened] = {}
_opening = threading.Lock()


def open_study(study_id: str, owner: str = "") -> Opened:
    path = kept_studies.path_of(study_id)
    if kept_studies.owner_of(study_id) != owner or not path.is_file():
        raise StorageError(kept_studies.MISSING)
    if (found := _open.get(path)) is not None:
        return found
    with _opening:
        if path not in _open:
            size = path.stat().st_size
            while _open and (
                len(_open) >= _MOST_OPEN or size + sum(one.size for one in _open.values()) > _MOST_OPEN_BYTES
            ):
                del _open[next(iter(_open))]
            if size > LARGE_BYTES:
                process_memory.release()
            _open[path] = Opened(study_id, Study._of(kept_studies.load(study_id)), size)
            if size > LARGE_BYTES:
                process_memory.release()
        return _open[path]


def keep(defined: definition.StudyDefinition, owner: str) -> str:
    """Check the inputs, put them on the shelf with their guesses filled in, and return their id."""
    model = defined.model
    if owner and model.settings.encoder != NO_ENCODER:  # A visitor names no folder of the server and no download.
        defined = replace(defined, model=replace(model, settings=replace(model.settings, encoder=None)))
    return kept_studies.add(Study._of(replace(defined, owner=owner))._context.definition, owner)


def delete_study(study_id: str) -> None:
    kept_studies.delete(study_id)
    _open.pop(kept_studies.path_of(study_id), None)
