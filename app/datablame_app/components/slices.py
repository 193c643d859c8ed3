"""Choosing a slice of the targets."""

import numpy as np
import streamlit as st

from datablame import _service as service
from datablame_app.charts.points import Array
from datablame_app.components import filters, text


def pick(opened: service.Opened, title: str, first: int = 0) -> Array:
    """Places of its targets. With none, the page ends here."""
    made, classes = opened.predicted, opened.data.classes.tolist()
    is_wrong = made["label"] != made["predicted"] if classes else made["loss"] >= made["loss"].quantile(0.9)
    ready = {
        "All the mistakes" if classes else "The worst tenth": is_wrong,
        "All but those": ~is_wrong,
        "All rows": is_wrong | True,
    }
    with st.container(horizontal=True, vertical_alignment="bottom"):
        kinds = [*ready, *(("A class", "A cell of the confusion matrix") if classes else ()), "A filter"]
        kind = st.selectbox(
            title, kinds, first, key=f"{title} kind {bool(classes)}", persist_state="session", width=260
        )
        if kind == "A filter":
            positions = filters.pick(opened.data.targets.table, f"{title} {opened.id}")
        elif kind in ready:
            positions = np.flatnonzero(ready[kind])
        else:
            passes = made["label"] == st.selectbox("Label", classes, format_func=str, key=f"{title} label", width=220)
            if kind != "A class":
                passes &= made["predicted"] == st.selectbox(
                    "Predicted", classes, 1, str, key=f"{title} predicted", width=220
                )
            positions = np.flatnonzero(passes)
        st.caption(text.count(len(positions), "row"), width="content")
    if not len(positions):
        st.info("No row is in this slice. Choose another.", icon=":material/filter_alt:")
        st.stop()
    return positions
