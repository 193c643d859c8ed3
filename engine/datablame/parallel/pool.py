"""Where independent work runs."""

import os
from collections.abc import Callable, Generator, Sequence
from typing import Protocol, TypeVar

from datablame.parallel.cluster import Cluster
from datablame.parallel.local import Local

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pool(Protocol):
    def workers(self) -> int: ...

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], seconds: float
    ) -> Generator[Result, None, None]:
        """Results in the items' order. `seconds` is the whole cost on one core. Closing it drops the rest.

        Workers receive `work` through cloudpickle, so it may hold functions that were defined in a notebook.
        """


def choose(scheduler: object) -> Pool:
    """`scheduler` is a Dask client or its scheduler's address."""
    scheduler = scheduler or os.environ.get("DATABLAME_SCHEDULER")
    return Cluster(scheduler) if scheduler else Local()
