"""Dropping a column or marking its gaps: which cells that is, and what to do for a model that cannot go without them.

The judge's refits and the corrected study both read their rows from these edits, so they hold the same model.
"""

from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.context.definition import StudyDefinition
from datablame.context.study_context import StudyContext
from datablame.data import media, number_parsing
from datablame.data.column_roles import find_column, find_columns
from datablame.data.io.corrections.edits import Edits, edited_source, feature_positions
from datablame.data.io.source import Source
from datablame.errors import DataError, ModelError, OptionError, choices, listing
from datablame.models.user_model import UserModel
from datablame.numerics.arrays import Array, dense
from datablame.pandas_versions import TEXT
from datablame.remarks import Remark


@dataclass(frozen=True, eq=False)
class ColumnEdits:
    dropped: frozenset[Hashable]
    missing: dict[Hashable, frozenset[Any]]
    constant: frozenset[Hashable] = frozenset()
    """Dropped columns that stay, with one value in every row."""
    usual: dict[Hashable, Any] | None = None
    """By column, what stands in for a cell that the model cannot go without."""

    def of(self, source: Source) -> Edits:
        """Test data may spell a column's name otherwise, or lack one that is no feature."""
        names = {name: _find(name, source) for name in (*self.dropped, *self.missing)}
        cells = {}
        for name in filter(lambda name: names[name] is not None, (*self.missing, *self.constant)):
            old = cells_of(source, names[name])
            rows = np.arange(len(old)) if name in self.constant else np.flatnonzero(is_code(old, self.missing[name]))
            cells[names[name]] = dict.fromkeys(rows.tolist(), (self.usual or {}).get(name))
        dropped = frozenset(names[name] for name in self.dropped - self.constant) - {None}
        return Edits(drop_columns=dropped, cells={name: new for name, new in cells.items() if name not in dropped})

    @property
    def remarks(self) -> list[Remark]:
        remarks = []
        if self.constant:
            fact = f"The model cannot be fitted without {listing(sorted(self.constant, key=str))}, so it gets"
            remarks.append(Remark.note("fit", f"{fact} the same value there in every row."))
        if filled := [name for name in self.usual or () if name not in self.constant]:
            fact = f"The model takes no gaps, so those marked in {listing(filled)} are filled"
            remarks.append(Remark.note("fit", f"{fact} with the training rows' median, or their commonest value."))
        return remarks


def cells_of(source: Source, name: Any) -> pd.Series:
    """A column of the table, or of the array of features."""
    if isinstance(name, int) and name in feature_positions(source.array):
        return pd.Series(dense(source.array[:, [name]]).ravel())
    column: pd.Series = source.frame[name if name in source.frame else _find(name, source)]
    return column


def is_code(cells: pd.Series, codes: Collection[Any]) -> Array:
    """A mask of the cells that hold one of these values, whether they or the values are numbers or text."""
    spelled = pd.Series([str(code) for code in codes], dtype=TEXT)
    numbers = number_parsing.parse(spelled)[0].dropna().to_numpy(float)
    if cells.dtype.kind in "iuf":
        precision = np.float32 if cells.dtype.kind == "f" and cells.dtype.itemsize == 4 else float
        return np.isin(cells.to_numpy(precision, na_value=np.nan), numbers.astype(precision))
    text = cells.astype(TEXT)
    is_same_text = text.str.strip().str.casefold().isin(spelled.str.strip().str.casefold())
    is_same = is_same_text | cells.astype(object).isin(list(codes)) | number_parsing.parse(text)[0].isin(numbers)
    return np.asarray(is_same & cells.notna())


def changeable(context: StudyContext, name: Hashable, argument: str) -> Hashable:
    """The column as the training data names it. An array's columns go by their position."""
    train = context.definition.train
    if (column := _find(name, train)) is None:
        positions = feature_positions(train.array)
        if train.array is not None and not positions:
            raise OptionError(f"The features are blocks of numbers and have no columns; leave {argument} out.")
        remedy = f"give a position from 0 to {len(positions) - 1}." if positions else choices(name, train.frame.columns)
        raise OptionError(f"The training data has no column {name!r}; {remedy}")
    for role, with_role in context.definition.roles.named().items():
        if column == with_role:
            remedy = "drop the rows that have that value" if argument == "missing" else "choose another column"
            raise OptionError(f"{column!r} is the {role} column, so {argument} cannot name it; {remedy}.")
    return column


def _find(name: Hashable, source: Source) -> Hashable | None:
    """Rows of an array are shown with the names x0, x1 and so on."""
    positions = {f"{prefix}{one}": one for one in feature_positions(source.array) for prefix in ("", "x")}
    in_table = None if isinstance(name, int) and name in positions.values() else find_column(name, source.frame.columns)
    return positions.get(str(name)) if in_table is None else in_table


def features_of(context: StudyContext, names: Iterable[Hashable], features: Any = None) -> dict[Hashable, list[int]]:
    """For each of these columns that reaches the model, its positions among the features: by default the raw rows'."""
    features = context.raw_rows.train.features if features is None else features
    is_table = isinstance(features, pd.DataFrame)
    places: dict[Hashable, list[int]] = {}
    for place, name in enumerate(map(media.source_column, features) if is_table else feature_positions(features)):
        places.setdefault(name, []).append(place)
    names = list(names)
    return {name: places[one] for name, one in zip(names, find_columns(names, places), strict=True) if one is not None}


def for_model(context: StudyContext, edits: ColumnEdits) -> tuple[ColumnEdits, UserModel]:
    """The edits as the model can take them, and the model that is to be fitted on the edited columns."""
    model, data = context.definition.model, context.raw_rows
    dropped = features_of(context, edits.dropped)
    positions = {position for of_column in dropped.values() for position in of_column}
    unused = {position for of_column in features_of(context, context.unused_columns).values() for position in of_column}
    if dropped and len(positions | unused) == data.train.features.shape[1]:
        raise OptionError("No feature would be left to train on; drop fewer columns.")
    if model.model is not None and positions - unused:
        try:
            model = model.without_features(data, positions, context.seed)
        except ModelError:
            edits = _with_usual(context, replace(edits, constant=frozenset(dropped)), dropped)
    with_gaps = features_of(context, [name for name in edits.missing if name not in edits.dropped])
    if with_gaps and not _takes_gaps(context, edits, model):
        edits = _with_usual(context, edits, with_gaps)
    return edits, model


def applied(definition: StudyDefinition, edits: ColumnEdits, model: UserModel) -> StudyDefinition:
    """With the edits made in memory, to the training and the test data."""
    definition, roles = definition.without_vectors(), definition.roles
    train, test = (source and edited_source(source, edits.of(source)) for source in (definition.train, definition.test))
    assert train is not None
    kept = {role: tuple(filter(train.frame.__contains__, getattr(roles, role))) for role in ("ignore", "categories")}
    roles = replace(roles, ignore=kept["ignore"], categories=kept["categories"])
    return replace(definition, train=train, test=test, roles=roles, model=model.to_fit_again())


def _takes_gaps(context: StudyContext, edits: ColumnEdits, model: UserModel) -> bool:
    """The default models fill gaps themselves, except in a sparse matrix. Any other but a network is tried."""
    if model.model is None or model.is_net:
        return model.model is None and not sparse.issparse(context.raw_rows.train.features)

    def attempt() -> dict[str, Any]:
        with suppress(ModelError, DataError):
            trial = StudyContext(applied(context.definition, edits, model), context.scheduler)
            return {"fits": np.isfinite(trial.model.predictor.predict(trial.model_inputs.both).losses).all()}
        return {"fits": np.False_}

    return bool(context.cache.remember(("takes gaps", edits.dropped, edits.missing), attempt)["fits"])


def _with_usual(context: StudyContext, edits: ColumnEdits, names: Iterable[Hashable]) -> ColumnEdits:
    usual = dict(edits.usual or {})
    for name in names:
        cells = cells_of(context.definition.train, name)
        cells = cells.iloc[context.raw_rows.train.origins].dropna()
        others = cells[~is_code(cells, edits.missing.get(name, ()))]
        cells = others if len(others) else cells
        is_number = cells.dtype.kind in "iuf" and name not in edits.constant
        usual[name] = cells.median() if is_number else next(iter(cells.mode()), None)
    return replace(edits, usual=usual)
