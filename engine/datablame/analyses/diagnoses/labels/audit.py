"""Running the audit on a study: predict each row without its label, then assess the label by its type."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses.diagnoses.labels import copies, logit, votes
from datablame.analyses.diagnoses.labels.assessment import Assessment
from datablame.analyses.diagnoses.labels.class_audit import ClassAudit
from datablame.analyses.diagnoses.labels.ensemble import Ensemble, expected_seconds
from datablame.analyses.diagnoses.labels.number_audit import NumberAudit
from datablame.context.study_context import StudyContext
from datablame.data import splits
from datablame.data.fingerprints import distinct_numbers
from datablame.data.rows import Rows
from datablame.data.target_types.texts import refuse_texts
from datablame.errors import Error
from datablame.models.capabilities import REFIT
from datablame.models.points import Points
from datablame.numerics.arrays import Array
from datablame.numerics.threads import one_thread
from datablame.progress import expect, track
from datablame.store import process_memory

_SIMILAR_ROWS, _FOLDS = 10, 5
"""What a review's card has room for; and folds in which the user's model sees most rows, for five fits."""
_MOST_REFITTED_ROWS = 5000
"""Of more training rows, the user's model is refitted on a sample, so that its vote costs no more."""
_FEWEST_VERIFIED, _MOST_VERIFIED = 10, 5000
"""Fewer cannot be cross-validated, and more add little to a fit of a few hundred terms."""


class StudyAudit:
    """All that holds before a review starts. The slow part comes from the cache, and the rest is made on demand."""

    def __init__(self, context: StudyContext) -> None:
        self._context, data, definition = context, context.raw_rows, context.definition
        refuse_texts(data.target_type, "Finding wrong labels")
        self.of_type = ClassAudit(data.labelled) if len(data.classes) else NumberAudit(data.labelled)
        self.votes, self.annotator_column = votes.of_study(context), votes.annotator_column(context)
        self._adds_targets = definition.verified == "test" and not data.holds_out
        self.is_verified = np.full(len(data.labelled), definition.verified == "all")
        """A mask of the labelled rows whose labels are known to be right."""
        if definition.train.verified is not None:
            self.is_verified |= definition.train.verified.iloc[data.labelled.origins, 0].to_numpy(bool)
        if definition.verified == "test" and data.holds_out:
            self.is_verified[data.held_out] = True

        cast = (self.votes.rows, self.votes.annotators, self.votes.labels) if len(self.votes.names) > 1 else None
        key = ("audit", context.encoding_notes, definition.verified == "test", cast, self.annotator_column)
        arrays = context.cache.remember(key, self._compute)
        self.neighbours: Array = arrays.pop("neighbours")
        """Positions of each row's most similar rows: (rows, up to 10), with -1 where there are too few."""
        self.in_conflict: Array = arrays.pop("in_conflict")
        """Whether an identical row has another label."""
        self.refit_failed = bool(arrays.pop("refit_failed"))
        self.unaided = Assessment(**arrays)
        """What the given labels alone show."""

    @cached_property
    def assessment(self) -> Assessment:
        """With what all the verified rows show."""
        targets = np.arange(len(self._context.raw_rows.targets))
        if self._context.definition.verified == "test":  # They have then had a part in choosing the suggestions.
            self._context.ranked_targets.record(targets)
        return self.verified_by(targets)

    def verified_by(self, targets: Array) -> Assessment:
        """With what the verified training rows show and, if the targets are verified, those at these positions."""
        context, data = self._context, self._context.raw_rows
        is_learned = self.is_verified & (context.definition.verified != "all")
        rows, labels = np.flatnonzero(is_learned), data.labelled.labels[is_learned]
        if context.definition.verified == "test":
            rows = len(data.labelled) + targets if self._adds_targets else data.held_out[targets]
            labels = data.targets.labels[targets]
        if len(rows) < _FEWEST_VERIFIED:
            return self.unaided
        drawn = np.random.default_rng(context.seed).permutation(len(rows))[:_MOST_VERIFIED]
        return self.of_type.verify(self.unaided, self.terms, rows[drawn], labels[drawn])

    @cached_property
    def terms(self) -> list[Array]:
        return logit.smooth_terms(self._features(), self._context.seed)

    def _used_features(self, rows: Rows) -> Any:
        """Who gave a label says nothing about the true one."""
        features = self._context.used_features(rows)
        if isinstance(features, pd.DataFrame) and self.annotator_column in features and features.shape[1] > 1:
            return features.drop(columns=[self.annotator_column])
        return features

    def _features(self) -> Array:
        context, data = self._context, self._context.embedded_rows
        points = context.points
        if self.annotator_column is not None:
            points = Points(data.labelled, self._used_features, context.seed)
        features = points.embed(data.labelled)
        return np.concatenate([features, points.embed(data.targets)]) if self._adds_targets else features

    def _compute(self) -> dict[str, Any]:
        context, data, seed = self._context, self._context.model_inputs, self._context.seed
        count = len(data.labelled)
        expect("Auditing the labels", 1.5 * expected_seconds(count))
        feature_ids = distinct_numbers(self._used_features(context.raw_rows.labelled))
        features = self._features()
        related = copies.find(data.labelled, feature_ids=feature_ids, features=features[:count], seed=seed)
        model_outputs, refit_failed = self._model_outputs(related.groups)
        if self._adds_targets:
            related = related.with_test_rows(len(data.targets), context.raw_rows.copies)

        may_train = np.arange(len(features)) < count
        if data.holds_out:  # Held-out rows that will judge the corrections have no say in them.
            is_judge = splits.evaluation_half(data.targets, seed) | (context.definition.verified == "test")
            may_train[data.labelled.ids.get_indexer(data.targets.ids[is_judge])] = False
        with one_thread():  # Its long steps share out their rows among the cores.
            ensemble = Ensemble(features, related, may_train=may_train, seed=seed)
            assessment = self.of_type.run(ensemble, model_outputs, self.votes)
        neighbours = ensemble.neighbours[:count, :_SIMILAR_ROWS].copy()
        del features, ensemble
        if count > 200_000:
            process_memory.release()
        in_conflict = copies.conflicts(feature_ids, data.labelled.labels)
        return vars(assessment) | {"neighbours": neighbours, "in_conflict": in_conflict, "refit_failed": refit_failed}

    def _model_outputs(self, groups: Array) -> tuple[Array | None, bool]:
        """The user's model's predictions of labels that it has not memorised, and whether refitting it failed."""
        context, data = self._context, self._context.model_inputs
        tests, given = [data.targets] if self._adds_targets else [], context.definition.model
        if given.model is not None and not given.is_net and context.model.has(REFIT):
            try:
                return self._out_of_fold(groups, tests), False
            except Error:
                return None, True
        if data.labelled.probabilities is None:
            return None, False
        parts = [self.of_type.as_outputs(context.model.predictor.predict(rows)) for rows in (data.labelled, *tests)]
        return np.concatenate(parts, dtype=np.float32), False

    def _out_of_fold(self, groups: Array, tests: list[Rows]) -> Array:
        """Each labelled row as predicted by a fit without its group, and then `tests` by the last of those fits."""
        refit, data, as_outputs = self._context.model.get(REFIT), self._context.model_inputs, self.of_type.as_outputs
        folds, outputs = splits.folds(replace(data.labelled, groups=groups), _FOLDS, self._context.seed), []
        drawn = np.sort(np.random.default_rng(self._context.seed).permutation(len(data.train))[:_MOST_REFITTED_ROWS])
        seconds = _FOLDS * refit.seconds() * len(drawn) / len(data.train)
        for fold in track(np.unique(folds).tolist(), "Refitting your model in folds", seconds):
            fitted = refit.fit(data.train.take(drawn[folds[data.train_positions[drawn]] != fold]))
            outputs.append(as_outputs(fitted.predict(data.labelled.take(np.flatnonzero(folds == fold)))))
        in_order = np.concatenate(outputs)[np.argsort(np.argsort(folds, kind="stable"))]
        return np.concatenate([in_order, *(as_outputs(fitted.predict(rows)) for rows in tests)], dtype=np.float32)


def run(context: StudyContext) -> StudyAudit:
    """It stays in memory, since every answer of a review starts from it."""
    return context.kept("label audit", None, lambda: StudyAudit(context))
