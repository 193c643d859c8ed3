"""Rows that have a copy, in the training or the test data, with each set together."""

from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from datablame._service import OpenStudy, Review
from datablame.jobs.requests import NearDuplicatesRequest
from datablame_app.components.shared import jobs, metric_choice, tables, text, url_choice

_KINDS = {"all": "All copies", "conflict": "With another label", "leak": "Also in the test data"}


def show(study: OpenStudy, review: Review) -> None:
    found = jobs.result(study, NearDuplicatesRequest(metric_choice.current(study)))
    copies = found.table
    if copies.empty:
        st.success("No row has a copy, be it exact, rounded, respelled, reworded or resized.", icon=":material/check:")
        return
    st.info(text.literal(" ".join(found.notes)), icon=":material/content_copy:")
    masks = {"all": copies["set"] > 0, "conflict": copies["conflict"], "leak": copies["test_row"].notna()}
    kinds = [kind for kind, mask in masks.items() if mask.any()]
    positions = study.data.labelled.ids.get_indexer(copies.index)
    with st.container(horizontal=True, vertical_alignment="center"):
        kind = url_choice.one_of(
            "Show", kinds, name="copies.kind", format_func=_KINDS.get, label_visibility="collapsed", width=220
        )
        leaks = np.setdiff1d(study.data.copies[:, 0], review.positions).tolist()
        if leaks:
            st.button(
                f"Drop the {text.count(len(leaks), 'row')} with a copy in the test data",
                on_click=text.showing_errors(review.decide),
                args=(leaks, "drop"),
            )
    findings = pd.DataFrame({"set": copies["set"], "finding": list(map(_in_words, copies.itertuples()))})
    tables.paged(
        "Sets of copies",
        np.flatnonzero(masks[kind]),
        lambda lines: review.rows(positions[lines], findings.iloc[lines]),
        name="duplicates",
        visible=9,
    )


def _in_words(copy: Any) -> str:
    words = "exact copy" if copy.exact else "near copy"
    if copy.test_row is not None:
        words += f" of test row {copy.test_row}"
    return f"{words}, labels differ" if copy.conflict else words
