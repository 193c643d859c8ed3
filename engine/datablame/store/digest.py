"""A digest of content, the same in every process and before and after saving.

Pickles will not do: they record object identity, and they name a function without its code, so an edited
notebook function would be served the old function's results.
"""

import dataclasses
import hashlib
import sys
from functools import cache
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas", "torch")


def digest(*values: object) -> str:
    hasher = _Hasher()
    hasher.add(values)
    return hasher.state.hexdigest()[:32]


@cache
def code_version() -> str:
    """Changes whenever the engine or a library that it computes with does."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest([path.read_bytes() for path in sources], [metadata.version(name) for name in _LIBRARIES])


class _Hasher:
    def __init__(self) -> None:
        self.state = hashlib.sha256()
        self._open: list[int] = []

    def add(self, value: Any) -> None:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if value is None or isinstance(value, bool | int | float | complex | str | np.dtype):
            self._tag(repr(value))
        elif isinstance(value, bytes | bytearray):
            self._tag(f"bytes {len(value)}")
            self.state.update(value)
        elif id(value) in self._open:
            self._tag(f"cycle {self._open.index(id(value))}")
        else:
            self._open.append(id(value))
            self._add_compound(value)
            self._open.pop()

    def _tag(self, text: str) -> None:
        self.state.update(f"{len(text)}:{text}".encode(errors="surrogatepass"))

    def _add_compound(self, value: Any) -> None:
        if isinstance(value, list | tuple):
            self._tag(f"sequence {len(value)}")
            for item in value:
                self.add(item)
        elif isinstance(value, dict):
            self.add(("mapping", sorted(value.items(), key=lambda item: digest(item[0]))))
        elif isinstance(value, set | frozenset):
            self.add(("set", sorted(map(digest, value))))
        elif isinstance(value, np.ndarray):
            self._add_array(value)
        elif isinstance(value, pd.DataFrame):
            self.add(("frame", value.columns.tolist(), value.index, [column.array for _, column in value.items()]))
        elif isinstance(value, pd.Series):
            self.add(("series", value.name, value.index, value.array))
        elif isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
            self._add_column(value)
        elif sparse.issparse(value):
            rows = value.tocsr()
            self.add(("sparse", rows.shape, rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64)))
        elif isinstance(value, FunctionType | type | ModuleType | CodeType):
            self._add_code(value)
        elif dataclasses.is_dataclass(value):
            self.add(
                (type(value), [getattr(value, field.name) for field in dataclasses.fields(value) if field.compare])
            )
        elif isinstance(value, np.ufunc):
            self._tag(value.__name__)
        else:
            self._add_object(value)

    def _add_array(self, array: np.ndarray[Any, Any]) -> None:
        self._tag(f"array {array.shape}")
        if array.dtype.names:  # Field by field, since the padding between them is arbitrary.
            self.add([array[name] for name in array.dtype.names])
        elif array.dtype.kind in "OUT":
            self.add(array.ravel().tolist())
        else:
            self._tag(array.dtype.str)
            self.state.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def _add_column(self, column: Any) -> None:
        if isinstance(column.dtype, pd.CategoricalDtype):
            categories = pd.Categorical(column)
            self.add(("categories", categories.codes, categories.categories, categories.ordered))
        elif column.dtype.kind in "biufmM" and (array := np.asarray(column)).dtype.kind != "O":
            self._add_array(array)
        else:
            try:
                codes, distinct = column.factorize()
            except TypeError:  # Cells that are lists or arrays.
                codes, distinct = None, column
            self.add((codes, list(distinct)))

    def _add_code(self, value: FunctionType | type | ModuleType | CodeType) -> None:
        if isinstance(value, CodeType):
            self.add((value.co_code, value.co_consts, value.co_names))
        elif isinstance(value, ModuleType):
            self._tag(value.__name__)
        elif _is_installed(value.__module__) and "<" not in value.__qualname__:
            package = sys.modules.get(value.__module__.partition(".")[0])
            self._tag(f"{value.__module__}.{value.__qualname__} {getattr(package, '__version__', '')}")
        elif isinstance(value, type):
            own = {name: getattr(item, "__func__", getattr(item, "fget", item)) for name, item in vars(value).items()}
            plain = (FunctionType, int, float, str, tuple)
            kept = {
                k: v for k, v in own.items() if isinstance(v, FunctionType) or (isinstance(v, plain) and k[0] != "_")
            }
            self.add((value.__name__, value.__bases__, kept))
        else:
            used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            installed = _is_installed(value.__module__)
            self.add((value.__code__, value.__defaults__, value.__kwdefaults__, cells, None if installed else used))

    def _add_object(self, value: Any) -> None:
        if type(value).__module__.partition(".")[0] == "torch" and hasattr(value, "detach"):
            tensor = value.detach().cpu()
            self.add((tensor.float() if tensor.element_size() == 2 else tensor).numpy())
            return
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:  # A lock, a file or a handle: nothing that a result depends on.
            recipe = type(value).__qualname__
        if isinstance(recipe, str):
            self._tag(recipe)
        else:
            self.add((type(value), recipe[1:3], [list(items) for items in recipe[3:5] if items is not None]))


def _names(code: CodeType) -> set[str]:
    nested = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*nested)


def _is_installed(module: str | None) -> bool:
    """Whether a name stands for the code: true of libraries, and not of what a user is still editing."""
    package = (module or "").partition(".")[0]
    if package == "datablame" or package in sys.stdlib_module_names:
        return True
    location = getattr(sys.modules.get(package), "__file__", None) or ""
    return package != "__main__" and ("site-packages" in location or "dist-packages" in location)
