"""The ways to a new study: uploads with their guessed settings, samples, and saved files."""

import tempfile
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol

from datablame._service import trials
from datablame._service.keeping import keep
from datablame.context import definition, study_file
from datablame.data import column_guesses, column_roles, media
from datablame.data.io import picture_folders, table_files
from datablame.data.io.loading import as_source, refuse_same_sheet
from datablame.data.io.read_options import Reading
from datablame.data.io.source import Source
from datablame.data.target_types.protocol import TaskName
from datablame.errors import StorageError
from datablame.models import files as model_files
from datablame.models import model_loading
from datablame.models.definition import ModelArguments, ModelSettings

DATA_SUFFIXES = (*table_files.SUFFIXES, ".zip", ".npz")


class Upload(Protocol):
    @property
    def name(self) -> str: ...
    def getvalue(self) -> bytes: ...


@dataclass(frozen=True, eq=False)
class ModelExtras:
    """What may come with a network's weights or a booster's own file."""

    activation: str | None = None
    architecture: Upload | None = None
    checkpoints: Sequence[Upload] = ()
    learning_rates: Sequence[float] | None = None
    hyperparameters: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Draft:
    """Inputs whose settings the user can still change."""

    inputs: definition.StudyDefinition
    owner: str = ""
    """The visitor's tag, on a shared server. A visitor's files are never trusted."""
    kept_as: str | None = None
    """The study that these inputs are, until they change."""

    @classmethod
    def from_uploads(
        cls,
        train: Upload,
        test: Upload | None,
        model: Upload | None,
        trust: bool,
        extras: ModelExtras,
        *,
        reading: Reading | None = None,
        test_sheet: str | None = None,
        owner: str = "",
    ) -> "Draft":
        with ExitStack() as stack:
            model_path, architecture, *saved = (
                stack.enter_context(_on_disk(upload)) for upload in (model, extras.architecture, *extras.checkpoints)
            )
            companions = ModelArguments(
                None, architecture, extras.activation, saved, extras.learning_rates, None, extras.hyperparameters
            )
            load = partial(model_loading.from_arguments, model_path, companions, ModelSettings(), trust and not owner)
            if model_path is not None:
                trials.survive(load, model_path.name, sum(path.stat().st_size for path in (model_path, *saved) if path))
            fitted = load()
        reading = reading or Reading()
        training = _read(train, "training data", owner, reading)
        guess = column_roles.Roles(
            training.label or column_guesses.likely_label(training.frame, fitted.expects),
            id=column_guesses.likely_id(training.frame),
        )
        guess = (
            replace(guess, split=picture_folders.SPLIT)
            if training.label and picture_folders.SPLIT in training.frame
            else guess
        )
        guess = replace(guess, id=None) if guess.id == guess.label else guess
        title = train.name if model is None else f"{train.name} with {model.name}"
        if test is None and test_sheet is not None:
            test = train
        targets = None if test is None else _read(test, "test data", owner, replace(reading, sheet=test_sheet))
        if None in (reading.sheet, test_sheet):
            refuse_same_sheet(training, targets)
        return cls(definition.StudyDefinition(training, targets, guess, fitted, title=title), owner)

    @property
    def columns(self) -> list[Hashable]:
        return [name for name in self.inputs.train.frame.columns if name != self.inputs.train.pictures]

    @property
    def notices(self) -> list[str]:
        """What was assumed in reading the files."""
        sources = [source for source in (self.inputs.train, self.inputs.test) if source is not None]
        return list(dict.fromkeys(notice for source in sources for notice in source.notices))

    @cached_property
    def media(self) -> set[str]:
        source = self.inputs.train
        return set(media.of(source.frame if source.array is None else source.array).values())

    @property
    def lacks_pictures(self) -> bool:
        """Whether the table names pictures that did not come with it."""
        return self.inputs.train.pictures is None and picture_folders.name_column(self.inputs.train.frame) is not None

    def with_pictures(self, archive: Upload) -> "Draft":
        with _on_disk(archive) as path:
            train, test = (
                source and as_source(source, "data", images=path) for source in (self.inputs.train, self.inputs.test)
            )
        return Draft(replace(self.inputs, train=train or self.inputs.train, test=test), self.owner)

    @property
    def has_model(self) -> bool:
        return self.inputs.model.model is not None

    @property
    def is_net(self) -> bool:
        return self.inputs.model.is_net

    def task_for(self, label: Hashable) -> TaskName:
        expects = self.inputs.model.expects
        if expects is not None and expects.task is not None:
            return expects.task
        chosen = self.inputs.roles
        return (
            chosen.task
            if chosen.task and label == chosen.label
            else column_guesses.likely_task(self.inputs.train.frame[label])
        )

    def with_preprocessor(self, preprocessor: Upload, trust: bool) -> "Draft":
        with _on_disk(preprocessor) as path:
            assert path is not None
            trust = trust and not self.owner
            trials.survive(partial(model_files.load, path, trust), path.name, path.stat().st_size)
            return Draft(replace(self.inputs, model=self.inputs.model.behind(path, trust)), self.owner)

    def with_display(self, train: Upload | None, test: Upload | None) -> "Draft":
        """Show other tables, row for row, in place of features that people cannot read."""
        changed = self.inputs
        for role, upload, what in (("train", train, "training data"), ("test", test, "test data")):
            source = getattr(changed, role)
            if upload is not None and source is not None:
                changed = replace(changed, **{role: as_source(source, what, _read(upload, what, self.owner))})  # type: ignore[arg-type]
        return Draft(changed, self.owner)

    def keep(self, chosen: column_roles.Roles, settings: ModelSettings) -> str:
        unchanged = chosen == self.inputs.roles and settings == self.inputs.model.settings
        if unchanged and self.kept_as is not None:
            return self.kept_as
        model = (
            self.inputs.model
            if unchanged
            else replace(self.inputs.model, settings=settings, trained=None, encoder=None)
        )
        same_labels = (chosen.label, chosen.task) == (self.inputs.roles.label, self.inputs.roles.task)
        defined = replace(
            self.inputs.without_vectors(), roles=chosen, model=model, decisions=self.inputs.decisions * same_labels
        )
        if self.has_model:
            with tempfile.TemporaryDirectory() as folder:
                lean = replace(defined, train=replace(defined.train, original=None))
                study_file.save(lean, Path(folder) / "study")
                trials.as_study(Path(folder) / "study", not self.owner, "the model")
        return keep(defined, self.owner)


def open_files(
    title: str,
    train: Path,
    test: Path | None,
    chosen: column_roles.Roles,
    model: Path | None = None,
    checkpoints: Sequence[Path] = (),
    settings: ModelSettings | None = None,
    owner: str = "",
) -> str:
    fitted = model_loading.from_arguments(
        model, ModelArguments(checkpoints=checkpoints), settings or ModelSettings(), False
    )
    targets = None if test is None else as_source(test, "test data")
    return keep(
        definition.StudyDefinition(as_source(train, "training data"), targets, chosen, fitted, title=title), owner
    )


def sheets_in(upload: Upload) -> list[str]:
    if not upload.name.lower().endswith(table_files.EXCEL):
        return []
    with _on_disk(upload) as path:
        assert path is not None
        return table_files.sheet_names(path)


def open_saved(upload: Upload, trust: bool, owner: str = "") -> str:
    with _on_disk(upload) as path:
        assert path is not None
        trials.as_study(path, trust and not owner, path.name)
        return keep(study_file.load(path, trust and not owner), owner)


def _read(upload: Upload, what: str, owner: str, reading: Reading | None = None) -> Source:
    with _on_disk(upload) as path:
        assert path is not None
        read = partial(as_source, path, what, reading=reading)
        if owner:
            trials.survive(read, path.name, path.stat().st_size)
        return read()


@contextmanager
def _on_disk(upload: Upload | None) -> Iterator[Path | None]:
    if upload is None:
        yield None
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / (Path(upload.name).name.lstrip(".")[-120:] or "upload")
        try:
            path.write_bytes(upload.getvalue())
        except OSError as error:
            raise StorageError(f"{path.name} could not be stored ({error.strerror}); free some disk space.") from error
        yield path
