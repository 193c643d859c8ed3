"""Mapping a function over this machine's cores."""

import os
import warnings
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

import joblib

from datablame.errors import OptionError

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_STARTING_SECONDS = 10.0


class Local:
    def workers(self) -> int:
        asked = os.environ.get("DATABLAME_WORKERS")
        if asked is not None and not (asked.isdigit() and int(asked) > 0):
            raise OptionError(f"DATABLAME_WORKERS is {asked!r}; set it to a whole number from 1 up.")
        return int(asked or joblib.cpu_count())

    def spread(
        self, work: Callable[[Item], Result], items: Sequence[Item], seconds: float
    ) -> Generator[Result, None, None]:
        if self.workers() == 1 or len(items) < 2 or seconds < _WORTH_STARTING_SECONDS:
            yield from map(work, items)
            return
        pool = joblib.Parallel(n_jobs=self.workers(), return_as="generator", batch_size=1)
        results = pool(joblib.delayed(work)(item) for item in items)
        try:
            for result in results:  # noqa: UP028 (`yield from` would close it outside the filter below)
                yield result
        finally:
            with warnings.catch_warnings(action="ignore"):  # joblib remarks on work that is dropped.
                results.close()
