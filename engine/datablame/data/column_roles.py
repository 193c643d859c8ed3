"""Which column is what: the user's settings, and the guesses that fill their gaps."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

import pandas as pd

from datablame.data.target_types.protocol import TaskName
from datablame.data.target_types.registry import TARGET_TYPES
from datablame.data.text_cells import fold
from datablame.errors import DataError, OptionError, choices, first_line

TASKS: tuple[TaskName, ...] = tuple(TARGET_TYPES)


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

    def __post_init__(self) -> None:
        if self.task is not None and not (isinstance(self.task, str) and self.task in TASKS):
            raise OptionError(f"There is no task {self.task!r}; {choices(self.task, TASKS)}")

        for role in ("label", "id", "weight", "group", "time", "split"):
            if not pd.api.types.is_hashable(getattr(self, role)):
                raise OptionError(f"{role} is the name of a column; add the values to the table, and name them.")

    def named(self) -> dict[str, Hashable]:
        """The roles that one column each fills."""
        roles = {role: getattr(self, role) for role in ("label", "id", "weight", "group", "time", "split")}
        return {role: column for role, column in roles.items() if column is not None}

    def matched(self, columns: pd.Index) -> "Roles":
        """These roles with each column named as the table names it."""
        found = {role: _require(name, columns, role) for role, name in self.named().items()}
        ignore = tuple(_require(name, columns, "ignored") for name in self.ignore)
        for role, name in [*found.items(), *(("ignored", name) for name in ignore)]:
            if role != "label" and name == found.get("label"):
                raise DataError(f"{name!r} is both the label and the {role} column; give it one role.")
        categories = tuple(_require(name, columns, "category") for name in self.categories)
        return replace(self, ignore=ignore, categories=categories, **found)  # type: ignore[arg-type]


def find_column(name: Hashable, columns: Iterable[Hashable]) -> Hashable | None:
    """The column of that name or, failing that, the only one that differs in case or spacing alone."""
    columns = list(columns)
    if name is not pd.NA and name in columns:
        return name
    alike = [column for column in columns if _loosely(column) == _loosely(name)]
    return alike[0] if len(alike) == 1 else None


def _loosely(name: Hashable) -> str:
    return fold(str(name).replace("_", " ")).casefold()  # LightGBM turns spaces into underscores.


def _require(name: Hashable, columns: pd.Index, role: str) -> Hashable:
    column = find_column(name, columns)
    if column is None:
        raise DataError(f"The training data has no {role} column {name!r}; {column_choices(name, columns)}")
    return column


def column_choices(name: Hashable, columns: pd.Index) -> str:
    """The remedy for a name that is none of the columns."""
    if all(isinstance(column, str) and column.isdecimal() for column in columns):
        return f"the columns are numbered, as in a file with no header, so {choices('', columns)}"
    return choices(name, columns)


def column_names(given: object, role: str) -> tuple[Hashable, ...]:
    """One name, several or None, as a tuple."""
    if given is None:
        return ()
    names = tuple(given) if pd.api.types.is_list_like(given) else (given,)  # type: ignore[arg-type]
    if not all(map(pd.api.types.is_hashable, names)):
        raise OptionError(f"{role} is the name of a column, or a list of names; got {given!r:.80}.")
    return names


def refuse_unusable_cells(column: pd.Series, role: str, what: str) -> None:
    """A column with a role holds one value in each row, and classes and groups can be put in order."""
    if not pd.api.types.is_object_dtype(column) and column.dtype.kind != "c":
        return
    for row, cell in column.items():
        if not pd.api.types.is_hashable(cell) or (role == "label" and isinstance(cell, tuple | frozenset)):
            raise DataError(
                f"Row {row} of the {what} has several values in the {role} column {column.name!r}, as a list or "
                "the like; give each row one."
            )
    if role in ("label", "group"):
        try:
            sorted(column.dropna().unique().tolist(), key=lambda cell: (isinstance(cell, str), cell))
        except TypeError as error:
            raise DataError(
                f"The values in the {role} column {column.name!r} cannot be compared ({first_line(error)}); "
                "convert them to text."
            ) from error
