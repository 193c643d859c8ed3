"""Rows that have a copy, in the training or the test data: each set side by side, with what can be done about it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from datablame import wording
from datablame._service import OpenStudy, Review
from datablame.jobs.requests import NearDuplicatesRequest
from datablame_app import resources
from datablame_app.components.labels import review_card
from datablame_app.components.shared import jobs, metric_choice, tables, text, url_choice

_KINDS = {"all": "All copies", "conflict": "With another label", "leak": "Also in the test data"}
_NO_COPIES = "No row has a copy, be it exact, rounded, respelled, reworded or resized."
_SETS_ON_A_PAGE = 5
_MOST_ROWS = 6
"""Of one set on show. A decision on more is saved as one that nobody checked row by row."""


def show(study: OpenStudy, review: Review, top: DeltaGenerator) -> None:
    """The headline goes in `top`."""
    found = jobs.result(study, NearDuplicatesRequest(metric_choice.current(study)))
    with top:
        text.headline(_NO_COPIES if found.table.empty else text.literal(" ".join(found.notes)))
    if found.table.empty:
        return
    copies, decisions = review.copies(found), review_card.decisions_in_words(review)
    masks = {"all": copies["set"] > 0, "conflict": copies["conflict"], "leak": copies["test_row"].notna()}
    with st.container(horizontal=True, vertical_alignment="center"):
        kinds = [kind for kind, mask in masks.items() if mask.any()]
        kind = url_choice.one_of(
            "Show", kinds, name="copies.kind", format_func=_KINDS.get, label_visibility="collapsed", width=200
        )
        if leaks := copies.index[copies["is_leak"]].tolist():
            _button(review, f"Drop the {text.count(len(leaks), 'row')} with a copy in the test data", leaks)
        if not found.by_chance and (extras := copies.index[copies["is_extra"]].tolist()):
            keeps = "Keeps the first row of each set whose labels agree."
            _button(review, f"Drop {text.count(len(extras), 'repeated row')}", extras, help=keeps)
        listed = found.table.assign(decision=decisions.reindex(copies.index).to_numpy()).drop(columns="label")
        tables.download(lambda: review.rows(copies.index.to_numpy(), listed), name="duplicates")
    _show_progress(review, copies)

    st.html(resources.folder("assets") / "review_deck.css")
    numbers = copies["set"][masks[kind]].unique()
    sets, page = st.container(), 1
    if len(numbers) > _SETS_ON_A_PAGE:
        page = url_choice.page(math.ceil(len(numbers) / _SETS_ON_A_PAGE), name="duplicates.page", of=kind)
    for place, number in list(enumerate(numbers, 1))[(page - 1) * _SETS_ON_A_PAGE : page * _SETS_ON_A_PAGE]:
        with sets.container(border=True, gap="xsmall", key=f"copies-{number}"):
            _show_set(study, review, copies[copies["set"] == number], decisions, f"Set {place:,} of {len(numbers):,}")


def _show_progress(review: Review, copies: pd.DataFrame) -> None:
    actions = review.decided["action"][np.isin(review.positions, copies.index)]
    counts = {"dropped": (actions == "drop").sum(), "relabelled": (actions == "relabel").sum()}
    if len(actions):
        done = " and ".join(f"{count:,} {verb}" for verb, count in counts.items() if count) or "none changed"
        with st.container(horizontal=True, vertical_alignment="center", key="copies-progress"):
            st.markdown(f":material/check: Of these rows: **{done}**. Repair has the corrected data.", width="content")
            if last_step := review_card.last_step(review):
                undo = text.showing_errors(review.undo)
                st.button(f"Undo: {text.literal(last_step)}", icon=":material/undo:", type="tertiary", on_click=undo)


def _show_set(study: OpenStudy, review: Review, rows: pd.DataFrame, decisions: pd.Series, title: str) -> None:
    data, kept, shown = study.data, rows.index[rows["is_kept"]].tolist(), rows.index[:_MOST_ROWS].to_numpy()
    test_ids = pd.Index(rows["test_row"].dropna().unique()[:_MOST_ROWS], tupleize_cols=False)
    if data.holds_out:  # A held-out row may be listed itself.
        test_ids = test_ids.difference(data.labelled.ids[shown])
    tests = data.targets.ids.get_indexer(test_ids)
    labels = np.r_[data.targets.labels[tests], data.labelled.labels[shown]]

    facts = [f"**{title}**", "exact copies" if rows["exact"].all() else "near copies"]
    if rows["is_open"].any() or (data.targets.labels[tests, None] != rows["label"][kept].to_numpy()).any():
        facts.append(":orange[labels differ]")
    if len(rows) > len(shown):
        facts.append(f"{len(shown)} of its {len(rows):,} rows")
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.markdown(" · ".join(facts), width="stretch")
        options: dict[str, Any] = {"is_seen": len(rows) == len(shown), "size": "small"}
        if rows["is_open"].any() and study.definition.verified != "all":
            for label in data.target_type.as_cells(rows["label"][kept].value_counts().index[:_MOST_ROWS].to_numpy()):
                title = f"{'Both' if len(kept) == 2 else 'All'} are {text.literal(text.short(wording.cell(label), 30))}"
                _button(review, title, kept, label=[label], **options)
        if rows["is_extra"].any():
            _button(review, "Keep one", rows.index[rows["is_extra"]].tolist(), **options)
        if kept:
            _button(review, {1: "Drop it", 2: "Drop both"}.get(len(kept), "Drop all"), kept, **options)

    table = data.labelled.shown(shown)
    if len(tests):
        table = pd.concat([data.targets.shown(tests), table])[table.columns]
    is_test = np.r_[np.ones(len(tests), bool), np.isin(shown, data.held_out)]
    badges = [review_card.badge("test row", "test") if one else "" for one in is_test]
    for line, decision in enumerate(decisions.reindex(shown).fillna(""), len(tests)):
        badges[line] += review_card.badge(decision, "decided") if decision else ""
    st.html(f'<div class="deck copies">{review_card.side_by_side(study, table, labels, badges)}</div>')


def _button(
    review: Review, title: str, rows: Sequence[int], label: Sequence[Any] = (), is_seen: bool = False, **options: Any
) -> None:
    """It drops these rows, or gives them all the one `label`. Its key names them, so a late click acts on no others."""
    arguments = (rows, "relabel", list(label) * len(rows)) if label else (rows, "drop")
    key, decide = f"copies {title} {hash(repr(arguments))}", text.showing_errors(review.decide)
    st.button(title, key=key, on_click=decide, args=arguments, kwargs={"bulk": not is_seen}, **options)
