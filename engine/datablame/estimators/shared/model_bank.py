"""Retraining work in numbered, seeded blocks that are kept on disk.

A block depends on its number alone, so new targets, more samples and resumed work reuse what is there, and the
result does not depend on who computed which block. Each block records how long it took. A time budget counts those
seconds, so asking again with the same budget gives the same answer at once.
"""

import math
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from datablame import progress
from datablame.estimators.declaration import Problem, option
from datablame.parallel.pool import Local
from datablame.store.cache import Cache, Entry

Work = Callable[[int], Mapping[str, Any]]
"""From a block's number to its arrays."""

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


def banked_in(problem: Problem, key: object) -> Cache:
    return problem.cache.within("bank", key)


@dataclass(frozen=True, eq=False)
class Bank:
    problem: Problem
    key: object
    prepare: Callable[[], Work]
    """Builds the function from a block's number to the block. It is only called if a block is missing."""
    stage: str
    """What the progress display calls this work."""
    seconds_each: float
    """The cost of a block on one core."""
    uses_all_cores: bool = False

    def blocks(self, count: int, budget: float | None = None) -> Iterator[Entry]:
        """The first `count` blocks, or fewer once they add up to `budget` seconds. Missing ones are computed."""
        seconds_spent = 0.0
        source = self._stored(count) if is_peeking() else self._stored_or_computed(count, budget)
        with closing(source):
            for block in source:
                yield block
                seconds_spent += float(block["seconds"])
                if budget is not None and seconds_spent >= budget:
                    return

    @property
    def _runs_in_this_process(self) -> bool:
        return self.uses_all_cores and isinstance(self.problem.pool, Local)

    def _stored(self, count: int) -> Generator[Entry, None, None]:
        """The blocks up to the first one that is missing."""
        cache = banked_in(self.problem, self.key)
        for number in range(count):
            block = cache.get(number)
            if block is None:
                if number == 0:
                    raise NothingYet
                return
            yield block

    def _stored_or_computed(self, count: int, budget: float | None) -> Generator[Entry, None, None]:
        cache = banked_in(self.problem, self.key)
        missing = {number for number in range(count) if not cache.has(number)}
        workers = self.problem.pool.workers() if missing and not self._runs_in_this_process else 1
        timings: list[float] = []
        seconds_spent = 0.0
        with closing(self._compute(sorted(missing), budget)) as results:
            for number in range(count):
                block = None if number in missing else cache.get(number)
                if block is None:
                    pace = sum(timings) / len(timings) if len(timings) > 1 else self.seconds_each / workers
                    share_done = number / count
                    seconds_left = pace * (len(missing) - len(timings))
                    if budget:
                        share_done = max(share_done, seconds_spent / budget)
                        seconds_left = min(seconds_left, budget - seconds_spent)
                    progress.report(self.stage, share_done, seconds_left)
                    start = time.monotonic()
                    # A block that was there, but is damaged or has been evicted since, is computed in this process.
                    arrays = next(results) if number in missing else self.prepare()(number)
                    timings.append(time.monotonic() - start)
                    block = cache.put(number, {**arrays, "seconds": timings[-1]})
                    if len(timings) == len(missing):
                        progress.report(self.stage, 1.0, 0.0)
                yield block
                seconds_spent += float(block["seconds"])

    def _compute(self, numbers: list[int], budget: float | None) -> Generator[Mapping[str, Any], None, None]:
        """These blocks in order. No work starts until the first is asked for."""
        seconds = 0.0 if self._runs_in_this_process else min(self.seconds_each * len(numbers), budget or math.inf)
        yield from self.problem.pool.map(self.prepare(), numbers, seconds)
