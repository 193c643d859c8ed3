"""A digest of content, the same in every process and before and after saving.

Pickles will not do: they record object identity, and they name a function without its code, so an edited
notebook function would be served the old function's results.

An object's digest is made from those of its parts, and each object is visited once, however many others refer to
it. So the time taken is in proportion to the memory that the value can reach.
"""

import dataclasses
import hashlib
import secrets
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.store import code_digest

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas", "torch")
_PLAIN = {type(None), bool, int, float, complex, str}
_MAX_DEPTH = 20_000
"""Only an object that makes up new parts as it is taken apart goes deeper."""


@dataclasses.dataclass
class _Visit:
    """An object whose parts are being hashed. A stack of these replaces recursion, for deep objects."""

    value: object
    remaining: Iterator[Any]
    state: Any = dataclasses.field(default_factory=hashlib.sha256)
    part_digests: list[bytes] | None = None
    """Those of parts that have no order, which are sorted at the end."""

    def add(self, token: bytes) -> None:
        if self.part_digests is None:
            self.state.update(token)
        else:
            self.part_digests.append(token)

    def finish(self) -> bytes:
        self.state.update(b"".join(sorted(self.part_digests or ())))
        return b"#" + bytes(self.state.digest())


def digest(*values: object) -> str:
    """32 hexadecimal digits. A value without an end gets random ones, so that it never meets another's results."""
    stack = [_Visit(values, map(_sorted_by_name, values))]
    # Each object is kept beside its token, so that no later one takes its id.
    known: dict[int, tuple[object, bytes]] = {}
    while len(stack) <= _MAX_DEPTH:
        visit = stack[-1]
        for part in visit.remaining:
            if (token := _plain_token(part)) is not None:
                visit.add(token)
            elif id(part) in known:
                visit.add(known[id(part)][1])
            else:
                known[id(part)] = part, _token(f"cycle {len(stack)}")
                stack.append(_start_visit(part))
                break
        else:  # All its parts are done.
            token = stack.pop().finish()
            if not stack:
                return token[1:17].hex()
            known[id(visit.value)] = visit.value, token
            stack[-1].add(token)
    return secrets.token_hex(16)


@cache
def code_version() -> str:
    """Changes whenever the engine or a library that it computes with does."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest([path.read_bytes() for path in sources], [metadata.version(name) for name in _LIBRARIES])


def _start_visit(value: object) -> _Visit:
    try:
        parts = _parts(value)
    except Exception:  # Any object can be met here. One that cannot be read is like no other.
        parts = [secrets.token_hex(16)]
    return _Visit(value, iter(parts), part_digests=[] if type(value) in (set, frozenset) else None)


def _token(text: str) -> bytes:
    return f"{len(text)}:{text}".encode(errors="surrogatepass")


def _plain_token(value: Any) -> bytes | None:
    """The bytes that stand for a value without parts, or None for any other."""
    if type(value) in _PLAIN or isinstance(value, np.dtype):
        return _token(repr(value))
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        return _token(repr(value.item()))
    if isinstance(value, bytes | bytearray | memoryview):
        return b"$" + hashlib.sha256(value).digest()
    return None


def _parts(value: Any) -> Iterable[Any]:
    """What a value is made of, after a word for its kind."""
    if type(value) in (list, tuple):
        return ["sequence", *value]
    if type(value) in (set, frozenset):
        return ["set", *value]
    if type(value) is dict:
        return ["mapping", *value, *value.values()]
    if isinstance(value, np.ndarray):
        return _array_parts(value)
    if isinstance(value, pd.DataFrame):
        return "frame", value.columns.tolist(), value.index, [column.array for _, column in value.items()]
    if isinstance(value, pd.Series):
        return "series", value.name, value.index, value.array
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return _column_parts(value)
    if sparse.issparse(value):
        rows = value.tocsr()
        return "sparse", rows.shape, rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    if isinstance(value, code_digest.KINDS):
        return "code", *code_digest.parts(value)
    if any(kind.__module__ == "torch" and kind.__name__ == "Tensor" for kind in type(value).__mro__):
        return _tensor_parts(value)
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("datablame."):
        names = [field.name for field in dataclasses.fields(value) if field.compare]
        return type(value), [_sorted_by_name(getattr(value, name)) for name in names]
    return _object_parts(value)


def _array_parts(array: np.ndarray[Any, Any]) -> Iterable[Any]:
    if array.dtype.names:  # Field by field, since the padding between them is arbitrary.
        return "records", [array[name] for name in array.dtype.names]
    if array.dtype.kind in "OUT":
        return "cells", array.shape, array.ravel().tolist()
    return "array", array.shape, array.dtype.str, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _column_parts(column: Any) -> Iterable[Any]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = pd.Categorical(column)
        return "categories", categories.codes, categories.categories, categories.ordered
    if column.dtype.kind in "biufmM" and (array := np.asarray(column)).dtype.kind != "O":
        return _array_parts(array)
    try:
        codes, distinct = column.factorize()
    except TypeError:  # Cells that are lists or arrays.
        codes, distinct = None, column
    gaps = [type(gap).__name__ for gap in column[column.isna()]] if column.dtype == object else []
    return "column", codes, list(distinct), *gaps  # A model can tell None from NaN.


def _tensor_parts(tensor: Any) -> Iterable[Any]:
    """With whether it is trained, since only trained parameters count in a gradient."""
    if tensor.is_meta:
        return "tensor", tuple(tensor.shape)
    values = tensor.detach().cpu().to_dense()
    if values.is_quantized:
        values = values.dequantize()
    if values.is_floating_point() and values.element_size() < 4:
        values = values.float()
    return "tensor", tensor.requires_grad and tensor.is_leaf, *_array_parts(values.numpy(force=True))


def _object_parts(value: Any) -> Iterable[Any]:
    """Its class, and what a copy of it would be made from."""
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # It refuses to be pickled. A lock or a handle has no attributes, and other objects do.
        return type(value), _sorted_by_name(getattr(value, "__dict__", None))
    if isinstance(reduced, str):  # Only a name, as for a built-in function or a function behind `functools.cache`.
        return reduced, getattr(value, "__module__", None), getattr(value, "__wrapped__", None)
    state = _sorted_by_name(reduced[2]) if len(reduced) > 2 else None
    return type(value), reduced[1], state, [list(items) for items in reduced[3:5] if items is not None]


def _sorted_by_name(state: Any) -> Any:
    """Attributes or keyword arguments in the order of their names. In any other dictionary the order counts."""
    return sorted(state.items(), key=lambda item: str(item[0])) if type(state) is dict else state
