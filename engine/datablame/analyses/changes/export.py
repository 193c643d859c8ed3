"""The corrected training data: as a file in the format that it came in, and as the definition of a new study."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from datablame.analyses.changes import column_edits
from datablame.analyses.changes.change import Change, Corrections
from datablame.analyses.changes.column_edits import ColumnEdits
from datablame.context.definition import StudyDefinition
from datablame.context.study_context import StudyContext
from datablame.data.io.corrections import corrected_file
from datablame.data.io.corrections.edits import Edits, SameAs
from datablame.data.rows import Dataset
from datablame.errors import OptionError, StorageError
from datablame.models.capabilities import REFIT
from datablame.remarks import Remark
from datablame.store.atomic_files import atomic_write

_TEST_ROWS_TOO = Remark.note("file", "Change the same columns in the test data, and in the rows that you predict.")


def exported(
    context: StudyContext, change: Change, suffix: str | None = None, columns: ColumnEdits | None = None
) -> corrected_file.Export:
    file = corrected_file.exported(context.definition.train, edits(context, change, columns), suffix)
    if context.definition.test is None or not change.corrections(context.raw_rows).changes_columns:
        return file
    return replace(file, notes=[*file.notes, _TEST_ROWS_TOO])


def export(context: StudyContext, change: Change, path: Path, columns: ColumnEdits | None = None) -> list[Remark]:
    """Write the corrected data, and return what the file could not keep."""
    file, original = exported(context, change, path.suffix.lower(), columns), context.definition.train.original
    if file.partitions is not None and not path.suffix:
        file.write_folder(path)
        return file.notes
    if path.suffix.lower() != Path(file.file_name).suffix.lower():
        raise OptionError(
            f"The corrected data keeps its format, so {path.name} is the wrong name; use one like {file.file_name}."
        )
    if file.is_new_file and original is not None and original.is_at(path):
        raise OptionError(f"{' '.join(file.notes)} Writing it over {path.name} would lose those; choose another name.")
    write(path, file.content())
    for note in filter(_TEST_ROWS_TOO.__ne__, file.notes):  # The others tell of a loss.
        logging.getLogger("datablame").warning(note)
    return file.notes


def write(path: Path, written: bytes) -> None:
    try:
        with atomic_write(path) as stream:
            stream.write(written)
    except OSError as error:
        raise StorageError(f"{path} could not be written ({error.strerror}); choose another place.") from error


def edits(context: StudyContext, change: Change, columns: ColumnEdits | None = None) -> Edits:
    """The change by position in the training input. `columns` stands in for what it does to them."""
    data = context.raw_rows
    origins = data.labelled.origins
    corrections = change.corrections(data)
    positions = np.flatnonzero(corrections.kept & corrections.touched(data))
    new_labels = corrections.labels[positions]
    spelled_like = _usual_spellings(data)
    new_cells = [
        SameAs(int(origins[spelled_like[label]])) if label in spelled_like else cell
        for label, cell in zip(new_labels, data.target_type.as_cells(new_labels), strict=True)
    ]
    cells = {data.label: dict(zip(origins[positions].tolist(), new_cells, strict=True))}
    to_columns = (columns or corrections.column_edits).of(context.definition.train)
    return Edits(frozenset(origins[~corrections.kept].tolist()), to_columns.drop_columns, {**to_columns.cells, **cells})


def _usual_spellings(data: Dataset) -> dict[int, int]:
    """For each class, the position of a row that spells it in the commonest way."""
    if not len(data.classes):
        return {}
    cells = data.labelled.table[data.label].reset_index(drop=True)
    times_used = cells.groupby(cells, observed=True).transform("size")
    return dict(times_used.groupby(data.labelled.labels).idxmax())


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
    dropped = data.labelled.origins[~corrections.kept]
    if definition.test is None:  # This machine's record has them, whatever their new positions.
        corrected = replace(corrected, ranked_targets=corrected.ranked_targets and ())
    if corrections.changes_columns and data.has_test:  # The record knows a row by its cells.
        stays = ~np.isin(data.targets.origins, dropped if definition.test is None else [])
        corrected = replace(corrected, ranked_targets=tuple(np.flatnonzero(context.seen_targets()[stays]).tolist()))
    if definition.roles.split is not None or not len(data.held_out):
        return corrected
    held_out = np.setdiff1d(data.labelled.origins[data.held_out], dropped)
    return replace(corrected, held_out=tuple((held_out - np.searchsorted(dropped, held_out)).tolist()))
