"""Review decisions, in one SQLite file beside each kept study.

The table only grows: each step of a review is a batch, undoing marks the batch, and a row's latest unmarked decision
holds. Each change is one transaction, so two tabs or a crash lose nothing. A change to the table needs a new
`VERSION` and a step in `migrations.py`.
"""

import json
import math
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from datablame.errors import StorageError, first_line
from datablame.store import archive, migrations

VERSION = 3
SUFFIX = ".decisions"

Action = Literal["keep", "relabel", "drop", "skip", "reopen"]
"""To skip a row puts it off, and to reopen one takes back its decision. Neither is a decision that holds."""

# The values of the column `undone`.
_DONE, _UNDONE_FOR_GOOD, _REDOABLE = 0, 1, 2

_TABLE = """CREATE TABLE decisions (
    batch INTEGER NOT NULL, position INTEGER NOT NULL, action TEXT NOT NULL, label TEXT NOT NULL, made TEXT NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0, bulk INTEGER
)"""


@dataclass(frozen=True)
class Decision:
    position: int
    """In the training input, so that it holds whichever column names the rows."""
    action: Action
    label: Any = None
    made: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    """When, in ISO 8601."""
    bulk: bool = False
    """Whether it was taken over with many others, as suggestions are. If not, a person looked at this very row."""

    def agrees_with(self, other: "Decision") -> bool:
        """Labels are compared as they are saved."""
        return self.action == other.action and _saved(self.label) == _saved(other.label)


@dataclass(frozen=True)
class History:
    """A review as it stands."""

    decisions: tuple[Decision, ...] = ()
    """Those that hold, the oldest first."""
    skipped: tuple[int, ...] = ()
    """Positions of the undecided rows that were skipped, the most recently skipped last."""
    last_step: tuple[Decision, ...] = ()
    """What `undo` would take back."""
    can_redo: bool = False
    by_others: frozenset[int] = frozenset()
    """Positions of the rows that another tab decided last, since the reviewer came."""


@dataclass
class Reviewer:
    """One browser tab. It undoes and redoes its own steps and those from before it came, and never another tab's."""

    last_earlier_batch: float = math.inf
    own_batches: set[int] = field(default_factory=set)

    @classmethod
    def joining(cls, path: Path) -> "Reviewer":
        if not path.is_file():
            return cls(0)
        with _opened(path, "DEFERRED") as database:
            return cls(_last_batch(database))

    def owns(self, batch: int) -> bool:
        return batch <= self.last_earlier_batch or batch in self.own_batches


def record(path: Path, decisions: Sequence[Decision], reviewer: Reviewer | None = None) -> None:
    """Add the decisions as one step. The reviewer's steps that were undone can then no longer be redone."""
    with _opened(path, "IMMEDIATE") as database:
        _mark(database, _batches(database, _REDOABLE, reviewer), _UNDONE_FOR_GOOD)
        batch = _last_batch(database) + 1
        database.executemany(
            "INSERT INTO decisions VALUES (?, ?, ?, ?, ?, 0, ?)",
            [(batch, one.position, one.action, _saved(one.label), one.made, one.bulk) for one in decisions],
        )
    if reviewer is not None:
        reviewer.own_batches.add(batch)


def undo(path: Path, reviewer: Reviewer | None = None) -> None:
    """Take back the reviewer's last step, if there is one."""
    with _opened(path, "IMMEDIATE") as database:
        _mark(database, _batches(database, _DONE, reviewer)[-1:], _REDOABLE)


def redo(path: Path, reviewer: Reviewer | None = None) -> None:
    """Make the reviewer's step that was undone last again, if there is one."""
    with _opened(path, "IMMEDIATE") as database:
        _mark(database, _batches(database, _REDOABLE, reviewer)[:1], _DONE)


def read(path: Path, reviewer: Reviewer | None = None) -> History:
    if not path.is_file():
        return History()
    with _opened(path, "DEFERRED") as database:
        cursor = database.execute("SELECT * FROM decisions WHERE undone = ? ORDER BY rowid", (_DONE,))
        names = [column[0] for column in cursor.description]
        rows = migrations.current_decisions([dict(zip(names, row, strict=True)) for row in cursor])
        undoable, redoable = (_batches(database, state, reviewer) for state in (_DONE, _REDOABLE))
    steps: dict[int, list[Decision]] = {}
    latest: dict[int, Decision] = {}
    batch_of: dict[int, int] = {}
    for row in rows:
        position, action = row["position"], row["action"]
        decision = Decision(position, action, json.loads(row["label"]), row["made"], row["bulk"])
        steps.setdefault(row["batch"], []).append(decision)
        is_decided = position in latest and _holds(latest[position])
        if action != "skip" or not is_decided:  # Another tab may have decided the row that this one skips.
            latest.pop(position, None)
            latest[position], batch_of[position] = decision, row["batch"]
    return History(
        decisions=tuple(filter(_holds, latest.values())),
        skipped=tuple(position for position, decision in latest.items() if decision.action == "skip"),
        last_step=tuple(steps[undoable[-1]]) if undoable else (),
        can_redo=bool(redoable),
        by_others=frozenset(position for position, batch in batch_of.items() if reviewer and not reviewer.owns(batch)),
    )


def _batches(database: sqlite3.Connection, state: int, reviewer: Reviewer | None) -> list[int]:
    """The reviewer's batches in this state, the oldest first. With no reviewer, everyone's."""
    found = database.execute("SELECT DISTINCT batch FROM decisions WHERE undone = ? ORDER BY batch", (state,))
    return [batch for (batch,) in found if reviewer is None or reviewer.owns(batch)]


def _last_batch(database: sqlite3.Connection) -> int:
    return int(database.execute("SELECT coalesce(max(batch), 0) FROM decisions").fetchone()[0])


def _mark(database: sqlite3.Connection, batches: Sequence[int], state: int) -> None:
    database.executemany("UPDATE decisions SET undone = ? WHERE batch = ?", [(state, batch) for batch in batches])


def _saved(label: Any) -> str:
    return json.dumps(label, default=str)


def _holds(decision: Decision) -> bool:
    return decision.action not in ("skip", "reopen")


@contextmanager
def _opened(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    if mode == "IMMEDIATE" and not path.with_suffix(archive.SUFFIX).is_file():
        raise StorageError("That study was deleted, so the step is not saved; open a study from the start page.")
    try:
        with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as database:
            is_new = database.execute("PRAGMA user_version").fetchone()[0] == 0
            database.execute(f"BEGIN {'IMMEDIATE' if is_new else mode}")
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise StorageError("These decisions were saved by a newer datablame; upgrade to open them.")
            if version == 0:
                database.execute(_TABLE)
            elif version < VERSION and mode == "IMMEDIATE":  # Reading leaves an earlier version as it is.
                migrations.upgrade_decisions(database)
            if version < VERSION and (is_new or mode == "IMMEDIATE"):
                database.execute(f"PRAGMA user_version = {VERSION}")
            yield database
            database.execute("COMMIT")
    except sqlite3.Error as error:
        raise StorageError(
            f"The decisions could not be read or saved ({first_line(error)}); earlier ones are kept, so free "
            "some disk space and try again."
        ) from error
