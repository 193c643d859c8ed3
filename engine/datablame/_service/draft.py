"""A study before it is kept: uploads with their guessed settings, a sample, or a saved file."""

import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any, Literal, Protocol

from pandas.api.types import is_hashable

from datablame.analyses.versions import old_version
from datablame.context import kept_studies, label_sources, row_loading, study_file
from datablame.context.definition import StudyDefinition
from datablame.context.study_context import StudyContext
from datablame.data import media
from datablame.data.building.column_guesses import likely_id, likely_label, likely_task
from datablame.data.column_roles import Roles
from datablame.data.io import picture_folders, stored_outputs, table_files
from datablame.data.io.file_names import as_file_name
from datablame.data.io.loading import as_source, own_test_sheet, refuse_same_sheet
from datablame.data.io.source import Header, Reading, Source
from datablame.data.label_parsing import MAX_CLASSES
from datablame.data.target_types.protocol import TaskName
from datablame.errors import ModelError, StorageError
from datablame.jobs.queue import SERVER_QUEUE
from datablame.models.definition import ModelArguments, ModelSettings
from datablame.models.model_loading import from_arguments
from datablame.models.registry import load_file
from datablame.models.torch.huggingface.transformer import Transformer
from datablame.models.trees import hyperparameters
from datablame.models.user_model import UserModel
from datablame.remarks import Remark
from datablame.store import study_names

_CHECK_SECONDS, _CHECK_BYTES = 60, 2_000_000_000
"""What a worker may take to read a small upload. A larger one gets more."""


class Upload(Protocol):
    @property
    def name(self) -> str: ...
    def getvalue(self) -> bytes: ...


@dataclass(frozen=True, eq=False)
class Draft:
    """A definition whose settings the user can still change."""

    definition: StudyDefinition
    owner: str = ""
    """The visitor's tag, on a shared server. A visitor's files are never trusted."""
    kept_as: str | None = None
    """The id of the study that this draft is, until it changes."""

    @classmethod
    def from_uploads(
        cls,
        train: Upload,
        test: Upload | None,
        model: Upload | None,
        *,
        sheet: str | None = None,
        test_sheet: str | None = None,
        header: Header = "infer",
        encoding: str | None = None,
        trust: bool = False,
        owner: str = "",
        **companions: Any,
    ) -> "Draft":
        """The keywords are `Study`'s. `companions` are those that come with a model, such as `activation`."""
        reading = Reading(sheet=sheet, header=header, encoding=encoding)
        user_model = _load_model(model, trust=trust and not owner, **companions)
        training = _read(train, "training data", owner, reading)
        training = user_model.readable(training)
        guessed_roles = _guess_roles(training, user_model)
        if test is None and test_sheet is not None:
            test = train
        testing = None if test is None else _read(test, "test data", owner, replace(reading, sheet=test_sheet))
        if testing is None and sheet is None:
            testing = own_test_sheet(training, cls.sheets_in(train), partial(_read, train, "test data", owner, reading))
        if None in (sheet, test_sheet):
            refuse_same_sheet(training, testing)
        testing = testing and user_model.readable(testing)
        title = train.name if model is None else f"{train.name} with {model.name}"
        return cls(StudyDefinition(training, testing, roles=guessed_roles, model=user_model, title=title), owner)

    @classmethod
    def from_files(
        cls,
        title: str,
        train: Path,
        test: Path | None = None,
        *,
        label: Hashable,
        ignore: Sequence[Hashable] = (),
        model: Path | None = None,
        checkpoints: Sequence[Path] = (),
        owner: str = "",
        **settings: Any,
    ) -> "Draft":
        """For the server's own files, such as a sample's. `settings` are the fields of `ModelSettings`."""
        user_model = from_arguments(
            model, ModelArguments(checkpoints=checkpoints), ModelSettings(**settings), trust=False
        )
        definition = StudyDefinition(
            train=as_source(train, "training data"),
            test=None if test is None else as_source(test, "test data"),
            roles=Roles(label, ignore=tuple(ignore)),
            model=user_model,
            title=title,
        )
        return cls(definition, owner)

    @classmethod
    def as_old_version(cls, new: StudyDefinition, train: Upload | Path, owner: str = "") -> "Draft":
        """Other training data in a study's roles and settings, with its model to be fitted again."""
        old: Source | Path = (
            train
            if isinstance(train, Path)
            else _read(train, old_version.NAME, owner, old_version.reading_like(new.train, cls.sheets_in(train)))
        )
        return cls(replace(old_version.read(new, old), title=train.name), owner)

    @classmethod
    def from_saved_study(cls, upload: Upload, trust: bool, owner: str = "") -> "Draft":
        trust = trust and not owner
        with _on_disk(upload) as path:
            _check_study_file(path, trust, path.name)
            return cls(study_file.load(path, trust), owner)

    @staticmethod
    def sheets_in(upload: Upload) -> list[str]:
        """The names of a workbook's sheets. Any other file has none."""
        if not upload.name.lower().endswith(table_files.EXCEL):
            return []
        with _on_disk(upload) as path:
            return table_files.sheet_names(path)

    @property
    def columns(self) -> list[Hashable]:
        return [name for name in self.definition.train.frame.columns if name != self.definition.train.pictures]

    @property
    def notices(self) -> list[Remark]:
        """What was assumed in reading the files."""
        sources = [source for source in (self.definition.train, self.definition.test) if source is not None]
        return list(dict.fromkeys(notice for source in sources for notice in source.notices))

    @cached_property
    def media(self) -> set[str]:
        source = self.definition.train
        return set(media.of(source.frame if source.array is None else source.array).values())

    @property
    def lacks_pictures(self) -> bool:
        """Whether the table names pictures that did not come with it."""
        train = self.definition.train
        return train.pictures is None and picture_folders.name_column(train.frame) is not None

    @property
    def has_model(self) -> bool:
        return self.definition.model.model is not None

    @property
    def has_stored_predictions(self) -> bool:
        return self.definition.model.settings.stored_predictions

    @property
    def is_net(self) -> bool:
        return self.definition.model.is_net

    @property
    def is_transformer(self) -> bool:
        return isinstance(self.definition.model.model, Transformer)

    @property
    def hyperparameters(self) -> dict[str, Any] | None:
        """A booster's usual ones. None for any other model."""
        return hyperparameters.usual(self.definition.model.model)

    def labels_in(self, column: Hashable) -> list[Any]:
        """The values that could be classes."""
        cells = self.definition.train.frame[column].dropna()
        return list(cells[cells.map(is_hashable).astype(bool)].drop_duplicates().head(MAX_CLASSES).tolist())

    def task_for(self, label: Hashable) -> TaskName:
        """The model's task, or else the one that was chosen for this label, or else a guess."""
        if self.has_stored_predictions:
            return "classification"
        expects = self.definition.model.expects
        if expects is not None and expects.task is not None:
            return expects.task
        chosen = self.definition.roles
        if chosen.task and label == chosen.label:
            return chosen.task
        return likely_task(self.definition.train.frame[label])

    def with_pictures(self, archive: Upload) -> "Draft":
        test = self.definition.test
        with _on_disk(archive) as path:
            train = as_source(self.definition.train, "data", images=path)
            if test is not None:
                test = as_source(test, "data", images=path)
        return Draft(replace(self.definition, train=train, test=test), self.owner)

    def with_stored_outputs(self, *, probabilities: Sequence[Upload], embeddings: Sequence[Upload]) -> "Draft":
        """Each is empty, or has a file for the training data and then one for the test data if there is any."""
        old, uploads = self.definition, {"probabilities": probabilities, "embeddings": embeddings}
        with ExitStack() as stack:
            paths = {name: [stack.enter_context(_on_disk(one)) for one in files] for name, files in uploads.items()}
            arguments = {name: files[0] if len(files) == 1 else files or None for name, files in paths.items()}
            if self.owner:
                size = sum(path.stat().st_size for files in paths.values() for path in files)
                train_ids, test_ids = Source(old.train.frame[[]]), old.test and Source(old.test.frame[[]])
                attach = partial(stored_outputs.attach, train_ids, test_ids, **arguments)
                _check_in_worker(attach, "the stored predictions", size)
            train, test = stored_outputs.attach(old.train, old.test, **arguments)
        model = replace(old.model, settings=replace(old.model.settings, stored_predictions=bool(probabilities)))
        return Draft(replace(old, train=train, test=test, model=model), self.owner)

    def with_preprocessor(self, preprocessor: Upload, trust: bool) -> "Draft":
        trust = trust and not self.owner
        with _on_disk(preprocessor) as path:
            _check_in_worker(partial(load_file, path, trust), path.name, path.stat().st_size)
            return Draft(replace(self.definition, model=self.definition.model.behind(path, trust)), self.owner)

    def with_hyperparameters(self, values: Mapping[str, Any]) -> "Draft":
        """Those that are not named stay as they are."""
        current = self.hyperparameters or {}
        changes = {name: value for name, value in values.items() if value != current.get(name)}
        if not changes:
            return self
        model = replace(self.definition.model, model=hyperparameters.changed(self.definition.model.model, changes))
        return Draft(replace(self.definition, model=model), self.owner)

    def with_display(self, train_display: Upload | None, test_display: Upload | None) -> "Draft":
        """Show other tables, row for row, in place of features that people cannot read."""
        train, test = self.definition.train, self.definition.test
        if train_display is not None:
            train = as_source(train, "training data", _read(train_display, "training data", self.owner))
        if test_display is not None and test is not None:
            test = as_source(test, "test data", _read(test_display, "test data", self.owner))
        return Draft(replace(self.definition, train=train, test=test), self.owner)

    def with_positive(self, positive: Hashable | None) -> "Draft":
        if positive == self.definition.positive:
            return self
        return Draft(replace(self.definition, positive=positive), self.owner)

    def keep(self, *, version_of: str | None = None) -> str:
        """Keep the study as it is, and return its id. As another study's old version, it is not listed."""
        return kept_studies.check_and_add(self.definition, self.owner, version_of=version_of)

    def would_lose_work(self, label: Hashable, task: str) -> bool:
        """Whether decisions, votes or verified rows are about other labels than these."""
        old = self.definition
        has_work = bool(old.decisions) or old.train.votes is not None or old.train.verified is not None
        return has_work and (label, task) != (old.roles.label, old.roles.task)

    def without(self, *sources: Literal["verified", "votes"]) -> "Draft":
        """Without the marks on its verified training rows, or without its votes."""
        train = self.definition.train
        unset: dict[str, Any] = {name: None for name in sources if getattr(train, name) is not None}
        return Draft(replace(self.definition, train=replace(train, **unset)), self.owner) if unset else self

    def keep_with(
        self,
        *,
        roles: Mapping[str, Any],
        settings: Mapping[str, Any],
        verified: Literal["test", "all"] | Upload | None = None,
        votes: Upload | None = None,
    ) -> str:
        """Keep the study with these fields of `Roles` and `ModelSettings`, and return its id.

        `verified` is "test", "all", or a file with the id of a training row on each line.
        """
        new_roles = Roles(**roles)
        old = self.definition
        model = old.model
        new_settings = replace(ModelSettings(**settings), stored_predictions=model.settings.stored_predictions)
        if new_roles != old.roles or new_settings != model.settings:
            model = replace(model, settings=new_settings, trained=None, encoder=None)
        elif self.kept_as is not None and verified == old.verified and votes is None:
            return self.kept_as
        has_same_labels = (new_roles.label, new_roles.task) == (old.roles.label, old.roles.task)
        title = old.title and study_names.without_number(old.title)
        new = replace(old.without_vectors(), roles=new_roles, model=model, title=title, verified=None)
        if not has_same_labels:
            new = replace(new, decisions=(), skipped=(), metric="loss", positive=None)
            new = Draft(new).without("verified", "votes").definition
        if self.has_model:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                path = Path(folder) / "study"
                study_file.save(replace(new, train=replace(new.train, original=None)), path)
                _check_study_file(path, not self.owner, "the model")
        if verified is not None or votes is not None:  # Both name rows, which get their ids from the new roles.
            data, new = row_loading.read_rows(replace(new, owner=self.owner))
            with ExitStack() as stack:
                named = verified if isinstance(verified, str | None) else stack.enter_context(_on_disk(verified))
                new = label_sources.with_verified(new, data, named)
            new = label_sources.with_votes(new, data, votes and _read(votes, "table of votes", self.owner).frame)
        return kept_studies.check_and_add(new, self.owner)


def _load_model(
    model: Upload | None,
    *,
    trust: bool,
    architecture: Upload | None = None,
    checkpoints: Sequence[Upload] = (),
    **others: Any,
) -> UserModel:
    with ExitStack() as stack:
        model_path = None if model is None else stack.enter_context(_on_disk(model))
        architecture_path = None if architecture is None else stack.enter_context(_on_disk(architecture))
        checkpoint_paths = [stack.enter_context(_on_disk(checkpoint)) for checkpoint in checkpoints]
        companions = ModelArguments(architecture=architecture_path, checkpoints=checkpoint_paths, **others)
        load = partial(from_arguments, model_path, companions, ModelSettings(), trust=trust)
        if model_path is not None:
            size = sum(path.stat().st_size for path in (model_path, *checkpoint_paths))
            _check_in_worker(load, model_path.name, size)
        return load()


def _guess_roles(training: Source, user_model: UserModel) -> Roles:
    label = training.label or likely_label(training.frame, user_model.expects)
    row_id = likely_id(training.frame)
    has_split_folders = training.label and picture_folders.SPLIT in training.frame
    return Roles(
        label=label,
        id=None if row_id == label else row_id,
        split=picture_folders.SPLIT if has_split_folders else None,
    )


def _read(upload: Upload, what: str, owner: str, reading: Reading | None = None) -> Source:
    with _on_disk(upload) as path:
        read = partial(as_source, path, what, reading=reading)
        if owner:
            _check_in_worker(read, path.name, path.stat().st_size)
        return read()


@contextmanager
def _on_disk(upload: Upload) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder) / as_file_name(PurePosixPath(upload.name).name, "upload")
        try:
            path.write_bytes(upload.getvalue())
        except OSError as error:
            raise StorageError(f"{path.name} could not be stored ({error.strerror}); free some disk space.") from error
        yield path


def _check_in_worker(read: Callable[[], object], name: str, size: int) -> None:
    """Raise what `read` raises, or that it took down its process. It must be picklable.

    Compiled code trusts a model file, so a malformed one can end the process that reads it.
    """
    outcome = SERVER_QUEUE.dry_run(read, _CHECK_SECONDS + size / 2e6, _CHECK_BYTES + 30 * size)
    if outcome.error:
        raise outcome.failure
    if outcome.state != "done":
        what = "took too long" if outcome.state == "cancelled" else "crashed, or took too much memory"
        raise ModelError(f"Reading {name} {what}, so it is probably damaged; save it again.")


def _check_study_file(path: Path, trust: bool, name: str) -> None:
    _check_in_worker(partial(_open, path, trust), name, path.stat().st_size)


def _open(path: Path, trust: bool) -> None:
    StudyContext(study_file.load(path, trust))
