"""The audit of numeric labels.

Residuals from the blended predictions are taken as a mixture. Right labels give Student's t, on a scale that follows
the row's neighbours. Wrong ones give a Cauchy distribution as wide as the labels themselves. The rows are predicted
again with the suspects weighted down, so that one gross error does not cast suspicion on the rows around it.
Predictions that explain little of the labels condemn none of them.
"""

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.tree import DecisionTreeRegressor

from datablame.analyses.diagnoses.labels.findings import NO_EVIDENCE_FACTOR, Findings
from datablame.analyses.diagnoses.labels.label_scale import LabelScale
from datablame.analyses.diagnoses.labels.predictors import blending, neighbours
from datablame.analyses.diagnoses.labels.predictors.ensemble import Ensemble
from datablame.analyses.diagnoses.labels.reasons import in_words
from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.numerics.arrays import Array


class NumberAudit:
    def __init__(self, rows: Rows) -> None:
        self._labels = rows.labels

    def as_outputs(self, predictions: Predictions) -> Array:
        return predictions.values[:, None]

    def run(self, ensemble: Ensemble, model_outputs: Array | None) -> Findings:
        scale = LabelScale(self._labels[ensemble.representatives])
        values = scale.transform(self._labels)
        clipped = np.clip(values, -6, 6)
        is_varied = _is_varied(values)
        predictors = ensemble.prepare(DecisionTreeRegressor(max_features=0.4), split_labels=clipped)

        train_labels, weights = clipped[:, None], ensemble.is_train.astype(float)
        for _ in range(3 if len(values) <= 100_000 else 2):
            predictions = ensemble.predict(predictors, train_labels, weights)
            if model_outputs is not None:
                predictions.append(np.clip(scale.transform(model_outputs), -20, 20))
            predicted = _blend(predictions, train_labels, weights)
            residuals = values - predicted
            typical_errors = _typical_errors(residuals, ensemble.neighbours, weights=weights, is_varied=is_varied)
            score = _outlier_probabilities(residuals, typical_errors, ensemble.is_train)
            weights = ensemble.is_train * np.maximum(1 - score, 1e-3)
            train_labels = np.where(score > 0.5, predicted, values)[:, None]

        r_squared = blending.best_r_squared(predictions, clipped[:, None], weights)
        is_assessed = blending.Skill(r_squared, sample_size=weights.sum()).is_clear
        notes = ["The label is skewed, so it is judged on a log scale."] if scale.is_log else []
        return Findings(
            score=score if is_assessed else NO_EVIDENCE_FACTOR * score,
            alternative=_rounded_like(scale.inverse_transform(predicted), self._labels),
            disagreement=residuals / typical_errors,
            is_disputed=np.zeros(len(values), bool),
            is_doubtful=np.zeros(len(values), bool),
            is_assessed=np.full(len(values), is_assessed),
            notes=np.array(notes, str),
        )

    def suggested(self, findings: Findings, is_flagged: Array) -> Array:
        return findings.alternative

    def reasons(self, findings: Findings, neighbours: Array) -> pd.Categorical:
        return in_words(_reason, errors=np.clip(findings.disagreement, -100, 100).round())


def _reason(errors: int) -> str:
    if abs(errors) < 2:
        return "The label is close to what the other rows predict."
    size = "over 100" if abs(errors) == 100 else abs(errors)
    side = "above" if errors > 0 else "below"
    return f"The label is {size} typical errors {side} what the other rows predict."


def _blend(predictions: list[Array], labels: Array, weights: Array) -> Array:
    """The stacked prediction, (rows,)."""
    mean = weights @ labels / weights.sum()
    centred = [prediction - mean for prediction in predictions]
    # A predictor that says nearly the same of every row could otherwise get a huge weight.
    shares = np.minimum(blending.stacking_weights(centred, labels - mean, weights), 2)
    return np.asarray(mean[0] + shares @ np.stack(centred)[..., 0])


def _typical_errors(residuals: Array, nearest: Array, *, weights: Array, is_varied: Array) -> Array:
    """The size of a right label's residual around each row, (rows,)."""
    errors = np.abs(residuals)
    # Rows at a shared value are often predicted exactly, so the other rows' errors set a lower limit.
    lower_limit = max(2 * np.quantile(errors[is_varied], 0.25), 1e-3)
    overall = float(max(1.3 * np.median(errors), 0.5 * np.minimum(errors, 3).mean(), lower_limit))
    capped = np.minimum(errors, 6 * overall)
    nearby = neighbours.mean_label(nearest, neighbours.MAX_NEIGHBOURS)(capped[:, None], weights)[:, 0]
    return np.asarray(overall * (0.3 + 0.7 * nearby / (np.average(capped, weights=weights) or 1)))


def _outlier_probabilities(residuals: Array, typical_errors: Array, is_train: Array) -> Array:
    """Each row's posterior for the mixture's wide component, whose share is fitted by expectation-maximisation."""
    if_wrong = stats.cauchy.logpdf(residuals, scale=np.maximum(1, 4 * typical_errors))
    if_right = stats.t.logpdf(residuals, 7, scale=typical_errors)
    wrong_share = 0.05
    for _ in range(30):
        probabilities = special.expit(if_wrong - if_right + special.logit(wrong_share))
        wrong_share = min((probabilities[is_train].sum() + 0.1) / (is_train.sum() + 10), 0.4)
    return np.asarray(probabilities)


def _is_varied(values: Array) -> Array:
    """False for the rows at a value that very many share, such as a floor of zero, unless nearly all rows are."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_varied = counts[inverse] < 0.3 * len(values)
    return is_varied if is_varied.mean() > 0.1 else np.ones(len(values), bool)


def _rounded_like(values: Array, labels: Array) -> Array:
    """The values, rounded to as many decimals as the labels have."""
    for decimals in range(7):
        if np.allclose(labels.round(decimals), labels, rtol=0, atol=1e-12):
            return values.round(decimals)
    return values
