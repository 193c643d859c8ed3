"""The definition of a new study of the corrected data."""

import re
from dataclasses import replace

import numpy as np

from datablame.analyses.changes.change import Change
from datablame.analyses.changes.export import edits
from datablame.context.definition import StudyDefinition
from datablame.context.study_context import StudyContext
from datablame.data.io.corrections import corrected_file
from datablame.models.capabilities import REFIT


def corrected_definition(context: StudyContext, change: Change) -> StudyDefinition:
    """The model's settings are fitted afresh, since the model itself belongs to the old rows."""
    definition, model = context.definition, context.definition.model
    if model.settings.stored_predictions:
        context.model.get(REFIT)  # It says why there is no refit.
    model = replace(
        model,
        trained=None,
        encoder=None,
        checkpoints=(),
        settings=replace(model.settings, refit=model.model is not None),
    )
    corrected = replace(
        definition,
        train=corrected_file.corrected(definition.train, edits(context.raw_rows, change)),
        model=model,
        title=definition.title and corrected_title(definition.title),
        decisions=(),
        trained_on_test_copies=False,
    )
    return _with_the_same_targets(corrected, context, change)


def corrected_title(title: str) -> str:
    stem = re.sub(r", corrected( \(\d+\))?$", "", title)
    return f"{stem}, corrected"


def _with_the_same_targets(corrected: StudyDefinition, context: StudyContext, change: Change) -> StudyDefinition:
    """Held-out rows become the test data as they were given, so that the two studies' metrics compare."""
    data, definition = context.raw_rows, context.definition
    assert data.labelled.origins is not None and data.targets.origins is not None
    held_out, test = np.array(definition.held_out, np.intp), definition.test
    if data.holds_out:
        held_out = data.targets.origins
        test = replace(definition.train.take(held_out), original=None)
    dropped = data.labelled.origins[~change.kept]
    held_out = np.setdiff1d(held_out, dropped)
    new_positions = held_out - np.searchsorted(dropped, held_out)
    return replace(corrected, test=test, held_out=tuple(new_positions.tolist()))
