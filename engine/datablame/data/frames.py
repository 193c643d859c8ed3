"""Any library's table as a pandas one with NumPy's types, which is all that the engine knows, and the way back."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from datablame.errors import DataError, first_line


@dataclass(frozen=True)
class Native:
    """The form that a table came in, and that a model which was fitted on it gets again."""

    is_polars: bool = False
    types: tuple[tuple[Hashable, str], ...] = ()
    """The columns that had a nullable or an Arrow type, each with the name that pandas has for it."""
    with_nan: tuple[str, ...] = ()
    """The columns whose gaps were NaN and not null. Polars tells the two apart, and pandas does not."""

    def typed(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.copy(deep=False)
        for name, dtype in self.types:
            with suppress(KeyError, TypeError, ValueError, NotImplementedError):  # It was dropped, or no longer fits.
                frame[name] = frame[name].astype(dtype)
        return frame

    def restored(self, frame: Any) -> Any:
        if not isinstance(frame, pd.DataFrame):
            return frame
        return _as_polars(self.typed(frame), self.with_nan) if self.is_polars else self.typed(frame)


def as_pandas(value: Any) -> Any:
    """A table or a column of Polars, Arrow, DuckDB and their like as pandas' own. Any other value stays as it is."""
    return with_native(value)[0]


def with_native(value: Any) -> tuple[Any, Native]:
    """What `as_pandas` gives, and the form that it came in."""
    table = _as_arrow(value)
    if isinstance(table, pa.Table):
        is_polars = nw.dependencies.is_polars_dataframe(value) or nw.dependencies.is_polars_lazyframe(value)
        native = Native(is_polars, with_nan=columns_with_nan(table))
        return from_arrow(table, nullable=True).copy(), native  # Arrow may only view the caller's NumPy arrays.
    return table, Native()


def columns_with_nan(table: pa.Table) -> tuple[str, ...]:
    return tuple(
        name
        for name, cells in zip(table.column_names, table.columns, strict=True)
        if pa.types.is_floating(cells.type) and compute.any(compute.is_nan(cells)).as_py()
    )


def _as_arrow(value: Any) -> Any:
    """Another library's table as Arrow's, and its column as pandas'."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return value
    try:
        wrapped = nw.from_native(value, pass_through=True, allow_series=True)
        if isinstance(wrapped, nw.Series):
            return from_arrow(pa.table([wrapped.to_arrow()], [wrapped.name])).iloc[:, 0].rename(wrapped.name or None)
        if isinstance(wrapped, nw.LazyFrame):
            return wrapped.collect().to_arrow()
        if hasattr(value, "__arrow_c_stream__"):
            return pa.table(value)
        if hasattr(value, "to_arrow_table"):  # What DuckDB's `execute` returns.
            return value.to_arrow_table()
    except Exception as error:  # The user's query runs here.
        raise DataError(f"The {type(value).__name__} cannot be read ({first_line(error)}); check it.") from error
    return value.to_pandas() if isinstance(value, pa.Array) else value


def from_arrow(table: pa.Table, *, nullable: bool = False) -> pd.DataFrame:
    """Decimals become floats or integers, and lists of texts or of messages Python's lists.

    If `nullable`, whole numbers stay whole beside a gap.
    """
    converted = {}
    for number, field in enumerate(table.schema):
        if pa.types.is_decimal(field.type):
            with suppress(pa.ArrowInvalid):  # It has more digits than an integer. Text rounds as a CSV file would.
                numbers = table[number].cast(pa.string()).cast(pa.float64() if field.type.scale else pa.int64())
                table = table.set_column(number, field.name, numbers)
        elif pa.types.is_nested(field.type) and "string" in str(field.type):
            converted[field.name] = np.fromiter(table[number].to_pylist(), object)
            table = table.set_column(number, field.name, pa.nulls(len(table)))
        elif pa.types.is_dictionary(field.type) and pa.types.is_unsigned_integer(field.type.index_type):
            # Older Arrow converts only signed indices.
            signed = pa.dictionary(pa.int32(), field.type.value_type, field.type.ordered)
            table = table.set_column(number, field.name, table[number].cast(signed))
        elif nullable and pa.types.is_signed_integer(field.type) and table[number].null_count:
            converted[field.name] = pd.array(table[number].to_pylist(), "Int64")
    frame = table.to_pandas(split_blocks=True, self_destruct=True)
    for name in converted.keys() & set(frame):
        frame[name] = converted[name]
    return frame


def with_plain_types(frame: pd.DataFrame, native: Native) -> tuple[pd.DataFrame, Native]:
    """The table without nullable and Arrow types, and the form with a record of them."""
    types = [(name, str(dtype)) for name, dtype in frame.dtypes.items() if _is_nullable(dtype)]
    frame = frame.copy(deep=False)
    if _is_nullable(frame.index.dtype):
        frame.index = pd.Index(plain(frame.index.to_series()))
    for name, _ in types:
        frame[name] = plain(frame[name])
    return frame, replace(native, types=(*native.types, *types))


def plain(column: pd.Series) -> pd.Series:
    """With the type that pandas gives such cells by default."""
    if not _is_nullable(column.dtype):
        return column
    if column.dtype.kind in "iu" and column.hasnans and (column.abs() > 2**53).any():  # Floats would round these.
        return column.astype(object).where(column.notna(), None)
    return from_arrow(pa.table({"": pa.array(column)}))[""].set_axis(column.index).rename(column.name).copy()


def _as_polars(frame: pd.DataFrame, with_nan: tuple[str, ...]) -> Any:
    """Polars' `Enum` is pandas' ordered category."""
    import polars

    enums = {
        str(name): polars.Enum(dtype.categories.tolist())
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    }
    gaps = (polars.selectors.by_name(with_nan, require_all=False) & polars.selectors.float()).fill_null(np.nan)
    return polars.from_pandas(frame, schema_overrides=enums).with_columns(gaps)


def _is_nullable(dtype: Any) -> bool:
    return getattr(dtype, "na_value", None) is pd.NA
