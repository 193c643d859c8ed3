"""Rows that have a copy, in the training or the test data, with each set together."""

import numpy as np
import streamlit as st

from datablame._service import OpenStudy, Review
from datablame.jobs.requests import NearDuplicatesRequest
from datablame_app.components import jobs, tables, text, url_choice

_KINDS = {"all": "All copies", "conflict": "With another label", "leak": "Also in the test data"}


def show(study: OpenStudy, review: Review) -> None:
    copies = jobs.result(study, NearDuplicatesRequest())
    if copies.empty:
        st.success("No row has a copy, be it exact, rounded, respelled, reworded or resized.", icon=":material/check:")
        return
    st.info(text.literal(" ".join(copies.attrs["notes"])), icon=":material/content_copy:")
    masks = {"all": copies["set"] > 0, "conflict": copies["conflict"], "leak": copies["test_row"].notna()}
    kinds = [kind for kind, mask in masks.items() if mask.any()]
    kind = url_choice.one_of(
        "Show", kinds, name="copies.kind", format_func=_KINDS.get, label_visibility="collapsed", width=220
    )
    positions, findings = study.data.labelled.ids.get_indexer(copies.index), copies.drop(columns="label")
    findings["test_row"] = findings["test_row"].map(str, na_action="ignore")
    tables.paged(
        "Sets of copies",
        np.flatnonzero(masks[kind]),
        lambda lines: review.rows(positions[lines], findings.iloc[lines]),
        name="duplicates",
        visible=9,
    )
