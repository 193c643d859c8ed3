"""A study's review as it stands on disk. Rows are named by their places among the given ones."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from datablame._service.keeping import keep
from datablame._service.studies import Opened
from datablame.analyses.changes import change, export, report
from datablame.analyses.changes.change import Change
from datablame.analyses.changes.corrected_study import corrected_definition
from datablame.analyses.labels import label_issues
from datablame.context import kept_studies
from datablame.data.io.corrections import corrected_file
from datablame.numerics.arrays import Array
from datablame.results import beside
from datablame.store import decisions
from datablame.store.digest import digest


class Review:
    """Made anew for each drawing of a page, so that it shows what other tabs have decided."""

    def __init__(self, opened: Opened) -> None:
        self._opened, self._context, self._path = opened, opened.context, kept_studies.decisions_of(opened.id)
        made, self.last_batch = decisions.current(self._path)
        self.decided = change.decisions_table(opened.data, made)
        self.positions: Array = opened.data.labelled.ids.get_indexer(self.decided.index)
        self.arguments = change.as_arguments(self.decided)
        self.changes = int((self.decided["action"] != "keep").sum())

    def order(self, issues: pd.DataFrame, by: str) -> Array:
        """By harm, the flagged rows still come first: changing a right label can also seem to help."""

        def ordered() -> Array:
            flagged, score = issues["flagged"].to_numpy(), issues["score"].to_numpy()
            harm = np.where(flagged & (by == "harm"), np.nan_to_num(issues["harm"].to_numpy()), 0)
            return np.lexsort((-score, -harm, ~flagged))

        return self._opened.remembered(("review order", by), ordered)

    def waiting(self, order: Array, skipped: Sequence[int] = ()) -> Array:
        return order[~np.isin(order, [*self.positions, *skipped])]

    def decide(self, positions: Sequence[int], action: decisions.Action, new: Sequence[Any] | None = None) -> None:
        """One step to undo. Relabelling a row as what it is keeps it."""
        data = self._opened.data
        assert data.labelled.origins is not None
        same = (
            np.zeros(len(positions), bool)
            if new is None
            else data.target_type.encode(list(new)) == data.labelled.labels[positions]
        )
        made = [
            decisions.Decision(int(data.labelled.origins[position]), *(("keep", None) if is_same else (action, label)))
            for position, label, is_same in zip(positions, new or [None] * len(positions), same, strict=True)
        ]
        decisions.record(self._path, made)

    def undo(self) -> None:
        if self.last_batch is not None:
            decisions.undo(self._path, self.last_batch)

    def rows(self, positions: Array, findings: pd.DataFrame) -> pd.DataFrame:
        return beside(findings.iloc[positions], self._opened.data.labelled.shown(positions))

    def similar(self, position: int) -> Array:
        near = self._opened.remembered("near", lambda: label_issues.similar_rows(self._context))[position]
        return np.asarray(near[near >= 0])

    def planted(self, path: Path) -> Array:
        """A mask of the rows that a sample's list of planted errors names."""
        return np.asarray(self._opened.data.labelled.ids.isin(pd.read_csv(path)["row"]))

    @property
    def file_name(self) -> str:
        return corrected_file.file_name(self._opened.definition.train)

    def export(self) -> corrected_file.Export:
        change = self._change
        key = ("export", digest(change.kept, change.labels))
        return self._opened.remembered(key, lambda: export.exported(self._context, change))

    def log(self) -> pd.DataFrame:
        return change.log_table(self._opened.data, self._change)

    def report(self) -> str:
        return report.html(self._context, self._change)

    def continued(self) -> str:
        """The id of a new study of the corrected data. Rows that were kept stay reviewed in it."""
        change, given = self._change, self._opened.data.labelled
        assert given.origins is not None
        gone, kept = given.origins[~change.kept], given.origins[self.positions[self.decided["action"] == "keep"]]
        made = tuple(decisions.Decision(position, "keep") for position in (kept - np.searchsorted(gone, kept)).tolist())
        return keep(replace(corrected_definition(self._context, change), decisions=made), self._opened.owner)

    @property
    def _change(self) -> Change:
        return change.from_arguments(self._context, **self.arguments)
