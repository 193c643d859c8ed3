"""From a study's definition to its checked rows, and to vectors for their texts and pictures."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from datablame.context.definition import StudyDefinition
from datablame.data.building import class_order, dataset_builder
from datablame.data.building.train_test_split import SplitPolicy
from datablame.data.io.source import Source
from datablame.data.predictions import Predictions
from datablame.data.rows import Dataset
from datablame.data.text_cells import comparison_key
from datablame.models.encoders import vectors
from datablame.numerics.arrays import Array
from datablame.store import migrations
from datablame.store.cache import Cache
from datablame.store.digest import digest

_ROWS_TO_ORDER_CLASSES = 300
"""Enough to show the order for any model that is of use, and few enough for a transformer to run on at once."""


def read_rows(definition: StudyDefinition) -> tuple[Dataset, StudyDefinition]:
    """The rows, once the model is known to take them; and the definition with its guesses filled in."""
    model = definition.model
    saved = migrations.identical_copies if definition.left_out == "identical" else definition.left_out
    policy = SplitPolicy(
        seed=definition.seed,
        holds_out=model.is_fitted_here,
        drops_test_copies=model.is_fitted_here,
        can_refit=model.expects is None or not model.expects.has_tokenizer,
        held_out=definition.held_out,
        left_out=None if model.trained is None else saved,
        remember=Cache("copies of test rows").remember,
    )
    train, test = dataset_builder.read_alike(definition.train, definition.test, definition.roles, model.expects)
    build = partial(
        dataset_builder.build, train, test, policy=policy, trained_on=model.trained_on, positive=definition.positive
    )
    expects = model.expects
    data, roles = build(definition.roles, expects)
    if (learned_from_outputs := model.tried_on(data, definition.roles.task)) is not None:
        expects = learned_from_outputs
        data, roles = build(definition.roles, expects)
    if expects is not None and not roles.classes and class_order.is_open(data, expects):
        order = _order_of_outputs(definition, data)
        if (order != np.arange(len(order))).any():
            data, _ = build(replace(definition.roles, classes=tuple(data.classes[order].tolist())), expects)
        data = replace(data, notices=[*data.notices, class_order.notice(data.classes, order)])
    if roles.weight is None:
        data = model.weighted(data)
    if train.questions:
        train = replace(train, votes=_votes_for_label(train, data))
    left_out = np.delete(data.labelled.origins, np.r_[data.train_positions, data.held_out])
    return data, replace(definition, train=train, test=test, roles=roles, left_out=tuple(left_out.tolist()))


def _votes_for_label(train: Source, data: Dataset) -> pd.DataFrame | None:
    """Of those that came with the file. A class that won no row is unknown to the study, and so are its votes."""
    if train.votes is None or data.label not in train.votes or not len(data.classes):
        return None
    cells = [json.loads(cell) for cell in train.votes[data.label]]
    known = set(map(comparison_key, data.classes))
    cells = [[vote for vote in cell if comparison_key(vote[1]) in known] for cell in cells]
    if len({annotator for cell in cells for annotator, _ in cell}) < 2:
        return None
    return pd.DataFrame({"votes": list(map(json.dumps, cells))})


def _order_of_outputs(definition: StudyDefinition, data: Dataset) -> Array:
    """For each output of the model as it was given, the position of the class that it predicts."""
    model = replace(definition.model, settings=replace(definition.model.settings, refit=False))
    rows = data.train.take(class_order.sample(data.train.labels, _ROWS_TO_ORDER_CLASSES, definition.seed))
    cache = Cache(digest("outputs", model.fingerprint(), data.train.features, data.train.labels, definition.seed))
    outputs = cache.remember("sample", lambda: vars(model.adapt(data, definition.seed, cache).predictor.predict(rows)))
    scores = class_order.class_scores(Predictions(**outputs), len(data.classes))
    weights = np.bincount(data.train.labels)[rows.labels] / np.bincount(rows.labels)[rows.labels]
    return class_order.by_evidence(scores, rows, data.label, weights, may_be_untrained=model.is_net)


def with_vectors(definition: StudyDefinition, data: Dataset) -> StudyDefinition:
    """The definition with its texts and pictures embedded, so that it opens again without an encoder."""
    if not data.media or definition.train.vectors is not None:
        return definition
    model, test = definition.model, definition.test
    parts = [data.labelled] if test is None else [data.labelled, data.targets]
    tables, notes = vectors.compute(data, parts, model.settings.encoder, model.device, definition.seed)
    return replace(
        definition,
        train=_holding(definition.train, tables[0]),
        test=None if test is None else _holding(test, tables[1]),
        encoding=tuple(notes),
    )


def _holding(source: Source, table: pd.DataFrame) -> Source:
    return replace(source, vectors=table.reindex(range(len(source.frame))))
