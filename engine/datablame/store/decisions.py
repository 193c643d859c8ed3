"""Review decisions, in one SQLite file beside each kept study.

The table only grows: a decision belongs to a batch, undoing marks the batch, and a row's latest unmarked decision
holds. Each change is one transaction, so two tabs or a crash lose nothing. A change to the table needs a new
`VERSION` and a migration in `_opened`.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from datablame.errors import StorageError, first_line

VERSION = 1
SUFFIX = ".decisions"

Action = Literal["keep", "relabel", "drop"]

_TABLE = """CREATE TABLE decisions (
    batch INTEGER NOT NULL, position INTEGER NOT NULL, action TEXT NOT NULL, label TEXT NOT NULL, made TEXT NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0
)"""


@dataclass(frozen=True)
class Decision:
    position: int
    """In the training input, so that it holds whichever column names the rows."""
    action: Action
    label: Any = None
    made: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    """When, in ISO 8601."""


def record(path: Path, decisions: Sequence[Decision]) -> None:
    """Add the decisions as one batch."""
    with _opened(path, "IMMEDIATE") as database:
        batch = database.execute("SELECT coalesce(max(batch), 0) + 1 FROM decisions").fetchone()[0]
        database.executemany(
            "INSERT INTO decisions VALUES (?, ?, ?, ?, ?, 0)",
            [
                (batch, decision.position, decision.action, json.dumps(decision.label, default=str), decision.made)
                for decision in decisions
            ],
        )


def undo(path: Path, batch: int) -> None:
    with _opened(path, "IMMEDIATE") as database:
        database.execute("UPDATE decisions SET undone = 1 WHERE batch = ?", (batch,))


def current(path: Path) -> tuple[tuple[Decision, ...], int | None]:
    """The decisions that hold, the oldest first, and the last batch that can be undone."""
    if not path.is_file():
        return (), None
    with _opened(path, "DEFERRED") as database:
        rows = database.execute(
            "SELECT batch, position, action, label, made FROM decisions WHERE NOT undone ORDER BY rowid"
        ).fetchall()
    if not rows:
        return (), None
    last_batch = rows[-1][0]
    latest = {
        position: Decision(position, action, label=json.loads(label), made=made)
        for _, position, action, label, made in rows
    }
    return tuple(latest.values()), last_batch


@contextmanager
def _opened(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as database:
            is_new = database.execute("PRAGMA user_version").fetchone()[0] == 0
            database.execute(f"BEGIN {'IMMEDIATE' if is_new else mode}")
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise StorageError("These decisions were saved by a newer datablame; upgrade to open them.")
            if version == 0:
                database.execute(_TABLE)
                database.execute(f"PRAGMA user_version = {VERSION}")
            yield database
            database.execute("COMMIT")
    except sqlite3.Error as error:
        raise StorageError(
            f"The decisions could not be read or saved ({first_line(error)}); earlier ones are kept, so free "
            "some disk space and try again."
        ) from error
