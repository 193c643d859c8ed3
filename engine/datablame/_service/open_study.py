"""A kept study while the server holds it in memory."""

import secrets
import tempfile
import threading
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from datablame._service.column_summary import ColumnSummary
from datablame._service.estimator_advice import EstimatorAdvice
from datablame._service.memo import Memo
from datablame._service.row_sets import NamedRows, RowSets
from datablame._service.target_table import TargetTable
from datablame.analyses.influence import texts
from datablame.analyses.versions import versions
from datablame.context import kept_studies, measures, study_file
from datablame.context.definition import StudyDefinition
from datablame.context.study_context import StudyContext
from datablame.data.io.files import as_file_name
from datablame.errors import StorageError
from datablame.models.capabilities import EMBEDDING, LINEAR_HEAD, REFIT
from datablame.models.recipe import Recipe
from datablame.numerics.arrays import Array
from datablame.remarks import Remark
from datablame.results import beside
from datablame.row_display import without_pictures
from datablame.store import archive, decisions, process_memory, study_names
from datablame.wording import Scale

_MAX_OPEN = 24
_MAX_OPEN_BYTES = 300_000_000
"""On disk. In memory a study takes a few times as much."""
_LARGE_BYTES = 20_000_000
"""For a smaller study, handing memory back takes longer than it is worth."""
_MAX_PARAMETER_NAMES = 2000

_open_studies: dict[Path, "OpenStudy"] = {}
_opening = threading.Lock()


class OpenStudy(NamedRows):
    """The rows that it names are the training rows."""

    def __init__(self, study_id: str, size: int) -> None:
        self.id = study_id
        self.size = size
        self.owner = kept_studies.owner_of(study_id)
        self.context = StudyContext(kept_studies.load(study_id))
        self.definition = self.context.definition
        self.data = self.context.raw_rows
        super().__init__(self.data.train.ids)
        self.memo = Memo()
        self.secret = secrets.token_bytes(32)
        """What its workers sign their answers with."""
        self.targets = TargetTable(self.context, self.memo)
        self.train_sets = RowSets(kept_studies.row_sets_of(study_id), len(self.data.train))
        self.target_sets = RowSets(kept_studies.row_sets_of(study_id), len(self.data.targets))
        self.columns = ColumnSummary(self.context)
        self.estimators = EstimatorAdvice(self.context, self.memo)
        self.is_model_safe = self.definition.model.model is None
        """Whether the model may run in the server's process: it is our own, or a worker has survived it."""
        self._saved_parts = _derived_parts(self.definition)

    @classmethod
    def load(cls, study_id: str, owner: str = "") -> "OpenStudy":
        """The kept study with this id. The latest few stay in memory, and every tab gets the same object."""
        study_id = kept_studies.current_id(study_id)
        path = kept_studies.path_of(study_id)
        if kept_studies.owner_of(study_id) != owner or not path.is_file():
            raise StorageError(kept_studies.MISSING)
        study_names.mark_opened(path)
        if (study := _open_studies.get(path)) is not None:
            return study
        with _opening:
            if path not in _open_studies:
                size = path.stat().st_size
                _make_room_for(size)
                _open_studies[path] = cls(study_id, size)
                _open_studies[path].release_memory()
            return _open_studies[path]

    @staticmethod
    def delete(study_id: str) -> None:
        """Delete a kept study with its decisions, and close it if it is open."""
        kept_studies.delete(study_id)
        _open_studies.pop(kept_studies.path_of(study_id), None)

    @staticmethod
    def supersede(old: str, new: str) -> None:
        """Let one kept study take another's place, unless a decision would be lost."""
        if new != old:
            kept_studies.supersede(old, new)
            _open_studies.pop(kept_studies.path_of(old), None)

    @property
    def old_versions(self) -> dict[str, str]:
        """By id, the names of the older data that it was compared with."""
        return kept_studies.old_versions(self.id)

    def release_memory(self) -> None:
        """Hand freed memory back to the system, if this study is large enough for that to matter."""
        if self.size > _LARGE_BYTES:
            process_memory.release()

    # The rows and the model.

    def rows(self, positions: Array, **findings: Any) -> pd.DataFrame:
        """Training rows as themselves, after `findings`, each of which has a value for every training row."""
        columns = {name: np.asarray(values)[positions] for name, values in findings.items()}
        return beside(pd.DataFrame(columns, index=range(len(positions))), self.data.train.shown(positions))

    def cells(self, positions: Array) -> pd.DataFrame:
        """Training rows without their pictures, for a chart's tooltips."""
        return without_pictures(self.rows(positions))

    def text_columns(self, table: pd.DataFrame) -> list[Hashable]:
        return [name for name, medium in self.data.media.items() if medium == "text" and name in table]

    @property
    def has_pictures(self) -> bool:
        return "picture" in self.data.media.values()

    @property
    def warnings(self) -> list[Remark]:
        return list(self.context.warnings)

    @property
    def refit_remarks(self) -> list[Remark]:
        """For a page that retrains: the warnings, and what was assumed about how the model is fitted."""
        return [*self.warnings, *(notice for notice in self.notices if notice.kind == "fit")]

    @property
    def column_warnings(self) -> list[Remark]:
        return self.context.column_warnings

    @property
    def notices(self) -> list[Remark]:
        return self.context.notices

    @property
    def has_classes(self) -> bool:
        return len(self.data.classes) > 0

    @property
    def writes_texts(self) -> bool:
        return self.data.task == "generation"

    @property
    def has_tokens(self) -> bool:
        """Whether a row's score can be split over its tokens."""
        return texts.has_tokens(self.context.model)

    @property
    def has_embedding(self) -> bool:
        return self.context.model.has(EMBEDDING)

    @property
    def model_name(self) -> str:
        return self.context.model.name

    @property
    def loss_name(self) -> str:
        return self.context.model.loss_name

    def scale_of(self, measure: str) -> Scale:
        """How this metric's figures are told. It needs the model."""
        return measures.scale_of(self.context, measures.find_metric(self.context, measure))

    def check_versions(self) -> None:
        """Raise the reason why no older data can be compared with this study's, if there is one."""
        versions.check_comparable(self.context)

    @property
    def recipe(self) -> Recipe | None:
        """How the network is trained, if that is known."""
        return self.context.user_model.settings.recipe

    @property
    def why_no_retraining(self) -> str | None:
        return self.context.model.why_not(REFIT)

    @property
    def parameter_names(self) -> list[str]:
        if not self.context.model.has(LINEAR_HEAD):
            return []
        return self.context.linear_proxy.head.parameter_names[:_MAX_PARAMETER_NAMES]

    # The study's file.

    @property
    def title(self) -> str:
        """The study's name, which can change while it is open."""
        return kept_studies.name_of(self.id)

    @property
    def file_name(self) -> str:
        return as_file_name(self.title, "study") + archive.SUFFIX

    @property
    def path(self) -> str:
        """Where Python finds the study. For a visitor, that is the name of the download."""
        return self.file_name if self.owner else str(kept_studies.path_of(self.id))

    @cached_property
    def needs_trust(self) -> bool:
        return any(name.endswith(".pkl") for name in archive.member_names(kept_studies.path_of(self.id)))

    def current_definition(self) -> StudyDefinition:
        """The definition, with its name, the decisions that hold and the targets that rankings have seen so far."""
        history = decisions.read(kept_studies.decisions_of(self.id))
        return replace(
            self.context.definition_so_far(),
            title=self.title,
            decisions=history.decisions,
            skipped=history.skipped,
            ranked_targets=tuple(np.flatnonzero(self.context.seen_targets()).tolist()),
        )

    def to_bytes(self) -> bytes:
        """The content of a file that `Study.open` reads."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder) / "study"
            study_file.save(self.current_definition(), path)
            return path.read_bytes()

    def save_derived_parts(self) -> None:
        """Once they exist, the default model and the vectors of texts and pictures belong in the kept file."""
        completed = self.context.definition_so_far()
        path = kept_studies.path_of(self.id)
        if _derived_parts(completed) != self._saved_parts and path.is_file():
            self._saved_parts = _derived_parts(completed)
            with suppress(StorageError):  # On a full disk the study stays as it was, and the answer still shows.
                study_file.save(completed, path)


def _make_room_for(size: int) -> None:
    """Close the studies that were opened first, until one of this size fits."""
    while _open_studies:
        open_bytes = sum(study.size for study in _open_studies.values())
        if len(_open_studies) < _MAX_OPEN and open_bytes + size <= _MAX_OPEN_BYTES:
            break
        del _open_studies[next(iter(_open_studies))]
    if size > _LARGE_BYTES:
        process_memory.release()


def _derived_parts(definition: StudyDefinition) -> tuple[bool, bool]:
    return definition.model.trained is not None, definition.train.vectors is not None
