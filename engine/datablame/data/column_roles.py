"""Which column is the label, the id, the weight and so on: finding it by its name, and reading its cells."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datablame.data.dates import as_dates
from datablame.data.io.source import TRAIN
from datablame.data.target_types.protocol import TaskName
from datablame.data.target_types.registry import TARGET_TYPES
from datablame.data.text_cells import normalise
from datablame.errors import DataError, OptionError, choices, first_line, listing
from datablame.pandas_versions import TEXT

TASKS: tuple[TaskName, ...] = tuple(TARGET_TYPES)
_SINGLE_COLUMN_ROLES = ("label", "id", "weight", "group", "time", "split")
_ID_NAME = re.compile(r"(?i:id|uuid|key|index|row|rownames|unnamed: 0|.*[ _.-]id)|.*[a-z](Id|ID)")
_MIN_DISTINCT_SHARE = 0.75
"""Below it, a column such as `store_id` repeats enough to be a feature."""


@dataclass(frozen=True)
class Roles:
    label: Hashable | None = None
    task: TaskName | None = None
    id: Hashable | None = None
    ignore: tuple[Hashable, ...] = ()
    weight: Hashable | None = None
    group: Hashable | None = None
    time: Hashable | None = None
    split: Hashable | None = None
    categories: tuple[Hashable, ...] = ()
    """Features that the default models take as categories, whatever they look like."""
    classes: tuple[Hashable, ...] = ()
    """The labels in the order of the model's outputs, if the user has given it."""

    def __post_init__(self) -> None:
        if self.task is not None and not (isinstance(self.task, str) and self.task in TASKS):
            raise OptionError(f"There is no task {self.task!r}; {choices(self.task, TASKS)}")

        for role in _SINGLE_COLUMN_ROLES:
            if not pd.api.types.is_hashable(getattr(self, role)):
                raise OptionError(f"{role} is the name of a column; add the values to the table, and name them.")

    def named(self) -> dict[str, Hashable]:
        """Column names by role, for the roles that take one column and have one."""
        roles = {role: getattr(self, role) for role in _SINGLE_COLUMN_ROLES}
        return {role: column for role, column in roles.items() if column is not None}

    def matched(self, columns: pd.Index) -> "Roles":
        """These roles with each column named as the table names it."""
        matches = {role: _require_column(name, columns, role) for role, name in self.named().items()}
        ignore = tuple(_require_column(name, columns, "ignored") for name in self.ignore)
        other_roles = [(role, name) for role, name in matches.items() if role != "label"]
        other_roles += [("ignored", name) for name in ignore]
        for role, name in other_roles:
            if name == matches.get("label"):
                raise DataError(f"{name!r} is both the label and the {role} column; give it one role.")
        categories = tuple(_require_column(name, columns, "category") for name in self.categories)
        return replace(self, ignore=ignore, categories=categories, **matches)  # type: ignore[arg-type]


def find_column(name: Hashable, columns: Iterable[Hashable]) -> Hashable | None:
    return find_columns([name], columns)[0]


def find_columns(names: Iterable[Hashable], columns: Iterable[Hashable]) -> list[Hashable | None]:
    """For each name, the column of that name or, failing that, the only one that differs in case or spacing alone."""
    names, columns = list(names), set(columns)
    alike: dict[str, Hashable | None] = {}
    for column in () if columns.issuperset(names) else columns:
        key = _normalised_name(column)
        alike[key] = None if key in alike else column
    return [name if name in columns else alike.get(_normalised_name(name)) for name in names]


def _normalised_name(name: Hashable) -> str:
    return normalise(str(name).replace("_", " ")).casefold()  # LightGBM turns spaces into underscores.


def _require_column(name: Hashable, columns: pd.Index, role: str) -> Hashable:
    column = find_column(name, columns)
    if column is None:
        raise DataError(f"The training data has no {role} column {name!r}; {column_choices(name, columns)}")
    return column


def is_like_id(column: pd.Series) -> bool:
    """Whether it is named like an id and differs in most rows. Real ids have gaps and repeats."""
    if not _ID_NAME.fullmatch(str(column.name)) or not all(map(pd.api.types.is_hashable, column.head(100))):
        return False
    values = column.dropna()
    if column.dtype.kind == "f" and (values % 1 != 0).any():
        return False
    return bool(values.nunique() > _MIN_DISTINCT_SHARE * len(values) > 0)


def is_named_id(name: Hashable) -> bool:
    """Whether the name means an id and nothing else, which `key` or `index` need not."""
    return _ID_NAME.fullmatch(str(name)) is not None and str(name).lower().endswith("id")


def column_choices(name: Hashable, columns: pd.Index) -> str:
    """The remedy for a name that is none of the columns."""
    if all(isinstance(column, str) and column.isdecimal() for column in columns):
        return f"the columns are numbered, as in a file with no header, so {choices('', columns)}"
    return choices(name, columns)


def column_names(
    argument: object, role: str, what: str = "the name of a column, or a list of names"
) -> tuple[Hashable, ...]:
    """One name, several or None, as a tuple."""
    if argument is None:
        return ()
    names = tuple(argument) if pd.api.types.is_list_like(argument) else (argument,)  # type: ignore[arg-type]
    if not all(map(pd.api.types.is_hashable, names)):
        raise OptionError(f"{role} is {what}; got {argument!r:.80}.")
    return tuple(name.item() if isinstance(name, np.generic) else name for name in names)


def sample_weights(column: pd.Series, data_name: str) -> NDArray[np.float64]:
    weights = np.asarray(pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan))
    is_invalid = ~np.isfinite(weights) | (weights < 0)
    if is_invalid.any() or not weights.any():
        position = int(is_invalid.argmax())
        raise DataError(
            f"Row {column.index[position]} of the {data_name} has the weight {listing([column.iloc[position]])} "
            f"in {column.name!r}; weights must be finite, not negative, and not all zero."
        )
    return weights


def group_numbers(column: pd.Series, data_name: str) -> NDArray[np.intp]:
    """Each row's group as a number. A training row must have a group, and a test row with none is a group of one."""
    if data_name == TRAIN:
        return _dense_ranks(column)
    codes = pd.factorize(column)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def time_ranks(column: pd.Series) -> NDArray[np.intp]:
    """Each training row's rank in time, from 0. Equal times share a rank."""
    if column.dtype.kind in "iufmM":
        return _dense_ranks(column)
    dates = as_dates(column.astype(TEXT))
    if dates is None:
        raise DataError(f"The time column {column.name!r} holds neither dates nor numbers; choose another.")
    return _dense_ranks(dates)


def _dense_ranks(column: pd.Series) -> NDArray[np.intp]:
    refuse_missing_cells(column, TRAIN)
    return np.asarray(pd.factorize(column, sort=True)[0])


def refuse_missing_cells(column: pd.Series, data_name: str) -> None:
    if column.hasnans:
        row_id = column.index[int(column.isna().to_numpy().argmax())]
        raise DataError(f"Row {row_id} of the {data_name} has nothing in {column.name!r}; fill it in.")


def refuse_unusable_cells(column: pd.Series, role: str, data_name: str) -> None:
    """A column with a role must hold one value in each row, and labels and groups must be sortable."""
    if not pd.api.types.is_object_dtype(column) and column.dtype.kind != "c":
        return
    for row_id, cell in column.items():
        is_multi_label = role == "label" and isinstance(cell, tuple | frozenset)
        if is_multi_label or not pd.api.types.is_hashable(cell):
            raise DataError(
                f"Row {row_id} of the {data_name} has several values in the {role} column {column.name!r}, as a list "
                "or the like; give each row one."
            )
    if role in ("label", "group"):
        try:
            sorted(column.dropna().unique().tolist(), key=lambda cell: (isinstance(cell, str), cell))
        except TypeError as error:
            raise DataError(
                f"The values in the {role} column {column.name!r} cannot be compared ({first_line(error)}); "
                "convert them to text."
            ) from error
