"""Which test rows training rows have been ranked for, remembered across processes, studies and models.

A gain is only called real on test rows that no ranking saw, so this record is not part of the cache, and clearing
the cache leaves it. A row is known by a hash of its content, and nothing of the row itself is kept.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from datablame.data.fingerprints import combined, fingerprints
from datablame.data.rows import Positions, Rows
from datablame.numerics.arrays import Array
from datablame.store.digest import digest
from datablame.store.folders import studies_folder

_TABLE = "CREATE TABLE IF NOT EXISTS ranked (scope TEXT, row INTEGER, PRIMARY KEY (scope, row)) WITHOUT ROWID"


@dataclass(frozen=True, eq=False)
class RankedTargets:
    targets: Rows
    owner: str = ""
    """A visitor's tag on a shared server, where one visitor's rankings say nothing of another's."""

    def record(self, positions: Positions) -> None:
        scope = self._scope()
        entries = [(scope, row) for row in np.sort(self._row_hashes[positions]).tolist()]
        with suppress(OSError, sqlite3.Error), _database() as database:
            database.executemany("INSERT OR IGNORE INTO ranked VALUES (?, ?)", entries)

    def mask(self) -> Array:
        """True for each target that a ranking saw. Where the record cannot be kept, that may be any of them."""
        try:
            with _database() as database:
                ranked = database.execute("SELECT row FROM ranked WHERE scope = ?", (self._scope(),)).fetchall()
        except (OSError, sqlite3.Error):
            return np.ones(len(self.targets), bool)
        return np.isin(self._row_hashes, np.array(ranked, np.int64))

    @cached_property
    def _row_hashes(self) -> Array:
        return _hashes(self.targets)

    def _scope(self) -> str:
        return digest(self.owner, sorted(map(str, self.targets.table.columns)))


def _hashes(rows: Rows) -> Array:
    """Of the rows as the user gave them, so that the model and the order of rows and columns do not matter."""
    hashes = fingerprints(rows.table.sort_index(axis=1, key=lambda names: names.map(str)))
    if not isinstance(rows.features, pd.DataFrame):
        hashes = combined(hashes, fingerprints(rows.features))
    return hashes.view(np.int64)


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    """One transaction. It always writes, so that a record that could not be added to is not believed either."""
    with closing(sqlite3.connect(studies_folder() / "ranked-targets.sqlite", timeout=30)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("PRAGMA user_version = 1")
        database.execute(_TABLE)
        yield database
