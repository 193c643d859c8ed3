"""How long work tells whoever is waiting for it.

The engine calls `track` or `expect`. A front end installs a listener, which may raise `Stopped`. Without
one, a public call installs that of `progress_display`.

A step announces itself before it runs a user's code, and outside the `except Exception` around that code, so that
`Stopped` is never taken for a failure of the model.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")


@dataclass(frozen=True)
class Update:
    stage: str
    fraction: float
    seconds_left: float | None
    curve: Sequence[float] = ()
    """The training loss so far."""


class Stopped(Exception):
    """A listener has declined the step that `update` announced. Finished steps stay in the cache."""

    def __init__(self, update: Update) -> None:
        super().__init__(update.stage)
        self.update = update


Listener = Callable[[Update], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def current_listener() -> Listener | None:
    return _listener.get()


def expect(stage: str, seconds: float | None = None) -> None:
    """Announce a step that cannot report from inside. Without `seconds`, it counts as long."""
    report(stage, 0.0, seconds)


def report(stage: str, fraction: float, seconds_left: float | None, curve: Sequence[float] = ()) -> None:
    listener = _listener.get()
    if listener is not None:
        listener(Update(stage, fraction, seconds_left, curve))


def track(
    steps: Iterable[T], stage: str, seconds: float = 0.0, total: int | None = None, curve: Sequence[float] = ()
) -> Iterator[T]:
    """Yield the steps, reporting after each. Give their `seconds` together only if a single one may take long."""
    count = len(steps) if isinstance(steps, Sized) else total or 1
    expect(stage, seconds)
    start = time.monotonic()
    skipped = int(count > 20)  # The first of many steps pays for imports and warming up, so it is left out.
    for done, step in enumerate(steps, 1):
        yield step
        if done == skipped:
            start = time.monotonic()
        spent = time.monotonic() - start
        pace = seconds / count if seconds and spent < 0.3 else spent / max(done - skipped, 1)
        report(stage, done / count, pace * (count - done), curve)


def in_stages(work: Callable[[S], T], steps: Sequence[S], stage: str, seconds_each: float = 0.0) -> Iterator[T]:
    """Map work that reports from inside. Each step to come adds at least `seconds_each` to its time left."""
    outer = _listener.get()
    start = time.monotonic()
    has_reported = False
    for done, step in enumerate(steps):
        pace = max(seconds_each, (time.monotonic() - start) / done) if done > 1 else seconds_each

        def relay(update: Update, done: int = done, pace: float = pace) -> None:
            nonlocal has_reported
            has_reported = True
            left = None if update.seconds_left is None else update.seconds_left + (len(steps) - done - 1) * pace
            if outer is not None:
                outer(Update(stage, done / len(steps), left) if len(steps) > 1 else update)

        with listening(relay):
            result = work(step)
        if has_reported and done == len(steps) - 1:
            report(stage, 1.0, 0.0)
        yield result


def duration(seconds: float) -> str:
    """A rough length of time in words."""
    if seconds < 1:
        return "under a second"
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 1.5 * size:
            return f"about {seconds / size:,.0f} {unit}s"
    return "about a second" if seconds < 1.5 else f"about {seconds:.0f} seconds"
