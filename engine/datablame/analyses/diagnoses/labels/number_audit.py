"""The audit of numeric labels.

Residuals from the blended predictions are taken as a mixture. Right labels give Student's t, on a scale that follows
similar rows. Wrong ones give a Cauchy distribution as wide as the labels themselves. The rows are predicted
again with the suspects weighted down, so that one gross error does not cast suspicion on the rows around it.
Predictions that explain little of the labels condemn none of them. Nor does a guess: where the predictors disagree, as
on a row with a wild feature, the scale is their spread, and no prediction lies beyond the trusted labels and the
row's own.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeRegressor

from datablame.analyses.diagnoses.labels.assessment import NO_EVIDENCE_FACTOR, VERIFIED_PRIOR, Assessment, in_words
from datablame.analyses.diagnoses.labels.ensemble import FOREST, Ensemble, skill, stacking_weights
from datablame.analyses.diagnoses.labels.predictors import Predictor
from datablame.analyses.diagnoses.labels.votes import Votes
from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.numerics.arrays import Array

_NORMAL_DECILE_RANGE = 2.56
"""From the first to the last decile of a normal distribution, in standard deviations."""
_LEAST_SKILL = 0.15
"""With less of the variance explained, a large residual is only a large label."""
_MOST_CERTAIN = 0.999
"""Right labels have heavier tails than any model of them, so no residual alone makes a mistake certain."""


class NumberAudit:
    """It has the methods of `ClassAudit`."""

    def __init__(self, rows: Rows) -> None:
        self._labels = rows.labels
        self._scale = LabelScale(rows.labels)
        self._values = self._scale.transform(rows.labels)
        self._decimals = _decimals(rows.labels)

    def as_outputs(self, predictions: Predictions) -> Array:
        return predictions.values[:, None]

    def as_classes(self, labels: Array) -> Array:
        return np.asarray(labels != self._labels, np.intp)

    def run(self, ensemble: Ensemble, model_outputs: Array | None, votes: Votes) -> Assessment:
        values = np.pad(self._values, (0, len(ensemble.features) - len(self._values)))
        clipped = np.clip(values, -6, 6)
        is_varied = _is_varied(self._values)
        predictors = ensemble.prepare(DecisionTreeRegressor(max_features=0.4), split_labels=clipped)
        own = [] if model_outputs is None else [np.clip(self._scale.transform(model_outputs), -20, 20)]

        train_labels, weights = clipped[:, None], ensemble.is_train.astype(float)
        for _ in range(3 if len(values) <= 100_000 else 2):
            trusted = values[weights >= weights.max() / 2]
            predictions = ensemble.predict(predictors, train_labels, weights) + own
            predicted, dissent = _blend(predictions, train_labels, weights)
            predicted = predicted.clip(np.minimum(values, trusted.min()), np.maximum(values, trusted.max()))
            residuals = values - predicted
            typical = np.maximum(_typical_errors(residuals, ensemble, predictors[FOREST], weights, is_varied), dissent)
            for prediction in own:  # A label that the user's model predicts without having seen it is no outlier.
                residuals = np.minimum(np.abs(residuals), np.abs(values - prediction[:, 0]))
            score = self._outlier_chances(residuals, predicted, typical, ensemble.is_train)
            weights = ensemble.is_train * np.maximum(1 - score, 1e-3)
            train_labels = np.where(score > 0.5, predicted, values)[:, None]

        is_assessed = skill(predictions, clipped[:, None], weights, weights.sum()) > _LEAST_SKILL
        notes = ["The label is skewed, so it is judged on a log scale."] if self._scale.is_log else []
        signals = [special.logit(score.clip(0.01, 0.99)) / 2, np.arcsinh(residuals / typical)]
        return Assessment(
            chances=_right_or_wrong(score if is_assessed else NO_EVIDENCE_FACTOR * score),
            predicted=predicted,
            prior=typical,
            signals=np.stack([np.column_stack([0 * signal, signal]) for signal in signals]).astype(np.float32),
            is_assessed=np.full(len(values), is_assessed),
            notes=np.array(notes, str),
        )

    def verify(self, assessment: Assessment, terms: list[Array], rows: Array, labels: Array) -> Assessment:
        """Where the predictions miss the verified rows in a way that can be learned, they had learned wrong labels."""
        misses = np.clip(self._scale.transform(labels) - assessment.predicted[rows], -6, 6)
        design, ridge = np.hstack([x[rows] for x in terms]).astype(float), RidgeCV(np.logspace(-3, 3, 7))
        left = misses - cross_val_predict(ridge, design, misses, cv=KFold(5, shuffle=True, random_state=0))
        gain = len(rows) * np.log((np.abs(misses).sum() + 1e-9) / (np.abs(left).sum() + 1e-9))  # Of Laplace errors.
        if gain + VERIFIED_PRIOR < 0:
            return assessment
        slopes = np.split(ridge.fit(design, misses).coef_, np.cumsum([x.shape[1] for x in terms])[:-1])
        predicted = assessment.predicted + ridge.intercept_ + sum(x @ b for x, b in zip(terms, slopes, strict=True))
        typical, count = np.full(len(predicted), 1.5 * np.median(np.abs(left)) + 1e-3), len(self._values)
        residuals = np.pad(self._values - predicted[:count], (0, len(predicted) - count))
        score = self._outlier_chances(residuals, predicted, typical, np.arange(len(predicted)) < count)
        is_assessed = np.ones(len(score), bool)
        return replace(
            assessment, chances=_right_or_wrong(score), predicted=predicted, prior=typical, is_assessed=is_assessed
        )

    def alternatives(self, assessment: Assessment, chances: Array) -> Array:
        values = self._scale.inverse_transform(assessment.predicted[: len(chances)])
        return values if self._decimals is None else values.round(self._decimals)

    def reasons(self, assessment: Assessment, flagged: Array, alternatives: Array, neighbours: Array) -> pd.Categorical:
        errors = (self._values - assessment.predicted[: len(flagged)]) / assessment.prior[: len(flagged)]
        return in_words(_reason, errors=np.clip(errors, -100, 100).round())

    def _outlier_chances(self, residuals: Array, predicted: Array, typical: Array, is_train: Array) -> Array:
        """Each row's posterior for the mixture's wide component, whose share is fitted by expectation-maximisation."""
        if self._scale.is_log and self._decimals is not None:
            # A count of n varies by √n through chance alone, which on a log scale is most where it is small.
            step, labels = 10.0**-self._decimals, np.pad(self._labels, (0, len(typical) - len(self._labels)))
            smaller = np.maximum(np.minimum(labels, self._scale.inverse_transform(predicted)), step)
            by_chance = self._scale.transform(smaller + np.sqrt(smaller * step)) - self._scale.transform(smaller)
            # Rounded measurements, such as whole kilograms, vary less than counts do, and get only that allowance.
            dispersion = np.sqrt(np.minimum(np.square(residuals / by_chance), 9)[is_train].mean())
            typical = np.maximum(typical, min(dispersion, 1) * by_chance)
        if_wrong = stats.cauchy.logpdf(residuals, scale=np.maximum(1, 4 * typical))
        if_right = stats.t.logpdf(residuals, 7, scale=typical)
        wrong_share = 0.05
        for _ in range(30):
            probabilities = special.expit(if_wrong - if_right + special.logit(wrong_share))
            wrong_share = min((probabilities[is_train].sum() + 0.1) / (is_train.sum() + 10), 0.4)
        return np.asarray(_MOST_CERTAIN * probabilities)


class LabelScale:
    """Standardises labels by their quantiles, after taking logs if that makes skewed ones more even."""

    def __init__(self, labels: Array) -> None:
        positive = labels[labels > 0]
        self._shift = float(np.quantile(positive, 0.05)) if 0 < len(positive) < len(labels) else 0.0
        self.is_log = False
        if labels.min() >= 0 and len(positive) and _skewness(labels) > 0.2:
            self.is_log = abs(_skewness(np.log(labels + self._shift))) < _skewness(labels)
        values = self._logged_if_skewed(labels)
        low, self._median, high = np.quantile(values, [0.1, 0.5, 0.9])
        self._spread = (high - low) / _NORMAL_DECILE_RANGE or values.std() or 1.0

    def transform(self, labels: Array) -> Array:
        return np.asarray((self._logged_if_skewed(labels) - self._median) / self._spread)

    def inverse_transform(self, values: Array) -> Array:
        values = values * self._spread + self._median
        return np.asarray(np.maximum(np.exp(values) - self._shift, 0) if self.is_log else values)

    def _logged_if_skewed(self, labels: Array) -> Array:
        return np.asarray(np.log(np.maximum(labels + self._shift, 1e-300))) if self.is_log else labels


def _skewness(values: Array) -> float:
    """By quantiles, which a few wrong labels cannot move."""
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
    return float((high + low - 2 * median) / (high - low or 1))


def _right_or_wrong(score: Array) -> Array:
    return np.column_stack([1 - score, score])


def _reason(errors: int) -> str:
    if abs(errors) < 2:
        return "The label is close to what the other rows predict."
    size = "over 100" if abs(errors) == 100 else abs(errors)
    side = "above" if errors > 0 else "below"
    return f"The label is {size} typical errors {side} what the other rows predict."


def _blend(predictions: list[Array], labels: Array, weights: Array) -> tuple[Array, Array]:
    """The stacked prediction, and the spread of the predictors around it, both (rows,)."""
    mean = weights @ labels / weights.sum()
    centred = [prediction - mean for prediction in predictions]
    # A predictor that says nearly the same of every row could otherwise get a huge weight.
    shares = np.minimum(stacking_weights(centred, labels - mean, weights), 2)
    each, parts = np.stack(centred)[..., 0], shares / (shares.sum() or 1)
    return mean[0] + shares @ each, np.sqrt(parts @ (each - parts @ each) ** 2)


def _typical_errors(residuals: Array, ensemble: Ensemble, forest: Predictor, weights: Array, is_varied: Array) -> Array:
    """The size of a right label's residual around each row, (rows,). `is_varied` covers the rows that have labels.

    The forest's leaves say which rows are around: they follow the few columns that matter, and so gather the rows
    that are all predicted badly, such as a rush hour's. Nearest neighbours follow every column alike.
    """
    errors, count = np.abs(residuals), len(is_varied)
    # Rows at a shared value are often predicted exactly, so the other rows' errors set a lower limit.
    lower_limit = max(2 * np.quantile(errors[:count][is_varied], 0.25), 1e-3)
    overall = float(max(1.3 * np.median(errors[:count]), 0.5 * np.minimum(errors[:count], 3).mean(), lower_limit))
    capped = np.minimum(errors, 6 * overall)
    nearby = ensemble.predict([forest], capped[:, None], weights)[0][:, 0]
    return np.asarray(overall * (0.3 + 0.7 * nearby / (np.average(capped, weights=weights) or 1)))


def _is_varied(values: Array) -> Array:
    """False for the rows at a value that very many share, such as a floor of zero, unless nearly all rows are."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_varied = counts[inverse] < 0.3 * len(values)
    return is_varied if is_varied.mean() > 0.1 else np.ones(len(values), bool)


def _decimals(labels: Array) -> int | None:
    """How many the labels are written with, if that is six at most."""
    return next((count for count in range(7) if np.allclose(labels.round(count), labels, rtol=0, atol=1e-12)), None)
