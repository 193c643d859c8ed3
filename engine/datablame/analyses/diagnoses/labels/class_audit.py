"""The audit of class labels.

A noise model gives each row's true class. With one anonymous label a row, it cannot tell wrong labels from classes that
overlap, so its scores are scaled by the evidence for mistakes. Mistakes that similar rows share are learned as if they
were right, and only verified rows or a review's answers reveal them.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special
from sklearn.tree import DecisionTreeClassifier

from datablame.analyses.diagnoses.labels import class_evidence, class_noise_model
from datablame.analyses.diagnoses.labels.assessment import NO_EVIDENCE_FACTOR, VERIFIED_PRIOR, Assessment, in_words
from datablame.analyses.diagnoses.labels.ensemble import Ensemble, stacking_weights
from datablame.analyses.diagnoses.labels.logit import Design
from datablame.analyses.diagnoses.labels.votes import Votes
from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import TooLargeError, listing
from datablame.numerics.arrays import Array, blocks
from datablame.progress import expect

MAX_CELLS = 50_000_000
"""Rows times classes."""
_FITTED_CELLS, _FEWEST_FITTED, _ENOUGH_VOTES = 200_000, 5000, 2500
"""The noise model is fitted on a sample. With so many of the rarest class's votes from each annotator, it knows their
share of mistakes to about a point."""
_SIGNAL_CELLS = 1_000_000
"""Up to this many rows times classes, answers weigh each predictor apart. Beyond it, that is too slow for a review."""
_LEAST_CHANCE = 0.02
"""A predictor's zero means only that no similar row had the class."""
_HARD_CASES = 0.09
"""People mislabel hard cases most, and the noise model takes those mistakes for overlap. So once there is evidence of
mistakes, their odds are raised as if up to this share of rows were wrong too. On real mistakes more would be right,
but more also flags more right labels: `benchmarks/labels.py` shows both."""


class ClassAudit:
    def __init__(self, rows: Rows) -> None:
        self._labels = rows.labels
        self._classes = rows.target_type.classes
        if len(rows) * len(self._classes) > MAX_CELLS:
            raise TooLargeError(f"The audit takes up to {MAX_CELLS:,} rows times classes; use a sample of the rows.")

    def as_outputs(self, predictions: Predictions) -> Array:
        """A model's predictions as (rows, outputs)."""
        if predictions.probabilities is None:
            return self._one_hot(predictions.values)
        return predictions.probabilities

    def as_classes(self, labels: Array) -> Array:
        """The column of `chances` that stands for each labelled row having this label."""
        return labels

    def run(self, ensemble: Ensemble, model_outputs: Array | None, votes: Votes) -> Assessment:
        """`model_outputs` are the out-of-fold predictions of the user's model, if there are any."""
        shares = np.zeros((len(ensemble.features), len(self._classes)), np.float32)
        np.add.at(shares, (votes.rows, votes.labels), 1 / np.bincount(votes.rows)[votes.rows])
        # Where the classes have rows to spare, larger leaves average over more wrong labels.
        leaf_size = int(np.clip(len(ensemble.representatives) / len(self._classes) / 200, 1, 10))
        tree = DecisionTreeClassifier(max_features="sqrt", min_samples_leaf=leaf_size)
        predictors = ensemble.prepare(tree, split_labels=shares.argmax(axis=1))
        predictions = ensemble.predict(predictors, shares, ensemble.is_train.astype(np.float32))
        if model_outputs is not None:
            predictions.append(model_outputs)
        expect("Weighing the evidence", 1e-5 * min(len(self._labels) * len(self._classes), _FITTED_CELLS))
        return self._assess(predictions, ensemble, votes, shares)

    def _assess(self, predictions: list[Array], ensemble: Ensemble, votes: Votes, shares: Array) -> Assessment:
        """`predictions` and the votes' `shares` are each (rows, classes). The smoothest prediction is first."""
        enough = _ENOUGH_VOTES * len(votes.names) / max(shares[ensemble.is_train].mean(axis=0).min(), 1e-9)
        fitted = ensemble.train_positions[: max(int(min(enough, _FITTED_CELLS / len(self._classes))), _FEWEST_FITTED)]
        fitted_predictions, labels = [one[fitted] for one in predictions], shares.argmax(axis=1)
        weights = stacking_weights(fitted_predictions, shares[fitted], np.ones(len(fitted)))

        def inputs(rows: slice | Array) -> Array:
            stacked = np.stack([prediction[rows] for prediction in predictions])
            return np.concatenate([stacked, _log(np.tensordot(weights, stacked, 1))[None]])

        def calibration(inputs: Array) -> Design:
            return Design(inputs[-1], inputs, [np.ones((inputs.shape[1], 1), np.float32)], np.zeros_like(inputs[-1]))

        fitted_votes, isolation = votes.on(fitted), ensemble.isolation
        noise_model = class_noise_model.fit(inputs(fitted), votes=fitted_votes, isolation=isolation[fitted])
        calibrated = calibration(inputs(fitted)).fit(labels[fitted])
        predicted, prior = np.empty((2, *shares.shape), np.float32)
        for rows in blocks(len(shares), len(self._classes) * len(predictions)):
            block = inputs(rows)
            predicted[rows], prior[rows] = calibration(block).predict(calibrated), noise_model.true_class(block)
        predicted, prior = predicted.clip(1e-6), prior.clip(1e-30)
        posterior = noise_model.posterior(prior, votes, isolation)[0].astype(np.float32)

        is_given = self._one_hot(np.pad(self._labels, (0, len(shares) - len(self._labels))))
        by_annotators = class_evidence.from_annotators(fitted_votes, predicted[fitted])
        by_features = class_evidence.from_features(
            fitted_predictions,
            labels=labels[fitted],
            posterior=posterior[fitted],
            log_likelihood=noise_model.posterior(prior[fitted], fitted_votes, isolation[fitted])[1],
            features=ensemble.features[fitted],
        )
        is_assessed = class_evidence.recognised_classes(fitted_predictions, labels[fitted])[is_given.argmax(axis=1)]
        is_assessed[: len(self._labels)] |= np.bincount(votes.rows) > 1
        belief = max(float(special.expit(max(by_features, by_annotators))), NO_EVIDENCE_FACTOR)

        if_wrong = posterior * (1 - is_given)
        if by_annotators < 0:
            overlap, suspects = (1 - prior[fitted].max(axis=1)).mean(), if_wrong[fitted].sum() / len(fitted)
            if_wrong *= 1 + _HARD_CASES * belief**2 * overlap / (overlap + suspects + 1e-9) / (suspects + 0.01)
        if_wrong /= (if_wrong + posterior * is_given).sum(axis=1, keepdims=True)
        if_wrong *= np.where(is_assessed, belief, NO_EVIDENCE_FACTOR)[:, None]
        signals = [predicted, prior, posterior, *(predictions if shares.size <= _SIGNAL_CELLS else ())]
        trust = belief * is_assessed.any()
        return Assessment(
            chances=if_wrong + is_given * (1 - if_wrong.sum(axis=1, keepdims=True)).clip(0),
            predicted=predicted,
            prior=trust * prior + (1 - trust) * predicted,
            signals=np.stack([_log(signal) / 2 for signal in signals]),
            is_assessed=is_assessed,
            notes=np.array(self._notes(is_assessed[: len(self._labels)]), str),
        )

    def verify(self, assessment: Assessment, terms: list[Array], rows: Array, labels: Array) -> Assessment:
        """Fit the true class q to the verified `rows`, and move as few rows as it takes to turn the prior into q.

        Mistakes that cancel out leave no trace in q. At the other extreme from moving the fewest, a label says nothing
        more than its features do. That reading gets the weight that the first has as a share of it.
        """
        predicted, prior, known = assessment.predicted, assessment.prior.clip(1e-6), np.arange(len(rows))
        ones = np.ones((len(prior), 1), np.float32)
        design = Design(np.log(predicted.clip(0.003)), assessment.signals[:2], [ones, *terms], np.zeros_like(prior))
        # Whether there is anything to learn shows sooner with smaller terms, which fit less noise.
        cautious = replace(design.take(rows), terms=[ones[rows], *(0.4 * x[rows] for x in terms)])
        held_out = cautious.out_of_fold(labels, known)
        new, *old = (np.log(p[known, labels].clip(0.003)).sum() for p in (held_out, predicted[rows], prior[rows]))
        belief = float(special.expit(new - max(old) + VERIFIED_PRIOR))

        true_class = design.predict(design.take(rows).fit(labels))
        stays, surplus = assessment.chances * np.minimum(true_class / prior, 1), (true_class - prior).clip(0) + 1e-12
        moved = stays + (1 - stays.sum(axis=1, keepdims=True)).clip(0) * surplus / surplus.sum(axis=1, keepdims=True)
        fewest, most = np.abs(true_class - predicted).sum() / 2, (1 - (true_class * predicted).sum(axis=1)).sum()
        # Votes say much more than the features do, so a row keeps what it had unless the prior was the labels' own.
        share = min(fewest, np.abs(true_class - prior).sum() / 2) / max(most, 1e-9)
        moved += share * (true_class - moved)

        # Both ends are means over the verified rows: of the classes that q finds too rare, and of all disagreement.
        shortfall = ((self._one_hot(labels) - predicted[rows]) * (held_out > predicted[rows])).sum(axis=1)
        disagreement = 1 - predicted[rows, labels]
        margins = [2 * np.sqrt((values.var() + 1 / len(rows)) / len(rows)) for values in (shortfall, disagreement)]
        return replace(
            assessment,
            chances=assessment.chances + belief * (moved - assessment.chances),
            is_assessed=assessment.is_assessed | (belief > 0.5),
            notes=assessment.notes[: 0 if belief > 0.5 else None],
            bounds=np.array([shortfall.mean() - margins[0], disagreement.mean() + margins[1]]),
        )

    def alternatives(self, assessment: Assessment, chances: Array) -> Array:
        """The likeliest other label. Where the given one is certain, the predictions name it."""
        others = chances + 1e-20 * assessment.predicted[: len(chances)]
        others[np.arange(len(others)), self._labels] = -1
        return np.asarray(others.argmax(axis=1))

    def reasons(self, assessment: Assessment, flagged: Array, alternatives: Array, neighbours: Array) -> pd.Categorical:
        """A sentence for each labelled row. `neighbours` has the positions of its most similar rows, or -1."""
        rows = np.arange(len(flagged))
        is_assessed, support = assessment.is_assessed[rows] | flagged, assessment.predicted[rows, alternatives]
        is_disputed = is_assessed & (flagged | (support > 0.5))
        named_class = np.where(is_disputed, alternatives, self._labels)
        agrees = (self._labels[neighbours] == named_class[:, None]) & (neighbours >= 0)
        return in_words(
            self._reason,
            is_assessed=is_assessed,
            is_disputed=is_disputed,
            is_predicted=np.maximum(support, assessment.prior[rows, alternatives])
            > assessment.prior[rows, self._labels],
            named_class=named_class,
            agreeing=agrees.sum(axis=1),
            compared=(neighbours >= 0).sum(axis=1),
        )

    def _notes(self, is_assessed: Array) -> list[str]:
        if is_assessed.all() or not is_assessed.any():
            return []
        names = listing(self._classes[np.unique(self._labels[~is_assessed])], 5)
        return [f"The features say too little to judge the rows labelled {names}, so only a review can flag them."]

    def _reason(
        self, *, is_assessed: int, is_disputed: int, is_predicted: int, named_class: int, agreeing: int, compared: int
    ) -> str:
        name = repr(str(self._classes[named_class]))
        similar_rows = f"{agreeing} of its {compared} most similar rows {'is' if agreeing == 1 else 'are'}"
        if not is_assessed:
            return f"The features say too little to judge {name}: {similar_rows} labelled so too."
        if not is_disputed:
            return f"Nothing speaks clearly against {name}: {similar_rows} labelled so too."
        witness = "Models that never saw this row" if is_predicted else "The mistakes seen in rows like this one"
        conjunction = "and" if 2 * agreeing >= compared else "though only"
        return f"{witness} point to {name}, {conjunction} {similar_rows} labelled so."

    def _one_hot(self, labels: Array) -> Array:
        return np.asarray(labels[:, None] == np.arange(len(self._classes)), np.float32)


def _log(chances: Array) -> Array:
    return np.asarray(np.log(np.clip(chances, _LEAST_CHANCE, 1)), np.float32)
