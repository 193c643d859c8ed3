"""Choosing a slice of the targets."""

import numpy as np
import pandas as pd
import streamlit as st

from datablame._service import OpenStudy
from datablame.plots.style import Array
from datablame_app.components import row_filter, text

_CLASS = "A class"
_CELL = "A cell of the confusion matrix"
_FILTER = "A filter"


def pick(study: OpenStudy, title: str, default: int = 0) -> Array:
    """Positions of the slice's targets. With none, the page ends here. `default` is a position in the menu."""
    predictions = study.targets.predictions
    ready_made = _ready_made_slices(predictions, study.has_classes)
    kinds = [*ready_made, _CLASS, _CELL, _FILTER] if study.has_classes else [*ready_made, _FILTER]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        key = f"{title} kind {study.has_classes}"
        kind = st.selectbox(title, kinds, default, key=key, persist_state="session", width=260)
        if kind == _FILTER:
            positions = row_filter.pick(study.data.targets.table, key=title.lower())
        elif kind in ready_made:
            positions = np.flatnonzero(ready_made[kind])
        else:
            classes = study.data.classes.tolist()
            label = st.selectbox("Label", classes, format_func=str, key=f"{title} label", width=220)
            passes = predictions["label"] == label
            if kind == _CELL:
                predicted = st.selectbox("Predicted", classes, 1, format_func=str, key=f"{title} predicted", width=220)
                passes &= predictions["predicted"] == predicted
            positions = np.flatnonzero(passes)
        st.caption(text.count(len(positions), "row"), width="content")
    if not len(positions):
        st.info("No row is in this slice. Choose another.", icon=":material/filter_alt:")
        st.stop()
    return positions


def _ready_made_slices(predictions: pd.DataFrame, has_classes: bool) -> dict[str, Array]:
    """A mask of the targets, by title."""
    if has_classes:
        title = "All the mistakes"
        is_bad = predictions["label"] != predictions["predicted"]
    else:
        title = "The worst tenth"
        is_bad = predictions["loss"] >= predictions["loss"].quantile(0.9)
    return {title: is_bad.to_numpy(), "All but those": ~is_bad.to_numpy(), "All rows": np.ones(len(is_bad), bool)}
