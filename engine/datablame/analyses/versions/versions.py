"""One study that holds the rows of two versions of the data, so that any mixture of them can be fitted."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from datablame.analyses.changes.change import Change, Drop
from datablame.analyses.changes.export import with_a_fresh_model
from datablame.analyses.versions import old_version, row_matching
from datablame.analyses.versions.row_matching import Matching
from datablame.context.definition import StudyDefinition
from datablame.context.study_context import StudyContext
from datablame.data import media
from datablame.data.column_roles import find_columns
from datablame.data.io.source import Source
from datablame.data.rows import Rows, joined
from datablame.data.target_types.texts import refuse_texts
from datablame.errors import DataError, UnavailableError
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.remarks import Remedy
from datablame.results import RowLookup

_LEAST_UNCHANGED = 0.1
"""With no test rows the unchanged ones judge, and a smaller share of them would not speak for the data."""


@dataclass(frozen=True, eq=False)
class Versions:
    context: StudyContext
    """Its training rows are the new version's, and the old form of each row that was removed or changed."""
    changes: pd.DataFrame
    """By row id, for the rows that differ: `change` and `old_id`."""
    old: Array
    new: Array
    """For each change, the position of the row's old and new form among those training rows, or -1."""
    is_new: Array
    """A mask of the training rows."""
    matching: Matching
    """For each change, its row's positions among the two below."""
    old_rows: Rows
    new_rows: Rows

    def rows_of(self, is_chosen: Array) -> Array:
        """From a mask of the changes to that of both forms of their rows."""
        return np.isin(np.arange(len(self.is_new)), np.r_[self.old[is_chosen], self.new[is_chosen]])

    def changes_of(self, rows: Array) -> Array:
        """From a mask of the training rows to that of the changes in which one of them has a part."""
        rows = np.append(rows, False)
        return np.asarray(rows[self.old] | rows[self.new])

    @property
    def lost_features(self) -> list[Hashable]:
        """Those of the old version that the new one lacks. No fit here has them."""
        names = dict.fromkeys(map(media.source_column, getattr(self.old_rows.features, "columns", ())))
        found = find_columns(names, self.context.definition.train.frame.columns)
        return [name for name, column in zip(names, found, strict=True) if column is None]

    def lookup(self) -> RowLookup:
        """The cells of some changes' rows, as they are now or else as they were. It holds the changed rows alone."""
        was_removed = self.matching.new < 0
        old, new = self.old_rows.take(self.matching.old.clip(0)), self.new_rows.take(self.matching.new.clip(0))

        def shown(lines: Array) -> pd.DataFrame:
            is_removed = was_removed[lines]
            parts = [new.shown(lines[~is_removed]), old.shown(lines[is_removed])]
            order = np.argsort(np.argsort(is_removed, kind="stable"))
            return pd.concat(parts, ignore_index=True).reindex(columns=parts[0].columns).iloc[order]

        return shown

    def undo(self, rows: Array) -> Change:
        """The new version, with these rows as they were in the old one."""
        return Drop.in_training(self.context.model_inputs, ~(self.is_new ^ rows))


def check_comparable(new: StudyContext) -> None:
    refuse_texts(new.raw_rows.target_type, "Comparing versions")
    if not new.raw_rows.has_test:
        raise UnavailableError(
            "Two versions are compared on test rows; give some, or ", Remedy("refit", True), " to hold some out."
        )
    new.model.get(REFIT)  # It says why there is no refit.


def join(old_definition: StudyDefinition, new: StudyContext) -> Versions:
    """`old_definition` is from `old_version.read`."""
    old_definition = old_version.spelled_like(old_definition, new.definition, new.raw_rows)
    with old_version.naming_it():
        old = StudyContext(old_definition)
    old_rows, new_rows = _own_rows(old), _own_rows(new)
    names = old_version.features_of(new.raw_rows, new.definition.train)
    sides = [
        replace(rows, features=context.definition.train.frame[names].iloc[rows.origins]) if names else rows
        for rows, context in ((old_rows, old), (new_rows, new))
    ]
    matching = row_matching.match(*sides, has_ids=all(_has_named_rows(context) for context in (old, new)))

    of_old, of_new, new_origins = matching.old, matching.new, new.raw_rows.train.origins
    place_of_new = np.append(pd.Index(new_origins).get_indexer(new_rows.origins), -1)[of_new]
    is_held_out = (of_new >= 0) & (place_of_new < 0)  # Its old form would give a target away.
    has_old_form = (of_old >= 0) & ~is_held_out
    place_of_old = np.where(has_old_form, len(new_origins) + np.cumsum(has_old_form) - 1, -1)

    old_source = old.definition.train.take(old_rows.origins[of_old[has_old_form]])
    old_source = replace(old_source, frame=old_source.frame.reindex(columns=new.definition.train.frame.columns))
    train = _stacked(new.definition.train.take(new_origins), old_source)
    test = _test_source(new, changed_origins=new_rows.origins[of_new[of_new >= 0]])
    with old_version.naming_it():
        context = StudyContext(_definition(new, train, test), new.scheduler)
    places = pd.Index(context.raw_rows.train.origins)
    old_ids, new_ids = (np.append(rows.ids.to_numpy(object), np.array([None])) for rows in (old_rows, new_rows))
    row_ids = np.where(of_new >= 0, new_ids[of_new], old_ids[of_old])
    is_taken = pd.Index(row_ids).duplicated()  # Removed rows come last.
    row_ids[is_taken] = [f"{name} (old)" for name in row_ids[is_taken]]
    ids = pd.Index(row_ids.tolist(), name=new_rows.ids.name)
    return Versions(
        context=context,
        changes=pd.DataFrame({"change": matching.kinds, "old_id": old_ids[of_old]}, ids),
        old=places.get_indexer(pd.Index(place_of_old)),
        new=places.get_indexer(pd.Index(place_of_new)),
        is_new=np.asarray(places < len(new_origins)),
        matching=matching,
        old_rows=old_rows,
        new_rows=new_rows,
    )


def _own_rows(context: StudyContext) -> Rows:
    """The labelled rows, without those that a column marks as test rows."""
    data = context.raw_rows
    if context.definition.roles.split is None:
        return data.labelled
    return data.labelled.take(np.delete(np.arange(len(data.labelled)), data.held_out))


def _has_named_rows(context: StudyContext) -> bool:
    return context.definition.roles.id is not None or context.raw_rows.labelled.ids.dtype.kind not in "iu"


def _stacked(first: Source, second: Source) -> Source:
    first = replace(first, votes=None, verified=None)
    has_other_tables = set(first.side_tables()) - {"vectors"} - set(second.side_tables())
    if has_other_tables or (first.array is None) != (second.array is None):
        raise DataError("The two versions are given in different forms; give the old one as the new one is given.")
    tables = {
        name: _stacked_tables(getattr(first, name), getattr(second, name))
        for name in ["frame", *first.side_tables()]
        if name != "vectors"
    }
    array = None if first.array is None else joined(first.array, second.array)
    return replace(first, array=array, original=None, vectors=None, **tables)


def _stacked_tables(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    table = pd.concat([first, second] if len(second) else [first], ignore_index=True)
    return table.astype(dict.fromkeys(first.select_dtypes("category"), "category"))


def _test_source(new: StudyContext, changed_origins: Array) -> Source:
    """The new version's targets. Of held-out rows, only those that both versions agree on favour neither."""
    definition, origins = new.definition.without_vectors(), new.raw_rows.targets.origins
    if definition.test is not None:
        return definition.test
    unchanged = np.setdiff1d(origins, changed_origins)
    if len(unchanged) < max(_LEAST_UNCHANGED * len(origins), 1):
        raise UnavailableError("Nearly every row has changed, so none can judge both versions; give test rows.")
    return replace(definition.train.take(unchanged), original=None)


def _definition(new: StudyContext, train: Source, test: Source) -> StudyDefinition:
    """The new version's features and settings, with its model fitted afresh on these rows."""
    definition, data = new.definition.without_vectors(), new.raw_rows
    roles = definition.roles
    ignored: list[Hashable] = [*roles.ignore, *(name for name in (roles.id, roles.split) if name is not None)]
    if isinstance(data.train.features, pd.DataFrame):
        used = [*old_version.features_of(data, definition.train), *roles.named().values()]
        ignored += [name for name in train.frame if name not in used]
    roles = replace(roles, id=None, split=None, ignore=tuple(dict.fromkeys(ignored)))
    return replace(
        with_a_fresh_model(definition),
        train=train,
        test=test,
        roles=roles,
        verified=None,
        held_out=(),
        ranked_targets=(),
    )
