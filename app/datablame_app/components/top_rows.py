"""The training rows that help or hurt most, as a table under the target."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
import streamlit as st

from datablame._service import OpenStudy
from datablame.plots import style
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components import tables

_COLOURS = {"helpful": style.HELPFUL, "harmful": style.HARMFUL}
_TITLES = {
    "loss": {"helpful": "Most helpful", "harmful": "Most harmful"},
    "prediction": {"helpful": "Most for", "harmful": "Most against"},
}


def find(study: OpenStudy, scores: Array) -> tuple[Array, Array]:
    """Positions of the most helpful and of the most harmful rows, the strongest first."""
    count = _row_count(study)
    return _highest_positive(scores, count), _highest_positive(-scores, count)


def show(
    study: OpenStudy,
    positions: Array,
    *,
    side: Literal["helpful", "harmful"],
    measure: str,
    findings: Mapping[str, Array],
    target: int | None,
) -> None:
    table = study.rows(positions, **findings)
    if target is not None:
        table = _under_target(study, target, table)
    tables.titled(
        f':color[{_TITLES[measure][side]}]{{foreground="{_COLOURS[side]}"}}',
        table,
        name=f"most-{side}",
        warnings=study.warnings,
        visible=_row_count(study) + 1,
        first_row_name=None if target is None else "target",
        signed=True,
    )
    if st.button("What if these go?", key=f"without {side}", type="tertiary", icon=":material/science:"):
        view_state.go_to("what_if", step="selection", selected=study.train_sets.spelling(positions))


def _row_count(study: OpenStudy) -> int:
    """Nine pictures and the target fill two lines of cards."""
    return 9 if "picture" in study.data.media.values() else 10


def _highest_positive(values: Array, count: int) -> Array:
    """Positions of the highest values above 0, without sorting all."""
    values = np.nan_to_num(values)
    count = min(count, len(values))
    cutoff = np.partition(values, -count)[-count]
    positions = np.flatnonzero((values >= cutoff) & (values > 0))
    return positions[np.argsort(-values[positions], kind="stable")[:count]]


def _under_target(study: OpenStudy, target: int, rows: pd.DataFrame) -> pd.DataFrame:
    """The table with the target as its first line, so that their cells can be compared."""
    line = study.data.targets.shown(np.array([target]))
    line = line.rename(columns=lambda name: f"{name} (data)" if f"{name} (data)" in rows else name)
    table = pd.concat([line.reindex(columns=rows.columns).assign(score=np.nan), rows])
    return table.set_axis(["target", *rows.index.to_flat_index()])
