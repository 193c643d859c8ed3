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
    definition = context.definition
    if definition.model.settings.stored_predictions:
        context.model.get(REFIT)  # It says why there is no refit.
    corrected = replace(
        with_a_fresh_model(definition),
        train=corrected_file.corrected(definition.train, edits(context.raw_rows, change)),
        title=definition.title and corrected_title(definition.title),
    )
    return _with_the_same_targets(corrected, context, change)


def with_a_fresh_model(definition: StudyDefinition) -> StudyDefinition:
    """For other training rows. The model's settings are to be fitted again, since the model belongs to the old ones."""
    model = definition.model
    settings = replace(model.settings, refit=model.model is not None)
    model = replace(model, trained=None, encoder=None, checkpoints=(), settings=settings)
    return replace(definition, model=model, decisions=(), skipped=(), trained_on_test_copies=False)


def corrected_title(title: str) -> str:
    stem = re.sub(r", corrected( \(\d+\))?$", "", title)
    return f"{stem}, corrected"


def _with_the_same_targets(corrected: StudyDefinition, context: StudyContext, change: Change) -> StudyDefinition:
    """The rows that were held out stay held out, as they are corrected."""
    data, definition = context.raw_rows, context.definition
    assert data.labelled.origins is not None
    if definition.roles.split is not None or not len(data.held_out):
        return corrected
    dropped = data.labelled.origins[~change.corrections(data).kept]
    held_out = np.setdiff1d(data.labelled.origins[data.held_out], dropped)
    ranked = corrected.ranked_targets and ()  # This machine's record has them, whatever their new positions.
    return replace(
        corrected, held_out=tuple((held_out - np.searchsorted(dropped, held_out)).tolist()), ranked_targets=ranked
    )
