"""A digest of content, the same in every process and before and after saving.

Pickles will not do: they record object identity, and they name a function without its code, so an edited
notebook function would be served the old function's results. Here, a library's function, class or module stands
for its name and version. One that the user may still be editing is its code as it is loaded, with everything that the
code refers to or imports.

An object's digest is made from those of its parts, and each object is visited once, however many others refer to
it. So the time taken is in proportion to the memory that the value can reach.
"""

import dataclasses
import dis
import hashlib
import importlib.util
import os
import secrets
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, reduce
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from blake3 import blake3
from scipy import sparse

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas", "torch")
_PLAIN = {type(None), bool, int, float, complex, str}
_CODE = (FunctionType, type, ModuleType, CodeType, staticmethod, classmethod, property, cached_property)
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), "built-in", "frozen")
_BYTES_A_THREAD = 4_000_000
"""A millisecond's hashing, which pays for starting one."""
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
        return b"$" + blake3(value, max_threads=min(len(value) // _BYTES_A_THREAD + 1, os.cpu_count() or 1)).digest()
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
    if isinstance(value, _CODE):
        return "code", *_code_parts(value)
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
        codes = codes.astype(np.min_scalar_type(-1 - len(distinct)))  # Fewer bytes to hash.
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


def _code_parts(value: Any) -> list[Any]:
    """The values that decide what one of the `_CODE` does."""
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, staticmethod | classmethod):
        return [type(value), value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, ModuleType):
        return _name_and_version(value.__name__) if _is_library(value.__name__) else [value.__name__, _members(value)]
    if _is_library(value.__module__) and _is_importable_by_name(value):
        return [value.__qualname__, *_name_and_version(value.__module__)]
    if isinstance(value, type):
        return [value.__name__, value.__bases__, _members(value)]
    return _function_parts(value)


def _name_and_version(module: str) -> list[Any]:
    package = sys.modules.get(module.partition(".")[0])
    return [module, str(getattr(package, "__version__", ""))]


def _is_importable_by_name(value: Any) -> bool:
    """Whether its name leads to it, as that of a closure or of a class made at run time does not."""
    with suppress(AttributeError, KeyError):
        return reduce(getattr, value.__qualname__.split("."), sys.modules[value.__module__]) is value
    return False


def _members(holder: type | ModuleType) -> list[tuple[str, Any]]:
    """Its contents by name, without the interpreter's bookkeeping."""
    return [
        (name, member)
        for name, member in sorted(vars(holder).items())
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    ]


def _function_parts(function: FunctionType) -> list[Any]:
    code, namespace = function.__code__, function.__globals__
    dependencies: list[Any] = [code, function.__defaults__, function.__kwdefaults__, vars(function)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value.
            dependencies.append(cell.cell_contents)
    if not _is_library(namespace.get("__name__")):
        names = sorted({name for block in _blocks(code) for name in block.co_names})
        dependencies.append(
            {name: namespace[name] for name in names if name in namespace and not name.startswith("__")}
        )
        dependencies.extend(_imported(code, namespace.get("__package__"), set()))
    return dependencies


def _blocks(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions and classes defined in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _blocks(constant)


def _imported(code: CodeType, package: str | None, seen: set[str]) -> Iterator[ModuleType | CodeType]:
    """The user's modules that the code imports as it runs. One that is not loaded yet is read without being run."""
    for name in _import_names(code):
        with suppress(ImportError, SyntaxError, ValueError, AttributeError):  # The import fails, or names no module.
            name = importlib.util.resolve_name(name, package)
            if name in seen or _is_library(name):
                continue
            seen.add(name)
            if name in sys.modules:
                yield sys.modules[name]
                continue
            spec: Any = importlib.util.find_spec(name)
            unloaded = spec.loader.get_code(name)
            yield unloaded
            yield from _imported(unloaded, spec.parent, seen)


def _import_names(code: CodeType) -> Iterator[str]:
    """The modules in import statements, with their leading dots, and each name taken from one."""
    for block in _blocks(code):
        instructions = [
            instruction for instruction in dis.get_instructions(block) if instruction.opname != "EXTENDED_ARG"
        ]
        for level, from_list, instruction in zip(instructions, instructions[1:], instructions[2:], strict=False):
            if instruction.opname == "IMPORT_NAME":
                dots = "." * level.argval
                yield dots + instruction.argval
                for name in from_list.argval or ():
                    yield dots + f"{instruction.argval}.{name}".lstrip(".")


def _is_library(module: object) -> bool:
    """Whether a name stands for the code: true of what is installed, and not of what a user is still editing."""
    package = str(module).partition(".")[0]
    if package == "datablame":
        return True
    if package == "__main__":
        return False
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):  # A module made in memory.
        return False
    if spec is None:
        return False
    location = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
    return location.startswith(_STANDARD_LIBRARY) or "site-packages" in location or "dist-packages" in location
