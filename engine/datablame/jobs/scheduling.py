"""Whose job starts next."""

from collections import Counter
from collections.abc import Mapping, Sequence

SLOTS = 2
"""How many jobs run at once, besides the long ones."""
LONG_SECONDS = 20.0
"""A job that has run this long gives up its slot and goes on, so that it holds nobody up."""
MOST_RUNNING = 6


def next_up(waiting: Sequence[str], running: Sequence[tuple[str, float]], served: Mapping[str, float]) -> int | None:
    """A place among the waiting jobs' owners, or None. `running` has each job's owner and age.

    The owner who was served longest ago goes first, with their latest question, which is the one on their screen.
    A second job of one owner starts only while little else runs.
    """
    if sum(age < LONG_SECONDS for _, age in running) >= SLOTS or len(running) >= MOST_RUNNING:
        return None
    held, most = Counter(owner for owner, _ in running), 2 if len(running) <= SLOTS else 1
    latest = {owner: position for position, owner in enumerate(waiting) if held[owner] < most}
    return latest[min(latest, key=lambda owner: (held[owner], served.get(owner, 0.0)))] if latest else None
