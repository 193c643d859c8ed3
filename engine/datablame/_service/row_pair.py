"""A target and a training row side by side: their cells, which of them they share, and why the model ties them."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from datablame._service.open_study import OpenStudy
from datablame.analyses.influence import likeness
from datablame.errors import UnavailableError
from datablame.row_display import without_pictures

_CLOSE = 0.2
"""Two numbers are alike within this many standard deviations of their column."""
_SAMPLED_ROWS = 2000
_MAX_CELLS = 60


@dataclass(frozen=True, eq=False, kw_only=True)
class RowPair:
    cells: pd.DataFrame
    """By column, those that tie the two first: `target`, `row`, `is_alike`, and the column's `share` of the tie."""
    words: set[str]
    """In lower case, the words of a text that tie the two or, if the model cannot tell, that both hold."""
    reason: str | None
    """A sentence from `Study.why`, if the rows have parts to name."""

    @classmethod
    def of(cls, study: OpenStudy, target: int, row: int) -> "RowPair":
        """For positions among the targets and among the training rows."""
        return study.memo.remember(("pair", target, row), lambda: cls._compare(study, target, row))

    @classmethod
    def _compare(cls, study: OpenStudy, target: int, row: int) -> "RowPair":
        target_line, train_line = study.data.targets.shown(np.array([target])), study.rows(np.array([row]))
        try:
            found = likeness.why(study.context, target_line.index.tolist()[0], train_line.index.tolist()[0])
            why, reason = found.table, found.summary
        except UnavailableError:
            why, reason = pd.DataFrame({"share": []}), None
        is_by_word = why.index.name == "word"
        shares = {} if is_by_word else why["share"].to_dict()
        columns = [
            name
            for name in without_pictures(train_line).columns[1:]
            if name in target_line and name not in study.data.media
        ]
        columns = sorted(columns, key=lambda name: -shares.get(name, 0))[:_MAX_CELLS]
        sample = study.data.train.table.iloc[:: len(study.data.train) // _SAMPLED_ROWS + 1]

        def compared(name: Hashable) -> tuple[object, object, bool, float]:
            first, second = target_line[name].iloc[0], train_line[name].iloc[0]
            return first, second, _are_alike(first, second, sample.get(name)), shares.get(name, 0.0)

        cells = pd.DataFrame(map(compared, columns), columns, ["target", "row", "is_alike", "share"], dtype=object)
        texts = study.text_columns(target_line)
        words = set(why.index) if is_by_word else _words(target_line[texts]) & _words(train_line[texts])
        has_parts_to_name = is_by_word or len(columns) + len(texts) > 1
        return cls(cells=cells, words=words, reason=reason if has_parts_to_name else None)


def _words(line: pd.DataFrame) -> set[str]:
    return {word for cell in line.iloc[0].dropna() for word in re.findall(r"\w+", str(cell).lower())}


def _are_alike(first: object, second: object, column: pd.Series | None) -> bool:
    if pd.isna(first) or pd.isna(second):
        return bool(pd.isna(first) and pd.isna(second))
    if column is not None and column.dtype.kind in "iuf" and np.asarray(first).dtype.kind in "iuf":
        return bool(abs(float(first) - float(second)) <= _CLOSE * column.std())  # type: ignore[arg-type]
    return bool(first == second)
