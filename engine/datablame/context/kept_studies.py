"""The studies that the dashboard keeps, by id.

A study is put here only after its model was loaded, with trust where that was needed, so these files are opened as
trusted. Nothing else may write to this folder. On a shared server, an id starts with the tag of the visitor who owns
the study, and such a study is never trusted.
"""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from datablame.context import definition, study_file
from datablame.errors import StorageError
from datablame.store import archive, decisions
from datablame.store.atomic_files import remove_partial_files
from datablame.store.digest import digest
from datablame.store.folders import studies_folder

MISSING = "That study was deleted, or is kept elsewhere or for someone else; open one from the start page."


@dataclass(frozen=True)
class Listing:
    id: str
    title: str
    saved: datetime
    size: int


def owner_of(study_id: str) -> str:
    """Empty for whoever runs the server."""
    return study_id[:-16]


def path_of(study_id: str) -> Path:
    if not re.fullmatch(r"([0-9a-f]{16}){1,2}", study_id):
        raise StorageError("That link names no study; open one from the start page.")
    return studies_folder() / f"{study_id}{archive.SUFFIX}"


def decisions_of(study_id: str) -> Path:
    return path_of(study_id).with_suffix(decisions.SUFFIX)


def add(defined: definition.StudyDefinition, owner: str = "") -> str:
    """Keep a study, unless the same one is already here."""
    if defined.title is None:
        defined = replace(defined, title=defined.train.file or f"Study of {defined.roles.label}")
    content = (defined.train, defined.test, defined.roles, defined.model.fingerprint(), defined.seed, defined.title)
    remove_partial_files(studies_folder())
    study_id = owner + digest(content, defined.decisions, defined.held_out)[:16]
    if path_of(study_id).is_file():
        path_of(study_id).touch()
    else:
        study_file.save(defined, path_of(study_id))
    if defined.decisions and not decisions_of(study_id).is_file():
        decisions.record(decisions_of(study_id), defined.decisions)
    return study_id


def load(study_id: str) -> definition.StudyDefinition:
    if not path_of(study_id).is_file():
        raise StorageError(MISSING)
    owner = owner_of(study_id)
    return replace(study_file.load(path_of(study_id), trust=not owner, stays=True), owner=owner)


def listings(owner: str | None = None) -> list[Listing]:
    """One owner's or everyone's, the most recently saved first."""
    found = []
    for path in studies_folder().glob(("*" if owner is None else owner + "?" * 16) + archive.SUFFIX):
        status = path.stat()
        title = archive.peek(path).get("title") or "Unreadable study"
        found.append(Listing(path.stem, title, datetime.fromtimestamp(status.st_mtime), status.st_size))
    return sorted(found, key=lambda listing: listing.saved, reverse=True)


def delete(study_id: str) -> None:
    path_of(study_id).unlink(missing_ok=True)
    decisions_of(study_id).unlink(missing_ok=True)
