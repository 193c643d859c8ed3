"""What a function, class or module stands for in a digest.

A library's is its name and version. One that the user may still be editing is its code as it is loaded, with
everything that the code refers to or imports.
"""

import dis
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, reduce
from types import CodeType, FunctionType, ModuleType
from typing import Any

KINDS = (FunctionType, type, ModuleType, CodeType, staticmethod, classmethod, property, cached_property)

_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), "built-in", "frozen")


def parts(value: Any) -> list[Any]:
    """The values that decide what one of the `KINDS` does."""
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
