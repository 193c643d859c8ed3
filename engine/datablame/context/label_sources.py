"""What a user knows about the labels besides the labels themselves: which are verified, and who voted for what."""

import json
import os
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from datablame.context.definition import StudyDefinition
from datablame.context.row_ids import positions_of
from datablame.data.column_roles import find_column
from datablame.data.frames import as_pandas
from datablame.data.io.loading import as_source
from datablame.data.io.source import VOTES
from datablame.data.rows import Dataset, Rows
from datablame.errors import DataError, OptionError, first_line, listing
from datablame.numerics.arrays import Array
from datablame.remarks import Remark, Remedy


def with_verified(definition: StudyDefinition, data: Dataset, verified: Any) -> StudyDefinition:
    """`verified` is "test", "all", training rows as any argument names them, or a file with one id on each line."""
    if verified is None:
        return definition
    if isinstance(verified, str) and verified in ("test", "all"):
        if verified == "test" and definition.test is None and definition.roles.split is None:
            raise OptionError("There are no test rows whose labels could be verified; ", Remedy("test"), ".")
        return replace(definition, verified="test" if verified == "test" else "all")
    if isinstance(verified, str | os.PathLike):
        try:
            ids = Path(verified).expanduser().read_text("utf-8-sig").splitlines()
        except (OSError, ValueError) as error:
            raise OptionError(
                f"verified is test, all, training rows or a file of their ids, and {str(verified)!r} is none of "
                f"these ({first_line(error)})."
            ) from error
        names = pd.Series([line.strip() for line in ids if line.strip()], dtype=object)
        positions = _known_positions(names, data.labelled)
    else:
        positions = positions_of(verified, data.labelled, "training rows")
    is_verified = np.isin(np.arange(len(definition.train.frame)), data.labelled.origins[positions])
    return replace(definition, train=replace(definition.train, verified=pd.DataFrame({"verified": is_verified})))


def with_votes(definition: StudyDefinition, data: Dataset, votes: Any) -> StudyDefinition:
    """`votes` is a table or its file, with a line for each vote: the row's id, the annotator and the label."""
    if votes is None:
        return definition
    if not len(data.classes):
        raise OptionError("Votes are for classes, and this label has none; leave them out.")
    votes = as_pandas(votes)
    if not isinstance(votes, pd.DataFrame | str | os.PathLike):
        raise OptionError(f"votes is a {type(votes).__name__}; give a table with the columns row, annotator and label.")
    table = as_source(votes, VOTES).frame
    row, label = _column(table, "row", definition.roles.id), _column(table, "label", data.label)
    others = [name for name in table.columns if name not in (row, label)]
    annotator = _column(table, "annotator", others[0] if len(others) == 1 else "worker")
    positions = _written_positions(table[row], data.labelled)
    is_used = (positions >= 0) & table[[annotator, label]].notna().all(axis=1).to_numpy()
    if not is_used.any():
        raise DataError(
            f"No vote has a label and a training row; name rows by ids such as {listing(data.labelled.ids[:3])}."
        )
    used = table[is_used]
    labels = data.target_type.as_cells(data.target_type.encode(used[label].tolist()))
    cells: list[list[Any]] = [[] for _ in range(len(definition.train.frame))]
    for origin, *vote in zip(data.labelled.origins[positions[is_used]], used[annotator].tolist(), labels, strict=True):
        cells[origin].append(vote)
    notices = list(definition.train.notices)
    if not is_used.all():
        words = (
            f"Left out {(~is_used).sum():,} of the votes, which have an empty cell or name no labelled training row."
        )
        notices.append(Remark.notice("label", words))
    column = pd.DataFrame({"votes": [json.dumps(cell, default=str) for cell in cells]})
    return replace(definition, train=replace(definition.train, votes=column, notices=notices))


def read_answers(data: Dataset, path: str | os.PathLike[str]) -> dict[Hashable, Any]:
    """Labels by row id, from a table with the columns `row` and `label`. An empty label is no answer."""
    table = as_source(path, "table of answers").frame
    row, label = _column(table, "row", data.labelled.ids.name), _column(table, "label", data.label)
    table = table[table[label].notna()]
    return dict(zip(data.labelled.ids[_known_positions(table[row], data.labelled)], table[label], strict=True))


def _known_positions(ids: pd.Series, rows: Rows) -> Array:
    positions = _written_positions(ids, rows)
    if (positions < 0).any():
        raise OptionError(
            f"There is no training row {listing(ids[positions < 0], 3)}; use ids such as {listing(rows.ids[:3])}."
        )
    return positions


def _column(table: pd.DataFrame, name: str, other_name: Any) -> Any:
    for wanted in (name, other_name):
        if wanted is not None and (found := find_column(wanted, table.columns)) is not None:
            return found
    raise DataError(f"The table has no column {name!r}; give row and label, and for votes annotator too.")


def _written_positions(ids: pd.Series, rows: Rows) -> Array:
    """-1 for an unknown id. A file may spell as text what the rows have as numbers, or the other way round."""
    known = rows.ids.to_flat_index()
    positions, spelled = known.get_indexer(pd.Index(ids.astype(object))), known.map(str)
    if (positions < 0).any() and spelled.is_unique:
        positions = np.where(positions < 0, spelled.get_indexer(pd.Index(ids.map(str))), positions)
    return np.asarray(positions)
