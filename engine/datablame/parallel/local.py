"""Mapping a function over this machine's cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import joblib

from datablame.errors import OptionError

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_STARTING_SECONDS = 10.0


def workers() -> int:
    asked = os.environ.get("DATABLAME_WORKERS")
    if asked is not None and not (asked.isdigit() and int(asked) > 0):
        raise OptionError(f"DATABLAME_WORKERS is {asked!r}; set it to a whole number from 1 up.")
    return int(asked or joblib.cpu_count())


def spread(work: Callable[[Item], Result], items: Sequence[Item], seconds: float) -> Iterator[Result]:
    """Results in the items' order. `seconds` is the whole cost on one core: short work stays in this process.

    Workers receive `work` through cloudpickle, so it may hold functions that were defined in a notebook.
    """
    if workers() == 1 or len(items) < 2 or seconds < _WORTH_STARTING_SECONDS:
        yield from map(work, items)
    else:
        pool = joblib.Parallel(n_jobs=workers(), return_as="generator", batch_size=1)
        yield from pool(joblib.delayed(work)(item) for item in items)
