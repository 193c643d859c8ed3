"""Retraining work in numbered, seeded blocks that are kept on disk.

A block depends on its number alone, so new targets, more samples and resumed work reuse what is there, and the
result does not depend on who computed which block. Each block records how long it took. A time budget counts those
seconds, so asking again with the same budget gives the same answer at once.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from datablame import progress
from datablame.estimators.declaration import Problem, option
from datablame.parallel.local import Local
from datablame.store.cache import Entry

Work = Callable[[int], Mapping[str, Any]]

_peeking: ContextVar[bool] = ContextVar("peeking", default=False)


class NothingYet(Exception):
    """Too little is banked for even a rough result."""


@contextmanager
def peeking() -> Iterator[None]:
    """Inside this, sampling methods answer from what is banked so far."""
    token = _peeking.set(True)
    try:
        yield
    finally:
        _peeking.reset(token)


def is_peeking() -> bool:
    return _peeking.get()


def budget_option() -> Any:
    return option(
        None, "A time budget. When it is spent, the result comes from the samples so far.", float, least=0.001
    )


@dataclass(frozen=True, eq=False)
class Bank:
    problem: Problem
    key: object
    prepare: Callable[[], Work]
    """Builds the function from a block's number to the block. It is only called if a block is missing."""
    stage: str
    seconds_each: float
    """On one core."""
    uses_all_cores: bool = False

    def blocks(self, count: int, budget: float | None = None) -> Iterator[Entry]:
        cache, pool = self.problem.cache.within("bank", self.key), self.problem.pool
        missing = [] if is_peeking() else [number for number in range(count) if not cache.has(number)]
        cost = min(self.seconds_each * len(missing), budget or float("inf"))
        stays_here = self.uses_all_cores and isinstance(pool, Local)
        pace = self.seconds_each / (1 if stays_here or not missing else pool.workers())

        def fresh() -> Any:
            yield from pool.spread(self.prepare(), missing, 0 if stays_here else cost)

        spent, timings, waiting = 0.0, list[float](), set(missing)
        with closing(fresh()) as results:
            for number in range(count):
                if number in waiting or (entry := cache.get(number)) is None:
                    if is_peeking():
                        if number:
                            return
                        raise NothingYet
                    left = (sum(timings) / len(timings) if len(timings) > 1 else pace) * (len(missing) - len(timings))
                    progress.report(
                        self.stage,
                        max(number / count, spent / budget if budget else 0),
                        min(left, budget - spent) if budget else left,
                    )
                    start = time.monotonic()
                    block = next(results) if number in waiting else self.prepare()(number)
                    timings.append(time.monotonic() - start)
                    entry = cache.put(number, {**block, "seconds": timings[-1]})
                yield entry
                if budget is not None and (spent := spent + float(entry["seconds"])) >= budget:
                    return
