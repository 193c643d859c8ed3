"""From sources and roles to a checked Dataset."""

from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datablame.data import feature_cleaning, feature_columns, label_parsing, media, number_parsing
from datablame.data.column_guesses import evident_label, likely_task
from datablame.data.column_roles import Roles, column_choices, find_column, refuse_unusable_cells
from datablame.data.io import picture_folders
from datablame.data.io.source import Source
from datablame.data.rows import Dataset, Expectations, Rows, take
from datablame.data.target_types.protocol import TargetType
from datablame.data.target_types.registry import TARGET_TYPES
from datablame.data.text_cells import as_dates, is_text
from datablame.data.train_test_split import MIN_ROWS, SplitPolicy, divide
from datablame.errors import DataError, ModelError, listing
from datablame.results import picture_column

TRAIN, TEST = "training data", "test data"


def build(
    train: Source,
    test: Source | None,
    roles: Roles,
    expects: Expectations | None,
    policy: SplitPolicy,
    *,
    trained_on: Collection[str] = (),
) -> tuple[Dataset, Roles]:
    """The dataset, and the roles with their guesses filled in.

    `expects` is None where a default model will be trained. `trained_on` names the features of one that was saved.
    """
    sources = {TRAIN: train} if test is None else {TRAIN: train, TEST: test}
    notices = [notice for source in sources.values() for notice in source.notices]
    roles = _settle_label(train, roles, expects, notices)
    frames = {what: _aligned(source, roles, what) for what, source in sources.items()}
    inputs = _features(sources, frames, roles, expects, notices, trained_on=trained_on)
    model_classes = None if expects is None else expects.classes
    given = {}
    for what, frame in frames.items():
        given[what], merged = label_parsing.tidy(frame[roles.label], model_classes)
        notices += merged
    roles = _settle_task(given[TRAIN], roles, expects)
    assert roles.task is not None
    if given[TRAIN].count() < MIN_ROWS:
        raise DataError(f"Fewer than {MIN_ROWS} rows have a label in {roles.label!r}; add labelled rows.")
    target_type, assumed = TARGET_TYPES[roles.task](given[TRAIN], model_classes)
    notices += assumed
    rows = {what: _rows(frames[what], inputs[what], given[what], roles, target_type, what, notices) for what in frames}
    unused_columns = frozenset() if expects is None else expects.unused
    divided = divide(rows[TRAIN], rows.get(TEST), roles, policy, unused_columns)
    data = Dataset(
        label=roles.label,
        labelled=rows[TRAIN],
        train=divided.train,
        targets=divided.targets,
        notices=list(dict.fromkeys(notices + divided.notices)),
        warnings=divided.warnings + _warnings(divided.train, divided.targets, roles),
        holds_out=test is None and divided.targets is not divided.train,
        held_out=divided.held_out,
        leaked=divided.leaked,
        media=media.of(rows[TRAIN].features),
    )
    return data, roles


def _warnings(train: Rows, targets: Rows, roles: Roles) -> list[str]:
    warnings = []
    if (train.labels == train.labels[0]).all():
        warnings.append(
            f"Every training row has the same value in {roles.label!r}, so there is nothing to learn and no row can "
            "matter; choose another label column."
        )
    if roles.group is not None and targets.groups is None:
        warnings.append(
            f"The test data has no {roles.group!r}, so intervals take its rows as independent and may be too narrow; "
            "add that column."
        )
    return warnings


def _settle_label(train: Source, roles: Roles, expects: Expectations | None, notices: list[str]) -> Roles:
    label = roles.label if train.label is None else train.label
    if label is None:
        label = evident_label(train.frame, expects)
        if label is None:
            raise DataError(f"No label column is named; {column_choices('', train.frame.columns)}")
        notices.append(f"Took {label!r} as the label.")
    if (
        roles.split is None
        and train.label is not None
        and train.file is not None
        and picture_folders.SPLIT in train.frame
    ):
        roles = replace(roles, split=picture_folders.SPLIT)
    return replace(roles, label=label).matched(train.frame.columns)


def _settle_task(column: pd.Series, roles: Roles, expects: Expectations | None) -> Roles:
    of_model = None if expects is None else expects.task
    if of_model and roles.task and of_model != roles.task:
        raise ModelError(f"The model does {of_model} and the task is set to {roles.task}; change either.")
    if not (of_model or roles.task) and is_text(column) and column.nunique() > 20:
        number_parsing.refuse_stray_text(column, TRAIN)
    return replace(roles, task=of_model or roles.task or likely_task(column))


def _aligned(source: Source, roles: Roles, what: str) -> pd.DataFrame:
    """The source's frame by row id, with the role columns named as in the training data."""
    found = {find_column(name, source.frame.columns): name for name in roles.named().values()}
    found |= {} if source.label is None else {source.label: roles.label}
    frame = source.frame.rename(columns=found)
    if source.display is not None:
        named = [name for name in frame.columns if name in roles.named().values()]
        frame = pd.concat([frame[named], source.display.drop(columns=named, errors="ignore")], axis=1)
    if roles.label not in frame:
        raise DataError(f"The {what} has no label column {roles.label!r}; targets need labels, so add it.")
    for role, name in roles.named().items():
        if name in frame:
            refuse_unusable_cells(frame[name], role, what)
    if roles.id is not None and roles.id in frame:
        _refuse_gaps(frame[roles.id], what)
        frame = frame.set_index(roles.id)
    if not frame.index.is_unique:
        twice = listing(frame.index[frame.index.duplicated()].unique(), 3)
        remedy = "call reset_index() first" if roles.id is None else "choose another id column, or none"
        raise DataError(f"Row ids must be unique, and the {what} repeats {twice}; {remedy}.")
    return frame


def _features(
    sources: dict[str, Source],
    frames: dict[str, pd.DataFrame],
    roles: Roles,
    expects: Expectations | None,
    notices: list[str],
    *,
    trained_on: Collection[str],
) -> dict[str, Any]:
    if any(source.array is not None for source in sources.values()):
        return _arrays(sources, expects)
    names, assumed = feature_columns.choose(sources[TRAIN].frame, roles, expects, trained_on=trained_on)
    spare = frozenset() if expects is None else expects.unused
    chosen = {
        what: feature_columns.select(source.frame, names, spare, what).set_axis(frames[what].index)
        for what, source in sources.items()
    }
    notices += assumed
    if expects is None:
        tidied, merged = feature_cleaning.for_default_model(chosen, roles.categories)
        notices += merged
        return dict(zip(chosen, tidied, strict=True))
    for what, source in sources.items():
        if source.file is not None:
            chosen[what], merged = feature_cleaning.for_fitted_model(chosen[what], expects, what)
            notices += merged
    return chosen


def _arrays(sources: dict[str, Source], expects: Expectations | None) -> dict[str, Any]:
    arrays = {what: source.array for what, source in sources.items()}
    if any(array is None for array in arrays.values()):
        raise DataError("One of the training and test data is a table and one is arrays; use one form.")
    shapes = [array.shape[1:] for array in arrays.values()]
    if len(set(shapes)) > 1:
        raise DataError(f"Training rows have shape {shapes[0]} and test rows {shapes[1]}; make them equal.")
    if expects is not None and expects.width not in (None, shapes[0][0]):
        raise ModelError(
            f"The model takes {expects.width} features and X has {shapes[0][0]}; "
            "give the array that the model was fitted on, or its preprocessor."
        )
    return arrays


def _rows(
    frame: pd.DataFrame,
    inputs: Any,
    given: pd.Series,
    roles: Roles,
    target_type: TargetType,
    what: str,
    notices: list[str],
) -> Rows:
    usable = given.notna().to_numpy(copy=True)
    if not usable.all():
        notices.append(f"Left out {(~usable).sum():,} rows of the {what} that have no label.")
    if (name := picture_column(frame)) is not None:
        usable &= frame[name].notna().to_numpy()
    encoded = target_type.encode_column(given, what)
    values, usable = encoded.labels, usable & encoded.is_usable
    notices += encoded.notices
    if not usable.any():
        raise DataError(f"No row of the {what} has a label in {roles.label!r}; targets need labels.")
    table = frame[[roles.label, *(name for name in frame.columns if name != roles.label)]]
    if not usable.all():
        kept = np.flatnonzero(usable)
        inputs, values, table = take(inputs, kept), values[kept], table.iloc[kept]
    feature_columns.refuse_infinite(inputs, table.index, what)
    groups = _groups(table[roles.group], what) if roles.group is not None and roles.group in table else None
    times = _ranks(_as_times(table[roles.time])) if what == TRAIN and roles.time is not None else None
    return Rows(
        features=inputs,
        labels=values,
        weights=_weights(table, roles.weight, what, notices),
        table=table,
        target_type=target_type,
        groups=groups,
        times=times,
        origins=np.flatnonzero(usable),
    )


def _weights(table: pd.DataFrame, name: Hashable | None, what: str, notices: list[str]) -> NDArray[np.float64]:
    if name is None or name not in table:
        notices += [] if name is None else [f"The {what} has no {name!r}, so its rows weigh the same."]
        return np.ones(len(table))
    weights = np.asarray(pd.to_numeric(table[name], errors="coerce").to_numpy(float, na_value=np.nan))
    bad = ~np.isfinite(weights) | (weights < 0)
    if bad.any() or not weights.any():
        position = int(bad.argmax())
        raise DataError(
            f"Row {table.index[position]} of the {what} has the weight {listing([table[name].iloc[position]])} "
            f"in {name!r}; weights must be finite, not negative, and not all zero."
        )
    return weights


def _groups(column: pd.Series, what: str) -> NDArray[np.intp]:
    """Each row's group as a number. A test row with none is a group of its own."""
    if what == TRAIN:
        return _ranks(column)
    codes = pd.factorize(column)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _ranks(column: pd.Series) -> NDArray[np.intp]:
    _refuse_gaps(column, TRAIN)
    return np.asarray(pd.factorize(column, sort=True)[0])


def _as_times(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iufM":
        return column
    dates = as_dates(column.astype("str"))
    if dates is None:
        raise DataError(f"The time column {column.name!r} holds neither dates nor numbers; choose another.")
    return dates


def _refuse_gaps(column: pd.Series, what: str) -> None:
    if column.hasnans:
        row = column.index[int(column.isna().to_numpy().argmax())]
        raise DataError(f"Row {row} of the {what} has nothing in {column.name!r}; fill it in.")
