"""Typing a prompt to a language model, and seeing the training rows behind its answer."""

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from datablame._service import OpenStudy
from datablame.jobs.requests import AskRequest, TokenScoresRequest
from datablame_app import view_state
from datablame_app.components.explain import chosen_row, token_cards, top_rows
from datablame_app.components.shared import estimator_form, jobs, python_snippet, text, url_choice


def show(study: OpenStudy, top: DeltaGenerator) -> None:
    """The rest of the page, with its headline in `top`."""
    left, right = st.columns([5, 7], gap="medium")
    with left:
        prompt = url_choice.words(
            "Prompt", name="prompt.text", closes_row=True, placeholder="Type a prompt, and press Enter"
        )
        completion = url_choice.words(
            "Answer to explain", name="prompt.answer", closes_row=True, placeholder="Leave it empty for the model's own"
        )
    if not prompt.strip():
        with top:
            text.headline("Type a prompt, and see which training rows taught the model its answer.")
        return
    options = estimator_form.index_options()
    request = AskRequest(prompt=prompt, completion=completion or None, options=options)
    with right:
        answer = jobs.result(study, request)
    scores = answer.influence.values[0]
    chosen = study.position_of(view_state.current().row)
    row = int(scores.argmax()) if chosen is None else chosen
    with top:
        chance = text.chance(float(np.exp(-answer.loss)))
        subject = f"“{text.strong(answer.completion.strip())}”"
        opening = f"The model gives {subject} a chance of {chance}" if completion else f"The model answers {subject}"
        stop = "" if not completion and answer.completion.endswith((".", "!", "?")) else "."
        text.headline(
            f"{opening}{stop} Training row {text.strong(study.id_at(int(scores.argmax())))} supports that most."
        )
        text.warnings(answer.influence.warnings)
    with left:
        token_cards.answer("Your prompt, and the answer", answer.prompt, answer.completion)
        with st.container(key=None if chosen is None else f"reveal-row-{row}"):
            token_cards.shaded_row(study, TokenScoresRequest(target=request, row=study.id_at(row), options=options))
            if chosen is not None:
                chosen_row.actions(study, row)
    with right:
        top_rows.bars(study, answer.influence, marked=row, metric="loss")
    about = estimator_form.about(answer.influence, f"loss of the answer to “{prompt}”")
    top_rows.tables_of(study, answer.influence, None, about=about)
    call = python_snippet.call("ask", *([prompt, completion] if completion else [prompt]), **options)
    python_snippet.show(
        study, f"answer = {call}", "answer.influence.helpful()", f"answer.token_scores({study.id_at(row)!r})"
    )
