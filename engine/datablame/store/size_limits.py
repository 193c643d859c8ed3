"""Size limits that environment variables set."""

import os

from datablame.errors import OptionError


def limit_in_bytes(variable: str, default: float) -> float:
    """A size that the environment may set, in bytes."""
    given = os.environ.get(variable, default)
    try:
        return float(given) * 1e6
    except ValueError:
        raise OptionError(f"{variable} is {given!r}; set it to a number of megabytes.") from None
