"""Settings that are typed on one line, as `name=value, name=value`."""

import ast
from collections.abc import Callable
from typing import Any, TypeVar

from datablame import OptionError

T = TypeVar("T")


def parse(text: str | None, what: str) -> dict[str, Any] | None:
    """The values by name, or None for no text. A bare word stands for a string."""
    if not text or not text.strip():
        return None
    try:
        arguments = ast.parse(f"f({text})", mode="eval").body
        if not isinstance(arguments, ast.Call) or arguments.args:
            raise ValueError
        return {
            str(pair.arg): pair.value.id if isinstance(pair.value, ast.Name) else ast.literal_eval(pair.value)
            for pair in arguments.keywords
        }
    except (SyntaxError, ValueError, TypeError):
        raise OptionError(f"The {what} {text!r} cannot be read; write them as name=value, name=value.") from None


def build(make: Callable[..., T], text: str | None, what: str) -> T | None:
    """An object whose settings all have defaults."""
    settings = parse(text, f"{what}'s settings")
    if settings and (unknown := settings.keys() - vars(make())):
        raise OptionError(f"The {what} has no {min(unknown)}; choose from {', '.join(vars(make()))}.")
    return make(**settings) if settings else None
