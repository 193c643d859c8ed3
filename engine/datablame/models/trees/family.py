"""Bare boosters become estimators, and a boosted pipeline offers its leaves if these rows give their values back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from datablame.data.rows import Rows
from datablame.errors import OptionError, UnavailableError
from datablame.models.boosters.head import Booster, LibraryBooster
from datablame.models.boosters.registry import LIBRARIES, head_of
from datablame.models.capabilities import LEAVES
from datablame.models.capabilities.leaves import Leaves, replay_pushes
from datablame.models.family import ConversionRequest, Family, LoadedModel
from datablame.models.model import Gated, Model
from datablame.models.pipeline.bound import PIPELINE, BoundPipeline
from datablame.models.pipeline.parts import fitted_labels, quietly
from datablame.numerics.arrays import Array
from datablame.progress import expect
from datablame.remarks import Remark

SUFFIXES = tuple(suffix for one in LIBRARIES.values() if one.file_notice for suffix in one.file_format.suffixes)
"""Of the files that leave out some hyperparameters."""

_NO_REPLAY = (
    "its leaves cannot be rebuilt from these rows, as happens with row subsampling, other losses, constraints, "
    "a target encoder, or other training rows"
)


def _convert(request: ConversionRequest) -> LoadedModel:
    loaded, hyperparameters = request.loaded, request.arguments.hyperparameters
    if not isinstance(hyperparameters, Mapping | None):
        raise OptionError("hyperparameters must map names to values, such as {'max_depth': 4}.")
    head = head_of(loaded.model)
    estimator = head.from_bare(loaded.model, hyperparameters or {}) if isinstance(head, LibraryBooster) else None
    if estimator is None or not isinstance(head, LibraryBooster):
        if hyperparameters:
            raise OptionError("hyperparameters are for a booster whose file does not record them; leave them out.")
        return loaded
    notices = list(loaded.notices)
    if request.is_from_file and hyperparameters is None and head.file_notice:
        notices.append(Remark.notice("fit", *head.file_notice))
    return replace(loaded, model=estimator, notices=notices)


def _extend(model: Model) -> Model:
    if not model.has(PIPELINE):
        return model
    pipeline = model.get(PIPELINE)
    booster = head_of(pipeline.parts.head)
    if not isinstance(booster, Booster) or not booster.has_trees:
        return model.with_offers({LEAVES: f"{type(booster.estimator).__name__} is not a model of boosted trees"})
    with_leaves = model.with_offers({LEAVES: Gated(lambda: _replay(pipeline, booster))})

    def check() -> list[Remark]:
        """Only the rows that a model was fitted on give its leaves back, so a replay spares the refits."""
        if pipeline.is_fitted_here or with_leaves.has(LEAVES):
            return []
        return model.check()

    return replace(with_leaves, check=check)


def _replay(pipeline: BoundPipeline, booster: Booster) -> Leaves | str:
    """The model's leaves, or why it has none to offer."""
    parts = pipeline.parts
    train = replace(pipeline.data.train, labels=fitted_labels(parts, pipeline.data.train))

    def leaves_of(rows: Rows) -> Array:
        with quietly():
            leaves = np.reshape(booster.leaves(parts.transform(rows.features)), (len(rows), -1))
        return np.ascontiguousarray(leaves.T, np.int32)

    try:
        with quietly():
            train = replace(train, weights=booster.training_weights(train))
            trees = booster.trees(train, parts.transform(train.take(np.arange(1)).features))
    except UnavailableError as error:
        return str(error).rstrip(".")
    except ValueError:  # Its validation rows cannot be drawn from these.
        return _NO_REPLAY
    if isinstance(trees, str):
        return trees

    def compute() -> dict[str, Any]:
        expect("Replaying the trees", 1e-7 * len(train) * len(trees.values))
        leaves = leaves_of(train)
        pushes = replay_pushes(trees, leaves, train) if len(leaves) == len(trees.values) else None
        if pushes is None:
            return {}
        return {"leaves": leaves.astype(np.min_scalar_type(leaves.max())), "pushes": pushes}

    replayed = pipeline.cache.remember("leaves", compute)
    if not replayed:
        return _NO_REPLAY
    target_loss = pipeline.scorer.target_loss(train.target_type.loss, len(trees.start))
    return Leaves(trees, leaves_of, target_loss, train_leaves=replayed["leaves"], train_pushes=replayed["pushes"])


TREES = Family(file_formats=tuple(one.file_format for one in LIBRARIES.values()), convert=_convert, extend=_extend)
