"""A sentence for each of very many rows, written once for each distinct set of facts."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from datablame.numerics.arrays import Array


def in_words(sentence: Callable[..., str], **facts: Array) -> pd.Categorical:
    """`sentence` is called with one whole number from each of the `facts`, by name."""
    columns = [np.asarray(fact, int) for fact in facts.values()]
    lowest = [column.min() for column in columns]
    offsets = [column - low for column, low in zip(columns, lowest, strict=True)]
    shape = [offset.max() + 1 for offset in offsets]
    codes, keys = pd.factorize(np.ravel_multi_index(offsets, shape))
    distinct = np.column_stack(np.unravel_index(keys, shape)) + lowest
    sentences = [sentence(**dict(zip(facts, values, strict=True))) for values in distinct.tolist()]
    return pd.Categorical(sentences).take(codes)


def with_conflicts(reasons: pd.Categorical, in_conflict: Array) -> pd.Categorical:
    def sentence(code: int, in_conflict: int) -> str:
        reason = str(reasons.categories[code])
        return f"{reason} An identical row has another label." if in_conflict else reason

    return in_words(sentence, code=reasons.codes, in_conflict=in_conflict)
