"""What an audit finds, and what the audit of each type of label has to offer."""

from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from datablame.analyses.diagnoses.labels.predictors.ensemble import Ensemble
from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.numerics.arrays import Array

NO_EVIDENCE_FACTOR = 0.02
"""Scales the scores of labels that cannot be assessed: they keep their order, and none is flagged."""


@dataclass(frozen=True, eq=False)
class Findings:
    """Arrays with one entry for each labelled row, apart from the notes."""

    score: Array
    """The probability that the label is wrong."""
    alternative: Array
    """The likeliest other class, or the predicted number."""
    disagreement: Array
    """For classes, the blended prediction of the alternative. For numbers, the residual in typical errors."""
    is_disputed: Array
    """Whether the predictions go against the label, be it a mistake or a row from where classes overlap."""
    is_doubtful: Array
    """Whether the features leave room for another class. A mistake that similar rows share can hide among these."""
    is_assessed: Array
    """Whether the features say enough to assess the label."""
    notes: Array
    """Sentences on how the labels were treated."""


class Audit(Protocol):
    """All that differs between auditing classes and numbers. It is made from the labelled rows."""

    def __init__(self, rows: Rows) -> None: ...

    def as_outputs(self, predictions: Predictions) -> Array:
        """A model's predictions as (rows, outputs)."""

    def run(self, ensemble: Ensemble, model_outputs: Array | None) -> Findings:
        """`model_outputs` are the out-of-fold predictions of the user's model, if there are any."""

    def suggested(self, findings: Findings, is_flagged: Array) -> Array:
        """The best guess at each row's true label."""

    def reasons(self, findings: Findings, neighbours: Array) -> pd.Categorical:
        """A sentence for each row. `neighbours` has the positions of its most similar rows, or -1."""
