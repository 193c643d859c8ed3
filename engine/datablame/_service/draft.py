"""A study before it is kept: uploads with their guessed settings, a sample, or a saved file."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from pandas.api.types import is_hashable

from datablame._service import uploads
from datablame._service.uploads import Upload
from datablame.analyses.versions import old_version
from datablame.context import kept_studies, label_sources, row_loading
from datablame.context.definition import StudyDefinition
from datablame.data import media
from datablame.data.building.column_guesses import likely_roles, likely_task
from datablame.data.column_roles import Roles
from datablame.data.io import picture_folders, stored_outputs
from datablame.data.io.loading import as_source
from datablame.data.io.source import TEST, TRAIN, Header, Reading, Source
from datablame.data.label_parsing import MAX_CLASSES
from datablame.data.target_types.protocol import TaskName
from datablame.models.definition import ModelArguments, ModelSettings
from datablame.models.model_loading import from_arguments
from datablame.models.registry import load_file
from datablame.models.torch.huggingface.transformer import Transformer
from datablame.models.trees import hyperparameters
from datablame.remarks import Remark, Remedy
from datablame.store import study_names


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
        user_model = uploads.read_model(model, trust=trust and not owner, **companions)
        training, testing = uploads.read_train_and_test(train, test, owner, reading, test_sheet)
        training, testing = user_model.readable(training), testing and user_model.readable(testing)
        roles = likely_roles(training, user_model.expects)
        title = train.name if model is None else f"{train.name} with {model.name}"
        return cls(StudyDefinition(training, testing, roles=roles, model=user_model, title=title), owner)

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
            train=as_source(train, TRAIN),
            test=None if test is None else as_source(test, TEST),
            roles=Roles(label, ignore=tuple(ignore)),
            model=user_model,
            title=title,
        )
        return cls(definition, owner)

    @classmethod
    def as_old_version(cls, new: StudyDefinition, train: Upload | Path, owner: str = "") -> "Draft":
        """Other training data in a study's roles and settings, with its model to be fitted again."""
        old: Source | Path
        if isinstance(train, Path):
            old = train
        else:
            reading = old_version.reading_like(new.train, uploads.sheets_in(train))
            old = uploads.read_data(train, old_version.NAME, owner, reading)
        return cls(replace(old_version.read(new, old), title=train.name), owner)

    @classmethod
    def from_saved_study(cls, upload: Upload, trust: bool, owner: str = "") -> "Draft":
        return cls(uploads.read_study(upload, trust and not owner), owner)

    sheets_in = staticmethod(uploads.sheets_in)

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

    def _with(self, **fields: Any) -> "Draft":
        return Draft(replace(self.definition, **fields), self.owner)

    def with_pictures(self, archive: Upload) -> "Draft":
        train, test = self.definition.train, self.definition.test
        with uploads.on_disk(archive) as [path]:
            read = partial(as_source, data_name="data", images=path)
            return self._with(train=read(train), test=test and read(test))

    def with_stored_outputs(self, *, probabilities: Sequence[Upload], embeddings: Sequence[Upload]) -> "Draft":
        """Each is empty, or has a file for the training data and then one for the test data if there is any."""
        old = self.definition
        with uploads.on_disk(*probabilities) as first, uploads.on_disk(*embeddings) as second:
            paths = {"probabilities": first, "embeddings": second}
            arguments = {name: files[0] if len(files) == 1 else files or None for name, files in paths.items()}
            if self.owner:
                train_ids, test_ids = Source(old.train.frame[[]]), old.test and Source(old.test.frame[[]])
                attach = partial(stored_outputs.attach, train_ids, test_ids, **arguments)
                uploads.check_in_worker(attach, first + second)
            train, test = stored_outputs.attach(old.train, old.test, **arguments)
        model = replace(old.model, settings=replace(old.model.settings, stored_predictions=bool(probabilities)))
        return self._with(train=train, test=test, model=model)

    def with_preprocessor(self, preprocessor: Upload, trust: bool) -> "Draft":
        trust = trust and not self.owner
        with uploads.on_disk(preprocessor) as [path]:
            uploads.check_in_worker(partial(load_file, path, trust), [path])
            return self._with(model=self.definition.model.behind(path, trust))

    def with_hyperparameters(self, values: Mapping[str, Any]) -> "Draft":
        """Those that are not named stay as they are."""
        current, model = self.hyperparameters or {}, self.definition.model
        changes = {name: value for name, value in values.items() if value != current.get(name)}
        if not changes:
            return self
        notices = [notice for notice in model.notices if notice.remedy != Remedy("hyperparameters")]
        return self._with(model=replace(model, model=hyperparameters.changed(model.model, changes), notices=notices))

    def with_display(self, train_display: Upload | None, test_display: Upload | None) -> "Draft":
        """Show other tables, row for row, in place of features that people cannot read."""
        train, test = self.definition.train, self.definition.test
        if train_display is not None:
            train = as_source(train, TRAIN, uploads.read_data(train_display, TRAIN, self.owner))
        if test_display is not None and test is not None:
            test = as_source(test, TEST, uploads.read_data(test_display, TEST, self.owner))
        return self._with(train=train, test=test)

    def with_positive(self, positive: Hashable | None) -> "Draft":
        return self if positive == self.definition.positive else self._with(positive=positive)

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
        return self._with(train=replace(train, **unset)) if unset else self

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
        kept = {name: getattr(model.settings, name) for name in ("stored_predictions", "transform_output")}
        new_settings = replace(ModelSettings(**settings), **kept)
        if new_roles != old.roles or new_settings != model.settings:
            model = replace(model, settings=new_settings, trained=None, encoder=None)
        elif self.kept_as is not None and verified == old.verified and votes is None:
            return self.kept_as
        has_same_labels = new_roles.label == old.roles.label and old.roles.task in (None, new_roles.task)
        title = old.title and study_names.without_number(old.title)
        new = replace(old.without_vectors(), roles=new_roles, model=model, title=title, verified=None)
        if not has_same_labels:
            new = replace(new, decisions=(), skipped=(), metric="loss", positive=None)
            new = Draft(new).without("verified", "votes").definition
        if self.has_model:
            uploads.check_model(new, trust=not self.owner)
        if verified is not None or votes is not None:  # Both name rows, which get their ids from the new roles.
            data, new = row_loading.read_rows(replace(new, owner=self.owner))
            if isinstance(verified, str | None):
                new = label_sources.with_verified(new, data, verified)
            else:
                with uploads.on_disk(verified) as [path]:
                    new = label_sources.with_verified(new, data, path)
            table = votes and uploads.read_data(votes, "table of votes", self.owner).frame
            new = label_sources.with_votes(new, data, table)
        return kept_studies.check_and_add(new, self.owner)
