"""The definition of a new study of the corrected data."""

import re
from dataclasses import replace

import numpy as np

from datablame.analyses.changes import column_edits
from datablame.analyses.changes.change import Change, Corrections
from datablame.analyses.changes.export import edits
from datablame.context.definition import StudyDefinition
from datablame.context.study_context import StudyContext
from datablame.data.io.corrections import corrected_file
from datablame.models.capabilities import REFIT


def corrected_definition(context: StudyContext, change: Change) -> StudyDefinition:
    definition = context.definition
    if definition.model.settings.stored_predictions:
        context.model.get(REFIT)  # It says why there is no refit.
    corrections, columns, corrected = change.corrections(context.raw_rows), None, definition
    if corrections.changes_columns:
        columns, model = column_edits.for_model(context, corrections.column_edits)
        corrected = column_edits.applied(definition, columns, model)
        definition = definition.without_vectors()
    train = corrected_file.corrected(definition.train, edits(context, change, columns))
    corrected = replace(
        with_a_fresh_model(corrected),
        train=replace(train, notices=[*train.notices, *(columns.remarks if columns else ())]),
        title=definition.title and corrected_title(definition.title),
    )
    return _with_the_same_targets(corrected, context, corrections)


def with_a_fresh_model(definition: StudyDefinition) -> StudyDefinition:
    """For other training rows."""
    return replace(definition, model=definition.model.to_fit_again(), decisions=(), skipped=())


def corrected_title(title: str) -> str:
    stem = re.sub(r", corrected( \(\d+\))?$", "", title)
    return f"{stem}, corrected"


def _with_the_same_targets(
    corrected: StudyDefinition, context: StudyContext, corrections: Corrections
) -> StudyDefinition:
    """The rows that were held out stay held out, as they are corrected, and a ranking has still seen those it saw."""
    data, definition = context.raw_rows, context.definition
    assert data.labelled.origins is not None
    dropped = data.labelled.origins[~corrections.kept]
    if definition.test is None:  # This machine's record has them, whatever their new positions.
        corrected = replace(corrected, ranked_targets=corrected.ranked_targets and ())
    if corrections.changes_columns and data.has_test:  # The record knows a row by its cells.
        stays = ~np.isin(np.asarray(data.targets.origins), dropped if definition.test is None else [])
        corrected = replace(corrected, ranked_targets=tuple(np.flatnonzero(context.seen_targets()[stays]).tolist()))
    if definition.roles.split is not None or not len(data.held_out):
        return corrected
    held_out = np.setdiff1d(data.labelled.origins[data.held_out], dropped)
    return replace(corrected, held_out=tuple((held_out - np.searchsorted(dropped, held_out)).tolist()))
