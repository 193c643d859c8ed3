"""The training row that was clicked: beside the target, why the model ties them, and what to do about it."""

import numpy as np
import streamlit as st

from datablame._service import OpenStudy, RowPair
from datablame.jobs.requests import TokenScoresRequest
from datablame_app import view_state
from datablame_app.components.explain import target_card, token_cards
from datablame_app.components.shared import estimator_form, tables, text


def show(study: OpenStudy, row: int, target: int | None) -> None:
    """With no one target, as for a slice, the row stands alone."""
    if target is None:
        tables.show(study.rows(np.array([row])), key="chosen row", alt="The chosen training row", as_cards=True)
    elif study.has_tokens:
        target_card.alone(study, target)
        options = estimator_form.index_options()
        request = TokenScoresRequest(target=study.targets.id_at(target), row=study.id_at(row), options=options)
        token_cards.shaded_row(study, request)
    else:
        pair = RowPair.of(study, target, row)
        target_card.beside(study, target, row, pair)
        sentences = [] if pair.reason is None else [text.literal(pair.reason)]
        if pair.cells["is_alike"].any():
            sentences.append("Shaded cells are equal or close.")
        if pair.words and pair.reason is None:
            sentences.append("Shaded words are in both.")
        if sentences:
            st.container(key="why").caption(" ".join(sentences))
    actions(study, row)


def actions(study: OpenStudy, row: int) -> None:
    review = view_state.review(study)
    position = int(study.data.train_positions[row])
    decide = text.showing_errors(review.decide)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="row-actions"):
        with st.popover("Relabel", size="medium", key=f"relabel {row} {len(review.positions)}"):
            key = f"new label {row}"
            _label_field(study, row, key)
            st.button(
                "Save this label",
                type="primary",
                on_click=lambda: decide([position], "relabel", [view_state.widget_value(key)]),
            )
        st.button("Drop", size="medium", on_click=decide, args=([position], "drop"))
        what_if = view_state.link("what_if", step="selection", selected=study.train_sets.spelling([row]))
        if not study.writes_texts:
            st.page_link(**what_if, label="What if", icon=":material/science:")
        st.space("stretch")
        st.button("Close", icon=":material/close:", type="tertiary", on_click=view_state.update, kwargs={"row": None})
    for action in review.decided["action"].to_numpy()[review.positions == position]:
        outcome = {"drop": "dropped", "relabel": "relabelled", "keep": "kept"}[action]
        label = f"This row is {outcome} in your corrections, under Labels."
        st.page_link(**view_state.link("labels"), label=label, icon=":material/check:")


def _label_field(study: OpenStudy, row: int, key: str) -> None:
    label = study.rows(np.array([row])).iloc[0, 0]
    if study.has_classes:
        others = [name for name in study.data.classes.tolist() if name != label]
        st.selectbox("New label", others, format_func=str, key=key)
    elif study.writes_texts:
        st.text_area("New text", str(label), key=key)
    else:
        st.number_input("New label", value=float(label), format=text.EVERY_DIGIT, key=key)
