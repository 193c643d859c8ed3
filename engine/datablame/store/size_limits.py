"""Size limits that environment variables set."""

import os

from datablame.errors import OptionError


def limit_in_bytes(variable: str, default: float) -> float:
    """The size in bytes. The variable and the default are in megabytes."""
    megabytes = os.environ.get(variable, default)
    try:
        return float(megabytes) * 1e6
    except ValueError:
        raise OptionError(f"{variable} is {megabytes!r}; set it to a number of megabytes.") from None
