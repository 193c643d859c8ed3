"""Whose job starts next."""

from collections import Counter
from collections.abc import Mapping, Sequence

SLOTS = 2
"""How many jobs run at once, besides the long ones."""
LONG_SECONDS = 20.0
"""A job that has run this long gives up its slot and goes on, so that it holds nobody up."""
MAX_RUNNING = 6


def next_job(waiting: Sequence[str], running: Sequence[tuple[str, float]], served: Mapping[str, float]) -> int | None:
    """A position among the waiting jobs' owners, or None. `running` has each job's owner and age.

    The owner who was served longest ago goes first, with their latest question, which is the one on their screen.
    A second job of one owner starts only while little else runs.
    """
    if sum(age < LONG_SECONDS for _, age in running) >= SLOTS or len(running) >= MAX_RUNNING:
        return None
    running_count = Counter(owner for owner, _ in running)
    max_each = 2 if len(running) <= SLOTS else 1
    latest = {owner: position for position, owner in enumerate(waiting) if running_count[owner] < max_each}
    if not latest:
        return None
    return latest[min(latest, key=lambda owner: (running_count[owner], served.get(owner, 0.0)))]
