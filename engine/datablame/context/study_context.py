"""What is derived from a study's definition. Each part is computed when it is first read, and never changes."""

import copy
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from datablame import remarks
from datablame.context import linear_proxy, row_loading
from datablame.context.definition import StudyDefinition
from datablame.context.linear_proxy import LinearProxy
from datablame.data import column_warnings, splits
from datablame.data.predictions import Predictions
from datablame.data.rows import Dataset, Rows, without_columns
from datablame.data.target_types.texts import refuse_texts
from datablame.estimators.declaration import Problem
from datablame.models.encoders import vectors
from datablame.models.model import Model
from datablame.models.points import Points, token_bags
from datablame.models.user_model import UserModel
from datablame.numerics.arrays import Array
from datablame.parallel import pool
from datablame.remarks import Remark
from datablame.store.cache import Cache
from datablame.store.decisions import Decision
from datablame.store.digest import digest
from datablame.store.ranked_targets import RankedTargets

T = TypeVar("T")


class StudyContext:
    """What every analysis starts from: the rows, the model on those rows, and their part of the cache."""

    def __init__(self, definition: StudyDefinition, scheduler: object = None) -> None:
        self.scheduler = scheduler
        self.pool = pool.choose(scheduler)
        self.raw_rows, self.definition = row_loading.read_rows(definition)
        """The rows as they were read, with texts and pictures as themselves."""
        self.seed = definition.seed
        self._kept: dict[str, tuple[object, Any]] = {}
        self.ranked_targets = RankedTargets(self.raw_rows.targets, definition.owner)
        if definition.ranked_targets:  # What a saved study brings joins this machine's record.
            targets = np.arange(len(self.raw_rows.targets))
            self.ranked_targets.record(np.intersect1d(definition.ranked_targets, targets))

    def reviewed(self, decisions: tuple[Decision, ...], skipped: tuple[int, ...] = ()) -> "StudyContext":
        """The same study at another point of its review. All that has been derived so far is shared."""
        other = copy.copy(self)
        for name in ("definition", "_with_vectors"):
            if name in vars(self):
                setattr(other, name, replace(getattr(self, name), decisions=decisions, skipped=skipped))
        return other

    def kept(self, name: str, key: object, compute: Callable[[], T]) -> T:
        """The last result of this name, if it has this key. For what is asked for too often to read from the cache."""
        last = self._kept.get(name)
        if last is None or last[0] != key:
            last = self._kept[name] = key, compute()
        return cast(T, last[1])

    # The rows.

    @cached_property
    def embedded_rows(self) -> Dataset:
        """The same rows, with vectors in place of texts and pictures."""
        if not self.raw_rows.media:
            return self.raw_rows
        train, test = self._with_vectors.train, self._with_vectors.test
        assert train.vectors is not None
        return vectors.attached(self.raw_rows, train.vectors, None if test is None else test.vectors)

    @property
    def model_inputs(self) -> Dataset:
        """Whichever of the two the model takes: a user's model has its own way with texts and pictures."""
        return self.embedded_rows if self.definition.model.model is None else self.raw_rows

    @property
    def encoding_notes(self) -> list[Remark]:
        """How the vectors were made."""
        return [Remark.notice("model", note) for note in self._with_vectors.encoding] if self.raw_rows.media else []

    @property
    def notices(self) -> list[Remark]:
        """What was assumed in reading the data and the model, and which columns look suspect."""
        notices = [*self.model_inputs.notices, *self.column_warnings, *self.definition.model.notices]
        if self.model_inputs is not self.raw_rows:
            notices += self.encoding_notes
        return notices

    def used_features(self, rows: Rows) -> Any:
        """The rows' features, without the columns that the model drops."""
        return without_columns(rows.features, self.unused_columns)

    @cached_property
    def column_warnings(self) -> list[Remark]:
        return column_warnings.find(self.raw_rows, self.unused_columns.union(self.definition.roles.categories))

    @cached_property
    def points(self) -> Points:
        """An embedding that owes nothing to the labels or to what the model has learned."""
        rows, given = self.embedded_rows.labelled, self.definition.model
        goes_straight_in = given.is_net and given.preprocessor is None and isinstance(rows.features, np.ndarray)
        is_ids = goes_straight_in and self.model.takes_token_ids
        return Points(rows, token_bags(rows) if is_ids else self.used_features, self.seed)

    @cached_property
    def selection_targets(self) -> Array:
        """Positions of the targets that may help to choose a fix. The other half evaluates it."""
        if not self.raw_rows.has_test:
            return np.arange(len(self.raw_rows.targets))
        return np.flatnonzero(~splits.evaluation_half(self.raw_rows.targets, self.seed))

    @property
    def targets_share_faults(self) -> bool:
        """Whether the targets were drawn from the training input, with no say of the user's."""
        definition = self.definition
        return definition.roles.split is None and (definition.test is None or bool(definition.held_out))

    def seen_targets(self) -> Array:
        """A mask of the targets that a ranking saw, or may have seen."""
        if self.definition.ranked_targets is None:
            return np.ones(len(self.raw_rows.targets), bool)
        return self.ranked_targets.mask()

    # The model.

    @cached_property
    def user_model(self) -> UserModel:
        """The definition's model, with the default one trained if there is to be one."""
        return self.definition.model.with_default(self.model_inputs, self.seed, self._data_cache)

    @cached_property
    def cache(self) -> Cache:
        """For whatever depends on these rows and this model."""
        return self._data_cache.within(self.user_model.fingerprint())

    @cached_property
    def model(self) -> Model:
        return self.user_model.adapt(self.model_inputs, self.seed, self.cache)

    @cached_property
    def linear_proxy(self) -> LinearProxy:
        refuse_texts(self.raw_rows.target_type, "A quick estimate")
        if self.model.has_linear_head:
            return linear_proxy.of_model(self.model, self.model_inputs)
        return linear_proxy.stand_in(self.embedded_rows, self.points, self.cache.within(self.encoding_notes))

    @cached_property
    def _fit_check(self) -> list[Remark]:
        # The check's advice names columns that are not features, so it depends on the whole table.
        key = ("fit check", self.raw_rows.train.table.columns.tolist())
        return remarks.from_json(self.cache.remember(key, lambda: {"x": remarks.to_json(self.model.check())})["x"])

    @property
    def fit_notes(self) -> list[Remark]:
        """What the check of the model could not tell. Results that name training rows repeat it."""
        return [remark for remark in self._fit_check if remark.level == "note"]

    @cached_property
    def warnings(self) -> list[Remark]:
        """Faults of the data, and why the model may not belong to it. Every result repeats them."""
        warnings = [*self.raw_rows.warnings, *(remark for remark in self._fit_check if remark.level == "warning")]
        for warning in warnings:
            logging.getLogger("datablame").warning(warning)
        return warnings

    def predictions(self, rows: Rows) -> Predictions:
        """For the training rows or the targets of `model_inputs`."""
        key = ("predictions", rows is self.model_inputs.train)
        return Predictions(**self.cache.remember(key, lambda: vars(self.model.predictor.predict(rows))))

    def problem(self, positions: Array, joint: bool = False) -> Problem:
        """What an estimator is handed, for the targets at these positions."""
        return Problem(
            model=self.model,
            data=self.model_inputs,
            positions=positions,
            joint=joint,
            seed=self.seed,
            cache=self.cache,
            pool=self.pool,
        )

    # The definition, with what a saved study must hold to give the same answers in a later release.

    def completed_definition(self) -> StudyDefinition:
        """With the default model, and with the vectors if any have been made."""
        model = self.user_model
        return replace(self.definition_so_far(), model=model)

    def definition_so_far(self) -> StudyDefinition:
        """With whichever of those two have been made. It starts no work."""
        definition = self._with_vectors if "_with_vectors" in vars(self) else self.definition
        return replace(definition, model=self.user_model) if "user_model" in vars(self) else definition

    def definition_to_save(self) -> StudyDefinition:
        """The completed definition, with the targets that rankings have seen so far."""
        return replace(self.completed_definition(), ranked_targets=tuple(np.flatnonzero(self.seen_targets()).tolist()))

    @cached_property
    def _with_vectors(self) -> StudyDefinition:
        return row_loading.with_vectors(self.definition, self.raw_rows)

    @property
    def unused_columns(self) -> frozenset[Any]:
        expects = self.definition.model.expects
        return frozenset() if expects is None else expects.unused

    @cached_property
    def _data_cache(self) -> Cache:
        data = self.model_inputs
        parts = [data.train, data.targets]
        if data.labelled is not data.train:
            parts.append(data.labelled)
        contents = [(rows.features, rows.ids, rows.arrays()) for rows in parts]
        return Cache(digest(data.task, data.classes, contents, data.native, self.seed))
