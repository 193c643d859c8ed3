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
from datablame.errors import UnavailableError
from datablame.metrics.protocol import sign
from datablame.metrics.slices import Sliced
from datablame.numerics.arrays import BLOCK_CELLS
from datablame.progress import track

Block = tuple[int, ...]
"""The numbers of some columns."""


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

    def values(blocks: Sequence[Block]) -> list[float]:
        """The metric with each block of columns shuffled, from one prediction of as many copies of the rows."""
        places = np.arange(len(blocks) * len(rows)).reshape(len(blocks), -1)
        copies = rows.take(places.ravel() % len(rows))
        features = copies.features.copy()
        for number, block in enumerate(blocks):
            sources, moved = places.copy(), [place for one in block for place in positions[names[one]]]
            sources[number] = places[number, order]
            if isinstance(features, pd.DataFrame):
                for place in moved:
                    features.isetitem(place, features.iloc[:, place].array.take(sources.ravel()))
            else:
                features[:, moved] = features[:, moved][sources.ravel()]
        predictions = context.model.predictor.predict(replace(copies, features=features))
        return [sign(metric) * metric.metric.value(rows, predictions.take(copy)) for copy in places]

    # A user's model may go by the rows' ids, so it gets no copies.
    at_once = max(BLOCK_CELLS // rows.features.size, 1) if context.definition.model.model is None else 1
    block_count = len(names) if len(names) <= shuffles else shuffles // 4
    waiting: list[Block] = [(), *map(tuple, np.array_split(np.arange(len(names)), block_count))]
    found: dict[Block, float] = {}
    while waiting:
        for start in track(range(0, len(waiting), at_once), "Shuffling each column"):
            found.update(zip(waiting[start:], values(waiting[start : start + at_once]), strict=False))
        shuffles -= len(waiting)
        worst = sorted((block for block in found if len(block) > 1), key=found.__getitem__)[
            : np.clip(shuffles // 2, 0, 3)
        ]
        waiting = [half for block in worst for half in (block[: len(block) // 2], block[len(block) // 2 :])]
        found = {block: value for block, value in found.items() if block not in worst}
    return np.array([found[()] - found.get((one,), np.nan) for one in range(len(names))])
