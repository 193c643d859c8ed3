"""The ways to a new study: uploads with their guessed settings, samples, and saved files."""

import tempfile
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from datablame import inputs
from datablame._service.studies import keep
from datablame.data import roles
from datablame.data.rows import Task
from datablame.data.sources import Source, as_source
from datablame.models import given, handover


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

    inputs: inputs.Inputs
    kept_as: str | None = None
    """The study that these inputs are, until they change."""

    @classmethod
    def from_uploads(
        cls, train: Upload, test: Upload | None, model: Upload | None, trust: bool, extras: ModelExtras
    ) -> "Draft":
        with ExitStack() as stack:
            model_path, architecture, *saved = (
                stack.enter_context(_on_disk(upload)) for upload in (model, extras.architecture, *extras.checkpoints)
            )
            companions = handover.Companions(
                None, architecture, extras.activation, saved, extras.learning_rates, None, extras.hyperparameters
            )
            fitted = handover.from_arguments(model_path, companions, given.ModelSettings(), trust)
        training = _read(train, "training data")
        guess = roles.Roles(roles.likely_label(training.frame, fitted.expects), id=roles.likely_id(training.frame))
        guess = replace(guess, id=None) if guess.id == guess.label else guess
        title = train.name if model is None else f"{train.name} with {model.name}"
        return cls(
            inputs.Inputs(training, None if test is None else _read(test, "test data"), guess, fitted, title=title)
        )

    @property
    def columns(self) -> list[Hashable]:
        return list(self.inputs.train.frame.columns)

    @property
    def has_model(self) -> bool:
        return self.inputs.model.model is not None

    @property
    def is_net(self) -> bool:
        return self.inputs.model.is_net

    def task_for(self, label: Hashable) -> Task:
        expects = self.inputs.model.expects
        if expects is not None and expects.task is not None:
            return expects.task
        chosen = self.inputs.roles
        return (
            chosen.task if chosen.task and label == chosen.label else roles.likely_task(self.inputs.train.frame[label])
        )

    def with_preprocessor(self, preprocessor: Upload, trust: bool) -> "Draft":
        with _on_disk(preprocessor) as path:
            return Draft(replace(self.inputs, model=self.inputs.model.behind(path, trust)))

    def with_display(self, train: Upload | None, test: Upload | None) -> "Draft":
        """Show other tables, row for row, in place of features that people cannot read."""
        changed = self.inputs
        for role, upload, what in (("train", train, "training data"), ("test", test, "test data")):
            source = getattr(changed, role)
            if upload is not None and source is not None:
                changed = replace(changed, **{role: as_source(source, what, _read(upload, what))})  # type: ignore[arg-type]
        return Draft(changed)

    def keep(self, chosen: roles.Roles, settings: given.ModelSettings) -> str:
        unchanged = chosen == self.inputs.roles and settings == self.inputs.model.settings
        if unchanged and self.kept_as is not None:
            return self.kept_as
        model = (
            self.inputs.model
            if unchanged
            else replace(self.inputs.model, settings=settings, trained=None, encoder=None)
        )
        same_labels = (chosen.label, chosen.task) == (self.inputs.roles.label, self.inputs.roles.task)
        return keep(replace(self.inputs, roles=chosen, model=model, decisions=self.inputs.decisions * same_labels))


def open_files(title: str, train: Path, test: Path | None, chosen: roles.Roles) -> str:
    targets = None if test is None else as_source(test, "test data")
    return keep(inputs.Inputs(as_source(train, "training data"), targets, chosen, title=title))


def open_saved(upload: Upload, trust: bool) -> str:
    with _on_disk(upload) as path:
        assert path is not None
        return keep(inputs.load(path, trust))


def _read(upload: Upload, what: str) -> Source:
    with _on_disk(upload) as path:
        return as_source(path, what)


@contextmanager
def _on_disk(upload: Upload | None) -> Iterator[Path | None]:
    if upload is None:
        yield None
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / (Path(upload.name).name.lstrip(".")[-120:] or "upload")
        path.write_bytes(upload.getvalue())
        yield path
