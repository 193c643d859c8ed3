"""The rows of a study, in the form that models take and in the form that people read."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from datablame.data import pictures
from datablame.data.frames import Native
from datablame.data.media import Medium
from datablame.data.target_types.protocol import TargetType, TaskName
from datablame.remarks import Remark
from datablame.results import beside

Positions = NDArray[np.intp]

_SHOWN_ARRAY_COLUMNS = 30
"""About as many as a screen holds."""
_MIN_ROWS_TO_SHARE_COLUMNS = 100_000
"""Below it, looking at each column takes longer than the memory is worth."""


@dataclass(frozen=True, eq=False)
class Rows:
    features: Any
    """What the model takes: a DataFrame, an array or a sparse matrix."""
    labels: NDArray[Any]
    """As `target_type` encodes them: class indices, or the numbers to predict."""
    weights: NDArray[np.float64]
    table: pd.DataFrame
    """Every column as the user gave it, the label first, by row id."""
    target_type: TargetType
    origins: Positions
    """Each row's position in the input that it came from."""
    input_size: int
    """The number of rows in that input."""
    groups: NDArray[Any] | None = None
    times: NDArray[Any] | None = None
    probabilities: NDArray[np.float64] | None = None
    """(rows, classes), where the user gave stored predictions in place of a model."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def ids(self) -> pd.Index:
        return self.table.index

    @property
    def strata(self) -> Positions:
        return self.target_type.strata(self.labels)

    @cached_property
    def shares(self) -> NDArray[np.float64]:
        """Each row's share of a mean over these rows."""
        weights = self.weights if self.weights.any() else np.ones(len(self))
        return np.asarray(weights / weights.sum())

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Those that it has beside the features, by name."""
        names = ("labels", "weights", "origins", "groups", "times", "probabilities")
        return {name: cells for name in names if (cells := getattr(self, name)) is not None}

    def take(self, positions: Positions) -> "Rows":
        table = self.table.iloc[positions]
        arrays: dict[str, Any] = {name: cells[positions] for name, cells in self.arrays().items()}
        return replace(self, features=self._features_at(positions, table), table=table, **arrays)

    def _features_at(self, positions: Positions, table: pd.DataFrame) -> Any:
        """Columns that the features share with the table stay shared, which halves what a large study holds."""
        if not isinstance(self.features, pd.DataFrame) or len(positions) < _MIN_ROWS_TO_SHARE_COLUMNS:
            return take(self.features, positions)

        def is_shared(name: Hashable, column: pd.Series) -> bool:
            return column.dtype.kind in "iuf" and name in self.table and np.shares_memory(column, self.table[name])

        columns = {
            name: table[name] if is_shared(name, column) else column.iloc[positions].set_axis(table.index)
            for name, column in self.features.items()
        }
        return pd.DataFrame(columns, copy=False)

    def shown(self, positions: Positions) -> pd.DataFrame:
        """These rows as a table for display. Arrays with no readable table show their first values."""
        table = self.table.iloc[positions]
        if pictures.are_in(self.features, flat=True):
            if pictures.COLUMN in table:
                return table
            files = [pictures.as_file(pixels) for pixels in self.features[positions]]
            return pd.concat([table, pd.Series(files, index=table.index, dtype=object, name=pictures.COLUMN)], axis=1)
        if table.shape[1] > 1 or isinstance(self.features, pd.DataFrame):
            return table
        cells = self.features[positions]
        if sparse.issparse(cells):
            cells = cells[:, :_SHOWN_ARRAY_COLUMNS].toarray()
        cells = cells.reshape(len(positions), int(np.prod(cells.shape[1:])))[:, :_SHOWN_ARRAY_COLUMNS]
        return beside(table, pd.DataFrame(cells, index=table.index).add_prefix("x"))


@dataclass(frozen=True, eq=False)
class Dataset:
    label: Hashable
    labelled: Rows
    """All labelled rows of the training input, those held out as targets included."""
    train: Rows
    targets: Rows
    """The test rows or, where there are none, the training rows themselves."""
    notices: list[Remark] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)
    """Faults of the data that every result repeats."""
    holds_out: bool = False
    """Whether the targets are some of the labelled rows."""
    held_out: Positions = field(default_factory=lambda: np.empty(0, np.intp))
    """Positions among the labelled rows of those that are set aside for testing."""
    leaked: NDArray[np.bool_] | None = None
    """A mask of the targets that have a copy among the rows that the model is trained on, if any have."""
    copies: Positions = field(default_factory=lambda: np.empty((0, 2), np.intp))
    """(pairs, 2): a position among the labelled rows, and that of a target which it copies. It holds every leak, also
    those left out of training, and no rows that are alike by chance."""
    repeats: Positions = field(default_factory=lambda: np.empty((0, 2), np.intp))
    """The same for real copies that are no leak, since training rows repeat each other as often."""
    media: Mapping[Hashable, Medium] = field(default_factory=dict)
    """The features that are free text or pictures."""
    as_written: frozenset[Hashable] = frozenset()
    """The features that are a file's text as it stands, which the model may have met as pandas reads it."""
    native: Native = field(default_factory=Native)

    @property
    def target_type(self) -> TargetType:
        return self.labelled.target_type

    @property
    def task(self) -> TaskName:
        return self.target_type.task

    @property
    def classes(self) -> NDArray[Any]:
        return self.target_type.classes

    @property
    def has_test(self) -> bool:
        return self.targets is not self.train

    @cached_property
    def train_positions(self) -> Positions:
        """Where the training rows are among the labelled ones."""
        return np.searchsorted(self.labelled.origins, self.train.origins)

    @cached_property
    def both(self) -> Rows:
        """The training rows and then the test rows, for evaluating a refit on all of them in one call."""
        if not self.has_test:
            return self.train
        train, test = self.train, self.targets
        features = joined(train.features, test.features)
        if isinstance(features, pd.DataFrame):
            features = features.astype(dict(train.features.select_dtypes("category").dtypes))
        return Rows(
            features=features,
            labels=np.r_[train.labels, test.labels],
            weights=np.r_[train.weights, test.weights],
            table=pd.DataFrame(index=train.ids.append(test.ids)),
            target_type=self.target_type,
            origins=np.arange(len(train) + len(test)),
            input_size=len(train) + len(test),
        )


@dataclass(frozen=True)
class Expectations:
    """What a fitted model says about the data that it takes."""

    task: TaskName | None
    classes: NDArray[Any] | None = None
    columns: list[Hashable] | None = None
    """The columns that it was fitted on, if it knows their names."""
    unused: frozenset[Hashable] = frozenset()
    """Those of `columns` that it drops."""
    width: int | None = None
    categories: frozenset[str] = frozenset()
    """Every text value that its encoders know."""
    text_columns: Mapping[Hashable, list[Any]] = field(default_factory=dict)
    """For each column that is known to hold more than numbers, the values that it met. Empty if it records none."""
    hides_its_inputs: bool = False
    """Whether code that records nothing reads some columns, so that only its fit shows how it wants them."""
    takes_text: bool = False
    """Whether it takes one column of texts, as a vectoriser does."""
    has_tokenizer: bool = False
    """Whether it takes texts exactly as they are: one, a pair, or a prompt and its completion."""
    notices: Sequence[Remark] = ()
    """What was found in trying it on the rows."""


def take(features: Any, positions: Positions) -> Any:
    return features.iloc[positions] if isinstance(features, pd.DataFrame | pd.Series) else features[positions]


def joined(first: Any, second: Any) -> Any:
    """The features of some rows, and then those of others."""
    if isinstance(first, pd.DataFrame):
        return pd.concat([first, second])
    return sparse.vstack([first, second], format="csr") if sparse.issparse(first) else np.concatenate([first, second])


def without_columns(features: Any, names: Collection[Hashable]) -> Any:
    return features.drop(columns=list(names)) if names and isinstance(features, pd.DataFrame) else features
