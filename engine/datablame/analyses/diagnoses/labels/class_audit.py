"""The audit of class labels.

A noise model gives each row's true class. Its likelihood cannot tell wrong labels from classes that overlap, or from
features that say nothing. So the scores are scaled by the evidence for mistakes, and labels of a class that the
predictors do not recognise are not assessed.

Mistakes that follow the features, so that similar rows share them, look like overlapping classes. The ranking
survives that, but the scores and their sum come out too low.
"""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from datablame.analyses.diagnoses.labels import class_evidence, class_noise_model
from datablame.analyses.diagnoses.labels.findings import NO_EVIDENCE_FACTOR, Findings
from datablame.analyses.diagnoses.labels.predictors import blending
from datablame.analyses.diagnoses.labels.predictors.ensemble import Ensemble
from datablame.analyses.diagnoses.labels.reasons import in_words
from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import TooLargeError, listing
from datablame.numerics.arrays import Array, blocks
from datablame.progress import expect

MAX_CELLS = 50_000_000
"""Rows times classes."""
_FITTED_CELLS = 200_000
_VOUCHING_PROBABILITY = 0.75
"""The features vouch for a label if, without seeing it, they make its class at least this likely."""


class ClassAudit:
    def __init__(self, rows: Rows) -> None:
        self._labels = rows.labels
        self._classes = rows.target_type.classes
        if len(rows) * len(self._classes) > MAX_CELLS:
            raise TooLargeError(f"The audit takes up to {MAX_CELLS:,} rows times classes; use a sample of the rows.")

    def as_outputs(self, predictions: Predictions) -> Array:
        if predictions.probabilities is None:
            return self._one_hot(predictions.values)
        return predictions.probabilities

    def run(self, ensemble: Ensemble, model_outputs: Array | None) -> Findings:
        # Where the classes have rows to spare, larger leaves average over more wrong labels.
        leaf_size = int(np.clip(len(ensemble.representatives) / len(self._classes) / 200, 1, 10))
        tree = DecisionTreeClassifier(max_features="sqrt", min_samples_leaf=leaf_size)
        predictors = ensemble.prepare(tree, split_labels=self._labels)
        predictions = ensemble.predict(predictors, self._one_hot(self._labels), ensemble.is_train.astype(np.float32))
        if model_outputs is not None:
            predictions.append(model_outputs)
        expect("Weighing the evidence", 1e-5 * min(len(self._labels) * len(self._classes), _FITTED_CELLS))
        return self._assess(predictions, ensemble)

    def suggested(self, findings: Findings, is_flagged: Array) -> Array:
        return np.where(is_flagged, findings.alternative, self._labels)

    def reasons(self, findings: Findings, neighbours: Array) -> pd.Categorical:
        is_disputed = findings.is_assessed & findings.is_disputed
        named_class = np.where(is_disputed, findings.alternative, self._labels)
        agrees = (self._labels[neighbours] == named_class[:, None]) & (neighbours >= 0)
        return in_words(
            self._reason,
            is_assessed=findings.is_assessed,
            is_disputed=is_disputed,
            named_class=named_class,
            agreeing=agrees.sum(axis=1),
            compared=(neighbours >= 0).sum(axis=1),
        )

    def _assess(self, predictions: list[Array], ensemble: Ensemble) -> Findings:
        """`predictions` are each (rows, classes), the smoothest first."""
        fitted_rows = ensemble.train_positions[: max(_FITTED_CELLS // len(self._classes), 5000)]
        fitted_labels = self._labels[fitted_rows]
        fitted_predictions = [prediction[fitted_rows] for prediction in predictions]
        shares = blending.stacking_weights(fitted_predictions, self._one_hot(fitted_labels), np.ones(len(fitted_rows)))

        def with_log_blend(rows: slice | Array) -> Array:
            stacked = np.stack([prediction[rows] for prediction in predictions])
            blend = np.clip(np.tensordot(shares, stacked, 1), 0.02, 1)
            return np.concatenate([stacked, np.log(blend)[None]])

        fitted_inputs, fitted_isolation = with_log_blend(fitted_rows), ensemble.isolation[fitted_rows]
        noise_model = class_noise_model.fit(fitted_inputs, labels=fitted_labels, isolation=fitted_isolation)
        score, disagreement, support = np.empty((3, len(self._labels)))
        alternative = np.empty_like(self._labels)
        for rows in blocks(len(self._labels), len(self._classes) * len(predictions)):
            inputs, labels = with_log_blend(rows), self._labels[rows]
            joint = noise_model.joint(inputs, labels=labels, isolation=ensemble.isolation[rows])
            if_wrong = joint * (1 - self._one_hot(labels))
            score[rows] = if_wrong.sum(axis=1) / joint.sum(axis=1)
            alternative[rows] = if_wrong.argmax(axis=1)
            disagreement[rows] = np.exp(inputs[-1, np.arange(len(labels)), alternative[rows]])
            support[rows] = noise_model.true_class(inputs)[np.arange(len(labels)), labels]

        mistake_probability = class_evidence.probability_of_mistakes(
            fitted_predictions,
            labels=fitted_labels,
            joint=noise_model.joint(fitted_inputs, labels=fitted_labels, isolation=fitted_isolation),
            features=ensemble.features[fitted_rows],
        )
        is_assessable = class_evidence.assessable_classes(fitted_predictions, fitted_labels, mistake_probability)
        is_assessed = is_assessable[self._labels]
        score *= np.where(is_assessed, max(mistake_probability, NO_EVIDENCE_FACTOR), NO_EVIDENCE_FACTOR)
        return Findings(
            score=score,
            alternative=alternative,
            disagreement=disagreement,
            is_disputed=(score > 0.5) | (disagreement > 0.5),
            is_doubtful=support < _VOUCHING_PROBABILITY,
            is_assessed=is_assessed,
            notes=np.array(self._notes(is_assessed), str),
        )

    def _notes(self, is_assessed: Array) -> list[str]:
        if is_assessed.all() or not is_assessed.any():
            return []
        names = listing(self._classes[np.unique(self._labels[~is_assessed])], 5)
        return [f"The features say too little to judge the rows labelled {names}, so none is flagged."]

    def _reason(self, *, is_assessed: int, is_disputed: int, named_class: int, agreeing: int, compared: int) -> str:
        name = repr(str(self._classes[named_class]))
        similar_rows = f"{agreeing} of its {compared} most similar rows {'is' if agreeing == 1 else 'are'}"
        if not is_assessed:
            return f"The features say too little to judge {name}: {similar_rows} labelled so too."
        if not is_disputed:
            return f"Nothing speaks clearly against {name}: {similar_rows} labelled so too."
        conjunction = "and" if 2 * agreeing >= compared else "though only"
        return f"Models that never saw this row point to {name}, {conjunction} {similar_rows} labelled so."

    def _one_hot(self, labels: Array) -> Array:
        return np.asarray(labels[:, None] == np.arange(len(self._classes)), np.float32)
