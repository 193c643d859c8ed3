"""The kinds of value that a study's arguments take, checked before any of them is used."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from datablame.errors import OptionError, first_line

_PATH = (str, os.PathLike)
_KINDS: dict[str, tuple[tuple[Any, ...], str]] = {
    "images": (_PATH, "the path of a folder or a zip"),
    "encoder": (_PATH, "a model's name or folder"),
    "label_transform": ((str,), "a name such as 'log'"),
    "default_model": ((str,), "a name such as 'forest'"),
    "refit": ((Integral, np.bool_), "True or False"),
    "checkpoints": ((Iterable, os.PathLike), "a list of state dicts or of paths"),
    "architecture": ((Callable, *_PATH), "a module or the path of a model.py"),
    "parameters": ((str, list, tuple), "a list of layers' names"),
    "hyperparameters": ((Mapping,), "a dict"),
}


def check_kinds(**given: object) -> None:
    for name, value in given.items():
        kinds, wanted = _KINDS[name]
        is_table = hasattr(value, "shape") and np.ndim(value) > 0  # type: ignore[arg-type]
        if value is not None and (is_table or not isinstance(value, kinds)):
            raise OptionError(f"{name} is a {type(value).__name__}; give {wanted}.")


def check_instances(**given: object) -> None:
    for name, value in given.items():
        if isinstance(value, type):
            raise OptionError(f"{name} is the class {value.__name__}; give a fitted instance of it.")


def check_paths(**given: object) -> None:
    """Of these arguments, and of their items, those that are paths must be ones that can be looked up."""
    for name, value in given.items():
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, _PATH):
                as_path(item, name)


def as_path(given: Any, name: str = "path") -> Path:
    """The path with `~` expanded. Nothing need be there yet."""
    try:
        path = Path(given).expanduser()
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else first_line(error)
        raise OptionError(f"{name} is not a path that can be used ({reason}); check it.") from error
    return path
