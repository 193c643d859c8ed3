"""The columns of a study's training data: how each was read, and which are worth grouping by."""

from collections.abc import Hashable
from functools import cached_property

import pandas as pd

from datablame.analyses.diagnoses.causes.groups import group_names
from datablame.context.study_context import StudyContext
from datablame.pandas_versions import TEXT
from datablame.row_display import picture_column, without_pictures

_SAMPLED_ROWS = 5000


class ColumnSummary:
    def __init__(self, context: StudyContext) -> None:
        self._context = context

    def table(self) -> pd.DataFrame:
        """By column: its `role`, what it was `read as`, how many cells are `missing`, and `examples`."""
        definition, data = self._context.definition, self._context.raw_rows
        features = {str(name).casefold(): name for name in getattr(data.train.features, "columns", ())}
        unused = getattr(definition.model.expects, "unused", ())
        roles = {name: role for role, name in reversed(definition.roles.named().items())}
        lines = []
        for name, raw in data.train.table.items():
            feature = features.get(str(name).casefold())
            is_used = feature is not None and feature not in unused
            role = "feature" if is_used else roles.get(name, "shown only")
            if name in data.media or name == picture_column(data.train.table):
                kind = "free text" if data.media.get(name) == "text" else "pictures"
                lines.append((str(name), role, kind, int(raw.isna().sum()), ""))
            else:
                parsed = data.train.features[feature] if is_used else raw
                examples = raw.head(_SAMPLED_ROWS).dropna().head(200).astype(TEXT).unique()[:4]
                lines.append((str(name), role, _kind(raw, parsed), int(parsed.isna().sum()), ", ".join(examples)))
        return pd.DataFrame(lines, columns=["column", "role", "read as", "missing", "examples"]).set_index("column")

    def groups(self, name: Hashable) -> pd.Series:
        """Each training row's group, as `group_influence` names it."""
        return group_names(self._context, name)

    @cached_property
    def for_grouping(self) -> list[Hashable]:
        """Those with few values first, and among them those that the model does not take, as a source would be."""
        data = self._context.raw_rows
        table = without_pictures(data.train.table).iloc[:: len(data.train) // _SAMPLED_ROWS + 1, :200]
        table = table[[name for name in table if name not in data.media or name == data.label]]
        features = {data.label, *getattr(self._context.used_features(data.train), "columns", ())}
        counts = table.astype({name: TEXT for name, dtype in table.dtypes.items() if dtype == "object"}).nunique()
        return sorted(
            counts.index[(counts > 1) | (counts.index == data.label)],
            key=lambda name: (counts[name] > 100, name in features, name == data.label, counts[name] > 8),
        )


def _kind(raw: pd.Series, parsed: pd.Series) -> str:
    if raw.dtype.kind == "M" or parsed.dtype.kind == "M":
        return "dates"
    if parsed.dtype.kind in "iuf":
        is_from_dates = raw.dtype.kind == "O" and pd.to_numeric(raw, errors="coerce").isna().all()
        return "dates" if is_from_dates else "numbers"
    count = parsed.astype(TEXT).nunique()
    return "one value" if count == 1 else f"{count:,} categories"
