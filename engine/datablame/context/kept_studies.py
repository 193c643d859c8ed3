"""The studies that the dashboard keeps, by id.

A study is put here only after its model was loaded, with trust where that was needed, so these files are opened as
trusted. Nothing else may write to this folder. On a shared server, an id starts with the tag of the visitor who owns
the study, and such a study is never trusted.

Beside a study, `ID.moved` holds the id of the one that took its place, and `ID.OTHER.version` marks it as no more than
an old version of another's data.
"""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path

from datablame.context import study_file
from datablame.context.definition import StudyDefinition
from datablame.context.study_context import StudyContext
from datablame.errors import Error, StorageError
from datablame.models.encoders.vectors import NO_ENCODER
from datablame.store import archive, decisions, study_names
from datablame.store.atomic_files import remove_partial_files, when_free
from datablame.store.digest import digest
from datablame.store.folders import studies_folder

MISSING = "That study was deleted, or is kept elsewhere or for someone else; open one from the start page."
_MOVED, _VERSION = ".moved", ".version"
_ID = re.compile(r"([0-9a-f]{16}){1,2}")


@dataclass(frozen=True)
class Listing:
    id: str
    title: str
    opened: datetime
    size: int


def owner_of(study_id: str) -> str:
    """Empty for whoever runs the server."""
    return study_id[:-16]


def path_of(study_id: str) -> Path:
    if not _ID.fullmatch(study_id):
        raise StorageError("That link names no study; open one from the start page.")
    return studies_folder() / f"{study_id}{archive.SUFFIX}"


def decisions_of(study_id: str) -> Path:
    return path_of(study_id).with_suffix(decisions.SUFFIX)


def row_sets_of(study_id: str) -> Path:
    """The folder of the selections that are too long for a link."""
    return path_of(study_id).with_suffix(".selections")


def add(definition: StudyDefinition, owner: str = "", *, version_of: str | None = None) -> str:
    """Keep a study, unless the same one is already here, and return its id.

    An old version of another study's data is not listed, and is deleted with that study.
    """
    if definition.title is None:
        definition = replace(definition, title=definition.train.file or f"Study of {definition.roles.label}")
    rows = (definition.train, definition.test, definition.roles)
    content = (*rows, definition.model.fingerprint(), definition.seed, definition.title)
    questions = (definition.metric, definition.positive, definition.verified)
    remove_partial_files(studies_folder())
    study_id = owner + digest(content, questions, definition.decisions, definition.held_out)[:16]
    if not path_of(study_id).is_file():
        study_id = _kept_under_another_id(definition, owner) or study_id
    is_listed = path_of(study_id).is_file() and not _version_marks(study_id)
    if not path_of(study_id).is_file():
        for suffix in (decisions.SUFFIX, _MOVED):  # Any that are here belong to a study that was deleted.
            path_of(study_id).with_suffix(suffix).unlink(missing_ok=True)
        study_file.save(definition, path_of(study_id))
    if version_of is None:
        for mark in _version_marks(study_id):
            mark.unlink(missing_ok=True)
    elif not is_listed:
        path_of(study_id).with_suffix(f".{version_of}{_VERSION}").touch()
    name_of(study_id)
    study_names.mark_opened(path_of(study_id))
    if definition.decisions and not decisions_of(study_id).is_file():
        skips = [decisions.Decision(position, "skip") for position in definition.skipped]
        decisions.record(decisions_of(study_id), [*definition.decisions, *skips])
    return study_id


def check_and_add(definition: StudyDefinition, owner: str = "", *, version_of: str | None = None) -> str:
    """Read the rows, keep the study with its guesses filled in, and return its id."""
    model = definition.model
    if owner and model.settings.encoder != NO_ENCODER:  # A visitor names no folder of the server and no download.
        definition = replace(definition, model=replace(model, settings=replace(model.settings, encoder=None)))
    return add(StudyContext(replace(definition, owner=owner)).definition, owner, version_of=version_of)


def supersede(old: str, new: str) -> None:
    """Let a study take another's place, with its name, its links and its steps to undo. No decision is lost by it."""
    before, after = (decisions.read(decisions_of(one)).decisions for one in (old, new))
    if before and before != after:
        return
    name = name_of(old)
    with suppress(OSError):  # On a full disk both stay.
        path_of(old).with_suffix(_MOVED).write_text(new)
        if before:
            when_free(partial(decisions_of(old).replace, decisions_of(new)))
        for mark in _version_marks(of=old):
            mark.replace(mark.with_name(mark.name.replace(f".{old}.", f".{new}.")))
        delete(old)
        if study_names.without_number(name_of(new)) == study_names.without_number(name):
            rename(new, name)


def current_id(study_id: str) -> str:
    """This id or, if other studies have taken its place, that of the latest."""
    while (moved := path_of(study_id).with_suffix(_MOVED)).is_file() and not path_of(study_id).is_file():
        study_id = moved.read_text()
    return study_id


def old_versions(study_id: str) -> dict[str, str]:
    """By id, the names of those that were kept for this study."""
    ids = [mark.name.partition(".")[0] for mark in _version_marks(of=study_id)]
    return {one: name_of(one) for one in ids if path_of(one).is_file()}


def load(study_id: str) -> StudyDefinition:
    if not path_of(study_id).is_file():
        raise StorageError(MISSING)
    owner = owner_of(study_id)
    return replace(study_file.load(path_of(study_id), trust=not owner, stays=True), owner=owner)


def name_of(study_id: str) -> str:
    """No two studies of one owner have the same. A study that has none yet is named after its title."""
    path = path_of(study_id)
    if (name := study_names.read(path)) is not None:
        return name
    title = archive.peek(path).get("title") or "Unreadable study"
    return study_names.give(path, str(title), others=_others_of_the_same_owner(study_id))


def rename(study_id: str, name: str) -> None:
    if not path_of(study_id).is_file():
        raise StorageError(MISSING)
    study_names.rename(path_of(study_id), name, others=_others_of_the_same_owner(study_id))


def list_studies(owner: str | None = None) -> list[Listing]:
    """One owner's or everyone's, the most recently opened first."""
    listings = []
    for path in sorted(_listed(owner), key=study_names.last_opened):  # The oldest gets the name with no number.
        opened = datetime.fromtimestamp(study_names.last_opened(path))
        listings.append(Listing(path.stem, name_of(path.stem), opened=opened, size=path.stat().st_size))
    return listings[::-1]


def delete(study_id: str) -> None:
    try:
        for suffix in (archive.SUFFIX, decisions.SUFFIX, study_names.SUFFIX):
            when_free(partial(path_of(study_id).with_suffix(suffix).unlink, missing_ok=True))
    except OSError as error:
        raise StorageError(f"The study could not be deleted ({error.strerror}); try again later.") from error
    shutil.rmtree(row_sets_of(study_id), ignore_errors=True)
    for mark in _version_marks(of=study_id):
        mark.unlink(missing_ok=True)
        if not _version_marks(version := mark.name.partition(".")[0]):
            delete(version)


def _kept_under_another_id(definition: StudyDefinition, owner: str) -> str | None:
    """A digest is not stable between releases, so studies that look the same are opened and compared."""
    if definition.decisions or definition.model.trained is not None:
        return None
    outline = definition.title, definition.roles.label, definition.model.settings.default_model
    for path in sorted(_paths(owner), key=study_names.last_opened, reverse=True):
        settings = archive.peek(path)
        label, model = settings.get("roles", {}).get("label"), settings.get("model", {}).get("default_model")
        if (settings.get("title"), label, model) == outline:
            with suppress(Error):
                if _as_given(load(path.stem)) == _as_given(definition):
                    return path.stem
    return None


def _as_given(definition: StudyDefinition) -> str:
    """A digest of what the user gave, without what was derived from it or said about it."""
    bare = definition.without_vectors()
    sources = [source for source in (bare.train, bare.test) if source is not None]
    rows = [(source.frame, source.array, source.side_tables()) for source in sources]
    original = bare.train.original and bare.train.original.checksum
    model = replace(bare.model, trained=None, encoder=None).fingerprint()
    return digest(
        rows, original, bare.roles, model, bare.seed, bare.metric, bare.positive, bare.verified, bare.held_out
    )


def _paths(owner: str | None) -> list[Path]:
    paths = studies_folder().glob(f"*{archive.SUFFIX}")
    return [path for path in paths if _ID.fullmatch(path.stem) and owner in (None, owner_of(path.stem))]


def _version_marks(study_id: str = "*", *, of: str = "*") -> list[Path]:
    return list(studies_folder().glob(f"{study_id}.{of}{_VERSION}"))


def _listed(owner: str | None) -> list[Path]:
    versions = {mark.name.partition(".")[0] for mark in _version_marks()}
    return [path for path in _paths(owner) if path.stem not in versions]


def _others_of_the_same_owner(study_id: str) -> list[Path]:
    return [path for path in _listed(owner_of(study_id)) if path.stem != study_id]
