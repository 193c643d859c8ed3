"""How long work tells whoever is waiting for it.

The engine calls `track` or `expect`. A front end installs a listener, which may raise to stop the work.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Update:
    stage: str
    fraction: float
    seconds_left: float | None


Listener = Callable[[Update], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def expect(stage: str, seconds: float | None) -> None:
    """Announce a step that cannot report from inside, with a guess at its length."""
    _report(Update(stage, 0.0, seconds))


def track(steps: Iterable[T], stage: str, seconds: float | None = None, total: int | None = None) -> Iterator[T]:
    """Yield the steps, reporting after each. `seconds` stands in until there is a pace to measure."""
    count = len(steps) if isinstance(steps, Sized) else total or 1
    expect(stage, seconds)
    start = time.monotonic()
    for done, step in enumerate(steps, 1):
        yield step
        left = (time.monotonic() - start) * (count - done) / done
        _report(Update(stage, done / count, left))


def _report(update: Update) -> None:
    listener = _listener.get()
    if listener is not None:
        listener(update)


def duration(seconds: float) -> str:
    """A rough length of time in words."""
    if seconds < 1:
        return "under a second"
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 1.5 * size:
            return f"about {seconds / size:,.0f} {unit}s"
    return "about a second" if seconds < 1.5 else f"about {seconds:.0f} seconds"
