"""What the metric loses when a column is shuffled among the targets, and when the model is fitted without it.

Shuffling (Breiman, 2001) needs no refit, and says what this model leans on. It overstates a column that others could
stand in for, which a refit shows.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses.changes import column_edits, refits
from datablame.analyses.changes.change import DropColumns
from datablame.analyses.columns.cells import feature_columns
from datablame.context import measures
from datablame.context.study_context import StudyContext
from datablame.data.predictions import Predictions
from datablame.errors import UnavailableError
from datablame.metrics.protocol import sign
from datablame.metrics.slices import Sliced
from datablame.progress import track


def losses(context: StudyContext, metric: Sliced, rows: int = 2000, shuffles: int = 128) -> pd.Series:
    """By column, how much worse the metric is with it shuffled, on a sample of the targets.

    More columns than `shuffles` are shuffled in blocks, and the blocks that matter most are halved until that many are
    spent. A column that matters too little to be singled out has NaN.
    """
    names = list(feature_columns(context))
    key = ("reliance", measures.cache_key(context, metric), list(map(str, names)), rows, shuffles)
    entry = context.cache.remember(key, lambda: {"losses": _shuffled(context, metric, names, rows, shuffles)})
    return pd.Series(entry["losses"], pd.Index(names, dtype=object, tupleize_cols=False))


def loss_without(context: StudyContext, metric: Sliced, name: Hashable) -> float:
    """How much worse the metric is once the model is fitted again without the column."""
    before, after = (refits.refitted(context, DropColumns(names), seeds=1).first for names in ([], [name]))
    targets = context.model_inputs.targets
    return sign(metric) * (metric.value(targets, before) - metric.value(targets, after))


def _shuffled(context: StudyContext, metric: Sliced, names: list[Hashable], size: int, shuffles: int) -> Any:
    if context.definition.model.settings.stored_predictions:
        raise UnavailableError("Stored predictions cannot be made again with a column shuffled.")
    random, targets = np.random.default_rng(context.seed), context.model_inputs.targets
    sample = np.sort(random.permutation(metric.positions)[:size])
    rows, order = targets.take(sample), random.permutation(len(sample))
    positions = column_edits.features_of(context, names, rows.features)

    def value(predictions: Predictions) -> float:
        return sign(metric) * metric.metric.value(rows, predictions)

    def loss(block: Sequence[int]) -> float:
        features, moved = rows.features.copy(), [place for one in block for place in positions[names[one]]]
        if isinstance(features, pd.DataFrame):
            for place in moved:
                features.isetitem(place, features.iloc[order, place].array)
        else:
            features[:, moved] = features[:, moved][order]
        return unshuffled - value(context.model.predictor.predict(replace(rows, features=features)))

    unshuffled = value(context.model.predictor.predict(rows))
    block_count = len(names) if len(names) <= shuffles else shuffles // 4
    waiting = [tuple(block) for block in np.array_split(np.arange(len(names)), block_count)]
    found: dict[tuple[int, ...], float] = {}
    for _ in track(range(min(len(names), shuffles)), "Shuffling each column"):
        if not waiting:
            worst = max((block for block in found if len(block) > 1), key=found.__getitem__)
            del found[worst]
            waiting = [worst[: len(worst) // 2], worst[len(worst) // 2 :]]
        block = waiting.pop()
        found[block] = loss(block)
    return np.array([found.get((one,), np.nan) for one in range(len(names))])
