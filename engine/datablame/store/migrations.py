"""Bringing what an earlier release saved up to date, so that its readers know only today's form."""

import io
import pickle
import sqlite3
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from datablame.data.fingerprints import combined, fingerprints
from datablame.numerics.arrays import Array

MOVED_NAMES = {
    "datablame.models.nets.exported.Exported": "datablame.models.torch.loading.exported.Exported",
    "datablame.models.torch.exported.Exported": "datablame.models.torch.loading.exported.Exported",
    "datablame.models.torch.copying._parametrized": "datablame.models.torch.loading.copying._parametrized",
    "datablame.models.torch.huggingface.picture_input.PictureInput": (
        "datablame.models.torch.huggingface.transformer.PictureInput"
    ),
}
"""From each name that a release has pickled to today's. Moving or renaming a pickled class needs an entry here."""

_EARLIER_SETTINGS: dict[str, Any] = {
    "libraries": {},
    "fit_notices": "[]",
    "metric": "loss",
    "positive": None,
    "encoding": (),
    "held_out": (),
    "ranked_targets": None,
    "verified": None,
    "skipped": (),
    "decisions": (),
}
"""What a study meant that was saved before there was such a setting."""


def current_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """The content of `study.json` as this release would have written it."""
    sources = {name: _current_source(description) for name, description in manifest["sources"].items()}
    settings = _EARLIER_SETTINGS | manifest["settings"]
    # Of the copies of test rows, it was recorded at most whether any might have been left out of training.
    settings.setdefault("left_out", () if settings.get("trained_on_test_copies", True) else "identical")
    settings["decisions"] = current_decisions(settings["decisions"])
    return manifest | {"settings": settings, "sources": sources}


def _current_source(description: dict[str, Any]) -> dict[str, Any]:
    current: dict[str, Any] = {"pictures": None, "original": None} | description
    current["native"] = {"is_polars": False, "types": (), "with_nan": ()} | current.get("native", {})
    if "remarks" not in current:  # Only the sentences were kept.
        current["remarks"] = [["file", "notice", sentence] for sentence in current["notices"]]
    if current["original"]:  # A file of which no header is recorded was read as having one.
        current["original"] = {"header": True, "encoding": None} | current["original"]
    return current


def identical_copies(train: Any, test: Any, labels: Array) -> Array:
    """A mask of the training rows that a saved default model was fitted without, where its study does not list them.

    Only identical rows counted as copies then, and the rule must stay as it is, digit for digit. `labels` are the
    training rows' and then the test rows'.
    """
    size, test_size = train.shape[0], test.shape[0]
    keys = combined(np.r_[fingerprints(train), fingerprints(test)], fingerprints(labels))
    hashes, test_hashes = pd.Series(keys[:size]), pd.Series(keys[size:])
    is_copy = np.asarray(hashes.isin(test_hashes))
    distinct = np.flatnonzero(~hashes.duplicated())[:5000]
    if isinstance(train, np.ndarray | pd.DataFrame) and len(distinct) >= 30:
        sample = pd.DataFrame(train.reshape(size, -1) if isinstance(train, np.ndarray) else train).iloc[distinct]
        if sample.shape[1] > 1 and sample.nunique().max() >= 0.9 * len(distinct):
            return is_copy
    rate = float(hashes.duplicated(keep=False).mean())
    variance = test_size * rate * (1 - rate) * (1 + 2 * test_size / size)
    if test_hashes.isin(hashes).sum() <= rate * test_size + 3 * variance**0.5:
        return np.zeros(size, bool)
    if rate > 1 - 0.9:
        return np.asarray(hashes.groupby(hashes).cumcount() < hashes.map(test_hashes.value_counts()))
    return is_copy


def current_decisions(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Before version 3, `bulk` was not recorded. It shows in decisions that were made in one step and one second."""
    moments = [(record.get("batch"), record["made"]) for record in records]
    sizes = Counter(moments)
    return [
        record | {"bulk": sizes[moment] > 1 if record.get("bulk") is None else bool(record["bulk"])}
        for record, moment in zip(records, moments, strict=True)
    ]


def upgrade_decisions(database: sqlite3.Connection) -> None:
    """From version 1 or 2 of the table."""
    database.execute("ALTER TABLE decisions ADD COLUMN bulk INTEGER")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        current = MOVED_NAMES.get(f"{module}.{name}")
        if current is not None:
            module, _, name = current.rpartition(".")
        return super().find_class(module, name)


def unpickle(content: bytes) -> Any:
    """Like `pickle.loads`, so it runs code: the caller must trust the content."""
    return _Unpickler(io.BytesIO(content)).load()
