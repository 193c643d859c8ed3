"""The last few results of one study. A page is drawn again at every click, and asks for the same things."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
_OLDER_ENTRIES = 16
"""More than any one page asks for, so that drawing it again computes nothing."""


class Memo:
    def __init__(self) -> None:
        self.computing = threading.RLock()
        """Two tabs share a study's model, and a network's weights are swapped while it is used."""
        self._entries: dict[object, Any] = {}
        self._replacing = threading.Lock()

    def remember(self, key: object, compute: Callable[[], T]) -> T:
        """The value under this key. Reading one never waits for another's computation."""
        entries = self._entries
        if key in entries:
            value: T = entries[key]
        else:
            with self.computing:
                value = compute()
        with self._replacing:
            others = [entry for entry in self._entries.items() if entry[0] != key]
            self._entries = dict([*others[-_OLDER_ENTRIES:], (key, value)])
        return value
