"""From the user's tables and the roles of their columns to a checked `Dataset`.

The steps: find the label column, index the rows by id, choose and clean the features, encode the labels, and split
the rows into training rows and targets. Each step adds what it assumed to one list of notices.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from datablame.data import column_roles, label_parsing, media, number_parsing, written_cells
from datablame.data.building import class_order, feature_cleaning, feature_columns, text_columns, train_test_split
from datablame.data.building.column_guesses import evident_label, likely_task
from datablame.data.building.train_test_split import MIN_ROWS, SplitPolicy
from datablame.data.column_roles import Roles, column_choices, find_column
from datablame.data.io import line_formats, picture_folders, table_files
from datablame.data.io.encodings import CHAT_COMPLETION, CHATS
from datablame.data.io.source import TEST, TRAIN, Source
from datablame.data.rows import Dataset, Expectations, Rows, take
from datablame.data.target_types.protocol import TargetType, TaskName
from datablame.data.target_types.registry import TARGET_TYPES
from datablame.data.text_cells import is_text
from datablame.errors import DataError, ModelError, OptionError, listing
from datablame.remarks import Remark
from datablame.row_display import picture_column, with_bytes_spelled


def read_alike(
    train: Source, test: Source | None, roles: Roles, expects: Expectations | None
) -> tuple[Source, Source | None]:
    """With what a file leaves open settled by the model and the training data: which cells are text, and how many
    columns a libsvm file has.
    """
    roles = _with_label(roles, train, expects=expects, notices=[])
    width = None if expects is None else expects.width
    train, *others = line_formats.with_the_same_columns([train, *filter(None, [test])], width)
    test = others[0] if others else None
    if expects is not None:
        train = written_cells.for_model(train, expects, roles)
        test = test and written_cells.for_model(test, expects, roles)
    return train, test and written_cells.read_like(test, train, but=[roles.id])


def build(
    train: Source,
    test: Source | None,
    roles: Roles,
    expects: Expectations | None,
    policy: SplitPolicy,
    *,
    trained_on: Mapping[str, bool] | None = None,
    positive: Any = None,
) -> tuple[Dataset, Roles]:
    """The dataset, and the roles with the label and the task filled in.

    `expects` is None where a default model will be trained. `trained_on` names the features of one that was saved.
    """
    sources = {TRAIN: train} if test is None else {TRAIN: train, TEST: test}
    notices = [notice for source in sources.values() for notice in source.notices]
    writes = expects is not None and expects.task == "generation"
    if roles.task == "generation" and not writes:
        raise ModelError("The task generation needs a causal language model and its tokenizer; give those.")
    roles = _with_label(roles, train, expects=expects, notices=notices)
    tables = {name: _table_by_row_id(source, roles, name) for name, source in sources.items()}

    if expects is not None and expects.has_tokenizer:
        frames = {name: source.frame.set_axis(tables[name].index) for name, source in sources.items()}
        features, assumed = text_columns.features(frames, roles, writes=writes)
    else:
        features, assumed = feature_columns.build(
            sources, tables, roles=roles, expects=expects, trained_on=trained_on or {}
        )
    notices += assumed

    model_classes = None if expects is None else expects.classes
    label_columns = {}
    for name, table in tables.items():
        if writes:
            label_columns[name], assumed = text_columns.completions(table, roles.label, features[name].iloc[:, 0])
        else:
            label_columns[name], assumed = label_parsing.unify_spellings(table[roles.label], model_classes)
        notices += assumed
    if train.probabilities is not None and roles.task is None:
        roles = replace(roles, task="classification")
    task = _task(label_columns[TRAIN], roles, expects)
    roles = replace(roles, task=task)
    if label_columns[TRAIN].count() < MIN_ROWS:
        raise DataError(f"Fewer than {MIN_ROWS} rows have a label in {roles.label!r}; add labelled rows.")
    if roles.classes:
        if task != "classification" or (expects is None and train.probabilities is None):
            raise OptionError("classes is the order of the outputs of your own classifier; give one, or leave it out.")
        model_classes = label_parsing.in_given_order(label_columns[TRAIN], roles.classes, model_classes)
    target_type = TARGET_TYPES[task].of(label_columns[TRAIN], model_classes)
    if positive is not None:
        target_type = target_type.with_positive(positive)

    rows = {}
    for name, table in tables.items():
        rows[name], assumed = _usable_rows(
            table, features[name], label_columns[name], roles=roles, target_type=target_type, data_name=name
        )
        notices += assumed
    stored = {name: source.probabilities for name, source in sources.items() if source.probabilities is not None}
    if stored:
        rows, assumed = class_order.with_probabilities(rows, stored, roles.label, is_ordered=bool(roles.classes))
        notices += assumed
    labelled = rows[TRAIN]
    data = Dataset(roles.label, labelled, labelled, labelled, media=media.of(labelled.features), native=train.native)
    unused = frozenset() if expects is None else expects.unused
    data = train_test_split.split(data, rows.get(TEST), roles=roles, policy=policy, unused=unused)
    if expects is not None:
        notices += expects.notices
        if table_files.lacks_types(train.file) and isinstance(features[TRAIN], pd.DataFrame):
            data = replace(data, as_written=feature_cleaning.left_as_written(features[TRAIN], expects))
        if expects.has_tokenizer:
            data = replace(data, media=dict.fromkeys(labelled.features, "text"))
    notices = list(dict.fromkeys(notices + data.notices))
    return replace(data, notices=notices, warnings=[*data.warnings, *_warnings(data, roles)]), roles


def _with_label(roles: Roles, train: Source, *, expects: Expectations | None, notices: list[Remark]) -> Roles:
    """The roles with a label column, and with every column named as the training table names it."""
    label = roles.label if train.label is None else train.label
    if CHAT_COMPLETION in train.frame and str(label) == CHATS:
        label = CHAT_COMPLETION
    if label is None:
        label = next(iter(train.questions), None) or evident_label(train.frame, expects)
        if label is None:
            raise _no_label(train.frame)
        notices.append(Remark.notice("label", f"Took {label!r} as the label."))
    is_from_folders_or_npz = train.label is not None and train.file is not None
    if roles.split is None and is_from_folders_or_npz and picture_folders.SPLIT in train.frame:
        roles = replace(roles, split=picture_folders.SPLIT)
    return replace(roles, label=label).matched(train.frame.columns)


def _no_label(frame: pd.DataFrame) -> DataError:
    for name, cell in frame.iloc[0].items():
        if isinstance(cell, list) and cell and isinstance(cell[0], dict) and {"role", "from"} & set(cell[0]):
            return DataError(
                f"{name!r} holds chats; give a language model with its tokenizer, and the chats in a column {CHATS!r} "
                'of turns such as {"role": "assistant", "content": "Hello"}, or name a label column.'
            )
    return DataError(f"No label column is named; {column_choices('', frame.columns)}")


def _task(labels: pd.Series, roles: Roles, expects: Expectations | None) -> TaskName:
    """The model's task, or else the user's, or else a guess from the labels."""
    model_task = None if expects is None else expects.task
    if model_task and roles.task and model_task != roles.task:
        raise ModelError(f"The model does {model_task} and the task is set to {roles.task}; change either.")
    if known_task := model_task or roles.task:
        return known_task
    if is_text(labels) and labels.nunique() > 20:
        number_parsing.refuse_stray_text(labels, TRAIN)
    return likely_task(labels)


def _table_by_row_id(source: Source, roles: Roles, data_name: str) -> pd.DataFrame:
    """The columns to show, indexed by row id, with the role columns named as in the training data."""
    role_columns = roles.named()
    new_names = {find_column(name, source.frame.columns): name for name in role_columns.values()}
    if source.label is not None:
        new_names[source.label] = roles.label
    table = source.frame.rename(columns=new_names)
    if roles.label == CHAT_COMPLETION:
        table = table.drop(columns=CHATS, errors="ignore")  # A chat is shown as its text.
    if source.display is not None:
        with_role = [name for name in table.columns if name in role_columns.values()]
        table = pd.concat([table[with_role], source.display.drop(columns=with_role, errors="ignore")], axis=1)

    if roles.label not in table:
        raise DataError(f"The {data_name} has no label column {roles.label!r}; targets need labels, so add it.")
    for role, name in role_columns.items():
        if name in table:
            column_roles.refuse_unusable_cells(table[name], role, data_name)
    if roles.id is not None and roles.id in table:
        column_roles.refuse_missing_cells(table[roles.id], data_name)
        table = table.set_index(roles.id)
    if not table.index.is_unique:
        repeated = listing(table.index[table.index.duplicated()].unique(), 3)
        remedy = "call reset_index() first" if roles.id is None else "choose another id column, or none"
        raise DataError(f"Row ids must be unique, and the {data_name} repeats {repeated}; {remedy}.")
    return with_bytes_spelled(table, but=[roles.label])


def _usable_rows(
    table: pd.DataFrame,
    features: Any,
    label_column: pd.Series,
    *,
    roles: Roles,
    target_type: TargetType,
    data_name: str,
) -> tuple[Rows, list[Remark]]:
    """The rows that have a valid label and, if there are pictures, a picture. Also notices."""
    notices = []
    is_usable = label_column.notna().to_numpy(copy=True)
    if not is_usable.all():
        fact = f"Left out {(~is_usable).sum():,} rows of the {data_name} that have no label."
        notices.append(Remark.notice("label", fact))
    if (picture := picture_column(table)) is not None:
        is_usable &= table[picture].notna().to_numpy()
    encoded = target_type.encode_column(label_column, data_name)
    is_usable &= encoded.is_usable
    notices += encoded.notices
    if not is_usable.any():
        raise DataError(f"No row of the {data_name} has a label in {roles.label!r}; targets need labels.")

    labels, positions = encoded.labels, np.flatnonzero(is_usable)
    table = table[[roles.label, *(name for name in table.columns if name != roles.label)]]
    if not is_usable.all():
        features, labels, table = take(features, positions), labels[positions], table.iloc[positions]
    feature_columns.refuse_infinite(features, table.index, data_name)

    groups, times, weights = None, None, np.ones(len(table))
    if roles.group is not None and roles.group in table:
        groups = column_roles.group_numbers(table[roles.group], data_name)
    if roles.time is not None and data_name == TRAIN:
        times = column_roles.time_ranks(table[roles.time])
    if roles.weight is not None and roles.weight in table:
        weights = column_roles.sample_weights(table[roles.weight], data_name)
    elif roles.weight is not None:
        notices.append(Remark.notice("column", f"The {data_name} has no {roles.weight!r}, so its rows weigh the same."))
    rows = Rows(
        features=features,
        labels=labels,
        weights=weights,
        table=table,
        target_type=target_type,
        groups=groups,
        times=times,
        origins=positions,
        input_size=len(is_usable),
    )
    return rows, notices


def _warnings(data: Dataset, roles: Roles) -> Iterator[Remark]:
    if (data.train.labels == data.train.labels[0]).all():
        yield Remark.warning(
            "label",
            f"Every training row has the same value in {roles.label!r}, so there is nothing to learn and no "
            "row can matter; choose another label column.",
        )
    if roles.group is not None and data.targets.groups is None:
        yield Remark.warning(
            "split",
            f"The test data has no {roles.group!r}, so intervals take its rows as independent and may be "
            "too narrow; add that column.",
        )
