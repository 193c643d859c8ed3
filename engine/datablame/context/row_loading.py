"""From a study's definition to its checked rows, and to vectors for their texts and pictures."""

from dataclasses import replace
from functools import partial

import pandas as pd

from datablame.context.definition import StudyDefinition
from datablame.data import dataset_builder
from datablame.data.column_roles import Roles
from datablame.data.io.source import Source
from datablame.data.rows import Dataset
from datablame.data.train_test_split import SplitPolicy
from datablame.models.encoders import vectors


def read_rows(definition: StudyDefinition) -> tuple[Dataset, Roles]:
    """The rows, once the model is known to take them; and the roles with their guesses filled in."""
    model = definition.model
    policy = SplitPolicy(
        seed=definition.seed,
        holds_out=model.is_fitted_here,
        drops_test_copies=model.is_fitted_here and not definition.trained_on_test_copies,
        can_refit=model.expects is None or not model.expects.has_tokenizer,
        held_out=definition.held_out,
    )
    build = partial(
        dataset_builder.build,
        definition.train,
        definition.test,
        definition.roles,
        policy=policy,
        trained_on=model.trained_on,
        positive=definition.positive,
    )
    data, roles = build(model.expects)
    learned_from_outputs = model.tried_on(data, definition.roles.task)
    if learned_from_outputs is None:
        return data, roles
    return build(learned_from_outputs)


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
