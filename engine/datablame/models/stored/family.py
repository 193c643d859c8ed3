"""Stored out-of-sample probabilities in place of a model. They serve the audit, the metrics and a kernel ranking."""

from collections.abc import Mapping, Sequence
from functools import cache as once
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from datablame.data.predictions import Predictions
from datablame.data.rows import Dataset, Expectations, Rows
from datablame.errors import UnavailableError
from datablame.models import machine_scores
from datablame.models.capabilities import (
    EMBEDDING,
    GRADIENTS,
    LEAF_KERNEL,
    LEAVES,
    LINEAR_HEAD,
    MODEL_KERNEL,
    REFIT,
    TRAINING,
)
from datablame.models.definition import ModelDefinition
from datablame.models.family import Adapter, Family
from datablame.models.machine_scores import LabelColumns, MachineScores
from datablame.models.model import Model, Offers, Size
from datablame.models.points import Points
from datablame.numerics import losses
from datablame.numerics.arrays import Array
from datablame.numerics.kernels.machine import Fits
from datablame.remarks import Remark, Remedy
from datablame.store.cache import Cache

_NEEDS_A_MODEL = "it needs the fitted model, and this study has only its stored predictions"
_LEAST_ROWS_TO_CHECK = 50
"""With fewer, a good model may pass for chance, or be right about every row."""


class StoredAdapter(Adapter):
    takes_stored_predictions = True

    def recognises(self, model: Any) -> bool:
        return False

    def expectations(self, definition: ModelDefinition) -> Expectations:
        return Expectations("classification")

    def bind(self, definition: ModelDefinition, data: Dataset, *, seed: int, cache: Cache) -> Model:
        points = once(lambda: Points(data.train, lambda rows: rows.features, seed))
        kernel = once(lambda: _StoredKernel(data, points(), cache))
        unavailable: Offers = dict.fromkeys(
            (REFIT, LINEAR_HEAD, LEAVES, LEAF_KERNEL, GRADIENTS, TRAINING), _NEEDS_A_MODEL
        )
        return Model(
            name="stored predictions",
            loss_name=data.target_type.loss_name,
            predictor=_StoredPredictor(),
            check=lambda: _check(data.train),
            offers={**unavailable, EMBEDDING: points, MODEL_KERNEL: kernel},
            size=Size(),
            reseeded=lambda seed, cache: _refuse(),
        )


class _StoredPredictor:
    def predict(self, rows: Rows) -> Predictions:
        assert rows.probabilities is not None
        chances = rows.probabilities
        return Predictions(chances.argmax(axis=1), losses.log_loss(chances, rows.labels), chances)


class _StoredKernel:
    name = "a smooth kernel stand-in with the rows' features or embeddings, and the stored predictions' residuals"
    tree_count = 0
    gains_from_refits = False

    def __init__(self, data: Dataset, points: Points, cache: Cache) -> None:
        self._data, self._points, self.cache = data, points, cache

    def of_model(self) -> MachineScores:
        return self._scores

    def subset_fits(self) -> NoReturn:
        _refuse()

    def of_refits(self, blocks: Sequence[Mapping[str, Array]]) -> NoReturn:
        _refuse()

    @cached_property
    def _scores(self) -> MachineScores:
        data, train = self._data, self._data.train
        parts = [train, data.targets] if data.has_test else [train]
        outputs = np.concatenate([_StoredPredictor().predict(rows).outputs for rows in parts])
        columns = LabelColumns(len(data.classes), transform=None)
        features = machine_scores.smooth_features(np.vstack([self._points.embed(rows) for rows in parts]), len(train))
        machine = machine_scores.smooth_machine(features, Fits(columns.of(train.labels), train.weights, [outputs]))
        return MachineScores(machine, columns, train.labels, first_target=len(train) if data.has_test else 0)


def _check(train: Rows) -> list[Remark]:
    """Probabilities in another order, or from a model that saw these rows, would pass for good ones."""
    if len(train) < _LEAST_ROWS_TO_CHECK:
        return []
    chances = _StoredPredictor().predict(train).outputs
    of_label = chances[np.arange(len(train)), train.labels]
    by_chance = chances.mean(axis=0)[train.labels].mean()
    if of_label.mean() < by_chance + 2 * of_label.std() / np.sqrt(len(train)):
        return [
            Remark.warning(
                "fit",
                "The probabilities fit the labels no better than chance; check that their rows are in the order of the "
                "data, or ",
                Remedy("classes"),
                " to the order of their columns.",
            )
        ]
    if of_label.min() > 0.5:
        return [
            Remark.warning(
                "fit",
                "The probabilities agree with every label, so they may come from a model that was trained on these "
                "rows, which hides wrong labels; give out-of-sample ones, as from cross-validation.",
            )
        ]
    return []


def _refuse() -> NoReturn:
    raise UnavailableError(f"This is unavailable because {_NEEDS_A_MODEL}.")


STORED = Family(adapter=StoredAdapter())
