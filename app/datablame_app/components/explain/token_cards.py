"""A transformer's texts as cards, with a training row's tokens shaded by their part in its score."""

from html import escape

import pandas as pd
import streamlit as st

from datablame._service import OpenStudy
from datablame.jobs.requests import TokenScoresRequest
from datablame.plots import style
from datablame_app.components.shared import jobs, text

_DARKEST = 0.65
_FAINTEST = 0.03
"""A part below this share of the largest is not shaded."""
_MAX_CHARACTERS = 20_000


def answer(title: str, prompt: str, completion: str) -> None:
    words = f"{escape(prompt[-_MAX_CHARACTERS:])}<b>{escape(completion[:_MAX_CHARACTERS])}</b>"
    st.html(_card(title, f"<p>{words}</p>"))


def answer_of_target(study: OpenStudy, target: int) -> None:
    targets = study.data.targets
    prompt = "" if study.data.label in targets.features else targets.features.iloc[target, 0]
    answer(target_name(study, target), prompt, targets.labels[target])


def target_name(study: OpenStudy, target: int) -> str:
    return f"{study.targets.kind.capitalize()} row {text.short(study.targets.id_at(target), 24)}"


def shaded_row(study: OpenStudy, request: TokenScoresRequest) -> None:
    tokens = jobs.result_if_ready(study, request)
    if tokens is None:
        return
    title = f"Training row {text.short(request.row, 24)}"
    words = tokens[tokens["column"].notna()]
    largest = words["score"].abs().max()
    if study.writes_texts:
        paragraphs = [words]
    else:
        title += f" · {text.short(study.data.train.table[study.data.label].loc[[request.row]].iloc[0])}"
        paragraphs = [cell for _, cell in words.groupby("column", sort=False)]
    st.html(_card(title, "".join(f"<p>{_shaded(paragraph, largest)}</p>" for paragraph in paragraphs)))
    rest = tokens["score"].sum() - words["score"].sum()
    pooled = f", and {rest:+.3g} more belongs to the text as a whole" if len(words) < len(tokens) else ""
    total = f"They add up to {words['score'].sum():+.3g}{pooled}."
    st.container(key="why").caption(f"By the gradient index, blue tokens help and orange ones hurt. {total}")


def _card(title: str, body: str) -> str:
    return (
        f'<section class="target text"><header><div><small>{escape(title)}</small></div></header>'
        f'<div class="scroll">{body}</div></section>'
    )


def _shaded(tokens: pd.DataFrame, largest: float) -> str:
    spans = []
    for token, score in zip(tokens["token"], tokens["score"], strict=True):
        word = token.lstrip()
        spans.append(escape(token.removesuffix(word)))
        if abs(score) <= _FAINTEST * largest:
            spans.append(escape(word))
            continue
        colour = f"{style.HELPFUL if score > 0 else style.HARMFUL}{int(255 * _DARKEST * abs(score) / largest):02x}"
        spans.append(f'<mark style="background: {colour}" title="{score:+.3g}">{escape(word)}</mark>')
    return "".join(spans)
