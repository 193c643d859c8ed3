"""What an audit finds, whatever the type of label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from datablame.numerics.arrays import Array

NO_EVIDENCE_FACTOR = 0.02
"""Scales the scores of labels that cannot be assessed: they keep their order, and none is flagged."""
VERIFIED_PRIOR = -3.0
"""The log odds that verified rows follow other labels than the given ones. Chance seldom gains them 3 nats."""


@dataclass(frozen=True, eq=False)
class Assessment:
    """Arrays with an entry for each labelled row and then for each verified test row, apart from the notes."""

    chances: Array
    """Of each true class: (rows, classes). A number has two classes, right and wrong."""
    predicted: Array
    """The given label as models that never saw it predict it: (rows, classes), or (rows,) on the labels' scale."""
    prior: Array
    """Before the label is seen: the true class (rows, classes), or a right number's typical error (rows,)."""
    signals: Array
    """Logits whose worth a review's answers can weigh: (signals, rows, classes)."""
    is_assessed: Array
    """Whether the features say enough to assess the label."""
    notes: Array
    """Sentences on how the labels were treated."""
    bounds: Array | None = None
    """The least and the greatest share of wrong labels that verified rows allow, with 95% confidence."""


def in_words(sentence: Callable[..., str], **facts: Array) -> pd.Categorical:
    """A sentence for each of very many rows. `sentence` is called once with each distinct set of whole numbers."""
    columns = [np.asarray(fact, int) for fact in facts.values()]
    lowest = [column.min() for column in columns]
    offsets = [column - low for column, low in zip(columns, lowest, strict=True)]
    shape = [offset.max() + 1 for offset in offsets]
    codes, keys = pd.factorize(np.ravel_multi_index(offsets, shape))
    distinct = np.column_stack(np.unravel_index(keys, shape)) + lowest
    sentences = [sentence(**dict(zip(facts, values, strict=True))) for values in distinct.tolist()]
    return pd.Categorical(sentences).take(codes)
