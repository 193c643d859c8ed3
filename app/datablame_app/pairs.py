"""Settings that are typed on one line, as `name=value, name=value`."""

import ast
from typing import Any

from datablame import OptionError


def read(text: str | None, what: str) -> dict[str, Any] | None:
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
